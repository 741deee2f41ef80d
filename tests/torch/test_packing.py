"""Packed sequences do what PyTorch's do."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_mlp.torch as ours
from tinygrad_mlp.ops.trees import leaves


def test_the_usual_idioms(torch):
    rnn = torch.nn.utils.rnn
    packed = rnn.pack_sequence([torch.tensor([1, 2, 3]), torch.tensor([4])])
    data, batch_sizes, sorted_indices, unsorted_indices = packed
    assert data.tolist() == [1, 4, 2, 3] and batch_sizes.size(0) == 3
    assert sorted_indices is None and unsorted_indices is None
    assert packed.float().data.dtype == torch.float32
    assert packed.double().data.dtype == torch.float64
    assert packed.to("cpu", torch.float16).data.dtype == torch.float16
    assert packed.double().batch_sizes.dtype == torch.int64
    padded, lengths = rnn.pad_packed_sequence(rnn.PackedSequence(2 * data, batch_sizes), True, -1)
    assert padded.tolist() == [[2, 4, 6], [8, -1, -1]] and padded.dtype == torch.int64
    assert padded.size(1) == 3 and isinstance(lengths, torch.Tensor)
    assert [x.tolist() for x in rnn.unpad_sequence(padded, lengths - 1, True)] == [[2, 4], []]


@pytest.mark.torch
@pytest.mark.parametrize(
    ("name", "options"), [("RNN", {}), ("GRU", {}), ("LSTM", {}), ("LSTM", {"proj_size": 2})]
)
@given(st.lists(st.integers(1, 5), min_size=1, max_size=6), *[st.booleans()] * 3)
def test_values_and_gradients(name, options, lengths, batch_first, two_way, is_sorted):
    import torch as theirs

    lengths = sorted(lengths, reverse=True) if is_sorted else lengths

    def run(torch):
        rng, rnn = np.random.default_rng(0), torch.nn.utils.rnn

        def draw(*shape):
            return torch.tensor(rng.normal(size=shape), requires_grad=True)

        layer = getattr(torch.nn, name)(2, 3, 2, bidirectional=two_way, **options).double()
        layer.load_state_dict({key: draw(*x.shape) for key, x in layer.state_dict().items()})
        x = draw(len(lengths), 6, 2) if batch_first else draw(6, len(lengths), 2)
        h, c = (draw(2 + 2 * two_way, len(lengths), n) for n in (options.get("proj_size", 3), 3))
        packed = rnn.pack_padded_sequence(x, torch.tensor(lengths), batch_first, is_sorted)
        outputs, state = layer(packed, (h, c) if name == "LSTM" else h)
        padded = rnn.pad_packed_sequence(outputs, batch_first, 0.5, total_length=7)
        sum((each * draw(*each.shape)).sum() for each in leaves([padded[0], state])).backward()
        grads = [each.grad for each in (x, h, *layer.parameters())]
        found = leaves([packed, outputs, state, padded, rnn.unpack_sequence(outputs), grads])
        assert all(each is None or isinstance(each, torch.Tensor) for each in found)
        return [each.detach().numpy() for each in found if each is not None]

    for found, expected in zip(run(ours), run(theirs), strict=True):
        assert_allclose(found, expected, rtol=1e-9, atol=1e-9, strict=True)
