"""A study: a function called once for each of many cases, stored as a run.

It serves whatever is not gradient descent on a `Task`: `solve`, the regressor, a loop over images.
"""

import dataclasses
import inspect
import json
import shutil
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.numpy
import torch
from tqdm import tqdm

from narith.files import digest, write
from narith.runs import identity, pools
from narith.runs import record as runs
from narith.runs.pools import PROGRESS, announce
from narith.runs.record import Run, StaleRunError
from narith.settings import Settings

Result = dict[str, Any]  # of numbers, text, and arrays that have one shape in every case


@dataclass(frozen=True)
class Study:
    """`trial(**case)` for each case. `probe` gives a few numbers that change if the method does."""

    name: str
    trial: Callable[..., Result]
    cases: Sequence[Mapping[str, Any]]
    probe: Callable[[], Any] = list
    seconds: float = 1  # roughly, for one case

    @cached_property
    def key(self) -> str:
        return identity.key(_described([self.trial, self.cases]))

    @cached_property
    def behaviour(self) -> Any:
        return identity.describe(self.probe())


def _described(value: Any) -> Any:
    """As `identity.describe`, but a function or an array is known by its source or its values."""
    if isinstance(value, partial):
        return _described([value.func, value.args, value.keywords])
    if inspect.isfunction(value) or inspect.isclass(value):
        return identity.source(value) or value.__name__
    if isinstance(value, np.ndarray):
        return digest(value.astype("<f4").tobytes())[:16]
    if isinstance(value, Mapping):
        return {name: _described(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_described(item) for item in value]
    if dataclasses.is_dataclass(value):
        return _described([type(value), vars(value)])
    return identity.describe(value)


class StudyRun(Run):
    @classmethod
    def check(cls, run: Run, study: Study) -> "StudyRun":
        if not identity.agree(run.record["probe"], study.behaviour):
            raise StaleRunError(run.folder, "method")
        return cls(run.folder, run.record, run.tensors)

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each case: its plain settings, its results, and its seconds."""
        return pd.DataFrame(json.loads(row) for row in self.record["trials"])

    @property
    def seconds(self) -> float:
        return float(self.table.seconds.sum())

    def __getitem__(self, name: str) -> np.ndarray:
        """An array result, with a row for each case."""
        return self.tensors[name].numpy()


def _attempt(trial: Callable[..., Result], case: Mapping[str, Any]) -> bytes:
    """One case, in a worker: its arrays as safetensors, with the rest in their header."""
    torch.set_num_threads(1)
    began = time.process_time()
    result = trial(**case)
    plain = {name: v for name, v in case.items() if isinstance(v, identity.PLAIN)}
    plain["seconds"] = round(time.process_time() - began, 2)
    arrays = {name: np.ascontiguousarray(v) for name, v in result.items() if np.ndim(v)}
    plain |= {name: np.asarray(v).item() for name, v in result.items() if name not in arrays}
    return safetensors.numpy.save(arrays, {"row": json.dumps(plain, separators=(",", ":"))})


def carry_out(by_key: dict[str, Study], store: Path, settings: Settings) -> None:
    """Do the cases that have no checkpoint in `store` yet, then gather each study's."""
    studies = by_key.values()
    paths = {
        study.key: [
            store / "unfinished" / study.key / f"{digest(repr(study.behaviour).encode())[:8]}.{i}"
            for i in range(len(study.cases))
        ]
        for study in studies
    }
    left = [
        (s, case, path)
        for s in studies
        for case, path in zip(s.cases, paths[s.key], strict=True)
        if not path.exists()
    ]
    if left:
        count, total = min(settings.cores, len(left)), sum(study.seconds for study, _, _ in left)
        announce(count, total / count)
        with pools.pool(settings, count) as pool:
            futures = {pool.submit(_attempt, study.trial, case): path for study, case, path in left}
            for future in tqdm(
                as_completed(futures), total=len(futures), bar_format=PROGRESS, smoothing=0
            ):
                write(futures[future], future.result())
    for study in studies:
        rows, arrays = [], []
        for path in paths[study.key]:
            with safetensors.safe_open(path, "np") as file:
                rows.append(file.metadata()["row"])
            arrays.append(safetensors.numpy.load(path.read_bytes()))
        data = safetensors.numpy.save(
            {name: np.stack([a[name] for a in arrays]) for name in arrays[0]}
        )
        record = {
            "name": study.name,
            "trial": getattr(getattr(study.trial, "func", study.trial), "__name__", ""),
            "probe": study.behaviour,
            "trials": rows,
        }
        runs.write_run(store / f"{runs.slug(study.name)}.{study.key}", record, data)
        shutil.rmtree(store / "unfinished" / study.key)
