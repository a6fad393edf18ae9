# %% [markdown]
# # Power units: four operations at once, and an epidemic
#
# Two experiments of Heim, Pevný and Šmídl (2020). *Run time: a few seconds from stored runs; 9 core-minutes to retrain.*
#
# > **The paper claims** that only its power units extrapolate division and the square root, and that a
# > RealNPU inside a differential equation nearly recovers a fractional SIR model, with exponents of
# > 0.57 and 0.62 where the truth is 0.5.

# %% tags=["parameters"]
budget = "full"  # full | quick: quick trains briefly and judges no claim
retrain = False  # ignore the stored runs
out = "out"  # where figures and tables go, from the project's root
seeds = 20  # 1 to 100: for the four operations
steps = 20000  # 1 to 10000000
sir_seeds = 5  # 1 to 100
sir_steps = 3000  # 1 to 1000000
sir_l1 = [0.1, 1.0]  # 0 to 100

# %%
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import torch
from scipy.integrate import solve_ivp
from torch import nn
from torch.func import functional_call, stack_module_state, vmap
from torchdiffeq import odeint

from narith import NALU, NAU, NMU, NPU, Lab, RealNPU, Recipe, Study, formula, iNALU, solve
from narith.discovery import FlatModel, replay_solve, rounded
from narith.experiments import recovery
from narith.lab import plots
from narith.models import flatten, unflatten
from narith.tasks import Task

lab = Lab("32_power_units", globals())
size = lab.budget(full=dict(seeds=seeds, steps=steps), quick=dict(seeds=3, steps=1000))
sir_size = lab.budget(
    full=dict(steps=sir_steps, evaluations=500, rounds=50, seeds=sir_seeds),
    quick=dict(steps=50, evaluations=3, rounds=3, seeds=1),
)
solve_seeds = lab.budget(full=5, quick=1)

# %% [markdown]
# ## Four operations at once
#
# $$(x, y) \mapsto (x + y,\; xy,\; x / y,\; \sqrt x)$$
#
# Training is on $[0.1, 2]$, and the test on a grid from $-4.1$ to 4, or 0.1 to 4 for the root. The paper
# and its scripts differ in places. We follow the scripts in the rate, 0.005, in putting the power unit
# first, and in using the mean absolute error. Every model gets Adam.


# %%
@dataclass(frozen=True)
class Four(Task):
    def at(self, x):
        a, b = x.T
        return x, np.column_stack([a + b, a * b, a / b, np.sqrt(abs(a))])

    def sample(self, rng, batch, progress=1.0):
        return self.at(rng.uniform(0.1, 2, (batch, 2)))


models = {
    "NPU": lambda: nn.Sequential(NPU(2, 6), NAU(6, 4, clamp=False)),
    "RealNPU": lambda: nn.Sequential(RealNPU(2, 6), NAU(6, 4, clamp=False)),
    "NMU": lambda: nn.Sequential(NMU(2, 6), NAU(6, 4, clamp=False)),
    "NALU": lambda: nn.Sequential(NALU(2, 6), NALU(6, 4)),
    "iNALU": lambda: nn.Sequential(iNALU(2, 6), iNALU(6, 4)),
    "Dense": lambda: nn.Sequential(
        nn.Linear(2, 10), nn.Sigmoid(), nn.Linear(10, 10), nn.Sigmoid(), nn.Linear(10, 4)
    ),
}
adam = dict(batch=100, lr=0.005, checks=20)
runs = lab.train(
    (Recipe(f"four {m}", models[m], Four(), **size, **adam) for m in models), prefix="four"
)
(ours,) = lab.study(
    [recovery.study("four", models["RealNPU"], Four(), solve_seeds, rows=100)]
).values()
fitted = {m: run.models() for m, run in runs.items()} | {
    "solve": recovery.models(ours, models["RealNPU"])
}


def test_errors(model):
    errors = []
    for axis in np.arange(-4.1, 4, 0.2), np.arange(0.1, 4.01, 0.1):
        x, y = Four().at(np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2))
        errors.append(abs(model.double()(torch.tensor(x)).detach().numpy() - y).mean(0))
    return np.append(errors[0][:3], errors[1][3]).round(10)


operations = ["x + y", "x y", "x / y", "sqrt(x)"]
errors = {m: pd.DataFrame(map(test_errors, each), columns=operations) for m, each in fitted.items()}
published = {
    "NPU": (0.2, 0.37, 0.23, 0.031),
    "RealNPU": (0.08, 0.066, 0.085, 0.004),
    "NMU": (0.2, 0.005, 11.399, 0.16),
    "NALU": (2.69, 4.55, 3.33, 0.034),
    "iNALU": (2.18, 3.453, 2.54, 0.049),
    "Dense": (2.103, 3.546, 14.16, 0.084),
}
table = {
    m: {
        op: f"{e[op].median():.2g} ± {(e[op] - e[op].median()).abs().median():.1g}"
        + (f" ({published[m][i]})" if m in published else "")
        for i, op in enumerate(operations)
    }
    for m, e in errors.items()
}
lab.table("four_operations", pd.DataFrame(table).T.rename_axis("model"))

# %% [markdown]
# Each cell is the median over seeds and its median absolute deviation, with the paper's figure in
# brackets. The last row is our recipe on the RealNPU model, from 100 rows, in five seeds.
#
# The ranking replicates. The NPU and the RealNPU are one model here, since positive inputs give $\mathbf W_i = 0$ no
# gradient; in the paper they differ. Even they are a tenth out, where `solve` is exact.
#
# ## The fractional SIR model
#
# $$\dot S = -r + \eta R, \quad \dot I = r - \alpha I, \quad \dot R = \alpha I - \eta R, \qquad r = \beta I^\gamma S^\kappa$$
#
# with $\alpha = 0.05$, $\beta = 0.06$, $\eta = 0.01$ and $\gamma = \kappa = 0.5$. A model sees 40 points of one
# epidemic, and no derivative.


# %%
def sir(t, u):
    S, infected, R = u
    r = 0.06 * np.sqrt(infected * S)
    return [-r + 0.01 * R, r - 0.05 * infected, 0.05 * infected - 0.01 * R]


times = np.linspace(0, 200, 40)


@cache
def epidemic():
    return solve_ivp(sir, (0, 200), [100, 0.01, 0], "DOP853", times, rtol=1e-13, atol=1e-14).y.T


def field(width):
    return nn.Sequential(RealNPU(3, width), NAU(width, 3, clamp=False))


# %% [markdown]
# ### Their recipe
#
# The field is integrated by Euler steps of 1, here with torchdiffeq, and Adam follows the gradient of the
# squared error and an L1 penalty back through all 200 of them. L-BFGS then polishes each model.
# We run one width, 6, where they run five, and two of their four strengths of L1. To train all the models at
# once we stack their weights: `vmap` applies one module to each set of weights in the stack.


# %%
def trajectories(weights):
    """As (models, times, 3), for stacked weights."""
    template, count = field(6), len(weights["1.W"])
    slope = vmap(lambda weights, u: functional_call(template, weights, u))
    start = weights["1.W"].new_tensor(epidemic()[0]).repeat(count, 1)
    at = start.new_tensor(times)
    return odeint(
        lambda t, u: slope(weights, u), start, at, method="euler", options={"step_size": 1}
    ).transpose(0, 1)


def through_the_solver(strengths, steps, seed):
    torch.manual_seed(seed)
    weights = stack_module_state([field(6) for _ in strengths])[0]
    for name in "0.W_r", "1.W":
        weights[name].data *= 0.2
    optimiser = torch.optim.Adam(weights.values(), lr=0.005)
    least, kept = (
        torch.full((len(strengths),), torch.inf),
        torch.zeros(len(strengths), len(flatten(field(6)))),
    )
    for _ in range(steps):
        theta = torch.cat([w.flatten(1) for w in weights.values()], 1)
        mse = (trajectories(weights) - torch.tensor(epidemic()).float()).square().mean((1, 2))
        loss = mse + torch.tensor(strengths) * theta.abs().sum(1)
        better = loss < least
        least[better], kept[better] = loss.detach()[better], theta.detach()[better]
        optimiser.zero_grad()
        loss.sum().backward()
        optimiser.step()
    return {"theta": kept.numpy()}


def polish(theta, strength, evaluations):
    """L-BFGS on one model's loss. It ends at a step that overflows, and keeps the best seen."""
    model, theta = field(6).double(), torch.tensor(theta).double().requires_grad_()
    observed, at = torch.tensor(epidemic()), torch.tensor(times)
    optimiser = torch.optim.LBFGS(
        [theta], max_iter=evaluations, max_eval=evaluations, line_search_fn="strong_wolfe"
    )

    seen = {}

    def loss():
        weights = unflatten(model, theta)
        weights["0.g"] = weights["0.g"].clamp(0, 1)  # a line search needs the true gradient
        path = odeint(
            lambda t, u: functional_call(model, weights, u),
            observed[0],
            at,
            method="euler",
            options={"step_size": 1},
        )
        total = (path - observed).square().mean() + strength * theta.abs().sum()
        if not total.isfinite():
            raise OverflowError
        seen[total.item()] = theta.detach().clone()
        optimiser.zero_grad()
        total.backward()
        return total

    with suppress(OverflowError):
        optimiser.step(loss)
    return {"theta": seen[min(seen)].numpy()}


# %% [markdown]
# ### Our recipe
#
# Each observed point should flow to the next. That gives `solve` 39 rows, and a model that is the field
# inside a few Runge-Kutta steps, written out because torchdiffeq cannot run under `vmap`. One coarse
# step finds the form. Fine steps then remove the error of integration, which `solve` would otherwise
# explain with small extra terms. It uses three hidden units: as many as there are equations.


# %%
class Flow(nn.Module):
    """The change over one interval, with that interval and the population as units."""

    def __init__(self, substeps=1):
        super().__init__()
        self.field, self.substeps = field(3), substeps

    def forward(self, start):
        u = start
        for h in np.diff(np.linspace(0, 1, self.substeps + 1) ** 2):  # an outbreak begins abruptly
            k1 = self.field(u)
            k2 = self.field(u + h / 2 * k1)
            k3 = self.field(u + h / 2 * k2)
            u = u + h / 6 * (k1 + 2 * k2 + 2 * k3 + self.field(u + h * k3))
        return u - start


def solve_flow(rounds, seed):
    torch.manual_seed(seed)
    flow, u = Flow().double(), epidemic() / 100
    solve(flow, u[:-1], np.diff(u, axis=0), rounds, seed)
    flow.substeps = 32
    solve(flow, u[:-1], np.diff(u, axis=0), rounds=1, starts=1)
    return {"theta": FlatModel(flow).theta}


def two_steps():
    """A probe: the stored fits are stale if the units would now take other steps."""
    return through_the_solver([0.1], steps=2, seed=0)["theta"].tolist()


strengths = [l1 for l1 in sir_l1 for _ in range(sir_seeds)]
stack = dict(strengths=strengths, steps=sir_size["steps"], seed=0)
starts = [dict(rounds=sir_size["rounds"], seed=seed) for seed in range(sir_size["seeds"])]
theirs, flows = lab.study([
    Study("sir adam", through_the_solver, [stack], two_steps, seconds=sir_size["steps"] / 10),
    Study("sir solve", solve_flow, starts, replay_solve, seconds=30),
]).values()  # fmt: skip

after_adam = [
    dict(theta=theta.tolist(), strength=strength, evaluations=sir_size["evaluations"])
    for theta, strength in zip(theirs["theta"][0], strengths, strict=True)
]
(polished,) = lab.study([Study("sir lbfgs", polish, after_adam, two_steps, seconds=10)]).values()

# %%
paths, fit = {}, pd.DataFrame({"L1": strengths})
for stage, theta in {"Adam": theirs["theta"][0], "L-BFGS": polished["theta"]}.items():
    paths[stage] = trajectories(unflatten(field(6), torch.tensor(theta).double())).numpy()
    fit[f"MSE after {stage}"] = np.square(paths[stage] - epidemic()).mean((1, 2))
fit["weights over 0.001"] = (abs(polished["theta"]) > 1e-3).sum(1)
lab.table("sir_adam", fit)

flow, points = recovery.models(flows, Flow)[0], [torch.tensor(epidemic()[:1] / 100)]
flow.substeps = 32
for _ in times[1:]:
    points.append(points[-1] + flow(points[-1]).detach())
shown = {
    "their recipe: the best fit": paths["L-BFGS"][fit["MSE after L-BFGS"].idxmin()],
    "solve: the first seed": 100 * torch.cat(points).numpy(),
}

fig, (axes,) = plots.panels(1, 2, (4.2, 2.9), sharey=True)
for ax, (title, path) in zip(axes, shown.items(), strict=True):
    for i, (name, colour) in enumerate(
        zip("SIR", [plots.BLUE, plots.RED, plots.GREEN], strict=True)
    ):
        ax.plot(times, epidemic()[:, i], ".", color=colour, label=f"{name}, observed")
        ax.plot(times, path[:, i], color=colour, linewidth=1)
    ax.set(xlabel="time", title=title)
axes[0].set_ylabel("people")
plots.legend_below(fig)
lab.figure("sir", fig)

# %% [markdown]
# Their recipe's fits are rough in our hands, and L-BFGS does little for them. The paper's best is 0.028, but that
# is the best of 100 runs, most of them wider than ours, and four in five stay above 1. Our ten runs are no
# fair copy of that search, so we judge no claim on them. `solve` gives the equations themselves:

# %%
truth, rows = {(0.5, 0.5, 0), (0, 1, 0), (0, 0, 1)}, []
for flow, seconds in zip(recovery.models(flows, Flow), flows.table.seconds, strict=True):
    exponents, rates = flow.field[0].W_r.numpy(), flow.field[1].W.numpy()
    miss = max(min(abs(exponents - term).max(1)) for term in truth)
    # Back to people and days.
    flow.field[1].W.data *= torch.tensor(100 ** (1 - exponents.sum(1)) / times[1])
    equations = [
        str(rounded(y.n(), 4)) for y in formula(flow.field, ["S", "I", "R"], positive=True)
    ]
    rows.append([*equations, round(miss, 6), np.count_nonzero(rates), seconds])
found = pd.DataFrame(
    rows,
    columns=[
        "dS/dt",
        "dI/dt",
        "dR/dt",
        "largest error of an exponent",
        "terms (truly 6)",
        "seconds",
    ],
)
lab.table("sir_solve", found)

# %% [markdown]
# ## Verdicts

# %%
medians = pd.DataFrame({m: errors[m].median() for m in models})
winners = medians.idxmin(axis=1)[["x / y", "sqrt(x)"]]
lab.assume(seeds=20, steps=20000, sir_seeds=5, sir_steps=3000, sir_l1=[0.1, 1.0])
lab.claim(
    "B4",
    "A power unit extrapolates division and the root best",
    winners.isin(["NPU", "RealNPU"]).all(),
    ours="; ".join(f"{op}: {m} {medians[m][op]:.2g}" for op, m in winners.items()),
    recipe="theirs",
    published="RealNPU 0.085 and 0.004",
    source="Heim et al. 2020",
    runs=runs.values(),
)
exact = (found["largest error of an exponent"] <= 0.01) & (found["terms (truly 6)"] == 6)
lab.claim(
    "O21",
    "solve finds the SIR exponents within 0.01, with no spurious term",
    "new" if exact.mean() > 0.5 else "fails",
    ours=f"{exact.sum()} of {len(exact)} seeds",
    recipe="ours",
    published="0.57 and 0.62 in the best of 100 runs, by gradient descent on whole trajectories",
    runs=[flows],
)
lab.finish()

# %% [markdown]
# ## Exercises
#
# **1.** Why is one trajectory weak evidence for three equations?
#
# <details><summary>Answer</summary>
#
# It is a curve, and says nothing of the field away from that curve. Along it, $R = 100.01 - S - I$, and many
# products of powers agree to three digits. Only noise-free data and a preference for few terms single one out.
#
# </details>
#
# **2.** A power unit never saw a negative number in training. How can it get $x / y$ right for one?
#
# <details><summary>Answer</summary>
#
# Its sign is $\cos(\pi \mathbf W \mathbf k)$, which is right when the exponents are whole and the gates fully open.
# Positive data fix the exponents, and the sign comes free.
#
# </details>
