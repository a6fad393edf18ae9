"""One training step, for several seeds at once.

A seed's weights are one flat vector, and `theta` stacks them as (seeds, weights). Nothing is ever
summed across that first axis, so a seed that diverges spoils no other.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, grad_and_value, vmap

from narith import compiler
from narith.bptt import Unrolled
from narith.errors import NarithError
from narith.optimisers import OPTIMISERS
from narith.recipe import Recipe
from narith.tasks import SequenceTask
from narith.tasks.base import PROBE, tensors


def weights_of(model: nn.Module) -> dict[str, Tensor]:
    """All that a seed decides or training changes: parameters and saved buffers, each once."""
    saved = model.state_dict()
    named = [*model.named_parameters(), *model.named_buffers()]
    return {name: value for name, value in named if name in saved and value.is_floating_point()}


def flatten(model: nn.Module) -> Tensor:
    return torch.cat([value.detach().flatten() for value in weights_of(model).values()])


def unflatten(model: nn.Module, theta: Tensor) -> dict[str, Tensor]:
    shapes = {name: value.shape for name, value in weights_of(model).items()}
    parts = theta.split([shape.numel() for shape in shapes.values()], -1)
    return {
        name: part.reshape((*theta.shape[:-1], *shape))
        for (name, shape), part in zip(shapes.items(), parts, strict=True)
    }


def has_bfloat16() -> bool:
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def unrolls(recipe: Recipe) -> bool:
    """Whether the model has a `step` that can be recomputed, which one with dropout cannot."""
    model: Any = recipe.build(0)
    if not (hasattr(model, "start") and hasattr(model, "step")):
        return False
    x = tensors(recipe.task.sample(np.random.default_rng([PROBE]), 2))[0][:, 0]
    with torch.random.fork_rng(devices=[]):
        before = torch.get_rng_state()
        model.step(x, model.start(2))
        return torch.equal(before, torch.get_rng_state())


class Objective(nn.Module):
    """The task's cost plus the recipe's penalties, for one seed."""

    def __init__(self, recipe: Recipe, model: nn.Module) -> None:
        super().__init__()
        self.recipe, self.model = recipe, model

    def total(self, output: Tensor, y: Tensor, strength: Tensor) -> tuple[Tensor, Tensor]:
        loss = cost = self.recipe.task.cost(output, y).mean()
        if self.recipe.l1:
            loss = loss + self.recipe.l1 * sum(w.abs().sum() for w in self.model.parameters())
        if self.recipe.penalty:
            penalties = (getattr(unit, "penalty", None) for unit in self.model.modules())
            loss = loss + strength * sum(penalty() for penalty in penalties if callable(penalty))
        return loss, cost.detach()

    def forward(self, x: Tensor, y: Tensor, strength: Tensor) -> tuple[Tensor, Tensor]:
        return self.total(self.model(x), y, strength)


class Learner:
    """Trains one seed by ordinary autograd. It takes any module, and is the reference."""

    most_seeds = 1

    def __init__(
        self,
        recipe: Recipe,
        fast: bool = False,
        dtype: torch.dtype = torch.float32,
        device: str = "cpu",
    ) -> None:
        self.recipe, self.fast, self.dtype, self.device = recipe, fast, dtype, device
        self.model = recipe.build(recipe.first_seed).to(device, dtype)
        self.objective = Objective(recipe, self.model)
        self.weights = weights_of(self.model)
        if not any(weight.requires_grad for weight in self.weights.values()):
            raise NarithError(f"The model of {recipe.name!r} has no weights to train.")
        self.speed_up = compiler.compiled if fast else compiler.eager
        self.half = (
            recipe.bfloat16 and dtype == torch.float32 and device == "cpu" and has_bfloat16()
        )

        limits = []
        for name, weight in self.weights.items():
            owner, _, field = name.rpartition(".")
            bounds = getattr(self.model.get_submodule(owner), "bounds", {})
            low, high = bounds.get(field, (-math.inf, math.inf))
            column = weight.new_tensor([[low], [high], [weight.requires_grad]])
            limits.append(column.expand(-1, weight.numel()))
        self.low, self.high, self.trained = (row.clone() for row in torch.cat(limits, 1))

    def start(self, seeds: Sequence[int]) -> list[Tensor]:
        """The first state: theta, then the optimiser's running averages."""
        self.variant = torch.tensor(seeds, device=self.device) % self.recipe.task.variants
        theta = torch.stack([flatten(self.recipe.build(seed)) for seed in seeds]).to(self.dtype)
        averages = OPTIMISERS[self.recipe.optimiser][1]
        return [theta, *(torch.zeros_like(theta) for _ in range(averages))]

    def own(self, batch: Tensor) -> Tensor:
        """Where each seed has a task of its own, its part of the batch."""
        return batch[self.variant[0]] if self.recipe.task.variants > 1 else batch

    def update(self, schedule: Tensor, theta: Tensor, *rest: Tensor) -> list[Tensor]:
        """Clip the gradient (the last argument), step, and project onto the units' bounds."""
        (*moments, g), (t, lr, _), recipe = rest, schedule.unbind(), self.recipe
        g = g * self.trained
        if recipe.clip_value < math.inf:
            g = g.clamp(-recipe.clip_value, recipe.clip_value)
        if recipe.clip_norm < math.inf:
            g = g * (recipe.clip_norm / (g.norm(dim=-1, keepdim=True) + 1e-6)).clamp(max=1)
        change, *moments = OPTIMISERS[recipe.optimiser][0](g, moments, t, lr, recipe.betas)
        if recipe.weight_decay:
            change = change - lr * recipe.weight_decay * theta * self.trained
        return [(theta + change).clamp(self.low, self.high), *moments]

    @cached_property
    def _update(self) -> compiler.TensorFunction:
        return self.speed_up(self.update)

    @cached_property
    def _forward(self) -> Callable[[Tensor], Tensor]:
        if (self.fast or self.recipe.clip_back < math.inf) and unrolls(self.recipe):
            return Unrolled(self.model, self.speed_up, self.recipe.clip_back)
        return self.model

    def _output(self, theta: Tensor, x: Tensor) -> Tensor:
        weights = self.weights.values()
        for weight, part in zip(weights, theta[0].split([w.numel() for w in weights]), strict=True):
            weight.data = part.view_as(weight)  # a view, so that running statistics land in theta
        with torch.autocast("cpu", enabled=self.half):
            return self._forward(x).to(self.dtype)

    def gradient(
        self, theta: Tensor, x: Tensor, y: Tensor, strength: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The gradient of the loss, and the cost without penalties, for each seed."""
        loss, cost = self.objective.total(self._output(theta, self.own(x)), self.own(y), strength)
        trained = {name: w for name, w in self.weights.items() if w.requires_grad}
        found = torch.autograd.grad(loss, list(trained.values()), materialize_grads=True)
        g = dict(zip(trained, found, strict=True))
        parts = [g[name] if name in g else torch.zeros_like(w) for name, w in self.weights.items()]
        return torch.cat([part.flatten() for part in parts])[None], cost[None]

    def step(
        self, state: Sequence[Tensor], schedule: Tensor, x: Tensor, y: Tensor
    ) -> Sequence[Tensor]:
        """The cost of this batch, followed by the next state."""
        g, cost = self.gradient(state[0], x, y, schedule[2])
        return [cost, *self._update(schedule, *state, g)]

    def costs(self, theta: Tensor, x: Tensor, y: Tensor) -> Tensor:
        return self.recipe.task.cost(self._output(theta, self.own(x)), self.own(y)).mean()[None]

    @torch.no_grad()
    def validate(self, theta: Tensor) -> dict[str, Tensor]:
        """Each seed's mean cost on each of the task's validation sets."""
        self.model.eval()
        theta = theta.to(self.device)
        costs = {
            name: torch.stack([self.costs(theta, *batch) for batch in batches]).mean(0).cpu()
            for name, batches in self._held_out.items()
        }
        self.model.train()
        return costs

    @cached_property
    def _held_out(self) -> dict[str, list[tuple[Tensor, Tensor]]]:
        sets = self.recipe.task.held_out()
        return {
            name: [tensors(batch, self.dtype, self.device) for batch in sets[name]] for name in sets
        }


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
    x, y = tensors(recipe.task.sample(np.random.default_rng([PROBE]), recipe.batch))
    try:
        learner.gradient(learner.start([0])[0], x, y, torch.ones(()))
    except RuntimeError:
        return Learner
    return Stacked
