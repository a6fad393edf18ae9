"""The runs in format1/ were written by release 0.3.0, from the recipes and studies below."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from torch import nn

from narith import NAU, NMU, NTM, Recipe, Run, Study, benchmarks
from narith.runs.store import Store
from narith.tasks import Arithmetic, Copy, Function, Slices


class Mine(nn.Linear):
    def forward(self, x):
        return super().forward(x).clamp(max=99)


def square(number):
    return {"square": number**2, "both": np.array([number, -number])}


def stack():
    return nn.Sequential(nn.Linear(1, 2), NMU(2, 2), NAU(2, 1))


OURS = [
    Recipe("unit", lambda: NMU(2, 1), Arithmetic("*"), 20, seeds=2, checks=2),
    Recipe("grid", stack, Function(lambda x: x**2), 20, checks=2),
    Recipe(
        "ntm", partial(NTM, 9, 8, hidden=2, rows=4, width=2), Copy((1, 2)), 2, batch=2, checks=1
    ),
]
READERS = [
    Recipe("module", lambda: Mine(2, 1), Arithmetic("+"), 20, checks=2),
    Recipe("function", stack, Function(lambda x: x**3, random=True), 20, checks=2),
]
MINE = Study("study", square, [{"number": 3}])


@pytest.fixture
def store(tmp_path, in_process):
    return Store(None, shutil.copytree(Path(__file__).with_name("format1"), tmp_path / "runs"))


def contents(folders):
    return {file: file.read_bytes() for folder in folders for file in folder.iterdir()}


def test_every_run_opens_whole(store):
    runs = {run.record["name"]: run for run in map(Run.open, store.own.iterdir())}
    assert {run.record["format"] for run in runs.values()} == {1}
    assert runs["module"].weights["weight"].shape == (1, 1, 2)
    assert runs["module"].curves["validation"].min() == runs["module"].per_seed("score")[0]
    assert runs["study"].table.square.tolist() == [9]
    assert runs["study"]["both"].tolist() == [[3, -3]]
    assert [test["cost"].shape for test in runs["ntm"].tests.values()] == [(1, 4)]


def test_runs_of_our_own_parts_are_still_served(store):
    runs = store.runs(OURS)
    store.studies([benchmarks.solved("solved", [Slices("*")], 1, rows=16, rounds=2)])
    assert not store.trained
    x, y = OURS[1].task.held_out()["validation"][0]
    assert np.square(runs[1].predict(x) - y).mean() == pytest.approx(runs[1].per_seed("score")[0])


def test_the_others_train_once_more_and_stay_on_disk(store):
    folders = [*store.own.iterdir()]
    before = contents(folders)
    for _ in range(2):
        store.runs(READERS)
        store.studies([MINE])
    assert len(store.trained) == 3
    assert contents(folders) == before


def test_one_is_not_served_for_other_first_weights(store):
    def unit():
        return NMU(2, 1).apply(lambda unit: nn.init.constant_(unit.W, 0.5))

    store.runs([replace(OURS[0], model=unit)])
    assert len(store.trained) == 1
