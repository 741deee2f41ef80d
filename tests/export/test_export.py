"""Custom code, the file's interface, and what is refused."""

import builtins
import math
import operator
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_mlp as tg
from tests.export.programs import NAMES, is_exported, put
from tests.export.running import Function, assert_exports, assert_matches, floats, run, session
from tests.ops.table import OPS
from tinygrad_mlp import nn, testing

mish = tg.primitive(lambda x: x * np.tanh(np.log1p(np.exp(x))), lambda grad, out, x: grad)


def written(x):
    y = x.clone()
    y[:, 1::2] = -1
    y[:, 0, 1:] += x[:, 1, :-1]
    y[y > 1] = 1
    y[0] = 7
    return y


def scattered(x):
    total = tg.zeros(len(x), 2, 4, dtype=x.dtype)
    np.add.at(total, (slice(None), [0, 1, 0]), x)
    return total


CODE = {
    "a custom op": mish,
    "SciPy": lambda x: scipy.special.erf(x) * scipy.special.expit(x),
    "a class token": lambda x: np.concatenate([np.ones((len(x), 1, 4), np.float32), x], axis=1),
    "row numbers": lambda x: x[np.arange(len(x)), x[:, :, 0].argmax(1)],
    "gather and topk": lambda x: x.gather(2, x.topk(2, dim=2).indices),
    "statistics of the batch": lambda x: (x - x.mean(0)) / (x.std(0) + 1) + len(x),
    "pairs of rows": lambda x: (x[:, None] - x[None]).reshape(-1, 12).sum(-1),
    "time first": lambda x: x.transpose(1, 0, 2).reshape(-1, 4)[: len(x)],
    "a scan": lambda x: tg.scan(lambda h, row: (np.sin(h + row), h), x[:, 0], x.swapaxes(0, 1))[0],
    "rk4": lambda x: tg.odeint(lambda y, t: np.cos(y), x, [0, 0.5, 1], method="rk4")[-1],
    "writes": written,
    "scatter": scattered,
    "rearranging": lambda x: np.tile(np.roll(np.repeat(x, 2, 1), 1, 2), 2)[::-1],
    "products": lambda x: np.einsum("bij,bkj", x, x).sum() + np.tensordot(x, np.ones(4), 1),
    "masks": lambda x: (np.triu(x) > 0) & ~np.isnan(x),
    "numbers from the batch size": lambda x: x / len(x) ** 0.5 + len(x) // 16 - x.size % 5,
    "arrays from the batch size": lambda x: x * np.sqrt(np.arange(len(x)))[:, None, None],
    "a choice by the batch size": lambda x: np.where(x.shape[0] == 33, x, -x),
    "a branch that every size takes": lambda x: x / max(len(x), 1) if len(x) else -x,
    "two batches in one": lambda x: np.subtract(*np.split(np.concatenate([x, x * x]), 2)),
    "a table sliced to the batch": lambda x: x + tg.arange(300.0)[: len(x), None, None],
    "a row for each row": lambda x: x * x[:1].tile(len(x), 1, 1),
    "a write to a part of the batch": lambda x: put(x, np.s_[len(x) // 2 :], 1),
    "vmap": tg.vmap(lambda row: row * row.sum(0)),
    "a branch on a setting": lambda x: x if x.ndim == 3 else -x,
}


@pytest.mark.parametrize("name", CODE)
def test_custom_code(name, tmp_path):
    assert_exports(Function(CODE[name]), floats((3, 4)), tmp_path)


IN_AN_OP = """
    np.var(x, 0); np.std(x, 1, ddof=1); np.linalg.norm(x, 1, 2); np.trace(x, 1, 1, 2); np.sort(x, 0)
    np.dot(x, x.mT); np.vdot(x, x); np.outer(x, x[0]); np.tensordot(x, x, (0, 0)); np.clip(x, 0, 1)
    np.take(x, [2, 0], 1); np.take_along_axis(x, np.argsort(x), 2); np.linspace(x, 1, 3)
    np.diff(x, 2); np.flip(x, (0, 2)); np.flipud(x); np.fliplr(x); np.hstack([x, x])
    np.vstack([x, x]); np.column_stack([x[:, 0, 0], x[:, 1]]); np.hsplit(x, 3)[1]
    np.vsplit(x[0], 3)[1]; np.dsplit(x, 2)[1]; through(x, np.fliplr)
    through(x, lambda v: np.dsplit(v, 2)[1])
"""


@pytest.mark.parametrize("code", IN_AN_OP.strip().replace("\n    ", "; ").split("; "))
def test_functions_that_export_takes_from_tensor(code, tmp_path):
    op = tg.primitive(eval(f"lambda x: {code}", NAMES), None)
    assert_exports(Function(op), floats((3, 4)), tmp_path, sizes=(1, 7))


def exports_or_is_refused(function, arrays, folder):
    model = Function(lambda *rows: function(*[each[0] for each in rows]))
    rows = [np.array(array)[None] for array in arrays]
    try:
        with np.errstate(all="ignore"):
            path = tg.export_onnx(folder.mktemp("onnx") / "model.onnx", model, *rows)
    except tg.ExportError:
        return False
    assert_matches(session(path), model, *rows)
    return True


@pytest.mark.slow
@pytest.mark.parametrize("name", OPS)
@settings(max_examples=max(settings().max_examples // 3, 5))
@given(data=st.data())
def test_every_op_is_right_or_refused(name, data, tmp_path_factory):
    call = data.draw(OPS[name])
    if call.arrays and all(array.size for array in call.arrays):
        exports_or_is_refused(call, call.arrays, tmp_path_factory)


@given(index=testing.indices((2, 3, 4)))
def test_any_index_reads_and_writes_as_in_numpy(index, tmp_path_factory):
    def f(x):
        y = x.clone()
        y[index] = 5
        return x[index], y

    assert exports_or_is_refused(f, [np.arange(24.0).reshape(2, 3, 4)], tmp_path_factory)


CORNERS = {
    "a transposed matrix times a vector": (
        lambda x: np.swapaxes(x, 1, 2) @ np.float32([1, 2, 3, 4]),
        np.arange(24, dtype=np.float32).reshape(2, 4, 3),
    ),
    "a vector times a transposed matrix": (lambda x: x[0] @ x.T, np.arange(6.0).reshape(2, 3)),
    "moved axes times a vector": (
        lambda x: np.transpose(x, (1, 0, 2)) @ np.float32([1, 2]),
        np.arange(12, dtype=np.float32).reshape(2, 3, 2),
    ),
    "float division": (lambda x: (x // 0.1, x % 0.1, x % -7), np.array([[1, 0.5, 2, 1.7e19]])),
    "integer division": (lambda x: (x // x[:, ::-1], x % 0), np.array([[-(2**63), 0, 7, -1]])),
    "a reversed slice of nothing": (lambda x: x[-2::-1].sum(0), np.ones((1, 3))),
    "negative positions": (lambda x: x[np.arange(-1, len(x))], np.arange(3.0)),
    "reductions of nothing": (lambda x: (x[1:].prod(0), x[1:].T @ x[1:]), np.ones((1, 3))),
    "extremes of no rows": (
        lambda x: (x[1:].argmax(1), x[1:].max(1), np.sort(x[1:], 0), x[:, 1:].argmin(0)),
        np.ones((1, 1, 3)),
    ),
    "large integers": (
        lambda x: (x**5, x.sum(1), x.argmax(1), x.max(1), np.maximum(x, 2**31)),
        np.array([[2001, 2**60, 2**60 + 1]]),
    ),
    "uint64": (lambda x: (x > 5, x.max(1), np.sort(x)), np.uint64([[2**63 + 1, 3]])),
    "narrow integers": (lambda x: (x < 256, x * x, x.sum()), np.uint8([[1, 2, 255]])),
    "NaN": (
        lambda x: (x.max(1), x.argmin(1), np.sort(x), np.maximum(x, 0)),
        np.array([[1, np.nan, np.inf, -1]]),
    ),
    "hypot": (lambda x: np.hypot(x, 1), np.float32([[1e20]])),
}


@pytest.mark.parametrize("name", CORNERS)
def test_where_the_runtime_differs_from_numpy(name, tmp_path):
    model, x = Function(CORNERS[name][0]), CORNERS[name][1]
    assert_matches(session(tg.export_onnx(tmp_path / "model.onnx", model, x)), model, x)


@pytest.mark.parametrize(
    "seeds", [range(40), pytest.param(range(40, 1500), marks=pytest.mark.slow)], ids=str
)
def test_random_programs_are_right_or_refused(seeds, tmp_path):
    assert sum(is_exported(seed, tmp_path) for seed in seeds) >= 0.9 * len(seeds)


class Pair(nn.Module):
    def __init__(self):
        self.layer, self.norm, self.drop = nn.Linear(4, 2), nn.BatchNorm1d(2), nn.Dropout()

    def forward(self, queries, extras, sign):
        scores = self.drop(self.norm(self.layer(queries))) @ extras["keys"].T
        return {"scores": sign * scores, "best": scores.argmax(1)}


def test_names_dtypes_and_two_free_sizes(tmp_path):
    model, (queries,), (keys,) = Pair(), floats((4,))(3), floats((2,))(5)
    state = model.state_dict()
    tg.manual_seed(1)
    path = tg.export_onnx(tmp_path / "new" / "pair.onnx", model, queries, {"keys": keys}, -1)
    next_number = tg.rand(1).item()
    tg.manual_seed(1)
    assert next_number == tg.rand(1).item() and model.training and model.drop.training
    np.testing.assert_equal(model.state_dict(), state)
    assert model.layer.weight.dtype == np.float64
    opened = session(path)
    assert [(x.name, x.shape, x.type) for x in (*opened.get_inputs(), *opened.get_outputs())] == [
        ("queries", ["batch", 4], "tensor(float)"),
        ("keys", ["batch_2", 2], "tensor(float)"),
        ("scores", ["batch", "batch_2"], "tensor(float)"),
        ("best", ["batch"], "tensor(int64)"),
    ]
    assert "layer.weight" in [each.name for each in onnx.load(path).graph.initializer]
    (queries,), (keys,) = floats((4,))(9), floats((2,))(1)
    expected = model.eval()(queries, {"keys": keys}, -1)["scores"].numpy()
    np.testing.assert_allclose(run(opened, queries, keys)[0], expected, atol=1e-5)


def forgiving(x):
    try:
        return x * float(len(x))
    except Exception:
        return x


def looping(x):
    return np.stack([row * 2 for row in x])


@pytest.mark.parametrize(
    ("function", "cause", "line"),
    [
        (lambda x: x if x.sum() > 0 else -x, "a branch on a computed value", "x.sum() > 0"),
        (lambda x: x[x > 0], "computed mask", "x[x > 0]"),
        (lambda x: x + tg.randn(*x.shape), "a random draw", "tg.randn"),
        (lambda x: np.linalg.inv(x[:, :, :3]), "inv", "np.linalg.inv"),
        (lambda x: scipy.special.gamma(x), "the ufunc gamma", "special.gamma"),
        (lambda x: x[:, 0, :1].squeeze(), "squeeze", "squeeze()"),
        (lambda x: x.squeeze(), "batch of one row", "x.squeeze()"),
        (lambda x: np.squeeze(x[:, 0, 0]), "batch of one row", "np.squeeze"),
        (lambda x: np.cov(x[:, 0]), "batch of one row", "np.cov"),
        (lambda x: x.squeeze(dim=0), "on the batch size", "dim=0"),
        (lambda x: np.nan_to_num(x.numpy() / 0, copy=False), "these arguments", "nan_to_num"),
        (tg.primitive(lambda x: np.clip(y := 2 * x, 0, 1, out=y), None), "these arguments", "clip"),
        (tg.primitive(lambda x: np.std(x, where=x > 0), None), "these arguments", "np.std"),
        (lambda x: tg.fixed_point(np.cos, x), "number of steps", "tg.fixed_point"),
        (lambda x: tg.odeint(lambda y, t: -y, x, [0, 1]), "number of steps", "tg.odeint"),
        (lambda x: tg.scan(lambda c, row: (c, row), 0, x), "batch size as a plain", "tg.scan"),
        (looping, "batch size as a plain number", "row * 2"),
        (forgiving, "batch size as a plain number", "float(len(x))"),
    ],
)
def test_what_cannot_be_exported_names_the_line_and_leaves_no_file(function, cause, line, tmp_path):
    with pytest.raises(tg.ExportError, match=cause) as error:
        tg.export_onnx(tmp_path / "model.onnx", Function(function), *floats((3, 4))(3))
    assert line in str(error.value) and __file__ in str(error.value)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * 2 if len(x) == 1 else x,
        lambda x: x * 2 if len(x) > 5000 else x,
        lambda x: x - x.mean(0) if len(x) >= 16 else x,
        lambda x: np.concatenate([2 * x[at : at + 32] for at in range(0, len(x), 32)]),
        lambda x: x / min(len(x), 32),
        lambda x: x / max(len(x) - 1, 1),
        lambda x: x * (2 if len(x) == 9 else 1),
        lambda x: x * {9: 2}.get(x.shape[0], 1),
        lambda x: -x if x.shape == (777, 2) else x,
        lambda x: x * math.sqrt(x.size),
    ],
)
def test_a_branch_on_the_batch_size_is_refused_even_from_one_row_of_zeros(function, tmp_path):
    with pytest.raises(tg.ExportError, match=r"batch size|plain number") as error:
        tg.export_onnx(tmp_path / "model.onnx", Function(function), np.zeros((1, 2)))
    assert "lambda x" in str(error.value)


def test_python_and_numpy_are_left_as_they_were(tmp_path):
    before = builtins.len, np.zeros, np.prod
    with pytest.raises(tg.ExportError):
        tg.export_onnx(tmp_path / "model.onnx", Function(looping), np.ones((1, 2)))
    assert (builtins.len, np.zeros, np.prod) == before


def test_another_thread_gets_plain_results_during_an_export(tmp_path):
    index, found = operator.index, []

    def elsewhere():
        return len(tg.ones(3)), np.zeros(2).tolist(), np.prod([2, 3]), operator.index is index

    def f(x):
        with ThreadPoolExecutor(1) as pool:
            found.append(pool.submit(elsewhere).result())
        return x * len(x)

    tg.export_onnx(tmp_path / "model.onnx", Function(f), np.ones((1, 2)))
    assert found[0] == (3, [0, 0], 6, True)


class Remembering(nn.Module):
    def __init__(self):
        self.last = 0

    def forward(self, x):
        self.last = x + self.last
        return self.last


def test_state_and_other_sources_of_randomness_are_refused(tmp_path):
    rng, model = np.random.default_rng(0), Remembering()
    with pytest.raises(tg.ExportError, match="kept from an earlier call"):
        tg.export_onnx(tmp_path / "model.onnx", model, np.ones((1, 2)))
    assert model.last == 0
    for f in (lambda x: x + rng.random(2), lambda x: x * (np.random.rand() < 2)):  # noqa: NPY002
        with pytest.raises(tg.ExportError, match="differs from the next"):
            tg.export_onnx(tmp_path / "model.onnx", Function(f), np.ones((1, 2)))


def test_memory_does_not_grow_with_the_batch(tmp_path):
    tracemalloc.start()
    try:
        tg.export_onnx(tmp_path / "model.onnx", Function(lambda x: x @ x.T), np.ones((5000, 2)))
        assert tracemalloc.get_traced_memory()[1] < 20e6  # A tenth of that product.
    finally:
        tracemalloc.stop()


def test_a_model_beyond_the_formats_limit_is_refused(tmp_path, monkeypatch):
    model, path = nn.Linear(100, 100), tmp_path / "model.onnx"
    size = tg.export_onnx(path, model, np.ones((1, 100))).stat().st_size
    monkeypatch.setattr("tinygrad_mlp.export.graph.MOST_BYTES", size - 1)
    with pytest.raises(tg.ExportError, match="less than 2 GB"):
        tg.export_onnx(path, model, np.ones((1, 100)))
    assert path.stat().st_size == size


def test_equally_long_examples_share_a_size_only_if_the_model_needs_that(tmp_path):
    model = Function(lambda x, mask, items: x * mask - items.mean(0) + mask.mean(0))
    opened = session(tg.export_onnx(tmp_path / "model.onnx", model, *floats(*[(4,)] * 3)(1)))
    assert [x.shape[0] for x in opened.get_inputs()] == ["batch", "batch", "batch_2"]
    assert_matches(opened, model, *floats((4,), (4,))(2), *floats((4,))(7))
    with pytest.raises(
        Exception, match="inputs_differ_in_length"
    ):  # And not a mean over the wrong count.
        run(opened, *floats((4,))(2), *floats((4,), (4,))(1))


def test_a_diagonal_is_as_long_as_the_shorter_side(tmp_path):
    assert_exports(Function(lambda x: np.trace(x, 1)), floats((4,)), tmp_path)


def test_bad_arguments(tmp_path):
    with pytest.raises(TypeError, match="Module or an estimator"):
        tg.export_onnx(tmp_path / "model.onnx", np.sin, np.ones(3))
    with pytest.raises(TypeError, match="the path first, not a ReLU"):
        tg.export_onnx(nn.ReLU(), np.ones(3), tmp_path / "model.onnx")
    with pytest.raises(ValueError, match="needs an example"):
        tg.export_onnx(tmp_path / "model.onnx", nn.ReLU())


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[:, :1].squeeze(-1),
        lambda x: x.squeeze(dim=1),
        lambda x: x.sum(axis=0, keepdims=True).squeeze(),
        lambda x: np.atleast_2d(x[:, 0]),
        lambda x: np.atleast_2d(x.numpy()),
        lambda x: np.real_if_close(x.numpy()),
    ],
)
def test_axes_of_length_one_are_right_for_one_row(function, tmp_path):
    assert_exports(Function(function), floats((2,)), tmp_path)
