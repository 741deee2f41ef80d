"""Weights that other tools wrote."""

import json

import numpy as np
import pytest
from numpy.testing import assert_array_equal, assert_equal
from safetensors.numpy import save_file

import tinygrad_mlp as tg
from tinygrad_mlp import nn
from tinygrad_mlp.checkpoint import CheckpointError


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.safetensors"


def two_layers(tied):
    model = nn.Sequential(nn.Linear(2, 2, bias=False), nn.Linear(2, 2, bias=False))
    if tied:
        model[1].weight = model[0].weight
    return model


def write_by_hand(path, **entries):
    """A file of dtypes that NumPy cannot write. An entry is (dtype, shape, bytes)."""
    header, data = {}, b""
    for key, (dtype, shape, raw) in entries.items():
        offsets, data = [len(data), len(data) + len(raw)], data + raw
        header[key] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


@pytest.mark.parametrize("key", ["0.weight", "1.weight"])
def test_a_tied_weight_may_be_stored_once_with_no_note(path, key):
    save_file({key: np.eye(2)}, path)
    model = two_layers(tied=True)
    tg.load(path, model)
    assert_equal(model.state_dict(), {"0.weight": np.eye(2), "1.weight": np.eye(2)})
    assert model.load_state_dict({key: np.eye(2)}, strict=False) == ([], [])
    assert model.load_state_dict({}, strict=False).missing_keys == ["0.weight", "1.weight"]
    with pytest.raises(CheckpointError, match="weight: missing"):
        tg.load(path, two_layers(tied=False))


def test_metadata_is_a_tie_only_where_it_names_a_key_that_the_model_needs(path):
    save_file({"0.weight": np.eye(2)}, path, {"1.weight": "0.weight", "pruned": "0.weight"})
    model = two_layers(tied=False)
    tg.load(path, model)
    assert_equal(model[1].weight.data, np.eye(2))
    assert list(tg.load(path)) == ["0.weight"]


@pytest.mark.parametrize("wrap", [lambda layer: layer, nn.Sequential])
def test_a_batch_norm_needs_no_count(path, wrap):
    layer = nn.BatchNorm1d(2)
    model = wrap(layer)
    state = {key: value + 2 for key, value in model.state_dict().items() if "tracked" not in key}
    save_file(state, path)
    model(np.eye(2))
    tg.load(path, model)
    assert layer.running_var.tolist() == [3, 3] and layer.num_batches_tracked.item() == 1
    assert len(model.load_state_dict({}, strict=False).missing_keys) == 5


def test_bfloat16_widens_exactly(path):
    bits = np.array([0x3F80, 0xC049, 0x7F80, 0x0001], "<u2").tobytes()
    write_by_hand(
        path,
        count=("I64", [], (7).to_bytes(8, "little")),
        matrix=("BF16", [2, 2], bits),
        scalar=("BF16", [], bits[:2]),
        empty=("BF16", [0, 3], b""),
    )
    arrays = tg.load(path)
    expected = np.float32([[1, -3.140625], [np.inf, 2.0**-133]])
    assert_array_equal(arrays["matrix"], expected, strict=True)
    assert_array_equal(arrays["scalar"], np.float32(1), strict=True)
    assert arrays["count"] == 7 and arrays["empty"].shape == (0, 3)


@pytest.mark.torch
def test_pytorchs_bfloat16_state_dicts_load():
    import torch

    theirs, ours = torch.nn.Linear(2, 1, bias=False).bfloat16(), nn.Linear(2, 1, bias=False)
    stepped, optimizer = (
        torch.optim.SGD(theirs.parameters(), momentum=0.5),
        tg.optim.SGD([ours.weight]),
    )
    (3 * theirs.weight).sum().backward()
    stepped.step()
    ours.load_state_dict(theirs.state_dict())
    optimizer.load_state_dict(stepped.state_dict())
    assert ours.weight.tolist() == theirs.weight.tolist()
    assert optimizer.state[ours.weight]["momentum_buffer"].tolist() == [[3, 3]]


def test_another_dtype_that_numpy_lacks_is_named(path):
    write_by_hand(path, weight=("F8_E4M3", [1], b"\0"))
    with pytest.raises(CheckpointError, match=r"'weight'.*F8_E4M3.*float32"):
        tg.load(path)
