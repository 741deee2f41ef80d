"""Functions of functions. Start at `derivatives`; `batching` has `vmap`, and `loops` has `scan`."""

from .batching import vmap
from .custom_vjp import custom_vjp
from .derivatives import grad, hessian, hvp, jacobian, jvp, value_and_grad, vjp
from .loops import fixed_point, odeint, scan
from .nesting import pack
from .recomputation import recompute

__all__ = [
    "custom_vjp",
    "fixed_point",
    "grad",
    "hessian",
    "hvp",
    "jacobian",
    "jvp",
    "odeint",
    "pack",
    "recompute",
    "scan",
    "value_and_grad",
    "vjp",
    "vmap",
]
