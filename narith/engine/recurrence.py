"""Does a module's `forward` do nothing but loop over its `step`? We watch it run on dummies."""

from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

# These only move numbers about, so what they do to our dummies they do to any numbers.
REARRANGING = {
    *("__get__", "__len__", "size", "dim", "__getitem__", "__setitem__", "__iter__"),
    *("unbind", "split", "stack", "cat", "transpose", "permute", "movedim", "contiguous"),
    *("squeeze", "unsqueeze", "zeros", "new_zeros", "empty", "new_empty"),
}


class _Spy(TorchFunctionMode):
    """Takes the place of `start` and `step`, and notes whatever else happens between them."""

    def __init__(self, x: Tensor, ys: Tensor, parts: int) -> None:
        self.xs, self.ys = x.unbind(1), ys.unbind(1)
        self.states = [tuple(torch.empty(0) for _ in range(parts)) for _ in range(len(self.ys) + 1)]
        self.calls: list[tuple[Tensor, Any]] = []
        self.honest = True

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.honest &= getattr(func, "__name__", "") in REARRANGING
        return func(*args, **kwargs or {})

    def start(self, batch: int) -> tuple[Tensor, ...]:
        self.honest &= batch == len(self.xs[0])
        return self.states[0]

    def step(self, x: Tensor, state: Any) -> tuple[Tensor, tuple[Tensor, ...]]:
        self.honest &= torch.is_grad_enabled()
        self.calls.append((x, state))
        return self.ys[len(self.calls) - 1], self.states[len(self.calls)]

    def saw_a_loop(self) -> bool:
        """Each step got its own input and the very state that the one before had returned."""
        expected = zip(self.xs, self.states, strict=False)
        return self.honest and all(
            torch.equal(x, x_t) and [*map(id, state)] == [*map(id, before)]
            for (x, state), (x_t, before) in zip(self.calls, expected, strict=True)
        )


def _all_different(like: Tensor) -> Tensor:
    return torch.arange(1, like.numel() + 1).to(like).view(like.shape)


@torch.enable_grad()
def only_loops(model: Any, x: Tensor) -> bool:
    try:
        state = model.start(len(x))
        y, after = model.step(x[:, 0], state)
        if [(p.shape, p.dtype) for p in state] != [(p.shape, p.dtype) for p in after]:
            return False
        x = _all_different(x)
        ys = _all_different(y[:, None].expand(-1, x.shape[1], *y.shape[1:])).requires_grad_()
        spy, given = _Spy(x, ys, len(state)), x.clone()
        with patch.object(model, "start", spy.start), patch.object(model, "step", spy.step), spy:
            output = model(given)
        (passed_back,) = torch.autograd.grad(output, ys, ys.detach())
        return spy.saw_a_loop() and torch.equal(output, ys) and torch.equal(passed_back, ys)
    except Exception:  # it wanted more of the dummies than a loop would
        return False
