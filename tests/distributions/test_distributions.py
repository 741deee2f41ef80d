"""Distributions against `scipy.stats`, finite differences and PyTorch."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import tinygrad_mlp as tg
from tests.distributions.cases import BATCHES, CASES, PAIRS
from tinygrad_mlp import Tensor, testing
from tinygrad_mlp import distributions as D
from tinygrad_mlp.ops.trees import leaves

every_case = pytest.mark.parametrize("name", CASES)
every_pair = pytest.mark.parametrize(("first", "second"), PAIRS)
DISCRETE = ("Bernoulli", "Binomial", "Categorical", "Poisson")


def summary(d, x):
    moments = (
        [] if type(d).__name__ in ("Categorical", "Cauchy") else [d.mean, d.variance, d.stddev]
    )
    entropy = [] if type(d).__module__.startswith("torch.distributions.poisson") else [d.entropy()]
    return [d.log_prob(x), *moments, *entropy]


@every_case
def test_values_are_those_of_scipy(name):
    case = CASES[name]
    d, twin = case(*case.parameters()), case.twin(*case.parameters())
    x = d.sample((5,)).numpy()
    log_prob = twin.logpmf if case.kind in DISCRETE else twin.logpdf
    assert_allclose(d.log_prob(x).data, [log_prob(each) for each in x], 1e-12)
    assert_allclose(d.entropy().data, twin.entropy(), 1e-12)
    if case.kind == "MultivariateNormal":
        assert_allclose(d.covariance_matrix.data, twin.cov)
        assert_allclose(d.precision_matrix.data, np.linalg.inv(twin.cov))
        assert_allclose(d.scale_tril.data, np.linalg.cholesky(twin.cov))
        assert_allclose([d.mean.data, d.variance.data], [twin.mean, twin.cov.diagonal()])
    elif case.kind not in ("Categorical", "Cauchy"):
        assert_allclose([d.mean.data, d.stddev.data**2], [twin.mean(), twin.var()])
    if hasattr(d, "cdf"):
        assert_allclose(d.cdf(x).data, twin.cdf(x))
    if hasattr(d, "icdf"):
        assert_allclose(d.icdf(d.cdf(x)).data, x)


@every_case
def test_samples_follow_the_distribution(name):
    case = CASES[name]
    parameters = case.parameters()
    x, twin = case(*parameters).sample((20_000,)).numpy(), case.twin(*parameters)
    if case.kind in DISCRETE:
        counts = np.arange(x.max() + 1)
        distance = np.abs((x[:, None] <= counts).mean(axis=0) - twin.cdf(counts)).max()
    elif case.kind == "MultivariateNormal":
        squares = ((x - twin.mean) @ np.linalg.inv(twin.cov) * (x - twin.mean)).sum(axis=1)
        distance = stats.kstest(squares, stats.chi2(3).cdf).statistic
        assert_allclose(np.cov(x.T), twin.cov, atol=0.06 * twin.cov.max())
    elif case.kind == "Dirichlet":
        (a,) = parameters
        marginals = [stats.beta(each, a.sum() - each).cdf for each in a]
        distance = max(stats.kstest(*pair).statistic for pair in zip(x.T, marginals, strict=True))
    else:
        distance = stats.kstest(x, twin.cdf).statistic
    assert distance < 0.02  # By chance, less than once in a million.


@every_case
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shapes_dtypes_and_seeds(name, dtype):
    case = CASES[name]
    d = case(*[Tensor(x, True, dtype=dtype) for x in case.parameters(0, BATCHES)])
    assert d.batch_shape == ((2, 4) if len(case.ranges) > 1 else (2, 1))
    tg.manual_seed(1)
    x = d.sample((5, 6))
    assert x.shape == (5, 6, *d.batch_shape, *d.event_shape) and not x.requires_grad
    assert x.dtype == (np.int64 if case.kind == "Categorical" else dtype)
    assert d.log_prob(x).shape == (5, 6, *d.batch_shape) and d.entropy().shape == d.batch_shape
    assert d.mean.shape == d.stddev.shape == d.sample().shape == d.batch_shape + d.event_shape
    assert {y.dtype for y in summary(d, x)} == {np.dtype(dtype)}
    assert d.log_prob(d.sample(0)).shape == (0, *d.batch_shape)
    tg.manual_seed(1)
    assert_array_equal(d.sample((5, 6)).data, x.data)


@every_case
@settings(max_examples=settings().max_examples // 7)
@given(seed=st.integers(0, 999))
def test_first_and_second_derivatives(name, seed):
    case = CASES[name]
    parameters = case.parameters(seed, ((2,), (), ()))
    x = case(*parameters).sample((2,)).numpy() / (2 if name == "uniform" else 1)
    has_rsample = case(*[tg.tensor(each, requires_grad=True) for each in parameters]).has_rsample

    def results(*parameters):
        d = case(*parameters, validate_args=False)  # A step makes a matrix asymmetric.
        return summary(d, x) + ([d.rsample((2,))] if has_rsample else [])

    testing.gradcheck(results, *parameters, order=2)


def pair_of(first, second, batches=((), (), ())):
    """A function from parameters to the two distributions, and parameters for it."""
    p, q = CASES[first], CASES[second]
    of_p, of_q = p.parameters(1, batches), q.parameters(2, batches[::-1])
    if second == "uniform":
        of_q = [2 * x for x in of_q]

    def make(*given, **options):
        return p(*given[: len(of_p)], **options), q(*given[len(of_p) :], **options)

    return make, of_p + of_q


@every_pair
def test_kl_divergence_is_the_mean_log_ratio(first, second):
    make, parameters = pair_of(first, second)
    p, q = make(*parameters)
    x = p.sample((20_000,))
    ratios = (p.log_prob(x) - q.log_prob(x)).numpy()
    assert_allclose(D.kl_divergence(p, q).data, ratios.mean(), atol=5 * stats.sem(ratios))
    testing.gradcheck(lambda *x: D.kl_divergence(*make(*x, validate_args=False)), *parameters)


def assert_like_pytorch(compute, arrays):
    import torch

    ours = [Tensor(x, requires_grad=True) for x in arrays]
    theirs = [torch.tensor(x, requires_grad=True) for x in arrays]
    results = compute(D, ours, Tensor), compute(torch.distributions, theirs, torch.tensor)
    for found, expected in zip(*results, strict=False):  # PyTorch has no entropy for Poisson.
        assert_allclose(found.data, expected.detach().numpy(), 1e-9, 1e-12, strict=True)
        slopes = torch.autograd.grad(
            expected.sum(), theirs, retain_graph=True, materialize_grads=True
        )
        for mine, other in zip(tg.gradients(found.sum(), ours), slopes, strict=True):
            other = other.numpy()
            is_factor = mine.shape[-2:] == (3, 3) and not np.triu(mine.data, 1).any()
            # PyTorch's trigamma has 9 digits, and some of its gradients fill the unused triangle.
            assert_allclose(mine.data, np.tril(other) if is_factor else other, 1e-6, 1e-7)


@pytest.mark.torch
@every_case
def test_values_and_gradients_are_those_of_pytorch(name):
    case = CASES[name]
    parameters = case.parameters(0, BATCHES)
    x = case(*parameters).sample((5,)).numpy()
    assert_like_pytorch(
        lambda library, given, tensor: summary(case(*given, library=library), tensor(x)), parameters
    )


@pytest.mark.torch
@every_pair
def test_kl_divergence_is_that_of_pytorch(first, second):
    make, parameters = pair_of(first, second, BATCHES)
    assert_like_pytorch(
        lambda library, given, _: [library.kl_divergence(*make(*given, library=library))],
        parameters,
    )


@pytest.mark.parametrize("backend", ["numpy", pytest.param("native", marks=pytest.mark.slow)])
@every_case
def test_compiled(name, backend):
    case = CASES[name]

    kind, keys, counts = getattr(D, case.kind), [*case.ranges], case.counts

    def make(parameters):
        return kind(*counts, **dict(zip(keys, parameters, strict=True)))

    def loss(parameters):
        d = make(parameters)
        x = d.rsample((3,)) if d.has_rsample else d.sample((3,))
        divergence = 0 if name == "student" else D.kl_divergence(d, make(fixed)).sum()
        return d.log_prob(x).sum() + d.entropy().sum() + divergence

    fixed = [x * (2 if name == "uniform" else 1) for x in case.parameters(9)]
    eager = tg.value_and_grad(loss)
    compiled = tg.jit(eager, backend=backend)
    for seed in range(3):
        results = []
        for f in (eager, compiled):
            tg.manual_seed(seed)
            results.append(leaves(f(case.parameters(seed, BATCHES))))
        for expected, found in zip(*results, strict=True):
            assert_allclose(found, expected, 1e-9, 1e-12)
    with pytest.raises(ValueError, match="must be"):
        compiled([x * np.nan for x in case.parameters(0, BATCHES)])


@pytest.mark.parametrize("wrap", [lambda f: f, tg.jit])
def test_a_distribution_follows_its_tensors_as_they_are_trained(wrap):
    logits = tg.zeros(2, requires_grad=True)
    d, optimizer = D.Categorical(logits=logits), tg.optim.SGD([logits], lr=2)

    @wrap
    def step():
        optimizer.zero_grad()
        (-d.log_prob([0, 1, 1, 1]).mean()).backward()
        optimizer.step()

    for _ in range(30):
        step()
    assert_allclose(d.probs.data, [0.25, 0.75], 1e-5)


def test_rsample_works_where_it_is_a_plain_transform():
    for make in (lambda x: D.Gamma(2, x), lambda x: D.StudentT(3, x, x)):
        testing.gradcheck(lambda x, make=make: make(x).rsample((3,)), np.array(1.5), order=2)
    x = Tensor([0.5, 0.7], requires_grad=True)
    discrete = [D.Bernoulli(x), D.Categorical(x), D.Poisson(x), D.Binomial(3, x)]
    for d in [*discrete, D.Gamma(x, 1), D.StudentT(x), D.Beta(x, 1), D.Dirichlet(x)]:
        assert not d.has_rsample
        with pytest.raises(NotImplementedError, match=r"rsample has no gradient.*log_prob"):
            d.rsample()


@pytest.mark.parametrize(
    ("f", "x", "value", "slope"),
    [
        (lambda p: D.Bernoulli(p).log_prob(0), 0.0, 0, -1),
        (lambda p: D.Bernoulli(p).log_prob(1), 1.0, 0, 1),
        (lambda p: D.Bernoulli(p).log_prob(1), 0.0, -np.inf, np.inf),
        (lambda x: D.Bernoulli(logits=x).log_prob(1), -1000.0, -1000, 1),
        (lambda x: D.Bernoulli(logits=x).entropy(), np.inf, 0, 0),
        (lambda p: D.Categorical(p).log_prob(1), [0.0, 1.0], 0, [-1, 0]),
        (lambda x: D.Categorical(logits=x).entropy(), [0, -np.inf, 0], np.log(2), [0, 0, 0]),
        (lambda rate: D.Poisson(rate).log_prob(0), 0.0, 0, -1),
        (lambda p: D.Binomial(5, p).log_prob(0), 0.0, 0, -5),
        (lambda p: D.Binomial(5, p).log_prob(5), 1.0, 0, 5),
        (lambda p: D.Binomial(5, p).log_prob(2), 0.0, -np.inf, np.inf),
        (lambda p: D.Binomial(0, p).log_prob(0), 1.0, 0, 0),
        (lambda p: D.Binomial(0, p).entropy(), 0.3, 0, 0),
        (lambda x: D.Binomial(5, logits=x).log_prob(5), -1000.0, -5000, 5),
        (lambda x: D.Binomial(5, logits=x).log_prob(5), np.inf, 0, 0),
        (lambda x: D.Binomial(5, logits=x).entropy(), -np.inf, 0, 0),
        (lambda n: D.Binomial(n, 0.5).log_prob(2), 2.0, np.log(0.25), 1.5 - np.log(2)),
        (lambda x: D.Laplace(0, 1).cdf(x), 0.0, 0.5, 0.5),
        (lambda p: D.Laplace(0, 1).icdf(p), 0.5, 0, 2),
        (lambda p: D.Cauchy(0, 1).icdf(p), 0.5, 0, np.pi),
        (lambda x: D.LogNormal(x, 1).cdf(0), 1.0, 0, 0),
        (tg.grad(lambda x: D.kl_divergence(D.Laplace(x, 1), D.Laplace(0, 1))), 0.0, 0, 1),
        (lambda x: D.Gamma(1, 2).log_prob(x), 0.0, np.log(2), -2),
        (lambda x: D.Beta(2, 1).log_prob(x), 1.0, np.log(2), 1),
        (lambda x: D.Uniform(0, 2, validate_args=False).log_prob(x), 3.0, -np.inf, 0),
    ],
)
def test_edges(f, x, value, slope):
    found = tg.value_and_grad(f)(np.array(x))
    assert_allclose(found[0], value)
    assert_allclose(found[1], slope)


def test_values_that_are_infinite_or_undefined():
    assert D.kl_divergence(D.Bernoulli([0, 0.5]), D.Bernoulli(0)).tolist() == [0, np.inf]
    assert D.kl_divergence(D.Uniform(0, 2), D.Uniform(0, 1)).item() == np.inf
    assert_array_equal(D.StudentT([1, 2, 4]).variance.data, [np.nan, np.inf, 2])
    assert_array_equal(D.StudentT([1, 2]).mean.data, [np.nan, 0])


def test_cauchy_has_no_moments():
    d = D.Cauchy([0, 1], 1)
    assert_array_equal([d.mean.data, d.variance.data], [[np.nan] * 2, [np.inf] * 2])


def test_the_divergence_of_binomials_of_other_counts():
    p, q = D.Binomial([0, 3, 3], [1, 0.5, 0]), D.Binomial([0, 2, 2], [0, 0.5, 0.5])
    assert_allclose(D.kl_divergence(p, q).data, [0, np.inf, np.log(4)])
    with pytest.raises(NotImplementedError, match="larger total_count"):
        D.kl_divergence(q, p)


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 2e-5), (np.float64, 1e-12)])
@pytest.mark.parametrize("name", ["lognormal", "exponential", "halfnormal", "cauchy", "laplace"])
def test_far_tails(name, dtype, rtol):
    parameters = [dtype(0), dtype(1)][-len(CASES[name].ranges) :]
    d, twin = CASES[name](*parameters), CASES[name].twin(*map(float, parameters))
    p = np.array([1e-30, 1e-10, 0.3, 0.7], dtype)
    x = d.icdf(p)
    assert x.dtype == d.cdf(x).dtype == dtype
    assert_allclose(d.cdf(x).data, p, rtol)
    assert_allclose(d.log_prob(x).data, twin.logpdf(x.numpy().astype(float)), rtol, 1e-20)
    assert_allclose(d.icdf(dtype(1 - 2**-23)).data, twin.isf(2**-23), max(rtol, 1e-9))
    assert_array_equal(d.icdf([0, 1]).data, twin.support())


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 2e-7), (np.float64, 1e-10)])
@pytest.mark.parametrize("n", [1, 29, 150, 10**4, 2**30, 2**40])
@pytest.mark.parametrize("p", [2**-30, 2**-7, 0.5, 1 - 2**-20])
def test_binomial_at_any_count(n, p, dtype, rtol):
    d, twin = D.Binomial(n, dtype(p)), stats.binom(n, p)
    k = np.rint(twin.mean() + twin.std() * np.arange(-5, 6)).clip(0, n).astype(dtype)
    # SciPy's `pmf` is exact at large counts, but near 1 its logarithm has few digits.
    expected = np.where(k == 0, n * np.log1p(-p), np.log(twin.pmf(k.astype(float))))
    assert_allclose(d.log_prob(k).data, expected, rtol, 1e-15)
    if twin.var() < 1e8:
        reach = int(12 * twin.std()) + 30
        k = int(twin.mean()) + np.arange(-reach, reach)
        entropy = np.where(k == 0, -twin.pmf(0) * n * np.log1p(-p), special.entr(twin.pmf(k))).sum()
    else:
        entropy = np.log(2 * np.pi * np.e * twin.var()) / 2 - (1 - 2 * p) ** 2 / 12 / twin.var()
    assert_allclose(d.entropy().data, entropy, rtol, 1e-15)


def test_the_slope_of_a_binomial_s_entropy_at_a_large_count():
    slope = tg.grad(lambda p: D.Binomial(10**9, p).entropy())(0.2)
    assert_allclose(slope, (1 / 0.2 - 1 / 0.8) / 2, 1e-6)


@pytest.mark.parametrize("name", ["lognormal", "exponential", "halfnormal", "cauchy", "laplace"])
def test_draws_compile_inside_a_loop(name):
    kind, count = getattr(D, CASES[name].kind), len(CASES[name].ranges)

    def walk(x):
        return tg.scan(lambda h, _: (kind(*[2 + h.tanh()] * count).rsample(), None), x, length=600)

    compiled, results = tg.jit(walk), []
    for f in (walk, compiled, compiled):
        tg.manual_seed(0)
        results.append(f(Tensor(0.5))[0].item())
    assert_allclose(results, results[0])
    assert len(compiled.source.splitlines()) < 200


def test_the_entropy_of_poisson_at_any_rate():
    rates = np.array([0, 1e-9, 30, 99.9, 100, 400])
    log_chances = stats.poisson.logpmf(np.arange(900)[:, None], rates)
    expected = -(np.exp(log_chances) * np.nan_to_num(log_chances)).sum(axis=0)
    assert_allclose(D.Poisson(rates).entropy().data, expected, 1e-11)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_samples_at_tiny_concentrations_have_a_finite_log_prob(dtype):
    a = np.array([1e-4, 3e-4], dtype)
    for d in (D.Gamma(a, 1), D.Beta(*a), D.Dirichlet(a)):
        assert np.isfinite(d.log_prob(d.sample((1000,))).data).all()
    assert_allclose(D.Beta(*a).sample((20_000,)).mean().item(), 0.25, atol=0.02)


@pytest.mark.parametrize("x", [[1, 0], np.uint8([1, 0]), [True, False], pd.Series([1, 0])])
def test_input_of_any_kind(x):
    for make in (D.Bernoulli, D.Categorical, D.Poisson, lambda x: D.Normal(x, 2)):
        clean = np.array([1.0, 0.0])
        assert_array_equal(make(x).log_prob(x).data, make(clean).log_prob(clean).data, strict=True)
    assert D.Normal(np.float32(0), 1.0).log_prob(0.5).dtype == np.float32


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: D.Normal(0, [1, 0]), "scale of Normal must be positive"),
        (lambda: D.Normal([0, 0], [1, 1, 1]), r"\(2,\) for loc, \(3,\) for scale"),
        (lambda: D.Normal([0, 0], 1).log_prob([1, 2, 3]), "do not broadcast"),
        (lambda: D.Normal(0, 1).sample((-1,)), "sample_shape"),
        (lambda: D.Uniform(1, 1), "less than high"),
        (lambda: D.Uniform(0, 1).log_prob(2), "from low to high"),
        (lambda: D.Bernoulli(), "exactly one of probs, logits"),
        (lambda: D.Bernoulli(0.5, 0), "exactly one"),
        (lambda: D.Bernoulli(1.5), "from 0 to 1"),
        (lambda: D.Bernoulli(0.5).log_prob(0.5), "0 or 1"),
        (lambda: D.Categorical(0.5), r"vector.*shape \(\)"),
        (lambda: D.Categorical([0, 0]), "not all 0"),
        (lambda: D.Categorical(logits=[-np.inf]), "finite"),
        (lambda: D.Categorical([1, 1]).log_prob(-1), "from 0 to 1"),
        (lambda: D.Poisson(1).log_prob(0.5), "whole number"),
        (lambda: D.Binomial(2.5, 0.5), "total_count of Binomial must be a whole number"),
        (lambda: D.Binomial([2, 3], 0.5).log_prob(3), "up to total_count"),
        (lambda: D.LogNormal(0, 1).log_prob(0), "LogNormal must be positive"),
        (lambda: D.HalfNormal(1).log_prob(-1), "at least 0"),
        (lambda: D.Gamma(1, 1).log_prob(-1), "at least 0"),
        (lambda: D.Dirichlet([1, 1]).log_prob([0.5, 0.6]), "sum to 1"),
        (lambda: D.Dirichlet([1, 1]).log_prob([1]), r"must end in \(2,\)"),
        (lambda: D.MultivariateNormal([0, 0], [[1, 2], [2, 1]]), "positive definite"),
        (lambda: D.MultivariateNormal([0, 0], [[2, 1], [0, 2]]), "symmetric"),
        (lambda: D.MultivariateNormal([0, 0], scale_tril=np.ones((2, 2))), "lower triangular"),
        (lambda: D.MultivariateNormal([0], np.eye(2)), "has length 1"),
        (lambda: D.kl_divergence(D.Dirichlet([1]), D.Dirichlet([1, 1])), "event shapes"),
        (lambda: D.kl_divergence(D.Categorical([1]), D.Categorical([1, 1])), "1 and 2 categories"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_class_and_a_divergence_of_one_s_own():
    class Point(D.Distribution):
        def rsample(self, sample_shape=()):
            return tg.zeros(sample_shape, requires_grad=True) + 1

    assert Point().has_rsample and not Point().sample((2,)).requires_grad
    with pytest.raises(NotImplementedError, match="Point does not define entropy"):
        Point().entropy()
    with pytest.raises(NotImplementedError, match="no formula for Point and Normal"):
        D.kl_divergence(Point(), D.Normal(0, 1))
    D.register_kl(Point, D.Distribution)(lambda p, q: q.mean)
    assert D.kl_divergence(Point(), D.Normal(7, 1)).item() == 7


WITHOUT_SCIPY = """
import sys
sys.modules["scipy"] = None
import tinygrad_mlp as tg
from tinygrad_mlp.distributions import *

x = tg.tensor([0.2, 0.8], requires_grad=True)
normals = Normal(x, 1), MultivariateNormal(x, tg.eye(2))
others = LogNormal(x, 1), HalfNormal(x), Exponential(x), Cauchy(x, 1), Laplace(x, 1)
for d in *normals, Uniform(x, 1), Bernoulli(x), Categorical(x), *others:
    (d.log_prob(d.sample()) + d.entropy() + kl_divergence(d, d)).sum().backward()
Gamma(x, 1).log_prob(1)
"""
FIRST_USE_IN_A_TRACE = """
import numpy as np, tinygrad_mlp as tg
slope = tg.jit(tg.grad(lambda a: tg.distributions.Gamma(a, 1).log_prob(1)))
assert np.isclose(slope(np.array(1.0)), np.euler_gamma) and slope.source
"""


def run(code):
    return subprocess.run([sys.executable, "-Werror", "-c", code], capture_output=True, text=True)


def test_only_log_gamma_needs_scipy():
    assert "tinygrad_mlp[scipy] extra" in run(WITHOUT_SCIPY).stderr.splitlines()[-1]


@pytest.mark.slow
def test_scipy_may_first_be_needed_inside_a_compiled_function():
    assert run(FIRST_USE_IN_A_TRACE).stderr == ""


@pytest.mark.parametrize(("rate", "rtol"), [(np.float32(1e7), 1e-6), (np.float64(2**50), 1e-12)])
def test_a_poisson_count_at_a_large_mean(rate, rtol):
    expected = -np.log(2 * np.pi * float(rate)) / 2 - 1 / (12 * float(rate))
    assert tg.distributions.Poisson(rate).log_prob(rate).item() == pytest.approx(expected, rtol)


def test_student_s_t_where_the_square_overflows():
    found = tg.distributions.StudentT(np.float32(1)).log_prob(np.float32(1e30))
    assert found.item() == pytest.approx(-np.log(np.pi * 1e60), 1e-6)
