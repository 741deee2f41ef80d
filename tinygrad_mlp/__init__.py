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
from .ops.constructors import (
    arange,
    as_tensor,
    empty,
    empty_like,
    eye,
    from_numpy,
    full,
    full_like,
    get_default_dtype,
    linspace,
    ones,
    ones_like,
    rand,
    rand_like,
    randint,
    randn,
    randn_like,
    randperm,
    set_default_dtype,
    tensor,
    zeros,
    zeros_like,
)
from .ops.custom import primitive, register_ufunc
from .ops.device import device
from .ops.dispatch import TABLE
from .ops.modes import enable_grad, inference_mode, is_grad_enabled, no_grad, set_grad_enabled
from .ops.protocols import WITHOUT_DERIVATIVE
from .ops.pytorch.arithmetic import (
    add,
    addcdiv,
    addcmul,
    addmm,
    atan2,
    bmm,
    clamp,
    div,
    dot,
    einsum,
    lerp,
    logaddexp,
    matmul,
    maximum,
    minimum,
    mm,
    mul,
    mv,
    outer,
    remainder,
    sub,
    where,
)
from .ops.pytorch.arithmetic import pow as pow
from .ops.pytorch.comparisons import (
    allclose,
    eq,
    equal,
    ge,
    gt,
    is_floating_point,
    is_tensor,
    isclose,
    isfinite,
    isinf,
    isnan,
    le,
    logical_and,
    logical_not,
    logical_or,
    lt,
    ne,
)
from .ops.pytorch.dtypes import bool as bool
from .ops.pytorch.dtypes import (
    double,
    float16,
    float32,
    float64,
    half,
    int8,
    int16,
    int32,
    int64,
    long,
    short,
    uint8,
)
from .ops.pytorch.dtypes import float as float
from .ops.pytorch.dtypes import int as int
from .ops.pytorch.indexing import (
    bincount,
    gather,
    index_add,
    index_select,
    masked_fill,
    masked_select,
    nonzero,
    scatter,
    scatter_add,
)
from .ops.pytorch.reductions import all as all
from .ops.pytorch.reductions import (
    amax,
    amin,
    argmax,
    argmin,
    count_nonzero,
    cumprod,
    cumsum,
    log_softmax,
    logsumexp,
    mean,
    norm,
    prod,
    softmax,
    std,
    trace,
    var,
)
from .ops.pytorch.reductions import any as any
from .ops.pytorch.reductions import max as max
from .ops.pytorch.reductions import min as min
from .ops.pytorch.reductions import sum as sum
from .ops.pytorch.sampling import bernoulli, multinomial, normal
from .ops.pytorch.shapes import (
    broadcast_to,
    cat,
    chunk,
    diag,
    flatten,
    flip,
    hstack,
    meshgrid,
    movedim,
    narrow,
    numel,
    permute,
    repeat_interleave,
    reshape,
    roll,
    split,
    squeeze,
    stack,
    t,
    tile,
    transpose,
    tril,
    triu,
    unbind,
    unflatten,
    unsqueeze,
    vstack,
)
from .ops.pytorch.sorting import argsort, median, sort, topk, unique
from .ops.pytorch.unary import abs as abs
from .ops.pytorch.unary import (
    acos,
    asin,
    atan,
    atanh,
    ceil,
    clone,
    cos,
    cosh,
    erf,
    exp,
    expm1,
    floor,
    lgamma,
    log,
    log1p,
    log2,
    log10,
    nan_to_num,
    neg,
    reciprocal,
    relu,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sinh,
    sqrt,
    square,
    tan,
    tanh,
)
from .ops.pytorch.unary import round as round
from .ops.random import Generator, manual_seed
from .transforms import (
    grad,
    hessian,
    hvp,
    jacobian,
    jvp,
    pack,
    recompute,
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
clip, concat = clamp, cat

# These are public too: `abs`, `all`, `any`, `max`, `min`, `pow`, `round`, `sum`, `bool`, `float`,
# `int`, `e`, `inf`, `nan` and `pi`. They are left out so that `import *` hides no name of Python's.
__all__ = [
    "AnomalyError",
    "ExportError",
    "Generator",
    "JitError",
    "Size",
    "Tensor",
    "UsageWarning",
    "acos",
    "add",
    "addcdiv",
    "addcmul",
    "addmm",
    "allclose",
    "amax",
    "amin",
    "arange",
    "argmax",
    "argmin",
    "argsort",
    "as_tensor",
    "asin",
    "atan",
    "atan2",
    "atanh",
    "bernoulli",
    "bincount",
    "bmm",
    "broadcast_to",
    "cat",
    "ceil",
    "chunk",
    "clamp",
    "clip",
    "clone",
    "concat",
    "cos",
    "cosh",
    "count_nonzero",
    "cumprod",
    "cumsum",
    "data",
    "detect_anomaly",
    "device",
    "diag",
    "distributions",
    "div",
    "dot",
    "double",
    "dtype",
    "einsum",
    "empty",
    "empty_like",
    "enable_grad",
    "eq",
    "equal",
    "erf",
    "exp",
    "expm1",
    "export_onnx",
    "eye",
    "finfo",
    "fit",
    "flatten",
    "flip",
    "float16",
    "float32",
    "float64",
    "floor",
    "from_numpy",
    "full",
    "full_like",
    "gather",
    "ge",
    "get_default_dtype",
    "grad",
    "gradients",
    "gt",
    "half",
    "hessian",
    "hstack",
    "hvp",
    "iinfo",
    "index_add",
    "index_select",
    "inference_mode",
    "int8",
    "int16",
    "int32",
    "int64",
    "is_floating_point",
    "is_grad_enabled",
    "is_tensor",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "jacobian",
    "jit",
    "jvp",
    "le",
    "lerp",
    "lgamma",
    "linalg",
    "linspace",
    "load",
    "log",
    "log1p",
    "log2",
    "log10",
    "log_softmax",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logsumexp",
    "long",
    "lt",
    "manual_seed",
    "masked_fill",
    "masked_select",
    "matmul",
    "maximum",
    "mean",
    "median",
    "meshgrid",
    "minimum",
    "mm",
    "movedim",
    "mul",
    "multinomial",
    "mv",
    "nan_to_num",
    "narrow",
    "ne",
    "neg",
    "nn",
    "no_grad",
    "nonzero",
    "norm",
    "normal",
    "numel",
    "ones",
    "ones_like",
    "optim",
    "outer",
    "pack",
    "permute",
    "primitive",
    "prod",
    "rand",
    "rand_like",
    "randint",
    "randn",
    "randn_like",
    "randperm",
    "reciprocal",
    "recompute",
    "register_ufunc",
    "relu",
    "remainder",
    "repeat_interleave",
    "reshape",
    "roll",
    "rsqrt",
    "save",
    "scatter",
    "scatter_add",
    "set_default_dtype",
    "set_grad_enabled",
    "short",
    "sigmoid",
    "sign",
    "sin",
    "sinh",
    "softmax",
    "sort",
    "split",
    "sqrt",
    "square",
    "squeeze",
    "stack",
    "std",
    "sub",
    "t",
    "tan",
    "tanh",
    "tensor",
    "testing",
    "tile",
    "topk",
    "trace",
    "transpose",
    "tril",
    "triu",
    "uint8",
    "unbind",
    "unflatten",
    "unique",
    "unsqueeze",
    "value_and_grad",
    "var",
    "viz",
    "vjp",
    "vmap",
    "vstack",
    "where",
    "zeros",
    "zeros_like",
]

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
