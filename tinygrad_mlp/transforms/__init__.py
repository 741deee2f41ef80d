"""Functions of functions. Start at `derivatives`; `batching` has `vmap`."""

from .batching import vmap
from .derivatives import grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp
from .nesting import pack
from .recomputation import recompute

__all__ = [
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "pack",
    "recompute",
    "value_and_grad",
    "vjp",
    "vmap",
]
