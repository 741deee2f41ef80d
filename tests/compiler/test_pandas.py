"""An argument that is no plain array keeps its behaviour. A table from outside is a setting."""

import numpy as np
import pandas as pd
import pytest

import tinygrad_mlp as tg
from tests.compiler.twins import assert_close
from tinygrad_mlp import nn

SERIES = pd.Series([1.0, np.nan, 4.0])
FRAME = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})


@pytest.mark.parametrize(
    ("f", "argument"),
    [
        (lambda x: x.std(), SERIES),
        (lambda x: x[0].sum(), [FRAME]),
        (nn.Linear(2, 1).requires_grad_(False), FRAME),
        (lambda x: x.sum(), np.ma.array([1.0, 2.0], mask=[0, 1])),
        (lambda x: (x * SERIES).std(), np.ones(3)),
    ],
)
def test_it_runs_uncompiled(jit, f, argument):
    with pytest.warns(tg.UsageWarning, match="uncompiled, because .*(Series|DataFrame|Masked)"):
        result = jit(f)(argument)
    assert_close(result, f(argument))


def test_a_table_from_outside_is_followed(traces):
    frame = FRAME.assign(name=["x", "y"])
    compiled = tg.jit(f := lambda x: x * frame["a"].to_numpy() * len(frame["name"][0]))
    for column, value in [("a", 1.0), ("a", 1.0), ("a", 5.0), ("name", "long")]:
        frame.loc[0, column] = value
        assert_close(compiled(np.ones(2)), f(np.ones(2)))
    assert len(traces) == 3


def test_the_codes_of_a_category_are_not():
    frame = pd.DataFrame({"c": pd.Categorical(["a", "b", "a"])})
    compiled = tg.jit(lambda x: x * frame["c"].cat.codes.to_numpy())
    with pytest.warns(tg.UsageWarning, match="`frame`"):
        assert compiled(np.ones(3)).tolist() == [0, 1, 0]
    frame["c"] = frame["c"].cat.reorder_categories(["b", "a"])
    assert compiled(np.ones(3)).tolist() == [1, 0, 1]
