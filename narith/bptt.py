"""Backpropagation through time over one compiled step, for sequences of any length.

It serves any module with `start(batch) -> state` and `step(x, state) -> (y, state)`. The backward
pass recomputes what it needs from the states on either side, so it keeps little and compiles once.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vjp

from narith.compiler import TensorFunction


class _Step(nn.Module):
    """`functional_call` calls only `forward`; this makes `step` one."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor, state: Sequence[Tensor]) -> list[Tensor]:
        y, state = self.model.step(x, tuple(state))
        return [y, *state]


class Unrolled:
    """Stands in for a recurrent module: the same outputs and, unless clipped, gradients."""

    def __init__(self, model: Any, speed_up: Callable[..., TensorFunction], clip: float) -> None:
        self.model, module = model, _Step(model)
        names, self.weights = zip(*module.named_parameters(), strict=True)
        n, k = len(names), len(model.start(1))
        m = k + n + k

        def step(*args: Tensor) -> list[Tensor]:
            """(weights, state, x) -> (y, state)"""
            weights = dict(zip(names, args[:n], strict=True))
            outputs: list[Tensor] = functional_call(module, weights, (args[-1], args[n:-1]))
            return outputs

        def step_back(*args: Tensor) -> list[Tensor]:
            """(state after, d weights so far, d state, d y, weights, state, x)
            -> (state after, d weights, d state)"""
            so_far, d_state, (d_y, *inputs, x) = args[k : k + n], args[k + n : m], args[m:]
            (_, *after), pull_back = vjp(lambda *primals: step(*primals, x), *inputs)[:2]
            d = pull_back([d_y, *d_state])
            limit = clip / len(d_y)  # the loss is a mean, and the limit is for one sequence
            d_before = d[n:] if limit == math.inf else [g.clamp(-limit, limit) for g in d[n:]]
            return [*after, *(a + b for a, b in zip(so_far, d[:n], strict=True)), *d_before]

        self.step_back = speed_up(step_back, known=k)
        self.step = {training: speed_up(step) for training in (True, False)}  # they may differ

    def __call__(self, x: Tensor) -> Tensor:
        start = (tensor.contiguous() for tensor in self.model.start(len(x)))
        y: Tensor = _ThroughTime.apply(self, torch.is_grad_enabled(), x, *self.weights, *start)
        return y


class _ThroughTime(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, model: Unrolled, record: bool, x: Tensor, *tensors: Tensor) -> Tensor:
        n, step, ys = len(model.weights), model.step[model.model.training], []
        plain = [tensor.detach() for tensor in tensors]
        weights, state = plain[:n], plain[n:]
        ctx.model, ctx.tape = model, []
        for x_t in x.transpose(0, 1).contiguous():
            before = (*weights, *state, x_t)
            y, *state = step(*before)
            if record:
                ctx.tape.append((before, state))
            ys.append(y)
        return torch.stack(ys, 1)

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        d = [torch.zeros_like(tensor) for tensor in ctx.tape[0][0][:-1]]
        for d_y in reversed(d_outputs[0].transpose(0, 1).contiguous().unbind()):
            before, after = ctx.tape.pop()
            d = ctx.model.step_back(*after, *d, d_y, *before)
        return None, None, None, *d
