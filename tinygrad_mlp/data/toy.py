"""Toy data as `(x, y)`: points of shape `(n, 2)`, and integer labels of shape `(n,)`."""

import numpy as np

from ..core.conversion import Array
from ..ops.random import generator


def line(n: int = 100) -> tuple[Array, Array]:
    """Uniform points in the unit square, of class 1 where x₀ − x₁ < 0.3."""
    x = generator().random((n, 2))
    return x, (x[:, 0] - x[:, 1] < 0.3).astype(np.int64)


def circle(n: int = 1000, *, radius: float = 0.4) -> tuple[Array, Array]:
    """Uniform points in the unit square, of class 1 within `radius` of its centre."""
    x = generator().random((n, 2))
    return x, (np.hypot(*(x - 0.5).T) < radius).astype(np.int64)


def xor(n: int = 4, *, noise: float = 0.0) -> tuple[Array, Array]:
    """The corners (0, 0), (0, 1), (1, 0), (1, 1) in turn, of class 1 where the two differ."""
    first, second = np.divmod(np.arange(n) % 4, 2)
    return _scatter(first, second, noise), first ^ second


def moons(n: int = 200, *, noise: float = 0.1) -> tuple[Array, Array]:
    """Two interlocking half circles."""
    y = np.arange(n) % 2
    angle = np.pi * generator().random(n)
    side = 1 - 2 * y
    return _scatter(y + side * np.cos(angle), y / 2 + side * np.sin(angle), noise), y


def spirals(
    n: int = 300, *, classes: int = 2, turns: float = 1.0, noise: float = 0.03
) -> tuple[Array, Array]:
    """One arm for each class, winding `turns` times from near the origin to the unit circle."""
    if classes < 1:
        raise ValueError(f"classes must be at least 1, not {classes}.")
    y = np.arange(n) % classes
    progress = generator().random(n)
    radius, angle = 0.1 + 0.9 * progress, 2 * np.pi * (turns * progress + y / classes)
    return _scatter(radius * np.cos(angle), radius * np.sin(angle), noise), y


def _scatter(first: Array, second: Array, noise: float) -> Array:
    """Points with these coordinates, moved by normal noise of deviation `noise`."""
    if not noise >= 0:
        raise ValueError(f"noise is a standard deviation, so it cannot be {noise}.")
    points = np.column_stack([first, second]).astype(np.float64)
    return points + generator().normal(0, noise, points.shape) if noise else points
