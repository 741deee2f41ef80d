"""Tensor's array methods. This is the one place that translates PyTorch's spellings.

A spelling is accepted where NumPy would reject the call, and refused where the two disagree.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..core.dispatch import TABLE, implements
from ..core.tensor import Tensor
from .common import Axes, along
from .elementwise import selection, transcendental
from .linalg import norms
from .reducing import scans, softmax
from .structure import shapes
from .views import update

_SPELLINGS = {"dim": "axis", "keepdim": "keepdims"}


def translate(options: dict[str, Any]) -> dict[str, Any]:
    """Keyword arguments under NumPy's names."""
    translated = {_SPELLINGS.get(key, key): value for key, value in options.items()}
    if len(translated) != len(options):
        raise TypeError("dim means axis, and keepdim means keepdims. Pass only one of each.")
    if type(options.get("dim")) is list:
        translated["axis"] = tuple(options["dim"])
    return translated


def _translating(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Tensor, *args: Any, **options: Any) -> Any:
        return function(self, *args, **(translate(options) if options else options))

    return method


def _spread(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Tensor, *args: Any, **options: Any) -> Any:
        if "unbiased" in options:
            options["correction"] = int(options.pop("unbiased"))
        if "dim" in options and not options.keys() & {"ddof", "correction"}:
            raise TypeError(
                f"{function.__name__}(dim=...) is ambiguous: PyTorch divides by n − 1 and NumPy by "
                "n. Pass correction=1 for the first or correction=0 for the second."
            )
        return function(self, *args, **translate(options))

    return method


class Extremes(Tensor):
    """What `max(dim=...)` gives: NumPy's values, with the two fields of PyTorch's pair."""

    values: Tensor
    indices: Tensor

    def __getitem__(self, index: Any) -> Any:
        if type(index) is int:
            raise TypeError(
                "max(dim=...) and min(dim=...) give a pair in PyTorch, and only the values in "
                "NumPy, so indexing or unpacking them is ambiguous. Use .values and .indices."
            )
        return super().__getitem__(index)


def _extreme(function: Callable[..., Any], locate: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Tensor, *args: Any, **options: Any) -> Any:
        values = function(self, *args, **translate(options))
        if type(options.get("dim")) is not int:
            return values
        result = Extremes.__new__(Extremes)
        result._data, result._node = values._data, values._node
        result._grad = result._name = result._links = None
        result.values, result.indices = values, locate(self, **translate(options))
        return result

    return method


for _name in """
    sum mean prod argmax argmin cumsum cumprod argsort all any nonzero ravel squeeze
    swapaxes repeat take dot trace diagonal copy clip round exp log sqrt abs pow sin cos tanh
""".split():  # noqa: SIM905
    TABLE[_name] = _translating(getattr(np, _name))
TABLE.update(
    max=_extreme(np.max, np.argmax),
    min=_extreme(np.min, np.argmin),
    var=_spread(np.var),
    std=_spread(np.std),
    clamp=TABLE["clip"],
    unsqueeze=_translating(np.expand_dims),
    astype=lambda self, dtype, **options: np.astype(self, dtype, **options),
    sigmoid=transcendental.sigmoid,
    relu=selection.relu,
    softmax=_translating(lambda self, axis: softmax.softmax(self, axis=axis)),
    log_softmax=_translating(lambda self, axis: softmax.log_softmax(self, axis=axis)),
    float=lambda self: self.to(np.float32),
    double=lambda self: self.to(np.float64),
    long=lambda self: self.to(np.int64),
    numel=lambda self: self.size,
    dim=lambda self: self.ndim,
    contiguous=lambda self: self,
    fill=lambda self, value: self.__setitem__(..., value),
    masked_fill=lambda self, mask, value: selection.choose(mask, value, self).astype(
        self.dtype, copy=False
    ),
)


def _packed(sizes: tuple[Any, ...]) -> Any:
    """The arguments of `f(2, 3)` and of `f((2, 3))`, as the same thing."""
    return sizes[0] if len(sizes) == 1 else sizes


@implements("reshape")
def reshape(self: Tensor, *shape: Any, order: str = "C") -> Any:
    return shapes.reshape(self, _packed(shape), order)


@implements("view")
def view(self: Tensor, *shape: Any) -> Any:
    if not shape or isinstance(shape[0], type | str | np.dtype):
        raise TypeError("view takes a shape, as in PyTorch. To convert, use .astype(dtype).")
    return shapes.reshape(self, _packed(shape))


@implements("to")
def to(self: Tensor, target: Any) -> Any:
    if isinstance(target, Tensor):
        target = target.dtype
    dtype = dtype_for(target)
    return self if dtype is None else self.astype(dtype, copy=False)


def dtype_for(target: Any) -> np.dtype[Any] | None:
    """The dtype that PyTorch's `.to(target)` asks for, or None if it names the CPU."""
    if isinstance(target, str) and target.startswith(("cuda", "mps")):
        raise ValueError(f"there is no device {target!r}: everything runs on the CPU.")
    return None if isinstance(target, str) and target == "cpu" else np.dtype(target)


@implements("permute")
def permute(self: Tensor, *dims: Any) -> Any:
    return shapes.transpose(self, _packed(dims))


@implements("transpose")
def transpose(self: Tensor, *axes: Any) -> Any:
    if len(axes) == 2 and self.ndim > 2:
        return shapes.swapaxes(self, *axes)
    if len(axes) == self.ndim == 2 and axes[0] in (0, -2) and axes[1] in (1, -1):
        raise TypeError(
            f"transpose{axes} of a matrix swaps its axes in PyTorch, and does nothing in NumPy. "
            "Use .T or .swapaxes(0, 1)."
        )
    return shapes.transpose(self, _packed(axes) if axes else None)


@implements("flatten")
def flatten(self: Tensor, start_dim: int | str = 0, end_dim: int = -1, *, order: str = "C") -> Any:
    if isinstance(start_dim, str):
        return flatten(self, order=start_dim)
    start, end = (normalize_axis_index(axis, max(self.ndim, 1)) for axis in (start_dim, end_dim))
    if start > end:
        raise ValueError(f"flatten: start_dim {start_dim} comes after end_dim {end_dim}.")
    shape = (*self.shape[:start], math.prod(self.shape[start : end + 1]), *self.shape[end + 1 :])
    result = shapes.reshape(self, shape, order)
    return result.copy() if len(shape) == 1 else result  # NumPy's flatten gives a copy.


@implements("expand")
def expand(self: Tensor, *sizes: Any) -> Any:
    wanted = np.atleast_1d(_packed(sizes)).tolist()
    shape = [self.shape[i - len(wanted)] if size == -1 else size for i, size in enumerate(wanted)]
    return shapes.broadcast_to(self, shape)


@implements("chunk")
@_translating
def chunk(self: Tensor, chunks: int, axis: int = 0) -> tuple[Tensor, ...]:
    if chunks < 1:
        raise ValueError(f"chunk needs 1 or more chunks, not {chunks}.")
    axis = normalize_axis_index(axis, self.ndim)
    length = max(self.shape[axis], 1)
    size = math.ceil(length / chunks)
    return tuple(self[along(axis, slice(start, start + size))] for start in range(0, length, size))


@implements("split")
def split(self: Tensor, *args: Any, **options: Any) -> Any:
    raise TypeError(
        "split(n) means pieces of length n in PyTorch, and n pieces in NumPy. Use "
        "np.split(tensor, n, axis) or tensor.chunk(n, dim), which both give n pieces."
    )


@implements("sort")
def sort(self: Tensor, axis: int = -1, **options: Any) -> None:
    if options.keys() & {"dim", "descending"}:
        raise TypeError(".sort() works in place, as in NumPy. Use np.sort and np.argsort.")
    update(self, scans.sort(self, axis, **options))


@implements("norm")
@_translating
def norm(self: Tensor, p: Any = 2, axis: Axes = None, keepdims: bool = False) -> Any:
    return norms.vector_norm(self, ord=2 if p == "fro" else p, axis=axis, keepdims=keepdims)


@implements("logsumexp")
@_translating
def logsumexp(self: Tensor, axis: Axes = None, keepdims: bool = False) -> Any:
    return softmax.logsumexp(self, axis=axis, keepdims=keepdims)
