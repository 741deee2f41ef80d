import collections
import math

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

import tinygrad_mlp as tg
from tests.core.support import leaf
from tinygrad_mlp import Tensor, testing

A = np.arange(6.0).reshape(2, 3) / 5


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@given(testing.tensors((4,)), testing.tensors((4,)))
def test_derivatives_of_a_scalar_function_match_scipy_s(x, v):
    found = [*tg.value_and_grad(rosenbrock)(x), tg.hessian(rosenbrock)(x), tg.hvp(rosenbrock)(x, v)]
    expected = [getattr(scipy.optimize, f"rosen{kind}")(x) for kind in ("", "_der", "_hess")]
    for ours, theirs in zip(found, [*expected, expected[2] @ v], strict=True):
        assert_allclose(ours, theirs, 1e-9, 1e-8, strict=True)


@given(testing.tensors((3,)), testing.tensors((3,)), testing.tensors((2,)))
def test_jacobian_and_its_products(x, v, u):
    def f(x):
        return np.sin(A @ x)

    expected = np.cos(A @ x)[:, None] * A
    assert_allclose(tg.jacobian(f)(x), expected, atol=1e-12)
    assert_allclose(tg.jvp(f)(x, v), expected @ v, atol=1e-12)
    assert_allclose(tg.vjp(f)(x, u), u @ expected, atol=1e-12)


def test_shapes_are_output_then_input():
    assert tg.jacobian(lambda a: a.sum(0))(A).shape == (3, 2, 3)
    assert tg.hessian(lambda a: a.sum(0))(A).shape == (3, 2, 3, 2, 3)
    assert tg.jacobian(lambda a: a[:0])(A).shape == (0, 3, 2, 3)


ALL = {
    "grad": lambda f, x: tg.grad(f)(x),
    "value": lambda f, x: tg.value_and_grad(f)(x)[0],
    "jacobian": lambda f, x: tg.jacobian(f)(x),
    "hessian": lambda f, x: tg.hessian(f)(x),
    "jvp": lambda f, x: tg.jvp(f)(x, np.ones(3)),
    "vjp": lambda f, x: tg.vjp(f)(x, 1),
    "hvp": lambda f, x: tg.hvp(f)(x, np.ones(3)),
}


@pytest.mark.parametrize("name", ALL)
def test_arrays_give_arrays_and_tensors_give_tensors(name):
    x = np.float32([1, 2, 3])
    array, constant = ALL[name](rosenbrock, x), ALL[name](rosenbrock, Tensor(x))
    assert isinstance(array, np.ndarray | np.float32) and array.dtype == np.float32
    assert isinstance(constant, Tensor) and not constant.requires_grad
    assert_array_equal(constant.data, array, strict=True)
    assert_allclose(ALL[name](rosenbrock, x.astype(int)), array)
    with tg.no_grad():
        assert_array_equal(ALL[name](rosenbrock, leaf(x, np.float32)).data, array)


@pytest.mark.parametrize("name", ALL)
def test_each_transform_is_differentiable_in_its_argument_and_its_closure(name):
    def transformed(x, w):
        return ALL[name](lambda x: np.sin(x * w).prod(), x)

    testing.gradcheck(transformed, np.array([0.3, 0.9, -1.2]), np.array([1.1, 0.4, 0.7]), order=2)


@pytest.mark.parametrize("name", ALL)
def test_a_function_that_ignores_its_argument_has_zero_derivatives(name):
    outside = leaf(1) * 0
    for f in (lambda x: 0.0, lambda x: (x > 9).sum()):
        assert not ALL[name](f, np.ones(3)).any()
    with tg.no_grad():
        assert not ALL[name](lambda x: outside, np.ones(3)).any()


@pytest.mark.parametrize("name", ALL)
def test_a_result_that_depends_on_a_trainable_tensor_carries_its_gradient(name):
    w = leaf(2)

    def f(x):
        return (w * x**3).sum()

    found = ALL[name](f, np.ones(3))
    found.sum().backward()
    assert_allclose(w.grad, found.sum().item() / 2)  # It is linear in `w`.
    with tg.no_grad():
        assert_allclose(ALL[name](f, np.ones(3)), found.numpy())
    w.requires_grad = False
    assert not isinstance(ALL[name](f, np.ones(3)), tg.Tensor)


@pytest.mark.parametrize(
    "store",
    [lambda a, t: a.__setitem__(0, t), np.ndarray.fill, lambda a, t: np.fromiter([t], float)],
)
def test_storing_in_a_plain_array_names_the_cause(store):
    with pytest.raises(TypeError, match=r"plain array cannot hold.*np\.zeros_like"):
        tg.grad(lambda t: store(np.zeros(2), t))(1.0)


def test_nesting_to_any_depth():
    f = np.sin
    for expected in [np.cos(1), -np.sin(1), -np.cos(1), np.sin(1), np.cos(1)]:
        f = tg.grad(f)
        assert_allclose(f(1.0), expected)


def test_nested_derivatives_do_not_confuse_their_variables():
    assert tg.grad(lambda x: x * tg.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert tg.grad(lambda x: x * tg.grad(lambda y: x * y)(x))(3.0) == 6
    assert tg.grad(lambda x: tg.grad(lambda y: tg.grad(lambda z: x * y * z)(1.0))(1.0))(5.0) == 1
    assert tg.grad(lambda x: tg.grad(lambda y: x)(1.0) + tg.jvp(np.square)(3.0, x))(1.0) == 6
    x = leaf(3)
    assert tg.grad(lambda a, b: a * b * b, (0, 1))(x, x) == (9, 18)
    assert x.grad is None


def test_nested_arguments_and_results():
    Pair = collections.namedtuple("Pair", "a b")
    x = {"w": [np.ones(2), 2.0], "p": Pair(3, ())}

    def f(x):
        return x["w"][0].sum() * x["w"][1] * x["p"].a

    gradient = tg.grad(f)(x)
    assert_equal(gradient, {"w": [np.array([6, 6]), 6], "p": Pair(4, ())})
    assert type(gradient["p"]) is Pair
    direction = {"p": Pair(1, ()), "w": [np.zeros(2), 0]}
    assert tg.jvp(f)(x, direction) == 4
    assert_equal(tg.hvp(f)(x, direction), {"w": [np.array([2, 2]), 2], "p": Pair(0, ())})
    assert tg.jacobian(lambda x: {"y": x[0] * x[1]})([2.0, 3.0]) == {"y": [3, 2]}
    assert tg.vjp(lambda x: (x, x * x))(3.0, (1, 10)) == 61


def test_other_arguments_pass_through():
    def f(label, x, *, power):
        return len(label) * x**power

    assert tg.grad(f, 1)("ab", 2, power=3) == tg.grad(f, -1)("ab", 2, power=3) == 24
    assert tg.hessian(lambda a, b: a * a * b, (0, 1))(2.0, 3.0) == ((6, 4), (4, 0))


def test_the_function_may_update_its_argument_and_the_caller_s_is_untouched():
    def f(x):
        x[0] *= x[1]
        return x[0]

    x = np.array([2.0, 3.0])
    assert_array_equal([tg.grad(f)(x), x], [[3, 2], [2, 3]])


def test_numbers_are_immutable_as_in_plain_python():
    def f(x):
        y = x
        y += 1
        return x * y

    assert tg.value_and_grad(f)(2.0) == (f(2.0), 5)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: tg.grad(np.sin)(A), r"\(2, 3\).*tg.jacobian"),
        (lambda: tg.grad(lambda x: None)(1.0), "returned None"),
        (lambda: tg.grad(np.sin, 1)(1.0), "argnums=1"),
        (lambda: tg.grad(np.add, (0, -2))(1.0, 1.0), "twice"),
        (lambda: tg.grad(A), r"tg.grad\(f\)\(x\)"),
        (lambda: tg.grad(np.sin)("text"), "real numbers"),
        (lambda: tg.grad(math.sin)(1.0), "math module"),
        (lambda: tg.grad(lambda x: np.ones(1).__setitem__(0, x))(1.0), "gradient|sequence"),
        (lambda: tg.jvp(np.sin)(A, A.T), r"\(2, 3\).*\(3, 2\)"),
        (lambda: tg.vjp(np.sin)(A, {"a": A}), "nesting"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


@pytest.mark.parametrize(
    "matrix", [np.zeros((3, 2)), np.ones((3, 2)), [[1, 2], [2, 4], [3, 6]], [[0, 1, 2], [0, 3, 5]]]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_qr_has_no_derivative_at_deficient_rank(matrix, dtype):
    with pytest.raises(np.linalg.LinAlgError, match="qr: a column is a combination"):
        tg.grad(lambda a: np.linalg.qr(a).Q.sum())(np.array(matrix, dtype))


def test_a_tiny_column_does_not_lower_the_rank_for_qr():
    a = np.array([[1, 2], [3, 1], [0, 1]]) * [1, 1e-20]
    slope = tg.grad(lambda a: np.log(np.abs(np.diag(np.linalg.qr(a).R))).sum())(a)
    assert_allclose(slope, a @ np.linalg.inv(a.T @ a))
