"""SciPy's special functions, called as they are on Tensors."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special

import tinygrad_mlp as tg
from tests.ops.calls import Draw, check_op
from tinygrad_mlp import Tensor, testing
from tinygrad_mlp.ops.common import REGISTERED
from tinygrad_mlp.ops.special.functions import special as functions
from tinygrad_mlp.ops.special.table import SLOPES

ANY, POSITIVE, UNIT, WHOLE = (-2, 2), (0.3, 3), (0.1, 0.9), None
DOMAINS = {
    name: ranges
    for names, *ranges in [
        ("erf erfc erfi erfcx dawsn ndtr log_ndtr expit log_expit exprel expm1 cosm1", ANY),
        ("exp2 exp10 wrightomega j0 j1 i0 i1 i0e i1e rgamma", ANY),
        ("gamma gammaln loggamma gammasgn psi entr log1p cbrt exp1 expi", POSITIVE),
        ("y0 y1 k0 k1 k0e k1e", POSITIVE),
        ("erfinv erfcinv ndtri logit ellipk ellipe", UNIT),
        ("ndtri_exp", (-3, -0.3)),
        ("beta betaln poch gammainc gammaincc chdtr chdtrc rel_entr kl_div", POSITIVE, POSITIVE),
        ("jv yv iv kv ive kve xlogy xlog1py boxcox boxcox1p", POSITIVE, POSITIVE),
        ("gammaincinv gammainccinv chdtri stdtrit", (1, 3), UNIT),
        ("inv_boxcox inv_boxcox1p", UNIT, (-0.5, 2)),
        ("stdtr huber pseudo_huber hyp0f1", POSITIVE, ANY),
        ("yn kn expn pdtr pdtrc", WHOLE, POSITIVE),
        ("binom", (3, 6), POSITIVE),
        ("_zeta", (1.5, 4), POSITIVE),
        ("owens_t", ANY, ANY),
        ("betainc betaincc betaincinv betainccinv fdtr fdtrc fdtri", (1, 3), (1, 3), UNIT),
        ("hyp1f1", ANY, POSITIVE, ANY),
        ("hyperu", POSITIVE, POSITIVE, (40, 50)),  # Nearer to 0, SciPy's values are rough.
        ("hyp2f1", ANY, ANY, POSITIVE, (-0.4, 0.6)),
    ]
    for name in names.split()
}
every_function = pytest.mark.parametrize("name", DOMAINS)


def function(name):
    return getattr(functions, name.lstrip("_"))


def bound(name, arrays):
    """The function of just those inputs in which it has a derivative, and these inputs."""
    free = [position for position, slope in enumerate(SLOPES[name]) if slope]
    f = function(name)

    def call(*inputs):
        given = dict(zip(free, inputs, strict=True))
        return f(*[given.get(position, x) for position, x in enumerate(arrays)])

    return call, [arrays[position] for position in free]


def example(name):
    random = np.random.default_rng(0)
    return [random.uniform(*limits, 4) if limits else np.arange(4) for limits in DOMAINS[name]]


def gradient(f, count):
    return tg.grad(lambda *inputs: f(*inputs).sum(), argnums=tuple(range(count)))


def derivative(f, x, order=1):
    for _ in range(order):
        f = tg.grad(f)
    return f(float(x))


def test_every_function_has_a_domain():
    assert DOMAINS.keys() == SLOPES.keys()


def test_the_docs_list_every_function():
    page = (Path(__file__).parents[2] / "docs" / "functions.md").read_text("utf-8")
    whole, partial = re.findall(r"^\| Family .*?\n\n", page, re.DOTALL | re.MULTILINE)
    for table, has_gaps in [(whole, False), (partial, True)]:
        expected = {name.lstrip("_") for name in SLOPES if (None in SLOPES[name]) == has_gaps}
        assert set(re.findall(r"`(\w+)`", table)) == expected


@every_function
@settings(max_examples=settings().max_examples // 5)
@given(data=st.data())
def test_first_and_second_derivatives(name, data):
    draw = Draw(data.draw)
    arrays = draw.broadcastable(*[limits or (0, 4) for limits in DOMAINS[name]])
    arrays = [
        x if limits else x.astype(int) for x, limits in zip(arrays, DOMAINS[name], strict=True)
    ]
    f, inputs = bound(name, arrays)
    testing.gradcheck(f, *inputs, order=2)


@pytest.mark.slow
@every_function
def test_every_promise(name):
    f, inputs = bound(name, example(name))
    check_op(f, *inputs)


@pytest.mark.slow
@every_function
def test_third_derivatives(name):
    f, inputs = bound(name, example(name))
    testing.gradcheck(gradient(f, len(inputs)), *inputs, order=2)


@every_function
def test_float32_has_scipy_s_values_and_the_gradients_of_float64(name):
    arrays = [x.astype(np.float32) if x.dtype == float else x for x in example(name)]
    f, inputs = bound(name, arrays)
    result = f(*[Tensor(x, requires_grad=True) for x in inputs])
    np.testing.assert_array_equal(result.data, f(*inputs), strict=True)
    slopes = gradient(f, len(inputs))
    for single, double in zip(slopes(*inputs), slopes(*map(np.float64, inputs)), strict=True):
        assert single.dtype == np.float32
        assert_allclose(single, double, 2e-7)


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in ("gammaln", "xlogy") else pytest.mark.slow)
        for name in DOMAINS
    ],
)
def test_compiled(name, backend):
    f, inputs = bound(name, example(name))
    eager = gradient(f, len(inputs))
    compiled = tg.jit(eager, backend=backend)
    for point in (inputs, [x[::-1].copy() for x in inputs]):
        assert_allclose(compiled(*point), eager(*point), 1e-11)


@pytest.mark.parametrize("order", [[1, 0], np.uint8([1, 0]), [True, False], pd.Series([1, 0])])
def test_a_constant_may_be_of_any_kind(order):
    slopes = tg.grad(lambda x: functions.jv(order, x).sum())(np.array([0.5, 2]))
    assert_allclose(slopes, special.jvp([1, 0], [0.5, 2]))


ROOT_PI = np.sqrt(np.pi)


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        # The leading terms of asymptotic series.
        (special.log_ndtr, -1e8, [1e8, -1, 2e-24]),
        (special.log_ndtr, 50, [0, 0]),
        (special.erfcx, 1e8, [-1e-16 / ROOT_PI, 2e-24 / ROOT_PI, -6e-32 / ROOT_PI]),
        (special.dawsn, -1e8, [-0.5e-16, -1e-24]),
        (special.i0e, 1e14, np.array([-0.5e-21, 0.75e-35]) / np.sqrt(2 * np.pi)),
        (special.i0e, -1e14, np.array([0.5e-21, 0.75e-35]) / np.sqrt(2 * np.pi)),
        (special.i1e, -1e14, np.array([-0.5e-21, -0.75e-35]) / np.sqrt(2 * np.pi)),
        (special.k0e, 1e14, np.array([-0.5e-21, 0.75e-35]) * np.sqrt(np.pi / 2)),
        (special.expit, 100, [np.exp(-100), -np.exp(-100)]),
        (special.log_expit, 100, [np.exp(-100), -np.exp(-100)]),
        (special.log_expit, -1000, [1, 0]),
        (lambda a: special.betaln(a, 2), 1e14, [-2e-14, 2e-28]),
        # Points where the usual formula is 0 / 0 or 0 × ∞.
        (lambda y: special.xlogy(0, y), 0, [0, 0, 0]),
        (lambda y: special.xlog1py(0, y), -1, [0, 0]),
        (lambda y: special.rel_entr(0, y), 0, [0, 0]),
        (lambda x: special.xlogy(x, 2 + x), 0, [np.log(2), 1]),
        (special.entr, 0, [np.inf]),
        (special.rgamma, 0, [1, 2 * np.euler_gamma]),
        (special.rgamma, -3, [-6]),
        (special.exprel, 0, [1 / 2, 1 / 3, 1 / 4]),
        (special.j1, 0, [1 / 2, 0, -3 / 8]),
        (special.i1, 0, [1 / 2, 0, 3 / 8]),
        (special.ellipk, 0, [np.pi / 8, 9 * np.pi / 64]),
        (lambda power: special.boxcox(np.e, power), 0, [1 / 2, 1 / 3]),
        (lambda power: special.boxcox(0, power), 2, [1 / 4, -1 / 4]),
        (lambda x: special.gammainc(1, x), 0, [1, -1]),
        (lambda x: special.gammainc(2, x), 0, [0, 1, -2]),
        (lambda x: special.gammainc(2, x), np.inf, [0]),
        (lambda x: special.betainc(1, 2, x), 1, [0, -2]),
        (lambda x: special.betainc(900, 900, x), 0, [0]),
        (lambda t: special.stdtr(np.inf, t), 0, [1 / np.sqrt(2 * np.pi)]),
    ],
)
def test_tails_and_edges(f, x, expected):
    found = [derivative(f, x, order + 1) for order in range(len(expected))]
    assert_allclose(found, expected, rtol=1e-12, atol=0)


@pytest.mark.parametrize(
    ("f", "x"),
    [
        *[(f, 10) for f in (special.erfcx, special.dawsn)],
        *[(f, 50) for f in (special.i0e, special.k0e)],
        (special.i1e, -51),
        (lambda x: special.ive(20, x), 450),
        (lambda x: special.kve(2.5, x), 56.25),
        (lambda a: special.betaln(a, 3), 1000),
        *[(special.log_ndtr, x) for x in (-100, 0)],
        (special.rgamma, 0.5),
        (special.exprel, 1),
    ],
)
def test_two_formulas_agree_where_they_meet(f, x):
    for order, tolerance in [(1, 1e-11), (2, 1e-8)]:
        below, above = (derivative(f, x + side * 1e-15 * max(1, abs(x)), order) for side in (-1, 1))
        assert_allclose(below, above, tolerance)


@pytest.mark.parametrize("name", [name for name in SLOPES if None in SLOPES[name]])
def test_a_derivative_without_a_closed_form_raises_only_when_asked_for(name):
    inputs = [Tensor(x, requires_grad=True) for x in example(name)]
    total = function(name)(*inputs).sum()
    for position, (x, slope) in enumerate(zip(inputs, SLOPES[name], strict=True)):
        for create_graph in (False, True):
            if slope:
                assert tg.gradients(total, x, create_graph=create_graph).data.any()
                continue
            with pytest.raises(
                TypeError, match=f"no known derivative in its argument {position + 1}"
            ):
                tg.gradients(total, x, create_graph=create_graph)


def test_a_tensor_outside_a_graph_may_meet_complex_numbers():
    assert special.jv(Tensor(1.0), 1j) == special.jv(1, 1j)


def test_wrappers():
    x = np.array([1.7, 3.2])
    for name, call in [
        ("polygamma", lambda f, x: f([[0], [1], [3]], x)),
        ("multigammaln", lambda f, x: f(x, 3)),
    ]:
        ours = getattr(functions, name)
        assert_allclose(call(ours, Tensor(x)).data, call(getattr(special, name), x))
        testing.gradcheck(lambda x, call=call, ours=ours: call(ours, x), x, order=2)
    with pytest.raises(ValueError, match="needs a >"):
        functions.multigammaln(Tensor(x), 5)


@pytest.fixture
def registry():
    yield
    REGISTERED.clear()


def test_registering_a_rule(registry):
    with pytest.raises(TypeError, match=r"sindg has no derivative rule.*tg.register_ufunc"):
        derivative(special.sindg, 30)
    tg.register_ufunc(special.sindg, lambda grad, out, x: grad * special.cosdg(x) * np.pi / 180)
    with pytest.raises(TypeError, match="first derivative only"):
        derivative(special.sindg, 30, order=2)
    tg.register_ufunc(special.cosdg, lambda grad, out, x: -grad * special.sindg(x) * np.pi / 180)
    assert_allclose(derivative(special.sindg, 30, order=4), 0.5 * (np.pi / 180) ** 4)


def test_registered_rules_replace_ours_and_none_raises(registry):
    tg.register_ufunc(special.xlogy, None, lambda grad, out, x, y: 7 * grad)
    assert derivative(lambda y: special.xlogy(1, y), 2) == 7
    with pytest.raises(TypeError, match="argument 1 of 2"):
        derivative(lambda x: special.xlogy(x, 2), 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((special.softmax, None), "takes a ufunc"),
        ((special.airy, None), "one result"),
        ((np.exp, None), "built in"),
        ((special.struve, None), "2 input"),
        ((special.sindg, 3), "1 input"),
    ],
)
def test_bad_registrations(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tg.register_ufunc(*arguments)


UNDER_THE_ARRAY_API = """
import numpy as np, tinygrad_mlp as tg
from scipy import special

tg.register_ufunc(special.sindg, lambda grad, out, x: 7 * grad)
for f, expected in [
    (special.gammaln, -np.euler_gamma),
    (tg.grad(special.gammaln), np.pi**2 / 6),
    (lambda x: special.polygamma(0, x), np.pi**2 / 6),
    (lambda x: special.multigammaln(x, 1), -np.euler_gamma),
    (lambda x: special.zeta(2, x), -2 * special.zeta(3)),
    (lambda x: special.betainc(2, 1, x), 2),
    (lambda x: special.xlogy(0, x - 1), 0),
    (special.sinc, -1),
    (special.sindg, 7),
]:
    np.testing.assert_allclose(tg.grad(f)(1.0), expected)
    np.testing.assert_allclose(tg.jit(tg.grad(f))(np.array(1.0)), expected)
"""


@pytest.mark.slow
def test_with_scipy_s_array_api_switched_on():
    command = [sys.executable, "-W", "error", "-c", UNDER_THE_ARRAY_API]
    environment = os.environ | {"SCIPY_ARRAY_API": "1"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_registered_rule_compiles_and_is_watched(monkeypatch):
    monkeypatch.setitem(REGISTERED, special.eval_laguerre, None)
    scale = [1.0]
    tg.register_ufunc(special.eval_laguerre, None, lambda grad, out, n, x: -grad * scale[0])
    slope = tg.jit(tg.grad(lambda x: special.eval_laguerre(1, x)))  # 1 − x
    assert slope(np.array(0.3)) == slope(np.array(0.4)) == -1
    scale[0] = 2.0
    assert slope(np.array(0.3)) == -2
