"""`narith discover`: a file in, a formula out."""

import builtins
import keyword
from typing import Any

import numpy as np
import sympy
from sympy.printing.str import StrPrinter

from narith.discovery.reading import evaluate
from narith.discovery.regressor import FEWEST_ROWS, EquationRegressor, plainly
from narith.discovery.tables import Table
from narith.errors import NarithError


class _Parsable(StrPrinter):  # type: ignore[misc]
    """Writes Symbol('...') for a name that `sympify` would take for something else, such as E."""

    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        name = symbol.name
        taken = keyword.iskeyword(name) or name in {*sympy.__all__, *dir(builtins)}
        return name if name.isidentifier() and name.isascii() and not taken else f"Symbol({name!r})"


def fit_table(table: Table, seed: int = 0) -> EquationRegressor:
    if len(table.y) < FEWEST_ROWS:
        lost = "".join(f" {len(rows)} had {why}." for why, rows in table.rows_left_out.items())
        raise NarithError(
            f"A formula needs {FEWEST_ROWS} whole rows, and there are {len(table.y)}.{lost}"
        )
    if not 0 <= seed < 2**32:
        raise NarithError(f"The seed must be from 0 to {2**32 - 1}, not {seed}.")
    weights = None if table.sigma is None else (table.sigma.min() / table.sigma) ** 2
    return EquationRegressor(random_state=seed).fit(table.X, table.y, weights)


def as_json(table: Table, model: EquationRegressor) -> dict[str, Any]:
    errors = {"held_out_rmse": model.held_out_rmse_, "held_out_r2": model.held_out_r2_}
    parsable = _Parsable({"full_prec": False}).doprint
    return {
        "target": table.y.name,
        "formula": parsable(model.sympy()),
        "latex": model.latex(),
        "found": model.found_,
        "kind": model.kind_,
        "verdict": model.verdict_,
        "constants": model.constants_.astype({"value": float}).to_dict("records"),
        "rivals": [
            {"formula": parsable(formula), "parts_at": dict(zip(table.X, where, strict=True))}
            for formula, where in model.rivals_.to_numpy()
        ],
        **{name: error if np.isfinite(error) else None for name, error in errors.items()},
        "timed_out": model.timed_out_,
        "rows": len(table.y),
        "columns_left_out": table.columns_left_out,
        "rows_left_out": table.rows_left_out,
    }


class _Readable(StrPrinter):  # type: ignore[misc]
    """Puts a name such as `mass (kg)` in brackets."""

    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        return symbol.name if symbol.name.isidentifier() else f"[{symbol.name}]"


readable = _Readable({"full_prec": False}).doprint


def report(table: Table, model: EquationRegressor) -> str:
    lines = [
        f"{table.y.name} = {readable(model.sympy())}",
        model.verdict_ + " The clock stopped the search." * model.timed_out_,
    ]
    for rival, where in model.rivals_.to_numpy():
        ours, theirs = (evaluate(f, model.symbols_, where[None])[0] for f in (model.sympy(), rival))
        place = ", ".join(
            f"{symbol} = {plainly(value)}"
            for symbol, value in zip(model.symbols_, where, strict=True)
            if rival.has(symbol) or model.sympy().has(symbol)
        )
        lines.append(f"Rival: {readable(rival)}")
        lines.append(f"    At {place} it gives {theirs:.4g}, against {ours:.4g}.")
    for role, value, rounded, measured, error, *_ in model.constants_.to_numpy():
        if error > 1e-9 * abs(measured) and model.kind_ in ("found", "rivals"):
            digits = max(int(np.log10(abs(measured) + error) // 1 - np.log10(error) // 1), 0) + 2
            how = f"{readable(value)} is rounded from " * rounded
            lines.append(f"The {role} {how or 'is '}{measured:.{digits}g} +- {error:.2g}.")
    lines.append(f"Held-out error: RMSE {model.held_out_rmse_:.3g}, R^2 {model.held_out_r2_:.4g}.")
    lines.append(f"Rows used: {len(table.y):,}.")
    for why in dict.fromkeys(table.columns_left_out.values()):
        names = [name for name, reason in table.columns_left_out.items() if reason == why]
        lines.append(f"Columns left out, {why}: {', '.join(names)}")
    for why, rows in table.rows_left_out.items():
        more = f" and {len(rows) - 8:,} more" if len(rows) > 8 else ""
        lines.append(f"Rows left out, {why}: line {', '.join(map(str, rows[:8]))}{more}")
    return "\n".join(lines)
