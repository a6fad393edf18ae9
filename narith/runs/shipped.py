"""The trained NTMs that come with the package."""

from pathlib import Path

from narith.errors import require_choice
from narith.files import Project
from narith.models.counting import CountingNTM
from narith.models.ntm import NTM
from narith.runs.record import Run


def pretrained(task: str, model: str) -> NTM | CountingNTM:
    """The NTM that did best on validation, over all its runs and seeds, ready to evaluate.

    `task` is a name such as "copy", and `model` is "ntm-ff" or "ntm-lstm". For "repeat_copy"
    there is also "ntm-counter", which keeps count beyond the repeats of its training.
    """
    require_choice("model", model, ["ntm-ff", "ntm-lstm", "ntm-counter"])
    folders: dict[str, list[Path]] = {}
    for folder in sorted(Project.installed().runs.glob(f"*-{model}[-.]*")):
        folders.setdefault(folder.name.partition("-ntm-")[0].replace("-", "_"), []).append(folder)
    require_choice("task", task, folders)
    run = min(map(Run.open, folders[task]), key=lambda run: run.merit)
    settings = run.record["recipe"]["model"]
    kind = CountingNTM if model == "ntm-counter" else NTM
    ntm = kind(**{k: v for k, v in settings.items() if k not in ("class", "training_rows")})
    run.load_into(ntm, run.best)
    return ntm
