"""The training loop: from check to check, keeping each seed's best weights. It touches no file."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from narith.engine import compiler
from narith.engine.plain import Plain
from narith.engine.progress import Progress, Tensors, group, under
from narith.engine.stacked import Stacked
from narith.identity.fingerprint import Fingerprint
from narith.identity.parcels import Parcel
from narith.recipe import Recipe, seeded
from narith.tasks.base import TRAINING

PATIENCE = 100  # steps in a row without a finite gradient, after which a seed has diverged
MODEL = ("weights/", "extras/")  # the parts of a snapshot that make up the model
_latest: dict[str, Any] = {}  # what this process compiled last, under its recipe's key


def _choose(rows: Tensor, chosen: Tensors, others: Tensors) -> Tensors:
    """These rows of `chosen`, and the rest of `others`."""
    if rows.all() or not rows.any():
        return chosen if rows.all() else others
    return {
        name: torch.where(rows.view(-1, *[1] * (tensor.dim() - 1)), tensor, others[name])
        for name, tensor in chosen.items()
    }


def _model(state: Tensors) -> Tensors:
    return {name: tensor for name, tensor in state.items() if name.startswith(MODEL)}


@dataclass(frozen=True)
class Job:
    """Some seeds of one recipe, and how to train them."""

    key: str
    recipe: Parcel[Recipe]
    seeds: tuple[int, ...]
    stacked: bool = False
    compiled: bool = False
    device: str = "cpu"
    dtype: torch.dtype | None = None  # by default, the model's own

    def learner(self) -> Plain | Stacked:
        kind = Stacked if self.stacked else Plain
        return kind(self.recipe.open(), self.seeds, self.device, self.dtype)

    def can_pause(self) -> bool:
        """After one step, as a forecast."""
        training = _Training(replace(self, compiled=False, device="cpu"), Progress())
        training.check(training.train_until(1))
        return training.can_pause()

    def __call__(self, progress: Progress, seconds: float) -> Progress:
        """Train on for about `seconds`, or to the end if no checkpoint could hold the state."""
        if self.compiled and "not compiled" not in progress.notes:
            try:
                return _Training(self, progress).advance(seconds)
            except compiler.CompileError as error:
                progress = replace(progress, notes=progress.notes | {"not compiled": str(error)})
        return _Training(replace(self, compiled=False), progress).advance(seconds)


class _Training:
    def __init__(self, job: Job, progress: Progress) -> None:
        self.job, self.before, self.step = job, progress, progress.step
        self.learner = job.learner()
        self.recipe = self.learner.recipe
        self.judge = job.recipe.open().task  # a copy, so that validating disturbs no training
        with seeded(0):
            self.held_out = self.judge.held_out()
        if job.compiled:
            fast = self.learner.speed_up(_latest.get(job.key))
            _latest.clear()
            _latest[job.key] = fast

        self.curves = group(progress.tensors, "curves/")  # with a column for each check
        if self.step:
            self.learner.load(group(progress.tensors, "now/"))
            self.kept = group(progress.tensors, "kept/")
        else:
            never = torch.full((len(job.seeds),), torch.inf)
            self.kept = _model(self.learner.snapshot())
            self.kept |= {"score": never, "step": torch.zeros_like(never, dtype=torch.long)}

    def train_until(self, check: int) -> Tensor:
        """The data and the noise depend only on the seed and the steps, so a job can resume."""
        recipe, seed, steps = self.recipe, self.job.seeds[0], range(self.step, check)
        rng = np.random.default_rng([TRAINING, recipe.data_seed(seed), self.step])
        noise = np.random.default_rng([TRAINING, seed, self.step]).spawn(1)[0].integers(2**32)
        batches = (recipe.task.sample(rng, recipe.batch, t / recipe.steps) for t in steps)
        with seeded(int(noise), self.job.device):
            cost = self.learner.train([recipe.schedule(t) for t in steps], batches)
        self.step = check
        return cost

    def validate(self, learner: Plain | Stacked) -> Tensors:
        with seeded(0, self.job.device):
            return learner.validate(self.judge, self.held_out)

    def check(self, cost: Tensor) -> None:
        """Extend the curves, keep each seed's weights if they are better, and rewind if need be."""
        costs, state = self.validate(self.learner), self.learner.snapshot()
        for name, column in {"train": cost, **costs}.items():
            earlier = [self.curves[name]] if name in self.curves else []
            self.curves[name] = torch.cat([*earlier, column[:, None]], 1)
        score = self.judge.score(costs)
        better = score < self.kept["score"] if self.recipe.keep == "best" else score.isfinite()
        now = _model(state) | {
            "score": score,
            "step": torch.full_like(self.kept["step"], self.step),
        }
        self.kept = _choose(better, now, self.kept)

        collapsed = ~(score + 1 <= self.recipe.rewind * (self.kept["score"] + 1))
        if self.recipe.rewind < math.inf and collapsed.any():
            forgotten = (name for name in state if name.startswith(("averages/", "stuck")))
            zeros = {name: torch.zeros_like(state[name]) for name in forgotten}
            state = _choose(collapsed, state | zeros | _model(self.kept), state)
            self.learner.load(state)
        self.state = state

    def diverged(self) -> Tensor:
        lost = self.state["stuck"] >= min(PATIENCE, self.recipe.steps / 2)
        for weight in group(self.state, "weights/").values():
            lost |= weight.reshape(len(lost), -1).isnan().any(1)
        return lost

    def is_done(self) -> bool:
        in_range = self.curves[next(iter(self.held_out))]
        solved = (in_range < self.recipe.stop_below).any(1)
        return self.step == self.recipe.steps or bool((solved | self.diverged()).all())

    def twin(self, state: Tensors) -> Plain | Stacked:
        learner = self.job.learner()
        learner.load(state)
        return learner

    def can_pause(self) -> bool:
        """Whether a fresh process, given the checkpoint, would be in just the same state."""
        if self.job.compiled or self.job.stacked:
            return True
        both = self.learner, self.twin(self.state)
        live, twin = (Fingerprint([each.model, each.recipe.task]) for each in both)
        return live.digest == twin.digest and not live.unknown

    def can_rebuild(self) -> bool:
        """Whether a fresh module, given what was kept, validates as the trained one did."""
        if self.job.compiled or self.job.stacked or not self.kept["score"].isfinite().all():
            return True
        optimiser = {name: t for name, t in self.state.items() if not name.startswith(MODEL)}
        score = self.judge.score(self.validate(self.twin(optimiser | _model(self.kept))))
        return torch.allclose(score.double(), self.kept["score"].double(), rtol=1e-3)

    def advance(self, seconds: float) -> Progress:
        began, used, compiling = time.perf_counter(), time.process_time(), compiler.seconds
        for check in (step for step in self.recipe.check_steps if step > self.step):
            self.check(self.train_until(check))
            if done := self.is_done():
                break
            if time.perf_counter() - began > seconds:
                if self.can_pause():
                    break
                seconds = math.inf
        compiling = compiler.seconds - compiling
        notes = self.before.notes | {
            "compile seconds": self.before.notes.get("compile seconds", 0) + compiling,
            "diverged": (self.diverged() | ~self.kept["score"].isfinite()).tolist(),
            "rebuilds": not done or self.can_rebuild(),
        }
        tensors = under("kept/", self.kept) | under("curves/", self.curves)
        tensors |= {} if done else under("now/", self.state)
        total = self.before.seconds + time.process_time() - used - compiling
        return Progress(self.step, done, total, notes, tensors)
