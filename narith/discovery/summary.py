"""`narith discover`: a file in, a formula out."""

import builtins
import keyword
from typing import Any

import numpy as np
import sympy
from sympy.printing.str import StrPrinter

from narith.discovery.regressor import FEWEST_ROWS, EquationRegressor
from narith.discovery.tables import Table
from narith.errors import NarithError


class _Parsable(StrPrinter):  # type: ignore[misc]
    """Writes Symbol('...') for a name that `sympify` would take for something else, such as E."""

    def _print_Symbol(self, symbol: sympy.Symbol) -> str:
        name = symbol.name
        taken = keyword.iskeyword(name) or name in {*sympy.__all__, *dir(builtins)}
        return name if name.isidentifier() and name.isascii() and not taken else f"Symbol({name!r})"


def fit(table: Table) -> EquationRegressor:
    if len(table.y) < FEWEST_ROWS:
        lost = "".join(f" {len(rows)} had {why}." for why, rows in table.rows_left_out.items())
        raise NarithError(
            f"A formula needs {FEWEST_ROWS} whole rows, and there are {len(table.y)}.{lost}"
        )
    return EquationRegressor().fit(table.X, table.y)


def as_json(table: Table, model: EquationRegressor) -> dict[str, Any]:
    errors = {"held_out_rmse": model.held_out_rmse_, "held_out_r2": model.held_out_r2_}
    return {
        "target": table.y.name,
        "formula": _Parsable({"full_prec": False}).doprint(model.sympy()),
        "latex": model.latex(),
        "found": model.found_,
        "verdict": model.verdict_,
        **{name: error if np.isfinite(error) else None for name, error in errors.items()},
        "timed_out": model.timed_out_,
        "rows": len(table.y),
        "columns_left_out": table.columns_left_out,
        "rows_left_out": table.rows_left_out,
    }


def text(table: Table, model: EquationRegressor) -> str:
    formula = model.sympy()
    awkward = {s: sympy.Symbol(f"[{s}]") for s in formula.free_symbols if not s.name.isidentifier()}
    lines = [
        f"{table.y.name} = {sympy.sstr(formula.xreplace(awkward), full_prec=False)}",
        model.verdict_ + " The clock stopped the search." * model.timed_out_,
        f"Held-out error: RMSE {model.held_out_rmse_:.3g}, R^2 {model.held_out_r2_:.4g}.",
        f"Rows used: {len(table.y):,}.",
    ]
    for why in dict.fromkeys(table.columns_left_out.values()):
        names = [name for name, reason in table.columns_left_out.items() if reason == why]
        lines.append(f"Columns left out, {why}: {', '.join(names)}")
    for why, rows in table.rows_left_out.items():
        more = f" and {len(rows) - 8:,} more" if len(rows) > 8 else ""
        lines.append(f"Rows left out, {why}: line {', '.join(map(str, rows[:8]))}{more}")
    return "\n".join(lines)
