"""Transforms, loops and compiled code on complex numbers."""

import functools

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose

import tinygrad_mlp as tg
from tests.compiler.twins import assert_close
from tinygrad_mlp.export.graph import ExportError

RANDOM = np.random.default_rng(1)
Z, V, MATRIX = (RANDOM.normal(size=(*shape, 2)) @ [1, 1j] for shape in [(4,), (4,), (4, 4)])
HAMILTONIAN = MATRIX + MATRIX.conj().T

every_way = pytest.mark.parametrize(
    "run",
    [lambda f: f, *[functools.partial(tg.jit, backend=each) for each in ("numpy", "native")]],
    ids=["eager", "numpy", "native"],
)


def along(f, z, direction, step=1e-6):
    return (f(z + step * direction) - f(z - step * direction)) / (2 * step)


def assert_gradient(f, grad, z):
    for direction in (V, 1j * V) if np.iscomplexobj(z) else (V.real,):
        assert_allclose(np.vdot(direction, grad).real, along(f, z, direction), 1e-5)


def spectrum(z):
    return np.fft.fft(np.sin(z) * np.conj(z)) / 4


def loss(z):
    return np.sum(np.abs(spectrum(z) - V) ** 3)


@every_way
def test_products_with_derivatives(run):
    assert_gradient(loss, run(tg.grad(loss))(Z), Z)
    assert_allclose(run(tg.jvp(spectrum))(Z, V), along(spectrum, Z, V), 1e-6)
    pulled = run(tg.vjp(spectrum))(Z, V)
    assert_gradient(lambda z: np.vdot(V, spectrum(z)).real, pulled, Z)
    assert_allclose(run(tg.hvp(loss))(Z, V), along(tg.grad(loss), Z, V), 1e-6)


@pytest.mark.parametrize("mode", ["forward", "reverse"])
def test_jacobians(mode):
    assert_allclose(tg.jacobian(np.fft.fft, mode=mode)(Z.real), scipy.linalg.dft(4), atol=1e-15)
    assert_allclose(tg.jacobian(np.abs, mode=mode)(Z), np.diag(Z / np.abs(Z)))
    with pytest.raises(TypeError, match="two derivatives"):
        tg.jacobian(np.sin, mode=mode)(Z)


def test_a_hessian_takes_real_arguments():
    vector, unpack = tg.pack(Z)
    assert_allclose(unpack(vector), Z)
    hessian = tg.hessian(lambda x: loss(unpack(x)))(vector)
    assert_allclose(unpack(hessian @ tg.pack(V)[0]), tg.hvp(loss)(Z, V))
    with pytest.raises(TypeError, match="two derivatives"):
        tg.hessian(loss)(Z)


@every_way
def test_a_gradient_for_each_example(run):
    expected = [tg.grad(loss)(row) for row in MATRIX]
    assert_allclose(run(tg.vmap(tg.grad(loss)))(MATRIX), expected)
    assert_allclose(run(tg.grad(tg.recompute(loss)))(MATRIX[0]), expected[0])


@every_way
@pytest.mark.parametrize("start", [0.0, 1j, np.ones(4), V])
def test_scan(run, start):
    def f(z):
        def step(state, x):
            state = np.fft.ifft(np.exp(1j * np.abs(state)) * z + 0.5 * state * x)
            return state, state[0]

        last, firsts = tg.scan(step, start * np.ones(4, complex), np.linspace(0, 1, 20))
        return np.sum(np.abs(last)) + np.sum(firsts.imag)

    assert_gradient(f, run(tg.grad(f))(Z), Z)


@every_way
def test_a_filter_that_starts_from_a_python_number(run):
    def f(z):
        return np.abs(tg.scan(lambda y, x: (0.2 * z[0] * y + x, None), 0.0, np.tile(z, 5))[0])

    assert_gradient(f, run(tg.grad(f))(Z), Z)


@every_way
def test_the_schroedinger_equation(run):
    def by_solver(potential):
        matrix = HAMILTONIAN + np.diag(potential)
        states = tg.odeint(lambda y, t: -1j * matrix @ y, Z, [0.0, 1.0], rtol=1e-10, atol=1e-12)
        return np.abs(states[-1, 0])

    def exact(potential):
        return np.abs(tg.linalg.expm(-1j * (HAMILTONIAN + np.diag(potential))) @ Z)[0]

    assert_close(run(tg.value_and_grad(by_solver))(Z.real), tg.value_and_grad(exact)(Z.real), 1e-7)


def test_a_solver_asks_for_a_complex_start():
    with pytest.raises(TypeError, match="start from complex"):
        tg.odeint(lambda y, t: 1j * y, [1, 0], [0, 1])


@every_way
def test_a_fixed_point(run):
    def f(c):
        return np.sum(tg.fixed_point(lambda z: 0.1 * (np.conj(z) * z[::-1] + c), 0 * V).imag)

    assert_gradient(f, run(tg.grad(f))(Z), Z)


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("kind", [complex, np.complex64, np.complex128])
def test_a_complex_number_is_an_input_of_a_compiled_function(backend, kind, traces):
    def f(x, c):
        return np.sqrt(x * c) + (c * c).conjugate() + abs(c) + c.imag, np.sqrt(c), 2 * c

    compiled, x = tg.jit(f, backend=backend), np.ones(3, np.float32)
    for c in (1j, 2 + 1j, complex(-1, 0.0), complex(-1, -0.0), *Z, *V, *MATRIX.ravel()):
        assert_close(compiled(x, kind(c)), f(x, kind(c)))
    assert len(traces) <= 2


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: np.abs(np.fft.fft(x)), MATRIX.real),
        (np.fft.irfft, MATRIX.real),
        (lambda x: (x * 1j).imag, MATRIX.real),
        (np.abs, MATRIX),
    ],
)
def test_onnx_refuses(tmp_path, f, x):
    class Model(tg.nn.Module):
        forward = staticmethod(f)

    with pytest.raises(ExportError, match=r"complex|fft"):
        tg.export_onnx(tmp_path / "model.onnx", Model(), x)
    assert not list(tmp_path.iterdir())
