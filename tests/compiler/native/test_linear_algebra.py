"""Small matrices stay in machine code, with NumPy's results and errors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_mlp as tg
from tests.compiler.twins import assert_close

STACKS = st.sampled_from([(), (1,), (3,), (2, 2)])
DTYPES = st.sampled_from([np.float64, np.float32])


def everything(a, b):
    positive = a @ a.mT + np.eye(a.shape[-1], dtype=a.dtype)
    return (
        *(np.linalg.solve(a, b), np.linalg.inv(a), np.linalg.det(a), *np.linalg.slogdet(a)),
        np.linalg.cholesky(np.tril(positive)),  # It reads the lower triangle alone.
        np.linalg.cholesky(np.triu(positive), upper=True),
    )


@given(st.integers(1, 16), STACKS, st.sampled_from([(), (1,), (4,)]), DTYPES)
def test_results(n, stack, columns, dtype):
    compiled = tg.jit(everything, backend="native")
    for seed in range(2):
        random = np.random.default_rng(seed)
        a = random.normal(size=(*stack, n, n)).astype(dtype).mT
        b = random.normal(size=(n, *columns)).astype(dtype)
        assert_close(compiled(a, b), everything(a, b))
    assert compiled.numpy_ops == []


@pytest.mark.parametrize("n", [1, 2, 5])
def test_gradients(n):
    def total(a, b):
        triangular = tg.linalg.solve_triangular(a, b, lower=True)
        return sum(np.sum(x) for x in (*everything(a, b), triangular))

    gradient, random = tg.grad(total, (0, 1)), np.random.default_rng(n)
    compiled, args = tg.jit(gradient, backend="native"), random.normal(size=(2, n, n))
    assert_close(compiled(*args), gradient(*args))
    assert compiled.numpy_ops == []


def outcome(f, a):
    try:
        with np.errstate(all="ignore"):
            return f(np.array(a, float))
    except np.linalg.LinAlgError as error:
        return str(error)


@pytest.mark.parametrize(
    "f",
    [np.linalg.inv, np.linalg.cholesky, lambda a: np.linalg.solve(a, np.ones(3))],
    ids=["inv", "cholesky", "solve"],
)
@pytest.mark.parametrize(
    "a",
    [
        np.zeros((3, 3)),
        np.ones((3, 3)),
        -np.eye(3),
        np.arange(1, 10).reshape(3, 3) / 10,  # Singular, but for rounding.
        np.outer([0.1, 0.7, 0.3], [0.1, 0.7, 0.3]),
        np.diag([1, 1e-200, 1e200]),
        np.diag([1, np.nan, 1]),
        np.diag([1, np.inf, 1]),
    ],
)
def test_a_doubtful_matrix_gets_numpys_result_or_error(f, a):
    compiled = tg.jit(f, backend="native")
    compiled(np.eye(3))
    found, expected = outcome(compiled, a), outcome(f, a)
    if isinstance(expected, str):
        assert found == expected
    else:
        np.testing.assert_allclose(found, expected, 1e-14)


@pytest.mark.parametrize(
    "a", [np.zeros((3, 3)), np.ones((3, 3)), np.eye(3)[::-1], np.diag([1e200, 1e200, -1e-300])]
)
def test_determinants_need_no_new_trace(a, traces):
    def both(a):
        return np.linalg.det(a), *np.linalg.slogdet(a)

    compiled = tg.jit(both, backend="native")
    compiled(np.eye(3))
    assert_close(compiled(a.copy()), both(a))
    assert len(traces) == 1


@pytest.mark.parametrize("place", range(3))
def test_a_nan_makes_the_determinant_nan(place):
    compiled, a = tg.jit(np.linalg.det, backend="native"), np.eye(3)
    compiled(a)
    a[place, place] = np.nan
    assert np.isnan(compiled(a))
