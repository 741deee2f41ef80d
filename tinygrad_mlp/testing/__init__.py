"""Gradient checks against finite differences, and Hypothesis strategies to drive them."""

from .checking import gradcheck
from .diagnosis.report import GradientError
from .strategies.arrays import axes, broadcastable, indices, matmul_operands, tensors
from .strategies.expressions import expressions

__all__ = [
    "GradientError",
    "axes",
    "broadcastable",
    "expressions",
    "gradcheck",
    "indices",
    "matmul_operands",
    "tensors",
]
