"""The convention for complex gradients, what is refused, and ops of users' own."""

import numpy as np
import pytest
import scipy.linalg
import scipy.special
from numpy.testing import assert_allclose

import tinygrad_mlp as tg
from tinygrad_mlp import Tensor, testing

RANDOM = np.random.default_rng(0)
Z, MATRIX = (RANDOM.normal(size=(*shape, 2)) @ [1, 1j] for shape in [(3,), (3, 3)])


def leaf(x):
    return Tensor(x, requires_grad=True)


def check(f, *arrays):
    """With real numbers in and out, so that the checker shares no convention with the engine."""

    def of_parts(*parts):
        y = f(*[a + 1j * b for a, b in zip(parts[::2], parts[1::2], strict=True)])
        return np.real(y), np.imag(y)

    assert testing.gradcheck(
        of_parts, *[part for x in arrays for part in (x.real, x.imag)], order=2
    )


def test_the_gradient_is_the_direction_of_steepest_ascent():
    z = leaf(3 + 4j)
    (np.abs(z) ** 2).backward()
    assert_allclose(z.grad, 6 + 8j, 1e-15)
    assert tg.grad(lambda z: (z * (2 + 5j)).real)(1j) == 2 - 5j


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_real_input_gets_a_real_gradient(dtype):
    x = leaf(np.array([0.5, 1.0], dtype))
    np.exp(1j * x).imag.sum().backward()
    assert x.grad.dtype == dtype
    assert_allclose(x.grad, np.cos([0.5, 1.0]), 2 * np.finfo(dtype).eps)


def test_a_complex_loss_says_what_to_take():
    with pytest.raises(ValueError, match=r"\.real"):
        (leaf(1.0) * 1j).backward()
    with pytest.raises(ValueError, match=r"\.real"):
        tg.grad(lambda x: x * 1j)(1.0)


def test_size_and_angle_have_a_gradient_of_0_at_0():
    for f in (np.abs, np.angle, np.linalg.norm):
        assert tg.grad(lambda z: np.sum(f(z)))(np.zeros(2, complex)).tolist() == [0, 0]  # noqa: B023


@pytest.mark.parametrize("size", [1e-40, 1e37])
def test_the_gradient_of_a_size_is_a_direction_at_any_scale(size):
    assert_allclose(tg.grad(np.abs)(np.complex64(size * (3 + 4j))), 0.6 + 0.8j, 1e-5)


@pytest.mark.parametrize(
    "f",
    [
        *(np.arcsin, np.arccos, np.arctan, np.arcsinh, np.arccosh, np.arctanh, np.angle),
        *(np.sqrt, np.log, np.log2, np.log10, np.log1p, lambda z: z**0.3, lambda z: z ** np.abs(z)),
    ],
)
@pytest.mark.parametrize("place", [-2.0, -0.5, 0.5, 2.0])
def test_on_a_branch_cut_the_derivative_is_that_of_the_value_s_side(f, place):
    on_axes = [lambda x: x + 0j, lambda x: np.conj(x + 0j)]
    on_axes += [lambda x: 1j * x + 0.0, lambda x: -np.conj(1j * x + 0.0)]
    for axis in on_axes:
        assert testing.gradcheck(lambda x: f(axis(x)), np.array([place]), order=2)  # noqa: B023


def test_a_branch_that_is_not_taken_leaves_no_nan():
    grad = tg.grad(lambda z: np.where(z == 0, 0, 1 / z).real.sum())
    with np.errstate(all="ignore"):
        assert_allclose(grad(np.array([0, 1j])), [0, 1])


def test_the_parts_are_views():
    z = leaf(Z) * 1
    z.real[0], z.imag[1:] = 5, 0
    assert_allclose(z.numpy(), [5 + 1j * Z[0].imag, *Z[1:].real])
    z.imag = np.inf
    assert z[0].item() == complex(5, np.inf)


@pytest.mark.parametrize(
    "store",
    [
        lambda x, z: x.__setitem__(..., z),
        lambda x, z: x.__imul__(z),
        lambda x, z: x.fill(z[0]),
        lambda x, z: np.copyto(x, z),
        lambda x, z: np.add.at(x, [0, 1, 2], z),
        lambda x, z: np.add(x, z, out=x),
        lambda x, z: z.astype(float),
        lambda x, z: np.sum(z, dtype=float),
        lambda x, z: np.full_like(x, z[0]),
        lambda x, z: Tensor(z.detach(), dtype=float),
        lambda x, z: setattr(leaf(np.ones(3)), "grad", Z),
        lambda x, z: float(z.detach()[0]),
    ],
)
def test_no_imaginary_part_is_dropped(store):
    x = leaf(np.ones(3)) * 1
    with pytest.raises(TypeError):
        store(x, leaf(Z))
    assert x.tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    "f", [scipy.special.erf, scipy.special.gamma, np.max, tg.nn.functional.relu]
)
def test_an_op_that_is_not_checked_raises(f):
    with pytest.raises(TypeError, match="complex"):
        f(leaf(Z))


def test_a_loss_may_not_depend_on_the_phase_of_a_vector():
    hermitian = MATRIX + MATRIX.conj().T
    for f in (lambda a: np.linalg.eigh(a)[1], lambda a: np.linalg.svd(a)[0]):
        assert np.isfinite(tg.grad(lambda a: np.abs(f(a)[0, 0]))(hermitian)).all()  # noqa: B023
        with pytest.raises(TypeError, match="phase"):
            tg.grad(lambda a: f(a)[1].imag.sum())(hermitian)  # noqa: B023


def test_functions_of_matrices():
    factor = np.linalg.cholesky(MATRIX @ MATRIX.conj().T)
    assert_allclose(tg.linalg.expm(5 * MATRIX), scipy.linalg.expm(5 * MATRIX))
    check(tg.linalg.expm, MATRIX)
    for each in ((factor, True), (factor.conj().T, False)):
        assert_allclose(tg.linalg.cho_solve(each, Z), scipy.linalg.cho_solve(each, Z))
    check(lambda c, b: tg.linalg.cho_solve((c, True), b), factor, Z)
    for trans in "NTC":
        expected = scipy.linalg.solve_triangular(MATRIX, Z, trans)
        assert_allclose(tg.linalg.solve_triangular(MATRIX, Z, trans=trans), expected)


def test_custom_ops():
    def slope(grad, out, z):
        return grad * np.cos(z)

    check(tg.primitive(np.sin, slope, on_complex="holomorphic"), Z)
    size = tg.primitive(np.abs, lambda grad, out, z: grad * z / out, on_complex="conjugated")
    check(size, Z)
    for op in (tg.primitive(np.sin, slope), tg.primitive(np.abs, slope)):
        with pytest.raises(TypeError, match="on_complex"):
            op(leaf(Z))
    with pytest.raises(TypeError, match="on_complex"):
        tg.primitive(lambda x: x * 1j, slope)(leaf(1.0))
    with pytest.raises(TypeError, match="no holomorphic function"):
        tg.primitive(np.abs, slope, on_complex="holomorphic")(leaf(Z))
