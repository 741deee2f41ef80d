import numpy as np
import pytest

import tinygrad_mlp as tg
from tests.testing.test_checking import caught
from tinygrad_mlp.testing import from_jax, gradcheck, tensors

pytestmark = pytest.mark.jax
jax = pytest.importorskip("jax")
jnp = jax.numpy
X = np.array([0.5, -1.5, 2.0])


def custom(f, backward):
    op = jax.custom_vjp(f)
    op.defvjp(lambda *inputs: (f(*inputs), inputs), lambda inputs, g: backward(g, *inputs))
    return op


def cube(x):
    return x**3


def test_a_custom_vjp_is_checked_by_its_own_rule():
    assert gradcheck(from_jax(custom(cube, lambda g, x: (3 * g * x**2,))), X, order=2)
    wrong = custom(cube, lambda g, x: (3.001 * g * x**2,))
    assert caught(from_jax(wrong), tensors(3)).op == "cube"
    assert not jax.config.jax_enable_x64


def test_without_the_adapter_it_is_no_pass():
    with pytest.raises(Exception) as error:
        gradcheck(custom(cube, lambda g, x: (42 + 0 * x,)), X)
    assert "from_jax" in " ".join([str(error.value), *getattr(error.value, "__notes__", [])])


def test_a_gradient_left_as_none_and_a_write_to_an_argument():
    f = from_jax(custom(jnp.multiply, lambda g, a, b: (None, g * a)))
    assert gradcheck(f, X, X + 1, raises=False).verdicts == {"input 0": "wrong", "input 1": "right"}

    def step(p):
        p["w"] *= 2
        return p["w"]

    caught(from_jax(step), {"w": X}, match="writes to its argument")


def test_a_float32_point():
    f = from_jax(custom(jax.nn.softplus, lambda g, x: (g * jnp.exp(x) / (1 + jnp.exp(x)),)))
    assert gradcheck(f, [1.0, 100]) and "float32" in gradcheck(f, jnp.array([1.0, 10])).dtypes
    caught(f, jnp.array([1.0, 100]), match="is nan, should be 1")


def test_every_promise():
    assert tg.testing.check_op(from_jax(custom(cube, lambda g, x: (3 * g * x**2,))), X)


def test_second_order():
    cut = custom(cube, lambda g, x: (3 * g * jax.lax.stop_gradient(x) ** 2,))
    assert gradcheck(from_jax(cut), X)
    assert caught(from_jax(cut), X, order=2).order == 2


def test_pytrees_several_outputs_and_settings():
    def network(params, x, labels, scale):
        scores = jnp.tanh(x @ params["w"] + params["b"]) * float(scale)
        return scores[jnp.arange(2), labels].sum(), {"best": scores.argmax(1), "scores": scores}

    params = {"w": tg.randn(3, 2).numpy(), "b": jnp.zeros(2)}
    report = gradcheck(from_jax(network), params, tg.randn(2, 3), np.array([1, 0]), 0.5, order=2)
    assert [*report.checked] == ["input 0, key 'w'", "input 0, key 'b'", "input 1"]


@pytest.mark.parametrize("factor", [1, 1.01])
def test_a_rule_that_only_takes_float32(factor):
    def backward(g, x):
        return (jax.lax.mul(g * jnp.cos(x), jnp.float32(factor)),)

    f = from_jax(custom(jnp.sin, backward))
    if factor == 1:
        assert gradcheck(f, tensors(3)).rtol == 1e-3
    else:
        caught(f, X)


def test_it_is_an_op_among_ours():
    f = from_jax(jax.jit(jax.nn.softplus))
    slope = tg.grad(lambda x: np.sum(f(2 * x)))
    np.testing.assert_allclose(slope(X), 2 / (1 + np.exp(-2 * X)), rtol=1e-12)
    assert slope(X.astype(np.float32)).dtype == np.float32


def test_complex_numbers_follow_jaxs_convention():
    z = X + 1j * X[::-1]
    assert gradcheck(from_jax(custom(cube, lambda g, z: (3 * g * z**2,))), z, order=2)
    ported = custom(cube, lambda g, z: (3 * g * z.conj() ** 2,))
    caught(from_jax(ported), z, match="one conjugate too many")
    mixed = from_jax(lambda z, x: (jnp.abs(z) * x, z.conj() * jnp.exp(1j * x)))
    assert gradcheck(mixed, z, X).rtol is None
    slope = tg.grad(lambda z: from_jax(jnp.abs)(z).sum())(z)
    np.testing.assert_allclose(slope, z / np.abs(z), rtol=1e-12)
