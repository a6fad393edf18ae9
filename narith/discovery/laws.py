"""The stacks that the search tries, and where it starts them.

Every law is  y = c S_0^p_0 S_1^p_1,  where each S is a sum of terms  a x_1^w_1 ... x_d^w_d.
That is a power unit for the terms, an NAU for the two sums, a second power unit, and an NAU for c.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations_with_replacement, product

import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from narith.discovery.levenberg import Array, Data, FlatModel
from narith.models.units import NAU, RealNPU

POWERS = (1, -1, 0.5, -0.5, 2, -2)  # of a sum, to start with
STEPS = (1, 1, 1, -1, -1, 2, 2, -2, 3)  # between the exponents of a new term and an old one


@cache
def stack(inputs: int, terms: int) -> FlatModel:
    with torch.random.fork_rng(devices=[]):
        layers = RealNPU(inputs, terms), NAU(terms, 2, False), RealNPU(2, 1), NAU(1, 1, False)
    return FlatModel(nn.Sequential(*layers))


def terms_in(theta: Array, inputs: int) -> int:
    """Of the stack that has these weights."""
    return (theta.size - 3) // (inputs + 2)


@dataclass(frozen=True)
class Law:
    W: Array  # (terms, inputs)
    a: Array  # (terms,)
    side: Array  # (terms,): the sum that each belongs to
    p: Array  # (2,)
    c: float = 1.0

    def theta(self, terms: int = 0) -> Array:
        """The stack's flat weights, padded with zeros to a number of `terms`."""
        spare = max(terms - len(self.a), 0)
        sums = np.pad(self.a * (self.side == [[0], [1]]), ((0, 0), (0, spare)))
        W = np.pad(self.W, ((0, spare), (0, 0)))
        return np.concatenate([W.ravel(), sums.ravel(), self.p, [self.c]])

    @classmethod
    def of(cls, theta: Array, inputs: int) -> "Law":
        terms = terms_in(theta, inputs)
        if not theta[-1] or not theta[terms * inputs : terms * (inputs + 1)].any():
            return cls(np.zeros((1, inputs)), np.ones(1), np.zeros(1, int), np.array([1.0, 0]), 0)
        W, sums, p, c = np.split(theta, np.cumsum([terms * inputs, 2 * terms, 2]))
        sums = sums.reshape(2, terms) * (p != 0)[:, None]
        side, term = np.nonzero(sums)
        return cls(W.reshape(terms, inputs)[term], sums[side, term], side, p * sums.any(1), c[0])

    @property
    def shape(self) -> tuple[float, ...]:
        return (*np.bincount(self.side, minlength=2), *self.p.round(1))

    @property
    def size(self) -> int:
        """The terms, less the 1 that opens a second sum."""
        return len(self.a) - bool(self.p[1])

    def terms(self, x: Array) -> Array:
        """As (rows, terms), with their coefficients."""
        return self.a * monomials(x, self.W)

    def predict(self, x: Array) -> Array:
        return stack(x.shape[1], len(self.a)).outputs(self.theta()[None], x)

    def model(self) -> nn.Module:
        """The stack of units itself."""
        return stack(*self.W.shape[::-1]).load(self.theta())

    def free(self, columns: Array, terms: int = 0) -> Array:
        """The coefficients, and the exponents of `columns`, less any that are redundant."""
        W, a, p = np.tile(columns, (len(self.a), 1)), np.ones(len(self.a)), np.zeros(2)
        first = np.unique(self.side, return_index=True)[1]
        W[first[1:]], a[first] = False, 0
        return replace(self, W=W, a=a, p=p, c=1).theta(terms) != 0

    def anchored(self, x: Array, movable: Array) -> "Law":
        """The same law, where each sum leads with its largest term, with a coefficient of 1 or -1.

        The second sum's lead also hands its `movable` inputs to the first sum.
        """
        order = np.lexsort([-np.median(abs(self.terms(x)), 0), self.side])
        W, a, side, c = self.W[order], self.a[order], self.side[order], self.c
        for j, lead in zip(*np.unique(side, return_index=True), strict=True):
            c, a = c * abs(a[lead]) ** self.p[j], np.where(side == j, a / abs(a[lead]), a)
            if j:
                W = W + np.where(side, -1, self.p[1] / self.p[0])[:, None] * W[lead] * movable
        return Law(W, a, side, self.p, c)

    def plus(self, w: Array, side: int, a: float = 1e-9) -> "Law":
        return Law(
            np.vstack([self.W, w]), np.append(self.a, a), np.append(self.side, side), self.p, self.c
        )

    def to_the(self, p: float) -> "Law":
        """Much the same law under another power: (1 + u)^q is near (1 + u q / p)^p."""
        a, rest = self.a.copy(), np.flatnonzero(self.side)[1:]
        a[rest] *= self.p[1] / p
        return replace(self, a=a, p=np.array([self.p[0], p]))


def monomials(x: Array, W: Array) -> Array:
    """What the first power unit gives for each row of exponents, as (rows, terms)."""
    unit = stack(x.shape[1], 1).model[0]  # type: ignore[index]
    return torch.func.functional_call(unit, {"W_r": torch.tensor(W)}, torch.tensor(x)).numpy()


def power_laws(data: Data, positive: Array) -> Iterator[Law]:
    """A constant, each input alone, and the straight line through log |y| against log |x|."""
    d, usable = data.x.shape[1], (data.x != 0).all(1) & (data.y != 0)
    guesses = [np.zeros(d), *np.eye(d)]
    if usable.sum() > 2 * d:
        logs = np.column_stack([np.log(abs(data.x[usable])), np.ones(usable.sum())])
        w = np.linalg.lstsq(logs, np.log(abs(data.y[usable])))[0][:-1]
        guesses += [np.where(positive, w, w.round()), w.round()]
    for w in guesses:
        law = Law(w[None], np.ones(1), np.zeros(1, int), np.array([1.0, 0]))
        yield replace(
            law, c=float(np.nan_to_num(np.nanmedian(data.y / law.terms(data.x)[:, 0]))) or 1
        )


def polynomials(data: Data, most: int = 45) -> Iterator[Law]:
    """Whole polynomials, their ratios and roots:  y^(1/p) S_1 = S_0  is linear in the a."""
    n, d = data.x.shape
    sizes = [math.comb(d + degree, d) for degree in range(9)]
    picks = (
        c for k in range(9) if sizes[k] <= most for c in combinations_with_replacement(range(d), k)
    )
    W = np.array([np.bincount(np.array(pick, int), minlength=d) for pick in picks], float)
    M = monomials(data.x, W)
    for top, bottom, p in product(sizes[1:], sizes, (1, -1, 0.5, -0.5)):
        if top + bottom > min(most + 1, n) or (bottom > 1 and p != 1):
            continue
        z = np.nan_to_num(data.y ** (1 / p), posinf=0, neginf=0)[:, None]
        A = np.hstack([M[:, :top], -z * M[:, :bottom]])
        A = np.nan_to_num(A / np.linalg.norm(A, axis=1, keepdims=True))
        norms = np.linalg.norm(A, axis=0) + 1e-300
        a = np.linalg.svd(A / norms, full_matrices=False)[2][-1] / norms
        if bottom == 1:
            sign = np.sign(np.median(data.y)) if p % 1 else 1
            yield Law(W[:top], a[:top] / a[top], np.zeros(top, int), np.array([p, 0.0]), sign)
        else:
            sides = np.repeat([0, 1], [top, bottom])
            yield Law(np.vstack([W[:top], W[:bottom]]), a, sides, np.array([1.0, -1]))


def _promising(candidates: Array, effect: Array, J: Array, r: Array, x: Array) -> Array:
    """The exponents whose term would best explain the residuals, once the rest has adjusted."""
    columns = np.nan_to_num(effect[:, None] * monomials(x, candidates), posinf=0, neginf=0)
    Q, size = np.linalg.qr(J)[0], np.square(columns).sum(0)
    novelty = size - np.square(Q.T @ columns).sum(0)
    gain = np.square((r - Q @ (Q.T @ r)) @ columns) / (novelty + 1e-9 * size)
    return candidates[np.argsort(-np.nan_to_num(gain))]


def grown(law: Law, data: Data, J: Array, positive: Array, rng: Generator) -> Iterator[Law]:
    """Laws with one more term: in either sum, in a new sum, or under another power."""
    d, terms = data.x.shape[1], law.terms(data.x)
    sums = np.stack([terms[:, law.side == j].sum(1) for j in (0, 1)])
    f = law.predict(data.x)
    errors = data.judge(f)
    effect, r = (errors.slope * f)[0], (errors.weight * errors.r)[0]
    steps = rng.choice(STEPS, (600, d)) * (
        rng.random((600, d)) < rng.choice([1, 2, 3], (600, 1)) / (d + 0.5)
    )

    def new_terms(bases: Sequence[Array], effect: Array, count: int) -> Array:
        near = steps + rng.choice(np.array(bases), len(steps))
        ranked = _promising(np.unique(near, axis=0), effect, J, r, data.x)
        return np.vstack([ranked[:count], rng.choice(ranked[: len(ranked) // 8 + 1], count // 2)])

    one = np.zeros(d)
    for side in np.unique(law.side):
        for w in new_terms([one, *law.W[law.side == side]], effect / sums[side], 6):
            yield law.plus(w, side)
            if law.p[1]:
                yield law.plus(w, side).to_the(rng.choice(POWERS))
    if not law.p[1]:
        for w, p in product(new_terms([one], effect, 4), POWERS[1:]):
            yield replace(law, p=np.array([law.p[0], p])).plus(one, 1, 1).plus(w, 1)
