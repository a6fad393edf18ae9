"""How far a piece of work has got. Workers return it, and it is also the checkpoint on disk."""

import json
from dataclasses import dataclass, field
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

Tensors = dict[str, Tensor]


def group(tensors: Tensors, prefix: str) -> Tensors:
    """Those whose names begin with `prefix`, without it."""
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}


def under(prefix: str, tensors: Tensors) -> Tensors:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def json_tensor(value: Any) -> Tensor:
    return torch.frombuffer(bytearray(json.dumps(value).encode()), dtype=torch.uint8)


def tensor_json(tensor: Tensor) -> Any:
    return json.loads(tensor.numpy().tobytes())


def as_bytes(tensors: Tensors) -> bytes:
    """safetensors refuses views, and two names for one tensor."""
    copies = {name: t.clone(memory_format=torch.contiguous_format) for name, t in tensors.items()}
    return safetensors.torch.save(copies)


@dataclass
class Progress:
    step: int = 0
    done: bool = False
    seconds: float = 0.0  # of one core's work, without compiling
    notes: dict[str, Any] = field(default_factory=dict)
    tensors: Tensors = field(default_factory=dict)

    def encode(self) -> bytes:
        plain = {name: value for name, value in vars(self).items() if name != "tensors"}
        return as_bytes({"progress": json_tensor(plain), **under("tensors/", self.tensors)})

    @classmethod
    def decode(cls, data: bytes) -> "Progress":
        tensors = safetensors.torch.load(data)
        return cls(**tensor_json(tensors["progress"]), tensors=group(tensors, "tensors/"))
