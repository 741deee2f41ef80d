"""With `raises=False`, each input gets its own verdict."""

import numpy as np
import pytest

import tinygrad_mlp as tg
from tests.testing.hard_cases import BASE
from tests.testing.test_checking import Wave
from tinygrad_mlp import nn
from tinygrad_mlp.testing import from_gradient, gradcheck, tensors

P, X = {"W": np.array([[0.3], [-0.2]]), "b": np.array([0.1])}, np.array([[1.0, 2], [0.5, -1]])
W, B = "input 0, key 'W'", "input 0, key 'b'"


def loss(p, x):
    return np.tanh(x @ p["W"] + p["b"]).sum()


def solution(p, x):
    slopes = 1 - np.tanh(x @ p["W"] + p["b"]) ** 2
    return {"W": x.T @ slopes, "b": slopes.sum(0)}


def graded(backward, forward=loss):
    return gradcheck(from_gradient(forward, backward), P, X, raises=False)


def test_a_right_answer():
    report = graded(solution)
    assert report and report.wrong == () and report.errors == {}
    assert report.verdicts == {W: "right", B: "right", "input 1": "skipped"}


@pytest.mark.parametrize("slip", [None, np.nan, 1e30, 0.5, np.ones(7), "to do", ...])
@pytest.mark.parametrize(("key", "wrong", "right"), [("W", W, B), ("b", B, W)])
def test_one_wrong_input_leaves_the_other_right(slip, key, wrong, right):
    value = np.full(P[key].shape, slip) if isinstance(slip, float) else slip
    report = graded(lambda p, x: solution(p, x) | {key: value})
    assert not report and report.wrong == (wrong,) and f"{wrong}: wrong" in repr(report)
    assert report.verdicts == {wrong: "wrong", right: "right", "input 1": "skipped"}


def test_one_wrong_input_does_not_hide_another():
    report = graded(lambda p, x: {"b": 1.001 * solution(p, x)["b"]})
    assert report.wrong == (W, B) and "missing" in str(report.errors[W])
    assert report.errors[B].analytic == pytest.approx(1.001 * solution(P, X)["b"][0])


def unfinished(*args):
    raise NotImplementedError


@pytest.mark.parametrize(
    ("forward", "backward"),
    [
        (loss, unfinished),
        (unfinished, solution),
        (loss, lambda p, x: None),
        (lambda p, x: None, solution),
        (lambda p, x: np.nan, solution),
        (loss, lambda p, x: x.fill(0) or solution(p, X)),
    ],
)
def test_code_that_gives_no_answer_earns_nothing(forward, backward):
    report = graded(backward, forward)
    assert not report and {W, B} <= {*report.wrong} and "right" not in report.verdicts.values()


def test_a_tuple_with_one_wrong_shape():
    f = from_gradient(
        lambda x, b: (x + b).sum() ** 2, lambda x, b: (2 * (x + b).sum() + 0 * x,) * 2
    )
    assert gradcheck(f, X, BASE[:2], raises=False).verdicts == {
        "input 0": "right",
        "input 1": "wrong",
    }


def test_a_rule_that_raises_spoils_only_its_own_input():
    op = tg.primitive(np.multiply, unfinished, lambda grad, out, a, b: grad * a)
    report = gradcheck(lambda a, b, unused: op(a, b).relu(), BASE, BASE, BASE, raises=False)
    assert [*report.verdicts.values()] == ["wrong", "right", "right"]
    assert isinstance(report.errors["input 0"].__cause__, NotImplementedError)


def test_parameters():
    report = gradcheck(nn.Sequential(nn.Linear(2, 3), Wave()), X, raises=False)
    assert report.wrong == ("parameter 1.pitch",) and report.verdicts["parameter 0.bias"] == "right"


@pytest.mark.slow
def test_a_search_goes_on_for_the_other_inputs():
    f = from_gradient(
        lambda a, b, c: a + b + c, lambda a, b, c: (None, np.where(b > 5, np.nan, 1), 1)
    )
    report = gradcheck(f, tensors(()), tensors(()), tensors(()), examples=30, raises=False)
    assert report.wrong == ("input 0", "input 1") and report.points == 30


def test_a_mistake_in_the_call_still_raises():
    with pytest.raises(TypeError, match="params"):
        gradcheck(np.sin, BASE, params=[BASE], raises=False)
