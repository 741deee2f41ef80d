"""`tg.jit`: trace a function once, then replay it without Tensors or a graph.

The stages, in order: `guarding` finds what a function can read, `tracing` gives a `program`,
`simplify` shortens it, a back end (`numpy_backend` or `native`) makes it run, and `entry` calls it.
`cache` holds the results. `calls` says what a program is made of. `batch_step` serves `fit`.
"""

from .cache import jit
from .program import JitError

__all__ = ["JitError", "jit"]
