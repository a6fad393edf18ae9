"""Fitting functions: of one variable on the thesis's grids, or one operation on a few numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from narith.errors import NarithError, require_choice
from narith.tasks.base import TEST, VALIDATION, Batch, Task

Array = NDArray[np.floating]


def grid(low: float, high: float, step: float = 0.067) -> Array:
    """A column of points from `low`, `step` apart: the grid of the thesis's section 3.2."""
    if not low < high:
        raise NarithError(f"A range must run from low to high, not from {low} to {high}.")
    return np.arange(low, high + step * 1e-6, step)[:, None]


@dataclass(frozen=True)
class Function(Task):
    """y = f(x) for one variable, on the whole grid at every step or on fresh random points."""

    f: Callable[[Array], Array]
    low: float = -1.5
    high: float = 1.5
    step: float = 0.067
    random: bool = False

    def at(self, x: Array) -> Batch:
        with np.errstate(all="ignore"):
            y = self.f(x)
        if not np.isfinite(y).all():
            raise NarithError(f"The function is not finite at x = {x[~np.isfinite(y)][0]:.4g}.")
        return x, y

    @property
    def on_grid(self) -> Batch:
        return self.at(grid(self.low, self.high, self.step))

    @cached_property
    def _grid(self) -> Batch:
        return self.on_grid

    def __getstate__(self) -> dict[str, Any]:
        """Without the grid, which a copy works out afresh: what `f` uses may have changed."""
        return {name: value for name, value in vars(self).items() if name != "_grid"}

    def outside(self, limit: float) -> Batch:
        """The test grid, from the training range's end to `limit`; mirrored, if that crosses 0."""
        x = grid(self.high, limit, self.step)
        return self.at(np.concatenate([-x[::-1], x]) if self.low < 0 else x)

    def sample(self, rng: Generator, batch: int, progress: float = 1.0) -> Batch:
        if self.random:
            return self.at(rng.uniform(self.low, self.high, self._grid[0].shape))
        return self._grid

    def held_out(self) -> dict[str, list[Batch]]:
        """The points midway between the grid's: unseen, yet inside the training range."""
        return {"validation": [self.at(self.on_grid[0][:-1] + self.step / 2)]}


OPERATIONS: dict[str, Callable[[Array, Array], Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "sqrt": lambda a, b: np.sqrt(a),
    "square": lambda a, b: a * a,
}


@dataclass(frozen=True)
class Arithmetic(Task):
    """One operation on the first two of some uniformly random inputs; the rest are irrelevant."""

    operation: str
    low: float = 1
    high: float = 2
    inputs: int = 2

    def sample(self, rng: Generator, batch: int, progress: float = 1.0) -> Batch:
        require_choice("operation", self.operation, OPERATIONS)
        x = rng.uniform(self.low, self.high, (batch, self.inputs))
        return x, OPERATIONS[self.operation](x[:, :1], x[:, 1:2])


@dataclass(frozen=True)
class Slices(Task):
    """The field's benchmarks: an operation on the sums of two slices, `a` and `b`, of the inputs.

    It is tested on a wider range, which is mirrored where the training range crosses zero.
    """

    operation: str
    train: tuple[float, float] = (1, 2)
    test: tuple[float, float] = (2, 6)
    inputs: int = 2
    a: tuple[int, int] = (0, 1)
    b: tuple[int, int] = (1, 2)

    def __post_init__(self) -> None:
        require_choice("operation", self.operation, OPERATIONS)

    def at(self, x: Array) -> Batch:
        a, b = (x[:, start:stop].sum(1, keepdims=True) for start, stop in (self.a, self.b))
        return x, OPERATIONS[self.operation](a, b)

    def sample(self, rng: Generator, batch: int, progress: float = 1.0) -> Batch:
        x = rng.random((batch, self.inputs), np.float32)
        return self.at(x * (self.train[1] - self.train[0]) + self.train[0])

    def outside(self, rows: int = 10_000) -> Batch:
        rng, shape = np.random.default_rng([TEST]), (rows, self.inputs)
        x = rng.uniform(*self.test, shape)
        return self.at(x * rng.choice([-1, 1], shape) if self.train[0] < 0 < self.train[1] else x)

    def held_out(self) -> dict[str, list[Batch]]:
        """The test's curve only dates a success. Validation alone chooses the checkpoint."""
        validation = self.sample(np.random.default_rng([VALIDATION]), 1000)
        return {"validation": [validation], "test": [self.outside(1000)]}
