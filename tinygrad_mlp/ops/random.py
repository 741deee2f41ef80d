"""The library's one stream of random numbers. NumPy's global state is never touched."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np


class Stream:
    """Holds the generator, which is made on first use: importing `numpy.random` takes time."""

    current: np.random.Generator | None = None


stream = Stream()


def generator() -> np.random.Generator:
    """The generator to draw from. Ask for it at each draw, and do not keep it."""
    if stream.current is None:
        stream.current = np.random.default_rng()
    return stream.current


def manual_seed(seed: int) -> None:
    """Seed all of the library's randomness: initial weights, shuffling, dropout and toy data."""
    stream.current = np.random.default_rng(seed)


@contextlib.contextmanager
def preserved_random_state() -> Iterator[None]:
    """Put the stream back afterwards, as if nothing had been drawn or seeded."""
    before = generator()
    state = before.bit_generator.state
    try:
        yield
    finally:
        before.bit_generator.state = state
        stream.current = before
