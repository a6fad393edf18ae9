# %% [markdown]
# # Associative recall
#
# Section 4.3 of Graves, Wayne and Danihelka (2014). *Run time: under 10 seconds from stored runs; 30 core-minutes to retrain.*
#
# See a list of items, then one of them again, and answer with the item that followed it. This is
# indirection: one piece of data points to another.
#
# > **The paper claims** that NTMs learn this in about 30,000 episodes and an LSTM not in a million;
# > that the feed-forward controller learns sooner than the LSTM controller; and that it stays
# > nearly perfect at 12 items, twice the most that it was trained on.

# %% tags=["parameters"]
budget = "full"  # full | quick: quick trains briefly and judges no claim
retrain = False  # ignore the stored runs
out = "out"  # where figures and tables go, from the project's root
seeds = 3  # 1 to 100: with our recipe; ntm-ff, which varies more, gets two more
sequences = 96000  # 32 to 10000000: for each of those seeds, and a third more for ntm-ff
lstm_sequences = 1000000  # 32 to 10000000: at most
paper_sequences = 150000  # 0 to 10000000: at most, with the paper's recipe; 0 leaves it out
most_items = 6  # 2 to 30: in training; the paper has 6, and Wang's lecture slides 8
test_items = [6, 10, 12, 15, 20]  # 2 to 100: changing these never retrains

# %%
import numpy as np

from narith import Lab
from narith.experiments import turing
from narith.experiments.turing import RecipeBook
from narith.lab import plots, show_source
from narith.tasks import AssociativeRecall

lab = Lab("23_associative_recall", globals())

# %% [markdown]
# ## The task
#
# An item is three 6-bit vectors, so guessing costs 18 bits. Channel 6 marks the start of an item,
# and channel 7 brackets the query. With two items, the query must be the first.

# %%
task = AssociativeRecall((2, most_items))
show_source(AssociativeRecall.sample)
x, y = AssociativeRecall((2, 2)).sample(np.random.default_rng(0), batch=1)
print(f"input, with time running across:\n{x[0].T.astype(int)}\ntarget:\n{y[0].T.astype(int)}")

# %% [markdown]
# ## The experiment
#
# The sizes are the paper's: four pairs of heads and 256 units for the feed-forward controller, and
# one pair and 100 units for the LSTM controller. It does not say whether "heads" counts pairs; its
# text on sorting suggests so. The two recipes are those of `21_copy`, but for how our heads start:
# the writers walk along the tape, the readers lean towards content, and the key strength $\beta$ is
# scaled by 10. Validation is in range and then at 10 items. The LSTM and the paper's recipe have
# one seed each.

# %%
make = RecipeBook("associative recall", task)
sizes = {"ntm-ff": dict(heads=4, hidden=256), "ntm-lstm": {}}
bias = {"write gate": -3, "write on": 3, "write gamma": 1, "read gate": 1}
tilt = dict(bias=bias, scale={"beta": 10})
count, many = lab.budget(sequences, 16000), lab.budget(seeds, 1)
recipes = [
    make.ours(
        "ntm-ff", count * 4 // 3, sizes["ntm-ff"] | tilt, lr=2e-3, seeds=many + lab.budget(2, 0)
    ),
    make.ours("ntm-lstm", count, tilt, seeds=many),
]
recipes += [make.lstm(lab.budget(lstm_sequences, 3200), hidden=256, stop_below=0.01)]
if lab.budget(paper_sequences, 0):
    most = {"ntm-ff": -(-paper_sequences // 3), "ntm-lstm": paper_sequences}  # four heads are slow
    recipes += [make.paper(m, most[m], sizes[m], lr=1e-4) for m in sizes]
runs = lab.train(recipes, prefix="associative recall")

# %% [markdown]
# ### Learning (the paper's Figure 10)
#
# The NTMs find the trick suddenly, the feed-forward one after anything from 5,000 episodes to never. Under the
# paper's recipe the LSTM controller stalls. The plain LSTM, given a tuned optimiser, does
# learn the task, but takes ten times as long as the median NTM.

# %%
lab.figure("learning_curves", turing.learning_curves(runs))
lab.table("training", turing.training_table(runs, bits=0.5))

# %% [markdown]
# ### Longer lists (Figure 11)
#
# The cost in bits, over 1,000 fresh episodes of each size. A star marks the seed that was best on
# validation. The LSTM knows nothing beyond 6 items. The LSTM controller is still nearly perfect at 20, in
# every seed. With the feed-forward one it depends on the seed, and some are confidently wrong, which costs
# more than guessing.

# %%
counts = sorted({*test_items, 12, 15, 20})
tests = {"in range": task} | {f"{n} items": AssociativeRecall((n, n)) for n in counts}
cost = {size: {m: lab.test(runs[m], tests[size])["cost"] for m in runs} for size in tests}
lab.table("cost", turing.results_table(runs, cost))

fig, ((ax,),) = plots.panels(1, 1, (6, 3.4))
for m in runs:
    plots.curves(
        ax, counts, np.transpose([cost[f"{n} items"][m].mean(1) for n in counts]), m, marker="o"
    )
ax.set_yscale("symlog", linthresh=0.1)
ax.set(
    xlabel="items in the list", ylabel="cost, bits: median and range", xticks=counts, ylim=(0, None)
)
plots.legend_below(fig, 3)
lab.figure("generalisation", fig)

# %% [markdown]
# ### How it looks things up (Figure 12)
#
# The write head lays the items down in order. When the query ends, the read head jumps by content into
# the list, and steps through the next item from there.

# %%
x, _ = turing.example(AssociativeRecall((5, 5)))
lab.figure("memory_trace", turing.memory_trace(runs["ntm-lstm"], x))

# %% [markdown]
# ## Verdicts
#
# N7 is judged on the median seed. On N8 and N9 a median of so few seeds would be luck, so those are
# decided only where three seeds or more all agree.
#
# The NTMs' speed replicates, but the LSTM's failure does not. Which controller learns sooner, and whether
# the feed-forward one generalises, depend on the seed.

# %%
learned = {m: np.median(turing.sequences_until(runs[m], 0.5)) for m in runs}
lstm_fails = np.median(cost["in range"]["lstm"].mean(1)) > 0.5


def unanimous(holds):
    return holds.all() if len(holds) >= 3 and holds.all() == holds.any() else "inconclusive"


def episodes(models):
    return "episodes to 0.5 bits: " + "; ".join(
        f"{m} {turing.in_words(learned[m], runs[m])}" for m in models
    )


for recipe, (ff, recurrent) in turing.by_recipe(runs).items():
    sooner = np.less.outer(*(turing.sequences_until(runs[m], 0.5) for m in (ff, recurrent)))
    at_12, at_15 = (cost[f"{n} items"][ff].mean(1) for n in (12, 15))
    general = (at_12 < 0.5) & (at_15 < 1)
    lab.claim(
        "N7",
        "NTMs learn recall in about 30,000 episodes; LSTM not in a million",
        max(learned[ff], learned[recurrent]) <= 100_000 and lstm_fails,
        ours=episodes([ff, recurrent, "lstm"]),
        recipe=recipe,
        published="NTMs about 30,000; LSTM above zero at 1,000,000",
    )
    lab.claim(
        "N8",
        "Feed-forward learns recall sooner than the LSTM controller",
        unanimous(sooner),
        ours=f"in {sooner.sum()} of {sooner.size} pairs of seeds; median "
        + episodes([ff, recurrent]),
        recipe=recipe,
        published="feed-forward is faster",
    )
    lab.claim(
        "N9",
        "Feed-forward is nearly perfect at 12 items, and under 1 bit at 15",
        unanimous(general),
        ours=f"{general.sum()} of {len(general)} seeds; median {np.median(at_12):.3g} and {np.median(at_15):.3g} bits",
        recipe=recipe,
        published="nearly 0, and under 1 bit",
    )

best = {size: {m: cost[size][m][runs[m].best].mean() for m in sizes} for size in tests}
far = cost["20 items"]["ntm-ff"].mean(1)
for claim, met, found in [
    (
        "Both NTMs cost under 0.1 bits on recall",
        max(best["in range"].values()) < 0.1,
        "; ".join(f"{m} {bits:.3g} bits" for m, bits in best["in range"].items()),
    ),
    (
        "ntm-lstm costs under 0.5 bits at 20 items",
        best["20 items"]["ntm-lstm"] < 0.5,
        f"{best['20 items']['ntm-lstm']:.3g} bits",
    ),
    (
        "ntm-ff costs under 0.5 bits at 20 items, in every seed",
        far.max() < 0.5,
        f"{best['20 items']['ntm-ff']:.3g} bits; {(far < 0.5).sum()} of {len(far)} seeds are under",
    ),
]:
    lab.claim(
        "O5",
        claim,
        "beaten" if met else "fails",
        ours=f"best on validation: {found}",
        recipe="ours",
        published="near 0 in range, and about 7 bits at 20 items (from its plot)",
    )
lab.finish()

# %% [markdown]
# ## Exercises
#
# **1.** How many items fit in the memory of a model that writes one row at every step?
#
# <details><summary>Answer</summary>
#
# An item takes 4 steps, and the query and the answer 8 more, so 128 rows hold 30 items. Beyond that,
# pass more rows: `lab.test(runs["ntm-lstm"], AssociativeRecall((40, 40)), count=100, rows=256)`.
#
# </details>
#
# **2.** Why is matching only the query's last vector not good enough?
#
# <details><summary>Answer</summary>
#
# Two 6-bit vectors are equal one time in 64. Among 19 other items, one shares the query's last
# vector in about a quarter of the episodes. The key has to sum up all three vectors, which is easy
# for an LSTM controller; a feed-forward one must fetch the other two back with further heads.
#
# </details>
