"""`tg.scan` is the Python loop."""

from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
import tinygrad_mlp.torch as torch
from tinygrad_mlp import testing

XS = np.sin(np.arange(12.0)).reshape(4, 3)


def running_total(total, x):
    return total + x, total


@pytest.mark.parametrize("reverse", [False, True])
def test_each_y_lands_in_the_row_of_its_x(reverse):
    total, ys = tg.scan(running_total, np.zeros(3), XS, reverse=reverse)
    before = np.cumsum(XS[::-1], 0)[::-1] if reverse else np.cumsum(XS, 0)
    assert_allclose(total, XS.sum(0))
    assert_allclose(ys, before - XS, atol=1e-15)
    assert type(total) is type(ys) is np.ndarray


@pytest.mark.parametrize("reverse", [False, True])
def test_derivatives(reverse):
    def recurrence(weight, start, xs):
        def step(h, x):
            return np.tanh(weight @ h + x), h * x

        last, ys = tg.scan(step, start, xs, reverse=reverse)
        return ys + last

    shapes = [("n", "n"), ("n",), ("t", "n")]
    inputs = [testing.tensors(shape, min_value=-1, max_value=1) for shape in shapes]
    assert testing.gradcheck(recurrence, *inputs, order=2)


@dataclass
class Ball:
    height: float
    speed: float
    name: str = "ball"


def test_nestings_come_back_as_they_went_in():
    Sample = namedtuple("Sample", "height nothing")

    def step(carry, x):
        ball = Ball(carry["ball"].height + carry["ball"].speed, carry["ball"].speed - x[0])
        return {"steps": carry["steps"] + 1, "ball": ball}, Sample(ball.height, None)

    last, ys = tg.scan(step, {"ball": Ball(0.0, 3.0), "steps": 0}, [np.ones(3), None])
    assert last == {"ball": Ball(6.0, 0.0), "steps": 3}
    assert_array_equal(ys.height, [3, 5, 6])
    assert ys.nothing is None


def test_length_alone_and_no_steps():
    assert tg.scan(lambda n, _: (2 * n, None), 1, length=70) == (2**70, None)
    assert tg.scan(running_total, 1.5, np.zeros(0)) == (1.5, None)


@pytest.mark.parametrize("kind", [np.array, tg.tensor, torch.tensor])
def test_a_step_may_update_what_it_gets(kind):
    def step(total, x):
        x *= 2
        total += x
        return total, total

    start, xs = kind(np.zeros(3)), kind(XS)
    _, ys = tg.scan(step, start, xs)
    assert type(ys) is type(start)
    assert_allclose(np.asarray(ys), 2 * np.cumsum(XS, 0))
    assert not np.any(np.asarray(start))
    assert_array_equal(np.asarray(xs), XS)


def test_a_leaf_as_the_carry_may_be_updated_too():
    def double(h, _):
        h *= 2
        return h, None

    start = tg.tensor(1.0, requires_grad=True)
    tg.scan(double, start, length=3)[0].backward()
    assert (start.item(), start.grad) == (1, 8)


def test_pandas_and_ranges_are_sequences():
    frame = pd.DataFrame(XS, index=[3, 1, 2, 0])
    assert_allclose(tg.scan(running_total, np.zeros(3), frame)[0], XS.sum(0))
    assert tg.scan(running_total, 0, range(5))[0] == 10
    with pytest.raises(ValueError, match="two sequences in xs"):
        tg.scan(lambda c, x: (c, None), 0, (frame[0], frame[1].sort_index()))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tg.scan(running_total, 0.0, XS), ValueError, r"shape \(\) into shape \(3,\)"),
        (lambda: tg.scan(lambda c, x: ((c, c), None), 0.0, XS), ValueError, "nesting and shapes"),
        (
            lambda: tg.scan(lambda c, x: (Ball(0, 0, "other"), None), Ball(0, 0), XS),
            ValueError,
            "name='other'",
        ),
        (lambda: tg.scan(lambda c, x: (c + 1, x[:c]), 1, XS), ValueError, r"\(1,\) and a later"),
        (lambda: tg.scan(lambda c, x: c + x, np.zeros(3), XS), TypeError, r"\(carry, None\)"),
        (lambda: tg.scan(running_total, 0.0, [1.0, 2.0]), ValueError, "make it an array"),
        (lambda: tg.scan(running_total, 0.0), ValueError, "length="),
        (lambda: tg.scan(running_total, 0.0, (XS, XS[1:])), ValueError, r"\(4, 3\), \(3, 3\)"),
        (lambda: tg.scan(running_total, 0.0, XS, length=5), ValueError, "length is 5"),
        (lambda: tg.scan(running_total, 0.0, length=-1), ValueError, "at least 0"),
        (lambda: tg.scan(0.0, running_total, XS), TypeError, r"tg.scan\(f, init, xs\)"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()
