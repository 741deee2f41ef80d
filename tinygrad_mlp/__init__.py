"""An autograd micro-framework on NumPy."""

import builtins
import importlib
from typing import TYPE_CHECKING, Any

import numpy
from numpy import dtype, finfo, iinfo
from numpy import e as e
from numpy import inf as inf
from numpy import nan as nan
from numpy import pi as pi

from . import linalg, ops  # noqa: F401
from .anomaly import AnomalyError, detect_anomaly
from .core.errors import UsageWarning
from .core.tensor import Tensor
from .ops.common import TABLE
from .ops.constructors import *
from .ops.custom import primitive, register_ufunc
from .ops.device import device
from .ops.modes import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from .ops.protocols import WITHOUT_DERIVATIVE
from .ops.pytorch.arithmetic import *
from .ops.pytorch.comparisons import *
from .ops.pytorch.dtypes import *
from .ops.pytorch.indexing import *
from .ops.pytorch.reductions import *
from .ops.pytorch.sampling import *
from .ops.pytorch.shapes import *
from .ops.pytorch.sorting import *
from .ops.pytorch.unary import *
from .ops.random import Generator, manual_seed
from .transforms import (
    custom_vjp,
    fixed_point,
    grad,
    hessian,
    hvp,
    jacobian,
    jvp,
    odeint,
    pack,
    recompute,
    scan,
    value_and_grad,
    vjp,
    vmap,
)
from .transforms.gradients import gradients

if TYPE_CHECKING:
    from . import data, distributions, nn, optim, testing, viz
    from .checkpoint import load, save
    from .compiler import JitError, jit
    from .export import ExportError, export_onnx
    from .training import fit

__version__ = "0.1.0"

Size = tuple[builtins.int, ...]

__all__ = ["AnomalyError", "ExportError", "Generator", "JitError", "Size", "Tensor", "UsageWarning"]
__all__ += ["data", "detect_anomaly", "device", "distributions", "dtype", "enable_grad"]
__all__ += ["export_onnx", "finfo", "fit", "grad", "gradients", "hessian", "hvp", "iinfo"]
__all__ += ["inference_mode", "is_grad_enabled", "jacobian", "jit", "jvp", "linalg", "load"]
__all__ += ["manual_seed", "nn", "no_grad", "optim", "pack", "primitive", "recompute"]
__all__ += ["register_ufunc", "save", "set_grad_enabled", "testing", "value_and_grad", "viz", "vjp"]
__all__ += ["custom_vjp", "fixed_point", "odeint", "scan", "vmap"]

# Constructors.
__all__ += ["arange", "as_tensor", "empty", "empty_like", "eye", "from_numpy", "full", "full_like"]
__all__ += ["get_default_dtype", "linspace", "ones", "ones_like", "rand", "rand_like", "randint"]
__all__ += ["randn", "randn_like", "randperm", "set_default_dtype", "tensor", "zeros", "zeros_like"]

# PyTorch's functions and dtypes. `abs`, `all`, `any`, `max`, `min`, `pow`, `round`, `sum`, `bool`,
# `float`, `int`, `e`, `inf`, `nan` and `pi` are public too, but `import *` must not hide Python's.
__all__ += ["acos", "add", "addcdiv", "addcmul", "addmm", "allclose", "amax", "amin", "argmax"]
__all__ += ["argmin", "argsort", "asin", "atan", "atan2", "atanh", "bernoulli", "bincount", "bmm"]
__all__ += ["broadcast_to", "cat", "ceil", "chunk", "clamp", "clip", "clone", "concat", "cos"]
__all__ += ["cosh", "count_nonzero", "cumprod", "cumsum", "diag", "div", "dot", "double", "einsum"]
__all__ += ["eq", "equal", "erf", "exp", "expm1", "flatten", "flip", "float16", "float32"]
__all__ += ["float64", "floor", "gather", "ge", "gt", "half", "hstack", "index_add", "index_select"]
__all__ += ["int8", "int16", "int32", "int64", "is_floating_point", "is_tensor", "isclose"]
__all__ += ["isfinite", "isinf", "isnan", "le", "lerp", "lgamma", "log", "log1p", "log2", "log10"]
__all__ += ["log_softmax", "logaddexp", "logical_and", "logical_not", "logical_or", "logsumexp"]
__all__ += ["long", "lt", "masked_fill", "masked_select", "matmul", "maximum", "mean", "median"]
__all__ += ["meshgrid", "minimum", "mm", "movedim", "mul", "multinomial", "mv", "nan_to_num"]
__all__ += ["narrow", "ne", "neg", "nonzero", "norm", "normal", "numel", "outer", "permute", "prod"]
__all__ += ["reciprocal", "relu", "remainder", "repeat_interleave", "reshape", "roll", "rsqrt"]
__all__ += ["scatter", "scatter_add", "short", "sigmoid", "sign", "sin", "sinh", "softmax", "sort"]
__all__ += ["split", "sqrt", "square", "squeeze", "stack", "std", "sub", "t", "tan", "tanh", "tile"]
__all__ += ["topk", "trace", "transpose", "tril", "triu", "uint8", "unbind", "unflatten", "unique"]
__all__ += ["cdouble", "cfloat", "complex64", "complex128", "unsqueeze", "var", "vstack", "where"]

# Imported on first use, which keeps `import tinygrad_mlp` quick.
_SUBMODULES = ("data", "distributions", "nn", "optim", "testing", "viz")
_HOMES = {
    "ExportError": "export",
    "export_onnx": "export",
    "fit": "training",
    "jit": "compiler",
    "JitError": "compiler",
    "load": "checkpoint",
    "save": "checkpoint",
}


def _import_on_demand(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}.{_advice(name)}", name="")


def _advice(name: str) -> str:
    function = getattr(numpy, name) if name in numpy.__all__ else None
    if callable(function) and function in {*TABLE, *WITHOUT_DERIVATIVE}:
        return f" Use np.{name}, which takes Tensors."
    return " For PyTorch's names, write `import tinygrad_mlp.torch as torch`."


if not TYPE_CHECKING:  # To a type checker, a module with `__getattr__` has every name.
    __getattr__ = _import_on_demand


def __dir__() -> list[str]:
    return [*__all__, *(name for name in globals() if hasattr(builtins, name) and name[0] != "_")]
