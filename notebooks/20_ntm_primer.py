# %% [markdown]
# # From automata to the Neural Turing Machine
#
# The background to Graves, Wayne and Danihelka (2014), in the order of Wang's (2015) lecture on
# it, and the paper's section 3. *Run time: under 10 seconds from stored runs; 3 core-minutes to retrain.*
#
# > **The paper's idea:** a computer is a small controller with a large memory. Make reading and
# > writing differentiable, and gradient descent can learn the program.

# %% tags=["parameters"]
budget = "full"  # full | quick: quick trains briefly and judges no claim
retrain = False  # ignore the stored runs
out = "out"  # where figures and tables go, from the project's root
seeds = 3  # 1 to 100: for each variant in the ablation
sequences = 32000  # 32 to 10000000: for each of those seeds

# %%
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import torch

from narith import LSTM, NTM, Lab, Recipe
from narith.experiments import turing
from narith.experiments.turing import ADAM
from narith.lab import plots, show_source, sliders
from narith.models import TAPE, lstm_cell, memory
from narith.tasks import Copy, SequenceTask

lab = Lab("20_ntm_primer", globals())
size = lab.budget(full=dict(seeds=seeds, steps=sequences // 32), quick=dict(seeds=1, steps=300))
reverse_size = lab.budget(full=dict(seeds=3, steps=2000), quick=dict(seeds=1, steps=400))

# %% [markdown]
# ## Three machines, three kinds of memory
#
# A **finite automaton** remembers only which state it is in. That is enough to tell whether a
# binary number is a multiple of three: the state is the remainder so far.


# %%
def multiple_of_three(bits):
    delta = {(0, "0"): 0, (0, "1"): 1, (1, "0"): 2, (1, "1"): 0, (2, "0"): 1, (2, "1"): 2}
    state = 0
    for bit in bits:
        state = delta[state, bit]
    return state == 0


[n for n in range(20) if multiple_of_three(f"{n:b}")]

# %% [markdown]
# No finite number of states can match brackets to any depth. A **pushdown automaton** can,
# because it has a stack.


# %%
def balanced(text):
    stack, opens = [], {")": "(", "]": "["}
    for symbol in text:
        if symbol not in opens:
            stack.append(symbol)
        elif not stack or stack.pop() != opens[symbol]:
            return False
    return not stack


[text for text in ["([])[]", "([)]", "(()"] if balanced(text)]

# %% [markdown]
# A stack gives things back only in reverse, so it cannot copy. A **Turing machine** has a tape,
# and a head that reads, writes and moves either way. Its program maps (state, symbol) to (state,
# symbol, move). This one marks a bit, carries it to the far end, and comes back for the next.


# %%
def turing_machine(program, text):
    tape, head, state = dict(enumerate(text)), 0, "take"
    while (state, tape.get(head, "_")) in program:
        state, tape[head], move = program[state, tape.get(head, "_")]
        head += move
    return "".join(tape.values())


copier = {}
for bit in "01":
    copier["take", bit] = f"carry {bit}", "*", +1
    copier[f"carry {bit}", "_"] = f"return {bit}", bit, -1
    copier[f"return {bit}", "*"] = "take", bit, +1
    for passed in "01#":
        copier[f"carry {bit}", passed] = f"carry {bit}", passed, +1
        copier[f"return {bit}", passed] = f"return {bit}", passed, -1

turing_machine(copier, "10110#")

# %% [markdown]
# ## Recurrent networks, and why they forget
#
# A recurrent network, $\mathbf h_t = \tanh(\mathbf W \mathbf h_{t-1} + \mathbf x_t)$, is like the
# finite automaton: all that it knows is in its state. To train it we unroll it and backpropagate
# **through time**. The error passes through the same $\mathbf W$ at every step:
#
# $$\delta_t = (1 - \mathbf h_t^2) \odot \mathbf W^\top \delta_{t+1}, \qquad
# \frac{\partial L}{\partial \mathbf W} = \sum_t \delta_t \mathbf h_{t-1}^\top$$

# %%
rng = np.random.default_rng(0)
units, time = 16, 60
W = torch.tensor(rng.uniform(-1, 1, (units, units)) / np.sqrt(units), requires_grad=True)
inputs = torch.tensor(rng.uniform(-1, 1, (time, units)), requires_grad=True)
W_gates = torch.tensor(rng.uniform(-1, 1, (4 * units, 2 * units)) / np.sqrt(2 * units))

h = [torch.zeros(units).double()]
for x_t in inputs:
    h.append(torch.tanh(W @ h[-1] + x_t))

error, by_hand = torch.ones(units).double(), 0  # the loss is the sum of the last state
for t in range(time, 0, -1):
    delta = (1 - h[t] ** 2) * error
    by_hand, error = by_hand + torch.outer(delta, h[t - 1]), W.T @ delta

by_autograd, rnn_gradient = torch.autograd.grad(h[-1].sum(), [W, inputs])
torch.testing.assert_close(by_hand, by_autograd)
print("Backpropagation through time by hand equals autograd.")

# %% [markdown]
# A product of sixty such factors vanishes or explodes. The **LSTM** keeps a cell that is changed
# by addition, so that while its forget gate $f$ is open the error passes back almost untouched:
#
# $$\mathbf c_t = \mathbf f \odot \mathbf c_{t-1} + \mathbf i \odot \mathbf g, \qquad \mathbf h_t = \mathbf o \odot \tanh \mathbf c_t$$

# %%
show_source(lstm_cell)


def lstm_gradient(forget_bias):
    bias = torch.tensor([0.0, forget_bias, 0, 0]).repeat_interleave(units)
    h = c = torch.zeros(units).double()
    for x_t in inputs:
        h, c = lstm_cell(W_gates @ torch.cat([x_t, h]) + bias, c)
    return torch.autograd.grad(h.sum(), inputs)[0]


fig, ((ax,),) = plots.panels(1, 1, (5.5, 3))
ax.semilogy(rnn_gradient.norm(dim=1).flip(0), color=plots.GREY, label="plain RNN")
for bias, line in (0, ":"), (4, "-"):
    gradient = lstm_gradient(bias).norm(dim=1).flip(0)
    ax.semilogy(
        gradient,
        line,
        color=plots.COLOURS["lstm"],
        label=f"LSTM, forget gate near {1 / (1 + np.exp(-bias)):.2f}",
    )
ax.set(xlabel="steps back in time", ylabel="size of the gradient")
ax.legend()
lab.figure("vanishing_gradients", fig)

# %% [markdown]
# An LSTM can remember for long, but not much: its memory is its state, and a larger state means
# quadratically more weights.
#
# ## A memory that gradients can reach
#
# The NTM gives the network a separate memory matrix $\mathbf M$, whose size costs no weights. A
# head does not point at one row, since a pointer has no gradient. It holds a **weighting** $w$ over
# all rows, which sums to 1. These are the paper's Figures 1 and 2.

# %%
fig, ((left, right),) = plots.panels(1, 2, (4.6, 2.6), width_ratios=[2, 3])
plots.diagram(
    left,
    {
        "input": (0, 3),
        "output": (2, 3),
        "controller": (1, 2),
        "read heads": (0, 1),
        "write heads": (2, 1),
        "memory": (1, 0),
    },
    [
        ("input", "controller"),
        ("controller", "output"),
        ("controller", "read heads"),
        ("read heads", "controller"),
        ("controller", "write heads"),
        ("write heads", "memory"),
        ("memory", "read heads"),
    ],
)
chain = ["content", "gate", "shift", "sharpen", "w"]
controls = [r"$k, \beta$", "$g$", "$s$", r"$\gamma$"]
plots.diagram(
    right,
    {name: (i, 1) for i, name in enumerate(chain)}
    | {name: (i, 2) for i, name in enumerate(controls)}
    | {"memory": (0, 0), "previous w": (1.1, 0)},
    [
        *pairwise(chain),
        *zip(controls, chain, strict=False),
        ("memory", "content"),
        ("previous w", "gate"),
    ],
)
left.set_title("The machine")
right.set_title("One head: the controller emits the top row")
lab.figure("architecture", fig)

# %% [markdown]
# ### Addressing
#
# Four stages make the weighting (equations 5 to 9):
#
# | stage | equation | what it is for |
# |---|---|---|
# | content | $w^c(i) \propto \exp(\beta \cos(\mathbf k, \mathbf M(i)))$ | find rows that resemble a key |
# | gate | $w^g = g\,w^c + (1 - g)\,w_{t-1}$ | or stay where the head was |
# | shift | $\tilde w(i) = \sum_j w^g(j)\,s(i - j)$ | move by $-1$, 0 or $+1$ rows |
# | sharpen | $w(i) \propto \tilde w(i)^\gamma$ | undo the blur of an unsure shift |

# %%
show_source(memory.content, memory.gate, memory.shift, memory.sharpen)

# %% [markdown]
# Take a memory of eight rows, a head that was on row 6, and a key that resembles row 2. The head
# finds row 2, steps on by one, and ends on row 3: "the item after this one".

# %%
M = torch.tensor(
    [
        [1, 1, -1, -1, 1, -1, 1, -1],
        [1, -1, 1, -1, -1, 1, 1, -1],
        [-1, 1, 1, 1, -1, -1, 1, -1],
        [1, 1, 1, -1, -1, -1, -1, 1],
    ]
).double()
key, previous = torch.tensor([[-1, 0.8, 1, 0.6]]).double(), torch.eye(8).double()[[6]]


def stages(beta=4.0, g=0.8, on=0.7, gamma=4.0):
    """`on` is the weight of a shift by +1. The rest is split one to two between -1 and 0."""
    s = torch.tensor([(1 - on) / 3, 2 * (1 - on) / 3, on], dtype=torch.float64)
    w_c = memory.content(M, key, beta)
    w_g = memory.gate(w_c, previous, g)
    w_s = memory.shift(w_g, s)
    return {
        "previous w": previous,
        rf"content, $\beta$ = {beta:g}": w_c,
        f"gate, g = {g:g}": w_g,
        f"shift, s(+1) = {on:g}": w_s,
        rf"sharpen, $\gamma$ = {gamma:g}": memory.sharpen(w_s, gamma),
    }


def draw_stages(beta=4.0, g=0.8, on=0.7, gamma=4.0):
    fig, (axes,) = plots.panels(1, 5, (1.9, 1.9), sharey=True)
    for ax, (stage, weighting) in zip(axes, stages(beta, g, on, gamma).items(), strict=True):
        ax.bar(range(8), weighting[0])
        ax.set(title=stage, xlabel="row", xticks=range(8))
    axes[0].set_ylabel("weight")
    return fig


*_, head = stages().values()
lab.figure("addressing", draw_stages())

# %%
sliders(draw_stages, beta=(0, 20, 0.5), g=(0, 1, 0.05), on=(0, 1, 0.05), gamma=(1, 10, 0.5))

# %% [markdown]
# ### Reading and writing
#
# A read is a weighted mean of the rows. A write first erases and then adds (equations 2 to 4):
#
# $$\mathbf r = \sum_i w(i)\,\mathbf M(i), \qquad
# \mathbf M(i) \leftarrow \mathbf M(i) \odot (1 - w(i)\,\mathbf e) + w(i)\,\mathbf a$$
#
# With the head on row 3, we erase that row's first three columns and add a new vector.

# %%
show_source(memory.read, memory.erase, memory.add)
erased = memory.erase(M, head, e=torch.tensor([[1.0, 1, 1, 0]]))
written = memory.add(erased, head, a=torch.tensor([[1.0, 0.5, -1, 0]]))
steps = {
    "memory": M,
    "erase (1, 1, 1, 0)": erased,
    "add (1, 0.5, -1, 0)": written,
    "read": memory.read(written, head).T,
}

fig, (axes,) = plots.panels(1, 4, (2.2, 3), gridspec_kw={"wspace": 0.15})
for ax, (stage, values) in zip(axes, steps.items(), strict=True):
    image = plots.heat(ax, values, stage, (-1, 1))
    ax.set(
        xlabel="column",
        xticks=range(4),
        yticks=range(values.shape[1]) if stage != "read" else [],
        aspect=1,
    )
axes[0].set_ylabel("row")
fig.colorbar(image, ax=axes, label="value", shrink=0.8)
lab.figure("read_and_write", fig)

# %% [markdown]
# ## A program, written by hand
#
# To see that weights can be a program, we write one that copies. The write head steps on at every
# tick, storing the input with a flag. The read head waits on the empty row 0. It steps on when it
# sees the delimiter, and from then on whenever it has just read a flag. The output repeats the last
# read. Large weights make every soft choice a hard one.

# %%
ntm, BIG = NTM(9, 8, hidden=17, width=9).double().requires_grad_(False), 30
for weight in ntm.parameters():
    weight.zero_()
controller, bits = ntm.controller.layers[0], torch.eye(8)

# The controller sees 8 bits, the delimiter, 8 bits just read, and the flag just read.
controller.weight[:8, :8], controller.bias[:8] = 2 * BIG * bits, -BIG  # the input, as +-1
controller.weight[8:16, 9:17] = BIG * bits  # the last read
controller.weight[16, [8, 17]], controller.bias[16] = 2 * BIG, -BIG  # go: delimiter or flag

# A head's controls are the key, beta, gate, the shifts -1, 0 and +1, and gamma.
reader, writer, erase, add = ntm.interface.bias.split(ntm.sizes)
to_reader, _, _, to_add = ntm.interface.weight.split(ntm.sizes)
reader[-5] = writer[-5] = -BIG  # close both gates: content plays no part
writer[-2] = BIG  # the writer always steps on
to_reader[[-3, -2], 16] = torch.tensor([-BIG, BIG]).double()  # the reader stays, or goes
erase[:], to_add[:8, :8], add[8] = BIG, BIG * bits, BIG  # replace a row by the input and a flag
ntm.output[0].weight[:, 8:16] = BIG * bits

task = Copy((100, 100))
x, y = turing.example(task, count=10)
print(
    f"Wrong bits in ten sequences of length 100: {task.measure(ntm(x), y)['wrong bits'].sum():.0f}"
)

# %% [markdown]
# ## What makes an NTM learn that program?
#
# Now we let gradient descent look for it, on lengths 1 to 20, and take one part away at a time. The
# first row is a short, plain form of the recipe of `21_copy`. Its heads start tilted to behave like a tape's.

# %%
variants = {
    "everything": {},
    "heads not tilted": {"bias": None},
    "random memory": {"memory": "random"},
    "learned memory": {"memory": "learned"},
    "location only": {"addressing": "location"},
    "content only": {"addressing": "content"},
    "no sharpening": {"sharpen": False},
}
if lab.quick:
    variants = {name: variants[name] for name in ["location only", "content only"]}
runs = lab.train(
    Recipe(
        f"ablation {name}",
        partial(NTM, 9, 8, **{"bias": TAPE} | change),
        Copy(),
        checks=20,
        **size,
        **ADAM,
    )
    for name, change in variants.items()
)

rows = []
for name, run in zip(variants, runs.values(), strict=True):
    reached = (turing.in_words(n, run) for n in turing.sequences_until(run, 1))
    wrong = lab.test(run, Copy((60, 60)), count=200)["wrong bits"].mean(1)
    rows.append(
        {
            "variant": name,
            "sequences to 1 bit, each seed": "; ".join(reached),
            "wrong bits of 480 at length 60, each seed": turing.each_seed(wrong),
        }
    )
lab.table("ablation", pd.DataFrame(rows))

# %% [markdown]
# One part is essential: **addressing by location**. With content alone no seed learns, for blank rows
# all look alike and a head cannot ask for the next one. The rest matters less than is often said.
# How the memory starts, and the tilt, make no difference that three seeds can show. Without
# sharpening it even learns sooner, and still copies length 60.
#
# ## The paper's models, counted
#
# The next five notebooks use the sizes of the paper's Tables 1 to 3. Its LSTM counts follow
#
# $$P = 20H^2 + 12H(I + 1) + 6H + (3H + 1)\,O$$
#
# for three layers of $H$ units, $I$ inputs and $O$ outputs: every layer sees the input and feeds
# the output, with one bias a gate and a learned first state. The paper does not give $I$ and $O$.
# For recall, N-grams and sort they follow from its text. For the two copy tasks we solved for them,
# so those rows are no independent test, and our own encodings there differ by a channel or two.

# %%
tables = {
    # task: inputs, outputs, the LSTM's H; the published counts of ntm-ff, ntm-lstm and lstm
    "copy": (10, 9, 256, (17_162, 67_561, 1_352_969)),
    "repeat copy": (8, 7, 512, (16_712, 66_111, 5_312_007)),
    "recall": (8, 6, 256, (146_845, 70_330, 1_344_518)),
    "N-grams": (1, 1, 128, (14_656, 61_749, 331_905)),
    "sort": (10, 8, 128, (508_305, 269_038, 384_424)),
}
larger = {
    ("recall", "ff"): dict(heads=4, hidden=256),
    ("sort", "ff"): dict(heads=8, hidden=512),
    ("sort", "lstm"): dict(heads=5, layers=2),
}
rows = []
for name, (n_in, n_out, H, published) in tables.items():
    models = {
        "ntm-ff": NTM(n_in, n_out, "ff", **larger.get((name, "ff"), {})),
        "ntm-lstm": NTM(n_in, n_out, "lstm", **larger.get((name, "lstm"), {})),
        "lstm": LSTM(n_in, n_out, H),
    }
    P = 20 * H**2 + 12 * H * (n_in + 1) + 6 * H + (3 * H + 1) * n_out
    assert turing.parameter_count(models["lstm"]) == P
    for (label, model), count in zip(models.items(), published, strict=True):
        rows.append((label, name, count, turing.parameter_count(model)))
counts = pd.DataFrame(rows, columns=["model", "task", "paper", "ours"]).sort_values(
    "model", kind="stable"
)
lab.table("parameter_counts", counts)

lab.assume(seeds=..., sequences=...)
for model, table in {"ntm-ff": 1, "ntm-lstm": 2, "lstm": 3}.items():
    equal = counts[counts.model == model].eval("paper == ours")
    lab.claim(
        "N14",
        f"The parameter counts of Table {table} ({model})",
        equal.all(),
        ours=f"{equal.sum()} of 5 are equal",
        recipe="no training",
        published="five counts",
        runs=[],
    )

# %% [markdown]
# The fifth LSTM count, 384,424, is very likely 348,424 with two digits swapped. None of the NTM
# counts matches. The paper leaves its wiring open, and seems to count a learned starting memory,
# which ours lacks.
#
# ## Your own task
#
# A task is a class with one method. It returns inputs as (batch, time, channels), and the targets
# for the last steps. Here is copy, backwards. Change it and run the cell: it trains for real.


# %%
@dataclass(frozen=True)
class Reverse(SequenceTask):
    shortest: int = 1
    longest: int = 10

    def sample(self, rng, batch, progress=1.0):
        x, y = Copy((self.shortest, self.longest)).sample(rng, batch)
        return x, y[:, ::-1]


model = partial(NTM, 9, 8, bias=TAPE)
mine = Recipe("reverse", model, Reverse(), **reverse_size, **ADAM)
run = lab.train([mine])["reverse"]
for length in (10, 30):
    wrong = lab.test(run, Reverse(length, length), count=200)["wrong bits"].mean(1)
    print(f"Wrong bits at length {length}, each seed: {turing.each_seed(wrong)}")
lab.figure("reverse_trace", turing.memory_trace(run, turing.example(Reverse(10, 10))[0]))

# %% [markdown]
# The read head walks back along what was written. Unlike copy, this program works only for the
# lengths that it was trained on: having a memory makes a general solution possible, not certain.

# %%
lab.finish()

# %% [markdown]
# ## Exercises
#
# **1.** In the addressing example, set `g=0`. Where does the head end, and why?
#
# <details><summary>Answer</summary>
#
# On row 7. A closed gate discards the content weighting, so the head starts from row 6 and the
# shift moves it on by one. That is how a head walks along a tape.
#
# </details>
#
# **2.** Why do the heads start on one row, rather than spread evenly?
#
# <details><summary>Answer</summary>
#
# The memory starts with identical rows. An even weighting would write the same to all of them, no
# key could then prefer one, and shifting an even weighting changes nothing. The machine would have
# one row in effect. Either the first weighting or the first memory has to break the symmetry.
#
# </details>
