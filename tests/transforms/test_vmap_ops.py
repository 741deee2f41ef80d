"""Indexing and options of linalg under `vmap`. `tests/ops/test_table.py` maps every op."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import tinygrad_mlp as tg
from tests.compiler.twins import assert_close
from tests.transforms.loops import looped
from tinygrad_mlp import Tensor


def scalar(outputs):
    return sum(np.sum(np.sin(y)) for y in outputs if y.dtype.kind == "f")


def with_gradients(f, arrays):
    """The results, and the gradient of a number made from them, and the same for that gradient."""
    inputs = [Tensor(array, requires_grad=True) for array in arrays]
    outputs = f(*inputs)
    if not any(y.requires_grad for y in outputs):
        return outputs
    first = tg.gradients(scalar(outputs), inputs, create_graph=True)
    return (
        outputs,
        tg.gradients(scalar(outputs), inputs),
        first,
        tg.gradients(scalar(first), inputs),
    )


@settings(max_examples=10 * settings().max_examples)
@given(data=st.data())
def test_reading_and_writing_by_any_index(data):
    shape = data.draw(hnp.array_shapes(min_dims=1, max_dims=4, min_side=2, max_side=3))
    numbers = hnp.arrays(np.int64, st.sampled_from([(), (3,), (2, 1)]), elements=st.integers(-2, 1))
    entry = st.sampled_from([slice(None), slice(None, None, -1), slice(1, None), 1]) | numbers
    index = data.draw(st.lists(entry, min_size=1, max_size=len(shape)))
    for extra in data.draw(st.lists(st.sampled_from([None, ...]), unique=True)):
        index.insert(data.draw(st.integers(0, len(index))), extra)
    places = [i for i, x in enumerate(index) if type(x) is np.ndarray and data.draw(st.booleans())]
    axes = (data.draw(st.sampled_from([0, None])), 0, *[0] * len(places))

    def f(x, scale, *arrays):
        mapped = dict(zip(places, arrays, strict=True))
        at = tuple(mapped.get(i, x) for i, x in enumerate(index))
        written, added, filled = x * 2, x * 1, x * scale
        written[at] = x[at] * scale
        np.add.at(added, at, written[at] * scale)
        filled[at] = np.ones(x[at].shape[-1:])
        return x[at], written, added, filled

    def with_indices(transform):
        indices = [Tensor(np.stack([index[i], -1 - index[i], index[i] * 0])) for i in places]
        return lambda x, scale: transform(f, axes)(x, scale, *indices)

    x = np.random.default_rng(0).normal(size=(3, *shape) if axes[0] == 0 else shape)
    arrays = [x, np.array([0.5, -1, 2])]
    expected = with_gradients(with_indices(looped), arrays)
    assert_close(with_gradients(with_indices(tg.vmap), arrays), expected, 1e-8)


def test_higher_derivatives_in_an_argument_that_all_examples_share():
    """The rules compute on the shared argument alone, as in `w - 1`, and that must stay linked."""
    x = np.array([0.5, 2.0, 3.0])

    def slope(w):
        return tg.grad(lambda x: tg.vmap(np.power, (0, None))(x, w).sum())(x).sum()

    np.testing.assert_allclose(tg.grad(slope)(3.0), np.sum(x**2 * (1 + 3 * np.log(x))))
    tg.testing.gradcheck(tg.vmap(np.power, (0, None)), x, 3.0, order=3)
    tg.testing.gradcheck(tg.vmap(np.matmul, (0, None)), tg.randn(3, 2, 2), tg.randn(2, 2), order=3)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: np.linalg.pinv(a, rtol=0.6),
        lambda a: np.linalg.svd(a).U[:, :3],
        lambda a: np.linalg.qr(a, "complete").Q[:, :3],
    ],
)
def test_linalg_options_whose_rules_look_at_values(f):
    stack = np.random.default_rng((3, 4, 3)).normal(size=(3, 4, 3))
    gradient = tg.grad(lambda a: np.sin(f(a)).sum())
    compiled, wanted = tg.jit(gradient), [gradient(a) for a in stack]
    np.testing.assert_allclose([compiled(a) for a in stack], wanted, atol=1e-12)
    np.testing.assert_allclose(tg.vmap(gradient)(stack), wanted, atol=1e-12)
    assert gradient(stack[0].astype(np.float32)).dtype == np.float32
