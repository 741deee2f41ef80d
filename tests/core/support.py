"""Shorthands for the tests of the engine."""

import tracemalloc

import numpy as np

from tinygrad_mlp import Tensor


def leaf(data, dtype=np.float64):
    return Tensor(data, requires_grad=True, dtype=dtype)


def gradient(f, data):
    """The gradient of the summed output, by `backward()`."""
    x = leaf(data)
    with np.errstate(invalid="ignore", divide="ignore"):  # As NumPy, the forward pass may warn.
        y = f(x)
    y.backward(np.ones(y.shape))
    return x.grad


def peak_bytes(run):
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
