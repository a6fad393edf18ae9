"""When is a stored run the one that a recipe would train?

A run is found by the recipe's description and then checked by behaviour, so that refactoring
keeps runs and a changed formula does not. Only a reader's own code is known by its source.
"""

import dataclasses
import inspect
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from narith.engine.learner import Learner
from narith.files import digest, to_json
from narith.recipe import Recipe
from narith.tasks import Task
from narith.tasks.base import PROBE, tensors

PLAIN = (bool, int, float, str, type(None))


def _foreign(thing: Any) -> bool:
    home = (thing.__module__ or "").partition(".")[0]
    # The standard library's source differs between Pythons, and may be frozen out of reach.
    return home not in {"narith", "torch", "numpy", *sys.stdlib_module_names}


def _code(thing: Any, seen: set[int]) -> Iterator[str]:
    """The source of a class or function, of the reader's code that it calls, and its constants."""
    if id(thing) in seen or not _foreign(thing):
        return
    seen.add(id(thing))
    if inspect.isclass(thing):
        members = {
            name: getattr(v, "fget", getattr(v, "__func__", v)) for name, v in vars(thing).items()
        }
        used = {name: v for name, v in members.items() if inspect.isfunction(v) or name[0] != "_"}
        used |= {base.__name__: base for base in thing.__bases__}
    else:
        try:
            yield "".join(inspect.getsource(thing).split())
        except OSError:  # typed at a bare prompt, or written by `dataclass`
            yield "" if thing.__name__.startswith("__") else thing.__code__.co_code.hex()
        closure = inspect.getclosurevars(thing)
        used = {**closure.globals, **closure.nonlocals}
    for name, value in used.items():
        if isinstance(value, PLAIN):
            yield f"{name}={value!r}"
        elif inspect.isfunction(value) or inspect.isclass(value):
            yield from _code(value, seen)


def source(thing: Any) -> str:
    """A digest of a reader's own class or function; empty for one of ours or a library's."""
    return digest("\n".join(_code(thing, set())).encode())[:16] if _foreign(thing) else ""


def _examples(task: Task) -> str:
    """A digest of data from the task, which sees through functions, arrays and curricula."""
    rng = np.random.default_rng([PROBE])
    batches = [task.sample(rng, 2, progress) for progress in (0, 0.1, 0.3, 0.6, 1)]
    batches += [batch for held_out in task.held_out().values() for batch in held_out]
    return digest(b"".join(a.astype("<f4").tobytes() for batch in batches for a in batch))[:16]


def describe(value: Any, defaults: bool = True) -> Any:
    """A recipe or a part of one, as JSON. Without `defaults`, a new option changes no key."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return (int(value) if value.is_integer() else value) if math.isfinite(value) else str(value)
    if isinstance(value, PLAIN):
        return value
    if isinstance(value, list | tuple | nn.ModuleList) or type(value) is nn.Sequential:
        return [describe(item, defaults) for item in value]
    if isinstance(value, dict | nn.ModuleDict):
        return {str(name): describe(item, defaults) for name, item in value.items()}
    kind, extra = type(value), {}
    if isinstance(value, Recipe | Task):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif not isinstance(value, nn.Module):
        return None  # a function or an array: the examples and the probe speak for it
    elif _foreign(kind):
        fields = {name: v for name, v in vars(value).items() if name[0] != "_"}
        fields |= dict(value.named_children())
        extra["shapes"] = {name: list(w.shape) for name, w in value.state_dict().items()}
    elif hasattr(value, "settings"):
        fields = value.settings  # type: ignore[assignment]
    else:
        return repr(value)
    if isinstance(value, Recipe):
        fields = {k: v for k, v in fields.items() if k != "name"} | {"model": value.build(0)}
    found: dict[str, Any] = {"class": kind.__name__, **extra}
    if isinstance(value, Task):
        found["examples"] = _examples(value)
    if _foreign(kind):
        found["source"] = source(kind)
    parameters = inspect.signature(kind).parameters
    for name, field in fields.items():
        default = parameters[name].default if name in parameters else inspect.Parameter.empty
        text = describe(field, defaults)
        if defaults or default is inspect.Parameter.empty or text != describe(default):
            found[name] = text
    return found


def key(*parts: Any) -> str:
    return digest(to_json(describe(parts, defaults=False)))[:10]


def _size(vector: Tensor) -> float:
    """A norm that tells positions apart. With no cancellation, a relative tolerance suits it."""
    return float((vector.flatten() * torch.linspace(1, 2, vector.numel())).norm())


def probe(recipe: Recipe, trained: Tensor | None = None) -> dict[str, Any]:
    """In float64, what the recipe does to one batch; and its cost with `trained` weights."""
    learner = Learner(recipe, dtype=torch.float64)
    x, y = tensors(recipe.task.probe(2), torch.float64)
    state, strength = learner.start([recipe.first_seed]), x.new_tensor(recipe.penalty)
    found: dict[str, Any] = {
        "schedule": [recipe.schedule(recipe.steps * i // 16) for i in range(16)],
        "bounds": [_size(bound.clamp(-99, 99)) for bound in (learner.low, learner.high)],
        "steps": [],
        "score": recipe.task.score(
            dict.fromkeys(recipe.task.held_out(), torch.logspace(-3, 1, 9))
        ).tolist(),
    }
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        for t in (1, 2):
            g, cost = learner.gradient(state[0], x, y, strength)
            after = learner.update(x.new_tensor([t, recipe.lr, 0]), *state, g)
            found["steps"].append([float(cost), _size(g), _size(after[0] - state[0])])
            state = after
    if trained is not None:
        learner.model.eval()
        with torch.no_grad():
            found["trained"] = [float(learner.costs(row[None].double(), x, y)) for row in trained]
    return {name: describe(value) for name, value in found.items()}


def agree(stored: Any, fresh: Any) -> bool:
    """Equal up to what differs between processors. Entries that one side lacks are ignored."""
    if isinstance(stored, dict) and isinstance(fresh, dict):
        return all(agree(stored[name], fresh[name]) for name in stored.keys() & fresh.keys())
    if isinstance(stored, list) and isinstance(fresh, list):
        return len(stored) == len(fresh) and all(map(agree, stored, fresh))
    if isinstance(stored, int | float) and isinstance(fresh, int | float):
        return math.isclose(stored, fresh, rel_tol=1e-4, abs_tol=1e-12)
    return bool(stored == fresh)
