"""The ways of training that the NTM's experiments share: ours, the paper's, and the baseline's."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from narith.models.lstm import LSTM
from narith.models.ntm import NTM
from narith.recipe import Recipe

ADAM: dict[str, Any] = dict(
    batch=32, lr=3e-3, betas=(0.9, 0.99), warmup=50, cooldown=0.4, clip_norm=10
)
GRAVES: dict[str, Any] = dict(batch=1, optimiser="graves", clip_value=10, clip_back=10)


@dataclass(frozen=True)
class RecipeBook:
    """Recipes for one task, which has `inputs` and `outputs`, named "<name> <model>"."""

    name: str
    task: Any

    def ours(self, label: str, sequences: int, settings: dict[str, Any], **training: Any) -> Recipe:
        """Adam on batches. `label` is ntm-ff or ntm-lstm, and then any word for a variant."""
        training = ADAM | training
        steps = max(sequences // training["batch"], 1)
        return Recipe(
            f"{self.name} {label}", self._ntm(label, settings), self.task, steps, **training
        )

    def paper(
        self, label: str, sequences: int, settings: dict[str, Any], **training: Any
    ) -> Recipe:
        """The paper's RMSProp on one sequence at a time: by default, until the task is solved."""
        training = GRAVES | dict(checks=-(-sequences // 2000), stop_below=0.01) | training
        model = self._ntm(label, settings)
        return Recipe(f"{self.name} {label} paper", model, self.task, sequences, **training)

    def lstm(
        self, sequences: int, hidden: int, gain: Sequence[float] = (), **training: Any
    ) -> Recipe:
        """The baseline, with the same optimiser as our NTMs."""
        training = ADAM | dict(bfloat16=True, checks=min(100, -(-sequences // 1000))) | training
        model = partial(LSTM, self.task.inputs, self.task.outputs, hidden, gain=gain)
        return Recipe(
            f"{self.name} lstm",
            model,
            self.task,
            max(sequences // training["batch"], 1),
            **training,
        )

    def _ntm(self, label: str, settings: dict[str, Any]) -> partial[NTM]:
        controller = label.split()[0].removeprefix("ntm-")
        return partial(NTM, self.task.inputs, self.task.outputs, controller, **settings)
