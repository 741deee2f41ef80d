"""The tutorial's engine is as short as it says, and its gradients are the real engine's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_mlp as tg
from tests.test_docs import ROOT, blocks
from tinygrad_mlp import testing

PAGE = ROOT / "docs" / "tutorial-engine.md"
SOURCE = "".join(blocks(PAGE)[:-2])  # The last two blocks use the real engine.
ENGINE = {}
exec(SOURCE, ENGINE)


def test_it_is_short_and_stands_alone():
    assert SOURCE.count("\n") <= 100 and "tinygrad_mlp" not in SOURCE
    assert f"{SOURCE.count(chr(10))} lines" in PAGE.read_text("utf-8")


@pytest.mark.parametrize("ufunc", ENGINE["TABLE"], ids=lambda ufunc: ufunc.__name__)
@given(data=st.data())
def test_each_rule_with_broadcasting_and_shared_results(ufunc, data):
    operands = testing.broadcastable(ufunc.nin, min_value=0.5, max_value=2)
    if ufunc is np.matmul:
        operands = st.tuples(testing.tensors((2, 3)), testing.tensors((3, 4)))
    arrays = data.draw(operands)

    def gradients(tensor):
        inputs = [tensor(array, requires_grad=True) for array in arrays]
        shared = ufunc(*inputs)
        (shared * shared + 3 * shared).sum().backward()
        return [x.grad for x in inputs]

    for small, real in zip(gradients(ENGINE["Tensor"]), gradients(tg.Tensor), strict=True):
        np.testing.assert_allclose(small, real, rtol=1e-12, atol=1e-12, strict=True)
