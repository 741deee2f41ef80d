"""Each layer and loss is right on complex numbers, or refuses them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tests.nn.table import PADS, STRATEGIES, marked
from tinygrad_mlp import Tensor, nn
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.ops.trees import leaves, map_leaves, rebuild

ACCEPTED = {
    *("Linear", "Conv1d", "Conv2d", "ConvTranspose1d", "ConvTranspose2d", "Tanh", "Identity"),
    *("Flatten", "Unflatten", "PixelShuffle", "PixelUnshuffle", "pad", *PADS),
}
WITH_SOME_OPTIONS = {"MLP", "RNN", "RNNCell", "Upsample"}  # Such as tanh, or mode="nearest".


def noise(shape, rng):
    return rng.uniform(-0.3, 0.3, shape) + 1j * rng.uniform(-0.3, 0.3, shape)


def complex_call(case):
    """The layer, its inputs, and all the Tensors among them and its parameters."""
    rng, layer = np.random.default_rng(0), case.ours()
    parameters = layer.astype(complex).parameters() if isinstance(layer, nn.Module) else []
    for parameter in parameters:
        parameter.data = noise(parameter.shape, rng)

    def converted(x):
        is_float = isinstance(x, np.ndarray) and x.dtype.kind == "f"
        return Tensor(noise(x.shape, rng), True) if is_float else x

    inputs = map_leaves(converted, case.inputs)
    return layer, inputs, [*parameters, *[x for x in leaves(inputs) if isinstance(x, Tensor)]]


def score(outputs):
    rng = np.random.default_rng(1)
    return sum((out * noise(out.shape, rng)).real.sum() for out in leaves(outputs))


@pytest.mark.parametrize("name", marked(STRATEGIES))
@settings(max_examples=max(3, settings().max_examples // 5))
@given(data=st.data())
def test_gradients_match_finite_differences_or_the_call_is_refused(name, data):
    layer, inputs, sources = complex_call(data.draw(STRATEGIES[name]))
    try:
        outputs = layer(*inputs)
    except TypeError as error:
        assert name not in ACCEPTED
        assert "real numbers" in str(error)
        return
    assert name in ACCEPTED | WITH_SOME_OPTIONS
    score(outputs).backward()
    for source in sources:
        start, direction = source.numpy(), noise(source.shape, np.random.default_rng(2))
        for move in (direction.real, 1j * direction.imag):
            ends = []
            for size in (1e-6, -1e-6, 0):
                source.data = start + size * move
                ends.append(score(layer(*inputs)).item())
            assert_allclose(np.vdot(source.grad, move).real, (ends[0] - ends[1]) / 2e-6, atol=1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(STRATEGIES.keys() - ACCEPTED - WITH_SOME_OPTIONS))
@given(data=st.data())
def test_one_complex_input_among_real_ones_is_refused(name, data):
    case = data.draw(STRATEGIES[name])
    layer, flat = case.ours(), leaves(case.inputs)
    for chosen in [x for x in flat if isinstance(x, np.ndarray)]:
        inputs = rebuild(case.inputs, [x + 1j if x is chosen else x for x in flat])
        with pytest.raises(TypeError, match="real numbers"):
            layer(*inputs)


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:Using padding='same'", "ignore:Complex modules")
@pytest.mark.parametrize("name", sorted(ACCEPTED))
@given(data=st.data())
def test_values_are_pytorchs(name, data):
    import torch

    case = data.draw(STRATEGIES[name])
    (ours, (x,), _), theirs = complex_call(case), case.build(torch.nn)
    if isinstance(ours, nn.Module):
        state = {key: torch.tensor(value) for key, value in ours.state_dict().items()}
        theirs.to(torch.complex128).load_state_dict(state)
    assert_allclose(ours(x).numpy(), theirs(torch.tensor(x.numpy())).detach(), atol=1e-12)


def test_a_layer_takes_its_input_in_the_dtype_of_its_weight():
    layer, x = nn.Linear(2, 1, dtype=np.complex64), Tensor([1.0, 2.0], True)
    layer(x).imag.sum().backward()
    assert layer(x).dtype == np.complex64
    assert_allclose(x.grad, layer.weight.numpy()[0].imag)
    assert "3" in str(layer.summary(np.ones(2) * 1j))
    for call in (nn.Linear(2, 1), nn.LayerNorm(2), lambda z: F.mse_loss(x, z)):
        with pytest.raises(TypeError, match="imaginary part"):
            call(np.array([1j, 2]))


def test_complex_settings_of_real_work_are_refused():
    with pytest.raises(TypeError, match="imaginary part"):
        F.pad(np.ones(2), (1, 0), value=1j)
    with pytest.raises(TypeError, match="imaginary part"):
        nn.Perceptron(2, dtype=complex).fit(np.eye(2), [0, 1])


def test_conversions_keep_imaginary_parts():
    model = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1, dtype=complex))
    before = model[1].weight.numpy()
    assert [p.dtype.char for p in model.float().parameters()] == [*"ffDD"]
    with pytest.raises(TypeError, match="imaginary parts"):
        model.to(np.float64)
    assert [p.dtype.char for p in model.parameters()] == [*"ffDD"]
    assert [p.dtype.char for p in model.to(np.complex64).double().parameters()] == [*"FFFF"]
    assert_array_equal(model[1].weight.numpy(), before.astype(np.complex64))


def test_a_state_loads_unless_a_part_would_be_lost():
    real, narrow, wide = (nn.Linear(2, 2, dtype=dtype) for dtype in "dFD")
    for source in (real, wide):
        narrow.load_state_dict(source.state_dict())
        assert_array_equal(narrow.weight.numpy(), source.weight.numpy().astype("F"))
    with pytest.raises(ValueError, match=r"weight: expected real numbers.*complex128"):
        real.load_state_dict(wide.state_dict())


def test_both_parts_are_drawn():
    z = nn.Linear(100, 100, dtype=complex).weight.numpy()
    assert_allclose([z.real.var(), z.imag.var()], 0.005, rtol=0.1)
    z = nn.init.uniform_(z, 1, 2)
    assert_allclose([z.mean(), z.var()], [1.5 + 1.5j, 1 / 6], rtol=0.1)
    q = nn.init.orthogonal_(np.zeros((2, 3), complex))
    assert_allclose(q @ q.conj().T, np.eye(2), atol=1e-12)
    assert q.imag.all()
    with pytest.raises(TypeError, match="float dtype"):
        nn.init.trunc_normal_(z)


@pytest.mark.parametrize("make", [np.array, Tensor])
def test_a_complex_constant_does_not_fit_real_numbers(make):
    target = make([1.0, 2.0])
    with pytest.raises(TypeError, match="imaginary part"):
        nn.init.constant_(target, np.complex128(3j))
    assert target.tolist() == [1, 2]
