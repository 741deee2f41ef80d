import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

import tinygrad_mlp as tg
from tinygrad_mlp import nn, optim
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.training.inputs import training_and_validation

X = np.array([[3.0, 1], [0, 0], [2, 1], [5, 0]])
Y = np.array([1, 0, 0, 1])


def trained(x, y, **options):
    tg.manual_seed(0)
    model = nn.Linear(2, 2)
    optimizer = optim.Adam(model.parameters())
    options |= {"loss": F.cross_entropy, "epochs": 2, "batch_size": 3}
    return tg.fit(model, x, y, optimizer=optimizer, **options), model.state_dict()


def frame(second):
    return pd.DataFrame({"age": [3, 0, 2, 5], "paid": second}, index=[3, 2, 1, 0])


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X.tolist(), Y.tolist()),
        (X.astype(np.uint8), Y.astype(np.int8)),
        (np.asfortranarray(X), np.broadcast_to(Y, Y.shape)),
        (tg.Tensor(X, requires_grad=True), tg.Tensor(Y)),
        (frame([True, False, True, False]), pd.Series(Y, index=list("abcd"))),
        (frame([1, 0, 1, 0]).convert_dtypes(), pd.Series(Y, [3, 2, 1, 0], "category")),
    ],
)
def test_data_as_users_hold_it_trains_alike(x, y):
    assert_equal(trained(x, y, validation=(x, y)), trained(X, Y, validation=(X, Y)))


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X, Y[:3], "x has 4 rows, but y has 3"),
        (X[:0], Y[:0], "x has no rows"),
        (np.where(X == 2, np.nan, X), Y, "x has NaN at row 2, column 0, and 1 non-finite"),
        (np.ma.masked_equal(X, 2), Y, "x has NaN at row 2, column 0"),
        (X, [1, 0, -np.inf, 1], "y has -inf at row 2,"),
        (np.full((4, 2, 2), np.nan), Y, r"row 0, position \(0, 0\), and 16"),
        ([[1, 2], [3, "4"]], [0, 1], "x has '4' at row 1, column 1, which is not a number"),
        ([[1, 2], [None, 4]], [0, 1], "x has None at row 1, column 0"),
        ([[1, 2], [3]], [0, 1], r"row 1 of x has shape \(1,\), but row 0 has shape \(2,\)"),
        (X, list("abab"), "y has 'a' at row 0"),
        (np.where(X == 2, complex(1, np.nan), X), Y, "x has NaN at row 2, column 0"),
        (frame([1, np.nan, 1, 0]), Y, r"NaN at row 1 \(2\), column 1 \('paid'\)"),
        (frame([1, 0, "n/a", 0]), Y, r"'n/a' at row 2 \(1\), column 1 \('paid'\)"),
        (frame([1, None, 1, 0]).convert_dtypes(), Y, r"at row 1 \(2\), column 1 \('paid'\)"),
        (frame(pd.date_range("2020", periods=4)), Y, r"Timestamp.*column 1 \('paid'\)"),
        (iter(X), Y, "x must be an array, a list or a pandas object"),
    ],
)
def test_bad_data_is_pointed_at(x, y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        trained(x, y)
    with pytest.raises((ValueError, TypeError), match=r"validation [xy]"):
        trained(X, Y, validation=(x, y))


def test_validation_columns_must_match():
    table = frame([1, 0, 1, 0])
    with pytest.raises(ValueError, match="same order"):
        trained(table, Y, validation=(table[["paid", "age"]], Y))


def test_a_share_holds_out_the_same_scattered_rows_whatever_the_seed():
    rows = np.arange(100)
    kept, held_out = training_and_validation(rows, -rows, 0.2)
    tg.manual_seed(5)
    assert_equal(training_and_validation(rows, -rows, 0.2), (kept, held_out))
    kept_x, x, y = kept.data.take(kept.rows).inputs[0], *held_out.data.take(held_out.rows).arrays
    assert sorted([*kept_x, *x]) == list(rows) and len(x) == 20
    assert np.ptp(x) > 20
    assert_equal(y, -x)
