"""Whose code is this: narith's, a library's or the reader's?"""

import os
import random
import sys
from operator import attrgetter
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, Literal

import numpy
import torch

Origin = Literal["narith", "library", "reader"]
PYTHONS_OWN = os.path.dirname(os.__file__) + os.sep, os.path.join(sys.base_prefix, "DLLs")
# The shared random generators are seeded for each run, so their present state does not matter.
GENERATORS = {
    id(attrgetter(name)(module)): (module.__name__, name)
    for module, name in [
        (random, "_inst"),
        (numpy, "random.mtrand._rand"),
        (torch, "default_generator"),
    ]
}


def is_installed(file: str | Path) -> bool:
    """Whether it belongs to Python or to an installed package."""
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return in_packages or str(file).startswith(PYTHONS_OWN)


def origin_of_module(name: str) -> Origin:
    package = name.partition(".")[0]
    if package == "narith":
        return "narith"
    if package == "__main__" or package not in sys.modules:
        return "reader"
    files = (getattr(sys.modules.get(each), "__file__", None) for each in (package, name))
    file = next(filter(None, files), "")
    built_in = not file and package in sys.stdlib_module_names
    return "library" if built_in or is_installed(file) else "reader"


def origin(thing: Any) -> Origin:
    """A decorator's wrapper claims the module of what it wraps, but its globals tell the truth."""
    if isinstance(thing, FunctionType):
        return origin_of_module(thing.__globals__.get("__name__") or "")
    return origin_of_module(getattr(thing, "__module__", None) or "")


def public_name(thing: Any) -> str:
    """The shortest name by which a library offers a class or function; empty if it has none.

    Libraries move their private modules about, so torch.nn.Linear is the steadier name.
    """
    if id(thing) in GENERATORS:
        return ".".join(GENERATORS[id(thing)])
    if isinstance(thing, numpy.ufunc):  # before NumPy 2.2 these do not know their module
        name = thing.__name__
        if vars(numpy).get(name) is thing:
            return f"numpy.{name}"
    if not callable(thing) or not isinstance(
        getattr(thing, "__self__", None), ModuleType | None | type
    ):
        return ""  # a bound method depends on its object
    home, qualified = getattr(thing, "__module__", None), getattr(thing, "__qualname__", None)
    if not (isinstance(home, str) and isinstance(qualified, str)):
        return ""
    if origin_of_module(home) == "reader":
        return ""
    parts = home.split(".")
    for length in range(1, len(parts) + 1):
        module = ".".join(parts[:length])
        outer, *inner = qualified.split(".")
        found = getattr(sys.modules.get(module), "__dict__", {}).get(outer)
        for name in inner:
            found = getattr(found, name, None)
        if found is thing:
            return f"{module}.{qualified}"
    return f"{home}.{qualified}" if isinstance(thing, BuiltinFunctionType) else ""
