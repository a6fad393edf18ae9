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
        CLEAN.replace(",", ";").replace(".", ",").encode(),
        CLEAN.replace("masse é", '"masse é"').replace(",", "   ").encode(),
        ("# " + CLEAN).encode(),
        CLEAN.replace("\n", ",fine; checked\n").encode(),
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


def table_of(tmp_path, text, **options):
    (tmp_path / "t.csv").write_text(text, "utf-8")
    return tables.choose(tables.read(tmp_path / "t.csv", "y"), "y", **options)


def test_short_utf8_and_many_leading_zeros_are_read_right(tmp_path):
    table = table_of(tmp_path, "Δx,y\n2,0.00000000000000000000091\n5,1\n")
    assert (list(table.X), table.y.iloc[0]) == (["Δx"], 9.1e-22)


@pytest.mark.parametrize(
    ("name", "values", "why"),
    [
        ("sample", [1, 2, 3, 4], "row numbers"),
        ("ID", [11, 12, 15, 19], "row numbers"),
        ("n", [1, 2, 3, 4], None),
        ("dose (mg)", [1, 2, 3, 4], None),
        *[(name, [3, 1, 2, 2], "measurement errors") for name in ("yerr", "sigma_y", "x SD", "dy")],
        ("sigma", [3, 1, 2, 2], None),
        ("dy", [3, -1, 2, 2], None),
    ],
)
def test_row_numbers_and_errors_are_inputs_only_if_named(tmp_path, name, values, why):
    text = f"{name},x,y\n" + "".join(f"{v},{i * i},{7 - i}\n" for i, v in enumerate(values))
    assert table_of(tmp_path, text).columns_left_out.get(name) == why
    assert list(table_of(tmp_path, text, inputs=[name, "x"]).X) == [name, "x"]


def test_a_counter_that_is_the_only_input_is_kept(tmp_path):
    assert list(table_of(tmp_path, "step,y\n1,3\n2,5\n3,9\n").X) == ["step"]


def test_error_bars_a_seed_and_a_picture(discover, tmp_path):
    # Half of the rows are far off, and say so.
    lines = [f"{x},{3 * x + (x % 2) * x * x},{1e-3 + (x % 2) * x * x}\n" for x in range(1, 21)]
    options = ["--sigma", "bar", "--seed", "3", "--plot", str(tmp_path / "E.svg")]
    assert discover("x,E,bar\n" + "".join(lines), *options).startswith("E = 3*x\n")
    assert "residual" in (tmp_path / "E.svg").read_text()
    assert "on line 2" in discover("x,E,bar\n9,1,0\n" + "".join(lines), *options)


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
        ("x;E\n1;1,234\n2;2,468\n", "E", "decimal comma"),
        ("x;E\n1.5;0,25\n2.5;0,5\n", "E", "decimal comma"),
        ("Energies, in May\n" + CLEAN, "e", "Choose from: masse é, v, E."),
        ("PK\3\4\0\0", "E", "is not text"),
        (CLEAN + '1,2,"1,234"\n', "E", "'1,234' on line 14"),
        (CLEAN + "1,2,1,234\n", "E", "Line 14 has 4 cells"),
        (CLEAN.replace("v,", "E,"), "E", "more than one column named 'E'"),
        (";a;b;c\nv;1;2;3\nE;1;4;9\n", "E", "Transpose"),
    ],
)
def test_a_refusal_names_its_cause(discover, text, target, message):
    assert message in discover(text, target=target)
