"""Every public function keeps PyTorch's kind of Tensor, and computes on it as on a plain one."""

import inspect
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_mlp as tg
import tinygrad_mlp.torch as torch
from tests.nn.table import STRATEGIES, marked
from tests.ops.pytorch import table as pytorch
from tests.ops.table import OPS
from tinygrad_mlp.ops.trees import leaves, map_leaves

FEW = settings(max_examples=max(settings().max_examples // 7, 2))


def outcome(f, inputs, sources):
    """The results and the gradients as arrays, and the classes of the Tensors among them."""
    results = leaves(f(*inputs))
    recorded = [np.sum(np.sin(y)) for y in results if getattr(y, "requires_grad", False)]
    found = [*results, *(tg.gradients(sum(recorded), sources) if recorded else [])]
    kinds = {x._tensor_class for x in found if isinstance(x, tg.Tensor)}
    return [np.array(x.detach() if isinstance(x, tg.Tensor) else x) for x in found], kinds


def assert_alike(ours, plain):
    assert ours[1] <= {torch.Tensor} and plain[1] <= {tg.Tensor}
    for x, expected in zip(ours[0], plain[0], strict=True):
        np.testing.assert_allclose(x, expected, 1e-6, 1e-9)


@pytest.mark.parametrize("name", [name for name in OPS if not name.startswith("Tensor.")])
@FEW
@given(data=st.data())
def test_numpy_s_functions(name, data):
    call, found = data.draw(OPS[name]), []
    for library in (torch, tg):
        inputs = [library.tensor(x, requires_grad=True) for x in call.arrays]
        found.append(outcome(call, inputs, inputs))
    assert_alike(*found)


@pytest.mark.slow
@pytest.mark.parametrize("line", pytorch.LINES)
@settings(max_examples=1)
@given(arrays=pytorch.inputs())
def test_pytorch_s_functions_and_methods(line, arrays):
    inputs = [torch.tensor(x, requires_grad=True) for x in arrays]
    assert outcome(pytorch.function_of(line, torch), inputs, inputs)[1] <= {torch.Tensor}


OURS_ALONE = ("MLP", "HalfSquaredErrorLoss")


@pytest.mark.parametrize("name", marked(name for name in STRATEGIES if name not in OURS_ALONE))
@FEW
@given(data=st.data())
def test_layers_and_losses(name, data):
    case, found = data.draw(STRATEGIES[name]), []
    plain, layer = case.ours(), case.build(torch.nn)
    if isinstance(layer, tg.nn.Module):
        layer.double().load_state_dict(plain.state_dict())
        assert all(isinstance(part, torch.nn.Module) for part in layer.modules())
        assert all(type(x) is torch.nn.Parameter for x in layer.parameters())
        assert all(type(x) is torch.Tensor for x in layer.buffers())
    for library, f in [(torch, layer), (tg, plain)]:

        def tensor(x, library=library):
            is_array = isinstance(x, np.ndarray)
            return library.tensor(x, requires_grad=x.dtype.kind == "f") if is_array else x

        inputs = map_leaves(tensor, case.inputs)
        sources = [x for x in leaves(inputs) if getattr(x, "requires_grad", False)]
        tg.manual_seed(0)
        found.append(outcome(f, inputs, sources + getattr(f, "parameters", list)()))
    assert_alike(*found)


def test_the_namespace_has_all_of_the_library_s_pytorch_names():
    functions = [x for x in vars(tg).values() if inspect.isfunction(x)]
    homes = ("ops.pytorch", "ops.constructors")
    names = {f.__name__ for f in functions if any(home in f.__module__ for home in homes)}
    assert names - vars(torch).keys() == set()
    for ours, plain in [(torch.optim, tg.optim), (torch.distributions, tg.distributions)]:
        assert set(plain.__all__) - vars(ours).keys() == set()
    assert set(tg.nn.__all__) - vars(torch.nn).keys() == {
        *OURS_ALONE,
        "Perceptron",
        "functional_call",
    }


@pytest.mark.parametrize("name", ["bool", "uint8", "int32", "int64", "float32", "float64"])
def test_a_dtype_is_the_object_that_the_namespace_names(name):
    dtype = getattr(torch, name)
    x = torch.tensor([1, 0], dtype=dtype)
    for each in (x, x * x, torch.ones(2, dtype=dtype), pickle.loads(pickle.dumps(x))):
        assert each.dtype is dtype
