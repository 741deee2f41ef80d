"""Narrow dtypes, in the cases that the tables of ops and layers do not reach."""

import numpy as np
import pytest

import tinygrad_mlp as tg
from tinygrad_mlp import Tensor, nn
from tinygrad_mlp.nn import functional as F


def half(values):
    return Tensor(np.float16(values), requires_grad=True)


def assert_is(result, expected, dtype=np.float16):
    result = result.data if isinstance(result, Tensor) else result
    np.testing.assert_allclose(result, np.asarray(expected, dtype), rtol=1e-3, strict=True)


@pytest.mark.parametrize(
    ("values", "total"),
    [(np.full(3, 200, np.uint8), 600), (np.ones(3, bool), 3), (np.full(3, 6e4, np.float16), 18e4)],
)
def test_add_at_adds_in_the_dtype_of_the_target(values, total):
    target = tg.zeros(1)
    np.add.at(target, [0, 0, 0], values)
    assert target.item() == total


def test_layer_norm_of_numbers_whose_squares_overflow():
    assert_is(F.layer_norm(half([300, -300, 0]), 3), [1.5**0.5, -(1.5**0.5), 0])


def test_a_dtype_that_is_asked_for_or_promoted_to_is_kept():
    x = half(np.ones((5000, 2)))
    for function, value in [(np.sum, 5000), (np.nanmean, 1), (np.var, 0), (np.std, 0)]:
        assert_is(function(x, 0, np.float32), [value] * 2, np.float32)
        assert_is(function(x.astype(float), 0, np.float16), [value] * 2)
    for dtype in (np.float32, np.int16):
        assert_is(np.average(x, 0, np.ones(5000, dtype)), [1, 1], np.float32)


def test_gradients_too_small_for_float16_still_add_up():
    weight = half(1)
    (weight * np.full(200_000, 0.002, np.float16)).mean().backward()  # Each share is 1e-8.
    assert_is(weight.grad, 0.002)


def test_a_rule_does_not_read_a_rounded_result():
    x = half(5)
    np.tanh(x).backward()
    assert_is(x.grad, np.cosh(5) ** -2)


def test_a_tie_with_a_python_number_stays_a_tie():
    x = half(0.1)
    np.maximum(x, 0.1).backward()
    assert x.grad == 0.5


def test_second_derivatives():
    assert_is(tg.grad(tg.grad(lambda x: 3e4 * np.arctan(x)))(np.float16(300)), -6e4 / 300**3)


def test_a_users_rule_gets_float16_and_its_shares_add_up_in_float32():
    def rule(grad, out, x):
        assert grad.dtype == out.dtype == x.dtype == np.float16
        return grad

    x, same = half(1), tg.primitive(lambda x: x, rule)
    np.stack([same(x) for _ in range(9)]).backward([1] * 8 + [2048])
    assert x.grad == 2056


def test_narrow_integers_do_not_wrap_on_the_way_to_a_float():
    pixels, ones = np.full((2, 2), 200, np.uint8), tg.ones(2, 2)
    assert_is(np.linalg.multi_dot([pixels, pixels, ones]), np.full((2, 2), 16e4), float)
    path = ["einsum_path", (0, 1), (0, 1)]
    assert np.einsum("ij,ij,ij->", pixels, pixels, ones, optimize=path).item() == 16e4
    assert np.quantile(Tensor(np.int8([-100, 100])), 0.25).item() == -50
    assert np.trapezoid(Tensor(np.uint8([200, 200])), np.uint8([5, 3])).item() == -400


def test_numbers_that_do_not_fit_narrow_indices_or_values():
    x = tg.arange(300)
    assert np.take(x, np.int8([-1]), mode="wrap").item() == 299
    assert np.quantile(x, np.uint8(1)).item() == 299
    assert np.clip(Tensor(np.uint8([0, 255])), -1, 300).tolist() == [0, 255]


def test_steps_that_leave_the_range_of_float16():
    assert_is(np.round(half(700.5), 2), 700.5)
    assert_is(np.diff(half([-4e4, 4e4, 6e4]), 2), [-6e4])
    assert_is(np.polyval(half([6e4, 6e4, 0]), half(0.5)), 45000)
    assert_is(np.cross(half([300, 300, 0]), half([300, 301, 0])), [0, 0, 300])
    nilpotent = [[0, 300, 0], [0, 0, 300], [0, 0, 0]]
    assert_is(np.linalg.matrix_power(half(nilpotent), 3), np.zeros((3, 3)))
    assert_is(F.linear(half([300]), half([[300]]), half([-6e4])), [3e4])
    assert_is(F.softplus(half(-2e4), beta=1e-3), 1e3 * np.exp(-20))
    assert_is(F.dropout(half([0, 0]), 0.99999), [0, 0])


def test_a_perceptron_sees_the_sign_of_a_tiny_sum():
    model = nn.Perceptron(1, dtype=np.float16)
    model.weight.data = np.float16([1e-4])
    assert model.predict([[-1e-4]]).tolist() == [0] and not model.update([-1e-4], 0)


def test_clipping_by_a_factor_too_small_for_float16():
    x = half([0])
    x.grad = [6e4]
    nn.utils.clip_grad_norm_(x, 1e-3)
    assert_is(x.grad, [1e-3])


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_compiled_code_is_as_wide(backend):
    def loss(x, weight):
        x = tg.tensor(x)
        scores = F.layer_norm(F.linear(x, weight), 3)
        extra = np.cumsum(np.tanh(0.1 * x), 0).std() + np.einsum("ij,kj->", x, weight) / 6e4
        return F.cross_entropy(scores, np.arange(len(x)) % 3) + extra

    random, step = np.random.default_rng(0), tg.value_and_grad(loss, argnums=1)
    compiled = tg.jit(step, backend=backend)
    for _ in range(2):
        x, weight = (
            np.float16(random.normal(0, 300, (3000, 2))),
            np.float16([[1, 0], [0, 1], [-1, -2]]),
        )
        for result, expected in zip(compiled(x, weight), step(x, weight), strict=True):
            assert np.isfinite(expected).all()
            assert_is(np.asarray(result), expected)
