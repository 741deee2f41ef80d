"""The stand-in for an array that differs from example to example, and how calls on it are run."""

from __future__ import annotations

import functools
import itertools
import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ...core.conversion import Mapped, all_examples, as_array, value_of
from ...core.tensor import Tensor, wrap
from ...ops.callers import users_line
from ...ops.decompositions import DECOMPOSITIONS
from ...ops.stand_ins import BINARY, OTHERS, ArrayMethods
from ...ops.trees import leaves, map_leaves, rebuild

_depths = itertools.count()


class Failure(NamedTuple):
    """Why a mapped call has to become a loop."""

    level: Level
    reason: str  # Completes the sentence "the function ...".
    line: str
    is_users: bool  # Whether the user's code is the cause, and not a choice inside an op.


class NeedsLoop(Exception):
    """Something cannot be done for all examples at once."""


class Level:
    """One call of a mapped function. Of two nested ones, the inner has the greater `depth`."""

    def __init__(self, size: int, outer: Level | None) -> None:
        self.size, self.depth, self.outer = size, next(_depths), outer
        self.entries = 0  # How many blocks are running at this level now.
        # Code may catch a `NeedsLoop` and go on wrongly, so each is noted here until it is handled.
        self.failures: list[Failure] = [] if outer is None else outer.failures

    def needs_loop(self, reason: str, *, is_users: bool = True) -> NeedsLoop:
        """An error to raise."""
        self.failures.append(Failure(self, reason, users_line(), is_users))
        return NeedsLoop(f"tg.vmap cannot batch this, as it {reason}.")


RULES: dict[Any, Callable[..., Any]] = {}
"""By NumPy's function, or a ufunc's method: `rule(level, *args, **kwargs)`, from `rules`.

One that returns NotImplemented, like a call that has none, is looped over the examples.
"""


class Batched(Mapped, ArrayMethods):
    """It has the shape of one example. `batch` has them all, along axis 0.

    `batch` may be a stand-in too: one of an outer `vmap`, or one of `tg.jit`.
    """

    __array_priority__ = 2000
    _batch: Any
    level: Level
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    ndim: int
    size: int
    picked_from: Any = None  # If one example would be a view of an array, though `batch` is not.

    def __init__(self, batch: Any, level: Level) -> None:
        if batch.dtype.kind not in "biufc":  # The rules are written for numbers.
            raise level.needs_loop(f"makes a mapped array of dtype {batch.dtype}")
        self._hold(batch, level, batch.shape[1:], batch.dtype)

    def _hold(self, batch: Any, level: Level, shape: tuple[int, ...], dtype: Any) -> None:
        ndim, size = len(shape), math.prod(shape)
        vars(self).update(_batch=batch, level=level, shape=shape, dtype=dtype, ndim=ndim, size=size)

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(np.ndarray, name):  # Setting `.shape` or `.imag` changes an array.
            raise self.lacks(f"assignment to .{name}")
        super().__setattr__(name, value)

    @property
    def batch(self) -> Any:
        return self._batch

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray  # So that `isinstance` takes the same branch as for one example.

    base = property(lambda self: self)  # So that nothing takes it for its own, to write into.
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    real, imag = property(np.real), property(np.imag)

    @property
    def strides(self) -> tuple[int, ...]:
        """Those of an example without gaps, whose axes are in the same order in memory."""
        if not self.size:
            return np.empty(self.shape, self.dtype).strides
        given, strides, step = self._real_strides, [0] * self.ndim, self.itemsize
        for axis in sorted(range(self.ndim), key=lambda i: (abs(given[i]) or math.inf, -i)):
            strides[axis], step = step, step * self.shape[axis]
        return tuple(strides)

    @property
    def _real_strides(self) -> tuple[int, ...]:
        batch = all_examples(self)
        return tuple(batch.strides[batch.ndim - self.ndim :])

    @property
    def flags(self) -> Any:
        nothing = np.empty(0, self.dtype)
        return as_strided(nothing, self.shape, self._real_strides, writeable=False).flags

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return NotImplemented if any(map(_is_tensor, types)) else call(function, args, kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(map(_is_tensor, map(type, (*inputs, *kwargs.get("out", ()))))):
            return NotImplemented
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return call(function, inputs, kwargs, ufunc, method)

    def __getitem__(self, index: Any) -> Any:
        return call(operator.getitem, (self, index), {})

    def __setitem__(self, index: Any, values: Any) -> None:
        call(operator.setitem, (self, index, values), {})

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len() of unsized object")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __getattr__(self, name: str) -> Any:
        if method := self._as_function(name):
            return method
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise self.lacks(f".{name}")
        raise AttributeError(name)

    def astype(self, dtype: Any, order: str = "K", *, copy: bool = True) -> Any:
        if order not in ("C", "K"):
            return self.T.astype(dtype, "C").T if order == "F" else self.astype(dtype)
        converted = self.batch.astype(dtype, order, copy=copy)
        return self if converted is self.batch else Batched(converted, self.level)

    def lacks(self, what: str) -> Exception:
        if not self.level.entries:
            return _escaped()
        return self.level.needs_loop(f"uses {what} on a mapped value")

    def __bool__(self) -> bool:
        if self.size != 1 or not self.level.entries:
            raise self.lacks("bool()")
        if not np.any(self.batch):
            return False
        if np.all(self.batch):
            return True
        caller = sys._getframe(1)
        is_library = caller.f_globals.get("__name__", "").startswith(__name__.partition(".")[0])
        raise self.level.needs_loop(
            "branches on a mapped value, and the examples go different ways. Use np.where",
            is_users=not is_library or caller.f_code is Tensor.__bool__.__code__,
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if not self.level.entries:
            raise _escaped()
        raise self.level.needs_loop(
            "turns a mapped value into a plain array, or indexes or fills one with it. Make that "
            "array a Tensor"
        )

    def __index__(self) -> int:
        if self.shape or self.dtype.kind not in "iu":
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return int(self.__array__())

    def item(self) -> Any:
        raise self.lacks("int(), float() or .item()")

    __float__ = item

    def __int__(self) -> int:
        is_shared = self.level.entries and self.level.size and np.all(self.batch == self.batch[:1])
        return int(self.batch[0] if is_shared else self.item())

    def __hash__(self) -> int:
        raise self.lacks("hash()")  # One example may be a scalar, which is a key by its value.

    def __repr__(self) -> str:
        return f"<mapped {self.dtype} {self.shape}>"

    def __reduce_ex__(self, protocol: Any) -> Any:
        raise self.lacks("pickle or copy")


def _define_operator(name: str, ufunc: Any, has_other_forms: bool) -> None:
    def update(self: Batched, other: Any) -> Any:
        # One example would be a NumPy scalar, which `+=` replaces and does not change.
        return ufunc(self, other, out=self) if self.shape else NotImplemented

    setattr(Batched, f"__{name}__", lambda *operands: ufunc(*operands))
    if has_other_forms:
        setattr(Batched, f"__r{name}__", lambda self, other: ufunc(other, self))
        setattr(Batched, f"__i{name}__", update)


for _name, _ufunc in (BINARY | OTHERS).items():
    _define_operator(_name, _ufunc, _name in BINARY)


def _is_tensor(kind: type) -> bool:
    return issubclass(kind, Tensor)


def _escaped() -> Exception:
    return RuntimeError(
        "this value was computed inside tg.vmap, and stands for all examples at once. Return it "
        "from the mapped function to use it outside."
    )


def is_at(level: Level, x: Any) -> bool:
    return issubclass(type(x), Batched) and x.level is level


def innermost(operands: Iterable[Any]) -> Level | None:
    """The deepest level among operands, which may be nested. Every call goes through here."""
    found = None
    for x in operands:
        kind, level = type(x), None
        if issubclass(kind, Batched):
            level = x.level
        elif kind is tuple or kind is list or kind is dict:
            level = innermost(x.values() if kind is dict else x)
        if level is not None and (found is None or level.depth > found.depth):
            found = level
    return found


def batch_of(level: Level, x: Any) -> Any:
    """All examples of any array. One that is not mapped is the same in each, and read-only."""
    if is_at(level, x):
        return x.batch
    array = value_of(wrap(as_array(x)))  # As a Tensor holds it, which under `tg.jit` is traced.
    return np.broadcast_to(array, (level.size, *array.shape))


def aligned(level: Level, x: Any, ndim: int) -> Any:
    """What broadcasts against a batch of examples with `ndim` axes as `x` does against one."""
    if not is_at(level, x):
        return x
    return x.batch if x.ndim == ndim else x.batch[(slice(None), *[None] * (ndim - x.ndim))]


def call(
    function: Any, args: Any, kwargs: Any, ufunc: np.ufunc | None = None, method: str = ""
) -> Any:
    """Any of NumPy's calls, on operands of which some are mapped."""
    level = innermost((args, kwargs) if kwargs else args)
    if level is None:  # It is in a container of another kind.
        raise TypeError(f"under tg.vmap, give {function.__name__} its arrays in a list or tuple.")
    if not level.entries and function is not np.array2string:
        raise _escaped()
    rule, leading = (RULES[function], ()) if function in RULES else (RULES.get(method), (ufunc,))
    known = len(level.failures)
    try:
        if rule and (result := rule(level, *leading, *args, **kwargs)) is not NotImplemented:
            return result
        decomposed = DECOMPOSITIONS.get(function)
        if decomposed and (result := decomposed(*args, **kwargs)) is not NotImplemented:
            return result
    except Exception:
        # The rule lacks an option, or the call is at fault. The loop shows for which examples.
        if len(level.failures) > known:
            raise
    name = getattr(function, "__name__", "a function")
    if method == "at" or function is operator.setitem or kwargs.get("out") is not None:
        raise level.needs_loop(f"has {name} write mapped values in a way that has no rule")

    def on_one(*args: Any, **kwargs: Any) -> Any:
        result = function(*args, **kwargs)
        # The loop's operands are read-only, so their views are too. Joined, those would be copies,
        # which no longer share writes with the operand.
        arrays = [all_examples(x) for x in leaves(result) if isinstance(x, np.ndarray)]
        if not all(x.flags.writeable for x in arrays):
            raise level.needs_loop(f"takes a view with {name}, which has no rule")
        return result

    return for_each_example(level, name, on_one, args, kwargs)


def for_each_example(
    level: Level, name: str, function: Callable[..., Any], args: Any, kwargs: Any
) -> Any:
    """Call a function on each example's operands, and join the results."""

    def example(x: Any, number: int) -> Any:
        # Read-only, since a function that has no rule could write where it must not.
        if not isinstance(x, np.ndarray):
            return x
        x = x.batch[number, ...] if is_at(level, x) else x  # type: ignore[attr-defined]
        return np.broadcast_to(x, x.shape)

    results, errors = [], []
    for number in range(level.size):
        own = map_leaves(functools.partial(example, number=number), (args, kwargs))
        try:
            results.append(function(*own[0], **own[1]))
        except NeedsLoop:
            raise
        except Exception as error:
            errors.append(error)
        if errors and results:  # A handler of the error must not run for the other examples.
            raise level.needs_loop(f"gets an error from {name} for some examples only")
    if errors:
        raise errors[0]
    columns = list(map(leaves, results))
    if not results or any(len(column) != len(columns[0]) for column in columns):
        raise level.needs_loop(f"calls {name}, whose results differ in number")
    return rebuild(results[0], [_joined(level, name, each) for each in zip(*columns, strict=True)])


def _joined(level: Level, name: str, values: tuple[Any, ...]) -> Any:
    first = values[0]
    if not hasattr(first, "shape") and not callable(first) and all(x == first for x in values):
        return first  # Such as a flag, or a shape's entry.
    arrays = list(map(as_array, values))
    if len({(x.shape, x.dtype) for x in arrays}) > 1:
        raise level.needs_loop(f"calls {name}, whose result varies in shape or dtype")
    return Batched(np.stack(arrays), level)
