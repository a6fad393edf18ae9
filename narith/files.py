"""Where a project keeps things, and how files are replaced without ever being half written."""

import hashlib
import json
import os
import shutil
import uuid
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from narith.errors import NarithError, require_choice

SCORECARD = "00_start_here"
RECORD, TENSORS = "run.json", "tensors.safetensors"  # a folder without the first holds no run
TEXT = {".csv", ".tex", ".md", ".json", ".ipynb", ".py", ".mplstyle"}


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def to_json(value: Any) -> bytes:
    return json.dumps(value, indent=1, sort_keys=True, allow_nan=False).encode() + b"\n"


def read(path: Path) -> bytes | None:
    """A file's content, if it exists, without the carriage returns that git may add to text."""
    if not path.is_file():
        return None
    data = path.read_bytes()
    return data.replace(b"\r\n", b"\n") if path.suffix in TEXT else data


def write(path: Path, data: bytes) -> bool:
    """Replace the file by atomic rename if its content differs. Says whether it did."""
    if read(path) == data:
        return False
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with draft.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    return True


def free_folder(wanted: Path, record: bytes | None = None) -> Path:
    """`wanted` or, if another run than `record` is there, the same name with a number."""
    names = (wanted.name + (f"-{n}" if n > 1 else "") for n in count(1))
    return next(f for f in map(wanted.with_name, names) if read(f / RECORD) in (None, record))


def copy_run(source: Path, wanted: Path) -> Path:
    """Copy a run with its tests, beside any other that has its name. Returns the new folder."""
    folder = free_folder(wanted, read(source / RECORD))
    for file in sorted(source.iterdir(), key=lambda file: file.name == RECORD):
        write(folder / file.name, read(file) or b"")
    return folder


def move_run(source: Path, store: Path) -> None:
    copy_run(source, store / source.name)
    shutil.rmtree(source)


@dataclass(frozen=True)
class Project:
    """A checkout, or a working copy made by `narith init`."""

    root: Path

    @classmethod
    def around(cls, folder: Path) -> "Project | None":
        marked = (p for p in [folder, *folder.parents] if (p / "notebooks/jupytext.toml").is_file())
        return next(map(cls, marked), None)

    @classmethod
    def current(cls) -> "Project":
        if project := cls.around(Path.cwd()):
            return project
        raise NarithError("There are no notebooks here. Make a working copy: narith init DIR")

    @classmethod
    def installed(cls) -> "Project":
        """The copy inside a wheel or, for an editable install, the checkout."""
        package = Path(__file__).parent
        return cls(package / "companion" if (package / "companion").is_dir() else package.parent)

    @property
    def notebooks(self) -> Path:
        return self.root / "notebooks"

    @property
    def runs(self) -> Path:
        return self.notebooks / "runs"

    @property
    def tables(self) -> Path:
        return self.notebooks / "tables"

    @property
    def figures(self) -> Path:
        return self.root / "figures"

    def choose(self, wanted: list[str]) -> list[str]:
        """Full names, from names with or without their number; all of them, if none is given."""
        names = sorted(
            {
                p.stem
                for kind in ("py", "ipynb")
                for p in self.notebooks.glob(f"[0-9][0-9]_*.{kind}")
            }
        )
        short, numbered = {name[3:]: name for name in names}, {name[:2]: name for name in names}
        stems = [numbered.get(name, Path(name).stem) for name in wanted]
        for stem in stems:
            if stem not in names:
                require_choice("notebook", stem, names if stem[:1].isdigit() else short)
        return sorted({short.get(stem, stem) for stem in stems}) or names


def read_manifest(folder: Path) -> dict[str, Any]:
    """What a notebook last wrote to its folder of figures; nothing, if that is not known."""
    try:
        manifest: dict[str, Any] = json.loads((folder / "manifest.json").read_bytes())
    except (FileNotFoundError, ValueError):
        manifest = {}
    return {"files": {}, "looks": {}, "runs": []} | manifest
