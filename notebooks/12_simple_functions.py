# %% [markdown]
# # Which units extrapolate simple functions?
#
# Thesis section 3.1. *Run time: about 10 seconds from stored runs; 5 core-minutes to retrain.*
#
# > **The thesis claims** that small networks of arithmetic units, trained on $[-1.5, 1.5]$, stay
# > right out to $\pm 3$ where a dense network does not: the NMU on polynomials, the NPU on $|x|$,
# > roots and logarithms.
#
# It shows one run for each model. We train 25, and pick the best without looking at the test.

# %% tags=["parameters"]
budget = "full"  # full | quick: quick trains briefly and judges no claim
retrain = False  # ignore the stored runs
out = "out"  # where figures and tables go, from the project's root
seeds = 25  # 1 to 1000
steps = 80000  # 1 to 10000000
lr = 0.001  # 1e-6 to 1: Adam's learning rate
random_points = False  # fresh uniform points at each step, in place of the grid
test_limit = 3.0  # 1.6 to 100: test out to here, which never retrains

# %%
import numpy as np
import pandas as pd
import sympy
import torch
from torch import nn

from narith import NALU, NAU, NMU, NPU, EquationRegressor, Lab, Recipe, Study
from narith.discovery import evaluate, rounded, search
from narith.experiments import fits
from narith.lab import plots, show_source
from narith.tasks import Function

lab = Lab("12_simple_functions", globals())

# %% [markdown]
# ## The functions and the models
#
# The thesis leaves several things open. We settle them like this:
#
# | open question | our reading |
# |---|---|
# | Table 3.1 gives a grid step of 0.67, and section 3.2 gives 0.067 | 0.067: 45 points, where 0.67 would leave 5 |
# | A "training data size" of 80,000 fits neither grid | 80,000 updates, each on the whole grid |
# | The text mentions both a grid and random points | the grid; `random_points` gives the other |
# | The text's polynomial is not that of Figure 3.3 | both; the published errors belong to $-x^4+3x^2$ |
# | No optimiser, rate or initialisation is named | Adam at its default rate; each unit's own initialisation, and PyTorch's for dense layers |
# | No validation data | the midpoints of the training grid choose the checkpoint and the best seed |
#
# So "the thesis's recipe" is our reconstruction. The models are those of Table 3.2, with the NAU
# unclamped as in section 2.6, so that it can hold a coefficient such as 3.

# %%
tasks = {
    "x^2": Function(lambda x: x**2, random=random_points),
    "abs(x)": Function(np.abs, random=random_points),
    "-x^4 + 3x^2": Function(lambda x: -(x**4) + 3 * x**2, random=random_points),
    "-0.1x^4 + 3x^2 + 2": Function(lambda x: -0.1 * x**4 + 3 * x**2 + 2, random=random_points),
    "sqrt(x)": Function(np.sqrt, low=0, random=random_points),
    "ln(x)": Function(np.log, low=0.01, random=random_points),
}
models = {
    "NALU": lambda: nn.Sequential(NALU(1, 24), NALU(24, 1)),
    "NMU": lambda: nn.Sequential(NAU(1, 12, clamp=False), NMU(12, 12), NAU(12, 1, clamp=False)),
    "NPU": lambda: nn.Sequential(NPU(1, 24), NAU(24, 1, clamp=False)),
    "Dense": lambda: nn.Sequential(nn.Linear(1, 24), nn.Sigmoid(), nn.Linear(24, 1)),
}

# %% [markdown]
# ## One seed, in a plain loop
#
# The loss is the mean squared error, $L = \frac1N \sum_i (y_i - \mathrm{NN}(x_i))^2$, and the
# units are ordinary PyTorch modules, so training one needs nothing from this project.


# %%
def plain_loop(model, x, y, steps, lr):
    """Adam on the whole grid. Returns the loss before each update."""
    x, y = torch.tensor(x, dtype=torch.float64), torch.tensor(y, dtype=torch.float64)
    model = model.double()
    optimiser = torch.optim.Adam(model.parameters(), lr=lr)
    losses = []
    for _ in range(steps):
        loss = (model(x) - y).square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    return losses


torch.manual_seed(0)
losses = plain_loop(models["NMU"](), *tasks["x^2"].on_grid, steps=200, lr=0.001)
print(f"MSE {losses[0]:.2f} at first, and {losses[-1]:.2f} after 200 steps")

# %% [markdown]
# ## All the seeds at once
#
# `lab.train` does what that loop does, and a test holds the two to the same losses. It is faster
# because it stacks the seeds and compiles the step. We add a dense network with ReLU on $|x|$,
# since the thesis guesses that another activation would help there.

# %%
pairs = {(f, m): models[m] for f in tasks for m in models}
pairs["abs(x)", "Dense ReLU"] = lambda: nn.Sequential(nn.Linear(1, 24), nn.ReLU(), nn.Linear(24, 1))

size = dict(seeds=lab.budget(seeds, 3), steps=lab.budget(steps, 1000), lr=lab.budget(lr, 10 * lr))
runs = lab.train(Recipe(f"{f} {m}", model, tasks[f], **size) for (f, m), model in pairs.items())

results = {f: {} for f in tasks}
for f, m in pairs:
    results[f][m] = fits.Fit(runs[f"{f} {m}"], tasks[f], test_limit)
show_source(fits.Fit.__post_init__)

# %% [markdown]
# In each figure the grey band is the training range, each faint line is a seed, and the heavy line
# is the seed that was best on validation. They stand for the thesis's Figures 3.1 to 3.5 and for
# the enlargements in its appendix, A.1 to A.5.
#
# ### The parabola
#
# The NMU can express $x^2$ exactly and its best seed all but finds it. The NPU gets close with a
# mixture of powers, every time. The NALU fits the grid and then goes anywhere.

# %%
lab.figure("parabola", fits.figure(results["x^2"], "x^2"))

# %% [markdown]
# ### The absolute value
#
# The NPU takes $|x|$ of its input, so this one is easy for it. The NMU model is a polynomial of
# degree 12, and a polynomial that is forced round a corner explodes further out.

# %%
lab.figure("absolute_value", fits.figure(results["abs(x)"], "abs(x)"))

# %% [markdown]
# ### The two polynomials
#
# Only the NMU follows the first quartic down. The second is nearly a parabola over this range, so
# the NPU manages too.

# %%
lab.figure("quartic", fits.figure(results["-x^4 + 3x^2"], "-x^4 + 3x^2"))
lab.figure(
    "quartic_with_constant", fits.figure(results["-0.1x^4 + 3x^2 + 2"], "-0.1x^4 + 3x^2 + 2")
)

# %% [markdown]
# ### The square root and the logarithm
#
# No unit can express $\ln x$, but it is the limit of $(x^w - 1) / w$ for small $w$, and so within the
# NPU's reach. Both functions flatten out, which happens to suit the dense network's sigmoids.

# %%
lab.figure("square_root", fits.figure(results["sqrt(x)"], "sqrt(x)"))
lab.figure("logarithm", fits.figure(results["ln(x)"], "ln(x)"))

# %% [markdown]
# ## The numbers
#
# The thesis's errors for $x^2$, $|x|$ and $\ln x$ appear only inside images that we do not have.

# %%
thesis = {
    "train": {
        "-x^4 + 3x^2": {"NALU": 1.65e-6, "NMU": 2.36e-9, "NPU": 2.44e-4, "Dense": 8.36e-5},
        "sqrt(x)": {"NALU": 2.94e-8, "NMU": 2.93e-4, "NPU": 1.19e-8, "Dense": 3.07e-6},
    },
    "test": {
        "-x^4 + 3x^2": {"NALU": 401.0, "NMU": 0.108, "NPU": 63.6, "Dense": 226.0},
        "sqrt(x)": {"NALU": 3.14e-3, "NMU": 632.0, "NPU": 2.93e-4, "Dense": 3.74e-4},
    },
}


def errors(kind):
    tables = {f: fits.table(results[f], kind, thesis[kind].get(f, {})) for f in tasks}
    return pd.concat(tables, names=["function", None]).droplevel(1)


lab.table("train_mse", errors("train"))

# %%
lab.table("test_mse", errors("test"))

# %% [markdown]
# Does a better fit inside the range promise a better one outside it? Only where the model can
# express the function. Each dot is a seed.

# %%
fig, axes = plots.panels(2, 3, (3, 2.4))
for ax, f in zip(axes.flat, tasks, strict=True):
    for m in models:
        ax.loglog(results[f][m].train, results[f][m].test, ".", color=plots.COLOURS[m], label=m)
    ax.set(title=f, xlabel="train MSE", ylabel="test MSE")
plots.legend_below(fig)
lab.figure("train_against_test", fig)

# %% [markdown]
# ## Our recipe
#
# Each of those models is too large to be exactly right. `EquationRegressor` tries small stacks of the same
# units, from simple to complex, and fits them as `14_discover_parabola` explains. It gets the training grid
# and its default settings, in three seeds, and we test the formula that it prints.


# %%
def discover(function, data, seed):
    model = EquationRegressor(random_state=seed).fit(data[0], data[1][:, 0])
    return {"formula": str(model.sympy()), "short": model.found_}


cases = [
    dict(function=f, data=tasks[f].on_grid, seed=seed)
    for f in list(tasks)[: lab.budget(None, 5)]
    for seed in range(lab.budget(3, 1))
]
(study,) = lab.study([Study("simple functions discovered", discover, cases, search.probe)]).values()
found, rows = {}, []
for f, each in study.table.groupby("function", sort=False):
    (x, y), formulas = tasks[f].outside(test_limit), [*map(sympy.sympify, each.formula)]
    mse = [np.square(evaluate(g, sympy.symbols("x0,"), x) - y[:, 0]).mean() for g in formulas]
    found[f] = np.maximum(mse, 1e-20)  # below this is rounding
    shown = rounded(formulas[0], 4) if each.short.iloc[0] else "no short formula fits"
    rows.append(
        (
            f,
            str(shown),
            np.median(found[f]),
            found[f].max(),
            min(results[f][m].best_test for m in models),
        )
    )
columns = [
    "function",
    "first seed's formula",
    "median test MSE, from 1e-20",
    "worst",
    "best of the thesis's models",
]
lab.table("discovered", pd.DataFrame(rows, columns=columns))

# %% [markdown]
# Five formulas are exact. The logarithm has none, but the search finds the limit mentioned above: powers
# very near 0, with large coefficients.
#
# ## Verdicts
#
# The thesis reports one run a model, and one run can be lucky. So we apply each rule to every **pick** of
# one seed a model, from the half that did better on validation. A verdict takes seven picks in eight, and
# is otherwise inconclusive. The errors beside it are those of the best seed and the median. The two
# dense networks on $|x|$ are close calls, so they get four times the seeds.
#
# The ranking replicates, mostly with far lower errors than the thesis's. The NALU does not extrapolate
# $x^2$. On $|x|$ the dense networks sit near both thresholds, and the seed decides.

# %%
more = size | {"seeds": 4 * size["seeds"]}
close = lab.train(
    (
        Recipe(f"abs(x) more {m}", pairs["abs(x)", m], tasks["abs(x)"], **more)
        for m in ["Dense", "Dense ReLU"]
    ),
    prefix="abs(x) more",
)
results["abs(x)"] |= {m: fits.Fit(run, tasks["abs(x)"], test_limit) for m, run in close.items()}


def picks(f, names=models):
    return fits.picks({m: results[f][m] for m in names})


def claim(id, text, holds, f, names=models, **published):
    order = sorted(names, key=lambda m: results[f][m].best_test)
    errors = "; ".join(f"{m} {results[f][m]}" for m in order)
    ours = f"true of {holds.mean():.0%} of picks. Test MSE: {errors}"
    lab.claim(id, text, fits.verdict(holds), ours=ours, recipe="thesis, reconstructed", **published)


for id, f, expected in [
    ("T2", "x^2", {"NALU": True, "NPU": True, "NMU": True, "Dense": False}),
    ("T3", "abs(x)", {"NPU": True, "NMU": False, "Dense": False}),
]:
    for m, should in expected.items():
        does = picks(f, [m])[m] < results[f][m].threshold
        verb = "extrapolates" if should else "does not extrapolate"
        claim(id, f"{m} {verb} {f}", does == should, f, [m])

mse = picks("abs(x)", close)
helps = mse["Dense ReLU"] < mse["Dense"] / 10
claim("T4", "Another activation helps Dense on abs(x)", helps, "abs(x)", close)

for id, f, m in [("T5", "-x^4 + 3x^2", "NMU"), ("T6", "sqrt(x)", "NPU")]:
    mse, published = picks(f), thesis["test"][f][m]
    best = (mse.idxmin(axis=1) == m) & (mse[m] <= 10 * published)
    claim(id, f"{m} is best on {f}", best, f, published=f"{m} {published}")

mse = picks("ln(x)")
alike = (mse.idxmin(axis=1) == "NPU") & (mse.idxmax(axis=1) == "NMU")
claim("T7", "On ln(x), as on sqrt(x), NPU is best and NMU worst", alike, "ln(x)")

for f, _, median, _, thesis_best in rows:
    goal = thesis_best / 2 if f == "ln(x)" else 1e-10
    lab.claim(
        "O11",
        f"Discovery extrapolates {f} with a test MSE under {goal:.2g}",
        "beaten" if median < goal else "fails",
        ours=f"median {median:.2g}; worst {found[f].max():.2g}",
        recipe="ours",
        published=f"its recipe gives us {thesis_best:.2g}",
    )
lab.finish()

# %% [markdown]
# ## Exercises
#
# **1.** Set `test_limit = 10` and run again; nothing retrains. Which fit of $x^2$ still counts as
# extrapolating, and why is a nearly perfect NMU fit at risk?
#
# <details><summary>Answer</summary>
#
# Far from the data the highest power wins. The NMU model has terms up to $x^{12}$, and a coefficient
# of $10^{-8}$ is invisible at 1.5 but adds $10^4$ at 10. Look at the last column of the test table.
# Only weights that are *exactly* right extrapolate without limit.
#
# </details>
#
# **2.** No NAU has a bias. How can the NMU model hold the constant in $-0.1x^4+3x^2+2$?
#
# <details><summary>Answer</summary>
#
# An NMU row of zeros gives $\prod_i (0 \cdot x_i + 1) = 1$, and the last NAU scales that to any
# constant. Try `NMU(2, 1)` with its weights set to zero. The thesis's equations 3.3 and 3.8 show
# such a row giving 0, which is a slip.
#
# </details>
