"""Backpropagation through time over one compiled step, for sequences of any length.

It serves any module with `start(batch) -> state` and `step(x, state) -> (y, state)`. The backward
pass gets the states on either side and a few small, costly results, and recomputes the rest.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call, vjp
from torch.overrides import TorchFunctionMode

from narith.engine.compiler import TensorFunction

COSTLY = {"linear", "softmax", "log", "sum"}


class _Costly(TorchFunctionMode):
    """Collects the results that are slow to compute again."""

    def __init__(self) -> None:
        self.results: list[Tensor] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        if getattr(func, "__name__", "") in COSTLY:
            self.results.append(result)
        return result


class _Step(nn.Module):
    """`functional_call` calls only `forward`; this makes `step` one."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor, state: Sequence[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        with _Costly() as costly:
            y, state = self.model.step(x, tuple(state))
        outputs, largest = [y, *state], max((s.numel() for s in state), default=0)
        new = (t for t in costly.results if all(t is not output for output in outputs))
        return outputs, [t for t in new if t.numel() < largest]


class Unrolled:
    """Stands in for a recurrent module: the same outputs and, unless clipped, gradients."""

    def __init__(self, model: Any, speed_up: Callable[..., TensorFunction], clip: float) -> None:
        self.model, module = model, _Step(model)
        names, self.weights = zip(*module.named_parameters(), strict=True)
        n, k = len(names), len(model.start(1))

        def call(x: Tensor, *inputs: Tensor) -> Any:
            return functional_call(module, dict(zip(names, inputs, strict=False)), (x, inputs[n:]))

        def step(record: bool, *args: Tensor) -> list[Tensor]:
            """(weights, state, x) -> (y, state after, costly results if they are to be recorded)"""
            outputs, costly = call(args[-1], *args[:-1])
            return [*outputs, *costly] if record else [*outputs]

        def step_back(known: int, *args: Tensor) -> list[Tensor]:
            """(recorded, d weights so far, d state, d y, weights, state, x)
            -> (recorded, d weights, d state)"""
            args = args[known:]
            so_far, d_state, (d_y, *inputs, x) = args[:n], args[n : n + k], args[n + k :]
            linearised: Any = vjp(partial(call, x), *inputs, has_aux=True)
            (_, *after), pull_back, costly = linearised
            d = pull_back([d_y, *d_state])
            limit = clip / len(d_y)  # the loss is a mean, and the limit is for one sequence
            d_before = d[n:] if limit == math.inf else [g.clamp(-limit, limit) for g in d[n:]]
            d_weights = [a + b for a, b in zip(so_far, d[:n], strict=True)]
            return [*after, *costly, *d_weights, *d_before]

        # A module may step differently in training, so each mode is compiled apart.
        self.step = cache(lambda training, record: speed_up(partial(step, record)))
        self.step_back = cache(lambda known: speed_up(partial(step_back, known), known))

    def __call__(self, x: Tensor) -> Tensor:
        start = (tensor.contiguous() for tensor in self.model.start(len(x)))
        y: Tensor = _ThroughTime.apply(self, torch.is_grad_enabled(), x, *self.weights, *start)
        return y


class _ThroughTime(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, model: Unrolled, record: bool, x: Tensor, *tensors: Tensor) -> Tensor:
        n, step, ys = len(model.weights), model.step(model.model.training, record), []
        plain = [tensor.detach() for tensor in tensors]
        weights, state = plain[:n], plain[n:]
        ctx.model, ctx.tape = model, []
        for x_t in x.transpose(0, 1).contiguous():
            before = (*weights, *state, x_t)
            y, *after = step(*before)
            state = after[: len(state)]
            if record:
                ctx.tape.append((before, after))
            ys.append(y)
        return torch.stack(ys, 1)

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        d = [torch.zeros_like(tensor) for tensor in ctx.tape[0][0][:-1]]
        for d_y in reversed(d_outputs[0].transpose(0, 1).contiguous().unbind()):
            before, after = ctx.tape.pop()
            d = ctx.model.step_back(len(after))(*after, *d, d_y, *before)
        return None, None, None, *d
