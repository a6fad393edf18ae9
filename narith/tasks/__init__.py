"""Tasks: where examples come from, and what an answer costs."""

from narith.tasks.algorithms import (
    AssociativeRecall,
    Copy,
    DynamicNGrams,
    PrioritySort,
    RepeatCopy,
)
from narith.tasks.base import Batch, Each, SequenceTask, Task, tensors
from narith.tasks.chomsky import CHOMSKY, SymbolTask
from narith.tasks.functions import Arithmetic, Function, Slices, grid

__all__ = [
    "CHOMSKY",
    "Arithmetic",
    "AssociativeRecall",
    "Batch",
    "Copy",
    "DynamicNGrams",
    "Each",
    "Function",
    "PrioritySort",
    "RepeatCopy",
    "SequenceTask",
    "Slices",
    "SymbolTask",
    "Task",
    "grid",
    "tensors",
]
