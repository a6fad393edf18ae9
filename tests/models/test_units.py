import cmath
import math

import numpy as np
import pytest
import torch
from torch.func import functional_call

from narith import NAC, NALU, NAU, NMRU, NMU, NPU, NACStar, RealNPU, iNALU
from narith.errors import NarithError

UNITS = [NAC, NALU, NAU, NMU, NPU, RealNPU]
LATER = [NACStar, iNALU, NMRU]


def sigmoid(z):
    return 1 / (1 + math.exp(-z))


def naive(unit, x, j):
    """Output j for one input vector, in scalar Python; the NPU by Python's complex power."""
    w = {name: value.tolist() for name, value in unit.named_parameters()}
    if isinstance(unit, RealNPU):
        y = 1
        for i, x_i in enumerate(x):
            g, power = w["g"][i], complex(w["W_r"][j][i], w["W_i"][j][i] if "W_i" in w else 0)
            y *= cmath.rect(g * (abs(x_i) + 2**-23) + 1 - g, math.pi * g * (x_i < 0)) ** power
        return y.real
    if isinstance(unit, iNALU):
        W_a, W_m = (
            [
                math.tanh(a) * sigmoid(b)
                for a, b in zip(w["W_hat"][p][j], w["M_hat"][p][j], strict=True)
            ]
            for p in (0, 1)
        )
        m = math.prod(abs(x_i) ** W_i for W_i, x_i in zip(W_m, x, strict=True))
        s = math.prod(np.sign(x) * np.abs(W_m) + 1 - np.abs(W_m))
        return sigmoid(w["g"][j]) * np.dot(W_a, x) + (1 - sigmoid(w["g"][j])) * m * s
    if isinstance(unit, NMRU):
        W, z = np.array(w["W"][j]), np.array([*x, *(1 / (x_i + 2**-23) for x_i in x)])
        return math.prod(W * abs(z) + 1 - W) * math.cos(math.pi * W[z < 0].sum())
    if isinstance(unit, NAC):
        W = [math.tanh(a) * sigmoid(b) for a, b in zip(w["W_hat"][j], w["M_hat"][j], strict=True)]
    else:
        W = w["W"][j]
    if isinstance(unit, NMU):
        return math.prod(W_i * x_i + 1 - W_i for W_i, x_i in zip(W, x, strict=True))
    if isinstance(unit, NACStar):
        g = sigmoid(np.dot(w["G"][j], x)) if "G" in w else 0
        m = math.prod((abs(x_i) + 1e-7) ** W_i for W_i, x_i in zip(W, x, strict=True))
        return g * np.dot(W, x) + (1 - g) * m
    return np.dot(W, x)


def scrambled(kind, seed=0):
    torch.manual_seed(seed)
    unit = kind(3, 2).double()
    for name, weight in unit.named_parameters():
        weight.data.uniform_(0.05 if name == "g" or kind in (NMU, NMRU) else -0.95, 0.95)
    return unit


def with_weights(unit, **weights):
    for name, value in weights.items():
        getattr(unit, name).data[:] = torch.tensor(value)
    return unit


@pytest.mark.parametrize("kind", UNITS + LATER)
@pytest.mark.parametrize("seed", range(3))
def test_equals_its_equation_written_naively(kind, seed):
    unit, x = scrambled(kind, seed), torch.randn(5, 3).double() * 2
    expected = [[naive(unit, row, j) for j in range(2)] for row in x.tolist()]
    np.testing.assert_allclose(unit(x).detach(), expected, rtol=1e-10)


@pytest.mark.parametrize("kind", UNITS + LATER)
def test_gradcheck(kind):
    unit = scrambled(kind)
    names, weights = zip(*unit.named_parameters(), strict=True)
    x = torch.tensor([[0.7, -1.3, 2.0], [-0.2, 0.4, -3.0]], dtype=torch.float64, requires_grad=True)

    def call(x, *weights):
        return functional_call(unit, dict(zip(names, weights, strict=True)), (x,))

    assert torch.autograd.gradcheck(call, (x, *weights))
    assert all(g.any() for g in torch.autograd.grad(unit(x).sum(), weights))


@pytest.mark.parametrize("kind", UNITS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("leading", [(), (0,), (4,), (2, 1, 5)])
def test_any_leading_dimensions(kind, dtype, leading):
    y = kind(3, 2).to(dtype)(torch.ones(*leading, 3, dtype=dtype))
    assert (y.shape, y.dtype) == ((*leading, 2), dtype)


@pytest.mark.parametrize("kind", UNITS)
@pytest.mark.parametrize("fill", [None, -9.0, 9.0])
def test_finite_at_zero_and_negative_inputs(kind, fill):
    torch.manual_seed(0)
    unit = kind(8, 2)
    if fill:  # eight zeros to a negative power would overflow
        for name, weight in unit.named_parameters():
            weight.data.fill_(fill if name in ("W", "W_hat", "W_r") else 0 if name == "W_i" else 9)
    x = torch.tensor([[0.0] * 8, [-2.0] * 8, [0, -1, 1, 0, 2, -0.5, 0, 1]], requires_grad=True)
    y = unit(x)
    assert y.isfinite().all()
    assert all(g.isfinite().all() for g in torch.autograd.grad(y.sum(), [x, *unit.parameters()]))


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        (with_weights(NAC(3, 1), W_hat=[50, -50, 0], M_hat=[50, 50, -50]), -10),
        (with_weights(NAU(3, 1), W=[1, -1, 0]), -10),
        (with_weights(NAU(3, 1), W=[3, 0, 0]), -6),
        (with_weights(NAU(3, 1, clamp=False), W=[3, 0, 0]), -18),
        (with_weights(NMU(3, 1), W=[1, 1, 0]), -24),
        (with_weights(NMU(3, 1), W=[0, 0, 0]), 1),
        (with_weights(NALU(3, 1), W_hat=[0, 50, -50], M_hat=[50] * 3, G=[0, -50, 0]), 4 / 9),
        (with_weights(NPU(3, 1), W_r=[1, -1, 0.5], g=[1, 1, 1]), -4.5),
        (with_weights(RealNPU(3, 1), W_r=[1, 2, 0], g=[0, 1, 1]), 16),  # thesis 2.34 gives -16
    ],
)
def test_hand_set_weights_are_exact(unit, expected):
    assert unit(torch.tensor([-6.0, 4, 9])).item() == pytest.approx(expected, rel=1e-6)


def test_nac_starts_with_the_glorot_variance():
    torch.manual_seed(0)
    assert NAC(300, 100).W.var().item() == pytest.approx(2 / 400, rel=0.03)


def test_other_initial_ranges():
    torch.manual_seed(0)
    for weight, low, high in (NMU(200, 50).W, 0.25, 0.75), (NAU(100, 50).W, -0.2, 0.2):
        assert [weight.min().item(), weight.max().item()] == pytest.approx([low, high], abs=1e-3)
    assert (NPU(2, 3).g == 0.5).all()
    assert not NPU(2, 3).W_i.any()


def test_penalties():
    assert with_weights(NAU(4, 1), W=[-1, -0.8, 0.1, 0.5]).penalty().item() == pytest.approx(0.2)
    assert with_weights(NPU(1, 1), W_r=[-2], W_i=[1], g=[0.5]).penalty().item() == 3.5
    assert NAC(2, 1).penalty().item() == 0


def test_a_plain_loop_is_projected_gradient_descent():
    """Pushed against its bound for a long time, a weight still comes back at once."""
    unit, x = with_weights(NMU(1, 1), W=[0.5]), torch.tensor([2.0])
    optimiser = torch.optim.SGD(unit.parameters(), lr=0.1)
    for sign in [-1] * 50 + [1]:
        optimiser.zero_grad()
        (sign * unit(x)).backward()
        optimiser.step()
    assert unit.W.item() == pytest.approx(0.9)


@pytest.mark.parametrize("kind", [NMU, NPU, RealNPU])
def test_a_wrong_width_is_not_broadcast(kind):
    with pytest.raises(NarithError, match=r"needs \(\.\.\., 3\)"):
        kind(3, 2)(torch.ones(4, 1))
