"""`tg.fixed_point` against closed forms and SciPy."""

import math

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose

import tinygrad_mlp as tg
from tests.core.support import peak_bytes
from tinygrad_mlp import nn, testing


def root(a, start=1.0):
    return tg.fixed_point(lambda x, a: (x + a / x) / 2, start, a)


def layer(x, weight, bias):
    return np.tanh(np.tanh(weight) @ x / (2 * len(bias)) + bias)


def equilibrium(weight, bias):
    return tg.fixed_point(layer, np.zeros(len(bias)), weight, bias, tol=1e-14)


def test_it_agrees_with_scipy():
    weight, bias = np.sin(np.arange(9.0)).reshape(3, 3), np.array([0.3, -1, 2])
    expected = scipy.optimize.fixed_point(layer, np.zeros(3), (weight, bias), xtol=1e-13)
    assert_allclose(equilibrium(weight, bias), expected, 1e-12)


def test_derivatives():
    inputs = [testing.tensors(x, min_value=-2, max_value=2) for x in [("n", "n"), ("n",)]]
    assert testing.gradcheck(equilibrium, *inputs, order=2)


@pytest.mark.parametrize("start", [1.0, 2.0])
def test_every_order_is_right_also_from_the_solution(start):
    def slow_root(a):
        return tg.fixed_point(lambda x: x + (a - x * x) / 10, start, tol=1e-14)

    for solver in (slow_root, lambda a: root(a, start)):
        for expected in (2, 1 / 4, -1 / 32, 3 / 256):
            assert_allclose(solver(4.0), expected, 1e-9)
            solver = tg.grad(solver)


def test_the_start_has_no_gradient():
    assert tg.grad(lambda start: root(4.0, start))(3.0) == 0


@pytest.mark.parametrize("scale", [1e-20, 1.0, 1e20])
def test_the_tolerance_is_relative(scale):
    value, slope = tg.value_and_grad(
        lambda a: scale * tg.fixed_point(lambda x: x / 2 + a * scale, 0.0)
    )(1.0)
    assert_allclose([value, slope], 2 * scale**2, 1e-9)
    assert abs(tg.fixed_point(lambda x: x / 2, scale)) < 1e-9 * scale


def test_a_far_start_does_not_loosen_the_tolerance():
    assert_allclose(tg.fixed_point(lambda x: x / 2 + 1, 1e15), 2, 1e-9)


def test_nestings_float32_and_closures():
    gain = nn.Parameter(np.float32(0.5))
    start = {"a": np.zeros(2, np.float32), "b": np.float32(0)}
    x = tg.fixed_point(lambda x: {"a": 1 + gain * x["a"], "b": x["a"].sum()}, start)
    assert x["a"].dtype == x["b"].dtype == np.float32
    x["b"].backward()
    assert_allclose([x["b"].item(), gain.grad], [4, 8], 1e-5)


def test_a_gradient_flows_through_a_vmap_of_gradients():
    scales = np.array([1.0, 4.0])

    def total(a):
        return np.sum(tg.vmap(tg.grad(lambda scale: root(scale * (a * a))))(scales))

    assert_allclose(tg.grad(total)(3.0), np.sum(0.5 / np.sqrt(scales)), 1e-9)


def test_memory_does_not_grow_with_the_steps():
    def gradient(rate):
        return tg.grad(lambda a: tg.fixed_point(lambda x: rate * x + a, a).sum())(np.ones(20_000))

    assert peak_bytes(lambda: gradient(0.9)) < 1.5 * peak_bytes(lambda: gradient(0.01))


@pytest.mark.parametrize("f", [lambda x: 2 * x, lambda x: -x, lambda x: x * x + 1, np.log])
def test_no_convergence_raises(f):
    with pytest.raises(RuntimeError, match="did not converge"):
        tg.fixed_point(f, 1.0)


def test_a_solution_that_repels_has_an_error_for_its_derivative():
    with pytest.raises(RuntimeError, match="does not contract"):
        tg.grad(lambda a: tg.fixed_point(lambda x: 2 * x - a, 1.0))(1.0)


def test_a_change_of_shape_raises():
    with pytest.raises(ValueError, match=r"shape \(\) into shape \(2,\)"):
        tg.fixed_point(lambda x: x + np.ones(2), 0.0)


def test_a_small_element_beside_a_large_one_converges_too():
    start = np.zeros(2, np.float32)
    x = tg.fixed_point(lambda x: [1e5, 0.9 * x[1] + 0.1], start)
    assert_allclose(x, [1e5, 1], 1e-4)

    def loss(a):
        return tg.fixed_point(lambda x: [a[0], 0.9 * x[1] + a[1]], [0, 0]) @ np.array([1e12, 1])

    assert_allclose(tg.grad(loss)(np.ones(2)), [1e12, 10], 1e-8)


def test_an_infinity_that_was_there_from_the_start_may_stay():
    x = tg.fixed_point(lambda x: [0, min(x[1], x[0] + 1), x[2]], [0, np.inf, np.inf])
    assert_allclose(x, [0, 1, np.inf])


def test_plain_code_and_float16():
    assert_allclose(tg.fixed_point(math.cos, 1.0), 0.7390851332, 1e-9)
    assert_allclose(tg.fixed_point(np.cos, np.float16(1)), 0.739, 3e-3)
