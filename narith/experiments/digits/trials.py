"""Each seed's training as a study, which keeps the head and the CNN's readings."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from narith.experiments.digits import mnist
from narith.experiments.digits.learning import fit, train
from narith.experiments.digits.networks import Setup, encoder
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
    """Train; keep the head, and what the CNN makes of each test digit.

    A probe is a linear classifier on one layer, fitted afterwards to the validation digits' labels.
    """
    training, validation, test = mnist.load(setup.sample)
    cnn, head = fit(setup, seed, training)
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
def probe() -> list[float]:
    """A few steps on noise, by which a stored study is known to be stale."""
    rng, found = np.random.default_rng(0), []
    noise = mnist.Digits(torch.tensor(rng.integers(0, 256, (50, 1, 28, 28))), torch.arange(50) % 10)
    for setup in (
        Setup("/", "RealNPU", penalty=1, steps=3),
        Setup("*", "NMU", discrete=False, r_z=1, steps=3),
    ):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            found.append(
                train(encoder(setup.outputs), setup.build(), setup, noise, rng, half=False)
            )
    return found


def study(name: str, setup: Setup, seeds: int) -> Study:
    probes = setup.length == 2 and setup.operation in "+*" and not setup.sample
    cases = [dict(setup=setup, seed=seed, probes=probes and seed < 3) for seed in range(seeds)]
    return Study(f"mnist {name}", trial, cases, probe, setup.steps * (setup.pilots + 11) / 3000)


def _test_labels(sample: bool) -> dict[str, Any]:
    return {"labels": mnist.load(sample)[2].labels.byte().numpy()}


def test_labels(lab: Lab) -> np.ndarray:
    """Stored like a run, so that reading the notebooks needs no download."""
    (run,) = lab.study([Study("mnist labels", _test_labels, [{"sample": lab.quick}])]).values()
    return run["labels"][0].astype(int)
