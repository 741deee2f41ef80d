"""The linear algebra that NumPy lacks. For the rest, call `np.linalg` on Tensors."""

from .ops.linalg.triangular import solve_triangular

__all__ = ["solve_triangular"]
