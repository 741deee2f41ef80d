"""`tg.jit`: trace a function once, then replay it without Tensors or a graph.

The stages, in order: `tracing` (with `traced`, `state` and `guards`), `simplify`, a back end
(`numpy_backend` with `buffers`, or `native`), and `entry`. `cache` holds the results.
"""

from .cache import jit
from .program import JitError

__all__ = ["JitError", "jit"]
