"""Each way to make a distribution, with its parameters' ranges and its twin in `scipy.stats`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special, stats

from tinygrad_mlp import distributions

ANY, POSITIVE, UNIT = (-2, 2), (0.5, 3), (0.1, 0.9)


class Case(NamedTuple):
    kind: str
    ranges: dict
    twin: Callable  # For parameters without batch axes.
    counts: tuple = ()  # First arguments, which have no derivative.

    def parameters(self, seed=0, batches=((), (), ())):
        random = np.random.default_rng(seed)
        pairs = zip(self.ranges.values(), batches, strict=False)
        return [
            limits(random, batch)
            if callable(limits)
            else np.asarray(random.uniform(*limits, batch))
            for limits, batch in pairs
        ]

    def __call__(self, *parameters, library=distributions, **options):
        named = dict(zip(self.ranges, parameters, strict=True))
        return getattr(library, self.kind)(*self.counts, **named, **options)


def vector(limits):
    return lambda random, batch: random.uniform(*limits, (*batch, 3))


def factor(random, batch):
    return np.tril(random.uniform(-0.5, 0.5, (*batch, 3, 3))) + 1.5 * np.eye(3)


def definite(random, batch):
    lower = factor(random, batch)
    return lower @ lower.mT


def multivariate(form, matrix, covariance):
    ranges = {"loc": vector(ANY), form: matrix}
    return Case(
        "MultivariateNormal", ranges, lambda loc, m: stats.multivariate_normal(loc, covariance(m))
    )


def categorical(weights):
    return stats.rv_discrete(values=(range(3), weights / weights.sum()))


CASES = {
    "normal": Case("Normal", {"loc": ANY, "scale": POSITIVE}, stats.norm),
    "covariance": multivariate("covariance_matrix", definite, lambda m: m),
    "precision": multivariate("precision_matrix", definite, np.linalg.inv),
    "tril": multivariate("scale_tril", factor, lambda m: m @ m.T),
    "uniform": Case(
        "Uniform", {"low": (-2, -1), "high": (1, 2)}, lambda a, b: stats.uniform(a, b - a)
    ),
    "bernoulli": Case("Bernoulli", {"probs": UNIT}, stats.bernoulli),
    "odds": Case("Bernoulli", {"logits": ANY}, lambda x: stats.bernoulli(special.expit(x))),
    "categorical": Case("Categorical", {"probs": vector(POSITIVE)}, categorical),
    "logits": Case("Categorical", {"logits": vector(ANY)}, lambda x: categorical(np.exp(x))),
    "poisson": Case("Poisson", {"rate": POSITIVE}, stats.poisson),
    "gamma": Case(
        "Gamma",
        {"concentration": POSITIVE, "rate": POSITIVE},
        lambda a, rate: stats.gamma(a, scale=1 / rate),
    ),
    "beta": Case("Beta", {"concentration1": POSITIVE, "concentration0": POSITIVE}, stats.beta),
    "dirichlet": Case("Dirichlet", {"concentration": vector(POSITIVE)}, stats.dirichlet),
    "lognormal": Case(
        "LogNormal", {"loc": ANY, "scale": UNIT}, lambda loc, s: stats.lognorm(s, 0, np.exp(loc))
    ),
    "exponential": Case("Exponential", {"rate": POSITIVE}, lambda rate: stats.expon(0, 1 / rate)),
    "halfnormal": Case("HalfNormal", {"scale": POSITIVE}, lambda scale: stats.halfnorm(0, scale)),
    "cauchy": Case("Cauchy", {"loc": ANY, "scale": POSITIVE}, stats.cauchy),
    "laplace": Case("Laplace", {"loc": ANY, "scale": POSITIVE}, stats.laplace),
    "binomial": Case("Binomial", {"probs": UNIT}, lambda p: stats.binom(40, p), (40,)),
    "binomial odds": Case(
        "Binomial", {"logits": ANY}, lambda x: stats.binom(40, special.expit(x)), (40,)
    ),
    "student": Case("StudentT", {"df": (5, 9), "loc": ANY, "scale": POSITIVE}, stats.t),
}
BATCHES = ((2, 1), (4,), ())
PAIRS = [
    *[(p, q) for p in CASES for q in CASES if CASES[p].kind == CASES[q].kind != "StudentT"],
    *[(p, "normal") for p in ("uniform", "gamma", "beta", "exponential", "laplace")],
]
