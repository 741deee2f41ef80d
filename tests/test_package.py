"""What importing the package gives, and what it does not load."""

import importlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

PUBLIC = [
    *["", ".checkpoint", ".compiler", ".data", ".nn", ".nn.functional", ".nn.init", ".nn.utils"],
    *[".optim", ".optim.lr_scheduler", ".testing", ".training", ".viz"],
    *[".distributions", ".linalg", ".estimators", ".export"],
    *[".torch.autograd", ".torch.cuda", ".torch.accelerator", ".torch.backends", ".torch.utils"],
]
HEAVY = {
    "graphviz",
    "pygraphviz",
    "matplotlib",
    "hypothesis",
    "llvmlite",
    "scipy",
    "sklearn",
    "onnx",
    "skl2onnx",
    "torch",
    "jax",
    "safetensors",
    "tqdm",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_exists_and_is_documented(name):
    module = importlib.import_module(f"tinygrad_mlp{name}")
    assert [each for each in module.__all__ if not getattr(module, each).__doc__] == []


def test_the_package_lists_every_function_that_it_gathers():
    tg = importlib.import_module("tinygrad_mlp")
    gathered = {name for name, x in vars(tg).items() if inspect.isfunction(x) and name[0] != "_"}
    assert gathered - set(dir(tg)) == set()


def printed(code):
    """What a new process prints. It starts where it finds this copy of the package first."""
    command = [sys.executable, "-X", "thread_inherit_context=1", "-W", "error", "-c", code]
    return subprocess.check_output(command, cwd=Path(__file__).parents[1], text=True).split()


def test_dependencies_other_than_numpy_load_on_first_use():
    loaded = printed("import sys; from tinygrad_mlp import *; print(*sys.modules)")
    assert HEAVY & set(loaded) == set()


def test_importing_changes_nothing_outside_the_package():
    code = """
import builtins, sys, threading
import numpy, pandas, scipy.sparse

def attributes():
    classes = pandas.Series, pandas.DataFrame, threading.Thread
    classes += scipy.sparse.csr_array, scipy.sparse.coo_matrix
    owners = [builtins, threading, pandas, scipy.sparse, *[b for c in classes for b in c.__mro__]]
    found = {f"{o.__name__}.{name}": x for o in owners for name, x in vars(o).items()}
    return found | {f"meta_path[{i}]": finder for i, finder in enumerate(sys.meta_path)}

before = attributes()
from tinygrad_mlp import *
import tinygrad_mlp.torch.nn.functional, tinygrad_mlp.torch.utils.data
after = attributes()
print(*[key for key in before | after if before.get(key, ...) is not after.get(key, ...)])
"""
    assert printed(code) == []


def test_products_with_pandas_and_scipy_raise_with_a_line_that_works():
    code = """
import sys

finders = list(sys.meta_path)
import tinygrad_mlp as tg, tinygrad_mlp.torch
assert sys.meta_path == finders  # Nothing waits for the next line.

import numpy as np, pandas, pytest, re, scipy.sparse
from numpy.testing import assert_allclose
from tinygrad_mlp import Tensor

dense, rows = np.array([[1.0, 2.0], [0.0, 3.0]]), np.arange(6.0).reshape(3, 2)
frame, A = pandas.DataFrame(dense), scipy.sparse.csr_array(dense)
for wrong, right in [("w: frame @ w", "w: Tensor(frame) @ w"), ("t: A @ t", "t: tg.matmul(A, t)")]:
    with pytest.raises(TypeError, match=re.escape(f"For {wrong[3:]}, write {right[3:]}")):
        eval(f"lambda {wrong}")(tg.ones(2, requires_grad=True))
    product = eval(f"lambda {right}")
    slope = tg.grad(lambda x: (product(x) ** 2).sum())
    for f, expected in [(product, rows @ dense.T), (slope, 2 * rows @ dense.T @ dense)]:
        for each in (f, tg.jit(f)):
            assert_allclose([np.asarray(each(Tensor(row))) for row in rows], expected)
        for each in (tg.vmap(f), tg.jit(tg.vmap(f))):
            assert_allclose(np.asarray(each(Tensor(rows))), expected)
    with pytest.warns(tg.UsageWarning, match=re.escape("tg.matmul(A, t)")):
        assert_allclose(tg.jit(eval(f"lambda {wrong}"))(tg.ones(2)), [3, 3])
    print("works")
"""
    assert printed(code) == ["works", "works"]


@pytest.mark.parametrize("name", ["autograd", "backends", "cuda", "utils", "FloatTensor"])
def test_a_name_from_torch_points_to_its_namespace(name):
    with pytest.raises(AttributeError, match=r"import tinygrad_mlp\.torch as torch"):
        getattr(importlib.import_module("tinygrad_mlp"), name)
    assert hasattr(importlib.import_module("tinygrad_mlp.torch"), name)


def test_a_name_from_numpy_points_to_numpy():
    with pytest.raises(AttributeError, match=r"Use np\.kron"):
        importlib.import_module("tinygrad_mlp").kron  # noqa: B018
