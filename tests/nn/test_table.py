"""What holds for every layer and loss."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_mlp as tg
from tests.narrow import HALF, assert_rounded, results_and_gradients
from tests.nn.table import LONG, PADS, STRATEGIES, TRANSFORMERS, marked
from tests.reading import OnlyWhatIsDeclared
from tinygrad_mlp import Tensor, nn, testing
from tinygrad_mlp.ops.modes import observing
from tinygrad_mlp.ops.trees import leaves, map_leaves, rebuild

every_case = pytest.mark.parametrize("name", marked(STRATEGIES))


def is_float(x):
    return hasattr(x, "dtype") and x.dtype.kind == "f"


def test_the_table_has_every_layer():
    classes = {name for name in nn.__all__ if name[0].isupper()}
    without_own_gradient = {"Module", "ModuleDict", "ModuleList", "Parameter", "Sequential"}
    assert classes - set(STRATEGIES) == without_own_gradient | {
        "Perceptron",
        "ParameterDict",
        "ParameterList",
    }


@every_case
@pytest.mark.parametrize("order", [1, 2])
@given(data=st.data())
def test_derivatives_match_finite_differences(name, order, data):
    case = data.draw(STRATEGIES[name])
    layer = case.ours()
    trained = layer if isinstance(layer, nn.Module) else []
    testing.gradcheck(
        lambda *flat: layer(*rebuild(case.inputs, flat)),
        *leaves(case.inputs),
        # The parts of a transformer have cases of their own, and all its weights take minutes.
        params=layer.parameters()[-2:] if name in TRANSFORMERS else trained,
        order=order,
    )


@pytest.mark.slow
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
    for out in outputs[: 1 if case.settings.get("return_indices") else None]:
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
        return leaves(
            function(
                *map_leaves(lambda x: convert(x) if isinstance(x, np.ndarray) else x, case.inputs)
            )
        )

    twin = pickle.loads(pickle.dumps(layer)) if isinstance(layer, nn.Module) else layer
    expected = run(copy.deepcopy(layer), Tensor)
    for results in (run(layer, awkward), run(twin, np.ndarray.tolist)):
        for result, wanted in zip(results, expected, strict=True):
            assert isinstance(result, Tensor)
            np.testing.assert_allclose(result.data, wanted.data, rtol=1e-10, atol=1e-12)


def run_in(dtype, case, arrays, scale=1):
    """The results, gradients and buffers of a layer that holds float16 numbers in `dtype`."""
    tg.manual_seed(1)
    layer = case.ours()
    is_module = isinstance(layer, nn.Module)
    if is_module:
        layer.to(np.float16).to(dtype)

    def call(*given):
        remaining = iter(given)
        inputs = map_leaves(lambda x: next(remaining) if is_float(x) else x, case.inputs)
        return tuple(leaves(layer(*inputs)))

    found = results_and_gradients(call, arrays, scale, layer.parameters() if is_module else ())
    return leaves([found, [x.data for x in layer.buffers() if is_float(x)] if is_module else []])


def check_float16(case, size=1, scale=1):
    halves = [np.asarray(size * x, np.float16) for x in leaves(case.inputs) if is_float(x)]
    exact = run_in(np.float32, case, [x.astype(np.float32) for x in halves], scale)
    for result, value in zip(run_in(np.float16, case, halves, scale), exact, strict=True):
        assert result.dtype == (np.float16 if is_float(value) else np.int64)
        if is_float(value):
            assert_rounded(result, value)
        else:  # The indices of maxima.
            np.testing.assert_array_equal(result, value)
    return exact


def keeps_integers(case):
    """Whether the layer only moves elements about."""
    is_nearest = case.name == "Upsample" and "nearest" in case.settings["mode"]
    names = ("Identity", "Flatten", "Unflatten", "PixelShuffle", "PixelUnshuffle", "pad", *PADS)
    return is_nearest or case.name in names


# An MLP or a transformer is several layers, and rounds between them.
@pytest.mark.parametrize("name", marked(n for n in STRATEGIES if n not in ("MLP", *TRANSFORMERS)))
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data())
@np.errstate(over="ignore")
def test_narrow_dtypes(name, data):
    case = data.draw(STRATEGIES[name])
    is_binary = name.startswith(("BCE", "KL"))  # They take probabilities.
    check_float16(case)
    check_float16(case, 1 if is_binary else 300, 2**-6)

    for dtype in [bool] if is_binary else [bool, np.uint8, np.int8]:
        wholes = [
            x > 0.5 if dtype is bool else np.rint(40 * x)
            for x in leaves(case.inputs)
            if is_float(x)
        ]
        arrays = [np.asarray(x, int).astype(dtype) for x in wholes]
        if arrays and not keeps_integers(case):
            if "attention" in name.lower():  # The dtype of a mask has a meaning.
                arrays[3:] = [x.astype(float) for x in arrays[3:]]
            result = run_in(np.float64, case, arrays)[0]
            exact = run_in(np.float64, case, [x.astype(float) for x in arrays])[0]
            np.testing.assert_array_equal(result, exact, strict=True)


@pytest.mark.parametrize("name", LONG)
def test_float16_in_long_arrays(name):
    exact = check_float16(LONG[name])
    assert all(np.abs(x).max() < HALF.max for x in exact), "it would not be compared"


@pytest.mark.slow
@every_case
@given(data=st.data())
def test_rules_read_only_what_they_declare(name, data):
    case = data.draw(STRATEGIES[name])
    layer = case.ours()
    if isinstance(layer, nn.Module) and data.draw(st.booleans()):
        layer.requires_grad_(False)
    inputs = map_leaves(lambda x: Tensor(x, True) if is_float(x) else x, case.inputs)
    parameters = layer.parameters() if isinstance(layer, nn.Module) else []
    sources = [x for x in (*parameters, *filter(is_float, leaves(inputs))) if x.requires_grad]
    total = sum((y * y).sum() for y in (*leaves(layer(*inputs)), *sources, Tensor(0.0, True)))
    expected = [x.numpy() for x in tg.gradients(total, sources)]
    with observing(OnlyWhatIsDeclared()):
        np.testing.assert_equal([x.numpy() for x in tg.gradients(total, sources)], expected)
