"""Rosenblatt's perceptron, which learns without gradients."""

from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ...core.conversion import Array, as_numbers, value_of, wide
from ...core.tensor import Tensor
from ...ops.arguments import as_count
from ...ops.common import real_only
from ...ops.labels import check_labels
from ...ops.modes import no_grad
from .._arguments import in_dtype
from ..activations.elementwise import step
from ..module import Module


class Perceptron(Module):
    """One neuron, step(w·x + b), from shape (..., in_features) to (...). It starts at zero.

    The step has no gradient to follow. So it learns one sample at a time, by w ← w − r·x·(ŷ − y)
    and b ← b − r·(ŷ − y), where r is `lr`.
    """

    _trained = ("weight", "bias")
    _settings = ("in_features", "lr")

    def __init__(
        self, in_features: int, lr: float = 1.0, *, dtype: DTypeLike | None = None
    ) -> None:
        if not 0 < lr < np.inf:
            raise ValueError(f"lr must be a positive number, not {lr}.")
        self.in_features = as_count("in_features", in_features)
        self.lr = lr
        self.weight = self._new_parameter(in_features, dtype)
        self.bias = self._new_parameter((), dtype)
        self.mistakes: list[int] = []  # In each epoch of the latest `fit`.

    def forward(self, input: Any) -> Tensor:
        x = in_dtype(input, self.weight.dtype)
        return step(wide(x) @ self.weight + self.bias).astype(x.dtype, copy=False)

    def predict(self, x: Any) -> Array:
        """The class of each sample, 0 or 1, as an array."""
        with no_grad():
            classes: Array = value_of(self(x)).astype(int)
        return classes

    def update(self, x: Any, y: Any) -> bool:
        """Learn from one sample and its label, 0 or 1. Returns whether it was misclassified."""
        samples, labels = self._checked([value_of(x)], [value_of(y)])
        return self._learn(samples[0], labels[0])

    def fit(self, x: Any, y: Any, epochs: int = 100) -> Self:
        """Go through the samples in order, `epochs` times or until none is misclassified."""
        samples, labels = self._checked(value_of(x), value_of(y))
        self.mistakes = []
        for _ in range(as_count("epochs", epochs, 0)):
            self.mistakes.append(sum(map(self._learn, samples, labels)))
            if self.mistakes[-1] == 0:
                break
        return self

    def _learn(self, sample: Array, label: Any) -> bool:
        error = int(wide(sample) @ value_of(self.weight) + value_of(self.bias) >= 0) - int(label)
        if error:
            self.weight.data = value_of(self.weight) - float(self.lr) * error * sample
            self.bias.data = value_of(self.bias) - float(self.lr) * error
        return error != 0

    def _checked(self, x: Any, y: Any) -> tuple[Array, Array]:
        check_labels([x, y], "x and y")
        samples, labels = as_numbers(x).astype(real_only(self.weight).dtype), as_numbers(y)
        if samples.shape != (labels.size, self.in_features):
            raise ValueError(
                f"Perceptron needs samples of shape (n, {self.in_features}) and n labels, but got "
                f"shapes {samples.shape} and {labels.shape}."
            )
        if not np.isin(labels, (0, 1)).all():
            raise ValueError("Perceptron needs labels 0 and 1. For labels ±1, pass y > 0.")
        if not np.isfinite(samples).all():
            raise ValueError("the samples contain NaN or infinity. Fill in or drop those rows.")
        return samples, labels.ravel()
