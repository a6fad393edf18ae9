"""A claim is judged only under the parameters that its rule assumes."""

import pytest

from narith import Lab
from narith.errors import NarithError
from narith.lab.outputs import read_claims

DEFAULTS = dict(budget="full", retrain=False, out="out", seeds=25, steps=100, lengths=[1, 2])


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    """Writes a notebook with some defaults edited, and returns the values that it declares."""
    for folder in "notebooks", "figures":
        (tmp_path / folder).mkdir()
    (tmp_path / "notebooks/jupytext.toml").touch()
    monkeypatch.chdir(tmp_path)

    def write(**edits):
        lines = [f"{name} = {value!r}\n" for name, value in (DEFAULTS | edits).items()]
        (tmp_path / "notebooks/50_mine.py").write_text(
            "".join(['# %% tags=["parameters"]\n', *lines])
        )
        return DEFAULTS | edits

    return write


def judged(lab):
    lab.claim(
        "O1", "In 24 of 25", True, first_rule=False, ours="a *b*", recipe="ours", runs=["r.1"]
    )
    lab.finish()
    (row,) = read_claims(lab.outputs.folder / "claims.csv").itertuples()
    return row.first_rule, row.verdict


@pytest.mark.parametrize(
    "change", [dict(seeds=3), dict(steps=99), dict(steps=101), dict(lengths=[1])]
)
def test_a_passed_parameter_is_caught_with_nothing_to_remember(notebook, change, capsys):
    assert judged(Lab("50_mine", notebook() | change)) == ("", "not tested")
    (name,) = change
    assert f"the rules assume {name} = {DEFAULTS[name]}" in capsys.readouterr().out


@pytest.mark.parametrize("change", [{}, dict(seeds=26), dict(lengths=[7]), dict(retrain=True)])
def test_more_seeds_and_free_parameters_still_get_a_verdict(notebook, change):
    lab = Lab("50_mine", notebook() | change)
    lab.assume(lengths=...)
    assert judged(lab) == ("fails", "holds")


def test_an_edited_default_is_caught(notebook):
    lab = Lab("50_mine", notebook(seeds=3))
    lab.assume(seeds=25)
    assert judged(lab) == ("", "not tested")


@pytest.mark.parametrize(("before", "after"), [(3, 25), (25, 3)])
def test_a_parameter_that_changes_after_the_start_is_caught(notebook, before, after):
    namespace = notebook() | dict(seeds=before)
    lab = Lab("50_mine", namespace)
    namespace["seeds"] = after
    assert judged(lab) == ("", "not tested")


def test_a_misspelt_assumption_is_refused(notebook):
    with pytest.raises(NarithError, match="seeds"):
        Lab("50_mine", notebook()).assume(seed=25)


def test_the_page_of_claims_links_to_runs_and_holds_no_stray_markup(notebook):
    judged(lab := Lab("50_mine", notebook()))
    page = (lab.outputs.folder / "claims.md").read_text()
    assert "- [r.1](../../notebooks/runs/r.1/run.json)" in page
    assert r"a \*b\*" in page
