import ast
import math
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits

from narith import NAU, NMU, NTM, Recipe
from narith.engine import compiler
from narith.engine.bptt import Unrolled
from narith.engine.jobs import Job, Progress, advance, train_steps
from narith.engine.learner import Learner
from narith.engine.stacked import Stacked, learner_kind
from narith.errors import NarithError
from narith.experiments.turing import ADAM, GRAVES
from narith.models.flat import flatten
from narith.models.ntm import TAPE
from narith.runs import pools, training
from narith.runs.store import Store
from narith.tasks import Arithmetic, Copy, Function, Slices
from narith.tasks.base import tensors

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
needs_compiler = pytest.mark.skipif(not compiler.available(), reason="no C++ compiler")


def stack():
    return nn.Sequential(NAU(1, 3), NMU(3, 3), NAU(3, 1, clamp=False))


def plain_loop(notebook):
    """The function of that name, exactly as the notebook shows it."""
    tree = ast.parse((NOTEBOOKS / f"{notebook}.py").read_text("utf-8"))
    tree.body = [node for node in tree.body if getattr(node, "name", "") == "plain_loop"]
    names = {
        "torch": torch,
        "np": np,
        "binary_cross_entropy_with_logits": binary_cross_entropy_with_logits,
    }
    exec(compile(tree, notebook, "exec"), names)
    return names["plain_loop"]


def costs_of(learner, seeds, batches):
    state, costs = learner.start(seeds), []
    for t, batch in enumerate(batches):
        cost, *state = learner.step(
            state, torch.tensor(learner.recipe.schedule(t)), *tensors(batch)
        )
        costs.append(cost)
    return torch.stack(costs, 1)


@needs_compiler
def test_stacked_and_compiled_agrees_with_the_notebooks_plain_loop():
    recipe = Recipe(
        "", stack, Function(lambda x: 3 * x**2), 150, lr=0.03
    )  # fast enough to hit bounds
    fast = costs_of(Stacked(recipe, fast=True), [0, 1, 2], [recipe.task.on_grid] * 150)
    for seed in range(3):
        model = recipe.build(seed)
        plain = plain_loop("12_simple_functions")(model, *recipe.task.on_grid, 150, 0.03)
        np.testing.assert_allclose(fast[seed], plain, rtol=5e-3, atol=1e-5)
    assert model[0].bounded("W").abs().max() == 1


@needs_compiler
def test_compiled_ntm_agrees_with_the_notebooks_plain_loop():
    model = partial(
        NTM, 9, 8, "lstm", hidden=16, heads=2, width=6, memory="learned", training_rows=16
    )
    recipe = Recipe("", model, Copy((1, 6)), 12, lr=0.01, betas=(0.9, 0.99), clip_norm=10)
    rng = np.random.default_rng(0)
    batches = [recipe.task.sample(rng, 4) for _ in range(12)]
    learner = Learner(recipe, fast=True)
    fast = costs_of(learner, [0], batches)
    batch, theta = tensors(batches[0]), learner.start([0])[0]
    learner.model.eval()  # which gives it all 128 rows
    expected = recipe.task.cost(recipe.build(0).eval()(batch[0]), batch[1]).mean()
    torch.testing.assert_close(learner.costs(theta, *batch)[0], expected)
    np.testing.assert_allclose(
        fast[0], plain_loop("21_copy")(recipe.build(0), batches, 0.01), rtol=1e-4
    )


def test_the_papers_optimiser_is_graves_rmsprop_with_clipping():
    assert GRAVES == {"batch": 1, "optimiser": "graves", "clip_value": 10, "clip_back": 10}
    learner = Learner(Recipe("", lambda: nn.Linear(1, 1, bias=False), Arithmetic("+"), 9, **GRAVES))
    state = learner.start([0])
    w, n, m, delta = state[0].item(), 0, 0, 0
    for g in (0.001, -3.0, 40.0, 0.5):
        state = learner.update(torch.tensor([1, 0.1, 0]), *state, torch.tensor([[g]]))
        d = min(g, 10)
        n, m = 0.95 * n + 0.05 * d * d, 0.95 * m + 0.05 * d
        delta = 0.9 * delta - 0.1 * d / math.sqrt(n - m * m + 1e-4)
        w += delta
        assert state[0].item() == pytest.approx(w, rel=1e-5)


def test_schedules():
    recipe = Recipe("", stack, Copy(), 100, lr=2, warmup=10, cooldown=0.4, penalty=8, ramp=(20, 60))
    found = [recipe.schedule(t)[1:] for t in (0, 9, 30, 80)]
    np.testing.assert_allclose(found, [(0.2, 0), (2, 0), (2, 2), (1, 8)])


@pytest.mark.parametrize("kind", [Learner, Stacked])
def test_penalties_reach_the_gradient(kind):
    plain = Recipe("", lambda: NAU(2, 1), Arithmetic("+"), 9)
    theta, batch = (
        torch.tensor([[0.8, -0.3]]),
        tensors(plain.task.sample(np.random.default_rng(0), 4)),
    )
    g = [
        kind(r).gradient(theta, *batch, torch.tensor(4.0))[0]
        for r in (plain, replace(plain, l1=0.5, penalty=9))
    ]
    torch.testing.assert_close(g[1] - g[0], torch.tensor([[0.5 - 2, -0.5 - 2]]))


def test_a_seed_trains_the_same_alone_or_stacked():
    recipe = Recipe("", stack, Function(np.square), 30, clip_norm=0.1)
    together, alone = Stacked(recipe), Learner(recipe)
    stacked = train_steps(together, together.start([4, 5]), 0, range(30))[0][0]
    torch.testing.assert_close(
        stacked[1], train_steps(alone, alone.start([5]), 0, range(30))[0][0][0]
    )


class Fragile(nn.Module):
    """A reader's own unit, which has no gradient once its weight is negative."""

    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.rand(1) * 2 - 0.9)

    def forward(self, x):
        return self.w.sqrt() * x


def test_a_diverged_seed_is_recorded_and_spoils_no_other(tmp_path):
    recipe = Recipe("fragile", Fragile, Function(lambda x: x), 400, seeds=8, lr=0.02)
    (run,) = Store(None, tmp_path).runs([recipe])
    doomed = np.array([recipe.build(seed).w.item() < 0 for seed in range(8)])
    assert 0 < doomed.sum() < 8
    assert run.per_seed("diverged").tolist() == doomed.tolist()
    assert (run.per_seed("score")[~doomed] < 1e-6).all()
    assert not doomed[run.best]


class Branching(nn.Module):
    """`vmap` can do none of this: a branch on data, dropout, and running statistics."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.BatchNorm1d(2), nn.Dropout(0.001), nn.Linear(2, 1))

    def forward(self, x):
        return self.layers(x if x.sum() > 0 else -x)


def test_a_module_that_cannot_be_stacked_still_trains(tmp_path):
    recipe = Recipe("branching", Branching, Arithmetic("+"), 300, seeds=2, lr=0.05, checks=5)
    assert learner_kind(recipe) is Learner
    (run,) = Store(None, tmp_path).runs([recipe])
    np.testing.assert_allclose(run.predict(np.array([[1.2, 1.7]])), 2.9, atol=0.1)


def test_frozen_weights_stay_and_the_best_checkpoint_is_kept():
    def model():
        return nn.Sequential(nn.Linear(1, 2).requires_grad_(False), nn.Linear(2, 1))

    recipe = Recipe("", model, Function(np.square), 40, lr=3, checks=40)
    progress = advance(Job("frozen", recipe, (0,), Stacked, False), Progress(), 99)
    torch.testing.assert_close(progress.state[0][0, :4], flatten(recipe.build(0))[:4])
    curve = progress.curves["validation"][0]
    assert Stacked(recipe).validate(progress.kept["theta"])["validation"] == curve.min() < curve[-1]


def test_without_a_compiler_it_runs_eagerly_and_says_so_once(monkeypatch):
    monkeypatch.setattr(compiler, "available", lambda: False)
    recipe = Recipe("", stack, Function(np.square), 10**6)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        assert not any(job.fast for _ in range(2) for job in training.plan(recipe, ""))
    assert ["compiler" in str(warning.message) for warning in caught] == [True]


def test_mismatched_shapes_are_not_broadcast(tmp_path):
    with pytest.raises(NarithError, match=r"model gives \(.*3\)"):
        Store(None, tmp_path).runs([Recipe("", lambda: NAU(2, 3), Arithmetic("+"), 9)])


@needs_compiler
def test_copy_trains_from_nothing_until_solved(tmp_path):
    model = partial(NTM, 9, 8, bias=TAPE)
    recipe = Recipe("copy", model, Copy(), 3000, **ADAM, stop_below=0.01)
    store = Store(None, tmp_path)
    (run,) = store.runs([recipe])
    assert run.curves["in range"][0, 0] > 1
    assert run.curves["in range"][0, -1] < 0.01
    assert store.test(run, Copy((30, 30)), 100, None)["wrong bits"].mean() < 0.5


def test_the_gradient_is_clipped_at_each_step_back_in_time():
    class Doubling(nn.Module):
        def __init__(self):
            super().__init__()
            self.w = nn.Parameter(torch.ones(1, 1))

        def start(self, batch):
            return (self.w.repeat(batch, 1),)

        def step(self, x, state):
            return 2 * state[0], (2 * state[0],)

    for clip, expected in (math.inf, 2**8), (10, 10):
        model = Doubling()
        Unrolled(model, compiler.eager, clip)(torch.zeros(4, 8, 1))[:, -1].mean().backward()
        assert model.w.grad.item() == expected


def test_a_collapsed_seed_is_rewound():
    class Poisoned(Function):
        def sample(self, rng, batch, progress=1.0):
            x, y = self.on_grid
            return x, y * np.nan if progress == 0.5 else y

    recipe = Recipe("", lambda: nn.Linear(1, 1), Poisoned(lambda x: 2 * x), 400, lr=0.02)
    for rewind in math.inf, 2:
        job = Job(f"rewind {rewind}", replace(recipe, rewind=rewind), (0,), Stacked, False)
        progress = advance(job, Progress(), 99)
        assert progress.step == (400 if rewind == 2 else 208)
        assert progress.state[0].isfinite().all() == (rewind == 2)


def test_a_recurrent_step_with_dropout_is_not_recomputed():
    def noisy():
        model = NTM(9, 8, rows=4)
        model.output.insert(0, nn.Dropout())
        return model

    found = []
    for clip_back in math.inf, 1e9:  # a finite one asks for the backward pass that recomputes
        learner = Learner(Recipe("", noisy, Copy((2, 2)), 1, clip_back=clip_back))
        batch = tensors(learner.recipe.task.sample(np.random.default_rng(0), 2))
        torch.manual_seed(0)
        found.append(learner.gradient(learner.start([0])[0], *batch, torch.zeros(()))[0])
    torch.testing.assert_close(*found)


def test_a_workers_memory_does_not_grow_as_it_trains():
    resource = pytest.importorskip("resource")

    def model():
        return nn.Sequential(NAU(10, 10), NMU(10, 10), NAU(10, 1))

    recipe = Recipe("", model, Slices("+", inputs=10), 8, checks=8)
    job = Job("", recipe, tuple(range(100)), Stacked, False)
    with pools.workers(1) as pool:
        progress, sizes = Progress(), []
        while not progress.done:
            progress = pool.submit(advance, job, progress, 0).result()
            sizes.append(pool.submit(resource.getrusage, resource.RUSAGE_SELF).result().ru_maxrss)
    assert sizes[-1] < 1.25 * sizes[1]


@needs_compiler
def test_a_readers_recurrent_step_compiles_to_autograds_gradient():
    class Awkward(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear(6, 4)

        def start(self, batch):
            return torch.ones(batch, 4), torch.ones(batch, 5, 4)

        def step(self, x, state):
            h, M = self.layer(torch.cat([x, state[0]], -1)), state[1].clone()
            h[:, :2] *= 2
            M[:, 0] += h
            count = (x > 0).sum(-1, keepdim=True) + torch.ones(3).sum()
            return (M.sum(1) * h).tanh() / count, (h.softmax(-1), M)

    torch.manual_seed(0)
    model, x = Awkward(), torch.randn(4, 3, 2)
    state, total = model.start(4), 0
    for x_t in x.unbind(1):
        y, state = model.step(x_t, state)
        total += y.square().sum()
    fast = Unrolled(model, compiler.compiled, math.inf)(x).square().sum()
    found = [torch.autograd.grad(loss, [*model.parameters()]) for loss in (fast, total)]
    torch.testing.assert_close(*found)
