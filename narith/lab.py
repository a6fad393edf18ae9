"""A notebook's one handle on runs, figures, tables and claims."""

import functools
import inspect
import io
import os
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from IPython.core.getipython import get_ipython
from IPython.display import Image, display
from matplotlib.figure import Figure
from numpy.typing import NDArray

from narith import parameters
from narith.errors import NarithError
from narith.files import Project, write
from narith.pools import Cores
from narith.recipe import Recipe
from narith.report import STYLE, Claim, Report, as_text, read_claims
from narith.runs import RecipeRun
from narith.store import P, R, Store
from narith.studies import Study, StudyRun
from narith.tasks import SequenceTask

T = TypeVar("T")
SOURCES = {"T": "Shuhailo 2021", "N": "Graves et al. 2014"}


def show_source(*things: Any) -> None:
    """Display the real source of functions or classes, so that the page cannot drift from it."""
    code = "\n\n".join(textwrap.dedent(inspect.getsource(thing)) for thing in things)
    display({"text/markdown": f"```python\n{code}```"}, raw=True)


def show(frame: pd.DataFrame) -> None:
    """Display a table without saving it."""
    text = as_text(frame)
    with pd.option_context("display.max_colwidth", None):
        shown = {
            "text/html": text.to_html(index=False, border=0),
            "text/plain": text.to_csv(index=False),
        }
    display(shown, raw=True)


def sliders(draw: Callable[..., Figure], **ranges: tuple[float, float, float]) -> None:
    """Redraw as sliders move. A headless build gets none, since GitHub cannot show them."""
    request = getattr(get_ipython(), "kernel", None)
    if not (request and request.get_parent()["content"].get("allow_stdin")):
        print("Run this cell in JupyterLab for sliders.")
        return
    from ipywidgets import interact

    @functools.wraps(draw)
    def redraw(**values: float) -> None:
        figure = draw(**values)
        plt.close(figure)
        figure.savefig(png := io.BytesIO(), format="png")
        display(Image(png.getvalue()))

    interact(redraw, **ranges)


class Lab:
    """Made from a notebook's name and its `globals()`, which hold budget, retrain and out.

    `narith reproduce` and `verify` steer it by environment, so that no path or mode is ever
    injected into a committed notebook: NARITH_OUT and NARITH_RUNS say where to write, NARITH_JOBS,
    NARITH_SCHEDULER and NARITH_DEVICE where to train, NARITH_SEED what to add to each seed,
    NARITH_SOURCE the script's digest, and NARITH_STORED_ONLY makes a missing run an error.
    """

    def __init__(self, name: str, namespace: dict[str, Any]) -> None:
        found = Project.around(Path.cwd())
        self.name, self.project = name, found or Project.installed()
        self.script = self.project.notebooks / f"{name}.py"
        if self.script.exists():
            parameters.check_namespace(self.script, namespace)
        self.quick = namespace.get("budget") == "quick"
        root, environment = found.root if found else Path.cwd(), os.environ
        self.root = root
        self.out = root / environment.get("NARITH_OUT", namespace.get("out", "out"))
        own = root / environment.get("NARITH_RUNS", "out/runs")
        self.store = Store(
            stored=None if namespace.get("retrain") else self.project.runs,
            own=None if environment.get("NARITH_STORED_ONLY") else own,
            remedy=f"To train it, run: narith reproduce {name} --publish",
            cores=Cores(
                int(environment.get("NARITH_JOBS", 0)) or Cores().count,
                environment.get("NARITH_SCHEDULER", ""),
                environment.get("NARITH_DEVICE", "cpu"),
            ),
        )
        self.shift = int(environment.get("NARITH_SEED", 0))
        self.report = Report(self.out / name)
        plt.style.use(STYLE)
        torch.set_num_threads(1)  # as fast at these sizes, and sums then add up in one order

    def budget(self, full: T, quick: T) -> T:
        return quick if self.quick else full

    def train(self, recipes: Iterable[Recipe], prefix: str = "") -> dict[str, RecipeRun]:
        """Each recipe's run, by its name less `prefix`: a stored one if current, or a new one."""
        recipes = [
            replace(r, first_seed=r.first_seed + self.shift * r.task.variants) for r in recipes
        ]
        return self._obtain(self.store.runs, recipes, prefix, "with weights evaluated afresh")

    def study(self, studies: Iterable[Study], prefix: str = "") -> dict[str, StudyRun]:
        """The same for studies. A case's `seed`, if it has one, moves with `--seed`."""

        def shifted(case: Mapping[str, Any]) -> Mapping[str, Any]:
            return {**case, "seed": case["seed"] + self.shift} if "seed" in case else case

        studies = [replace(study, cases=[*map(shifted, study.cases)]) for study in studies]
        return self._obtain(self.store.studies, studies, prefix, "with results loaded")

    def _obtain(
        self, obtain: Callable[[list[P]], list[R]], plans: list[P], prefix: str, how_stored: str
    ) -> dict[str, R]:
        labels = [plan.name.removeprefix(prefix).strip() for plan in plans]
        if len(set(labels)) < len(labels):
            raise NarithError(f"Each recipe needs a name of its own, unlike: {', '.join(labels)}.")
        before = len(self.store.trained)
        runs = obtain(plans)
        trained = len(self.store.trained) - before
        stored = sum(run.folder.parent == self.store.stored for run in runs)
        own = len({run.folder for run in runs if run.folder.parent != self.store.stored})
        counts = {
            "trained now": trained,
            "trained earlier on this machine": own - trained,
            f"stored, {how_stored}": stored,
        }
        how = "; ".join(f"{count} {label}" for label, count in counts.items() if count)
        print(f"Runs: {how}. Training took {sum(r.seconds for r in runs) / 60:.1f} core-minutes.")
        return dict(zip(labels, runs, strict=True))

    def test(
        self, run: RecipeRun, task: SequenceTask, count: int = 1000, rows: int | None = None
    ) -> dict[str, NDArray[np.float64]]:
        """Each measure, as (seeds, count), on fresh sequences of `task`. It never retrains."""
        return self.store.test(run, task, self.budget(count, min(count, 27)), rows)

    def figure(self, name: str, figure: Figure) -> None:
        display(Image(self.report.figure(name, figure)))

    def animation(self, name: str, figure: Figure, draw: Callable[[int], Any], frames: int) -> None:
        """A GIF, for which `draw(t)` updates the figure. Its CSV holds the last frame."""
        display(Image(self.report.animation(name, figure, draw, frames), format="gif"))

    def table(self, name: str, frame: pd.DataFrame) -> None:
        show(self.report.table(name, frame))

    def claim(
        self,
        id: str,
        claim: str,
        verdict: bool | np.bool_ | str,
        *,
        ours: str,
        recipe: str,
        published: str = "unavailable",
        source: str = "narith",
    ) -> None:
        """Record a verdict: True holds, False fails, or one in words. A quick run judges none."""
        if not isinstance(verdict, str):
            verdict = "holds" if verdict else "fails"
        source, verdict = SOURCES.get(id[0], source), self.budget(verdict, "not tested")
        row = Claim(id, self.name, source, claim, recipe, published, ours, verdict)
        self.report.claims[id, claim, recipe] = row

    def scorecard(self) -> pd.DataFrame:
        """Gather every notebook's claims into claims.csv: from this build, or else as committed."""
        places = [self.project.figures, *([self.out] if "NARITH_OUT" in os.environ else [])]
        files: Mapping[str, Path] = {
            p.parent.name: p for place in places for p in place.glob("*/claims.csv")
        }
        claims = pd.concat([read_claims(files[name]) for name in sorted(files)], ignore_index=True)
        write(self.out / "claims.csv", claims.to_csv(index=False, lineterminator="\n").encode())
        return claims

    def finish(self) -> None:
        """A notebook's last call: write the manifest and show the verdicts."""
        runs = sorted(f"{path.parent.name}/{path.name}" for path in self.store.used)
        source = os.environ.get("NARITH_SOURCE", "")
        if not source and self.script.exists():
            from narith import pairs  # jupytext takes a second to import

            source = pairs.inputs(pairs.load(self.script))
        claims = self.report.finish(runs, source)
        if len(claims):
            show(claims.drop(columns=["notebook", "source"]))
