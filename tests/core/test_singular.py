"""What is cut off leaks no infinite or undefined derivative, and no other NaN is hidden."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
from tests.core.support import gradient

INF, NAN = np.inf, np.nan
cube_root = tg.primitive(lambda x: x ** (1 / 3), lambda grad, out, x: grad / (3 * out * out))


@pytest.mark.parametrize(
    ("branch", "first", "second"),
    [
        (np.sqrt, 1 / 4, -1 / 32),
        (np.log, 1 / 4, -1 / 16),
        (lambda x: 1 / x, -1 / 16, 1 / 32),
        (lambda x: x * np.log(x), np.log(4) + 1, 1 / 4),
        (lambda x: x**x, 256 * (np.log(4) + 1), 256 * ((np.log(4) + 1) ** 2 + 1 / 4)),
        (lambda x: cube_root(x) ** 3, 1, 0),
    ],
)
def test_an_unselected_branch_leaks_nothing(branch, first, second):
    def f(x):
        return np.where(x > 0, branch(x), 0).sum()

    x = np.array([-1.0, 0, 4])
    assert_allclose(gradient(f, x), [0, 0, first])
    with np.errstate(all="ignore"):
        assert_allclose(tg.hessian(f)(x), np.diag([0, 0, second]), atol=1e-14)
        assert_allclose(tg.jvp(f)(x, np.ones(3)), first)


ROW_OPS = {
    "matmul": lambda rows: rows @ rows[:1].T.repeat(2, axis=1),
    "einsum": lambda rows: np.einsum("ij,j->i", rows, rows[0]),
    "softmax": lambda rows: rows.softmax(1)[:, 0],
    "log_softmax": lambda rows: rows.log_softmax(1),
    "logsumexp": lambda rows: rows.logsumexp(1),
    "norm": lambda rows: np.linalg.norm(rows, axis=1),
    "std": lambda rows: rows.std(1),
    "prod": lambda rows: rows.prod(1),
    "max": lambda rows: rows.max(1),
    "cumprod": lambda rows: rows.cumprod(1),
}


@pytest.mark.parametrize("bad", [NAN, INF, -INF])
@pytest.mark.parametrize("name", ROW_OPS)
def test_a_discarded_row_leaks_nothing(name, bad):
    def f(rows):
        return ROW_OPS[name](rows)[0]

    assert_allclose(gradient(f, [[1, 2], [bad, bad]]), gradient(f, [[1, 2], [3, 4]]))


def test_a_flat_piece_blocks_an_infinite_gradient():
    for flatten in (lambda x: x.relu(), lambda x: np.maximum(x, 0), lambda x: x.clip(0, 9)):
        assert_array_equal(gradient(lambda x, f=flatten: np.sqrt(f(x)), [-1, 4]), [0, 0.25])


def test_a_nan_that_counts_is_kept():
    for f, x, expected in [
        (np.sqrt, [-1, 0, 4], [NAN, INF, 0.25]),
        (lambda w: np.array([[NAN, 1.0], [0, 0]]) @ w, [1, 1], [NAN, 1]),
        (lambda x: x.max(1), [[NAN, 1], [2, 1]], [[NAN, NAN], [1, 0]]),
        (lambda x: np.sqrt(x * x), [0], [NAN]),
    ]:
        with pytest.warns(tg.UsageWarning, match="a gradient is NaN"):
            assert_array_equal(gradient(f, x), expected)
