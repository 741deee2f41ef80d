"""An argument that is not a plain array keeps its own behaviour."""

import warnings

import numpy as np
import pandas as pd
import pytest

import tinygrad_mlp as tg
from tests.compiler.twins import assert_close
from tinygrad_mlp import Tensor, nn
from tinygrad_mlp.nn import functional as F

SERIES = pd.Series([1.0, 2.0, 4.0])
FRAME = pd.DataFrame({"a": SERIES, "b": 1 - SERIES})
WEIGHTS = Tensor([1.0, 2.0], requires_grad=True)
LAYER = nn.Linear(2, 1)


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: F.mse_loss(LAYER(x)[:, 0], y),
        lambda x, y: ((tg.matmul(x, WEIGHTS) - y) ** 2).mean(),
        lambda x, y: LAYER(np.log(abs(x) + 1) / 255) / len(x) / x.shape[1],
        lambda x, y: (y[1:] * 2).sum() + y[0] + np.mean(y * y) + isinstance(y, pd.Series),
        lambda x, y: x.to_numpy().std() + y.values.std(),
    ],
)
def test_what_means_the_same_for_an_array_compiles(jit, f):
    compiled = jit(f)
    for scale in (1, 2):
        assert_close(compiled(FRAME * scale, SERIES * scale), f(FRAME * scale, SERIES * scale))
    assert compiled.source


@pytest.mark.parametrize(
    ("f", "argument"),
    [
        (lambda x: x.std(), SERIES),
        (lambda x: np.var(x), SERIES),
        (lambda x: (x * 2).std(), SERIES),
        (lambda x: x * 2, SERIES),
        (lambda x: x.sum(), FRAME),
        (lambda x: x["a"].to_numpy(), FRAME),
        (lambda x: x.a.to_numpy(), FRAME),
        (lambda x: len(list(x)), FRAME),
        (lambda x: (x[1:] + x[:-1]).sum(), SERIES),
        (lambda x: (x // 0).max(), SERIES.astype(int)),
        (lambda x: x.sum(), np.ma.array([1.0, 2.0], mask=[0, 1])),
        (lambda x: (x * SERIES).std(), np.ones(3)),
    ],
)
def test_the_rest_runs_uncompiled(jit, f, argument):
    with pytest.warns(tg.UsageWarning, match="uncompiled, because .*(Series|DataFrame|Masked)"):
        result = jit(f)(argument)
    assert type(result) is type(f(argument))
    np.testing.assert_array_equal(result, f(argument))


@pytest.mark.parametrize(
    ("f", "later"),
    [
        (lambda x, y: x.sum(), pd.Series([1.0, np.nan, 2.0])),
        (lambda x, y: x[0], pd.Series([1.0, 2.0, 4.0], [2, 1, 0])),
        (lambda x, y: (x * y).sum(), pd.Series([1.0, 2.0, 4.0], [7, 8, 9])),
    ],
)
def test_missing_values_and_labels_that_come_later_are_noticed(jit, f, later):
    compiled = jit(f)
    assert compiled(SERIES + 1, SERIES) == f(SERIES + 1, SERIES)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert compiled(later, SERIES) == f(later, SERIES)
    assert any("uncompiled" in str(each.message) for each in caught)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[:, 0],
        lambda x: x[1],
        lambda x: x.reshape(-1),
        lambda x: x.sum(axis=1, keepdims=True),
    ],
)
def test_a_function_that_works_only_on_the_array_still_gets_that(f):
    frame, compiled = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]}), tg.jit(f)
    with pytest.warns(tg.UsageWarning, match="arrays in place of its pandas arguments"):
        compiled(frame)
    np.testing.assert_array_equal(compiled(frame * 2), f(frame.to_numpy() * 2))
