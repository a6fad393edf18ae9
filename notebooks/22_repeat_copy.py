# %% [markdown]
# # Repeat copy
#
# Section 4.2 of Graves, Wayne and Danihelka (2014). *Run time: about 15 seconds from stored runs; 73 core-minutes to retrain.*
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
paper_ff_seeds = 1  # 1 to 100: with the paper's recipe
paper_lstm_seeds = 3  # 1 to 100: likewise
paper_sequences = 150000  # 0 to 10000000: at most, and two fifths as many for ntm-ff; 0 leaves the paper's recipe out
test_size = 20  # 1 to 100: the length, and then the count, to test at; it never retrains

# %%
import math
from dataclasses import replace

import numpy as np
import pandas as pd

from narith import Lab
from narith.benchmarks import rate
from narith.experiments import turing
from narith.experiments.turing import RecipeBook
from narith.lab import plots, show_source
from narith.models import TAPE, CountingNTM
from narith.tasks import RepeatCopy

lab = Lab("22_repeat_copy", globals())
size = lab.budget(
    full=dict(seeds=seeds, sequences=sequences, lstm=lstm_sequences, paper=paper_sequences),
    quick=dict(seeds=1, sequences=24000, lstm=640, paper=0),
)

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
# ## The experiment
#
# The sizes are the paper's, and the two recipes are those of `21_copy`. The paper's text says 8-bit
# vectors while its parameter count suggests 6; we follow the text. Validation is in range and then
# at 12 x 12. The LSTM has one seed. The paper's recipe is slow, so its feed-forward NTM has one seed too, and
# its LSTM controller stops once the cost is under 1 bit.
#
# Training on this task is unstable, so the feed-forward NTM appears twice. `ntm-ff sharp` shares the
# LSTM controller's settings, with the key strength $\beta$ scaled by 5 to put a jump by content within
# reach. `ntm-ff` is the careful one: a lower rate, and a **rewind** to the best checkpoint whenever
# the validation cost doubles. The LSTM baseline is rewound too, and has half its usual rate.

# %%
make, ntms = RecipeBook("repeat copy", task), ["ntm-ff", "ntm-lstm"]
count, each = size["sequences"], dict(batch=16, seeds=size["seeds"])
sharp = dict(bias=TAPE, scale={"beta": 5})
careful = dict(lr=2e-3, cooldown=0.6, rewind=2, checks=100)
recipes = [
    make.ours("ntm-ff", count * 6 // 5, dict(bias=TAPE), **each, **careful),
    make.ours("ntm-lstm", count, sharp, **each),
    make.ours("ntm-ff sharp", count, sharp, **each),
    make.lstm(size["lstm"], hidden=512, lr=1.5e-3, rewind=2, stop_below=0.01),
]
if size["paper"]:
    recipes += [
        make.paper("ntm-ff", -(-size["paper"] * 2 // 5), {}, lr=1e-4, seeds=paper_ff_seeds),
        make.paper("ntm-lstm", size["paper"], {}, lr=1e-4, seeds=paper_lstm_seeds, stop_below=1),
    ]

# %% [markdown]
# ### Our addition: an NTM with a counter
#
# The count is a magnitude, and a tanh flattens any magnitude larger than those it was trained on. So
# beside the paper's models we try the remedy of `11_units`: keep the number in a linear accumulator,
#
# $$c_t = c_{t-1} + \mathbf w \cdot \mathbf x_t - \mathrm{tick}(\mathbf x_t, \mathbf r_{t-1}, \mathbf r_t),$$
#
# which shifts the output once it falls below zero. What loads it, what makes it tick and what its
# alarm does are all learned. We choose only to hide the count from the controller, which is left to loop.
# This `ntm-counter` has the careful settings, and 60% more sequences.

# %%
show_source(CountingNTM.step)
counter = replace(
    make.ours("ntm-counter", count * 8 // 5, {}, **each, **careful), model=CountingNTM
)
runs = lab.train(recipes if lab.quick else [*recipes, counter], prefix="repeat copy")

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
# These tests take 142 and 128 steps, so a write head that moves at every step would come round the paper's
# 128 rows and overwrite its own list. We therefore test the NTMs with 256 rows, which changes no weight.
# The last column keeps the paper's 128. The counter has 160, which is enough.
#
# The data of a longer list are easy for the NTMs that solved the task, and impossible for the LSTM. **The count
# defeats every model of the paper's.** At 20 repeats all misplace the marker. More rows take the best
# feed-forward seed from 9% of data bits wrong to 0.5%, but do little for the others.
# The NTM with a counter gets everything right in the seed that validation picks, and less in
# the other two. We designed it, and doubled its training, after seeing others fail this test, so try it on a
# size of your own.

# %%
longer, oftener = f"{test_size} x 6", f"6 x {test_size}"
tests = {
    longer: RepeatCopy((test_size, test_size), (6, 6)),
    oftener: RepeatCopy((6, 6), (test_size, test_size)),
}
steps = 7 * test_size + 2  # of the longer test
rows = dict.fromkeys(runs, 128 * math.ceil(steps / 128))
rows |= {"lstm": None, "ntm-counter": steps if steps > CountingNTM().rows else None}
crowded = f"{oftener} on the rows of training"
found = {
    "in range": {m: lab.test(runs[m], task) for m in runs},
    longer: {m: lab.test(runs[m], tests[longer], rows=rows[m]) for m in runs},
    oftener: {m: lab.test(runs[m], tests[oftener], rows=rows[m]) for m in runs},
    crowded: {m: lab.test(runs[m], tests[oftener]) for m in runs},
}


def measured(test, measure):
    return {m: found[test][m][measure] for m in runs}


columns = {"in range: wrong bits": measured("in range", "wrong bits")}
for test in (longer, oftener):
    columns[f"{test}: wrong data bits"] = measured(test, "wrong data bits")
    columns[f"{test}: marker wrong"] = measured(test, "marker wrong")
columns[f"{crowded}: wrong data bits"] = measured(crowded, "wrong data bits")
lab.table("errors", turing.results_table(runs, columns))

# %%
for m in [m for m in ["ntm-ff", "lstm", "ntm-counter"] if m in runs]:
    model = runs[m].model()
    if rows[m]:
        model.rows = rows[m]
    fig, axes = plots.panels(3, 2, (4.7, 0.9))
    for column, test in zip(axes.T, (longer, oftener), strict=True):
        turing.answers(column, model, tests[test], f"{m}: length x repeats = {test}")
    fig.supxlabel(
        "step of the answer; the bottom row of each panel is the end marker", size="medium"
    )
    lab.figure(f"answers_{m}", fig)

# %% [markdown]
# ### How it loops (Figure 9)
#
# Two ways to loop. The feed-forward NTM sends its read head back to the start, as the paper's does.
# The LSTM controller never goes back: it writes again what it has just read, and so chases its own
# tail round the memory, like a queue.

# %%
x, _ = turing.example(RepeatCopy((5, 5), (6, 6)))
for m in ntms:
    fig = turing.memory_trace(runs[m], x, most_rows=40)
    fig.suptitle(f"{m}: five vectors, six times")
    lab.figure(f"memory_trace_{m}", fig)

# %% [markdown]
# ## Verdicts
#
# The paper's claims are judged on the median seed. An answer in range has 281 bits on average, and
# a wrong bit costs at least one bit, so we time learning by a cost under 2 bits: safely below 1%.
#
# N5 and N6 are about models that learned the task, so they leave out any seed that did not.
#
# The NTMs learn sooner. N5 is half right: they cope with a doubled length, and the LSTM does not. At a doubled
# count it is the other way round, with either memory: the LSTM keeps most data bits right, and the median NTM does not.
#
# Under the paper's recipe all three rows stay open. The LSTM controller learns in every seed, but the one
# feed-forward seed had not learned when we stopped it, and so has no figure for N5 or N6.

# %%
lab.assume(
    seeds=3,
    sequences=160000,
    lstm_sequences=500000,
    paper_ff_seeds=1,
    paper_lstm_seeds=3,
    paper_sequences=150000,
    test_size=20,
)
mean_length = mean_repeats = 5.5
answer_bits = task.outputs * (mean_length * mean_repeats + 1)  # the last step is the end marker
in_range = {m: found["in range"][m]["wrong bits"].mean(1) / answer_bits for m in runs}
to_two_bits = {m: np.median(turing.sequences_until(runs[m], 2)) for m in runs}


def of_learners(m, test, measure):
    """The median over the seeds that learned the task; NaN if none did."""
    return pd.Series(found[test][m][measure].mean(1))[in_range[m] < 0.01].median()


def data_wrong(m, test):
    """The share of wrong data bits."""
    return of_learners(m, test, "wrong data bits") / (8 * 6 * test_size)


def generalise(pair):
    ntms_do = all(data_wrong(m, test) < 0.05 for m in pair for test in (longer, oftener))
    return ntms_do and all(data_wrong("lstm", test) > 0.2 for test in (longer, oftener))


for recipe, pair in turing.by_recipe(runs).items():
    models, ntm_runs = [*pair, "lstm"], [runs[m] for m in pair]
    learners = np.concatenate([in_range[m] < 0.01 for m in pair])
    with_a_learner = [m for m in models if (in_range[m] < 0.01).any()]
    each_has_a_learner = with_a_learner == models
    all_learn = all(np.median(in_range[m]) < 0.01 for m in models)
    sooner = all(to_two_bits[m] < to_two_bits["lstm"] for m in pair)
    # An NTM that was stopped before the LSTM had learned might yet have beaten it.
    stopped_short = any(
        np.isinf(to_two_bits[m]) and runs[m].examples[-1] < to_two_bits["lstm"] for m in pair
    )
    lab.claim(
        "N4",
        "All three learn repeat copy, the NTMs sooner",
        "inconclusive" if stopped_short else turing.decided(all_learn and sooner, ntm_runs),
        ours="wrong bits, and sequences to 2 bits: "
        + "; ".join(
            f"{m} {np.median(in_range[m]):.2%}, {turing.in_words(to_two_bits[m], runs[m])}"
            for m in models
        )
        + f". {rate(learners)} of {len(learners)} NTMs learn it",
        recipe=recipe,
        published="near the floor by 50,000 to 150,000 sequences (from its plot)",
        runs=[runs[m] for m in models],
    )
    lab.claim(
        "N5",
        "The NTM generalises in length and repeats; LSTM in neither",
        turing.decided(generalise(pair), ntm_runs) if each_has_a_learner else "inconclusive",
        ours=f"wrong data bits at {longer}, at {oftener}, and at {crowded}: "
        + "; ".join(
            f"{m} " + ", ".join(f"{data_wrong(m, test):.1%}" for test in (longer, oftener, crowded))
            for m in with_a_learner
        ),
        recipe=recipe,
        published="shown for one sequence each",
        runs=[runs[m] for m in models],
    )
    marker = {m: of_learners(m, oftener, "marker wrong") for m in pair if m in with_a_learner}
    misplaced = all(share > 0.5 for share in marker.values())
    lab.claim(
        "N6",
        "The NTM misplaces the end marker beyond 11 repeats",
        turing.decided(misplaced, ntm_runs) if each_has_a_learner else "inconclusive",
        ours=f"marker wrong at {oftener}: " + "; ".join(f"{m} {marker[m]:.0%}" for m in marker),
        recipe=recipe,
        published="wrong after the 11th repeat",
        runs=ntm_runs,
    )

# %% [markdown]
# Our own targets are judged on the median of all seeds. We first judged them on the seed that was best on
# validation, which is what `first_rule` shows.


# %%
def judge_target(id, claim, limit, measures, published):
    """`measures` has a model and each seed's errors, under a name. All must be under `limit`."""
    medians = [np.median(errors) for _, errors in measures.values()]
    bests = [errors[runs[m].best] for m, errors in measures.values()]
    lab.claim(
        id,
        claim,
        "new" if max(medians) < limit else "fails",
        first_rule="new" if max(bests) < limit else "fails",
        ours="; ".join(
            f"{name}: {turing.median_and_best(errors, runs[m])}"
            for name, (m, errors) in measures.items()
        ),
        recipe="ours",
        published=published,
        runs=[runs[m] for m, _ in measures.values()],
    )


judge_target(
    "O3",
    "Both NTMs make under 0.1 wrong bits a sequence on repeat copy",
    limit=0.1,
    measures={m: (m, found["in range"][m]["wrong bits"].mean(1)) for m in ntms},
    published="solved; no figure given",
)
chosen = min((m for m in runs if m != "lstm"), key=lambda m: runs[m].merit)
judge_target(
    "O4",
    "An NTM makes under 1 wrong data bit at double the length, and at double the repeats",
    limit=1,
    measures={
        f"{chosen} at {test}": (chosen, found[test][chosen]["wrong data bits"].mean(1))
        for test in (longer, oftener)
    },
    published="no figure: the end marker is wrong beyond 11 repeats",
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
# `{R: lab.test(runs["ntm-ff"], RepeatCopy((6, 6), (R, R)), count=50)["marker wrong"].mean(1) for R in range(9, 16)}`
# gives each seed's share of errors at each count.
#
# </details>
