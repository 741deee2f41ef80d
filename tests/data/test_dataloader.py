"""Data sets, samplers and the loader."""

import collections
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal

import tinygrad_mlp as tg
from tinygrad_mlp import data
from tinygrad_mlp.data import DataLoader, Subset, TensorDataset, default_collate
from tinygrad_mlp.ops.trees import map_leaves
from tinygrad_mlp.testing import gradcheck

X, Y = np.arange(20, dtype=np.float32).reshape(10, 2), np.arange(10)
Point = collections.namedtuple("Point", "x y")


def plain(tree):
    """With each Tensor, ours or PyTorch's, as its dtype and its numbers."""

    def described(x):
        assert not isinstance(x, np.ndarray)
        return (str(x.numpy().dtype), x.tolist()) if hasattr(x, "numpy") else x

    return map_leaves(described, tree)


def seeded(seed=0):
    return tg.Generator().manual_seed(seed)


def labels(loader):
    return [y.tolist() for _, y in loader]


@settings(max_examples=40)
@given(st.integers(1, 12), st.booleans(), st.booleans(), st.integers(0, 2), st.booleans())
def test_slicing_whole_gives_the_batches_of_row_by_row(size, shuffle, drop, depth, has_own_order):
    dataset = TensorDataset(tg.tensor(X), Y)
    for indices in [[7, -1, 3, 3, 0, 5], tg.tensor([4, 0, 1, 2])][:depth]:
        dataset = Subset(dataset, indices)
    order = {"sampler": [2, 0, -1]} if has_own_order else {"shuffle": shuffle}
    whole, by_row = (
        DataLoader(dataset, size, drop_last=drop, generator=seeded(), collate_fn=how, **order)
        for how in (None, lambda samples: default_collate(samples))
    )
    for _ in range(2):
        assert plain(batches := list(whole)) == plain(list(by_row))
        assert len(batches) == len(whole)


def test_it_takes_no_single_row_unless_the_users_code_would_be_skipped(monkeypatch):
    class Doubled(TensorDataset):
        def __getitem__(self, index):
            x, y = super().__getitem__(index)
            return x, 2 * y

    class Shifted(Subset):
        def __getitem__(self, index):
            return super().__getitem__(index - 1)

    class Backwards(data.SequentialSampler):
        def __iter__(self):
            return reversed([*super().__iter__()])

    class Together(TensorDataset):
        def __getitems__(self, indices):
            return [(0, len(indices))]

    dataset = Subset(TensorDataset(X, Y), [1, 2, 3])
    assert labels(DataLoader(Subset(Doubled(X, Y), [1, 2]), 2)) == [[2, 4]]
    assert labels(DataLoader(Shifted(dataset, [0, 1]), 2)) == [[2, 1]]
    assert labels(DataLoader(Together(X, Y), 6)) == [[6], [4]]
    monkeypatch.setattr(TensorDataset, "__getitem__", lambda *_: pytest.fail("row by row"))
    assert labels(DataLoader(dataset, 3)) == [[1, 2, 3]]
    assert labels(DataLoader(dataset, 3, sampler=Backwards(dataset))) == [[3, 2, 1]]
    assert labels(DataLoader(dataset, batch_sampler=[[2], (0, 1)])) == [[3], [1, 2]]


@pytest.mark.parametrize(
    "x", [X.tolist(), pd.DataFrame(X), np.asfortranarray(X), np.broadcast_to(X, X.shape)]
)
def test_data_as_users_hold_it(x):
    dataset = Subset(TensorDataset(x, pd.Series(Y)), pd.Series([4, 2], index=[1, 0]))
    assert [part.tolist() for part in dataset[0]] == [[8, 9], 4]
    assert [part.tolist() for part in next(iter(DataLoader(dataset, 2)))] == [
        [[8, 9], [4, 5]],
        [4, 2],
    ]


@pytest.mark.parametrize("collate", [None, lambda samples: default_collate(samples)])
def test_a_batch_is_its_own_and_passes_gradients_on(collate):
    def cubes(x):
        loader = DataLoader(TensorDataset(x), 2, sampler=[2, 0, 2], collate_fn=collate)
        return sum((batch**3).sum() for (batch,) in loader)

    gradcheck(cubes, np.sin(X[:3], dtype=float), order=2)
    dataset = TensorDataset(tg.tensor(X), array := X.copy())
    for batch in next(iter(DataLoader(dataset, 10, collate_fn=collate))):
        batch += 1
    assert_equal([dataset.tensors[0].data, array], [X, X])


def test_shuffling_follows_the_seed_or_else_its_own_generator():
    loader = DataLoader(TensorDataset(X, Y), 4, shuffle=True)
    tg.manual_seed(3)
    epochs = [labels(loader), labels(loader)]
    own = DataLoader(loader.dataset, 4, shuffle=True, generator=seeded(3))
    tg.manual_seed(3)
    assert [labels(own), labels(pickle.loads(pickle.dumps(own)))] == epochs
    assert labels(data.batches(X, Y, batch_size=4)) == epochs[0] != epochs[1]


def test_a_stream_is_batched_as_it_comes():
    class Count(data.IterableDataset):
        def __iter__(self):
            assert data.get_worker_info() is None
            return ((0, i) for i in range(5))

    assert labels(DataLoader(Count(), 2, num_workers=2, pin_memory=True)) == [[0, 1], [2, 3], [4]]
    assert labels(DataLoader(Count(), 2, drop_last=True)) == [[0, 1], [2, 3]]
    with pytest.raises(TypeError, match="len"):
        len(DataLoader(Count()))
    with pytest.raises(ValueError, match="own order"):
        DataLoader(Count(), shuffle=True)


@pytest.mark.parametrize(
    ("lengths", "sizes"),
    [([7, 3], [7, 3]), ([0.33, 0.33, 0.34], [4, 3, 3]), ([0.7, 0.2, 0.1], [7, 2, 1])],
)
def test_a_split_has_each_sample_once(lengths, sizes):
    parts = data.random_split(range(10), lengths, seeded())
    assert [len(part) for part in parts] == sizes
    assert sorted(found := [x for part in parts for x in part]) == list(range(10)) != found
    assert [*data.ConcatDataset(data.random_split(range(10), lengths, seeded()))] == found


def test_a_fraction_that_gets_nothing_warns():
    with pytest.warns(tg.UsageWarning, match="empty"):
        data.random_split(range(3), [0.9, 0.1])


def test_samplers():
    tg.manual_seed(0)
    assert [*data.SequentialSampler(X)] == [*range(10)]
    assert sorted(data.SubsetRandomSampler([5, 1, 9])) == [1, 5, 9]
    longer = [*data.RandomSampler(X, num_samples=25)]
    assert len(longer) == 25 and sorted(longer[:10]) == sorted(longer[10:20]) == [*range(10)]
    drawn = [*data.RandomSampler(X, True, 10_000)]
    assert_allclose(np.bincount(drawn), 1000, atol=150)  # Five deviations.
    assert set(np.bincount(drawn)) != {1000}
    weighted = data.WeightedRandomSampler(tg.tensor([1, 0, 3]), 10_000)
    assert_allclose(np.bincount([*weighted]), [2500, 0, 7500], rtol=0.09)
    assert sorted(data.WeightedRandomSampler([1, 0, 99], 2, replacement=False)) == [0, 2]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TensorDataset(X, Y[:3]), "equally many rows"),
        (lambda: Subset(X, Y > 3), "flatnonzero"),
        (lambda: DataLoader(X, 0), "batch_size"),
        (lambda: DataLoader(iter(X)), "IterableDataset"),
        (lambda: DataLoader([], shuffle=True), "empty"),
        (lambda: DataLoader(X, shuffle=True, sampler=[0]), "leave out shuffle"),
        (lambda: DataLoader(X, 2, batch_sampler=[[0]]), "leave out batch_size"),
        (lambda: DataLoader(X, None, drop_last=True), "leave out drop_last"),
        (lambda: DataLoader(X, generator=0), "tg.Generator"),
        (lambda: DataLoader(X, collate_fn=3), "collate_fn"),
        (lambda: setattr(DataLoader(X), "batch_size", 2), "new DataLoader"),
        (lambda: data.random_split(X, [5, 4]), "add up"),
        (lambda: data.random_split(X, [11, -1]), "at least 0"),
        (lambda: data.RandomSampler(X, 5), "True or False"),
        (lambda: data.WeightedRandomSampler([1, -1], 2), "row 1 has -1"),
        (lambda: data.WeightedRandomSampler([1, 0], 2, False), "1 of the weights"),
        (lambda: default_collate([X, X[:2]]), r"sample 1 .* shape \(2, 2\).*pads"),
        (lambda: default_collate([[1, 2], [1]]), "the length 1"),
        (lambda: default_collate([{"a": 1}, {"b": 1}]), "the keys"),
        (lambda: default_collate([None]), "NoneType"),
        (lambda: default_collate([1, None]), "real numbers"),
    ],
)
def test_nonsense_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_collating_keeps_the_form_of_a_sample():
    samples = [{"at": Point(X[i], i), "rest": ("text", i / 2, i > 0)} for i in range(2)]
    assert plain(default_collate(samples)) == {
        "at": Point(("float32", [[0, 1], [2, 3]]), ("int64", [0, 1])),
        "rest": [("text", "text"), ("float64", [0, 0.5]), ("bool", [False, True])],
    }


@pytest.mark.torch
@pytest.mark.parametrize(
    "make",
    [
        lambda d, t: d.DataLoader(d.TensorDataset(t(X), t(Y)), 4),
        lambda d, t: d.DataLoader(d.Subset(d.TensorDataset(t(X)), [3, 1, 2]), 2, drop_last=True),
        lambda d, t: d.DataLoader(d.TensorDataset(t(X)) + d.TensorDataset(t(-X)), 7),
        lambda d, t: d.DataLoader(d.TensorDataset(t(Y)), batch_sampler=[[1], [4, 2]]),
        lambda d, t: d.DataLoader(t(X), None, sampler=d.BatchSampler(range(5), 2, False)),
        lambda d, t: d.DataLoader([[x, 1] for x in X], None),
        lambda d, t: d.DataLoader(X, 3, sampler=[9, 0, 1, 1]),
        lambda d, t: d.DataLoader([*zip(X, Y, "abcdefghij", strict=True)], 4),
        lambda d, t: d.DataLoader([{"a": Point(i / 2, [i, True]), "b": "x"} for i in range(3)], 2),
        lambda d, t: d.DataLoader(range(5), 2, collate_fn=sum),
    ],
)
def test_it_gives_pytorchs_batches(make):
    import torch

    ours, theirs = make(tg.data, tg.tensor), make(torch.utils.data, torch.tensor)
    assert plain(list(ours)) == plain(list(theirs))
    assert (len(ours), ours.batch_size) == (len(theirs), theirs.batch_size)


@pytest.mark.parametrize("replacement", [False, True])
def test_an_endless_sampler_draws_as_it_goes(replacement):
    data = tg.data.TensorDataset(tg.arange(5))
    sampler = tg.data.RandomSampler(data, replacement, num_samples=10**12)
    (batch,) = next(iter(tg.data.DataLoader(data, 100, sampler=sampler)))
    counts = np.bincount(batch.numpy())
    assert len(counts) == 5 and (counts == 20).all() != replacement
