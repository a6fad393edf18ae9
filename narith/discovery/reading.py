"""Read a formula off a stack of units."""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy

import numpy as np
import sympy
from torch import nn

from narith.errors import NarithError
from narith.models.numbers import exact
from narith.models.units import Symbols


def _through(layer: nn.Module, x: Symbols) -> Symbols:
    if isinstance(layer, nn.Sequential):
        for inner in layer:
            x = _through(inner, x)
        return x
    if getattr(layer, "in_features", len(x)) != len(x):
        raise NarithError(f"{layer} takes {layer.in_features} inputs, not {len(x)}.")
    if isinstance(layer, nn.Linear):
        return exact(layer.weight) @ x + (0 if layer.bias is None else exact(layer.bias))
    if not hasattr(layer, "symbolic"):
        raise NarithError(f"{type(layer).__name__} has no formula: give it a `symbolic(x)` method.")
    return np.asarray(layer.symbolic(x), object)  # type: ignore[operator]


def formula(
    model: nn.Module, names: Sequence[str | sympy.Symbol], positive: bool = False
) -> list[sympy.Expr]:
    """One sympy expression for each output of a unit, a linear layer, or a `Sequential` of them.

    With `positive`, whatever is raised to a fractional power is taken to be positive, so that a
    root reads sqrt(x) and not as the real part that the NPU computes for either sign.
    """
    if not all(weight.isfinite().all() for weight in model.parameters()):
        raise NarithError("The model has weights that are not finite, so it has no formula.")
    x = [name if isinstance(name, sympy.Symbol) else sympy.Symbol(name) for name in names]
    outputs = list(_through(deepcopy(model).cpu(), np.array(x, object)))
    if positive:
        outputs = [
            y.replace(sympy.Heaviside, lambda *_: sympy.S.Zero).replace(sympy.Abs, lambda z: z)
            for y in outputs
        ]
    return outputs


def size(expression: sympy.Expr) -> int:
    """The nodes of its tree, as SRBench counts them."""
    return sum(1 for _ in sympy.preorder_traversal(expression))


def neat(
    build: Callable[[list[sympy.Expr]], sympy.Expr],
    symbols: Sequence[sympy.Symbol],
    positive: Iterable[bool],
) -> sympy.Expr:
    """What `build` makes of the symbols, in the shortest of a few equal forms."""
    x = [sympy.Dummy(positive=True) if known else sympy.Dummy(real=True) for known in positive]
    y = build(x)
    floats = y.atoms(sympy.Float)
    measured = any(power.exp.is_Float for power in y.atoms(sympy.Pow))
    forms = [sympy.expand_mul(y, deep=False), y]
    if not measured and not (
        floats and y.has(sympy.exp)
    ):  # sympy would take x^0.73 and x^0.74 for powers of one common factor
        forms += [sympy.together(y), sympy.factor_terms(y)]
        forms += [] if floats else [sympy.factor(y)]
    y = min(map(_merged, forms), key=lambda form: size(form) + 2 * _divides_by_zero(form))
    return y.xreplace(dict(zip(x, symbols, strict=True)))


def _merged(y: sympy.Expr) -> sympy.Expr:
    """A measured coefficient takes in the exact one beside it: 0.5 sqrt(2) x is 0.7071 x."""
    number, rest = y.as_independent(*y.free_symbols, as_Add=False)
    return number.evalf() * rest if number.has(sympy.Float) else y


def rounded(y: sympy.Expr, digits: int) -> sympy.Expr:
    texts = {f: f"{float(f):.{digits}g}" for f in y.atoms(sympy.Float)}
    return y.xreplace(
        {
            f: (sympy.Integer if t.lstrip("-").isdigit() else sympy.Float)(t)
            for f, t in texts.items()
        }
    )


def _divides_by_zero(y: sympy.Expr) -> int:
    """Negative powers of inputs that may be zero: x (1 + y / x) has one where x + y has none."""
    return sum(bool(p.exp.is_negative and p.base.is_Dummy) for p in y.atoms(sympy.Pow))


def evaluate(expression: sympy.Expr, symbols: Sequence[sympy.Symbol], x: np.ndarray) -> np.ndarray:
    """Its value for each row of `x`. Symbols are renamed first, so no name is run as code."""
    plain = sympy.symbols(f"x:{len(symbols)}")
    function = sympy.lambdify(
        plain, expression.xreplace(dict(zip(symbols, plain, strict=True))), "numpy"
    )
    with np.errstate(all="ignore"):
        return np.zeros(len(x)) + function(*x.T)
