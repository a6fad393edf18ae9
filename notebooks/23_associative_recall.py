# %% [markdown]
# # Associative recall
#
# Section 4.3 of Graves, Wayne and Danihelka (2014). *Run time: under 10 seconds from stored runs; 46 core-minutes to retrain.*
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
seeds = 3  # 1 to 100: with our recipe; ntm-ff, which varies more, gets two thirds more
sequences = 96000  # 32 to 10000000: for each of those seeds, and a third more for ntm-ff
lstm_sequences = 1000000  # 32 to 10000000: at most
paper_seeds = 3  # 1 to 100: for each NTM with the paper's recipe
paper_sequences = 150000  # 0 to 10000000: at most, with the paper's recipe; 0 leaves it out
most_items = 6  # 2 to 30: in training; the paper has 6, and Wang's lecture slides 8
test_items = [6, 10, 12, 15, 20]  # 2 to 100: changing these never retrains

# %%
import numpy as np
from scipy.stats import mannwhitneyu

from narith import Lab
from narith.benchmarks import rate
from narith.experiments import turing
from narith.experiments.turing import RecipeBook
from narith.lab import plots, show_source
from narith.tasks import AssociativeRecall

lab = Lab("23_associative_recall", globals())
size = lab.budget(
    full=dict(seeds=seeds, sequences=sequences, lstm=lstm_sequences, paper=paper_sequences),
    quick=dict(seeds=1, sequences=16000, lstm=3200, paper=0),
)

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
# scaled by 10. Validation is in range and then at 10 items. The LSTM has one seed.

# %%
make = RecipeBook("associative recall", task)
sizes = {"ntm-ff": dict(heads=4, hidden=256), "ntm-lstm": {}}
bias = {"write gate": -3, "write on": 3, "write gamma": 1, "read gate": 1}
tilt = dict(bias=bias, scale={"beta": 10})
count, many = size["sequences"], size["seeds"]
recipes = [
    make.ours("ntm-ff", count * 4 // 3, sizes["ntm-ff"] | tilt, lr=2e-3, seeds=many * 5 // 3),
    make.ours("ntm-lstm", count, tilt, seeds=many),
]
recipes += [make.lstm(size["lstm"], hidden=256, stop_below=0.01)]
if size["paper"]:
    paper = dict(lr=1e-4, seeds=paper_seeds)
    recipes += [
        # Four heads are slow. It does not stop early, as it may generalise better with time.
        make.paper("ntm-ff", -(-size["paper"] // 3), sizes["ntm-ff"], stop_below=0.0, **paper),
        make.paper("ntm-lstm", size["paper"], sizes["ntm-lstm"], **paper),
    ]
runs = lab.train(recipes, prefix="associative recall")

# %% [markdown]
# ### Learning (the paper's Figure 10)
#
# The NTMs find the trick suddenly, after anything from 5,000 episodes to never. Under our recipe it is the
# feed-forward controller that varies most, and under the paper's the LSTM controller. The plain LSTM, given a
# tuned optimiser, does learn the task, but takes ten times as long as the median NTM of our recipe.

# %%
lab.figure("learning_curves", turing.learning_curves(runs))
lab.table("training", turing.training_table(runs, bits=0.5))

# %% [markdown]
# ### Longer lists (Figure 11)
#
# The cost in bits, over 1,000 fresh episodes of each size. A star marks the seed that was best on
# validation. Twenty items take 88 steps, so the 128 rows are enough. The LSTM knows nothing beyond 6 items.
# With our recipe, the LSTM controller is still nearly perfect at 20, in every seed. With the feed-forward one
# it depends on the seed, and some are confidently wrong, which costs more than guessing. With the paper's recipe,
# the median feed-forward seed is close to the paper's plot, which has about 8 bits at 20 items.

# %%
counts = sorted({*test_items, 12, 15, 20})
tests = {"in range": task} | {f"{n} items": AssociativeRecall((n, n)) for n in counts}
cost = {test: {m: lab.test(runs[m], tests[test])["cost"] for m in runs} for test in tests}
lab.table("cost", turing.results_table(runs, cost))

pairs = turing.by_recipe(runs)
fig, (axes,) = plots.panels(1, len(pairs), (4, 3.2), sharey=True)
for ax, (recipe, pair) in zip(axes, pairs.items(), strict=True):
    for m in [*pair, "lstm"]:
        by_count = np.transpose([cost[f"{n} items"][m].mean(1) for n in counts])
        plots.curves(ax, counts, by_count, m.split()[0], band=0.5, marker="o")
    ax.set_yscale("symlog", linthresh=0.1)
    ax.set(title=f"the NTMs' recipe: {recipe}", xlabel="items in the list", xticks=counts)
axes[0].set(ylabel="cost, bits: median and middle half", ylim=(0, None))
plots.legend_below(fig)
lab.figure("generalisation", fig)

# %% [markdown]
# ### How it looks things up (Figure 12)
#
# The write head lays the items down in order. When the query ends, the read head jumps by content into
# the list, and steps through the next item from there. The frames mark the query, the item that matches
# it, the target after that, and the answer.

# %%
x, _ = turing.example(AssociativeRecall((5, 5)))
items, query = x[0, :20].view(5, 4, -1)[:, 1:], x[0, 21:24]
asked = int((items == query).flatten(1).all(1).int().argmax())
first_steps = {"match": 4 * asked + 1, "target": 4 * asked + 5, "query": 21, "answer": 25}

fig = turing.memory_trace(runs["ntm-lstm"], x)
for ax in fig.axes[4:6]:  # the two weightings
    for name, first in first_steps.items():
        ax.axvspan(first - 0.5, first + 2.5, facecolor="none", edgecolor="white", linewidth=0.8)
        ax.text(
            first + 1,
            0.02,
            name,
            color="white",
            size=7,
            rotation=90,
            ha="center",
            va="bottom",
            transform=ax.get_xaxis_transform(),
        )
lab.figure("memory_trace", fig)

# %% [markdown]
# ## Verdicts
#
# Each claim is judged on the median seed. N9 takes only the seeds that learned the task, where its first rule
# took all. Beside N8 is the p-value of Mann and Whitney's rank test, which says how easily chance would part
# the two controllers so far.
#
# The LSTM's failure does not replicate, so N7 fails. N8 holds under the paper's recipe and fails under ours, but
# neither difference is significant, and N9 holds by a thin margin. More seeds could overturn any of these four rows.

# %%
lab.assume(
    seeds=3,
    sequences=96000,
    lstm_sequences=1000000,
    paper_seeds=3,
    paper_sequences=150000,
    most_items=6,
    test_items=...,
)
until = {m: turing.sequences_until(runs[m], 0.5) for m in runs}
learned = {m: np.median(until[m]) for m in runs}
lstm_fails = np.median(cost["in range"]["lstm"].mean(1)) > 0.5


def episodes(models):
    return "episodes to 0.5 bits: " + "; ".join(
        f"{m} {turing.in_words(learned[m], runs[m])}" for m in models
    )


for recipe, pair in turing.by_recipe(runs).items():
    (ff, recurrent), ntm_runs = pair, [runs[m] for m in pair]
    in_time = "; ".join(f"{m} {rate(until[m] <= 100_000)} of {len(until[m])}" for m in pair)
    lab.claim(
        "N7",
        "NTMs learn recall in about 30,000 episodes; LSTM not in a million",
        turing.decided(all(learned[m] <= 100_000 for m in pair) and lstm_fails, ntm_runs),
        ours=f"{episodes([*pair, 'lstm'])}. Seeds that learn by 100,000: {in_time}",
        recipe=recipe,
        published="NTMs about 30,000; LSTM above zero at 1,000,000",
        runs=[*ntm_runs, runs["lstm"]],
    )

    # Beyond the shorter training, no seed can be said to be sooner than another.
    horizon = min(run.examples[-1] for run in ntm_runs)
    p = mannwhitneyu(*(until[m].clip(max=horizon + 1) for m in pair)).pvalue
    neither_learns = min(learned[m] for m in pair) > horizon
    sooner = turing.decided(learned[ff] < learned[recurrent], ntm_runs)
    lab.claim(
        "N8",
        "Feed-forward learns recall sooner than the LSTM controller",
        "inconclusive" if neither_learns else sooner,
        ours=f"{episodes(pair)}; p = {p:.2g}",
        recipe=recipe,
        published="feed-forward is faster",
        runs=ntm_runs,
    )

    learners = np.isfinite(until[ff])
    if learners.any():
        of_all = [cost[f"{n} items"][ff].mean(1) for n in (12, 15)]
        at_12, at_15 = (bits[learners] for bits in of_all)
        lab.claim(
            "N9",
            "Feed-forward is nearly perfect at 12 items, and under 1 bit at 15",
            turing.decided(np.median(at_12) < 0.5 and np.median(at_15) < 1, [runs[ff]]),
            first_rule=np.median(of_all[0]) < 0.5 and np.median(of_all[1]) < 1,
            ours=f"{np.median(at_12):.3g} and {np.median(at_15):.3g} bits. True of "
            f"{rate((at_12 < 0.5) & (at_15 < 1))} of the {learners.sum()} seeds that learned",
            recipe=recipe,
            published="nearly 0, and under 1 bit",
            runs=[runs[ff]],
        )

for claim, models, test, limit, deciding in [
    ("Both NTMs cost under 0.1 bits on recall", list(sizes), "in range", 0.1, np.median),
    ("ntm-lstm costs under 0.5 bits at 20 items", ["ntm-lstm"], "20 items", 0.5, np.median),
    ("ntm-ff costs under 0.5 bits at 20 items, in every seed", ["ntm-ff"], "20 items", 0.5, np.max),
]:
    bits = {m: cost[test][m].mean(1) for m in models}
    under = np.concatenate([bits[m] < limit for m in models])
    lab.claim(
        "O5",
        claim,
        "new" if all(deciding(bits[m]) < limit for m in models) else "fails",
        ours="; ".join(f"{m} {turing.median_and_best(bits[m], runs[m])}" for m in models)
        + f". {under.sum()} of {len(under)} seeds are under",
        recipe="ours",
        published="near 0 in range, and about 7 bits at 20 items (from its plot), with no validation beyond the range",
        runs=[runs[m] for m in models],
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
