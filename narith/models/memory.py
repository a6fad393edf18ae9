"""The NTM's memory and addressing: equations 2 to 9 of Graves, Wayne and Danihelka (2014).

Axes: H heads, W memory width, N memory rows. The memory M is laid out (..., W, N), and a
weighting w is (..., H, N), so that the long axis is the last and the processor vectorises it.
"""

import torch
from torch import Tensor

# A row shorter than about the root of this counts as blank: it resembles no key.
BLANK = 1e-4
# Keeps log w finite, and its gradient too, where a weight has underflowed.
TINY = 1e-16


def read(M: Tensor, w: Tensor) -> Tensor:
    """Equation 2: r = sum_i w(i) M(i), one vector a head."""
    return (w[..., :, None, :] * M[..., None, :, :]).sum(-1)


def erase(M: Tensor, w: Tensor, e: Tensor) -> Tensor:
    """Equation 3: M(i) (1 - w(i) e), for each head in turn."""
    for w_h, e_h in zip(w.unbind(-2), e.unbind(-2), strict=True):
        M = M * (1 - w_h[..., None, :] * e_h[..., :, None])
    return M


def add(M: Tensor, w: Tensor, a: Tensor) -> Tensor:
    """Equation 4: M(i) + w(i) a, summed over the heads."""
    return M + (w[..., :, None, :] * a[..., :, :, None]).sum(-3)


def content(M: Tensor, k: Tensor, beta: Tensor) -> Tensor:
    """Equations 5 and 6: a softmax over the cosine between the key and each row."""
    dot = (k[..., :, :, None] * M[..., None, :, :]).sum(-2)
    k_squared = (k * k).sum(-1, keepdim=True) + BLANK
    M_squared = (M * M).sum(-2, keepdim=True) + BLANK
    return torch.softmax(beta * k_squared.rsqrt() * dot * M_squared.rsqrt(), -1)


def gate(w_c: Tensor, w_prev: Tensor, g: Tensor) -> Tensor:
    """Equation 7: blend the content weighting with the previous step's."""
    return g * w_c + (1 - g) * w_prev


def shift(w_g: Tensor, s: Tensor) -> Tensor:
    """Equation 8: circular convolution, where s holds the weights of shifts by -1, 0 and +1."""
    back, stay, on = s.chunk(3, -1)
    ring = torch.cat([w_g[..., -1:], w_g, w_g[..., :1]], -1)  # compiles better than roll
    return back * ring[..., 2:] + stay * w_g + on * ring[..., :-2]


def sharpen(w: Tensor, gamma: Tensor) -> Tensor:
    """Equation 9: w^gamma / sum w^gamma, as a softmax so that no power underflows to 0 / 0."""
    return torch.softmax(gamma * torch.log(w + TINY), -1)
