"""The library's random stream during a mapped call. Each example gets numbers of its own."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.conversion import as_array
from ...ops import random
from .array import Batched, Level, for_each_example

Draws = list[tuple[str, Any]]
"""In order: each method that was called, and the batch that it gave."""


class BatchedStream(random.Stream):
    def __init__(self, level: Level, draws: Draws) -> None:
        super().__init__()
        self._level, self._draws, self._outer = level, draws, random.stream.get()

    def generator(self) -> Any:
        return _Generator(self._level, self._outer.generator(), self._draws)

    def replace(self, generator: Any) -> None:
        raise self._level.needs_loop("seeds the random stream. Do that outside")

    def draw_rows(self, count: int, draws: Sequence[random.Draw]) -> Any:
        """The numbers that `_Generator` would give, which makes each draw for all examples."""
        examples, for_all = self._level.size, []
        for draw in draws:
            shape = (examples, *draw.shape)
            whole = draw._replace(args=(shape, *draw.args[1:]), shape=shape)
            for_all += [whole] if _takes_a_batch(*draw[:3]) else [draw] * examples
        rows = self._outer.draw_rows(count, for_all)
        edges = [0, *itertools.accumulate(examples * draw.size for draw in draws)]
        parts = [rows[:, a:b].reshape(count, examples, -1) for a, b in itertools.pairwise(edges)]
        return Batched(np.concatenate(parts, 2).swapaxes(0, 1), self._level)


def _takes_a_batch(method: str, args: Any, kwargs: Any) -> bool:
    return method in random.JOINABLE and bool(args) and not kwargs


class _Generator:
    def __init__(self, level: Level, source: Any, draws: Draws) -> None:
        self._level, self._source, self._draws = level, source, draws

    def __deepcopy__(self, memo: Any) -> "_Generator":
        return _Generator(self._level, copy.deepcopy(self._source), [])

    def __getattr__(self, method: str) -> Any:
        level, found = self._level, getattr(self._source, method)

        def one(*args: Any, **kwargs: Any) -> Any:
            return as_array(found(*args, **kwargs))

        def draw(*args: Any, **kwargs: Any) -> Any:
            if _takes_a_batch(method, args, kwargs):
                shape = (level.size, *np.broadcast_shapes(args[0]))
                result = Batched(found(shape, *args[1:]), level)
            else:
                result = for_each_example(level, method, one, args, kwargs)
            if not level.failures:
                self._draws.append((method, result.batch))
            return result

        return draw if callable(found) else found


class ReplayedStream(random.Stream):
    """One example's numbers from a batched call that had to stop, and then new ones.

    Whether a call stops can depend on its draws, so to draw those again would bias them.
    """

    def __init__(self, draws: Draws, number: int) -> None:
        super().__init__()
        self._left, self._number, self._outer = draws[::-1], number, random.stream.get()

    def generator(self) -> Any:
        return self if self._left else self._outer.generator()

    def replace(self, generator: Any) -> None:
        self._left = []
        self._outer.replace(generator)

    def __deepcopy__(self, memo: Any) -> Any:
        return copy.deepcopy(self._outer.generator())

    def __getattr__(self, method: str) -> Any:
        if not self._left or self._left[-1][0] != method:
            return getattr(self._outer.generator(), method)
        return lambda *args, **kwargs: self._left.pop()[1][self._number, ...].copy()
