# %% [markdown]
# # Repeat copy
#
# Section 4.2 of Graves, Wayne and Danihelka (2014). *Run time: about 15 seconds from stored runs; 69 core-minutes to retrain.*
#
# Copy a sequence a given number of times, then raise an end marker. It takes a loop inside a loop.
#
# > **The paper claims** that all three models learn this, the NTMs sooner; that only the NTM copes
# > with a doubled length or count; and that even it misplaces the end marker beyond 11 repeats.

# %% tags=["parameters"]
budget = "full"  # full | quick: quick trains briefly and judges no claim
retrain = False  # ignore the stored runs
out = "out"  # where figures and tables go, from the project's root
seeds = 3  # 1 to 100: for each NTM with our recipe
sequences = 160000  # 32 to 10000000: for each of those seeds, and a fifth more for ntm-ff
lstm_sequences = 500000  # 32 to 10000000: at most
paper_sequences = 60000  # 0 to 10000000: at most, with the paper's recipe; 0 leaves it out
test_size = 20  # 1 to 100: the length, and then the count, to test at; it never retrains

# %%
from dataclasses import replace

import numpy as np
import torch
from torch import nn
from torch.nn.functional import softplus

from narith import NTM, Lab
from narith.experiments import turing
from narith.experiments.turing import RecipeBook
from narith.lab import plots, show_source
from narith.models import TAPE
from narith.tasks import RepeatCopy

lab = Lab("22_repeat_copy", globals())

# %% [markdown]
# ## The task
#
# Lengths and counts run from 1 to 10. The count arrives once, with the delimiter, as the number
# $(R - 5.5) / 2.872$, which has mean 0 and variance 1. Here one vector is to be written twice.

# %%
task = RepeatCopy()
show_source(RepeatCopy.sample)
x, y = RepeatCopy((1, 1), (2, 2)).sample(np.random.default_rng(0), batch=1)
print(
    "input:", *x[0].astype(float).round(1).tolist(), "target:", *y[0].astype(int).tolist(), sep="\n"
)

# %% [markdown]
# ## An NTM with a counter
#
# The count is a magnitude, and a tanh flattens any magnitude larger than those it was trained on. So
# beside the paper's models we try the remedy of `11_units`: keep the number in a linear accumulator,
#
# $$c_t = c_{t-1} + \mathbf w \cdot \mathbf x_t - \mathrm{tick}(\mathbf x_t, \mathbf r_{t-1}, \mathbf r_t),$$
#
# which shifts the output once it falls below zero. What loads it, what makes it tick and what its
# alarm does are all learned. We choose only to hide the count from the controller, which is left to loop.


# %%
class CountingNTM(nn.Module):
    def __init__(self):
        super().__init__()
        hidden_count = (1,) * 9 + (0,)
        # 160 rows hold all the steps of a validation sequence.
        self.ntm = NTM(10, 9, rows=160, gain=hidden_count, bias=TAPE, scale={"beta": 5})
        self.load = nn.Linear(10, 1, bias=False)
        self.tick = nn.Sequential(nn.Linear(50, 32), nn.Tanh(), nn.Linear(32, 1), nn.Sigmoid())
        self.alarm = nn.Linear(1, 9, bias=False)
        nn.init.zeros_(self.load.weight)
        nn.init.zeros_(self.alarm.weight)
        nn.init.constant_(self.tick[2].bias, -2)

    def start(self, batch):
        return *self.ntm.start(batch), self.load.weight.new_zeros(batch, 1)

    def step(self, x, state):
        *before, c = state
        y, after = self.ntm.step(x, before)
        seen = torch.cat([x * self.ntm.gain, before[1].flatten(1), after[1].flatten(1)], -1)
        c = c + 3 * self.load(x) - self.tick(seen.detach())  # the threes speed up their layers
        return y + 3 * self.alarm(softplus(-4 * c).clamp(max=8)), (*after, c)

    def forward(self, x):
        state, ys = self.start(len(x)), []
        for x_t in x.unbind(1):
            y, state = self.step(x_t, state)
            ys.append(y)
        return torch.stack(ys, 1)


# %% [markdown]
# ## The experiment
#
# The sizes are the paper's, and the two recipes are those of `21_copy`. The paper's text says 8-bit
# vectors while its parameter count suggests 6; we follow the text. Validation is in range and then
# at 12 x 12. The LSTM and the paper's recipe have one seed each.
#
# Training on this task is unstable, so the feed-forward NTM appears twice. `ntm-ff sharp` shares the
# LSTM controller's settings, with the key strength $\beta$ scaled by 5 to put a jump by content within
# reach. `ntm-ff` is the careful one: a lower rate, and a **rewind** to the best checkpoint whenever
# the validation cost doubles. The LSTM baseline is rewound too, and has half its usual rate.
# `counting` has the careful settings, and 60% more sequences.

# %%
make, ntms = RecipeBook("repeat copy", task), ["ntm-ff", "ntm-lstm"]
count, each = lab.budget(sequences, 24000), dict(batch=16, seeds=lab.budget(seeds, 1))
sharp, careful = (
    dict(bias=TAPE, scale={"beta": 5}),
    dict(lr=2e-3, cooldown=0.6, rewind=2, checks=100),
)
recipes = [
    make.ours("ntm-ff", count * 6 // 5, dict(bias=TAPE), **each, **careful),
    make.ours("ntm-lstm", count, sharp, **each),
    make.ours("ntm-ff sharp", count, sharp, **each),
    make.lstm(lab.budget(lstm_sequences, 640), hidden=512, lr=1.5e-3, rewind=2, stop_below=0.01),
]
if not lab.quick:
    counting = make.ours("counting", count * 8 // 5, {}, batch=16, seeds=seeds, **careful)
    recipes += [replace(counting, model=CountingNTM)]
if lab.budget(paper_sequences, 0):
    recipes += [make.paper(m, paper_sequences, {}, lr=1e-4) for m in ntms]
runs = lab.train(recipes, prefix="repeat copy")

# %% [markdown]
# ### Learning (the paper's Figure 7)
#
# Each model sits on a plateau before it finds the loop, and some seeds never leave it. The LSTM gets
# there too, with a hundred times the weights.

# %%
lab.figure("learning_curves", turing.learning_curves(runs))
lab.table("training", turing.training_table(runs, bits=2))

# %% [markdown]
# ### Longer, and more often (Figure 8)
#
# Means over 1,000 fresh sequences. We count wrong data bits apart from the share of sequences with
# any error in the end marker. A star marks the seed that was best on validation.
#
# Length is easy for the NTMs that solved the task, and impossible for the LSTM. **The count defeats
# every model of the paper's.** At 20 repeats all misplace the marker, and the NTMs garble the data as well.
# The NTM with a counter gets it right, marker and all, in the seed that validation picks. We designed it,
# and doubled its training, after seeing others fail this test, so try it on a size of your own.

# %%
longer, oftener = f"{test_size} x 6", f"6 x {test_size}"
tests = {
    "in range": task,
    longer: RepeatCopy((test_size, test_size), (6, 6)),
    oftener: RepeatCopy((6, 6), (test_size, test_size)),
}
found = {size: {m: lab.test(runs[m], tests[size]) for m in runs} for size in tests}


def measured(size, measure):
    return {m: found[size][m][measure] for m in runs}


columns = {"in range: wrong bits": measured("in range", "wrong bits")}
for size in (longer, oftener):
    columns[f"{size}: wrong data bits"] = measured(size, "wrong data bits")
    columns[f"{size}: marker wrong"] = measured(size, "marker wrong")
lab.table("errors", turing.results_table(runs, columns))

# %%
for m in ["ntm-ff sharp", "lstm"]:
    fig, axes = plots.panels(3, 2, (4.7, 0.9))
    for column, size in zip(axes.T, (longer, oftener), strict=True):
        turing.answers(column, runs[m].model(), tests[size], f"{m}: length x repeats = {size}")
    fig.supxlabel(
        "step of the answer; the bottom row of each panel is the end marker", size="medium"
    )
    lab.figure(f"answers_{m.split()[0]}", fig)

# %% [markdown]
# ### How it loops (Figure 9)
#
# Two ways to loop. The feed-forward NTM sends its read head back to the start, as the paper's does.
# The LSTM controller never goes back: it writes again what it has just read, and so chases its own
# tail round the memory, like a queue.

# %%
x, _ = turing.example(RepeatCopy((5, 5), (6, 6)))
for m in ["ntm-ff sharp", "ntm-lstm"]:
    fig = turing.memory_trace(runs[m], x, most_rows=40)
    fig.suptitle(f"{m}: five vectors, six times")
    lab.figure(f"memory_trace_{m.split()[0]}", fig)

# %% [markdown]
# ## Verdicts
#
# The paper's claims are judged on the median seed. An answer in range has 281 bits on average, and
# a wrong bit costs at least one bit, so we time learning by a cost under 2 bits: safely below 1%.
#
# The NTMs learn sooner and cope with length, as claimed, but not with a doubled count. With a
# counter we meet our own target, though only just at double the length.


# %%
def median(size, measure):
    return {m: np.median(values.mean(1)) for m, values in measured(size, measure).items()}


in_range = {m: bits / (9 * (5.5 * 5.5 + 1)) for m, bits in median("in range", "wrong bits").items()}
learned = {m: np.median(turing.sequences_until(runs[m], 2)) for m in runs}
data = {
    size: {m: bits / (8 * 6 * test_size) for m, bits in median(size, "wrong data bits").items()}
    for size in (longer, oftener)
}
marker = median(oftener, "marker wrong")

for recipe, pair in turing.by_recipe(runs).items():
    models = [*pair, "lstm"]
    lab.claim(
        "N4",
        "All three learn repeat copy, the NTMs sooner",
        "inconclusive"  # a model that was stopped short of 1% might yet have got there
        if any(in_range[m] >= 0.01 for m in models)
        else all(learned[m] < learned["lstm"] for m in pair),
        ours="wrong bits; sequences to 2 bits: "
        + "; ".join(
            f"{m} {in_range[m]:.2%}, {turing.in_words(learned[m], runs[m])}" for m in models
        ),
        recipe=recipe,
        published="near the floor by 50,000 to 150,000 sequences (from its plot)",
    )
    lab.claim(
        "N5",
        "The NTM generalises in length and repeats; LSTM in neither",
        all(share[m] < 0.05 and share["lstm"] > 0.2 for share in data.values() for m in pair),
        ours=f"wrong data bits at {longer} and {oftener}: "
        + "; ".join(f"{m} {data[longer][m]:.1%}, {data[oftener][m]:.1%}" for m in models),
        recipe=recipe,
        published="shown for one sequence each",
    )
    lab.claim(
        "N6",
        "The NTM misplaces the end marker beyond 11 repeats",
        all(marker[m] > 0.5 for m in pair),
        ours=f"marker wrong at {oftener}: " + "; ".join(f"{m} {marker[m]:.0%}" for m in pair),
        recipe=recipe,
        published="wrong after the 11th repeat",
    )

best = {
    name: {m: column[m][runs[m].best].mean() for m in runs if m != "lstm" and "paper" not in m}
    for name, column in columns.items()
}
solved = best["in range: wrong bits"]
lab.claim(
    "O3",
    "Both NTMs make under 0.1 wrong bits a sequence on repeat copy",
    "new" if max(solved[m] for m in ntms) < 0.1 else "fails",
    ours="best on validation: " + "; ".join(f"{m} {solved[m]:.3g}" for m in ntms),
    recipe="ours",
    published="solved; no figure given",
)
chosen = min(solved, key=lambda m: runs[m].merit)
errors = [best[f"{size}: wrong data bits"][chosen] for size in (longer, oftener)]
lab.claim(
    "O4",
    "An NTM makes under 1 wrong data bit at double the length, and at double the repeats",
    "beaten" if max(errors) < 1 else "fails",
    ours=f"{chosen}, best on validation: {errors[0]:.3g} at {longer}; {errors[1]:.3g} at {oftener}",
    recipe="ours",
    published="end marker wrong beyond 11 repeats",
)
lab.finish()

# %% [markdown]
# ## Exercises
#
# **1.** What number does the count channel carry for 20 repeats, and why is that hard?
#
# <details><summary>Answer</summary>
#
# $(20 - 5.5) / 2.872 = 5.05$, where training never exceeds 1.57. It goes through a tanh, which
# flattens just there. This is the extrapolation problem of `10_extrapolation` again: the memory
# generalises over *positions*, but nothing in an NTM generalises over *magnitudes*.
#
# </details>
#
# **2.** At what count does the best model first misplace the marker? Find out without training.
#
# <details><summary>Answer</summary>
#
# `{R: lab.test(runs["ntm-ff sharp"], RepeatCopy((6, 6), (R, R)), count=50)["marker wrong"].mean(1) for R in range(9, 16)}`
# gives each seed's share of errors at each count.
#
# </details>
