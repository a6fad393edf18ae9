"""Arithmetic on images of digits: a small CNN reads each, and a head combines the readings.

Training sees the images and the result. Labels serve only to make that result, and to score.
"""

from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from narith import mnist
from narith.errors import require_choice
from narith.lab import Lab
from narith.learner import flatten, has_bfloat16, unflatten
from narith.studies import Study, StudyRun
from narith.tasks.base import TEST, TRAINING
from narith.tasks.functions import OPERATIONS
from narith.units import NAC, NALU, NAU, NMU, NPU, RealNPU, discreteness

LAYERS = ["pixels", "first convolution", "second convolution", "dense layer"]
BATCH, SEQUENCES = 64, 256  # images encoded in a step, and sequences drawn from among them


class Fold(nn.Module):
    """(..., length) readings to one result, two at a time: h = unit(h, z)."""

    def __init__(self, unit: nn.Module) -> None:
        super().__init__()
        self.unit = unit

    def forward(self, z: Tensor) -> Tensor:
        return reduce(lambda h, z: self.unit(torch.stack([h, z], -1))[..., 0], z.unbind(-1))


class Exact(nn.Module):
    """The true operation, with nothing to learn: the ceiling."""

    def __init__(self, operation: str) -> None:
        super().__init__()
        self.operation: Any = {"+": torch.add, "-": torch.sub, "*": torch.mul, "/": torch.div}[
            operation
        ]

    def forward(self, x: Tensor) -> Tensor:
        a, b = x.split(1, -1)
        return self.operation(a, b.clamp(min=1e-3) if self.operation is torch.div else b)


class Recurrent(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lstm, self.output = nn.LSTM(1, 16, batch_first=True), nn.Linear(16, 1)

    def forward(self, z: Tensor) -> Tensor:
        y: Tensor = self.output(self.lstm(z[..., None] / 5)[0][:, -1])[:, 0]
        return 10 * y


@dataclass(frozen=True)
class Setup:
    """What is calculated, by which head, and what ties the two halves down."""

    operation: str
    head: str
    length: int = 2
    discrete: bool = True  # a choice among the numbers 0 to 9, or else any one number
    clamp: bool = True
    penalty: float = (
        0.0  # on the weights' distance from -1, 0 or 1, phased in over a quarter of the steps
    )
    r_z: float = 0.0
    steps: int = 3000
    pilots: int = (
        1  # starts, of which the one with the least loss after a twelfth of the steps goes on
    )
    sample: bool = False  # train on the 5,000 bundled digits

    def build(self) -> nn.Module:
        heads: dict[str, Any] = {
            unit.__name__: partial(unit, 2, 1) for unit in (NAC, NALU, NAU, NMU, NPU, RealNPU)
        }
        heads["Dense"] = lambda: nn.Sequential(nn.Linear(2, 64), nn.Softplus(), nn.Linear(64, 1))
        heads["exact"] = partial(Exact, self.operation)
        require_choice("head", self.head, [*heads, "LSTM"])
        if self.head == "LSTM":
            return Recurrent()
        unit = heads[self.head]()
        if not self.clamp:
            unit.bounds.clear()
        if isinstance(unit, RealNPU):
            unit.g.requires_grad_(False).fill_(
                1
            )  # both inputs matter, and a half-open gate bends them
        return Fold(unit)

    def result(self, digits: np.ndarray) -> np.ndarray:
        return reduce(OPERATIONS[self.operation], digits.T.astype(float))

    def valid(self, digits: np.ndarray) -> np.ndarray:
        """Nothing is divided by 0, and a long product has no 0, which would make it trivial."""
        if self.operation == "/" or (self.operation == "*" and self.length > 2):
            return np.all(digits[:, self.operation == "/" :] > 0, axis=1)
        return np.ones(len(digits), bool)


def weights(head: nn.Module) -> Tensor:
    """The unit's two weights; none for a head that is no unit."""
    unit = getattr(head, "unit", None)
    return getattr(unit, "W", getattr(unit, "W_r", torch.zeros(0))).flatten()


def held_out(pairs: np.ndarray) -> np.ndarray:
    """The 20 pairs that no training has: digits 3 or 7 apart. Each digit is in four of them."""
    return np.isin(abs(pairs[:, 0] - pairs[:, 1]), [3, 7])


def encoder(outputs: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Sequential(nn.Conv2d(1, 16, 5, stride=2), nn.ReLU()),
        nn.Sequential(nn.Conv2d(16, 32, 5, stride=2), nn.ReLU()),
        nn.Sequential(nn.Flatten(), nn.Linear(512, 128), nn.ReLU()),
        nn.Linear(128, outputs),
    ).to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def discrete_loss(logits: Tensor, head: nn.Module, y: Tensor, scale: float) -> Tensor:
    """-log of the sum, over all readings z, of P(z | images) P(y | head(z)), with Cauchy errors."""
    log_p = reduce(
        lambda p, q: (p[:, :, None] + q[:, None]).flatten(1), logits.log_softmax(-1).unbind(1)
    )
    readings = torch.cartesian_prod(*[torch.arange(10.0)] * logits.shape[1])
    errors = ((head(readings) - y[:, None]) / scale).clamp(-1e6, 1e6)
    return -(log_p - errors.square().log1p()).logsumexp(1).mean()


def scalar_loss(z: Tensor, head: nn.Module, y: Tensor, setup: Setup) -> Tensor:
    """The squared error, and Madsen and Johansen's R_z: a small weight must not hide a large z."""
    loss: Tensor = (head(z) - y).square().mean()
    if setup.r_z:
        neutral, W = float(setup.operation == "*"), head.get_parameter("unit.W")
        loss = loss + setup.r_z * ((1 - W.abs()) * (z.mean() - neutral) ** 2).mean()
    return loss


def _batch(digits: mnist.Digits, setup: Setup, rng: Generator) -> tuple[Tensor, Tensor, Tensor]:
    """Shifted images; sequences of distinct positions among them; and each sequence's result."""
    rows = rng.integers(len(digits.labels), size=BATCH)
    top, left = rng.integers(0, 3, 2)
    images = nn.functional.pad(digits.images[rows], (1, 1, 1, 1))[
        ..., top : top + 28, left : left + 28
    ]
    picks = rng.integers(1, BATCH // setup.length, (SEQUENCES, setup.length)).cumsum(1)
    picks = (picks + rng.integers(BATCH, size=(SEQUENCES, 1))) % BATCH
    labels = digits.labels.numpy()[rows][picks]
    keep = setup.valid(labels) & ~(held_out(labels) & (setup.length == 2))
    return images / 255, torch.tensor(picks[keep]), torch.tensor(setup.result(labels[keep])).float()


def train(
    cnn: nn.Sequential,
    head: nn.Module,
    setup: Setup,
    digits: mnist.Digits,
    rng: Generator,
    half: bool = True,
) -> float:
    """Adam, with the CNN held back at first while the head finds its scale. Returns the loss."""
    results, losses = torch.cat([_batch(digits, setup, rng)[2] for _ in range(20)]), []
    spread = float((results - results.median()).abs().median())
    groups: Any = [{"params": cnn.parameters()}, {"params": [*head.parameters()]}]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0, fused=True)
    for t in range(setup.steps):
        done = t / setup.steps
        rate = min(1, 2 * (1 - done))
        optimiser.param_groups[0]["lr"] = 3e-3 * rate * min(1, (done / 0.1) ** 2)
        optimiser.param_groups[1]["lr"] = (2e-2 if setup.discrete else 3e-3) * rate
        images, picks, y = _batch(digits, setup, rng)
        with torch.autocast("cpu", enabled=half and has_bfloat16()):
            features = cnn[:-1](images)
        z = cnn[-1](features.float())[picks]
        if setup.discrete:
            loss = discrete_loss(z, head, y, scale=spread / 3 * 0.1**done)
        else:
            loss = scalar_loss(z[..., 0], head, y, setup)
        if setup.penalty and len(weights(head)):
            loss = loss + setup.penalty * min(1, 4 * done) * discreteness(weights(head))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return float(np.nan_to_num(np.mean(losses[-30:]), nan=np.inf))


def fit(setup: Setup, seed: int, digits: mnist.Digits) -> tuple[nn.Sequential, nn.Module]:
    torch.manual_seed(seed)
    rng = np.random.default_rng([TRAINING, seed])
    starts = [(encoder(10 if setup.discrete else 1), setup.build()) for _ in range(setup.pilots)]
    if len(starts) > 1:
        brief = replace(setup, steps=setup.steps // 12 + 1, penalty=0)
        starts.sort(key=lambda start: train(start[0], start[1], brief, digits, rng))
    train(*starts[0], setup, digits, rng)
    return starts[0]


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
    found: dict[str, Any] = {
        "z": (z.argmax(1).byte() if setup.discrete else z[:, 0].half()).numpy()
    }
    found["head"] = flatten(nn.Sequential(head, nn.Linear(1, 1)))[
        :-2
    ].numpy()  # even if it has no weights
    if probes:
        from sklearn.linear_model import RidgeClassifier

        for name, seen, unseen in zip(LAYERS, _layers(cnn, validation), hidden, strict=False):
            classifier = RidgeClassifier(alpha=100 * float(seen.square().mean()) + 1e-6)
            found[name] = classifier.fit(seen.numpy(), validation.labels).score(
                unseen.numpy(), test.labels
            )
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
                train(
                    encoder(10 if setup.discrete else 1),
                    setup.build(),
                    setup,
                    noise,
                    rng,
                    half=False,
                )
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


def ours(operation: str, head: str, quick: bool, steps: int, length: int = 2) -> Setup:
    """Our recipe. A power unit divides only if it starts with the right signs: hence pilots."""
    pilots = 10 if operation == "/" and head != "exact" and not quick else 1
    return Setup(operation, head, length, penalty=5, steps=steps, pilots=pilots, sample=quick)
