"""Optimisers as pure functions, so that one compiled step can update every seed at once.

Each maps a gradient and its running averages to the change in the weights and new averages.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

Moments = Sequence[Tensor]
Optimiser = Callable[[Tensor, Moments, Tensor, Tensor, tuple[float, float]], list[Tensor]]


def adam(
    g: Tensor, moments: Moments, t: Tensor, lr: Tensor, betas: tuple[float, float]
) -> list[Tensor]:
    """Kingma and Ba (2015), with torch's epsilon."""
    (m, v), (b1, b2) = moments, betas
    m = b1 * m + (1 - b1) * g
    v = b2 * v + (1 - b2) * g * g
    m_scale, v_scale = (1 / (1 - g.new_tensor(betas) ** t)).unbind()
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


# Each with the number of running averages that it keeps.
OPTIMISERS: dict[str, tuple[Optimiser, int]] = {"adam": (adam, 2), "graves": (graves, 3)}
