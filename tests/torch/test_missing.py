"""The errors for names that PyTorch has and we lack."""

import importlib
import pickle
import pkgutil
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_mlp as tg
import tinygrad_mlp.torch as torch
from tinygrad_mlp.torch import nn
from tinygrad_mlp.torch.missing import EQUIVALENTS

X = np.random.default_rng(0).normal(size=(3, 4))


def run(source, **variables):
    variables = {"torch": torch, "nn": nn, "np": np, "x": torch.tensor(X), **variables}
    exec(source, variables)
    return variables


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        ("torch.compile", r"no attribute 'compile'.*tg\.jit.*Import tinygrad_mlp as tg"),
        ("torch.fliplr", r"np\.fliplr, which takes Tensors"),
        ("torch.linalg.eig", r"np\.linalg\.eig on arrays"),  # It has no rule.
        ("torch.nanmedian", "Compose"),  # NumPy's is another function.
        ("torch.linalg.diagonal", "Compose"),
        ("x.logcumsumexp(0)", "Compose"),  # And so is `logsumexp`.
        ("torch.zeroes", "no attribute 'zeroes'.*zeros"),
        ("x.tan_()", r"'tan_'.*t = t\.tan\("),
        ("x.kron(x)", r"torch\.kron\(t"),
        ("nn.Conv3d", r"'Conv3d'.*Conv2d"),
        ("nn.ReLU().register_full_backward_hook", "register_hook"),
        ("nn.functional.grid_sample", r"tg\.primitive"),
        ("torch.optim.Muon", "Adam"),
        ("torch.backends.cuda.matmul", "leave it out"),
        ("torch.get_rng_state()", r"tg\.save"),
        ("from tinygrad_mlp.torch.autograd import gradcheck", r"tg\.testing\.gradcheck"),
        ("import tinygrad_mlp.torch.distributed as dist", "one process"),
        ("from tinygrad_mlp.torch import jit", r"tg\.jit"),
        ("from tinygrad_mlp.torch.cuda.amp import autocast", "leave it out"),
    ],
)
def test_a_missing_name_gets_its_nearest_equivalent(source, hint):
    with pytest.raises(ImportError if "import" in source else AttributeError, match=hint):
        run(source)


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        ("torch.max(x, x, out=x)", r"out\.copy_"),
        ("torch.zeros(3, 4, out=x)", r"out\.copy_"),
        ("torch.linalg.norm(x, out=x)", r"out\.copy_"),
        ("x.clone(memory_format='channels_last')", "contiguous"),
        ("torch.scatter(x, 0, index, x, reduce='add')", "scatter_add"),
        ("x.scatter(0, index, x, reduce='add')", "scatter_add"),
        ("x.scatter_(0, index, 1.0, reduce='add')", "scatter_add"),
    ],
)
def test_a_missing_option_gets_the_line_to_write(source, hint):
    with pytest.raises(NotImplementedError, match=hint):
        run(source, index=torch.zeros(1, 4, dtype=torch.long))


def test_options_that_ask_for_the_default_are_taken():
    x = torch.tensor(X)
    assert_allclose(torch.add(x, x, out=None), 2 * X)
    assert_allclose(torch.ones_like(x, memory_format=torch.preserve_format), np.ones_like(X))
    assert_allclose(x.clone(memory_format=torch.preserve_format), X)


def test_numpy_s_names_for_options_are_taken():
    x = torch.tensor(X)
    assert_allclose(torch.nansum(x, axis=1, keepdims=True), X.sum(1, keepdims=True))
    assert_allclose(x.amax(axis=0, keepdims=True), X.max(0, keepdims=True))


@pytest.mark.parametrize("function", [torch.tanh, torch.multiply, torch.linalg.norm])
def test_a_function_can_be_pickled(function):
    assert pickle.loads(pickle.dumps(function)) is function


def test_every_submodule_that_is_not_here_has_advice():
    refused = set()
    for found in pkgutil.walk_packages(torch.__path__, f"{torch.__name__}."):
        try:
            importlib.import_module(found.name)
        except ImportError:
            refused.add(found.name.removeprefix(f"{torch.__name__}."))
    assert "amp" in refused and refused - EQUIVALENTS.keys() == set()


def test_advice_speaks_of_names_that_exist():
    for advice in EQUIVALENTS.values():
        for name in re.findall(r"\b(?:torch|tg|np|nn|F)(?:\.\w+)+", advice):
            run(name, tg=tg, F=nn.functional)


def follow_advice(source, **variables):
    """Run the code that is quoted in the error for a missing name."""
    with pytest.raises(AttributeError) as error:
        run(source)
    return run(str(error.value).split("`")[1], **variables)


def test_the_advice_for_scatter_reduce_gives_each_group_s_maximum():
    groups = torch.tensor([1, 0, 1])
    found = follow_advice("x.scatter_reduce", src=torch.tensor(X), groups=groups, n=2)
    assert_allclose(found["maxima"], [X[1], np.maximum(X[0], X[2])])


def holder(root, path):
    if path in ("Tensor", "nn.Module"):
        return root.ones(1) if path == "Tensor" else root.nn.ReLU()
    return importlib.import_module(f"{root.__name__}.{path}".rstrip("."))


@pytest.mark.parametrize("path", EQUIVALENTS)
def test_a_name_with_advice_is_missing_and_gives_it(path):
    owner, _, name = path.rpartition(".")
    with pytest.raises(AttributeError, match=re.escape(EQUIVALENTS[path])):
        getattr(holder(torch, owner), name)


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore")
def test_pytorch_has_every_name_with_advice():
    import torch as real

    for path in EQUIVALENTS:
        owner, _, name = path.rpartition(".")
        theirs = holder(real, owner)
        submodules = [each.name for each in pkgutil.iter_modules(getattr(theirs, "__path__", []))]
        assert name in {*dir(theirs), *submodules}, path
