"""Differentiable NumPy, by topic. Importing it gives Tensor its methods and NumPy its rules."""

from . import complex_numbers, fourier, methods, protocols  # noqa: F401
from .elementwise import arithmetic, selection, transcendental  # noqa: F401
from .linalg import contractions, einsum, factorisations, norms, solving  # noqa: F401
from .reducing import reductions, sampled, scans, statistics  # noqa: F401
from .structure import assignment, indexing, joining, rearranging, shapes  # noqa: F401
