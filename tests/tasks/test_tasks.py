"""Each generator against an oracle that sees only the input, step by step, as a model does."""

import math
from collections import Counter

import numpy as np
import pytest
import torch

from narith.errors import NarithError
from narith.tasks import AssociativeRecall, Copy, DynamicNGrams, Function, PrioritySort, RepeatCopy
from narith.tasks.base import tensors


def until(steps, channel):
    at = [step[channel] for step in steps].index(1)
    return steps[:at], steps[at], steps[at + 1 :]


def copy(steps):
    seen, delimiter, rest = until(steps, 8)
    assert delimiter == [0] * 8 + [1]
    return [step[:8] for step in seen], rest


def repeat_copy(steps):
    seen, delimiter, rest = until(steps, 8)
    repeats = round(delimiter[9] * 2.872 + 5.5)
    return [[*step[:8], 0] for step in seen] * repeats + [[0] * 8 + [1]], rest


def recall(steps):
    seen, _, rest = until(steps, 7)
    query, _, rest = until(rest, 7)
    assert [step[6] for step in seen] == [1, 0, 0, 0] * (len(seen) // 4)
    items = [seen[i + 1 : i + 4] for i in range(0, len(seen), 4)]
    return [step[:6] for step in items[items.index(query) + 1]], rest


def sort(steps):
    seen, _, rest = until(steps, 9)
    assert len(seen) == 20
    return [step[:8] for step in sorted(seen, key=lambda step: step[8], reverse=True)[:16]], rest


@pytest.mark.parametrize(
    ("task", "oracle"),
    [
        (Copy(), copy),
        (RepeatCopy(), repeat_copy),
        (AssociativeRecall(), recall),
        (PrioritySort(), sort),
    ],
)
def test_targets_follow_from_the_inputs(task, oracle):
    rng = np.random.default_rng(0)
    for _ in range(30):
        for x, y in zip(*task.sample(rng, 3), strict=True):
            answer, while_answering = oracle(x.tolist())
            assert y.tolist() == answer
            assert while_answering == [[0] * task.inputs] * len(answer)
            assert y.shape[1] == task.outputs


def test_sizes_cover_the_papers_ranges():
    rng = np.random.default_rng(0)
    assert {Copy().sample(rng, 1)[1].shape[1] for _ in range(300)} == set(range(1, 21))
    assert {AssociativeRecall().sample(rng, 1)[0].shape[1] // 4 - 2 for _ in range(99)} == {
        2,
        3,
        4,
        5,
        6,
    }
    counts = np.array([RepeatCopy((1, 1)).sample(rng, 1)[0][0, 1, 9] for _ in range(3000)])
    assert [counts.mean(), counts.var()] == pytest.approx([0, 1], abs=0.06)


def test_the_sort_curriculum_ends_at_the_full_task():
    task, rng = PrioritySort(curriculum=0.5), np.random.default_rng(0)
    assert [task.sample(rng, 1, p)[1].shape[1] for p in (0, 0.25, 0.5, 1)] == [3, 10, 16, 16]
    assert {x.shape[1] for x, _ in task.held_out()["in range"]} == {37}


def test_the_optimal_estimator_counts_by_context():
    task = DynamicNGrams()
    x, y = tensors(task.sample(np.random.default_rng(0), 2), torch.float64)
    for inputs, targets, logits in zip(x, y, task.optimal(y, x), strict=True):
        bits, seen, expected = [inputs[0].item(), *targets[:, 0].tolist()], Counter(), [0.5] * 4
        assert inputs[:, 0].tolist() == bits[:-1]
        for t in range(5, 200):
            c = tuple(bits[t - 5 : t])
            expected.append((seen[c, 1] + 0.5) / (seen[c, 1] + seen[c, 0] + 1))
            seen[c, bits[t]] += 1
        np.testing.assert_allclose(logits.sigmoid()[:, 0], expected)


def test_ngram_sequences_come_from_the_prior_that_the_estimator_assumes():
    """Then it is calibrated, and costs the paper's 133 bits less the unscored first bit."""
    task = DynamicNGrams()
    x, y = tensors(task.sample(np.random.default_rng(1), 2000))
    logits = task.optimal(y, x)
    assert task.cost(logits, y).mean().item() == pytest.approx(132, abs=2.5)
    for p in (0.25, 0.75, 5 / 6):
        assert y[(logits.sigmoid() - p).abs() < 1e-4].mean().item() == pytest.approx(p, abs=0.01)


def test_cost_is_in_bits_and_wrong_bits_are_counted():
    y = torch.tensor([[[1.0, 0], [1, 1]]])
    logits = torch.tensor([[[9.0, 9], [0.0, -math.log(3)], [-math.log(3), math.log(7)]]])
    found = Copy().measure(logits, y)
    assert found["cost"].item() == pytest.approx(1 + math.log2(4 / 3) + 2 + math.log2(8 / 7))
    assert found["wrong bits"].item() == 2
    assert Copy().measure(logits * torch.nan, y)["wrong bits"].item() == 4


def test_the_grid_is_the_thesiss_and_validation_stays_inside_it():
    task = Function(np.square)
    ((x, _),) = task.held_out()["validation"]
    assert len(task.on_grid[0]) == 45
    assert np.abs(x).max() < 1.5 <= np.abs(task.outside(3)[0]).min()
    assert not np.isin(x, task.on_grid[0]).any()


def test_a_reversed_view_becomes_a_tensor():
    x = np.arange(3.0).reshape(3, 1)
    assert [t.flatten().tolist() for t in tensors((x[::-1], x[:, ::-1]))] == [[2, 1, 0], [0, 1, 2]]


def test_impossible_tasks_are_refused():
    rng = np.random.default_rng(0)
    for task in Function(np.log), Copy((5, 2)), AssociativeRecall((1, 1)), PrioritySort(4, 5):
        with pytest.raises(NarithError):
            task.sample(rng, 1)
