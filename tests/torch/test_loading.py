"""Data sets and loaders give PyTorch's kind of Tensor, whatever they are given."""

import numpy as np
import pytest

import tinygrad_mlp as tg
import tinygrad_mlp.torch as torch
from tinygrad_mlp.ops.trees import leaves
from tinygrad_mlp.torch.utils import data

SOURCES = {
    "array": np.asarray,
    "ours": torch.tensor,
    "plain": tg.Tensor,
    "recorded": lambda x: tg.Tensor(x, requires_grad=True),
}


class Stream(data.IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return ({"x": row} for row in self.rows)


@pytest.mark.parametrize("source", SOURCES)
def test_every_sample_and_batch_is_of_this_kind(source):
    rows = SOURCES[source](np.ones((4, 2)))
    table = data.TensorDataset(rows, np.arange(4))
    parts = [table, table + table, data.Subset(table, [1, 2]), *data.random_split(table, [2, 2])]
    found = [[part[0] for part in parts], data.default_collate([(rows[0], 1), (rows[1], 2)])]
    for dataset in (*parts, list(rows), Stream(rows), tg.data.TensorDataset(rows)):
        found += [list(data.DataLoader(dataset, size)) for size in (2, None)]
    for sampler in (data.RandomSampler(table), data.WeightedRandomSampler(torch.ones(4), 4)):
        found.append(list(data.DataLoader(table, 2, sampler=sampler)))
    found.append(list(data.DataLoader(table, batch_sampler=[[0, 1], [3]])))
    assert {type(x) for x in leaves(found)} == {torch.Tensor}


def test_numbers_are_collated_in_pytorch_s_dtypes(torch):
    (batch,) = torch.utils.data.DataLoader([(1, 0.5, True, np.float32(1), np.ones(2))] * 2, 2)
    expected = [torch.int64, torch.float64, torch.bool, torch.float32, torch.float64]
    assert [x.dtype for x in batch] == expected


def test_a_sample_is_a_view_and_a_batch_is_a_copy(torch):
    table = torch.utils.data.TensorDataset(rows := torch.zeros(2, 1))
    table[0][0].add_(1)
    next(iter(torch.utils.data.DataLoader(table, 2)))[0].add_(5)
    assert rows.tolist() == [[1], [0]]
