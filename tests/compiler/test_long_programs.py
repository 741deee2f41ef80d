"""After tracing, time and memory grow in proportion to the length of a program."""

import cProfile
import pstats
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
from tinygrad_mlp import nn, optim
from tinygrad_mlp.compiler import cache
from tinygrad_mlp.compiler.native import blueprint, compile_native
from tinygrad_mlp.compiler.numpy_backend.source import compile_numpy
from tinygrad_mlp.compiler.program import Value, constant
from tinygrad_mlp.compiler.simplify import simplify


def unrolled_gradient(length):
    def f(y):
        for _ in range(length):
            y = y + 0.01 * np.sin(y) * y[::-1]
        return y.sum()

    return tg.grad(f), np.ones(3)


def stacked_rows(length):
    return tg.grad(lambda rows: (np.stack(rows) ** 2).sum()), [np.ones(4) for _ in range(length)]


def many_layers(length):
    model = nn.Sequential(*[nn.Linear(2, 2) for _ in range(length // 4)])
    optimizer = optim.Adam(model.parameters())

    def step(x):
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()

    return step, np.ones((3, 2), np.float32)


def assigned_rows(length):
    def f(x):
        out = np.zeros_like(x)
        for row in range(length):
            out[row] = 2 * x[row]
        return out

    return f, np.ones((length, 4))


def many_checks(length):
    def f(x):
        for _ in range(length):
            x = x * 1.01 if x.sum() > 0 else -x
        return x

    return f, np.ones(3)


def many_calls_left_to_numpy(length):
    return lambda rows: [np.cumsum(2 * row) for row in rows], [np.ones(3) for _ in range(length)]


def many_live_buffers(length):
    function, _ = unrolled_gradient(length)
    return function, np.ones(300)


def calls_to_compile(function, argument, back_end, monkeypatch):
    """How many function calls it takes, with the machine code compiled beforehand."""
    programs = []
    monkeypatch.setattr(cache, "simplify", lambda x: programs.append(simplify(x)) or programs[-1])
    tg.jit(function)(argument)
    kept = back_end(programs[-1])
    blueprint._shared.cache_clear()
    monkeypatch.setattr(Value, "__eq__", lambda a, b: a is b)  # So that searches of lists count.
    with cProfile.Profile() as profile:
        assert back_end(simplify(programs[-1])).numpy_ops == kept.numpy_ops
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("back_end", [compile_numpy, compile_native])
@pytest.mark.parametrize(
    "shape",
    [
        unrolled_gradient,
        stacked_rows,
        many_layers,
        assigned_rows,
        many_checks,
        many_calls_left_to_numpy,
        many_live_buffers,
    ],
)
@pytest.mark.slow
def test_the_work_to_compile_is_in_proportion_to_the_length(shape, back_end, monkeypatch):
    short, long = (calls_to_compile(*shape(length), back_end, monkeypatch) for length in (96, 384))
    assert long < 4.3 * short


def selecting(u):
    for _ in range(40):
        u = np.where(u > 0.5, 0.9 * u, u + 0.1)
    return u.sum()


def through_views(u):
    for _ in range(40):
        u = np.cumsum(u.reshape(100, -1).T, axis=0)[::-1].reshape(-1) / 200
    return u.sum()


def opaque(u):
    for _ in range(40):
        u = np.sort(-u)
    return u.sum()


def shrinking(u):
    for _ in range(40):
        u = u[1:] - 0.5 * u[:-1]
    return u.sum()


def rolling(u):
    for _ in range(40):
        u = u + 0.01 * np.roll(u, 1) - 0.01 * u
    return (u * u).sum()


@pytest.mark.parametrize("f", [selecting, through_views, opaque, shrinking, tg.grad(rolling)])
def test_a_program_holds_little_more_than_what_is_live(jit, f):
    u, compiled = np.linspace(0, 1, 100_000), jit(f)
    arrays = tracemalloc.DomainFilter(True, np.lib.tracemalloc_domain)
    tracemalloc.start()
    try:
        compiled(u)
        kept = sum(x.size for x in tracemalloc.take_snapshot().filter_traces([arrays]).traces)
        tracemalloc.reset_peak()
        before, result = tracemalloc.get_traced_memory()[0], compiled(u)
        passing = tracemalloc.get_traced_memory()[1] - before
    finally:
        tracemalloc.stop()
    assert kept + passing < 16 * u.nbytes
    assert_allclose(result, f(u), rtol=1e-12)


def test_a_fill_is_skipped_only_if_all_of_it_is_overwritten(jit):
    def f(x, rows):
        out = np.full_like(x, 7.0)
        for row in rows:
            out[row] = x[row]
        return out

    x = np.arange(12.0).reshape(3, 4)
    for rows, is_filled in [((2, 0, 1), False), ((0, 1, 1), True)]:
        compiled = jit(lambda x, rows=rows: f(x, rows))
        assert_array_equal(compiled(x), f(x, rows))
        assert ("7.0" in compiled.source) == is_filled


def test_a_constant_has_a_fill_only_if_all_its_bits_agree():
    assert constant(np.full((3, 4), 2.5).T[::2]).fill == 2.5
    assert np.isnan(constant(np.full(3, np.nan)).fill)
    for data in ([0.0, -0.0, 0.0], [1, 1, 2], [True, False, True], []):
        assert constant(np.array(data)).fill is None


def peak_megabytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_a_trace_keeps_no_more_arrays_than_eager_code():
    def simulate(u):
        for _ in range(60):
            u = u + 0.01 * np.roll(u, 1) - 0.01 * u
        return u.sum()

    u = np.ones(125_000)  # 1 MB.
    assert peak_megabytes(lambda: tg.jit(tg.grad(simulate))(u)) < 25


def test_the_guards_of_a_deep_model_grow_with_its_depth():
    def entry_bytes(depth):
        model = tg.nn.Sequential(*[tg.nn.Linear(2, 2) for _ in range(depth)])
        adam = tg.optim.Adam(model.parameters())
        step = tg.jit(lambda x: (model(x).sum().backward(), adam.step(), adam.zero_grad()))
        step(np.ones((1, 2)))
        return len(step._variants[0].entry.__code__.co_code)

    assert entry_bytes(40) < 5 * entry_bytes(10)


def test_tracing_the_gradient_of_a_stack_takes_linear_work():
    def calls(rows):
        f = tg.jit(tg.grad(lambda u: np.stack([u := u * 0.5 for _ in range(rows)]).sum()))
        with cProfile.Profile() as profile:
            f(np.ones(8))
        return pstats.Stats(profile).total_calls

    calls(2)
    assert calls(200) < 4.2 * calls(50)
