"""A constant SciPy sparse matrix times a Tensor."""

import math
import sys
from typing import Any

import numpy as np

from ...core.conversion import Shape
from ...core.primitive import Primitive
from ..precision import wide_dtype


def is_sparse(x: Any) -> bool:
    """Whether it is one of SciPy's sparse matrices or arrays. It does not import SciPy."""
    module = sys.modules.get("scipy.sparse") if hasattr(type(x), "nnz") else None
    return module is not None and bool(module.issparse(x))


def _product(x: Any, values: Any, indices: Any, starts: Any, shape: Shape, by_rows: bool) -> Any:
    from scipy.sparse import csc_array, csr_array

    matrix = (csr_array if by_rows else csc_array)((values, indices, starts), shape)
    product = matrix @ np.asarray(x, wide_dtype(x.dtype))
    return product.astype(np.result_type(x, values), copy=False)


def _rule(grad: Any, out: Any, x: Any, *parts: Any, shape: Shape, by_rows: bool) -> Any:
    # A matrix's compressed rows are the compressed columns of its transpose.
    return sparse_product(grad, *parts, shape=shape[::-1], by_rows=not by_rows)


# The matrix goes in as its three arrays, so the graph and `jit` guard it as they do any array.
sparse_product = Primitive(
    _product, _rule, None, None, None, name="sparse_matmul", reads="parts shape by_rows"
)


def sparse_matmul(sparse: Any, x: Any, *, sparse_first: bool) -> Any:
    """`sparse @ x` or `x @ sparse`, with the shapes of `np.matmul`."""
    axis = -2 if sparse_first and x.ndim > 1 else -1
    if sparse.ndim > 2 or x.ndim == 0 or x.shape[axis] != sparse.shape[-1 if sparse_first else 0]:
        first, second = (sparse, x) if sparse_first else (x, sparse)
        raise ValueError(
            f"cannot multiply shapes {first.shape} and {second.shape}: the inner lengths must "
            "match, and the sparse operand must have one or two axes."
        )
    if sparse.ndim == 1:
        row = sparse.reshape((1, -1))
        product = sparse_matmul(row if sparse_first else row.T, x, sparse_first=sparse_first)
        return np.squeeze(product, axis)
    matrix = sparse if sparse.format in ("csr", "csc") else sparse.tocsr()
    shape = matrix.shape if sparse_first else matrix.shape[::-1]
    parts = matrix.data, matrix.indices, matrix.indptr
    options = {"shape": shape, "by_rows": (matrix.format == "csr") == sparse_first}
    if x.ndim == 1 or (x.ndim == 2 and sparse_first):
        return sparse_product(x, *parts, **options)
    x = np.moveaxis(x, axis, 0)
    product = sparse_product(x.reshape(len(x), math.prod(x.shape[1:])), *parts, **options)
    return np.moveaxis(product.reshape(shape[0], *x.shape[1:]), 0, axis)
