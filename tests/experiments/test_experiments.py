"""Studies, the benchmarks' scores, MNIST, and training elsewhere than in a local process."""

import gzip
import hashlib
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from threading import Thread
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from narith import NAU, Recipe, benchmarks, cli
from narith.errors import NarithError
from narith.experiments import digits, fits
from narith.experiments.digits import mnist
from narith.runs.store import Store
from narith.tasks import Each, Function, Slices


def test_each_seed_learns_its_own_task(tmp_path):
    both = Recipe(
        "both", lambda: NAU(2, 1), Each((Slices("+"), Slices("-"))), 600, seeds=4, lr=0.05, checks=2
    )
    (run,) = Store(None, tmp_path).runs([both])
    np.testing.assert_allclose(run.weights["W"][:, 0], [[1, 1], [1, -1]] * 2, atol=0.02)
    scores = benchmarks.score(
        run, both.task.tasks, lambda task: 0.01 if task.operation == "+" else 0
    )
    assert scores.success.tolist() == [True, True, False, False]


@pytest.mark.parametrize(("operation", "expected"), [("+", 6.7e-9), ("*", 1.2e-7), ("/", 5.8e-10)])
def test_thresholds_match_their_closed_forms(operation, expected):
    assert benchmarks.threshold(Slices(operation)) == pytest.approx(expected, rel=0.04)


def test_wilson_intervals_match_the_published_ones():
    assert benchmarks.rate(np.arange(100) < 98) == "98% (93% to 99%)"
    assert benchmarks.agrees(np.arange(25) < 20, 68, 25)
    assert not benchmarks.agrees(np.arange(25) < 25, 68, 25)


def test_the_discrete_loss_is_its_sum_written_out():
    logits, y = (
        torch.randn(1, 2, 10, generator=torch.Generator().manual_seed(0)),
        torch.tensor([3.0]),
    )
    p, q = logits[0].softmax(-1)
    total = sum(p[a] * q[b] / (1 + ((a - b - 3) / 0.5) ** 2) for a in range(10) for b in range(10))
    loss = digits.discrete_loss(logits, digits.Setup("-", "exact").build(), y, 0.5)
    assert loss.item() == pytest.approx(-total.log().item(), rel=1e-5)


def test_training_pairs_are_right_and_never_held_out():
    sample = mnist.Digits(
        torch.arange(10.0).view(10, 1, 1, 1).repeat(1, 1, 28, 28), torch.arange(10)
    )
    images, picks, y = digits.learning.batch(
        sample, digits.Setup("/", "NPU"), np.random.default_rng(0)
    )
    a, b = (255 * images[:, 0, 14, 14]).round()[picks].T
    torch.testing.assert_close(y, a / b)
    assert set((a - b).abs().tolist()) - {9} == {0, 1, 2, 4, 5, 6, 8}
    assert (picks[:, 0] != picks[:, 1]).all()


def test_a_quotient_is_right_when_it_is_the_nearest_valid_one():
    right = digits.right(
        np.array([0.112, 0.12, np.nan]), np.array([[1, 9]] * 3), digits.Setup("/", "NPU")
    )
    assert right.tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("content", "message"), [(None, "could not be had"), (b"half", "is damaged")]
)
def test_missing_or_damaged_mnist_says_what_to_put_where(tmp_path, monkeypatch, content, message):
    monkeypatch.setenv("NARITH_DATA", str(tmp_path))
    if content:
        (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(NarithError, match=f"{message}.*set NARITH_DATA"):
        mnist.load.__wrapped__()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_an_absent_device_is_refused(capsys):
    assert cli.main(["reproduce", "units", "--device", "cuda"]) == 1
    assert "no device 'cuda'" in capsys.readouterr().err


def test_the_best_seed_is_chosen_on_validation_and_not_on_the_test():
    task = Function(np.square)

    def fit(best, *offsets):
        def predict(x, rows):
            return np.stack([x**2 + offset for offset in offsets])

        return fits.Fit(SimpleNamespace(best=best, predict=predict), task, limit=3)

    both = {"a": fit(1, 0, 2, 3), "b": fit(0, 4, 1)}
    np.testing.assert_allclose(fits.best(both), [4, 16])
    np.testing.assert_allclose(fits.by_seed(both), [[0, 16], [4, 1]])


def test_two_rates_are_compared_by_fishers_test():
    # Fisher's lady tasting tea: 3 of 4 against 1 of 4 has a two-sided p of 34 / 70.
    assert benchmarks.p_value([True, True, True, False], 25, 4) == pytest.approx(34 / 70)
    overlapping = np.arange(100) < 28
    assert benchmarks.agrees(overlapping, 13, 100)
    assert benchmarks.p_value(overlapping, 13, 100) < 0.05


def test_mnist_is_downloaded_checked_and_cached(tmp_path, monkeypatch):
    served = gzip.compress(b"digits")
    (tmp_path / "a.gz").write_bytes(served)
    monkeypatch.delenv("NARITH_DATA", raising=False)
    monkeypatch.setattr(mnist.pooch, "os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setattr(mnist, "FILES", {"a.gz": hashlib.md5(served).hexdigest()})
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(mnist, "URL", f"http://127.0.0.1:{server.server_port}/")
        Thread(target=server.handle_request, daemon=True).start()
        assert mnist._file("a.gz") == b"digits"
    assert mnist._file("a.gz") == b"digits"
