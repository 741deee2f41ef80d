"""Every op, and plain NumPy code too, gives the same numbers compiled as eager."""

import itertools

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import tinygrad_mlp as tg
from tests.compiler.twins import assert_close
from tests.ops.table import OPS
from tinygrad_mlp import Tensor, testing, torch
from tinygrad_mlp.compiler.native.codegen.arithmetic import DTYPES, is_inlined
from tinygrad_mlp.compiler.native.loops import ELEMENTARY
from tinygrad_mlp.ops.trees import leaves

FEW = settings(max_examples=max(settings().max_examples // 5, 3))


def with_gradients(f):
    def run(*arrays):
        inputs = [Tensor(array, requires_grad=True) for array in arrays]
        outputs = f(*inputs)
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        terms = [np.sum(np.sin(y)) for y in outputs if y.requires_grad]
        return [y.detach() for y in outputs], terms and tg.gradients(sum(terms), inputs)

    return run


def check(jit, f, arrays, others):
    """Trace on one set of values, and replay on another."""
    compiled = jit(f)
    with np.errstate(all="ignore"):
        for values in (arrays, others):
            assert_close(compiled(*values), f(*values))


@pytest.mark.slow
@pytest.mark.parametrize("name", OPS)
@FEW
@given(data=st.data())
def test_every_op_in_machine_code(name, data):
    """`tests/ops/test_table.py` has the other back end."""
    call = data.draw(OPS[name])
    nearby = [np.asarray(array * 0.99) for array in call.arrays]
    check(lambda f: tg.jit(f, backend="native"), with_gradients(call), call.arrays, nearby)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_max_and_min_find_the_extreme_or_a_nan_wherever_it_is(jit, dtype):
    extremes = jit(lambda x: (x.max(), x.min()))
    for position, value in itertools.product([0, 17, 36], [np.nan, np.inf, -np.inf, 5, -5]):
        x = np.cos(np.arange(37, dtype=dtype))
        x[position] = value
        np.testing.assert_array_equal(extremes(x), (x.max(), x.min()))


@given(testing.expressions(inputs=2), testing.broadcastable(2))
def test_random_expression_graphs(jit, expression, inputs):
    arrays = [np.asarray(x) for x in inputs]
    check(
        jit, with_gradients(expression._function), arrays, [np.asarray(0.1 - x / 2) for x in arrays]
    )


def all_pairs(dtype):
    if dtype.kind == "f":
        values = [0.0, -0.0, 1.5, -2.5, np.inf, -np.inf, np.nan, np.finfo(dtype).max, 1e-40]
    else:
        values = (
            [0, 1] if dtype.kind == "b" else [0, 1, 7, np.iinfo(dtype).min, np.iinfo(dtype).max]
        )
    return np.array(list(itertools.product(values, repeat=2)), dtype).T.copy()


@pytest.mark.parametrize("dtype", sorted(DTYPES, key=str), ids=str)
def test_special_values_of_every_dtype(jit, dtype):
    ufuncs = {f for f in vars(np).values() if isinstance(f, np.ufunc) and is_inlined(f, dtype)}
    ufuncs -= {*ELEMENTARY}  # native/test_kernels.py has their special values and last digits.
    ufuncs = sorted(ufuncs | {np.exp2, np.log2, np.sinh, np.arctan2, np.divide}, key=repr)

    def f(a, b):
        results = [ufunc(*(a, b)[: ufunc.nin]) for ufunc in ufuncs]
        results += [np.where(a, b, 1), a < -1, a * 0.5, *[a.astype(to) for to in ("?", "f4", "f8")]]
        pairs = np.stack([a, b], axis=1)
        return results + [
            g(pairs, axis=1) for g in (np.sum, np.prod, np.max, np.min, np.any, np.all)
        ]

    a, b = all_pairs(dtype)
    compiled = jit(f)
    with np.errstate(all="ignore"):
        for actual, expected in zip(compiled(a, b), f(a, b), strict=True):
            np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("length", [3, 1000])
def test_a_nan_anywhere_reaches_a_vectorised_reduction(jit, length):
    compiled = jit(lambda x: np.stack([x.max(), x.min(), x.sum(), np.maximum(x, 0).sum()]))
    for position in (0, length // 2, length - 1):
        x = np.ones(length, np.float32)
        x[position] = np.nan
        assert np.isnan(compiled(x)).all()


@given(data=st.data())
def test_indexing_and_assignment(jit, data):
    shape = data.draw(hnp.array_shapes(min_dims=1, max_dims=4, min_side=2, max_side=6))
    picked = hnp.arrays(np.int64, st.sampled_from([(3,), (2, 1)]), elements=st.integers(-2, 1))
    entry = st.sampled_from([slice(None), slice(None, None, -2), slice(1, None), 1, -1]) | picked
    index = data.draw(st.lists(entry, min_size=1, max_size=len(shape)))
    for extra in data.draw(st.sets(st.sampled_from([None, ...]))):
        index.insert(data.draw(st.integers(0, len(index))), extra)

    def f(x, *arrays):
        supply = iter(arrays)
        where = tuple(next(supply) if isinstance(e, np.ndarray) else e for e in index)
        y, z = x * 2, x.copy()
        y[where] = x[where] + 1
        np.add.at(z, where, y[where])
        y[where] *= 3
        return x[where], y, z

    x = np.arange(np.prod(shape), dtype=float).reshape(shape)
    arrays = [e for e in index if isinstance(e, np.ndarray)]
    check(jit, f, [x, *arrays], [x + 1, *[-1 - a for a in arrays]])


STATEMENTS = [
    "a += b",
    "a = a + b",
    "b = a.T",
    "b = a[::-1]",
    "c = a.copy()",
    "a[1:] = a[:-1]",
    "a[1:] += a[:-1]",
    "b *= 0.5",
    "c -= c.T",
    "np.tanh(c, out=a)",
    "a = np.tanh(a @ c)",
    "b[0] = c.sum(axis=0) / 20",
    "a.reshape(-1)[::3] = 1",
    "c = c - c.mean(axis=1, keepdims=True)",
    "c = np.where(a > b, c, a)",
    "a = np.concatenate([b[:2], c[2:]])",
    "c[:, [0, 0]] = a[:, :2]",
    "np.add.at(a, [1, 1], a[:2])",
    "a, b, c = b, c, a",
]


@settings(max_examples=2 * settings().max_examples)
@given(st.lists(st.sampled_from(STATEMENTS), min_size=3, max_size=12), st.sampled_from([3, 20]))
def test_views_and_updates_in_place(jit, statements, side):
    body = ["a, b, c = x * 1, x + 1, x * x", *statements, "return [a, b, c]"]
    exec("\n    ".join(["def f(x):", *body]), variables := {"np": np})
    f = variables["f"]

    x = np.random.default_rng(0).normal(size=(side, side))
    check(jit, f, [x], [x[::-1] / 2])


@given(testing.matmul_operands(), st.sampled_from([1, 6]), st.booleans())
def test_matrix_products_small_and_large(jit, operands, repeats, flip):
    def grown(x):
        for axis in range(x.ndim)[-2:]:
            x = np.repeat(x, repeats, axis)
        return x

    a, b = (grown(np.asarray(x)) for x in operands)
    f = with_gradients(lambda a, b: (a[..., ::-1] if flip else a) @ b / 100)
    check(jit, f, [a, b], [a + 1, b - 1])


def test_zeros_are_not_mistaken_for_an_empty_array(jit):
    def f(x):
        blank, zeros = np.empty_like(x), np.zeros_like(x)
        blank[0] = zeros[0] = x[0]
        blank[1:] = 7
        return blank, zeros

    compiled = jit(f)
    assert [each.tolist() for each in compiled(np.ones(3))] == [[1, 7, 7], [1, 0, 0]]
    assert ".fill(0)" in compiled.source  # Uninitialised memory may happen to hold zeros.


@pytest.mark.parametrize("format", ["csr", "coo"])
def test_a_sparse_matrix_that_changes_between_calls(jit, format):
    matrix = scipy.sparse.eye_array(3, k=1, format=format)
    f = with_gradients(lambda x: tg.matmul(matrix, x) @ matrix)
    compiled, x = jit(f), np.arange(3.0)
    for _ in range(2):
        assert_close(compiled(x), f(x))
        matrix.data *= 2


@pytest.mark.parametrize(
    "f",
    [
        lambda x, b: x.sum() + b * x.mean(),
        lambda x, b: (x > 1) * b == torch.full((4,), b),
        lambda x, b: torch.where(x > 1, b, 0.0),
        lambda x, b: (torch.tensor(b), torch.tensor([b, 1]), torch.as_tensor(b)),
        lambda x, b: x.sum() / x.max().item(),
        lambda x, b: (x.long() * b, x.clamp(max=b), x.masked_fill(x > 1, b), b**x),
        lambda x, b: torch.distributions.Normal(x, b).log_prob(b),
        lambda x, b: torch.distributions.Gamma(2.0, 1.0).log_prob(x),
        lambda x, b: (x >= b, x == b, Tensor(x) < b, np.greater(Tensor(x), b), x.add(b, alpha=b)),
        lambda x, b: tg.grad(lambda x: x.clamp(max=b).sum() + (x**b).sum())(x),
        lambda x, b: (np.select([x > 1], [Tensor(x)], b), np.percentile(Tensor(x), b)),
        lambda x, b: (np.gradient(Tensor(x), b), np.linspace(b, Tensor(x), 3)),
        lambda x, b: (torch.quantile(x, b), np.quantile(Tensor(x), b), Tensor(b)),
    ],
)
@pytest.mark.parametrize("kind", [float, np.float64])
@pytest.mark.filterwarnings("ignore:tg.jit runs")
def test_a_traced_number_is_promoted_as_a_plain_one(jit, f, kind):
    compiled, x = jit(f), torch.tensor([0.3, 0.7, 0.9, 2.6])
    for b in map(kind, (0.1, 0.3, 0.7, 0.9)):
        for found, expected in zip(leaves(compiled(x, b)), leaves(f(x, b)), strict=True):
            assert found.dtype == expected.dtype
            np.testing.assert_allclose(np.asarray(found), np.asarray(expected), rtol=1e-6)


def test_a_power_with_a_modulus(jit):
    f = jit(lambda k: pow(k.item(), 2, 5))
    assert [f(np.array(k)) for k in (3, 4)] == [4, 1]
