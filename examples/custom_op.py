"""Make a SciPy root finder differentiable, and fit an orbit through it.

Kepler's equation, mean = angle − eccentricity × sin(angle), has no closed form for the angle. Its
derivatives do, so the graph holds one node in place of the solver's iterations.
"""

from pathlib import Path

import numpy as np
from scipy.optimize import newton

import tinygrad_mlp as tg
from tinygrad_mlp import Tensor, optim, testing, viz


def solve(mean: np.ndarray, eccentricity: np.ndarray) -> np.ndarray:
    return newton(
        lambda angle: angle - eccentricity * np.sin(angle) - mean,
        mean + eccentricity * np.sin(mean),
        lambda angle: 1 - eccentricity * np.cos(angle),
    )


kepler = tg.primitive(
    solve,
    lambda grad, out, mean, e: grad / (1 - e * np.cos(out)),
    lambda grad, out, mean, e: grad * np.sin(out) / (1 - e * np.cos(out)),
    name="kepler",
)


def main() -> None:
    means = np.linspace(0.5, 6, 12)
    testing.gradcheck(kepler, means, 0.3, order=2)
    print("first and second derivatives agree with finite differences")

    observed = kepler(means, 0.6) + np.random.default_rng(0).normal(0, 0.01, len(means))
    eccentricity = Tensor(0.1, requires_grad=True, name="eccentricity")

    def loss() -> Tensor:
        return np.mean((kepler(means, eccentricity) - observed) ** 2)

    first = loss()
    first.backward()
    Path("out").mkdir(exist_ok=True)
    viz.draw(first).save("out/custom_op.png")

    optimizer = optim.SGD([eccentricity], lr=0.5)
    for _ in range(50):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
    print(f"fitted eccentricity: {eccentricity.item():.3f} (the data have 0.6)")


if __name__ == "__main__":
    main()
