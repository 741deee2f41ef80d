"""Complex numbers, in what PyTorch's sample inputs do not reach."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
import tinygrad_mlp.torch as ours

Z = np.array([1 + 2j, -3 + 0.5j, 0.25 - 1j])


@pytest.mark.torch
def test_promotion_is_pytorchs():
    import torch

    def operands(library):
        names = ["bool", "int64", "float32", "float64", "complex64", "complex128"]
        pairs = itertools.product([(), (1,)], names)
        return [library.ones(shape, dtype=getattr(library, name)) for shape, name in pairs]

    def dtypes(library):
        pairs = list(itertools.product(operands(library), [*operands(library), 2, 2.0, 2j]))
        return [y.numpy().dtype for a, b in pairs for y in (a * b, b / a, library.add(a, b))]

    assert dtypes(ours) == dtypes(torch)


def test_the_dtypes_of_new_tensors(torch):
    single = [torch.tensor([1, 2.0, 3j]), torch.full((2,), 1j), torch.linspace(0, 1j, 3)]
    single += [torch.logspace(0, 1j, 3), torch.fft.fft(torch.arange(3)), torch.ones(1).cfloat()]
    double = [torch.tensor(Z), torch.from_numpy(Z), torch.randn_like(torch.tensor(Z))]
    assert all(x.dtype is torch.cfloat for x in single)
    assert all(x.dtype is torch.cdouble for x in double)
    assert torch.fft.fftfreq(4, 0.5).tolist() == [0, 0.5, -1, -0.5]
    assert torch.fft.rfftfreq(4).dtype is torch.float32
    assert "dtype" not in repr(single[0])


def test_both_parts_are_random(torch):
    n, dtype = 20_000, torch.cfloat
    for z, mean, variance in [
        (torch.randn(n, dtype=dtype), 0, 1 / 2),
        (torch.normal(0.0, 1.0, (n,), dtype=dtype), 0, 1 / 2),
        (torch.rand(n, dtype=dtype), 1 / 2, 1 / 12),
    ]:
        parts = torch.view_as_real(z).numpy()
        assert_allclose(parts.mean(0), mean, atol=0.04)  # Eight standard errors.
        assert_allclose(np.cov(parts.T), variance * np.eye(2), atol=0.04)


def test_infinite_and_large_parts():
    x, y = ours.ones(4), ours.tensor([np.inf, -np.inf, 0.0, -0.0])
    for z in (ours.complex(x, y), tg.vmap(ours.complex)(x, y)):
        assert ours.view_as_real(z).numpy().tobytes() == ours.stack([x, y], 1).numpy().tobytes()
    z = ours.tensor([1000 + 1j, -1000 + 1j], dtype=ours.cdouble)
    assert_allclose(ours.logsumexp(z, 0).item(), 1000 + 1j)
    assert_allclose(z.sigmoid().numpy(), [1, 0])


def through_views(torch, x):
    z = torch.complex(x, 2 * x)
    pairs = torch.view_as_real(z)
    pairs[..., 0] *= 3
    z *= 1j
    torch.view_as_complex(pairs).imag.mul_(x)
    return (z * torch.polar(x * x, x)).real.sum()


def test_views_share_writes_and_gradients(torch):
    x = torch.tensor(Z.real, requires_grad=True)
    through_views(torch, x).backward()
    expected = tg.grad(lambda x: np.real((3j * x * x - 2 * x) * x * x * np.exp(1j * x)).sum())(
        Z.real
    )
    assert_allclose(x.grad.numpy(), expected)


def test_views_under_transforms():
    slope, rows = tg.grad(lambda x: through_views(ours, x)), ours.tensor([Z.real, Z.imag])
    expected, compiled = [slope(x).numpy() for x in rows], tg.jit(slope)
    assert_allclose(tg.vmap(slope)(rows), expected)
    assert_allclose(tg.jit(tg.vmap(slope))(rows), expected)
    assert_allclose([compiled(x).numpy() for x in rows], expected)
    assert tg.testing.gradcheck(lambda x: through_views(ours, x), rows, order=2)


@pytest.mark.parametrize("make", [ours.tensor, ours.from_numpy])
@pytest.mark.parametrize("view", [lambda z: z.conj(), lambda z: z[None].mH.detach()[:, 0]])
def test_a_conjugate_follows_its_original(make, view):
    z = make(Z.copy())
    conjugate = view(z)

    def step():
        z.requires_grad_().abs().sum().backward()
        ours.optim.SGD([z], 0.5).step()

    for change in (lambda: z.mul_(1j), lambda: z[1:].add_(2j), lambda: z.imag.fill_(3), step):
        change()
        assert_array_equal(conjugate, z.detach().numpy().conj())


def test_a_write_that_would_miss_its_original_raises():
    z = ours.tensor(Z[None])
    for copy in (z.conj(), z.mH, ours.view_as_complex(ours.ones(2, 3).t())):
        with pytest.raises(ValueError, match="read-only"):
            copy.mul_(2)
    assert_array_equal(z.mH.resolve_conj().mul_(2), 2 * Z.conj()[:, None])
    assert z.resolve_conj() is z


def test_the_backward_of_a_function_gives_the_gradient_itself(torch):
    class SquareAndSize(torch.autograd.Function):
        @staticmethod
        def forward(ctx, z):
            ctx.save_for_backward(z)
            return z * z, z.abs()

        @staticmethod
        def backward(ctx, of_square, of_size):
            (z,) = ctx.saved_tensors
            assert of_square.is_complex() and not of_size.is_complex()
            return of_square * 2 * z.conj() + of_size * z.sgn()

    def derivatives(f):
        z = torch.tensor(Z, requires_grad=True)
        seeds = torch.tensor(Z[::-1].copy()), torch.tensor(Z.imag)
        (first,) = torch.autograd.grad(f(z), z, seeds, create_graph=True)
        (second,) = torch.autograd.grad(first.abs().sum(), z)
        return first.detach().numpy(), second.numpy(force=True)

    found = derivatives(SquareAndSize.apply)
    assert_allclose(found[0], Z[::-1] * 2 * Z.conj() + Z.imag * Z / abs(Z))
    assert_allclose(found, derivatives(lambda z: (z * z, z.abs())))


def test_functional_products(torch):
    def product(name, f):
        found = getattr(torch.autograd.functional, name)(f, torch.tensor(Z), torch.tensor(v))
        return found[1].numpy(force=True)

    v = Z[::-1].copy()
    assert_allclose(product("jvp", torch.exp), v * np.exp(Z))
    assert_allclose(product("vjp", torch.exp), v * np.exp(Z).conj())
    for name in ("hvp", "vhp"):
        assert_allclose(product(name, lambda z: (z**3).real.sum()), (6 * Z * v).conj())
    slopes = torch.autograd.functional.jacobian(torch.abs, torch.tensor(Z))
    assert_allclose(slopes.numpy(), np.diag(Z / abs(Z)))


def test_a_length_of_minus_one_is_the_default(torch):
    z = torch.tensor(np.outer(Z, Z))
    assert torch.fft.irfft2(z, s=(-1, -1)).shape == torch.fft.hfftn(z, s=(-1,)).shape == (3, 4)
