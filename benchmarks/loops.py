"""Gradients through loops, in float64 and machine code, against JAX under `jit` and `scan`.

    python -m benchmarks.loops [--scale 10] [job ...]

Each first call is timed in a process of its own, after the imports, and includes compiling.
"""

import argparse
import importlib
import sys
import time
import timeit

import numpy as np

from . import processes


def runge_kutta(xp, scan, scale):
    """2,000 steps of a predator and its prey. JAX is quicker on two numbers than on a vector."""
    h = 0.005 / scale

    def loss(p):
        a, b, c, d = p

        def slope(x, y):
            return a * x - b * x * y, d * x * y - c * y

        def step(state, _):
            x, y = state
            x1, y1 = slope(x, y)
            x2, y2 = slope(x + h / 2 * x1, y + h / 2 * y1)
            x3, y3 = slope(x + h / 2 * x2, y + h / 2 * y2)
            x4, y4 = slope(x + h * x3, y + h * y3)
            state = x + h / 6 * (x1 + 2 * (x2 + x3) + x4), y + h / 6 * (y1 + 2 * (y2 + y3) + y4)
            return state, state[0]

        return xp.mean(scan(step, (1.0, 1.0), None, length=2000 * scale)[1] ** 2)

    return loss, np.array([1.5, 1.0, 3.0, 1.0])


def kalman(xp, scan, scale):
    """The likelihood of 500 observations of two numbers, under a model with three states."""
    rng = np.random.default_rng(0)
    observations, seen = rng.normal(size=(500 * scale, 2)), rng.normal(size=(2, 3))

    def loss(p):
        move, drift, noise = p[:9].reshape(3, 3), xp.diag(xp.exp(p[9:12])), xp.diag(xp.exp(p[12:]))

        def step(state, observed):
            mean, spread = move @ state[0], move @ state[1] @ move.T + drift
            surprise, doubt = observed - seen @ mean, seen @ spread @ seen.T + noise
            gain = xp.linalg.solve(doubt, seen @ spread).T
            cost = surprise @ xp.linalg.solve(doubt, surprise) + xp.linalg.slogdet(doubt)[1]
            return (mean + gain @ surprise, spread - gain @ seen @ spread), cost / 2

        return xp.sum(scan(step, (xp.zeros(3), xp.eye(3)), observations)[1])

    return loss, np.concatenate([(0.8 * np.eye(3) + 0.05).ravel(), np.full(5, -1.0)])


def stencil(xp, scan, scale):
    """2,000 steps of diffusion with a reaction, on a ring of 1,000 cells."""
    start = 0.5 + 0.4 * np.sin(np.linspace(0, 6 * np.pi, 1000))

    def loss(p):
        def step(u, _):
            curvature = xp.roll(u, 1) - 2 * u + xp.roll(u, -1)
            return u + (p[0] * curvature + p[1] * u * (1 - u * u)) / scale, None

        return xp.mean(scan(step, start, None, length=2000 * scale)[0] ** 2)

    return loss, np.array([0.2, 0.001])


def adaptive(xp, odeint, scale):
    """The predator and prey again, to 1e-8, at 50 times."""
    times = np.linspace(0, 10 * scale, 50 * scale)

    def slope(y, t, p):
        return xp.stack([p[0] * y[0] - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1]])

    def loss(p):
        return xp.mean(odeint(slope, xp.ones(2), times, p, rtol=1e-8, atol=1e-8) ** 2)

    return loss, np.array([1.5, 1.0, 3.0, 1.0])


JOBS = {job.__name__: job for job in (runge_kutta, kalman, stencil, adaptive)}


def _diffrax_odeint(f, y0, times, p, rtol, atol):
    diffrax = sys.modules["diffrax"]
    return diffrax.diffeqsolve(
        diffrax.ODETerm(lambda t, y, p: f(y, t, p)),
        diffrax.Dopri5(),
        times[0],
        times[-1],
        None,
        y0,
        p,
        saveat=diffrax.SaveAt(ts=times),
        stepsize_controller=diffrax.PIDController(rtol, atol),
    ).ys


def gradient_of(name, library, scale):
    """The compiled function, which gives a NumPy array, and its argument."""
    if library == "ours":
        import tinygrad_mlp as tg

        importlib.import_module("tinygrad_mlp.compiler.native")
        loss, p = JOBS[name](np, tg.odeint if name == "adaptive" else tg.scan, scale)
        return tg.jit(tg.grad(loss), backend="native"), p

    import jax
    from jax.experimental.ode import odeint

    jax.config.update("jax_enable_x64", True)
    if library == "diffrax":
        importlib.import_module("diffrax")
        odeint = _diffrax_odeint
    loss, p = JOBS[name](jax.numpy, odeint if name == "adaptive" else jax.lax.scan, scale)
    compiled = jax.jit(jax.grad(loss))
    return lambda p: compiled(p).block_until_ready(), jax.numpy.asarray(p)


def check_gradients(ours, theirs):
    largest = np.abs(theirs).max()  # Two adaptive solvers take different steps.
    np.testing.assert_allclose(ours, theirs, atol=1e-4 * largest)


def measure(name, library, scale):
    gradient, p = gradient_of(name, library, scale)
    start = time.perf_counter()
    result = gradient(p)
    first = time.perf_counter() - start
    timer = timeit.Timer(lambda: gradient(p))
    number = max(timer.autorange()[0] // 2, 1)
    later = min(timer.repeat(7, number)) / number
    gradient, memory = np.asarray(result).tolist(), processes.peak_megabytes()
    processes.answer(first=first, later=later, memory=memory, gradient=gradient)


def _best_of(name, library, scale, rounds):
    runs = []
    for _ in range(rounds):
        with processes.start(
            "-m", __spec__.name, name, f"--scale={scale}", f"--only={library}"
        ) as process:
            runs.append(processes.read_answer(library, process))
    return runs[0] | {key: min(run[key] for run in runs) for key in ("first", "later", "memory")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=[*JOBS])
    parser.add_argument("--scale", type=int, default=1, help="take so many times the steps")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["ours", "jax", "diffrax"], help="in this process")
    options = parser.parse_args()
    if options.only:
        measure(options.jobs[0], options.only, options.scale)
        return
    print("| Job | First call | Peer's | Later calls | Peer's | Peer ÷ ours | Our peak |")
    print("|---|" + "---:|" * 6)
    for name in options.jobs:
        libraries = ["ours", "jax", *["diffrax"] * (name == "adaptive")]
        ours, *peers = (_best_of(name, x, options.scale, options.rounds) for x in libraries)
        for peer in peers:
            check_gradients(ours["gradient"], peer["gradient"])
        first, later = (min(peer[key] for peer in peers) for key in ("first", "later"))
        print(
            f"| {name} | {ours['first']:.2f} s | {first:.2f} s | {ours['later'] * 1e3:.3f} ms "
            f"| {later * 1e3:.3f} ms | {later / ours['later']:.1f} | {ours['memory']:.0f} MB |"
        )


if __name__ == "__main__":
    main()
