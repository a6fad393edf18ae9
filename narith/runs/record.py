"""A run on disk: `run.json` and `tensors.safetensors`, in a folder named after its recipe."""

import json
import platform
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from narith.engine.jobs import Job, Progress
from narith.engine.learner import has_bfloat16
from narith.errors import NarithError
from narith.files import digest, to_json, write
from narith.models.flat import unflatten, weights_of
from narith.recipe import Recipe
from narith.runs import identity

FORMAT = 1
RECORD, TENSORS = "run.json", "tensors.safetensors"


class StaleRunError(NarithError):
    """The run is whole, but today's code would not have trained it."""

    def __init__(self, folder: Path, what: str) -> None:
        super().__init__(f"{folder / RECORD} is stale: its {what} no longer behaves as it did.")


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:60] or "run"


def _checksum(record: dict[str, Any], tensors: bytes) -> str:
    return digest(to_json({k: v for k, v in record.items() if k != "checksum"}) + tensors)


def _compact(record: dict[str, Any]) -> bytes:
    """JSON with a line for each entry. Indented, hundreds of seeds would outweigh their weights."""
    entries = (json.dumps({k: v}, separators=(",", ":"))[1:-1] for k, v in sorted(record.items()))
    return ("{\n" + ",\n".join(entries) + "\n}\n").encode()


@dataclass
class Run:
    """Every seed of one recipe. Arrays have a row for each seed."""

    folder: Path
    record: dict[str, Any]
    tensors: dict[str, Tensor]

    @classmethod
    def open(cls, folder: Path) -> "Run":
        try:
            record = json.loads((folder / RECORD).read_bytes())
            newer, checksum = record["format"] > FORMAT, record["checksum"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise NarithError(f"{folder / RECORD} is damaged or missing.") from error
        if newer:
            raise NarithError(
                f"{folder / RECORD} was written by a later narith. Upgrade to read it."
            )
        if not (folder / TENSORS).is_file():
            raise NarithError(f"{folder / TENSORS} is missing.")
        data = (folder / TENSORS).read_bytes()
        if checksum != _checksum(record, data):
            raise NarithError(f"{folder / TENSORS} or the {RECORD} beside it is damaged.")
        return cls(folder, record, safetensors.torch.load(data))

    def _group(self, prefix: str) -> dict[str, Tensor]:
        names = (name for name in self.tensors if name.startswith(prefix))
        return {name.removeprefix(prefix): self.tensors[name].float() for name in sorted(names)}

    def per_seed(self, field: str) -> NDArray[np.float64]:
        """One of: seed, score, kept_step, last_step, diverged, seconds, compile_seconds."""
        return np.array([float(seed[field]) for seed in self.record["seeds"]])

    @property
    def best(self) -> int:
        """The row of the seed that did best on validation."""
        return int(self.per_seed("score").argmin())

    @property
    def seconds(self) -> float:
        return float(self.per_seed("seconds").sum())

    @property
    def steps(self) -> NDArray[np.int64]:
        """The step of each column of the curves."""
        return np.array(self.record["checks"])

    @property
    def examples(self) -> NDArray[np.int64]:
        return self.steps * int(self.record["recipe"]["batch"])

    @cached_property
    def curves(self) -> dict[str, NDArray[np.float64]]:
        """The training cost and each validation cost; NaN once a seed has stopped or diverged."""
        return {name: curve.double().numpy() for name, curve in self._group("curves/").items()}

    @property
    def merit(self) -> tuple[float, float]:
        """Ranks runs of one sequence task, least first: by the best seed's validation cost in
        range down to 0.1 bits, and then by its cost beyond the range."""
        at = self.best, self.record["checks"].index(self.record["seeds"][self.best]["kept_step"])
        in_range = self.curves["in range"]
        return max(in_range[at], 0.1), self.curves.get("beyond", in_range)[at]

    @cached_property
    def weights(self) -> dict[str, Tensor]:
        return self._group("weights/")

    def load_into(self, model: nn.Module, row: int) -> nn.Module:
        for name, weight in weights_of(model).items():
            weight.data = self.weights[name][row].clone()
        return model.eval()


@dataclass
class RecipeRun(Run):
    """A run together with the recipe that it was checked against, which can rebuild its models."""

    build: Callable[[int], nn.Module]

    @classmethod
    def check(cls, run: Run, recipe: Recipe) -> "RecipeRun":
        shapes = {name: w.shape for name, w in weights_of(recipe.build(0)).items()}
        if shapes != {name: w.shape[1:] for name, w in run.weights.items()}:
            raise StaleRunError(run.folder, "model")
        theta = torch.cat([run.weights[name].reshape(recipe.seeds, -1) for name in shapes], 1)
        today = {"recipe": identity.describe(recipe), "probe": identity.probe(recipe, theta)}
        if not identity.agree(run.record, today):
            raise StaleRunError(run.folder, "model, task or optimiser")
        return cls(run.folder, run.record, run.tensors, recipe.build)

    def model(self, row: int | None = None) -> nn.Module:
        """A trained model: by default, the seed that did best on validation."""
        return self.load_into(self.build(0), self.best if row is None else row)

    def models(self) -> list[nn.Module]:
        return [self.model(row) for row in range(len(self.record["seeds"]))]

    @torch.no_grad()
    def predict(self, x: NDArray[np.floating], rows: slice = slice(None)) -> NDArray[np.float64]:
        """Each seed's output, in float64 so that every processor prints the same digits."""
        model, inputs = self.build(0), torch.tensor(x, dtype=torch.float64)
        seeds = range(len(self.record["seeds"]))[rows]
        return np.stack([self.load_into(model, row).double()(inputs).numpy() for row in seeds])


def save(folder: Path, recipe: Recipe, finished: Sequence[tuple[Job, Progress]]) -> None:
    """Gather a recipe's finished jobs."""
    theta = torch.cat([progress.kept["theta"] for _, progress in finished])
    if recipe.bfloat16:
        theta = theta.half()  # finer than the arithmetic that trained it, at half the size
    tensors = {
        f"weights/{name}": w.clone() for name, w in unflatten(recipe.build(0), theta).items()
    }
    for name in finished[0][1].curves:
        rows = [row for _, progress in finished for row in progress.curves[name]]
        tensors[f"curves/{name}"] = nn.utils.rnn.pad_sequence(rows, True, torch.nan)
    data = safetensors.torch.save({name: t.contiguous() for name, t in tensors.items()})
    record = {
        "name": recipe.name,
        "recipe": identity.describe(recipe),
        "probe": identity.probe(recipe, theta),
        "checks": recipe.check_steps[: tensors["curves/train"].shape[1]],
        "seeds": [
            {
                "seed": seed,
                "score": identity.describe(float(progress.kept["score"][row])),
                "kept_step": int(progress.kept["step"][row]),
                "last_step": progress.step,
                "diverged": not progress.state[0][row].isfinite().all(),
                "seconds": round(progress.seconds / len(job.seeds), 3),
                "compile_seconds": round(progress.compile_seconds / len(job.seeds), 3),
            }
            for job, progress in finished
            for row, seed in enumerate(job.seeds)
        ],
    }
    job, half = finished[0][0], recipe.bfloat16 and has_bfloat16()
    write_run(folder, record, data, bfloat16=half, compiled=job.fast, device=job.device)


def write_run(folder: Path, record: dict[str, Any], data: bytes, **hardware: Any) -> None:
    """The record goes last: without it there is no run."""
    record = {"format": FORMAT, **record}
    record["versions"] = {name: version(name) for name in ("narith", "torch", "numpy")}
    record["versions"]["python"] = platform.python_version()
    record["hardware"] = {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": torch.cpu.get_capabilities().get("cpu_name", ""),
        "vectors": torch.backends.cpu.get_cpu_capability(),
        **hardware,
    }
    (folder / RECORD).unlink(missing_ok=True)
    write(folder / TENSORS, data)
    write(folder / RECORD, _compact(record | {"checksum": _checksum(record, data)}))
