"""Find the run for a recipe, or train it; find a test's results, or compute them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from narith.errors import NarithError, require_positive
from narith.files import write
from narith.recipe import Recipe
from narith.runs import evaluation, identity, training
from narith.runs.record import RECORD, TENSORS, RecipeRun, Run, StaleRunError, slug
from narith.runs.studies import Study, StudyRun, carry_out
from narith.settings import Settings
from narith.tasks import SequenceTask
from narith.tasks.base import EXACT

P = TypeVar("P", Recipe, Study)
R = TypeVar("R", bound=Run)


def _narrow(values: NDArray[np.floating]) -> NDArray[np.floating]:
    """In float16 if that loses nothing, as with counts of wrong bits."""
    half = values.clip(-2048, 2048).astype(np.float16)
    return half if np.array_equal(half, values) else values


@dataclass
class Store:
    """Reads from `stored` and then from `own`, and writes only to `own`.

    With no `own`, whatever is missing or stale is an error that ends with `remedy`.
    """

    stored: Path | None
    own: Path | None
    remedy: str = ""
    settings: Settings = field(default_factory=Settings)
    used: set[Path] = field(default_factory=set)
    trained: set[str] = field(default_factory=set)

    @property
    def _places(self) -> list[Path]:
        return [place for place in (self.stored, self.own) if place]

    def _find(self, key: str, name: str, check: Callable[[Run], R]) -> R | None:
        for place in self._places:
            for record in sorted(place.glob(f"*.{key}/{RECORD}")):
                try:
                    run = check(Run.open(record.parent))
                except StaleRunError as error:
                    if not self.own:
                        raise NarithError(f"{error} {self.remedy}") from None
                except NarithError as error:
                    raise NarithError(
                        f"{error} Restore it, or delete its folder. {self.remedy}"
                    ) from None
                else:
                    self.used |= {record, record.with_name(TENSORS)}
                    return run
        if not self.own:
            path = self._places[0] / f"{slug(name)}.{key}" / RECORD
            raise NarithError(f"{path} is missing: no run has this recipe. {self.remedy}")
        return None

    def _obtain(
        self,
        keys: list[str],
        plans: Sequence[P],
        check: Callable[[Run, P], R],
        make: Callable[[dict[str, P], Path, Settings], None],
    ) -> list[R]:
        by_key = dict(zip(keys, plans, strict=True))

        def find(key: str) -> R | None:
            return self._find(key, by_key[key].name, lambda run: check(run, by_key[key]))

        found = {key: run for key in by_key if (run := find(key))}
        if self.own and (missing := [key for key in by_key if key not in found]):
            with training.claimed(missing, self.own):
                # Another process may have trained some while this one waited.
                wanted = {key: by_key[key] for key in missing if not find(key)}
                make(wanted, self.own, self.settings)
            self.trained |= wanted.keys()
            for key in missing:
                if not (run := find(key)):
                    raise NarithError(
                        f"{by_key[key].name!r} behaves differently each time it is built."
                    )
                found[key] = run
        return [found[key] for key in keys]

    def runs(self, recipes: Sequence[Recipe]) -> list[RecipeRun]:
        keys = [identity.key(recipe) for recipe in recipes]
        return self._obtain(keys, recipes, RecipeRun.check, training.train)

    def studies(self, studies: Sequence[Study]) -> list[StudyRun]:
        return self._obtain([study.key for study in studies], studies, StudyRun.check, carry_out)

    def test(
        self, run: RecipeRun, task: SequenceTask, count: int, rows: int | None
    ) -> dict[str, NDArray[np.float64]]:
        """Recorded results are served only after their first sequences are evaluated afresh."""
        require_positive(count=count)
        key = identity.key(run.record["checksum"], task, count, rows)
        name = f"{run.folder.name}/test.{key}.safetensors"
        fresh = evaluation.measure(run, task, min(count, EXACT), rows)
        for path in (place / name for place in self._places):
            try:
                recorded = safetensors.numpy.load(path.read_bytes())
            except (FileNotFoundError, safetensors.SafetensorError):
                continue
            if recorded.keys() == fresh.keys() and all(
                np.allclose(recorded[m][:, :EXACT], fresh[m], 1e-3, 1e-6, equal_nan=True)
                for m in fresh
            ):
                break
        else:
            if not self.own:
                raise NarithError(f"{path} is missing, damaged or stale. {self.remedy}")
            path, recorded = self.own / name, evaluation.measure(run, task, count, rows)
            write(path, safetensors.numpy.save({m: _narrow(v) for m, v in recorded.items()}))
        self.used.add(path)
        return {metric: recorded[metric].astype(float) for metric in fresh}
