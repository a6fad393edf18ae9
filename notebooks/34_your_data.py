# %% [markdown]
# # A formula for your own table
#
# *Run time: a few seconds. The search runs afresh each time.*
#
# First Kepler's third law, from nine rows. Then your file: set the parameters below, or run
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
file = ""  # text with commas, semicolons or tabs; beside this notebook, or from the project's root
target = ""  # the column to explain
inputs = []  # the columns to explain it by; by default, all the others that hold numbers

# %%
import numpy as np

from narith import Lab
from narith.discovery import summary, tables
from narith.lab import plots

lab = Lab("34_your_data", globals())


def discover(name, path, target, inputs=()):
    table = tables.choose(tables.read(path, target), target, inputs)
    model = summary.fit(table)
    print(summary.text(table, model))

    y, predicted = table.y.to_numpy(), model.predict(table.X)
    y, predicted = y[:: len(y) // 1000 + 1], predicted[:: len(y) // 1000 + 1]
    wide = y.min() > 0 and y.max() > 100 * y.min()  # then relative errors are the ones to see
    fig, ((fit, residuals, front),) = plots.panels(1, 3, (3.1, 2.8))
    fit.plot([y.min(), y.max()], [y.min(), y.max()], color=plots.GREY, linewidth=1)
    fit.plot(y, predicted, ".")
    fit.set(
        title="fit",
        xscale="log" if wide else "linear",
        yscale="log" if wide else "linear",
        ylabel="formula",
    )
    residuals.axhline(0, color=plots.GREY, linewidth=1)
    residuals.plot(y, 100 * (predicted / y - 1) if wide else predicted - y, ".")
    residuals.set(
        title="residuals", xscale=fit.get_xscale(), ylabel="error, %" if wide else "error"
    )
    for ax in fit, residuals:
        ax.set_xlabel(target, parse_math=False)
    for errors in "train RMSE", "held-out RMSE":
        front.semilogy(
            model.front_["size"],
            np.maximum(model.front_[errors], 1e-16 * abs(y).max() + 1e-300),
            "o-",
            label=errors,
        )
    front.set(title="error against size", xlabel="nodes in the formula")
    front.legend()
    lab.figure(name, fig)
    return model


# %% [markdown]
# ## Kepler's third law
#
# The figures are those of NASA's Planetary Fact Sheet: distance from the Sun in millions of km, mass in
# $10^{24}$ kg, diameter in km, and period in days. We do not say which of them matter.

# %%
kepler = discover("kepler", lab.project.notebooks / "tables/planets.csv", "period")

# %% [markdown]
# The exponent is exactly $3/2$ because the data allow it, and the constant is left as measured because
# they allow nothing simpler. The last panel is the **front**: the best formula of each size, as long as a
# larger one describes the data more briefly. Here there is only the constant to beat.
#
# The same search is a scikit-learn estimator, `narith.EquationRegressor`.

# %%
print(kepler.latex())
print(kepler.front_[["size", "formula"]].to_string(index=False))

# %% [markdown]
# ## Your file
#
# Check three things before you believe a formula: that the verdict says it fits, that the held-out error
# is as small as the training error, and that the residuals show no shape.

# %%
if file:
    mine = discover("mine", lab.file(file), target, [name for name in inputs or [] if name])
else:
    print("No file was given.")

# %%
exponents = [power.exp for power in kepler.sympy().args if power.is_Pow]
lab.assume(file=..., target=..., inputs=...)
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
# **2.** Give it a table of $\sin x$. What does it say?
#
# <details><summary>Answer</summary>
#
# It returns a ratio of polynomials with a small error, and says that no short formula fits, because
# neighbouring rows have like errors. With enough noise to hide that pattern, it cannot tell.
#
# </details>
