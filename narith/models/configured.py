"""A `state_dict` that knows the settings which its weights were trained with."""

import json
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from narith.errors import NarithError


def gain_of(model: Any) -> list[float]:
    """As it was given, since the buffer has no values while a model is being exported."""
    return [float(gain) for gain in model.settings["gain"] or [1] * model.settings["inputs"]]


class Configured(nn.Module):
    """A module whose output depends on settings that no weight's shape gives away."""

    def configuration(self) -> dict[str, Any]:
        raise NotImplementedError

    def get_extra_state(self) -> Tensor:
        """As a tensor, since safetensors and `torch.load` take little else."""
        return torch.tensor([*json.dumps(self.configuration()).encode()], dtype=torch.uint8)

    def set_extra_state(self, state: Tensor) -> None:
        saved, own = json.loads(bytes(state.int().tolist())), self.configuration()
        differing = {
            name: f"{name}={saved[name]!r}, where this model has {own[name]!r}"
            for name in saved
            if saved[name] != own[name]
        }
        if rows := differing.pop("rows", ""):  # a larger memory is often the very purpose
            warnings.warn(f"These weights were saved with {rows}.", stacklevel=2)
        if differing:
            raise NarithError(f"These weights were saved with {'; '.join(differing.values())}.")

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        name = f"{prefix}_extra_state"
        if name not in state_dict and any(key.startswith(prefix) for key in state_dict):
            settings = ", ".join(self.configuration())
            warnings.warn(
                f"These weights come without their settings: check {settings}.", stacklevel=2
            )
        super()._load_from_state_dict({name: self.get_extra_state(), **state_dict}, prefix, *args)
