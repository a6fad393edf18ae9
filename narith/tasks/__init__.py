"""Tasks: where examples come from, and what an answer costs."""

from narith.tasks.algorithms import (
    AssociativeRecall,
    Copy,
    DynamicNGrams,
    PrioritySort,
    RepeatCopy,
)
from narith.tasks.base import Batch, SequenceTask, Task
from narith.tasks.functions import Arithmetic, Function, grid

__all__ = [
    "Arithmetic",
    "AssociativeRecall",
    "Batch",
    "Copy",
    "DynamicNGrams",
    "Function",
    "PrioritySort",
    "RepeatCopy",
    "SequenceTask",
    "Task",
    "grid",
]
