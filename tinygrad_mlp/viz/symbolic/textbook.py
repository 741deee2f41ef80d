"""The definitions of the ops whose forward functions are numerical tricks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.mode import Observer, Options, Run
from ...ops.custom import is_custom
from .array import elementwise


def _total(x: Any, axis: Any, keepdims: bool = True) -> Any:
    return np.sum(np.exp(x), axis, keepdims=keepdims)


def _softplus(x: Any) -> Any:
    return np.log(1 + np.exp(x))


_DEFINITIONS: dict[str, Any] = {
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "softmax": lambda x, axis: np.exp(x) / _total(x, axis),
    "log_softmax": lambda x, axis: x - np.log(_total(x, axis)),
    "logsumexp": lambda x, axis, keepdims: np.log(_total(x, axis, keepdims)),
    "cross_entropy": lambda x, labels, scale: (
        np.sum(np.log(_total(x, 1, False)) - x[np.arange(len(x)), labels]) * scale
    ),
    "binary_cross_entropy_with_logits": lambda x, y: y * _softplus(-x) + (1 - y) * _softplus(x),
    "softplus": lambda x, beta, threshold: np.where(
        x * beta > threshold, x, _softplus(x * beta) / beta
    ),
    "normal_cdf": lambda x: (1 + elementwise("erf", x / 2**0.5)) / 2,
    **dict.fromkeys(["norm", "std"], lambda total, degree: total ** (1 / degree)),
}


class Textbook(Observer):
    """Runs a built-in op's definition in place of its forward function. Rules stay as they are."""

    def forward(self, op: Any, run: Run, args: Sequence[Any], options: Options) -> Any:
        return (run if is_custom(op) else _DEFINITIONS.get(op.name, run))(*args, **options)
