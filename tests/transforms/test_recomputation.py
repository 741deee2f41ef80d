"""`tg.recompute` changes what a graph keeps, and nothing else."""

import copy
import gc
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
from tests.core.support import gradient, leaf, peak_bytes
from tinygrad_mlp import nn, testing, viz
from tinygrad_mlp.transforms import recomputation

X = np.sin(np.arange(160.0)).reshape(20, 8)


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """A large call makes only the arrays that are needed again."""
    if request.param == "large":
        monkeypatch.setattr(recomputation, "_SMALL_CALL", 0)


class Net(nn.Module):
    def __init__(self, wrap):
        tg.manual_seed(0)
        self.blocks = [wrap(self.block()) for _ in range(2)]

    def block(self):
        return nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Tanh(), nn.Dropout(0.3))

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x


def unchanged(f):
    return f


def _rescale(model):
    with tg.no_grad():
        for parameter in model.parameters():
            parameter *= 2


def _step(model):
    for parameter in model.parameters():
        parameter.grad = np.ones(parameter.shape, parameter.dtype)
    tg.optim.SGD(model.parameters(), lr=1).step()


@pytest.mark.parametrize("between", [unchanged, nn.Module.eval, _rescale, _step])
def test_a_model_trains_as_without_it(between, any_size):
    def run(wrap):
        model = Net(wrap)
        loss = (wrap(model)(X) ** 2).sum()
        between(model)
        found = [g.data for g in tg.gradients(loss, model.parameters())]
        loss.backward()
        grads = [p.grad for p in model.parameters()]
        return [*found, *grads, *model.state_dict().values(), tg.rand(3).data]

    for found, expected in zip(run(tg.recompute), run(unchanged), strict=True):
        assert_array_equal(found, expected)


def _program(wrap):
    """Nested calls, with trees, updates in place, a gradient, and a result that slips out."""
    pair = tg.primitive(
        lambda x: (np.sin(x), x * x), lambda g, _, x: g[0] * np.cos(x) + g[1] * 2 * x
    )

    def f(x):
        w, aside = np.cos(x), []

        @wrap
        def inner(h, *, scale):
            h = np.tanh(h * w) + 1
            h[0] = h[1] * scale
            h *= np.where(h > 1, h, 2)
            aside.append(np.exp(h / 9))
            return pair(h)

        @wrap
        def outer(tree):
            a, b = inner(np.sin(tree["x"][0]), scale=2)
            slope = tg.grad(lambda h: inner(h, scale=b.mean())[0].sum())(a * b / 9)
            return {"y": [a * slope, inner(a + b / 9, scale=1)[0]], "same": tree["x"][0], "n": 3}

        out = outer({"x": [x]})
        return (out["y"][0] * out["y"][1] + out["same"] * out["n"] + aside[0]).sum()

    return f


def test_nested_calls_to_second_order(any_size):
    f, plain = _program(tg.recompute), _program(unchanged)
    assert_array_equal(gradient(f, X), gradient(plain, X))
    assert_array_equal(tg.hvp(f)(X, X), tg.hvp(plain)(X, X))
    assert_array_equal(tg.jvp(f)(X, X), tg.jvp(plain)(X, X))


def test_against_finite_differences(any_size):
    f = tg.recompute(lambda x: np.sin(tg.recompute(lambda h: np.tanh(h) * h)(x * x)))
    testing.gradcheck(f, st.floats(0.5, 2).map(lambda n: n * X[:9]), order=2, examples=2)


def _chain(h, steps=8):
    for _ in range(steps):
        h = nn.functional.dropout(np.sin(h), 0.1)
    return h


def test_only_inputs_stay_and_backward_frees_them():
    x, block = leaf(np.ones(100_000)), tg.recompute(_chain)
    gc.disable()
    tracemalloc.start()
    try:
        loss = block(block(block(x))).sum()
        tg.gradients(loss, x)
        before = tracemalloc.get_traced_memory()[0]
        loss.backward()
        after = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert before < 4 * x.data.nbytes and after < 1.2 * x.data.nbytes
    with pytest.raises(RuntimeError, match="released"):
        loss.backward()


def test_nesting_lowers_the_peak():
    def four_times(f):
        return lambda h: f(f(f(f(h))))

    x, f, nested = np.ones(100_000), np.sin, np.sin
    for _ in range(3):
        f, nested = four_times(f), tg.recompute(four_times(nested))
    assert peak_bytes(lambda: gradient(nested, x)) < 0.4 * peak_bytes(lambda: gradient(f, x))


def test_outputs_go_backward_one_at_a_time(any_size):
    x = leaf(X)
    a, b = tg.recompute(lambda h: (np.sin(2 * h), np.exp(3 * h)))(x)
    a.sum().backward()
    b.sum().backward()
    assert_allclose(x.grad, 2 * np.cos(2 * X) + 3 * np.exp(3 * X))


def test_a_plain_input_may_change_afterwards(any_size):
    w, data = leaf(X), X.copy()
    y = tg.recompute(lambda data: np.sin(w * data))(data)
    data[:] = 0
    y.sum().backward()
    assert_allclose(w.grad, X * np.cos(X * X))


def test_zero_times_infinity(any_size):
    f = tg.recompute(lambda x: np.where(x > 0, np.sqrt(2 * x), 0))
    assert_array_equal(gradient(f, X), gradient(f.function, X))


def test_an_op_that_gives_another_result_is_an_error():
    rng = np.random.default_rng(0)
    noisy = tg.primitive(lambda x: x + rng.random(x.shape), lambda g, out, x: g, name="noisy")
    with pytest.raises(RuntimeError, match="noisy gave another result"):
        gradient(tg.recompute(lambda x: np.sin(noisy(x))), X)


def test_methods_copies_and_pickles():
    class Layer(nn.Linear):
        @tg.recompute
        def forward(self, input):
            return np.sin(super().forward(input))

    testing.gradcheck(Layer(8, 4), X[:2])
    model = Net(tg.recompute).eval()
    assert model.state_dict().keys() == Net(unchanged).state_dict().keys()
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        twin(X).sum().backward()
        assert all(p.grad is not None for p in twin.parameters())
    assert all(p.grad is None for p in model.parameters())
    with pytest.raises(TypeError, match=r"tg.recompute\(f\)\(x\)"):
        tg.recompute(X)


def test_drawings_are_the_same():
    def f(x):
        return np.sin(2 * x + 1).sum()

    assert viz.draw(tg.recompute(f)(leaf(X))).source == viz.draw(f(leaf(X))).source


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_compiled(backend):
    def train(wrap, compile):
        model = Net(wrap).double()
        optimizer = tg.optim.SGD(model.parameters(), lr=0.1)

        def step(x):
            optimizer.zero_grad()
            (wrap(model)(x) ** 2).mean().backward()
            optimizer.step()

        step = compile(step)
        for number in range(4):
            model.train(number != 2)
            step(X + number)
        return model.state_dict()

    found = train(tg.recompute, lambda f: tg.jit(f, backend=backend))
    for key, expected in train(unchanged, unchanged).items():
        assert_allclose(found[key], expected, 1e-9, 1e-12)
