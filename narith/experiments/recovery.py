"""`solve` over many seeds, as a study whose models can be rebuilt and read."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import sympy
import torch
from torch import nn

from narith.discovery import solving
from narith.discovery.levenberg import FlatModel
from narith.discovery.reading import formula, rounded
from narith.discovery.replays import replay_solve
from narith.runs.probes import size
from narith.runs.record import StudyRun
from narith.runs.studies import Study
from narith.tasks import Batch, Task

Model = Callable[[], nn.Module]


def solve_seed(
    model: Model, data: Callable[[int], Batch], seed: int, rounds: int, dtype: str = "f8"
) -> dict[str, Any]:
    """`solve` is given the rows that `data` has for this seed, and nothing else."""
    x, y = data(seed)
    torch.manual_seed(seed)
    fitted = model().double()
    restarts = solving.solve(fitted, x, y, rounds, seed).restarts
    return {"rows": len(x), "restarts": restarts, "theta": FlatModel(fitted).theta.astype(dtype)}


def _same_rows(task: Task, rows: int, seed: int) -> Batch:
    return task.sample(np.random.default_rng(0), rows)


def replay(model: Model, data: Callable[[int], Batch]) -> dict[str, Any]:
    """The method, these rows, and what this model makes of them before it is fitted."""
    x, y = map(torch.tensor, data(0))
    return {"solve": replay_solve(), "case": [size(y), size(model().double()(x))]}


def study(name: str, model: Model, task: Task, seeds: int, rows: int = 0) -> Study:
    """Every seed gets the same `rows` of the task or, of a `Function`, its grid."""
    data = partial(_same_rows, task, rows)
    cases = [dict(model=model, data=data, seed=seed, rounds=100) for seed in range(seeds)]
    return Study(f"{name} solve", solve_seed, cases, partial(replay, model, data), seconds=3)


def models(run: StudyRun, model: Model) -> list[nn.Module]:
    stack = FlatModel(model())
    return [stack.load(theta) for theta in run["theta"]]


def formulas(run: StudyRun, model: Model) -> list[sympy.Expr]:
    """Each seed's function of x, as one reduced fraction."""
    found = (formula(fitted, ["x"])[0] for fitted in models(run, model))
    return [sympy.cancel(y) if y.is_rational_function() else y for y in found]


def tally(found: list[sympy.Expr]) -> pd.DataFrame:
    """How many seeds found each formula."""
    texts = pd.Series([str(rounded(y, 6)) for y in found], name="formula")
    return texts.value_counts().to_frame("seeds")


def expanded(model: nn.Module) -> list[sympy.Expr]:
    """Each output as a polynomial in x, to three digits, without the terms under 0.0001."""
    sums = (sympy.expand(y).as_coefficients_dict().items() for y in formula(model, ["x"]))
    return [rounded(sympy.Add(*(c * t for t, c in terms if abs(c) > 1e-4)), 3) for terms in sums]


def coefficients(model: nn.Module, degree: int) -> list[float]:
    """Of a polynomial in x, from the constant up."""
    polynomial = sympy.Poly(formula(model.double(), ["x"])[0], sympy.Symbol("x"))
    return [float(polynomial.nth(power)) for power in range(degree + 1)]
