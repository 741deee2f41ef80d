"""The GPU libraries that programs ask about. None is available."""

from typing import TYPE_CHECKING

from ..missing import explain_missing
from . import cudnn, mps

__all__ = ["cudnn", "mps"]

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
