"""What a figure shows, read back from the figure itself, so that no notebook lists it twice.

Pixels differ between builds of matplotlib. The plotted numbers and the labels do not, so they
decide whether a saved image is current.
"""

import csv
import io
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from narith.files import digest


def _series(ax: Axes) -> Iterator[tuple[Any, Any]]:
    """Each artist with its rows of (x, y) or, for a heat map or a bar, (x, y, value)."""
    for line in ax.lines:
        yield line, line.get_xydata()
    for group in ax.collections:
        if isinstance(group, PathCollection):
            yield group, np.ma.filled(group.get_offsets(), np.nan)
        else:
            yield (
                group,
                [point for path in group.get_paths() for point in np.asarray(path.vertices)],
            )
    for patch in ax.patches:
        if isinstance(patch, Rectangle):
            yield (
                patch,
                [(*patch.get_xy(), patch.get_width()), (*patch.get_xy(), patch.get_height())],
            )
    for image in ax.images:
        values: Any = np.ma.filled(np.ma.asarray(image.get_array(), float), np.nan)
        yield image, [(at[1], at[0], value) for at, value in np.ndenumerate(values)]


def _panels(figure: Figure) -> list[Axes]:
    return [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]


def numbers(figure: Figure) -> bytes:
    """A CSV with a row for each point, band corner and heat map cell."""
    text = io.StringIO()
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["panel", "series", "x", "y", "value"])
    for panel, ax in enumerate(_panels(figure), 1):
        for position, (artist, rows) in enumerate(_series(ax), 1):
            label = str(artist.get_label() or "_")
            for row in rows:
                cells = [f"{value:.5g}" for value in row] + [""] * (3 - len(row))
                table.writerow([panel, position if label[0] == "_" else label, *cells])
    return text.getvalue().encode()


def look(figure: Figure, style: bytes) -> str:
    """A digest of the rest: the size, words, scales, limits and colours."""
    legends = [*figure.legends, *filter(None, (ax.get_legend() for ax in figure.axes))]
    seen: list[Any] = [
        figure.get_size_inches().tolist(),
        [text.get_text() for text in figure.texts],
    ]
    seen += [text.get_text() for legend in legends for text in legend.get_texts()]
    for ax in figure.axes:
        seen += [ax.get_title("left"), ax.get_title(), ax.get_xlabel(), ax.get_ylabel()]
        seen += [ax.get_xscale(), ax.get_yscale(), [f"{v:.3g}" for v in ax.axis()]]
        seen += [label.get_text() for label in ax.get_xticklabels() + ax.get_yticklabels()]
        seen += [(text.get_text(), [f"{v:.3g}" for v in text.get_position()]) for text in ax.texts]
        seen += [
            (to_hex(n.get_color()), n.get_linestyle(), n.get_marker(), n.get_linewidth())
            for n in ax.lines
        ]
        seen += [[to_hex(colour) for colour in group.get_facecolor()] for group in ax.collections]  # type: ignore[arg-type]
        seen += [
            (image.get_cmap().name, [f"{v:.3g}" for v in image.get_clim()]) for image in ax.images
        ]
    return digest(repr(seen).encode() + style)[:16]


def same_numbers(a: bytes, b: bytes) -> bool:
    """Equal, up to the last printed digit and to rounding noise around zero."""

    def same(p: bytes, q: bytes) -> bool:
        try:
            return p == q or math.isclose(float(p), float(q), rel_tol=2e-4, abs_tol=1e-13)
        except ValueError:
            return False

    first, second = (data.replace(b"\n", b",").split(b",") for data in (a, b))
    return len(first) == len(second) and all(map(same, first, second))
