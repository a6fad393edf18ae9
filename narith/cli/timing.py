"""`narith bench`: the speed of the training path that the notebooks use, on one core."""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Any

import pandas as pd
from torch import nn
from tqdm import tqdm

from narith.engine.loop import Job
from narith.engine.progress import Progress
from narith.identity.parcels import Parcel
from narith.models.lstm import LSTM
from narith.models.ntm import NTM
from narith.models.units import NALU, NAU, NMU, NPU
from narith.recipe import Recipe
from narith.runs.pools import PROGRESS, workers
from narith.runs.record import processor
from narith.runs.training import jobs, train
from narith.tasks import Batch, Copy, Slices

# Long runs of which only the start is timed, validating as often as a notebook would.
UNITS = Recipe(
    "unit_seed_steps",
    lambda: nn.Sequential(NAU(100, 2), NMU(2, 1)),
    Slices("*", inputs=100, a=(0, 25), b=(13, 38)),
    steps=10**6,
    seeds=100,
    penalty=0.01,
    checks=500,
)
COPY = Recipe(
    "ntm_sequences", partial(NTM, 9, 8), Copy((10, 10)), 10**5, batch=32, clip_norm=10, checks=500
)
TITLES = {
    UNITS.name: "NAU-NMU, 100 inputs, batch 128: seed-steps a second",
    COPY.name: "NTM copy, length 10, batch 32: sequences a second",
}


def _time(job: Job) -> dict[str, float]:
    """The median of five slices of real training, after one that compiles."""
    progress, paces = train(job, Progress(), 0), []
    for _ in range(5):
        step, began = progress.step, time.perf_counter()
        progress = train(job, progress, 0.5)
        paces.append((time.perf_counter() - began) / (progress.step - step))
    return {"ms_a_step": 1000 * median(paces), "compile_s": progress.notes["compile seconds"]}


def rates() -> dict[str, Any]:
    found: dict[str, Any] = {"processor": processor()}
    with workers(1) as pool:
        for recipe in UNITS, COPY:
            name, one = recipe.name, replace(recipe, seeds=1, checks=5 * recipe.checks)
            fast = replace(jobs(Parcel(recipe))[0][0], key=name)
            for job in fast, Job(f"{name}_eager", Parcel(one), (0,)):
                each = len(job.seeds) if recipe is UNITS else recipe.batch
                pace = pool.submit(_time, job).result()["ms_a_step"]
                found[f"{job.key}_per_s"] = round(1000 * each / pace)
    return found


def table(found: dict[str, Any]) -> str:
    lines = [f"One core of {found['processor']}", f"{'':56}{'narith':>9}{'eager':>9}{'ratio':>7}"]
    for name, title in TITLES.items():
        fast, eager = found[f"{name}_per_s"], found[f"{name}_eager_per_s"]
        lines.append(f"{title:56}{fast:9,.0f}{eager:9,.0f}{fast / eager:6.1f}x")
    lines.append("narith: compiled, with 100 unit seeds sharing batches. eager: one seed.")
    return "\n".join(lines)


class _BarelyValidated(Copy):
    def held_out(self) -> dict[str, list[Batch]]:
        return {"in range": [Copy((1, 1)).probe(32)]}


def _units(layer: Callable[[int, int], nn.Module], width: int = 10, seeds: int = 10) -> Recipe:
    def model() -> nn.Module:
        return nn.Sequential(NAU(10, width), layer(width, 10), NAU(10, 1))

    return Recipe("", model, Slices("+", inputs=10), 10**6, seeds, lr=1e-5, checks=5000)


def _copy(model: Callable[..., nn.Module], length: int = 10, **size: Any) -> Recipe:
    task = _BarelyValidated((length, length))
    return Recipe("", partial(model, 9, 8, **size), task, 10**5, batch=32, checks=20_000)


def _sizes() -> Iterator[tuple[str, str, Recipe]]:
    """Each family at its usual size, and with one size ten times as large."""
    families: dict[str, tuple[Callable[..., Recipe], dict[str, int]]] = {}
    for layer in NAU, NALU, NMU, NPU:
        families[layer.__name__] = partial(_units, layer), dict(width=100, seeds=100)
    for controller in "ff", "lstm":
        larger = dict(width=200, rows=1280, length=100)
        families[f"ntm-{controller}"] = partial(_copy, NTM, controller=controller), larger
    families["lstm"] = partial(_copy, LSTM, hidden=64), dict(hidden=640, length=100)
    for family, (make, larger) in families.items():
        yield family, "", make()
        yield from ((family, name, make(**{name: size})) for name, size in larger.items())


def _measure(job: Job) -> dict[str, float]:
    import resource  # not on Windows, where only this measure is lost

    found, unit = _time(job), 1e6 if sys.platform == "darwin" else 1e3
    return found | {"peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit}


def scaling() -> pd.DataFrame:
    """Each in a fresh process, so that its peak memory is its own."""
    rows = []
    for family, size, recipe in tqdm([*_sizes()], bar_format=PROGRESS):
        with workers(1) as pool:
            found = pool.submit(_measure, jobs(Parcel(recipe))[0][0]).result()
        rows.append({"model": family, "ten_times": size, **found})
    return pd.DataFrame(rows).round({"ms_a_step": 3, "compile_s": 1, "peak_mb": 0})
