"""Levenberg-Marquardt in float64, on many starts at once.

`theta` is (starts, weights), as in training. `free` has the same shape, and is False for a weight
that is held where it is.
"""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.func import functional_call, grad, jacrev, vmap

from narith.errors import NarithError
from narith.models.flat import bounds_of, owner
from narith.models.units import NEGLIGIBLE, NPU, RealNPU, Unit

if TYPE_CHECKING:
    from narith.discovery.network import LawNetwork

Array = NDArray[Any]

NU = 4  # errors are taken to be Student's t with this many degrees: an outlier cannot drag a fit
FLOOR = 1e-7  # a relative error under this is rounding: float32's, or a file's


def _times(A: Array, v: Array) -> Array:
    """Each matrix times its vector: `np.matvec`, which NumPy lacks before 2.2."""
    return (A @ v[..., None])[..., 0]


def open_gates(model: nn.Module, epsilon: float) -> nn.Module:
    """Make each power unit a plain product of powers: an exponent of 0 does a closed gate's job."""
    for unit in model.modules():
        if isinstance(unit, RealNPU):
            unit.epsilon = epsilon
            unit.g.data.fill_(1)
        if isinstance(unit, NPU):
            unit.W_i.data.zero_()
    return model


class FlatModel:
    """A model as a function of its flat weights, and what each of those weights may be."""

    def __init__(self, model: nn.Module) -> None:
        self.model = open_gates(deepcopy(model).cpu().double().eval(), 1e-150)
        self.shapes: dict[str, torch.Size] = {}
        columns = []
        for name, weight in self.model.named_parameters():
            power = isinstance(owner(self.model, name), RealNPU)
            low, high = bounds_of(self.model, name)
            weight.data.clamp_(low, high)
            if weight.requires_grad and (name.endswith("W_r") or not power):
                self.shapes[name] = weight.shape
                columns += [
                    (w, low, high, power, weight.shape[-1]) for w in weight.flatten().tolist()
                ]
        if not columns:
            raise NarithError("The model has no weights to fit.")
        for unit in self.model.modules():  # from here on it is `fit` that keeps the bounds
            if isinstance(unit, Unit):
                unit.bounds = {}
        self.model.requires_grad_(False)
        self.theta, self.low, self.high, self.exponent, self.fan_in = map(
            np.array, zip(*columns, strict=True)
        )

    def weights(self, theta: Tensor) -> dict[str, Tensor]:
        parts = theta.split([shape.numel() for shape in self.shapes.values()])
        return {
            name: part.view(self.shapes[name])
            for name, part in zip(self.shapes, parts, strict=True)
        }

    def load(self, theta: Array, model: nn.Module | None = None) -> nn.Module:
        """`model`, or else a copy of this one, with these weights."""
        model = open_gates(deepcopy(self.model) if model is None else model, NEGLIGIBLE)
        for name, weight in self.weights(torch.tensor(theta)).items():
            model.get_parameter(name).data.copy_(weight)
        return model

    def __call__(self, theta: Tensor, x: Tensor) -> Tensor:
        output: Tensor = functional_call(self.model, self.weights(theta), (x,), tie_weights=False)
        return output

    def outputs(self, theta: Array, x: Array) -> Array:
        """As (starts, outputs of all rows)."""
        return vmap(self, (0, None))(torch.tensor(theta), torch.tensor(x)).flatten(1).numpy()

    def jacobian(self, theta: Array, x: Array, outputs: int, columns: Array) -> tuple[Array, Array]:
        """The outputs, and their derivatives as (starts, outputs of all rows, chosen weights)."""

        def one_row(theta: Tensor, row: Tensor) -> tuple[Tensor, Tensor]:
            f = self(theta, row[None]).flatten()
            return f[0] if outputs == 1 else f, f

        derivative: Any = (grad if outputs == 1 else jacrev)(one_row, has_aux=True)
        J, f = vmap(vmap(derivative, (None, 0)), (0, None))(
            torch.from_numpy(theta), torch.from_numpy(x)
        )
        J = J.flatten(1, -2).numpy()
        return f.flatten(1).numpy(), J if columns.all() else J.compress(columns, -1)


class Data:
    """Rows of (x, y), and how an error is measured: as it is below `knee`, relatively above it.

    With no knee, it is measured in units of `bars`, each row's error bar.
    """

    def __init__(self, x: Array, y: Array, knee: float = math.inf, bars: Any = 1.0) -> None:
        self.x, self.y, self.knee, self.bars = x, y.ravel(), knee, bars
        self.outputs, self.n = y.size // len(y), y.size
        self.target, slope = self.warp(self.y)
        self.unit = float(np.quantile(abs(self.target), 0.9) or abs(self.target).max() or 1)
        # The change of variable, which makes losses under different knees comparable.
        self.offset = math.log(self.unit) - float(np.mean(np.log(slope)))

    def warp(self, f: Array) -> tuple[Array, Any]:
        """Values on the scale where errors are measured, and the slope of that map."""
        if self.knee == math.inf:
            return f / self.bars, 1 / self.bars
        u = f / self.knee
        return np.arcsinh(u), 1 / (self.knee * np.sqrt(1 + u * u))

    def residuals(self, f: Array) -> tuple[Array, Any]:
        warped, slope = self.warp(f)
        return (warped - self.target) / self.unit, slope / self.unit

    def judge(self, f: Array) -> "Errors":
        r, slope = self.residuals(f)
        squares = r * r
        variance = np.partition(squares, self.n // 2)[:, self.n // 2, None] / 0.55 + FLOOR**2
        for _ in range(2):  # expectation-maximisation, from the median's robust guess
            trust = (NU + 1) / (NU + squares / variance)
            variance = (trust * squares).mean(1, keepdims=True) + FLOOR**2
        sigma, root = np.sqrt(variance[:, 0]), np.sqrt((NU + 1) / (NU + squares / variance))
        return Errors(self.nats(r, sigma), sigma, r, root, root * slope)

    def nats(self, r: Array, sigma: Array) -> Array:
        """The negative log-likelihood of residuals whose typical size is `sigma`."""
        misfit = (NU + 1) / 2 * np.log1p(np.square(r / sigma[:, None]) / NU).sum(1)
        return np.nan_to_num(
            misfit + self.n * (np.log(sigma) + self.offset), nan=np.inf, posinf=np.inf
        )


class Ring(Data):
    """Errors as angles on a ring where +inf meets -inf, so that a pole can slide past a row."""

    def residuals(self, f: Array) -> tuple[Array, Any]:
        u, v = f / self.unit, self.y / self.unit
        return np.arctan((u - v) / (1 + u * v)), 1 / (self.unit * (1 + u * u))


class Errors(NamedTuple):
    nats: Array
    sigma: Array  # the typical error, relative to a large target
    r: Array
    weight: Array  # of each residual: an outlier's is small
    slope: Array  # of the weighted residual, against the model's output


class Estimates(NamedTuple):
    """Fitted weights and how well they fit, with a row for each start."""

    theta: Array
    free: Array
    nats: Array
    sigma: Array

    def take(self, rows: Any) -> "Estimates":
        return Estimates(*(part[rows] for part in self))


def damped_step(H: Array, g: Array, scale: Array, mu: Array) -> Array:
    """-(H + mu D)^-1 g for each start, where H = J'J, g = J'r and scale = D^-1/2."""
    scaled = H * scale[:, :, None] * scale[:, None]  # in these units, D is the identity
    damped = scaled + mu[:, None, None] * np.eye(g.shape[1])
    step = np.linalg.solve(damped, (scale * g)[..., None])[..., 0]
    return -scale * step


@dataclass
class Problem:
    stack: "FlatModel | LawNetwork"
    data: Data
    spend: Callable[[int], None] = lambda entries: None  # told the size of each Jacobian

    def linearise(self, theta: Array, columns: Array) -> tuple[Errors, Array]:
        """The errors, and the Jacobian of the weighted residuals against some of the weights."""
        f, J = self.stack.jacobian(theta, self.data.x, self.data.outputs, columns)
        self.spend(J.size)
        errors = self.data.judge(f)
        return errors, J * errors.slope[..., None]

    def step(
        self, theta: Array, free: Array, used: Array, errors: Errors, J: Array, damping: Array
    ) -> Array:
        """The weights after a damped step, bent to follow a curved valley, and kept in bounds."""
        low, high, w = self.stack.low, self.stack.high, theta[:, used]
        H, g = J.mT @ J, _times(J.mT, errors.weight * errors.r)

        # D is H's diagonal, plus a little to restrain a weight that has no effect yet.
        restraint = 0.01 * self.data.n * (errors.sigma[:, None] / abs(w).clip(1)) ** 2
        D = H.diagonal(0, 1, 2) + restraint
        # A scale of 0 holds a weight: one that is not free, or that is pushing against its bound.
        at_bound = (w <= low[used]) & (g > 0) | (w >= high[used]) & (g < 0)
        scale = (free[:, used] & ~at_bound) / np.sqrt(D)

        first, after = damped_step(H, g, scale, damping), theta.copy()
        after[:, used] += first

        # Whatever the linear model failed to predict is corrected by a second, smaller step.
        r = self.data.residuals(self.stack.outputs(after, self.data.x))[0]
        surprise = errors.weight * (r - errors.r) - _times(J, first)
        second = damped_step(H, _times(J.mT, surprise), scale, damping)
        smaller = np.vecdot(D * second, second) < np.vecdot(D * first, first)
        after[:, used] += np.where(smaller[:, None], second, 0)
        return after.clip(low, high)

    def fit(self, theta: Array, free: Array, steps: int) -> Estimates:
        """Each start after `steps`, or sooner once it has settled."""
        theta, used = theta.clip(self.stack.low, self.stack.high), np.any(free, axis=0)
        errors, J = self.linearise(theta, used)
        fits = Estimates(theta, free, errors.nats.copy(), errors.sigma.copy())
        going, damping = np.arange(len(theta)), np.full(len(theta), 0.01)
        keep = np.isfinite(errors.nats + np.square(J).sum((1, 2))) & free.any(1)
        for _ in range(steps):
            if not keep.any():
                break
            if not keep.all():
                going, damping, J = going[keep], damping[keep], J[keep]
                errors = Errors(*(part[keep] for part in errors))
            trial = self.step(theta[going], free[going], used, errors, J, damping)
            new, J_new = self.linearise(trial, used)
            gain = errors.nats - self.data.nats(new.r, errors.sigma)
            worse = ~((gain > 0) & (abs(J_new).max((1, 2)) < 1e150))
            for part, old in zip((*new, J_new, trial), (*errors, J, theta[going]), strict=True):
                part[worse] = old[worse]
            errors, J = new, J_new
            theta[going], fits.nats[going], fits.sigma[going] = trial, errors.nats, errors.sigma
            # A saddle looks like a minimum until the damping is gone, so try that before stopping.
            calm = abs(gain) < 0.003
            keep = ~(calm & (damping < 1e-11)) & (damping < 1e4)
            damping = (damping * np.where(calm, 1e-3, np.where(worse, 5, 0.15))).clip(1e-14)
        return fits
