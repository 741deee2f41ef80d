import numpy as np
import pytest
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st

import tinygrad_mlp as tg
from tinygrad_mlp import testing
from tinygrad_mlp.testing import axes, broadcastable, indices, matmul_operands, tensors


@pytest.mark.parametrize(
    "wanted",
    [
        lambda x: x.ndim == 0,
        lambda x: x.ndim == 3,
        lambda x: x.min() < -5 and x.max() > 5,
        lambda x: x.size > 1 and len(np.unique(x)) < x.size,
        lambda x: np.any(x % 1),
    ],
)
def test_default_tensors_are_varied(wanted):
    found = find(tensors(), wanted, settings=settings(max_examples=500, phases=[Phase.generate]))
    assert found.dtype == np.float64 and np.abs(found).max() <= 10


@pytest.mark.parametrize(
    ("low", "high"), [(0.1, 0.3), (1e-9, 2e-9), (-1e30, 1e30), (100, None), (None, -7), (2, 2)]
)
@given(data=st.data(), dtype=st.sampled_from([np.float32, np.float64]))
def test_bounds_hold_in_every_dtype(low, high, dtype, data):
    x = data.draw(tensors(3, min_value=low, max_value=high, dtype=dtype))
    assert (x.shape, x.dtype) == ((3,), dtype)
    assert all((low or -np.inf) <= value <= (high or np.inf) for value in x.tolist())


@given(st.data(), st.sampled_from([np.float16, np.float64, np.int8, np.uint8]))
def test_distinct_values(data, dtype):
    x = data.draw(tensors(st.just((2, 3)), distinct=True, dtype=dtype))
    assert x.dtype == dtype and len(np.unique(x)) == 6


@given(broadcastable(3, min_value=1, max_dims=2), matmul_operands(min_side=2))
def test_groups_fit_together(group, pair):
    assert len(group) == 3 and np.ndim(sum(group)) <= 2 and np.min(sum(group)) >= 3
    assert 1 not in np.shape(pair[0] @ pair[1])


@given(st.data(), tensors())
def test_axes_and_indices_are_valid(data, x):
    assert np.sum(x.sum(data.draw(axes(x.ndim)))) == pytest.approx(x.sum())
    assert np.isin(x[data.draw(indices(x.shape))], x).all()


def test_bad_options():
    with pytest.raises(ValueError, match="bounds"):
        tensors(min_value=2, max_value=1)
    with pytest.raises(TypeError, match="numbers or booleans"):
        tensors(dtype=str)


@given(testing.positive_definite(max_condition=20), testing.tensors(("n", 2)))
def test_positive_definite_matrices_share_their_size(matrix, other):
    values = np.linalg.eigvalsh(matrix)
    np.testing.assert_array_equal(matrix, matrix.T)
    assert 0 < values[-1] <= 20.0001 * values[0] and other.shape == (len(matrix), 2)


@given(testing.well_conditioned((2, "rows", "columns"), max_condition=5))
def test_well_conditioned_matrices(stack):
    assert np.all(np.linalg.cond(stack) <= 5.0001)


@given(testing.probabilities(("n", "classes")), testing.labels())
def test_probabilities_and_their_labels(shares, labels):
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert labels.shape == shares.shape[:1] and shares[np.arange(len(labels)), labels].min() > 0


@given(testing.operands("(n, k), (k, m), (m)"))
def test_operands_of_a_signature(operands):
    a, b, c = operands
    assert (a @ b + c).shape == (len(a), len(c))


def test_constrained_inputs_drive_a_check():
    assert testing.gradcheck(np.linalg.inv, testing.well_conditioned())
    scores, cross_entropy = testing.tensors(("n", "classes")), tg.nn.functional.cross_entropy
    assert testing.gradcheck(cross_entropy, scores, testing.labels())
