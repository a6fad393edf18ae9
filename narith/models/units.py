"""Neural arithmetic units, as their authors define them. Each maps (..., in) to (..., out).

NAC, NALU: Trask et al. (2018). NAU, NMU: Madsen and Johansen (2020). NPU: Heim et al. (2020).
iNALU: Schlör et al. (2020). NMRU: Mistry et al. (2021).

`forward` computes with tensors. `symbolic` says the same of an array of sympy expressions.
"""

import math
from functools import cache, reduce
from operator import mul

import numpy as np
import sympy
import torch
from torch import Tensor, nn

from narith.errors import NarithError, require_positive
from narith.models.numbers import exact

NEGLIGIBLE = 1e-30  # an epsilon this small keeps log 0 finite and changes nothing else
Symbols = np.ndarray  # of sympy expressions
Device = torch.device | str | None
Dtype = torch.dtype | None

# sympy's functions, for each element of an array.
Exp, Log, Cos = (np.frompyfunc(f, 1, 1) for f in (sympy.exp, sympy.log, sympy.cos))
Abs = np.frompyfunc(lambda x: sympy.Abs(x, evaluate=x.is_number), 1, 1)
Negative = np.frompyfunc(lambda x: sympy.Heaviside(-x, 0), 1, 1)
Sigmoid = np.frompyfunc(lambda x: (1 + sympy.tanh(x / 2)) / 2, 1, 1)


def uniform(shape: tuple[int, int], low: float, high: float) -> nn.Parameter:
    return nn.Parameter(torch.empty(shape).uniform_(low, high))


def _exporting() -> bool:
    """Not by `is_exporting()`, which under `torch.compile` is always true in torch 2.11."""
    return torch.compiler._is_exporting_flag or torch.jit.is_tracing()  # type: ignore[attr-defined]


def clip(W: Tensor, low: float, high: float) -> Tensor:
    """Clip the value and pass the gradient straight through, so that no weight gets stuck."""
    return W.detach().clamp(low, high) + (W - W.detach())


def discreteness(W: Tensor) -> Tensor:
    """Madsen and Johansen's D(W): the mean distance from the nearest of -1, 0 and 1."""
    return torch.minimum(W.abs(), (1 - W.abs()).abs()).mean()


def product(W: Tensor, x: Tensor) -> Tensor:
    """y_j, the product over i of W_ji x_i + 1 - W_ji."""
    factors = W * x[..., None, :] + (1 - W)
    # One by one has the faster gradient, but each factor adds to the time spent compiling.
    return factors.prod(-1) if W.shape[-1] > 16 else reduce(mul, factors.unbind(-1))


@cache
def nac_radius(fan: int) -> float:
    """The r for which W_hat, M_hat ~ U[-r, r] give tanh * sigmoid the Glorot variance 2 / fan."""

    def variance(r: float) -> float:
        return (1 - math.tanh(r) / r) * (r - math.tanh(r / 2)) / (2 * r)

    # The variance never reaches 1/2, so a fan under 5 has no solution.
    low, high = 1e-4, 100.0
    for _ in range(60):  # bisection
        r = (low + high) / 2
        low, high = (r, high) if variance(r) < 2 / max(fan, 5) else (low, r)
    return r


class Unit(nn.Module):
    """What the units share: two sizes, optional bounds on weights, and a penalty."""

    bounds: dict[str, tuple[float, float]] = {}  # noqa: RUF012

    def __init__(
        self, in_features: int, out_features: int, *, device: Device = None, dtype: Dtype = None
    ) -> None:
        super().__init__()
        require_positive(in_features=in_features, out_features=out_features)
        self.in_features, self.out_features = in_features, out_features
        self.shape = (out_features, in_features)
        self.glorot = math.sqrt(6 / (in_features + out_features))
        self.bounds = dict(self.bounds)  # its own copy, which may be changed
        self.settings: dict[str, object] = dict(in_features=in_features, out_features=out_features)
        for name, weight in self.first_weights().items():
            self.register_parameter(name, nn.Parameter(weight.detach().to(device, dtype)))

    def first_weights(self) -> dict[str, Tensor]:
        """Each parameter by its name, drawn as the unit's authors draw it."""
        return {}

    def reset_parameters(self) -> None:
        for name, weight in self.first_weights().items():
            self.get_parameter(name).data.copy_(weight)

    def bounded(self, name: str) -> Tensor:
        """A weight within its bounds, whichever loop trains it.

        The authors project after each optimiser step. Projecting in place before each use, as
        `nn.Embedding(max_norm=...)` does, comes to the same and leaves nothing to remember.
        """
        W: Tensor = getattr(self, name)
        if name not in self.bounds:
            return W
        if isinstance(W, nn.Parameter) and not _exporting():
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

    W_hat: Tensor
    M_hat: Tensor

    def first_weights(self) -> dict[str, Tensor]:
        r = nac_radius(self.in_features + self.out_features)
        return {"W_hat": uniform(self.shape, -r, r), "M_hat": uniform(self.shape, -r, r)}

    @property
    def W(self) -> Tensor:
        return torch.tanh(self.W_hat) * torch.sigmoid(self.M_hat)

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.W.T

    def symbolic(self, x: Symbols) -> Symbols:
        return exact(self.W) @ x


class NACStar(NAC):
    """The NALU's multiplying half, alone: a NAC in log space."""

    epsilon = 1e-7

    def forward(self, x: Tensor) -> Tensor:
        return exp(torch.log(x.abs() + self.epsilon) @ self.W.T)

    def symbolic(self, x: Symbols) -> Symbols:
        return ((Abs(x) + self.epsilon) ** exact(self.W)).prod(1)


class NALU(NACStar):
    """Neural arithmetic logic unit: a gate between a NAC and the same NAC in log space."""

    G: Tensor

    def first_weights(self) -> dict[str, Tensor]:
        return super().first_weights() | {"G": uniform(self.shape, -self.glorot, self.glorot)}

    def gate(self, x: Tensor) -> Tensor:
        return torch.sigmoid(x @ self.G.T)

    def forward(self, x: Tensor) -> Tensor:
        g, a, m = self.gate(x), NAC.forward(self, x), NACStar.forward(self, x)
        return g * a + (1 - g) * m

    def symbolic(self, x: Symbols) -> Symbols:
        g = Sigmoid(exact(self.G) @ x)
        return g * NAC.symbolic(self, x) + (1 - g) * NACStar.symbolic(self, x)


class iNALU(Unit):
    """Improved NALU: a matrix for each path, a gate that ignores the input, and the sign kept."""

    epsilon, omega = 1e-7, 20
    W_hat: Tensor
    M_hat: Tensor
    g: Tensor

    def first_weights(self) -> dict[str, Tensor]:
        return {
            "W_hat": torch.normal(0.88, 0.2, (2, *self.shape)),  # one to add, one to multiply
            "M_hat": torch.normal(0.5, 0.2, (2, *self.shape)),
            "g": torch.normal(0.0, 0.2, (self.out_features,)),
        }

    @property
    def W(self) -> Tensor:
        return torch.tanh(self.W_hat) * torch.sigmoid(self.M_hat)

    def forward(self, x: Tensor) -> Tensor:
        (W_a, W_m), g = self.W, torch.sigmoid(self.g)
        m = torch.exp((torch.log(x.abs().clamp(min=self.epsilon)) @ W_m.T).clamp(max=self.omega))
        return g * (x @ W_a.T) + (1 - g) * m * product(W_m.abs(), x.sign())

    def symbolic(self, x: Symbols) -> Symbols:
        (W_a, W_m), g = exact(self.W), exact(torch.sigmoid(self.g))
        z = W_m @ Log([sympy.Max(r, self.epsilon, evaluate=False) for r in Abs(x)])
        m = Exp([sympy.Min(z_j, self.omega, evaluate=False) for z_j in z])
        s = (abs(W_m) * (Negative(-x) - Negative(x)) + 1 - abs(W_m)).prod(1)
        return g * (W_a @ x) + (1 - g) * m * s

    def penalty(self) -> Tensor:
        """Pushes every weight out to 20 or -20, where tanh and the sigmoid have saturated."""
        tensors = [*self.W_hat, *self.M_hat, self.g]
        return torch.stack([(20 - theta.abs()).clamp(min=0).mean() for theta in tensors]).sum()


class NAU(Unit):
    """Neural addition unit: a linear map with weights in [-1, 1], unless `clamp` is off."""

    W: Tensor

    def __init__(
        self,
        in_features: int,
        out_features: int,
        clamp: bool = True,
        *,
        device: Device = None,
        dtype: Dtype = None,
    ) -> None:
        super().__init__(in_features, out_features, device=device, dtype=dtype)
        self.settings["clamp"] = clamp
        if clamp:
            self.bounds["W"] = (-1, 1)

    def first_weights(self) -> dict[str, Tensor]:
        r = min(0.5, self.glorot)
        return {"W": uniform(self.shape, -r, r)}

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.bounded("W").T

    def symbolic(self, x: Symbols) -> Symbols:
        return exact(self.bounded("W")) @ x

    def penalty(self) -> Tensor:
        return discreteness(self.bounded("W"))


class NMU(Unit):
    """Neural multiplication unit: a weight of 1 takes an input as a factor, and 0 leaves it out."""

    W: Tensor
    bounds = {"W": (0, 1)}  # noqa: RUF012

    def first_weights(self) -> dict[str, Tensor]:
        return {"W": uniform(self.shape, 0.25, 0.75)}

    def forward(self, x: Tensor) -> Tensor:
        self.check(x)
        return product(self.bounded("W"), x)

    def symbolic(self, x: Symbols) -> Symbols:
        W = exact(self.bounded("W"))
        return (W * x + (1 - W)).prod(1)

    def penalty(self) -> Tensor:
        return discreteness(self.bounded("W"))


class NMRU(NMU):
    """Neural multiplicative reciprocal unit: an NMU that may also pick 1 / x, with a sign apart."""

    def first_weights(self) -> dict[str, Tensor]:
        super().first_weights()  # drawn and dropped, so that seeds keep their stored runs
        return {"W": uniform((self.out_features, 2 * self.in_features), 0.25, 0.75)}

    @property
    def epsilon(self) -> float:
        return 2.0**-23 if self.training else 0

    def forward(self, x: Tensor) -> Tensor:
        self.check(x)
        W, z = self.bounded("W"), torch.cat([x, 1 / (x + self.epsilon)], -1)
        return product(W, z.abs()) * torch.cos(math.pi * (z < 0).to(z.dtype) @ W.T)

    def symbolic(self, x: Symbols) -> Symbols:
        W, z = exact(self.bounded("W")), np.concatenate([x, 1 / (x + self.epsilon)])
        return (W * Abs(z) + (1 - W)).prod(1) * Cos(W @ Negative(z) * sympy.pi)


class RealNPU(Unit):
    """Neural power unit with real exponents: the product of x_i ^ W_r, with a gate an input."""

    # float32's machine epsilon, in either precision, so that `.double()` keeps the function.
    epsilon = 2.0**-23
    W_r: Tensor
    g: Tensor

    def first_weights(self) -> dict[str, Tensor]:
        W_r = uniform(self.shape, -self.glorot, self.glorot)
        return {"W_r": W_r, "g": torch.full((self.in_features,), 0.5)}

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

    def symbolic_polar(self, x: Symbols) -> tuple[Symbols, Symbols]:
        """r and k. An epsilon that only keeps log 0 finite is left out."""
        g, epsilon = exact(clip(self.g, 0, 1)), self.epsilon if self.epsilon > NEGLIGIBLE else 0
        return g * (Abs(x) + epsilon) + (1 - g), g * Negative(x)

    def symbolic(self, x: Symbols) -> Symbols:
        W, (r, k) = exact(self.W_r), self.symbolic_polar(x)
        # |x|^n cos(n pi) is plain x^n when n is whole.
        plain = np.vectorize(lambda w: w.is_Integer)(W) & (r == Abs(x))
        return (np.where(plain, x, r) ** W).prod(1) * Cos(np.where(plain, 0, W) @ k * sympy.pi)

    def penalty(self) -> Tensor:
        return torch.stack([weight.abs().sum() for weight in self.parameters()]).sum()


class NPU(RealNPU):
    """Neural power unit: the real part of the product of x_i ^ (W_r + i W_i)."""

    W_i: Tensor

    def first_weights(self) -> dict[str, Tensor]:
        return super().first_weights() | {"W_i": torch.zeros(self.shape)}

    def forward(self, x: Tensor) -> Tensor:
        log_r, k = self.polar(x)
        modulus = exp(log_r @ self.W_r.T - math.pi * k @ self.W_i.T)
        return modulus * torch.cos(log_r @ self.W_i.T + math.pi * k @ self.W_r.T)

    def symbolic(self, x: Symbols) -> Symbols:
        if not self.W_i.any():
            return super().symbolic(x)
        W_r, W_i, (r, k) = exact(self.W_r), exact(self.W_i), self.symbolic_polar(x)
        modulus = (r**W_r).prod(1) * Exp(-W_i @ k * sympy.pi)
        return modulus * Cos(W_i @ Log(r) + W_r @ k * sympy.pi)


def exp(z: Tensor) -> Tensor:
    """e^z, levelled off before it overflows: several zeros to negative powers would give inf.

    The ceiling (3e28 in float32) leaves room for the 1 / epsilon of the logarithm's gradient.
    """
    return torch.exp(z.clamp(max=math.log(torch.finfo(z.dtype).max / 1e10)))
