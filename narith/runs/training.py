"""A recipe's way through the store: its key, its jobs, and the run that they add up to."""

import dataclasses
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from narith.engine import eligibility, snapshots
from narith.engine.loop import Job
from narith.engine.objective import has_bfloat16
from narith.engine.plain import Plain
from narith.engine.progress import Progress, Tensors, group, under
from narith.errors import NarithError
from narith.identity.fingerprint import Fingerprint
from narith.identity.parcels import Parcel
from narith.models.flat import cast, weights_of
from narith.recipe import Recipe, seeded
from narith.runs import format1, probes
from narith.runs.plans import Piece, Plan
from narith.runs.record import Run
from narith.tasks import SequenceTask

WORTH_COMPILING = 10_000  # eager steps of a model that take about as long as the compiler
WORTH_STACKING = 4  # seeds that take as long one by one as they do under `vmap`, uncompiled
COMPILE_SECONDS, SPEED_UP = 8, {False: 8, True: 20}  # typical, by stacking, for the estimate only


def _settings(recipe: Recipe) -> dict[str, Any]:
    """All but the name and the model."""
    values = {field.name: getattr(recipe, field.name) for field in dataclasses.fields(recipe)}
    return {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in values.items()
        if name not in ("name", "model")
    }


def _chosen(recipe: Recipe) -> dict[str, Any]:
    """The settings that are not defaults."""
    chosen = recipe.__getstate__()
    return {"class": type(recipe)} | {n: v for n, v in _settings(recipe).items() if n in chosen}


def jobs(parcel: Parcel[Recipe], device: str = "cpu") -> tuple[list[Job], str]:
    """The jobs, and any obstacle to speeding them up. No clock decides, so that runs repeat."""
    recipe = parcel.open()
    obstacle = eligibility.obstacle(parcel.open())
    free = not (obstacle or recipe.bfloat16)
    if isinstance(recipe.task, SequenceTask):  # lengths vary, and a batch fills the processor
        calls = recipe.steps * recipe.task.probe(1)[0].shape[1]
        stacked = False
        compiled = free and calls >= WORTH_COMPILING and eligibility.is_recurrent(recipe)
    else:
        compiled = free and recipe.steps >= WORTH_COMPILING
        stacked = compiled or (free and recipe.seeds >= WORTH_STACKING)
    groups = recipe.seed_groups if stacked else [[seed] for seed in recipe.seed_list]
    key = uuid.uuid4().hex
    return [Job(key, parcel, (*seeds,), stacked, compiled, device) for seeds in groups], obstacle


def train(job: Job, progress: Progress, seconds: float) -> Progress:
    torch.set_flush_denormal(True)  # a sharpened weighting is full of them, and they are slow
    return job(progress, seconds)


@seeded(0)
def _estimate(job: Job) -> float:
    """Seconds, from a few eager steps, which also bring a faulty model's error out at once."""
    learner = dataclasses.replace(job, device="cpu").learner()
    recipe, rng, paces = learner.recipe, np.random.default_rng(0), []
    for _ in range(3):
        began = time.process_time()
        learner.train([recipe.schedule(0)], [recipe.task.sample(rng, recipe.batch, 1.0)])
        paces.append(time.process_time() - began)
    eager = recipe.steps * float(np.median(paces))
    return eager / SPEED_UP[job.stacked] + COMPILE_SECONDS if job.compiled else eager


def _numbers_in(model: nn.Module) -> str:
    held = [*weights_of(model).values(), *snapshots.attributes(model).values()]
    return Fingerprint([each for each in held if isinstance(each, Tensor | np.ndarray)]).digest


@seeded(0)
@torch.no_grad()
def _with_indices(recipe: Recipe) -> Recipe:
    """Whole numbers become floats, unless the model or the cost needs them as indices."""
    parcel = Parcel(recipe, recipe.name)
    batch = parcel.open().task.probe(recipe.batch)
    whole = [(False, True) if np.asarray(part).dtype.kind in "iub" else (False,) for part in batch]
    for indices in product(*whole) if max(map(len, whole)) > 1 else ():
        trial = dataclasses.replace(parcel.open(), indices=indices)
        with suppress(RuntimeError, IndexError, TypeError):
            learner = Plain(trial, [recipe.first_seed])
            learner.objective(*learner.tensors(batch), 0)
            return dataclasses.replace(recipe, indices=indices)
    return recipe


class Training(Plan["RecipeRun"]):
    def __init__(self, recipe: Recipe) -> None:
        recipe = _with_indices(recipe)
        self.recipe, self.parcel = recipe, Parcel(recipe, recipe.name)
        self.factory = Fingerprint(recipe.model).digest
        identity = [recipe.model, _chosen(recipe)]
        super().__init__(recipe.name, identity, partial(probes.of_recipe, self.parcel))

    @cached_property
    def summary(self) -> dict[str, Any]:
        recipe = self.parcel.open()
        settings = {name: v for name, v in _settings(recipe).items() if name != "indices"}
        return probes.readable({"class": "Recipe", "model": recipe.build(0), **settings})

    @cached_property
    def built(self) -> Fingerprint:
        """By the models themselves, however they were made. Their last bits vary by processor."""
        recipe = self.parcel.open()
        return Fingerprint([[*map(recipe.build, recipe.seed_list)], _chosen(recipe)])

    def is_current(self, run: Run) -> bool:
        record = format1.upgraded(run.record)
        parameters = self.parcel.open().build(0).named_parameters()
        shapes = {name: rows.shape[1:] for name, rows in run.weights.items()}
        settings = {name: value for name, value in self.summary.items() if name != "model"}
        return (
            all(shapes.get(name) == weight.shape for name, weight in parameters)
            and probes.agree(record["recipe"], settings)
            and probes.agree(record["probe"], probes.of_recipe(self.parcel, run.weights))
        )

    def is_equivalent(self, record: dict[str, Any], key: str) -> bool:
        if record.get("recipe", {}).get("steps") != self.recipe.steps or self.built.unknown:
            return False
        if record["format"] == 1:
            return format1.vouches_for_recipe(record, self.parcel.open(), self.summary)
        return record.get("built") == self.built.digest

    def pieces(self, device: str) -> list[Piece]:
        recipe = self.parcel.open()
        if _numbers_in(recipe.build(0)) != _numbers_in(recipe.build(0)):
            raise NarithError(
                f"The model of {self.name!r} differs each time that one seed builds it. Draw its "
                "first weights from torch, np.random or random, which are seeded for you."
            )
        if not probes.agree(self.behaviour, self.probe()):
            self.unknown = self.unknown or "something that differs each time it runs"
        self.jobs, obstacle = jobs(self.parcel, device)
        if obstacle:
            limit = "" if self.jobs[0].can_pause() else " A seed that is stopped must start again."
            print(f"{self.name!r} trains by plain autograd: {obstacle}.{limit}", file=sys.stderr)
        seconds = _estimate(self.jobs[0])
        return [
            Piece(
                f"{job.seeds[0]}-{job.seeds[-1]}",
                partial(partial, train, job),
                seconds,
                recipe.steps,
            )
            for job in self.jobs
        ]

    def gather(self, finished: list[Progress]) -> tuple[dict[str, Any], Tensors]:
        tensors: Tensors = {}
        seeds: list[dict[str, Any]] = []
        kept = [group(progress.tensors, "kept/") for progress in finished]
        for name in group(kept[0], "weights/"):
            rows = torch.cat([each[f"weights/{name}"] for each in kept])
            # float16 is finer than the bfloat16 arithmetic that trained them, at half the size.
            tensors[f"weights/{name}"] = rows.half() if self.recipe.bfloat16 else rows
        for name in group(finished[0].tensors, "curves/"):
            curves = [row for progress in finished for row in progress.tensors[f"curves/{name}"]]
            tensors[f"curves/{name}"] = nn.utils.rnn.pad_sequence(curves, True, torch.nan)
        for job, progress, each in zip(self.jobs, finished, kept, strict=True):
            tensors |= under(f"extras/{len(seeds)}/", group(each, "extras/"))
            seeds += [
                {
                    "seed": int(seed),
                    "score": probes.readable(float(each["score"][row])),
                    "kept_step": int(each["step"][row]),
                    "last_step": progress.step,
                    "diverged": progress.notes["diverged"][row],
                    "seconds": round(progress.seconds / len(job.seeds), 3),
                    "compile_seconds": round(progress.notes["compile seconds"] / len(job.seeds), 3),
                }
                for row, seed in enumerate(job.seeds)
            ]
        failures = {progress.notes.get("not compiled") for progress in finished} - {None}
        record = {
            "recipe": self.summary,
            "built": self.built.digest,
            "probe": probes.of_recipe(self.parcel, group(tensors, "weights/")),
            "checks": probes.readable(self.recipe.check_steps[: tensors["curves/train"].shape[1]]),
            "seeds": seeds,
            "rebuilds": all(progress.notes["rebuilds"] for progress in finished),
            "hardware": {
                "bfloat16": self.recipe.bfloat16 and has_bfloat16(),
                "compiled": self.jobs[0].compiled and not failures,
                "stacked": self.jobs[0].stacked,
                "device": self.jobs[0].device,
            },
        }
        return record, tensors

    def builder(self) -> Callable[[int], nn.Module]:
        """The reader's own classes, unless what they use has changed, or holds weights to spoil."""
        now = Fingerprint(self.recipe.model)
        if now.digest == self.factory and not now.has_weights:
            return self.recipe.build
        return lambda seed: self.parcel.open().build(seed)

    def result(self, run: Run) -> "RecipeRun":
        return RecipeRun(run.folder, run.record, run.tensors, self)


def _with_recipe(run: Run, recipe: Recipe) -> "RecipeRun":
    return Training(recipe).result(run)


def in_precision_of(x: Tensor, model: nn.Module) -> Tensor:
    """The model's output in the precision of `x`, unless it needs float32, or indices."""
    ways = [(x.dtype, x.dtype), (torch.float32, torch.float32)]
    ways += [(x.dtype, torch.long), (torch.float32, torch.long)] * torch.equal(x, x.round())
    errors = []
    for precision, inputs in ways:
        try:
            return cast(model, precision)(x.to(inputs, copy=True)).to(x.dtype)
        except (RuntimeError, IndexError) as error:
            errors.append(error)
    raise errors[0]


@dataclass
class RecipeRun(Run):
    """A run together with its recipe, which can rebuild its models."""

    plan: Training

    def __reduce__(self) -> Any:
        return _with_recipe, (Run(self.folder, self.record, self.tensors), self.plan.parcel.open())

    def models(self, rows: slice = slice(None)) -> list[nn.Module]:
        """Each seed's trained model."""
        if not self.record.get("rebuilds", True):
            raise NarithError(
                f"The model of {self.plan.name!r} keeps state that a run cannot hold, such as a "
                "global. Keep it in attributes or buffers: numbers, arrays or tensors."
            )
        build, chosen = self.plan.builder(), [*enumerate(self.record["seeds"])][rows]
        return [self.load_into(build(seed["seed"]), row) for row, seed in chosen]

    def model(self, row: int | None = None) -> nn.Module:
        """A trained model: by default, the seed that did best on validation."""
        row = self.best if row is None else range(len(self.record["seeds"]))[row]
        return self.models(slice(row, row + 1))[0]

    @torch.no_grad()
    @seeded(0)
    def predict(self, x: NDArray[np.floating], rows: slice = slice(None)) -> NDArray[np.float64]:
        """Each seed's output, in float64 so that every processor prints the same digits."""
        inputs = torch.tensor(np.asarray(x, float).copy())
        return np.stack([in_precision_of(inputs, model).numpy() for model in self.models(rows)])
