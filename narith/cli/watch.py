"""Runs in a build's kernel before the first cell, and lists the reader's files that it opens."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from narith.files import Project
from narith.settings import Settings

LIST = "data-files"
# Libraries open fonts, caches and settings anywhere, so outside the project a suffix must tell.
DATA = {".csv", ".tsv", ".tab", ".txt", ".dat", ".data", ".xls", ".xlsx", ".ods", ".parquet"}
DATA |= {".feather", ".json", ".jsonl", ".npy", ".npz", ".mat", ".pkl", ".pt", ".png", ".jpg"}
SOURCE = {".py", ".pyc", ".ipynb", ".md", ".toml"}
LIBRARIES = re.compile(
    r"(site|dist)-packages|\.(dist|egg)-info|__pycache__|fontlist-|torchinductor"
)


def start(notebooks: str) -> None:
    """Move to the notebooks' folder, and keep the list in the folder that the kernel began in."""
    listing, project = Path(LIST).resolve(), Project(Path(notebooks).resolve().parent)
    folders = [project.runs, project.figures, project.tables, Path(__file__).parents[1]]
    folders += map(Path, [Settings.from_environment().out, sys.prefix, sys.base_prefix])
    ours = [folder.resolve() for folder in folders]
    made = set()

    def is_data(path: Path) -> bool:
        if path in made or any(map(path.is_relative_to, ours)):
            return False
        if path.suffix in SOURCE or LIBRARIES.search(str(path)):
            return False
        return path.is_relative_to(project.root) or not DATA.isdisjoint(
            suffix.lower() for suffix in path.suffixes
        )

    def note(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "open" or isinstance(arguments[0], int):
            return
        name, _, flags = arguments
        path = Path(os.path.realpath(os.fsdecode(name)))
        if flags & os.O_CREAT:
            made.add(path)
        elif is_data(path) and path.is_file():
            with listing.open("a", encoding="utf-8") as file:
                print(path, file=file)

    listing.touch()
    os.chdir(notebooks)
    sys.addaudithook(note)
