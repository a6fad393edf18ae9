"""Neural arithmetic units and Neural Turing Machines, written to be read."""

from importlib import import_module
from typing import Any

# Imported on first use, so that the command line can answer without waiting for torch.
_HOMES = {
    **dict.fromkeys(
        ["NAC", "NALU", "iNALU", "NACStar", "NAU", "NMU", "NMRU", "NPU", "RealNPU"], "units"
    ),
    "formula": "discovery.reading",
    "solve": "discovery.solving",
    "EquationRegressor": "discovery.regressor",
    "NTM": "ntm",
    "LSTM": "lstm",
    "Recipe": "recipe",
    "Study": "studies",
    "Lab": "lab",
    "pretrained": "shipped",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'narith' has no attribute {name!r}")
    return getattr(import_module(f"narith.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
