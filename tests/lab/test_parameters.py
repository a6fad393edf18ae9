"""The parameters cell, as it is saved and as a kernel has it."""

import pytest

from narith.errors import NarithError
from narith.lab import edits, parameters

STANDARD = 'budget = "full"  # full | quick: how long\nretrain = False\nout = "out"\n'
PUBLISHED = STANDARD + "seeds = 3  # 1 to 9\nsizes = [1, 2]  # 1 to 50: of each\n"


@pytest.fixture
def script(tmp_path):
    def save(cell, rest=""):
        path = tmp_path / "50_tiny.py"
        path.write_text(f'# %% tags=["parameters"]\n{cell}\n# %%\n{rest}')
        return path

    return save


def kernel(*cells):
    namespace = {"In": ["", *cells]}
    for cell in cells:
        exec(cell, namespace)
    return namespace


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("[\n    1,  # one\n    2,\n]", [1, 2]),
        ("[]", []),
        ("None", None),
        ("(1, 'a')", (1, "a")),
        ("{'a': [1.5], 2: None}", {"a": [1.5], 2: None}),
        ("'run  # 2 = b'", "run  # 2 = b"),
        ("-1e-3", -0.001),
    ],
)
def test_any_literal_is_a_parameter(script, text, value):
    cell = f"{STANDARD}mine = {text}  # a remark\n"
    assert parameters.declared(script(cell))["mine"] == parameters.Parameter(
        "mine", value, "a remark"
    )
    parameters.check_namespace(script(cell), kernel(cell), {})


@pytest.mark.parametrize(
    ("literal", "text", "value"),
    [
        ("[]", "a,b c", ["a", "b c"]),
        ("[]", "[]", []),
        ("['a']", "2020", ["2020"]),
        ("(1, 2)", "3,4", [3, 4]),
        ("[1.5]", "[1, 2e3]", [1, 2000.0]),
        ("None", "{'a': 1}", {"a": 1}),
        ("False", "true", True),
        ("''", "12", "12"),
    ],
)
def test_a_value_from_the_command_line(literal, text, value):
    assert parameters.read(f"mine = {literal}")["mine"].parse(text) == value


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("= 3", "= 2.5", "seeds must be a whole number from 1 to 9, not 2.5"),
        ("= 3", "= 'many'", "seeds must be a whole number"),
        ("= 3", "= None", "seeds must be a whole number"),
        ("= 3", "= 5 * 2", "from 1 to 9, not 10"),
        ("[1, 2]", "[\n1,\n60,\n]", "from 1 to 50, not 60"),
        ("[1, 2]", "7", "sizes must be a list"),
        ("False", "'no'", "retrain must be True or False"),
        ('"full"', '"quik"', "Did you mean quick?"),
    ],
)
@pytest.mark.parametrize("saved", [False, True])
def test_a_wrong_value_is_refused_until_it_is_corrected(script, old, new, message, saved):
    manifest, wrong = edits.record(script(PUBLISHED)), PUBLISHED.replace(old, new)
    path = script(wrong if saved else PUBLISHED)
    with pytest.raises(ValueError, match=message):
        parameters.check_namespace(path, kernel(wrong), manifest)
    parameters.check_namespace(path, kernel(wrong, PUBLISHED), manifest)


def test_a_kernel_is_judged_by_its_own_cell_whatever_is_saved(script):
    manifest, path = edits.record(script(PUBLISHED)), script("seeds = [")
    wider = PUBLISHED.replace("3  # 1 to 9", "[20, 30]  # 1 to 99")
    parameters.check_namespace(path, kernel(wider), manifest)
    with pytest.raises(NarithError, match=r"parameters cell.*seeds = \["):
        parameters.declared(path)


def test_edits_are_found_by_line_and_prose_is_no_edit(script):
    manifest = edits.record(script(PUBLISHED, "a = 1\nb = 2\nc = 3\nd = 4\n"))
    path = script(PUBLISHED, "# A remark.\n\na = 1\nc = 3\nd = 5\n")
    assert edits.changed_lines(path, manifest) == [
        "code removed after line 11: a = 1",
        "line 13: d = 5",
    ]
