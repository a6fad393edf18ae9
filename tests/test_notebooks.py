"""After Run All, a reader may run any cell again and get the same result."""

import ast
import re
import symtable
from collections import Counter
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

from narith.files import Project, digest
from narith.lab import parameters, readback
from narith.lab.outputs import Claim, Outputs

PROJECT = Project(Path(__file__).parents[1])
SCRIPTS = [PROJECT.notebooks / f"{name}.py" for name in PROJECT.choose([])]
each_notebook = pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)


def code_cells(script):
    """Each cell by its first line, padded so that it keeps its line numbers."""
    text, cells = script.read_text("utf-8"), {}
    for cell in re.finditer(r"^# %%(?! \[markdown\]).*?(?=^# %%|\Z)", text, re.M | re.S):
        line = text.count("\n", 0, cell.start())
        cells[line + 1] = "\n" * line + cell[0]
    return cells


def globals_read(scope):
    names = {s.get_name() for s in scope.get_symbols() if s.is_referenced() and s.is_global()}
    return names.union(*map(globals_read, scope.get_children()))


def ambiguous_names(cells):
    """Names that several cells bind, though a function or yet another cell reads them."""
    bindings, shared = Counter(), set()
    for source in cells:
        scope = symtable.symtable(source, "cell", "exec")
        own = {s.get_name() for s in scope.get_symbols() if s.is_assigned() or s.is_imported()}
        bindings.update(own)
        shared |= globals_read(scope) - own
        for inner in scope.get_children():
            if inner.get_name() in own:  # a def or a class, which a later cell may call
                shared |= globals_read(inner)
    return sorted(name for name in shared if bindings[name] > 1)


def execute(source, script, namespace):
    """As Jupyter would, showing the value of a last expression."""
    tree = ast.parse(source)
    last = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, script, "exec"), namespace)
    if last:
        print(eval(compile(ast.Expression(last.value), script, "eval"), namespace))


@pytest.fixture
def changed_cells(monkeypatch, tmp_path, capsys):
    """Runs a script's cells, then each again from last to first, and names those that differ.

    Whatever would be saved is printed instead. A figure is its numbers: drawing is the slow part.
    """

    def save(self, name, figure, kinds, render):
        plt.close(figure)
        print(name, digest(readback.numbers(figure)))
        return b"\x89PNG"

    monkeypatch.setattr(Outputs, "_save", save)
    monkeypatch.setattr(Outputs, "_write", lambda self, name, data: print(name, digest(data)))
    monkeypatch.setattr(Claim, "__post_init__", lambda self: print(self))
    monkeypatch.setenv("NARITH_STORED_ONLY", "1")
    monkeypatch.setenv("NARITH_OUT", str(tmp_path))
    monkeypatch.chdir(PROJECT.notebooks)

    def run(script):
        cells, namespace = code_cells(script), {"__name__": "__main__"}

        def output(line):
            execute(cells[line], script, namespace)
            return capsys.readouterr().out

        with plt.rc_context():
            first = {line: output(line) for line in cells}
            return [line for line in reversed(cells) if output(line) != first[line]]

    return run


@each_notebook
def test_a_name_that_cells_share_is_bound_once(script):
    assert ambiguous_names(code_cells(script).values()) == []


@each_notebook
def test_running_a_cell_again_changes_nothing(script, changed_cells):
    assert changed_cells(script) == []


def test_the_two_checks_catch_rebinding_and_mutation(tmp_path, changed_cells):
    script = tmp_path / "faulty.py"
    cells = ["x, seen = 1, []", "x", "x = 2", "seen.append(0); print(seen)"]
    script.write_text("".join(f"# %%\n{cell}\n" for cell in cells))
    assert ambiguous_names(cells) == ["x"]
    assert changed_cells(script) == [7, 3]


@each_notebook
def test_the_rules_assume_the_default_parameters(script):
    """`lab.assume` repeats them, so that an edited default cannot lower the bar unnoticed."""
    calls = [
        node
        for node in ast.walk(ast.parse(script.read_text("utf-8")))
        if isinstance(node, ast.Call)
    ]
    assumed = {
        keyword.arg: ast.literal_eval(keyword.value)
        for call in calls
        if ast.unparse(call.func) == "lab.assume"
        for keyword in call.keywords
    }
    for name, parameter in parameters.declared(script).items():
        if name not in parameters.STANDARD:
            assert assumed.get(name) in (parameter.value, ...), name
