"""A run on disk: `run.json` and `tensors.safetensors`, in a folder that is never written over."""

import json
import platform
import re
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from numpy.typing import NDArray
from torch import nn

from narith.engine import snapshots
from narith.engine.progress import Tensors, as_bytes, group
from narith.errors import NarithError
from narith.files import RECORD, TENSORS, digest, free_folder, to_json, write

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 2


def slug(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:60] or "run"


def processor() -> str:
    features: Any = getattr(torch.cpu, "get_capabilities", dict)()  # which older torch lacks
    return features.get("cpu_name", platform.processor())


def _checksum(record: dict[str, Any], tensors: bytes) -> str:
    return digest(to_json({k: v for k, v in record.items() if k != "checksum"}) + tensors)


def _compact(record: dict[str, Any]) -> bytes:
    """JSON with a line for each entry. Indented, hundreds of seeds would outweigh their weights."""
    entries = (json.dumps({k: v}, separators=(",", ":"))[1:-1] for k, v in sorted(record.items()))
    return ("{\n" + ",\n".join(entries) + "\n}\n").encode()


def save(folder: Path, record: dict[str, Any], tensors: Tensors) -> Path:
    """Write a new run there, or beside the one that is there. Returns its folder."""
    versions = {name: version(name) for name in ("narith", "torch", "numpy")}
    hardware = {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": processor(),
        "vectors": torch.backends.cpu.get_cpu_capability(),
    }
    record = {"versions": versions | {"python": platform.python_version()}, **record}
    record |= {"format": FORMAT, "hardware": hardware | record.get("hardware", {})}
    folder, data = free_folder(folder), as_bytes(tensors)
    write(folder / TENSORS, data)
    write(folder / RECORD, _compact(record | {"checksum": _checksum(record, data)}))
    return folder


@dataclass
class Run:
    """Every seed of one recipe, or every case of one study. Arrays have a row for each."""

    folder: Path
    record: dict[str, Any]
    tensors: Tensors

    @staticmethod
    def open(folder: Path | str) -> "Run":
        """Any run of any release, whether or not today's code would make the same one."""
        folder = Path(folder)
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
        kind = StudyRun if "trials" in record else Run
        return kind(folder, record, safetensors.torch.load(data))

    def __reduce__(self) -> Any:
        """For a study that uses this run: without what has been cached."""
        return type(self), (self.folder, self.record, self.tensors)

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
        """The training cost and each validation cost; NaN once a seed has stopped."""
        curves = sorted(group(self.tensors, "curves/").items())
        return {name: curve.double().numpy() for name, curve in curves}

    @property
    def merit(self) -> tuple[float, float]:
        """Ranks runs of one sequence task, least first: by the best seed's validation cost in
        range down to 0.1 bits, and then by its cost beyond the range."""
        at = self.best, self.record["checks"].index(self.record["seeds"][self.best]["kept_step"])
        in_range = self.curves["in range"]
        return max(in_range[at], 0.1), self.curves.get("beyond", in_range)[at]

    @cached_property
    def weights(self) -> Tensors:
        stored = sorted(group(self.tensors, "weights/").items())
        return {name: w.float() if w.dtype == torch.float16 else w for name, w in stored}

    @property
    def tests(self) -> dict[str, dict[str, NDArray[np.floating]]]:
        """The measures of each test that is recorded in its folder."""
        files = sorted(self.folder.glob("test.*.safetensors"))
        return {file.stem: safetensors.numpy.load(file.read_bytes()) for file in files}

    def load_into(self, model: nn.Module, row: int) -> nn.Module:
        """A freshly built `model`, in the state that was kept of one seed."""
        row = range(len(self.record["seeds"]))[row]
        weights = {name: rows[row] for name, rows in self.weights.items()}
        return snapshots.restore(model, weights, group(self.tensors, f"extras/{row}/")).eval()


class StudyRun(Run):
    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row for each case: its plain settings, its results, and its seconds."""
        import pandas as pd  # which workers need not wait for

        return pd.DataFrame(json.loads(row) for row in self.record["trials"])

    @property
    def seconds(self) -> float:
        return float(self.table.seconds.sum())

    def __getitem__(self, name: str) -> np.ndarray:
        """An array result, with a row for each case."""
        return self.tensors[name].numpy()
