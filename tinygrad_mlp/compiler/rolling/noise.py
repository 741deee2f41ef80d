"""The random numbers of a loop. They are drawn beforehand, in the order that the steps would.

Each step then reads its row of them, and so draws the same again in the backward pass.
"""

import copy
import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ops import random
from ...ops.random import Draw, drawing_from
from ...ops.trees import leaves
from ...transforms.loops.stepping import Leaves, Loop


class _Between(random.Stream):
    """Stands between a step and the stream around it. It is its own generator."""

    def __init__(self) -> None:
        super().__init__()
        self._outer = random.stream.get()

    def generator(self) -> Any:
        return self

    def replace(self, generator: Any) -> None:
        self._outer.replace(generator)

    def __deepcopy__(self, memo: Any) -> Any:
        return copy.deepcopy(self._outer.generator())

    def __getattr__(self, method: str) -> Any:
        if method.startswith("_") or not callable(getattr(np.random.Generator, method)):
            return getattr(self._outer.generator(), method)
        return functools.partial(self._draw, method)

    def _draw(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(self._outer.generator(), method)(*args, **kwargs)


class Noting(_Between):
    """Notes what a step draws."""

    def __init__(self) -> None:
        super().__init__()
        self.draws: list[Draw] = []
        self.numbers: list[Any] = []
        self.can_repeat = True

    @property
    def has_drawn(self) -> bool:
        return bool(self.draws) or not self.can_repeat

    def _draw(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        result = super()._draw(method, *args, **kwargs)
        if isinstance(result, np.ndarray) and all(map(_is_fixed, leaves([args, kwargs]))):
            self.draws.append(Draw(method, args, kwargs, result.shape, result.dtype))
            self.numbers.append(result.flatten())
        else:
            self.can_repeat = False
        return result

    def draw_rows(self, count: int, draws: Sequence[Draw]) -> Any:
        rows = self._outer.draw_rows(count, draws)
        self.draws += [*draws] * count
        self.numbers.append(rows.flatten())
        return rows


def _is_fixed(option: Any) -> bool:
    """Whether it is the same at each step. Integers have to survive being kept as floats."""
    if type(option) is int:
        return abs(option) <= 2**53
    return option is None or type(option) in (float, bool, type) or isinstance(option, np.dtype)


class _Replay(_Between):
    """Gives a step its row. Past a draw that the first step did not make, it draws afresh."""

    def __init__(self, draws: list[Draw], row: Any) -> None:
        super().__init__()
        self._draws, self._row, self._taken, self._start = draws, row, 0, 0

    def _take(self, count: int) -> Any:
        size = sum(draw.size for draw in self._draws[self._taken : self._taken + count])
        self._taken, self._start = self._taken + count, self._start + size
        return self._row[self._start - size : self._start]

    def _draw(self, method: str, /, *args: Any, **kwargs: Any) -> Any:
        for draw in self._draws[self._taken : self._taken + 1]:
            if all(map(_is_fixed, leaves([args, kwargs]))) and draw[:3] == (method, args, kwargs):
                return self._take(1).reshape(draw.shape).astype(draw.dtype)
        return super()._draw(method, *args, **kwargs)

    def draw_rows(self, count: int, draws: Sequence[Draw]) -> Any:
        if self._draws[self._taken :][: count * len(draws)] != [*draws] * count:
            return self._outer.draw_rows(count, draws)
        return self._take(count * len(draws)).reshape(count, -1).astype(random.dtype_of(draws))


def with_noise(loop: Loop, first_step: Noting) -> tuple[Loop, Any]:
    """A loop that takes its random numbers as the last of `xs`, and those numbers."""
    draws = first_step.draws
    rest = random.stream.get().draw_rows(loop.length - 1, draws)
    noise = np.concatenate([np.concatenate(first_step.numbers)[None], rest])

    def step(carry: Leaves, x: Leaves) -> tuple[Leaves, Leaves]:
        with drawing_from(_Replay(draws, x[-1])):
            return loop.step(carry, x[:-1])

    return dataclasses.replace(loop, step=step), noise[::-1] if loop.reverse else noise
