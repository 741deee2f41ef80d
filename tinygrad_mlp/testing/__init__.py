"""Gradient checks against finite differences, for our code and for other libraries'."""

from .adapters.gradient import from_gradient
from .adapters.jax import from_jax
from .adapters.pytorch import from_torch
from .checking import check_op, gradcheck
from .diagnosis.errors import GradientError
from .diagnosis.report import Report
from .strategies.arrays import (
    axes,
    broadcastable,
    indices,
    labels,
    matmul_operands,
    operands,
    positive_definite,
    probabilities,
    tensors,
    well_conditioned,
)
from .strategies.expressions import expressions

__all__ = [
    "GradientError",
    "Report",
    "axes",
    "broadcastable",
    "check_op",
    "expressions",
    "from_gradient",
    "from_jax",
    "from_torch",
    "gradcheck",
    "indices",
    "labels",
    "matmul_operands",
    "operands",
    "positive_definite",
    "probabilities",
    "tensors",
    "well_conditioned",
]
