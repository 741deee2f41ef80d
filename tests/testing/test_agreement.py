"""Float32 points, and `check_op`. Each of its checks has a fault that no other one finds."""

import numpy as np
import pytest
from hypothesis import given

import tinygrad_mlp as tg
from tests.testing.hard_cases import BASE, op
from tests.testing.test_checking import caught
from tests.testing.test_messages import reproduced
from tinygrad_mlp import nn, testing
from tinygrad_mlp.compiler.tracing.stand_ins import TracedArray
from tinygrad_mlp.testing import GradientError, check_op, from_gradient, gradcheck
from tinygrad_mlp.transforms.batching.array import Batched


def softplus(x):
    return np.logaddexp(0, x)


def naive_sigmoid(x):
    return np.exp(x) / (1 + np.exp(x))


naive = op(softplus, naive_sigmoid)


@pytest.mark.parametrize(
    "f",
    [naive, from_gradient(softplus, naive_sigmoid), lambda x, k=1.0: np.log(1 + np.exp(k * x))],
)
def test_a_nan_in_float32_alone(f):
    assert gradcheck(f, [1.0, 100]).dtypes == {"float64"}
    assert gradcheck(f, np.float32([1, 10])).dtypes == {"float32", "float64"}
    error = caught(f, np.float32([1, 100]), match=r"in float32.*\n.*output\[1\] is (nan|inf)")
    assert error.promise == "float32" and not np.isfinite(error.analytic)


def test_a_grossly_wrong_slope_in_float32():
    error = caught(op(np.square, lambda x: 2 * ((x + 1e8) - 1e8)), np.float32([3]))
    assert (error.input, error.analytic, error.numerical) == ("input 0", 0, 6)


def test_python_numbers_parameters_and_other_narrow_floats():
    caught(lambda x, k: naive(k * x), np.float32([1]), 100.0, match="in float32")
    caught(naive, np.float16([12]), match="in float16")
    weight = nn.Parameter([100.0], dtype=np.float32)
    assert caught(lambda: naive(weight), match="in float32").input == "parameter weight"


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (op(np.tanh, lambda x: 1 - np.tanh(x) ** 2), [8, 9, 12]),
        (np.exp, [1, 100, -200]),  # Float32 cannot hold these results.
        (lambda x: np.sin(1e3 * x), [1e3, 2e3]),
        (lambda x: x.log_softmax(0)[0], [1e4 + 20, 1e4]),
        (lambda x: (x + 1e6) - 1e6, BASE),
        (lambda x: 1e6 * x.softmax(0).sum(), BASE),
        (lambda x: (x - 0.1).relu(), [0.1]),
        (lambda x: x * tg.rand(3, dtype=x.dtype), BASE),
    ],
)
def test_rounding_in_float32_is_no_fault(f, x):
    assert "float32" in gradcheck(f, np.float32(x)).dtypes


def test_rounding_that_a_layer_magnifies_is_no_fault():
    model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.ReLU()).astype(np.float32)
    assert gradcheck(model, np.float32(tg.randn(3, 4).numpy() + 100))


@given(testing.expressions(), testing.broadcastable(dtype=np.float32, min_value=-10, max_value=10))
def test_no_false_alarm_in_float32(f, inputs):
    assert gradcheck(f, *inputs)


def sine_with(rule):
    return tg.primitive(np.sin, rule, name="sine")


def even(x):
    """The even part of a signal of four samples."""
    return np.fft.irfft(np.fft.rfft(x).real, 4)


SIGNAL = np.array([1.0, 2, 3, 5])
# Only its forward function takes `.real`, which the faults below make a stand-in ignore.
even_part = tg.primitive(even, lambda grad, out, x: (grad + grad[[0, 3, 2, 1]]) / 2)
FAULTS = {
    "gradient": (sine_with(lambda g, out, x: 1.001 * g * np.cos(x)), None),
    "higher order": (
        sine_with(lambda g, out, x: g * np.cos(tg.as_tensor(x).detach().numpy())),
        None,
    ),
    "float32": (sine_with(lambda g, out, x: g * np.cos((x + 1e8) - 1e8)), None),
    "jit": (even_part, TracedArray),
    "vmap": (even_part, Batched),
    # A wrong shortcut for sparse upstream gradients, such as the rows of a Jacobian have.
    "jacobian": (sine_with(lambda g, out, x: g * np.cos(x) * (1 + ((g != 0).sum() == 1))), None),
}


def ignore_real(monkeypatch, stand_in):
    monkeypatch.setattr(stand_in, "real", property(lambda self: self), raising=False)


@pytest.mark.filterwarnings("ignore:Casting complex values")
@pytest.mark.parametrize("promise", FAULTS)
def test_each_promise_has_a_fault_that_breaks_it_alone(promise, monkeypatch):
    f, stand_in = FAULTS[promise]
    if stand_in:
        ignore_real(monkeypatch, stand_in)
    report = check_op(f, SIGNAL, raises=False)
    assert not report and report.wrong == (promise,) and len(report.verdicts) == 6
    assert report.errors[promise].promise == reproduced(report.errors[promise]).promise == promise


@pytest.mark.filterwarnings("ignore:Casting complex values")
def test_a_wrong_jacobian_of_an_fft_that_gradcheck_passes(monkeypatch):
    f = tg.primitive(even, lambda grad, out, x: even(grad))
    assert check_op(f, SIGNAL)
    ignore_real(monkeypatch, Batched)
    assert gradcheck(f, SIGNAL, order=2)
    assert check_op(f, SIGNAL, raises=False).wrong == ("vmap", "jacobian")
    with pytest.raises(GradientError, match="wrong result under vmap"):
        check_op(f, SIGNAL)


def test_strategies_keywords_and_complex_numbers():
    def f(x, z, axis):
        return {"sum": np.sum(x * z, axis), "index": x.argmax()}

    report = check_op(f, testing.tensors(2), 1 + 2j, axis=0, examples=5)
    assert report.points == 5 and {*report.verdicts.values()} == {"right"}
    assert report.dtypes == {"float32", "float64", "complex64", "complex128"}


def test_an_op_without_a_second_derivative_keeps_the_other_promises():
    assert check_op(from_gradient(np.sin, np.cos), BASE, raises=False).wrong == ("higher order",)


def test_a_slow_path_and_what_cannot_be_compared_are_reported():
    report = check_op(lambda x: x * x if x[0] > 0.695 else -x, BASE)
    assert report and "tg.vmap loops" in repr(report)
    assert check_op(nn.Dropout(0.5), np.ones(20)).verdicts["vmap"] == "skipped"


@pytest.mark.parametrize("shape", [(), (4,), (3, 4)])
def test_a_search_finds_an_op_that_overflows_on_the_way_to_a_moderate_value(shape):
    careless = op(lambda x: np.log1p(np.exp(x)), lambda x: np.exp(-softplus(-x)))
    with pytest.raises(GradientError, match=r"(?s)value in float32.* is inf.*max_value") as failure:
        check_op(careless, testing.tensors(shape), examples=300)  # 100 miss 1 time in 80.
    assert failure.value.numerical > 88
    assert check_op(careless, testing.tensors(shape, min_value=-80, max_value=80), examples=5)


def test_an_op_that_widens_float32_gets_a_note():
    assert "returns float64" in str(check_op(lambda x: x * np.sqrt(2), [1.0]))
    assert not check_op(lambda x: x * 2**0.5, [1.0]).notes


def test_an_op_with_a_first_derivative_only():
    def foreign(slope):
        return tg.custom_vjp(lambda x: (np.sin(x), x), lambda grad, x: grad * slope(np.asarray(x)))

    with pytest.raises(GradientError, match="check with order=1"):
        check_op(foreign(np.cos), [1.0])
    verdicts = check_op(foreign(np.cos), [1.0], order=1).verdicts
    assert verdicts == dict.fromkeys(["gradient", "float32", "jit", "vmap", "jacobian"], "right")
    with pytest.raises(GradientError, match=r"check_op\(f, x0, order=1\)"):
        check_op(foreign(np.sin), [1.0], order=1)
