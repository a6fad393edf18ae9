"""Compile a function of tensors with Inductor, the back end of `torch.compile`.

Our steps take microseconds, so `torch.compile`'s checks before each call would cost as much as
the arithmetic. Tracing once for each shape and calling the result directly avoids them.
"""

import platform
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import torch
from torch import Tensor

TensorFunction = Callable[..., Sequence[Tensor]]

OPTIONS = {
    "cpp_wrapper": True,  # no Python between kernels
    "size_asserts": False,
    "pattern_matcher": False,  # its rewrite of softmax triples the work
    # Store intermediate results; recomputing them inside inner loops is slower at our sizes.
    "realize_reads_threshold": 1,
    "realize_opcount_threshold": 10,
    "cpp.enable_floating_point_contract_flag": "fast",  # fused multiply-add
    "cpp.use_decompose_tanh": True,
    "compile_threads": 1,  # the other cores are training
}


@cache
def available() -> bool:
    """Whether there is a C++ compiler that Inductor accepts."""
    from torch._inductor.cpp_builder import get_cpp_compiler

    try:
        get_cpp_compiler()
    except RuntimeError:
        return False
    return True


# oneDNN uses AVX-512 on any maker's processor and MKL does not, but it costs 15 us a call.
# Inductor would call it only for constant weights, so it goes in as an operator of our own.
_library = torch.library.Library("narith", "DEF")
_library.define("mm(Tensor a, Tensor b) -> Tensor", tags=[torch.Tag.needs_exact_strides])
_library.impl(
    "mm", lambda a, b: torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], ""), "CPU"
)
_library.impl("mm", lambda a, b: a.new_empty(a.shape[0], b.shape[1]), "Meta")


def _large_mm(a: Tensor, b: Tensor) -> Any:
    if a.numel() * b.shape[1] < 2_000_000 or a.dtype != torch.float32 or not a.is_cpu:
        return NotImplemented
    return torch.ops.narith.mm(a.contiguous(), b if b.T.is_contiguous() else b.contiguous())


def _large_addmm(bias: Tensor, a: Tensor, b: Tensor, **scales: float) -> Any:
    product = NotImplemented if scales else _large_mm(a, b)
    return product if product is NotImplemented else product + bias


def _small_bmm(a: Tensor, b: Tensor) -> Any:
    """A library call for each seed's tiny matrix costs more than multiplying in line."""
    if sorted([a.shape[1], a.shape[2], b.shape[2]])[1] > 10 or not a.is_cpu:
        return NotImplemented
    if a.shape[2] > 10:
        return (a[:, :, None] * b.mT[:, None]).sum(-1)
    terms = [a[:, :, k, None] * b[:, None, k] for k in range(a.shape[2])]
    return sum(terms[1:], terms[0])


def _compile(function: TensorFunction, example: Sequence[Tensor]) -> TensorFunction:
    from torch import _inductor
    from torch.fx.experimental.proxy_tensor import make_fx

    products: dict[Any, Callable[..., Any]] = {torch.ops.aten.bmm.default: _small_bmm}
    if torch.backends.mkldnn.is_available() and platform.machine() == "x86_64":
        products |= {
            torch.ops.aten.mm.default: _large_mm,
            torch.ops.aten.addmm.default: _large_addmm,
        }
    # Copies, because the tracer would take a tensor that is passed twice for one argument.
    example = [tensor.detach().clone() for tensor in example]
    graph = make_fx(
        lambda *args: [out.contiguous() for out in function(*args)],
        products,
        tracing_mode="fake",
        _allow_non_fake_inputs=True,
    )(*example)
    result: TensorFunction = _inductor.compile(graph, [*example], OPTIONS)
    return result


def compiled(function: TensorFunction) -> TensorFunction:
    """The same function, faster. Its arguments are contiguous; the last tells their shapes."""
    versions: dict[torch.Size, TensorFunction] = {}

    def call(*args: Tensor) -> Sequence[Tensor]:
        shape = args[-1].shape
        if shape not in versions:
            versions[shape] = _compile(function, args)
        return versions[shape](*args)

    return call
