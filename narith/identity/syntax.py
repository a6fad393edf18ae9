"""Code by what it means: its syntax tree without comments, docstrings or type annotations."""

import ast
import copy
import dis
import json
import linecache
import sys
import warnings
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType
from typing import Any

from narith.files import digest

DECORATION = {"annotation", "returns", "type_comment", "type_ignores", "kind", "ctx"}
GENERATORS = {"default_rng", "RandomState", "Random", "SeedSequence", "PCG64"}
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def _is_filler(node: Any) -> bool:
    bare_text = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return bare_text or isinstance(node, ast.Pass)


def outline(node: Any) -> Any:
    """A tree as nested lists. Empty fields are left out, as each Python adds some."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):  # some Pythons put empty strings between the parts
        return ["f", *(part for part in outline(node.values) if part != "''")]
    if isinstance(node, list):
        return [outline(item) for item in node if not _is_filler(item)]
    if not isinstance(node, ast.AST):
        return node
    fields = {name: outline(v) for name, v in ast.iter_fields(node) if name not in DECORATION}
    return [type(node).__name__, {name: v for name, v in fields.items() if v not in (None, [])}]


def _digest(tree: Any) -> str:
    return digest(json.dumps(outline(tree), sort_keys=True).encode())


@lru_cache(1000)
def source_digest(source: bytes) -> str:
    try:
        return _digest(ast.parse(source))
    except (SyntaxError, ValueError):
        return digest(source)


@cache
def package_digest(package: str) -> str:
    """Of all the code in an installed package."""
    file = Path(sys.modules[package].__file__ or "")
    files = sorted(file.parent.rglob("*.py")) if file.stem == "__init__" else [file]
    of = source_digest if package == "narith" else digest  # which readers edit, and is small
    return digest("".join(of(each.read_bytes()) for each in files).encode())


def nested(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions and comprehensions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@lru_cache(100)
def _compiled(source: str) -> tuple[ast.Module, set[CodeType]]:
    """The tree, and its code as a file compiles it and as IPython does, a statement at a time."""
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(source)
        units = [tree, *(ast.Module([statement], []) for statement in tree.body)]
        return tree, {code for unit in units for code in nested(compile(unit, "", "exec"))}


def _spans(function: Function, code: CodeType) -> bool:
    if not isinstance(function, ast.Lambda):
        first_line = min(node.lineno for node in [function, *function.decorator_list])
        return (function.name, first_line) == (code.co_name, code.co_firstlineno)
    body = function.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    places: Any = [place for place in code.co_positions() if place[2] or place[3]]
    inside = [start <= (place[0], place[2]) and (place[1], place[3]) <= end for place in places]
    return code.co_name == "<lambda>" and function.lineno == code.co_firstlineno and any(inside)


def _tree(code: CodeType) -> Function | None:
    """None if the source is lost, or has been edited since this code was made from it."""
    linecache.checkcache(code.co_filename)
    try:
        tree, compiled = _compiled("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return None
    if code not in compiled:
        return None
    found = [node for node in ast.walk(tree) if isinstance(node, Function) and _spans(node, code)]
    return found[-1] if found else None  # of nested lambdas, the innermost


def _bytecode(code: CodeType) -> list[Any]:
    """As exact as the tree, but it holds for one version of Python only."""
    steps = [
        (step.opname, _bytecode(step.argval) if isinstance(step.argval, CodeType) else step.argval)
        for step in dis.get_instructions(code)
    ]
    signature = code.co_varnames, code.co_argcount, code.co_kwonlyargcount, code.co_flags
    return [sys.version_info[:2], signature, steps, code.co_exceptiontable]


@lru_cache(10_000)
def meaning(code: CodeType) -> tuple[str, bool]:
    """A digest of a function's code, and whether it makes a random generator without a seed."""
    if not (tree := _tree(code)):
        return digest(ascii(_bytecode(code)).encode()), False
    # Defaults and decorators ran outside the function, and are known by the values that they left.
    tree = copy.deepcopy(tree)
    tree.args.defaults, tree.args.kw_defaults, tree.decorator_list = [], [], []  # type: ignore[union-attr]
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    unseeded = any(
        ast.unparse(call.func).rpartition(".")[2] in GENERATORS
        and not [each for each in [*call.args, *call.keywords] if ast.unparse(each) != "None"]
        for call in calls
    )
    return _digest(tree), unseeded


@lru_cache(10_000)
def names(
    code: CodeType, loads: tuple[str, ...] = ("LOAD_GLOBAL", "LOAD_NAME")
) -> list[tuple[str, ...]]:
    """Each outer name that the code reads, with the attributes that follow it: ("np", "sin")."""
    chains: list[list[str]] = []
    for part in nested(code):
        following = False
        for step in dis.get_instructions(part):
            if step.opname in loads:
                chains.append([step.argval])
                following = True
            elif following and step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                chains[-1].append(step.argval)
            elif step.opname != "EXTENDED_ARG":
                following = False
    return sorted(set(map(tuple, chains)))


def texts(code: CodeType) -> set[str]:
    """The strings that are written in the code."""
    constants = [constant for part in nested(code) for constant in part.co_consts]
    constants += [item for each in constants if isinstance(each, tuple) for item in each]
    return {constant for constant in constants if isinstance(constant, str)}


@lru_cache(10_000)
def imports(code: CodeType) -> set[str]:
    """The modules that the code imports as it runs."""
    steps = (step for part in nested(code) for step in dis.get_instructions(part))
    return {step.argval for step in steps if step.opname == "IMPORT_NAME"}
