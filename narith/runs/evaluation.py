"""Test sequence models on fresh sequences, the same for every model, and record the results."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import safetensors.numpy
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from narith.errors import NarithError, require_positive
from narith.files import write
from narith.identity import reads
from narith.identity.fingerprint import Fingerprint
from narith.identity.parcels import Parcel
from narith.recipe import seeded
from narith.runs.store import Store
from narith.runs.training import RecipeRun, in_precision_of
from narith.tasks import SequenceTask
from narith.tasks.base import EXACT

Measures = dict[str, NDArray[np.floating]]


@contextmanager
def _without_denormals() -> Iterator[None]:
    torch.set_flush_denormal(True)  # a sharpened weighting is full of them, and they are slow
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _measures(task: SequenceTask, output: Tensor, y: Tensor) -> dict[str, Tensor]:
    try:
        return task.measure(output, y)
    except (RuntimeError, IndexError):
        if not torch.equal(y, y.round()):
            raise
        return task.measure(output, y.long())  # class labels


@torch.no_grad()
@_without_denormals()
def measure(
    models: Callable[[], list[nn.Module]], task: SequenceTask, count: int, rows: int | None
) -> Measures:
    """Each of the task's measures as (models, count); with `rows` of memory, if given."""
    require_positive(count=count, rows=1 if rows is None else rows)
    if not isinstance(task, SequenceTask):
        raise NarithError(
            f"A test needs a SequenceTask. For {type(task).__name__}, use run.predict."
        )
    task, results = Parcel(task).open(), []
    with seeded(0):
        batches = list(task.test_set(count))
    for model in models():
        if rows and not hasattr(model, "rows"):
            raise NarithError(f"{type(model).__name__} has no `rows` of memory to change.")
        if rows:
            model.rows = rows  # type: ignore[assignment]
        with seeded(0):
            results.append([_measures(task, in_precision_of(x, model), y) for x, y in batches])
    return {
        name: np.stack([torch.cat([batch[name].float() for batch in each]) for each in results])
        for name in results[0][0]
    }


def _narrow(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """In float16 if that loses nothing, as with counts of wrong bits."""
    half = values.clip(-2048, 2048).astype(np.float16)
    return half if np.array_equal(half, values) else values


def _if_current(path: Path, first: Measures) -> Measures | None:
    """A recorded test whose files are unchanged, and whose `first` sequences come out the same."""
    try:
        recorded = safetensors.numpy.load(path.read_bytes())
        with safetensors.safe_open(path, "np") as file:
            files = json.loads((file.metadata() or {}).get("files", "{}"))
    except (FileNotFoundError, safetensors.SafetensorError):
        return None
    same = recorded.keys() == first.keys() and all(
        np.allclose(recorded[name][:, :EXACT], values, 1e-3, 1e-6, equal_nan=True)
        for name, values in first.items()
    )
    return {name: recorded[name] for name in first} if same and reads.unchanged(files) else None


def test(
    store: Store, run: RecipeRun, task: SequenceTask, count: int, rows: int | None
) -> Measures:
    identity = Fingerprint([run.record["checksum"], task, count, rows])
    first = measure(run.models, task, min(count, EXACT), rows)
    if identity.unknown or run.record.get("unknown"):
        return measure(run.models, task, count, rows)
    name = f"{run.folder.name}/test.{identity.digest[:12]}.safetensors"
    for path in (place / name for place in store.places):
        if recorded := _if_current(path, first):
            store.used.add(path)
            return recorded
    if not store.own:
        raise NarithError(f"The test on {task} is missing or stale: {path}. {store.remedy}")
    recorded, read = reads.watched(measure, run.models, task, count, rows)
    if not read.blind_spot(identity.suffixes):
        narrow = {name: _narrow(values) for name, values in recorded.items()}
        metadata = {"files": json.dumps(read.files)} if read.files else None
        write(store.own / name, safetensors.numpy.save(narrow, metadata))
        store.used.add(store.own / name)
    return recorded
