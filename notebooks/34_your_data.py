# %% [markdown]
# # A formula for your own table
#
# *Run time: a few seconds. The search runs afresh each time.*
#
# First Kepler's third law, from nine rows, and the vapour pressure of mercury. Then your file: set the parameters below, or run
#
# ```sh
# papermill notebooks/34_your_data.ipynb mine.ipynb -p file /path/to/mine.csv -p target "period (s)"
# ```
#
# For the formula alone, `narith discover mine.csv --target "period (s)"` is quicker.

# %% tags=["parameters"]
budget = "full"  # full | quick: quick trains briefly and judges no claim
retrain = False  # ignore the stored runs
out = "out"  # where figures and tables go, from the project's root
file = ""  # text with commas, semicolons, tabs or spaces; beside this notebook, or from the project's root
target = ""  # the column to explain
inputs = []  # the columns to explain it by; by default, all the others that hold numbers
sigma = ""  # the column that holds the target's standard errors, if there is one
seed = 0  # 0 to 1000000: of the search

# %%
from narith import Lab
from narith.discovery import draw, fit_table, read_table, report

lab = Lab("34_your_data", globals())


def discover(name, table, seed=0):
    model = fit_table(table, seed)
    print(report(table, model))
    lab.figure(name, draw(table, model))
    return model


# %% [markdown]
# ## Kepler's third law
#
# The figures are those of NASA's Planetary Fact Sheet: distance from the Sun in millions of km, mass in
# $10^{24}$ kg, diameter in km, and period in days. We do not say which of them matter.

# %%
kepler = discover("kepler", read_table(lab.project.notebooks / "tables/planets.csv", "period"))

# %% [markdown]
# The exponent is rounded to $3/2$ because the data allow it, and the report shows what was measured. The constant is
# left as measured, with its standard error, because they allow nothing simpler.
#
# The same search is a scikit-learn estimator, `narith.EquationRegressor`.

# %%
print(kepler.latex())

# %% [markdown]
# ## The vapour pressure of mercury
#
# These are 19 pressures in mm of mercury, at temperatures in kelvin, from the CRC Handbook of Chemistry and Physics (1973)
# as R's `pressure` data set gives them. The Clausius-Clapeyron equation predicts $p = A\,e^{-L/RT}$, if
# the latent heat $L$ is constant.

# %%
mercury = discover("mercury", read_table(lab.project.notebooks / "tables/mercury.csv", "p"))

# %% [markdown]
# The search finds the exponential, and the data are precise enough to show that $L$ is not quite constant: the
# argument is near $1/T$, with a correction. They cannot tell which correction, so the verdict lists a rival and does not
# claim a law. The two agree to 2% even at 993 K, so either will do for prediction.
#
# ## Your file
#
# The second line of the report is one of four verdicts. `33_discovery_benchmark` measures how far to trust them.
#
# | verdict | what to do |
# |---|---|
# | Found | Check that the formula makes physical sense: it is only the best of those that were tried |
# | Several laws fit alike | Measure where the rivals part |
# | Only an approximation | Use it inside the range that is given, and not beyond |
# | No law | Look for a missing input, or for less noise |

# %%
if file:
    table = read_table(lab.file(file), target, [name for name in inputs or [] if name], sigma)
    mine = discover("mine", table, seed)
else:
    print("No file was given.")

# %%
exponents = [power.exp for power in kepler.sympy().args if power.is_Pow]
lab.assume(file=..., target=..., inputs=..., sigma=..., seed=...)
lab.claim(
    "O13",
    "Kepler's exponent is found exactly from nine planets",
    "new"
    if list(map(str, exponents)) == ["3/2"] and len(kepler.sympy().free_symbols) == 1
    else "fails",
    ours=str(kepler.sympy()),
    recipe="ours",
    published="not attempted",
)
lab.finish()

# %% [markdown]
# ## Exercises
#
# **1.** What would the constant be with distances in units of the Earth's, and periods in years?
#
# <details><summary>Answer</summary>
#
# Very nearly 1: $365.25 / 149.6^{3/2} = 0.1996$. A constant depends on the units, and an exponent does not.
#
# </details>
#
# **2.** Keep only the six hottest rows of the mercury table, and run it as your file. What does it say?
#
# <details><summary>Answer</summary>
#
# It finds $p = A\,e^{-7159/T}$, with no correction. Over 100 K the latent heat hardly changes, so the simpler
# law is enough. Times $R$, that is 59.5 kJ/mol.
#
# </details>
