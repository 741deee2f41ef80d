"""Four activations, each with the derivative that autograd finds."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from tinygrad_mlp import Tensor, viz
from tinygrad_mlp.nn import functional as F

ACTIVATIONS = {"identity": F.identity, "ReLU": F.relu, "sigmoid": F.sigmoid, "tanh": F.tanh}


def main() -> None:
    points = np.array([-2.0, 0.0, 2.0])
    print(f"at x = {points}")
    _, axes = plt.subplots(1, 4, figsize=(13, 3.2), layout="constrained")
    for ax, (name, activation) in zip(axes, ACTIVATIONS.items(), strict=True):
        x = Tensor(points, requires_grad=True)
        y = activation(x)
        y.sum().backward()
        print(f"{name:>8} is {y.numpy().round(3)!s:22} with derivative {x.grad.round(3)}")
        viz.plot_activations({name: activation}, ax=ax).set_title(name)

    Path("out").mkdir(exist_ok=True)
    plt.savefig("out/activations.png")


if __name__ == "__main__":
    main()
