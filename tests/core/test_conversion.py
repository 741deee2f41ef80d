"""All outside data comes through one door, which refuses what it cannot keep."""

import operator

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose

import tinygrad_mlp as tg
from tests.core.support import leaf
from tinygrad_mlp import Tensor, nn, optim, testing, viz
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.ops.modes import muted

A = np.array([[1.0, 2.0], [3.0, 4.0]])


def fit(x, y):
    model = nn.Linear(2, 2)
    tg.fit(model, x, y, loss=F.mse_loss, optimizer=optim.SGD(model.parameters()), epochs=1)


DOORS = {
    "Tensor": Tensor,
    "a list": lambda a: Tensor([[a], [a]]),
    "data": lambda a: setattr(leaf(A), "data", a),
    "backward": lambda a: (2 * leaf(A)).backward(a),
    "operand": lambda a: leaf(A) * a,
    "comparison": lambda a: leaf(A) > a,
    "function": lambda a: np.concatenate([leaf(A), a]),
    "assignment": lambda a: tg.zeros(2, 2).__setitem__(..., a),
    "layer": lambda a: nn.Linear(2, 2)(a),
    "loss": lambda a: F.mse_loss(leaf(A), a),
    "state": lambda a: nn.Linear(2, 2, bias=False).load_state_dict({"weight": a}),
    "argument of a transform": tg.grad(np.sum),
    "closure of a transform": lambda a: tg.grad(lambda w: np.sum(w * a))(2.0),
    "vector of a transform": lambda a: tg.jvp(np.sin)(A, a),
    "jit": lambda a: muted()(tg.jit(nn.Linear(2, 2)))(a),  # Only a plain array compiles.
    "batches": lambda a: next(tg.data.batches(a)),
    "fit": lambda a: fit(a, A),
    "gradcheck": lambda a: testing.gradcheck(np.sin, a),
    "draw_model": lambda a: viz.draw_model(nn.Tanh(), a),
}


class Tagged(np.ndarray):
    def __array_finalize__(self, parent):
        self.tag = getattr(parent, "tag", None)


class Metres(np.ndarray):
    def __mul__(self, other):
        raise NotImplementedError


@pytest.mark.parametrize("door", DOORS.values(), ids=DOORS)
def test_what_would_lose_its_meaning_is_refused(door):
    with pytest.raises(ValueError, match=r"1 masked element|NaN at row 1, column 0"):
        door(np.ma.masked_equal(A, 3))
    with pytest.raises((TypeError, ValueError), match=r"csr_array is sparse.*toarray"):
        door(scipy.sparse.csr_array(A))
    with pytest.raises((TypeError, ValueError), match=r"a matrix has arithmetic.*np.asarray"):
        door(A.view(np.matrix))
    with pytest.raises((TypeError, ValueError), match=r"a Metres has arithmetic.*np.asarray"):
        door(A.view(Metres))


@pytest.mark.parametrize("door", DOORS.values(), ids=DOORS)
def test_what_loses_nothing_is_accepted(door, tmp_path):
    np.save(tmp_path / "a.npy", A)
    mapped = np.load(tmp_path / "a.npy", mmap_mode="r")
    frame = pd.DataFrame(A, index=[7, 3], columns=["a", "b"])
    for data in (np.ma.masked_equal(A, 9), A.view(Tagged), mapped, frame):
        door(data)


def test_a_masked_index_is_refused():
    with pytest.raises(ValueError, match="masked"):
        leaf(A)[np.ma.masked_equal([0, 1], 1)]


PAIRINGS = {
    "fit": fit,
    "batches": tg.data.batches,
    "split": lambda x, y: tg.data.split(x, y, held_out=0.5),
    "weighted labels": lambda x, y: F.cross_entropy(x, y["a"].astype(np.int32), [1, 2]),
    "perceptron": lambda x, y: nn.Perceptron(2).fit(x, y["a"]),
    "loss": F.l1_loss,
    "nll": lambda x, y: F.nll_loss(x, y["a"]),
    "vmap": tg.vmap(np.multiply),
    "an argument and data": tg.grad(lambda x, y: np.sum(x * y)),
    "transform": tg.grad(lambda x, y: np.sum(x * y), (0, 1)),
}


def table(index):
    return pd.DataFrame(np.ones((4, 2), int), index, ["a", "b"])


@pytest.mark.parametrize("pair", PAIRINGS.values(), ids=PAIRINGS)
def test_labels_that_pandas_would_align_otherwise_raise(pair):
    in_order, shuffled = range(4), [2, 0, 3, 1]
    for x, y in [(shuffled, shuffled), (in_order, [9, 2, 7, 5]), ("abcd", "efgh")]:
        pair(table(list(x)), table(list(y)))
    for x, y in [(shuffled, in_order), ("abcd", "badc"), ([1, 2, 4, 5], [1, 3, 4, 2])]:
        with pytest.raises(ValueError, match="matched by position"):
            pair(table(list(x)), table(list(y)))


def test_columns_in_another_order_raise():
    with pytest.raises(ValueError, match=r"\[a, b\] and \[b, a\]"):
        F.mse_loss(table(range(4)), table(range(4))[["b", "a"]])


def test_rows_of_a_list_in_another_order_raise():
    series = pd.Series([1.0, 2, 3], list("abc"))
    assert Tensor([series[:2], series[1:]]).tolist() == [[1, 2], [2, 3]]
    with pytest.raises(ValueError, match="different orders"):
        Tensor([series, series[::-1]])


def test_levels_in_another_order_raise():
    x = table(pd.MultiIndex.from_product([[1, 2], ["p", "q"]], names=["n", "letter"]))
    F.mse_loss(x, x.swaplevel())
    with pytest.raises(ValueError, match="matched by position"):
        F.mse_loss(x, x.swaplevel().sort_index())


def test_labels_of_other_types_do_no_harm():
    dates, missing = pd.date_range("2020", periods=4), pd.Index([1, 2, 3, pd.NA], dtype="Int64")
    assert len(tg.data.TensorDataset(table(dates), table(missing), table([1, 2, 3, 9]))) == 4


def test_an_argument_that_would_be_indexed_by_label_raises():
    first = tg.grad(lambda w: w[0].sum())
    first(pd.Series([10.0, 20, 30]))
    tg.grad(lambda w: (w[1:] * 2).sum())(pd.Series([10.0, 20, 30], index=[2, 1, 0]))
    for argument in (pd.Series([10.0, 20, 30], index=[2, 1, 0]), pd.DataFrame(A)):
        with pytest.raises(ValueError, match="index by position"):
            first(argument)


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
)
@pytest.mark.parametrize("data", [pd.Series([2.0, 3.0], ["a", "b"]), pd.DataFrame(A + 1)], ids=type)
def test_pandas_works_on_either_side_of_every_operator(data, name):
    def value_and_gradient(compute, other):
        x = leaf(A)
        result = compute(x * 1, other)
        result.sum().backward()
        return [*result.data.ravel(), *x.grad.ravel()]

    plain = getattr(operator, name)
    expected = value_and_gradient(plain, data.to_numpy())
    assert_allclose(value_and_gradient(plain, data), expected)
    expected = value_and_gradient(lambda x, other: plain(other, x), data.to_numpy())
    left = Tensor(data) if name == "matmul" else data  # pandas does not hand over its `@`.
    assert_allclose(value_and_gradient(lambda x, other: plain(other, x), left), expected)


def test_pandas_keeps_its_own_product_where_no_gradient_is_at_stake():
    product = pd.DataFrame(A) @ Tensor([1, 0])
    assert type(product) is pd.Series and product.tolist() == [1, 3]


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_series_is_not_updated_in_place(requires_grad):
    series, t = pd.Series([1.0, 2.0]), tg.ones(2, requires_grad=requires_grad)
    with pytest.raises(AttributeError, match="NotImplementedType"):  # pandas' own error.
        series += t
    assert series.tolist() == [1, 2] and (series + t).tolist() == [2, 3]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda t: scipy.sparse.csr_array(A).multiply(t), r"scipy.sparse.*@.*toarray"),
        (scipy.linalg.expm, r"scipy.linalg turns.*np.linalg.*tg.primitive"),
        (scipy.linalg.inv, r"scipy.linalg turns.*np.linalg.*tg.primitive"),
        (lambda t: pd.DataFrame(A).dot(t), r"pandas turns.*@"),
    ],
)
def test_a_library_that_wants_an_array_is_named(call, cause):
    with pytest.raises(TypeError, match=cause):
        call(leaf(A))


def test_row_stack_passes_its_defaults_on():
    x = leaf(A)
    assert np.vstack([x, x], dtype=None, casting="same_kind").shape == (4, 2)
