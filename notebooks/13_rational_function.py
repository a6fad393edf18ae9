# %% [markdown]
# # A function with poles
#
# The end of thesis section 3.1. *Run time: about 10 seconds from stored runs; 4 core-minutes to retrain.*
#
# $$f(x) = \frac{x^3}{(x - 0.5)(x + 0.5)} \tag{3.1}$$
#
# > **The thesis claims** that only the NPU and the dense network come near this function, with
# > test errors of 0.185 and 7.58. A dense first layer can make $x \pm 0.5$, and the NPU can then
# > raise those to the power $-1$.

# %% tags=["parameters"]
budget = "full"  # full | quick: quick trains briefly and judges no claim
retrain = False  # ignore the stored runs
out = "out"  # where figures and tables go, from the project's root
seeds = 25  # 1 to 1000
steps = 80000  # 1 to 10000000
rates = [0.01, 0.001, 0.0001]  # 1e-6 to 1: each model gets the one that validates best
l1 = 0.01  # 0 to 10: for the attempt at a readable formula
test_limit = 3.0  # 1.6 to 100: test out to here, which never retrains

# %%
import numpy as np
import pandas as pd
import sympy
import torch
from torch import nn

from narith import NALU, NAU, NMU, NPU, Lab, Recipe
from narith.benchmarks import rate
from narith.experiments import fits, recovery
from narith.lab import plots, show_source
from narith.tasks import Function

lab = Lab("13_rational_function", globals())
size = lab.budget(full=dict(seeds=seeds, steps=steps), quick=dict(seeds=3, steps=1500))
solve_seeds = lab.budget(full=seeds, quick=1)

# %% [markdown]
# ## What had to be settled
#
# | open question | our reading |
# |---|---|
# | The sentence that gives the ranges breaks off | those of the other functions: train on $[-1.5, 1.5]$, test on $1.5 \le \lvert x \rvert \le 3$, step 0.067 |
# | The learning rate is only said to be small | three rates, of which validation picks one for each model |
# | The function is called irrational | it is rational: a ratio of polynomials |
#
# The rest is as in `12_simple_functions`. The grid misses the poles, but only just, and that
# explains the errors near 16 that the thesis reports for its two failed models.

# %%
task = Function(lambda x: x**3 / ((x - 0.5) * (x + 0.5)))
x, y = task.on_grid
nearest = np.sort(np.argsort(-np.abs(y[:, 0]))[:2])
for i in nearest:
    print(f"f({x[i, 0]:.3f}) = {y[i, 0]:.1f}")
print(
    f"Predicting 0 at these two points alone costs an MSE of {np.square(y[nearest]).sum() / len(y):.1f}"
)

# %% [markdown]
# ## The exact answer exists
#
# The NPU computes the real part of $\prod_i x_i^{w_i}$, with the sign of a negative input carried
# by the cosine. So $x^3 (x-0.5)^{-1} (x+0.5)^{-1}$ needs three hidden units and no training.

# %%
show_source(NPU.polar, NPU.forward)

exact = nn.Sequential(nn.Linear(1, 3), NPU(3, 1)).double().requires_grad_(False)
exact[0].weight[:], exact[0].bias[:] = 1, torch.tensor([0, -0.5, 0.5])
exact[1].W_r[:], exact[1].g[:] = torch.tensor([3, -1, -1]), 1

x_test, y_test = task.outside(test_limit)
print(f"Largest test error: {np.abs(exact(torch.tensor(x_test)).numpy() - y_test).max():.0e}")

# %% [markdown]
# What is left is the $\epsilon$ that the unit adds to $|x|$. The question is whether gradient
# descent finds these weights.
#
# ## The experiment
#
# The models are those of Table 3.3.

# %%
models = {
    "NALU": lambda: nn.Sequential(nn.Linear(1, 10), NALU(10, 1)),
    "NMU": lambda: nn.Sequential(nn.Linear(1, 10), NMU(10, 10), NAU(10, 1, clamp=False)),
    "NPU": lambda: nn.Sequential(nn.Linear(1, 10), NPU(10, 1)),
    "Dense": lambda: nn.Sequential(
        nn.Linear(1, 10), nn.Sigmoid(), nn.Linear(10, 10), nn.Sigmoid(), nn.Linear(10, 1)
    ),
}
runs = lab.train(
    Recipe(f"rational {m} {lr}", models[m], task, lr=lr, **size) for m in models for lr in rates
)

validation = pd.DataFrame(
    {lr: {m: runs[f"rational {m} {lr}"].per_seed("score").min() for m in models} for lr in rates}
)
chosen = validation.idxmin(axis=1)
results = {m: fits.Fit(runs[f"rational {m} {chosen[m]}"], task, test_limit) for m in models}
table = validation.add_prefix("best validation MSE at rate ").assign(chosen=chosen)
lab.table("learning_rates", table.rename_axis("model"))

# %% [markdown]
# Our version of Figures 3.6 and A.6. Each faint line is a seed, and the heavy line is the one that
# was best on validation.
#
# Only the NPU finds both poles. The dense network puts a spike at each of the two extreme points,
# and misses the plunge beside them. Outside the training range all four drift away from the truth.

# %%
lab.figure("rational", fits.figure(results, "$x^3 / (x^2 - 1/4)$", points=180))

# %% [markdown]
# The same best seeds, close to the pole at $0.5$. The dots are the training points.

# %%
zoomed = np.linspace(0.3, 0.7, 200)[:, None]
fig, (axes,) = plots.panels(1, len(results), (2.3, 2.4), sharey=True)
for ax, (m, fit) in zip(axes, results.items(), strict=True):
    ax.plot(zoomed, fit.run.predict(zoomed)[fit.run.best], color=plots.COLOURS[m], linewidth=2.2)
    ax.plot(zoomed, task.f(zoomed), "k--", linewidth=1, label="truth")
    ax.plot(*task.on_grid, "ko", markersize=4, label="training points")
    ax.set(title=m, xlabel="x", xlim=(0.3, 0.7), ylim=(-35, 35))
axes[0].set_ylabel("$f(x)$")
plots.legend_below(fig)
lab.figure("pole", fig)

# %% [markdown]
# The mean squared error on the training grid:

# %%
thesis = {
    "train": {"NALU": 16.1, "NMU": 16.0, "NPU": 5.21e-3, "Dense": 0.781},
    "test": {"NALU": 313.0, "NMU": 1.28e6, "NPU": 0.185, "Dense": 7.58},
}
lab.table("train_mse", fits.table(results, "train", thesis["train"]))

# %% [markdown]
# And on the test grid, outside the training range:

# %%
lab.table("test_mse", fits.table(results, "test", thesis["test"]))

# %% [markdown]
# The seeds differ by orders of magnitude, so one run says little. The NMU never leaves the level of
# 17 that we computed above.

# %%
fig, ((ax,),) = plots.panels(1, 1, (6, 3))
for m, fit in results.items():
    plots.curves(ax, fit.run.steps, fit.run.curves["train"], m)
ax.set(yscale="log", xlabel="step", ylabel="train MSE: median and range")
plots.legend_below(fig)
lab.figure("learning_curves", fig)

# %% [markdown]
# ## Reading the formula
#
# The thesis adds, in section 3.3, that L1 regularisation never gave it this function. We try its NPU
# model with the penalty of `14_discover_parabola`. Each hidden unit is a factor with a root and an
# exponent. A seed has the right form if the exponents add up, within a half, to 3 at $x = 0$, to $-1$ at
# each pole, and to nothing elsewhere. That is rare, so we try eight times the usual seeds.

# %%
many = size | {"seeds": 8 * size["seeds"], "checks": 5, "keep": "last"}
recipe = Recipe("rational NPU L1", models["NPU"], task, lr=chosen["NPU"], l1=l1, **many)
(sparse,) = lab.train([recipe]).values()


def orders(model):
    linear, npu = model.double().requires_grad_(False)
    roots, exponents = -linear.bias / linear.weight[:, 0], npu.W_r[0] * (npu.g > 0.5)
    near = [abs(roots - at) < 0.1 for at in (0, -0.5, 0.5)]
    elsewhere = ~(near[0] | near[1] | near[2]) & (abs(roots) < 10)
    return [*(exponents[at].sum().item() for at in near), exponents[elsewhere].abs().sum().item()]


found = pd.DataFrame(
    map(orders, sparse.models()), columns=["at 0", "at -0.5", "at 0.5", "elsewhere"]
)
has_form = (abs(found - [3, -1, -1, 0]) < 0.5).all(axis=1)
table = found.agg(["median", "min", "max"]).T.round(3).assign(truth=[3, -1, -1, 0])
lab.table("l1_exponents", table.rename_axis("sum of exponents"))

# %% [markdown]
# ### Our recipe
#
# The obstacle is the poles. To move a pole past a data point, the prediction there must pass through
# infinity, and no squared error allows that. `narith.solve` begins by measuring errors as angles on a ring
# where $+\infty$ meets $-\infty$, and holds the exponents at whole numbers, where the cosine is calm. It gets
# the three-unit model from above, with random weights, and the 45 points.


# %%
def three_factors():
    return nn.Sequential(nn.Linear(1, 3), NPU(3, 1))


(ours,) = lab.study([recovery.study("rational", three_factors, task, solve_seeds)]).values()
formulas, X = recovery.formulas(ours, three_factors), sympy.Symbol("x")
recovered = np.array([y == sympy.cancel(X**3 / (X**2 - sympy.Rational(1, 4))) for y in formulas])
lab.table("formulas", recovery.tally(formulas))

# %% [markdown]
# ## Verdicts
#
# L1 leaves nearly every seed with blurred exponents. A few have the form, so by our rule that claim
# fails, but only narrowly: their exponent at 0 is well short of 3. `solve` returns the function itself.
#
# The claim about the models holds if NPU and Dense have the two lowest test errors, and the NPU's is within ten
# times the published one. We judge the seeds that were best on validation, as in `12_simple_functions`. The
# NPU varies most, so we then gave it four times the seeds; `first_rule` has the verdict on the first 25.
#
# NPU and Dense do fit the training grid best, at or below the thesis's errors, and the NPU alone is also
# right *between* the grid's points. Yet the claim fails. A few NPU seeds do as well on the test as the
# published one, but nothing in the training range tells them from the others.

# %%
more = size | {"seeds": 4 * size["seeds"], "lr": chosen["NPU"]}
(more_npus,) = lab.train([Recipe("rational NPU more", models["NPU"], task, **more)]).values()
final = results | {"NPU": fits.Fit(more_npus, task, test_limit)}


def only_those_two(mse):
    lowest = set(mse.nsmallest(2).index)
    return lowest == {"NPU", "Dense"} and mse["NPU"] <= 10 * thesis["test"]["NPU"]


lab.assume(seeds=25, steps=80000, rates=[0.01, 0.001, 0.0001], l1=0.01, test_limit=3.0)
passing, extrapolates = fits.by_seed(final).apply(only_those_two, axis=1), final["NPU"].extrapolates
listed = "; ".join(f"{m} {final[m]}" for m in fits.best(final).sort_values().index)
lab.claim(
    "T8",
    "Only NPU and Dense come near the rational function",
    only_those_two(fits.best(final)),
    first_rule=only_those_two(fits.best(results)),
    ours=f"Test MSE: {listed}. True of {rate(passing)} of {len(passing)} seeds; "
    f"{extrapolates.sum()} of {len(extrapolates)} NPU seeds extrapolate",
    recipe="thesis, reconstructed",
    published="NPU 0.185; Dense 7.58",
    runs=[*(fit.run for fit in results.values()), more_npus],
)
at_zero = found["at 0"][has_form]
lab.claim(
    "T14",
    "L1 does not recover the rational function",
    not has_form.any(),
    ours=f"{has_form.sum()} of {len(has_form)} seeds have its form, "
    f"with exponents of {at_zero.min():.1f} to {at_zero.max():.1f} for the true 3",
    recipe="thesis, reconstructed",
    published="no model converged",
    runs=[sparse],
)
lab.claim(
    "O10",
    "solve returns exactly x^3 / (x^2 - 1/4) in 24 of 25 seeds",
    "new" if recovered.mean() >= 0.96 else "fails",
    ours=f"{recovered.sum()} of {len(recovered)}, in a median {ours.table.seconds.median():.1f} s",
    recipe="ours",
    published="not recovered, with ten hidden units and gradient descent",
    runs=[ours],
)
lab.finish()

# %% [markdown]
# ## Exercises
#
# **1.** For large $|x|$, what simple function does $f$ approach? What does that say about a low
# test error here?
#
# <details><summary>Answer</summary>
#
# $f(x) = x + x / (4x^2 - 1)$, so it approaches $x$. The line $y = x$, which knows nothing of the
# poles, has a test MSE of about 0.016, well under the thesis's best. A model has found this
# function only if its *training* error is small as well.
#
# </details>
#
# **2.** Why can the NMU model never fit the poles, however wide it is?
#
# <details><summary>Answer</summary>
#
# Each NMU output is a product of terms that are linear in $x$, so the model is a polynomial, and
# a polynomial is finite everywhere. It can only chase the two spikes with a high degree, which
# makes it explode outside the training range.
#
# </details>
