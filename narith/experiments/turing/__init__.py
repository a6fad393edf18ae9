"""What the Neural Turing Machine's experiments share: ways of training, figures and tables."""

from narith.experiments.turing.figures import (
    answers,
    by_recipe,
    decided,
    each_seed,
    example,
    in_words,
    learning_curves,
    median_and_best,
    memory_trace,
    parameter_count,
    results_table,
    sequences_until,
    traced,
    training_table,
)
from narith.experiments.turing.training import ADAM, GRAVES, RecipeBook

__all__ = [
    "ADAM",
    "GRAVES",
    "RecipeBook",
    "answers",
    "by_recipe",
    "decided",
    "each_seed",
    "example",
    "in_words",
    "learning_curves",
    "median_and_best",
    "memory_trace",
    "parameter_count",
    "results_table",
    "sequences_until",
    "traced",
    "training_table",
]
