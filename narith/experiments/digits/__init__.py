"""Arithmetic on images of digits: a small CNN reads each, and a head combines the readings.

Training sees the images and the result. Labels serve only to make that result, and to score.
"""

from narith.experiments.digits.learning import discrete_loss, scalar_loss
from narith.experiments.digits.mnist import load
from narith.experiments.digits.networks import Fold, Setup, encoder, held_out, ours, weights
from narith.experiments.digits.scoring import draw, heads, right
from narith.experiments.digits.trials import LAYERS, study, test_labels

__all__ = [
    "LAYERS",
    "Fold",
    "Setup",
    "discrete_loss",
    "draw",
    "encoder",
    "heads",
    "held_out",
    "load",
    "ours",
    "right",
    "scalar_loss",
    "study",
    "test_labels",
    "weights",
]
