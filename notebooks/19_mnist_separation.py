# %% [markdown]
# # Does the CNN classify, and the unit calculate?
#
# The question that the thesis's assignment asks. *Run time: about 10 seconds from stored runs; 5 core-minutes to retrain, beyond the runs that it shares with `18_mnist_arithmetic`.*
#
# A right answer does not show that the two halves did what we meant them to. If the CNN reads every
# digit as double its value and the unit halves it, no loss on the result can object.
#
# The digits are MNIST, by LeCun, Cortes and Burges. Labels are used only after training, to score.

# %% tags=["parameters"]
budget = "full"  # full | quick: quick trains briefly and judges no claim
retrain = False  # ignore the stored runs
out = "out"  # where figures and tables go, from the project's root
steps = 3000  # 12 to 1000000
leading_seeds = 5  # 2 to 100: for the discrete recipe
other_seeds = 3  # 2 to 100

# %%
from dataclasses import replace

import numpy as np
import pandas as pd
import torch

from narith import NAU, NMU, Lab
from narith.benchmarks import WORDS
from narith.experiments import digits
from narith.lab import plots, show_source

lab = Lab("19_mnist_separation", globals())
size = lab.budget(
    full=dict(operations="+*-/", steps=steps, leading_seeds=leading_seeds, other_seeds=other_seeds),
    quick=dict(operations="+", steps=400, leading_seeds=2, other_seeds=2),
)
labels = digits.test_labels(lab)

# %% [markdown]
# ## The freedom
#
# An NAU with weights $w$ computes the same from readings $z / w$ as an ideal one does from $z$. So does an
# NMU from $(z - 1 + w) / w$. Here are 3 and 7, with $w = 0.25$:

# %%
z, w = torch.tensor([3.0, 7.0]), 0.25
for unit, readings in (NAU(2, 1), z / w), (NMU(2, 1), (z - 1 + w) / w):
    unit.W.data.fill_(w)
    print(f"{type(unit).__name__} of {readings.tolist()} = {unit(readings).item():.0f}")

# %% [markdown]
# ## Four remedies
#
# We begin with the obvious design, a CNN that outputs one number, trained on the squared error of
# pairs. Then we add, one on top of another, the unit's **clamp**, the sparsity **penalty**, and Madsen and
# Johansen's $R_z$, which charges a weight for being under 1 while its input is large. Last comes the
# **discrete** bottleneck of `18_mnist_arithmetic`. A dense head is the control, behind each kind of bottleneck.

# %%
show_source(digits.scalar_loss)
units = {"+": "NAU", "*": "NMU", "-": "NAU", "/": "RealNPU"}
plans = {}
for op in size["operations"]:
    discrete = digits.ours(op, units[op], lab.quick, size["steps"])
    free = replace(discrete, discrete=False, clamp=False, penalty=0, pilots=1)
    plans[op, "free"] = free
    if op in "+*" and not lab.quick:
        plans[op, "clamp"] = replace(free, clamp=True)
        plans[op, "penalty"] = replace(free, clamp=True, penalty=5)
        plans[op, "R_z"] = replace(free, clamp=True, penalty=5, r_z=1)
        plans[op, "Dense free"] = replace(free, head="Dense", clamp=True)
        plans[op, "Dense discrete"] = replace(discrete, head="Dense")
    plans[op, "discrete"] = discrete
runs = lab.study(
    digits.study(
        f"{WORDS[op]} {name}",
        setup,
        size["leading_seeds"] if name == "discrete" else size["other_seeds"],
    )
    for (op, name), setup in plans.items()
)
runs = dict(zip(plans, runs.values(), strict=True))
heads = {key: digits.heads(runs[key], plans[key]) for key in plans}

# %% [markdown]
# ## What is at the bottleneck?
#
# **Raw** accuracy rounds the CNN's number. The others first fit $az + b$, or $c\,|z|^p$, to the digits'
# median readings among the first 2,000 test images, and score the other 8,000. The last three columns
# are pairs right: by the whole model, by its head on the true digits, and by exact arithmetic on its readings.


# %%
def accuracies(z, operation):
    cut = len(z) // 5
    typical = np.array([np.median(z[:cut][labels[:cut] == d]) for d in range(10)])

    def line(u, v):
        return np.linalg.lstsq(np.column_stack([u, np.ones_like(u)]), v)[0]

    def logs(v):
        return np.log(abs(v) + 1e-9)

    guesses = {"raw": z, "affine": np.polyval(line(typical, np.arange(10)), z)}
    if operation in "*/":
        guesses["power law"] = np.exp(
            np.polyval(line(logs(typical[1:]), logs(np.arange(1, 10))), logs(z)).clip(max=3)
        )
    return {
        name: 100 * np.mean((guess + 1e-6).round().clip(0, 9)[cut:] == labels[cut:])
        for name, guess in guesses.items()
    }


def pairs_right(head, z, setup):
    drawn = digits.draw(labels, setup, 2, 5000)
    output = head(torch.tensor(z[drawn], dtype=torch.float64)).numpy()
    return 100 * digits.right(output, labels[drawn], setup).mean()


ideal, rows = {"+": [1, 1], "*": [1, 1], "-": [1, -1], "/": [1, -1]}, []
for (op, name), run in runs.items():
    setup, exact = plans[op, name], digits.Setup(op, "exact").build()
    for z, head in zip(run["z"].astype(float), heads[op, name], strict=True):
        W = digits.weights(head).numpy()
        rows.append(
            {"operation": op, "recipe": name, **accuracies(z, op)}
            | {"weights' error": abs(W - ideal[op]).max() if len(W) else np.nan}
            | {
                "pairs": pairs_right(head, z, setup),
                "true digits in": pairs_right(head, labels, setup),
            }
            | {"exact arithmetic in": pairs_right(exact, z, setup)}
        )
groups = pd.DataFrame(rows).groupby(["operation", "recipe"], sort=False)
checks = ["weights' error", "pairs", "true digits in", "exact arithmetic in"]
table = groups.median().round(3).filter(["affine", "power law", *checks])
table.insert(0, "raw, each seed", groups.raw.agg(lambda each: " ".join(f"{v:.1f}" for v in each)))
lab.table("bottleneck", table)

# %% [markdown]
# Figures are percentages, as medians over seeds, but for the weights' largest distance from the ideal.
#
# - **Free, the halves share the work.** The reading is far from the digit until it is rescaled, and the head
#   fails on true digits.
# - **The clamp changes nothing**, as the weights never come near it. **Nor does the penalty help**: the
#   weights are under a half, so it pulls them towards 0.
# - **$R_z$ removes the freedom.** The weights go to 1, and the raw reading is as good as the rescaled one. It
#   is still a regression, which blurs neighbouring digits, so a fifth of them round wrongly.
# - **The discrete bottleneck** has no scale to trade, and its loss makes the CNN classify.
# - A difference cannot fix the readings' offset or sign, nor a quotient their scale or power. Even the discrete
#   recipe may read each digit $d$ as $9 - d$ and still subtract correctly.
#
# Each panel below is the first seed: the true digit down, and the CNN's rounded reading across.

# %%
shown = [
    key
    for key in plans
    if key[0] in "+*" and key[1] in ("free", "R_z", "discrete", "Dense discrete")
]
fig, axes = plots.panels(2, len(shown) // 2, (2.2, 2.2), sharex=True, sharey=True)
for ax, key in zip(axes.flat, shown, strict=True):
    counts = np.zeros((10, 12))
    reading = runs[key]["z"][0].astype(float).round().clip(-1, 10).astype(int)
    np.add.at(counts, (labels, reading + 1), 1)
    shares = counts / counts.sum(1, keepdims=True)
    image = plots.heat(ax, shares.T, f"{WORDS[key[0]]}: {key[1]}")
    ax.set(yticks=[0, 3, 6, 9])
    ax.set_xticks([0, 4, 7, 11], ["<0", 3, 6, ">9"])
fig.supxlabel("the CNN's rounded reading", size="medium")
fig.supylabel("true digit", size="medium")
fig.colorbar(image, ax=axes, label="share of that digit's images")
lab.figure("confusion", fig)

# %% [markdown]
# ## Can the halves be swapped?
#
# If the work is cleanly divided, any CNN fits any head. We pair each head with the CNN of the next seed,
# and with one that was trained on the other operation, sums for products or products for sums.

# %%
other, rows = {"+": "*", "*": "+"}, []
for (op, name), setup in plans.items():
    partners = {
        "own CNN": runs[op, name]["z"],
        "another seed's": np.roll(runs[op, name]["z"], 1, 0),
    }
    if (other.get(op), name) in runs:
        partners["the other operation's"] = runs[other[op], name]["z"]
    right = {
        partner: np.mean(
            [pairs_right(head, z, setup) for head, z in zip(heads[op, name], zs, strict=True)]
        )
        for partner, zs in partners.items()
    }
    rows.append({"operation": op, "recipe": name, **right})
lab.table("swaps", pd.DataFrame(rows))

# %% [markdown]
# Each figure is the % of pairs right, as a mean over seeds.
#
# Discrete CNNs that learned to add serve for multiplying, and the reverse, at no cost. Free ones do not.
#
# ## Where does the digit appear?
#
# A linear classifier is fitted to each layer, on 5,000 validation digits, and scored on the test digits.

# %%
if not lab.quick:
    fig, (axes,) = plots.panels(1, 2, (4, 2.7), sharey=True)
    colours = {"free": plots.ORANGE, "discrete": plots.BLUE, "Dense free": plots.GREY}
    for ax, op in zip(axes, "+*", strict=True):
        for name, colour in colours.items():
            probes = 100 * runs[op, name].table[digits.LAYERS].dropna().to_numpy()
            plots.curves(ax, range(4), probes, name, color=colour, linestyle="-", marker="o")
        ax.set_xticks(range(4), [layer.replace(" ", "\n") for layer in digits.LAYERS])
        ax.set_title(WORDS[op])
    axes[0].set_ylabel("% of digits right")
    plots.legend_below(fig)
    lab.figure("probes", fig)

# %% [markdown]
# Behind every head, the digit can be read linearly from the first convolution on. What differs is the last
# step: a scalar bottleneck throws some of it away.
#
# ## The answer
#
# The halves do not separate by themselves. They do when something fixes the scale between them: $R_z$, or better,
# a bottleneck that must name a whole number. The dense control shows that this is the bottleneck's doing, as it
# too can end with true digits. The unit's part is to make that reliable, and to be right on any length.

# %%
lab.assume(steps=3000, leading_seeds=5, other_seeds=...)
for op in [op for op in "+*" if (op, "discrete") in runs]:
    raw = 100 * (runs[op, "discrete"]["z"] == labels).mean(1)
    lab.claim(
        "O16",
        f"Trained only to {WORDS[op]}, the CNN reads 98.5% of test digits raw",
        "new" if np.median(raw) >= 98.5 else "fails",
        ours=f"median {np.median(raw):.2f}%, from {raw.min():.2f}% to {raw.max():.2f}%",
        recipe="ours",
        published="not attempted",
        runs=[runs[op, "discrete"]],
    )
lab.finish()

# %% [markdown]
# ## Exercises
#
# **1.** With an ideal unit, why does a sum fix the readings completely, and a difference not?
#
# <details><summary>Answer</summary>
#
# Two images of one digit give $2z = 2d$, so $z = d$. A difference is unchanged if every reading moves by
# the same amount. A quotient is unchanged if every reading is scaled.
#
# </details>
#
# **2.** Madsen and Johansen put their loss on every prefix of a sequence. Why do we not?
#
# <details><summary>Answer</summary>
#
# The first prefix's target is the first digit's label, so that loss teaches classification directly.
#
# </details>
