# %% [markdown]
# # How often does discovery return the exact law?
#
# *Run time: about 20 seconds from stored runs; 13 core-minutes to retrain, and 29 for Operon.*
#
# `EquationRegressor` searches small stacks of units and reads the formula off the best, as
# `14_discover_parabola` shows step by step. We ask three things of it. How often does it return the
# exact law? When it says that it has found a law, is it right? And do its error bars cover the truth?
#
# The laws are the usual test sets of symbolic regression: all 120 Feynman equations (Udrescu and Tegmark's
# tables), the 14 equations of Strogatz's seven dynamical systems, and the 9 arithmetic Nguyen and R problems.

# %% tags=["parameters"]
budget = "full"  # full | quick: quick trains briefly and judges no claim
retrain = False  # ignore the stored runs
out = "out"  # where figures and tables go, from the project's root
noises = [0.0, 0.01]  # 0 to 1: Gaussian, as a share of the targets' root mean square
rows = 10000  # 10 to 1000000: for each Feynman equation; a Strogatz one has 400, a Nguyen one 20
operon_seconds = 10  # 0 to 10000: for each problem; 0 leaves Operon out
table_rows = [8, 20, 100, 1000]  # 5 to 100000: of the tables that test the verdict
draws = 1  # 1 to 100: of each of those tables

# %%
import json
from importlib.util import find_spec

import numpy as np
import pandas as pd
import sympy
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

from narith import EquationRegressor, Lab, NarithError, Study
from narith.benchmarks import rate
from narith.discovery import LawNetwork, evaluate, replay_search
from narith.lab import plots, show, show_source

lab = Lab("33_discovery_benchmark", globals())
every, feynman_rows, levels, limit, counts, repeats = lab.budget(
    full=(1, rows, noises, operon_seconds, table_rows, draws),
    quick=(24, 500, noises[:1], 0, table_rows[1:2], 1),
)
laws = pd.read_csv(lab.project.notebooks / "tables/laws.csv", index_col="name")
problems = laws[::every]
show(problems.drop_duplicates(["suite", "kind"]).drop(columns="set_aside"))

# %% [markdown]
# ## What is searched
#
# Every candidate is one stack: a power unit, an NAU, a second power unit, and a scale.
#
# $$y = c\, S_0^{\,p_0} S_1^{\,p_1}, \qquad S_j = \sum_k a_{jk} \prod_i z_i^{w_{ki}}, \qquad z = \big(x,\ g_1(S_2),\ g_2(S_3)\big)$$
#
# Up to two **function units** $g$ add to the inputs. Each is $\exp$, $\log$, $\sin$, $\cos$, the bell
# $e^{-S^2}$, or a plain bracket, and its argument is a sum of powers of $x$. A product such as $mgx/kT$ is
# then five exponents, which can be fitted, where a search over trees must stumble on nine nodes.

# %%
show_source(LawNetwork.forward)

# %% [markdown]
# The search begins with one term and adds a part at a time, choosing those that best explain the
# residuals; a wave takes its frequency from their spectrum. It prefers the shortest description of the data.
#
# We designed the search knowing all these laws, and tuned it on other draws of most of them. But of the 53 that
# are Strogatz's or transcendental, we set 16 aside, and saw no result for them until the search was final.

# %% [markdown]
# ## The experiment
#
# Each problem is drawn **once**, and a method gets its rows and nothing else: no names, no units. Ours runs
# with its defaults on one core. A Strogatz system gives four trajectories of 100 points, with exact derivatives.
#
# Operon, a fast genetic programming system, runs on the **arithmetic Feynman and Nguyen laws only**, with arithmetic
# operations only, one core and 10 seconds. To suit that time it uses the first 1,000 rows, and it is told the noise
# level, which its choice of formula needs.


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


def trajectories(problem, law, ranges, flow, starts, noise, seed):
    truth, symbols, _ = parse(law, ranges)
    slope = sympy.lambdify(symbols, [parse(part, ranges)[0] for part in flow])
    exactly = dict(t_span=(0, 10), t_eval=np.arange(100) / 10, rtol=1e-8, atol=1e-10)
    x = np.vstack([solve_ivp(lambda t, z: slope(*z), y0=z, **exactly).y.T for z in starts])
    y, rng = evaluate(truth, symbols, x), np.random.default_rng([seed, *problem.encode()])
    return x, y + noise * np.sqrt(np.mean(y**2)) * rng.normal(size=len(y))


def ours(**case):
    x, y = trajectories(**case) if "flow" in case else sample(**case)
    model = EquationRegressor(random_state=case["seed"]).fit(x, y)
    return {"formula": str(model.sympy()), "verdict": model.kind_}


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


STARTS = {
    "bacres": [(9.02, 12.8), (3.49, 13.07), (5.81, 9.94), (5.8, 9.79)],
    "barmag": [(4.26, 4.76), (4.67, 2.46), (4.12, 1.08), (4.44, 0.2)],
    "glider": [(5.6, 1.86), (2.47, 0.87), (5.36, -1.32), (4.51, 0.35)],
    "lv": [(1, 3), (4, 1), (8, 2), (3, 3)],
    "predprey": [(4.86, 11.51), (6.58, 11.43), (5.75, 8.78), (5.8, 11.65)],
    "shearflow": [(-1.4, -1.43), (-2.53, 1.02), (1.22, -0.57), (2.83, -1.46)],
    "vdp": [(0.36, 0.22), (0.68, 0.74), (0.01, 0.36), (0.24, 0.93)],
}


def case_of(p, noise):
    case = dict(problem=p.Index, law=p.law, ranges=p.ranges, noise=noise, seed=0)
    if p.suite != "Strogatz":
        return case | dict(count=feynman_rows if p.suite == "Feynman" else 20)
    system = p.Index.split()[0]
    return case | dict(flow=[laws.law[f"{system} {i}"] for i in (1, 2)], starts=STARTS[system])


studies = []
for level in levels:
    tried = problems if level <= 0.01 else problems[problems.suite == "Feynman"]
    cases = [case_of(p, level) for p in tried.itertuples()]
    studies.append(Study(f"discovery narith {level}", ours, cases, replay_search, seconds=2))
if limit and (find_spec("pyoperon") or not retrain):
    arithmetic = problems[(problems.suite != "Strogatz") & (problems.kind != "transcendental")]
    timed = [case_of(p, n) | dict(limit=limit) for n in levels[:2] for p in arithmetic.itertuples()]
    studies.append(Study("discovery Operon", operon, timed, list, seconds=limit))
runs = lab.study(studies, prefix="discovery")

# %% [markdown]
# ## What counts as recovered
#
# **SRBench's criterion** rounds constants to three decimals, and accepts a formula whose ratio to the
# law, or difference from it, is a constant. The **strict** one also wants that ratio within 0.1% of 1.
# SRBench asks sympy to simplify, which can hang. We test constancy numerically, to one part in 100,000,
# on ranges three times as wide as the data's, where an approximation gives itself away. A good series can pass even that,
# so a formula of ours must also have at most two fitted constants.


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
results = pd.concat(run.table.assign(method=name.split()[0]) for name, run in runs.items())
results = results.join(problems[["suite", "kind", "set_aside"]], on="problem")
results[["recovered", "strictly"]] = [
    judge(r.formula, r.law, r.ranges) for r in results.itertuples()
]
fitted_constants = results.formula.map(lambda text: len(sympy.sympify(text).atoms(sympy.Float)))
results.loc[(results.method == "narith") & (fitted_constants > 2), ["recovered", "strictly"]] = (
    False
)

feynman, special = results.suite == "Feynman", results.kind == "transcendental"
subsets = {
    "Feynman, all": results[feynman & (results.method == "narith")],
    "Feynman, arithmetic": results[feynman & ~special],
    "Feynman, transcendental": results[feynman & special],
    "Strogatz": results[results.suite == "Strogatz"],
    "Nguyen": results[results.suite == "Nguyen"],
    "set aside": results[(results.set_aside == 1) & (results.noise <= 0.01)],
}
table = pd.concat(
    {
        name: part.groupby(["noise", "method"]).agg(
            **{
                "of": ("recovered", "size"),
                "recovered": ("recovered", "sum"),
                "strictly": ("strictly", "sum"),
                "rate (95% interval)": ("recovered", rate),
                "median seconds": ("seconds", "median"),
                "most seconds": ("seconds", "max"),
            }
        )
        for name, part in subsets.items()
        if len(part)
    },
    names=["problems"],
)
lab.table("recovery", table)

# %% [markdown]
# The laws that we set aside are recovered less often than the rest, so expect the lower rate on new ones.
#
# We ran neither PySR nor Operon on the transcendental laws. In the results that ParFam's authors publish (ICLR 2025),
# PySR recovers 61% of the Feynman laws without noise and 54% with 1%, and 37% and 24% of the transcendental ones. That is
# another protocol, which can matter more than the method: Operon has 70% of the arithmetic laws here, and 23% in SRBench.
# And ours is a specialist, whose form was made for laws like these, where they search all formulas.

# %%
mine = results[results.method == "narith"]
fig, (axes,) = plots.panels(1, 2, (4.2, 2.7), sharey=True)
for ax, name in zip(axes, ["Feynman, arithmetic", "Feynman, transcendental"], strict=True):
    for noise, part in subsets[name].query("method == 'narith'").groupby("noise"):
        times = [0.01, *sorted(part.seconds[part.recovered]), mine.seconds.max()]
        shares = 100 * np.minimum(range(len(times)), len(times) - 2) / len(part)
        ax.step(times, shares, where="post", label=f"{noise:.0%} noise")
    ax.set(title=name, xscale="log", xlabel="CPU seconds until the search ends", ylim=(0, 100))
axes[0].set_ylabel("% recovered")
plots.legend_below(fig)
lab.figure("recovery_by_time", fig)

# %% [markdown]
# ### What we miss
#
# These are the laws missed without noise. Three need an inverse sine or cosine, and some need over two
# function units or one inside another. The rest are within the stack's reach, but the search does not get there.
# None of them is called found.

# %%
missed = mine[~mine.recovered & (mine.noise == 0)]
lab.table("missed", missed.set_index("problem")[["law", "verdict"]])

# %% [markdown]
# ## Can the verdict be believed?
#
# `found_` should be true only if the data single out the formula. We test that on laws with measured-looking
# constants, on four that the search cannot express, and on pure noise. The laws carry 2% noise. The
# verdict's thresholds were set on other draws of all but the bell and the resonance.

# %%
TABLES = {
    "decay": ("4.37*exp(-0.613*x)", "x 0 5"),
    "power": ("2.71*x**1.37", "x 0.5 9"),
    "line": ("1.83 + 0.457*x", "x 0 10"),
    "saturation": ("7.43*x/(1.62 + x)", "x 0.2 12"),
    "inverse square": ("5.81*x/z**2", "x 1 5; z 1 4"),
    "logarithm": ("2.34*log(1.71*x)", "x 0.3 20"),
    "wave": ("1.43*sin(2.27*x)", "x 0 5"),
    "charging": ("5.27*(1 - exp(-0.83*x))", "x 0 6"),
    "logistic": ("9.3/(1 + 23.4*exp(-1.27*x))", "x 0 7"),
    "throw": ("4.13*x - 0.87*x**2", "x 0 4"),
    "pendulum": ("2.17*sqrt(x/z)", "x 0.2 3; z 1 9"),
    "two effects": ("1.37*x**2 + 3.41*z", "x 0 3; z 1 5"),
    "bell": ("3.62*exp(-0.43*(x - 4.3)**2)", "x 0 9"),
    "resonance": ("6.7/(1 + 2.9*x**2)", "x -3 3"),
    "outside: arctangent": ("2.3*atan(1.4*x)", "x 0 6"),
    "outside: hinge": ("0.7 + 1.9*Max(0, x - 2.1)", "x 0 5"),
    "outside: Gompertz": ("6.1*exp(-4.3*exp(-0.9*x))", "x 0 7"),
    "outside: self power": ("x**x", "x 0.1 2.5"),
    "noise: one input": ("0", "x 1 5"),
    "noise: three inputs": ("0", "x 1 5; z 1 5; w 1 5"),
}


def judged(problem, law, ranges, count, seed):
    x, y = sample(f"{problem} {count}", law, ranges, count, 0.02, seed)
    if law == "0":
        y = np.random.default_rng([seed, count, len(ranges)]).normal(size=count)
    model = EquationRegressor(random_state=seed).fit(x, y)
    fitted = model.constants_[~model.constants_.rounded.astype(bool)]
    intervals = json.dumps(fitted[["measured", "low", "high"]].to_numpy().tolist())
    return {"formula": str(model.sympy()), "verdict": model.kind_, "intervals": intervals}


table_cases = [
    dict(problem=name, law=law, ranges=ranges, count=count, seed=seed)
    for seed in range(repeats)
    for count in counts
    for name, (law, ranges) in list(TABLES.items())[:: min(every, 6)]
]
(trial,) = lab.study(
    [Study("discovery verdicts", judged, table_cases, replay_search, seconds=2)]
).values()

# %% [markdown]
# A formula is **right** if it has the law's form: with its coefficients and fractional exponents fitted
# again to noiseless data it matches them to eight digits, and none of its terms vanishes.


# %%
def loosened(y, constants):
    """The formula with a symbol for each coefficient and fractional exponent."""

    def slot(value):
        constants[symbol := sympy.Dummy()] = float(value)
        return symbol

    def factor(f):
        if f.is_Add:
            return loosened(f, constants)
        if f.is_Pow:
            return factor(f.base) ** (f.exp if f.exp.is_Integer else slot(f.exp))
        return f.func(loosened(f.args[0], constants)) if f.args else f

    terms = (t.as_independent(*y.free_symbols, as_Add=False) for t in sympy.Add.make_args(y))
    return sum(slot(c) * sympy.prod(map(factor, sympy.Mul.make_args(rest))) for c, rest in terms)


def true_values(template, constants, law, ranges):
    """The constants with which the template is the law, or None if there are none."""
    truth, symbols, (low, high) = parse(law, ranges)
    x = np.random.default_rng(0).uniform(low, high, (100, len(low)))
    y, start = evaluate(truth, symbols, x), np.array([*constants.values()])
    f = sympy.lambdify([symbols, [*constants]], template)
    with np.errstate(all="ignore"):
        fit = least_squares(
            lambda change: np.nan_to_num(f(x.T, change * start) - y).clip(-1e9, 1e9),
            np.ones(len(start)),
            max_nfev=30,
            **dict.fromkeys(["xtol", "ftol", "gtol"], 1e-14),
        )
    exact = abs(fit.fun).max() < 1e-8 * abs(y).max() and abs(fit.x).min() > 1e-3
    return fit.x * start if exact else None


def is_right(row):
    y, constants = sympy.sympify(row.formula), {}
    if not y.free_symbols or ":" in row.problem:
        return False
    return true_values(loosened(y, constants), constants, row.law, row.ranges) is not None


trials = trial.table.assign(right=[is_right(row) for row in trial.table.itertuples()])
trials["source"] = trials.problem.str.extract("(outside|noise):")[0].fillna("in the family")
outcomes = pd.crosstab(
    [trials.source, trials["count"].rename("rows")],
    [trials.right.map({True: "right", False: "wrong"}).rename("formula"), trials.verdict],
)
outcomes.columns = [f"{formula}: {verdict}" for formula, verdict in outcomes.columns]
lab.table("verdicts", outcomes)

called_found = trials[trials.verdict == "found"]
lab.table(
    "found_and_wrong",
    called_found[~called_found.right].set_index("problem")[["count", "law", "formula"]],
)

# %% [markdown]
# **The verdict misses both of our targets.** Noise is never called a law, and on 1,000 rows every law in the family
# is found. But about one in seven of the formulas called found is a mimic. Each fits within the noise, and the true law
# was either never tried or cannot be written, so no rival gave it away. On 8 or 20 rows the verdict also often lists
# rivals beside a formula that is right. The benchmark above tells the same story: without noise, "found" was always right.

# %%
lab.table(
    "benchmark_verdicts",
    mine.assign(found=mine.verdict == "found", wrong=(mine.verdict == "found") & ~mine.recovered)
    .groupby("noise")
    .agg(
        **{
            "problems": ("found", "size"),
            "called found": ("found", "sum"),
            "of those, not recovered": ("wrong", "sum"),
        }
    ),
)

# %% [markdown]
# ### Error bars
#
# Each fitted constant of a right formula has a 95% interval, which should hold its true value. A formula in which
# another constant was rounded to the wrong number has no true values, and is counted apart.


# %%
def covered(row):
    y = sympy.sympify(row.formula)
    floats = sorted(y.atoms(sympy.Float))
    constants = {sympy.Dummy(): float(f) for f in floats}
    template = y.xreplace(dict(zip(floats, constants, strict=True)))
    truths = true_values(template, constants, row.law, row.ranges) if floats else None
    if truths is None:
        return []
    printed = np.array(floats, float)
    return [
        low <= truths[abs(printed - measured).argmin()] <= high
        for measured, low, high in json.loads(row.intervals)
    ]


checks = [covered(row) for row in trials[trials.right].itertuples()]
hits = np.concatenate([[], *checks]).astype(bool)
print(f"{hits.sum()} of {len(hits)} intervals hold the truth: {rate(hits)}.")
print(
    f"{checks.count([])} of {len(checks)} right formulas have a constant that was wrongly rounded."
)

# %% [markdown]
# ## Verdicts
#
# The targets were set before the runs. None is a win over a published rate, as those have other protocols.

# %%
lab.assume(noises=..., rows=10000, operon_seconds=..., table_rows=[8, 20, 100, 1000], draws=1)
targets = {
    ("Feynman, all", 0): (0.85, "PySR 61%"),
    ("Feynman, all", 0.01): (0.75, "PySR 54%"),
    ("Feynman, all", 0.1): (0.55, "about 36%"),
    ("Feynman, arithmetic", 0): (0.87, "PySR 72.8%"),
    ("Feynman, arithmetic", 0.01): (0.75, "PySR 68.5%"),
    ("Feynman, transcendental", 0): (0.7, "AI Feynman 43%"),
    ("Feynman, transcendental", 0.01): (0.55, "PySR 24%"),
    ("Strogatz", 0): (0.92, "PySR 86%"),
    ("Strogatz", 0.01): (0.71, "ParFam 50%"),
    ("Nguyen", 0): (1, "not found for this subset"),
}
for (name, noise), (share, published) in targets.items():
    part = subsets[name].query("method == 'narith' and noise == @noise")
    if len(part):
        lab.claim(
            "O12",
            f"At least {share:.0%} of the laws are recovered at {noise:.0%} noise: {name}",
            "new" if part.recovered.mean() >= share else "fails",
            ours=f"{part.recovered.sum()} of {len(part)}, in one draw; strictly, {part.strictly.sum()}",
            recipe="ours",
            published=published,
            runs=[runs[f"narith {float(noise)}"]],
        )

wrong, trusted = ~called_found.right, trials[trials.right].verdict == "found"
for claim, met, shares in [
    ("At most 3% of the formulas called found are wrong", wrong.mean() <= 0.03, wrong),
    ("At least 85% of the right formulas are called found", trusted.mean() >= 0.85, trusted),
    ("A 95% interval holds the truth 90% to 99% of the time", 0.9 <= hits.mean() <= 0.99, hits),
]:
    lab.claim(
        "O12",
        claim,
        "new" if met else "fails",
        ours=f"{shares.sum()} of {len(shares)}: {rate(shares)}",
        recipe="ours",
        published="not attempted",
        runs=[trial],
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
