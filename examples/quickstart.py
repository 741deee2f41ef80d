"""Learn XOR, then draw the computation graph and the decision boundary."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_mlp as tg
from tinygrad_mlp import Tensor, nn, optim, viz
from tinygrad_mlp.nn import functional as F


def main() -> None:
    tg.manual_seed(0)
    x = Tensor([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]], name="x")
    y = Tensor([[0.0], [1.0], [1.0], [0.0]], name="y")
    model = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1), nn.Sigmoid())
    optimizer = optim.SGD(model.parameters(), lr=0.5, momentum=0.9)

    for _ in range(500):
        optimizer.zero_grad()
        prediction = model(x)
        loss = F.binary_cross_entropy(prediction, y)
        loss.backward()
        optimizer.step()

    for (a, b), p in zip(x.tolist(), prediction.numpy().ravel(), strict=True):
        print(f"{a:.0f} XOR {b:.0f} = {p:.3f}")
    print(f"loss {loss.item():.4f}, accuracy {np.mean((prediction > 0.5) == y):.2f}")

    Path("out").mkdir(exist_ok=True)
    viz.draw(loss, model=model).save("out/xor_graph.svg")
    viz.plot_decision_boundary(model, x, y).set_title("XOR")
    plt.savefig("out/xor_boundary.png")
    print("wrote out/xor_graph.svg and out/xor_boundary.png")


if __name__ == "__main__":
    main()
