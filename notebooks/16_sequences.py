# %% [markdown]
# # A recurrent calculator
#
# Thesis sections 2.3, 2.9 and 3.4. *Run time: about 20 seconds from stored runs; 4 core-minutes to retrain.*
#
# Evaluate $((a + b) \times c) + d$ from left to right, one operator and one number at a time.
#
# > **The thesis claims** that a recurrent network built on the NMU beats an LSTM on wider ranges and on
# > longer sequences, and that the NALU and the NPU do not help.

# %% tags=["parameters"]
budget = "full"  # full | quick: quick trains briefly and judges no claim
retrain = False  # ignore the stored runs
out = "out"  # where figures and tables go, from the project's root
seeds = 20  # 1 to 1000
steps = 20000  # 1 to 10000000: of 64 sequences each
rates = [0.001, 0.003, 0.01]  # 1e-6 to 1: each model gets the best of these, by three trial seeds
test_count = 2000  # 10 to 100000: sequences for each range and length; it never retrains

# %%
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd
import sympy
import torch
from torch import nn

from narith import NALU, NAU, NMU, NPU, Lab, Recipe, formula
from narith.experiments import recovery
from narith.lab import plots
from narith.models import lstm_cell
from narith.tasks import Task

lab = Lab("16_sequences", globals())
size = lab.budget(
    full=dict(seeds=seeds, steps=steps, rates=rates, test_count=test_count),
    quick=dict(seeds=3, steps=300, rates=rates[-1:], test_count=100),
)
solve_seeds = lab.budget(full=seeds, quick=1)

# %% [markdown]
# ## Recurrent networks
#
# A recurrent network passes a **state** $\mathbf h$ from each step to the next, with the same weights at
# every step: $\mathbf h_t = \tanh(\mathbf W_i \mathbf x_t + \mathbf W_h \mathbf h_{t-1} + \mathbf b)$. An LSTM adds a cell $\mathbf c$,
# which gates let through unchanged. `20_ntm_primer` shows why that helps. Both squash their output, so
# neither can give a number much larger than those it was trained on.

# %%
fig, ((one, unrolled, lstm),) = plots.panels(1, 3, (3.4, 2.5), width_ratios=[2, 3, 4])
plots.diagram(
    one,
    {"$x_t$": (0, 0), "cell": (0, 1), "$h_t$": (0, 2), "$h_{t-1}$": (1.3, 1)},
    [("$x_t$", "cell"), ("cell", "$h_t$"), ("cell", "$h_{t-1}$"), ("$h_{t-1}$", "cell")],
)
columns = [(f"$x_{t}$", f"cell#{t}", f"$h_{t}$") for t in (1, 2, 3)]
plots.diagram(
    unrolled,
    {"$h_0$": (0, 1)}
    | {name: (t, y) for t, names in enumerate(columns, 1) for y, name in enumerate(names)},
    [
        *pairwise(["$h_0$", "cell#1", "cell#2", "cell#3"]),
        *(pair for names in columns for pair in pairwise(names)),
    ],
)
source, keep, admit, emit = "$x_t, h_{t-1}$", r"$\times$#1", r"$\times$#2", r"$\times$#3"
gates = {"forget": (0.9, 1), "input": (2, 1), "tanh": (3, 1), "output": (4.2, 1)}
cell_line = {"$c_{t-1}$": (-0.1, 3), keep: (0.9, 3), "+": (2.5, 3), "$c_t$": (3.3, 3)}
way_out = {"tanh#out": (4.2, 3), emit: (4.2, 2), "$h_t$": (5.1, 2)}
plots.diagram(
    lstm,
    {source: (2.5, 0), admit: (2.5, 2), **gates, **cell_line, **way_out},
    [
        *pairwise([*cell_line, *way_out]),
        *((source, gate) for gate in gates),
        ("forget", keep),
        ("input", admit),
        ("tanh", admit),
        (admit, "+"),
        ("output", emit),
    ],
)
for ax, title in (
    (one, "One step (Figure 2.4)"),
    (unrolled, "Unrolled (2.5)"),
    (lstm, "The LSTM cell (2.6)"),
):
    ax.set_title(title)
lab.figure("recurrent_networks", fig)

# %% [markdown]
# ## The task
#
# Equation 3.13 writes a number $n$ as $(n, 0, 0)$, plus as $(0, 1, 0)$ and times as $(0, 0, 1)$. Equation
# 3.14 stacks each operator on the number after it, and puts a plus before the first.
#
# | open question | our reading |
# |---|---|
# | "Length 3", yet the example has four numbers | a length counts (operator, number) steps; training has 1 to 3 |
# | The example subtracts | by adding a negative number |
# | No loss is named | the squared error of the last step |
# | "Data size 180,000" | we draw fresh sequences, 1.28 million in all |
# | The LSTM ends in three outputs | a last NAU sums them, as in the other models |
#
# Shorter sequences are padded in front with blank steps, which every model skips.


# %%
@dataclass(frozen=True)
class Expressions(Task):
    lengths: tuple = (1, 3)
    limit: float = 2

    def sample(self, rng, batch, progress=1.0):
        shortest, longest = self.lengths
        step = np.arange(longest) - rng.integers(longest - shortest + 1, size=(batch, 1))
        times = (rng.random(step.shape) < 0.5) & (step > 0)
        x, y = np.zeros((batch, longest, 6)), np.zeros(batch)
        x[..., 1], x[..., 2] = (step >= 0) & ~times, times
        x[..., 3] = rng.uniform(-self.limit, self.limit, step.shape) * (step >= 0)
        for t in range(longest):
            y = np.where(times[:, t], y * x[:, t, 3], y + x[:, t, 3])
        return x, y[:, None]


x, y = Expressions((4, 4)).sample(np.random.default_rng(3), batch=1)
print(x[0].T.round(2), "=", y[0].round(2))

# %% [markdown]
# ## The models (Listing 2.1, Tables A.1 and A.2)
#
# $$\mathbf u = \mathrm{Operation}([\mathbf{op}_t; \mathbf h_{t-1}]), \qquad \mathbf h_t = \mathrm{Net}([\mathbf x_t; \mathbf u]) + \mathbf b$$
#
# Operation is two linear layers. Net is two arithmetic units, and is all that differs between three of the models.
# The fourth is a pair of LSTMs. `Recurrent` is the loop that they share.


# %%
class Recurrent(nn.Module):
    def forward(self, x):
        h = x.new_zeros(len(x), self.size)
        for x_t in x.unbind(1):
            h = torch.where(x_t[:, :3].sum(1, keepdim=True) > 0, self.cell(x_t, h), h)
        return self.output(h[:, : self.output.in_features])


class Arithmetic(Recurrent):
    size = 3

    def __init__(self, first, second):
        super().__init__()
        self.operation = nn.Sequential(nn.Linear(6, 10), nn.Linear(10, 3))
        self.net, self.b = nn.Sequential(first, second), nn.Parameter(torch.zeros(3))
        self.output = NAU(3, 1, clamp=False)

    def cell(self, x_t, h):
        op, number = x_t.chunk(2, -1)
        u = self.operation(torch.cat([op, h], -1))
        return self.net(torch.cat([number, u], -1)) + self.b


class TwoLSTMs(Recurrent):
    size = 80

    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(6 + 30, 4 * 30), nn.Linear(30 + 10, 4 * 10)
        self.output = nn.Sequential(nn.Linear(10, 3), NAU(3, 1, clamp=False))
        self.output.in_features = 10

    def cell(self, x_t, state):
        h2, c2, h1, c1 = state.split([10, 10, 30, 30], -1)
        h1, c1 = lstm_cell(self.first(torch.cat([x_t, h1], -1)), c1)
        h2, c2 = lstm_cell(self.second(torch.cat([h1, h2], -1)), c2)
        return torch.cat([h2, c2, h1, c1], -1)


models = {
    "NMU": lambda: Arithmetic(NAU(6, 6, clamp=False), NMU(6, 3)),
    "NPU": lambda: Arithmetic(NAU(6, 6, clamp=False), NPU(6, 3)),
    "NALU": lambda: Arithmetic(NALU(6, 6), NALU(6, 3)),
    "LSTM": TwoLSTMs,
}

# %% [markdown]
# The NMU model can be exactly right. Let $s = h_1 + h_2$ be the total so far, and set
# $h_1 \leftarrow \mathrm{plus} \cdot (s + n)$ and $h_2 \leftarrow \mathrm{times} \cdot s \cdot n$.

# %%
exact = models["NMU"]().double().requires_grad_(False)
for weight in exact.parameters():
    weight.zero_()
exact.operation[0].weight[:3] = torch.tensor([
    # unused, plus, times, h1, h2, h3
    [0, 1, 0, 0, 0, 0],  # plus
    [0, 0, 1, 0, 0, 0],  # times
    [0, 0, 0, 1, 1, 0],  # s
])  # fmt: skip
exact.operation[1].weight[:, :3] = torch.eye(3)  # so u = (plus, times, s)
exact.net[0].W[:5] = torch.tensor([
    # n, unused, unused, plus, times, s
    [0, 0, 0, 1, 0, 0],  # plus
    [1, 0, 0, 0, 0, 1],  # s + n
    [0, 0, 0, 0, 1, 0],  # times
    [0, 0, 0, 0, 0, 1],  # s
    [1, 0, 0, 0, 0, 0],  # n
])  # fmt: skip
exact.net[1].W[:2] = torch.tensor([
    # plus, s + n, times, s, n, unused
    [1, 1, 0, 0, 0, 0],  # h1 = plus (s + n)
    [0, 0, 1, 1, 1, 0],  # h2 = times s n
])  # fmt: skip
exact.output.W[0, :2] = 1  # the answer is h1 + h2

x, y = Expressions((100, 100), 10).sample(np.random.default_rng(0), 200)
np.testing.assert_allclose(exact(torch.tensor(x)), y, rtol=1e-9)
print("Exact on 200 sequences of length 100.")

# %% [markdown]
# ## The experiment
#
# The thesis names no optimiser. We use Adam with a clipped gradient and a rate that falls to zero.

# %%
task = Expressions()
adam = dict(batch=64, clip_norm=1, cooldown=0.5, checks=20, steps=size["steps"])
tried = lab.train(
    Recipe(f"sequences {m} {lr}", models[m], task, seeds=3, first_seed=1000, lr=lr, **adam)
    for m in models
    for lr in size["rates"]
)
validation = pd.Series(
    {tuple(name.split()[1:]): np.median(run.per_seed("score")) for name, run in tried.items()}
).unstack()
chosen = validation.idxmin(axis=1).astype(float)
lab.table(
    "learning_rates",
    validation.add_prefix("median validation MSE at ").assign(chosen=chosen).rename_axis("model"),
)

runs = lab.train(
    (
        Recipe(f"sequences {m}", models[m], task, seeds=size["seeds"], lr=chosen[m], **adam)
        for m in models
    ),
    prefix="sequences",
)

# %% [markdown]
# ### Our recipe
#
# Equation 2.35 has a plainer cell than the listing: one stack, applied to the input and the state.
# We give that to `narith.solve`, with 1,000 training sequences.


# %%
class Plain(Recurrent):
    size = 2

    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(NAU(5, 4, clamp=False), NMU(4, 2))
        self.output = NAU(2, 1, clamp=False)

    def cell(self, x_t, h):
        return self.net(torch.cat([x_t[:, 1:4], h], -1))  # the other three inputs are always 0


(ours,) = lab.study([recovery.study("sequences", Plain, task, solve_seeds, rows=1000)]).values()
fitted = {m: [each.double() for each in run.models()] for m, run in runs.items()}
fitted["solve"] = recovery.models(ours, Plain)

first = fitted["solve"][0]
rule = formula(first.net, ["plus", "times", "n", "h1", "h2"])
plus, times = sympy.symbols("plus times")
for name, setting in ("after +", {plus: 1, times: 0}), ("after *", {plus: 0, times: 1}):
    print(f"{name}: (h1, h2) =", tuple(sympy.expand(h.subs(setting)) for h in rule))
print("answer =", *formula(first.output, ["h1", "h2"]))

# %% [markdown]
# That is the first seed's rule. It may split the total between its two states in an odd way: add them up, as
# the answer does, and it is the total plus $n$, or times $n$.
#
# ## Wider and longer (Figures 3.7 and 3.8)
#
# The range grows at length 3, and the length on $[-2, 2]$. The MSE is ruled by the few largest products,
# so we also give each seed's median relative error. Both are cut off at the plots' edges. Each line
# is the median seed, in a band that holds the middle half of the seeds.


# %%
@torch.no_grad()
def errors(models, length, limit, count):
    """(MSE, median relative error) for each seed. An answer that is no number is infinitely wrong."""
    x, y = Expressions((length, length), limit).sample(
        np.random.default_rng([1, length, limit]), count
    )
    miss = abs(np.stack([model(torch.tensor(x)).numpy() for model in models]) - y)[..., 0]
    miss = np.nan_to_num(miss, nan=1e100, posinf=1e100).clip(max=1e100)
    return np.square(miss).mean(1), np.median(miss / abs(y.T), 1)


sizes, count = range(2, 11), size["test_count"]
by_range = {m: np.array([errors(fitted[m], 3, limit, count) for limit in sizes]) for m in fitted}
by_length = {m: np.array([errors(fitted[m], length, 2, count) for length in sizes]) for m in fitted}

for name, results, label in ("range", by_range, "numbers up to"), ("length", by_length, "length"):
    fig, (axes,) = plots.panels(1, 2, (4.2, 2.9))
    for i, (ax, measure) in enumerate(zip(axes, ["MSE", "median relative error"], strict=True)):
        for m, values in results.items():
            plots.curves(ax, sizes, values[:, i].T.clip(1e-10, [1e10, 1e2][i]), m, band=0.5)
        ax.set(yscale="log", xlabel=label, title=measure)
    plots.legend_below(fig)
    lab.figure(f"by_{name}", fig)

# %%
far = {m: errors(fitted[m], 100, 10, 200)[1].clip(1e-12, 1e12) for m in fitted}
table = {
    m: {
        "MSE in range": np.median(by_range[m][0, 0].clip(1e-20)),
        "at range 10": np.median(by_range[m][-1, 0].clip(1e-20)),
        "at length 10": np.median(by_length[m][-1, 0].clip(1e-20)),
        "relative error at length 100, range 10": np.median(far[m]),
        "seeds under 1e-6 there": f"{(far[m] < 1e-6).sum()} of {len(far[m])}",
    }
    for m in fitted
}
lab.table("medians", pd.DataFrame(table).T.rename_axis("model"))

# %% [markdown]
# Figures are medians over seeds, with MSEs floored at $10^{-20}$ and relative errors kept between $10^{-12}$ and $10^{12}$.
#
# All three claims hold, but winning is not calculating. The NMU network is ten to thirty times better than
# the LSTM at 10, and no seed of it survives length 100. `solve` finds the rule itself, in every seed.
#
# ## Verdicts

# %%
wide, long = (
    {m: np.median(values[:, 0], 1) for m, values in results.items()}
    for results in (by_range, by_length)
)
recipe = "thesis, reconstructed"
lab.assume(seeds=20, steps=20000, rates=[0.001, 0.003, 0.01], test_count=2000)
for id, claim, mse, start, over in [
    ("T15", "The NMU network beats LSTM on wider ranges", wide, 1, "ranges from 3"),
    ("T16", "The NMU network beats LSTM on longer sequences", long, 2, "lengths from 4"),
]:
    lower = mse["NMU"][start:] < mse["LSTM"][start:]
    found = f"lower at {lower.sum()} of {len(lower)} {over}; at 10, {mse['NMU'][-1]:.3g} against {mse['LSTM'][-1]:.3g}"
    lab.claim(id, claim, lower.all(), ours=found, recipe=recipe, runs=[runs["NMU"], runs["LSTM"]])
lab.claim(
    "T17",
    "NALU and NPU do not help on sequences",
    not any(
        wide[m][-1] < wide["LSTM"][-1] and long[m][-1] < long["LSTM"][-1] for m in ("NALU", "NPU")
    ),
    ours="MSE at range 10, and at length 10: "
    + "; ".join(f"{m} {wide[m][-1]:.3g}, {long[m][-1]:.3g}" for m in ("NALU", "NPU", "LSTM")),
    recipe=recipe,
    runs=[runs["NALU"], runs["NPU"], runs["LSTM"]],
)
lab.claim(
    "O14",
    "From length 3, 90% of seeds are right to 1e-6 at length 100 and range 10",
    "new" if np.mean(far["solve"] < 1e-6) >= 0.9 else "fails",
    ours=f"{table['solve']['seeds under 1e-6 there']}, in a median {ours.table.seconds.median():.1f} s",
    recipe="ours",
    published="tested to length 10",
    runs=[ours],
)
lab.finish()

# %% [markdown]
# ## Exercises
#
# **1.** Suppose that the update is right but for a term $10^{-9} s^2$. What happens at length 100 and range 10?
#
# <details><summary>Answer</summary>
#
# Fifty multiplications take $s$ far past $10^9$. From there the stray term rules, squares itself at every
# step, and overflows. This is why the last step of `solve`, which makes small weights exactly zero, matters.
#
# </details>
#
# **2.** Why does the cell need two numbers of state to hold one total?
#
# <details><summary>Answer</summary>
#
# It ends in a product, and the update is a sum of two products. The cell keeps both, and the next step's NAU adds them.
#
# </details>
