"""Ten jobs that were chosen without timing them: five of array code, and five training steps."""

import math
from typing import Any

import numpy as np
from numpy.random import Generator

from . import further_networks
from .libraries import Call, Library, timed


def epidemic(library: Library, random: Generator) -> Call:
    """Fitting an SEIR model to 90 daily counts, with a Runge-Kutta step for each day, by `scan`."""
    xp, start = library.xp, library.array(np.array([0.998, 0.001, 0.001, 0.0]))

    def loss(log_rates: Any, counts: Any) -> Any:
        contact, onset, recovery = xp.exp(log_rates)

        def slope(y: Any) -> Any:
            infected, ill, recovered = contact * y[0] * y[2], onset * y[1], recovery * y[2]
            return xp.stack([-infected, infected - ill, ill - recovered, recovered])

        def day(carry: Any, count: Any) -> tuple[Any, None]:
            y, total = carry
            k1 = slope(y)
            k2 = slope(y + k1 / 2)
            k3 = slope(y + k2 / 2)
            k4 = slope(y + k3)
            y = y + (k1 + 2 * k2 + 2 * k3 + k4) / 6
            expected = 10_000 * y[2]
            return (y, total + expected - count * xp.log(expected)), None

        return library.scan(day, (start, xp.zeros_like(start[0])), counts)[0][1]

    counts = random.poisson(10 + 1500 * np.exp(-(((np.arange(90) - 50) / 18) ** 2))).astype(float)
    return timed(library, library.grad(loss), np.log([0.4, 0.25, 0.12]), counts)


def cox_regression(library: Library, random: Generator) -> Call:
    """The partial likelihood of 3,000 patients with 20 covariates, some of them censored."""
    xp = library.xp

    def loss(beta: Any, x: Any, is_observed: Any) -> Any:
        scores = x @ beta
        at_risk = xp.cumsum(xp.exp(scores), 0)  # The rows are sorted, longest survival first.
        return -((scores - xp.log(at_risk)) * is_observed).sum() + 0.1 * (beta**2).sum()

    x, is_observed = random.normal(size=(3000, 20)), random.random(3000) < 0.6
    return timed(library, library.grad(loss), random.normal(0, 0.1, 20), x, is_observed)


def hologram(library: Library, random: Generator) -> Call:
    """A phase mask of 256 × 256, whose far field should show a given picture."""
    xp = library.xp

    def loss(phase: Any, beam: Any, picture: Any) -> Any:
        field = xp.fft.fftshift(xp.fft.fft2(beam * xp.exp(1j * phase), norm="ortho"))
        return ((xp.abs(field) - picture) ** 2).mean()

    radii = np.hypot(*np.meshgrid(*[np.linspace(-1, 1, 256)] * 2))
    beam, ring = np.exp(-(radii**2)), np.exp(-(((radii - 0.5) / 0.2) ** 2))
    return timed(library, library.grad(loss), random.uniform(-np.pi, np.pi, (256, 256)), beam, ring)


def option_sensitivities(library: Library, random: Generator) -> Call:
    """Delta, vega and rho of an Asian call, from 10,000 paths of 52 weeks."""
    xp = library.xp

    def price(market: Any, shocks: Any) -> Any:
        spot, volatility, rate = market
        returns = (rate - volatility**2 / 2) / 52 + volatility / math.sqrt(52) * shocks
        paths = spot * xp.exp(xp.cumsum(returns, 1))
        return xp.exp(-rate) * xp.clip(paths.mean(1) - 105, 0, None).mean()

    shocks = random.normal(size=(10_000, 52))
    return timed(library, library.grad(price), np.array([100, 0.2, 0.03]), shocks)


def inverse_kinematics(library: Library, random: Generator) -> Call:
    """How far the hand of an arm with 7 joints is from a pose, with a penalty past joint limits."""
    xp, identity = library.xp, library.array(np.eye(3))
    crosses = [np.cross(np.eye(3), axis) for axis in np.eye(3)[[2, 1, 2, 1, 2, 1, 2]]]
    links = random.normal([0, 0, 0.2], 0.03, (7, 3))
    joints = [[*map(library.array, (k, k @ k, v))] for k, v in zip(crosses, links, strict=True)]

    def loss(angles: Any, goal: Any, attitude: Any) -> Any:
        rotation, position = identity, xp.zeros_like(goal)
        for angle, (cross, square, link) in zip(angles, joints, strict=True):
            rotation = rotation @ (identity + xp.sin(angle) * cross + (1 - xp.cos(angle)) * square)
            position = position + rotation @ link
        excess = xp.clip(xp.abs(angles) - 1.5, 0, None)
        misalignment = 3 - xp.trace(attitude.T @ rotation)
        return xp.linalg.norm(position - goal) + 0.1 * misalignment + (excess**2).sum()

    goal, attitude = np.array([0.4, 0.2, 0.6]), np.diag([1.0, -1.0, -1.0])
    return timed(library, library.grad(loss), random.uniform(-2, 2, 7), goal, attitude)


JOBS = {
    "Epidemic model": epidemic,
    "Cox regression": cox_regression,
    "Hologram": hologram,
    "Option sensitivities": option_sensitivities,
    "Inverse kinematics": inverse_kinematics,
    **further_networks.JOBS,
}
