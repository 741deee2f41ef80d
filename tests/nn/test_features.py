"""Every layer and loss under `jit` and `vmap`, in drawings and summaries, and in files."""

import inspect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_mlp as tg
from tests.compiler.twins import assert_close
from tests.narrow import upstream
from tests.nn.table import STRATEGIES, TRANSFORMERS
from tinygrad_mlp import Tensor, nn, viz
from tinygrad_mlp.ops.trees import leaves, rebuild

QUICK = {"ConvTranspose2d"}
MODULES = [name for name in STRATEGIES if name[0].isupper()]
few = settings(max_examples=max(2, settings().max_examples // 4))


def mostly_slow(names):
    marked = [pytest.param(name, marks=[pytest.mark.slow] * (name not in QUICK)) for name in names]
    return pytest.mark.parametrize("name", marked)


def is_array(x):
    return isinstance(x, np.ndarray)


def with_gradients(case, layer):
    """A function from the case's arrays to the layer's results and all gradients."""
    flat = leaves(case.inputs)
    parameters = layer.parameters() if isinstance(layer, nn.Module) else []

    def function(*arrays):
        tensors = [Tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays]
        given = iter(tensors)
        inputs = rebuild(case.inputs, [next(given) if is_array(x) else x for x in flat])
        outputs = leaves(layer(*inputs))
        total = sum((out * upstream(out)).sum() for out in outputs)
        return outputs, tg.gradients(total, [x for x in tensors if x.requires_grad] + parameters)

    return function


@mostly_slow(STRATEGIES)
@pytest.mark.parametrize("backend", ["numpy", "native"])
@few
@given(data=st.data())
def test_compiled_equals_eager(name, backend, data):
    case = data.draw(STRATEGIES[name])
    arrays = list(filter(is_array, leaves(case.inputs)))
    eager = with_gradients(case, case.ours())
    compiled = tg.jit(with_gradients(case, case.ours()), backend=backend)
    for given_ in (arrays, [np.flip(x).copy() for x in arrays]):
        tg.manual_seed(1)
        expected = eager(*given_)
        tg.manual_seed(1)
        assert_close(compiled(*given_), expected)


@mostly_slow(STRATEGIES)
@few
@given(data=st.data())
def test_mapped_equals_a_loop(name, data):
    case = data.draw(STRATEGIES[name])._replace(training=False)
    layer, flat = case.ours(), leaves(case.inputs)
    stacks = [np.stack([x, np.flip(x)]) for x in flat if is_array(x)]
    stacks = [Tensor(x, requires_grad=x.dtype.kind == "f") for x in stacks]
    sources = [x for x in stacks if x.requires_grad]
    sources += layer.parameters() if isinstance(layer, nn.Module) else []

    def one(*arrays):
        given = iter(arrays)
        return leaves(
            layer(*rebuild(case.inputs, [next(given) if is_array(x) else x for x in flat]))
        )

    def results(outputs):
        total = sum((out * upstream(out)).sum() for out in outputs)
        return list(outputs), tg.gradients(total, sources)

    rows = [one(*[x[row] for x in stacks]) for row in range(2)]
    looped = [np.stack(parts) for parts in zip(*rows, strict=True)]
    assert_close(results(tg.vmap(one)(*stacks)), results(looped))


@mostly_slow(MODULES)
@few
@given(data=st.data())
def test_summaries_drawings_and_files(name, tmp_path_factory, data):
    case = data.draw(STRATEGIES[name])
    layer, fresh = case.ours(), case.build(nn)
    count = sum(parameter.size for parameter in layer.parameters())
    assert f"{count:,} parameters" in layer.summary(*case.inputs)
    assert "digraph" in viz.draw_model(layer, *case.inputs).source

    path = tmp_path_factory.mktemp("files") / "layer.safetensors"
    tg.save(path, layer)
    tg.load(path, fresh)
    np.testing.assert_equal(fresh.state_dict(), layer.state_dict())


# As in PyTorch, attention and transformers have no `reset_parameters`.
WITH_STATE = [
    name for name in MODULES if "device" in inspect.signature(getattr(nn, name)).parameters
]


@pytest.mark.parametrize("name", sorted(set(WITH_STATE) - {"MultiheadAttention", *TRANSFORMERS}))
@few
@given(data=st.data())
def test_a_reset_gives_what_the_constructor_does_in_the_same_tensors(name, data):
    case = data.draw(STRATEGIES[name])
    layer = case.ours()
    layer(*case.inputs)
    before = layer.parameters()
    tg.manual_seed(3)
    layer.reset_parameters()
    tg.manual_seed(3)
    np.testing.assert_equal(layer.state_dict(), case.build(nn).state_dict())
    assert all(a is b and a.requires_grad for a, b in zip(before, layer.parameters(), strict=True))


@pytest.mark.parametrize("name", WITH_STATE)
@settings(max_examples=1)
@given(data=st.data())
def test_device_and_dtype(name, data):
    kind, options = getattr(nn, name), data.draw(STRATEGIES[name]).settings
    layer = kind(**options, device="cpu", dtype=np.float32)
    assert {parameter.dtype for parameter in layer.parameters()} == {np.dtype(np.float32)}
    with pytest.raises(ValueError, match="no device 'cuda'"):
        kind(**options, device="cuda")
