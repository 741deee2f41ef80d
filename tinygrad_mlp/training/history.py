"""The record of a run, and the early stopping that reads it."""

import math

from ..core.conversion import Array
from ..nn.module import Module, weights_of
from ..ops.aliases import MaybeNone


class History(dict[str, list[float]]):
    """One value per epoch under "loss", "val_loss", and each metric's name with and without "val_".

    With `patience`, `best_epoch` is the index in these lists of the epoch whose weights were kept.
    With a scheduler, "lr" is the rate during each epoch or, for OneCycleLR, after it.
    """

    best_epoch: int | MaybeNone = None
    stopped_early = False

    @property
    def epochs(self) -> int:
        """How many epochs were completed."""
        return len(self["loss"])


class EarlyStopping:
    """Keeps the weights with the lowest loss, and says when it has stopped falling."""

    def __init__(self, patience: int, min_delta: float) -> None:
        self.patience = patience
        self.min_delta = min_delta
        self.best_weights: dict[str, Array] | None = None

    def review(self, history: History, model: Module) -> None:
        """Take in the epoch that has just ended."""
        losses = history.get("val_loss", history["loss"])
        best = math.inf if history.best_epoch is None else losses[history.best_epoch]
        if losses[-1] < best - self.min_delta:
            history.best_epoch, self.best_weights = len(losses) - 1, weights_of(model)

    def is_due(self, history: History) -> bool:
        reached = 0 if history.best_epoch is None else history.best_epoch + 1
        return history.epochs - reached >= self.patience
