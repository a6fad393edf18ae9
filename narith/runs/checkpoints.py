"""A job's progress on disk, so that training carries on after it is stopped."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch

from narith.engine.jobs import Progress
from narith.files import write
from narith.runs.identity import agree

SCALARS = ("step", "seconds", "compile_seconds", "done")


def save(path: Path, progress: Progress, probe: dict[str, Any]) -> None:
    tensors = {f"state/{i}": tensor for i, tensor in enumerate(progress.state)}
    for group in ("kept", "curves"):
        tensors |= {f"{group}/{name}": t for name, t in getattr(progress, group).items()}
    notes = {name: getattr(progress, name) for name in SCALARS} | {"probe": probe}
    write(path, safetensors.torch.save(tensors, {"progress": json.dumps(notes)}))


def load(path: Path, probe: dict[str, Any]) -> Progress:
    """Where the job had got to; the start, if that is unknown or the code has since changed."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            notes = json.loads(file.metadata()["progress"])
        tensors = safetensors.torch.load(path.read_bytes())
    except (FileNotFoundError, safetensors.SafetensorError):
        return Progress()
    if not agree(notes.pop("probe"), probe):
        return Progress()
    progress = Progress(**notes)
    for label in sorted(tensors):
        group, _, name = label.partition("/")
        if group == "state":
            progress.state.append(tensors[label])
        else:
            getattr(progress, group)[name] = tensors[label]
    return progress
