"""PyTorch's names with PyTorch's meaning: `import tinygrad_mlp.torch as torch`.

Layers and ops are written elsewhere, and only adapted here. Start at `tensors.py`. A function
of this package replaces the one of its name from `ops.pytorch`, which is imported first.
"""

from typing import TYPE_CHECKING

from .. import Generator as Generator
from .. import device as device
from .. import dtype as dtype
from .. import e as e
from .. import empty_like as empty_like
from .. import enable_grad as enable_grad
from .. import finfo as finfo
from .. import full_like as full_like
from .. import iinfo as iinfo
from .. import inf as inf
from .. import inference_mode as inference_mode
from .. import is_grad_enabled as is_grad_enabled
from .. import manual_seed as manual_seed
from .. import nan as nan
from .. import no_grad as no_grad
from .. import ones_like as ones_like
from .. import pi as pi
from .. import rand_like as rand_like
from .. import randn_like as randn_like
from .. import set_grad_enabled as set_grad_enabled
from .. import zeros_like as zeros_like
from ..ops.pytorch.arithmetic import *
from ..ops.pytorch.comparisons import *
from ..ops.pytorch.dtypes import *
from ..ops.pytorch.indexing import *
from ..ops.pytorch.reductions import *
from ..ops.pytorch.sampling import *
from ..ops.pytorch.shapes import *
from ..ops.pytorch.sorting import *
from ..ops.pytorch.unary import *
from . import accelerator as accelerator
from . import autograd as autograd
from . import backends as backends
from . import cuda as cuda
from . import distributions as distributions
from . import fft as fft
from . import linalg as linalg
from . import nn as nn
from . import optim as optim
from . import utils as utils
from .complex_numbers import *
from .constructors import *
from .elementwise import *
from .keywords import adapt_functions
from .missing import explain_missing
from .picking import *
from .products import *
from .serialization import load as load
from .serialization import save as save
from .settings import *
from .statistics import *
from .tensors import Size as Size
from .tensors import Tensor as Tensor
from .tensors import as_tensor as as_tensor
from .tensors import from_numpy as from_numpy
from .tensors import tensor as tensor

# PyTorch's other names for the same functions.
absolute, negative, subtract, multiply, divide, true_divide = abs, neg, sub, mul, div, div
arccos, arcsin, arctan, arctan2, arctanh = acos, asin, atan, atan2, atanh
greater, greater_equal, less, less_equal, not_equal = gt, ge, lt, le, ne
concatenate, swapaxes, swapdims, moveaxis, ger = cat, transpose, transpose, movedim, outer
inverse, pinverse, det, slogdet = linalg.inv, linalg.pinv, linalg.det, linalg.slogdet
matrix_power, matrix_exp = linalg.matrix_power, linalg.matrix_exp

preserve_format = None  # As `memory_format`, it asks for the default.
adapt_functions(globals())

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
