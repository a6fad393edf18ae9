"""Simple numbers, such as 2, -1/2 and 4 pi, each with the nats that it takes to name."""

import math
from fractions import Fraction

import numpy as np
import sympy
from torch import Tensor

_FRACTIONS = sorted({Fraction(p, q) for p in range(-32, 33) for q in (1, 2, 3, 4, 5, 6, 8, 10)})
_PI_COSTS = {0: 0.0, 1: 3.0, -1: 3.0, 2: 4.0, -2: 4.0}
SIMPLE = [(f, n) for n in _PI_COSTS for f in _FRACTIONS if f or not n]  # f times pi^n

VALUES = np.array([f * math.pi**n for f, n in SIMPLE])
POWER = np.array([n == 0 and f.denominator <= 4 for f, n in SIMPLE])  # fit to be an exponent
# Zero is free, so that a weight which is pruned costs the same as one that was never there.
COSTS = np.array(
    [
        2 + 1.2 * math.log(abs(f.numerator) * f.denominator) + _PI_COSTS[n] if f else 0
        for f, n in SIMPLE
    ]
)


def exact(weights: Tensor) -> np.ndarray:
    """Weights as sympy numbers: a simple one where the float stands for it, else the float."""
    array = weights.detach().numpy()
    known = dict(zip(VALUES.astype(array.dtype).tolist(), SIMPLE, strict=True))

    def number(w: float) -> sympy.Expr:
        if w not in known:
            return sympy.Float(w)
        return sympy.Rational(known[w][0]) * sympy.pi ** known[w][1]

    return np.vectorize(number, [object])(array.astype(float))
