# %% [markdown]
# # Two hidden sums among a hundred inputs
#
# The arithmetic data set of Madsen and Johansen (2020). *Run time: about 10 seconds from stored runs; 37 core-minutes to retrain.*
#
# The target is an operation on $a$ and $b$, the sums of two overlapping slices of the input. A first
# layer must find the slices while a second finds the operation.
#
# > **The paper finds** that an NAU and an NMU learn the product in 98% of seeds, after a median of 1.4
# > million steps, and that no model ever learns the quotient.

# %% tags=["parameters"]
budget = "full"  # full | quick: quick trains briefly and judges no claim
retrain = False  # ignore the stored runs
out = "out"  # where figures and tables go, from the project's root
small_seeds = 100  # 1 to 1000: for the ten-parameter task
seeds = 25  # 1 to 100: for each cell of the 100-input task
steps = 5000000  # 500 to 100000000: at most
cells = ["NAU +", "NAU -", "NMU *"]  # a model, then one of + - * / sqrt square
solve_seeds = 100  # 1 to 1000

# %%
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import torch
from matplotlib.ticker import EngFormatter
from torch import nn

from narith import NAC, NALU, NAU, NMU, Lab, NACStar, Recipe, benchmarks, require_choice
from narith.benchmarks import agrees, p_value, rate, summary
from narith.lab import plots
from narith.tasks import Slices

lab = Lab("31_arithmetic_dataset", globals())
small_size = lab.budget(
    full=dict(seeds=small_seeds, steps=200_000), quick=dict(seeds=5, steps=2000)
)
size = lab.budget(full=dict(seeds=seeds, steps=steps), quick=dict(seeds=3, steps=2000))
solve_size = lab.budget(
    full=dict(operations=7, seeds=solve_seeds, sweep_points=5, sweep_seeds=5),
    quick=dict(operations=3, seeds=2, sweep_points=1, sweep_seeds=1),
)
layers = {
    "NMU": (NAU, NMU),
    "NALU": (NALU, NALU),
    "NAC*": (NAC, NACStar),
    "NAU": (NAU, NAU),
    "NAC": (NAC, NAC),
}


def stack(name, inputs):
    first, second = layers[name]
    return nn.Sequential(first(inputs, 2), second(2, 1))


# %% [markdown]
# ## The ten-parameter task
#
# $$t = (x_1 + x_2)(x_1 + x_2 + x_3 + x_4)$$
#
# Adam trains for 200,000 steps on fresh batches of 128 from $[1, 2]$. The checkpoint that is best on
# validation succeeds if its MSE on $[2, 6]$ beats that of ideal weights that are off by $10^{-5}$.
# Our seeds share their batches, and we validate 50 times on 1,000 points, where the paper does so
# every 1,000 steps on 10,000. That makes our "solved at" coarser.

# %%
small = Slices("*", inputs=4, a=(0, 2), b=(0, 4))
published = {"NMU": (94, 1.4e4, 2.6e-8), "NALU": (26, 7.0e4, 9.2e-6), "NAC*": (13, 5.5e4, 7.5e-6)}
small_runs = lab.train(
    (Recipe(f"ten {m}", partial(stack, m, 4), small, **small_size) for m in published), "ten"
)
ten = {m: benchmarks.score(run, [small], lambda task: 2.16e-6) for m, run in small_runs.items()}


def beside(scores, published):
    theirs = pd.DataFrame(published, ["published %", "published solved at", "published sparsity"]).T
    return (
        pd.DataFrame({m: summary(each) for m, each in scores.items()})
        .T.join(theirs)
        .rename_axis("model")
    )


lab.table("ten_parameters", beside(ten, published))

# %% [markdown]
# The NMU and the NALU replicate. Our NAC* succeeds twice as often as theirs.
#
# This is also the kind of task from which the thesis takes its claim that the NALU's gate settles almost at
# random. The first layer should add, with its gates at 1, and the second multiply, with its gate at 0. As in
# `11_units`, a gate is astray when its mean is more than 0.1 from that.


# %%
@torch.no_grad()
def has_a_gate_astray(model):
    first, second = model.double()
    x = torch.tensor(small.sample(np.random.default_rng(0), 1000)[0]).double()
    adding, multiplying = first.gate(x).mean(0), second.gate(first(x)).mean(0)
    return bool((adding < 0.9).any() or (multiplying > 0.1).any())


astray = [has_a_gate_astray(model) for model in small_runs["NALU"].models()]
print(f"{sum(astray)} of {len(astray)} NALU seeds have a gate astray")

# %% [markdown]
# ## A hundred inputs
#
# Each slice has 25 inputs, and they share 12. The thresholds are the authors'. The sparsity penalty is
# phased in from step 5,000 to 50,000 for sums, and from 1 to 2 million for products. A run stops once
# every seed's validation error has been under a thousandth of the threshold: errors grow about a
# hundredfold on the test range. To run another cell, add it to `cells`.

# %%
thresholds = {
    "*": 0.160,
    "+": 1.48e-5,
    "-": 1.39e-8,
    "/": 4.95e-12,
    "sqrt": 8.95e-9,
    "square": 0.159,
}
table_2 = {
    "NMU *": (98, 1.4e6, 4.2e-7), "NAC* *": (31, 2.8e6, 5.8e-4), "NALU *": (0, np.nan, np.nan),
    "NAU +": (100, 1.8e4, 3.2e-5), "NAC +": (100, 2.5e5, 0.23), "NALU +": (14, 1.5e6, 0.17),
    "NAU -": (100, 5.0e3, 6.6e-2), "NAC -": (100, 9.0e3, 0.23), "NALU -": (14, 1.9e6, 0.21),
    "NAC* sqrt": (7, 4.0e5, np.nan), "NALU sqrt": (2, 2.6e6, np.nan), "NMU sqrt": (0, np.nan, np.nan),
    "NMU square": (100, 1.2e6, np.nan), "NAC* square": (77, 3.3e6, np.nan), "NALU square": (0, np.nan, np.nan),
    "NMU /": (0, np.nan, np.nan), "NAC* /": (0, np.nan, np.nan), "NALU /": (0, np.nan, np.nan),
}  # fmt: skip


def large(operation):
    return Slices(operation, inputs=100, a=(30, 55), b=(43, 68))


def limit(task):
    return thresholds[task.operation]


def recipe(cell):
    require_choice("cell", cell, table_2)
    model, operation = cell.split()
    adding, most = model in ("NAU", "NAC"), size["steps"]
    return Recipe(
        f"hundred {model} {benchmarks.WORDS.get(operation, operation)}",
        partial(stack, model, 100),
        large(operation),
        steps=most,
        seeds=size["seeds"],
        checks=max(most // (1000 if adding else 25_000), 2),
        stop_below=thresholds[operation] / 1000,
        **(
            dict(penalty=0.01, ramp=(5000, 50_000))
            if adding
            else dict(penalty=10, ramp=(10**6, 2 * 10**6))
        ),
    )


runs = dict(zip(cells, lab.train(map(recipe, cells)).values(), strict=True))
hundred = {
    cell: benchmarks.score(run, [large(cell.split()[1])], limit) for cell, run in runs.items()
}
lab.table("hundred_inputs", beside(hundred, table_2))

# %%
fig, (axes,) = plots.panels(1, len(runs), (3.1, 2.6))
for ax, (cell, run) in zip(axes, runs.items(), strict=True):
    plots.curves(ax, run.steps, run.curves["test"], cell.split()[0])
    ax.axhline(thresholds[cell.split()[1]], color="black", linestyle=":", label="threshold")
    ax.set(title=cell, xlabel="step", yscale="log")
    ax.xaxis.set_major_formatter(EngFormatter(sep=""))
axes[0].set_ylabel("test MSE: median and range")
plots.legend_below(fig)
lab.figure("learning_curves", fig)

# %% [markdown]
# Rates and times replicate closely. The NAU's sparsity errors do not: its best checkpoints date from before
# the penalty has had its effect. We stop early, where the paper goes on for five million steps.
# The NMU sits on a plateau for a million steps, and leaves it only when its penalty begins.
#
# The paper's other cells, which we quote and have not run:

# %%
others = {cell: figures[0] for cell, figures in table_2.items() if cell not in cells}
print("; ".join(f"{cell} {percent}%" for cell, percent in others.items()))

# %% [markdown]
# ## Our recipe
#
# `narith.solve` fits the model of `30_single_module` to 1,024 rows. It has one setting for every row of
# this table, and knows neither the operation nor the slices. **It is a different protocol**: what it
# shows is that the task is easy for a second-order method, not that these units are better.

# %%
records = {
    "*": (large("*"), 98, 100),
    "/": (large("/"), 0, 98),
    "sqrt": (large("sqrt"), 7, 98),
    "+": (large("+"), 100, 100),
    "-": (large("-"), 100, 100),
    "square": (large("square"), 100, 100),
    "* on [1.1, 1.2]": (replace(large("*"), train=(1.1, 1.2), test=(1.2, 6)), 0, 95),
}
records = dict(list(records.items())[: solve_size["operations"]])
tasks = [task for task, _, _ in records.values()]
studies = [
    benchmarks.solved(f"hundred solve {i}", [task], solve_size["seeds"], rows=1024)
    for i, task in enumerate(tasks)
]
solve_runs = dict(zip(records, lab.study(studies).values(), strict=True))
solved = {
    name: benchmarks.score_solved(run, [records[name][0]], limit)
    for name, run in solve_runs.items()
}
rows = [
    (
        name,
        records[name][1],
        rate(s.success),
        s.rows.max(),
        s.restarts.median(),
        s.seconds.median(),
        s.seconds.max(),
    )
    for name, s in solved.items()
]
columns = [
    "operation",
    "best published %",
    "solve: success (95% interval)",
    "rows seen",
    "median restarts",
    "median seconds",
    "most seconds",
]
lab.table("records", pd.DataFrame(rows, columns=columns))

# %% [markdown]
# ### A record without noise is only that
#
# The same recipe on the product, with fewer rows and with noise, for five seeds of at most six rounds.
# The model has 202 weights. Each line is the median seed, in the range of all five.

# %%
sweeps = {"rows": [128, 256, 384, 512, 1024], "noise": [1e-4, 1e-3, 1e-2, 3e-2, 1e-1]}
fig, (axes,) = plots.panels(1, 2, (3.8, 2.8), sharey=True)
for ax, (setting, values) in zip(axes, sweeps.items(), strict=True):
    values = values[-solve_size["sweep_points"] :]
    sweep = lab.study(
        benchmarks.solved(
            f"hundred {setting} {v}",
            [large("*")],
            solve_size["sweep_seeds"],
            **{"rows": 1024, "rounds": 6, setting: v},
        )
        for v in values
    )
    mse = [benchmarks.score_solved(run, [large("*")], limit)["test MSE"] for run in sweep.values()]
    plots.curves(ax, values, np.transpose(mse).clip(1e-6, 1e12), "solve", marker="o")
    ax.axhline(thresholds["*"], color="black", linestyle=":", label="threshold")
    ax.set(xscale="log", yscale="log")
axes[0].set(xlabel="rows, without noise", ylabel="test MSE, from 1e-6")
axes[0].set_xticks(sweeps["rows"], sweeps["rows"])
axes[0].minorticks_off()
axes[1].set_xlabel("noise, as a share of the targets' spread")
plots.legend_below(fig)
lab.figure("degradation", fig)

# %% [markdown]
# It needs about twice as many rows as weights, and noise of at most a thousandth of the targets' spread. Beyond
# either limit it fails, by the same threshold that it otherwise passes with room to spare.
#
# ## Verdicts
#
# A published rate holds unless Fisher's test tells it from ours, at $p < 0.05$. Our first rule asked only
# that the two 95% intervals overlap, which let the NAC* pass. `solve` has another protocol, so its results
# are new ones, and beat no published rate.

# %%
lab.assume(small_seeds=100, seeds=25, steps=5000000, cells=..., solve_seeds=100)


def judge(id, claim, successes, percent, run):
    p = p_value(successes, percent, count=100)
    lab.claim(
        id,
        claim,
        p >= 0.05,
        first_rule=agrees(successes, percent, count=100),
        ours=f"{rate(successes)}; p = {p:.2g}",
        recipe="theirs",
        published=f"{percent}%",
        source="Madsen and Johansen 2020",
        runs=[run],
    )


for m, run in small_runs.items():
    judge("B2", f"Success rate on ten parameters: {m}", ten[m].success, published[m][0], run)
for cell, run in runs.items():
    judge("B3", f"Success rate on 100 inputs: {cell}", hundred[cell].success, table_2[cell][0], run)
lab.claim(
    "T9",
    "NALU's gate settles almost at random",
    np.mean(astray) >= 0.25,
    ours=f"{rate(astray)} of {len(astray)} seeds have a gate off the right path",
    recipe="Madsen and Johansen's: two layers",
    runs=[small_runs["NALU"]],
)
for name, each in solved.items():
    _, best, target = records[name]
    claim = f"solve learns {name} from 100 inputs in {target}% of seeds"
    met = 100 * each.success.mean() >= target
    if name == "*":
        claim += ", in a median under 2 s"
        met = met and each.seconds.median() < 2
    lab.claim(
        "O19",
        claim,
        "new" if met else "fails",
        ours=f"{each.success.sum()} of {len(each)}, in a median {each.seconds.median():.1f} s",
        recipe="ours",
        published=f"{best}%, by Adam with no restarts",
        runs=[solve_runs[name]],
    )
lab.finish()

# %% [markdown]
# ## Exercises
#
# **1.** On $[1.1, 1.2]$, how far is $ab$ from $\left(\frac{a + b}{2}\right)^2$?
#
# <details><summary>Answer</summary>
#
# They differ by $(a - b)^2 / 4$, about 0.005 in a product of 830. A model that learns one sum twice is
# right to five digits, and the gradient that would part the two sums is smaller still. Adam never
# leaves that saddle. A second-order step rescales the direction, and does.
#
# </details>
#
# **2.** Why does the NAU need a second layer to add $a$ and $b$?
#
# <details><summary>Answer</summary>
#
# The 12 shared inputs count twice, and one clamped weight cannot be 2.
#
# </details>
