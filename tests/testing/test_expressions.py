"""Random graphs with shared nodes, and planted wrong rules that show they can fail."""

import re

import numpy as np
import pytest
from hypothesis import Phase, find, given, settings

from tests.testing.mutation import FAULTS, Mutant, plant
from tinygrad_mlp import Tensor
from tinygrad_mlp.ops.elementwise import arithmetic
from tinygrad_mlp.ops.linalg import contractions
from tinygrad_mlp.ops.reducing import reductions
from tinygrad_mlp.ops.structure import indexing, joining
from tinygrad_mlp.testing import GradientError, broadcastable, expressions, gradcheck


def test_random_graphs_have_right_derivatives():
    gradcheck(expressions(3, max_steps=12), broadcastable(3), order=2)


@given(expressions(), broadcastable())
def test_the_repr_is_numpy_code_that_gives_the_same_on_arrays_and_tensors(f, arrays):
    namespace = {"np": np}
    exec(repr(f), namespace)
    expected = namespace["f"](*arrays)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(f(*map(Tensor, arrays)).data, expected, 1e-9, 1e-9)


def test_intermediate_results_are_shared():
    def shares(f):
        return sum(bool(re.search(r"=.*\bv0\b", line)) for line in repr(f).splitlines()) > 1

    assert shares(
        find(expressions(), shares, settings=settings(max_examples=200, phases=[Phase.generate]))
    )


@given(expressions(smooth=True))
def test_smooth_graphs_have_no_kinks(f):
    assert not re.search("max|min|abs|where", repr(f))


def test_a_search_over_graphs_shrinks_to_the_op_with_a_planted_fault(monkeypatch):
    plant(monkeypatch, Mutant(arithmetic.multiply, 1, "factor of 1.001"))
    with pytest.raises(GradientError, match="def f") as caught:
        gradcheck(expressions(), broadcastable(), examples=200)
    assert caught.value.op == "multiply" and "v1" not in str(caught.value)


@pytest.mark.parametrize(
    ("op", "fault"),
    [
        (op, fault)
        for op in (arithmetic.divide, contractions.matmul, joining.stacked)
        for fault in FAULTS
    ]
    + [(op, "sign") for op in (indexing.read, reductions.largest)],
    ids=str,
)
def test_planted_faults_are_caught_and_named(op, fault, monkeypatch):
    def f(a, b):
        return np.stack([a @ b, a / b])[:, 0].max(axis=1)

    inputs = [[1.0, 2], [3, 5]], [[0.5, -1], [4, 3]]
    gradcheck(f, *inputs)
    plant(monkeypatch, Mutant(op, 0, fault))
    with pytest.raises(GradientError) as caught:
        gradcheck(f, *inputs)
    assert caught.value.op == op.name
