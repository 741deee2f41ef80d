"""A 2-5-2 network learns on which side of a line a point lies."""

import copy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_mlp as tg
from tinygrad_mlp import nn, optim, viz
from tinygrad_mlp.nn import functional as F


def network() -> nn.Module:
    return nn.Sequential(nn.Linear(2, 5), nn.ReLU(), nn.Linear(5, 2), nn.Sigmoid())


def train(model: nn.Module, x: np.ndarray, targets: np.ndarray, epochs: int) -> list[float]:
    optimizer = optim.SGD(model.parameters(), lr=1.0)
    losses = []
    for _ in range(epochs):
        optimizer.zero_grad()
        loss = F.half_squared_error(model(x), targets)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def main() -> None:
    _, (before, after, curve) = plt.subplots(1, 3, figsize=(13, 4), layout="constrained")
    accuracies = []
    for seed in range(5):
        tg.manual_seed(seed)
        x, y = tg.data.line(100)
        model = network()
        untrained = copy.deepcopy(model)
        losses = train(model, x, np.eye(2)[y], epochs=500)
        accuracies.append(np.mean(model(x).numpy().argmax(axis=1) == y))
        print(f"seed {seed}: accuracy {accuracies[-1]:.2f}")
        if seed == 0:
            viz.plot_decision_boundary(untrained, x, y, ax=before).set_title("Before training")
            viz.plot_decision_boundary(model, x, y, ax=after).set_title("After 500 epochs")
            viz.plot_loss(losses, ax=curve).set_title("Half squared error")
    print(f"median accuracy: {np.median(accuracies):.2f}")

    Path("out").mkdir(exist_ok=True)
    plt.savefig("out/line.png")


if __name__ == "__main__":
    main()
