# %% [markdown]
# # Five ways to regularise a unit
#
# From the thesis's assignment. *Run time: a few seconds from stored runs; 2 core-minutes to retrain.*
#
# A unit extrapolates exactly, and can be read, only when its weights are exactly $-1$, 0 or 1. The field
# has tried several ways to get them there.
#
# | method | what it does | from |
# |---|---|---|
# | none | | |
# | L1 | adds $\lambda \sum \lvert w \rvert$ | the thesis |
# | scheduled L1 | the same, with $\lambda$ rising over the training | Heim et al. 2020 |
# | sparsity | adds $\lambda \operatorname{mean} \min(\lvert w \rvert, \lvert 1 - \lvert w \rvert \rvert)$, phased in late | Madsen and Johansen 2020 |
# | clamp | puts each weight back in $[-1, 1]$, or $[0, 1]$ for the NMU, after each step | Madsen and Johansen 2020 |
#
# The papers combine them. Here each stands alone, on the same tasks and seeds, and then we add the last two together.

# %% tags=["parameters"]
budget = "full"  # full | quick: quick trains briefly and judges no claim
retrain = False  # ignore the stored runs
out = "out"  # where figures and tables go, from the project's root
seeds = 25  # 1 to 100
steps = 40000  # 100 to 10000000
strengths = [0.0001, 0.01, 1.0]  # 0 to 1000: of each penalty

# %%
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import nn

from narith import NAU, NMU, Lab, Recipe, Study, benchmarks
from narith.lab import plots
from narith.models import discreteness, flatten
from narith.tasks import Slices, tensors

lab = Lab("17_regularisation", globals())
size = lab.budget(full=dict(seeds=seeds, steps=steps), quick=dict(seeds=3, steps=1000))
operations, tried = lab.budget(full=(["*", "-"], strengths), quick=(["*"], strengths[-1:]))

# %%
w = np.linspace(-1.5, 1.5, 61)
fig, ((ax,),) = plots.panels(1, 1, (4.5, 2.2))
ax.plot(w, abs(w), color=plots.RED, label="L1")
ax.plot(w, np.minimum(abs(w), abs(1 - abs(w))), color=plots.BLUE, label="sparsity")
ax.set(xlabel="weight", ylabel="penalty")
plots.legend_below(fig)
lab.figure("penalties", fig)

# %% [markdown]
# L1 has one minimum, so it can only shrink. The sparsity penalty has three, so early in training it
# would trap each weight at the nearest, which is why it is phased in late.
#
# ## The experiment
#
# Both tasks have four inputs, $a = x_1 + x_2$ and $b = x_1 + x_2 + x_3 + x_4$, and two layers. The product
# $ab$ is the ten-parameter task of `31_arithmetic_dataset`. The difference $a - b$ is linear, so endless
# weights fit it and only the regulariser can choose. We keep the last weights, since the best on
# validation may date from before the penalty. A seed succeeds with a test MSE under $10^{-5}$.
#
# The two units below take their clamp and their penalty as options.


# %%
class Regularised:
    def __init__(self, inputs, outputs, clamp, l1):
        super().__init__(inputs, outputs)
        self.l1 = l1
        if not clamp:
            self.bounds.clear()

    def penalty(self):
        return self.W.abs().sum() if self.l1 else discreteness(self.W)


class Sum(Regularised, NAU):
    pass


class Product(Regularised, NMU):
    pass


def stack(operation, clamp, l1):
    return nn.Sequential(
        Sum(4, 2, clamp, l1), (Product if operation == "*" else Sum)(2, 1, clamp, l1)
    )


late = (size["steps"] * 4 // 10, size["steps"] * 7 // 10)
methods = {
    # name: clamped, L1, the steps over which the penalty rises
    "none": (False, False, None),
    "L1": (False, True, (0, 1)),
    "scheduled L1": (False, True, (0, size["steps"])),
    "sparsity": (False, False, late),
    "clamp": (True, False, None),
    "clamp and sparsity": (True, False, late),
}
tasks = {op: Slices(op, inputs=4, a=(0, 2), b=(0, 4)) for op in operations}


def recipe(operation, method, strength, steps=size["steps"]):
    clamp, l1, ramp = methods[method]
    return Recipe(
        f"regularise {benchmarks.WORDS[operation]} {method} {strength}",
        partial(stack, operation, clamp, l1),
        tasks[operation],
        steps,
        size["seeds"],
        lr=3e-3,
        cooldown=0.3,
        keep="last",
        checks=10,
        penalty=strength,
        ramp=ramp or (0, 1),
    )


settings = [(op, m, s) for op in tasks for m in methods for s in (tried if methods[m][2] else [0])]
runs = lab.train(recipe(*setting) for setting in settings)
results = pd.concat(
    benchmarks.score(run, [tasks[op]], lambda task: 1e-5).assign(operation=op, method=m, strength=s)
    for (op, m, s), run in zip(settings, runs.values(), strict=True)
)
measures = ["test MSE", "sparsity error"]
results[measures] = results[measures].clip(lower=1e-9)  # below this is float32's rounding
groups = results.groupby(["operation", "method", "strength"], sort=False)
table = groups[measures].median().add_prefix("median ")
table.insert(0, "success (95% interval)", groups.success.agg(benchmarks.rate))
lab.table("methods", table)

# %% [markdown]
# ### The trade-off
#
# Medians over seeds, floored at $10^{-9}$. A method with a penalty has a dot for each strength,
# and the darker the dot, the stronger the penalty.

# %%
palette = [plots.GREY, plots.RED, plots.ORANGE, plots.BLUE, plots.PINK, plots.GREEN]
colours = dict(zip(methods, palette, strict=True))
shades = dict(zip(sorted(tried), np.linspace(0.75, 0, len(tried)).astype(str), strict=True))
fig, axes = plots.panels(len(tasks), 2, (4, 2.3), sharex="col", sharey=True)
for row, op in zip(axes, tasks, strict=True):
    for ax, measure in zip(row, measures, strict=True):
        for (m, strength), median in table.xs(op)[f"median {measure}"].items():
            height = list(methods).index(m)
            if strength:
                nudge = 0.22 * (sorted(tried).index(strength) - (len(tried) - 1) / 2)
                ax.plot(
                    median,
                    height + nudge,
                    "o",
                    color=shades[strength],
                    label=f"strength {strength:g}",
                )
            else:
                ax.plot(median, height, "s", color=plots.BLUE, label="no penalty")
        ax.set(title=f"a {op} b: {measure}", xscale="log", ylim=(len(methods) - 0.5, -0.5))
        ax.set_yticks(range(len(methods)), methods)
        ax.grid(axis="y")
plots.legend_below(fig)
lab.figure("trade_off", fig)

# %% [markdown]
# L1 buys nothing: weak, it changes little, and strong, it biases the fit. Scheduling it ends in the same
# place. The clamp settles the product and leaves the difference fractional. The sparsity penalty settles
# both, over a hundredfold range of strengths, and with the clamp the product no longer depends on its strength.
#
# ### The weights' paths
#
# All ten weights of one seed on the last task, at the middle strength.


# %%
def path(method, plan):
    """The weights at 50 moments of a plain loop that follows the recipe `plan`."""
    model, rng, thetas = plan.build(0), np.random.default_rng(0), []
    optimiser = torch.optim.Adam(model.parameters())
    for t in range(plan.steps):
        _, optimiser.param_groups[0]["lr"], strength = plan.schedule(t)
        x, y = tensors(plan.task.sample(rng, plan.batch))
        loss = (model(x) - y).square().mean() + strength * sum(unit.penalty() for unit in model)
        if t % (plan.steps // 50) == 0:
            thetas.append(flatten(model).numpy())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    return {"theta": np.array(thetas)}


middle, last_task = tried[len(tried) // 2], list(tasks)[-1]
cases = [dict(method=m, plan=recipe(last_task, m, middle * bool(methods[m][2]))) for m in methods]
# The paths are stale whenever the runs above would be.
probe = partial(list, [run.record["probe"]["steps"] for run in runs.values()])
(paths,) = lab.study([Study("regularise paths", path, cases, probe, seconds=10)]).values()

fig, axes = plots.panels(2, 3, (3, 2), sharex=True, sharey=True)
for ax, m, theta in zip(axes.flat, methods, paths["theta"], strict=True):
    ax.plot(np.arange(len(theta)) * (size["steps"] // 50), theta, color=colours[m], linewidth=1)
    ax.set(title=m, yticks=[-1, 0, 1])
    ax.grid(axis="y")
fig.supxlabel("step", size="medium")
lab.figure("weight_paths", fig)

# %% [markdown]
# ## Verdict
#
# Does any setting make most seeds both right and discrete, with a sparsity error under 0.01, on every task?

# %%
both = results.assign(good=results.success & (results["sparsity error"] < 0.01))
shares = (
    both.groupby(["method", "strength", "operation"])
    .good.mean()
    .groupby(["method", "strength"])
    .min()
)
best = shares.groupby("method").max().sort_values(ascending=False, kind="stable")
lab.assume(seeds=25, steps=40000, strengths=[0.0001, 0.01, 1.0])
lab.claim(
    "O20",
    "Some regulariser makes most seeds both right and discrete on both tasks",
    "new" if best.max() > 0.5 else "fails",
    ours="on the worse task, at the best strength: "
    + "; ".join(f"{m} {share:.0%}" for m, share in best.items()),
    recipe="ours",
    published="not compared",
    runs=runs.values(),
)
lab.finish()

# %% [markdown]
# ## Exercises
#
# **1.** Why can no L1 strength be exactly right?
#
# <details><summary>Answer</summary>
#
# At the exact weights the error's gradient is zero and the penalty's is not, so the minimum lies a little
# closer to zero. The sparsity penalty has a kink at 1, which can hold a weight there.
#
# </details>
#
# **2.** Why does clamping alone make the product's weights discrete, but not the difference's?
#
# <details><summary>Answer</summary>
#
# The product needs weights whose product is 1, and the clamp leaves only $\pm 1$. The difference can be
# shared between two hidden units in any proportion without touching the clamp.
#
# </details>
