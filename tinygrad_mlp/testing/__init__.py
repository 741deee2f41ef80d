"""Gradient checks against finite differences, and Hypothesis strategies to drive them."""

from .checking import GradientError, gradcheck
from .strategies import axes, broadcastable, indices, matmul_operands, tensors

__all__ = [
    "GradientError",
    "axes",
    "broadcastable",
    "gradcheck",
    "indices",
    "matmul_operands",
    "tensors",
]
