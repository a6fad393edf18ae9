"""Compile a function of tensors with Inductor, the back end of `torch.compile`.

Our steps take microseconds, so `torch.compile`'s checks before each call would cost as much as
the arithmetic. Tracing once for each shape and calling the result directly avoids them.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

TensorFunction = Callable[..., Sequence[Tensor]]


@cache
def available() -> bool:
    """Whether there is a C++ compiler that Inductor accepts."""
    from torch._inductor.cpp_builder import get_cpp_compiler

    try:
        get_cpp_compiler()
    except RuntimeError:
        return False
    return True


def _compile(function: TensorFunction, example: Sequence[Tensor], known: int) -> TensorFunction:
    from narith.engine import (
        inductor,
        products,  # Inductor takes seconds to import
    )

    # Copies, because the tracer would take a tensor that is passed twice for one argument.
    example, on_cpu = [tensor.detach().clone() for tensor in example], example[0].is_cpu
    traced = inductor.trace(
        lambda *args: [out.contiguous() for out in function(*args)],
        example,
        products.PRODUCTS if on_cpu else {},
    )
    traced = inductor.decomposed(traced, example)
    arguments, output = traced.graph.find_nodes(op="placeholder"), traced.graph.output_node()
    results: Any = output.args[0]
    for result, argument in zip(results[:known], arguments, strict=False):
        result.replace_all_uses_with(argument)
    output.args = (output.args[0][known:],)  # type: ignore[index]
    traced.recompile()
    return inductor.build(traced) if on_cpu else torch._inductor.compile(traced, [*example])


def compiled(function: TensorFunction, known: int = 0) -> TensorFunction:
    """The same function, faster. Its arguments are contiguous; the last tells their shapes.

    Its first `known` results are given as its first arguments, so are neither computed again
    nor returned.
    """
    versions: dict[torch.Size, TensorFunction] = {}

    def call(*args: Tensor) -> Sequence[Tensor]:
        shape = args[-1].shape
        if shape not in versions:
            versions[shape] = _compile(function, args, known)
        return versions[shape](*args)

    return call


def eager(function: TensorFunction, known: int = 0) -> TensorFunction:
    """Stands in for `compiled`."""
    return lambda *args: function(*args)[known:]
