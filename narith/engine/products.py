"""Matrix products for the compiler, by size: at ours, a library call can cost more than it does.

Each returns NotImplemented to leave the product to torch.
"""

import platform
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._inductor.inductor_prims import force_stride_order

LARGE = 2_000_000  # multiplications, from which oneDNN's 15 us a call is repaid
BLOCKS = 4  # of rows, summed side by side so that no addition waits for the one before
ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() == "x86_64"

# oneDNN uses AVX-512 on any maker's processor and MKL does not. Inductor would call it only for
# constant weights, so it goes in as an operator of our own.
_library = torch.library.Library("narith", "DEF")
_library.define("mm(Tensor a, Tensor b) -> Tensor", tags=[torch.Tag.needs_exact_strides])
_library.impl(
    "mm", lambda a, b: torch.ops.mkldnn._linear_pointwise(a, b.T, None, "none", [], ""), "CPU"
)
_library.impl("mm", lambda a, b: a.new_empty(a.shape[0], b.shape[1]), "Meta")


def mm(a: Tensor, b: Tensor) -> Any:
    """A large product by oneDNN, and a small one in line."""
    size = a.numel() * b.shape[1]
    if size >= LARGE and ONEDNN and a.dtype == torch.float32:
        return torch.ops.narith.mm(a.contiguous(), b if b.T.is_contiguous() else b.contiguous())
    if size >= LARGE / 4 or len(a) % BLOCKS:
        return NotImplemented
    b = b if b.is_contiguous() else force_stride_order(b, [b.shape[1], 1])
    return torch.cat([(rows[:, :, None] * b).sum(1) for rows in a.chunk(BLOCKS)])


def addmm(bias: Tensor, a: Tensor, b: Tensor, **scales: float) -> Any:
    product = NotImplemented if scales else mm(a, b)
    return product if product is NotImplemented else product + bias


def bmm(a: Tensor, b: Tensor) -> Any:
    """One product for each seed: in line if tiny, and all as one if the seeds share a batch."""
    if sorted([a.shape[1], a.shape[2], b.shape[2]])[1] <= 10:
        if a.shape[2] > 10:
            return (a[:, :, None] * b.mT[:, None]).sum(-1)
        terms = [a[:, :, k, None] * b[:, None, k] for k in range(a.shape[2])]
        return sum(terms[1:], terms[0])
    if b.stride(0) == 0:
        return (a.flatten(0, 1) @ b[0]).unflatten(0, a.shape[:2])
    if a.stride(0) == 0:
        return bmm(b.mT, a.mT).mT
    return NotImplemented


PRODUCTS: dict[Any, Callable[..., Any]] = {
    torch.ops.aten.mm.default: mm,
    torch.ops.aten.addmm.default: addmm,
    torch.ops.aten.bmm.default: bmm,
}
