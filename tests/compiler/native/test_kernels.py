"""Loops, products and transposes at sizes that reach vectors, their remainders, and threads.

Whole numbers keep every sum exact, so results must be equal in whatever order they are added.
"""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_limits

import tinygrad_mlp as tg
from tinygrad_mlp.compiler.native.codegen.arithmetic import is_inlined
from tinygrad_mlp.compiler.native.lowering import products
from tinygrad_mlp.compiler.native.runtime import plan

MORE = settings(max_examples=3 * settings().max_examples)
LENGTHS = st.sampled_from([1, 2, 3, 5, 8, 10, 16, 17, 31, 64, 65, 100, 130])
FLOATS = st.sampled_from([np.float32, np.float64])
THREADS = st.sampled_from([1, 2, 3])


@pytest.fixture(autouse=True, scope="module")
def helpers_for_any_long_task():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "_WORTH_HELPERS", 1)
        yield


@st.composite
def arrays(draw, shape, dtype):
    """Small whole numbers, with the axes in any order in memory."""
    order = draw(st.permutations(range(len(shape))))
    random = np.random.default_rng(draw(st.integers(0, 99)))
    return (
        random.integers(-3, 4, [shape[i] for i in order]).astype(dtype).transpose(np.argsort(order))
    )


def check(f, *args, threads=1):
    compiled = tg.jit(f, backend="native")
    for given_args in (args, [np.array(x[::-1]) if x.ndim else x for x in args]):
        with threadpool_limits(threads):
            results = compiled(*given_args)
        for result, expected in zip(results, f(*given_args), strict=True):
            assert_array_equal(result, expected, strict=True)
    assert compiled.numpy_ops == []


@MORE
@given(st.data(), st.lists(LENGTHS, min_size=1, max_size=3), THREADS)
def test_maps_and_reductions(data, shape, threads):
    dtype = data.draw(FLOATS | st.sampled_from([np.int8, np.int32, np.int64]))
    partial = [data.draw(st.sampled_from([1, length])) for length in shape]
    x, y = data.draw(arrays(shape, dtype)), data.draw(arrays(partial, data.draw(FLOATS)))
    axes = tuple(data.draw(st.sets(st.sampled_from(range(len(shape))), min_size=1)))
    step = data.draw(st.sampled_from([1, 1, 2, -1]))

    def f(x, y):
        z = np.where(x > y, x * y, x - 1)[..., ::step]
        return z, z.sum(axes), x.max(axes), z.min(axes), (z > 5).any(axes), (z < 9).all(axes)

    check(f, x, y, threads=threads)


@MORE
@given(st.data(), LENGTHS, LENGTHS, LENGTHS | st.sampled_from([513, 2051, 4096]), FLOATS, THREADS)
def test_products(data, rows, columns, depth, dtype, threads):
    stacks = [((), ()), ((), ()), ((3,), ()), ((), (2,)), ((5,), (5,)), ((2, 1), (3,))]
    left, right = data.draw(st.sampled_from(stacks))
    a = data.draw(arrays((*left, rows, depth), dtype))
    b = data.draw(arrays((*right, depth, columns), dtype))
    step = data.draw(st.sampled_from([1, 1, 1, 2, -1]))

    def f(a, b):
        a, b = a[..., ::step], b[..., ::step, :]
        into = np.empty_like((a @ b).mT.copy()).mT
        np.matmul(a + 1, b, out=into)
        return a @ b, into, a @ b.reshape(-1, *b.shape[-2:])[0, :, 0]

    check(f, a, b, threads=threads)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_become_integers_as_in_numpy_even_if_they_do_not_fit(dtype):
    x = np.array([-2.7, 0.9, 1e18, 2.0**63, -(2.0**63), -1e30, np.inf, np.nan] * 3, dtype)[1:]
    with np.errstate(invalid="ignore"):
        check(lambda x: [x.astype(np.int64)], x)


@pytest.mark.parametrize("shape", [(3_000_000,), (2, 1_000_000)])
def test_a_long_sum_in_float32_keeps_its_digits(shape):
    means = tg.jit(lambda x: x.mean(-1), backend="native")(np.full(shape, 0.1, np.float32))
    np.testing.assert_allclose(means, np.full(shape[:-1], 0.1, np.float32), 2e-7, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("ufunc", "units"), [(np.exp, 1), (np.expm1, 2), (np.tanh, 3), (np.log, 1), (np.log1p, 2)]
)
def test_elementary_functions_keep_their_last_digits(ufunc, units, dtype):
    random, limits = np.random.default_rng(0), np.finfo(dtype)
    any_bits = np.frombuffer(random.bytes(100_000 * limits.bits // 8), dtype)
    edge = np.log(limits.max)
    spans = [np.linspace(-end, end, 50_001, dtype=dtype) for end in (1, 4, 1.2 * edge)]
    tiny = limits.smallest_subnormal * np.array([1, 2, 3, 1000, -1], dtype)
    special = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -1, limits.max, edge], dtype)
    x, compiled = np.concatenate([any_bits, *spans, tiny, special]), tg.jit(ufunc, backend="native")
    with np.errstate(all="ignore"):
        found, expected = compiled(x), ufunc(x.astype(np.longdouble)).astype(dtype)
        units += np.finfo(np.longdouble).eps == limits.eps  # On Windows, that has an error too.
        if not is_inlined(ufunc, x.dtype):  # Without fused multiply-add, NumPy's loop is called.
            expected, units = ufunc(x), 0
    assert compiled.numpy_ops == []
    is_finite = np.isfinite(expected)
    assert_array_equal(found[~is_finite], expected[~is_finite])
    assert_array_equal(np.signbit(found[is_finite]), np.signbit(expected[is_finite]))
    np.testing.assert_array_max_ulp(found[is_finite], expected[is_finite], units)


@given(st.data(), st.lists(LENGTHS, min_size=1, max_size=3), st.booleans(), THREADS)
def test_argmax_finds_the_first_extreme_or_nan(data, shape, keepdims, threads):
    x = data.draw(arrays(shape, data.draw(FLOATS | st.sampled_from([bool, np.int16]))))
    if x.dtype.kind == "f" and data.draw(st.booleans()):
        x[x == 1] = np.nan
    options = {"axis": data.draw(st.sampled_from([None, -1, 0])), "keepdims": keepdims}
    check(lambda x: (x.argmax(**options), x.argmin(**options)), x, threads=threads)


@given(st.data(), st.lists(LENGTHS, min_size=1, max_size=3), THREADS)
def test_running_sums_and_products(data, shape, threads):
    x = data.draw(arrays(shape, data.draw(FLOATS | st.sampled_from([bool, np.int8]))))
    axis = data.draw(st.sampled_from([None, -1, 0]))

    def f(x):
        return np.cumsum(x[..., ::-1], axis), np.cumprod(x != 3, axis)

    check(f, x, threads=threads)
    if x.dtype.kind == "f":  # The order is NumPy's, so even the rounding is.
        check(lambda x: (np.cumsum(x / 7, axis), np.cumprod(1 + x / 999, axis)), x, threads=threads)


@pytest.mark.parametrize("exponent", [2, 3.0, 7, 8, -2, -5.0])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_whole_powers_are_products(exponent, dtype):
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1e30, *np.linspace(-9, 9, 999)], dtype)
    with np.errstate(all="ignore"):
        expected = np.power(x, exponent)
        for found in tg.jit(lambda x: x**exponent, backend="native")(x), tg.Tensor(x) ** exponent:
            np.testing.assert_allclose(found, expected, 5 * np.finfo(dtype).eps, strict=True)
            assert_array_equal(np.signbit(found)[:4], np.signbit(expected)[:4])


@pytest.mark.parametrize("ufunc", [np.sin, np.cos])
def test_sine_and_cosine_keep_their_last_digits(ufunc):
    random = np.random.default_rng(0)
    spread = random.normal(size=100_001) * 10 ** random.uniform(-12, 12, 100_001)
    near_zeros = np.pi / 2 * random.integers(-(2**25), 2**25, 50_000)
    x = np.concatenate([spread, np.linspace(-7, 7, 50_000), near_zeros, [1e300, 5e-324]])
    compiled = tg.jit(lambda x: ufunc(x), backend="native")
    np.testing.assert_array_max_ulp(compiled(x), ufunc(x), 2)
    with np.errstate(invalid="ignore"):
        special = np.array([0.0, -0.0, np.inf, -np.inf, np.nan])
        assert repr(compiled(special)) == repr(ufunc(special))


@MORE
@given(st.data(), st.sampled_from([2, 3, 7]), st.sampled_from([8, 33]), FLOATS, THREADS)
def test_all_pairs_of_points(data, dimensions, count, dtype, threads):
    x, y = (data.draw(arrays((n, dimensions), dtype)) for n in (count, 40))

    def f(x, y):
        gaps = x[:, None] - y
        pulls = np.where(gaps > 0, gaps, y) * (gaps**2).sum(2, keepdims=True)
        pulls[1:, 0] += x[1:]
        totals = [pulls.sum(axis) + 1 for axis in (0, 1, (0, 2), None)]
        return gaps, *totals, pulls.reshape(-1, dimensions) @ y.T, pulls[::2].argmax(1)

    check(f, x, y, threads=threads)


def test_numpy_gets_such_an_array_in_its_own_layout():
    x = np.arange(120.0).reshape(40, 3)

    def f(x):
        return np.sort(x[:, None] - x), np.cumsum(x[:, None] * x, 2).ravel("K")

    compiled = tg.jit(f, backend="native")
    np.testing.assert_equal((compiled(x), compiled(-x))[1], f(-x))


@given(st.data(), FLOATS, THREADS)
def test_a_large_matrix_and_a_vector(data, dtype, threads):
    x, v, w = (data.draw(arrays(shape, dtype)) for shape in [(6001, 50), (50,), (6001,)])
    check(lambda x, v, w: (x @ v + w, w @ x, (x @ v) @ x), x, v, w, threads=threads)


@MORE
@given(st.data(), st.lists(st.text("abcd", max_size=3), min_size=2, max_size=3), FLOATS)
def test_einsum_of_plain_arrays(data, terms, dtype):
    letters = sorted(set("".join(terms)))
    lengths = {x: data.draw(st.sampled_from([1, 3, 17])) for x in letters}
    result = data.draw(st.permutations(letters))[: data.draw(st.integers(0, len(letters)))]
    operands = [np.asarray(data.draw(arrays([lengths[x] for x in term], dtype))) for term in terms]
    check(lambda *xs: [np.einsum(f"{','.join(terms)}->{''.join(result)}", *xs)], *operands)


def test_a_long_product_with_a_vector_keeps_its_digits_in_float32():
    x, v = np.full((4, 2_000_000), 0.1, np.float32), np.full(2_000_000, 1.1, np.float32)
    found = tg.jit(lambda x, v: x @ v, backend="native")(x, v)
    np.testing.assert_allclose(found, 220_000, 2e-4)  # One running total is off by 1e-3.


def test_large_products_go_to_blas(monkeypatch):
    monkeypatch.setattr(products, "LARGE_PRODUCT", products.SMALL_PRODUCT)
    x = np.random.default_rng(0).integers(-3, 4, (2, 90, 91)).astype(float)
    check(lambda x: (x @ x.mT, x[0].T @ x[1, :, :4]), x, threads=2)


@MORE
@given(st.data(), st.lists(LENGTHS, min_size=2, max_size=3), THREADS)
def test_transposes(data, shape, threads):
    x = data.draw(arrays(shape, data.draw(FLOATS | st.sampled_from([bool, np.int16]))))
    check(lambda x: (x.copy("C"), x.copy("F"), x[::-1].T.copy()), x, threads=threads)


@given(st.data(), LENGTHS, LENGTHS, THREADS)
def test_gathers_and_scatters(data, count, width, threads):
    x = data.draw(arrays((7, width), data.draw(FLOATS)))
    rows = data.draw(arrays((count * 9,), np.int64))

    def f(x, rows):
        totals = np.zeros_like(x)
        np.add.at(totals, rows, x[rows] * 2)
        return x[rows] + 1, (x[rows, 0] * 3 + 1) * (rows + 2) - rows, totals

    check(f, x, rows, threads=threads)


@pytest.mark.slow
@pytest.mark.parametrize("processor", ["haswell", "x86-64"])
def test_processors_with_narrower_vectors(processor):
    from llvmlite import binding

    if not binding.get_host_cpu_features().get("avx2"):
        pytest.skip("this processor cannot run their code")
    program = f"""
import pytest
from llvmlite import binding
binding.get_host_cpu_name = lambda: {processor!r}
binding.get_host_cpu_features = lambda: binding.targets.FeatureMap(fma={processor == "haswell"})
raise SystemExit(pytest.main(["-q", "-x", "-p", "no:cacheprovider", {__file__!r}]))
"""
    subprocess.run([sys.executable, "-c", program], check=True)
