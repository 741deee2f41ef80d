"""Holding a computation in narrow dtypes to the same one in a wide one."""

import numpy as np

from tinygrad_mlp import Tensor, gradients

HALF = np.finfo(np.float16)


def assert_rounded(result, exact):
    """Wherever `exact` fits the dtype of `result`, they agree to that dtype's precision.

    The precision is that of the largest element, since an element may be a difference.
    """
    assert result.shape == exact.shape
    info = np.finfo(result.dtype)
    fits = np.abs(exact) <= info.max
    size = np.abs(exact[fits]).max(initial=0)
    tolerance = max(float(info.eps), 1e-5) * float(size) + float(info.smallest_subnormal)
    assert (np.abs(result[fits].astype(float) - exact[fits]) <= tolerance).all(), (result, exact)


def upstream(y, scale=1):
    """A gradient for `y` that float16 holds exactly. It has one sign, so that its sums grow."""
    return scale * (1 + np.arange(y.size).reshape(y.shape) % 5 / 4)


def results_and_gradients(function, arrays, scale=1, parameters=(), create_graph=False):
    """The results for these arrays, then the gradients of those that are floats, as arrays."""
    inputs = [Tensor(x, requires_grad=x.dtype.kind == "f") for x in arrays]
    outputs = function(*inputs)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    sources = [x for x in (*inputs, *parameters) if x.requires_grad]
    grads = [
        gradients(y, sources, upstream(y, scale), create_graph=create_graph)
        for y in outputs
        if y.requires_grad
    ]
    return [y.data for y in outputs], [[grad.data for grad in each] for each in grads]
