"""Linear algebra."""

from typing import TYPE_CHECKING

from ..linalg import solve_triangular as solve_triangular
from .missing import explain_missing

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
