# %% [markdown]
# # One unit, one operation, nine ranges
#
# The single-module benchmark of Mistry et al. *Run time: about 20 seconds from stored runs; 16 core-minutes to retrain.*
#
# Can a unit learn the very operation that it was designed for, from two inputs, wherever they lie?
#
# > **The benchmark finds** that the NAU always can, and that the NMU cannot: on $[-1.2, -1.1]$ only
# > 68% of its seeds learn to multiply. With eight irrelevant inputs, the NMRU divides in 91.6% of runs.

# %% tags=["parameters"]
budget = "full"  # full | quick: quick trains briefly and judges no claim
retrain = False  # ignore the stored runs
out = "out"  # where figures and tables go, from the project's root
seeds = 25  # 1 to 100: for each range
steps = 50000  # 100 to 10000000: and twice as many with irrelevant inputs

# %%
import pandas as pd
import torch

from narith import NMRU, Lab, RealNPU, benchmarks
from narith.benchmarks import WORDS, agrees, p_value, ranges, rate, summary, threshold
from narith.experiments.recovery import solve_seed
from narith.lab import plots, show, show_source
from narith.models import Unit, uniform

lab = Lab("30_single_module", globals())
size = lab.budget(full=dict(seeds=seeds, steps=steps), quick=dict(seeds=2, steps=1000))
most_units, solve_seeds = lab.budget(full=(None, seeds), quick=(1, 1))

# %% [markdown]
# ## The protocol
#
# Adam, on fresh batches of 128. The checkpoint that is best on validation is tested on 10,000 points
# from a wider range. It succeeds if it beats an ideal unit whose weights are off by $10^{-5}$.
#
# We depart in four small ways. Seeds of one range share their batches. We validate every 2,000 steps
# on 1,000 points, where they do so twice as often on 10,000. The power units' L1 strength rises
# linearly to its cap, not in tenfold jumps. The iNALU's penalty starts at step 10,000 whatever the loss.

# %%
show_source(threshold)
show_source(benchmarks.authors_settings)
units = {op: dict(list(each.items())[:most_units]) for op, each in benchmarks.BUILT_IN.items()}
theirs = pd.concat(benchmarks.single_module(lab, units[op], op, **size) for op in units)

# %% [markdown]
# ## Our recipe
#
# `narith.solve` gets 256 rows from the training range and one model for everything. It is not told the
# operation. **This is a different protocol**, with second-order steps and restarts chosen by their
# training error, so it has its own row and does not rank the units.

# %%
show_source(benchmarks.two_sums, benchmarks.draw, solve_seed)
every = [task for op in units for task in ranges(op)]
irrelevant = ranges("/", inputs=10)
solves = lab.study([
    benchmarks.solved("single solve", every, solve_seeds, rows=256),
    benchmarks.solved("single solve irrelevant", irrelevant, solve_seeds, rows=256),
], prefix="single")  # fmt: skip
ours = benchmarks.score_solved(solves["solve"], every, threshold).assign(unit="solve")
results = pd.concat([theirs, ours])

# %%
fig, axes = plots.panels(2, 2, (4.8, 2.9), sharex=True, height_ratios=[5, 8])
for ax, op in zip(axes.flat, units, strict=True):
    part = results[results.operation == op]
    plots.grid(ax, 100 * part.pivot_table("success", "unit", "range", sort=False), (0, 100))
    ax.set_title(WORDS[op])
fig.supxlabel("training range; each cell is the % of seeds that succeed", size="medium")
lab.figure("success", fig)

# %%
lab.table(
    "units", theirs.groupby(["operation", "unit"], sort=False).apply(summary, include_groups=False)
)

# %% [markdown]
# The clamped units are the reliable ones: the NAU and the NMRU never fail here. The NAC and the NALU are
# still creeping towards 1 when the steps run out, as their late "solved at" shows. The power units must
# hit an exponent to five digits, with no clamp to hold it there.
#
# ### Beside the published rates
#
# Rates for each range were found only for the NMU and the NAU, and are read from a plot.

# %%
published = {"[-2, -1]": 80, "[-1.2, -1.1]": 68}
nmu = theirs[theirs.unit == "NMU"].groupby("range", sort=False)
table = nmu.apply(summary, include_groups=False)
table.insert(0, "published %", [published.get(name, 100) for name in table.index])
lab.table("nmu", table)

# %% [markdown]
# ## Division among eight irrelevant inputs
#
# Here success is a test MSE under $10^{-5}$, as in the authors' study of division.
#
# Our RealNPU clips its gate as Heim et al. do, passing the gradient straight through. The benchmark's code uses an
# ordinary clamp, so a gate that leaves $[0, 1]$ gets no gradient from the data. We run both.


# %%
class ClampedRealNPU(RealNPU):
    def polar(self, x):
        g = self.g.clamp(0, 1)
        return torch.log(g * (x.abs() + self.epsilon) + (1 - g)), g * (x < 0)


power = benchmarks.authors_settings(RealNPU, "/", size["steps"])
long = {
    "NMRU": benchmarks.authors_settings(NMRU, "/", size["steps"])
    | dict(ramp=(size["steps"], size["steps"] * 3 // 2)),
    "RealNPU": power,
    "RealNPU clamped": power,
}
dividers = {"NMRU": NMRU, "RealNPU": RealNPU, "RealNPU clamped": ClampedRealNPU}
chosen = dict(list(dividers.items())[:most_units])
settings = {name: long[name] for name in chosen}
crowded = benchmarks.single_module(
    lab, chosen, "/", settings, size["seeds"], 2 * size["steps"], 10, lambda task: 1e-5
)
ours_crowded = benchmarks.score_solved(solves["solve irrelevant"], irrelevant, lambda task: 1e-5)
table = crowded.groupby("unit", sort=False).apply(summary, include_groups=False)
table.insert(0, "published %", {"NMRU": 91.6, "RealNPU clamped": 70.2})
lab.table("irrelevant_inputs", table)

# %% [markdown]
# Both rates replicate, and the clamp alone is worth twelve points to the RealNPU. The published 70.2% is our
# inference from an abstract: 85.3% for a modified unit, which is said to be 15.1 better.
#
# What our recipe cost, on both tasks:

# %%
both = pd.concat(
    [ours.assign(task=ours.operation.map(WORDS)), ours_crowded.assign(task="divide, 8 irrelevant")]
)
table = both.groupby("task", sort=False).agg(
    **{
        "solve: success (95% interval)": ("success", rate),
        "rows seen": ("rows", "max"),
        "median restarts": ("restarts", "median"),
        "median seconds": ("seconds", "median"),
        "most seconds": ("seconds", "max"),
    }
)
lab.table("solve", table)

# %% [markdown]
# ## Your own unit
#
# Define it in a cell and make one call. This one is an NMU whose
# weights pass through a sigmoid in place of a clamp. The published rule for success applies unchanged.


# %%
class SigmoidNMU(Unit):
    def __init__(self, in_features, out_features):
        super().__init__(in_features, out_features)
        self.V = uniform(self.shape, -1, 1)

    @property
    def W(self):
        return torch.sigmoid(4 * self.V)

    def forward(self, x):
        a, b = (self.W * x[..., None, :] + 1 - self.W).unbind(-1)
        return a * b


mine = benchmarks.single_module(lab, {"SigmoidNMU": SigmoidNMU}, "*", **size)
show(
    pd.concat([theirs[theirs.operation == "*"], mine])
    .groupby("unit", sort=False)
    .apply(summary, include_groups=False)
)

# %% [markdown]
# ## Verdicts
#
# A published rate holds unless Fisher's test tells it from ours, at $p < 0.05$. Our first rule asked only
# that the two 95% intervals overlap.
#
# `solve` has another protocol, so it beats no published rate. Nor is it the first to succeed everywhere: the
# NAU and the NMRU above do so with Adam, between them. What is new is one model for all four operations.

# %%
lab.assume(seeds=25, steps=50000)


def judge(claim, groups, published):
    """`groups` has some of our rows, with the published percentage and its number of seeds."""
    p = min(p_value(rows.success, percent, count) for rows, percent, count in groups)
    overlap = all(agrees(rows.success, percent, count) for rows, percent, count in groups)
    together = pd.concat(rows for rows, _, _ in groups)
    lab.claim(
        "B1",
        claim,
        p >= 0.05,
        first_rule=overlap,
        ours=f"{rate(together.success)}; {'least ' * (len(groups) > 1)}p = {p:.2g}",
        recipe="theirs",
        published=published,
        source="Mistry et al.",
        runs=together.run,
    )


nau = theirs[(theirs.unit == "NAU") & (theirs.operation == "+")]
judge("The NAU adds on every range", [(nau, 100, 225)], "100%")
by_range = [(rows, published.get(name, 100), 25) for name, rows in nmu]
judge("The NMU's rate of multiplying, by range", by_range, "68% to 100%")
nmru = crowded[crowded.unit == "NMRU"]
judge("The NMRU divides among irrelevant inputs", [(nmru, 91.6, 225)], "91.6%")
if "RealNPU clamped" in chosen:
    clamped, unclamped = (crowded[crowded.unit == m] for m in ("RealNPU clamped", "RealNPU"))
    lab.claim(
        "B1",
        "The RealNPU divides among irrelevant inputs",
        p_value(clamped.success, 70.2, 225) >= 0.05,
        first_rule=agrees(unclamped.success, 70.2, 225),
        ours=f"{rate(clamped.success)}; p = {p_value(clamped.success, 70.2, 225):.2g}. "
        f"With Heim's gate, which we tried first, {rate(unclamped.success)}",
        recipe="theirs",
        published="70.2% (inferred)",
        source="Mistry et al.",
        runs=[*clamped.run, *unclamped.run],
    )

cells = ours.groupby(["operation", "range"]).success.mean()
lab.claim(
    "O17",
    "solve succeeds in every cell of the single-module benchmark",
    "new" if cells.min() == 1 else "fails",
    ours=f"{(cells == 1).sum()} of {len(cells)} cells at 100%",
    recipe="ours",
    published="by Adam, with a unit chosen for each operation",
    runs=[solves["solve"]],
)
lab.claim(
    "O18",
    "solve divides among eight irrelevant inputs in 99% of runs",
    "new" if ours_crowded.success.mean() >= 0.99 else "fails",
    ours=rate(ours_crowded.success),
    recipe="ours",
    published="91.6%, by Adam with no restarts",
    runs=[solves["solve irrelevant"]],
)
lab.finish()

# %% [markdown]
# ## Exercises
#
# **1.** Why is $[-1.2, -1.1]$ hard for the NMU? Try $W = (0, 0)$ by hand.
#
# <details><summary>Answer</summary>
#
# Every product is near 1.3, and $W = (0, 0)$ gives 1, which is close. Between there and $(1, 1)$ each
# factor $Wx + 1 - W$ passes through zero, so a ridge divides the two, and a seed stays on its own side.
#
# </details>
#
# **2.** NAC* multiplies on $[-20, -10]$ but not on $[-2, 2]$. Why?
#
# <details><summary>Answer</summary>
#
# It sees only $|x|$ and its output is positive. Two negative numbers happen to have a positive product.
#
# </details>
