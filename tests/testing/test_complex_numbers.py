"""The checker, its strategies and its diagnoses, on complex numbers."""

import textwrap

import numpy as np
import pytest
from hypothesis import given, settings

import tinygrad_mlp as tg
from tests.testing.test_checking import caught
from tinygrad_mlp import nn, testing
from tinygrad_mlp.core.conversion import value_of
from tinygrad_mlp.ops.errors import NotDifferentiableError
from tinygrad_mlp.testing import from_gradient, gradcheck, tensors

Z = np.array([0.5 + 1j, -1.5 + 0.3j])
X = np.array([0.5, -1.5])


def slow(*values):
    """To accuse a rule, the checker tries every step. So few such cases run by default."""
    return pytest.param(*values, marks=pytest.mark.slow)


def op(forward, *rules, on_complex="conjugated"):
    return tg.primitive(forward, *rules, name="op", on_complex=on_complex)


def power(z):
    return np.real(z * np.conj(z))


forgetful = op(np.sin, lambda grad, out, z: grad * np.cos(z))


@pytest.mark.parametrize(
    ("f", "inputs"),
    [
        (op(np.sin, lambda grad, out, z: grad * np.conj(np.cos(z))), [Z]),
        (op(np.sin, lambda grad, out, z: grad * np.cos(z), on_complex="holomorphic"), [Z]),
        (lambda x: np.exp(1j * x), [X]),
        (lambda z, x: {"real": np.abs(z) * x, "complex": z * x}, [Z.astype(np.complex64), X]),
        (lambda d, z: d["a"][0] / z, [{"a": (1 + 2j,)}, [1j, 2]]),
    ],
)
def test_right_gradients_pass(f, inputs):
    report = gradcheck(f, *inputs, order=2)
    assert not report.skipped and all({*x} == {"confirmed"} for x in report.checked.values())


def test_third_order_and_a_tolerance():
    assert gradcheck(lambda z: (z * power(z), power(z)), 1 - 2j, order=3)
    assert gradcheck(np.exp, Z, rtol=1e-3)


def test_a_module_is_checked_and_left_as_it_was():
    class Gain(nn.Module):
        def __init__(self, f):
            self.f, self.weight = f, nn.Parameter(Z.astype(np.complex64))

        def forward(self, x):
            return np.abs(self.f(self.weight) * x)

    model = Gain(np.sin)
    assert gradcheck(model, X).checked["parameter weight"] == {"confirmed": 2}
    assert model.weight.dtype == np.complex64 and model.weight.grad is None
    assert caught(Gain(forgetful), X).input == "parameter weight"


def test_corners_and_branch_cuts():
    assert gradcheck(np.abs, np.array([0j, 1j])).checked["input 0"]["valid at a kink"] == 1
    assert gradcheck(np.sqrt, np.array([-1 + 0j, 1j]))
    assert gradcheck(np.sqrt, np.array([0j, -1e-20 + 0j, 1 + 1e-9j]))


@pytest.mark.parametrize(("part", "slip"), [slow("real", 0.01), ("imaginary", 0.01j)])
def test_the_error_names_the_element_and_its_part(part, slip):
    wrong = op(lambda z: 2 * z, lambda grad, out, z: 2 * grad + np.array([0, slip]))
    error = caught(lambda x, z: x * wrong(z), X, Z)
    assert (error.op, error.input, error.element, error.part) == ("op", "input 1", (1,), part)
    assert error.analytic - error.numerical == pytest.approx(0.01)
    assert f"element [1] = (-1.5+0.3j), {part} part" in str(error)
    line = str(error).split("with both parts, it is")[1].splitlines()[0]
    claimed, measured = map(complex, line.split(", should be"))
    assert claimed - measured == pytest.approx(slip, abs=1e-5)


@pytest.mark.slow
def test_a_wrong_second_derivative():
    cut = op(np.exp, lambda grad, out, z: grad * np.conj(value_of(out)))
    error = caught(cut, Z, order=2)
    assert (error.op, error.order, error.input) == ("op", 2, "input 0")


def test_a_function_that_differs_on_arrays():
    def f(z):
        return z + 1j * isinstance(z, np.ndarray)

    caught(f, Z, match=r"output 0, element \[0\], imaginary part, is 1 on Tensors, but 2")


@pytest.mark.parametrize(
    "z", [slow(1 + 2j), slow(np.complex64(0.1 - 1j)), np.array([1 + 1j, complex(-1, -0.0)])]
)
def test_the_reproduction_runs(z):
    error = caught(forgetful, z)
    source = textwrap.dedent(str(error).split("To reproduce:\n")[1])
    with pytest.raises(testing.GradientError) as again:
        exec(source, {"np": np, "testing": testing, "error": error})
    assert "error.inputs" not in source and str(again.value) == str(error)
    assert np.asarray(again.value.inputs[0]).tobytes() == np.asarray(z).tobytes()


def holomorphic(forward, rule):
    return op(forward, rule, on_complex="holomorphic")


@pytest.mark.parametrize(
    ("f", "x", "cause"),
    [
        (lambda z: np.real(forgetful(2 * z)), Z, "A conjugate is missing"),
        slow(
            op(lambda x: np.exp(1j * x), lambda g, out, x: g * 1j * out), X, "conjugate is missing"
        ),
        (holomorphic(np.sin, lambda g, out, z: g * np.conj(np.cos(z))), Z, "too many"),
        (holomorphic(lambda z: z * power(z), lambda g, out, z: 2 * g * power(z)), Z, "but is not"),
        slow(op(power, lambda g, out, z: 2 * g * np.conj(z)), Z, "JAX and HIPS autograd"),
        slow(op(np.exp, lambda g, out, z: np.conj(g) * out), Z, "Conjugate what it returns"),
        slow(op(np.exp, lambda g, out, z: np.conj(g * out)), Z, "Conjugate that first"),
        (from_gradient(power, lambda z: 2 * np.conj(z)), Z, "JAX and HIPS autograd"),
        slow(from_gradient(np.exp, lambda z: np.conj(np.exp(z))), Z, "plain derivative"),
        slow(from_gradient(np.conj, np.ones_like), Z, "not holomorphic"),
    ],
)
def test_a_misplaced_conjugate_is_named(f, x, cause):
    assert caught(f, x, match=cause).op is not None


@pytest.mark.parametrize(
    ("f", "z"),
    [
        (op(np.square, lambda g, out, z: -2 * g * np.conj(z)), 1j),  # Here, -conj(z) is z.
        slow(op(power, lambda g, out, z: -2 * g * z), 1j),
        slow(
            op(np.sin, lambda g, out, z: 1.001 * g * np.cos(z)), 1 + 1j
        ),  # A conjugate is not all.
        slow(holomorphic(np.sin, lambda g, out, z: g * np.sin(z)), 1 + 1j),
        slow(holomorphic(np.tanh, lambda g, out, z: 0 * g), 200 + 1j),  # It rounds to 1.
        slow(holomorphic(np.log, lambda g, out, z: 2 * g / z), -1 + 0j),
    ],
)
def test_other_faults_are_not_put_down_to_a_conjugate(f, z):
    message = str(caught(f, z))
    assert "conjugate" not in message.lower() and "holomorphic" not in message


@pytest.mark.slow
def test_a_search():
    assert gradcheck(np.matmul, testing.matmul_operands(dtype=np.complex64), examples=5)
    error = caught(forgetful, tensors((), dtype=complex), match="A conjugate is missing")
    assert error.inputs[0] == 1 + 1j


def test_from_gradient():
    matrix = np.array([[1, 2j], [3 - 1j, 0.5]])
    assert gradcheck(from_gradient(np.sin, np.cos, lambda z: -np.sin(z)), Z, order=2)
    for x in (Z, X):
        assert gradcheck(from_gradient(lambda z: matrix @ z, lambda z: matrix.tolist()), x)
    real = from_gradient(power, lambda z: 2 * z, lambda z: 2 + 0 * z)
    assert gradcheck(real, Z)
    with pytest.raises(NotDifferentiableError, match="real and imaginary parts"):
        gradcheck(real, Z, order=2)


@pytest.mark.slow
def test_hips_autograd_needs_a_conjugate():
    autograd = pytest.importorskip("autograd")

    def f(z):
        return autograd.numpy.sum(autograd.numpy.abs(z) ** 3)

    caught(from_gradient(f, autograd.grad(f)), Z, match="HIPS autograd")
    assert gradcheck(from_gradient(f, lambda z: np.conj(autograd.grad(f)(z))), Z)


@settings(max_examples=10)
@given(tensors(5, min_value=1, max_value=2, dtype=np.complex64, distinct=True))
def test_bounds_hold_for_both_parts(z):
    parts = z.view(np.float32)
    assert z.dtype == np.complex64 and len({*z}) == 5 and np.all((parts >= 1) & (parts <= 2))


@settings(max_examples=10)
@given(
    testing.positive_definite(max_condition=20, dtype=np.complex64),
    testing.well_conditioned(max_condition=5, dtype=np.complex128),
)
def test_complex_matrices(hermitian, general):
    values = np.linalg.eigvalsh(hermitian)
    np.testing.assert_array_equal(hermitian, hermitian.conj().T)
    assert 0 < values[-1] <= 20.0001 * values[0] and np.linalg.cond(general) <= 5.0001
    assert (hermitian.dtype, general.dtype) == (np.complex64, np.complex128)


def test_options_that_cannot_be_obeyed():
    with pytest.raises(TypeError, match="bounds must be real"):
        tensors(dtype=complex, max_value=1 + 1j)
    with pytest.raises(TypeError, match="dtype must be"):
        testing.positive_definite(dtype=int)
    with pytest.raises(ValueError, match="too coarse"):
        testing.well_conditioned(max_condition=1e9, dtype=np.complex64)
