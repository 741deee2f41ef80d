"""`tg.fit` on a table, with scikit-learn's loss for each batch."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import train_test_split

from .. import nn, optim
from ..core.conversion import Array
from ..core.tensor import Tensor
from ..nn.module import method_of
from ..training import fit
from ..training.weighting import WeightedLoss
from .network import MOST_DENSE, ByRowNumber, dense

Loss = Callable[..., Tensor]


class Table(NamedTuple):
    """Checked data. `target` is what the loss gets."""

    x: Any
    target: Array
    weights: Array | None

    def take(self, rows: Array | slice) -> "Table":
        return Table(*[None if each is None else each[rows] for each in self])  # type: ignore[arg-type]


class Penalty(NamedTuple):
    """The factor of `Σ w²` is `alpha/2` over a batch's weight, plus `per_loss` times its loss."""

    alpha: float
    per_loss: float = 0.0


def hold_out(table: Table, share: float, classes: Array | None, seed: int) -> tuple[Table, Table]:
    """Rows to train on and rows to score, with the `classes` in proportion if they allow it."""
    rows = len(table.target)
    size = math.ceil(share * rows)
    if size < 2:
        raise ValueError(
            "early_stopping needs at least 2 validation rows. Raise validation_fraction."
        )
    if classes is not None:
        counts = np.unique(classes, return_counts=True)[1]
        if counts.min() < 2 or len(counts) > min(size, rows - size):
            classes = None
    parts = train_test_split(np.arange(rows), test_size=share, random_state=seed, stratify=classes)
    if table.weights is not None and not all(table.weights[part].any() for part in parts):
        raise ValueError(
            "early_stopping has split off rows whose weights are all 0. Leave such rows out."
        )
    return table.take(parts[0]), table.take(parts[1])


def summed(loss: Loss) -> Loss:
    """A row's loss becomes the sum over its outputs, in place of their mean."""

    def total(outputs: Tensor, targets: Tensor, reduction: str = "mean") -> Tensor:
        return loss(outputs, targets, reduction=reduction) * outputs.shape[1]

    return total


def train(
    network: nn.Module,
    table: Table,
    loss: Loss,
    penalty: Penalty,
    optimizer: optim.Optimizer,
    *,
    dtype: Any,
    batch_size: int,
    shuffle: bool,
    jit: Any,
    epochs: int = 1,
    on_epoch: Callable[..., None] | None = None,
) -> None:
    """A batch's loss is the weighted mean over its rows, plus the penalty."""
    rows = len(table.target)
    batch_size = min(batch_size, rows)
    with np.errstate(over="raise"):  # A number too large for `dtype` counts as a divergence.
        x = table.x.astype(dtype, copy=False)
    model, inputs = network, x
    if isinstance(x, np.ndarray) or math.prod(x.shape) <= MOST_DENSE:
        inputs = dense(x)
    else:
        model, inputs, jit = ByRowNumber(network, x), np.arange(rows), False
    if table.weights is None:
        penalised = _mean_loss(loss, _penaliser(network, penalty, dtype))
    else:
        unit = table.weights.mean()  # Weights in this unit are safely within float32's range.
        model, inputs = _WithWeights(model), (inputs, (table.weights / unit).astype(dtype))
        penalty = penalty._replace(alpha=penalty.alpha / unit)
        penalised = _weighted_loss(loss, _penaliser(network, penalty, dtype))
    has_norm = any(isinstance(layer, nn.BatchNorm1d) for _, layer in network.named_modules())
    fit(
        model,
        inputs,
        table.target.astype(dtype) if table.target.dtype.kind == "f" else table.target,
        loss=penalised,
        optimizer=optimizer,
        epochs=epochs,
        batch_size=batch_size,
        shuffle=shuffle and batch_size < rows,
        drop_last=has_norm and rows % batch_size == 1,  # It cannot train on one row.
        jit=jit,
        on_epoch=on_epoch,
        progress=False,
    )


def _penaliser(network: nn.Module, penalty: Penalty, dtype: Any) -> Loss:
    matrices = [p for p in method_of(network, "parameters")() if p.ndim > 1]
    # As Tensors they are inputs of the compiled step, so a search over alpha compiles once.
    alpha, per_loss = (Tensor(each, dtype=dtype) for each in penalty)

    def add_penalty(value: Tensor, mass: Any) -> Tensor:
        factor = alpha / 2 / mass + per_loss * value.detach()
        return value + factor * sum((w * w).sum() for w in matrices)

    return add_penalty


def _mean_loss(loss: Loss, add_penalty: Loss) -> Loss:
    def penalised(output: Tensor, target: Tensor) -> Tensor:
        value = loss(output, target)
        if value.ndim:  # A loss that was written for weights.
            value = value.mean()
        return add_penalty(value, len(target))

    return penalised


def _weighted_loss(loss: Loss, add_penalty: Loss) -> Loss:
    mean_of_products = WeightedLoss(loss)

    def penalised(output_and_weights: tuple[Tensor, Any], target: Tensor) -> Tensor:
        output, weights = output_and_weights
        mass = weights.sum()
        mass = np.where(mass > 0, mass, np.inf)  # A batch that weighs nothing has no gradient.
        return add_penalty(mean_of_products(output, target, weights) * len(target) / mass, mass)

    return penalised


class _WithWeights(nn.Module):
    """It hands a batch's weights on to the loss, which needs their sum."""

    def __init__(self, network: nn.Module) -> None:
        self.network = network

    def forward(self, rows: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        return self.network(rows), weights
