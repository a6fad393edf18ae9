"""Test a stored study's heads on its CNNs' readings."""

import numpy as np
import torch
from torch import nn

from narith.experiments.digits.networks import Setup
from narith.models.flat import unflatten
from narith.runs.record import StudyRun
from narith.tasks.base import TEST


def heads(run: StudyRun, setup: Setup) -> list[nn.Module]:
    """Each seed's trained head, in float64."""
    found = [setup.build() for _ in run["head"]]
    for head, theta in zip(found, run["head"], strict=True):
        if len(theta):
            head.load_state_dict(unflatten(head, torch.tensor(theta)))
    return [head.double().requires_grad_(False) for head in found]


def draw(labels: np.ndarray, setup: Setup, length: int, count: int) -> np.ndarray:
    """Test sequences, as rows of the test digits. They are the same for every model."""
    rng = np.random.default_rng([TEST, length])
    usable = (
        np.flatnonzero(labels > 0)
        if setup.operation == "*" and setup.length > 2
        else np.arange(len(labels))
    )
    rows = rng.choice(usable, (count, length))
    return rows[setup.valid(labels[rows])]


def right(output: np.ndarray, digits: np.ndarray, setup: Setup) -> np.ndarray:
    """For each pair, whether the valid result that is nearest to the output is the true one."""
    pairs = np.indices((10, 10)).reshape(2, -1).T
    results = np.unique(setup.result(pairs[setup.valid(pairs)]).round(9))
    nearest = results[np.searchsorted((results[1:] + results[:-1]) / 2, output)]
    return np.isclose(nearest, setup.result(digits)) & np.isfinite(output)
