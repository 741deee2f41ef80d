import sys

import numpy as np
import pytest
import scipy.integrate
import scipy.optimize
import scipy.sparse
from scipy.optimize import rosen, rosen_der, rosen_hess

import tinygrad_mlp as tg
from tests.testing.test_checking import caught
from tinygrad_mlp import Tensor
from tinygrad_mlp.testing import check_op, from_gradient, gradcheck, tensors

X = np.array([0.5, -1.5, 2.0])
T = np.linspace(0, 1, 5)


def test_a_gradient_and_a_hessian_as_scipy_takes_them():
    assert gradcheck(from_gradient(rosen, rosen_der, rosen_hess), tensors(3), order=2)
    assert gradcheck(from_gradient(lambda x: (rosen(x), rosen_der(x)), True), X)
    assert caught(from_gradient(rosen, lambda x: rosen_der(x)[::-1]), X).op == "rosen"
    wrong_hessian = from_gradient(rosen, rosen_der, lambda x: np.triu(rosen_hess(x)))
    assert gradcheck(wrong_hessian, X) and caught(wrong_hessian, X, order=2).order == 2


def test_without_a_hessian_there_is_no_second_order():
    with pytest.raises(TypeError, match="no hess"):
        gradcheck(from_gradient(rosen, rosen_der), X, order=2)


def residuals(p, t, y):
    return p[0] * np.exp(p[1] * t) - y


def jacobian(p, t, y):
    return np.stack([np.exp(p[1] * t), p[0] * t * np.exp(p[1] * t)], axis=1)


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, scipy.sparse.csr_array])
def test_a_jacobian_with_data_that_has_no_derivative(form):
    report = gradcheck(from_gradient(residuals, lambda *x: form(jacobian(*x))), X[:2], T, T)
    assert [*report.checked] == ["input 0"] and [*report.skipped] == ["input 1", "input 2"]


def test_a_derivative_that_was_not_given_is_never_a_zero():
    f, p = from_gradient(residuals, jacobian), Tensor(X[:2], True)
    f(p, T, Tensor(T)).sum().backward()
    np.testing.assert_allclose(p.grad, jacobian(X, T, T).sum(axis=0))
    with pytest.raises(TypeError, match="has none for input 2"):
        f(p, T, Tensor(T, True)).sum().backward()
    caught(from_gradient(np.sum, lambda x: None), X, match="is None")


def test_a_transposed_jacobian_is_told():
    f = from_gradient(residuals, lambda *x: jacobian(*x).T)
    caught(f, X[:2], T, T, match=r"has shape \(2, 5\).*must have shape \(5, 2\)")


def test_a_gradient_left_as_none_fails_unless_its_input_is_left_out():
    f = from_gradient(lambda x, w: x @ w, lambda x, w: (None, x))
    assert caught(f, X, X + 1, match="None or missing for input 0").wrong == ("input 0",)
    assert gradcheck(lambda w: f(X, w), X + 1)
    assert gradcheck(f, np.array([0, 1, 0]), X).verdicts["input 0"] == "skipped"
    g = from_gradient(lambda w, x: x @ w, lambda w, x: (x, None))
    assert caught(g, X, X + 1).wrong == ("input 1",) and gradcheck(g, X, x=X + 1)


def doubled(x):
    x = np.asarray(x, float)  # For float32, this would be a copy.
    x *= 2
    return x


def replaced(p):
    p["w"] = 2 * p["w"]
    return p["w"]


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (from_gradient(doubled, lambda x: 2.0), X),
        (from_gradient(np.square, doubled), X),
        (from_gradient(lambda x: x**3 / 3, np.square, doubled), X),
        (from_gradient(replaced, lambda p: {"w": 2.0}), {"w": X}),
    ],
)
def test_code_that_writes_to_its_argument(f, x):
    (error,) = gradcheck(f, x, order=2, raises=False).errors.values()
    assert "writes to its argument (input 0" in str(error)
    assert X.tolist() == [0.5, -1.5, 2.0]


def test_elementwise_derivatives_of_several_inputs():
    def slopes(a, b):
        return a / np.hypot(a, b), b / np.hypot(a, b)

    assert gradcheck(from_gradient(np.hypot, slopes), tg.randn(2, 3), X)
    assert gradcheck(from_gradient(np.hypot, slopes), 1.5, 2.5)
    swapped = from_gradient(np.hypot, lambda a, b: (slopes(a, b)[0],) * 2)
    assert caught(swapped, tg.randn(2, 3), X).wrong == ("input 1",)


def test_several_outputs():
    f = from_gradient(lambda x: (x @ x, np.cumsum(x)), lambda x: (2 * x, np.tri(len(x))))
    assert gradcheck(f, tensors("n"))
    np.testing.assert_allclose(tg.grad(lambda x: f(x)[0] + f(x)[1][1])(X), 2 * X + [1, 1, 0])


def test_code_that_needs_float32():
    def f(x):
        if x.dtype != np.float32:
            raise TypeError("Buffer dtype mismatch")
        return float(np.square(x).sum())

    assert gradcheck(from_gradient(f, lambda x: 2 * x), tensors(3)).rtol == 1e-3
    caught(from_gradient(f, lambda x: 2.02 * x), X)


def test_second_derivatives_compiled_and_mapped():
    assert check_op(from_gradient(rosen, rosen_der, rosen_hess), X)


def test_it_trains_compiled():
    op = from_gradient(rosen, rosen_der)
    slope = tg.jit(tg.grad(lambda x: op(x) * 2))
    for x in (X, X / 2, X + 1):
        np.testing.assert_allclose(slope(x), 2 * rosen_der(x))


def root(a):
    return scipy.optimize.brentq(lambda x: x**3 + x - a, -9, 9, xtol=1e-6)


def decayed(k):
    return scipy.integrate.solve_ivp(lambda t, y: -k[0] * y + k[1], (0, 2), [1.0]).y[0, -1]


def decay_gradient(k):
    e = np.exp(-2 * k[0])
    return np.array([-2 * e * (1 - k[1] / k[0]) - k[1] / k[0] ** 2 * (1 - e), (1 - e) / k[0]])


SOLVERS = {
    "brentq": (root, lambda a: 1 / (3 * root(a) ** 2 + 1), tensors(()), 1e-4),
    "solve_ivp": (decayed, decay_gradient, tensors(2, min_value=0.5, max_value=2), 3e-2),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SOLVERS)
def test_a_solver_passes_with_rtol_and_its_faults_do_not(name):
    f, grad, inputs, rtol = SOLVERS[name]
    assert gradcheck(from_gradient(f, grad), inputs, rtol=rtol, examples=40).rtol == rtol
    caught(from_gradient(f, lambda x: grad(x) * (1 + 5 * rtol)), inputs, rtol=rtol)


def test_a_near_miss_suggests_a_tolerance_that_passes():
    f = from_gradient(decayed, decay_gradient)
    message = str(caught(f, [1.5, 0.7], match="near miss"))
    assert gradcheck(f, [1.5, 0.7], rtol=float(message.partition("rtol=")[2].split()[0][:-1]))
    assert "near miss" not in str(caught(from_gradient(rosen, lambda x: 2 * rosen_der(x)), X))


def test_a_starting_point_of_integers_or_in_a_tuple():
    assert [*gradcheck(from_gradient(residuals, jacobian), [2, 1], T, T).checked] == ["input 0"]
    f = from_gradient(lambda x: rosen(np.array(x)), lambda x: rosen_der(np.array(x)))
    assert len(gradcheck(f, (1.2, 0.5, 2.0)).checked) == 3


def test_a_backward_pass_that_reads_a_cache_gets_its_own():
    cache = {}

    def f(x):
        cache["out"] = np.exp(x)
        return cache["out"]

    op, x = from_gradient(f, lambda x: cache["out"]), Tensor(X, True)
    (op(x) + op(2 * x)).sum().backward()
    np.testing.assert_allclose(x.grad, np.exp(X) + 2 * np.exp(2 * X))


def graded(answer):
    def loss(w, b):
        return np.sum(w) + np.sum(b)

    report = gradcheck(from_gradient(loss, answer), np.ones((2, 3)), np.ones(3), raises=False)
    return list(report.verdicts.values())


def test_a_gradient_must_have_its_arguments_very_shape():
    assert graded(lambda w, b: (np.ones((2, 3)), np.ones((1, 3)))) == ["right", "wrong"]
    assert graded(lambda w, b: (np.ones(6), np.ones(3))) == ["wrong", "right"]


def test_gradients_as_nested_lists():
    assert graded(lambda w, b: [[[1.0] * 3] * 2, [1.0] * 3]) == ["right", "right"]


def test_an_answer_that_exits_is_wrong():
    assert graded(lambda w, b: sys.exit()) == ["wrong", "wrong"]
