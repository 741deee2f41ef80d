"""Differentiable NumPy, by topic. Importing this package fills the dispatch table."""

from . import (  # noqa: F401
    arithmetic,
    assignment,
    contractions,
    einsum,
    factorisations,
    indexing,
    joining,
    linalg,
    methods,
    norms,
    protocols,
    rearranging,
    reductions,
    sampled,
    scans,
    selection,
    shapes,
    statistics,
    transcendental,
)
