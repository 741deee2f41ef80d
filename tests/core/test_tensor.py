import copy
import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import tinygrad_mlp as tg
from tests.core.support import gradient, leaf
from tinygrad_mlp import Tensor

CLEAN = np.array([[1.0, 0.0], [1.0, 1.0]])
FORMS = {
    "list": CLEAN.tolist(),
    "integers": CLEAN.astype(np.uint8),
    "booleans": CLEAN.astype(bool),
    "objects": CLEAN.astype(object),
    "big-endian": CLEAN.astype(">f8"),
    "strided": np.repeat(CLEAN, 2, axis=1)[:, ::2],
    "read-only": np.broadcast_to(CLEAN, (2, 2)),
    "pandas": pd.DataFrame({"a": [True, True], "b": [0.0, 1.0]}),
    "nullable": pd.DataFrame(CLEAN).astype("Int64"),
}


@pytest.mark.parametrize("form", FORMS)
def test_data_as_users_hold_it_acts_as_a_clean_array(form):
    data = FORMS[form]
    assert_array_equal(Tensor(data, requires_grad=True).data, CLEAN, strict=True)

    def f(x, c):
        return c * x + (c - x) ** 2 + x**c + np.maximum(x, c) @ c + (x > c) + np.hypot(x, c)

    point = [[0.5, 2], [3, 4]]
    assert_array_equal(
        gradient(lambda x: f(x, data), point), gradient(lambda x: f(x, CLEAN), point)
    )


@pytest.mark.parametrize("data", [1, 1.5, True, [1, 2], [], np.float32(1), np.ones(2, np.int8)])
def test_the_dtype_is_numpy_s(data):
    assert_array_equal(Tensor(data).data, np.array(data), strict=True)


@pytest.mark.parametrize("data", ["1", None, [1, None], pd.Series([1, None], dtype=object), {}])
def test_only_real_numbers_are_data(data):
    with pytest.raises(TypeError, match="real numbers"):
        Tensor(data)


def test_gradients_need_floats_and_a_flag():
    with pytest.raises(TypeError, match="float dtype"):
        Tensor([1]).requires_grad = True
    with pytest.raises(TypeError, match="True or False"):
        Tensor([1], np.float32)


def test_what_goes_in_and_what_comes_out_are_copies():
    source = np.ones(2)
    x, y = Tensor(source), Tensor(0.0)
    y.data = x.grad = source
    for array in (source, x.numpy(), np.asarray(x), x.clone().data):
        array[0] = 5
    with pytest.raises(RuntimeError, match="would not reach the original"):
        x.detach()[0] = 5
    detached = x.detach()
    detached += 5
    assert_array_equal([x.data, x.grad, y.data], np.ones((3, 2)))


def test_data_is_writable_and_assignable():
    x = leaf([1, 2])
    x.data -= 1
    x.data[0] = 4
    assert x.tolist() == [4, 1]
    x.data = np.ones(3, np.float32)
    (x * x).sum().backward()
    assert_array_equal(x.grad, np.full(3, 2, np.float32), strict=True)
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        (2 * x).data = [1.0]
    with pytest.raises(ValueError, match=r"shape \(1,\), not its Tensor.*\(3,\)"):
        x.grad = [1.0]


def test_freezing_detaching_and_cloning():
    x, frozen = leaf(2), leaf(3)
    frozen.requires_grad = False
    (x.clone() * x.detach() * frozen).backward()
    assert (x.grad, frozen.grad) == (6, None)


@pytest.mark.parametrize(
    "left", [np.array([3, 3]), np.float64(3), 3, [3, 3], pd.Series([3, 3]), Tensor(3)], ids=type
)
def test_anything_on_the_left_is_recorded(left):
    assert_array_equal(gradient(lambda x: left * x, [1, 2]), [3, 3])
    assert (left > leaf([1, 5])).tolist() == [True, False]


def test_python_s_functions():
    assert_array_equal(gradient(lambda x: sum(x) + max(x) + abs(-x[0]), [1, 2]), [2, 2])
    x = leaf([2.5])
    assert (len(x), int(x), bool(x), f"{x:.2f}", x.item()) == (1, 2, True, "2.50", 2.5)
    assert [part.item() for part in (*divmod(x, 2), round(x))] == [1, 0.5, 2]
    assert "abc"[Tensor(1)] == "b" and x in {x} and x != "text"
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        leaf([1, 2]).item()


@pytest.mark.parametrize(
    "lose",
    [
        np.asarray,
        Tensor,
        lambda x: np.array([x[0], x[1]]),
        lambda x: np.ones(2).dot(x),
        lambda x: np.ones(2).__iadd__(x),
        lambda x: np.ones(2).__setitem__(..., x),
        lambda x: np.copyto(np.ones(2), x),
        lambda x: np.add.at(np.ones(2), [0, 1], x),
        lambda x: np.full(2, x),
        lambda x: x * [x[0], x[1]],
        lambda x: np.ma.masked_array([1, 2], [0, 1]) * x,
        np.poly,
        np.spacing,
    ],
)
def test_a_gradient_cannot_be_lost_to_an_array(lose):
    x = leaf([1, 2])
    with pytest.raises(TypeError, match="gradient"):
        lose(x)
    with tg.no_grad():
        lose(x)


def test_float_raises_while_a_gradient_is_at_stake():
    y = leaf(1) * 2
    with pytest.raises(TypeError, match=r"\.item\(\)"):
        math.sqrt(y * 2)
    y.backward()
    assert float(y) == 2


HANDLES = {
    "before": lambda w, compute: (w.data, compute())[::-1],
    "after": lambda w, compute: (compute(), w.data),
    "a slice, before": lambda w, compute: (w.data[:], compute())[::-1],
    "of a view, before": lambda w, compute: (w.T.data, compute())[::-1],
    "of a view, after": lambda w, compute: (compute(), w[:].data),
}


@pytest.mark.parametrize("size", [1, 5000])
@pytest.mark.parametrize("take", HANDLES.values(), ids=HANDLES)
def test_a_write_into_data_reaches_the_tensor_and_no_gradient(take, size):
    w = leaf(np.full(size, 2.0))
    loss, array = take(w, lambda: (w * w[:] * w.detach()).sum())
    array -= 1
    loss.backward()
    assert set(w.grad) == {8} and set(w.tolist()) == {1}


def test_a_write_into_a_result_s_data_changes_no_gradient():
    x = leaf([0.0])
    y = np.exp(x)
    y.data[0] = 5
    y.backward()
    assert x.grad == 1 and y.item() == 5 and y.data is y.data


def test_repr():
    x = Tensor([1, 2], requires_grad=True, dtype=np.float32, name="x")
    assert repr(x) == "Tensor([1., 2.], dtype=float32, name='x', requires_grad=True)"
    assert repr(leaf(1) * 2) == "Tensor(2., op=multiply)"


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_and_pickles(clone):
    x = Tensor([1, 2], requires_grad=True, dtype=np.float32, name="x")
    x.grad = [5, 5]
    twin = clone(x)
    (twin * twin).sum().backward()
    assert (twin.name, twin.dtype) == ("x", np.float32)
    assert_array_equal([twin.grad, x.grad], [[7, 9], [5, 5]])

    result = clone((x * 2)[::-1])
    assert result.tolist() == [4, 2] and not result.requires_grad
