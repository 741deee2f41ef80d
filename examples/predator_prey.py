"""Fit the Lotka-Volterra equations to noisy counts, with a compiled Jacobian through `tg.odeint`.

The fit has local minima, so it starts from several guesses. SciPy's two solvers do the same job
with finite differences, under the same optimiser and tolerances.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import odeint, solve_ivp
from scipy.optimize import least_squares

import tinygrad_mlp as tg

TRUTH = {"birth": 0.55, "predation": 0.028, "death": 0.8, "gain": 0.024, "prey": 34, "predators": 6}
GUESS = np.log([1, 0.05, 1, 0.05, 30, 5])  # Fitting logarithms keeps all six positive.
YEARS, NOISE, RTOL, ATOL = np.linspace(0, 20, 41), 0.15, 1e-6, 1e-8


def growth(y: np.ndarray, t: float, rates: np.ndarray) -> list[float]:
    return [y[0] * (rates[0] - rates[1] * y[1]), y[1] * (rates[3] * y[0] - rates[2])]


def with_tg(p: np.ndarray, t: np.ndarray) -> np.ndarray:
    return tg.odeint(growth, p[4:], t, p[:4], rtol=RTOL, atol=ATOL)


def with_odeint(p: np.ndarray, t: np.ndarray) -> np.ndarray:
    return odeint(growth, p[4:], t, (p[:4],), rtol=RTOL, atol=ATOL)


def with_solve_ivp(p: np.ndarray, t: np.ndarray) -> np.ndarray:
    options = {"t_eval": t, "args": (p[:4],), "rtol": RTOL, "atol": ATOL}
    return solve_ivp(lambda t, y, rates: growth(y, t, rates), t[[0, -1]], p[4:], **options).y.T


def main(starts: int = 20, seed: int = 0) -> None:
    random = np.random.default_rng(seed)
    exact = with_odeint(np.array([*TRUTH.values()]), YEARS)
    counts = exact * random.lognormal(0, NOISE, exact.shape)
    guesses = GUESS + random.uniform(-1, 1, (starts, len(GUESS)))
    bounds = GUESS - 2, GUESS + 2  # Far outside, a population all but dies out, and its log fails.

    def residuals(solve: Callable, logs: np.ndarray) -> np.ndarray:
        return np.log(solve(np.exp(logs), YEARS) / counts).ravel() / NOISE

    def fit(name: str, function: Callable, jacobian: Callable | str = "2-point") -> np.ndarray:
        began = perf_counter()
        fits = [least_squares(function, x, jacobian, bounds) for x in guesses]
        seconds, best = perf_counter() - began, min(fits, key=lambda found: found.cost)
        hits = sum(found.cost < 1.01 * best.cost for found in fits)
        print(
            f"{name}: {seconds:.2f} s, and {hits} of {starts} starts reach χ² {2 * best.cost:.2f}"
        )
        print(*[f" {key}: {value:.4g}" for key, value in zip(TRUTH, np.exp(best.x), strict=True)])
        return np.exp(best.x)

    print("the data have", *[f" {key} {value}" for key, value in TRUTH.items()])
    ours = partial(residuals, with_tg)
    jacobian = tg.jacobian(ours, mode="reverse")  # Forward mode runs faster, but compiles slower.
    compiled = tg.jit(ours, backend="native"), tg.jit(jacobian, backend="native")
    best = fit("tg.odeint, with compiling", *compiled)
    fit("tg.odeint, compiled", *compiled)
    fit("SciPy's odeint", partial(residuals, with_odeint))
    fit("SciPy's solve_ivp", partial(residuals, with_solve_ivp))

    grid = np.linspace(0, YEARS[-1], 400)
    figure, ax = plt.subplots(figsize=(7, 4), layout="constrained")
    ax.plot(grid, with_tg(best, grid), label=["prey, fit", "predators, fit"])
    ax.set_prop_cycle(None)  # The same two colours again.
    ax.plot(YEARS, counts, ".", label=["prey, data", "predators, data"])
    ax.set(xlabel="year", ylabel="population", title="Predators and prey, fitted through a solver")
    figure.legend(loc="outside lower center", ncols=4)
    Path("out").mkdir(exist_ok=True)
    plt.savefig("out/predator_prey.png")


if __name__ == "__main__":
    main()
