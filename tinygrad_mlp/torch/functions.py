"""The functions that need more than `ops.pytorch` has."""

import functools
from typing import Any, cast

import numpy as np

from ..ops.aliases import Function
from ..ops.pytorch import indexing, reductions, shapes, sorting
from .missing.options import refusing

_OTHER_NAMES = {"axis": "dim", "keepdims": "keepdim"}


def with_numpy_keywords(function: Function) -> Function:
    """`function`, taking `axis` and `keepdims` too, as PyTorch's own do."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        return function(*args, **{_OTHER_NAMES.get(key, key): x for key, x in options.items()})

    return cast(Function, call)


def _keeping_bytes(test: Function) -> Function:
    """`all` or `any`. PyTorch's answer for uint8, which masks once were, is uint8 too."""

    @functools.wraps(test)
    def call(input: Any, *args: Any, **options: Any) -> Any:
        result = test(input, *args, **options)
        return result.byte() if getattr(input, "dtype", None) == np.uint8 else result

    return cast(Function, call)


all = with_numpy_keywords(_keeping_bytes(reductions.all))
amax = with_numpy_keywords(reductions.amax)
amin = with_numpy_keywords(reductions.amin)
any = with_numpy_keywords(_keeping_bytes(reductions.any))
argmax = with_numpy_keywords(reductions.argmax)
argmin = with_numpy_keywords(reductions.argmin)
count_nonzero = with_numpy_keywords(reductions.count_nonzero)
log_softmax = with_numpy_keywords(reductions.log_softmax)
logsumexp = with_numpy_keywords(reductions.logsumexp)
max = with_numpy_keywords(reductions.max)
min = with_numpy_keywords(reductions.min)
norm = with_numpy_keywords(reductions.norm)
prod = with_numpy_keywords(reductions.prod)
softmax = with_numpy_keywords(reductions.softmax)
std = with_numpy_keywords(reductions.std)
var = with_numpy_keywords(reductions.var)
split = with_numpy_keywords(shapes.split)
unbind = with_numpy_keywords(shapes.unbind)
chunk = with_numpy_keywords(shapes.chunk)
squeeze = with_numpy_keywords(shapes.squeeze)
unsqueeze = with_numpy_keywords(shapes.unsqueeze)
argsort = with_numpy_keywords(sorting.argsort)
median = with_numpy_keywords(sorting.median)
sort = with_numpy_keywords(sorting.sort)
topk = with_numpy_keywords(sorting.topk)
scatter = refusing(indexing.scatter, "reduce")
