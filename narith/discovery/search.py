"""Search small stacks of units for the shortest description of the data, from simple to complex."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree
from scipy.stats import rankdata

from narith.discovery import laws
from narith.discovery.laws import Law, stack
from narith.discovery.levenberg import FLOOR, Array, Data, Estimates, Problem
from narith.discovery.snapping import description, free_cost, snap
from narith.discovery.solving import EXACT
from narith.models.numbers import VALUES

MOST_TERMS, PARENTS = 7, 4
PERFECT = 1.001 * FLOOR
FEW, SOME, MANY = 160, 2000, 10_000  # rows to search on, to judge errors on, and to snap on


@dataclass(frozen=True)
class Found:
    """A law in the data's own units, with its weights snapped."""

    law: Law
    fit: Estimates
    knee: float
    nats: float  # its description


def _snap_units(problem: Problem, fit: Estimates) -> Estimates:
    """Beside a measured exponent, a coefficient changes with the units, so it cannot be simple."""
    exponent = problem.stack.exponent
    if (fit.free & exponent).any():
        fit = snap(problem, fit, only_prune=~exponent, patience=1)
    return fit if (fit.free & exponent).any() else snap(problem, fit, patience=1)


class Search:
    def __init__(
        self, x: Array, y: Array, rng: Generator, evaluations: float, seconds: float
    ) -> None:
        self.rng, self.left, self.deadline = rng, evaluations, time.process_time() + seconds
        self.x, self.y, self.d = x[:MANY], y[:MANY], x.shape[1]
        self.positive = np.all(x >= 0, axis=0)  # only these may take a fractional power
        # Logarithms near zero keep an exponent from fighting its coefficient.
        self.x_scale = np.array(
            [np.median(abs(column[column != 0])) if column.any() else 1 for column in self.x.T]
        )
        self.y_scale = float(np.median(abs(self.y[self.y != 0]))) if self.y.any() else 1.0
        self.u, self.v = self.x / self.x_scale, self.y / self.y_scale
        sizes = abs(self.v[self.v != 0])
        knees = [*np.quantile(sizes, [0.8, 0.3]), sizes.min() / 3] if len(sizes) else []
        self.scales = [Data(self.u[:SOME], self.v[:SOME], knee) for knee in (math.inf, *knees)]
        self.timed_out = False
        self.found: list[Found] = []
        self.latest = math.inf  # the shortest description at the size now being tried

    def spend(self, entries: int) -> None:
        self.left -= entries + 50_000  # what a call costs, however small it is

    @property
    def over(self) -> bool:
        # Many free weights can fit almost anything almost exactly, so they must fit it perfectly.
        exact = any(
            f.fit.sigma[0] < (EXACT if f.fit.free.sum() < 4 else PERFECT) for f in self.found
        )
        self.timed_out |= not exact and self.left > 0 and time.process_time() > self.deadline
        return exact or self.left <= 0 or self.timed_out

    def problem(self, terms: int, knee: float, rows: int = FEW) -> Problem:
        return Problem(stack(self.d, terms), Data(self.u[:rows], self.v[:rows], knee), self.spend)

    def knee(self, law: Law) -> float:
        """Whether this law's errors look absolute, relative, or in between."""
        f = law.predict(self.u[:SOME])
        best = min(self.scales, key=lambda data: data.judge(f).nats[0] + 2 * (data.knee < math.inf))
        return float(best.knee)

    def free(self, law: Law, terms: int = 0) -> Array:
        """Exponents of inputs that the law does not use are held at 0 unless rows are plentiful."""
        plenty = 3 * len(law.a) * self.d < min(len(self.y), FEW)
        return law.free(self.positive & (plenty | law.W.any(0)), terms)

    def race(self, starts: Sequence[Law], knee: float) -> list[Law]:
        """The best few, of different shapes. The field shrinks while the rows grow."""
        terms = max(len(law.a) for law in starts)
        starts = [law.anchored(self.u[:FEW], self.positive) for law in starts]
        theta = np.array([law.theta(terms) for law in starts])
        free = np.array([self.free(law, terms) for law in starts])
        for rows, steps, alike, keep in (FEW, 8, 5, 30), (FEW, 16, 2, 12), (4 * FEW, 30, 1, 6):
            problem = self.problem(terms, knee, rows)
            fits = problem.fit(theta, free, steps)
            lengths = fits.nats + free.sum(1) * free_cost(fits.sigma, problem.data.n)
            shapes, best = [], []
            for row in np.argsort(lengths)[: np.isfinite(lengths).sum()]:
                shapes.append(Law.of(fits.theta[row], self.d).shape)
                if shapes.count(shapes[-1]) <= alike:
                    best.append(row)
            theta, free = fits.theta[best[:keep]], free[best[:keep]]
            if not best or fits.sigma[best[0]] < EXACT:
                break
        return [Law.of(row, self.d) for row in theta]

    def finish(self, law: Law, exponents: bool = True, power: bool = False) -> Law:
        """The law refitted on many rows and pruned. Unless it adds nothing, it is recorded."""
        law, knee = law.anchored(self.u[:FEW], self.positive & exponents), self.knee(law)
        free = self.free(law) if exponents else law.free(np.zeros(self.d, bool))
        free[-2] = power
        if exponents and 2 * free.sum() > len(self.y):
            return law
        problem = self.problem(len(law.a), knee, MANY)
        fit = problem.fit(law.theta()[None], free[None], 8)
        nats = fit.nats[0] + len(self.y) * math.log(self.y_scale)
        smaller = (found.fit.nats[0] for found in self.found if found.law.size < law.size)
        if min(smaller, default=math.inf) < nats + free.sum() / 2 + 4:
            return law  # a smaller law fits as well, but for chance
        fit = snap(problem, fit, only_prune=~problem.stack.exponent, patience=1)
        pruned = Law.of(fit.theta[0], self.d)
        if not np.isfinite(fit.nats[0]) or not pruned.p[0]:
            return law
        self.record(pruned, knee)
        return pruned

    def record(self, scaled: Law, knee: float) -> None:
        """Return to the data's own units, in which alone a constant can be simple, and snap."""
        a, none = scaled.a / (self.x_scale**scaled.W).prod(1), np.zeros(self.d, bool)
        law = replace(scaled, a=a, c=scaled.c * self.y_scale).anchored(self.x[:FEW], none)
        data = Data(self.x, self.y, knee * self.y_scale)
        problem = Problem(stack(self.d, len(law.a)), data, self.spend)
        measured = problem.stack.exponent & ~np.isin(law.theta(), VALUES)
        fit = problem.fit(law.theta()[None], (law.free(none) | measured)[None], 8)
        fit = _snap_units(problem, fit)
        nats = description(fit, data.n)[0]
        if np.isfinite(nats) and 2 * fit.free.sum() <= data.n:
            self.found.append(Found(Law.of(fit.theta[0], self.d), fit, data.knee, nats))
            self.latest = min(self.latest, nats)
            self.found.sort(key=lambda found: found.nats)

    def children(self, parents: Iterable[Law], knee: float) -> list[Law]:
        starts: list[Law] = []
        for law in parents:
            law = law.anchored(self.u[:FEW], self.positive)
            problem = self.problem(len(law.a), knee, 4 * FEW)
            J = problem.linearise(law.theta()[None], self.free(law))[1][0]
            J = np.nan_to_num(J, posinf=0, neginf=0)
            starts += laws.grown(law, problem.data, J, self.positive, self.rng)
        return starts

    def polynomial(self) -> None:
        """Of the whole polynomials, only the one that fits best for its size is pruned."""
        data = self.problem(1, math.inf).data

        def rank(law: Law) -> tuple[bool, float]:
            nats, sigma, *_ = data.judge(law.predict(data.x))
            return sigma[0] > PERFECT, nats[0] + len(law.a) * free_cost(sigma, data.n)[0]

        law = min(laws.polynomials(data), key=rank, default=None)
        if law and (len(law.a) <= 16 or not rank(law)[0]):
            self.finish(law, exponents=False)

    def refit(self, found: Found, x: Array, y: Array) -> Law:
        """The same law, with its free weights fitted to more rows."""
        data = Data(x[: 2 * MANY], y[: 2 * MANY], found.knee)
        problem = Problem(stack(self.d, laws.terms_in(found.fit.theta, self.d)), data)
        fit = _snap_units(problem, problem.fit(found.fit.theta, found.fit.free, 20))
        return Law.of(fit.theta[0], self.d)

    def pattern(self, best: Found) -> float:
        """How well a law's errors are foretold by those of neighbouring rows: 0 for noise."""
        x = self.x[:SOME]
        r = Data(x, self.y[:SOME], best.knee).judge(best.law.predict(x)).r[0]
        if np.median(abs(r)) < 1e-13:
            return 0
        signs, used = np.sign(r - np.median(r)), best.law.W.any(0)
        agreement = [0.0]
        for columns in filter(np.any, (used, np.ones(self.d, bool))):
            points, rows = np.unique(rankdata(x[:, columns], axis=0), axis=0, return_index=True)
            if len(rows) > 1:
                nearest = KDTree(points).query(points, [2])[1][:, 0]
                agreement.append(np.mean(signs[rows] * signs[rows[nearest]]) - 2 / len(rows) ** 0.5)
        return max(agreement)

    def grow(self, parents: list[Law], greedy: bool) -> None:
        """Add a term at a time, for as long as that shortens the description."""
        shortest, idle = math.inf, 0
        for size in range(2, MOST_TERMS + 1):
            knee, self.latest = self.knee(parents[0]), math.inf
            winners = self.race(self.children(parents, knee), knee)
            pruned = [self.finish(law) for law in winners[: 6 if size < 4 else 3] if not self.over]
            if pruned and pruned[0].p[1] and not self.over:
                self.finish(pruned[0], power=True)
            idle = 0 if self.latest < shortest - 5 else idle + 1
            shortest = min(shortest, self.latest)

            order = range(len(winners)) if greedy else self.rng.permutation(len(winners))
            parents = [winners[i] for i in order][: PARENTS - 1] + pruned[:greedy]
            if self.over or not parents:
                return
            # One size may bring nothing, if the errors show that there is more to find.
            patience = 1 if len(self.y) < FEW or self.pattern(self.found[0]) > 0.05 else 0
            if idle > patience:
                return

    def run(self) -> list[Found]:
        """Every law that was found, the shortest description first."""
        starts = [*laws.power_laws(self.problem(1, math.inf).data, self.positive)]
        self.finish(starts[0], exponents=False)
        for knee in math.inf, self.scales[-1].knee:
            if not self.over:
                self.finish(best := self.race(starts, knee)[0])
        if not self.over:
            self.polynomial()
        for attempt in range(4):
            if self.over or (attempt and self.pattern(self.found[0]) < 0.05):
                break
            # Later attempts leave the greedy path, and the last begin from a bare input.
            root = best if attempt < 2 else starts[self.rng.integers(self.d + 1)]
            self.grow([root], greedy=attempt == 0)
        return self.found
