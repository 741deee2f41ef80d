"""Gradients of array code, which is the same for every contender."""

from typing import Any

import numpy as np
from numpy.random import Generator

from .libraries import Call, Library, timed


def einsum_attention(library: Library, random: Generator) -> Call:
    """8 sequences of 64, width 128, 4 heads; float32."""
    xp = library.xp

    def loss(w: list[Any], x: Any) -> Any:
        q, k, v = (xp.einsum("btc,chd->bhtd", x, each) for each in w[:3])
        scores = xp.einsum("bhtd,bhsd->bhts", q, k) / 32**0.5
        weights = xp.exp(scores - library.logsumexp(scores, 3)[..., None])
        mixed = xp.einsum("bhts,bhsd->bhtd", weights, v)
        return (xp.einsum("bhtd,chd->btc", mixed, w[3]) ** 2).mean()

    w = [random.standard_normal((128, 4, 32), np.float32) / 11 for _ in range(4)]
    return timed(library, library.grad(loss), w, random.standard_normal((8, 64, 128), np.float32))


def hamiltonian_monte_carlo(library: Library, random: Generator) -> Call:
    """20 leapfrog steps on a hierarchical model of 8 groups."""
    xp = library.xp

    def energy(q: Any, y: Any, errors: Any) -> Any:
        effects = q[0] + xp.exp(q[1]) * q[2:]
        return ((q**2).sum() + (((y - effects) / errors) ** 2).sum()) / 2

    force = library.grad(energy)

    def trajectory(q: Any, p: Any, y: Any, errors: Any) -> list[Any]:
        for _ in range(20):
            p = p - 0.05 * force(q, y, errors)
            q = q + 0.05 * p
        return [q, p]

    start = random.normal(size=(2, 10))
    return timed(library, trajectory, *start, random.normal(size=8), random.uniform(1, 2, 8))


def logistic_regression(library: Library, random: Generator) -> Call:
    """200,000 rows of 50."""
    xp = library.xp

    def loss(w: Any, x: Any, y: Any) -> Any:
        return xp.log1p(xp.exp(-y * (x @ w))).mean() + 1e-3 * (w @ w)

    x, y = random.normal(size=(200_000, 50)), random.choice([-1.0, 1.0], 200_000)
    return timed(library, library.grad(loss), random.normal(0, 0.1, 50), x, y)


def graph_network(library: Library, random: Generator) -> Call:
    """Three rounds of messages over 2,000 nodes and 20,000 edges, width 32; float32."""
    xp = library.xp

    def loss(w: list[Any], h: Any, sources: Any, targets: Any) -> Any:
        for each in w:
            h = h @ each
            h = xp.tanh(h + library.add_at(h, targets, h[sources]) / 10)
        return (h**2).mean()

    w = [random.standard_normal((32, 32), np.float32) / 6 for _ in range(3)]
    h, edges = (
        random.standard_normal((2000, 32), np.float32),
        random.integers(2000, size=(2, 20_000)),
    )
    return timed(library, library.grad(loss), w, h, *edges)


def gaussian_process(library: Library, random: Generator) -> Call:
    """The marginal likelihood of 300 points in 3 dimensions."""
    xp, identity = library.xp, library.array(np.eye(300))

    def loss(p: Any, x: Any, y: Any) -> Any:
        scaled = x * xp.exp(p[:3])
        squares = (scaled**2).sum(1)
        distances = squares[:, None] + squares - 2 * scaled @ scaled.T
        factor = xp.linalg.cholesky(xp.exp(p[3] - distances / 2) + xp.exp(p[4]) * identity)
        return (library.solve_lower(factor, y) ** 2).sum() / 2 + xp.log(xp.diag(factor)).sum()

    x, y = random.normal(size=(300, 3)), random.normal(size=(300, 1))
    return timed(library, library.grad(loss), np.array([0.1, -0.2, 0.3, 0, -2]), x, y)


def gaussian_mixture(library: Library, random: Generator) -> Call:
    """2,000 points in 5 dimensions, 8 components."""
    xp = library.xp

    def loss(p: list[Any], x: Any) -> Any:
        logits, means, log_scales = p
        z = (x[:, None] - means) * xp.exp(-log_scales)
        joint = logits - library.logsumexp(logits, 0) - (z**2 / 2 + log_scales).sum(2)
        return -library.logsumexp(joint, 1).mean()

    p = [random.normal(0, 0.5, shape) for shape in (8, (8, 5), (8, 5))]
    return timed(library, library.grad(loss), p, random.normal(size=(2000, 5)))


def matrix_factorisation(library: Library, random: Generator) -> Call:
    """4,096 ratings by 1,000 users of 500 items, rank 16; float32."""

    def loss(p: list[Any], users: Any, items: Any, ratings: Any) -> Any:
        guesses = (p[0][users] * p[1][items]).sum(1) + p[2][users] + p[3][items]
        return ((guesses - ratings) ** 2).mean()

    shapes = (1000, 16), (500, 16), 1000, 500, 4096
    *p, ratings = [random.standard_normal(shape, np.float32) for shape in shapes]
    users, items = random.integers(1000, size=4096), random.integers(500, size=4096)
    return timed(library, library.grad(loss), p, users, items, ratings)


def lennard_jones(library: Library, random: Generator) -> Call:
    """The forces between 216 particles."""
    identity = library.array(np.eye(216))

    def energy(x: Any) -> Any:
        squares = ((x[:, None] - x) ** 2).sum(2) + identity
        return 2 * (squares**-6 - squares**-3).sum()

    lattice = np.indices((6, 6, 6)).reshape(3, -1).T
    return timed(library, library.grad(energy), 1.2 * lattice + random.normal(0, 0.05, (216, 3)))


def sinkhorn(library: Library, random: Generator) -> Call:
    """30 iterations in logarithms, between two clouds of 128 points."""
    xp = library.xp

    def cost(x: Any, y: Any) -> Any:
        distances = ((x[:, None] - y) ** 2).sum(2)
        log_kernel, g = -distances / 0.5, xp.zeros_like(distances[0])
        for _ in range(30):
            f = -library.logsumexp(log_kernel + g, 1)
            g = -library.logsumexp(log_kernel + f[:, None], 0)
        return (xp.exp(log_kernel + f[:, None] + g) * distances).sum()

    return timed(library, library.grad(cost), *random.normal(size=(2, 128, 2)))


def total_variation(library: Library, random: Generator) -> Call:
    """Denoising an image of 512 × 512; float32."""
    xp = library.xp

    def loss(u: Any, noisy: Any) -> Any:
        down, across = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
        return ((u - noisy) ** 2).sum() + 0.2 * xp.sqrt(down**2 + across**2 + 1e-4).sum()

    return timed(library, library.grad(loss), *random.random((2, 512, 512), np.float32))


def hidden_markov_model(library: Library, random: Generator) -> Call:
    """The likelihood of 200 steps with 10 states, by `scan`."""

    def loss(p: list[Any], y: Any) -> Any:
        logits, means = p
        moves = logits - library.logsumexp(logits, 1)[:, None]

        def step(alpha: Any, emission: Any) -> tuple[Any, None]:
            return library.logsumexp(alpha[:, None] + moves, 0) + emission, None

        emissions = -((y[:, None] - means) ** 2) / 2
        return -library.logsumexp(library.scan(step, emissions[0], emissions[1:])[0], 0)

    p = [random.normal(size=(10, 10)), random.normal(size=10)]
    return timed(library, library.grad(loss), p, random.normal(size=200))


def prediction(library: Library, random: Generator) -> Call:
    """One row through a 32-128-128-4 network, with no gradient; float32."""

    def predict(w: list[Any], x: Any) -> Any:
        for weight, bias in zip(w[::2], w[1::2], strict=True):
            x = library.xp.tanh(x @ weight + bias)
        return x

    shapes = (32, 128), 128, (128, 128), 128, (128, 4), 4, (1, 32)
    *w, x = [random.standard_normal(shape, np.float32) / 8 for shape in shapes]
    return timed(library, predict, w, x)


JOBS = {
    "Attention by `einsum`": einsum_attention,
    "Hamiltonian Monte Carlo": hamiltonian_monte_carlo,
    "Logistic regression": logistic_regression,
    "Graph network": graph_network,
    "Gaussian process": gaussian_process,
    "Gaussian mixture": gaussian_mixture,
    "Matrix factorisation": matrix_factorisation,
    "Lennard-Jones forces": lennard_jones,
    "Sinkhorn": sinkhorn,
    "Total variation": total_variation,
    "Hidden Markov model": hidden_markov_model,
    "One prediction": prediction,
}
