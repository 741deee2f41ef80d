"""Multilayer perceptrons with scikit-learn's interface. They need the `sklearn` extra."""

import contextlib

from ..extras import require

require("sklearn", extra="sklearn", purpose="tinygrad_mlp.estimators")

from .classifier import MLPClassifier  # noqa: E402
from .regressor import MLPRegressor  # noqa: E402

# skl2onnx finds a converter by the exact class, so ours must be known before it is first asked.
# It may be missing, or too old for the installed onnx, and neither is a reason not to train.
with contextlib.suppress(ImportError, AttributeError):
    from ..export.converter import register

    register(MLPClassifier, MLPRegressor)

__all__ = ["MLPClassifier", "MLPRegressor"]
