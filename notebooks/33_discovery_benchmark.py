# %% [markdown]
# # How often does discovery return the exact law?
#
# *Run time: about 15 seconds from stored runs; 36 core-minutes to retrain.*
#
# `EquationRegressor` searches small stacks of units and reads the formula off the best. Here it meets
# the two usual test sets of symbolic regression, beside Operon, a fast genetic programming system.
#
# Our units can only add, multiply and raise to powers. Of the 120 Feynman equations (Udrescu and
# Tegmark's tables), **39 need a sine, an exponential or a logarithm. They are out of our reach and
# are not counted**, so these rates cannot be set beside rates for the whole set. That leaves 81, and
# 9 of the Nguyen and R problems.

# %% tags=["parameters"]
budget = "full"  # full | quick: quick trains briefly and judges no claim
retrain = False  # ignore the stored runs
out = "out"  # where figures and tables go, from the project's root
noises = [0.0, 0.01]  # 0 to 1: Gaussian, as a share of the targets' root mean square
rows = 10000  # 10 to 1000000: for each Feynman equation; a Nguyen problem has 20
operon_seconds = 10  # 0 to 10000: for each problem; 0 leaves Operon out

# %%
from importlib.util import find_spec

import numpy as np
import pandas as pd
import sympy

from narith import EquationRegressor, Lab, NarithError, Study
from narith.benchmarks import rate
from narith.discovery import evaluate, laws, replay_search
from narith.lab import plots, show, show_source

lab = Lab("33_discovery_benchmark", globals())
problems = pd.read_csv(lab.project.notebooks / "tables/laws.csv")[:: lab.budget(1, 15)]
show(problems.drop_duplicates(["suite", "kind"]))

# %% [markdown]
# ## What is searched
#
# Every candidate is one stack: a power unit, an NAU, a second power unit, and a scale.
#
# $$y = c\, S_0^{\,p_0} S_1^{\,p_1}, \qquad S_j = \sum_k a_{jk} \prod_i x_i^{w_{ki}}$$
#
# The search begins with one term and adds one at a time, choosing those that best explain what is
# left. It fits and snaps each candidate as `14_discover_parabola` describes, and prefers the shortest
# description of the data. An input that changes sign gets only whole powers. We developed the search
# while looking at these same problems, so expect a little less on others.

# %%
show_source(laws.stack)

# %% [markdown]
# ## The experiment
#
# Both methods get the same rows, drawn once for each problem, and nothing else: no names, no units.
# Ours runs with its defaults. Operon gets the same operations and one core. To suit its short time it
# uses the first 1,000 rows, and it is told the noise level, which its choice of formula needs.


# %%
def parse(law, ranges):
    """The law in the symbols x0, x1, ..., and each input's lowest and highest value."""
    names, *limits = zip(*(part.split() for part in ranges.split(";")), strict=True)
    x = sympy.symbols(f"x:{len(names)}")
    return sympy.sympify(law, dict(zip(names, x, strict=True))), x, np.array(limits, float)


def sample(problem, law, ranges, count, noise, seed):
    truth, symbols, (low, high) = parse(law, ranges)
    rng = np.random.default_rng([seed, *problem.encode()])
    evenly = problem.startswith("R")
    x = np.linspace(low, high, count) if evenly else rng.uniform(low, high, (count, len(low)))
    y = evaluate(truth, symbols, x)
    return x, y + noise * np.sqrt(np.mean(y**2)) * rng.normal(size=count)


def ours(**case):
    return {
        "formula": str(EquationRegressor(random_state=case["seed"]).fit(*sample(**case)).sympy())
    }


def operon(limit, **case):
    if not find_spec("pyoperon"):
        raise NarithError("Operon is optional: pip install pyoperon, or set operon_seconds to 0.")
    from pyoperon.sklearn import SymbolicRegressor

    x, y = sample(**case)
    model = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,sqrt,square,constant,variable",
        objectives=["r2", "length"],
        max_length=30,
        optimizer_iterations=5,
        max_evaluations=10**9,
        generations=10**6,
        max_time=limit,
        n_threads=1,
        uncertainty=[max(case["noise"], 1e-5) * np.sqrt(np.mean(y**2))],
        random_state=case["seed"],
    ).fit(x[:1000], y[:1000])
    names = [f"x{i}" for i in range(x.shape[1])]
    return {"formula": model.get_model_string(model.model_, 8, names).replace("^", "**")}


cases = [
    dict(problem=p.name, law=p.law, ranges=p.ranges, noise=noise, seed=0)
    | dict(count=lab.budget(rows, 500) if p.suite == "Feynman" else 20)
    for noise in noises[: lab.budget(None, 1)]
    for p in problems.itertuples()
]
studies = [Study("discovery narith", ours, cases, replay_search, seconds=3)]
if lab.budget(operon_seconds, 0) and (find_spec("pyoperon") or not retrain):
    timed = [case | dict(limit=operon_seconds) for case in cases]
    studies += [Study("discovery Operon", operon, timed, list, seconds=operon_seconds)]
runs = lab.study(studies, prefix="discovery")

# %% [markdown]
# ## What counts as recovered
#
# **SRBench's criterion** rounds constants to three decimals, and accepts a formula whose ratio to the
# law, or difference from it, is a constant. The **strict** one also wants that ratio within 0.1% of 1.
# SRBench asks sympy to simplify, which can hang. We test constancy numerically, to one part in 100,000,
# on ranges three times as wide as the data's, where an approximation gives itself away.


# %%
def judge(formula, law, ranges):
    truth, symbols, (low, high) = parse(law, ranges)
    x = np.random.default_rng(0).uniform(low, low + 3 * (high - low), (300, len(low)))
    x = x[np.isfinite(evaluate(truth, symbols, x))]
    y, found = evaluate(truth, symbols, x), sympy.sympify(formula)
    rounded = {f: round(f, 3) if abs(f) >= 1e-4 else sympy.S.Zero for f in found.atoms(sympy.Float)}
    loose = strict = False
    for form in filter(
        lambda form: not form.has(sympy.zoo, sympy.nan), {found, found.xreplace(rounded)}
    ):
        with np.errstate(all="ignore"):
            f = np.real(evaluate(form, symbols, x))
            factor, offset = np.median(f / y), np.median(f - y)
            scaled = factor != 0 and np.quantile(abs(f / y / factor - 1), 0.9) < 1e-5
            shifted = np.quantile(abs((f - offset) / y - 1), 0.9) < 1e-5
        loose, strict = loose or scaled or shifted, strict or (scaled and abs(factor - 1) < 1e-3)
    return loose, strict


example = dict(law="m*v**2/2", ranges="m 1 5; v 1 5")
for guess in ["x0*x1**2/2", "0.51*x0*x1**2", "0.5*x0*x1**2.01"]:
    print(f"{guess:16}", [bool(verdict) for verdict in judge(guess, **example)])

# %%
results = pd.concat(run.table.assign(method=method) for method, run in runs.items())
results = results.merge(problems[["name", "suite", "kind"]], left_on="problem", right_on="name")
results[["recovered", "strictly"]] = [
    judge(r.formula, r.law, r.ranges) for r in results.itertuples()
]

groups = results.groupby(["suite", "noise", "method"], sort=False)
table = groups.agg(
    **{
        "problems": ("recovered", "size"),
        "SRBench's criterion (95% interval)": ("recovered", rate),
        "strict": ("strictly", rate),
        "median seconds": ("seconds", "median"),
        "most seconds": ("seconds", "max"),
    }
)
lab.table("recovery", table.sort_index(level=[0, 1], sort_remaining=False))

# %% [markdown]
# PySR needs Julia, so we quote it. From the results that ParFam's authors publish (ICLR 2025), where
# it had 80 minutes a problem, it recovers 72.8% of these 81 without noise and 68.5% with 1%.
#
# We lead both, but ours is a specialist: its form was made for laws like these, where they search all formulas.
# With noise, twenty points are too few for most of the Nguyen problems.

# %%
feynman = results[results.suite == "Feynman"]
fig, (axes,) = plots.panels(1, feynman.noise.nunique(), (4.2, 2.7), sharey=True)
for ax, (noise, part) in zip(axes, feynman.groupby("noise"), strict=True):
    shares = 100 * part.groupby(["kind", "method"], sort=False).recovered.mean().unstack()
    shares.index = [f"{kind}\n({(part.kind == kind).sum() // len(runs)})" for kind in shares.index]
    shares.plot.bar(
        ax=ax, rot=0, legend=False, color={"narith": plots.BLUE, "Operon": plots.ORANGE}
    )
    ax.set(title=f"{noise:.0%} noise", ylabel="% recovered")
plots.legend_below(fig)
lab.figure("recovery_by_kind", fig)

# %% [markdown]
# ### What we miss
#
# Without noise, three are among the longest laws in the set, and for I.34.14 the search settles on an
# approximation. With noise, a small term or a constant is lost.

# %%
missed = feynman[(feynman.method == "narith") & ~feynman.recovered]
lab.table(
    "missed",
    missed.groupby(["problem", "law"], sort=False)
    .noise.agg(lambda n: ", ".join(f"{v:.0%}" for v in n))
    .to_frame("missed at noise"),
)

# %% [markdown]
# ## Verdicts

# %%
mine = results[results.method == "narith"]
targets = {("Feynman", 0): (0.87, "PySR 72.8%"), ("Feynman", 0.01): (0.75, "PySR 68.5%")}
targets["Nguyen", 0] = (1, "not found for this subset")
lab.assume(noises=..., rows=10000, operon_seconds=...)
for (suite, noise), part in mine.groupby(["suite", "noise"]):
    if (suite, noise) in targets:
        share, published = targets[suite, noise]
        lab.claim(
            "O12",
            f"At least {share:.0%} of the arithmetic {suite} laws are recovered at {noise:.0%} noise",
            ("beaten" if suite == "Feynman" else "new")
            if part.recovered.mean() >= share
            else "fails",
            ours=f"{part.recovered.sum()} of {len(part)}; strictly, {part.strictly.sum()}",
            recipe="ours",
            published=published,
        )
lab.finish()

# %% [markdown]
# ## Exercises
#
# **1.** Write the relativistic sum of velocities, $(u + v) / (1 + uv/c^2)$, in the form above.
#
# <details><summary>Answer</summary>
#
# $S_0 = u + v$ with $p_0 = 1$, and $S_1 = 1 + u v c^{-2}$ with $p_1 = -1$: four terms, one of them constant.
#
# </details>
#
# **2.** Why does noise cost us roots and ratios, and hardly any power laws?
#
# <details><summary>Answer</summary>
#
# For small $u$, $(1 + u)^p \approx 1 + pu$, so the power $p$ shows only in the second-order term. Where
# that term is smaller than the noise, several formulas fit equally well, and only a preference for
# simple numbers can choose among them. A power law's exponents show at first order.
#
# </details>
