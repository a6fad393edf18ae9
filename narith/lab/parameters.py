"""A notebook's parameters, checked before anything runs: papermill accepts any name and value.

Each is a literal in the cell tagged `parameters`. Its comment may begin with the valid values:
`seeds = 25  # 1 to 1000: how many`, or `budget = "full"  # full | quick: ...`. It keeps the type
that it was published with, for as long as it keeps that comment.
"""

import ast
import io
import json
import re
import tokenize
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from narith.errors import NarithError, require_choice

KINDS = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}
STANDARD = {"budget", "retrain", "out"}  # every notebook has these
INJECTED = "# Parameters\n"  # how papermill begins the cell that it adds
COMPUTED = object()  # the value of a parameter that is not a literal


@dataclass(frozen=True)
class Parameter:
    name: str
    value: Any
    comment: str

    @property
    def valid(self) -> str:
        return self.comment.split(":")[0].strip()

    @property
    def span(self) -> tuple[float, float] | None:
        number = r"(-?\d[\d_]*(?:\.\d*)?(?:e[-+]?\d+)?)"
        ends = re.fullmatch(f"{number} to {number}", self.valid)
        return (float(ends[1]), float(ends[2])) if ends else None

    @property
    def choices(self) -> list[str]:
        return self.valid.split(" | ") if " | " in self.valid else []

    @property
    def item(self) -> "Parameter":
        """What each entry of a list must be. A list that is empty or mixed has no one type."""
        alike = len({type(entry) for entry in self.value}) == 1
        return replace(self, value=self.value[0] if alike else None)

    def parse(self, text: str) -> Any:
        """A value from the command line, where a list is written as 10,20 or as [10, 20]."""
        value = text if isinstance(self.value, str) else _literal(text)
        if isinstance(self.value, list | tuple) and not isinstance(value, list):
            value = [self.item.parse(part.strip(" '\"")) for part in text.strip("[()]").split(",")]
        self.check(value)
        return value

    def check(self, value: Any) -> None:
        if value is None and (self.value is None or not (self.span or self.choices)):
            return
        if isinstance(self.value, list | tuple):
            if not isinstance(value, list | tuple):
                raise NarithError(f"{self.name} must be a list like {self.value}, not {value!r}.")
            for entry in value:
                self.item.check(entry)
            return
        kind = type(self.value)
        if self.span and kind is not int:
            kind = float
        typed = kind not in KINDS or type(value) is kind or (kind is float and type(value) is int)
        if not typed or (self.span and not self.span[0] <= value <= self.span[1]):
            wanted = KINDS[kind] + (f" from {self.valid}" if self.span else "")
            raise NarithError(f"{self.name} must be {wanted}, not {value!r}.")
        if self.choices:
            require_choice(self.name, str(value), self.choices)


def _literal(text: str) -> Any:
    """The value that the text spells, if papermill can pass it on, or else the text itself."""
    try:
        value = ast.literal_eval(text.title() if text.lower() in ("true", "false") else text)
        return json.loads(json.dumps(value, allow_nan=False))
    except (ValueError, SyntaxError, TypeError):
        return text


def read(cell: str) -> dict[str, Parameter]:
    """Each assignment of a cell, with the comment on its last line or else on its first."""
    statements = ast.parse(cell).body
    tokens = tokenize.generate_tokens(io.StringIO(cell).readline)
    comments = {t.start[0]: t.string[1:].strip() for t in tokens if t.type == tokenize.COMMENT}
    found = {}
    for statement in statements:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(name)], value=node)
                | ast.AnnAssign(target=ast.Name(name), value=ast.expr() as node)
            ):
                try:
                    value = ast.literal_eval(node)
                except (ValueError, TypeError):
                    value = COMPUTED
                last, first = statement.end_lineno or 0, statement.lineno
                found[name] = Parameter(name, value, comments.get(last, comments.get(first, "")))
    return found


def saved_cell(script: Path) -> str:
    """The text of a script's parameters cell, if it has one."""
    pattern = r'^# %%[^\n]* tags=\[[^\n]*"parameters"[^\n]*\n(.*?)(?=^# %%|\Z)'
    cell = re.search(pattern, script.read_text("utf-8"), re.M | re.S)
    return cell[1].strip() if cell else ""


def declared(script: Path) -> dict[str, Parameter]:
    """The parameters as they are saved."""
    if not (cell := saved_cell(script)):
        raise NarithError(f"{script} has no cell tagged 'parameters'.")
    try:
        found = read(cell)
    except SyntaxError as error:
        line = (error.text or "").strip()
        raise NarithError(f"{script}: in the parameters cell, {error.msg}: {line}") from None
    for name, parameter in found.items():
        if parameter.value is COMPUTED:
            raise NarithError(f"{script}: a parameter is `name = literal`, unlike {name}.")
    return found


def published(manifest: dict[str, Any]) -> dict[str, Parameter]:
    return read(manifest.get("parameters", ""))


def rules(current: dict[str, Parameter], manifest: dict[str, Any]) -> dict[str, Parameter]:
    """What to check each value against: the published parameter, unless its comment changed."""
    before = published(manifest)
    return {
        name: before[name] if name in before and before[name].comment == now.comment else now
        for name, now in current.items()
    }


def _last_run(history: list[str]) -> dict[str, Parameter]:
    """The parameters cell as a kernel last ran it. Kernels see no tags, so its names tell."""
    for cell in reversed(history):
        try:
            found = {} if cell.startswith(INJECTED) else read(cell)
        except SyntaxError:
            continue
        if found.keys() >= STANDARD:
            return found
    return {}


def check_namespace(script: Path, namespace: dict[str, Any], manifest: dict[str, Any]) -> None:
    """Check a running notebook's values, and the names in any cell that papermill has injected."""
    history = namespace.get("In", [])
    parameters = rules(_last_run(history) or declared(script), manifest)
    for cell in history:
        if cell.startswith(INJECTED):
            for name in re.findall(r"^(\S+) = ", cell, re.M):
                require_choice("parameter", name, parameters)
    for name, parameter in parameters.items():
        if name in namespace:
            parameter.check(namespace[name])
