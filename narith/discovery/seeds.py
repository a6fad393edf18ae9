"""`solve` over many seeds, as a study whose models can be rebuilt and read."""

from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch import nn

from narith.discovery import solving
from narith.discovery.levenberg import Stack
from narith.discovery.reading import formula
from narith.studies import Study, StudyRun
from narith.tasks import Batch

Model = Callable[[], nn.Module]


def solve_seed(model: Model, data: Batch, seed: int, rounds: int) -> dict[str, Any]:
    torch.manual_seed(seed)
    fitted = model().double()
    solution = solving.solve(fitted, *data, rounds, seed)
    return {"restarts": solution.restarts, "theta": Stack(fitted).theta}


def study(name: str, model: Model, data: Batch, seeds: int, rounds: int = 100) -> Study:
    cases = [dict(model=model, data=data, seed=seed, rounds=rounds) for seed in range(seeds)]
    return Study(f"{name} solve", solve_seed, cases, solving.probe, seconds=3)


def models(run: StudyRun, model: Model) -> list[nn.Module]:
    stack = Stack(model())
    return [stack.load(theta) for theta in run["theta"]]


def formulas(run: StudyRun, model: Model) -> list[sympy.Expr]:
    """Each seed's function of x, as one reduced fraction."""
    found = (formula(fitted, ["x"])[0] for fitted in models(run, model))
    return [sympy.cancel(y) if y.is_rational_function() else y for y in found]


def coefficients(model: nn.Module, degree: int) -> list[float]:
    """Of a polynomial in x, from the constant up."""
    polynomial = sympy.Poly(formula(model.double(), ["x"])[0], sympy.Symbol("x"))
    return [float(polynomial.nth(power)) for power in range(degree + 1)]
