"""`solve`: second-order fitting from many starts, then pruning, snapping and a refit."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from threadpoolctl import threadpool_limits
from torch import nn

from narith.discovery.levenberg import FLOOR, Array, Data, Estimates, FlatModel, Problem, Ring
from narith.discovery.snapping import description, snap
from narith.errors import NarithError, require_positive

POWERS = [1, 1, 1, 1, 1, 1, -1, -1, -1, 0, 0, 2, 0.5, 3]  # drawn from, to start an exponent
EXACT = 3 * FLOOR


@dataclass(frozen=True)
class Solution:
    mse: float
    exact: bool  # it fits to rounding error
    restarts: int
    free: int  # weights that are no simple number


@contextmanager
def one_quiet_thread() -> Iterator[None]:
    """Small matrices are fastest on one thread, and a wild start is expected to overflow."""
    with threadpool_limits(1), np.errstate(all="ignore"):
        yield


def _starts(stack: FlatModel, count: int, rng: Generator, parents: Array) -> tuple[Array, Array]:
    """Random weights, or a parent's with some redrawn. Exponents are held at first."""
    shape = (count, len(stack.theta))
    theta = rng.normal(size=shape) / np.sqrt(stack.fan_in)
    theta = np.where(rng.random((count, 1)) < 0.5, theta, abs(theta) / np.sqrt(stack.fan_in))
    theta = np.where(stack.low == 0, rng.random(shape), theta).clip(stack.low, stack.high)
    theta = np.where(stack.exponent, rng.choice(POWERS, shape), theta)
    if len(parents):
        inherited = rng.choice(np.where(stack.exponent, parents.round(), parents), count)
        kept = (rng.random((count, 1)) < 0.4) & (rng.random(shape) < 0.7)
        theta = np.where(kept, inherited, theta)
    return theta, np.tile(~stack.exponent, (count, 1))


def _race(problem: Problem, theta: Array, free: Array, finalists: int) -> Estimates:
    """Fit every start briefly, the best quarter for longer, and the finalists to the end."""
    for steps, keep in (12, max(len(theta) // 4, finalists)), (20, finalists), (70, finalists):
        fits = problem.fit(theta, free, steps)
        fits = fits.take(fits.nats.argsort()[:keep])
        theta, free = fits.theta, fits.free
    return fits


def _arrays(stack: FlatModel, x: Any, y: Any) -> tuple[Array, Array]:
    x, y = (
        np.array(a.double().numpy(force=True) if torch.is_tensor(a) else a, float, order="C")
        for a in (x, y)
    )
    x, y = (a[:, None] if a.ndim == 1 else a for a in (x, y))
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise NarithError("x and y must be finite: drop the rows that have NaN or infinity.")
    if not 0 < len(x) == len(y):
        raise NarithError(f"x and y need the same number of rows, not {len(x)} and {len(y)}.")
    try:
        shape = stack.model(torch.tensor(x[:2])).shape[1:]
    except RuntimeError as error:
        raise NarithError(f"The model cannot take x of shape {x.shape}: {error}") from None
    if shape != y.shape[1:]:
        raise NarithError(f"The model gives {tuple(shape)} for a row, and y has {y.shape[1:]}.")
    return x, y


@one_quiet_thread()
def solve(
    model: nn.Module, x: Any, y: Any, rounds: int = 100, seed: int = 0, starts: int = 0
) -> Solution:
    """Fit `model` in place to rows of `x` and `y`, stopping early at an exact and simple fit.

    Each of the `rounds` tries as many `starts` as suit its size; the first is its own weights.
    Power units get their gates opened and their epsilon removed. Frozen weights stay as they are.
    """
    require_positive(rounds=rounds)
    stack, rng = FlatModel(model), np.random.default_rng(seed)
    if len(stack.theta) > 2000:
        raise NarithError(
            f"solve takes up to 2,000 weights, and this model has {len(stack.theta):,}."
        )
    x, y = _arrays(stack, x, y)
    P, order = len(stack.theta), rng.permutation(len(x))
    few, many = (order[: max(rows, 3 * P)] for rows in (256, 10_000))
    search, polish = (Problem(stack, Data(x[rows], y[rows])) for rows in (few, many))
    ring = Problem(stack, Ring(x[few], y[few]))
    batch = starts or int(np.clip(6e5 // (search.data.n * P), 4, 64))

    parents, best, exact = np.empty((0, P)), [], []
    for tried in range(batch, batch * rounds + 1, batch):
        theta, free = _starts(stack, batch, rng, parents)
        if tried == batch:
            theta[0], free[0] = stack.theta, True  # the weights that it came with
        elif tried // batch % 2 == 0:
            # An NMU's weights are exponents too, of 0 or 1, so every other round holds them.
            gates = (stack.low == 0) & (stack.high == 1)
            theta[:, gates], free[:, gates] = theta[:, gates].round(), False
        held = _race(ring, theta, free, finalists=max(batch // 16, 1))
        fits = search.fit(held.theta, held.free | stack.exponent, 40)
        parents = np.concatenate([parents[-7:], held.theta[:1]])
        best.append(fits.take([fits.nats.argmin()]))
        # A dense exact fit can snap to a shorter one that is only close. That ends no search.
        if best[-1].sigma[0] < EXACT and (fit := snap(search, best[-1])).sigma[0] < EXACT:
            exact.append(fit)
            # Another try may snap further, which is worth the wait only for a small model.
            if len(exact) >= batch // 4 or not exact[-1].free.any():
                break
    if exact:
        fit = min(exact, key=lambda fit: description(fit, search.data.n)[0])
        fit = polish.fit(fit.theta, fit.free, 30)
    else:
        fit = min(best, key=lambda fit: fit.nats[0])
        fit = snap(polish, polish.fit(fit.theta, fit.free, 200))

    stack.load(fit.theta[0], model)
    mse = float(np.square(stack.outputs(fit.theta, x) - y.ravel()).mean())
    return Solution(mse, bool(fit.sigma[0] < EXACT), tried, int(fit.free.sum()))
