"""Apple's GPUs."""

from ..cuda import is_available

__all__ = ["is_available"]
