"""Custom ops with several outputs."""

import collections

import numpy as np
import pytest
import scipy.special
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
from tests.core.support import leaf
from tinygrad_mlp import testing, viz

X = np.array([[0.3, 1.2, 0.7], [2.0, 0.5, 1.5]])
Summary = collections.namedtuple("Summary", "scaled total best")

polar = tg.primitive(
    lambda x, y: (np.hypot(x, y), np.arctan2(y, x)),
    lambda grad, out, x, y: grad[0] * x / out[0] - grad[1] * y / out[0] ** 2,
    lambda grad, out, x, y: grad[0] * y / out[0] + grad[1] * x / out[0] ** 2,
    name="polar",
)
summary = tg.primitive(
    lambda x, by: Summary(x * by, np.sum(x**2), np.argmax(x)),
    lambda grad, out, x, by: grad.scaled * by + grad.total * 2 * x,
    name="summary",
)
sici = tg.primitive(
    scipy.special.sici, lambda grad, out, x: (grad[0] * np.sin(x) + grad[1] * np.cos(x)) / x
)
foreign = tg.primitive(
    lambda x: (np.asarray(x) ** 2, np.asarray(x).sum()),
    lambda grad, out, x: np.asarray(grad[0]) * 2 * np.asarray(x) + np.asarray(grad[1]),
)
CALLS = {
    "broadcast": lambda x: polar(x, x[0]),
    "one unused": lambda x: polar(x, 2.0)[1:],
    "shapes and options": lambda x: summary(x, by=3)[:2],
    "ufunc": sici,
}


@pytest.mark.parametrize("name", CALLS)
def test_derivatives_of_any_order(name):
    testing.gradcheck(CALLS[name], X, order=3)
    testing.gradcheck(CALLS[name], st.floats(0.5, 2).map(lambda n: n * X), order=2, examples=3)


def test_each_output_keeps_its_shape_and_dtype():
    plain, found = summary(X.astype("f4"), by=3), summary(leaf(X, "f4"), by=3)
    assert type(plain) is type(found) is Summary
    for tensor, array in zip(found, plain, strict=True):
        assert_array_equal(tensor.data, array, strict=True)
    assert [x.requires_grad for x in found] == [True, True, False]


def test_a_rule_runs_once_with_zeros_for_an_unused_output_and_none_for_integers():
    seen = []
    op = tg.primitive(
        lambda x: (x, 2 * x, 3 * x, x > 1), lambda grad, out, x: seen.append((grad, out)) or grad[0]
    )
    a, b, _, _ = op(leaf([1.0, 2.0]))
    (a + 5 * b).sum().backward()
    ((grad, out),) = seen
    assert_array_equal(grad[:3], [[1, 1], [5, 5], [0, 0]])
    assert grad[3] is None and out[3].tolist() == [False, True]


def test_a_large_output_that_no_rule_reads():
    x = leaf(np.ones(600_000))
    summary(x, by=3).total.backward()
    assert_array_equal(x.grad, 2)


def test_the_checker_names_a_rule_that_forgets_an_output():
    wrong = tg.primitive(lambda x: (x * x, 3 * x), lambda grad, out, x: grad[0] * 2 * x, name="two")
    with pytest.raises(testing.GradientError) as caught:
        testing.gradcheck(lambda x: wrong(np.sin(x)), X)
    assert caught.value.op == "two"


def test_a_foreign_rule_has_one_derivative():
    assert_allclose(tg.grad(lambda x: foreign(x)[0].sum())(X), 2 * X)
    with pytest.raises(TypeError, match="first derivative only"):
        tg.hessian(lambda x: foreign(x)[0].sum())(X)


@pytest.mark.parametrize(
    ("forward", "message"), [(lambda x: (), "empty"), (lambda x: (x, 2**53 + 1), r"2\*\*53")]
)
def test_bad_outputs_are_explained(forward, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tg.primitive(forward, lambda grad, out, x: grad[0])(leaf(1))


def test_a_drawing_shows_the_op_and_its_outputs():
    radius, angle = polar(leaf(3), leaf(4))
    source = viz.draw(radius * angle).source
    assert all(text in source for text in ("polar", "[0]", "[1]"))
    assert "layout" not in source.lower().replace("layout=dot", "") and "raised" not in source


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("f", [*CALLS.values(), foreign])
def test_compiled(f, backend):
    slope = tg.grad(lambda x: sum(np.sum(y * y) for y in f(x)))
    compiled = tg.jit(slope, backend=backend)
    for x in (X, X + 1, 2 * X):
        assert_allclose(compiled(x), slope(x), 1e-12)
