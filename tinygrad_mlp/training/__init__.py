"""A training loop for the usual case: one model, inputs and targets, one loss."""

from .history import History
from .loop import fit

__all__ = ["History", "fit"]
