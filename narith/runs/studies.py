"""A study: a function called once for each of many cases, stored as a run.

It serves whatever is not gradient descent on a `Task`: `solve`, the regressor, a loop over images.
"""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch

from narith.engine.progress import Progress, Tensors
from narith.errors import NarithError
from narith.identity.fingerprint import PLAIN
from narith.identity.parcels import Parcel
from narith.identity.syntax import package_digest
from narith.recipe import seeded
from narith.runs import format1, probes
from narith.runs.plans import Piece, Plan, Work
from narith.runs.record import Run, StudyRun

Result = dict[str, Any]  # of numbers, text, and arrays that have one shape in every case


@dataclass(frozen=True)
class Study:
    """`trial(**case)` for each case.

    If it uses narith, any change to narith makes it stale, unless it has a `probe`: a function that
    gives a few numbers which change whenever the parts that it uses behave differently.
    """

    name: str
    trial: Callable[..., Result]
    cases: Sequence[Mapping[str, Any]]
    probe: Callable[[], Any] | None = None
    seconds: float = 1  # roughly, for one case


def _attempt(parcel: Parcel[Any], seed: int, progress: Progress, seconds: float) -> Progress:
    """One case, in a worker."""
    trial, case = parcel.open()
    plain = {name: v for name, v in case.items() if isinstance(v, (*PLAIN, np.generic))}
    began = time.process_time()
    with seeded(seed):
        result = trial(**case)
    if not isinstance(result, Mapping):
        raise NarithError(f"A trial must return a dict of results, not {type(result).__name__}.")
    plain["seconds"] = round(time.process_time() - began, 2)
    values = {n: v.numpy(force=True) if torch.is_tensor(v) else v for n, v in result.items()}
    arrays = {name: np.array(value, order="C") for name, value in values.items() if np.ndim(value)}
    plain |= {name: value for name, value in values.items() if name not in arrays}
    try:
        row = json.dumps({n: np.asarray(v).item() for n, v in plain.items()}, separators=(",", ":"))
        tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    except TypeError as error:
        raise NarithError(
            f"A result must be a number, text or an array of numbers: {error}"
        ) from None
    return Progress(1, True, notes={"row": row}, tensors=tensors)


@seeded(0)
def _probe(parcel: Parcel[Any], uses_narith: bool) -> Any:
    if probe := parcel.open():
        return probes.readable(probe())
    return package_digest("narith") if uses_narith else ""


class Trials(Plan[StudyRun]):
    def __init__(self, study: Study) -> None:
        if not study.cases:
            raise NarithError(f"The study {study.name!r} has no cases.")
        self.study = study
        super().__init__(study.name, [study.trial, [*study.cases]], list)
        uses_narith = "narith" in self.fingerprint.origins
        self.probe = partial(_probe, Parcel(study.probe, study.name), uses_narith)

    def is_current(self, run: Run) -> bool:
        return probes.agree(format1.upgraded(run.record)["probe"], self.behaviour)

    def is_equivalent(self, record: dict[str, Any], key: str) -> bool:
        ours = "reader" not in self.fingerprint.origins and "trials" in record
        return ours and record["format"] == 1 and key == self.format1_key

    @cached_property
    def format1_key(self) -> str:
        return format1.study_key(self.study.trial, self.study.cases)

    def _work(self, index: int) -> Work:
        parcel = Parcel((self.study.trial, self.study.cases[index]), self.name)
        return partial(_attempt, parcel, int(self.key, 16) + index)

    def pieces(self, device: str) -> list[Piece]:
        indices = range(len(self.study.cases))
        return [Piece(str(i), partial(self._work, i), self.study.seconds) for i in indices]

    def gather(self, finished: list[Progress]) -> tuple[dict[str, Any], Tensors]:
        shapes = [{name: t.shape for name, t in each.tensors.items()} for each in finished]
        for index, found in enumerate(shapes):
            if found != shapes[0]:
                raise NarithError(
                    f"Each case of {self.name!r} must give arrays of the same names and shapes. "
                    f"Case 0 gave {shapes[0]}, and case {index} gave {found}."
                )
        trial = getattr(self.study.trial, "func", self.study.trial)
        record = {
            "trial": getattr(trial, "__name__", ""),
            "probe": self.behaviour,
            "trials": [each.notes["row"] for each in finished],
        }
        return record, {n: torch.stack([each.tensors[n] for each in finished]) for n in shapes[0]}

    def result(self, run: Run) -> StudyRun:
        return StudyRun(run.folder, run.record, run.tensors)
