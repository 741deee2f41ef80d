"""Loops that can be differentiated, and that `tg.jit` compiles without unrolling them.

`scanning` and the two solvers each describe their work as a flat `Loop`. `stepping` runs that as a
Python loop, unless the compiler is listening: see `compiler.rolling`.
"""

from .fixed_points import fixed_point
from .ode import odeint
from .scanning import scan

__all__ = ["fixed_point", "odeint", "scan"]
