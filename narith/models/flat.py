"""A model's weights as one flat vector, `theta`, and the bounds that each must keep."""

import math

import torch
from torch import Tensor, nn


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    """All that a seed decides or training changes: parameters and saved buffers, each once."""
    saved = model.state_dict()
    named = [*model.named_parameters(), *model.named_buffers()]
    return {name: value for name, value in named if name in saved and value.is_floating_point()}


def flatten(model: nn.Module) -> Tensor:
    return torch.cat([value.detach().flatten() for value in weights_of(model).values()])


def unflatten(model: nn.Module, theta: Tensor) -> dict[str, Tensor]:
    shapes = {name: value.shape for name, value in weights_of(model).items()}
    parts = theta.split([shape.numel() for shape in shapes.values()], -1)
    return {
        name: part.reshape((*theta.shape[:-1], *shape))
        for (name, shape), part in zip(shapes.items(), parts, strict=True)
    }


def owner(model: nn.Module, name: str) -> nn.Module:
    return model.get_submodule(name.rpartition(".")[0])


def bounds_of(model: nn.Module, name: str) -> tuple[float, float]:
    bounds = getattr(owner(model, name), "bounds", {})
    return bounds.get(name.rpartition(".")[2], (-math.inf, math.inf))
