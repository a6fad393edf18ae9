"""Find the run for a recipe, or train it; find a test's results, or compute them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from narith import evaluation, identity, training
from narith.errors import NarithError, require_positive
from narith.files import write
from narith.recipe import Recipe
from narith.runs import RECORD, TENSORS, RecipeRun, Run, StaleRunError, slug
from narith.tasks import SequenceTask


@dataclass
class Store:
    """Reads from `stored` and then from `own`, and writes only to `own`.

    With no `own`, whatever is missing or stale is an error that ends with `remedy`.
    """

    stored: Path | None
    own: Path | None
    remedy: str = ""
    cores: int | None = None
    used: set[Path] = field(default_factory=set)
    trained: set[str] = field(default_factory=set)

    @property
    def _places(self) -> list[Path]:
        return [place for place in (self.stored, self.own) if place]

    def _find(self, key: str, recipe: Recipe) -> RecipeRun | None:
        for place in self._places:
            for record in sorted(place.glob(f"*.{key}/{RECORD}")):
                try:
                    run = RecipeRun.check(Run.open(record.parent), recipe)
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
            path = self._places[0] / f"{slug(recipe.name)}.{key}" / RECORD
            raise NarithError(f"{path} is missing: no run has this recipe. {self.remedy}")
        return None

    def runs(self, recipes: Sequence[Recipe]) -> list[RecipeRun]:
        keys = [identity.key(recipe) for recipe in recipes]
        by_key = dict(zip(keys, recipes, strict=True))
        found = {key: run for key in by_key if (run := self._find(key, by_key[key]))}
        if self.own and (missing := [key for key in by_key if key not in found]):
            with training.claimed(missing, self.own):
                # Another process may have trained some while this one waited.
                wanted = {key: by_key[key] for key in missing if not self._find(key, by_key[key])}
                training.train(wanted, self.own, self.cores)
            self.trained |= wanted.keys()
            for key in missing:
                if not (run := self._find(key, by_key[key])):
                    raise NarithError(
                        f"{by_key[key].name!r} behaves differently each time it is built."
                    )
                found[key] = run
        return [found[key] for key in keys]

    def test(
        self, run: RecipeRun, task: SequenceTask, count: int, rows: int | None
    ) -> dict[str, NDArray[np.float64]]:
        """Recorded results are served only after their first sequences are evaluated afresh."""
        require_positive(count=count)
        key = identity.key(run.record["checksum"], task, count, rows)
        name = f"{run.folder.name}/test.{key}.safetensors"
        fresh = evaluation.measure(run, task, min(count, evaluation.EXACT), rows)
        for path in (place / name for place in self._places):
            try:
                recorded = safetensors.numpy.load(path.read_bytes())
            except (FileNotFoundError, safetensors.SafetensorError):
                continue
            if recorded.keys() == fresh.keys() and all(
                np.allclose(
                    recorded[m][:, : evaluation.EXACT], fresh[m], 1e-3, 1e-6, equal_nan=True
                )
                for m in fresh
            ):
                break
        else:
            if not self.own:
                raise NarithError(f"{path} is missing, damaged or stale. {self.remedy}")
            path, recorded = self.own / name, evaluation.measure(run, task, count, rows)
            write(path, safetensors.numpy.save(recorded))
        self.used.add(path)
        return {metric: recorded[metric].astype(float) for metric in fresh}
