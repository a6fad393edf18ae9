"""An NTM with accumulators beside it, so that it can count past any number it was trained on.

This is not the paper's. An NTM's memory generalises over positions, but every magnitude passes
through a tanh. An accumulator only adds, as a NAC does, so twice the count takes twice as long.
"""

from typing import Any

import torch
from torch import Tensor, nn

from narith.ntm import NTM, State


class CountingNTM(NTM):
    """The accumulators n sum the raw input and the NTM's signals, and only correct its output.

    To make it count with them, hide the count from the controller with a `gain` of 0.
    """

    def __init__(self, inputs: int, outputs: int, controller: str = "ff", **options: Any) -> None:
        signals, counters, hidden = 8, 1, 32
        super().__init__(inputs, outputs + signals, controller, **options)
        self.settings |= {"outputs": outputs}
        self.split = [outputs, signals]
        self.from_input = nn.Parameter(torch.zeros(counters, inputs))
        self.from_signals = nn.Parameter(torch.zeros(counters, signals))
        self.correction = nn.Sequential(
            nn.Linear(signals + counters, hidden), nn.Tanh(), nn.Linear(hidden, outputs)
        )

    def start(self, batch: int) -> State:
        return *super().start(batch), self.from_input.new_zeros(batch, len(self.from_input))

    def step(self, x: Tensor, state: State) -> tuple[Tensor, State]:
        both, after = super().step(x, state[:-1])
        logits, s = both.split(self.split, -1)
        s = torch.tanh(s)
        # A signal is added at every step, so its weights must move more slowly than the input's.
        n = (
            state[-1]
            + 3 * (x * (self.gain == 0)) @ self.from_input.T
            + 0.1 * s @ self.from_signals.T
        )
        return logits + 4 * self.correction(torch.cat([s, torch.tanh(n)], -1)), (*after, n)
