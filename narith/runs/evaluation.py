"""Test a run's sequence models on fresh sequences: the same ones for every model."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray

from narith.runs.record import RecipeRun
from narith.tasks import SequenceTask


@contextmanager
def _without_denormals() -> Iterator[None]:
    torch.set_flush_denormal(True)  # a sharpened weighting is full of them, and they are slow
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@torch.inference_mode()
@_without_denormals()
def measure(
    run: RecipeRun, task: SequenceTask, count: int, rows: int | None = None
) -> dict[str, NDArray[np.float32]]:
    """Each of the task's measures as (seeds, count); with `rows` of memory, if given."""
    batches, seeds = list(task.test_set(count)), []
    for model in run.models():
        if rows:
            model.rows = rows  # type: ignore[assignment]
        seeds.append([task.measure(model.to(x.dtype)(x), y) for x, y in batches])
    return {
        name: np.stack([torch.cat([batch[name].float() for batch in seed]) for seed in seeds])
        for name in seeds[0][0]
    }
