"""Optimisers as pure functions, so that one compiled step can update every seed at once.

Each maps a gradient and its running averages to the change in the weights and new averages.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

Moments = Sequence[Tensor]


class Optimiser(NamedTuple):
    rule: Callable[..., list[Tensor]]
    averages: int  # how many it keeps


def adam(
    g: Tensor, moments: Moments, t: Tensor, lr: Tensor, betas: tuple[float, float]
) -> list[Tensor]:
    """Kingma and Ba (2015), with torch's epsilon."""
    (m, v), (b1, b2) = moments, betas
    m = b1 * m + (1 - b1) * g
    v = b2 * v + (1 - b2) * g * g
    m_scale, v_scale = 1 / (1 - b1**t), 1 / (1 - b2**t)
    return [-lr * m_scale * m / (torch.sqrt(v * v_scale) + 1e-8), m, v]


def graves(
    g: Tensor, moments: Moments, t: Tensor, lr: Tensor, betas: tuple[float, float]
) -> list[Tensor]:
    """The NTM paper's RMSProp. Unlike torch's, it has epsilon inside the root. Takes no betas."""
    n, m, delta = moments
    n = 0.95 * n + 0.05 * g * g
    m = 0.95 * m + 0.05 * g
    delta = 0.9 * delta - lr * g / torch.sqrt((n - m * m).clamp(min=0) + 1e-4)
    return [delta, n, m, delta]


OPTIMISERS = {"adam": Optimiser(adam, 2), "graves": Optimiser(graves, 3)}
