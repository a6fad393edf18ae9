"""Neural arithmetic units, as their authors define them. Each maps (..., in) to (..., out).

NAC, NALU: Trask et al. (2018). NAU, NMU: Madsen and Johansen (2020). NPU: Heim et al. (2020).
"""

import math
from functools import cache

import torch
from torch import Tensor, nn

from narith.errors import NarithError, require_positive


def uniform(shape: tuple[int, int], low: float, high: float) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(low, high))


def clip(W: Tensor, low: float, high: float) -> Tensor:
    """Clip the value and pass the gradient straight through, so that no weight gets stuck."""
    return W.detach().clamp(low, high) + (W - W.detach())


def discreteness(W: Tensor) -> Tensor:
    """Madsen and Johansen's D(W): the mean distance from the nearest of -1, 0 and 1."""
    return torch.minimum(W.abs(), (1 - W.abs()).abs()).mean()


@cache
def nac_radius(fan: int) -> float:
    """The r for which W_hat, M_hat ~ U[-r, r] give tanh * sigmoid the Glorot variance 2 / fan."""
    from scipy.optimize import brentq  # slow to import, and only these two units need it

    def variance(r: float) -> float:
        return (1 - math.tanh(r) / r) * (r - math.tanh(r / 2)) / (2 * r)

    # The variance never reaches 1/2, so a fan under 5 has no solution.
    return float(brentq(lambda r: max(fan, 5) * variance(r) - 2, 1e-4, 100))


class Unit(nn.Module):
    """What the units share: two sizes, optional bounds on weights, and a penalty."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        require_positive(in_features=in_features, out_features=out_features)
        self.in_features, self.out_features = in_features, out_features
        self.shape = (out_features, in_features)
        self.glorot = math.sqrt(6 / (in_features + out_features))
        self.bounds: dict[str, tuple[float, float]] = {}
        self.settings: dict[str, object] = {
            "in_features": in_features,
            "out_features": out_features,
        }

    def bounded(self, name: str) -> Tensor:
        """A weight within its bounds, whichever loop trains it.

        The authors project after each optimiser step. Projecting in place before each use, as
        `nn.Embedding(max_norm=...)` does, comes to the same and leaves nothing to remember.
        """
        W: Tensor = getattr(self, name)
        if name not in self.bounds:
            return W
        if isinstance(W, nn.Parameter):
            W.data.clamp_(*self.bounds[name])
        return clip(W, *self.bounds[name])

    def penalty(self) -> Tensor:
        """The authors' regulariser, before its strength is applied."""
        return next(self.parameters()).new_zeros(())

    def check(self, x: Tensor) -> None:
        """Broadcasting would otherwise accept a wrong width without a word."""
        if x.shape[-1:] != (self.in_features,):
            raise NarithError(f"{self} needs (..., {self.in_features}), not {tuple(x.shape)}.")

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self.settings.items())


class NAC(Unit):
    """Neural accumulator: a linear map whose weights saturate at -1, 0 and 1."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__(in_features, out_features)
        r = nac_radius(in_features + out_features)
        self.W_hat = uniform(self.shape, -r, r)
        self.M_hat = uniform(self.shape, -r, r)

    @property
    def W(self) -> Tensor:
        return torch.tanh(self.W_hat) * torch.sigmoid(self.M_hat)

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.W.T


class NALU(NAC):
    """Neural arithmetic logic unit: a gate between a NAC and the same NAC in log space."""

    epsilon = 1e-7

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__(in_features, out_features)
        self.G = uniform(self.shape, -self.glorot, self.glorot)

    def gate(self, x: Tensor) -> Tensor:
        return torch.sigmoid(x @ self.G.T)

    def forward(self, x: Tensor) -> Tensor:
        W, g = self.W, self.gate(x)
        a = x @ W.T
        m = exp(torch.log(x.abs() + self.epsilon) @ W.T)
        return g * a + (1 - g) * m


class NAU(Unit):
    """Neural addition unit: a linear map with weights in [-1, 1], unless `clamp` is off."""

    def __init__(self, in_features: int, out_features: int, clamp: bool = True) -> None:
        super().__init__(in_features, out_features)
        r = min(0.5, self.glorot)
        self.W = uniform(self.shape, -r, r)
        self.settings["clamp"] = clamp
        if clamp:
            self.bounds["W"] = (-1, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.bounded("W").T

    def penalty(self) -> Tensor:
        return discreteness(self.bounded("W"))


class NMU(Unit):
    """Neural multiplication unit: a weight of 1 takes an input as a factor, and 0 leaves it out."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__(in_features, out_features)
        self.W = uniform(self.shape, 0.25, 0.75)
        self.bounds["W"] = (0, 1)

    def forward(self, x: Tensor) -> Tensor:
        self.check(x)
        W = self.bounded("W")
        y = x.new_ones(())
        for W_i, x_i in zip(W.unbind(-1), x.split(1, -1), strict=True):  # faster than prod
            y = y * (W_i * x_i + (1 - W_i))
        return y

    def penalty(self) -> Tensor:
        return discreteness(self.bounded("W"))


class RealNPU(Unit):
    """Neural power unit with real exponents: the product of x_i ^ W_r, with a gate an input."""

    # float32's machine epsilon, in either precision, so that `.double()` keeps the function.
    epsilon = 2.0**-23

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__(in_features, out_features)
        self.W_r = uniform(self.shape, -self.glorot, self.glorot)
        self.g = nn.Parameter(torch.full((in_features,), 0.5))

    def polar(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """log r and k, the modulus and the angle in half turns; a closed gate makes both 0."""
        self.check(x)
        g = clip(self.g, 0, 1)
        r = g * (x.abs() + self.epsilon) + (1 - g)
        k = g * (x < 0)
        return torch.log(r), k

    def forward(self, x: Tensor) -> Tensor:
        log_r, k = self.polar(x)
        return exp(log_r @ self.W_r.T) * torch.cos(math.pi * k @ self.W_r.T)

    def penalty(self) -> Tensor:
        return torch.stack([weight.abs().sum() for weight in self.parameters()]).sum()


class NPU(RealNPU):
    """Neural power unit: the real part of the product of x_i ^ (W_r + i W_i)."""

    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__(in_features, out_features)
        self.W_i = nn.Parameter(torch.zeros(self.shape))

    def forward(self, x: Tensor) -> Tensor:
        log_r, k = self.polar(x)
        modulus = exp(log_r @ self.W_r.T - math.pi * k @ self.W_i.T)
        return modulus * torch.cos(log_r @ self.W_i.T + math.pi * k @ self.W_r.T)


def exp(z: Tensor) -> Tensor:
    """e^z, levelled off before it overflows: several zeros to negative powers would give inf.

    The ceiling (3e28 in float32) leaves room for the 1 / epsilon of the logarithm's gradient.
    """
    return torch.exp(z.clamp(max=math.log(torch.finfo(z.dtype).max / 1e10)))
