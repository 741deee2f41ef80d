"""Calls of ops, and the means to draw their arguments."""

import numpy as np
from hypothesis import strategies as st

from tinygrad_mlp import Tensor, testing
from tinygrad_mlp.ops.trees import leaves, map_leaves


def _is_input(value):
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def check_op(f, *inputs):
    """Every promise is kept, and neither `jit` nor `vmap` takes a slow path."""
    report = testing.check_op(f, *inputs)
    assert {*report.verdicts.values()} == {"right"}
    assert [note for note in report.notes if note.startswith("tg.")] == []


class Call:
    """A function with its arguments. The float arrays among them, at any depth, are its inputs.

    `call(*call.arrays)` gives a tuple of results, and takes Tensors in place of any of the arrays.
    """

    def __init__(self, function, *args, **kwargs):
        self.function, self.args, self.kwargs = function, args, kwargs
        self.reference = function
        self.arrays = [leaf for leaf in leaves([args, kwargs]) if _is_input(leaf)]

    def like(self, reference):
        """Name the NumPy code that gives the right value, if the function itself does not."""
        self.reference = reference
        return self

    def __call__(self, *inputs):
        function = self.function if any(isinstance(x, Tensor) for x in inputs) else self.reference
        remaining = iter(inputs)
        args, kwargs = map_leaves(
            lambda leaf: next(remaining) if _is_input(leaf) else leaf, [self.args, self.kwargs]
        )
        return tuple(leaves(function(*args, **kwargs)))

    def __repr__(self):
        return f"Call({self.function.__name__}, *{self.args!r}, **{self.kwargs!r})"


class Draw:
    """Hypothesis's `draw`, with shorthands. The simplest choice of each is not a trivial one."""

    def __init__(self, draw):
        self.draw = draw
        # Numbers come from a drawn seed, so they are distinct and lie on no kink.
        self.random = np.random.default_rng(draw(st.integers(0, 999)))

    def __call__(self, strategy):
        return self.draw(strategy)

    def one_of(self, *choices):
        return choices[self.integer(0, len(choices) - 1)]

    def integer(self, low, high):
        return self.draw(st.integers(low, high))

    def flag(self):
        return self.draw(st.booleans())

    def side(self, empty=True):
        return self.one_of(3, 2, 1, 2, 4, 3, 2, *[0] * empty)

    def shape(self, low=0, high=3, empty=True):
        ranks = sorted(range(low, high + 1), key=lambda rank: abs(rank - 2))
        return tuple(self.side(empty) for _ in range(self.one_of(*ranks)))

    def stretchable(self, shape):
        """A shape that broadcasts to `shape`."""
        return tuple(1 if self.integer(0, 3) == 3 else n for n in shape[self.integer(0, 2) :])

    def values(self, shape, low=-2, high=2):
        return np.asarray(self.random.uniform(low, high, shape))

    def array(self, low=0, high=3, empty=True):
        return self.values(self.shape(low, high, empty))

    def broadcastable(self, *ranges):
        shape = self.shape()
        return [self.values(self.stretchable(shape), *bounds) for bounds in ranges]

    def mask(self, shape):
        return np.asarray(self.random.random(shape) < 0.5)

    def positions(self, length, shape):
        return np.asarray(self.random.integers(-length, length, shape))

    def axis(self, ndim):
        return self.integer(-ndim, ndim - 1)

    def optional_axis(self, ndim):
        return self.axis(ndim) if ndim and self.integer(0, 3) < 3 else None

    def distinct_axes(self, ndim, count):
        chosen = self.draw(st.permutations(range(ndim)[::-1]))[:count]
        return tuple(axis - ndim * self.flag() for axis in chosen)

    def axes(self, ndim):
        """None, one axis, or a tuple."""
        if self.flag():
            return self.distinct_axes(ndim, self.integer(0, ndim))
        return self.optional_axis(ndim)

    def slice(self):
        bounds = [self.one_of(None, 1, -1, 0, 2, -3, 5) for _ in range(2)]
        return slice(*bounds, self.one_of(None, -1, 2, -2))

    def index(self, shape):
        """Any mix of integers, slices, None, an ellipsis, masks and integer arrays."""
        if self.integer(0, 5) == 5:
            return self.mask(shape[: self.integer(0, len(shape))])
        count, entries = self.side(), []
        for length in shape:
            kind = self.one_of("array", "slice", "integer", "list", "slice") if length else "slice"
            if kind == "slice":
                entries.append(self.slice())
            elif kind == "integer":
                entries.append(self.axis(length))
            else:
                array = self.positions(length, self.one_of((count,), (2, 1), (1,)))
                entries.append(array.tolist() if kind == "list" else array)
        if self.flag():
            start = self.integer(0, len(entries))
            entries[start : start + self.integer(0, 1)] = [...]
        if self.flag():
            entries.insert(self.integer(0, len(entries)), None)
        return entries[0] if len(entries) == 1 else tuple(entries)

    def matrices(self, rows=None, columns=None):
        """A stack of matrices whose singular values are apart from each other and from zero."""
        rows = self.one_of(3, 2, 1) if rows is None else rows
        columns = rows if columns is None else columns
        batch, rank = self.one_of((), (2,), (1, 2), (), (0,)), min(rows, columns)
        u = np.linalg.qr(self.values((*batch, rows, rank))).Q
        v = np.linalg.qr(self.values((*batch, columns, rank))).Q
        return (u * (np.arange(rank) + self.values((*batch, 1, rank), 0.8, 1.3))) @ v.mT

    def positive_definite(self):
        """Either triangle gives a positive definite matrix, but not the same one."""
        a = self.matrices()
        return a @ a.mT + self.values(a.shape, -0.1, 0.1)
