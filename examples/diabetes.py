"""An MLP and a straight line predict the progress of diabetes from ten measurements.

The 442 patients are from Efron, Hastie, Johnstone and Tibshirani (2004), as scikit-learn ships
them. So few rows make one split a lottery, so each fifth of them is held out in turn.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

import tinygrad_mlp as tg
from tinygrad_mlp import nn, optim
from tinygrad_mlp.nn import functional as F


def least_squares(x: np.ndarray, y: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    return x_test @ np.linalg.lstsq(x, y)[0]  # The data is centred, so there is no intercept.


def mlp(x: np.ndarray, y: np.ndarray, x_test: np.ndarray) -> np.ndarray:
    model = nn.MLP([10, 32, 1], activation="silu")
    optimizer = optim.Adam(model.parameters(), lr=0.003, weight_decay=0.03)
    tg.fit(
        model, x, y, loss=F.mse_loss, optimizer=optimizer, epochs=200, validation=0.15, patience=20
    )
    return model(x_test).numpy()


def main(seed: int = 0) -> None:
    tg.manual_seed(seed)
    x, y = load_diabetes(return_X_y=True, scaled=False)
    folds = tg.randperm(len(y)).numpy() % 5
    _, axes = plt.subplots(1, 2, figsize=(9, 4.2), sharey=True, layout="constrained")
    for ax, (name, method) in zip(axes, {"linear": least_squares, "MLP": mlp}.items(), strict=True):
        predicted = np.empty_like(y)
        for fold in range(5):
            test, train = folds == fold, folds != fold
            inputs = (x - x[train].mean(axis=0)) / x[train].std(axis=0)
            mean, scale = y[train].mean(), y[train].std()
            targets = (y[train, None] - mean) / scale
            predicted[test] = mean + scale * method(inputs[train], targets, inputs[test]).ravel()
        error = np.mean((predicted - y) ** 2)
        print(f"{name} held-out RMSE: {error**0.5:.1f}")
        print(f"{name} held-out R²: {1 - error / y.var():.3f}")
        ax.scatter(y, predicted, s=12, alpha=0.6)
        ax.axline((150, 150), slope=1, color="black", linewidth=1)
        ax.set(title=f"{name}, held out", xlabel="progress after a year", ylabel="predicted")

    Path("out").mkdir(exist_ok=True)
    plt.savefig("out/diabetes.png")


if __name__ == "__main__":
    main()
