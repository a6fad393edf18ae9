"""One training step for one seed, whose weights are the single row of `theta`."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from narith.engine import compiler
from narith.engine.bptt import Unrolled
from narith.errors import NarithError
from narith.models.flat import bounds_of, flatten, weights_of
from narith.optimisers import OPTIMISERS
from narith.recipe import Recipe
from narith.tasks.base import tensors


def has_bfloat16() -> bool:
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def unrolls(recipe: Recipe) -> bool:
    """Whether the model has a `step` that can be recomputed, which one with dropout cannot."""
    model: Any = recipe.build(0)
    if not (hasattr(model, "start") and hasattr(model, "step")):
        return False
    x = tensors(recipe.task.probe(2))[0][:, 0]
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
            low, high = bounds_of(self.model, name)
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
