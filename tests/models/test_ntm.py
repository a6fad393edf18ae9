import numpy as np
import pytest
import torch

from narith import LSTM, NTM, pretrained
from narith.errors import NarithError
from narith.experiments.turing.figures import parameter_count
from narith.models import memory
from narith.models.ntm import TAPE, StackedLSTM
from narith.tasks import AssociativeRecall, Copy, DynamicNGrams, PrioritySort, RepeatCopy
from narith.tasks.base import tensors


def test_memory_equals_the_papers_equations_in_loops():
    rng, N, W, H = np.random.default_rng(0), 5, 3, 2
    M, k, e, a = rng.normal(size=(N, W)) * 100, *rng.uniform(0.1, 1, (3, H, W))
    k, w_prev, s = k * 100, rng.dirichlet(np.ones(N), H), rng.dirichlet(np.ones(3), H)
    beta, g, gamma = 2.0, 0.3, 2.5

    w = np.zeros((H, N))
    for h in range(H):
        K = [k[h] @ M[i] / np.linalg.norm(k[h]) / np.linalg.norm(M[i]) for i in range(N)]
        w_c = np.exp(beta * np.array(K)) / np.exp(beta * np.array(K)).sum()
        w_g = g * w_c + (1 - g) * w_prev[h]
        by_offset = {N - 1: s[h, 0], 0: s[h, 1], 1: s[h, 2]}
        shifted = [sum(w_g[j] * by_offset.get((i - j) % N, 0) for j in range(N)) for i in range(N)]
        w[h] = np.array(shifted) ** gamma / sum(v**gamma for v in shifted)
    written = np.array(
        [M[i] * np.prod([1 - w[h, i] * e[h] for h in range(H)], 0) + w[:, i] @ a for i in range(N)]
    )

    M, k, e, a, w_prev, s = map(torch.tensor, (M.T, k, e, a, w_prev, s))
    ours = memory.sharpen(
        memory.shift(memory.gate(memory.content(M, k, beta), w_prev, g), s), gamma
    )
    M = memory.add(memory.erase(M, ours, e), ours, a)
    np.testing.assert_allclose(ours, w, rtol=1e-6)
    np.testing.assert_allclose(M.T, written, rtol=1e-6)
    np.testing.assert_allclose(memory.read(M, ours), w @ written, rtol=1e-6)


def test_stacked_controller_equals_torchs_lstm():
    torch.manual_seed(0)
    ours, theirs, x = StackedLSTM(3, 4, 2), torch.nn.LSTM(3, 4, 2), torch.randn(5, 2, 3)
    for layer, (W_x, W_h, b_x, b_h) in zip(ours.layers, theirs.all_weights, strict=True):
        layer.weight.data, layer.bias.data = torch.cat([W_x, W_h], 1), b_x + b_h
    state = ours.start(2)
    for x_t, expected in zip(x, theirs(x)[0], strict=True):
        h, state = ours(x_t, state)
        torch.testing.assert_close(h, expected)


@pytest.mark.parametrize("controller", ["ff", "lstm"])
def test_gradcheck(controller):
    torch.manual_seed(0)
    ntm = NTM(2, 2, controller, hidden=3, layers=2, heads=2, rows=4, width=2).double()
    assert torch.autograd.gradcheck(
        ntm, torch.rand(1, 3, 2, dtype=torch.float64, requires_grad=True)
    )


@pytest.mark.parametrize("controller", ["ff", "lstm"])
@pytest.mark.parametrize("scale", [0, 1, 1000])
def test_finite_on_zero_memory_and_extreme_sharpening(controller, scale):
    torch.manual_seed(0)
    ntm = NTM(3, 2, controller, heads=2, rows=16, bias=TAPE)
    for weight in ntm.interface.parameters():
        weight.data *= scale
    logits = ntm(torch.cat([torch.zeros(2, 3, 3), torch.ones(2, 3, 3)], 1))
    assert logits.isfinite().all()
    assert all(g.isfinite().all() for g in torch.autograd.grad(logits.sum(), [*ntm.parameters()]))


def test_trace_and_changing_the_rows():
    ntm, x = NTM(3, 2, heads=4, memory="random"), torch.rand(2, 5, 3)
    ntm.rows = 7
    trace = ntm.trace(x)
    assert trace.w_write.shape == trace.w_read.shape == (2, 5, 4, 7)
    assert trace.adds.shape == trace.reads.shape == (2, 5, 4, 20)
    torch.testing.assert_close(trace.w_read.sum(-1), torch.ones(2, 5, 4))
    torch.testing.assert_close(trace.reads, trace.w_read @ trace.memory.mT)
    torch.testing.assert_close(trace.logits, ntm(x))


def test_bad_input_is_named():
    with pytest.raises(NarithError, match=r"\(batch, time, 9\)"):
        NTM(9, 8)(torch.zeros(4, 9))
    with pytest.raises(NarithError, match="Choose from: ff, lstm"):
        NTM(9, 8, "gru")
    with pytest.raises(NarithError, match="Did you mean copy"):
        pretrained("cpy", "ntm-ff")


@pytest.mark.parametrize(
    ("sizes", "published"),
    [((10, 9, 256), 1_352_969), ((8, 6, 256), 1_344_518), ((1, 1, 128), 331_905)],
)
def test_lstm_has_the_papers_parameter_counts(sizes, published):
    assert parameter_count(LSTM(*sizes)) == published


@pytest.mark.parametrize("model", ["ntm-ff", "ntm-lstm"])
@pytest.mark.parametrize(
    ("name", "task", "most_bits"),
    [
        ("copy", Copy((120, 120)), 2),
        ("repeat_copy", RepeatCopy((7, 7), (5, 5)), 1),
        ("associative_recall", AssociativeRecall((6, 6)), 1),
    ],
)
@torch.no_grad()
def test_pretrained_models_solve_their_tasks(model, name, task, most_bits):
    x, y = tensors(task.sample(np.random.default_rng(123), 32))
    assert task.cost(pretrained(name, model)(x), y).mean() < most_bits


def test_training_rows_apply_in_training_alone():
    ntm, x = NTM(9, 8, memory="random", training_rows=5), torch.zeros(1, 2, 9)
    assert [ntm.train(mode).trace(x).memory.shape[-1] for mode in (True, False)] == [5, 128]


@pytest.mark.parametrize(("model", "most_bits"), [("ntm-ff", 2), ("ntm-lstm", 18)])
@torch.no_grad()
def test_pretrained_models_sort_better_than_the_papers_18_bits(model, most_bits):
    x, y = tensors(PrioritySort().sample(np.random.default_rng(123), 256))
    assert PrioritySort().cost(pretrained("priority_sort", model)(x), y).mean() < most_bits


@pytest.mark.parametrize(("model", "most_bits"), [("ntm-ff", 5), ("ntm-lstm", 0.5)])
@torch.no_grad()
def test_pretrained_models_are_near_the_optimal_estimator(model, most_bits):
    task = DynamicNGrams()
    x, y = tensors(task.sample(np.random.default_rng(123), 32))
    excess = task.cost(pretrained("dynamic_ngrams", model)(x), y) - task.cost(task.optimal(y, x), y)
    assert excess.mean() < most_bits


def test_the_counter_repeats_more_often_than_in_training_given_rows_enough():
    task, counter = RepeatCopy((6, 6), (20, 20)), pretrained("repeat_copy", "ntm-counter")
    x, y = tensors(task.sample(np.random.default_rng(0), 8))
    assert task.measure(counter(x), y)["wrong bits"].sum() == 0
    counter.rows = 4  # too few to hold the list
    assert task.measure(counter(x), y)["wrong bits"].min() > 100
    with pytest.raises(NarithError, match="repeat_copy"):
        pretrained("copy", "ntm-counter")
