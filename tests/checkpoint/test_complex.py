"""Complex numbers in files."""

import numpy as np
import pytest
import safetensors.numpy

import tinygrad_mlp as tg
from tinygrad_mlp import nn
from tinygrad_mlp.checkpoint import CheckpointError

ODD = np.array([[1 / 3 + 2j, complex(-0.0, np.inf)], [complex(np.nan, -0.0), 5e-324j]])


@pytest.mark.parametrize("dtype", ["F", "D", ">c16"])
@pytest.mark.parametrize("array", [ODD, ODD.T, ODD[0, 0, ...], ODD[:0]])
def test_every_bit_comes_back(array, dtype, tmp_path):
    array = array.astype(dtype)
    native = array.astype(array.dtype.type)
    for saved in ({"z": array}, {"z": tg.Tensor(native), "number": 1 - 2j}):
        tg.save(saved, tmp_path / "file")
        found = tg.load(tmp_path / "file")
        z = np.asarray(found["z"])
        assert (z.dtype, z.shape, z.tobytes()) == (native.dtype, native.shape, native.tobytes())
        assert found.get("number") == saved.get("number")


def test_other_tools_read_complex128_as_pairs(tmp_path):
    tg.save({"wide": np.array([1 + 2j]), "narrow": np.array([3j], "F")}, tmp_path / "file")
    found = safetensors.numpy.load_file(tmp_path / "file")
    assert (found["wide"].tolist(), found["narrow"].tolist()) == ([[1, 2]], [3j])


@pytest.mark.parametrize("keys", ['["a"]', '["b"]', '["c"]', '["d"]', "[", "1"])
def test_a_false_list_of_pairs_is_damage(keys, tmp_path):
    arrays = {"a": np.ones(4), "b": np.ones(2, int), "c": np.ones(())}
    safetensors.numpy.save_file(arrays, tmp_path / "file", {"tinygrad_mlp/complex128": keys})
    with pytest.raises(CheckpointError, match="damaged"):
        tg.load(tmp_path / "file")


@pytest.mark.torch
def test_complex64_goes_to_and_from_pytorch(tmp_path):
    import safetensors.torch
    import torch

    ours, theirs = nn.Linear(2, 3, dtype="F"), torch.nn.Linear(2, 3, dtype=torch.complex64)
    safetensors.torch.save_model(theirs, tmp_path / "theirs")
    tg.load(tmp_path / "theirs", ours)
    tg.save(tmp_path / "ours", ours)
    assert torch.equal(safetensors.torch.load_file(tmp_path / "ours")["weight"], theirs.weight)
