"""How a reader's script differs from the one that was published, known without git."""

from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from narith.files import digest
from narith.lab import parameters

MOST_QUOTED = 8


def _code(script: Path) -> list[tuple[int, str]]:
    lines = enumerate(script.read_text("utf-8").splitlines(), 1)
    return [(n, line.rstrip()) for n, line in lines if line.strip()[:1] not in ("", "#")]


def _digests(script: Path) -> list[str]:
    return [digest(line.encode())[:4] for _, line in _code(script)]


def record(script: Path) -> dict[str, str]:
    """What a manifest keeps of its script: the parameters, and a digest of each line of code."""
    if not script.exists():
        return {}
    return {"parameters": parameters.saved_cell(script), "lines": " ".join(_digests(script))}


def changed_parameters(script: Path, manifest: dict[str, Any]) -> list[str]:
    before = parameters.published(manifest)
    return [
        f"{name} is {now.value!r}, and was published as {before[name].value!r}"
        for name, now in parameters.declared(script).items()
        if name in before and now.value != before[name].value
    ]


def changed_lines(script: Path, manifest: dict[str, Any]) -> list[str]:
    if "lines" not in manifest or not script.exists():
        return []
    code, found = _code(script), []
    matcher = SequenceMatcher(None, manifest["lines"].split(), _digests(script), autojunk=False)
    for change, _, _, start, end in matcher.get_opcodes():
        if change == "delete":
            found += [f"code removed after line {n}: {line}" for n, line in code[:start][-1:]]
        elif change != "equal":
            found += [f"line {n}: {line}" for n, line in code[start:end]]
    return found


def remedy(script: Path, manifest: dict[str, Any]) -> str:
    """What to do about a run or a test that is not stored."""
    command = f"narith reproduce {script.stem} --out out"
    if not (edits := changed_lines(script, manifest)):
        return f"To compute it in out/, run: {command}\nTo commit it too, add --publish."
    if len(edits) > MOST_QUOTED:
        edits[MOST_QUOTED:] = [f"and {len(edits) - MOST_QUOTED} more"]
    return "\n".join(
        [
            f"{script.name} has been edited since its results were stored:",
            *(f"    {edit}" for edit in edits),
            f"To compute what the edit needs in out/, leaving figures/ as it is: {command}",
            "To undo the edit, change those lines back. In a clone, this discards all your edits"
            f" to the notebook: git restore notebooks/{script.name} notebooks/{script.stem}.ipynb",
        ]
    )
