"""Compile a function of tensors with Inductor, the back end of `torch.compile`.

Our steps take microseconds, so `torch.compile`'s checks before each call would cost as much as
the arithmetic. Tracing once and calling the result directly avoids them.
"""

import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_map, tree_unflatten

TensorFunction = Callable[..., Sequence[Tensor]]
seconds = 0.0  # that this process has spent compiling


class CompileError(Exception):
    """Whatever the cause, the caller can go on without compiling."""


def _mostly_close(a: Tensor, b: Tensor) -> bool:
    """Rounding alone can spoil a few entries, where a seed's gradient is ill-conditioned."""
    agreeing = torch.isclose(a, b, rtol=1e-2, atol=1e-5, equal_nan=True)
    return a.shape == b.shape and bool((~agreeing).sum() <= a.numel() / 5)


def eager(function: TensorFunction, first_is_known: bool = False) -> TensorFunction:
    """Stands in for `compiled`."""
    return lambda *args: function(*args)[len(args[0]) if first_is_known else 0 :]


def _build(function: TensorFunction, args: Any, first_is_known: bool) -> Callable[..., Any]:
    from narith.engine import inductor, products  # Inductor takes seconds to import

    # Copies, because the tracer would take a tensor that is passed twice for one argument.
    example, structure = tree_flatten(tree_map(torch.clone, args))
    known, on_cpu = len(args[0]) if first_is_known else 0, example[0].is_cpu

    def flat_function(*flat: Tensor) -> list[Tensor]:
        return [result.contiguous() for result in function(*tree_unflatten(flat, structure))]

    traced = inductor.trace(flat_function, example, products.PRODUCTS if on_cpu else {})
    traced = inductor.decomposed(traced, example)
    arguments, output = traced.graph.find_nodes(op="placeholder"), traced.graph.output_node()
    results: Any = output.args[0]
    for result, argument in zip(results[:known], arguments, strict=False):
        result.replace_all_uses_with(argument)
    output.args = (output.args[0][known:],)  # type: ignore[index]
    traced.recompile()
    if on_cpu:
        return inductor.build(traced)
    built: Any = torch._inductor.compile(traced, example)
    return lambda flat: built(*flat)


def _flat(args: Sequence[Any]) -> list[Tensor]:
    flat: list[Tensor] = []
    for argument in args:
        flat += argument if isinstance(argument, list | tuple) else [argument]
    return flat


def _checked(function: TensorFunction, args: Any, first_is_known: bool) -> Callable[..., Any]:
    """The compiled function, once it has given what the eager one gives."""
    global seconds
    began = time.process_time()
    try:
        with torch.random.fork_rng(devices=[]):
            built = _build(function, args, first_is_known)
        with torch.random.fork_rng(devices=[]):
            fast = built(_flat(tree_map(torch.clone, args)))
        with torch.random.fork_rng(devices=[]):
            slow = eager(function, first_is_known)(*tree_map(torch.clone, args))
    except Exception as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0][:200]
        raise CompileError(cause) from error
    finally:
        seconds += time.process_time() - began
    if not all(map(_mostly_close, fast, slow)):
        raise CompileError("the compiled step gave other numbers")
    return built


def compiled(function: TensorFunction, first_is_known: bool = False) -> TensorFunction:
    """The same function, faster, for the shapes of its first call and for no others.

    Each argument is a contiguous tensor or a list of them. If `first_is_known`, the first argument
    holds the function's first results, which are then neither computed again nor returned.
    """
    built = None

    def call(*args: Any) -> Sequence[Tensor]:
        nonlocal built
        built = built or _checked(function, args, first_is_known)
        return built(_flat(args))

    return call
