"""A recipe: everything that decides how a run trains."""

import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import MISSING, dataclass, fields
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from narith.errors import NarithError, require_choice, require_positive
from narith.optimisers import OPTIMISERS
from narith.tasks import Batch, SequenceTask, Task, tensors

Schedule = tuple[int, float, float]  # a step's number, its learning rate and the penalty's strength
SIDE_BY_SIDE = 100  # the most seeds of one task that share their batches


@contextmanager
def seeded(seed: int, device: str = "cpu") -> Iterator[None]:
    """Seed the generators of torch, NumPy and Python, and put them back afterwards."""
    before = torch.get_rng_state(), np.random.get_state(), random.getstate()
    # The second also seeds each GPU, but takes longer than building a small model does.
    (torch.default_generator if device == "cpu" else torch).manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)
    try:
        yield
    finally:
        torch.set_rng_state(before[0])
        np.random.set_state(before[1])
        random.setstate(before[2])


@dataclass(frozen=True)
class Recipe:
    """`model` builds a fresh module. `name` only labels the run: renaming retrains nothing."""

    name: str
    model: Callable[[], nn.Module]
    task: Task
    steps: int
    seeds: int = 1
    first_seed: int = 0
    batch: int = 128
    optimiser: str = "adam"
    lr: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    warmup: int = 0  # steps over which the rate rises from 0
    cooldown: float = 0.0  # the last share of the steps, over which it falls to 0
    clip_norm: float = math.inf
    clip_value: float = math.inf
    clip_back: float = math.inf  # each component of an NTM's gradient, at each step back in time
    l1: float = 0.0  # times the sum of |weight|, over the whole model
    penalty: float = 0.0  # times the sum of the units' own penalties
    ramp: tuple[int, int] = (0, 1)  # the steps between which `penalty` is phased in
    weight_decay: float = 0.0  # as in AdamW
    bfloat16: bool = False  # for large LSTMs, where the processor has it
    checks: int = 50  # how many times to validate
    keep: str = "best"  # the checkpoint that is best on validation, or the "last"
    rewind: float = math.inf  # go back to the kept weights if the score + 1 grows by this factor
    stop_below: float = 0.0  # stop once each seed's first validation cost has been under this
    indices: tuple[bool, ...] = (False, False)  # whether x and y stay integers; found by trial

    def __post_init__(self) -> None:
        if isinstance(self.model, nn.Module):
            raise NarithError("Each seed needs a fresh model: pass `lambda: ...`, not a module.")
        if not isinstance(self.task, Task):
            raise NarithError(f"The task must be a Task, such as Copy(), not {self.task!r}.")
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is int and not (isinstance(value, int | np.integer) and value >= 0):
                raise NarithError(f"{field.name} must be a whole number, not {value!r}.")
        require_choice("optimiser", self.optimiser, OPTIMISERS)
        require_choice("checkpoint to keep", self.keep, ["best", "last"])
        require_positive(steps=self.steps, seeds=self.seeds, batch=self.batch, lr=self.lr)
        require_positive(checks=self.checks, ramp=self.ramp[1] - self.ramp[0])

    def __getstate__(self) -> dict[str, Any]:
        """Without the defaults, which the class holds, so that a new option changes no key."""
        defaults = {field.name: field.default for field in fields(Recipe)}
        return {name: v for name, v in vars(self).items() if v != defaults.get(name, MISSING)}

    @property
    def seed_list(self) -> list[int]:
        return list(range(self.first_seed, self.first_seed + self.seeds))

    @property
    def check_steps(self) -> list[int]:
        return sorted({-(-self.steps * (i + 1) // self.checks) for i in range(self.checks)})

    @property
    def seed_groups(self) -> list[list[int]]:
        """The seeds that see the same batches. A sequence model's seeds each have their own."""
        size = 1 if isinstance(self.task, SequenceTask) else SIDE_BY_SIDE * self.task.variants
        return [self.seed_list[i : i + size] for i in range(0, self.seeds, size)]

    def data_seed(self, seed: int) -> int:
        return next((group[0] for group in self.seed_groups if seed in group), seed)

    def build(self, seed: int) -> nn.Module:
        with seeded(int(seed)):
            model = self.model()
            if not isinstance(model, nn.Module):
                raise NarithError(f"The model of {self.name!r} must be a module, not {model!r}.")
            if any(map(nn.parameter.is_lazy, model.parameters())):  # sized by their first input
                model(tensors(self.task.probe(2))[0])
            return model

    def tensors(
        self, batch: Batch, dtype: torch.dtype, device: str = "cpu"
    ) -> tuple[Tensor, Tensor]:
        if not any(self.indices):
            return tensors(batch, dtype, device)
        x, y = (
            torch.from_numpy(np.array(part)).to(device, torch.long if is_index else dtype)
            for part, is_index in zip(batch, self.indices, strict=True)
        )
        return x, y

    def schedule(self, t: int) -> Schedule:
        """For the step after `t` others."""
        rising = (t + 1) / max(self.warmup, 1)
        falling = (1 - t / self.steps) / self.cooldown if self.cooldown else 1
        ramp = (t - self.ramp[0]) / (self.ramp[1] - self.ramp[0])
        return t + 1, self.lr * min(1, rising, falling), self.penalty * min(max(ramp, 0), 1)
