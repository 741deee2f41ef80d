import dataclasses
import itertools
import sys
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
import scipy.integrate
import scipy.sparse
import scipy.special
from numpy.testing import assert_allclose

import tinygrad_mlp as tg
from tests.compiler.twins import assert_close
from tests.transforms.loops import looped
from tinygrad_mlp import Tensor, nn, testing
from tinygrad_mlp.core.conversion import value_of
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.ops.trees import map_leaves
from tinygrad_mlp.transforms.batching import graph, vmap
from tinygrad_mlp.viz.graph.from_model import graph_of_model


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def same(actual, expected):
    assert_close(*map_leaves(lambda x: np.asarray(value_of(x)), [actual, expected]), 1e-9)


@pytest.fixture
def never_loops(monkeypatch):
    monkeypatch.delattr(sys.modules[vmap.__module__], "_looped")
    monkeypatch.delattr(graph.Scope, "_one_by_one")


def test_axes_and_nestings():
    a, b, c = normal(2, 5), normal(5, 3), normal(2)

    def f(pair, unmapped, *, shift):
        return {"outer": np.outer(pair["a"] * unmapped[0], pair["b"]) + shift, "same": unmapped[0]}

    mapped = tg.vmap(f, ({"a": -1, "b": 0}, None), {"outer": 2, "same": None})
    result = mapped({"a": a, "b": b}, (c, "text"), shift=np.arange(5))
    expected = np.einsum("in,i,nj->ijn", a, c, b) + np.arange(5)
    assert_close(result, {"outer": expected, "same": c})


def test_arrays_give_arrays_and_tensors_give_tensors():
    x, w = normal(4, 2), tg.ones(2, requires_grad=True)
    assert type(tg.vmap(np.sum)(x)) is np.ndarray
    assert type(tg.vmap(np.sum)(Tensor(x))) is Tensor
    assert tg.vmap(lambda row: row @ w)(x).requires_grad
    with tg.no_grad():
        assert type(tg.vmap(lambda row: row @ w)(x)) is np.ndarray
    same(tg.vmap(np.sum)(pd.DataFrame(x)), x.sum(1))
    assert tg.vmap(lambda row: (row * 2, 1))(np.zeros((0, 3), np.float32))[0].shape == (0, 3)


def test_neither_arguments_nor_results_share_memory():
    def f(row):
        row[0] = 7
        return row

    x = np.zeros((2, 2))
    assert tg.vmap(f)(x).tolist() == [[7, 0], [7, 0]]
    tg.vmap(lambda row: row)(x)[:] = 1
    assert not x.any()


def curved(x):
    return np.tanh(x * x[..., ::-1]).cumsum(-1) * np.sum(x**2)


TRANSFORMS = {
    "vmap": (tg.vmap, looped),
    "grad": (lambda f: tg.grad(lambda x: np.sum(np.sin(f(x)))),) * 2,
    "forward": (lambda f: tg.jacobian(f, mode="forward"), lambda f: row_by_row(f)),
    "reverse": (lambda f: tg.jacobian(f, mode="reverse"), lambda f: row_by_row(f)),
    "jit": (tg.jit, lambda f: f),
    "native": (lambda f: tg.jit(f, backend="native"), lambda f: f),
}


def row_by_row(f):
    def jacobian(x):
        shape = f(x).shape
        rows = [tg.grad(lambda x, i=i: f(x)[i])(x) for i in np.ndindex(shape)]
        return np.stack(rows).reshape(shape + x.shape)

    return jacobian


ORDERS = [x for x in itertools.product(TRANSFORMS, repeat=3) if "vmap" in x]


@pytest.mark.parametrize(
    "order",
    [
        pytest.param(x, marks=[pytest.mark.slow] * (i % 7 > 0), id="-".join(x))
        for i, x in enumerate(ORDERS)
    ],
)
def test_it_composes_in_any_order(order, never_loops):
    batched = plain = curved
    for name in order:
        batched, plain = TRANSFORMS[name][0](batched), TRANSFORMS[name][1](plain)
    for seed in (0, 1):
        x = normal(*[2] * (1 + order.count("vmap")), seed=seed) / 2
        same(batched(x), plain(x))


def test_nested_calls_close_over_each_other_and_over_parameters(never_loops):
    def distances(a, b, w):
        return tg.vmap(lambda p: tg.vmap(lambda q: np.sum((w * p - q) ** 2) * p[0])(b))(a)

    a, b, w = normal(3, 2), normal(4, 2, seed=1), normal(2, seed=2)
    same(distances(a, b, w), ((w * a[:, None] - b) ** 2).sum(2) * a[:, :1])
    testing.gradcheck(distances, a, b, w, order=2)


def test_a_parameter_and_what_was_computed_from_it_each_count_once(never_loops):
    def f(x, w):
        outside = np.exp(w)
        return tg.vmap(lambda row: (row * w + np.sin(row * outside) * (w * w), w, outside))(x * w)

    testing.gradcheck(f, normal(3, 2), normal(2), order=3)


def models():
    convolutional = [nn.Conv2d(1, 2, 3, padding=1), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2)]
    convolutional += [nn.AvgPool2d(2, 1), nn.Flatten(), nn.Linear(8, 3)]

    class Sequence(nn.Module):
        def __init__(self):
            self.embed, self.norm = nn.Embedding(5, 4, padding_idx=0), nn.LayerNorm(4)
            self.lstm, self.gru, self.head = nn.LSTMCell(4, 4), nn.GRUCell(4, 4), nn.Linear(4, 3)

        def forward(self, tokens):
            x = self.norm(self.embed(tokens))
            x = F.gelu(F.scaled_dot_product_attention(x, x, x, is_causal=True))
            return self.head(self.gru(x[:, 1], self.lstm(x[:, -1])[0]))

    return {
        "mlp": (nn.MLP([20, 30, 3]), normal(6, 20)),
        "cnn": (nn.Sequential(*convolutional).eval(), normal(6, 1, 6, 6)),
        "sequence": (Sequence(), np.arange(18).reshape(6, 3) ** 2 % 5),
    }


LABELS = np.arange(6) % 3


@pytest.mark.parametrize("name", ["mlp", "cnn", "sequence"])
@pytest.mark.parametrize("compiler", ["eager", "jit", "native"])
def test_per_example_gradients(name, compiler, never_loops):
    model, x = models()[name]

    def loss(parameters, x, y):
        return F.cross_entropy(nn.functional_call(model, parameters, x[None]), y[None])

    f = tg.vmap(tg.grad(loss), (None, 0, 0))
    f = f if compiler == "eager" else TRANSFORMS[compiler][0](f)
    parameters = {key: p.numpy() for key, p in model.named_parameters()}
    for labels in (LABELS, 2 - LABELS):
        found = f(parameters, x, labels)
        for row in range(len(x)):
            model.zero_grad()
            F.cross_entropy(model(x[row, None]), labels[row, None]).backward()
            same([found[key][row] for key in found], [p.grad for p in model.parameters()])


@pytest.mark.parametrize("name", ["mlp", "cnn", "sequence"])
def test_a_closed_over_model_trains_as_on_the_whole_batch(name, never_loops):
    model, x = models()[name]
    losses = tg.vmap(lambda x, y: F.cross_entropy(model(x[None]), y[None]))(x, LABELS)
    expected = tg.gradients(F.cross_entropy(model(x), LABELS), model.parameters())
    losses.mean().backward()
    same([p.grad for p in model.parameters()], expected)


def test_shared_weights_get_no_gradient_for_each_example():
    model = nn.Sequential(nn.Embedding(2000, 100), nn.Linear(100, 1000))
    total = tg.vmap(model)(np.arange(200)).sum()
    tracemalloc.start()
    total.backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6  # Those would take 480 MB.


@pytest.mark.parametrize("name", ["mlp", "cnn", "sequence"])
def test_an_ensemble(name, never_loops):
    members, x = [models()[name][0] for _ in range(3)], models()[name][1]
    each = [dict(model.named_parameters()) for model in members]
    stacked = {key: np.stack([parameters[key] for parameters in each]) for key in each[0]}
    outputs = tg.vmap(lambda parameters: nn.functional_call(members[0], parameters, x))(stacked)
    expected = np.stack([model(x) for model in members])
    everything = [p for model in members for p in model.parameters()]
    same(*[(y, tg.gradients(np.sin(y).sum(), everything)) for y in (outputs, expected)])


def branching(x):
    return np.sin(x) if x.sum() > 0 else x * x


def catching(x):
    try:
        return branching(x)
    except Exception:
        return x * 0


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (branching, "branches on a mapped value"),
        (catching, "branches on a mapped value"),
        (lambda x: x[x > 0].sum(), "mapped mask"),
        (lambda x: x * x[0].item(), r"\.item\(\)"),
        (lambda x: x * np.arange(2.0)[x.argmax()], "plain array"),
        (lambda x: tg.vmap(lambda each: each * branching(x))(x), "branches on a mapped value"),
    ],
)
def test_what_cannot_be_batched_loops_and_says_so(f, cause):
    x = Tensor([[1.0, 2], [-1, -2], [3, -1]], requires_grad=True)
    with pytest.warns(tg.UsageWarning, match=f"(?s)loops over the examples.*test_vmap.py.*{cause}"):
        result = tg.vmap(f)(x)
    same(*[(y, tg.gradients(y.sum(), x)) for y in (result, looped(f)(x))])


@pytest.mark.parametrize("compiler", [lambda f: f, tg.jit])
def test_a_branch_that_all_examples_take_alike_is_batched(compiler):
    f, x = compiler(tg.vmap(branching)), np.abs(normal(3, 2))
    same([f(x), f(-x)], [np.sin(x), x * x])
    with warnings.catch_warnings(action="ignore"):
        same(f(mixed := x * [[1], [-1], [1]]), looped(branching)(mixed))


def test_a_write_through_a_mapped_index_reaches_its_base():
    def f(x):
        table = x * 1
        table[x.sum(1).argmax()][0] = 0
        table[table < -1] = 5
        return table

    x = normal(4, 3, 2)
    same(tg.vmap(f)(x), looped(f)(x))


integral = tg.primitive(
    lambda x: np.array(scipy.integrate.quad(np.cos, 0, float(x))[0]),
    lambda grad, out, x: grad * np.cos(x),
)
rounded = tg.primitive(np.round, lambda grad, out, x: grad)  # Its rule is not its derivative.
SPARSE = scipy.sparse.eye_array(3, k=1, format="csr")


@pytest.mark.parametrize("compiler", [lambda f: f, tg.jit])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: integral(x[0] * x[1]),
        lambda x: rounded(x * 3) * x,
        lambda x: x.detach() * x,
        lambda x: tg.matmul(SPARSE, x * x),
        lambda x: scipy.special.gammaln(x * x),
        lambda x: tg.distributions.Normal(x[0], np.exp(x[1])).log_prob(x[2]),
        lambda x: np.where(x > 0, np.sqrt(np.abs(x) * (x > 0)), 0),
    ],
)
def test_custom_rules_other_libraries_and_masked_infinities(f, compiler, never_loops):
    def both(transform, x):
        inside = transform(tg.grad(lambda row: f(row).sum()))(x)
        return inside, tg.grad(lambda x: np.sin(transform(f)(x)).sum())(x)

    mapped = compiler(lambda x: both(tg.vmap, x))
    for seed in (0, 1):
        same(mapped(x := normal(4, 3, seed=seed)), both(looped, x))


@pytest.mark.parametrize("order", [1, 2])
def test_a_backward_pass_that_cannot_be_batched_loops(order, monkeypatch):
    def cannot(self, *args):
        raise self.level.needs_loop("has been told so")

    monkeypatch.setattr(graph.Scope, "_on_arrays", cannot)
    monkeypatch.setattr(graph.Scope, "_on_tensors", cannot)

    def f(x, w):
        return tg.vmap(lambda row: curved(row * w)[row.argmax()])(x)

    testing.gradcheck(f, normal(3, 2), normal(2), order=order)


@pytest.mark.parametrize("compiler", [lambda f: f, tg.jit])
def test_each_example_draws_its_own_numbers(compiler):
    def f(x):
        return F.dropout(x, 0.5), tg.randn(()), tg.randint(0, 10**9, (2,)), tg.randperm(20)

    mapped = compiler(tg.vmap(tg.vmap(f)))
    runs = []
    for _ in range(2):
        tg.manual_seed(1)
        runs.append(mapped(np.ones((2, 3, 50))))
    same(*runs)
    for result in runs[0]:
        assert len(np.unique(result.reshape(6, -1), axis=0)) == 6
    x = tg.ones(4, 50, requires_grad=True)
    (dropped := tg.vmap(F.dropout)(x)).sum().backward()
    assert_allclose(x.grad, dropped.numpy())


def test_tensors_outside_never_get_mapped_values():
    total, layer, norm = tg.zeros(2), nn.Linear(2, 1), nn.BatchNorm1d(2)

    def adding(x):
        total[...] += x
        return x

    def training(x):
        layer(x).sum().backward()
        return x

    for f in (adding, training, lambda x: norm(np.stack([x, 2 * x]))):
        with pytest.raises(RuntimeError, match="writes into a Tensor that outlives it"):
            tg.vmap(f)(normal(3, 2))
    assert total.tolist() == norm.running_mean.tolist() == [0, 0]
    assert layer.weight.grad is None


def test_a_value_that_was_kept_cannot_be_used():
    kept = []
    tg.vmap(lambda x: kept.append(x) or x)(normal(3, 2))
    assert "mapped float64 (2,)" in repr(kept[0])
    for use in (np.sin, np.asarray, Tensor.tolist):
        with pytest.raises(RuntimeError, match=r"computed inside tg\.vmap"):
            use(kept[0])


def test_no_gradient_is_lost_behind_a_mapped_argument():
    w = tg.ones(3, requires_grad=True)
    with pytest.raises(TypeError, match="cannot flow back through a mapped argument"):
        tg.vmap(lambda x: tg.gradients(x * w[0], w))(w * 2)


@dataclasses.dataclass(frozen=True)
class Line:
    slope: object
    offset: object
    name: str = "line"


def test_dataclasses():
    lines = tg.vmap(lambda x: Line(x * 2, x))(np.arange(3.0))
    assert (lines.slope.tolist(), lines.name) == ([0, 2, 4], "line")
    f = tg.vmap(lambda line: line.slope + line.offset, (Line(0, None),))
    assert f(Line(np.arange(3.0), 1.0)).tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.vmap(np.add)(normal(3), normal(4)), r"axis 0 of \(3,\), axis 0 of \(4,\)"),
        (lambda: tg.vmap(np.add)(normal(3), 1.0), "float of shape .* has no axis 0.*None"),
        (lambda: tg.vmap(np.sin)([1.0, 2.0]), "make it an array"),
        (lambda: tg.vmap(np.sin, None)(normal(3)), "no argument is mapped"),
        (lambda: tg.vmap(np.add, (0,))(normal(3), normal(3)), r"in_axes has \(0,\)"),
        (lambda: tg.vmap(np.sin, 0, None)(normal(3)), "differs from example to example"),
        (lambda: tg.vmap(np.sin, 0, 1)(normal(3)), "out_axes: axis 1 is out of bounds"),
        (lambda: tg.vmap(lambda x: x[x > 0])(np.eye(2) - [0, 2]), "cannot be stacked"),
        (lambda: tg.vmap(lambda x: x + np.ones(3))(normal(5, 2)), r"\(2,\).*\(3,\)"),
        (lambda: tg.vmap(lambda x: x @ np.ones((3, 3)))(normal(5, 2)), r"\(2,\).*\(3, 3\)"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(ValueError, match=f"(?s){message}"):
        call()


def test_recompute_and_several_outputs_inside_and_outside(never_loops):
    polar = tg.primitive(
        lambda x: (np.sin(x), np.cos(x)), lambda grad, out, x: grad[0] * out[1] - grad[1] * out[0]
    )

    def f(x, w):
        return np.multiply(*polar(x * np.tanh(w))).sum()

    x, w = Tensor(normal(3, 100), True), Tensor(normal(100), True)
    inside, outside = tg.vmap(tg.recompute(f), (0, None)), tg.recompute(tg.vmap(f, (0, None)))
    expected = tg.gradients(np.sin(looped(f, (0, None))(x, w)).sum(), [x, w])
    for mapped in (inside, outside):
        same(tg.gradients(np.sin(mapped(x, w)).sum(), [x, w]), expected)


@pytest.mark.filterwarnings("ignore:tg.vmap loops")
def test_a_branch_on_a_draw_does_not_bias_it():
    f = tg.vmap(lambda x: (x + 1 if tg.rand(()) < 0.2 else x) + 0 * tg.randn(()))
    assert np.mean([f(np.zeros(2)) for _ in range(600)]) == pytest.approx(0.2, abs=0.046)  # 4σ


def test_an_error_of_one_example_is_handled_for_that_one_alone():
    def f(a):
        try:
            return np.linalg.cholesky(a)
        except np.linalg.LinAlgError:
            return a * 0 - 1

    matrices = np.array([[[4.0]], [[-1.0]]])
    with pytest.warns(tg.UsageWarning, match="for some examples only"):
        assert tg.vmap(f)(matrices).ravel().tolist() == [2, -1]
    assert tg.vmap(f)(-abs(matrices)).ravel().tolist() == [-1, -1]
    with pytest.raises(np.linalg.LinAlgError):
        tg.vmap(np.linalg.cholesky)(matrices)


@pytest.mark.filterwarnings("ignore:tg.vmap loops")
@pytest.mark.parametrize("branches", [False, True])
def test_adding_to_a_number_makes_a_new_one(branches):
    def f(y):
        path = [y if branches and y > 1.5 else y * 1]
        for _ in range(2):
            y += y
            path.append(y)
        return np.stack(path)

    assert tg.vmap(f)(np.array([1.0, 2])).tolist() == [[1, 2, 4], [2, 4, 8]]


def test_an_array_that_all_examples_share_cannot_be_written_to():
    def f(position, velocity):
        position += velocity
        return position

    with pytest.raises(ValueError, match="read-only"):
        tg.vmap(f, (None, 0))(position := np.zeros(2), np.eye(2))
    assert not position.any()


def test_results_that_are_not_numbers_pass_through():
    f = tg.grad(lambda x: (x * x, {"note": "text", "nothing": None}), has_aux=True)
    assert tg.vmap(f)(np.ones(2))[1] == {"note": "text", "nothing": None}


@pytest.mark.parametrize("product", [lambda w, x: w @ x, lambda w, x: x @ w])
def test_a_shared_matrix_times_a_vector_takes_little_memory(product):
    w, x = Tensor(normal(200, 200), True), normal(200, 200, seed=1)
    total = np.tanh(tg.vmap(product, (None, 0))(w, x)).sum()
    tracemalloc.start()
    gradient = tg.gradients(total, w)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6e6  # One gradient for each example would take 64 MB.
    same(gradient, tg.gradients(np.tanh(looped(product, (None, 0))(w, x)).sum(), w))


def test_a_mapped_scatter_in_forward_mode(never_loops):
    def f(x):
        y = x * 0
        y[np.argsort(x)] = x * x
        return y

    x = normal(4, 3)
    same(tg.vmap(tg.jacobian(f, mode="forward"))(x), looped(row_by_row(f))(x))


class Slopes(nn.Module):
    def __init__(self):
        self.net = nn.MLP([2, 4, 1], nn.Tanh)

    def forward(self, x):
        return tg.vmap(tg.grad(lambda row: self.net(row)[0]))(x) * tg.vmap(self.net)(x)


def test_a_model_that_maps_can_be_compiled_and_drawn():
    model, x = Slopes(), normal(3, 2)
    compiled = tg.jit(model)
    for _ in range(20):  # A guard that always failed would warn by then.
        same(compiled(x), model(x))
    vertices = graph_of_model(model, [x], None, None).vertices
    first, second = [{e.source.name for e in v.inputs} for v in vertices if v.title == "vmap"]
    assert first >= {"x", "net.0.weight", "net.0.bias"}
    assert second == {"x", *dict(model.named_parameters())}
    assert "vmap" in tg.viz.draw_model(model, x).source


@pytest.mark.filterwarnings("ignore::tinygrad_mlp.UsageWarning")
def test_a_weight_gradient_that_is_not_finite_equals_the_loop():
    def loss(w, x):
        return (w @ x)[0]

    w, x = Tensor(normal(4, 5)), Tensor(normal(3, 5, seed=1))
    x[1, 2] = np.inf
    with np.errstate(all="ignore"):
        mapped, expected = (each(tg.grad(loss), (None, 0))(w, x) for each in (tg.vmap, looped))
    np.testing.assert_array_equal(mapped.data, expected.data)


def test_a_mapped_value_as_the_key_of_a_dict_is_explained():
    table, keys = {0: 3.0, 1: 5.0, (0, 1): 7.0}, np.array([1, 0])
    for lookup in (
        lambda i: table[i],
        lambda i: table[i, 1],
        lambda i: table.get(i + 0, -1.0),
        lambda i: table[i * 1.0],
        lambda i: table.get(i * 1.0, -1.0),
        lambda i: i in {0, 1},
        lambda i: {True: 1.0}.get(i > 0, 0.0),
        lambda i: table.get(i, -1.0) if i > 0 else 0.0,  # The branch makes vmap loop.
    ):
        with pytest.raises(TypeError, match=r"by identity.*Index a Tensor"):
            tg.vmap(lookup)(keys)
    with pytest.raises(KeyError, match="other"):
        tg.vmap(lambda i: table["other"])(keys)
    assert tg.vmap(lambda i: Tensor([3.0, 5.0])[i])(keys).tolist() == [5, 3]
    with pytest.warns(tg.UsageWarning, match="loops"):
        assert tg.vmap(lambda i: table[int(i)])(keys).tolist() == [5, 3]
