"""There is no GPU. These let a program that asks for one choose the CPU."""

from typing import TYPE_CHECKING

from ..missing import explain_missing

__all__ = ["device_count", "empty_cache", "is_available", "manual_seed", "manual_seed_all"]


def is_available() -> bool:
    """Always false."""
    return False


def device_count() -> int:
    """Always 0."""
    return 0


def manual_seed(seed: int) -> None:
    """Does nothing, as in PyTorch without a GPU. `torch.manual_seed` seeds everything."""


manual_seed_all = manual_seed


def empty_cache() -> None:
    """Does nothing, as in PyTorch without a GPU."""


if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
