"""The quicker ways that ops take on large arrays give what NumPy's plain calls give."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
from tinygrad_mlp import testing
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.ops.elementwise.selection import kept_where, positive_part
from tinygrad_mlp.ops.reducing.summing import maxima

SHAPES = st.lists(st.sampled_from([0, 1, 2, 5, 70, 100]), min_size=1, max_size=3)
SPECIAL = [0.0, -0.0, 1.5, -2.5, np.inf, -np.inf, np.nan]


def whole_numbers(shape, dtype=float, seed=0):
    """Their sums are exact in any order."""
    return np.random.default_rng(seed).integers(-3, 4, shape).astype(dtype)


@given(st.data(), SHAPES, st.sampled_from("fd"), st.booleans(), st.sampled_from("CF"))
def test_sums_means_and_maxima(data, shape, dtype, keepdims, order):
    x, axes = np.asarray(whole_numbers(shape, dtype), order=order), range(-len(shape), len(shape))
    several = st.lists(st.sampled_from(axes), unique_by=lambda axis: axis % len(shape))
    options = {"axis": data.draw(st.sampled_from(axes) | several.map(tuple)), "keepdims": keepdims}
    assert_array_equal(tg.Tensor(x).sum(**options), x.sum(**options), strict=True)
    compiled = tg.jit(lambda x: x.sum(**options) + 1)
    assert_array_equal((compiled(-x), compiled(x))[1], x.sum(**options) + 1, strict=True)
    if x.size:
        assert_array_equal(tg.Tensor(x).mean(**options), x.mean(**options), strict=True)
        assert_array_equal(maxima(x, options["axis"]), x.max(options["axis"], keepdims=True))


@pytest.mark.parametrize("dtype", "fd")
def test_selection_keeps_special_values(dtype):
    x = np.tile(np.array(SPECIAL, dtype), (300, 1))
    for mask in (whole_numbers(x.shape) > 0, whole_numbers(7) > 0, whole_numbers((2, 300, 7)) > 0):
        assert kept_where(mask, x).tobytes() == np.where(mask, x, 0).tobytes()
        assert kept_where(mask, x[::-1]).tobytes() == np.where(mask, x[::-1], 0).tobytes()
    assert_array_equal(positive_part(x), np.maximum(x, 0), strict=True)


@pytest.mark.parametrize("has_ties", [False, True])
@pytest.mark.parametrize(
    "f",
    [F.relu, F.elu, lambda x: F.elu(x, 0.3), F.leaky_relu, F.softplus, lambda x: x**-3],
    ids=["relu", "elu", "elu-0.3", "leaky_relu", "softplus", "power"],
)
def test_a_large_array_gives_what_its_rows_give(f, has_ties):
    x = whole_numbers((60, 30)) + (0 if has_ties else 0.5)

    def run(x):
        with np.errstate(divide="ignore"):
            y = np.maximum(f(x := tg.Tensor(x, True)), 1) + np.where(x > 1, x, np.minimum(x, -2))
        return y.detach(), tg.gradients(y.sum(), x)

    for whole, *rows in zip(run(x), *map(run, x), strict=True):
        assert_allclose(whole, np.stack(rows), 1e-14)


@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.intp])
@pytest.mark.parametrize("shape", [(100, 3), (100, 2, 3), (100, 0)])
def test_rows_by_index(shape, dtype):
    x, rows = whole_numbers(shape), np.array([[99, 0], [-1 if dtype != np.uint64 else 5, 0]], dtype)
    weights, expected = whole_numbers(x[rows].shape, seed=1), np.zeros(shape)
    np.add.at(expected, rows, weights)
    assert_array_equal(tg.Tensor(x)[rows], x[rows])
    gradient = tg.grad(lambda x: np.sum(x[rows] * weights))
    for f in (gradient, tg.jit(gradient), tg.jit(gradient, backend="native")):
        assert_array_equal((f(x), f(x))[1], expected)
    with pytest.raises(IndexError, match="out of bounds"):
        tg.Tensor(x)[np.array([100], dtype)]


@given(st.data(), st.lists(st.text("abcde", max_size=4), min_size=1, max_size=4))
def test_einsum_of_any_subscripts(data, terms):
    letters = sorted(set("".join(terms)))
    lengths = {x: data.draw(st.sampled_from([0, 1, 2, 2, 3, 3])) for x in letters}
    result = data.draw(st.permutations(letters))[: data.draw(st.integers(0, len(letters)))]
    subscripts = f"{','.join(terms)}->{''.join(result)}"
    dtypes = [data.draw(st.sampled_from("dfD?b")) for _ in terms]
    shapes = [[lengths[x] for x in term] for term in terms]
    arrays = [*map(whole_numbers, shapes, dtypes, range(4))]
    found = np.einsum(subscripts, *map(tg.Tensor, arrays))
    assert_array_equal(found, np.einsum(subscripts, *arrays), strict=True)
    if all(lengths.values()):
        testing.gradcheck(
            lambda *xs: np.einsum(subscripts, *xs), *[x + 0.5 for x in map(whole_numbers, shapes)]
        )


@pytest.mark.parametrize("subscripts", ["ij,jk->il", "ij,jk->ii", "i1,1k->ik", "ij,ij->i"])
def test_einsum_refuses_bad_subscripts(subscripts):
    with pytest.raises(ValueError, match="einsum"):
        np.einsum(subscripts, tg.ones(2, 3), tg.ones(3, 4))


@pytest.mark.parametrize("noise", [1e-1, 1e-8])
def test_the_gradient_of_a_large_cholesky_factor(noise):
    x = np.linspace(0, 10, 100)
    kernel = np.exp(-((x[:, None] - x) ** 2)) + noise * np.eye(100)
    stack = np.stack([kernel, 2 * kernel])
    found = tg.grad(lambda a: np.sum(np.log(np.diagonal(np.linalg.cholesky(a), 0, 1, 2))))(stack)
    inverse = np.linalg.inv(stack)
    tolerance = np.linalg.cond(kernel) * np.finfo(float).eps * np.abs(inverse).max()
    assert_allclose(found, np.tril(inverse) - inverse * np.eye(100) / 2, 0, 10 * tolerance)


def test_the_slopes_of_logsumexp_add_up_to_one_however_large_the_terms():
    x = np.array([[1e17, 1e17, 0], [1e10, 1e10 + 1, -np.inf], [-np.inf] * 3])
    found = tg.vjp(lambda x: tg.logsumexp(x, 1))(x, np.ones(3))
    assert_allclose(found, [[0.5, 0.5, 0], [1 / (1 + np.e), 1 / (1 + 1 / np.e), 0], [0, 0, 0]])


def test_a_masked_row_of_logsumexp_has_no_gradient_whatever_follows():
    x = np.array([[-np.inf, -np.inf], [0, 0]])
    found = tg.grad(lambda x: np.sqrt(np.exp(tg.logsumexp(x, 1))).sum())(x)
    assert_allclose(found, [[0, 0], [2**-1.5] * 2])


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("length", [3, 37, 200])
def test_equal_rows_have_equal_sums(length, dtype):
    for seed in range(10):
        x = np.tile(np.random.default_rng(seed).normal(size=length).astype(dtype), (103, 1))
        assert np.ptp(tg.Tensor(x).sum(1).numpy()) == 0
        assert np.ptp(tg.Tensor(x.T).sum(0).numpy()) == 0


def test_tiny_results_do_not_become_zero():
    assert_allclose(np.log(tg.sigmoid(np.float32([-89, -95]))), [-89, -95], 1e-5)
    x = np.full(300, 7e4, np.float32)
    assert_allclose(tg.Tensor(x) ** -8, 7e4**-8, 1e-5)
    assert_allclose(tg.jit(lambda x: x**-8, backend="native")(x), 7e4**-8, 1e-5)


def test_nan_times_a_lone_zero_is_nan():
    column, zero = np.array([[np.nan], [1.0]]), np.zeros((1, 1))
    for product in (F.linear, tg.jit(lambda a, b: a @ b)):
        for _ in range(2):
            assert_array_equal(product(column, zero), [[np.nan], [0]])


def test_a_compiled_add_at_checks_its_rows():
    @tg.jit
    def add(rows, values):
        np.add.at(total := np.zeros_like(values), rows, values)
        return total

    assert add(np.array([0, 0]), np.ones((2, 4))).tolist() == [[2] * 4, [0] * 4]
    with pytest.raises(IndexError):
        add(np.array([0, 2**62]), np.ones((2, 4)))


def test_a_sum_of_many_rows_reports_overflow_as_numpy_does():
    x = tg.Tensor(np.full((200, 3), 3e38, np.float32))
    with np.errstate(over="raise"), pytest.raises(FloatingPointError, match="overflow"):
        x.sum(1)
