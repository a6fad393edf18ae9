"""Equation discovery as a scikit-learn estimator."""

from collections.abc import Sequence
from enum import Enum
from typing import Any, Self

import numpy as np
import pandas as pd
import sympy
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from sympy.printing.latex import greek_letters_set

from narith.discovery.laws import Law
from narith.discovery.levenberg import Array
from narith.discovery.reading import evaluate, neat, rounded, size
from narith.discovery.search import Search
from narith.discovery.solving import one_quiet_thread
from narith.errors import NarithError

FEWEST_ROWS, MOST_INPUTS, LONGEST = 5, 40, 60


def _rmse(formula: sympy.Expr, symbols: Sequence[sympy.Symbol], x: Array, y: Array) -> float:
    errors = abs(evaluate(formula, symbols, x) - y)
    largest = errors.max()  # divided out, so that no square overflows
    return float(largest and largest * np.sqrt(np.square(errors / largest).mean()))


def _printed(law: Law, symbols: Sequence[sympy.Symbol], x: Array, y: Array) -> sympy.Expr:
    """The law's formula, with no more digits than the data can tell apart."""
    full, x, y = neat(law.model(), symbols, np.all(x >= 0, axis=0)), x[:2000], y[:2000]
    for bars in full.atoms(sympy.Abs):  # a root of a square, whose sign the data may never change
        if len(signs := np.unique(np.sign(evaluate(bars.args[0], symbols, x)))) == 1:
            full = full.xreplace({bars: int(signs[0]) * bars.args[0]})
    values = evaluate(full, symbols, x)
    slack = np.median(abs(values - y)) / 30 + 1e-13 * abs(values)
    for digits in range(4, 15) if full.atoms(sympy.Float) else ():
        if np.median(abs(evaluate(rounded(full, digits), symbols, x) - values) - slack) <= 0:
            return rounded(full, digits)
    return full


class EquationRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Finds a short formula of powers, sums and ratios for y, by fitting stacks of units.

    The search stops after `evaluations` entries of Jacobians (about 50 million a second), which
    gives the same result for the same `random_state`; `max_seconds` is only a backstop. It never
    sees the `held_out` share of the rows. They measure the error, and then join a last refit.

    After `fit`: `found_` says whether a short formula fits and `verdict_` why; `held_out_rmse_` and
    `held_out_r2_` are its errors; `front_` lists the best formula of each size.
    """

    def __init__(
        self,
        evaluations: float = 6e8,
        max_seconds: float = 50,
        held_out: float = 0.2,
        random_state: Any = 0,
    ) -> None:
        self.evaluations, self.max_seconds = evaluations, max_seconds
        self.held_out, self.random_state = held_out, random_state

    @one_quiet_thread()
    def fit(self, X: Any, y: Any) -> Self:
        if not 0 < self.held_out <= 0.5:
            raise NarithError(f"held_out must be above 0 and at most 0.5, not {self.held_out!r}.")
        labels = [str(c.value if isinstance(c, Enum) else c) for c in getattr(X, "columns", [])]
        X, y = validate_data(
            self, X, y, dtype=float, y_numeric=True, ensure_min_samples=FEWEST_ROWS
        )
        if X.shape[1] > MOST_INPUTS:
            raise NarithError(f"The search takes up to {MOST_INPUTS} inputs, not {X.shape[1]}.")
        if not labels or all(label.isdigit() for label in labels):
            labels = [f"x{i}" for i in range(X.shape[1])]
        self.symbols_ = symbols = [sympy.Symbol(label) for label in labels]

        rng = np.random.default_rng(check_random_state(self.random_state).randint(2**31))
        order = rng.permutation(len(y))
        X, y, cut = X[order], y[order].astype(float), len(y) - max(int(self.held_out * len(y)), 1)
        search = Search(X[:cut], y[:cut], rng, self.evaluations, self.max_seconds)
        rows = []
        for found in search.run():
            formula = _printed(found.law, symbols, X[:cut], y[:cut])
            if np.isfinite(train := _rmse(formula, symbols, X[:cut], y[:cut])):
                held_out = _rmse(formula, symbols, X[cut:], y[cut:])
                rows.append((size(formula), found.nats, train, held_out, formula, found))
        table = pd.DataFrame(
            rows, columns=["size", "nats", "train RMSE", "held-out RMSE", "formula", "found"]
        )
        best = table.iloc[0]
        table = table.sort_values(["size", "nats"]).drop_duplicates("size")
        self.front_ = (
            table[table.nats == table.nats.cummin()].drop(columns="found").reset_index(drop=True)
        )

        self.formula_ = _printed(search.refit(best.found, X, y), symbols, X, y)
        self.held_out_rmse_ = float(best["held-out RMSE"])
        constant = _rmse(sympy.Float(y[:cut].mean()), symbols, X[cut:], y[cut:])
        self.held_out_r2_ = (
            1 - (self.held_out_rmse_ / constant) ** 2 if np.ptp(y) and constant else 1.0
        )
        self.timed_out_ = search.timed_out
        self.found_, self.verdict_ = self._judge(search, best.found, y)
        return self

    def _judge(self, search: Search, found: Any, y: Array) -> tuple[bool, str]:
        if not np.ptp(y):
            return True, "The target is constant."
        if not self.formula_.free_symbols:
            return False, "No short formula fits: none does better than a constant."
        if size(self.formula_) > LONGEST:
            return False, "No short formula fits: this one is a long approximation."
        if search.pattern(found) > 0.3:
            return False, "No short formula fits: this one's errors follow a pattern."
        return True, "It fits, with no pattern left in its errors."

    def predict(self, X: Any) -> Array:
        """The formula's value: NaN where it has none, as at the root of a negative number."""
        check_is_fitted(self)
        return evaluate(
            self.formula_, self.symbols_, validate_data(self, X, dtype=float, reset=False)
        )

    def sympy(self) -> Any:
        check_is_fitted(self)
        return self.formula_

    def latex(self) -> str:
        names = {symbol: _latex_name(symbol) for symbol in self.sympy().free_symbols}
        return str(sympy.latex(self.formula_, symbol_names=names))


def _latex_name(symbol: sympy.Symbol) -> str:
    """A letter, Latin or Greek, is mathematics. Any other name is text that cannot be markup."""
    stem = symbol.name.rstrip("0123456789")
    if stem.isascii() and stem.isalpha() and (len(stem) == 1 or stem in greek_letters_set):
        return str(sympy.latex(symbol))
    escapes = {c: "\\" + c for c in "#$%&_{}"} | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
    }
    return r"\text{" + symbol.name.translate(str.maketrans(escapes)) + "}"
