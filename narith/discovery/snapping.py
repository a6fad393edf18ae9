"""Prune weights and snap them to simple numbers, wherever that shortens the description.

The description of a fit is the nats that it takes to state its weights, and then the data given
them. A free weight must be stated to the precision that the data demand, where a simple one
is only named.
"""

from dataclasses import dataclass

import numpy as np

from narith.discovery.levenberg import Array, Estimates, Problem
from narith.models.numbers import COSTS, POWER, VALUES

CHEAP = 3.4  # up to this cost (3 and 1/3), a number within two standard errors is taken
# Before the data are seen, a weight could lie anywhere in a range of so many times its size. A wide
# range makes a hit on a simple number more telling, and exponents are more often simple.
WIDE_PRIOR, NARROW_PRIOR = 7, 1.5
_ORDER, _COMMON = VALUES.argsort(), np.flatnonzero(COSTS < 4.5)


def free_cost(sigma: Array, n: int) -> Array:
    return 2 + np.log(np.sqrt(n) / np.minimum(sigma, 1))


def description(fits: Estimates, n: int) -> Array:
    """In nats, for each fit to `n` numbers."""
    named = np.interp(fits.theta, VALUES[_ORDER], COSTS[_ORDER]) * ~fits.free
    return fits.nats + fits.free.sum(1) * free_cost(fits.sigma, n) + named.sum(1)


def _covariance(problem: Problem, fit: Estimates) -> Array:
    """L, where near a fit the free weights are Gaussian with covariance L L'."""
    errors, J = problem.linearise(fit.theta, fit.free[0])
    prior = np.maximum(abs(fit.theta[fit.free]), 1)
    J = np.nan_to_num(J[0] * prior / errors.sigma, posinf=0, neginf=0)
    R = np.linalg.qr(np.concatenate([J, np.eye(len(prior))]), "r")
    return prior[:, None] * np.linalg.inv(R)


@dataclass
class _Belief:
    """What is known of the weights after some snaps, as far as a linear model can tell."""

    theta: Array
    free: Array
    L: Array
    exponent: Array  # of each free weight
    snap: tuple[int, int] = (0, 0)  # the last one: which weight, and which simple number

    def after(self, i: int, number: int) -> "_Belief":
        """Fixing the i-th free weight moves the others, and narrows them."""
        theta, free, weight = self.theta.copy(), self.free.copy(), np.flatnonzero(self.free)[i]
        pull = self.L @ self.L[i] / (self.L[i] @ self.L[i])
        theta[free] += pull * (VALUES[number] - theta[weight])
        theta[weight], free[weight] = VALUES[number], False
        L = np.delete(self.L - np.outer(pull, self.L[i]), i, 0)
        return _Belief(theta, free, L, np.delete(self.exponent, i), (weight, number))

    def snaps(self, costs: Array, n: int, saving: float, count: int) -> list["_Belief"]:
        """Up to `count` single snaps that the data allow, the surest first."""
        w, spread = self.theta[self.free, None], np.linalg.norm(self.L, axis=1, keepdims=True)
        # Only the numbers around a weight, or the commonest few, can be its best choice.
        near = (np.searchsorted(VALUES[_ORDER], w) + np.arange(-12, 12)).clip(0, len(VALUES) - 1)
        numbers = np.concatenate([_ORDER[near], np.tile(_COMMON, (len(w), 1))], 1)
        cost = costs[np.flatnonzero(self.free)[:, None], numbers]
        value = VALUES[numbers]

        # What moving the weight there costs the fit, in nats: z^2 / 2, less as sigma adjusts.
        z = (value - w) / spread
        strain = n / 2 * np.log1p(z**2 / n)
        # By chance, a weight lands within `spread` of a given number spread / prior of the time,
        # and about e^cost numbers are as simple. So the log odds that a hit is no coincidence are
        #     odds = log(prior / spread) - cost.
        wide = self.exponent[:, None] | (cost == 0)
        prior = np.where(wide, WIDE_PRIOR * abs(w).clip(1), NARROW_PRIOR * abs(value))
        odds = np.log(prior / spread) - cost

        plausible = strain < np.where(cost < CHEAP, odds.clip(2), odds)
        merit = np.where(plausible & (cost + strain < saving), odds - strain, -np.inf)
        order = [i for i in np.argsort(-merit.max(1))[:count] if merit[i].max() > -np.inf]
        return [self.after(i, numbers[i, merit[i].argmax()]) for i in order]


def snap(
    problem: Problem, fit: Estimates, only_prune: Array | bool = False, patience: int = 3
) -> Estimates:
    """One fit, with every snap that survives a refit. Weights in `only_prune` may only become 0."""
    stack, n = problem.stack, problem.data.n
    barred = (stack.low[:, None] > VALUES) | (stack.high[:, None] < VALUES)
    barred |= stack.exponent[:, None] & ~POWER | np.atleast_1d(only_prune)[:, None] & (VALUES != 0)
    costs, at_once = np.where(barred, np.inf, COSTS), int(np.clip(2e5 // (n * len(barred)), 2, 12))
    while patience and fit.free.any():
        saving = free_cost(fit.sigma, n)[0]
        path = [
            _Belief(
                fit.theta[0], fit.free[0], _covariance(problem, fit), stack.exponent[fit.free[0]]
            )
        ]
        while path[-1].free.any() and (further := path[-1].snaps(costs, n, saving, 1)):
            path += further
        if len(path) == 1:
            break
        # All the snaps at once; failing that, the first few; failing that, any one of them.
        first_few = [path[(len(path) - 1) // part] for part in (2, 4) if len(path) > 2 * part]
        singles = path[0].snaps(costs, n, saving, at_once)
        for beliefs in filter(None, (path[-1:], first_few, singles)):
            theta, free = np.array([b.theta for b in beliefs]), np.array([b.free for b in beliefs])
            trials = problem.fit(theta, free, 20)
            if (lengths := description(trials, n)).min() < description(fit, n)[0]:
                fit = trials.take([lengths.argmin()])
                break
        else:
            patience -= 1
            for belief in singles:
                costs[belief.snap] = np.inf
    return fit
