"""A failure shows the user's own numbers, and lines that repeat it."""

import textwrap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import tinygrad_mlp as tg
from tests.testing.hard_cases import BASE
from tests.testing.test_checking import Wave, caught, sine
from tinygrad_mlp import testing, torch
from tinygrad_mlp.testing import GradientError, from_gradient


def test_the_slope_of_a_loss():
    f = from_gradient(lambda x: (x**2).sum(), lambda x: 3 * x)
    error = caught(f, np.array([1.0]), match=r"output is 3, should be 2 \(")
    assert (error.analytic, error.numerical) == (3, pytest.approx(2))


def test_one_entry_of_a_jacobian():
    matrix = np.arange(15.0).reshape(5, 3)
    slip = matrix.copy()
    slip[3, 1] = 7
    f = from_gradient(lambda x: (x.sum(), matrix @ x), lambda x: (np.ones(3), slip))
    error = caught(f, BASE, match=r"output 1\[3\] is 7, should be 10 ")
    assert (error.element, error.analytic, error.numerical) == ((1,), 7, pytest.approx(10))


def test_one_entry_of_a_hessian():
    f = from_gradient(lambda x: x**3, lambda x: 3 * x**2, lambda x: 5 * x)
    error = caught(f, [2.0, 2.0], order=2, match="is 10, should be 12 ")
    assert (error.analytic, error.numerical) == (10, pytest.approx(12))


def test_a_fault_that_no_single_entry_shows_comes_with_its_upstream_gradient():
    error = caught(tg.primitive(np.exp, lambda g, out, x: out), 0.0, match="upstream gradient")
    assert error.analytic == 1 and f"[{error.numerical:.6f}]" in str(error)


def reproduced(error):
    """The error that the message's last lines give, with no other name in scope."""
    with pytest.raises(GradientError) as again:
        exec(textwrap.dedent(str(error).partition("To reproduce:\n")[2]), {"error": error})
    return again.value


WAVE = Wave()
CALLS = {
    "lambda": lambda: caught(lambda x: sine(x), 0.5, seed=3, order=2),
    "keywords": lambda: caught(lambda x, *, g, axis: g(x).sum(axis), [0.5], g=sine, axis=0),
    "nest": lambda: caught(lambda p: sine(p["a"][0] * p["b"]), {"a": (0.5,), "b": np.float32(2)}),
    "module": lambda: caught(WAVE, 2.0, params=WAVE.parameters()),
    "adapter": lambda: caught(from_gradient(np.sin, np.sin), 0.5, rtol=1e-3),
    "search": lambda: caught(lambda x, k: sine(k * x), testing.tensors(()), k=st.just(2)),
    "large": lambda: caught(from_gradient(np.sum, lambda x: None), np.ones(200)),
    "PyTorch's kind": lambda: caught(lambda x: sine(x) * x.size(0), torch.tensor([0.5])),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_the_reproduction_gives_the_same_error(name):
    error = CALLS[name]()
    again = reproduced(error)
    assert str(again).split("\n")[:2] == str(error).split("\n")[:2]
    assert again.analytic == error.analytic


SETTINGS = st.recursive(
    st.none() | st.text() | st.floats() | st.slices(3) | st.builds(object) | st.just(np.int8(3))
    | hnp.arrays(hnp.scalar_dtypes().filter(lambda dtype: dtype.kind in "biuf"), (2,)),
    lambda inner: st.tuples(inner) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=3,
)  # fmt: skip


@given(SETTINGS, st.sampled_from(["lambda", "a b", "key"]))
def test_the_reproduction_is_always_python(setting, key):
    f = from_gradient(lambda x, *args, **keywords: x.sum(), lambda x, *args, **keywords: None)
    error = caught(f, BASE, setting, **{key: setting})
    assert str(reproduced(error)).split("\n")[0] == str(error).split("\n")[0]


@pytest.mark.parametrize("written", [0, 1], ids=["grad", "saved"])
def test_a_write_in_backward_is_blamed_on_backward(written):
    def backward(*arrays):
        return np.multiply(*arrays, out=arrays[written])

    sine = tg.custom_vjp(lambda x: (np.sin(x), np.cos(x)), backward, name="sine")
    caught(sine, [1.0, 2.0], match="the backward function of sine writes")


@pytest.mark.parametrize("x", [1.0, [1.0, 2.0]])
def test_a_value_that_is_passed_around_saved(x):
    latest = []
    sine = tg.custom_vjp(
        lambda x: (np.sin(x), latest.append(x)), lambda grad, _: grad * np.cos(latest[-1]), "sine"
    )
    caught(sine, x, match="called again before the backward pass. Does sine leave")


def test_a_reused_buffer_is_no_fault_since_the_engine_copies_it():
    buffer = np.empty(2)
    sine = tg.custom_vjp(lambda x: (np.sin(x), np.cos(x, out=buffer)), np.multiply)
    assert testing.gradcheck(sine, [1.0, 2.0])


@pytest.mark.parametrize(
    ("f", "slope"),
    [(np.max, lambda x: x == x.max()), (np.linalg.norm, lambda x: x / np.linalg.norm(x))],
)
def test_a_fault_at_a_tie_or_a_kink_is_no_near_miss(f, slope):
    faulty = tg.custom_vjp(lambda x: (f(x), x), lambda grad, x: grad * slope(x))
    assert "rtol" not in str(caught(faulty, np.zeros(4), match="treat this point apart"))


def test_an_error_in_a_search_shows_what_was_drawn():
    with pytest.raises(np.linalg.LinAlgError, match=r"(?s)drew \[array.*well_conditioned"):
        testing.gradcheck(np.linalg.inv, testing.tensors((2, 2)))
