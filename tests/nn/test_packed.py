"""Packed sequences, against each sequence run alone and against finite differences."""

import copy

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
from tinygrad_mlp import nn, optim, testing
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.nn.utils import rnn
from tinygrad_mlp.nn.utils.rnn import PackedSequence, pack_padded_sequence, pad_packed_sequence
from tinygrad_mlp.ops.trees import leaves, map_leaves

LAYERS = [("RNN", {"nonlinearity": "relu"}), ("GRU", {}), ("LSTM", {}), ("LSTM", {"proj_size": 2})]
each_layer = pytest.mark.parametrize(("name", "options"), LAYERS)
backends = pytest.mark.parametrize("backend", ["numpy", "native"])
any_lengths = st.lists(st.integers(1, 4), min_size=1, max_size=4)


def pack(x, lengths):
    return pack_padded_sequence(x, lengths, enforce_sorted=False)


def batch(lengths, filler=np.nan, steps=5):
    is_real = np.arange(steps)[:, None, None] < np.array(lengths)[:, None]
    return np.where(is_real, tg.randn(steps, len(lengths), 2).numpy(), filler)


def random_state(layer, count):
    shapes = layer(np.zeros((count, count, 2)))[1]
    return map_leaves(lambda x: tg.randn(*x.shape, requires_grad=True), shapes)


def squares(tree):
    return sum((x * x).sum() for x in leaves(tree))


def assert_all_close(found, expected, tolerance=1e-10):
    for x, y in zip(leaves(found), leaves(expected), strict=True):
        x, y = (tg.as_tensor(each).detach().numpy() for each in (x, y))
        assert x.shape == y.shape
        assert_allclose(x, y, rtol=tolerance, atol=tolerance, equal_nan=False)


@each_layer
@given(any_lengths, st.integers(1, 2), st.booleans(), st.sampled_from([np.nan, np.inf]))
def test_each_sequence_gets_what_it_gets_alone(name, options, lengths, depth, two_way, filler):
    layer = getattr(nn, name)(2, 3, depth, bidirectional=two_way, batch_first=True, **options)
    x, hx = tg.tensor(batch(lengths, filler), requires_grad=True), random_state(layer, len(lengths))
    outputs, state = layer(pack(x, lengths), hx)

    def part(state, i):
        return map_leaves(lambda each: each[:, i], state)

    together = [(y, part(state, i)) for i, y in enumerate(rnn.unpack_sequence(outputs))]
    alone = [layer(x[:length, i], part(hx, i)) for i, length in enumerate(lengths)]
    assert_all_close(together, alone)
    inputs = [x, *leaves(hx), *layer.parameters()]
    assert_all_close(*(tg.gradients(squares(each), inputs) for each in (together, alone)))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
@given(st.lists(st.integers(1, 3), min_size=1, max_size=2))
def test_first_and_second_derivatives(name, lengths):
    layer = getattr(nn, name)(2, 1, bidirectional=True)

    def run(x, hx):
        outputs, state = layer(pack(x, lengths), hx if name != "LSTM" else (hx, -hx))
        return pad_packed_sequence(outputs)[0], *leaves(state)

    x, hx = batch(lengths, 1.0, steps=3), tg.randn(2, len(lengths), 1)
    testing.gradcheck(run, x, hx, params=[layer.weight_hh_l0_reverse], order=2)


@given(any_lengths, st.booleans(), st.sampled_from([list, np.uint8, np.float32, tg.tensor]))
def test_padding_undoes_packing(lengths, batch_first, container):
    x = batch(lengths, -7.0).swapaxes(0, int(batch_first))
    packed = pack_padded_sequence(x, container(lengths), batch_first, enforce_sorted=False)
    padded, found = pad_packed_sequence(packed, batch_first, padding_value=-7, total_length=5)
    assert_array_equal(padded.numpy(), x)
    assert found.tolist() == lengths
    sequences = rnn.unpad_sequence(x, container(lengths), batch_first)
    assert_all_close(rnn.pack_sequence(sequences, enforce_sorted=False), packed)
    assert_all_close(rnn.unpack_sequence(packed), sequences)


def test_packed_words_can_be_embedded():
    words, table = [np.array([3]), np.array([1, 2, 0]), np.array([2, 2])], nn.Embedding(4, 2)
    packed = rnn.pack_sequence(words, enforce_sorted=False)
    assert packed.data.tolist() == [1, 2, 3, 2, 2, 0] and packed.batch_sizes.tolist() == [3, 2, 1]
    for rest in (packed[1:], packed[1:3]):
        embedded = PackedSequence(table(packed.data), *rest)
        assert_all_close(rnn.unpack_sequence(embedded), list(map(table, words)))


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float16, 2e-3), (np.float32, 1e-6)])
def test_results_have_the_layer_s_dtype(dtype, tolerance):
    layer, packed = nn.LSTM(2, 3, 2, bidirectional=True, dtype=dtype), pack(batch([2, 4]), [2, 4])
    outputs, state = layer(packed.to(dtype))
    assert {x.dtype for x in (outputs.data, *state)} == {np.dtype(dtype)}
    assert_all_close((outputs, state), layer.double()(packed.to(dtype).double()), tolerance)


def test_dropout_is_between_layers():
    layer, packed = nn.GRU(2, 3, 2, dropout=1), pack(batch([2, 4]), [2, 4])
    outputs, last = layer(packed)
    assert last[0].data.all() and not outputs.data.numpy().any()
    assert layer.eval()(packed)[0].data.numpy().all()


@pytest.mark.parametrize(
    ("lengths", "message"),
    [
        ([2, 0], "Leave out the empty ones"),
        ([4, 1], "do not fit a batch of 3 steps"),
        ([2, -1], "do not fit a batch of 3 steps"),
        ([2, 1, 1], "N lengths.*Check batch_first"),
        ([[2, 1]], "N lengths"),
        ([2, 1.5], "whole numbers"),
        ([1, 2], "enforce_sorted=False"),
    ],
)
def test_bad_lengths_are_refused_also_when_compiled(lengths, message):
    x, compiled = np.ones((3, 2, 1)), tg.jit(pack_padded_sequence)
    assert compiled(x, np.array([2, 1])).batch_sizes.tolist() == [2, 1]
    for function in (pack_padded_sequence, compiled):
        with pytest.raises(ValueError, match=message):
            function(x, np.array(lengths))


def test_bad_packed_sequences_are_refused():
    packed = pack(batch([3, 1]), [3, 1])
    with pytest.raises(ValueError, match="total_length must be an integer of at least 3"):
        pad_packed_sequence(packed, total_length=2)
    with pytest.raises(TypeError, match=r"PackedSequence\(data"):
        pad_packed_sequence(packed.data)
    with pytest.raises(ValueError, match=r"packed data must have shape \(steps, 3\)"):
        nn.GRU(3, 1)(packed)
    for wrong in (
        PackedSequence(packed.data[1:], *packed[1:]),
        PackedSequence(packed.data, [1, 3]),
    ):
        with pytest.raises(ValueError, match="must not increase, and must add up"):
            nn.GRU(2, 1)(wrong)


def with_gradients(layer, enforce_sorted=False):
    def run(x, lengths):
        outputs, state = layer(pack_padded_sequence(x, lengths, enforce_sorted=enforce_sorted))
        padded, counts = pad_packed_sequence(outputs, total_length=len(x))
        return padded, counts, state, tg.gradients(squares([padded, state]), layer.parameters())

    return run


@backends
@pytest.mark.parametrize("is_sorted", [False, True])
def test_compiled_code_follows_the_lengths(backend, is_sorted, traces):
    eager = with_gradients(nn.LSTM(2, 3, bidirectional=True), is_sorted)
    compiled = tg.jit(eager, backend=backend)
    for lengths, count in [([1, 5, 3], 1), ([2, 2, 5], 1), ([4, 1, 4], 2), ([3, 1, 5], 2)]:
        lengths = np.array(sorted(lengths, reverse=True) if is_sorted else lengths)
        x = batch(lengths)
        assert_all_close(compiled(x, lengths), eager(x, lengths))
        assert len(traces) == count  # One for each longest length and sum of lengths.


@backends
def test_a_compiled_layer_takes_and_gives_packed_sequences(backend):
    layer = nn.GRU(2, 3, bidirectional=True)
    compiled = tg.jit(layer, backend=backend)
    for lengths in ([1, 5, 3], [2, 2, 5], [1, 1, 2]):
        packed = pack(batch(lengths), lengths)
        found = compiled(packed)
        assert isinstance(found[0], PackedSequence)
        assert_all_close(found, layer(packed))


@pytest.mark.parametrize("is_packed", [False, True])
def test_the_program_does_not_grow_with_the_length(is_packed):
    layer = nn.LSTM(2, 3, bidirectional=True)

    def lines(steps):
        def run(x, lengths):
            state = layer(pack(x, lengths) if is_packed else x)[1]
            return tg.gradients(squares(state), layer.parameters())

        # Arrays from 2 kB get lines for their buffers. This batch is past that at either length.
        compiled, lengths = tg.jit(run), np.array([3] + [steps] * 511)
        compiled(batch(lengths, 0.0, steps), lengths)
        return len(compiled.source.splitlines())

    assert lines(20) == lines(200)


class Reader(nn.Module):
    def __init__(self):
        self.lstm = nn.LSTM(2, 1, bidirectional=True)

    def forward(self, x, lengths):
        h, _ = self.lstm(pack_padded_sequence(x, lengths, True, enforce_sorted=False))[1]
        return h[0] + h[1]


@pytest.mark.parametrize("jit", [True, "native"])
def test_compiled_training_follows_eager_training(jit):
    lengths, first = np.array([1, 3, 2, 3, 3, 1]), Reader()
    x, y = batch(lengths, 9.0).swapaxes(0, 1), tg.randn(6, 1).numpy()
    models = {False: first, jit: copy.deepcopy(first)}
    before = first.lstm.weight_ih_l0.numpy().copy()
    for mode, model in models.items():
        tg.manual_seed(0)
        options = {"loss": F.mse_loss, "optimizer": optim.SGD(model.parameters(), lr=0.1)}
        tg.fit(model, (x, lengths), y, epochs=3, batch_size=3, jit=mode, **options)
    assert not np.allclose(first.lstm.weight_ih_l0.numpy(), before)
    assert_all_close(*(model.parameters() for model in models.values()))


@pytest.mark.parametrize("in_batches", [False, True])
def test_fit_says_where_to_pack(in_batches):
    model, data = nn.GRU(2, 1), (rnn.pack_sequence([np.ones((3, 2))]), np.ones((1, 1)))
    optimizer = tg.optim.SGD(model.parameters(), lr=0.1)
    with pytest.raises(TypeError, match="pack in forward"):
        tg.fit(
            model,
            *([[data]] if in_batches else data),
            loss=nn.MSELoss(),
            optimizer=optimizer,
            epochs=1,
        )
