"""`narith bench`: the speed of the training path that the notebooks use, on one core."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from statistics import median
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from narith.jobs import Job, Progress, advance
from narith.learner import Learner
from narith.lstm import LSTM
from narith.ntm import NTM
from narith.pools import workers
from narith.recipe import Recipe
from narith.tasks import Batch, Copy, Slices, Task
from narith.training import plan
from narith.units import NALU, NAU, NMU, NPU, Unit


@dataclass(frozen=True)
class ProductOfSums(Task):
    """The shape of Madsen and Johansen's arithmetic data set: two overlapping sums, multiplied."""

    def sample(self, rng: Generator, batch: int, progress: float = 1.0) -> Batch:
        x = rng.random((batch, 100), np.float32) + 1
        return x, x[:, :25].sum(1, keepdims=True) * x[:, 13:38].sum(1, keepdims=True)


def _stack() -> nn.Module:
    return nn.Sequential(NAU(100, 2), NMU(2, 1))


# Long runs of which only the start is timed, validating as often as a notebook would.
UNITS = Recipe("units", _stack, ProductOfSums(), 10**6, seeds=100, penalty=0.01, checks=500)
COPY = Recipe("ntm", partial(NTM, 9, 8), Copy((10, 10)), 10**5, batch=32, clip_norm=10, checks=500)


def _steps_a_second(job: Job) -> float:
    """The median of five slices of real training, after one that compiles."""
    progress, found = advance(job, Progress(), 0), []
    for _ in range(5):
        step, began = progress.step, time.perf_counter()
        progress = advance(job, progress, 0.5)
        found.append((progress.step - step) / (time.perf_counter() - began))
    return median(found)


def rates() -> dict[str, float | str]:
    found: dict[str, float | str] = {"processor": torch.cpu.get_capabilities().get("cpu_name", "")}
    with workers(1) as pool:
        for name, recipe in ("unit_seed_steps", UNITS), ("ntm_sequences", COPY):
            fast = plan(recipe, name)[0]
            short = replace(recipe, seeds=1, checks=5 * recipe.checks)
            eager = Job(f"{name} eager", short, (0,), Learner, fast=False)
            for label, job in (name, fast), (f"{name}_eager", eager):
                each = len(job.seeds) if recipe is UNITS else recipe.batch
                found[f"{label}_per_s"] = round(each * pool.submit(_steps_a_second, job).result())
    return found


def _unit(kind: type[Unit], width: int = 10, seeds: int = 10) -> Recipe:
    task = Slices("*", inputs=10)
    return Recipe(
        "",
        lambda: nn.Sequential(NAU(10, 10), kind(10, width), NAU(width, 1)),
        task,
        10**6,
        seeds,
        checks=2000,
    )


def _copy(model: Callable[..., nn.Module], length: int = 10, **size: Any) -> Recipe:
    task = _Unchecked((length, length))
    return Recipe("", partial(model, 9, 8, **size), task, 10**5, batch=32, checks=20_000)


class _Unchecked(Copy):
    def held_out(self) -> dict[str, list[Batch]]:
        return {"in range": [Copy((1, 1)).sample(np.random.default_rng(0), 32)]}


# For each family: its usual recipe, and the same with one size ten times as large.
FAMILIES: dict[str, dict[str, Recipe]] = {
    **{
        kind.__name__: {
            "usual": _unit(kind),
            "width": _unit(kind, 100),
            "seeds": _unit(kind, seeds=100),
        }
        for kind in (NALU, NMU, NPU)
    },
    **{
        f"NTM {c}": {
            "usual": _copy(NTM, controller=c),
            "width": _copy(NTM, controller=c, width=200),
            "rows": _copy(NTM, controller=c, rows=1280),
            "length": _copy(NTM, 100, controller=c),
        }
        for c in ("ff", "lstm")
    },
    "LSTM": {"usual": _copy(LSTM), "length": _copy(LSTM, 100)},
}


def _measure(job: Job) -> dict[str, float]:
    import resource  # not on Windows, where only this measure is lost

    rate = _steps_a_second(job)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e3
    )
    return {"ms_a_step": round(1000 / rate, 3), "peak_mb": round(peak)}


def scaling() -> list[dict[str, Any]]:
    """Each in a fresh process, so that its peak memory is its own."""
    rows = []
    for family, sizes in FAMILIES.items():
        for size, recipe in sizes.items():
            with workers(1) as pool:
                found = pool.submit(_measure, plan(recipe, family + size)[0]).result()
            rows.append({"model": family, "ten_times": size, **found})
    return rows


def table(found: dict[str, float | str]) -> str:
    lines = [f"One core of {found['processor']}", f"{'':56}{'narith':>9}{'eager':>9}{'ratio':>7}"]
    for name, title in (
        ("unit_seed_steps", "NAU-NMU, 100 inputs, batch 128: seed-steps a second"),
        ("ntm_sequences", "NTM copy, length 10, batch 32: sequences a second"),
    ):
        fast, eager = float(found[f"{name}_per_s"]), float(found[f"{name}_eager_per_s"])
        lines.append(f"{title:56}{fast:9,.0f}{eager:9,.0f}{fast / eager:6.1f}x")
    return "\n".join(
        [*lines, "narith: compiled, with 100 unit seeds sharing batches. eager: one seed."]
    )
