"""A notebook's parameters, checked before anything runs: papermill accepts any name and value.

Each is a literal in the cell tagged `parameters`. Its comment may begin with the valid values:
`seeds = 25  # 1 to 1000: how many`, or `budget = "full"  # full | quick: ...`.
"""

import ast
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from narith.errors import NarithError, require_choice

KINDS = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}


@dataclass(frozen=True)
class Parameter:
    name: str
    default: Any
    valid: str

    def parse(self, text: str) -> Any:
        """A value from the command line, where a list is written as 10,20 or as [10, 20]."""
        if isinstance(self.default, list):
            item = Parameter(self.name, self.default[0], self.valid)
            return [item.parse(part.strip(" '\"")) for part in text.strip("[]").split(",")]
        kind = type(self.default)
        try:
            value = {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
        except (KeyError, ValueError):
            value = text
        return self.check(value)

    def check(self, value: Any) -> Any:
        if isinstance(self.default, list):
            if not isinstance(value, list) or not value:
                raise NarithError(f"{self.name} must be a list like {self.default}, not {value!r}.")
            return [Parameter(self.name, self.default[0], self.valid).check(v) for v in value]
        kind = type(self.default)
        span = re.fullmatch(r"(-?\d\S*) to (-?\d\S*)", self.valid)
        typed = type(value) is kind or (kind is float and type(value) is int)
        if not typed or (span and not float(span[1]) <= value <= float(span[2])):
            wanted = KINDS[kind] + (f" from {self.valid}" if span else "")
            raise NarithError(f"{self.name} must be {wanted}, not {value!r}.")
        if " | " in self.valid:
            require_choice(self.name, value, self.valid.split(" | "))
        return value


def declared(script: Path) -> dict[str, Parameter]:
    cell = re.search(
        r'^# %% tags=\["parameters"\]\n(.*?)(?=^# %%|\Z)', script.read_text("utf-8"), re.M | re.S
    )
    if not cell:
        raise NarithError(f"{script} has no cell tagged 'parameters'.")
    found = {}
    for line in filter(None, map(str.strip, cell[1].splitlines())):
        if line.startswith("#"):
            continue
        assignment, _, comment = line.partition("  #")
        name, _, literal = map(str.strip, assignment.partition("="))
        try:
            found[name] = Parameter(name, ast.literal_eval(literal), comment.split(":")[0].strip())
        except (ValueError, SyntaxError):
            raise NarithError(
                f"{script}: a parameter is `name = literal`, unlike: {line}"
            ) from None
    return found


def check_namespace(script: Path, namespace: dict[str, Any]) -> None:
    """Check a running notebook's values, and the names in any cell that papermill has injected."""
    parameters = declared(script)
    for cell in namespace.get("In", []):
        if cell.startswith("# Parameters\n"):
            for name in re.findall(r"^(\S+) = ", cell, re.M):
                require_choice("parameter", name, parameters)
    for name in parameters.keys() & namespace.keys():
        parameters[name].check(namespace[name])
