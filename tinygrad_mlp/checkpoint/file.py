"""The file format: safetensors, with a version and a JSON record of training in its metadata."""

import contextlib
import errno
import io
import json
import os
import stat
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from ..core.conversion import Array, value_of
from ..core.tensor import Tensor
from ..ops.pairs import as_pairs
from ..ops.precision import bfloat16_from_bytes
from .values import decode, encode

FilePath = str | os.PathLike[str]
File = FilePath | IO[bytes]

VERSION = 1
_PREFIX = "tinygrad_mlp/"  # Sets our keys apart from the model's.
_VERSION_KEY = f"{_PREFIX}format_version"
_TRAINING_KEY = f"{_PREFIX}training"
_OBJECT_KEY = f"{_PREFIX}object"
_PAIRS_KEY = f"{_PREFIX}complex128"  # safetensors lacks that dtype, so these are pairs of float64.
_REFERENCE, _VALUE = "$array", "$value"

# A safetensors file is the length of its header in 8 bytes, the header in JSON, and the arrays.
_METADATA = "__metadata__"  # The header's other keys name the arrays.
_LARGEST_HEADER = 100_000_000  # In bytes. safetensors reads none that is longer.
_DTYPES = {"BOOL": np.dtype(bool), "C64": np.dtype("<c8")} | {
    f"{kind.upper()}{8 * size}": np.dtype(f"<{kind}{size}")
    for kind, sizes in {"f": (2, 4, 8), "i": (1, 2, 4, 8), "u": (1, 2, 4, 8)}.items()
    for size in sizes
}


class CheckpointError(ValueError):
    """A file is not a checkpoint, or not one of this model and optimiser."""


class Contents(NamedTuple):
    """A model's state dict and, to resume from, a tree of JSON values and arrays.

    `ties` is from another tool's metadata: names that may stand for a key of `weights`.
    `other` is the tree of a file that holds an object in place of a model.
    """

    weights: dict[str, Array]
    training: dict[str, Any] | None
    ties: Mapping[str, str] = {}
    other: Any = None


def write(file: File, contents: Contents, metadata: Mapping[str, str] | None = None) -> None:
    metadata = {} if metadata is None else metadata
    _check_text(metadata)
    if reserved := [key for key in (*contents.weights, *metadata) if key.startswith(_PREFIX)]:
        raise ValueError(f"keys that start with {_PREFIX} are reserved. Rename {reserved[0]!r}.")
    if _METADATA in contents.weights:
        raise ValueError(f"safetensors reserves the key {_METADATA!r}. Rename it.")
    arrays = dict(contents.weights)
    metadata = {**metadata, _VERSION_KEY: str(VERSION)}
    if contents.training is not None:
        metadata[_TRAINING_KEY] = json.dumps(_without_arrays(contents.training, _PREFIX, arrays))
    if contents.other is not None:
        metadata[_OBJECT_KEY] = json.dumps(_without_arrays(contents.other, _PREFIX, arrays))
    if paired := [key for key, array in arrays.items() if array.dtype.type is np.complex128]:
        metadata[_PAIRS_KEY] = json.dumps(paired)
        arrays |= {key: as_pairs(arrays[key]) for key in paired}
    payload = _serialized(arrays, metadata)
    if isinstance(file, str | os.PathLike):
        replace_file(Path(file), payload)
        return
    _check_binary(file, "wb")
    if (count := file.write(payload)) is not None and count < len(payload):
        raise OSError(f"{name_of(file)} took only {count} of {len(payload)} bytes.")
    file.flush()


def _serialized(arrays: dict[str, Array], metadata: dict[str, str]) -> bytes:
    """safetensors' bytes, but with the header in the order of `arrays`."""
    import safetensors.numpy

    for key, array in arrays.items():
        if array.dtype.newbyteorder("<") not in _DTYPES.values():
            raise TypeError(
                f"{key.removeprefix(_PREFIX)} has dtype {array.dtype}, but a file holds only "
                "booleans, integers, and numbers up to float64 and complex128. Convert it first."
            )
    # safetensors copies raw memory, whatever the strides say.
    dense = {key: np.asarray(array, order="C") for key, array in arrays.items()}
    entries, data = _split(safetensors.numpy.save(dense))
    ordered = {_METADATA: metadata} | {key: entries[key] for key in arrays}
    header = json.dumps(ordered, ensure_ascii=False, separators=(",", ":")).encode()
    header += b" " * (-len(header) % 8)  # So that the arrays stay aligned.
    if len(header) > _LARGEST_HEADER:
        raise ValueError(
            f"the keys, text and Python numbers take {len(header):,} bytes, but safetensors allows "
            f"{_LARGEST_HEADER:,}. Turn long lists of numbers into arrays."
        )
    return b"".join([len(header).to_bytes(8, "little"), header, data])


def _split(payload: bytes) -> tuple[dict[str, Any], memoryview]:
    """A valid file's header, and the bytes of its arrays."""
    end = 8 + int.from_bytes(payload[:8], "little")
    return json.loads(payload[8:end]), memoryview(payload)[end:]


def name_of(file: File) -> str:
    """What to call it in an error."""
    name = file if isinstance(file, str | os.PathLike) else getattr(file, "name", None)
    return str(name) if isinstance(name, str | os.PathLike) else "the open file"


def _check_binary(file: Any, mode: str) -> None:
    if isinstance(file, io.TextIOBase) or not hasattr(file, "read" if mode == "rb" else "write"):
        raise TypeError(
            f'expected a path, or a file opened with mode "{mode}", not a {type(file).__name__}.'
        )


def _check_text(metadata: Any) -> None:
    if not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dict of text, not a {type(metadata).__name__}.")
    for key, value in metadata.items():
        if not (isinstance(key, str) and isinstance(value, str)):
            raise TypeError(
                f"metadata maps text to text, but has {key!r}: {value!r}. Convert it with str or "
                "json.dumps."
            )


def _without_arrays(tree: Any, prefix: str, arrays: dict[str, Array]) -> Any:
    """`tree` for JSON. Its arrays move to `arrays`, each under its path, and leave a reference."""
    key = prefix.removesuffix("/")
    if isinstance(tree, np.ndarray):
        while key in arrays:  # The paths of {"a/b": x} and {"a": {"b": y}} are the same.
            key += "'"
        arrays[key] = tree
        return {_REFERENCE: key}
    if isinstance(tree, Tensor):  # The state of an optimiser that was written for PyTorch.
        return _without_arrays(value_of(tree), prefix, arrays) | {"tensor": True}
    if isinstance(tree, list):
        return [_without_arrays(item, f"{prefix}{i}/", arrays) for i, item in enumerate(tree)]
    if isinstance(tree, dict) and not isinstance(tree, Counter) and _are_plain_keys(tree):
        return {
            name: _without_arrays(item, f"{prefix}{name}/", arrays) for name, item in tree.items()
        }
    if isinstance(tree, int | float | str | None) and not isinstance(tree, np.number):
        return tree
    if isinstance(tree, Mapping | tuple | set | complex | np.number | np.bool):  # Not JSON's.
        return {_VALUE: _without_arrays(encode(tree, key.removeprefix(_PREFIX)), prefix, arrays)}
    raise TypeError(
        f"{key.removeprefix(_PREFIX)} is a {type(tree).__name__}, but a checkpoint holds only "
        "arrays, numbers and text. Remove it before saving."
    )


def _are_plain_keys(keys: Iterable[Any]) -> bool:
    return all(isinstance(key, str) and key not in (_REFERENCE, _VALUE) for key in keys)


def replace_file(target: Path, payload: bytes) -> None:
    """Put `payload` at `target` in one step, once all of it is on the disk."""
    target = target.resolve()  # A link stays a link.
    if target.exists() and not target.is_file():
        raise OSError(f"{target} is not a regular file. Give the name of a file to save to.")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{os.urandom(8).hex()}.partial")
    try:
        old_mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
        mode = 0o666 if old_mode is None else old_mode  # A private file is never less so.
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if old_mode is not None:
                with contextlib.suppress(OSError):  # Shared and FAT drives may not permit it.
                    partial.chmod(old_mode)  # The umask may have narrowed it.
            file.write(payload)
            file.flush()
            _sync(file.fileno())
        partial.replace(target)
    except OSError as error:
        error.filename = str(target)
        error.add_note("Nothing was saved, and any earlier file there is as it was.")
        raise
    finally:
        partial.unlink(missing_ok=True)


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS):  # The drive has no sync.
            raise


def read(file: File) -> Contents:
    import safetensors

    name = name_of(file)
    if isinstance(file, str | os.PathLike):
        payload = Path(file).read_bytes()
    else:
        _check_binary(file, "rb")
        if not (payload := file.read()):
            raise CheckpointError(f"{name} is empty, or at its end. After saving, call .seek(0).")
    deserialize: Any = safetensors.deserialize  # Only some of its versions are typed.
    try:
        entries = dict(deserialize(payload))
    except safetensors.SafetensorError as error:
        raise CheckpointError(
            f"{name} is not a whole safetensors file: it is truncated, damaged or of another "
            f"format ({error}). From PyTorch, write it with safetensors.torch.save_model, not "
            "torch.save."
        ) from error
    header, _ = _split(payload)
    metadata = header.pop(_METADATA, None) or {}
    _check_version(name, metadata.get(_VERSION_KEY, "1"))
    arrays = {key: _array(entries[key], f"{key!r} in {name}") for key in header}
    try:
        for key in json.loads(metadata.get(_PAIRS_KEY, "[]")):
            arrays[key] = _complex(arrays[key])
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise CheckpointError(f"the complex numbers in {name} are damaged: {error!r}.") from error

    weights = {key: array for key, array in arrays.items() if not key.startswith(_PREFIX)}
    # safetensors.torch.save_model stores tied weights once, and their other names as metadata.
    # In our own files all of it is the user's.
    notes = {} if _VERSION_KEY in metadata else metadata
    ties = {tied: key for tied, key in notes.items() if key in weights and tied not in weights}

    def with_values(item: dict[str, Any]) -> Any:
        if item.keys() == {_VALUE}:
            return decode(item[_VALUE])
        if _REFERENCE not in item:
            return item
        array = arrays[item[_REFERENCE]]
        return Tensor(array) if item.get("tensor") else array

    try:
        training, other = (
            json.loads(metadata.get(key, "null"), object_hook=with_values)
            for key in (_TRAINING_KEY, _OBJECT_KEY)
        )
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
        raise CheckpointError(f"the training state in {name} is damaged: {error!r}.") from error
    return Contents(weights, training, ties, other)


def _check_version(name: str, version: str) -> None:
    if version != str(VERSION):
        raise CheckpointError(
            f"{name} has format version {version}, but this tinygrad_mlp reads version {VERSION}. "
            "Load it with a newer tinygrad_mlp."
        )


def _complex(pairs: Array) -> Array:
    """Bit for bit, which arithmetic would not be for infinities and for −0."""
    return pairs.astype(np.float64, casting="equiv").view(np.complex128).squeeze(-1)


def _array(entry: dict[str, Any], name: str) -> Array:
    if entry["dtype"] == "BF16":
        return bfloat16_from_bytes(entry["data"], entry["shape"])
    if entry["dtype"] not in _DTYPES:
        raise CheckpointError(
            f"{name} has dtype {entry['dtype']}, which is not one of NumPy's types. Convert "
            "the model to float32 before saving it."
        )
    return np.frombuffer(entry["data"], _DTYPES[entry["dtype"]]).reshape(entry["shape"])
