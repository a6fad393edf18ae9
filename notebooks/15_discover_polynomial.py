# %% [markdown]
# # Reading a quartic off the weights
#
# Thesis section 3.3. *Run time: a few seconds from stored runs; about a core-minute to retrain.*
#
# > **The thesis claims** that the method of `14_discover_parabola` also recovers $-x^4 + 3x^2$. It reads
# > $-0.76x^4 + 2.63x^2$.

# %% tags=["parameters"]
budget = "full"  # full | quick: quick trains briefly and judges no claim
retrain = False  # ignore the stored runs
out = "out"  # where figures and tables go, from the project's root
seeds = 25  # 1 to 1000
steps = 80000  # 1 to 10000000
strengths = [0.0001, 0.001, 0.01]  # 0 to 10: of the L1 penalty; validation picks one

# %%
import numpy as np
import pandas as pd
import sympy
from torch import nn

from narith import NAU, NMU, Lab, Recipe, formula
from narith.discovery import evaluate
from narith.experiments import recovery
from narith.lab import plots
from narith.tasks import Function

lab = Lab("15_discover_polynomial", globals())
size = lab.budget(full=dict(seeds=seeds, steps=steps), quick=dict(seeds=5, steps=4000))
x = sympy.Symbol("x")
solve_seeds = lab.budget(full=seeds, quick=1)


def model():
    """The thesis's "4 hidden layers" are four hidden units: an NMU needs a factor for each power."""
    return nn.Sequential(NAU(1, 4, clamp=False), NMU(4, 4), NAU(4, 1, clamp=False))


# %% [markdown]
# ## What the thesis's own weights say
#
# These are the matrices of its equations 3.7 to 3.9. It multiplies the factors $wx$, where the NMU
# multiplies $wx + 1 - w$. With weights of 0.79 and 0.88, that matters.

# %%
printed = model().double()
weights = (
    [[1.7], [-0.8], [1.7], [-0.8]],
    [[0.99, 0, 0.99, 0], [0, 0, 0, 0], [0.788, 0.884, 0.788, 0.884], [0, 0, 0, 0]],
    [[0.93, 0, -0.86, 0]],
)
for unit, W in zip(printed, weights, strict=True):
    unit.W.data[:] = unit.W.new_tensor(W)
print("the thesis reads: -0.76*x**4 + 2.63*x**2")
print("they expand to:  ", *recovery.expanded(printed))

# %% [markdown]
# ## The thesis's recipe
#
# The weights (Figure A.8) and the reading are those of the seed that was best on validation.

# %%
task = Function(lambda x: -(x**4) + 3 * x**2)
runs = lab.train(
    (Recipe(f"quartic L1 {l1}", model, task, l1=l1, keep="last", **size) for l1 in strengths),
    prefix="quartic L1",
)
validation = pd.Series({l1: np.median(run.per_seed("score")) for l1, run in runs.items()})
run = runs[validation.idxmin()]
lab.table("strengths", validation.rename_axis("L1 strength").to_frame("median validation MSE"))
best = run.model().double()
lab.figure("weights", plots.layers(best))
for depth in 1, 2, 3:
    print(f"after layer {depth}:", recovery.expanded(best[:depth]))

# %%
truth, powers = np.array([0, 0, 3, 0, -1]), ["1", "x", "x^2", "x^3", "x^4"]
found = pd.DataFrame([recovery.coefficients(m, 4) for m in run.models()], columns=powers)
close = (abs(found - truth) < np.where(truth, abs(truth) / 4, 0.1)).all(axis=1)
table = found.agg(["median", "min", "max"]).T.assign(best=found.iloc[run.best], truth=truth)
lab.table("coefficients", table.round(4).rename_axis("coefficient of"))

# %% [markdown]
# ## Our recipe
#
# `solve` fits the same model to the same 45 points. Many weights give this polynomial, some of them
# irrational, as in $x^2(\sqrt3 - x)(\sqrt3 + x)$. It goes on restarting until all of them are simple.
# These are the first seed's.

# %%
(ours,) = lab.study([recovery.study("quartic", model, task, solve_seeds)]).values()
lab.figure("solved_weights", plots.layers(recovery.models(ours, model)[0]))

formulas = recovery.formulas(ours, model)
exact = np.array([y == 3 * x**2 - x**4 for y in formulas])
lab.table("formulas", recovery.tally(formulas))

# %% [markdown]
# A weak penalty gets far closer than the thesis did, but only exact weights stay right outside the data.

# %%
fig, ((ax,),) = plots.panels(1, 1, (6, 2.8))
points = np.linspace(-3, 3, 61)[:, None]
ax.axvspan(task.low, task.high, color="#EEEEEE", label="training range")
for label, y, colour in [
    ("the thesis's weights", recovery.expanded(printed)[0], plots.GREY),
    ("its recipe, our best seed", formula(best, ["x"])[0], plots.RED),
    ("solve", formulas[0], plots.BLUE),
]:
    ax.plot(
        points,
        abs(evaluate(y, [x], points) - task.f(points[:, 0])).clip(1e-9),
        color=colour,
        label=label,
    )
ax.set(xlabel="x", ylabel="error of the formula, from 1e-9", yscale="log")
plots.legend_below(fig)
lab.figure("errors", fig)

# %% [markdown]
# ## Verdicts
#
# The claim holds if the best seed has both coefficients within 25%, and the others under 0.1.

# %%
lab.assume(seeds=25, steps=80000, strengths=[0.0001, 0.001, 0.01])
lab.claim(
    "T13",
    "-x^4 + 3x^2 can be read off L1-regularised weights",
    close[run.best],
    ours=f"best seed {found['x^4'][run.best]:.3g} x^4 + {found['x^2'][run.best]:.3g} x^2; {close.sum()} of {len(close)} seeds are close",
    recipe="thesis, reconstructed",
    published="-0.76 x^4 + 2.63 x^2",
    runs=[run],
)
lab.claim(
    "O9",
    "solve returns exactly 3x^2 - x^4 in 24 of 25 seeds",
    "new" if exact.mean() >= 0.96 else "fails",
    ours=f"{exact.sum()} of {len(exact)}, in a median {ours.table.seconds.median():.1f} s",
    recipe="ours",
    published="-0.76 x^4 + 2.63 x^2, by gradient descent with no restarts",
    runs=[ours],
)
lab.finish()

# %% [markdown]
# ## Exercises
#
# **1.** What does the thesis's reading give at $x = 3$, and what is the truth?
#
# <details><summary>Answer</summary>
#
# $-37.9$ against $-54$. On the training range the two shrunken coefficients partly cancel each other's
# error. Outside it, only $x^4$ counts.
#
# </details>
#
# **2.** Could this model hold $x^5$?
#
# <details><summary>Answer</summary>
#
# No. Each NMU output multiplies at most four factors, each linear in $x$. A power unit has no such limit.
#
# </details>
