"""What happens after each epoch, by scikit-learn's rules: scoring, slowing down and stopping."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from ..core.conversion import Array
from ..training.history import History

_LEAST_RATE = 1e-6  # At which an adaptive rate gives up.


class Converged(Exception):
    """Ends `fit` from inside its `on_epoch`."""


class Schedule(NamedTuple):
    """Where the rate and the wait for a gain stand. It lasts from one `partial_fit` to the next."""

    settings: tuple[Any, ...]  # The parameters that it was made from.
    rate: float
    best: float = -math.inf
    epochs_without_gain: int = 0


class Progress:
    """Call it after an epoch on `rows` rows. It fills in the estimator's attributes.

    It goes on from an `earlier` schedule, unless the parameters of that have changed.
    """

    def __init__(
        self,
        estimator: Any,
        optimizer: Any,
        rows: int,
        score: Callable[[], float] | None = None,
        earlier: Schedule | None = None,
    ) -> None:
        self.estimator, self.rows, self.score = estimator, rows, score
        (self.group,) = optimizer.param_groups
        self.best_weights: dict[str, Array] | None = None
        self._tolerance = estimator._tolerance()  # noqa: SLF001
        self._rule = estimator.learning_rate if estimator.solver == "sgd" else "constant"
        rate = estimator.learning_rate_init
        settings = (estimator.solver, self._rule, rate, estimator.power_t, score is None)
        is_unchanged = earlier is not None and earlier.settings == settings
        self.schedule = earlier if earlier and is_unchanged else Schedule(settings, rate)
        is_decayed = earlier is not None and self._rule == "invscaling"
        self.group["lr"] = self._decayed_rate() if is_decayed else self.schedule.rate

    def __call__(self, history: History) -> None:
        estimator, loss = self.estimator, history["loss"][-1]
        estimator.n_iter_ += 1
        estimator.t_ += self.rows
        estimator.loss_ = loss
        estimator.loss_curve_.append(loss)
        report = f"Iteration {estimator.n_iter_}, loss = {loss:.8f}"
        if self.score is None:
            merit = -loss
            if estimator.best_loss_ is None or loss < estimator.best_loss_:
                estimator.best_loss_ = loss
        else:
            merit = self.score()
            estimator.validation_scores_.append(merit)
            report += f", validation score = {merit:.6f}"
            if merit > self.schedule.best:
                estimator.best_validation_score_ = merit
                self.best_weights = estimator.module_.state_dict()
        if estimator.verbose:
            print(report)
        self._adjust_or_stop(merit)

    def _adjust_or_stop(self, merit: float) -> None:
        settings, rate, best, waited = self.schedule
        waited = 0 if merit >= best + self._tolerance else waited + 1
        patience = self.estimator.n_iter_no_change
        if self._rule == "invscaling":
            rate = self._decayed_rate()
        elif self._rule == "adaptive" and waited > patience and rate > _LEAST_RATE:
            rate, waited = rate / 5, 0
        self.schedule, self.group["lr"] = Schedule(settings, rate, max(best, merit), waited), rate
        if waited > patience:
            raise Converged

    def _decayed_rate(self) -> float:
        estimator = self.estimator
        return estimator.learning_rate_init / (estimator.t_ + 1) ** estimator.power_t
