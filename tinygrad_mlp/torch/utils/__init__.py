"""Data sets and loaders."""

from typing import TYPE_CHECKING

from ..missing import explain_missing
from . import data

__all__ = ["data"]


if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
