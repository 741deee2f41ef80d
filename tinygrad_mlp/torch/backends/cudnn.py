"""NVIDIA's cuDNN. As in PyTorch without a GPU, its settings have no effect."""

from ..cuda import is_available

__all__ = ["is_available"]

benchmark = deterministic = enabled = False
