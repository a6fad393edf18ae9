"""Backpropagation through time over one compiled step, for sequences of any length.

It serves a module whose `forward` only loops over `start(batch) -> state` and
`step(x, state) -> (y, state)`. The backward pass gets the states on either side of a step and a
few small, costly results, and recomputes the rest.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor, nn
from torch.func import functional_call, vjp
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from narith.engine import compiler
from narith.engine.recurrence import only_loops
from narith.models.flat import weights_of

COSTLY = {"linear", "softmax", "log", "sum"}
Group = Sequence[Tensor]


def clipped_through_time(model: Any, x: Tensor, clip: float) -> Tensor:
    """`model(x)` by plain autograd, with the gradient clipped at each step back in time."""
    if clip == math.inf or not hasattr(model, "step"):
        return model(x)
    step, limit = model.step, clip / len(x)  # the loss is a mean, and `clip` is for one sequence

    def guarded(part: Tensor) -> Tensor:
        if part.requires_grad:
            part = part.clone()
            part.register_hook(lambda g: g if g is None else g.clamp(-limit, limit))
        return part

    def clipped_step(x_t: Tensor, *state: Any, **options: Any) -> Any:
        return step(x_t, *tree_map_only(Tensor, guarded, state), **options)

    with patch.object(model, "step", clipped_step):
        return model(x)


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
    """One step as a function of the weights, and its reverse, compiled for one size of batch."""

    def __init__(self, model: Any, clip: float, speed_up: Any) -> None:
        super().__init__()
        self.model, self.clip = model, clip
        self.names = [f"model.{name}" for name in weights_of(model)]
        self.on = speed_up(self._on)
        self.back = speed_up(self._back, first_is_known=True)

    def forward(self, x: Tensor, state: Group) -> tuple[list[Tensor], list[Tensor]]:
        with _Costly() as costly:
            y, state = self.model.step(x, tuple(state))
        outputs, largest = [y, *state], max((s.numel() for s in state), default=0)
        new = (t for t in costly.results if all(t is not output for output in outputs))
        return outputs, [t for t in new if t.numel() < largest]

    def _call(self, x: Tensor, weights: Group, state: Group) -> Any:
        return functional_call(self, dict(zip(self.names, weights, strict=True)), (x, state))

    def _on(self, x: Tensor, weights: Group, state: Group) -> list[Tensor]:
        """y, the next state and the costly results."""
        outputs, costly = self._call(x, weights, state)
        return [*outputs, *costly]

    def _back(
        self,
        recorded: Group,
        x: Tensor,
        weights: Group,
        state: Group,
        d_y: Tensor,
        d_weights: Group,
        d_state: Group,
    ) -> list[Tensor]:
        """What was `recorded` again, the weights' gradient so far, and that of the state before."""
        linearised: Any = vjp(partial(self._call, x), [*weights], [*state], has_aux=True)
        (_, *after), pull_back, costly = linearised
        d_now, d_before = pull_back([d_y, *d_state])
        if self.clip < math.inf:
            limit = self.clip / len(x)
            d_before = [g.clamp(-limit, limit) for g in d_before]
        d_total = [so_far + now for so_far, now in zip(d_weights, d_now, strict=True)]
        return [*after, *costly, *d_total, *d_before]


class Unrolled:
    """Stands in for the recurrent modules of one recipe, with the same outputs and gradients."""

    def __init__(self, clip: float, speed_up: Any = compiler.compiled) -> None:
        self.clip, self.speed_up = clip, speed_up
        self.loops: dict[Any, bool] = {}
        self.steps: dict[Any, _Step] = {}

    def stands_for(self, model: nn.Module, x: Tensor) -> bool:
        """Asked of each new length, as `forward` may do more only for long sequences."""
        case = model.training, x.shape
        if case not in self.loops:
            self.loops[case] = only_loops(model, x)
        return self.loops[case]

    def __call__(self, model: Any, x: Tensor) -> Tensor:
        weights = [weight.contiguous() for weight in weights_of(model).values()]
        start = [part.contiguous() for part in model.start(len(x))]
        case = model.training, x[:, 0].shape  # a module may step differently in training
        if case not in self.steps:
            self.steps[case] = _Step(model, self.clip, self.speed_up)
        return _ThroughTime.apply(self.steps[case], torch.is_grad_enabled(), x, *weights, *start)


class _ThroughTime(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, step: _Step, recording: bool, x: Tensor, *tensors: Tensor) -> Tensor:
        count, plain = len(step.names), [tensor.detach() for tensor in tensors]
        weights, state = plain[:count], plain[count:]
        ctx.step, ctx.weights, ctx.tape, ys = step, weights, [], []
        for x_t in x.transpose(0, 1).contiguous():
            y, *recorded = step.on(x_t, weights, state)
            if recording:
                ctx.tape.append((recorded, x_t, state))
            state = recorded[: len(state)]
            ys.append(y)
        return torch.stack(ys, 1)

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        weights, (_, _, first_state) = ctx.weights, ctx.tape[0]
        d_weights = [torch.zeros_like(weight) for weight in weights]
        d_state = [torch.zeros_like(part) for part in first_state]
        for d_y in reversed(d_outputs[0].transpose(0, 1).contiguous().unbind()):
            recorded, x_t, state = ctx.tape.pop()
            d = ctx.step.back(recorded, x_t, weights, state, d_y, d_weights, d_state)
            d_weights, d_state = d[: len(weights)], d[len(weights) :]
        return None, None, None, *d_weights, *d_state
