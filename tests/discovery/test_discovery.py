import numpy as np
import pandas as pd
import pytest
import sympy
import torch
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn

import narith
from narith import NAU, NMU, NPU, EquationRegressor, RealNPU, formula, solve
from narith.discovery.levenberg import FlatModel
from narith.discovery.reading import evaluate
from narith.errors import NarithError

LAYERS = [
    getattr(narith, name)
    for name in ["NAC", "NACStar", "NALU", "iNALU", "NAU", "NMU", "NMRU", "NPU", "RealNPU"]
] + [nn.Linear]
a, b, c = sympy.symbols("x:3")


def rows(low=1, high=5, count=200, columns=3):
    return np.random.default_rng(0).uniform(low, high, (count, columns))


@pytest.mark.parametrize("seed", range(len(LAYERS)))
def test_a_formula_equals_its_stack(seed):
    torch.manual_seed(seed)
    model = nn.Sequential(LAYERS[seed](3, 2), LAYERS[(3 * seed + 1) % len(LAYERS)](2, 2)).double()
    for weight in model.parameters():  # some simple, and some beyond their bounds
        weight.data = torch.where(
            torch.rand(weight.shape) < 0.3, 1, 0.7 * torch.randn(weight.shape)
        ).double()
    x = rows(-2, 2, 5)
    found = [
        [
            float(y.subs(dict(zip((a, b, c), row, strict=True))))
            for y in formula(model, ["x0", "x1", "x2"])
        ]
        for row in x
    ]
    np.testing.assert_allclose(found, model(torch.tensor(x)).detach(), rtol=1e-9)


@pytest.mark.parametrize(
    ("model", "message"),
    [(nn.Sequential(NAU(1, 2), nn.Tanh()), "Tanh has no formula"), (NAU(2, 1), "takes 2 inputs")],
)
def test_what_has_no_formula_is_named(model, message):
    with pytest.raises(NarithError, match=message):
        formula(model, ["x"])


def test_the_jacobian_agrees_with_finite_differences():
    torch.manual_seed(0)
    stack, x = FlatModel(nn.Sequential(nn.Linear(3, 2), RealNPU(2, 2))), rows(count=4)
    moved = stack.outputs(stack.theta + 1e-7 * np.eye(len(stack.theta)), x)
    f, J = stack.jacobian(stack.theta[None], x, outputs=2)
    np.testing.assert_allclose(J[0], (moved - f).T / 1e-7, rtol=1e-4, atol=1e-6)


def test_solve_is_exact_and_leaves_an_ordinary_float32_model():
    torch.manual_seed(0)
    model, x = nn.Sequential(NAU(3, 2), NPU(2, 1)), torch.tensor(rows()).float()
    assert solve(model, x, (x[:, 0] - x[:, 1]) / x[:, 2]).exact
    assert sympy.simplify(formula(model, ["x0", "x1", "x2"])[0] - (a - b) / c) == 0
    assert model(torch.tensor([9.0, 1, -2])).item() == pytest.approx(-4)


def test_solve_keeps_bounds_and_frozen_weights():
    model, x = nn.Sequential(NAU(3, 1), NMU(1, 1)), rows()
    model[1].W.requires_grad_(False).fill_(1)
    assert not solve(model, x, 3 * x[:, 0], rounds=1).exact
    assert (model[0].W.max().item(), model[1].W.item()) == (1, 1)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (rows(), np.ones(7), "same number of rows"),
        (rows(), np.full(200, np.nan), "finite"),
        (rows(), rows(), "gives"),
    ],
)
def test_solve_refuses(x, y, message):
    with pytest.raises(NarithError, match=message):
        solve(NAU(3, 1), x, y)


@pytest.mark.parametrize(
    ("law", "low", "noise"),
    [
        (a * b**2 / (4 * sympy.pi * c), 1, 0),
        (a / sympy.sqrt(1 + b**2 / c**2), 1, 0),
        (a * b / (a + b), 1, 0.002),
        (2 * a * b - c**2 + 3, -3, 0),
        ((a + b) / c, -3, 0),
        (abs(a), -3, 0),
        (a + b, 0, 0),
    ],
)
def test_the_law_comes_back_exactly(law, low, noise):
    x = rows(low, count=400)
    x[0] = 0 if low == 0 else x[0]
    y = evaluate(law, (a, b, c), x) * (1 + noise * np.random.default_rng(1).normal(size=400))
    model = EquationRegressor().fit(x, y)
    assert model.found_
    beyond = np.vstack([x[:1], 10 * x[1:]])
    np.testing.assert_allclose(
        model.predict(beyond), evaluate(law, (a, b, c), beyond), rtol=1e-10 + noise / 5
    )
    assert noise or not model.sympy().atoms(sympy.Float)


@pytest.mark.parametrize("exponent", [0.73, 2.9])
def test_a_measured_exponent_is_not_rounded(exponent):
    x = rows(1, 50)
    y = 3 * x[:, 1] ** exponent * np.random.default_rng(1).lognormal(0, 0.02, 200)
    (power,) = EquationRegressor().fit(x, y).sympy().atoms(sympy.Pow)
    assert (power.base, float(power.exp)) == (b, pytest.approx(exponent, abs=0.006))


@pytest.mark.parametrize("scale", [1e23, 1e-23])
def test_outliers_and_any_scale(scale):
    x = rows() * [1e6, 1, 1e-9]
    truth = 6.674 * scale * x[:, 0] / x[:, 2] ** 2
    model = EquationRegressor().fit(x, truth * np.where(np.arange(200) % 40, 1, 30))
    np.testing.assert_allclose(model.predict(x), truth, rtol=1e-9)


@pytest.mark.parametrize("y", [np.sin(3 * rows()[:, 0]), np.random.default_rng(1).normal(size=200)])
def test_it_says_when_no_short_formula_fits(y):
    model = EquationRegressor(evaluations=3e7).fit(rows()[:, :1], y)
    assert not model.found_
    assert "No short formula" in model.verdict_
    assert model.held_out_rmse_ > 0


def test_one_seed_gives_one_result_and_the_front_improves_with_size():
    x = rows()
    y = x[:, 0] + x[:, 1] ** 1.37 + np.random.default_rng(1).normal(0, 0.1, 200)
    first, second = (EquationRegressor(evaluations=2e7).fit(x, y) for _ in range(2))
    assert first.sympy() == second.sympy()
    errors = first.front_["train RMSE"]
    assert errors.iloc[0] == pytest.approx(y.std(), rel=0.1)  # a constant
    assert errors.iloc[-1] == pytest.approx(0.1, rel=0.2)  # the noise
    assert (errors.diff().dropna() < 0).all()


def test_max_seconds_stops_a_search_and_says_so():
    x = rows()
    y = x[:, 0] * x[:, 1] / (x[:, 0] + x[:, 1])
    stopped, whole = (EquationRegressor(max_seconds=limit).fit(x, y) for limit in (1e-9, 50))
    assert (stopped.timed_out_, stopped.found_) == (True, False)
    assert (whole.timed_out_, whole.found_) == (False, True)


def test_a_name_is_not_taken_for_an_accent_or_a_font():
    X = pd.DataFrame(rows(columns=4), columns=["kcal", "mbar", "omega", "x1"])
    latex = EquationRegressor().fit(X, X.prod(axis=1)).latex()
    assert latex == r"\text{kcal} \text{mbar} \omega x_{1}"


def test_a_name_is_never_markup():
    X = pd.DataFrame(rows(), columns=["mass (kg) %", "E", r"\input{x}"])
    latex = EquationRegressor().fit(X, X.prod(axis=1)).latex()
    assert latex == r"E \text{\textbackslash{}input\{x\}} \text{mass (kg) \%}"


@parametrize_with_checks([EquationRegressor(evaluations=1e7)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
