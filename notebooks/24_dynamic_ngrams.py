# %% [markdown]
# # Dynamic N-grams
#
# Section 4.4 of Graves, Wayne and Danihelka (2014). *Run time: about 10 seconds from stored runs; 63 core-minutes to retrain.*
#
# Predict the next bit of a sequence whose statistics are new each time. The model has to learn
# *during* the sequence, by keeping counts.
#
# > **The paper claims** that the NTM is slightly ahead of the LSTM, that it never quite reaches the
# > optimal estimator, and that it uses its memory to count what followed each context.

# %% tags=["parameters"]
budget = "full"  # full | quick: quick trains briefly and judges no claim
retrain = False  # ignore the stored runs
out = "out"  # where figures and tables go, from the project's root
sequences = 96000  # 32 to 10000000: for each NTM of the paper's size
small_sequences = 640000  # 32 to 10000000: for our smaller NTM
lstm_sequences = 1000000  # 32 to 10000000
paper_sequences = 0  # 0 to 10000000: with the paper's recipe; 0 leaves it out
test_length = 200  # 10 to 2000: changing it never retrains

# %%
import numpy as np
import pandas as pd
import torch

from narith import Lab
from narith.experiments import turing
from narith.experiments.turing import RecipeBook
from narith.lab import plots, show_source
from narith.tasks import DynamicNGrams, tensors

lab = Lab("24_dynamic_ngrams", globals())

# %% [markdown]
# ## The task, and the best that can be done
#
# Each sequence has its own table of 32 probabilities, drawn from $\mathrm{Beta}(\frac12, \frac12)$:
# one for each **context** of five bits. The first five bits are fair, and 195 follow from the table.
# If a context has so far been followed by $N_1$ ones and $N_0$ zeros, the best prediction is
#
# $$P(\text{next} = 1) = \frac{N_1 + \frac12}{N_1 + N_0 + 1} \tag{10}$$

# %%
task = DynamicNGrams()
show_source(DynamicNGrams.optimal)
zeros = torch.zeros(1, 9, 1)
print(
    "P(1) after each of nine zeros:",
    [round(p, 3) for p in task.optimal(zeros, zeros).sigmoid().flatten().tolist()],
)

# %% [markdown]
# Some tables are far more predictable than others, so a sequence's cost varies by some 36 bits.
# That would drown the differences between models. We therefore report each model's **excess** over
# the optimal estimator on the same sequences. The first bit cannot be predicted and is not scored.
#
# ## The experiment
#
# Three models have the paper's sizes, with one seed each. Counting calls for a table rather than a
# tape, so our NTMs start with fixed random rows that serve as addresses, and with heads tilted to
# look up by content, not to shift, and to erase little.
#
# The fourth, `ntm-lstm small`, goes further: half the rows and units, no location addressing at all, and a
# small hidden layer that turns the counts just read into a probability.

# %%
make = RecipeBook("dynamic ngrams", task)
table = dict(memory="random", scale={"memory": 1, "beta": 10, "add": 0.2})
tilt = {"read gate": 3, "read stay": 3, "write gate": 3, "write stay": 3, "erase": -4}
small = dict(
    hidden=48,
    rows=64,
    width=16,
    addressing="content",
    sharpen=False,
    readout=16,
    bias={"erase": -4},
)

training = dict(lr=6e-3, cooldown=0.7, checks=lab.budget(50, 10))
recipes = [
    make.ours(m, lab.budget(sequences, 1500), table | dict(bias=tilt), **training)
    for m in ["ntm-ff", "ntm-lstm"]
]
recipes += [
    make.ours("ntm-lstm small", lab.budget(small_sequences, 12800), table | small, **training)
]
recipes += [make.lstm(lab.budget(lstm_sequences, 3200), hidden=128)]
if lab.budget(paper_sequences, 0):
    recipes += [make.paper(m, paper_sequences, {}, lr=3e-5) for m in ["ntm-ff", "ntm-lstm"]]
runs = lab.train(recipes, prefix="dynamic ngrams")

# %% [markdown]
# ### Learning (the paper's Figure 13)
#
# The small NTM comes within a tenth of a bit of the optimum. So, nearly, does the plain LSTM by the
# end of the paper's million sequences, where the paper's was 3 bits above it.


# %%
def optimum(batches):
    return np.concatenate([task.cost(task.optimal(y.double(), x), y.double()) for x, y in batches])


floor = optimum(map(tensors, task.held_out()["in range"])).mean()
fig, ((ax,),) = plots.panels(1, 1, (6, 3.4))
for m, run in runs.items():
    plots.curves(ax, run.examples, run.curves["in range"] - floor, m)
ax.set(
    xscale="log",
    yscale="log",
    xlabel="sequences seen",
    ylabel=f"bits above the optimum of {floor:.1f}",
)
plots.legend_below(fig, 4)
lab.figure("learning_curves", fig)
lab.table("training", turing.training_table(runs))

# %% [markdown]
# On 1,000 fresh sequences:

# %%
test = DynamicNGrams(test_length)
cost = {m: lab.test(run, test)["cost"][run.best] for m, run in runs.items()}
optimal = optimum(test.test_set(len(cost["lstm"])))


def difference(a, b):
    """The mean of a - b over the same sequences, and its standard error."""
    return (a - b).mean(), (a - b).std(ddof=1) / np.sqrt(len(a))


excess = {m: difference(cost[m], optimal) for m in runs}
rows = [(m, f"{cost[m].mean():.1f}", *excess[m]) for m in runs] + [
    ("optimal", f"{optimal.mean():.1f}", 0.0, 0.0)
]
lab.table("excess", pd.DataFrame(rows, columns=["model", "cost, bits", "excess", "standard error"]))

# %% [markdown]
# ### One sequence (Figure 14)
#
# Of twenty sequences, the one of median difficulty. Both models follow the optimal estimator closely.

# %%
x, y = turing.example(task, count=20)
typical = int(np.argsort(optimum([(x, y)]))[len(x) // 2])  # many tables soon get stuck on one bit
shown, best_guess = x[[typical]], task.optimal(y, x)[typical].sigmoid()
fig, axes = plots.panels(3, 1, (9, 1.3), sharex=True, height_ratios=[1, 4, 4])
plots.heat(axes[0, 0], y[typical], "the sequence (dark is 0, yellow is 1)")
for ax, m in zip(axes[1:, 0], ["ntm-lstm small", "lstm"], strict=True):
    ax.plot(best_guess, color="#BBBBBB", linewidth=3, label="optimal")
    ax.plot(
        runs[m].model().double()(shown).detach()[0].sigmoid(),
        **plots.style(m) | {"linestyle": "-", "linewidth": 1},
    )
    ax.set(ylabel="P(next = 1)", ylim=(0, 1))
ax.set_xlabel("time")
plots.legend_below(fig)
lab.figure("predictions", fig)

# %% [markdown]
# ### Does it count by context? (Figure 15)
#
# Counting by context means coming back to the same place in memory when a context recurs. The table
# compares each step's most heavily read row between steps with equal contexts, and between shuffled steps.

# %%
lab.figure("memory_trace", turing.memory_trace(runs["ntm-lstm small"], shown[:, :70]))


# %%
def same_row(run):
    """How often two steps read the same row: when their contexts are equal, and when shuffled."""
    rows, contexts = turing.traced(run, x).w_read[:, 4:, 0].argmax(-1), task.contexts(x)[:, 4:]
    pairs = (contexts[:, :, None] == contexts[:, None, :]).tril(-1)
    shuffled = torch.tensor(np.random.default_rng(0).permuted(rows.numpy(), axis=1))
    return [
        (r[:, :, None] == r[:, None, :])[pairs].double().mean().item() for r in (rows, shuffled)
    ]


reuse = {m: same_row(runs[m]) for m in runs if m != "lstm"}
lab.table(
    "same_row", pd.DataFrame(reuse, index=["same context", "shuffled"]).T.rename_axis("model")
)

# %% [markdown]
# ## Verdicts
#
# A difference counts when it exceeds two standard errors. We judge the NTM of the paper's size that
# did better on validation.
#
# The NTM learns faster, and our small one ends ahead. The one of the paper's size trails the LSTM, but on
# a tenth of its sequences, so that claim stays open. Equal contexts do
# nearly always read the same row. Yet many sequences dwell on one or two contexts, so chance is high
# as well, and the rule's factor of two is not met.

# %%
for recipe, pair in turing.by_recipe(runs).items():
    m = min(pair, key=lambda m: runs[m].merit)
    (lead, error), (gap, gap_error) = difference(cost["lstm"], cost[m]), excess[m]
    behind, ahead = ("lstm", m) if lead > 0 else (m, "lstm")
    unfair = runs[behind].examples[-1] < runs[ahead].examples[-1]
    lab.claim(
        "N10",
        "On N-grams the NTM is slightly ahead of LSTM, and short of the optimum",
        "inconclusive" if unfair else lead > 2 * error and gap > 2 * gap_error,
        ours=f"{m} leads LSTM by {lead:.2f} +- {error:.2f} bits, and trails the optimum by {gap:.2f} +- {gap_error:.2f}",
        recipe=recipe,
        published="optimum 133, NTMs 133.5 to 134, LSTM 136 (from its plot)",
    )
    lab.claim(
        "N11",
        "It counts by context in memory",
        reuse[m][0] > 2 * reuse[m][1],
        ours=f"{m} reads the same row for {reuse[m][0]:.0%} of equal contexts, against {reuse[m][1]:.0%} shuffled",
        recipe=recipe,
        published="shown for one sequence",
    )

m = min(reuse, key=lambda m: runs[m].merit)
lab.claim(
    "O6",
    "An NTM comes within 0.5 bits of the optimal N-gram estimator",
    "beaten" if excess[m][0] < 0.5 else "fails",
    ours=f"{m}: {excess[m][0]:.2f} +- {excess[m][1]:.2f} bits",
    recipe="ours",
    published="about 0.5 to 1 bit (from its plot)",
)
lab.finish()

# %% [markdown]
# ## Exercises
#
# **1.** A context has been followed by 1 three times, and never by 0. What does the next bit cost
# the optimal estimator if it is 0?
#
# <details><summary>Answer</summary>
#
# $P(0) = \frac{0.5}{4} = \frac18$, so 3 bits. An estimator without the halves would give it
# probability 0, and pay an infinite cost.
#
# </details>
#
# **2.** Set `test_length = 600`. Why should the excess grow faster than the length?
#
# <details><summary>Answer</summary>
#
# The counts then exceed any seen in training. Nothing forces a learned counter to be right there,
# and whatever it erases at each step, harmless over 200 bits, becomes forgetting.
#
# </details>
