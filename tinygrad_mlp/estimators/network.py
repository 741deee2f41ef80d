"""The default network, and running any network on a table."""

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from .. import nn
from ..core.conversion import Array, value_of
from ..core.tensor import Tensor
from ..nn.models.mlp import as_layer
from ..nn.module import given_to
from ..ops.modes import no_grad
from ..ops.pytorch.arithmetic import matmul
from ..ops.random import preserved_random_state

_NORMS = {"batch": nn.BatchNorm1d, "layer": nn.LayerNorm}
MOST_DENSE = 1 << 24
"""How many elements of a table are made dense, or run through the network, at a time."""
_MOST_ROWS = 8192


def perceptron(
    sizes: Sequence[int],
    activation: Any,
    dropout: float,
    normalization: str | None,
    dtype: Any,
    gain: float,
) -> nn.Sequential:
    """Each hidden layer is Linear, any norm, the activation and any dropout.

    The initial outputs are about `gain` times as large as scikit-learn's.
    """
    network = nn.Sequential()
    for number, (inputs, outputs) in enumerate(itertools.pairwise(sizes), 2):
        layer = nn.Linear(inputs, outputs, dtype=dtype)
        # Glorot and Bengio's bound, with scikit-learn's factor for sigmoids.
        bound = ((2 if activation == "logistic" else 6) / (inputs + outputs)) ** 0.5
        bound *= gain ** (1 / (len(sizes) - 1))
        for parameter in layer.parameters():
            nn.init.uniform_(parameter, -bound, bound)
        network.append(layer)
        if number < len(sizes):
            if normalization is not None:
                network.append(_NORMS[normalization](outputs, dtype=dtype))
            network.append(as_layer("sigmoid" if activation == "logistic" else activation))
            if dropout:
                network.append(nn.Dropout(dropout))
    return network


def from_factory(factory: Callable[[int, int], Any], features: int, outputs: int) -> nn.Module:
    """A Module that shares no weights with another fit's, which would leak between folds."""
    if isinstance(factory, nn.Module):
        raise TypeError(
            "module must make a new Module for each fit. Pass a class, or a function of "
            "(n_features, n_outputs)."
        )
    network = factory(features, outputs)
    if not isinstance(network, nn.Module):
        raise TypeError(f"module must return an nn.Module, not {type(network).__name__}.")
    with preserved_random_state():
        other = factory(features, outputs)
    # Only then, since a copy's closures would still refer to the original.
    is_shared = not _tensor_ids(network).isdisjoint(_tensor_ids(other))
    return copy.deepcopy(network) if is_shared else network


def _tensor_ids(module: nn.Module) -> set[int]:
    return {id(x) for _, x in (*module.named_parameters(), *module.named_buffers())}


class Rescale(nn.Module):
    """From standardised targets back to their own units."""

    def __init__(self, mean: Array, scale: Array) -> None:
        self.mean: Tensor
        self.scale: Tensor
        self.register_buffer("mean", mean)
        self.register_buffer("scale", scale)

    def forward(self, input: Tensor) -> Tensor:
        return input * self.scale + self.mean


def dense(rows: Any) -> Any:
    return rows.toarray() if scipy.sparse.issparse(rows) else rows


def _layers(module: nn.Module) -> list[Any]:
    is_chain = type(module) in (nn.Sequential, nn.MLP)
    return [x for child in module for x in _layers(child)] if is_chain else [module]  # type: ignore[attr-defined]


def _takes_sparse(module: nn.Module) -> bool:
    return [*map(type, _layers(module)[:1])] == [nn.Linear]


def applied(module: nn.Module, rows: Any) -> Any:
    """The module's output. A first linear layer multiplies sparse rows as they are."""
    if not (scipy.sparse.issparse(rows) and _takes_sparse(module)):
        return module(given_to(module, Tensor(dense(rows))))
    first, *rest = _layers(module)
    x = matmul(rows, first.weight.T) + (0 if first.bias is None else first.bias)
    for layer in rest:
        x = layer(x)
    return x


@no_grad()
def outputs_of(module: nn.Module, x: Any) -> Array:
    """A few rows at a time, so that memory is bounded."""
    stays_sparse = scipy.sparse.issparse(x) and _takes_sparse(module)
    size = _MOST_ROWS if stays_sparse else max(min(MOST_DENSE // x.shape[1], _MOST_ROWS), 1)
    parts = [value_of(applied(module, x[at : at + size])) for at in range(0, x.shape[0], size)]
    return np.concatenate(parts)


class ByRowNumber(nn.Module):
    """A network on rows of a large sparse table, so that `fit` need only batch their numbers."""

    def __init__(self, network: nn.Module, table: Any) -> None:
        self.network, self.table = network, table

    def forward(self, numbers: Tensor) -> Any:
        return applied(self.network, self.table[value_of(numbers)])
