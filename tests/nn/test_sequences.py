"""Recurrent layers, attention and transformers: what the tables do not reach."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
from tinygrad_mlp import nn, testing


def test_second_derivatives_through_a_stack_of_sequence_layers():
    lstm = nn.LSTM(2, 2, bidirectional=True)
    encoder = nn.TransformerEncoderLayer(4, 2, 2, dropout=0, activation="gelu")
    testing.gradcheck(
        lambda x: encoder(lstm(x)[0], is_causal=True),
        tg.randn(2, 1, 2),
        params=[lstm.bias_hh_l0_reverse],
        order=2,
    )


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_a_layer_is_its_cell_in_a_loop(name):
    layer, cell, x = getattr(nn, name)(3, 2), getattr(nn, f"{name}Cell")(3, 2), tg.randn(4, 5, 3)
    layer.flatten_parameters()
    cell.load_state_dict({key.removesuffix("_l0"): v for key, v in layer.state_dict().items()})
    state = None
    for step, output in zip(x, layer(x)[0], strict=True):
        state = cell(step, state)
        assert_allclose(output.data, (state[0] if name == "LSTM" else state).data)


def test_recurrent_dropout_is_between_layers_and_only_in_training():
    x, single, double = tg.randn(4, 2, 3), nn.GRU(3, 2, dropout=1), nn.GRU(3, 2, 2, dropout=1)
    assert single(x)[0].data.all()
    outputs, last = double(x)
    assert last[0].data.all() and not outputs.data.any()
    assert double.eval()(x)[0].data.all()


def test_recurrent_memory_is_linear_in_the_length():
    def peak(length):
        layer, x = nn.LSTM(8, 8), tg.randn(length, 16, 8, requires_grad=True)
        tracemalloc.start()
        try:
            layer(x)[0].sum().backward()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(120) < 5 * peak(30)


def test_a_replaced_recurrent_weight_is_refused():
    layer = nn.RNN(1, 1, 2)
    with pytest.raises(TypeError, match="weight_hh_l1 is a Parameter"):
        layer.weight_hh_l1 = tg.ones(1, 1)


def test_the_three_ways_to_be_causal_agree():
    model = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8), 2).eval()
    x, mask = tg.randn(5, 2, 4), nn.Transformer.generate_square_subsequent_mask(5)
    expected = model(x, is_causal=True).data
    for out in (model(x, mask), model(x, mask < 0), model(x, mask, is_causal=True)):
        assert_allclose(out.data, expected)
    assert_allclose(model(x[:3], is_causal=True).data, expected[:3])
    assert not np.allclose(model(x).data, expected)


def test_a_query_that_sees_no_key_has_weights_of_zero():
    layer, x = nn.MultiheadAttention(4, 2), tg.randn(3, 2, 4, requires_grad=True)
    out, weights = layer(x, x, x, np.array([[True] * 3, [False] * 3]))
    out.sum().backward()
    assert_allclose(weights.data.sum(axis=-1), [[0] * 3, [1] * 3])
    assert np.isfinite(x.grad).all() and not x.grad[:, 0].any()


def test_two_masks_may_hold_the_lowest_float():
    x, mask = tg.randn(2, 4), np.array([0, np.finfo(float).min])
    _, weights = nn.MultiheadAttention(4, 2)(x, x, x, mask, attn_mask=np.stack([mask, mask]))
    assert weights.tolist() == [[1, 0], [1, 0]]


def test_attention_dropout_and_leaving_out_the_weights():
    layer, x = nn.MultiheadAttention(4, 2, dropout=1), tg.randn(3, 4)
    assert not layer(x, x, x)[0].data.any()
    out, weights = layer.eval()(x, x, x, need_weights=False)
    assert weights is None and out.data.all()
    assert_array_equal(out.data, layer(x, x, x)[0].data)


def test_the_layers_of_a_stack_are_copies_and_a_transformer_redraws_them():
    first, second = nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8), 2).layers
    assert first.linear1.weight is not second.linear1.weight
    np.testing.assert_equal(first.state_dict(), second.state_dict())
    first, second = nn.Transformer(4, 2, 2, 1, 8).encoder.layers
    assert (first.linear1.weight != second.linear1.weight).all()


def attend(*shapes, **options):
    return nn.MultiheadAttention(4, 2)(*[np.ones(shape) for shape in shapes], **options)


SQUARE = [(3, 2, 4)] * 3
REFUSALS = {
    r"\(L, N, 3\)": lambda: nn.GRU(3, 2)(np.ones((4, 1, 2))),
    "at least one time step": lambda: nn.GRU(3, 2, batch_first=True)(np.ones((4, 0, 3))),
    r"state of shape \(2, 5, 2\)": lambda: nn.RNN(3, 2, 2)(np.ones((4, 5, 3)), np.ones((5, 2))),
    r"pair \(h, c\)": lambda: nn.LSTM(1, 1)(np.ones((2, 1)), np.ones((2, 1))),
    "'tanh' or 'relu'": lambda: nn.RNN(1, 1, nonlinearity="gelu"),
    "less than hidden_size": lambda: nn.LSTM(1, 2, proj_size=2),
    "must divide embed_dim": lambda: nn.MultiheadAttention(5, 2),
    "batch_first=True": lambda: attend((2, 3, 4), (2, 5, 4), (2, 5, 4)),
    r"key_padding_mask must have shape \(2, 3\)": lambda: attend(
        *SQUARE, key_padding_mask=np.ones((3, 2), bool)
    ),
    r"\(3, 3\) or \(4, 3, 3\)": lambda: attend(*SQUARE, attn_mask=np.ones((2, 3, 3))),
    "ambiguous": lambda: attend(*SQUARE, attn_mask=np.ones((3, 3), int)),
    "activation must be": lambda: nn.TransformerEncoderLayer(4, 2, 2, activation="swish"),
    "needs memory": lambda: nn.TransformerDecoderLayer(4, 2, 2)(np.ones((3, 4)), None),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_input_is_refused_with_its_cause(message):
    with pytest.raises((ValueError, TypeError), match=message):
        REFUSALS[message]()
