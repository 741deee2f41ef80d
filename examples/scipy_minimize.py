"""Give SciPy's optimisers the gradient and Hessian-vector product of ordinary NumPy code."""

from collections.abc import Callable
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from scipy.optimize import OptimizeResult, minimize

import tinygrad_mlp as tg


def newton(f: Callable[..., float], start: np.ndarray, *args: np.ndarray) -> OptimizeResult:
    value_and_grad, hvp = tg.value_and_grad(f), tg.hvp(f)
    return minimize(value_and_grad, start, args, method="trust-ncg", jac=True, hessp=hvp)


def rosenbrock(x: np.ndarray) -> float:
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def kernel(a: np.ndarray, b: np.ndarray, height: float, length: float) -> np.ndarray:
    return height**2 * np.exp(-0.5 * ((a[:, None] - b) / length) ** 2)


def negative_log_likelihood(log_scales: np.ndarray, x: np.ndarray, y: np.ndarray) -> float:
    """Of a Gaussian process, with the function itself integrated out."""
    height, length, noise = np.exp(log_scales)
    factor = np.linalg.cholesky(kernel(x, x, height, length) + noise**2 * np.eye(len(x)))
    whitened = np.linalg.solve(factor, y)
    return 0.5 * (whitened @ whitened + len(x) * np.log(2 * np.pi)) + np.log(np.diag(factor)).sum()


def plot_posterior(scales: np.ndarray, x: np.ndarray, y: np.ndarray) -> None:
    height, length, noise = scales
    grid = np.linspace(-5, 5, 200)
    between = kernel(x, grid, height, length)
    weights = np.linalg.solve(kernel(x, x, height, length) + noise**2 * np.eye(len(x)), between)
    mean, spread = y @ weights, 2 * np.sqrt(height**2 - (between * weights).sum(axis=0))

    _, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    ax.fill_between(grid, mean - spread, mean + spread, alpha=0.2, label="± 2 deviations")
    ax.plot(grid, mean, label="posterior mean")
    ax.plot(x, y, "k.", label="data")
    ax.set(xlabel="x", ylabel="y", title="A Gaussian process fitted by its marginal likelihood")
    ax.legend()
    Path("out").mkdir(exist_ok=True)
    plt.savefig("out/gaussian_process.png")


def main() -> None:
    found = newton(rosenbrock, np.zeros(10))
    print(f"Rosenbrock: {found.nit} steps, distance from the minimum: {abs(found.x - 1).max():.1e}")

    random = np.random.default_rng(0)
    x = random.uniform(-4, 4, 60)
    y = np.sin(2 * x) + random.normal(0, 0.2, len(x))
    found = newton(negative_log_likelihood, np.zeros(3), x, y)
    height, length, noise = scales = np.exp(found.x)
    print(f"Gaussian process: {found.nit} steps, log likelihood: {-found.fun:.4f}")
    print(f"height: {height:.3f}  length: {length:.3f}  noise: {noise:.3f} (the data have 0.2)")
    plot_posterior(scales, x, y)


if __name__ == "__main__":
    main()
