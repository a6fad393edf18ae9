"""A recipe: everything that decides how a run trains."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn

from narith.errors import NarithError, require_choice, require_positive
from narith.optimisers import OPTIMISERS
from narith.tasks import Task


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

    def __post_init__(self) -> None:
        if isinstance(self.model, nn.Module):
            raise NarithError("Each seed needs a fresh model: pass `lambda: ...`, not a module.")
        require_choice("optimiser", self.optimiser, OPTIMISERS)
        require_choice("checkpoint to keep", self.keep, ["best", "last"])
        require_positive(steps=self.steps, seeds=self.seeds, batch=self.batch, lr=self.lr)
        require_positive(checks=self.checks, ramp=self.ramp[1] - self.ramp[0])

    @property
    def seed_list(self) -> list[int]:
        return list(range(self.first_seed, self.first_seed + self.seeds))

    @property
    def check_steps(self) -> list[int]:
        return sorted({-(-self.steps * (i + 1) // self.checks) for i in range(self.checks)})

    def build(self, seed: int) -> nn.Module:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return self.model()

    def schedule(self, t: int) -> tuple[float, float, float]:
        """For the step after `t` others: its number, its rate and the penalty's strength."""
        rising = (t + 1) / max(self.warmup, 1)
        falling = (1 - t / self.steps) / self.cooldown if self.cooldown else 1
        ramp = (t - self.ramp[0]) / (self.ramp[1] - self.ramp[0])
        return t + 1, self.lr * min(1, rising, falling), self.penalty * min(max(ramp, 0), 1)
