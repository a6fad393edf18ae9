"""Train recipes across the cores. Workers only compute; this process writes every file."""

import shutil
import sys
import timeit
import warnings
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from tqdm import tqdm

from narith.engine import compiler
from narith.engine.jobs import Job, Progress, advance, train_steps
from narith.engine.learner import Learner
from narith.engine.stacked import Stacked, learner_kind
from narith.recipe import Recipe
from narith.runs import checkpoints, identity, pools
from narith.runs import record as runs
from narith.runs.pools import PROGRESS, announce
from narith.settings import Settings
from narith.tasks import SequenceTask

SLICE = 5.0  # seconds of training between checkpoints, at least
COMPILE_SECONDS, SPEED_UP = 10, {Learner: 8, Stacked: 20}  # typical, for the first estimate only
WORTH_COMPILING = 10_000  # eager steps of a model that take about as long as the compiler


def plan(recipe: Recipe, key: str, device: str = "cpu") -> list[Job]:
    """How a recipe is split and whether it is compiled depend on no clock, so runs repeat."""
    kind, seeds, calls = learner_kind(recipe), recipe.seed_list, recipe.steps
    if isinstance(recipe.task, SequenceTask):
        calls *= recipe.task.probe(1)[0].shape[1]
    fast = calls >= WORTH_COMPILING
    if fast and not compiler.available():
        fast = False
        warnings.warn("No C++ compiler was found: training is several times slower.", stacklevel=1)
    size = kind.most_seeds * (recipe.task.variants if kind.most_seeds > 1 else 1)
    groups = (seeds[i : i + size] for i in range(0, len(seeds), size))
    return [Job(key, recipe, tuple(group), kind, fast, device) for group in groups]


def _seconds_a_step(job: Job) -> float:
    """A rough figure from eager steps, which also bring a faulty model's error out at once."""
    learner = job.kind(job.recipe)
    state, last = learner.start(job.seeds), range(job.recipe.steps)[-4:]
    seconds = min(timeit.repeat(lambda: train_steps(learner, state, 0, last), repeat=2, number=1))
    return seconds / len(last) / (SPEED_UP[job.kind] if job.fast and not job.recipe.bfloat16 else 1)


@dataclass
class _Work:
    job: Job
    checkpoint: Path
    probe: dict[str, Any]
    progress: Progress
    pace: float

    @property
    def seconds_left(self) -> float:
        steps = self.job.recipe.steps - self.progress.step
        warm_up = COMPILE_SECONDS * (self.job.fast and not self.progress.step)
        return 0 if self.progress.done else steps * self.pace + warm_up


def _prepare(recipe: Recipe, key: str, folder: Path, device: str) -> list[_Work]:
    jobs, probe = plan(recipe, key, device), identity.probe(recipe)
    pace, paths = _seconds_a_step(jobs[0]), [folder / f"{j.seeds[0]}-{j.seeds[-1]}" for j in jobs]
    return [
        _Work(job, path, probe, checkpoints.load(path, probe), pace)
        for job, path in zip(jobs, paths, strict=True)
    ]


def _advance_all(work: list[_Work], settings: Settings) -> Iterator[_Work]:
    """Yields each piece of work as it finishes. The longest go first, so the cores end together."""
    yield from [item for item in work if item.progress.done]
    queue = sorted((item for item in work if not item.progress.done), key=lambda w: w.seconds_left)
    if not queue:
        return
    count, total = min(settings.cores, len(queue)), sum(item.seconds_left for item in queue)
    announce(count, max(total / count, queue[-1].seconds_left))
    running: dict[Future[Progress], _Work] = {}
    with (
        pools.pool(settings, count) as pool,
        tqdm(total=total, bar_format=PROGRESS, smoothing=0) as bar,
    ):
        while queue or running:
            while queue and len(running) < count:
                item = queue.pop()
                running[pool.submit(advance, item.job, item.progress, SLICE)] = item
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                item = running.pop(future)
                item.progress = future.result()
                checkpoints.save(item.checkpoint, item.progress, item.probe)
                bar.n = max(total - sum(other.seconds_left for other in work), 0)
                bar.set_postfix_str(item.job.recipe.name)
                if item.progress.done:
                    yield item
                else:
                    queue.append(item)  # next in line, for the worker that has it compiled


@contextmanager
def claimed(keys: Sequence[str], store: Path) -> Iterator[None]:
    """Hold the right to train these runs. Locks are taken in order, so no two callers deadlock."""
    with ExitStack() as stack:
        for key in sorted(set(keys)):
            lock = FileLock(store / "unfinished" / f"{key}.lock")
            try:
                stack.enter_context(lock.acquire(timeout=0))
            except Timeout:
                print("Waiting for another process that is training this run.", file=sys.stderr)
                stack.enter_context(lock)
        yield


def train(recipes: dict[str, Recipe], store: Path, settings: Settings) -> None:
    """Train each recipe, given by its key, into `store`, carrying on from any checkpoints there."""
    unfinished = store / "unfinished"
    work = {
        key: _prepare(recipe, key, unfinished / key, settings.device)
        for key, recipe in recipes.items()
    }
    everything = [item for items in work.values() for item in items]
    for item in _advance_all(everything, settings):
        key, recipe = item.job.key, item.job.recipe
        if key in work and all(other.progress.done for other in work[key]):
            finished = [(other.job, other.progress) for other in work.pop(key)]
            runs.save(store / f"{runs.slug(recipe.name)}.{key}", recipe, finished)
            shutil.rmtree(unfinished / key)
