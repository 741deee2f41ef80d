import errno
import io
import json
import os
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_equal

import tinygrad_mlp as tg
from tests.checkpoint.runs import everything, network, new_run, train
from tinygrad_mlp import nn, optim, viz
from tinygrad_mlp.checkpoint import CheckpointError
from tinygrad_mlp.checkpoint.file import Contents, read, write

VERSION, TRAINING = "tinygrad_mlp/format_version", "tinygrad_mlp/training"
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files and signals")


@pytest.fixture
def path(tmp_path):
    run = new_run()
    train(*run, 1)
    tg.save(tmp_path / "run.safetensors", *run)
    return tmp_path / "run.safetensors"


def test_the_version_1_file_still_loads():
    # Written after seed 0 and one step from weights [[1, 2]], bias [3], with gradients of 2.
    model = nn.Linear(2, 1)
    optimizer = optim.SGD(model.parameters())
    scheduler = optim.lr_scheduler.StepLR(optimizer, 1, gamma=0.5)
    tg.manual_seed(1)
    tg.load(Path(__file__).with_name("version_1.safetensors"), model, optimizer)
    assert_equal(model.state_dict(), {"weight": [[0.5, 1.5]], "bias": [2.5]})
    assert_equal(optimizer.state[model.weight], {"momentum_buffer": [[2, 2]]})
    assert (optimizer.param_groups[0]["momentum"], scheduler.get_last_lr()) == (0.5, [0.125])
    assert scheduler.last_epoch == 1
    assert tg.rand(1).item() == np.random.default_rng(0).random()


def test_a_model_only_file_is_its_state_dict_and_a_version(path):
    model = network()
    tg.save(str(path), model)
    assert_equal(safetensors.numpy.load_file(path), model.state_dict())
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata() == {VERSION: "1"}


def test_arrays_of_any_layout_load_back_equal(path):
    grid = np.arange(12.0).reshape(3, 4)
    arrays = {
        "transposed": grid.T,
        "strided": grid[::-1, ::2],
        "broadcast": np.broadcast_to(grid[0], (5, 4)),
        "scalar": np.array(7),
        "empty": np.zeros((0, 3), np.float16),
        "big-endian": grid.astype(">f4"),
        "Ω 层": grid > 4,
    }
    write(path, Contents(arrays, {"nested": [arrays]}))
    assert_equal(read(path), (arrays, {"nested": [arrays]}, {}, None))
    assert read(path).weights["scalar"].shape == ()


def test_a_transposed_parameter_loads_back_equal(path):
    model, other = nn.Linear(3, 2), nn.Linear(3, 2)
    with tg.no_grad():
        model.weight = nn.Parameter(tg.randn(3, 2).T)
    tg.save(path, model)
    tg.load(path, other)
    assert_equal(other.weight.data, model.weight.data)


def rewritten(change):
    def spoil(path):
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata()
        arrays = safetensors.numpy.load(path.read_bytes())
        change(arrays, metadata)
        return safetensors.numpy.save(arrays, metadata)

    return spoil


def training_with(**changes):
    return rewritten(
        lambda _, m: m.update({TRAINING: json.dumps(json.loads(m[TRAINING]) | changes)})
    )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: b"", "truncated"),
        (lambda path: path.read_bytes()[:100], "truncated"),
        (lambda path: path.read_bytes()[:-1], "truncated"),
        (lambda path: b"weight,bias\n1,2\n", "another format"),
        (lambda path: pickle.dumps(network().state_dict()), "not torch.save"),
        (lambda path: safetensors.numpy.save({"other": np.ones(2)}), "only a model"),
        (rewritten(lambda _, m: m.update({VERSION: "2"})), "version 2.*newer"),
        (rewritten(lambda _, m: m.update({TRAINING: "{"})), "damaged"),
        (rewritten(lambda _, m: m.update({TRAINING: "[]"})), "damaged"),
        (rewritten(lambda a, _: a.pop("tinygrad_mlp/optimizer/state/0/exp_avg")), "damaged"),
        (rewritten(lambda a, _: a.pop("4.bias")), "4.bias"),
        (training_with(random={"bit_generator": "PCG64"}), "damaged"),
        (training_with(schedules={"StepLR()": None}), "damaged"),
        (training_with(schedule_records={"StepLR()": [{}]}), "damaged"),
    ],
)
def test_a_bad_file_is_named_and_changes_nothing(path, spoil, message):
    path.write_bytes(spoil(path))
    run = new_run(1)
    before = everything(*run)
    with pytest.raises(CheckpointError, match=f"(?s){message}") as caught:
        tg.load(path, *run)
    assert str(path) in str(caught.value)
    assert_equal(everything(*run), before)


def test_a_file_loads_without_a_model(path):
    model, optimizer = new_run(1)
    tg.load(path, model)
    assert_equal(tg.load(path), model.state_dict())
    with pytest.raises(TypeError, match="with its model"):
        tg.load(path, optimizer=optimizer)


def test_a_lenient_load_returns_what_it_passed_over(path):
    safetensors.numpy.save_file({"bias": np.array([2.0]), "extra": np.ones(1)}, path)
    model, wider = nn.Linear(1, 1), nn.Linear(1, 2)
    report = tg.load(path, model, strict=False)
    assert (report.missing_keys, report.unexpected_keys) == (["weight"], ["extra"])
    assert model.bias.item() == 2
    with pytest.raises(CheckpointError, match="shape"):
        tg.load(path, wider, strict=False)


def test_metadata_reads_back_and_is_never_a_tie(path):
    metadata = {"epoch": "3", "bias": "weight"}
    tg.save(path, nn.LayerNorm(2, bias=False), metadata=metadata)
    with safetensors.safe_open(path, "numpy") as file:
        assert file.metadata() == {"epoch": "3", "bias": "weight", VERSION: "1"}
    assert list(metadata) == ["epoch", "bias"]
    with pytest.raises(CheckpointError, match="bias: missing"):
        tg.load(path, nn.LayerNorm(2))


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"epoch": 3}, "'epoch': 3.*str"),
        ({3: "epoch"}, "text to text"),
        ("note", "dict of text"),
        ({TRAINING: "{}"}, "reserved"),
    ],
)
def test_bad_metadata_saves_nothing(path, metadata, message):
    before = path.read_bytes()
    with pytest.raises((TypeError, ValueError), match=message):
        tg.save(path, network(), metadata=metadata)
    assert path.read_bytes() == before


@posix_only
@pytest.mark.parametrize(("call", "code"), [("chmod", errno.EPERM), ("fsync", errno.EINVAL)])
def test_a_drive_that_lacks_a_call_is_saved_to_and_a_private_file_stays_so(
    path, monkeypatch, call, code
):
    def refuse(*_, **__):
        raise OSError(code, os.strerror(code))

    path.chmod(0o600)
    monkeypatch.setattr(os, call, refuse)
    tg.save(path, nn.Linear(1, 1))
    assert tg.load(path).keys() == {"weight", "bias"} and path.stat().st_mode & 0o777 == 0o600


def test_paths(tmp_path):
    model = network()
    with pytest.raises(FileNotFoundError, match="absent"):
        tg.load(tmp_path / "absent", model)
    with pytest.raises(OSError, match="not a regular file"):
        tg.save(tmp_path, model)
    tg.save(tmp_path / "new" / "folder" / "modèle", model)
    tg.load(tmp_path / "new" / "folder" / "modèle", model)


def test_the_order_of_a_state_dict_is_kept(path):
    state = {"z": np.ones(1, np.int8), "10": np.ones(3), "2": np.ones(1, np.float32)}
    tg.save(state, path)
    assert list(tg.load(path)) == list(state)
    assert_equal(safetensors.numpy.load_file(path), state)
    tg.save(path, model := network())
    assert list(tg.load(path)) == list(model.state_dict())
    assert all(array.flags.writeable for array in tg.load(path).values())


@pytest.mark.parametrize(
    ("obj", "message"),
    [
        ({"__metadata__": np.ones(1)}, "reserves the key '__metadata__'"),
        ({"tinygrad_mlp/w": np.ones(1)}, "reserved"),
        ({"note": "x" * 2000}, "safetensors allows"),
    ],
)
def test_what_could_not_be_read_back_saves_nothing(path, monkeypatch, obj, message):
    monkeypatch.setattr("tinygrad_mlp.checkpoint.file._LARGEST_HEADER", 2000)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        tg.save(obj, path)
    assert path.read_bytes() == before


def test_an_open_file_stands_for_a_path(path):
    run, other, buffer = new_run(), new_run(1), io.BytesIO()
    train(*run, 1)
    expected = everything(*run)
    tg.save(buffer, *run)
    with pytest.raises(CheckpointError, match=r"seek\(0\)"):
        tg.load(buffer)
    buffer.seek(0)
    tg.load(buffer, *other)
    assert_equal(everything(*other), expected)
    with path.open("wb") as file:
        tg.save({"epoch": 3}, file)
        assert tg.load(path) == {"epoch": 3}
    with path.open("rb") as file, pytest.raises(CheckpointError, match=r"run\.safetensors"):
        tg.load(file, network())
    with pytest.raises(TypeError, match='mode "wb"'):
        tg.save({}, io.StringIO())
    with pytest.raises(TypeError, match='mode "rb"'):
        tg.load(io.StringIO("text"))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("run", lambda path: tg.save(path, network())),
        ("graph.dot", lambda path: viz.draw(tg.ones(2)).save(path)),
    ],
)
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_previous_file_and_no_litter(
    path, monkeypatch, error, name, save
):
    def fail(_):
        raise error

    path = path.rename(path.with_name(name))
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(error)):
        save(path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@posix_only
def test_a_kill_in_mid_write_leaves_the_previous_file(path):
    # At its size limit the system kills the process, with part of the file written.
    script = """
import resource, signal, sys, safetensors.numpy, tinygrad_mlp as tg
save, model = tg.save, tg.nn.Linear(100, 100)
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))
save(sys.argv[1], model)
"""
    before = path.read_bytes()
    assert subprocess.run([sys.executable, "-Bc", script, path]).returncode == -signal.SIGXFSZ
    assert [partial.stat().st_size for partial in path.parent.glob(".*.partial")] == [4096]
    assert path.read_bytes() == before


@posix_only
def test_saving_again_keeps_links_and_permissions(path):
    link = path.with_name("latest")
    link.symlink_to(path)
    path.chmod(0o662)
    tg.save(link, network())
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o662
    assert read(path).training is None


@pytest.mark.parametrize("rest", [{}, {"epoch": 3}])
@pytest.mark.parametrize("dtype", [str, object])
def test_an_array_of_text_is_refused_by_name(tmp_path, dtype, rest):
    with pytest.raises(TypeError, match=r"'classes' is an array of text.*tolist"):
        tg.save({"classes": np.array(["cat", "dog"], dtype), **rest}, tmp_path / "file")
