"""The library's one stream of random numbers. NumPy's global state is never touched."""

from __future__ import annotations

import contextlib
import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from ..core.mode import context_variable
from .device import Device, check_device
from .modes import set_to

JOINABLE = ("random", "standard_normal")
"""Two calls of these methods give what one longer call does."""


class Draw(NamedTuple):
    """A call of one of a generator's methods, and what kind of array it gives."""

    method: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def dtype_of(draws: Sequence[Draw]) -> np.dtype[Any]:
    return np.result_type(*{draw.dtype for draw in draws})


def are_joinable(draws: Sequence[Draw]) -> bool:
    return len({(draw.method, draw.dtype) for draw in draws}) == 1 and draws[0].method in JOINABLE


def draw_rows(generator: Any, count: int, draws: Sequence[Draw]) -> Any:
    """Make these draws `count` times over. Each row has the numbers of one turn, end to end."""
    if are_joinable(draws):
        shape = (count, sum(draw.size for draw in draws))
        return getattr(generator, draws[0].method)(shape, draws[0].dtype)
    parts = [getattr(generator, x.method)(*x.args, **x.kwargs).ravel() for x in [*draws] * count]
    return np.concatenate(parts).reshape(count, -1)


class Stream:
    """Holds a generator, which is made on first use: importing `numpy.random` takes time.

    A stream with an `origin` goes on from a copy of that one, and so leaves it where it is.
    """

    def __init__(self, origin: Stream | None = None) -> None:
        self.requests = 0  # So that code which rewinds the generator can see that others drew.
        self._origin = origin
        self._generator: np.random.Generator | None = None

    def generator(self) -> np.random.Generator:
        self.requests += 1
        if self._generator is None:
            origin = self._origin
            self._generator = (
                np.random.default_rng() if origin is None else copy.deepcopy(origin.generator())
            )
        return self._generator

    def replace(self, generator: np.random.Generator) -> None:
        self._generator = generator

    def draw_rows(self, count: int, draws: Sequence[Draw]) -> Any:
        return draw_rows(self.generator(), count, draws)


stream = context_variable("stream", Stream())
"""All threads share the default one."""


class Generator(Stream):
    """A stream of random numbers apart from the library's, to pass as `generator=`."""

    def __init__(self, device: Device = "cpu") -> None:
        check_device(device)
        super().__init__()
        self.manual_seed(0)  # As in PyTorch, all new ones give the same numbers.

    def manual_seed(self, seed: int) -> Self:
        self.replace(np.random.default_rng(seed))
        return self


def checked_generator(given: Any) -> Stream | None:
    if given is None or isinstance(given, Stream):
        return given
    raise TypeError(f"generator must be tg.Generator().manual_seed(seed), not {given!r}.")


def generator(source: Stream | None = None) -> np.random.Generator:
    """The generator to draw from. Ask for it at each draw, and do not keep it."""
    return (checked_generator(source) or stream.get()).generator()


def standard_normal(shape: Any, dtype: Any, source: Stream | None) -> Any:
    """Samples of variance 1, which for a complex dtype is split between the two parts."""
    draw = generator(source).standard_normal
    return (
        (draw(shape) + 1j * draw(shape)) * 0.5**0.5 if np.dtype(dtype).kind == "c" else draw(shape)
    )


def normal_like(like: Any, mean: float, std: float, source: Stream | None) -> Any:
    if not std >= 0:
        raise ValueError(f"std must not be negative, but got {std}.")
    return generator(source).normal(mean, std, _float_shape(like))


def uniform_like(like: Any, a: float, b: float, source: Stream | None) -> Any:
    if not a <= b:
        raise ValueError(f"the lower bound a={a} must not exceed the upper bound b={b}.")
    return generator(source).uniform(a, b, _float_shape(like))


def _float_shape(like: Any) -> Any:
    if like.dtype.kind != "f":
        raise TypeError(f"random weights need a float dtype, not {like.dtype}.")
    return like.shape


def manual_seed(seed: int) -> None:
    """Seed all of the library's randomness: initial weights, shuffling, dropout and toy data."""
    stream.get().replace(np.random.default_rng(seed))


def drawing_from(other: Stream) -> contextlib.AbstractContextManager[None]:
    """Use another stream inside the block, in this thread only."""
    return set_to(stream, other)


@contextlib.contextmanager
def preserved_random_state() -> Iterator[None]:
    """Draw from a copy of the stream, so that afterwards nothing has been drawn or seeded."""
    with drawing_from(Stream(stream.get())):
        yield
