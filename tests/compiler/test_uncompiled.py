"""What a straight line cannot express is right all the same, and a warning says why it is slow."""

import collections
import dataclasses
import json
import math
import pickle
import sys
import warnings
from fractions import Fraction

import numpy as np
import pytest
import scipy.special

import tinygrad_mlp as tg
from tests.compiler.twins import Twins, assert_close, batch
from tinygrad_mlp import Tensor, nn, optim
from tinygrad_mlp.compiler.tracing import recorder
from tinygrad_mlp.nn import functional as F


def test_a_branch_is_right_on_both_sides(jit):
    compiled = jit(tg.value_and_grad(lambda x: x**2 if x > 1 else -x))
    results = [compiled(np.array(x)) for x in (3.0, 0.5, 2.0, -1.0)]
    assert results == [(9, 6), (-0.5, -1), (4, 4), (1, -1)]


def test_a_branch_after_a_draw_and_an_update_repeats_neither(jit):
    def run(wrap):
        tg.manual_seed(3)
        w = Tensor(np.zeros(600))

        def step():
            noise = tg.randn(600)
            w[...] += noise
            return w.sum() if noise[0] > 0 else -w.sum()

        step = wrap(step)
        return [step() for _ in range(12)]

    assert_close(run(jit), run(lambda f: f))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x[x > 0].mean() * len(x[x > 0]),
        lambda x: np.unique(np.round(x)),
        lambda x: sum(x[i] for i in range(int(np.sum(x > 0)))),
        lambda x: x[: np.argmax(x) + 1],
    ],
)
def test_shapes_that_depend_on_values(jit, f):
    compiled = jit(f)
    for x in ([1.0, -1, 2], [3.0, 1, 1], [-1.0, 4, -2], [5.0, -1, 6]):
        assert_close(compiled(np.array(x)), f(np.array(x)))


def test_a_discarded_nan_stays_out_of_the_gradient(jit):
    f = tg.grad(lambda x: np.sum(np.where(x > 0, np.sqrt(x), 0)))
    compiled = jit(f)
    for x in ([1.0, 4, 9], [-1.0, 0, 4], [4.0, -3, -2], [np.nan, 1, 1]):
        with np.errstate(invalid="ignore"):
            assert_close(compiled(np.array(x)), f(np.array(x)))


@pytest.mark.parametrize("label", [-1, 3, 2**40, -(2**63)])
def test_labels_are_checked_before_any_update(jit, label):
    model = nn.Sequential(nn.Linear(2, 600), nn.BatchNorm1d(600), nn.Linear(600, 3))
    twins = Twins(jit, model, lambda p: optim.SGD(p, 0.01, 0.9), F.cross_entropy)
    x, y = batch()[0], np.array([0, 1, 2, 0, 1])
    twins.step(x, y, times=2)
    for training in (twins.eager, twins.compiled):
        with pytest.raises((ValueError, IndexError), match=str(label)):
            training.step(x, np.array([0, 1, label, 0, 1]))
    assert_close(twins.compiled.state(), twins.eager.state())
    twins.step(x, y)


def test_a_bad_learning_rate_is_refused_before_any_update(jit):
    twins = Twins(jit)
    twins.step(*batch(), times=2)
    twins.compiled.optimizer.param_groups[0]["lr"] = -1.0
    with pytest.raises(ValueError, match="lr must be"):
        twins.compiled.step(*batch())
    assert_close(twins.compiled.model.state_dict(), twins.eager.model.state_dict())


def test_no_index_reaches_outside_its_array(jit):
    def read_and_write(x, rows, columns):
        y = x * 1
        y[rows, columns] = 0
        np.add.at(y, rows, 1)
        return x[rows], y

    compiled, x = jit(read_and_write), np.arange(12.0).reshape(3, 4)
    for rows, columns in ([[0, 2], [1, 3]], [[-3, -1], [-4, 0]]):
        index = np.array(rows), np.array(columns)
        assert_close(compiled(x, *index), read_and_write(x, *index))
    for bad in (4, -5, 2**61, 2**63 - 1, -(2**63)):
        for index in ([[0, bad], [0, 0]], [[0, 0], [bad, 0]]):
            with pytest.raises(IndexError):
                compiled(x, *map(np.array, index))


@pytest.mark.parametrize(
    ("cause", "f"),
    [
        ("float", lambda x: math.sqrt(x.sum())),
        ("prints", lambda x: str(x)),
        ("formats", lambda x: f"{x.sum():.2f}"),
        ("plain array", lambda x: np.asarray(x)),
        ("plain array", lambda x: np.arange(5)[x.argmax(keepdims=True)]),
        ("tolist", lambda x: x.tolist()),
        ("pickle", lambda x: pickle.loads(pickle.dumps(x))),
        ("into a plain array", lambda x: np.add(x, 1, out=np.zeros(2))),
        ("into its argument x", lambda x: np.add(x, 1, out=x)),
        ("seeds", lambda x: tg.manual_seed(1) or tg.rand(1)),
        ("a method", lambda x: np.apply_along_axis(Tensor(1.0).add, 0, x).shape),
        ("a Fraction", lambda x: float(x.sum().item() * Fraction(1, 3))),
        ("json.dumps", lambda x: json.dumps(x.sum().item())),
        ("errstate", lambda x: bool(scipy.special.errstate(all="raise"))),
        ("simplefilter", lambda x: x.size or warnings.simplefilter("error")),
        ("`type`", lambda x: type(x) is np.ndarray),
        ("`memoryview`", lambda x: memoryview(x).nbytes),
    ],
)
def test_a_call_that_cannot_be_recorded_is_an_eager_one(jit, cause, f):
    def run(wrap):
        w, x = Tensor(np.zeros(2)), np.ones(2)

        @wrap
        def step(x):
            w[...] += 1
            result = f(x)
            w[...] *= 2
            return result

        return [step(x) for _ in range(3)], w, x

    with pytest.warns(tg.UsageWarning, match=f"uncompiled, because it.*({cause})") as caught:
        assert_close(run(jit), run(lambda f: f))
    assert len(caught) == 1


def test_the_warning_has_the_line_and_source_has_the_reason():
    compiled = tg.jit(f := lambda x: math.sqrt(x))
    with pytest.warns(tg.UsageWarning, match=f"line {f.__code__.co_firstlineno}"):
        assert compiled(np.array(4.0)) == 2
    with pytest.raises(tg.JitError, match="no program, because it takes float"):
        _ = compiled.source


@dataclasses.dataclass
class Box:
    item: object


def test_what_it_keeps_is_real_and_kept_once():
    log, table, box, w = [], {}, Box(None), Tensor([1.0, 2.0], requires_grad=True)

    @tg.jit
    def f(x):
        y = (w * x).sum()
        log.append((y.item(), [x * 2], Box(y), collections.deque([x.sum()])))
        table[x.argmax().item()] = y.detach()
        box.item = lambda: x
        return y

    with pytest.warns(tg.UsageWarning, match="uncompiled"):
        results = [f(np.array([1.0, n])) for n in (2, 3)]
    assert len(log) == 2 and json.dumps([[*table], log[0][0]]) == "[[1], 5.0]"
    arrays = [log[0][1][0], log[0][2].item.data, table[1].data, box.item(), w.data]
    assert {*map(type, arrays)} == {np.ndarray} and type(log[0][3][0]) is np.float64
    results[0].backward()
    assert type(w.grad) is np.ndarray and w.grad.tolist() == [1, 2]


def test_a_trace_has_a_limit(monkeypatch):
    def f(x, steps):
        for _ in range(steps):
            x = x + 1
        return x

    monkeypatch.setattr(recorder, "MOST_STATEMENTS", 50)
    compiled = tg.jit(f)
    assert compiled(np.zeros(()), 50) == 50
    with pytest.warns(tg.UsageWarning, match="over 50 NumPy calls"):
        assert compiled(np.zeros(()), 51) == 51


def test_a_float_that_has_to_be_real_is_a_setting(traces):
    compiled = tg.jit(lambda x, k: x * math.exp(k))
    assert [compiled(np.ones(()), k) for k in (0.0, 1.0) * 3] == [1, math.e] * 3
    assert len(traces) == 3


def test_a_result_never_gives_a_silent_zero_gradient(jit):
    model = nn.Linear(2, 1)
    y = jit(model)(batch()[0])
    with pytest.raises(RuntimeError, match="inside the compiled function"):
        (y.sum() + model.weight.sum()).backward()
    with pytest.raises(RuntimeError, match="inside the compiled function"):
        tg.gradients(y.sum(), [model.weight])


def test_inside_a_transform_another_jit_or_detect_anomaly(jit):
    cube = jit(lambda x: x**3)
    assert cube(np.array(2.0)) == 8
    assert tg.grad(cube)(2.0) == 12
    assert jit(lambda x: cube(x) + 1)(np.array(3.0)) == 28
    with pytest.raises(tg.AnomalyError, match="log made a NaN"), tg.detect_anomaly():
        jit(np.log)(Tensor(-1.0))


def test_a_recorded_argument_passes_its_gradient_on(jit):
    w = Tensor([1.0, 2.0], requires_grad=True)
    f = jit(lambda h: (h * h).sum().backward())
    f(3 * w)
    np.testing.assert_array_equal(w.grad, [18, 36])
    h = 3 * w
    with pytest.warns(tg.UsageWarning, match="graph from before the call"):
        jit(lambda: h.sum().backward())()
    np.testing.assert_array_equal(w.grad, [21, 39])


def test_custom_primitives_are_traced_through_or_called_as_they_are(jit):
    hypot = tg.primitive(
        np.hypot, lambda g, out, a, b: g * a / out, lambda g, out, a, b: g * b / out
    )
    slope = np.vectorize(lambda v: 2 / math.sqrt(math.pi) * math.exp(-v * v))
    erf = tg.primitive(np.vectorize(math.erf), lambda g, out, x: g * slope(x), name="erf")
    lgamma = tg.primitive(scipy.special.gammaln, lambda g, out, x: g * scipy.special.digamma(x))
    f = tg.value_and_grad(lambda x: np.sum(lgamma(hypot(erf(x), 2 * x))))
    compiled = jit(f)
    for seed in range(3):
        x = batch(seed=seed)[0]
        assert_close(compiled(x), f(x))
    assert "np.hypot" in compiled.source


def test_bad_arguments_to_jit(monkeypatch):
    with pytest.raises(ValueError, match='"numpy" or "native"'):
        tg.jit(abs, backend="cuda")
    with pytest.raises(TypeError, match="takes a function"):
        tg.jit(3)
    with pytest.raises(RuntimeError, match="Call the function first"):
        _ = tg.jit(abs).source
    monkeypatch.setitem(sys.modules, "llvmlite", None)
    with pytest.raises(ImportError, match=r'pip install ".\[native\]"'):
        tg.jit(abs, backend="native")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_catching_a_floating_point_warning(jit):
    @jit
    def safe_log(x):
        try:
            return np.log(x)
        except RuntimeWarning:
            return x * 0

    with pytest.warns(tg.UsageWarning, match="RuntimeWarning"):
        assert safe_log(np.array(1.0)) == 0
    assert safe_log(np.array(0.0)) == 0
