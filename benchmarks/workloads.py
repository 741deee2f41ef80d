"""The five workloads: their data and their initial weights, the same for every contender."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

BATCHES = 32
VOCABULARY, CONTEXT, WIDTH, HEADS, BLOCKS = 65, 32, 64, 4, 2
SGD_RATE, ADAM_RATE = 0.05, 1e-3

Step = Callable[[int], float]
"""One whole training step on the batch with this number. It returns the loss as a float."""


@dataclass(frozen=True)
class Workload:
    name: str
    input_shape: tuple[int, ...]
    sizes: tuple[int, ...] = ()  # For the MLPs.

    @property
    def is_regression(self) -> bool:
        """tanh, squared error, SGD and float64. The others use cross-entropy, Adam and float32."""
        return self.name == "circle"

    @property
    def dtype(self) -> Any:
        return np.float64 if self.is_regression else np.float32

    def batches(self) -> list[tuple[np.ndarray, np.ndarray]]:
        random = np.random.default_rng(0)
        return [self._batch(random) for _ in range(BATCHES)]

    def _batch(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        if self.name == "gpt":
            x, y = random.integers(0, VOCABULARY, (2, *self.input_shape))
            return x, y.ravel()
        x = random.random(self.input_shape).astype(self.dtype)
        if self.is_regression:
            return x, np.sign(0.4 - np.linalg.norm(x - 0.5, axis=1, keepdims=True))
        return x, random.integers(0, 10, len(x))

    def weights(self) -> dict[str, np.ndarray]:
        """By PyTorch's state keys."""
        random = np.random.default_rng(1)
        weights = {}
        for layer, shape in self._layers().items():
            if len(shape) == 1:
                weights[f"{layer}.weight"] = np.ones(shape)
            else:
                weights[f"{layer}.weight"] = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
            if layer not in ("tokens", "positions"):
                weights[f"{layer}.bias"] = np.zeros(shape[0])
        return {key: array.astype(self.dtype) for key, array in weights.items()}

    def _layers(self) -> dict[str, tuple[int, ...]]:
        if self.sizes:
            return {str(2 * i): (after, n) for i, (n, after) in enumerate(pairwise(self.sizes))}
        if self.name == "cnn":
            return {"0": (8, 1, 3, 3), "3": (16, 8, 3, 3), "7": (10, 16 * 7 * 7)}
        block = {
            "norm1": (WIDTH,),
            "qkv": (3 * WIDTH, WIDTH),
            "project": (WIDTH, WIDTH),
            "norm2": (WIDTH,),
            "up": (4 * WIDTH, WIDTH),
            "down": (WIDTH, 4 * WIDTH),
        }
        return {
            "tokens": (VOCABULARY, WIDTH),
            "positions": (CONTEXT, WIDTH),
            **{f"blocks.{i}.{name}": shape for i in range(BLOCKS) for name, shape in block.items()},
            "norm": (WIDTH,),
            "head": (VOCABULARY, WIDTH),
        }


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("circle", (10, 2), (2, 4, 1)),
        Workload("digits", (32, 64), (64, 64, 10)),
        Workload("mnist", (128, 784), (784, 256, 128, 10)),
        Workload("cnn", (64, 1, 28, 28)),
        Workload("gpt", (16, CONTEXT)),
    ]
}
