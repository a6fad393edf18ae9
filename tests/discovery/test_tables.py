import json

import pytest
import sympy

from narith import cli
from narith.discovery import tables

ROWS = [
    (m / 2, v, m * v * v / 4)
    for m, v in zip(range(1, 13), [3, 1, 4, 9, 5, 2, 6, 8, 7, 11, 10, 12], strict=True)
]
CLEAN = "masse é,v,E\n" + "".join(f"{m},{v},{E}\n" for m, v, E in ROWS)


@pytest.fixture
def discover(tmp_path, capsys):
    def run(text, *args, target="E"):
        (tmp_path / "t.csv").write_text(text, "utf-8")
        code = cli.main(["discover", str(tmp_path / "t.csv"), "--target", target, *args])
        out, err = capsys.readouterr()
        return err if code else out

    return run


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.replace(",", ";").encode(),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", " , ").encode(),
        CLEAN.replace("\n", "\n\n").encode(),
        (CLEAN + ",,\n").encode(),
        (CLEAN + ",".join(str(sum(column)) for column in zip(*ROWS, strict=True))).encode(),
        ("Energies, measured in 2024\n\n" + CLEAN).encode(),
        ("Energies,,\n" + CLEAN).encode(),
    ],
)
def test_a_file_as_people_save_it(tmp_path, data):
    (tmp_path / "t.csv").write_bytes(data)
    table = tables.choose(tables.read(tmp_path / "t.csv", "E"), "E")
    assert list(table.X) == ["masse é", "v"]
    assert table.X.assign(E=table.y).to_numpy().tolist() == [list(row) for row in ROWS]


@pytest.mark.parametrize("names", [("I", "N"), ("gamma", "exec"), ("mass (kg) %", "lambda")])
def test_names_are_only_names(discover, names):
    found = json.loads(discover(CLEAN.replace("masse é,v", ",".join(names)), "--json"))
    m, v = map(sympy.Symbol, names)
    assert sympy.sympify(found["formula"]) == m * v**2 / 2


def test_what_is_left_out_is_reported(discover):
    lines = [f"{line},{'note' if i else 'who'}" for i, line in enumerate(CLEAN.splitlines())]
    out = discover("\n".join([*lines, "1,,3,x", "1,2,n/a,x"]))
    assert "E = [masse é]*v**2/2" in out
    assert "Columns left out, no numbers: who" in out
    assert "no number for v: line 14" in out
    assert "no number for E: line 15" in out


def test_a_constant_target(discover):
    assert discover("x,E\n" + "".join(f"{i},2.5\n" for i in range(9))).startswith(
        "E = 5/2\nThe target is constant."
    )


@pytest.mark.parametrize(
    ("text", "target", "message"),
    [
        ("", "E", "is empty"),
        ("x,E\n", "E", "no rows"),
        ("x,E\n1,2\n2,4\n", "E", "needs 5 whole rows, and there are 2"),
        (CLEAN, "masse e", "Did you mean masse é?"),
        (CLEAN.replace(",", ";").replace(".", ","), "E", "decimal comma"),
        (CLEAN + '1,2,"1,234"\n', "E", "'1,234' on line 14"),
        (CLEAN + "1,2,1,234\n", "E", "Line 14 has 4 cells"),
        (CLEAN.replace("v,", "E,"), "E", "more than one column named 'E'"),
        (";a;b;c\nv;1;2;3\nE;1;4;9\n", "E", "Transpose"),
    ],
)
def test_a_refusal_names_its_cause(discover, text, target, message):
    assert message in discover(text, target=target)
