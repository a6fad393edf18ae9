"""The standard errors of the constants in a formula, as it is printed."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import sympy
from scipy.stats import t

from narith.discovery.levenberg import NU, Data
from narith.discovery.reading import evaluate

COLUMNS = ["role", "value", "rounded", "measured", "standard error", "low", "high"]


def _template(y: sympy.Expr, slots: dict[tuple[str, sympy.Expr], sympy.Dummy]) -> sympy.Expr:
    """The formula with a symbol for each constant. `slots` gains them, by role and value."""

    def slot(role: str, value: sympy.Expr) -> sympy.Expr:
        return slots.setdefault((role, value), sympy.Dummy())

    if y.is_number:
        return slot("constant", y)
    if y.is_Pow and y.exp.is_number:
        return _template(y.base, slots) ** (-1 if y.exp == -1 else slot("exponent", y.exp))
    if y.is_Mul:
        number, rest = y.as_independent(*y.free_symbols)
        factors = sympy.Mul(*(_template(factor, slots) for factor in sympy.Mul.make_args(rest)))
        return factors * (number if abs(number) == 1 else slot("coefficient", number))
    return y.func(*(_template(arg, slots) for arg in y.args)) if y.args else y


def measure(formula: sympy.Expr, symbols: Sequence[sympy.Symbol], data: Data) -> pd.DataFrame:
    """A row for each constant, with a 95% interval. The errors take the formula to be right.

    A rounded constant is set free, one at a time, to see what the data make of it.
    """
    slots: dict[tuple[str, sympy.Expr], sympy.Dummy] = {}
    template = _template(formula, slots)
    values = np.array([float(value) for _, value in slots])
    # A fitted constant may happen to print as a whole number, but no simple number is over 32.
    fitted = np.array(
        [v.has(sympy.Float) or (v.is_Integer and abs(v) > 32) for _, v in slots], bool
    )
    errors = data.judge(evaluate(formula, symbols, data.x)[None])
    r, trust = errors.r[0], errors.weight[0] ** 2
    x = np.column_stack([data.x, np.tile(values, (data.n, 1))])
    slopes = [evaluate(template.diff(s), [*symbols, *slots.values()], x) for s in slots.values()]

    # Huber's covariance for a robust fit, from each residual's pull and how fast that pull grows.
    pull, stiffness = trust * r, np.mean(trust * (2 * trust * NU / (NU + 1) - 1))
    rows = []
    for i, (role, value) in enumerate(slots):
        free = np.flatnonzero(fitted | (np.arange(len(slots)) == i))
        J = np.array([slopes[j] for j in free]).T * (errors.slope / errors.weight).T
        J = np.where(np.isnan(J) & (data.x == 0).any(1)[:, None], 0, J)  # 0 log 0
        norms, spare = np.linalg.norm(J, axis=0), data.n - len(free)
        if spare < 1 or not np.isfinite(J / norms).all() or np.linalg.cond(J / norms) > 1e12:
            continue  # the others make it redundant, or it is the power of a negative number
        k = free.tolist().index(i)
        response = np.linalg.pinv(J / norms)[k] / norms[k] / stiffness
        error = np.sqrt(pull @ pull / spare * (response @ response))
        measured = values[i] - (0 if fitted[i] else response @ pull)
        low, high = measured + error * t.ppf([0.025, 0.975], spare)
        rows.append((role, value, not fitted[i], measured, error, low, high))
    return pd.DataFrame(rows, columns=COLUMNS)
