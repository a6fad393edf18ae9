"""The five tasks of the NTM paper, section 4. A batch holds sequences of one size.

A pair (low, high) is an inclusive range of sizes; a test fixes one, as in `Copy((120, 120))`.
"""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor

from narith.errors import NarithError
from narith.tasks.base import VALIDATION, Batch, SequenceTask, wrong

Range = tuple[int, int]
Array = NDArray[np.float32]


def bits(rng: Generator, *shape: int) -> Array:
    return rng.integers(0, 2, shape).astype(np.float32)


def blank(*shape: int) -> Array:
    return np.zeros(shape, np.float32)


def draw(rng: Generator, sizes: Range) -> int:
    if not isinstance(sizes, tuple | list):
        raise NarithError(f"Sizes are a range (low, high), such as ({sizes}, {sizes}).")
    if not 1 <= sizes[0] <= sizes[1]:
        raise NarithError(f"Sizes must run from low to high, starting at 1 or more, not {sizes}.")
    return int(rng.integers(*sizes, endpoint=True))


def validation_sets(in_range: list[SequenceTask], beyond: SequenceTask) -> dict[str, list[Batch]]:
    """The cost in range soon falls to zero, so one size beyond it helps to choose."""
    rng = np.random.default_rng([VALIDATION])
    return {
        "in range": [task.sample(rng, 32) for task in in_range],
        "beyond": [beyond.sample(rng, 32) for _ in range(2)],
    }


def spread(sizes: Range, count: int) -> list[Range]:
    """Sizes evenly over a range, whose mean cost is steadier than that of sizes drawn."""
    return [(int(size), int(size)) for size in np.linspace(*sizes, count).round()]


@dataclass(frozen=True)
class Copy(SequenceTask):
    """See a sequence of 8-bit vectors and a delimiter; then write it out with no input."""

    lengths: Range = (1, 20)
    inputs: ClassVar[int] = 9
    outputs: ClassVar[int] = 8

    def sample(self, rng: Generator, batch: int, progress: float = 1.0) -> Batch:
        L = draw(rng, self.lengths)
        x, y = blank(batch, 2 * L + 1, 9), bits(rng, batch, L, 8)
        x[:, :L, :8] = y
        x[:, L, 8] = 1
        return x, y

    def held_out(self) -> dict[str, list[Batch]]:
        beyond = 2 * self.lengths[1]
        return validation_sets([Copy(L) for L in spread(self.lengths, 5)], Copy((beyond, beyond)))


@dataclass(frozen=True)
class RepeatCopy(SequenceTask):
    """Copy a sequence as many times as the delimiter says, then raise an end marker."""

    lengths: Range = (1, 10)
    repeats: Range = (1, 10)
    inputs: ClassVar[int] = 10
    outputs: ClassVar[int] = 9

    def sample(self, rng: Generator, batch: int, progress: float = 1.0) -> Batch:
        L, R = draw(rng, self.lengths), draw(rng, self.repeats)
        x, y = blank(batch, L + 1 + L * R + 1, 10), blank(batch, L * R + 1, 9)
        x[:, :L, :8] = bits(rng, batch, L, 8)
        x[:, L, 8:] = 1, (R - 5.5) / 2.872  # the mean and deviation of 1 to 10
        y[:, :-1, :8] = np.tile(x[:, :L, :8], (1, R, 1))
        y[:, -1, 8] = 1
        return x, y

    def held_out(self) -> dict[str, list[Batch]]:
        sizes = [RepeatCopy(L, R) for L in spread(self.lengths, 3) for R in spread(self.repeats, 3)]
        L, R = self.lengths[1] + 2, self.repeats[1] + 2
        return validation_sets([*sizes], RepeatCopy((L, L), (R, R)))

    def measure(self, output: Tensor, y: Tensor) -> dict[str, Tensor]:
        errors = wrong(output, y)
        return super().measure(output, y) | {
            "wrong data bits": errors[:, :-1, :8].sum((1, 2)),
            "marker wrong": errors[:, :, 8].amax(1),
        }


@dataclass(frozen=True)
class AssociativeRecall(SequenceTask):
    """See items of three 6-bit vectors, then one of them again; answer with the one after it."""

    items: Range = (2, 6)
    inputs: ClassVar[int] = 8
    outputs: ClassVar[int] = 6

    def sample(self, rng: Generator, batch: int, progress: float = 1.0) -> Batch:
        n = draw(rng, self.items)
        if n < 2:
            raise NarithError("Recall needs at least 2 items: one to ask for, one to answer with.")
        items, each, query = (
            bits(rng, batch, n, 3, 6),
            np.arange(batch),
            rng.integers(n - 1, size=batch),
        )
        x = blank(batch, n + 2, 4, 8)  # blocks of a delimiter and three vectors
        x[:, :n, 0, 6] = 1
        x[:, :n, 1:, :6] = items
        x[:, n:, 0, 7] = 1
        x[:, n, 1:, :6] = items[each, query]
        return x.reshape(batch, -1, 8), items[each, query + 1]

    def held_out(self) -> dict[str, list[Batch]]:
        n = self.items[1] + 4
        sizes = [AssociativeRecall(size) for size in spread(self.items, 5)]
        return validation_sets([*sizes], AssociativeRecall((n, n)))


@dataclass(frozen=True)
class DynamicNGrams(SequenceTask):
    """Predict each next bit of a sequence drawn from its own random table of 6-grams."""

    length: int = 200
    context: int = 5
    inputs: ClassVar[int] = 1
    outputs: ClassVar[int] = 1

    def sample(self, rng: Generator, batch: int, progress: float = 1.0) -> Batch:
        table = np.sin(np.pi / 2 * rng.random((batch, 2**self.context))) ** 2  # Beta(1/2, 1/2)
        chance, each = rng.random((self.length, batch)), np.arange(batch)
        sequence, recent = blank(batch, self.length, 1), np.zeros(batch, int)
        for t in range(self.length):
            bit = chance[t] < (0.5 if t < self.context else table[each, recent])
            sequence[:, t, 0] = bit
            recent = (2 * recent + bit) % 2**self.context
        return sequence[:, :-1], sequence[:, 1:]

    def contexts(self, x: Tensor) -> Tensor:
        """The last five bits at each step, as a number; -1 until five have been seen."""
        windows = x[..., 0].long().unfold(1, self.context, 1)
        known = (windows * windows.new_tensor([2**i for i in range(self.context)])).sum(-1)
        return known.new_full(x.shape[:2], -1).slice_scatter(known, 1, self.context - 1)

    def optimal(self, y: Tensor, x: Tensor) -> Tensor:
        """Equation 10 as logits: P(1) = (N1 + 1/2) / (N1 + N0 + 1), counted in each context."""
        c = self.contexts(x)
        earlier = ((c[:, :, None] == c[:, None, :]) & (c[:, :, None] >= 0)).tril(-1).to(y.dtype)
        return (earlier @ y + 0.5).log() - (earlier @ (1 - y) + 0.5).log()


@dataclass(frozen=True)
class PrioritySort(SequenceTask):
    """See 8-bit vectors with priorities; write out those with the highest, highest first.

    With a `curriculum`, lists grow from 4 to their full size over that share of the training.
    """

    items: int = 20
    keep: int = 16
    curriculum: float = 0.0
    inputs: ClassVar[int] = 10
    outputs: ClassVar[int] = 8

    def sample(self, rng: Generator, batch: int, progress: float = 1.0) -> Batch:
        if progress < self.curriculum:
            n = round(4 + (self.items - 4) * progress / self.curriculum)
            return replace(self, items=n, keep=round(n * self.keep / self.items)).sample(rng, batch)
        if not 1 <= self.keep <= self.items:
            raise NarithError(f"Cannot keep {self.keep} of {self.items} items.")
        n = self.items
        x = blank(batch, n + 1 + self.keep, 10)
        x[:, :n, :8] = bits(rng, batch, n, 8)
        x[:, :n, 8] = rng.uniform(-1, 1, (batch, n))
        x[:, n, 9] = 1
        order = np.argsort(-x[:, :n, 8], kind="stable")[:, : self.keep]
        return x, np.take_along_axis(x[:, :n, :8], order[..., None], 1)
