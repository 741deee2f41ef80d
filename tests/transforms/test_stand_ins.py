"""Inside a custom op, the stand-ins of `vmap` and `jit` act as NumPy's arrays do, in any dtype."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_mlp as tg

# All lengths are equal, so that a batch taken for another axis raises no error.
X = np.random.default_rng(0).uniform(0.2, 2, (3, 3, 3))

CASES = [
    # Complex numbers.
    "y = z.real + 2 * z.imag + z[0, 0].real",
    "y = z.conj() + abs(z) + np.angle(z)",
    "y = np.vdot(z, z.T) + np.vdot(1j * np.eye(3), x)",
    "y = np.vecdot(z, z.T) + z.var() + z.std(0) + np.linalg.norm(z)",
    "y = z; z.real[0] = 7; np.imag(z)[1] = 8",
    "y = np.real(z); z *= 2",
    "y = z; z.imag = 7",
    "y = np.sqrt(-np.emath.sqrt(x[0, 0] - 1))",  # It is complex for some examples only.
    # Other dtypes.
    "y = np.take(x, np.array([True, False, True]), 0)",
    "y = isinstance(x.astype(object).sum(), float) * x",
    "y = np.ones_like(x, 'f8,f8')['f0'] + np.ones_like(x, 'f8,f8')[['f0']].astype(float)",
    "y = np.frombuffer(x.tobytes())",
    "y = {0: 5}.get((0 * x[0, 0]).astype(int), 1) + {True: 5}.get(x[0, 0] > 0, 1) * x",
    # Writes that do not go through an index, or go through a view that has no rule.
    "y = x * 1; y.flat = 1",
    "y = x * 1; y.shape = (9,); y = y[:2]",
    "y = x * 1; np.split(y, 3)[0][...] = 0",
    "y = np.rot90(z); z[0] = 0",
    # Arguments that broadcast, or that are told an axis.
    "y = np.add(x[0, 0], (1, 2, 3)) + np.multiply(x[0, 0], range(3))",
    "y = np.clip(x[0, 0], min=np.arange(3.0))",
    "y = np.pad(x, 1, lambda row, widths, axis, options: row.__setitem__(0, axis))",
]


@pytest.mark.filterwarnings("ignore:invalid value encountered in sqrt")
@pytest.mark.parametrize("source", CASES)
@pytest.mark.filterwarnings("ignore:Setting the shape on a NumPy array")  # From NumPy 2.5 on.
def test_a_custom_op_gives_what_a_loop_gives(source):
    variables = {"np": np}
    exec(f"def f(x): z = x + 1j * x[::-1]; {source}; return np.real(y) + 3 * np.imag(y)", variables)
    op, wanted = tg.primitive(variables["f"], None), np.stack([variables["f"](x) for x in X])
    compiled = tg.jit(lambda x: op(x))
    assert_allclose(tg.vmap(op)(X), wanted)
    assert_allclose(tg.vmap(tg.vmap(op))(np.stack([X[::-1], X]))[1], wanted)
    assert_allclose(np.stack([compiled(x) for x in X]), wanted)


def test_the_jacobian_of_an_op_that_uses_the_fft():
    def even_part(x):
        return np.fft.irfft(np.fft.rfft(x).real, 4)

    op = tg.primitive(even_part, lambda grad, out, x: even_part(grad))
    mirror = np.eye(4)[[0, 3, 2, 1]]
    assert_allclose(tg.jacobian(op)(np.array([1.0, 2, 3, 5])), (np.eye(4) + mirror) / 2, atol=1e-15)
