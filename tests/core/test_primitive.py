import math

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
from tests.core.support import gradient, leaf
from tinygrad_mlp import testing


def test_rules_in_numpy_broadcast_and_give_any_order():
    hypot = tg.primitive(
        np.hypot, lambda grad, out, a, b: grad * a / out, lambda grad, out, a, b: grad * b / out
    )
    testing.gradcheck(hypot, np.array([[1.0], [2.0]]), np.array([3.0, 4.0, 5.0]), order=2)
    assert_array_equal(hypot([3], 4), np.array([5.0]), strict=True)


def test_options_and_inputs_without_a_rule():
    scale = tg.primitive(
        lambda x, n, by: x * n * by, lambda grad, out, x, n, by: grad * n * by, None
    )
    x, n, by = leaf([1, 1]), leaf(2), np.array([3.0, 4.0])
    y = scale(x, n, by=by)
    by[:] = 0
    y.sum().backward()
    assert x.grad.tolist() == [6, 8] and n.grad is None
    with pytest.raises(TypeError, match="as an option"):
        scale(x, 1, by=n)
    with pytest.raises(TypeError, match=r"2 rule.*3 input"):
        scale(x, 1, 1)


def test_a_rule_runs_only_for_an_input_that_needs_it():
    first = tg.primitive(np.add, lambda grad, *_: grad, lambda *_: pytest.fail("not needed"))
    x, y = leaf(1), leaf(2)
    first(x, 1).backward()
    assert tg.gradients(first(x, y), x) == 1


@pytest.mark.parametrize("result", [np.ones(2), np.ones((5, 3)), np.ones((3, 1)), 1.0, None, "1"])
def test_an_impossible_gradient_names_the_op(result):
    broken = tg.primitive(np.exp, lambda *_: result, name="broken")
    x = leaf([1, 2, 3])
    with pytest.raises((ValueError, TypeError), match="input 0 of broken"):
        (broken(x) + x).sum().backward()
    assert x.grad is None


def test_the_function_gives_one_array_from_its_arguments():
    w = leaf(2)
    for function in (lambda x: x * w, lambda x: (x, x * w), lambda x: None):
        with pytest.raises(TypeError, match="one array of numbers"):
            tg.primitive(function, lambda grad, *_: grad)(leaf(1))
    with pytest.raises(TypeError, match="one rule"):
        tg.primitive(np.exp)


FOREIGN_RULES = {
    "ufunc": lambda grad, out, x: grad * scipy.special.tklmbda(x, 0),
    "converts": lambda grad, out, x: grad / (1 + np.exp(-np.asarray(x))),
    "math": lambda grad, out, x: grad / (1 + math.exp(-x)),
    "upstream": lambda grad, out, x: np.asarray(grad) * scipy.special.tklmbda(x, 0),
}


@pytest.mark.parametrize("kind", FOREIGN_RULES)
def test_foreign_code_works_at_first_order_and_says_so_at_second(kind):
    softplus = tg.primitive(lambda x: np.logaddexp(x, 0), FOREIGN_RULES[kind], name="softplus")
    assert gradient(softplus, 0) == tg.grad(softplus)(leaf(0)).item() == 0.5
    x = leaf(0)
    for second in (
        lambda: tg.hessian(softplus)(0.0),
        lambda: tg.grad(lambda x: tg.jvp(softplus)(x, 1.0))(0.0),
        lambda: tg.gradients(softplus(x) * x, x, create_graph=True).backward(),
    ):
        with pytest.raises(TypeError, match="softplus has a first derivative only"):
            second()
    if kind != "upstream":
        assert_allclose(tg.jvp(softplus)(0.0, 3.0), 1.5)


def test_a_broken_rule_shows_its_own_error_at_second_order():
    with pytest.raises(ZeroDivisionError):
        tg.hessian(tg.primitive(np.exp, lambda *_: 1 / 0))(1.0)


def _doubled_in_place(array, *_):
    array *= 2
    return array


@pytest.mark.parametrize("transform", [tg.grad, tg.hessian, lambda f: tg.jit(tg.grad(f))])
def test_writing_to_an_argument_raises(transform):
    in_rule = tg.primitive(lambda x: 2 * x, _doubled_in_place, name="double")
    in_forward = tg.primitive(_doubled_in_place, lambda grad, *_: 2 * grad, name="double")
    x = np.array([1.0, 2.0])
    for op, role in [(in_rule, "a rule"), (in_forward, "the forward function")]:
        with pytest.raises(RuntimeError, match=f"{role} of double writes to an argument"):
            transform(lambda x, op=op: (np.sin(x) + op(x)) @ x)(x)
    assert x.tolist() == [1, 2]


def test_a_recorded_rule_cannot_change_a_gradient_that_is_shared():
    double = tg.primitive(lambda x: 2 * x, _doubled_in_place)
    x = leaf([1, 2])
    assert tg.gradients((x + double(x)) @ [1, 5], x, create_graph=True).tolist() == [3, 15]


def test_a_buffer_that_is_used_again():
    buffer = np.empty(2)
    exp = tg.primitive(
        lambda x: np.exp(x, out=buffer), lambda grad, out, x: np.multiply(grad, out, out=buffer)
    )
    x = np.array([0.0, 1.0])
    assert_allclose(gradient(lambda x: exp(x) + exp(2 * x), x), np.exp(x) + 2 * np.exp(2 * x))
