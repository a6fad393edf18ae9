"""What changes a key, and what does not. Each case is a reader's file, run as they would run it."""

import ast
import importlib
import sys
from functools import partial

import pytest

from narith import NMU, NTM, Recipe, Study
from narith.identity.fingerprint import Fingerprint
from narith.identity.parcels import Parcel
from narith.runs.studies import Trials
from narith.runs.training import Training
from narith.tasks import Arithmetic, Copy

IMPORTS = """
import collections, dataclasses, enum, functools, os, time, typing
from pathlib import Path
import numpy as np, pandas as pd, sympy, torch
from torch import nn
"""
# `it` is the value to be known. Each @ is 1 in one version of the file, and 2 in the other.
EDITS = {
    "nested global": "K = {'a': [(0, {@})]}\ndef it(): return K",
    "last bit of an array": "K = np.array([1 + @ * 2.0**-52])\ndef it(): return K",
    "one entry of many": "K = torch.zeros(10**5); K[77777] = @\ndef it(): return K",
    "type of a number": "K = [0, 1, 1.0][@]\ndef it(): return K",
    "mask": "K = np.ma.array([1, 2], mask=[@ == 1, 0])\ndef it(): return K",
    "frame": "K = pd.DataFrame({'x': [0.5], 'name': ['a@']})\ndef it(): return K",
    "index": "it = pd.Series([0.5], index=[@])",
    "order of a dict": "it = dict.fromkeys(['ab', 'ba'][@ - 1])",
    "keyword default": "K = @\ndef it(*, k=K): return k",
    "closure": "def make(k): return lambda: [k for _ in 'a']\nit = make([@])",
    "second lambda of a line": "both = [lambda x: x + 1, lambda x: x - 1]\nit = both[@ - 1]",
    "inner lambda": "both = [lambda: lambda: 1]; both.append(both[0]())\nit = both[@ - 1]",
    "constant lambda": "both = [lambda: 1, lambda: 2]\nit = both[@ - 1]",
    "function's attribute": "def it(): return it.k\nit.k = @",
    "cached helper": "K = @\n@@functools.cache\ndef h(): return K\ndef it(): return h()",
    "library's wrapper": "@@torch.no_grad()\ndef it(): return @",
    "vectorised": "it = np.vectorize(lambda x: x + @)",
    "vmapped": "it = torch.func.vmap(torch.sin, in_dims=@)",
    "lambdified": "x = sympy.Symbol('x')\nit = sympy.lambdify(x, x**@)",
    "ufunc": "it = [0, np.sin, np.cos][@]",
    "namesakes": "it = [0, np.sqrt, np.emath.sqrt][@]",
    "our methods": "import narith\nit = [0, narith.NAU.forward, narith.NMU.forward][@]",
    "tensor method": "it = [0, torch.Tensor.sin, torch.Tensor.cos][@]",
    "bound method": "it = {'k': @}.get",
    "state": "class C:\n def __init__(s, k): s._k = k\n def f(s): return s._k\nit = C(@).f",
    "slots": "class C:\n __slots__ = ['k']\nit = C(); it.k = @",
    "private class attribute": "class it: _k = @",
    "inherited method": "class A:\n def f(s): return @\nclass it(A): pass",
    "property": "K = @\nclass it:\n @@property\n def k(s): return K",
    "dataclass default": "K = @\n@@dataclasses.dataclass\nclass it: k: int = K",
    "own __init__": "K = @\nclass it:\n def __init__(s): s.k = K",
    "lambda as __init__": "class it: __init__ = lambda s: setattr(s, 'k', @)",
    "dotted dict": "class D(dict): __getattr__ = dict.__getitem__\nK = D(k=@)\nit = lambda: K.k",
    "shared generator": "from random import random\nrandom()\ndef it(): return random() * @",
    "named tuple": "class T(typing.NamedTuple): k: int\nit = T(@)",
    "enum": "class E(enum.Enum): A = @\nit = E.A",
    "deque": "it = collections.deque([1], @)",
    "generator's state": "it = np.random.default_rng(0); it.random(@)",
    "hook": "it = nn.Identity(); it.register_forward_hook(lambda *a: @)",
    "frozen": "it = nn.Parameter(torch.ones(1), requires_grad=@ == 1)",
    "shared or not": "a = [0]\nit = [a, a if @ == 1 else [0]]",
    "indentation": "def it():\n for i in 'ab':\n  i += 'c'\n#return i",
    "named file": "Path('d.h5').write_text('@')\ndef it(): return read('d.h5')",
    "path": "it = Path('data'); it.write_text('@')",
    "helper's constant": "helper('K = @\\ndef f(): return K')\ndef it(): return helpers.f()",
    "helper, set later": "helper('K = 0'); helpers.K = @\ndef it(): return getattr(helpers, 'K')",
    "no source": "exec('def it(): return ' + ['', '1 + len', '1 - len'][@])",
}


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def execute(source):
        script = tmp_path / f"script{len([*tmp_path.iterdir()])}.py"
        script.write_text(IMPORTS + source + "\n")
        names = {"__name__": "reader"}

        def helper(text):
            (tmp_path / "helpers.py").write_text(text + "\n#" + "-" * len([*tmp_path.iterdir()]))
            sys.modules.pop("helpers", None)
            importlib.invalidate_caches()
            names["helpers"] = importlib.import_module("helpers")

        names["helper"] = helper
        exec(compile(script.read_text(), str(script), "exec"), names)
        return names["it"]

    yield execute
    sys.modules.pop("helpers", None)


def version(source, number):
    source = source.replace("@@", "\0").replace("@", str(number)).replace("\0", "@")
    return source.replace("\n#", "\n" + " " * number)


@pytest.mark.parametrize("source", EDITS.values(), ids=EDITS)
def test_an_edit_changes_the_digest_and_running_again_does_not(run, source):
    first, again, edited = (Fingerprint(run(version(source, n))) for n in (1, 1, 2))
    assert first.digest == again.digest != edited.digest
    assert not first.unknown


READER = '''
SCALE = np.array([0.5, 2.0])
class Mode(enum.Enum):
    ON = 1
class Pair(typing.NamedTuple):
    a: int = 1
@dataclasses.dataclass(frozen=True)
class Options:
    width: int = 3
    pair: Pair = Pair()
class Net(nn.Module):
    """Remark."""
    def __init__(self, options: Options = Options(), mode=Mode.ON):
        super().__init__()  # remark
        self.layers = nn.ModuleList([nn.Linear(2, options.width) for _ in range(2)])
        self.label = f"{options.width:>{3}}!{mode!r}"
    def forward(self, x):
        """Remark."""
        return sum(map(lambda layer: layer(x * torch.tensor(SCALE).float()), self.layers))
it = functools.partial(Net, mode=Mode.ON)
'''


def test_comments_docstrings_annotations_and_layout_change_nothing(run):
    reworded = READER.replace("emark", "ewritten").replace("x):", "x: torch.Tensor):")
    sources = READER, reworded, "\n\n" + ast.unparse(ast.parse(READER))
    assert len({Fingerprint(run(source)).digest for source in sources}) == 1


def test_keys_are_the_same_on_every_python_and_processor(run):
    plans = [
        Training(Recipe("", partial(NMU, 2, 1), Arithmetic("*"), 1000)),
        Training(Recipe("", partial(NTM, 9, 8, rows=16), Copy(), 1000, lr=0.01)),
        Training(Recipe("", run(READER), Arithmetic("*"), 1000)),
        Trials(Study("", run("def it(n): return {'r': Path(n).name}"), [{"n": range(3)}])),
        Trials(Study("", run("it = np.sin"), [{}])),
    ]
    assert (
        " ".join(plan.key for plan in plans)
        == "8c7a7ca34d09 fb115013bb71 dba451e53933 eefe3424e946 bc32bb704d85"
    )


def test_code_that_is_loaded_counts_and_not_its_file_as_edited_since(run, tmp_path):
    loaded = run("helper('def f(x): return x + 1')\nit = helpers.f")
    (tmp_path / "helpers.py").write_text("def f(x): return x - 1\n")
    before = Fingerprint(loaded).digest
    assert Parcel(loaded).open()(1) == 2
    assert before != Fingerprint(run("helper('def f(x): return x - 1')\nit = helpers.f")).digest


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("def it(): return os.environ['K']", "os.environ"),
        ("from os import getenv\ndef it(): return getenv('K')", "os.getenv"),
        ("from time import perf_counter\ndef it(): return perf_counter()", "time.perf_counter"),
        ("from datetime import datetime\ndef it(): return datetime.now()", "datetime.now"),
        ("def make(o): return lambda: o.getenv('K')\nit = make(os)", "os.getenv"),
        ("def it(): return eval('K')", "eval"),
        ("def it(): return np.random.default_rng().random()", "no seed"),
        ("helper('K = 1')\ndef it():\n from helpers import K", "helpers, imported inside"),
        ("it = (i for i in 'ab')", "generator"),
    ],
)
def test_what_cannot_be_known_is_named(run, source, named):
    assert named in Fingerprint(run(source)).unknown


def test_a_copy_shares_nothing_with_the_readers_own(run):
    counter = run(
        "calls = [0]\nclass it:\n @functools.cached_property\n def k(s): return 5\n"
        " def tick(s): calls[0] += 1; return calls[0] * s.k"
    )
    assert [Parcel(counter).open()().tick() for _ in range(2)] == [5, 5]
    assert [counter().tick() for _ in range(2)] == [5, 10]


def test_a_copied_module_is_still_the_globals_of_its_functions(run):
    trial = run("helper('K = 1\\ndef f(): return K')\ndef it(k): helpers.K = k; return helpers.f()")
    assert Parcel(trial).open()(7) == 7
