"""Runs that release 0.3.0 stored. Its keys could vouch only for what was made of our own parts."""

import dataclasses
import json
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch

from narith.files import digest, to_json
from narith.identity.fingerprint import Fingerprint
from narith.models.flat import dtype_of
from narith.recipe import Recipe
from narith.runs.probes import agree, readable
from narith.tasks import Function

# What today's probes give when they are run on the code of that release.
PROBES = json.loads(Path(__file__).with_suffix(".json").read_bytes())


def upgraded(record: dict[str, Any]) -> dict[str, Any]:
    """The record, with the probe that it would have had today."""
    if record["format"] > 1:
        return record
    if "recipe" in record:
        return record | {"probe": record["probe"] | {"loop": PROBES["loop"]}}
    known = (pair["now"] for pair in PROBES["studies"] if agree(pair["then"], record["probe"]))
    return record | {"probe": next(known, None)}


def _in_use(value: Any) -> Any:
    """Without the options that are off, which older runs do not list."""
    if isinstance(value, dict):
        return {name: _in_use(v) for name, v in value.items() if v and v != "inf"}
    return [*map(_in_use, value)] if isinstance(value, list) else value


def vouches_for_recipe(record: dict[str, Any], recipe: Recipe, summary: dict[str, Any]) -> bool:
    if _in_use(record["recipe"]) != _in_use(summary):
        return False
    model, task = recipe.build(0), recipe.task
    # Whoever wrote the function, the record has a digest of all the points of its grid.
    on_grid = type(task) is Function and not task.random
    ours = "reader" not in Fingerprint([type(recipe), model, None if on_grid else task]).origins
    # That release trained in float32 alone, and lost a seed to a single overflow.
    whole = not any(seed["diverged"] for seed in record["seeds"])
    return ours and whole and dtype_of(model) == torch.float32


def _as_then(value: Any) -> Any:
    if isinstance(value, partial):
        return _as_then([value.func, value.args, value.keywords])
    if isinstance(value, Mapping):
        return {name: _as_then(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_as_then, value)]
    if callable(value):
        return getattr(value, "__name__", "?")
    if dataclasses.is_dataclass(value):
        return _as_then([type(value), vars(value)])
    return value if value is None else "?" if readable(value) is None else readable(value)


def study_key(trial: Any, cases: Any) -> str:
    """The old key. What that could not see stands as "?", so that no such key matches."""
    return digest(to_json([_as_then([trial, cases])]))[:10]
