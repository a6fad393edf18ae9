"""Find the run for a plan, or make it. A run is served only if all that decides it is the same."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from narith.errors import NarithError
from narith.files import RECORD, TENSORS, copy_run
from narith.identity import reads
from narith.recipe import Recipe
from narith.runs import scheduler
from narith.runs.plans import Plan, R
from narith.runs.record import Run, StudyRun, slug
from narith.runs.studies import Study, Trials
from narith.runs.training import RecipeRun, Training
from narith.settings import Settings


@contextmanager
def _claimed(keys: set[str], store: Path) -> Iterator[None]:
    """Hold the right to make these runs. Locks are taken in order, so no two callers deadlock."""
    with ExitStack() as stack:
        for key in sorted(keys):
            lock = FileLock(store / "unfinished" / f"{key}.lock")
            try:
                stack.enter_context(lock.acquire(timeout=0))
            except Timeout:
                print("Waiting for another process that is training this run.", file=sys.stderr)
                stack.enter_context(lock)
        yield


@dataclass
class Store:
    """Reads from `stored` and then from `own`, and writes only to `own`.

    With no `own`, whatever is missing or stale is an error that ends with `remedy`.
    """

    stored: Path | None
    own: Path | None
    remedy: str = ""
    settings: Settings = field(default_factory=Settings)
    used: set[Path] = field(default_factory=set)  # the files that were drawn from
    trained: list[Path] = field(default_factory=list)  # the folders of the runs that were made
    _records: dict[Path, dict[str, Any]] = field(default_factory=dict)

    @property
    def places(self) -> list[Path]:
        return [place for place in (self.stored, self.own) if place]

    def _under_its_key(self, plan: Plan[Any]) -> list[Path]:
        records = (sorted(place.glob(f"*.{plan.key}*/{RECORD}")) for place in self.places)
        return [record.parent for found in records for record in found]

    def _under_other_keys(self, plan: Plan[Any]) -> Iterator[Path]:
        for path in (path for place in self.places for path in sorted(place.glob(f"*/{RECORD}"))):
            with suppress(OSError, ValueError):  # damage to another run is no concern of this one
                record = self._records.get(path) or json.loads(path.read_bytes())
                self._records[path] = record
            # A project's own runs are filed under their keys, which hold on every processor.
            usable = path in self._records and (self.own or record.get("format") == 1)
            if usable and plan.is_equivalent(record, path.parent.name.rpartition(".")[2][:10]):
                yield path.parent

    def _if_current(self, folder: Path, plan: Plan[Any]) -> Run | None:
        try:
            run = Run.open(folder)
        except NarithError as error:
            raise NarithError(f"{error} Restore it, or delete its folder. {self.remedy}") from None
        trusted = not run.record.get("unknown") and reads.unchanged(run.record.get("files", {}))
        return run if trusted and plan.is_current(run) else None

    def _find(self, plan: Plan[Any]) -> Run | None:
        if plan.unknown:
            return None
        for folder in self._under_its_key(plan):
            if run := self._if_current(folder, plan):
                return run
        for folder in self._under_other_keys(plan):
            if run := self._if_current(folder, plan):
                if self.own and run.record["format"] > 1:
                    run.folder = copy_run(folder, self.own / f"{slug(plan.name)}.{plan.key}")
                return run
        return None

    def _why_not(self, plan: Plan[Any]) -> str:
        if plan.unknown:
            return f"{plan.name!r} uses {plan.unknown}, so no stored run can stand for it."
        if stale := self._under_its_key(plan):
            return f"{stale[0] / RECORD} is stale: narith, or a file that it read, has changed."
        path = self.places[0] / f"{slug(plan.name)}.{plan.key}" / RECORD
        return f"{path} is missing: no run has the code and settings of {plan.name!r}."

    def _make(self, plans: list[Plan[R]]) -> dict[Plan[R], Run]:
        if not self.own:
            raise NarithError(f"{self._why_not(plans[0])} {self.remedy}")
        with _claimed({plan.key for plan in plans}, self.own):
            # Another process may have made some while this one waited.
            runs = {plan: run for plan in plans if (run := self._find(plan))}
            wanted: list[Plan[Any]] = [plan for plan in plans if plan not in runs]
            made = scheduler.carry_out(wanted, self.own, self.settings)
        self.trained += made.values()
        return runs | {plan: Run.open(folder) for plan, folder in made.items()}

    def obtain(self, plans: Sequence[Plan[R]]) -> list[R]:
        first: dict[Any, Plan[R]] = {}  # of those that share a run
        leaders = [first.setdefault(p if p.unknown else p.key, p) for p in plans]
        runs = {plan: run for plan in first.values() if (run := self._find(plan))}
        if missing := [plan for plan in first.values() if plan not in runs]:
            runs |= self._make(missing)
        self.used |= {run.folder / name for run in runs.values() for name in (RECORD, TENSORS)}
        return [plan.result(runs[leader]) for plan, leader in zip(plans, leaders, strict=True)]

    def runs(self, recipes: Sequence[Recipe]) -> list[RecipeRun]:
        return self.obtain([Training(recipe) for recipe in recipes])

    def studies(self, studies: Sequence[Study]) -> list[StudyRun]:
        return self.obtain([Trials(study) for study in studies])
