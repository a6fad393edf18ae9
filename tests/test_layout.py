"""The design of docs/architecture.md, and the docs' promises about what can be imported."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "narith"
# Each imports only from those before it.
LAYERS = ["errors", "files", "settings", "models", "tasks", "optimisers", "recipe", "discovery"]
LAYERS += ["identity", "engine", "runs", "lab", "experiments", "benchmarks", "cli", "__main__"]
DOCS = "".join(page.read_text("utf-8") for page in (ROOT / "docs").glob("*.md"))


def imported(file):
    """The full name of each thing that a file imports from narith, by the name that it gets."""
    names = {}
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and (node.module or "").split(".")[0] == "narith":
            names |= {a.asname or a.name: f"{node.module}.{a.name}" for a in node.names}
    return names


def is_module(name):
    path = ROOT / name.replace(".", "/")
    siblings = [each.name for each in path.parent.glob("*")]  # as some disks ignore case
    return path.name in siblings or f"{path.name}.py" in siblings


def test_imports_run_one_way():
    for file in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        own = LAYERS.index(Path(file.relative_to(PACKAGE).parts[0]).stem)
        for name in imported(file).values():
            assert LAYERS.index(name.split(".")[1]) <= own, f"{file} imports {name}"


def test_few_modules_are_loose_and_each_folder_states_its_job():
    assert len([*PACKAGE.glob("*.py")]) <= 8
    for folder in {file.parent for file in PACKAGE.rglob("*.py")}:
        assert ast.get_docstring(ast.parse((folder / "__init__.py").read_text("utf-8")))


def test_the_models_and_tasks_need_only_torch_numpy_and_sympy():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['scipy', 'pandas', 'matplotlib', 'loky']));"
        "import narith, narith.tasks; narith.NALU(2, 1); narith.NTM(2, 1)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_notebooks_use_twelve_modules_and_only_documented_names():
    modules, names = set(), set()
    for script in (ROOT / "notebooks").glob("*.py"):
        own, source = imported(script), script.read_text("utf-8")
        modules |= {name if is_module(name) else name.rpartition(".")[0] for name in own.values()}
        names |= {name.rpartition(".")[2] for name in own.values()}
        holders = {"lab", *(alias for alias, name in own.items() if is_module(name))}
        names |= {
            node.attr
            for node in ast.walk(ast.parse(source))
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", "") in holders
        }
    assert len(modules) <= 12, modules
    in_code = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", DOCS))))
    assert names - in_code == set()


@pytest.mark.parametrize("page", ["python.md", "discovery.md", "runs.md"])
def test_the_code_in_the_docs_runs(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)
    assert blocks
    (tmp_path / "page.py").write_text("\n".join(blocks), "utf-8")
    subprocess.run([sys.executable, "page.py"], cwd=tmp_path, check=True)
