"""`tg.odeint` against closed forms and SciPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg import expm, expm_frechet

import tinygrad_mlp as tg
import tinygrad_mlp.torch as torch
from tinygrad_mlp import nn, testing

TIMES = np.linspace(0, 3, 7)
RATES = np.array([1.5, 1.0, 3.0, 1.0])
TIGHT = {"rtol": 1e-9, "atol": 1e-11}


def predation(y, t, p):
    prey, hunters = y
    return [p[0] * prey - p[1] * prey * hunters, p[3] * prey * hunters - p[2] * hunters]


def decay(y, t, rate):
    return -rate * y


@pytest.mark.parametrize("rtol", [1e-4, 1e-7, 1e-10])
def test_it_is_as_near_as_scipy_at_times_between_the_steps(rtol):
    times = np.linspace(0, 5, 201)

    def scipy(**options):
        slope = lambda t, y: predation(y, t, RATES)  # noqa: E731
        return solve_ivp(slope, (0, 5), [1, 1], t_eval=times, **options).y.T

    exact = scipy(method="DOP853", rtol=1e-13, atol=1e-13)
    ours = tg.odeint(predation, [1, 1], times, RATES, rtol=rtol, atol=rtol / 100)
    assert abs(ours - exact).max() < 3 * abs(scipy(rtol=rtol, atol=rtol / 100) - exact).max()


@given(st.integers(0, 1000), st.sampled_from([1.0, -1.0]))
def test_a_linear_system_and_its_derivatives(seed, end):
    matrix, change, start = np.random.default_rng(seed).normal(size=(3, 2, 2))

    def last(matrix, start):
        return tg.odeint(lambda y, t: matrix @ y, start, [0, end], **TIGHT)[-1]

    value, (of_matrix, of_start) = tg.value_and_grad(
        lambda *args: np.sum(last(*args) * change), (0, 1)
    )(matrix, start)
    flow = expm(end * matrix)
    assert_allclose(value, np.sum(flow @ start * change), 1e-7, 1e-8)
    assert_allclose(of_start, flow.T @ change, 1e-6, 1e-7)
    assert_allclose(of_matrix, end * expm_frechet(end * matrix.T, change @ start.T)[1], 1e-6, 1e-7)


@pytest.mark.parametrize("times", [[0.5, 1.0, 1.0, 2.0], [2.0, 1.5, 0.0], [1.0, 1.0], [1.0]])
def test_derivatives_in_the_times(times):
    def solution(t):
        return tg.odeint(lambda y, t: np.cos(t) * y, 2.0, t, **TIGHT)

    def exact(t):
        return 2 * np.exp(np.sin(t) - np.sin(t[0]))

    assert_allclose(solution(times), exact(np.array(times)), 1e-8)
    expected = tg.jacobian(exact)(np.array(times))
    assert_allclose(tg.jacobian(solution)(np.array(times)), expected, atol=1e-6)


def test_second_derivatives():
    found = tg.hessian(lambda p: tg.odeint(decay, p[0], [0, 2], p[1], **TIGHT)[-1])([3.0, 0.7])
    assert_allclose(np.array(found[0]), np.exp(-1.4) * np.array([0, -2]), atol=1e-7)
    assert_allclose(np.array(found[1]), np.exp(-1.4) * np.array([-2, 12]), atol=1e-7)


def test_a_system_at_rest_has_the_right_derivatives():
    """The solution alone would allow any step."""
    slope = tg.grad(lambda y0: tg.odeint(decay, y0, [0, 10], 0.9)[-1])(0.0)
    assert_allclose(slope, np.exp(-9), 1e-4)

    def pushed(force):
        return tg.odeint(lambda y, t: [y[1], force * np.sin(5 * t)], [0, 0], [0, 10])[-1, 0]

    assert_allclose(tg.grad(pushed)(0.0), 2 - np.sin(50) / 25, 1e-5)


def test_a_fast_force_of_size_0_is_resolved_beside_a_slow_motion():
    def last(force):
        return tg.odeint(lambda y, t: force * np.sin(20 * t) - y, 1.0, [0, 5])[-1]

    assert_allclose(
        tg.grad(last)(0.0), (np.sin(100) - 20 * np.cos(100) + 20 * np.exp(-5)) / 401, 1e-3
    )


def test_fast_decay_does_not_spoil_the_gradient():
    """Solving backwards in time, as an adjoint method does, would multiply errors by e¹⁰⁰."""

    def last(level):
        return tg.odeint(lambda y, t: 50 * (level**2 - y), 0.0, [0, 2])[-1]

    assert_allclose(tg.grad(last)(1.5), 3, 1e-5)


def test_a_trial_step_outside_the_domain_leaves_no_nan():
    def level(rate):
        return tg.odeint(lambda y, t: -rate * np.sqrt(y), 1.0, [0, 1.99], rtol=1e-3)[-1]

    assert_allclose(tg.grad(level)(1.0), -1.99 * 0.005, 0.2)


def test_rk4_has_order_four_and_exact_derivatives():
    errors = [
        abs(tg.odeint(decay, 1.0, np.linspace(0, 1, n + 1), 1.0, method="rk4")[-1] - np.exp(-1))
        for n in (20, 40)
    ]
    assert 15 < errors[0] / errors[1] < 17
    assert testing.gradcheck(
        lambda y0, t, p: tg.odeint(predation, y0, t, p, method="rk4"),
        *(np.ones(2), TIMES[:3] / 2, RATES),
        order=2,
    )


def test_nested_states_keep_their_shapes_and_dtypes():
    start = {"place": np.ones((2, 3), np.float32), "clock": 0.0}
    ys = tg.odeint(lambda y, t: {"clock": 1.0, "place": -y["place"]}, start, TIMES)
    assert (ys["place"].shape, ys["place"].dtype) == ((7, 2, 3), np.float32)
    assert_allclose(ys["place"][:, 1, 2], np.exp(-TIMES), 1e-5)
    assert_allclose(ys["clock"], TIMES)


def test_plain_numbers_reach_plain_code():
    ys = tg.odeint(lambda y, t: math.cos(t), 0, TIMES)
    assert type(ys) is np.ndarray
    assert_allclose(ys, np.sin(TIMES), atol=1e-5)


def test_a_module_of_pytorchs_kind_is_trained_in_float32():
    layer = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.constant_(layer.weight, -0.5)
    ys = tg.odeint(
        lambda y, t: layer(y) * torch.cos(0 * t), torch.ones(1), torch.tensor([0.0, 2.0])
    )
    assert (type(ys), ys.dtype) == (torch.Tensor, torch.float32)
    ys[-1].sum().backward()
    assert_allclose(layer.weight.grad.item(), 2 * np.exp(-1), 1e-4)


def test_a_parameter_that_is_used_only_later_gets_its_gradient():
    rate = nn.Parameter(0.5)
    tg.odeint(lambda y, t: -rate * y if t > 1 else 0 * y, 1.0, [0, 2], **TIGHT)[-1].backward()
    assert_allclose(rate.grad, -np.exp(-0.5), 1e-5)


def test_each_example_of_a_vmap_takes_its_own_steps():
    rates, ends = np.array([0.0, 0.5, 8.0]), np.array([1.0, 0.0, -0.5])

    def last(rate, end):
        return tg.odeint(decay, 1.0, np.stack([0 * end, end]), rate)[-1]

    values, slopes = tg.vmap(tg.value_and_grad(last))(rates, ends)
    assert_allclose(values, np.exp(-rates * ends), 1e-5)
    assert_allclose(slopes, -ends * np.exp(-rates * ends), 1e-5)


@pytest.mark.parametrize(
    ("f", "options", "message"),
    [
        (lambda y, t: y * y, {}, r"t = 1, .* diverges"),
        (lambda y, t: np.sqrt(0.5 - t), {}, r"t = 0.5, .* NaN"),
        (lambda y, t: np.nan * y, {}, r"t = 0, .* NaN"),
        (lambda y, t: 1e7 * (np.cos(t) - y), {}, "is stiff"),
        (lambda y, t: np.cos(1000 * t), {"max_steps": 50}, "after max_steps=50"),
        (lambda y, t: 1e90 * y * y, {"method": "rk4"}, "diverges"),
    ],
)
def test_a_solve_that_cannot_end_says_why(f, options, message):
    calls = []
    with pytest.raises(RuntimeError, match=message):
        tg.odeint(lambda y, t: calls.append(t) or f(y, t), 1.0, TIMES, **options)
    assert len(calls) < 10_000


@pytest.mark.parametrize(
    ("y0", "t", "options", "message"),
    [
        (1.0, [0, 2, 1], {}, "rise or fall"),
        (1.0, [0, 1, 0], {}, "rise or fall"),
        (1.0, [0, np.nan], {}, "finite"),
        (1.0, 5.0, {}, "vector of times"),
        ([1.0, 2.0], TIMES, {}, r"shape \(2,\), but it gave shape \(\).*y first"),
        ([], TIMES, {}, "no numbers"),
        (1.0, TIMES, {"method": "RK45"}, '"dopri5" or "rk4"'),
        (1.0, TIMES, {"rtol": 0, "atol": 0}, "both be 0"),
        (1.0, TIMES, {"max_steps": 0}, "max_steps"),
    ],
)
def test_mistakes_are_named(y0, t, options, message):
    with pytest.raises(ValueError, match=message):
        tg.odeint(lambda y, t: t, y0, t, **options)


@pytest.mark.parametrize(("size", "atol"), [(1e-3, 1e-8), (1e-6, 1e-14)])
def test_a_small_derivative_beside_a_large_one_is_resolved(size, atol):
    def last(k):
        slope = lambda y, t: [-k[0] * y[0] / 10, k[1] * size * np.cos(20 * t)]  # noqa: E731
        return tg.odeint(slope, [1, 0], [0, 2], atol=atol)[-1, 1] / size

    assert_allclose(tg.grad(last)(np.array([1.0, 0.0]))[1], np.sin(40) / 20, 1e-2)


def test_a_second_derivative_where_the_first_is_0():
    found = tg.hessian(lambda k: tg.odeint(lambda y, t: k * k * np.cos(20 * t), 0, [0, 2])[-1])(0.0)
    assert_allclose(found, np.sin(40) / 10, 1e-5)


def test_a_network_gives_tensors_under_no_grad_too():
    layer = nn.Linear(2, 2)
    with tg.no_grad():
        assert isinstance(tg.odeint(lambda y, t: layer(y), np.ones(2), TIMES), tg.Tensor)
