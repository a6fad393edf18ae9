"""Show source code, tables and sliders in a notebook. Nothing here is saved."""

import functools
import inspect
import io
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.core.getipython import get_ipython
from IPython.display import Image, display
from matplotlib.figure import Figure

from narith.lab.outputs import as_text


def _display(formats: dict[str, str], in_a_script: str) -> None:
    if get_ipython():
        display(formats, raw=True)
    else:
        print(in_a_script)


def show_source(*things: Any) -> None:
    """Display the real source of functions or classes, so that the page cannot drift from it."""
    code = "\n\n".join(textwrap.dedent(inspect.getsource(thing)) for thing in things)
    _display({"text/markdown": f"```python\n{code}```"}, in_a_script=code)


def show(frame: pd.DataFrame) -> None:
    """Display a table without saving it."""
    text = as_text(frame)
    with pd.option_context("display.max_colwidth", None):
        shown = {
            "text/html": text.to_html(index=False, border=0),
            "text/plain": text.to_csv(index=False),
        }
    _display(shown, in_a_script=text.to_string(index=False))


def show_image(path: Path, data: bytes) -> None:
    if get_ipython():
        display(Image(data, format=path.suffix[1:]))
    else:
        print(f"Saved {path}")


def sliders(draw: Callable[..., Figure], **ranges: tuple[float, float, float]) -> None:
    """Redraw as sliders move. A headless build gets none, since GitHub cannot show them."""
    request = getattr(get_ipython(), "kernel", None)
    if not (request and request.get_parent()["content"].get("allow_stdin")):
        print("Run this cell in JupyterLab for sliders.")
        return
    from ipywidgets import interact

    @functools.wraps(draw)
    def redraw(**values: float) -> None:
        figure = draw(**values)
        plt.close(figure)
        figure.savefig(png := io.BytesIO(), format="png")
        display(Image(png.getvalue()))

    interact(redraw, **ranges)
