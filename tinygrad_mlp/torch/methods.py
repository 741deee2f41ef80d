"""The methods that a plain Tensor lacks, or has with NumPy's meaning."""

from ..core.tensor import Tensor
from ..ops.constructors import as_shape
from ..ops.methods.spellings import Sizes
from ..ops.pytorch import arithmetic, indexing, reductions, shapes, unary
from . import functions


class Methods:
    __slots__ = ()

    exp, log, sqrt, sigmoid = unary.exp, unary.log, unary.sqrt, unary.sigmoid
    sin, cos, tanh, round = unary.sin, unary.cos, unary.tanh, unary.round
    pow, dot, clamp, clip = arithmetic.pow, arithmetic.dot, arithmetic.clamp, arithmetic.clamp
    sum, mean, trace = reductions.sum, reductions.mean, reductions.trace
    cumsum, cumprod, prod = reductions.cumsum, reductions.cumprod, functions.prod
    var, std, norm, logsumexp = functions.var, functions.std, functions.norm, functions.logsumexp
    max, min, amax, amin = functions.max, functions.min, functions.amax, functions.amin
    all, any, argmax, argmin = functions.all, functions.any, functions.argmax, functions.argmin
    softmax, log_softmax = functions.softmax, functions.log_softmax
    sort, argsort, nonzero = functions.sort, functions.argsort, indexing.nonzero
    flatten, transpose, squeeze = shapes.flatten, shapes.transpose, functions.squeeze

    def repeat(self: Tensor, *repeats: Sizes) -> Tensor:
        """All of it, the given number of times along each axis."""
        counts = as_shape(repeats)
        if len(counts) < self.ndim:
            raise ValueError(f"repeat{counts} needs a count for each axis of {self._data.shape}.")
        return shapes.tile(self, counts)
