"""What the two estimators share: their parameters, their attributes and the course of a fit."""

import contextlib
import numbers
import warnings
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, Options, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from .. import nn
from ..core.conversion import Array
from ..nn.module import method_of
from ..ops.modes import set_to
from ..ops.random import Generator, drawing_from
from ..training.backends import expected_fits
from ..training.evaluation import in_mode
from .diagnosis import is_far_below_a_constant, is_far_below_trees, scaling_advice
from .network import dense, from_factory, outputs_of, perceptron
from .progress import Converged, Progress, Schedule
from .solvers import SOLVERS, options_of
from .training import Loss, Penalty, Table, hold_out, train

Factory = Callable[[int, int], nn.Module]
Method = TypeVar("Method", bound=Callable[..., Any])

_AUTO_BATCH_SIZE = 200
_USUAL_FOLDS = 5  # An estimator is seldom fitted just once.
_COUNT = Interval(numbers.Integral, 1, None, closed="left")
_POSITIVE = Interval(numbers.Real, 0, None, closed="neither")
_NOT_NEGATIVE = Interval(numbers.Real, 0, None, closed="left")
_SHARE = Interval(numbers.Real, 0, 1, closed="left")


def _is_stochastic(estimator: Any) -> bool:
    if estimator.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd', not 'lbfgs'.")
    return True


def if_stochastic(method: Method) -> Method:
    """As in scikit-learn, the method does not exist while the solver is L-BFGS."""
    hidden: Method = available_if(_is_stochastic)(method)
    return hidden


class BaseMLP(BaseEstimator):
    """A subclass says how targets are encoded, and what the loss and the score are."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "hidden_layer_sizes": ["array-like", _COUNT],
        "activation": [str, callable],
        "solver": [StrOptions({"adam", "sgd", "lbfgs"})],
        "batch_size": [StrOptions({"auto"}), _COUNT],
        "learning_rate": [StrOptions({"constant", "invscaling", "adaptive"})],
        "random_state": ["random_state"],
        "verbose": ["verbose"],
        "momentum": [Interval(numbers.Real, 0, 1, closed="both")],
        "n_iter_no_change": [_COUNT, Options(numbers.Real, {np.inf})],
        "normalization": [StrOptions({"batch", "layer"}), None],
        "dtype": [Options(type, {np.float32, np.float64}), None],
        "module": [callable, None],
        "jit": ["boolean", StrOptions({"auto", "native"})],
        **{name: [_COUNT] for name in ("max_iter", "max_fun")},
        **{name: [_POSITIVE] for name in ("learning_rate_init", "epsilon")},
        **{name: [_NOT_NEGATIVE] for name in ("alpha", "power_t", "tol")},
        **{name: [_SHARE] for name in ("validation_fraction", "beta_1", "beta_2", "dropout")},
        **{
            name: ["boolean"]
            for name in ("shuffle", "warm_start", "nesterovs_momentum", "early_stopping")
        },
    }

    def _store(self, parameters: dict[str, Any]) -> None:
        self.__dict__.update((name, parameters[name]) for name in self._get_param_names())

    def _encode(
        self, X: Any, y: Any, weights: Array | None, is_first: bool, classes: Any
    ) -> tuple[Array, Array | None]:
        """The targets and the weights for the loss. It sets `n_outputs_` if `is_first`."""
        raise NotImplementedError

    def _loss(self) -> Loss:
        """It takes `reduction`, unless it is the user's own."""
        raise NotImplementedError

    def _score(self, outputs: Array, table: Table) -> float:
        raise NotImplementedError

    def _as_regression(self, outputs: Array, table: Table) -> tuple[Table, Array]:
        """The table, and predictions of its targets. Classes become columns of 0s and 1s."""
        raise NotImplementedError

    def _fixed_settings(self) -> dict[str, Any]:
        """By parameter, what is built into the network and cannot change while training goes on."""
        names = ("activation", "dropout", "normalization", "module")
        sizes = np.atleast_1d(self.hidden_layer_sizes).tolist()
        return {"hidden_layer_sizes": sizes, **{name: getattr(self, name) for name in names}}

    def _penalty(self) -> Penalty:
        return Penalty(self.alpha)

    def _tolerance(self) -> float:
        """`tol`, in the units of the loss or the score that is watched."""
        return self.tol

    def _initial_gain(self) -> float:
        return 1.0

    def _in_target_units(self, network: nn.Module, dtype: Any) -> nn.Module:
        """What becomes `module_`."""
        return network

    def _strata(self, table: Table) -> Array | None:
        return None

    def _target_advice(self) -> str:
        """Any further remedy for a fit that fails although its features are scaled."""
        return ""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train from new weights or, with `warm_start`, from the present ones."""
        is_first = not (self.warm_start and hasattr(self, "module_"))
        with self._restored_on_error():
            if is_first:
                self._sees_all_rows = True
            table = self._prepare(X, y, sample_weight, is_first)
            self._new_optimizer()
            run = self._run_lbfgs if self.solver == "lbfgs" else self._run_stochastic
            shortfall = run(table)
        self._warn_if_failed(table, shortfall, stacklevel=3, is_whole=True)
        return self

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        if self.early_stopping:
            raise ValueError("partial_fit cannot stop early. Set early_stopping=False.")
        is_first = not hasattr(self, "module_")
        with self._restored_on_error():
            if is_first:
                self._sees_all_rows = False
            table = self._prepare(X, y, sample_weight, is_first, classes)
            if is_first or type(self._optimizer) is not SOLVERS[self.solver]:
                self._new_optimizer()
            self._optimizer.param_groups[0].update(options_of(self))
            progress = Progress(self, self._optimizer, len(table.target), earlier=self._schedule)
            self._run_epochs(table, 1, progress)
        # Only here, where `fit` would have stopped, is a poor score a failure.
        if progress.schedule.epochs_without_gain == self.n_iter_no_change + 1:
            self._warn_if_failed(table, "", stacklevel=4, is_whole=False)
        return self

    def _warn_if_failed(
        self, table: Table, shortfall: str, stacklevel: int, is_whole: bool
    ) -> None:
        """An unscaled column can stall training so early that it seems to have converged."""
        advice = scaling_advice(table.x, getattr(self, "feature_names_in_", None))
        # One block of rows, or a loss of the user's own, may rightly score below a constant.
        must_beat_a_constant = is_whole and not callable(self.loss)
        if not shortfall and (advice or must_beat_a_constant):
            result = self._as_regression(outputs_of(self._network, table.x), table)
            if (must_beat_a_constant and is_far_below_a_constant(*result)) or (
                advice and is_far_below_trees(*result)
            ):
                shortfall, advice = "fits even its training rows poorly.", advice or self._remedy()
        if shortfall:
            message = (
                f"{type(self).__name__} {shortfall} {advice or self._target_advice()}".rstrip()
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel)

    def _remedy(self) -> str:
        """For a fit that went astray although no column stands out."""
        rate = "" if self.solver == "lbfgs" else ", or lower learning_rate_init"
        return f"Scale the features{rate}. {self._target_advice()}".rstrip()

    @contextlib.contextmanager
    def _restored_on_error(self) -> Iterator[None]:
        """Bad input, or a run that diverges, leaves the estimator as it was."""
        before, module = dict(vars(self)), getattr(self, "module_", None)
        epochs = len(before.get("loss_curve_", ()))
        states = [(x, x.state_dict()) for x in (module, before.get("_optimizer")) if x is not None]
        try:
            yield
        except Exception:
            self.__dict__.clear()
            self.__dict__.update(before)
            del before.get("loss_curve_", [])[epochs:]
            for owner, state in states:
                owner.load_state_dict(state)
            raise

    def _prepare(self, X: Any, y: Any, weights: Any, is_first: bool, classes: Any = None) -> Table:
        self._validate_params()
        if self.dropout and self.solver == "lbfgs":
            raise ValueError("solver='lbfgs' needs a loss without noise. Set dropout=0.")
        if not is_first:
            self._check_fixed_settings()
        dtype = (np.float64, np.float32) if is_first else self._dtype
        X, y = validate_data(
            self, X, y, reset=is_first, accept_sparse="csr", dtype=dtype, multi_output=True
        )
        if weights is not None:
            weights = _check_sample_weight(weights, X, dtype=np.float64, ensure_non_negative=True)
            if not weights.any():
                raise ValueError("sample_weight must have at least one non-zero number.")
        self._dtype: Any = X.dtype
        target, weights = self._encode(X, dense(y), weights, is_first, classes)
        if is_first or self.random_state != self._seeded_by:
            self._seeded_by: Any = self.random_state
            self._seed = check_random_state(self.random_state).randint(2**31)
            self._stream = Generator().manual_seed(self._seed)
        if is_first:
            self._built_with = self._fixed_settings()
            self._schedule: Schedule | None = None
            with drawing_from(self._stream):
                self._network = self._new_network(X)
            self.module_ = self._in_target_units(self._network, X.dtype)
            method_of(self.module_, "eval")()
            self.loss_curve_: list[float] = []
            self.best_loss_: float | None = None
            self.t_ = 0
        self.validation_scores_: list[float] | None = None
        self.best_validation_score_, self.n_iter_ = None, 0
        return Table(X, target, weights)

    def _check_fixed_settings(self) -> None:
        settings = self._fixed_settings()
        if changed := [name for name in settings if settings[name] != self._built_with[name]]:
            raise ValueError(
                f"the fitted network was built for another {' and '.join(changed)}, so its "
                "training cannot go on. Undo the change, or start anew: call fit with "
                "warm_start=False, or use sklearn.clone."
            )

    def _new_network(self, X: Any) -> nn.Module:
        if self.module is None:
            hidden = np.atleast_1d(self.hidden_layer_sizes).tolist()
            if not all(isinstance(size, int) and size > 0 for size in hidden):
                raise ValueError(f"hidden_layer_sizes must be positive integers, not {hidden}.")
            sizes = [X.shape[1], *hidden, self.n_outputs_]
            return perceptron(
                sizes,
                self.activation,
                self.dropout,
                self.normalization,
                X.dtype,
                self._initial_gain(),
            )
        if self.dropout or self.normalization:
            raise ValueError(
                "dropout and normalization are for the default layers, which module replaces. Put "
                "them into your Module."
            )
        network = from_factory(self.module, X.shape[1], self.n_outputs_)
        method_of(network, "eval")()
        method_of(network, "astype")(X.dtype)
        if (shape := outputs_of(network, X[:2]).shape[1:]) != (self.n_outputs_,):
            raise ValueError(
                f"the module must give {self.n_outputs_} number(s) for each row, but gave shape "
                f"{shape}. It is made as module(n_features, n_outputs)."
            )
        return network

    def _new_optimizer(self) -> None:
        parameters = method_of(self._network, "parameters")()
        self._optimizer: Any = SOLVERS[self.solver](parameters, **options_of(self))

    def _run_stochastic(self, table: Table) -> str:
        """SGD or Adam. Like `_run_lbfgs`, it says why it did not converge, or else gives ""."""
        score = None
        if self.early_stopping:
            # By the same seed in a warm start, which thus never trains on the validation rows.
            share, strata = self.validation_fraction, self._strata(table)
            table, validation = hold_out(table, share, strata, self._seed)
            self.validation_scores_ = []

            def score() -> float:
                x = validation.x.astype(method_of(self._network, "parameters")()[0].dtype)
                with in_mode(self._network, training=False):
                    return self._score(outputs_of(self._network, x), validation)

        progress = Progress(self, self._optimizer, len(table.target), score)
        if self._run_epochs(table, self.max_iter, progress):
            return ""
        return (
            f"stopped at max_iter={self.max_iter} before it converged. Raise it, or "
            "learning_rate_init."
        )

    def _run_epochs(self, table: Table, epochs: int, progress: Progress) -> bool:
        """Whether training has converged."""
        size = _AUTO_BATCH_SIZE if self.batch_size == "auto" else self.batch_size
        try:
            self._train(table, batch_size=size, epochs=epochs, on_epoch=progress)
        except Converged:
            return True
        finally:
            self._schedule = progress.schedule
            if progress.best_weights is not None:
                self.module_.load_state_dict(progress.best_weights)
        return False

    def _run_lbfgs(self, table: Table) -> str:
        self._train(table, batch_size=len(table.target))
        result, self._schedule = self._optimizer.result, None
        self.n_iter_ = min(result.nit, self.max_iter)
        self.loss_ = self.best_loss_ = float(result.fun)
        self.loss_curve_.append(self.loss_)
        # SciPy also reports success if its steps have shrunk to nothing on a steep slope.
        if result.success and np.abs(result.jac).max() <= max(abs(self.loss_), self.tol, 1):
            return ""
        if result.nit >= self.max_iter or result.nfev > self.max_fun:
            limit = "max_iter" if result.nit >= self.max_iter else "max_fun"
            return f"stopped at {limit}={getattr(self, limit)} before it converged. Raise it."
        return "stopped before it converged, as its line search found no lower loss."

    def _train(self, table: Table, **options: Any) -> None:
        """Between fits the network is in eval mode, and in the dtype of the table."""
        # A stochastic solver's noise is far above float32's rounding, which is twice as quick.
        dtype = self.dtype or (self._dtype if self.solver == "lbfgs" else np.float32)
        options |= {"dtype": dtype, "shuffle": self.shuffle, "jit": self.jit}
        method_of(self._network, "astype")(dtype)
        method_of(self._network, "train")()
        try:
            with drawing_from(self._stream), set_to(expected_fits, _USUAL_FOLDS):
                loss, penalty = self._loss(), self._penalty()
                train(self._network, table, loss, penalty, self._optimizer, **options)
        except FloatingPointError as error:
            advice = scaling_advice(table.x, getattr(self, "feature_names_in_", None))
            raise ValueError(f"training diverged. {advice or self._remedy()}") from error
        finally:
            method_of(self._network, "astype")(self._dtype)
            method_of(self._network, "eval")()

    def _outputs(self, X: Any) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, accept_sparse="csr", dtype=self._dtype)
        return outputs_of(self.module_, X)

    def _linear_layers(self) -> list[nn.Linear]:
        built_with = getattr(self, "_built_with", None)
        if not built_with or built_with["module"] is not None or built_with["normalization"]:
            raise AttributeError("only a fitted plain MLP has this. See module_ for any other.")
        return [x for x in self._network.children() if isinstance(x, nn.Linear)]

    @property
    def coefs_(self) -> list[Array]:
        """Copies of the weights, each of shape (inputs, outputs)."""
        return [layer.weight.numpy().T for layer in self._linear_layers()]

    @property
    def intercepts_(self) -> list[Array]:
        """Copies of the biases."""
        return [layer.bias.numpy() for layer in self._linear_layers()]

    @property
    def n_layers_(self) -> int:
        """The input counts as one."""
        return len(self._linear_layers()) + 1

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "module_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
