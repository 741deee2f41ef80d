"""docs/functions.md says what the dispatch table holds."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import tinygrad_mlp as tg
from tests.ops.table import METHODS, name_of
from tinygrad_mlp.ops.common import TABLE
from tinygrad_mlp.ops.methods import InPlace, PyTorchMethods
from tinygrad_mlp.ops.protocols import WITHOUT_DERIVATIVE

PAGE = Path(__file__).parents[2] / "docs/functions.md"
FUNCTIONS = TABLE.keys() - WITHOUT_DERIVATIVE


def rows(heading):
    """For each row of the table under `heading`, the names in each of its cells."""
    section = PAGE.read_text("utf-8").split(f"\n## {heading}\n")[1].split("\n## ")[0]
    lines = [line for line in section.splitlines() if line.startswith("|")]
    return [[re.findall(r"`([\w.]+)`", cell) for cell in line.split("|")[1:-1]] for line in lines]


def listed(heading):
    return sorted(name for row in rows(heading) for name in row[-1])


def test_functions():
    assert listed("Differentiable functions") == sorted(map(name_of, FUNCTIONS))
    assert listed("Functions without a derivative") == sorted(map(name_of, WITHOUT_DERIVATIVE))


def test_methods():
    assert listed("Methods") == sorted(METHODS - {"split"})


def test_pytorch_s_functions_and_methods():
    modules = {name: f.__module__ for name, f in vars(tg).items() if inspect.isfunction(f)}
    ours = [
        name
        for name, module in modules.items()
        if re.search(r"ops\.pytorch\.(?!dtypes|modes)", module)
    ]
    assert listed("PyTorch's functions") == sorted(ours)
    methods = [name for name in (*vars(InPlace), *vars(PyTorchMethods)) if name[0] != "_"]
    assert listed("More of PyTorch's methods") == sorted(methods)


def unsupported_arguments():
    for function in FUNCTIONS:
        if isinstance(function, np.ufunc):
            continue
        own = inspect.signature(TABLE[function]).parameters
        for name, each in inspect.signature(function).parameters.items():
            by_keyword = each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
            if by_keyword and name not in (*own, "out", "like"):
                yield name_of(function), name


@pytest.mark.skipif(not np.__version__.startswith("2.4."), reason="the page is for NumPy 2.4")
def test_unsupported_arguments():
    table = rows("Unsupported arguments")
    documented = {(f, name) for functions, names in table for f in functions for name in names}
    assert documented == set(unsupported_arguments())
