"""Many arrays as one vector, which is what SciPy's optimisers and a Hessian want."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.tensor import Tensor
from ..ops.common import floating, operand
from ..ops.kinds import size_of
from ..ops.trees import leaves, map_leaves, rebuild
from .nesting import closed, opened


def pack(tree: Any) -> tuple[Any, Callable[[Any], Any]]:
    """`(vector, unpack)`: all numbers of a nesting, and the function that puts a vector back.

    A Module stands for the dict of its parameters, as `nn.functional_call` takes it. Both ways,
    Tensors give Tensors and keep their graph, and anything else gives arrays.

    >>> vector, unpack = pack({"slope": 2.0, "offsets": np.array([3.0, 4.0])})
    >>> vector
    array([2., 3., 4.])
    >>> unpack(10 * vector)["offsets"]
    array([30., 40.])
    """
    nesting = opened(map_leaves(_parameters_if_module, tree))
    arrays = [floating(operand(x)) for x in leaves(nesting)]
    vector = np.concatenate([x.reshape(-1) for x in arrays]) if arrays else np.zeros(0)
    layouts, size = [(x.shape, size_of(x), x.dtype) for x in arrays], size_of(vector)
    nesting = map_leaves(lambda x: None, nesting)  # So that `unpack` keeps no graph alive.

    def unpack(vector: Any) -> Any:
        vector = operand(vector)
        if vector.shape != (size,):
            raise ValueError(f"unpack takes a vector of shape {(size,)}, not {vector.shape}.")
        parts, start = [], 0
        for shape, count, dtype in layouts:
            part = vector[start : (start := start + count)].reshape(shape).astype(dtype)
            parts.append(part if isinstance(part, Tensor) else part[()])
        return closed(rebuild(nesting, parts))

    return vector, unpack


def _parameters_if_module(x: Any) -> Any:
    return dict(x.named_parameters()) if hasattr(x, "named_parameters") else x
