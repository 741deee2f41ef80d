"""Calls of unmodified SciPy. As a script, it checks them all and prints the failures as JSON."""

import contextlib
import inspect
import json
import traceback
import warnings
from functools import partial
from unittest import mock

import numpy as np
import pytest
import scipy
from scipy import fft, integrate, linalg, signal, special, stats

import tinygrad_mlp as tg
from tinygrad_mlp import nn, testing
from tinygrad_mlp.core.conversion import value_of
from tinygrad_mlp.ops.trees import leaves

VERSION = np.lib.NumpyVersion(scipy.__version__)
X, Y = np.random.default_rng(0).uniform(0.2, 2, (2, 2, 5))
GAPS = np.where(np.eye(2, 5), np.nan, 0)

ONE_SAMPLE = """circmean circstd circvar differential_entropy gmean gstd gzscore hmean iqr kstat
    kstatvar kurtosis median_abs_deviation sem skew tmax tmean tmin tsem tstd tvar variation
    zscore"""
WORKING = {name: (partial(getattr(stats, name), axis=1), X) for name in ONE_SAMPLE.split()} | {
    "logsumexp": (special.logsumexp, X),
    "logsumexp of rows": (partial(special.logsumexp, axis=1, keepdims=True), X),
    "logsumexp with weights": (lambda a, b: special.logsumexp(a, b=b), X, Y),
    "logsumexp with signs": (lambda a, b: special.logsumexp(a, 1, b, return_sign=True), X, Y - 1.5),
    "logsumexp of large terms": (lambda a: special.logsumexp(a + 1000), X),
    "logsumexp of tied terms": (partial(special.logsumexp, axis=0), 0 * X),
    "logsumexp of tied terms with weights": (lambda a, b: special.logsumexp(a, b=b), 0 * X, Y),
    "softmax": (partial(special.softmax, axis=1), X),
    "softmax of tied terms": (special.softmax, 0 * X),
    "log_softmax": (partial(special.log_softmax, axis=0), X),
    "moment": (partial(stats.moment, order=3, axis=1), X),
    "pmean": (lambda x, w: stats.pmean(x, 3, weights=w), X, Y),
    "gmean with weights": (lambda x, w: stats.gmean(x, weights=w), X, Y),
    "trim_mean": (partial(stats.trim_mean, proportiontocut=0.2, axis=1), X),
    "zmap": (partial(stats.zmap, axis=1), X, Y),
    "describe": (lambda x: stats.describe(x, axis=1)[2:], X),
    "skew without NaN": (lambda x: stats.skew(x[0] + GAPS[0], nan_policy="omit"), X),
    "boxcox_llf": (lambda x: stats.boxcox_llf(0.3, x[0]), X),
    "yeojohnson_llf": (lambda x, y: stats.yeojohnson_llf(y[0, 0], x[0] - 1), X, Y),
    "directional_stats": (lambda x: stats.directional_stats(x).mean_direction, X),
    "false_discovery_control": (lambda x: stats.false_discovery_control(x[0] / 20), X),
    "trapezoid": (integrate.trapezoid, X, Y),
    "trapezoid on a plain grid": (lambda y: integrate.trapezoid(y, Y), X),
    "cumulative_trapezoid": (partial(integrate.cumulative_trapezoid, initial=0), X, Y),
    "cumulative_simpson": (lambda y, x: integrate.cumulative_simpson(y, x=x.cumsum(1)), X, Y),
    "romb": (integrate.romb, X),
    "fht": (lambda x: fft.fht(x, 0.1, 0.5, bias=0.2), X),
    "ifht": (lambda x: fft.ifht(x, 0.1, 0.5), X),
    "fftshift": (fft.fftshift, X),
    "ifftshift": (fft.ifftshift, X),
}


def in_parts(name, x, y):
    result = getattr(fft, name)(x if name.startswith(("r", "ih")) else x + 1j * y, norm="ortho")
    return result.real, result.imag


for kind in ("fft", "ifft", "rfft", "irfft", "hfft", "ihfft"):
    WORKING |= {kind + axes: (partial(in_parts, kind + axes), X, Y) for axes in ("", "2", "n")}

ZERO, TWO = tg.Tensor(0.0), tg.Tensor([2.0])
REFUSED = {
    "a weight of 0": lambda x: special.logsumexp(x, b=x - X[0, 0]),
    "boxcox_llf": lambda x: stats.boxcox_llf(x[0], x.detach()),
    "yeojohnson_llf": lambda x: stats.yeojohnson_llf(0 * x[0], x.detach()),
    "simpson": integrate.simpson,
    "dct": fft.dct,
    "logpdf": stats.norm.logpdf,
    "ks_2samp": lambda x: stats.ks_2samp(x, x + 1),
    "expm": lambda x: linalg.expm(np.diag(x)),
}
if VERSION >= "1.15.0":
    from scipy import differentiate
    from scipy.optimize import elementwise

    WORKING |= {"lmoment": (partial(stats.lmoment, axis=1), X), "softplus": (special.softplus, X)}
    REFUSED |= {
        "find_root": lambda x: elementwise.find_root(lambda t, p: t - p, (0, 4), args=(x,)),
        "find_root of a closure": lambda x: elementwise.find_root(lambda t: t - x[0], (ZERO, TWO)),
        "tanhsinh": lambda x: integrate.tanhsinh(np.exp, x, x),
        "cubature": lambda x: integrate.cubature(np.exp, x[:1], TWO),
        "derivative": lambda x: differentiate.derivative(np.sin, x),
    }
if VERSION >= "1.16.0":
    WORKING["quantile"] = lambda x: stats.quantile(x, 0.3, axis=1), X
if VERSION >= "1.18.0":  # These now go through the array API.
    WORKING["simpson"] = REFUSED.pop("simpson"), X[0]
    del REFUSED["ks_2samp"]  # It goes by ranks, so there is no gradient to check.


def check_working(f, *arrays):
    def results(*inputs):
        return np.concatenate([np.ravel(y) for y in leaves([f(*inputs)])])

    found = results(*[tg.Tensor(x, requires_grad=True) for x in arrays])
    np.testing.assert_allclose(value_of(found), results(*arrays), 1e-12, 1e-13, strict=True)
    testing.gradcheck(results, *arrays, order=2)


def check_refused(f):
    with pytest.raises(TypeError, match=r"tg\.primitive") as caught:
        f(tg.Tensor(X[0], requires_grad=True))
    assert "SCIPY_ARRAY_API" not in str(caught.value)


def check_mixing():
    with pytest.raises(TypeError, match=r"wrap each array .* in tg\.Tensor"):
        stats.zmap(tg.Tensor(X), Y)


def check_other_parts_take_constants():
    np.testing.assert_array_equal(signal.freqz(tg.Tensor(X[0]), Y[0]), signal.freqz(X[0], Y[0]))


def check_tied_parameter():
    w = nn.Parameter(np.zeros(2))
    special.logsumexp(w, b=tg.Tensor([1.0, 3.0])).backward()
    np.testing.assert_allclose(w.grad, [0.25, 0.75])


def check_float32():
    x = tg.Tensor(X, requires_grad=True, dtype=np.float32)
    for f in (special.logsumexp, special.softmax, stats.zscore, stats.gmean, integrate.trapezoid):
        assert f(x).dtype == f(x.numpy()).dtype == np.float32


def check_compiled():
    f = tg.grad(lambda x: special.logsumexp(x) + stats.skew(x, axis=None) + stats.gmean(x).sum())
    compiled = tg.jit(f)
    for x in (X, Y, X.round() + 1):
        np.testing.assert_allclose(compiled(x), f(x))


def check_renamed_helpers():
    """No private name of SciPy's decides whether tied terms are told apart."""
    module = inspect.getmodule(inspect.unwrap(special.logsumexp))
    with contextlib.ExitStack() as renaming:
        for name, f in inspect.getmembers(module, inspect.isfunction):
            if name.startswith("_"):
                renaming.callback(setattr, f, "__code__", f.__code__)
                f.__code__ = f.__code__.replace(co_name="renamed")
        np.testing.assert_allclose(tg.hessian(special.logsumexp)(np.zeros(2)), np.eye(2) / 2 - 0.25)


def check_untested_version():
    with mock.patch.object(scipy, "__version__", "1.99.0"):
        for name in ("logsumexp", "boxcox_llf", "yeojohnson_llf"):
            f, *arrays = WORKING[name]
            f(*map(tg.Tensor, arrays))  # Without a gradient, nothing can be lost.
            with pytest.raises(TypeError, match=rf"{name} .* not 1\.99\.0\. Install"):
                f(*[tg.Tensor(x, requires_grad=True) for x in arrays])
        check_working(*WORKING["softmax"])


def check_nan():
    x = np.array([[1, np.nan], [2, 2], [-np.inf, 1]])
    for f in (special.logsumexp, special.softmax, special.log_softmax):
        found = f(tg.Tensor(x, requires_grad=True), axis=1)
        np.testing.assert_allclose(found.numpy(), f(x, axis=1))


def check_right_or_refused(*call):
    with contextlib.suppress(TypeError, NotImplementedError):
        check_working(*call)


def checks():
    found = {f"refused: {name}": partial(check_refused, f) for name, f in REFUSED.items()}
    for name, call in WORKING.items():
        # Older versions follow the array API in fewer functions.
        since = "1.15.0" if name.startswith("logsumexp") else "1.17.0"
        found[name] = partial(check_working if since <= VERSION else check_right_or_refused, *call)
    others = [check_other_parts_take_constants]
    if VERSION >= "1.15.0":
        others += [check_mixing, check_tied_parameter, check_compiled, check_renamed_helpers]
    if VERSION >= "1.17.0":
        others += [check_float32, check_untested_version, check_nan]
    return found | {f.__name__: f for f in others}


CHECKS = checks()

if __name__ == "__main__":
    warnings.simplefilter("error")
    failures = dict.fromkeys(CHECKS, "")
    for name, check in CHECKS.items():
        try:
            check()
        except (Exception, pytest.fail.Exception):
            failures[name] = traceback.format_exc()
    print(json.dumps(failures))
