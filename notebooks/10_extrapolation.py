# %% [markdown]
# # Why neural networks fail outside their data
#
# Thesis chapter 1 and sections 2.1 and 2.2. *Run time: a few seconds, with stored runs or without.*
#
# > **The thesis claims** that a dense network fits $x^2$ well where it was trained and fails
# > beyond that range. That failure is the reason for everything that follows.
#
# On the way to testing it we build the basics: a neuron, backpropagation, stochastic gradient
# descent and L1 regularisation.

# %% tags=["parameters"]
budget = "full"  # full | quick: quick trains briefly and judges no claim
retrain = False  # ignore the stored runs
out = "out"  # where figures and tables go, from the project's root
seeds = 25  # 1 to 1000
steps = 80000  # 1 to 10000000
hidden = 24  # 1 to 1000: hidden units in the dense network
test_limit = 3.0  # 1.6 to 100: test out to here, which never retrains

# %%
import numpy as np
import torch
from torch import nn

from narith import Lab, Recipe
from narith.experiments import fits
from narith.lab import plots, show_source
from narith.tasks import Function, Task

lab = Lab("10_extrapolation", globals())
size = lab.budget(full=dict(seeds=seeds, steps=steps), quick=dict(seeds=5, steps=6000))

# %% [markdown]
# ## One neuron is not enough
#
# A **perceptron** answers 1 when $\mathbf w \cdot \mathbf x + b > 0$. It learns by adding each
# misclassified example to its weights, or subtracting it. That finds a separating line if there is
# one. For XOR there is none.

# %%
corners = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
gates = {"AND": [0, 0, 0, 1], "OR": [0, 1, 1, 1], "XOR": [0, 1, 1, 0]}


def perceptron(targets, epochs=100):
    w, b = np.zeros(2), 0
    for _ in range(epochs):
        for x, y in zip(corners, targets, strict=True):
            error = y - (w @ x + b > 0)
            w, b = w + error * x, b + error
    return corners @ w + b > 0


for name, targets in gates.items():
    print(f"{name}: {(perceptron(targets) == targets).sum()} of 4 right")

# %% [markdown]
# ## Layers
#
# The remedy is a **hidden layer**. Each layer takes the one before through weights, a bias and an
# activation (equations 2.1 and 2.2):
#
# $$\mathbf a_n = \sigma(\mathbf W_n \mathbf a_{n-1} + \mathbf b_n), \qquad \sigma(z) = \frac{1}{1 + e^{-z}}$$
#
# These are our versions of Figures 2.1 and 2.2. Note the sigmoid's flat ends.

# %%
fig, ((left, right),) = plots.panels(1, 2, (3.8, 2.5))
layers = [
    {"$x_1$": (0, 0.5), "$x_2$": (0, 1.5)},
    {f"$a_{i + 1}$": (1.5, i) for i in range(3)},
    {"$y$": (3, 1)},
]
arrows = [(a, b) for n in (0, 1) for a in layers[n] for b in layers[n + 1]]
plots.diagram(left, layers[0] | layers[1] | layers[2], arrows)
for n in (1, 2):
    left.text(1.5 * n - 0.75, 2.15, f"$W_{n}, b_{n}$", ha="center")
left.set_title("A network of three layers")

z = np.linspace(-8, 8, 81)
right.plot(z, 1 / (1 + np.exp(-z)), label="sigmoid")
right.set(title="The sigmoid", xlabel="z", ylabel=r"$\sigma(z)$")
lab.figure("network_and_sigmoid", fig)

# %% [markdown]
# ## Backpropagation by hand
#
# To learn, we need the gradient of the loss $L = \frac1N \sum (\hat y - y)^2$. The chain rule
# gives it a layer at a time, from the output backwards. Write $\delta_n$ for the gradient with
# respect to layer $n$'s input to its activation. With a linear last layer,
#
# $$\delta_2 = \tfrac2N (\hat y - y), \quad
# \delta_1 = (\mathbf W_2^\top \delta_2) \odot \mathbf a_1 \odot (1 - \mathbf a_1), \quad
# \frac{\partial L}{\partial \mathbf W_n} = \delta_n \mathbf a_{n-1}^\top, \quad
# \frac{\partial L}{\partial \mathbf b_n} = \delta_n .$$
#
# The thesis's equations 2.8 to 2.13 have slips in their signs and indices, and its loss is half a
# sum where ours is a mean. Autograd is the judge.


# %%
def backpropagate(W1, b1, W2, b2, x, y):
    a1 = torch.sigmoid(x @ W1.T + b1)
    delta2 = 2 * (a1 @ W2.T + b2 - y) / len(y)
    delta1 = (delta2 @ W2) * a1 * (1 - a1)
    return delta1.T @ x, delta1.sum(0), delta2.T @ a1, delta2.sum(0)


def dense(inputs, hidden):
    return nn.Sequential(nn.Linear(inputs, hidden), nn.Sigmoid(), nn.Linear(hidden, 1))


torch.manual_seed(0)
network = dense(2, 3).double()
x, y = torch.tensor(corners), torch.tensor(gates["XOR"]).double()[:, None]
by_autograd = torch.autograd.grad((network(x) - y).square().mean(), list(network.parameters()))
torch.testing.assert_close(backpropagate(*network.parameters(), x, y), by_autograd)
print("The gradients by hand equal autograd's.")

# %% [markdown]
# With those gradients the network in the diagram learns XOR. A `Task` says where examples come
# from, and a `Recipe` says how to train on them.


# %%
class XOR(Task):
    def sample(self, rng, batch, progress=1.0):
        return corners, np.array(gates["XOR"], float)[:, None]


xor = lab.train([Recipe("xor", lambda: dense(2, 3), XOR(), 2000, seeds=25, lr=0.05)])["xor"]
solved = ((xor.predict(corners)[..., 0] > 0.5) == gates["XOR"]).all(1)
print(f"XOR: {solved.sum()} of {len(solved)} seeds get all 4 right")

# %% [markdown]
# ## Gradient descent, whole and in batches
#
# Gradient descent steps downhill, $\theta \leftarrow \theta - \nu \nabla L$ (equation 2.4). Its
# **stochastic** form estimates the gradient from a small batch. Here both fit a line to 200 noisy
# points, as in Figure 2.3. The noisy path ends in the same place and reads 50 times less data.

# %%
rng = np.random.default_rng(0)
X = np.column_stack([rng.uniform(-1, 2, 200), np.ones(200)])
Y = X @ [2, -1] + rng.uniform(-1.5, 1.5, 200)


def descend(batch, rate=0.15):
    rng, path = np.random.default_rng(1), [np.array([-1.0, 1.5])]
    for _ in range(40):
        rows = rng.permutation(len(X))[:batch]
        path.append(path[-1] - rate * 2 * X[rows].T @ (X[rows] @ path[-1] - Y[rows]) / batch)
    return np.array(path)


fig, ((ax,),) = plots.panels(1, 1, (5, 3.4))
slope, intercept = np.meshgrid(np.linspace(-1.5, 3.5, 40), np.linspace(-2.5, 2.5, 40))
loss = np.square(np.stack([slope, intercept], -1) @ X.T - Y).mean(-1)
ax.contour(slope, intercept, loss, [1, 1.5, 2.5, 4, 6, 9], colors="#CCCCCC", linewidths=0.8)
ax.plot(*descend(200).T, "o-", markersize=3, label="all 200 points a step")
ax.plot(*descend(4).T, ".-", linewidth=0.8, label="4 points a step")
ax.set(xlabel="slope", ylabel="intercept", title="Two paths over the contours of the loss")
ax.legend()
lab.figure("gradient_descent", fig)

# %% [markdown]
# ## What L1 does
#
# Equation 2.14 adds $\lambda \sum |w|$ to the loss. Its gradient pulls every weight towards zero
# with the same force, however small the weight already is. Below, only two of six inputs matter.
# The other four weights reach exactly zero, which is what makes a model readable. But the two real
# ones shrink as well: L1 never pulls a weight *towards* $\pm 1$, whatever the thesis hopes.

# %%
rng = np.random.default_rng(2)
six_inputs = rng.uniform(-1, 1, (30, 6))
noisy_sum = six_inputs @ [2, -1, 0, 0, 0, 0] + rng.uniform(-0.8, 0.8, 30)


def fit_with_l1(X, Y, strength, rate=0.5):
    w = np.zeros(6)
    for _ in range(300):
        w = w - rate * 2 * X.T @ (X @ w - Y) / len(Y)
        w = np.sign(w) * np.maximum(np.abs(w) - rate * strength, 0)  # pull, but not past zero
    return w


strengths = np.geomspace(1e-3, 3, 40)
weights = np.array([fit_with_l1(six_inputs, noisy_sum, strength) for strength in strengths])
fig, ((ax,),) = plots.panels(1, 1, (5, 3))
ax.plot(strengths, weights[:, :2], label=["truly 2", "truly -1"])
ax.plot(
    strengths, weights[:, 2:], color=plots.GREY, linewidth=0.9, label=["truly 0", "_", "_", "_"]
)
ax.set(xscale="log", xlabel=r"strength $\lambda$", ylabel="fitted weight")
ax.legend()
lab.figure("l1_path", fig)

# %% [markdown]
# ## The failure
#
# Now the thesis's Figure 1.2. It does not say which network it drew, so we take the dense model
# of its Table 3.2, trained as in `12_simple_functions`: Adam, on a grid over $[-1.5, 1.5]$. We say
# that a model **extrapolates** when its test error is under 1% of the targets' mean square.

# %%
task = Function(lambda x: x**2)
run = lab.train([Recipe("x^2 Dense", lambda: dense(1, hidden), task, **size)])["x^2 Dense"]
fit = fits.Fit(run, task, test_limit)
show_source(fits.mse)

fig, ((near, far),) = plots.panels(1, 2, (3.8, 3))
fit.draw(near, "Dense")
fits.Fit(run, task, 4 * test_limit).draw(far, "Dense")
near.set(title="Every seed fits, and none extrapolates", ylabel="$x^2$")
far.set(title="From further away")
plots.legend_below(fig)
lab.figure("parabola", fig)

# %% [markdown]
# The cause is the sigmoid's flat ends. Far from the data every hidden unit saturates, so the
# network tends to a constant. More data in the same range would not help. The next notebook builds
# layers whose *form* is arithmetic, so that what they learn in one range can hold in all.

# %%
lab.assume(seeds=25, steps=80000, hidden=24, test_limit=3.0)
lab.claim(
    "T1",
    "A dense network fits x^2 in range and fails outside",
    np.median(fit.train) < 1e-3 and fit.extrapolates.mean() < 0.5,
    ours=f"median train MSE {np.median(fit.train):.3g}, test MSE {np.median(fit.test):.3g}; "
    f"{fit.extrapolates.sum()} of {len(fit.test)} seeds extrapolate",
    recipe="thesis, reconstructed",
    runs=[run],
)
lab.finish()

# %% [markdown]
# ## Exercises
#
# **1.** Would ReLU in place of the sigmoid extrapolate $x^2$?
#
# <details><summary>Answer</summary>
#
# No. Beyond its last kink a ReLU network is a straight line, so its error still grows with the
# square of the distance. It can extrapolate $|x|$, which is straight: `12_simple_functions` tries.
#
# </details>
#
# **2.** Find weights by hand for two threshold units and one linear output that compute XOR.
#
# <details><summary>Answer</summary>
#
# XOR is OR minus AND: `(corners.sum(1) > 0.5) * 1 - (corners.sum(1) > 1.5)`. Both hidden units
# have weights $(1, 1)$, their biases are $-0.5$ and $-1.5$, and the output weights are $(1, -1)$.
#
# </details>
