"""A model's weights as one flat vector, `theta`, and the bounds that each must keep."""

import math

import torch
from torch import Tensor, nn


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    """All that a seed decides or training changes: parameters and saved buffers, each once."""
    named = [*model.named_parameters(), *_saved_buffers(model)]
    return {name: value for name, value in named if value.is_floating_point() or value.is_complex()}


def _saved_buffers(model: nn.Module) -> list[tuple[str, Tensor]]:
    return [
        (name, buffer)
        for name, buffer in model.named_buffers()
        if name.rpartition(".")[2] not in owner(model, name)._non_persistent_buffers_set
    ]


def dtype_of(model: nn.Module) -> torch.dtype:
    """The precision of its first weight, in which it is given its inputs."""
    first = next(iter(weights_of(model).values()), torch.zeros(()))
    return first.dtype.to_real()


def cast(model: nn.Module, dtype: torch.dtype | None) -> nn.Module:
    """To float32 or float64. `model.to(dtype)` would drop a complex weight's imaginary part."""
    if dtype is None:
        return model
    return model.double() if dtype == torch.float64 else model.float()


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
