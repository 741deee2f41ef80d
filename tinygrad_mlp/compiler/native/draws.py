"""The random numbers of many steps, drawn beforehand in the order that the steps would."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...ops.random import JOINABLE, generator, stream
from ..program import Value

_MOST_NUMBERS = 1 << 17  # So that they are still in the cache when they are used.


class Draws:
    """`arrays` has an array for each statement, with its result at each step along axis 0."""

    def __init__(self, statements: Sequence[Value], most_steps: int) -> None:
        self._statements = statements
        sizes = [value.size for value in statements]
        self.most_steps = steps = max(min(most_steps, _MOST_NUMBERS // (sum(sizes) or 1)), 1)
        self._rewinding: tuple[int, Any] = (0, None)
        self._joined = None
        kinds = {(value.args[1], value.dtype) for value in statements}
        if len(kinds) == 1 and statements[0].args[1] in JOINABLE:
            self._joined = np.zeros((steps, sum(sizes)), statements[0].dtype)
            parts = np.split(self._joined, np.cumsum(sizes)[:-1], axis=1)
            pairs = zip(parts, statements, strict=True)
            self.arrays = [part.reshape((steps, *x.shape), copy=False) for part, x in pairs]
        else:
            self.arrays = [np.zeros((steps, *value.shape), value.dtype) for value in statements]

    def draw(self, steps: int) -> None:
        if not self._statements:
            return
        source = generator()
        self._rewinding = stream.get().requests, source.bit_generator.state
        if self._joined is not None:
            method = getattr(source, self._statements[0].args[1])
            method(dtype=self._joined.dtype, out=self._joined[:steps])
            return
        for step in range(steps):
            for value, array in zip(self._statements, self.arrays, strict=True):
                array[step] = value.function(source, *value.args[1:], **value.kwargs)

    def give_back_all_but(self, steps: int) -> None:
        """Leave the stream as if only so many steps had drawn.

        But not if another thread has drawn since, whose numbers would then come again.
        """
        requests, state = self._rewinding
        if self._statements and stream.get().requests == requests:
            generator().bit_generator.state = state
            self.draw(steps)
