# %% [markdown]
# # Reading a parabola off the weights
#
# Thesis section 3.2. *Run time: a few seconds from stored runs; under a core-minute to retrain.*
#
# A stack of arithmetic units is a formula. If most of its weights are zero, it is a short one.
#
# > **The thesis claims** that L1 regularisation leaves weights from which $x^2$ can be read. It reads
# > $0.95x^2$.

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

from narith import NAU, NMU, EquationRegressor, Lab, Recipe
from narith.discovery import (
    Data,
    Factor,
    Law,
    Problem,
    damped_step,
    description,
    free_cost,
    rounded,
    snap,
)
from narith.experiments import recovery
from narith.lab import plots, show_source
from narith.tasks import Function

lab = Lab("14_discover_parabola", globals())
x = sympy.Symbol("x")

# %% [markdown]
# ## The thesis's recipe
#
# $$L = \frac1N \sum_i \left(y_i - \mathrm{NN}(x_i)\right)^2 + \lambda \sum |w|$$
#
# It gives the model and the grid, but no $\lambda$. We try three, with the rest as in `12_simple_functions`.


# %%
def model():
    return nn.Sequential(NAU(1, 2, clamp=False), NMU(2, 2), NAU(2, 1, clamp=False))


task = Function(lambda x: x**2)
size = dict(steps=lab.budget(steps, 4000), seeds=lab.budget(seeds, 5))
runs = lab.train(
    (
        Recipe(f"parabola L1 {l1}", model, task, l1=l1, keep="last", checks=80, **size)
        for l1 in strengths
    ),
    prefix="parabola L1",
)
validation = pd.Series({l1: np.median(run.per_seed("score")) for l1, run in runs.items()})
run = runs[validation.idxmin()]
lab.table("strengths", validation.rename_axis("L1 strength").to_frame("median validation MSE"))

fig, ((ax,),) = plots.panels(1, 1, (5.5, 2.6))
plots.curves(ax, run.steps, run.curves["train"], "NMU")
ax.set(yscale="log", xlabel="step", ylabel="train MSE: median and range")
lab.figure("loss", fig)

# %% [markdown]
# That is our Figure A.9. The error stops falling where it balances the penalty. Next are the weights of
# the seed that was best on validation (Figure A.7), and what each layer passes on. Each unit states its
# own symbolic form, so `narith.formula` does the reading that the thesis does by hand.

# %%
best = run.model().double()
lab.figure("weights", plots.layers(best))

show_source(NMU.symbolic)
for depth in 1, 2, 3:
    print(f"after layer {depth}:", recovery.expanded(best[:depth]))

# %% [markdown]
# An NMU row of zeros gives 1, where the thesis's equation 3.3 has 0. It does no harm, as its weight in
# the last layer is 0 too. The thesis also leaves out the $1 - w$ in each factor. Put back, its printed
# weights give:

# %%
printed = model().double()
for unit, W in zip(printed, ([[0.99], [-0.99]], [[0.99, 0.99], [0, 0]], [[-0.99, 0]]), strict=True):
    unit.W.data[:] = unit.W.new_tensor(W)
print(*recovery.expanded(printed))

# %%
found = pd.DataFrame([recovery.coefficients(m, 2) for m in run.models()], columns=["1", "x", "x^2"])
readable = (abs(found["x^2"] - 1) < 0.1) & (found[["1", "x"]].abs() < 0.1).all(axis=1)
lab.table(
    "coefficients", found.agg(["median", "min", "max"]).T.round(4).rename_axis("coefficient of")
)

# %% [markdown]
# ## Our recipe
#
# L1 shrinks the weights that matter along with the rest, so it cannot be exact. `narith.solve` parts
# the two jobs.
#
# **Fit**, from many starts, by Levenberg-Marquardt in float64. With the residuals $\mathbf r$ and their
# Jacobian $\mathbf J$, a step is $-(\mathbf J^\top \mathbf J + \mu \mathbf D)^{-1} \mathbf J^\top \mathbf r$: gradient descent when $\mu$
# is large, and near Newton's method when it is small.

# %%
show_source(damped_step)

# %% [markdown]
# **Snap** each weight to zero or a simple number, and refit the others, if that shortens the
# *description* of the data. A free weight must be written down to the precision that the data demand.
# A simple number need only be named. So $0.9999$ becomes 1, while a measured $0.73$ stays as it is.
# Many simple weights give the same formula; the figure shows those of the first seed.

# %%
show_source(description, free_cost)
(ours,) = lab.study([recovery.study("parabola", model, task, lab.budget(seeds, 3))]).values()
lab.figure("solved_weights", plots.layers(recovery.models(ours, model)[0]))

formulas = recovery.formulas(ours, model)
exact = np.array([y == x**2 for y in formulas])
lab.table("formulas", recovery.tally(formulas))

# %% [markdown]
# ## From a table to a formula, step by step
#
# `solve` is given the stack. `EquationRegressor` must choose it too, and does so with the same two tools. We follow
# it by hand on 40 noisy rows of $y = 3.7\,x\,e^{-0.41x}$.
#
# **1. Start from one term**, $c\,x^w$, and fit $c$ and $w$.

# %%
inputs = np.linspace(0.25, 10, 40)[:, None]
measured = 3.7 * inputs * np.exp(-0.41 * inputs) + np.random.default_rng(0).normal(0, 0.05, (40, 1))
data = Data(inputs, measured)


def fit(law):
    free = law.free(columns=np.array([True]))
    return Problem(law.stack, data).fit(law.theta()[None], free[None], steps=100)


def describe(name, stack, estimate):
    law = Law.of(estimate.theta[0], stack)
    formula, nats = rounded(law.symbolic([x]), 3), description(estimate, data.n)[0]
    print(f"{name}: {formula}, in {nats:.0f} nats, of which {estimate.nats[0]:.0f} are misfit")
    return law


start = Law.power(np.array([0.0]))
one_term = describe("one term", start.stack, fit(start))

# %% [markdown]
# **2. Grow.** A power cannot rise and then fall, so the residuals have a shape. The search ranks hundreds of
# possible additions by how well they match that shape, and fits the best. Here are two: a bracket and an
# exponential factor. Each starts out close to 1.

# %%
grown = {
    "bracket": one_term.with_bracket(np.array([2.0]), p=-1, a=0.01),
    "exponential": one_term.times(Factor("exp", W=np.ones((1, 1)), a=np.array([-0.01])), 1),
}
estimates = {name: fit(law) for name, law in grown.items()}
for name, law in grown.items():
    describe(name, law.stack, estimates[name])

# %% [markdown]
# **3. Snap.** Both describe the data far more briefly than one term did. Now each weight is tried at the simple
# numbers near it, and stays there if that saves more nats than the fit loses.

# %%
for name, law in grown.items():
    describe(name, law.stack, snap(Problem(law.stack, data), estimates[name]))

# %% [markdown]
# **4. Choose, and judge.** The shortest description wins, and growth stops when no addition shortens it.
# The exponential leads by 38 nats, so the bracket is no rival. The estimator does all this, and also checks
# that the residuals are noise and that the inner rows predict the outer ones.

# %%
regressor = EquationRegressor().fit(inputs, measured[:, 0])
print(rounded(regressor.sympy(), 3))
print(regressor.verdict_)

# %% [markdown]
# ## Verdicts
#
# The claim holds if, in most seeds, the coefficient of $x^2$ is within 10% and the others are under 0.1.
# It does, and with a weak penalty the reading is much nearer 1 than the thesis's.

# %%
lab.assume(seeds=25, steps=80000, strengths=[0.0001, 0.001, 0.01])
lab.claim(
    "T12",
    "x^2 can be read off L1-regularised weights",
    readable.mean() > 0.5,
    ours=f"{readable.sum()} of {len(readable)} seeds; median {found['x^2'].median():.3g} x^2",
    recipe="thesis, reconstructed",
    published="0.95 x^2",
)
lab.claim(
    "O8",
    "solve returns exactly x^2 in 24 of 25 seeds",
    "new" if exact.mean() >= 0.96 else "fails",
    ours=f"{exact.sum()} of {len(exact)}, in a median {ours.table.seconds.median():.1f} s",
    recipe="ours",
    published="0.95 x^2",
)
lab.finish()

# %% [markdown]
# ## Exercises
#
# **1.** The thesis says that L1 pushes weights to $-1$, 0 or 1. Why do the first and last layers end near $\pm 1$ here?
#
# <details><summary>Answer</summary>
#
# By luck of the target. Three weights must multiply to 1, and their sum of magnitudes is least when all
# are equal. For $8x^2$ they would end near 2.
#
# </details>
#
# **2.** Why is the error so large at the greatest strength?
#
# <details><summary>Answer</summary>
#
# Most seeds end at a constant. A product of small weights has almost no gradient, so L1 wins there, and
# the basin of that local minimum widens with $\lambda$.
#
# </details>
