"""Layers for signals and images: what the tables do not reach."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy import ones
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
from tinygrad_mlp import nn
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.nn.layers.spatial import patches
from tinygrad_mlp.ops.trees import leaves


@pytest.mark.parametrize("axes", [1, 2])
def test_a_transposed_convolution_is_the_gradient_of_a_convolution(axes):
    x, weight = tg.randn(2, 4, *[8] * axes, requires_grad=True), tg.randn(6, 2, *[3] * axes)
    y = getattr(F, f"conv{axes}d")(x, weight, None, 2, 1, groups=2)
    y.backward(y.data)
    assert_allclose(getattr(F, f"conv_transpose{axes}d")(y, weight, None, 2, 1, 1, 2).data, x.grad)


@pytest.mark.parametrize("transposed", [False, True])
@given(st.data(), st.integers(1, 2), st.sampled_from([(1, 3), (2, 2), (3, 1)]))
def test_going_by_rows_changes_no_result(transposed, data, groups, channels):
    def pair(least, most):
        return data.draw(st.tuples(*[st.integers(least, most)] * 2))

    kind = nn.ConvTranspose2d if transposed else nn.Conv2d
    options = {"stride": pair(1, 2), "padding": pair(0, 3), "dilation": pair(1, 2)}
    layer = kind(*[groups * n for n in channels], pair(1, 4), **options, groups=groups)
    x = tg.randn(2, groups * channels[0], 8, 7, requires_grad=True)

    def results(goes_by_rows):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(patches, "_goes_by_rows", lambda *args: goes_by_rows)
            y, inputs = layer(x), [x, *layer.parameters()]
            first = tg.gradients(np.sin(y).sum(), inputs, create_graph=True)
            second = tg.gradients(sum(np.sin(each).sum() for each in first), inputs)
        return [each.detach() for each in (y, *first, *second)]

    for found, expected in zip(results(True), results(False), strict=True):
        assert_allclose(found, expected, 1e-9, 1e-9)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_long_rows_under_jit_and_vmap(backend):
    layer, x = nn.Conv2d(2, 2, 3, padding=1), np.random.default_rng(0).normal(size=(2, 8, 2, 4, 16))
    weights = {name: w.detach().numpy() for name, w in layer.named_parameters()}
    f = tg.grad(lambda x, w: np.sum(np.sin(nn.functional_call(layer, w, x))), (0, 1))
    compiled = tg.jit(f, backend=backend)
    compiled(x[0], weights)
    for found, all_found, expected in zip(
        *map(
            leaves, (compiled(x[1], weights), tg.vmap(f, (0, None))(x, weights), f(x[1], weights))
        ),
        strict=True,
    ):
        assert_allclose(found, expected, 1e-10, 1e-12)
        assert_allclose(all_found[1], expected, 1e-10, 1e-12)


def test_output_size_chooses_the_output_padding():
    layer, x = nn.ConvTranspose2d(1, 1, 3, 2), tg.randn(1, 1, 2, 2)
    expected = F.conv_transpose2d(x, layer.weight, stride=2, output_padding=(1, 0)).data
    for size in [(6, 5), (1, 1, 6, 5)]:
        assert_array_equal(layer(x, output_size=size).data, expected)


def test_a_new_transposed_convolution_keeps_the_scale_of_its_input():
    out = nn.ConvTranspose2d(64, 8, 4, 2, 1)(tg.randn(2, 64, 8, 8))
    assert out.data[..., 1:-1, 1:-1].std() == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("constant", [0, 0, 1, 2, 3]),
        ("reflect", [3, 2, 1, 2, 3]),
        ("replicate", [1, 1, 1, 2, 3]),
        ("circular", [2, 3, 1, 2, 3]),
    ],
)
def test_padding_and_cropping_at_once(mode, expected):
    out = F.pad([1, 2, 3, 4], (2, -1), mode)
    assert out.tolist() == expected and out.dtype.kind == "i"


def test_resizing_values():
    x = [[[0.0, 4]]]
    assert F.interpolate(x, scale_factor=2).tolist() == [[[0, 0, 4, 4]]]
    assert F.interpolate(x, 4, mode="linear").tolist() == [[[0, 1, 3, 4]]]
    assert F.interpolate(x, 3, mode="linear", align_corners=True).tolist() == [[[0, 2, 4]]]


def test_adaptive_windows_of_two_lengths_keep_an_infinity_to_themselves():
    x = [[1, np.inf, 3, 4, 8]]
    assert F.adaptive_avg_pool1d(x, 3).tolist() == [[np.inf, np.inf, 6]]
    assert F.adaptive_max_pool1d(x, 3).tolist() == [[np.inf, np.inf, 8]]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.pad(x, (0, 0), "reflect"),
        lambda x: F.pad(x, (-1, 0)),
        lambda x: F.interpolate(x, 2, mode="bilinear"),
        lambda x: F.adaptive_avg_pool2d(x, None),
    ],
)
def test_a_result_is_no_view_of_the_input(function):
    x = -tg.ones(1, 1, 2, 2)
    F.relu(function(x), inplace=True)
    assert (x.data == -1).all()


@pytest.mark.parametrize(("kind", "rest"), [(nn.Dropout1d, (3,)), (nn.Dropout2d, (2, 3))])
def test_whole_channels_are_dropped(kind, rest):
    layer, x = kind(0.75, True), tg.ones(50, 40, *rest)
    assert layer(x) is x
    channels = x.data.reshape(2000, -1)
    assert (channels == channels[:, :1]).all() and set(channels[:, 0]) == {0, 4}
    assert channels.mean() == pytest.approx(1, abs=0.2)
    assert (layer.eval()(ones(x.shape)).data == 1).all()


@pytest.mark.parametrize(
    ("layer", "shape"),
    [
        (nn.ConvTranspose2d(2, 3, 2, 2), (0, 3, 6, 6)),
        (nn.Upsample(4, mode="bilinear"), (0, 2, 4, 4)),
        (nn.AdaptiveMaxPool2d(2), (0, 2, 2, 2)),
        (nn.ReflectionPad2d(1), (0, 2, 5, 5)),
        (nn.GroupNorm(1, 2), (0, 2, 3, 3)),
    ],
)
def test_an_empty_batch(layer, shape):
    x = tg.zeros(0, 2, 3, 3, requires_grad=True)
    out = layer(x)
    out.sum().backward()
    assert (out.shape, x.grad.shape) == (shape, x.shape)


IMAGE = ones((1, 1, 2, 2))
REFUSALS = {
    r"\(N, 3, L\)": lambda: nn.Conv1d(3, 1, 1)(ones((1, 8, 3))),
    r"\(N, C, L\) or \(C, L\)": lambda: F.max_pool1d(IMAGE, 1),
    "one integer, not": lambda: nn.Conv1d(1, 1, (3, 3)),
    r"\(in, out / groups": lambda: F.conv_transpose2d(IMAGE, ones((1, 1, 2))),
    "less than the stride": lambda: nn.ConvTranspose2d(1, 1, 2, output_padding=1)(IMAGE),
    "leaves no output": lambda: nn.ConvTranspose2d(1, 1, 1, padding=1)(IMAGE),
    r"from \[5, 5\] to \[6, 6\]": lambda: nn.ConvTranspose2d(1, 1, 3, 2)(IMAGE, (7, 7)),
    "pairs of sizes": lambda: F.pad(IMAGE, (1, 1, 1)),
    "must be integers": lambda: F.pad(IMAGE, (1, 0.5)),
    "too short for reflect": lambda: F.pad(IMAGE, (2, 0), "reflect"),
    "crops more": lambda: F.pad(IMAGE, (-2, -1)),
    "value is for": lambda: F.pad(IMAGE, (1, 1), "circular", 3),
    "one integer or 4": lambda: nn.ZeroPad2d((1, 1)),
    "not 'cubic'": lambda: nn.Upsample(2, mode="cubic"),
    "for the linear modes": lambda: F.interpolate(IMAGE, 2, align_corners=False),
    "take 'bilinear'": lambda: F.interpolate(IMAGE, 2, mode="linear"),
    "either size": lambda: F.interpolate(IMAGE, 2, 2),
    "the new size": lambda: F.interpolate(IMAGE, scale_factor=0.1),
    "output_size": lambda: F.adaptive_avg_pool2d(IMAGE, (1, 1, 1)),
    "multiple of num_groups": lambda: F.group_norm(IMAGE, 2),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_refused_with_its_cause(message):
    with pytest.raises((ValueError, TypeError), match=message):
        REFUSALS[message]()
