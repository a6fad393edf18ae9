"""What the trainer needs to know of a task."""

import functools
import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from narith.errors import NarithError

# Inputs and targets. They are NumPy's, whose random numbers do not vary with the processor.
Batch = tuple[NDArray[np.floating], NDArray[np.floating]]

# Separate random streams, so that no example for one purpose is drawn for another.
TRAINING, VALIDATION, TEST, PROBE = range(4)

SOLVED = 0.02  # bits a sequence
EXACT = 2  # a test's first sequences are run in float64, so that any processor can confirm them
TEST_BATCH = 25  # a batch has one size, so a range of sizes needs many


def tensors(
    batch: Batch, dtype: torch.dtype = torch.float32, device: str = "cpu"
) -> tuple[Tensor, Tensor]:
    x, y = (torch.from_numpy(np.asarray(a).copy()).to(device, dtype) for a in batch)
    return x, y


@dataclass(frozen=True)
class Task(ABC):
    """A regression task. A subclass writes `sample`."""

    def __init_subclass__(cls) -> None:
        """A task that has no curriculum may leave `progress` out of its `sample`."""
        written = vars(cls).get("sample")
        if written and len(inspect.signature(written).parameters) == 3:

            @functools.wraps(written)
            def sample(self: Task, rng: Generator, batch: int, progress: float = 1.0) -> Batch:
                return written(self, rng, batch)

            cls.sample = sample  # type: ignore[method-assign]

    @property
    def variants(self) -> int:
        """More than one only for `Each`."""
        return 1

    @abstractmethod
    def sample(self, rng: Generator, batch: int, progress: float = 1.0) -> Batch:
        """Training examples. `progress` runs from 0 to 1 over the training, for a curriculum."""

    def probe(self, batch: int) -> Batch:
        """Always the same examples, to try a model on."""
        return self.sample(np.random.default_rng([PROBE]), batch)

    def held_out(self) -> dict[str, list[Batch]]:
        """Named validation sets: one like the training data and, optionally, one "beyond" it."""
        return {"validation": [self.sample(np.random.default_rng([VALIDATION]), 1024)]}

    def score(self, costs: dict[str, Tensor]) -> Tensor:
        """From the cost on each validation set, what picks the checkpoint and the seed: the least.

        The cost in range decides until the task is solved there; then the cost beyond it does.
        """
        in_range = next(iter(costs.values()))
        if "beyond" not in costs:
            return in_range
        return torch.where(
            in_range < SOLVED, SOLVED * costs["beyond"] / (1 + costs["beyond"]), in_range
        )

    def cost(self, output: Tensor, y: Tensor) -> Tensor:
        """The squared error of each example."""
        if output.shape != y.shape:
            raise NarithError(f"The model gives {tuple(output.shape)}; the task, {tuple(y.shape)}.")
        return (output - y).square().mean(-1)


@dataclass(frozen=True)
class Each(Task):
    """Tasks of one shape, learned side by side: seed i gets tasks[i % len(tasks)] and no other."""

    tasks: tuple[Task, ...]

    @property
    def variants(self) -> int:
        return len(self.tasks)

    def _stack(self, batches: Sequence[Batch]) -> Batch:
        x, y = zip(*batches, strict=True)
        return (np.array(x), np.array(y)) if self.variants > 1 else batches[0]

    def sample(self, rng: Generator, batch: int, progress: float = 1.0) -> Batch:
        return self._stack([task.sample(rng, batch, progress) for task in self.tasks])

    def held_out(self) -> dict[str, list[Batch]]:
        sets = [task.held_out() for task in self.tasks]
        return {
            name: [*map(self._stack, zip(*(each[name] for each in sets), strict=True))]
            for name in sets[0]
        }


@dataclass(frozen=True)
class SequenceTask(Task):
    """Bits in, bits out, as (batch, time, channels). The targets belong to the last steps."""

    def held_out(self) -> dict[str, list[Batch]]:
        rng = np.random.default_rng([VALIDATION])
        return {"in range": [self.sample(rng, 32) for _ in range(8)]}

    def test_set(self, count: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Fresh sequences in batches. A smaller set is the beginning of a larger one."""
        rng = np.random.default_rng([TEST])
        size, dtype = EXACT, torch.float64
        while count > 0:
            x, y = tensors(self.sample(rng, size), dtype)
            yield x[:count], y[:count]
            count, size, dtype = count - size, TEST_BATCH, torch.float32

    def cost(self, output: Tensor, y: Tensor) -> Tensor:
        """Cross-entropy in bits a sequence: the paper's cost, which is no count of wrong bits."""
        nats = binary_cross_entropy_with_logits(output[:, -y.shape[1] :], y, reduction="none")
        return nats.sum((1, 2)) / math.log(2)

    def measure(self, output: Tensor, y: Tensor) -> dict[str, Tensor]:
        """What a test reports for each sequence."""
        return {"cost": self.cost(output, y), "wrong bits": wrong(output, y).sum((1, 2))}


def wrong(logits: Tensor, y: Tensor) -> Tensor:
    """1 for each bit of the answer that rounds the wrong way, or is not a number."""
    answer = logits[:, -y.shape[1] :]
    return (((answer > 0) != (y > 0.5)) | answer.isnan()).to(y.dtype)
