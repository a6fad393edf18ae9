"""Compiled functions against the same functions run eagerly."""

import pytest
import torch
from torch import nn
from torch.func import grad, vmap

from narith.engine import compiler
from narith.models.units import product


def test_every_kind_of_matrix_product_is_right():
    def products(a, b, bias, seeds):
        small, tiny = (a[:8, :29], b[:29, :50]), (seeds[:, :3, :5], seeds[:, :5, :40])
        return [
            *(a @ b, b.T @ a.T, nn.functional.linear(a, b.T.contiguous(), bias)),
            *(small[0] @ small[1], small[0] @ small[0].T, small[0][:7] @ small[1]),
            *(tiny[0] @ tiny[1], seeds[:, :3] @ seeds[:, :2].mT, seeds @ seeds.mT),
            vmap(lambda W: a @ W.T)(seeds),
            vmap(lambda W: W @ b)(seeds),
        ]

    torch.manual_seed(0)
    args = torch.rand(128, 100), torch.rand(100, 200), torch.rand(200), torch.rand(3, 20, 100)
    torch.testing.assert_close(list(compiler.compiled(products)(*args)), products(*args))


def test_a_later_call_leaves_earlier_results_alone():
    """Scratch tensors are reused, and these results are views of others, or parts of them."""

    def entangled(x):
        h = x.softmax(-1)
        joined = torch.cat([h, x.sum(0, keepdim=True).exp()])
        total = joined.T @ joined
        return [h, total.sum(0), (total / total.sum())[1:], x]

    torch.manual_seed(0)
    function, inputs = compiler.compiled(entangled), torch.rand(3, 20, 20).double().unbind()
    torch.testing.assert_close([list(function(x)) for x in inputs], [entangled(x) for x in inputs])


def test_a_known_result_is_used_and_not_computed():
    def function(known, x):
        y = x.exp()
        return [y, y + x]

    fast = compiler.compiled(function, first_is_known=True)
    fast([torch.ones(4).exp()], torch.ones(4))
    assert fast([torch.full((4,), 7.0)], torch.ones(4))[0].tolist() == [8] * 4


def test_a_function_that_compiles_to_other_numbers_is_refused():
    calls = []

    def counting(x):
        calls.append(1)
        return [x * len(calls)]

    with pytest.raises(compiler.CompileError, match="other numbers"):
        compiler.compiled(counting)(torch.ones(4))


@pytest.mark.parametrize("width", [3, 20])
def test_a_product_has_the_right_gradient_at_a_zero_that_tracing_never_saw(width):
    gradient = grad(lambda x: product(torch.ones(1, width), x).sum())
    function, x = compiler.compiled(lambda x: [gradient(x)]), torch.full((width,), 2.0)
    assert function(x)[0].tolist() == [2 ** (width - 1)] * width
    x[0] = 0
    assert function(x)[0].tolist() == [2 ** (width - 1)] + [0] * (width - 1)


def test_a_known_result_that_was_changed_in_place_is_not_changed_again():
    def function(known, x):
        y = x.exp()
        y[:2] += 1
        return [y, y + x]

    known = torch.tensor([2.0, 2, 1, 1])
    (total,) = compiler.compiled(function, first_is_known=True)([known], torch.zeros(4))
    assert total.tolist() == known.tolist() == [2, 2, 1, 1]
