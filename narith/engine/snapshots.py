"""What training changes in a module besides its weights: counters, running means, generators."""

from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from narith.engine.progress import Tensors, json_tensor, tensor_json
from narith.identity.fingerprint import PLAIN, Fingerprint
from narith.identity.origins import origin
from narith.models.flat import owner, weights_of

TORCHS_OWN = {*vars(nn.Module()), "_flat_weights", "_flat_weight_refs"}
COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set}


def attributes(model: nn.Module) -> dict[str, Any]:
    """Every attribute and buffer of a module and of those inside it, other than the weights."""
    found, weights = {}, weights_of(model)
    for path, module in model.named_modules():
        own = {name: v for name, v in vars(module).items() if name not in TORCHS_OWN}
        for name, value in (own | module._buffers).items():
            found[f"{path}.{name}" if path else name] = value
    return {name: value for name, value in found.items() if name not in weights}


def _encode(value: Any, tensors: Tensors) -> tuple[str, Any]:
    """A value's kind and content as JSON, with its arrays put among the `tensors`."""
    if isinstance(value, Tensor | np.ndarray | np.generic):
        name = str(len(tensors))
        tensors[name] = torch.as_tensor(value).detach().cpu().clone()
        return "tensor" if isinstance(value, Tensor) else "array", name
    if type(value) in PLAIN:
        return "plain", value
    if isinstance(value, np.random.Generator):
        return "numpy generator", _encode(value.bit_generator.state, tensors)
    if isinstance(value, torch.Generator):
        return "torch generator", _encode(value.get_state(), tensors)
    if type(value) in COLLECTIONS.values():
        return type(value).__name__, [_encode(item, tensors) for item in value]
    if isinstance(value, deque):
        return "deque", _encode(([*value], value.maxlen), tensors)
    if type(value) is dict:
        return "dict", _encode([*value.items()], tensors)
    if origin(type(value)) == "reader" and not isinstance(value, nn.Module):
        return "object", {name: _encode(part, tensors) for name, part in vars(value).items()}
    raise TypeError(f"{type(value).__name__} cannot be stored")


def _decode(encoded: Any, tensors: Tensors, first: Any = None) -> Any:
    """The reverse. Generators and objects are not made anew: the `first` one is updated."""
    kind, content = encoded
    match kind:
        case "plain":
            return content
        case "tensor":
            return tensors[content].clone()
        case "array":
            return tensors[content].numpy().copy()[()]
        case "deque":
            return deque(*_decode(content, tensors))
        case "dict":
            return dict(_decode(content, tensors))
        case "numpy generator":
            first.bit_generator.state = _decode(content, tensors)
        case "torch generator":
            first.set_state(_decode(content, tensors))
        case "object":
            for name, part in content.items():
                vars(first)[name] = _decode(part, tensors, vars(first).get(name))
        case _:
            return COLLECTIONS[kind](_decode(item, tensors) for item in content)
    return first


def digests(model: nn.Module) -> dict[str, str]:
    return {name: Fingerprint(value).digest for name, value in attributes(model).items()}


def changes(model: nn.Module, before: dict[str, str]) -> Tensors:
    """The attributes whose digests are no longer those from `before`."""
    tensors: Tensors = {}
    values, encoded = attributes(model), {}
    for name, digest in digests(model).items():
        if digest != before.get(name):
            # The training loop finds out by trial whether what is left out here matters.
            with suppress(TypeError, ValueError, RecursionError):
                encoded[name] = _encode(values[name], tensors)
    return tensors | {"names": json_tensor(encoded)} if encoded else {}


def restore(model: nn.Module, weights: Tensors, changed: Tensors) -> nn.Module:
    """Put a freshly built module into the state that training had reached."""
    own = weights_of(model)
    for name, weight in weights.items():
        if name in own and own[name].shape == weight.shape:
            own[name].data.copy_(weight)
        else:  # a buffer that began as None, or has grown
            setattr(owner(model, name), name.rpartition(".")[2], weight.clone())
    for name, encoded in tensor_json(changed["names"]).items() if changed else ():
        module, attribute = owner(model, name), name.rpartition(".")[2]
        with suppress(AttributeError, TypeError):  # an object that the fresh module lacks
            first = getattr(module, attribute, None)
            value = _decode(encoded, changed, first)
            if Fingerprint(value).digest != Fingerprint(first).digest:  # a view of a weight stays
                setattr(module, attribute, value)
    return model
