"""A picture of a table's formula: beyond the data's range, beside its rivals, and its residuals."""

import numpy as np
from matplotlib.figure import Figure

from narith.discovery.reading import evaluate
from narith.discovery.regressor import EquationRegressor
from narith.discovery.tables import Table


def draw(table: Table, model: EquationRegressor) -> Figure:
    """A column for each input in use, up to four, with the other inputs at their medians."""
    some = slice(None, None, len(table.y) // 1000 + 1)
    x, y, symbols = table.X.to_numpy()[some], table.y.to_numpy()[some], model.symbols_
    residuals = y - evaluate(model.sympy(), symbols, x)
    curves = {"formula": model.sympy()}
    curves |= {f"rival {k}": rival for k, rival in enumerate(model.rivals_.formula, 1)}
    used = [i for i, s in enumerate(symbols) if any(f.has(s) for f in curves.values())][:4] or [0]

    figure = Figure((2.4 + 2.8 * len(used), 4.4), layout="constrained")
    axes = figure.subplots(2, len(used), sharex="col", squeeze=False, height_ratios=[2, 1])
    for i, (top, bottom) in zip(used, axes.T, strict=True):
        low, high = x[:, i].min(), x[:, i].max()
        wide = low > 0 and high > 30 * low
        left = max(1.5 * low - high / 2, low / 3) if low >= 0 else 1.5 * low - high / 2
        grid = np.geomspace(left, 3 * high, 400) if wide else np.linspace(left, 2 * high - low, 400)
        along = np.arange(len(symbols)) == i
        for label, formula in curves.items():
            values = evaluate(formula, symbols, np.where(along, grid[:, None], np.median(x, 0)))
            top.plot(grid, values, "-" if label == "formula" else "--", label=label)
        # Each row is moved to the medians too, and keeps its residual.
        moved = evaluate(model.sympy(), symbols, np.where(along, x, np.median(x, 0))) + residuals
        top.plot(x[:, i], moved, "k.", label="data")
        least, most = np.nanmin(moved), np.nanmax(moved)
        if 0 < 100 * least < most:
            margin = np.sqrt(most / least)
            top.set(yscale="log", ylim=(least / margin, most * margin))
        elif least < most:
            top.set_ylim(least - (most - least) / 2, most + (most - least) / 2)
        bars = None if table.sigma is None else table.sigma.to_numpy()[some]
        bottom.axhline(0, color="grey", linewidth=1)
        bottom.errorbar(x[:, i], residuals, bars, fmt="k.")
        bottom.set_xscale("log" if wide else "linear")
        bottom.set_xlabel(symbols[i].name, parse_math=False)
    axes[0, 0].set_ylabel(str(table.y.name), parse_math=False)
    axes[1, 0].set_ylabel("residual")
    axes[0, 0].legend()
    return figure
