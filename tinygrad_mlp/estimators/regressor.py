"""Numbers, one or several for each row."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_array
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.extmath import row_norms

from .. import nn
from ..core.conversion import Array
from ..core.tensor import Tensor
from ..nn import functional as F
from ..nn.models.mlp import as_layer
from .base import BaseMLP, Factory, if_stochastic
from .network import Rescale, outputs_of
from .training import Loss, Penalty, Table, summed

_LARGEST_LOG = 3  # No first prediction of a count is further from 1 than this power of e.


class MLPRegressor(RegressorMixin, BaseMLP):
    """scikit-learn's `MLPRegressor`, with its parameters and attributes, and these besides.

    - `alpha`: "auto" is scikit-learn's 0.0001. When Adam starts on the squared error of targets
      that were scaled down, "auto" adds a penalty that grows with the loss, against overfitting.
    - `activation`: also "gelu", "silu", "elu", "leaky_relu", "softplus", a Module or a function.
    - `dropout`: the share of each hidden layer's outputs to drop. `normalization`: "batch" or
      "layer", before each activation.
    - `module`: a class or function of `(n_features, n_outputs)` that makes any Module, in place of
      the layers above.
    - `jit`: as for `tg.fit`. By default it compiles if five such fits would gain.
    - `dtype`: what it trains in. By default np.float32, or for "lbfgs" the table's own.
    - `loss`: also "absolute_error", "huber", or a function of `(outputs, targets)`.
    - `scale_target`: whether to train on standardised targets, which the loss then sees. For
      "poisson", they are only divided by their mean. "auto" does so in `fit`, unless the loss or
      the module is your own.

    After `fit`, `module_` is the trained Module. Its outputs are in the targets' own units.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseMLP._parameter_constraints,  # noqa: SLF001
        "alpha": [*BaseMLP._parameter_constraints["alpha"], StrOptions({"auto"})],  # noqa: SLF001
        "loss": [StrOptions({"squared_error", "absolute_error", "huber", "poisson"}), callable],
        "scale_target": ["boolean", StrOptions({"auto"})],
    }

    def __init__(
        self,
        loss: str | Loss = "squared_error",
        hidden_layer_sizes: Any = (100,),
        activation: str | Callable[..., Any] = "relu",
        *,
        solver: str = "adam",
        alpha: float | str = "auto",
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 1e-3,
        power_t: float = 0.5,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: int | np.random.RandomState | None = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        momentum: float = 0.9,
        nesterovs_momentum: bool = True,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
        max_fun: int = 15_000,
        dropout: float = 0.0,
        normalization: str | None = None,
        module: Factory | None = None,
        jit: bool | str = "auto",
        dtype: type[np.floating] | None = None,
        scale_target: bool | str = "auto",
    ) -> None:
        self._store(locals())

    @if_stochastic
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows."""
        return self._partial_fit(X, y, sample_weight)

    def _encode(
        self, X: Any, y: Any, weights: Array | None, is_first: bool, classes: Any
    ) -> tuple[Array, Array | None]:
        y = check_array(y, dtype=np.float64, ensure_2d=False, input_name="y")
        y, is_counts = y.reshape(len(y), -1), self.loss == "poisson"
        if is_counts and y.min() < 0:
            raise ValueError("loss='poisson' needs targets that are not negative.")
        self._per_loss = 0.0
        if is_first:
            self.n_outputs_ = y.shape[1]
            self.out_activation_ = "exp" if is_counts else "identity"
            self._mean, self._scale = np.zeros(y.shape[1]), np.ones(y.shape[1])
            if self._scales_target():
                mean = np.average(y, axis=0, weights=weights)
                spread = np.average((y - mean) ** 2, axis=0, weights=weights) ** 0.5
                # Equal targets, as in a first call with one row, say only how large they are.
                scale = np.where(is_counts | (spread <= 1e-12 * np.abs(mean)), np.abs(mean), spread)
                self._mean, self._scale = mean * (not is_counts), np.where(scale > 0, scale, 1)
                if self._sees_all_rows and self._needs_regularising():
                    size = np.hypot(mean, spread).mean()
                    travel = self.max_iter * self.learning_rate_init
                    self._per_loss = noise_penalty(X, weights, size, travel)
        elif y.shape[1] != self.n_outputs_:
            raise ValueError(
                f"y has {y.shape[1]} column(s), but the network has {self.n_outputs_}."
            )
        return ((y - self._mean) / self._scale).astype(self._dtype), weights

    def _scales_target(self) -> bool:
        """A user's code may need the targets' sign or units. A first block may be atypical."""
        if self.scale_target != "auto":
            return bool(self.scale_target)
        return self._sees_all_rows and self.module is None and not callable(self.loss)

    def _needs_regularising(self) -> bool:
        return self.solver == "adam" and self.loss == "squared_error" and self.module is None

    def _initial_gain(self) -> float:
        if not self._needs_regularising():
            return 1.0
        return initial_gain(float(self._scale.mean()), self.n_features_in_)

    def _new_network(self, X: Any) -> nn.Module:
        network = super()._new_network(X)
        if self.loss == "poisson" and self.module is None:
            # Unscaled columns give first predictions such as e⁴⁰, from which no solver recovers.
            excess = max(float(np.abs(outputs_of(network.eval(), X)).max()) / _LARGEST_LOG, 1)
            *_, last = network.children()
            for parameter in last.parameters():
                parameter.data /= excess
        return network

    def _penalty(self) -> Penalty:
        return Penalty(1e-4, self._per_loss) if self.alpha == "auto" else Penalty(self.alpha)

    def _tolerance(self) -> float:
        """Scaling the targets down shrinks the loss, and must not end a fit sooner."""
        if self.early_stopping or self.loss not in ("squared_error", "poisson"):
            return self.tol
        shrinkage = np.mean(self._scale ** (1 if self.loss == "poisson" else 2))
        return float(self.tol / max(shrinkage, 1))

    def _fixed_settings(self) -> dict[str, Any]:
        """The loss decides whether the network gives logarithms, and may decide on the scaling."""
        return super()._fixed_settings() | {
            "loss": self.loss == "poisson",
            "scale_target (or loss, if that is 'auto')": self._scales_target(),
        }

    def _target_advice(self) -> str:
        is_open = self.scale_target == "auto" and not self._scales_target()
        return "For large targets, set scale_target=True." if is_open else ""

    def _in_target_units(self, network: nn.Module, dtype: Any) -> nn.Module:
        link = {"link": as_layer(np.exp)} if self.out_activation_ == "exp" else {}
        rescale = Rescale(self._mean.astype(dtype), self._scale.astype(dtype))
        return nn.Sequential({"network": network, **link, "rescale": rescale})

    def _loss(self) -> Loss:
        if callable(self.loss):
            return self.loss
        return _half_squared_error if self.loss == "squared_error" else summed(_LOSSES[self.loss])

    def _score(self, outputs: Array, table: Table) -> float:
        _, predicted = self._as_regression(outputs, table)
        return float(r2_score(table.target, predicted, sample_weight=table.weights))

    def _as_regression(self, outputs: Array, table: Table) -> tuple[Table, Array]:
        return table, np.exp(outputs) if self.out_activation_ == "exp" else outputs

    def _predictions(self, outputs: Any) -> Any:
        return outputs[:, 0] if self.n_outputs_ == 1 else outputs

    def predict(self, X: Any) -> Array:
        """A number for each row, or a row of them."""
        return self._predictions(self._outputs(X))

    @property
    def coefs_(self) -> list[Array]:
        """Copies of the weights, each of shape (inputs, outputs), in the targets' own units."""
        *hidden, last = super().coefs_
        return [
            *hidden,
            last if self.out_activation_ == "exp" else last * self._scale.astype(last.dtype),
        ]

    @property
    def intercepts_(self) -> list[Array]:
        """Copies of the biases, likewise."""
        *hidden, last = super().intercepts_
        is_log = self.out_activation_ == "exp"
        own = last + np.log(self._scale) if is_log else last * self._scale + self._mean
        return [*hidden, own.astype(last.dtype)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags


def _half_squared_error(outputs: Tensor, targets: Tensor, reduction: str = "mean") -> Tensor:
    """As in scikit-learn, the value is a mean over the outputs, and the gradient is their sum's."""
    mean, others = F.mse_loss(outputs, targets, reduction=reduction) / 2, outputs.shape[1] - 1
    return mean + others * (mean - mean.detach()) if others else mean


def _half_poisson_deviance(logs: Any, targets: Any, reduction: str = "mean") -> Any:
    own_logs = np.log(np.where(targets > 0, targets, 1))
    losses = targets * (own_logs - logs) - targets + np.exp(logs)
    return losses.mean() if reduction == "mean" else losses


_LOSSES: dict[str, Loss] = {
    "absolute_error": F.l1_loss,
    "huber": F.huber_loss,
    "poisson": _half_poisson_deviance,
}


# Adam moves a weight by about its rate at each step, so scikit-learn fits large targets slowly, and
# their noise hardly at all. On standardised targets, smaller initial weights and a penalty do that
# job. Both vanish for targets that were standard already, and for a table of few columns. The
# constants were chosen on generated tables, other than those of `benchmarks/estimators.py`.

_LEAST_GAIN, _COLUMNS_AT_FULL_GAIN = 0.1, 10
_STRENGTH, _HARMLESS_VARIANCE = 0.35, 3
_DEFAULT_TRAVEL = 200 * 0.001  # Of max_iter × learning_rate_init.


def initial_gain(target_spread: float, columns: int) -> float:
    """For the initial outputs, which are noise too. scikit-learn's are small beside its targets."""
    return min(max(1 / target_spread, _COLUMNS_AT_FULL_GAIN / columns, _LEAST_GAIN), 1.0)


def noise_penalty(x: Any, weights: Array | None, target_size: float, travel: float) -> float:
    """The penalty on `Σ w²` for each unit of loss, so it fades as a clean table is learned.

    `travel` is `max_iter × learning_rate_init`. Raising it asks for a closer fit.
    """
    weights = np.ones(x.shape[0]) if weights is None else weights
    shares, rows = weights / weights.sum(), max(weights.sum(), np.count_nonzero(weights))
    means = x.T @ shares.astype(x.dtype)  # In any other dtype, the table would be copied.
    variance = shares @ row_norms(x, squared=True) - np.square(means, dtype=np.float64).sum()
    variance = np.fmin(variance, x.shape[1])  # One unscaled column must not silence the others.
    # Noise pulls on the weights in proportion to √(the columns' total variance / rows).
    pull = np.sqrt(max(variance - _HARMLESS_VARIANCE, 0) / rows)
    return float(
        _STRENGTH * pull * (1 - 1 / max(target_size, 1)) * min(_DEFAULT_TRAVEL / travel, 1)
    )
