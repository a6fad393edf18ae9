"""Whatever the module, `lab.train` gives what a plain PyTorch loop gives."""

import random
from collections import deque
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils.parametrizations import spectral_norm

from narith import NAU, NMU, Recipe
from narith.errors import NarithError
from narith.identity.parcels import Parcel
from narith.recipe import seeded
from narith.runs import scheduler, training
from narith.runs.store import Store
from narith.tasks import Batch, SequenceTask, Task

STEPS, SEEDS = 6, [7, 8]


@dataclass(frozen=True)
class Fixed(Task):
    """Its batches depend on the step alone, so that a plain loop can be given the same."""

    widths: tuple = (2,)

    def sample(self, rng, batch, progress=1.0) -> Batch:
        step = round(progress * STEPS)
        x = np.random.default_rng(step).uniform(1, 2, (8, self.widths[step % len(self.widths)]))
        return x, x.sum(1, keepdims=True)


class Sequences(SequenceTask):
    def sample(self, rng, batch, progress=1.0):
        step = round(progress * STEPS)
        x = np.random.default_rng(step).integers(0, 2, (4, [3, 2, 9, 4, 9, 2, 3][step], 2))
        return x, x[:, -2:, :1]


class Base(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = nn.Linear(2, 2), nn.Linear(2, 1)
        self.setup()

    def setup(self):
        pass

    def forward(self, x):
        return self.b(self.a(x).tanh())


class Shared(Base):
    """Tied, frozen and unused weights, a constant buffer, and work in place."""

    def setup(self):
        self.c, self.unused = nn.Linear(2, 2), nn.Linear(2, 2)
        self.c.weight = self.a.weight
        self.b.bias.requires_grad_(False)
        self.register_buffer("k", torch.rand(2))

    def forward(self, x):
        return self.b(self.c(self.a(x).mul_(self.k)) * (2 if self.training else 1))


class Counter(Base):
    t = 0

    def forward(self, x):
        self.t += 1
        return super().forward(x) * self.t


CALLS = [0]


class GlobalCounter(Base):
    def forward(self, x):
        CALLS[0] += 1
        return super().forward(x) * CALLS[0]


class Mean(Base):
    """A buffer that begins as None, and is assigned to."""

    def setup(self):
        self.register_buffer("m", None)

    def forward(self, x):
        if self.training:
            self.m = x.mean(0) if self.m is None else (self.m + x.mean(0)) / 2
        return super().forward(x - self.m)


class Recent:
    def __init__(self):
        self.means = deque([np.zeros(2, "f4")], maxlen=3)


class Helper(Base):
    def setup(self):
        self.recent = Recent()

    def forward(self, x):
        if self.training:
            self.recent.means.append(x.mean(0).numpy())
        return super().forward(x - torch.tensor(np.mean(self.recent.means, 0)))


class OwnNoise(Base):
    def setup(self):
        self.rng = np.random.default_rng(3)

    def forward(self, x):
        return super().forward(x + self.rng.normal())


class LateClamp(Base):
    """The clamp changes nothing at first."""

    def setup(self):
        self.b.bias.data.zero_()

    def forward(self, x):
        self.b.bias.data.clamp_(-0.1, 0.1)
        return super().forward(x)


class Hooked(Base):
    def setup(self):
        self.a.weight.register_hook(lambda g: g * torch.eye(2))


class Masked(Base):
    def setup(self):
        self.register_buffer("mask", torch.rand(2) > 0.5)
        self.shift = np.random.normal() + random.random()

    def forward(self, x):
        return self.b(self.a(x) * self.mask) + self.shift


class Aliased(Base):
    def setup(self):
        self.same = [self.a.weight.detach()]

    def forward(self, x):
        return super().forward(x @ self.same[0])


class Sometimes(Base):
    """torch's Adam leaves a weight alone while it has no gradient."""

    def forward(self, x):
        return self.b(self.a(x) if x[0, 0] > 1.5 else x)


class Single(Base):
    def forward(self, x):
        return super().forward(x @ torch.eye(2))  # which float64 inputs cannot pass


class Wide(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.rand(1))

    def forward(self, x):
        return self.w * x.sum(1, keepdim=True)


class Rnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.out = nn.Linear(5, 3), nn.Linear(3, 1)
        self.first = nn.Parameter(torch.rand(3))
        self.register_buffer("gain", torch.rand(3))

    def start(self, batch):
        return (self.first.expand(batch, -1),)

    def step(self, x, state):
        h = torch.tanh(self.cell(torch.cat([x, state[0]], 1))) * self.gain
        return self.out(h), (h,)

    def forward(self, x):
        state, ys = self.start(len(x)), []
        for t in range(x.shape[1]):
            y, state = self.step(x[:, t], self.carried(state, t))
            ys.append(y)
        return torch.stack(ys, 1)

    def carried(self, state, t):
        return state


class Capped(Rnn):
    def forward(self, x):
        return super().forward(x).clamp(max=50)  # which no probe would reach


class Truncated(Rnn):
    """Only its longer sequences are more than a loop."""

    def carried(self, state, t):
        return (state[0].detach(),) if t == 7 else state


class Backwards(Rnn):
    def forward(self, x):
        return super().forward(x[:, [*reversed(range(x.shape[1]))]])


class Growing(Rnn):
    def step(self, x, state):
        y, (h,) = super().step(x, (state[0].view(len(x), -1, 3).mean(1),))
        return y, (torch.cat([state[0], h], 1),)

    def start(self, batch):
        return (self.first.repeat(batch, 1),)


class Complex(Base):
    def setup(self):
        self.z = nn.Parameter(torch.randn(2, dtype=torch.complex64))

    def forward(self, x):
        return super().forward((x * self.z).abs())


def stack(*layers):
    return lambda: nn.Sequential(*(make() for make in layers), nn.Linear(2, 1))


# Each with its task, and a word from why it needs plain autograd.
MODULES = {
    "units": (stack(lambda: NAU(2, 2), lambda: NMU(2, 2)), Fixed(), ""),
    "shared": (Shared, Fixed(), ""),
    "float64": (lambda: Base().double(), Fixed(), ""),
    "float32 only": (Single, Fixed(), ""),
    "lazy": (stack(lambda: nn.LazyLinear(2)), Fixed(), ""),
    "counter": (Counter, Fixed(), "state"),
    "buffer": (Mean, Fixed(), "state"),
    "helper object": (Helper, Fixed(), "out of torch"),
    "own generator": (OwnNoise, Fixed(), "state"),
    "batch norm": (stack(lambda: nn.BatchNorm1d(2, momentum=None)), Fixed(), "tensor's value"),
    "spectral norm": (stack(lambda: spectral_norm(nn.Linear(2, 2))), Fixed(), "buffers"),
    "late clamp": (LateClamp, Fixed(), "own weights"),
    "complex": (Complex, Fixed(), "float32"),
    "hook": (Hooked, Fixed(), "hooks"),
    "random mask": (Masked, Fixed(), "seeds differ"),
    "alias": (Aliased, Fixed(), "differ"),
    "branch": (Sometimes, Fixed(), "branches"),
    "widths": (Wide, Fixed((2, 5, 3)), "shapes"),
    "recurrent": (Rnn, Sequences(), ""),
    "truncated": (Truncated, Sequences(), ""),
    "capped": (Capped, Sequences(), "does more"),
    "backwards": (Backwards, Sequences(), "does more"),
    "growing state": (Growing, Sequences(), "one shape"),
}


def plain_loop(recipe, seed):
    recipe = Parcel(recipe).open()
    model = recipe.build(seed)
    dtype = next(model.parameters()).real.dtype
    optimiser = torch.optim.Adam(model.parameters(), recipe.lr)
    for t in range(STEPS):
        x, y = (torch.tensor(a, dtype=dtype) for a in recipe.task.sample(None, 8, t / STEPS))
        optimiser.zero_grad()
        recipe.task.cost(model(x), y).mean().backward()
        optimiser.step()
    return model.eval()


@pytest.fixture
def train(in_process, monkeypatch, tmp_path):
    """As for a long run, which is stacked or compiled if it may be, and paused at each check."""
    monkeypatch.setattr(training, "WORTH_COMPILING", 1)
    monkeypatch.setattr(scheduler, "SLICE", 0)

    def run(model, task):
        options = dict(first_seed=SEEDS[0], lr=0.05, checks=3, keep="last")
        recipe = Recipe("odd", model, task, STEPS, len(SEEDS), **options)
        return recipe, Store(None, tmp_path).runs([recipe])[0]

    return run


@pytest.mark.parametrize(("model", "task", "why"), MODULES.values(), ids=MODULES)
def test_it_trains_as_a_plain_loop_does(train, capsys, model, task, why):
    recipe, run = train(model, task)
    said = [line for line in capsys.readouterr().err.splitlines() if "plain autograd" in line]
    assert [why in line for line in said] == ([True] if why else [])
    assert run.record["hardware"]["compiled"] == (not why)
    for seed, trained in zip(SEEDS, run.models(), strict=True):
        x = torch.tensor(task.sample(None, 8)[0], dtype=next(trained.parameters()).real.dtype)
        torch.testing.assert_close(trained(x), plain_loop(recipe, seed)(x), rtol=1e-3, atol=1e-4)
    np.testing.assert_allclose(run.predict(x)[-1], run.model(-1)(x).detach(), 1e-4, 1e-5)


class Tokens(Task):
    def sample(self, rng, batch):
        x = rng.integers(4, size=batch)
        return x, 3 - x

    def cost(self, output, y):
        return nn.functional.cross_entropy(output, y, reduction="none")


@pytest.mark.parametrize("seeds", [1, 4])
def test_tokens_and_class_labels_stay_integers(in_process, tmp_path, seeds):
    recipe = Recipe("tokens", lambda: nn.Embedding(4, 4), Tokens(), 40, seeds, lr=0.3, checks=2)
    (run,) = Store(None, tmp_path).runs([recipe])
    assert run.predict(np.arange(4)).argmax(-1).tolist() == [[3, 2, 1, 0]] * seeds


def test_state_outside_the_module_trains_rightly_and_is_not_passed_off_as_stored(train, capsys):
    recipe, run = train(GlobalCounter, Fixed())
    assert "A seed that is stopped must start again." in capsys.readouterr().err
    expected = plain_loop(recipe, SEEDS[0]).b.weight
    torch.testing.assert_close(run.weights["b.weight"][0], expected, rtol=1e-3, atol=1e-4)
    assert CALLS == [0]
    with pytest.raises(NarithError, match="state that a run cannot hold"):
        run.model()


class Noisy(Wide):
    def __init__(self, draw):
        super().__init__()
        self.draw = draw

    def forward(self, x):
        return x.sum(1, keepdim=True) + 0 * self.w + self.draw(x) * self.training


def filled_in_place(x):
    noise = torch.zeros(len(x), 1)
    noise.uniform_()
    return noise


@pytest.mark.parametrize(
    ("draw", "stacked"),
    [
        (lambda x: torch.rand_like(x[:, :1]), True),
        (lambda x: nn.functional.dropout(x[:, :1]), True),
        (lambda x: torch.empty(len(x), 1).uniform_(1, 5) + torch.empty(1).normal_(), True),
        (filled_in_place, False),
        (lambda x: np.random.normal(), False),
        (lambda x: random.random(), False),
        (lambda x: np.random.default_rng().normal(), False),
    ],
)
def test_noise_is_new_at_each_step_and_for_each_seed(train, draw, stacked):
    with seeded(0):
        _, run = train(lambda: Noisy(draw), Fixed())
    assert run.record["hardware"]["compiled"] == stacked
    assert len(np.unique(run.curves["train"].round(5))) == run.curves["train"].size


def test_if_compiling_fails_it_trains_eagerly_and_says_so(train, monkeypatch, capsys):
    monkeypatch.setattr(
        "narith.engine.inductor.build", lambda graph: Path("no/Python.h").read_text()
    )
    recipe, run = train(Rnn, Sequences())
    assert "trains eagerly, as compiling failed: FileNotFoundError" in capsys.readouterr().err
    assert not run.record["hardware"]["compiled"]
    torch.testing.assert_close(run.model(0).out.weight, plain_loop(recipe, SEEDS[0]).out.weight)
