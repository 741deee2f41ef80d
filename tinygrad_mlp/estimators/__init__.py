"""Multilayer perceptrons with scikit-learn's interface. They need the `sklearn` extra.

As in scikit-learn, a batch is divided by its own weight, so weights do nothing in a batch of one
row. With weights, a `loss` of your own must have a `reduction` or give a value for each row.
Weights that a `module` reuses are copied for each fit. These things differ from scikit-learn:

- Early stopping stratifies any classes that allow it.
- A setting that is changed after a fit takes effect in `partial_fit` and a warm start, or raises if
  the network was built for it. A warm start waits `n_iter_no_change` epochs anew.
- The regressor starts from smaller weights on large targets, and with the "poisson" loss.
- L-BFGS searches anew if it stalls on a steep slope.
- Predictions are dense, also for sparse labels. A single class has one column of probabilities.
- Two checks of `check_estimator`, that a weight of 2 equals a repeated row to 1e-7, pass only with
  `dtype=np.float64` or L-BFGS.
"""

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
