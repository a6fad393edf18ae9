"""The one error that narith raises for something its user can put right."""

from collections.abc import Collection
from difflib import get_close_matches
from typing import Any


class NarithError(ValueError):
    """Its message names the cause and the remedy, so the command line prints nothing else."""

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback."""
        return [f"NarithError: {self}"]


def require_choice(what: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        names = [str(choice) for choice in choices]
        hint = "".join(f" Did you mean {near}?" for near in get_close_matches(str(value), names, 1))
        raise NarithError(f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(names)}.")


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if not value > 0:
            raise NarithError(f"{name} must be positive, not {value!r}.")
