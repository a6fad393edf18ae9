"""Each seed's training as a study, which keeps the head and the CNN's readings."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from narith.experiments.digits import mnist
from narith.experiments.digits.learning import fit
from narith.experiments.digits.networks import Setup
from narith.lab.lab import Lab
from narith.models.flat import flatten
from narith.runs.studies import Study

LAYERS = ["pixels", "first convolution", "second convolution", "dense layer"]


@torch.no_grad()
def _layers(cnn: nn.Sequential, digits: mnist.Digits) -> list[Tensor]:
    layers = [digits.images / 255]
    for layer in cnn:
        layers.append(layer(layers[-1]))
    return [layer.flatten(1) for layer in layers]


def trial(setup: Setup, seed: int, probes: bool = False) -> dict[str, Any]:
    return _trial(setup, seed, probes, mnist.load(setup.sample), half=True)


def _trial(
    setup: Setup, seed: int, probes: bool, digits: Sequence[mnist.Digits], half: bool
) -> dict[str, Any]:
    """Train; keep the head, and what the CNN makes of each test digit.

    A probe is a linear classifier on one layer, fitted afterwards to the validation digits' labels.
    """
    training, validation, test = digits
    cnn, head = fit(setup, seed, training, half)
    *hidden, z = _layers(cnn, test)
    readings = z.argmax(1).byte() if setup.discrete else z[:, 0].half()
    theta = flatten(head) if head.state_dict() else torch.zeros(0)
    found: dict[str, Any] = {"z": readings.numpy(), "head": theta.numpy()}
    if probes:
        from sklearn.linear_model import RidgeClassifier

        for name, seen, unseen in zip(LAYERS, _layers(cnn, validation), hidden, strict=False):
            classifier = RidgeClassifier(alpha=100 * float(seen.square().mean()) + 1e-6)
            classifier.fit(seen.numpy(), validation.labels)
            found[name] = classifier.score(unseen.numpy(), test.labels)
    return found


@cache
def replay() -> list[float]:
    """Whole trials of a few steps on noise, by which a stored study is known to be stale."""
    images = np.random.default_rng(0).integers(0, 256, (50, 1, 28, 28))
    noise = mnist.Digits(torch.tensor(images), torch.arange(50) % 10)
    found = []
    for setup in (
        Setup("/", "RealNPU", penalty=1, steps=3, pilots=2),
        Setup("*", "NMU", discrete=False, r_z=1, steps=3),
    ):
        results = _trial(setup, 0, False, [noise] * 3, half=False)
        # Offset, since probes are compared relatively and float32 is not as exact near 0.
        found += [*(results["head"] + 2).tolist(), results["z"].mean(dtype=float) + 200]
    return found


def _probe(setup: Setup) -> dict[str, Any]:
    with torch.no_grad():
        output = setup.build().double()(torch.tensor([[2.0, 3.0]]).double())
    return {"trials": replay(), "head": output.item()}


def study(name: str, setup: Setup, seeds: int) -> Study:
    probes = setup.length == 2 and setup.operation in "+*" and not setup.sample
    cases = [dict(setup=setup, seed=seed, probes=probes and seed < 3) for seed in range(seeds)]
    seconds = setup.steps * (setup.pilots + 11) / 3000
    return Study(f"mnist {name}", trial, cases, partial(_probe, setup), seconds)


def _test_labels(sample: bool) -> dict[str, Any]:
    return {"labels": mnist.load(sample)[2].labels.byte().numpy()}


def test_labels(lab: Lab) -> np.ndarray:
    """Stored like a run, so that reading the notebooks needs no download."""
    (run,) = lab.study(
        [Study("mnist labels", _test_labels, [{"sample": lab.quick}], list)]
    ).values()
    return run["labels"][0].astype(int)
