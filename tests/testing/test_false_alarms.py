"""The built-in rules are right, so no generated example may fail. The run counts its examples."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st

from tests.ops.table import OPS
from tinygrad_mlp.testing import broadcastable, expressions, gradcheck, tensors
from tinygrad_mlp.testing.diagnosis.errors import NothingChecked

powers_of_ten = st.integers(-12, 12).map(lambda power: 10.0**power)
ORDINARY = {"min_value": -10, "max_value": 10}  # The cases scale these themselves.
UNARY = [np.sin, np.tanh, np.arctan, np.exp, np.log, np.sqrt, np.abs, np.square, np.reciprocal]


@st.composite
def graphs(draw):
    count = draw(st.integers(1, 3))
    return draw(expressions(count)), draw(broadcastable(count, **ORDINARY)), draw(st.integers(1, 2))


@st.composite
def graphs_at_any_scale(draw):
    f, arrays, order = draw(graphs())
    return f, [array * draw(powers_of_ten) for array in arrays], order


@st.composite
def stretched_and_shifted(draw):
    function = draw(st.sampled_from(UNARY))
    inner, outer = draw(powers_of_ten), draw(powers_of_ten)
    shift, lift = (draw(st.just(0.0) | powers_of_ten) for _ in range(2))
    x = shift + draw(tensors(max_dims=1, **ORDINARY)) / inner
    return (lambda x: outer * function(inner * (x - shift)) + lift), [x], draw(st.integers(1, 2))


@st.composite
def table_of_ops(draw):
    call = draw(OPS[draw(st.sampled_from(sorted(OPS)))])
    return call, call.arrays, 2


@pytest.mark.parametrize(
    "cases", [graphs, graphs_at_any_scale, stretched_and_shifted, table_of_ops]
)
def test_no_false_alarm(cases):
    passed, count = [], settings().max_examples

    @settings(max_examples=count * (15 if count >= 200 else 3))
    @given(cases())
    def check(case):
        f, arrays, order = case
        try:  # Outside `@given`, where no mismatch is put down to overflow or saturation.
            with ThreadPoolExecutor(1) as thread:
                thread.submit(gradcheck, f, *arrays, order=order).result()
        except NothingChecked:
            reject()
        passed.append(1)

    check()
    print(f"{cases.__name__}: {len(passed)} examples, no false alarm")
    assert len(passed) >= count
