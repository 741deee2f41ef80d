"""Classes, and sets of labels."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import column_or_1d
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets, type_of_target, unique_labels

from .. import nn
from ..core.conversion import Array
from ..core.tensor import Tensor
from ..nn import functional as F
from .base import BaseMLP, Factory, if_stochastic
from .training import Loss, Table, summed


class MLPClassifier(ClassifierMixin, BaseMLP):
    """scikit-learn's `MLPClassifier`, with its parameters and attributes, and these besides.

    - `activation`: also "gelu", "silu", "elu", "leaky_relu", "softplus", a Module or a function.
    - `dropout`: the share of each hidden layer's outputs to drop. `normalization`: "batch" or
      "layer", before each activation.
    - `module`: a class or function of `(n_features, n_outputs)` that makes any Module, in place of
      the layers above.
    - `jit`: as for `tg.fit`. By default it compiles if five such fits would gain.
    - `dtype`: what it trains in. By default np.float32, or for "lbfgs" the table's own.
    - `class_weight`: "balanced", or a dict by class.
    - `loss`: a function of `(scores, targets)`, such as `nn.CrossEntropyLoss(label_smoothing=0.1)`.
      It gets a score for each class and the classes' numbers, or for several labels 0s and 1s.
      `nn.BCEWithLogitsLoss` gets one score for two classes.

    After `fit`, `module_` is the trained Module, which gives those scores.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **BaseMLP._parameter_constraints,  # noqa: SLF001
        "class_weight": [dict, list, StrOptions({"balanced"}), None],
        "loss": [StrOptions({"log_loss"}), callable],
    }

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str | Callable[..., Any] = "relu",
        *,
        solver: str = "adam",
        alpha: float = 1e-4,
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
        class_weight: Any = None,
        loss: str | Loss = "log_loss",
    ) -> None:
        self._store(locals())

    @if_stochastic
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch on these rows. The first call needs all the `classes`."""
        if classes is None and not hasattr(self, "module_"):
            raise ValueError("classes must be passed on the first call to partial_fit.")
        if self.class_weight == "balanced":
            raise ValueError(
                "partial_fit sees too few rows for class_weight='balanced'. Pass a dict, as from "
                "sklearn.utils.compute_class_weight."
            )
        return self._partial_fit(X, y, sample_weight, classes)

    def _encode(
        self, X: Any, y: Any, weights: Array | None, is_first: bool, classes: Any
    ) -> tuple[Array, Array | None]:
        y = column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y
        check_classification_targets(y)
        if y.ndim == 2 and type_of_target(y) != "multilabel-indicator":
            raise ValueError("a y of several columns must hold only 0 and 1, one for each label.")
        seen = np.arange(y.shape[1]) if y.ndim == 2 else np.unique(y)
        given = seen if classes is None else unique_labels(classes)
        if is_first:
            self.classes_, self._is_multilabel = given, y.ndim == 2
            self._is_binary = self._has_one_score()
            self.n_outputs_ = 1 if self._is_binary else len(given)
            self.out_activation_ = "logistic" if self._is_binary or y.ndim == 2 else "softmax"
        elif classes is not None and not np.array_equal(given, self.classes_):
            raise ValueError(f"classes={given} is not the same as at first: {self.classes_}.")
        fits = (
            np.array_equal(seen, self.classes_)
            if y.ndim == 2
            else np.isin(seen, self.classes_).all()
        )
        if not fits or self._is_multilabel != (y.ndim == 2):
            raise ValueError(f"y has the classes {seen}, but the network is for {self.classes_}.")
        if self.class_weight is not None:
            weights = self._class_weights(y) * (1 if weights is None else weights)
        if self._is_multilabel:
            return (y == y.max()).astype(self._dtype) * (y.max() > 0), weights
        numbers = self.classes_.searchsorted(y)
        return numbers[:, None].astype(self._dtype) if self._is_binary else numbers, weights

    def _has_one_score(self) -> bool:
        """For two classes, scikit-learn has one output. A user's loss gets one for each."""
        takes_one = (
            not callable(self.loss)
            or isinstance(self.loss, nn.BCEWithLogitsLoss)
            or self.loss is F.binary_cross_entropy_with_logits
        )
        return len(self.classes_) == 2 and not self._is_multilabel and takes_one

    def _fixed_settings(self) -> dict[str, Any]:
        return super()._fixed_settings() | {"loss": self._has_one_score()}

    def _class_weights(self, y: Array) -> Any:
        if not isinstance(self.class_weight, dict) or y.ndim == 2:
            return compute_sample_weight(self.class_weight, y)
        classes = self.classes_.tolist()  # A part of the data may lack some of them.
        if unknown := self.class_weight.keys() - classes:
            raise ValueError(f"class_weight has {unknown}, but the classes are {classes}.")
        by_class = np.array([self.class_weight.get(each, 1.0) for each in classes], float)
        return by_class[self.classes_.searchsorted(y)]

    def _loss(self) -> Loss:
        if callable(self.loss):
            return self.loss
        is_one_of_many = self.out_activation_ == "softmax"
        return F.cross_entropy if is_one_of_many else summed(F.binary_cross_entropy_with_logits)

    def _strata(self, table: Table) -> Array | None:
        return None if self._is_multilabel else table.target.ravel()

    def _score(self, outputs: Array, table: Table) -> float:
        target = table.target if self._is_multilabel else table.target.ravel()
        return float(accuracy_score(target, self._choices(outputs), sample_weight=table.weights))

    def _as_regression(self, outputs: Array, table: Table) -> tuple[Table, Array]:
        if not self._is_multilabel:
            table = table._replace(target=table.target.reshape(-1, 1) == range(len(self.classes_)))
        return table, self._probabilities(Tensor(outputs)).numpy()

    # These two take arrays or Tensors, so that an exported file computes the same.

    def _choices(self, scores: Any) -> Any:
        """The number of each row's class, or a 0 or 1 for each label."""
        if self.out_activation_ == "softmax":
            return scores.argmax(axis=1)
        return (scores > 0 if self._is_multilabel else scores[:, 0] > 0).astype(np.int64)

    def _probabilities(self, scores: Tensor) -> Any:
        if self.out_activation_ == "softmax":
            return F.softmax(scores, dim=1)
        return F.sigmoid(np.concatenate([-scores, scores], axis=1) if self._is_binary else scores)

    def predict(self, X: Any) -> Array:
        """Each row's class, or its labels as 0s and 1s."""
        choices: Array = self._choices(self._outputs(X))
        return choices if self._is_multilabel else self.classes_[choices]

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`."""
        return self._probabilities(Tensor(self._outputs(X))).numpy()

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
