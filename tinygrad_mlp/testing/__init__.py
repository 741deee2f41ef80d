"""Gradient checks against finite differences, and Hypothesis strategies to drive them."""

from .checking import gradcheck
from .expressions import expressions
from .report import GradientError
from .strategies import axes, broadcastable, indices, matmul_operands, tensors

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
