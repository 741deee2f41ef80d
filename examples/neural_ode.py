"""Learn the spiral dy/dt = y³ A from trajectories, with a network as the right-hand side.

Each step solves short stretches of them at once, which are easier to learn from than whole ones.
The solver, its gradient and Adam's update compile into one program. The test is a new trajectory.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_mlp as tg
from tinygrad_mlp import Tensor, nn, optim

A = np.array([[-0.1, 2.0], [-2.0, -0.1]])
START, TIMES = np.array([1.5, 0.0]), np.linspace(0, 10, 401)
TRAJECTORIES, STRETCH, BATCH, STEPS = 50, 10, 64, 5000


def spiral(y: np.ndarray, t: float) -> np.ndarray:
    return y**3 @ A


def main(seed: int = 0) -> None:
    tg.manual_seed(seed)
    random = np.random.default_rng(seed)
    starts = random.uniform(-1.6, 1.6, (TRAJECTORIES, 2))
    data = tg.odeint(spiral, starts, TIMES)  # Shape (time, trajectory, 2).
    network = nn.MLP([2, 32, 32, 2], activation=nn.Tanh)
    optimizer = optim.Adam(network.parameters(), lr=0.01)
    schedule = optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)

    def solve(start: np.ndarray, times: np.ndarray) -> Tensor:
        return tg.odeint(lambda y, t: network(y), start, times)

    @tg.jit(backend="native")
    def step(stretches: np.ndarray) -> Tensor:
        optimizer.zero_grad()
        loss = np.mean((solve(stretches[0], TIMES[:STRETCH]) - stretches) ** 2)
        loss.backward()
        optimizer.step()
        return loss

    for _ in range(STEPS):
        first = random.integers(len(TIMES) - STRETCH + 1, size=BATCH)
        which = random.integers(TRAJECTORIES, size=BATCH)
        loss = step(data[first + np.arange(STRETCH)[:, None], which])
        schedule.step()

    true = tg.odeint(spiral, START, TIMES)
    x, y = np.meshgrid(*[np.linspace(-1.8, 1.8, 40)] * 2)
    with tg.no_grad():
        learned = solve(START, TIMES).numpy()
        miss = np.linalg.norm(network(true).numpy() - spiral(true, 0))
        field = network(np.stack([x, y], axis=-1)).numpy()
    print(f"loss: {loss.item():.1e}")
    print(f"relative error of dy/dt: {miss / np.linalg.norm(spiral(true, 0)):.4f}")
    # Small errors in speed add up over the turns, so y runs ahead or behind on the right curve.
    print(f"largest error of y: {abs(learned - true).max():.3f}")

    _, (left, right) = plt.subplots(1, 2, figsize=(9, 4.5), layout="constrained")
    left.plot(*true.T, color="0.8", linewidth=6, label="true")
    left.plot(*learned.T, label="learned")
    left.set(title="A trajectory that training never saw")
    left.legend()
    right.plot(*true.T, color="0.8", linewidth=3, zorder=0)
    right.streamplot(x, y, field[..., 0], field[..., 1], linewidth=0.7)
    right.set(title="The learned field")
    for ax in left, right:
        ax.set(xlabel="y₁", ylabel="y₂", xlim=(-1.8, 1.8), ylim=(-1.8, 1.8), aspect="equal")
    Path("out").mkdir(exist_ok=True)
    plt.savefig("out/neural_ode.png")


if __name__ == "__main__":
    main()
