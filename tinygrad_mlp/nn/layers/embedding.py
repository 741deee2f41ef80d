"""From indices to vectors."""

from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ...core.tensor import Tensor, wrap
from ...ops.arguments import as_count, check_range
from ...ops.device import check_device
from ...ops.kinds import kind_of
from ...ops.modes import no_grad
from ...ops.random import preserved_random_state
from ...ops.structure.indexing import read
from .._arguments import as_float, as_integers
from ..init import redraw
from ..module import Module
from ..parameter import Parameter


def one_hot(tensor: Any, num_classes: int = -1) -> Tensor:
    """Integer rows with a 1 at each label, from shape (...) to (..., num_classes).

    By default, the largest label sets the number of classes.
    """
    labels = as_integers("one_hot", "labels", tensor)
    if num_classes == -1:
        if labels.size == 0:
            raise ValueError("one_hot cannot count the classes of no labels. Pass num_classes.")
        num_classes = max(int(labels.max()), 0) + 1
    check_range("one_hot", "labels", labels, as_count("num_classes", num_classes))
    rows = (labels[..., None] == np.arange(num_classes)).astype(np.int64)
    return wrap(rows, None, kind_of([tensor]))


def _padding_row(padding_idx: int, rows: int) -> int:
    if as_count("padding_idx", padding_idx, -rows) >= rows:
        raise ValueError(f"padding_idx must be less than {rows}, not {padding_idx}.")
    return int(padding_idx) % rows


def embedding(input: Any, weight: Any, padding_idx: int | None = None) -> Tensor:
    """The rows of `weight` that `input` names. Row `padding_idx` gets no gradient."""
    weight, indices = as_float(weight), as_integers("embedding", "indices", input)
    if weight.ndim != 2:
        raise ValueError(f"embedding needs a weight of shape (rows, size), but got {weight.shape}.")
    check_range("embedding", "indices", indices, len(weight))
    out: Any = read(weight, index=(indices,))
    if padding_idx is not None:
        out = np.where(
            indices[..., None] == _padding_row(padding_idx, len(weight)), out.detach(), out
        )
    return out  # type: ignore[no-any-return]


class Embedding(Module):
    """A table of vectors, from indices of shape (...) to (..., embedding_dim).

    They start standard normal. Row `padding_idx` starts at zero and is not trained.
    """

    _trained = ("weight",)
    _settings = ("num_embeddings", "embedding_dim", "padding_idx")

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_device(device)
        self.num_embeddings = as_count("num_embeddings", num_embeddings)
        self.embedding_dim = as_count("embedding_dim", embedding_dim)
        self.padding_idx = (
            None if padding_idx is None else _padding_row(padding_idx, num_embeddings)
        )
        self.weight = self._new_parameter((num_embeddings, embedding_dim), dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw fresh weights, in place."""
        redraw(self, fan_in=1)
        if self.padding_idx is not None:
            with no_grad():
                self.weight[self.padding_idx] = 0

    @classmethod
    def from_pretrained(
        cls, embeddings: Any, freeze: bool = True, padding_idx: int | None = None
    ) -> Self:
        """A layer with a copy of the given matrix as its table."""
        table = as_float(embeddings)
        if table.ndim != 2:
            raise ValueError(f"the embeddings must be a matrix, but got shape {table.shape}.")
        with preserved_random_state():
            layer = cls(table.shape[0], table.shape[1], padding_idx)
        layer.weight = cls._counterpart(Parameter)(table, requires_grad=not freeze)
        return layer

    def forward(self, input: Any) -> Tensor:
        return embedding(input, self.weight, self.padding_idx)
