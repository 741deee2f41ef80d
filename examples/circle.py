"""A 2-4-1 network learns whether a point lies inside a circle."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_mlp as tg
from tinygrad_mlp import nn, optim, viz
from tinygrad_mlp.nn import functional as F


def main(seeds: int = 10, epochs: int = 500) -> None:
    _, (boundary, curve) = plt.subplots(1, 2, figsize=(9.5, 4.2), layout="constrained")
    accuracies = []
    for seed in range(seeds):
        tg.manual_seed(seed)
        x, inside = tg.data.circle(1000, radius=0.4)
        y = np.where(inside, 1.0, -1.0)[:, None]
        model = nn.MLP([2, 4, 1], activation="tanh", output_activation="tanh")
        optimizer = optim.SGD(model.parameters(), lr=0.05)
        history = tg.fit(
            model,
            x,
            y,
            loss=F.half_squared_error,
            optimizer=optimizer,
            epochs=epochs,
            batch_size=10,
            jit=True,
        )
        accuracies.append(np.mean(np.sign(model(x).numpy()) == y))
        print(f"seed {seed}: accuracy {accuracies[-1]:.3f}")
        if seed == 0:
            viz.plot_decision_boundary(model, x, y, ax=boundary).set_title(f"After {epochs} epochs")
            viz.plot_loss(history, ax=curve).set_title("Half squared error")
    print(f"median accuracy: {np.median(accuracies):.3f}")
    print(f"best accuracy: {max(accuracies):.3f}")

    Path("out").mkdir(exist_ok=True)
    plt.savefig("out/circle.png")


if __name__ == "__main__":
    main()
