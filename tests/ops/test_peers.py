"""How our NumPy functions compare with those that HIPS autograd and MyGrad register.

Each side counts what it differentiates and what it passes through as having no derivative.
"""

import importlib

import numpy as np
import pytest

from tests.ops.table import name_of
from tinygrad_mlp.ops.common import TABLE
from tinygrad_mlp.ops.protocols import WITHOUT_DERIVATIVE

pytestmark = pytest.mark.slow

OURS = {name_of(key) for key in {*TABLE, *WITHOUT_DERIVATIVE}}
NOT_FOR_TENSORS = {"isscalar", "isnat"}  # NumPy does not dispatch one, and the other takes dates.


def compare(peer, functions):
    theirs = set(map(name_of, functions)) - NOT_FOR_TENSORS
    print(f"\n{peer}: {len(theirs)}; ours: {len(OURS)}")
    assert theirs - OURS <= {"linalg.eig"}
    assert len(OURS) > len(theirs) > 70


def test_hips_autograd():
    rules = pytest.importorskip("autograd.numpy.numpy_vjps")
    wrapped = [*importlib.import_module("autograd.core").primitive_vjps, *rules.nograd_functions]
    functions = [getattr(each, "fun", each) for each in wrapped]
    composed = "array concatenate stack vstack hstack column_stack append select"
    compare(
        "HIPS autograd",
        [each for each in functions if getattr(each, "__module__", "numpy").startswith("numpy")]
        + [getattr(np, name) for name in composed.split()],
    )


def test_mygrad():
    tables = vars(pytest.importorskip("mygrad.tensor_base"))
    compare(
        "MyGrad", [f for name in tables if name.startswith("_REGISTERED") for f in tables[name]]
    )
