"""`expm` and `cho_solve` against SciPy, closed forms, finite differences and PyTorch."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
import tinygrad_mlp.torch as ours
from tinygrad_mlp import testing
from tinygrad_mlp.linalg import cho_solve, expm

SEEDS = st.integers(0, 999)
every_backend = pytest.mark.parametrize(
    "backend", ["numpy", pytest.param("native", marks=pytest.mark.slow)]
)
TURN = np.array([[0.0, -1.0], [1.0, 0.0]])


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def factors(seed, *stack):
    """The triangle that is not read holds numbers too."""
    return normal(seed, *stack, 3, 3) / 4 + 2 * np.eye(3)


@given(SEEDS, st.integers(1, 6), st.sampled_from([0, 1e-9, 0.1, 1, 30]))
def test_expm_is_scipy_s(seed, n, scale):
    a = normal(seed, 3, n, n) * scale * np.array([1, 0.1, 1e-3])[:, None, None]
    for found, matrix in zip(expm(a).numpy(), a, strict=True):
        expected = scipy.linalg.expm(matrix)
        assert_allclose(found, expected, 0, 1e-11 * np.abs(expected).max())


@pytest.mark.parametrize(("dtype", "rtol"), [(np.float32, 2e-5), (np.float64, 1e-13)])
@pytest.mark.parametrize(
    ("x", "y", "link"), [(1, -1, 1e17), (-1e10, -1, 1e10), (-60, -1e-3, 1), (3, 3, 1e6), (0, 0, 5)]
)
def test_each_element_of_a_stiff_or_defective_matrix(x, y, link, dtype, rtol):
    slope = np.exp(x) if x == y else (np.exp(x) - np.exp(y)) / (x - y)
    a, expected = np.array([[x, link], [0, y]], dtype), [[np.exp(x), link * slope], [0, np.exp(y)]]
    assert expm(a).dtype == dtype
    assert_allclose([expm(a).data, expm(a.T).data.T], [expected] * 2, rtol)


@settings(max_examples=settings().max_examples // 7)
@given(SEEDS, st.sampled_from([0, 1e-6, 0.3, 2]))
def test_first_and_second_derivatives_of_expm(seed, scale):
    testing.gradcheck(expm, scale * normal(seed, 2, 2, 2), order=2)


@pytest.mark.parametrize("angle", [0.0, 1e-8, 1.0, 50.0])
def test_higher_derivatives_of_expm(angle):
    def f(angle):
        return expm(angle * TURN)[1, 0]

    for order in range(1, 5):
        f = tg.grad(f)
        assert_allclose(f(angle), np.sin(angle + order * np.pi / 2), 0, 1e-13)


def test_expm_of_unusual_input():
    for shape in [(0, 0), (2, 0, 0), (0, 2, 2)]:
        assert expm(np.zeros(shape)).shape == shape
    assert_array_equal(expm([[0, 1], [0, 0]]).data, [[1.0, 1], [0, 1]], strict=True)
    assert_array_equal(expm(np.float16([[1]])).data, np.float16([[np.e]]), strict=True)
    assert_allclose(expm([[[700.0]], [[-1e300]]]).data.ravel(), [np.exp(700), 0], 1e-12)
    with np.errstate(invalid="ignore"):
        found = expm([np.diag([np.nan, 9]), np.diag([np.inf, 9]), np.eye(2)]).data
    assert not np.isfinite(found[:2]).any() and np.allclose(found[2], np.e * np.eye(2))
    with pytest.raises(np.linalg.LinAlgError, match="expm needs square matrices"):
        expm(np.ones((2, 3)))


@every_backend
def test_one_program_serves_many_norms(backend, capsys):
    def sines(angles):
        print("traced")
        return tg.vmap(tg.value_and_grad(lambda angle: expm(angle * TURN)[1, 0]))(angles)

    compiled = tg.jit(sines, backend=backend)
    for scale, traces in [(0, 1), (1e-3, 0), (7, 0), (6e4, 0), (1e6, 1), (1e7, 0), (1, 0)]:
        angles = scale * np.array([1, 0.01, 0])
        expected = [np.sin(angles), np.cos(angles)]
        assert_allclose(compiled(angles), expected, 0, 1e-15 * (1 + scale))
        assert capsys.readouterr().out.count("traced") == traces


@every_backend
def test_expm_compiles_in_a_loop_whose_norms_vary(backend):
    def sine(rate, times):
        step = lambda y, time: (expm(rate * time * TURN) @ y, None)  # noqa: E731
        return tg.scan(step, tg.Tensor([1.0, 0.0]), times)[0][1]

    compiled, times = tg.jit(tg.grad(sine), backend=backend), np.geomspace(1e-3, 50, 60)
    for rate in (0.0, 0.5, 20.0):
        expected = times.sum() * np.cos(rate * times.sum())
        assert_allclose(compiled(np.array(rate), times), expected, 1e-9)
    assert len(compiled.source.splitlines()) < 3000


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("stack", [(), (3,)])
@pytest.mark.parametrize("shape", [(3,), (3, 2)])
@settings(max_examples=settings().max_examples // 20 + 1)
@given(seed=SEEDS)
def test_cho_solve_and_its_derivatives(lower, stack, shape, seed):
    c, b = factors(seed, *stack), normal(seed, *shape)
    expected = [scipy.linalg.cho_solve((each, lower), b) for each in c.reshape(-1, 3, 3)]
    assert_allclose(cho_solve((c, lower), b).data, np.reshape(expected, stack + shape), 1e-9)
    testing.gradcheck(lambda c, b: cho_solve((c, lower), b), c, b, order=2)


def test_cho_solve_takes_a_flag_for_each_matrix():
    c, b = factors(0, 2), normal(1, 2, 3, 1)
    assert_array_equal(cho_solve((c, np.ones(2, bool)), b).data, cho_solve((c, True), b).data)
    with pytest.raises(ValueError, match="all lower, or all upper"):
        cho_solve((c, [True, False]), b)


@pytest.mark.parametrize("bare", [np.eye(2), tg.eye(2), [[1, 0], [0, 1]], [np.eye(2)] * 2])
def test_cho_solve_refuses_a_bare_matrix(bare):
    with pytest.raises(TypeError, match=r"pair \(factor, lower\)"):
        cho_solve(bare, np.ones(2))


@pytest.mark.torch
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float64, 1e-11)])
def test_values_and_gradients_are_pytorch_s(dtype, tolerance):
    import torch

    def results(torch):
        a = torch.tensor(factors(0, 2).astype(dtype), requires_grad=True)
        b = torch.tensor(normal(1, 3, 2).astype(dtype), requires_grad=True)
        found = [torch.matrix_exp(a), torch.linalg.matrix_exp(-a)]
        found += [torch.cholesky_solve(b, a.tril()), torch.cholesky_solve(b, a.triu(), upper=True)]
        assert all(isinstance(x, torch.Tensor) for x in found)
        sum(x.sum() for x in found).backward()
        return [x.detach().numpy() for x in (*found, a.grad, b.grad)]

    for found, expected in zip(results(ours), results(torch), strict=True):
        assert_allclose(found, expected, tolerance, tolerance, strict=True)
