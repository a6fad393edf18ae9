"""One training step for many seeds at once.

`theta` is (seeds, weights). Nothing is ever summed across that first axis, so a seed that diverges
spoils no other.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call, grad_and_value, vmap

from narith.engine import compiler
from narith.engine.learner import Learner
from narith.models.flat import unflatten
from narith.recipe import Recipe
from narith.tasks import SequenceTask
from narith.tasks.base import tensors


class Stacked(Learner):
    """Trains many seeds on the same batches with `vmap`, the whole step compiled as one."""

    most_seeds = 100

    def each_seed(self, function: Callable[..., Any], theta: Tensor, x: Tensor, y: Tensor) -> Any:
        if self.recipe.task.variants > 1:
            return vmap(function)(theta, x[self.variant], y[self.variant])
        return vmap(function, (0, None, None))(theta, x, y)

    def gradient(
        self, theta: Tensor, x: Tensor, y: Tensor, strength: Tensor
    ) -> tuple[Tensor, Tensor]:
        def loss(theta: Tensor, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
            weights = {f"model.{name}": w for name, w in unflatten(self.model, theta).items()}
            result: tuple[Tensor, Tensor] = functional_call(
                self.objective, weights, (x, y, strength)
            )
            return result

        g, (_, cost) = self.each_seed(grad_and_value(loss, has_aux=True), theta, x, y)
        return g, cost

    @cached_property
    def _step(self) -> compiler.TensorFunction:
        def step(schedule: Tensor, *args: Tensor) -> list[Tensor]:
            *state, x, y = args
            g, cost = self.gradient(state[0], x, y, schedule[2])
            return [cost, *self.update(schedule, *state, g)]

        return self.speed_up(step)

    def step(
        self, state: Sequence[Tensor], schedule: Tensor, x: Tensor, y: Tensor
    ) -> Sequence[Tensor]:
        return self._step(schedule, *state, x, y)

    def costs(self, theta: Tensor, x: Tensor, y: Tensor) -> Tensor:
        def cost(theta: Tensor, x: Tensor, y: Tensor) -> Tensor:
            output = functional_call(self.model, unflatten(self.model, theta), (x,))
            return self.recipe.task.cost(output, y).mean()

        costs: Tensor = self.each_seed(cost, theta, x, y)
        return costs


def learner_kind(recipe: Recipe) -> type[Learner]:
    """Stack the seeds wherever `vmap` can: it cannot for branches on data, dropout or nn.LSTM."""
    if isinstance(recipe.task, SequenceTask):
        return Learner  # lengths vary, and the batch already fills the processor's vectors
    learner = Stacked(recipe)
    x, y = tensors(recipe.task.probe(recipe.batch))
    try:
        learner.gradient(learner.start([0])[0], x, y, torch.ones(()))
    except RuntimeError:
        return Learner
    return Stacked
