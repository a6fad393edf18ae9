"""How `make` sets an environment up, with stand-ins for the programs that it calls."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.fixture
def make(tmp_path, monkeypatch):
    (folder := tmp_path / "a clone").mkdir()
    for name in "Makefile", "pyproject.toml", "environment.yml", "constraints.txt":
        shutil.copy(ROOT / name, folder)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    for inherited in "MAKEFLAGS", "CONDA", "PYTHON":
        monkeypatch.delenv(inherited, raising=False)
    return lambda *args: subprocess.run(["make", "setup", *args], capture_output=True, text=True)


def program(name, text):
    Path(name).write_text(f"#!/bin/sh\n{text}\n")
    Path(name).chmod(0o755)
    return Path(name).resolve()


def test_a_conda_variable_that_is_a_folder_is_not_run(make, tmp_path, monkeypatch):
    program("micromamba", "mkdir -p .conda")
    monkeypatch.setenv("CONDA", str(tmp_path))
    assert "pip install -c constraints.txt" in make("--dry-run", "CONDA=").stdout
    assert make().returncode == 0
    assert Path(".conda/.ready").exists()


def test_an_old_python_is_refused_before_it_makes_an_environment(make):
    pretend = "import sys; sys.version_info = (3, 9, 0)"
    old = program("old python", f'exec "{sys.executable}" -c "{pretend}; $2"')
    result = make("CONDA=", f"PYTHON={old}")
    assert result.returncode
    assert "needs Python 3.11 or later, not 3.9" in result.stderr
    assert not Path(".venv").exists()


def test_git_checks_text_out_unchanged_whatever_autocrlf_says(tmp_path):
    def git(*args):
        subprocess.run(["git", "-C", tmp_path, "-c", "core.autocrlf=true", *args], check=True)

    shutil.copy(ROOT / ".gitattributes", tmp_path)
    for name in "Makefile", "table.csv":
        (tmp_path / name).write_bytes(b"a\nb\n")
    git("init", "--quiet")
    git("add", ".")
    git("checkout-index", "--all", "--prefix=clone/")
    for name in "Makefile", "table.csv":
        assert (tmp_path / "clone" / name).read_bytes() == b"a\nb\n"
