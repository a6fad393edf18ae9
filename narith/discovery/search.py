"""Search small stacks of units for the shortest description of the data, from simple to complex."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree
from scipy.stats import rankdata

from narith.discovery import laws, solving
from narith.discovery.laws import Law, stack
from narith.discovery.levenberg import FLOOR, Array, Data, Fits, Problem
from narith.discovery.snapping import description, free_cost, snap
from narith.discovery.solving import EXACT, one_quiet_thread
from narith.numbers import VALUES

MOST_TERMS, PARENTS = 7, 4
PERFECT = 1.001 * FLOOR
FEW, MANY = 160, 10_000  # rows to search on, and to snap on


@dataclass(frozen=True)
class Found:
    """A law in the data's own units, with its weights snapped."""

    law: Law
    fit: Fits
    knee: float
    nats: float  # its description


def _snap_units(problem: Problem, fit: Fits) -> Fits:
    """Beside a measured exponent, a coefficient changes with the units, so it cannot be simple."""
    exponent = problem.stack.exponent
    if (fit.free & exponent).any():
        fit = snap(problem, fit, only_prune=~exponent, patience=1)
    return fit if (fit.free & exponent).any() else snap(problem, fit, patience=1)


class Search:
    def __init__(
        self, x: Array, y: Array, rng: Generator, evaluations: float, seconds: float
    ) -> None:
        self.rng, self.left, self.deadline = rng, evaluations, time.monotonic() + seconds
        self.x, self.y, self.d = x[:MANY], y[:MANY], x.shape[1]
        self.positive = np.all(x >= 0, axis=0)  # only these may take a fractional power
        # Logarithms near zero keep an exponent from fighting its coefficient.
        self.x_scale = np.array(
            [np.median(abs(column[column != 0])) if column.any() else 1 for column in self.x.T]
        )
        self.y_scale = float(np.median(abs(self.y[self.y != 0]))) if self.y.any() else 1.0
        self.u, self.v = self.x / self.x_scale, self.y / self.y_scale
        sizes = abs(self.v[self.v != 0])
        self.knees = [
            math.inf,
            *([*np.quantile(sizes, [0.8, 0.3]), sizes.min() / 3] if len(sizes) else []),
        ]
        self.timed_out = False
        self.found: list[Found] = []

    def spend(self, entries: int) -> None:
        self.left -= entries + 50_000  # what a call costs, however small it is

    @property
    def over(self) -> bool:
        # Many free weights can fit almost anything almost exactly, so they must fit it perfectly.
        exact = any(
            f.fit.sigma[0] < (EXACT if f.fit.free.sum() < 4 else PERFECT) for f in self.found
        )
        self.timed_out |= not exact and self.left > 0 and time.monotonic() > self.deadline
        return exact or self.left <= 0 or self.timed_out

    def problem(self, terms: int, knee: float, rows: int = FEW) -> Problem:
        return Problem(stack(self.d, terms), Data(self.u[:rows], self.v[:rows], knee), self.spend)

    def knee(self, law: Law) -> float:
        """Whether this law's errors look absolute, relative, or in between."""
        f = law.predict(self.u[:2000])
        nats = [
            Data(self.u[:2000], self.v[:2000], knee).judge(f).nats[0] + 2 * (knee < math.inf)
            for knee in self.knees
        ]
        return float(self.knees[np.argmin(nats)])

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
        """Refit on many rows, prune, return to the data's units, snap, and record the result."""
        law, knee = law.anchored(self.u[:FEW], self.positive & exponents), self.knee(law)
        free = self.free(law) if exponents else law.free(np.zeros(self.d, bool))
        free[-2] = power
        if exponents and 2 * free.sum() > len(self.y):
            return law
        problem = self.problem(len(law.a), knee, MANY)
        fit = problem.fit(law.theta()[None], free[None], 8)
        nats = fit.nats[0] + len(self.y) * math.log(self.y_scale)
        if any(
            f.law.size < law.size and f.fit.nats[0] < nats + free.sum() / 2 + 4 for f in self.found
        ):
            return law  # a smaller law fits as well, but for chance
        fit = snap(problem, fit, only_prune=~problem.stack.exponent, patience=1)
        scaled = Law.of(fit.theta[0], self.d)
        if not np.isfinite(fit.nats[0]) or not scaled.p[0]:
            return law
        a = scaled.a / (self.x_scale**scaled.W).prod(1)
        raw = replace(scaled, a=a, c=scaled.c * self.y_scale).anchored(
            self.x[:FEW], np.zeros(self.d)
        )
        problem = Problem(
            stack(self.d, len(raw.a)), Data(self.x, self.y, knee * self.y_scale), self.spend
        )
        free = raw.free(np.zeros(self.d, bool)) | problem.stack.exponent & ~np.isin(
            raw.theta(), VALUES
        )
        fit = _snap_units(problem, problem.fit(raw.theta()[None], free[None], 8))
        if np.isfinite(nats := description(fit, len(self.y))[0]) and 2 * fit.free.sum() <= len(
            self.y
        ):
            self.found.append(Found(Law.of(fit.theta[0], self.d), fit, problem.data.knee, nats))
            self.found.sort(key=lambda found: found.nats)
        return scaled

    def children(self, parents: Iterable[Law], knee: float) -> list[Law]:
        starts: list[Law] = []
        for law in parents:
            law = law.anchored(self.u[:FEW], self.positive)
            problem = self.problem(len(law.a), knee, 4 * FEW)
            J = problem.linearise(law.theta()[None], self.free(law))[1][0]
            starts += laws.grown(
                law, problem.data, np.nan_to_num(J, posinf=0, neginf=0), self.positive, self.rng
            )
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
        terms = (found.fit.theta.size - 3) // (self.d + 2)
        problem = Problem(stack(self.d, terms), Data(x[: 2 * MANY], y[: 2 * MANY], found.knee))
        return Law.of(
            _snap_units(problem, problem.fit(found.fit.theta, found.fit.free, 20)).theta[0], self.d
        )

    def pattern(self, best: Found) -> float:
        """How well a law's errors are foretold by those of neighbouring rows: 0 for noise."""
        x = self.x[:2000]
        r = Data(x, self.y[:2000], best.knee).judge(best.law.predict(x)).r[0]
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
            knee, before = self.knee(parents[0]), [*self.found]
            winners = self.race(self.children(parents, knee), knee)
            pruned = [self.finish(law) for law in winners[: 6 if size < 4 else 3] if not self.over]
            if pruned and pruned[0].p[1] and not self.over:
                self.finish(pruned[0], power=True)
            now = min(
                (f.nats for f in self.found if all(f is not b for b in before)), default=math.inf
            )
            idle, shortest = 0 if now < shortest - 5 else idle + 1, min(shortest, now)
            order = range(len(winners)) if greedy else self.rng.permutation(len(winners))
            parents = [winners[i] for i in order][: PARENTS - 1] + pruned[:greedy]
            if (
                self.over
                or not parents
                or idle > (len(self.y) < FEW or self.pattern(self.found[0]) > 0.05)
            ):
                return

    def run(self) -> list[Found]:
        """Every law that was found, the shortest description first."""
        starts = [*laws.power_laws(self.problem(1, math.inf).data, self.positive)]
        self.finish(starts[0], exponents=False)
        for knee in self.knees[0], self.knees[-1]:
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


@cache
@one_quiet_thread()
def probe() -> list[float]:
    """As `solving.probe`, and then how the search would begin on a small table."""
    x = np.random.default_rng(0).uniform(1, 2, (40, 2))
    search = Search(x, x[:, 0] / (1 + x[:, 1]), np.random.default_rng(0), math.inf, math.inf)
    root = next(laws.power_laws(search.problem(1, math.inf).data, search.positive))
    starts = search.children([root], math.inf)
    return [
        *solving.probe(),
        len(starts),
        sum(law.W.sum() for law in starts),
        MOST_TERMS,
        PARENTS,
        FEW,
        MANY,
    ]
