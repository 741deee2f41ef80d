"""What holds for every layer and loss."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinygrad_mlp as tg
from tests.nn.table import STRATEGIES
from tinygrad_mlp import Tensor, nn, testing
from tinygrad_mlp.support.trees import leaves, map_leaves, rebuild

every_case = pytest.mark.parametrize("name", STRATEGIES)


def is_float(x):
    return x is not None and x.dtype.kind == "f"


def test_the_table_has_every_layer():
    classes = {name for name in nn.__all__ if name[0].isupper()}
    without_own_gradient = {"Module", "ModuleDict", "ModuleList", "Parameter", "Sequential"}
    assert classes - set(STRATEGIES) == without_own_gradient | {"Perceptron"}


@every_case
@pytest.mark.parametrize("order", [1, 2])
@given(data=st.data())
def test_derivatives_match_finite_differences(name, order, data):
    case = data.draw(STRATEGIES[name])
    layer = case.ours()
    testing.gradcheck(
        lambda *flat: layer(*rebuild(case.inputs, flat)),
        *leaves(case.inputs),
        params=layer if isinstance(layer, nn.Module) else [],
        order=order,
    )


@every_case
@given(data=st.data())
def test_float32_stays_float32_and_nothing_given_is_changed(name, data):
    case = data.draw(STRATEGIES[name])
    layer = case.ours()
    parameters = layer.float().parameters() if isinstance(layer, nn.Module) else []
    inputs = map_leaves(lambda x: Tensor(x, True, dtype="f4") if is_float(x) else x, case.inputs)
    sources = [*parameters, *filter(is_float, leaves(inputs))]
    before = [source.numpy() for source in sources]

    outputs = leaves(layer(*inputs))
    for out in outputs:
        assert out.dtype == np.float32
        value, upstream = out.numpy(), np.full(out.shape, 2, np.float32)
        out.backward(upstream, retain_graph=True)
        assert (upstream == 2).all() and np.array_equal(out.data, value)
    for position, source in enumerate(sources):
        assert np.array_equal(source.data, before[position])
        assert source.grad.dtype == np.float32 and np.isfinite(source.grad).all()
        assert not any(np.shares_memory(source.grad, other.grad) for other in sources[:position])


@every_case
@given(data=st.data())
def test_data_as_users_hold_it_and_copied_layers_give_the_same_tensor(name, data):
    case = data.draw(STRATEGIES[name])
    layer = case.ours()

    def awkward(x):
        x = np.array(x, order="F")
        x.flags.writeable = False
        return x

    def run(function, convert):
        tg.manual_seed(1)
        return leaves(function(*map_leaves(lambda x: x if x is None else convert(x), case.inputs)))

    twin = pickle.loads(pickle.dumps(layer)) if isinstance(layer, nn.Module) else layer
    expected = run(copy.deepcopy(layer), Tensor)
    for results in (run(layer, awkward), run(twin, np.ndarray.tolist)):
        for result, wanted in zip(results, expected, strict=True):
            assert isinstance(result, Tensor)
            np.testing.assert_allclose(result.data, wanted.data, rtol=1e-10, atol=1e-12)
