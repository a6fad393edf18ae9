"""Break each method in a copy of the package, and `narith verify` calls its stored runs stale."""

import shutil
from pathlib import Path

import pytest

import narith
from narith import cli

BREAKS = {
    "the loop keeps no update": (
        "extrapolation",
        "engine/stacked.py",
        "self.state = State.of(flat)",
        "self.state = State.of([before.theta, *flat[1:]])",
    ),
    "one seed takes no step": (
        "extrapolation",
        "engine/plain.py",
        "0 if self.update(lr) else",
        "0 if self.update(0) else",
    ),
    "solve stops after one round": (
        "discover_polynomial",
        "discovery/solving.py",
        "batch * rounds + 1",
        "batch + 1",
    ),
    "the search never grows a formula": (
        "simple_functions",
        "discovery/search.py",
        "range(MOST_STEPS)",
        "range(0)",
    ),
    "MNIST skips its main training": (
        "mnist_separation",
        "experiments/digits/learning.py",
        "    train(*starts[0], setup, digits, rng, half)\n",
        "",
    ),
}


@pytest.mark.parametrize(("notebook", "module", "old", "new"), BREAKS.values(), ids=BREAKS)
def test_a_broken_method_is_caught(tmp_path, monkeypatch, capsys, notebook, module, old, new):
    package = shutil.copytree(Path(narith.__file__).parent, tmp_path / "narith")
    source = (package / module).read_text("utf-8")
    assert source.count(old) == 1
    (package / module).write_text(source.replace(old, new), "utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.chdir(Path(__file__).parents[2])
    assert cli.main(["verify", notebook]) == 1
    assert "run.json is stale" in capsys.readouterr().err
