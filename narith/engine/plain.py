"""One seed, as a plain PyTorch loop trains it. It takes any module, and is the reference."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils import clip_grad_value_, clip_grads_with_norm_, get_total_norm
from torch.optim.adamw import adamw

from narith.engine import snapshots
from narith.engine.bptt import Unrolled, clipped_through_time
from narith.engine.objective import Objective, has_bfloat16
from narith.engine.progress import Tensors, group, under
from narith.errors import NarithError
from narith.identity.parcels import Parcel
from narith.models.flat import bounds_of, cast, dtype_of, weights_of
from narith.optimisers import OPTIMISERS
from narith.recipe import Recipe, Schedule
from narith.tasks import Batch, Task


class Plain:
    def __init__(
        self,
        recipe: Recipe,
        seeds: Sequence[int],
        device: str = "cpu",
        dtype: torch.dtype | None = None,
    ) -> None:
        self.recipe, self.device, (self.seed,) = recipe, device, seeds
        self.model = cast(recipe.build(self.seed), dtype).to(device)
        self.objective, self.dtype = Objective(recipe, self.model), dtype_of(self.model)
        self.half = recipe.bfloat16 and not dtype and device == "cpu" and has_bfloat16()
        self.fast: Unrolled | None = None
        self.first_attributes = snapshots.digests(self.model)

        self.parameters = dict(self.model.named_parameters())
        if not any(weight.requires_grad for weight in self.parameters.values()):
            raise NarithError(f"The model of {recipe.name!r} has no weights to train.")
        bounds = ((weight, bounds_of(self.model, name)) for name, weight in self.parameters.items())
        self.bounds = [(weight, b) for weight, b in bounds if b != (-math.inf, math.inf)]
        self.averages = [
            {name: torch.zeros_like(weight) for name, weight in self.parameters.items()}
            for _ in range(OPTIMISERS[recipe.optimiser].averages)
        ]
        self.updates = {
            name: torch.zeros((), dtype=torch.float32, device=device) for name in self.parameters
        }
        self.stuck = 0  # how many steps in a row have been skipped

    def speed_up(self, fast: Unrolled | None) -> Unrolled:
        """Compile the model's `step`, or take over what another seed has compiled."""
        self.fast = fast or Unrolled(self.recipe.clip_back)
        return self.fast

    def tensors(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Where each seed has a task of its own, this one's part of the batch."""
        if (variants := self.recipe.task.variants) > 1:
            batch = batch[0][self.seed % variants], batch[1][self.seed % variants]
        return self.recipe.tensors(batch, self.dtype, self.device)

    def output(self, model: nn.Module, x: Tensor) -> Tensor:
        if self.half:
            with torch.autocast("cpu"):
                return model(x).to(self.dtype)
        if self.fast and self.fast.stands_for(model, x):
            return self.fast(model, x)
        return clipped_through_time(model, x, self.recipe.clip_back)

    def backward(self, x: Tensor, y: Tensor, strength: float) -> Tensor:
        """Leave the loss's gradient on the weights, and return the cost without penalties."""
        for weight in self.parameters.values():
            weight.grad = None
        loss, cost = self.objective.total(self.output(self.model, x), y, strength)
        loss.backward()
        return cost

    def flat_gradient(self) -> Tensor:
        weights = weights_of(self.model).values()
        return torch.cat(
            [(0 * w if w.grad is None else w.grad).detach().flatten() for w in weights]
        )

    @torch.no_grad()
    def update(self, lr: float) -> bool:
        """Clip the gradient, step, and keep the bounds. Says whether the gradient was finite."""
        recipe = self.recipe
        names = [name for name, weight in self.parameters.items() if weight.grad is not None]
        weights: list[Tensor] = [self.parameters[name] for name in names]
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        if recipe.clip_value < math.inf:
            clip_grad_value_(weights, recipe.clip_value)
        norm = get_total_norm(gradients)
        if not math.isfinite(norm):
            return False
        if recipe.clip_norm < math.inf:
            clip_grads_with_norm_(weights, recipe.clip_norm, norm)

        averages = [[average[name] for name in names] for average in self.averages]
        updates = [self.updates[name] for name in names]
        if recipe.optimiser == "adam":  # torch's own, which is faster here than the one we stack
            options: Any = dict(lr=lr, eps=1e-8, weight_decay=recipe.weight_decay, amsgrad=False)
            options |= dict(beta1=recipe.betas[0], beta2=recipe.betas[1], maximize=False)
            fused = not any(weight.is_complex() for weight in weights)
            m, v = averages
            adamw(weights, gradients, m, v, [], updates, fused=fused, **options)
        else:
            rule = OPTIMISERS[recipe.optimiser].rule
            for name, weight, g, t in zip(names, weights, gradients, updates, strict=True):
                before = [average[name] for average in self.averages]
                change, *after = rule(g, before, t.add_(1), lr, recipe.betas)
                weight.mul_(1 - lr * recipe.weight_decay).add_(change)
                for average, value in zip(self.averages, after, strict=True):
                    average[name] = value
        for weight, (low, high) in self.bounds:
            weight.clamp_(low, high)
        return True

    def train(self, schedules: Sequence[Schedule], batches: Iterable[Batch]) -> Tensor:
        """Take a step for each batch, and return the mean cost of those that were not skipped."""
        costs = []
        for (_, lr, strength), batch in zip(schedules, batches, strict=True):
            cost = self.backward(*self.tensors(batch), strength)
            self.stuck = 0 if self.update(lr) else self.stuck + 1
            if not self.stuck:
                costs.append(float(cost))
        return torch.tensor([costs], dtype=self.dtype).mean(1)

    @torch.no_grad()
    def validate(self, task: Task, held_out: dict[str, list[Batch]]) -> Tensors:
        """The mean cost on each set. A copy is used, as a module may count its calls."""
        try:
            model = Parcel(self.model).open()
        except NarithError:  # torch will not pickle a module with a parametrisation
            model = self.recipe.build(self.seed).to(self.device)
            snapshots.restore(model, weights_of(self.model), group(self.snapshot(), "extras/"))
        model.eval()
        costs = {}
        for name, batches in held_out.items():
            pairs = map(self.tensors, batches)
            each = [task.cost(self.output(model, x), y).mean() for x, y in pairs]
            costs[name] = torch.stack(each).mean()[None].cpu()
        return costs

    def snapshot(self) -> Tensors:
        """All that is needed to carry on. As for many seeds, but for "extras", there is a row."""
        state = under("weights/", weights_of(self.model)) | under("updates/", self.updates)
        for i, average in enumerate(self.averages):
            state |= under(f"averages/{i}/", average)
        state["stuck"] = torch.tensor(self.stuck)
        rows = {name: tensor.detach().cpu().clone()[None] for name, tensor in state.items()}
        return rows | under("extras/", snapshots.changes(self.model, self.first_attributes))

    def load(self, state: Tensors) -> None:
        weights = {name: rows[0] for name, rows in group(state, "weights/").items()}
        snapshots.restore(self.model, weights, group(state, "extras/"))
        for name in self.parameters:
            self.updates[name].copy_(state[f"updates/{name}"][0])
            for i, average in enumerate(self.averages):
                average[name].copy_(state[f"averages/{i}/{name}"][0])
        self.stuck = int(state["stuck"])
