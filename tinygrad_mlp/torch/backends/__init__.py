"""The GPU libraries that programs ask about. None is available."""

from . import cudnn, mps

__all__ = ["cudnn", "mps"]
