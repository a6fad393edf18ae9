"""A job: some seeds of one recipe, advanced a few seconds at a time. It touches no file."""

import math
import time
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from narith.engine.learner import Learner
from narith.recipe import Recipe
from narith.tasks.base import TRAINING, tensors


@dataclass
class Progress:
    """All that is needed to carry on. Each tensor has a row for each seed."""

    step: int = 0
    seconds: float = 0.0  # of training and validating, on one core
    compile_seconds: float = 0.0
    done: bool = False
    state: list[Tensor] = field(default_factory=list)
    kept: dict[str, Tensor] = field(default_factory=dict)  # theta, its score and its step
    curves: dict[str, Tensor] = field(default_factory=dict)  # a column for each check


@dataclass(frozen=True)
class Job:
    key: str
    recipe: Recipe
    seeds: tuple[int, ...]
    kind: type[Learner]
    fast: bool
    device: str = "cpu"


def train_steps(
    learner: Learner, state: list[Tensor], seed: int, steps: range
) -> tuple[list[Tensor], Tensor]:
    """The state after `steps`, and their mean cost. The data depend on `seed` and `steps` alone."""
    recipe, rng = learner.recipe, np.random.default_rng([TRAINING, seed, steps.start])
    torch.manual_seed(int(rng.spawn(1)[0].integers(2**32)))  # for a module with dropout
    state = [part.to(learner.device) for part in state]
    total = state[0].new_zeros(len(state[0]))
    schedules = state[0].new_tensor(np.array([*map(recipe.schedule, steps)], np.float32))
    for t, schedule in zip(steps, schedules, strict=True):
        batch = recipe.task.sample(rng, recipe.batch, t / recipe.steps)
        x, y = tensors(batch, learner.dtype, learner.device)
        cost, *state = learner.step(state, schedule, x, y)
        total += cost
    return [part.cpu() for part in state], total.cpu() / len(steps)


def _record(recipe: Recipe, progress: Progress, cost: Tensor, costs: dict[str, Tensor]) -> None:
    """Extend the curves, keep each seed's checkpoint if it is better, and see whether to go on."""
    for name, column in {"train": cost, **costs}.items():
        before = progress.curves.get(name, column.new_empty(len(column), 0))
        progress.curves[name] = torch.cat([before, column[:, None]], 1)
    theta, kept, score = progress.state[0], progress.kept, recipe.task.score(costs)
    better = score < kept["score"] if recipe.keep == "best" else score.isfinite()
    kept["theta"][better], kept["score"][better] = theta[better], score[better]
    kept["step"][better] = progress.step
    if recipe.rewind < math.inf:
        collapsed = ~(score + 1 <= recipe.rewind * (kept["score"] + 1))
        theta[collapsed] = kept["theta"][collapsed]
        for average in progress.state[1:]:
            average[collapsed] = 0
    solved = (progress.curves[next(iter(costs))] < recipe.stop_below).any(1)
    over = ~theta.isfinite().all(1) | solved
    progress.done = progress.step == recipe.steps or bool(over.all())


_learners: dict[tuple[object, ...], Learner] = {}


def _learner(job: Job) -> Learner:
    """This process's learner for the job, compiled by a trial step. Only the latest is kept."""
    key = job.key, *(seed % job.recipe.task.variants for seed in job.seeds)
    if key not in _learners:
        learner = job.kind(job.recipe, job.fast, device=job.device)
        state = learner.start(job.seeds)
        if job.fast:
            learner.validate(train_steps(learner, state, 0, range(1))[0][0])
        _learners.clear()
        _learners[key] = learner
    return _learners[key]


def advance(job: Job, progress: Progress, seconds: float) -> Progress:
    """Train from one check to the next until `seconds` have passed. Runs in a worker process."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)  # a sharpened weighting is full of them, and they are slow
    recipe, began = job.recipe, time.perf_counter()
    learner = _learner(job)
    progress.compile_seconds += time.perf_counter() - began
    if not progress.step:
        progress.state = learner.start(job.seeds)
        never = torch.full((len(job.seeds),), torch.inf)
        steps = torch.zeros(len(job.seeds), dtype=torch.long)
        progress.kept = {"theta": progress.state[0].clone(), "score": never, "step": steps}
    began, used = time.perf_counter(), time.process_time()
    for check in (step for step in recipe.check_steps if step > progress.step):
        steps_left = range(progress.step, check)
        progress.state, cost = train_steps(learner, progress.state, job.seeds[0], steps_left)
        progress.step = check
        _record(recipe, progress, cost, learner.validate(progress.state[0]))
        if progress.done or time.perf_counter() - began > seconds:
            break
    progress.seconds += time.process_time() - used
    return progress
