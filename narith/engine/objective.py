"""What training minimises, and what validation measures."""

import torch
from torch import Tensor, nn

from narith.recipe import Recipe


def has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()


class Objective(nn.Module):
    """The task's cost plus the recipe's penalties, for one seed."""

    def __init__(self, recipe: Recipe, model: nn.Module) -> None:
        super().__init__()
        self.recipe, self.model = recipe, model

    def total(self, output: Tensor, y: Tensor, strength: Tensor | float) -> tuple[Tensor, Tensor]:
        """The loss, and the cost without the penalties."""
        loss = cost = self.recipe.task.cost(output, y).mean()
        if self.recipe.l1:
            loss = loss + self.recipe.l1 * sum(w.abs().sum() for w in self.model.parameters())
        if self.recipe.penalty:
            penalties = (getattr(unit, "penalty", None) for unit in self.model.modules())
            loss = loss + strength * sum(penalty() for penalty in penalties if callable(penalty))
        return loss, cost.detach()

    def forward(self, x: Tensor, y: Tensor, strength: Tensor) -> tuple[Tensor, Tensor]:
        return self.total(self.model(x), y, strength)
