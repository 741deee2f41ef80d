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
        lambda x: x.size > 2 and np.abs(x).min() > 20,
        lambda x: x.size > 2 and 0 < np.abs(x).max() < 1e-4,
        lambda x: x.min() < -100 and np.any((x > 0) & (x < 1e-4)),
    ],
)
def test_default_tensors_are_varied(wanted):
    found = find(tensors(), wanted, settings=settings(max_examples=500, phases=[Phase.generate]))
    assert found.dtype == np.float64 and np.abs(found).max() < 1e6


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


@given(st.data())
def test_every_option_is_obeyed(data):
    assert data.draw(tensors(3, dtype=bool, min_value=1)).all()
    assert np.isfinite(data.draw(tensors(3, dtype=np.float16, min_value=0, max_value=1e9))).all()
    assert np.isfinite(data.draw(tensors(3, dtype=np.float16))).all()
    assert data.draw(tensors(min_dims=1, max_dims=1, min_side=9)).shape == (9,)
    options = {"min_side": 5, "max_side": 6, "max_value": 0, "dtype": np.float32, "distinct": True}
    for group in (broadcastable(max_dims=1, **options), testing.operands("(n),(n)", **options)):
        for x in data.draw(group):
            assert {*x.shape} <= {5, 6} and x.ndim <= 1 and x.dtype == np.float32
            assert x.max() <= 0 and len(np.unique(x)) == x.size
    assert [x.shape for x in data.draw(testing.operands("(5),(5)"))] == [(5,), (5,)]


@pytest.mark.parametrize("shape", ["n", 3, ("n", 2), st.just((2,))])
@pytest.mark.parametrize("option", ["min_dims", "max_dims", "min_side", "max_side"])
def test_limits_on_a_given_shape_are_refused(shape, option):
    with pytest.raises(TypeError, match="cannot limit a shape"):
        tensors(shape, **{option: 1})


def test_bad_options():
    for dtype, low, high in [(int, 0.2, 0.8), (bool, 2, 3), (np.float16, 1e6, 1e7)]:
        with pytest.raises(ValueError, match="no value within"):
            tensors(dtype=dtype, min_value=low, max_value=high)
    with pytest.raises(ValueError, match="side of 3"):
        testing.operands("(3),(3)", max_side=2)
    with pytest.raises(TypeError, match="max_sides"):
        matmul_operands(max_sides=2)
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
