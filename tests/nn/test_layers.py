"""The layers' values against their definitions, their edge cases, and what they refuse."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
from tests.nn.table import STRATEGIES
from tinygrad_mlp import Tensor, nn, testing
from tinygrad_mlp.nn import functional as F


def value_and_slope(function, x):
    x = Tensor(x, requires_grad=True)
    out = function(x)
    out.sum().backward()
    return out.data, x.grad


@pytest.mark.parametrize(
    ("function", "values", "slopes"),
    [
        (F.identity, [-800, 0, 800], [1, 1, 1]),
        (F.step, [0, 1, 1], [0, 0, 0]),
        (F.relu, [0, 0, 800], [0, 0, 1]),
        (F.sigmoid, [0, 0.5, 1], [0, 0.25, 0]),
        (F.tanh, [-1, 0, 1], [0, 1, 0]),
        (F.leaky_relu, [-8, 0, 800], [0.01, 0.01, 1]),
        (F.elu, [-1, 0, 800], [0, 1, 1]),
        (F.silu, [0, 0, 800], [0, 0.5, 1]),
        (F.softplus, [0, math.log(2), 800], [0, 0.5, 1]),
        (F.gelu, [0, 0, 800], [0, 0.5, 1]),
        (nn.GELU("tanh"), [0, 0, 800], [0, 0.5, 1]),
    ],
)
def test_activations_at_zero_and_far_out(function, values, slopes):
    assert_allclose(value_and_slope(function, [-800, 0, 800]), [values, slopes], rtol=1e-15)


@pytest.mark.parametrize("function", [F.step, F.relu, F.leaky_relu, F.elu, F.softplus, F.gelu])
def test_activations_do_not_hide_nan(function):
    assert np.isnan(function([np.nan]).item())


@pytest.mark.parametrize(("dtype", "end"), [(np.float64, 37), (np.float32, 12)])
def test_exact_gelu_is_accurate_to_rounding_even_in_the_tail(dtype, end):
    x = np.linspace(-end, end, 20_001).astype(dtype)
    exact = np.array([v * math.erfc(-v / math.sqrt(2)) / 2 for v in x.tolist()])
    # Rounding x² / 2 in the exponent costs that many units in the last place, in any method.
    allowed = np.finfo(dtype).eps * (5 + np.minimum(x, 0) ** 2) * np.abs(exact)
    assert (np.abs(F.gelu(x).data - exact) <= allowed).all()


def test_tanh_gelu_follows_its_formula():
    x = np.linspace(-15, 15, 301)
    expected = 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    assert_allclose(F.gelu(x, "tanh").data, expected, atol=1e-14)


def test_inplace_changes_the_tensor_and_stays_differentiable():
    def doubled_relu(x):
        hidden = 2 * x
        assert F.relu(hidden, inplace=True) is hidden
        return hidden

    assert_array_equal(value_and_slope(doubled_relu, [-1, 3]), [[0, 6], [0, 2]])


def test_softmax_family():
    assert_array_equal(F.softmax([0, -np.inf]).data, [1, 0])
    assert_array_equal(F.log_softmax([[0, -800]]).data, [[0, -800]])
    assert_array_equal(F.softmax([[0, 9], [0, 9]], axis=0).data, np.full((2, 2), 0.5))
    assert F.logsumexp(np.zeros((2, 3)), axis=(0, 1), keepdims=True).tolist() == [[math.log(6)]]
    value, slope = value_and_slope(F.logsumexp, [-np.inf, -np.inf])
    assert value == -np.inf and slope.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("build", "fan_in"),
    [(lambda: nn.Linear(400, 90), 400), (lambda: nn.Conv2d(50, 80, 4, groups=2), 400)],
)
def test_weights_start_at_one_over_root_fan_in_and_biases_at_zero(build, fan_in):
    layer = build()
    assert layer.weight.data.std() == pytest.approx(fan_in**-0.5, rel=0.02)
    assert layer.weight.dtype == np.float64 and not layer.bias.data.any()
    tg.manual_seed(0)
    assert_array_equal(build().weight.data, layer.weight.data)


def test_linear_takes_a_data_frame_and_gives_contiguous_gradients():
    layer, frame = nn.Linear(2, 3), pd.DataFrame({"a": [1, 2], "b": [True, False]})
    out = layer(frame)
    assert_allclose(out.data, [[1, 1], [2, 0]] @ layer.weight.data.T)
    out.sum().backward()
    assert layer.weight.grad.flags.c_contiguous


def test_changing_an_input_after_the_forward_pass_does_not_change_the_gradient():
    layer, x, labels = nn.Linear(1, 2), np.array([[3.0]]), np.array([0])
    nn.init.zeros_(layer.weight)
    loss = F.cross_entropy(layer(x), labels)
    x[:], labels[:] = 10, 1
    loss.backward()
    assert layer.weight.grad.tolist() == [[-1.5], [1.5]]


@pytest.mark.parametrize(
    ("layer", "shape", "expected"),
    [
        (nn.Linear(2, 3), (0, 4, 2), (0, 4, 3)),
        (nn.Conv2d(2, 4, 3, groups=2), (0, 2, 4, 4), (0, 4, 2, 2)),
        (nn.MaxPool2d(2), (0, 2, 4, 4), (0, 2, 2, 2)),
        (nn.LayerNorm(2), (0, 2), (0, 2)),
        (nn.Flatten(), (0, 2, 3), (0, 6)),
    ],
)
def test_an_empty_batch_passes_through(layer, shape, expected):
    out, slope = value_and_slope(layer, np.zeros(shape))
    assert (out.shape, slope.shape) == (expected, shape)


@pytest.mark.parametrize("activation", ["tanh", nn.Tanh, nn.Tanh(), F.tanh, np.tanh])
def test_mlp_takes_an_activation_in_any_form(activation):
    model, x = nn.MLP([2, 3, 1], activation=activation), np.array([0.5, -2])
    first, _, second, _ = (parameter.data for parameter in model.parameters())
    assert_allclose(model(x).data, second @ np.tanh(first @ x))
    assert list(model.state_dict()) == ["0.weight", "0.bias", "2.weight", "2.bias"]
    assert len(nn.MLP([2, 3, 1], output_activation=activation)) == 4


CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]


@pytest.mark.parametrize(
    ("labels", "separable"), [([0, 0, 0, 1], True), ([0, 1, 1, 1], True), ([0, 1, 1, 0], False)]
)
def test_the_perceptron_learns_what_a_line_separates(labels, separable):
    perceptron = nn.Perceptron(2).fit(CORNERS, labels)
    assert (perceptron.predict(CORNERS).tolist() == labels) == separable
    assert (perceptron.mistakes[-1] == 0) == separable


def test_the_perceptron_rule():
    perceptron = nn.Perceptron(2, lr=0.5, dtype=np.float32)
    assert not perceptron.update([2, -4], 1)
    assert perceptron.update([2, -4], 0)
    assert (perceptron.weight.tolist(), perceptron.bias.item()) == ([-1, 2], -0.5)
    assert perceptron.weight.dtype == perceptron.bias.dtype == np.float32


@given(STRATEGIES["Conv2d"])
def test_convolution_equals_a_sum_over_each_window(case):
    layer, x = case.ours(), case.inputs[0]
    extent = np.multiply(layer.dilation, np.subtract(layer.kernel_size, 1))
    named = {"same": [(e // 2, e - e // 2) for e in extent], "valid": [(0, 0)] * 2}
    padding = named.get(layer.padding) or [(size, size) for size in layer.padding]
    mode = {"zeros": "constant", "replicate": "edge", "circular": "wrap", "reflect": "reflect"}
    padded = np.pad(x, [(0, 0)] * (x.ndim - 2) + padding, mode[layer.padding_mode])
    windows = np.lib.stride_tricks.sliding_window_view(padded, extent + 1, (-2, -1))
    windows = windows[(..., *[slice(None, None, n) for n in layer.stride + layer.dilation])]
    groups = np.split(windows, layer.groups, -5), np.split(layer.weight.data, layer.groups)
    parts = [np.einsum("...chwij,ocij->...ohw", *group) for group in zip(*groups, strict=True)]
    bias = 0 if layer.bias is None else layer.bias.data[:, None, None]
    assert_allclose(layer(x).data, np.concatenate(parts, -3) + bias, atol=1e-12)


def test_pooling_values():
    x = -np.arange(9.0).reshape(1, 3, 3)
    assert F.max_pool2d(x, 2, padding=1).tolist() == [[[0, -1], [-3, -4]]]
    assert F.avg_pool2d(x, 2, padding=1).tolist() == [[[0, -0.75], [-2.25, -6]]]
    assert F.avg_pool2d(x, 2, None, 1, count_include_pad=False).tolist() == [
        [[0, -1.5], [-4.5, -6]]
    ]
    assert F.avg_pool2d(x, 2, ceil_mode=True).tolist() == [[[-2, -3.5], [-6.5, -8]]]


def test_the_first_of_tied_maxima_gets_the_gradient():
    _, slope = value_and_slope(nn.MaxPool2d(2), [[[0, 7, 1, 1], [7, 7, 1, 1]]])
    assert slope.tolist() == [[[0, 1, 1, 0], [0, 0, 0, 0]]]


@pytest.mark.parametrize("name", ["MaxPool2d", "AvgPool2d", "Conv2d"])
def test_the_ops_that_rules_call_have_right_rules_in_turn(name):
    layer = nn.Conv2d(1, 1, 2) if name == "Conv2d" else getattr(nn, name)(2, stride=1)

    def slope(x):
        return tg.grad(lambda x: np.sin(layer(x)).sum())(x)

    testing.gradcheck(slope, tg.randn(1, 3, 3), order=2)


def test_an_infinite_gradient_does_not_reach_what_was_not_selected():
    _, slope = value_and_slope(lambda x: np.sqrt(F.max_pool2d(x, 2)), [[[-1, 0], [-2, -3]]])
    assert slope.tolist() == [[[0, np.inf], [0, 0]]]
    _, slope = value_and_slope(lambda x: np.sqrt(F.dropout(x)), np.full(50, 2))
    assert set(slope) == {0, 0.5}


def test_layer_norm_survives_a_large_offset_and_a_constant_row():
    out = F.layer_norm(np.float32([[10_001, 10_003], [5, 5]]), 2, [2, 3], [0, 1])
    assert_allclose(out.data, [[-2, 4], [0, 1]], rtol=1e-5)


@pytest.mark.parametrize(("momentum", "mean", "variance"), [(0.5, 3.5, 4.75), (None, 4, 5)])
def test_batch_norm_tracks_statistics_in_training_and_uses_them_in_eval(momentum, mean, variance):
    layer = nn.BatchNorm1d(1, eps=0, momentum=momentum)
    for batch in ([[1], [3]], [[4], [8]]):
        assert layer(Tensor(batch, requires_grad=True)).tolist() == [[-1], [1]]
    assert_allclose(layer.eval()([[7]]).item(), (7 - mean) / variance**0.5)
    assert [buffer.item() for buffer in layer.buffers()] == [mean, variance, 2]
    assert not any(buffer.requires_grad for buffer in layer.buffers())


def test_a_refused_batch_leaves_the_statistics_alone():
    layer = nn.BatchNorm1d(2)
    with pytest.raises(ValueError, match="more than one value"):
        layer(np.ones((1, 2)))
    np.testing.assert_equal(layer.state_dict(), nn.BatchNorm1d(2).state_dict())


def test_dropout_is_fresh_seeded_unbiased_and_off_in_eval():
    layer, x = nn.Dropout(0.75), np.ones(40_000)
    first, second = layer(x).data, layer(x).data
    assert set(first) == {0, 4} and (first != second).any()
    assert first.mean() == pytest.approx(1, abs=0.04)
    tg.manual_seed(0)
    assert_array_equal(layer(x).data, first)
    assert_array_equal(layer.eval()(x).data, x)
    assert not F.dropout(x, 1).data.any()


def test_embedding_sums_repeats_and_does_not_train_the_padding():
    layer = nn.Embedding(3, 1, padding_idx=-1)
    out = layer([[0, 2], [0, 1]])
    out.sum().backward()
    assert out[0, 1].item() == 0 and layer.weight.grad.tolist() == [[2], [1], [0]]
    pretrained = nn.Embedding.from_pretrained([[1.0], [2.0]])
    assert pretrained(1).tolist() == [2] and not pretrained.weight.requires_grad


def test_one_hot():
    assert F.one_hot([2, 0]).tolist() == [[0, 0, 1], [1, 0, 0]]
    assert F.one_hot(np.uint8(1), 3).tolist() == [0, 1, 0]


def test_attention_averages_what_each_query_may_see():
    zeros, value = np.zeros((3, 2)), [[3], [6], [12]]
    causal = F.scaled_dot_product_attention(zeros, zeros, value, is_causal=True)
    assert_allclose(causal.data, [[3], [4.5], [7]])
    mask = np.array([[0, 0, 0], [1, 0, 1], [0, 1, 0]], bool)
    out, slope = value_and_slope(lambda q: F.scaled_dot_product_attention(q, q, value, mask), zeros)
    assert out.tolist() == [[0], [7.5], [6]] and np.isfinite(slope).all()


def test_cells_with_zero_weights_halve_their_state():
    lstm, gru = nn.LSTMCell(1, 1), nn.GRUCell(1, 1)
    for parameter in lstm.parameters() + gru.parameters():
        nn.init.zeros_(parameter)
    hidden, cell = lstm([5], ([3], [4]))
    assert (hidden.item(), cell.item(), gru([5], [3]).item()) == (np.tanh(2) / 2, 2, 1.5)


ones = np.ones
REFUSALS = {
    "in_features must be an integer of at least 1": lambda: nn.Linear(0, 1),
    "out_features must be an integer": lambda: nn.Linear(1, 2.0),
    "device": lambda: nn.Linear(1, 1, device="cuda"),
    r"bias of shape \(3,\)": lambda: F.linear(ones(2), ones((3, 2)), ones(1)),
    "real numbers": lambda: nn.Linear(1, 1)(["a"]),
    "input and an output size": lambda: nn.MLP([2]),
    "unknown activation": lambda: nn.MLP([2, 1], "tahn"),
    "labels 0 and 1": lambda: nn.Perceptron(1).fit([[1]], [-1]),
    "n labels": lambda: nn.Perceptron(1).fit([[1]], [1, 0]),
    "pass dim=": lambda: F.softmax(ones((1, 1, 1))),
    "only one": lambda: F.softmax(ones(1), dim=0, axis=0),
    "'none' or 'tanh'": lambda: nn.GELU("erf"),
    "between 0 and 1": lambda: nn.Dropout(1.5),
    "from 0 to 2, but got -1": lambda: nn.Embedding(3, 1)([0, -1]),
    "from 0 to 1, but got 2": lambda: F.one_hot([2], 2),
    "whole numbers": lambda: nn.Embedding(3, 1)([0.5]),
    "max_norm": lambda: nn.Embedding(3, 1, max_norm=1),
    r"ends in \(3,\)": lambda: nn.LayerNorm(3)(ones((3, 1))),
    r"\(N, 2, H, W\)": lambda: nn.BatchNorm2d(2)(ones((4, 2))),
    "updated in place": lambda: F.batch_norm(ones((2, 1)), [0.0], [1.0], training=True),
    "Channels come before": lambda: nn.Conv2d(3, 1, 1)(ones((1, 8, 8, 3))),
    "does not fit": lambda: nn.Conv2d(1, 1, 3, dilation=2)(ones((1, 4, 9))),
    "pass dim=0": lambda: F.normalize([1, 2]),
    "does not split": lambda: nn.Unflatten(1, (2, -1))(ones((1, 5))),
    "must divide": lambda: nn.Conv2d(3, 4, 1, groups=2),
    "needs stride 1": lambda: nn.Conv2d(1, 1, 3, 2, "same"),
    "padding_mode": lambda: nn.Conv2d(1, 1, 3, padding_mode="mirror"),
    "at most half": lambda: F.max_pool2d(ones((1, 4, 4)), 2, padding=2),
    r"\(C, H, W\)": lambda: nn.AvgPool2d(2)(ones((4, 4))),
    "only padding": lambda: F.max_pool1d(np.ones((1, 2)), 2, 1, 1, 3, return_indices=True),
    "one time step": lambda: nn.GRUCell(1, 1)(ones((2, 2, 1))),
    r"state of shape \(2, 1\)": lambda: nn.GRUCell(1, 1)(ones((2, 1)), ones((1, 1))),
    r"pair \(h, c\)": lambda: nn.LSTMCell(1, 1)(ones((2, 1)), ones((2, 1))),
    "ambiguous": lambda: F.scaled_dot_product_attention(*ones((3, 1, 1)), [[1]]),
    "not both": lambda: F.scaled_dot_product_attention(*ones((3, 1, 1)), [[True]], is_causal=True),
    "must broadcast": lambda: F.scaled_dot_product_attention(*ones((3, 1, 1)), ones((2, 1))),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_refused_with_its_cause(message):
    with pytest.raises((ValueError, TypeError), match=message):
        REFUSALS[message]()


def test_a_vector_of_zeros_has_no_direction_and_a_finite_gradient():
    x = Tensor([[0.0, 0], [3, 4]], requires_grad=True)
    assert F.normalize(x).tolist() == [[0, 0], [0.6, 0.8]]
    cosine = F.cosine_similarity(x, [[1, 0]])
    cosine.sum().backward()
    assert cosine.tolist() == [0, 0.6] and np.isfinite(x.grad).all()


def test_a_reset_keeps_the_padding_row_at_zero():
    layer = nn.Embedding(3, 2, padding_idx=-1)
    layer.reset_parameters()
    assert layer.weight.data.any(axis=1).tolist() == [True, True, False]
