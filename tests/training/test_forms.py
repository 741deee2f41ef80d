"""Loaders, several inputs and sample weights keep all that `fit` promises."""

import functools
import io
import signal
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_mlp as tg
from tests.checkpoint.runs import X, Y, everything, network
from tests.compiler.twins import assert_close
from tinygrad_mlp import nn, optim
from tinygrad_mlp.data import DataLoader, Subset, TensorDataset
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.training import backends, loop
from tinygrad_mlp.training.step import Step

A, B, W = X[:, :1], X[:, 1], np.arange(24) % 4 / 1.5
SCORES = {"metrics": ["accuracy", lambda output, y: (output[:, 0] * y).mean()], "patience": 9}


class Net(nn.Module):
    """It takes X whole, or as A and B."""

    def __init__(self):
        self.net = network()

    def forward(self, a, b=None):
        return self.net(a if b is None else np.concatenate([a, b[:, None]], axis=1))


class Again:
    """A re-iterable with no length."""

    def __init__(self, make):
        self.make = make

    def __iter__(self):
        return iter(self.make())


def loader(*arrays, size=5, **options):
    return DataLoader(TensorDataset(*arrays), size, **{"shuffle": True} | options)


def by_row(samples, size=5, **options):
    return DataLoader(list(samples), size, **{"shuffle": True} | options)


def run(x, y=None, *, make=Net, seed=0, lr=0.03, **options):
    tg.manual_seed(seed)
    optimizer = optim.Adam((model := make()).parameters(), lr, eps=1e-4)
    options = {"loss": F.cross_entropy, "epochs": 3} | options
    history = tg.fit(model, x, y, optimizer=optimizer, **options)
    return dict(history), everything(model, optimizer)


def refilling():
    x, y = np.empty((5, 2)), np.empty(5, int)
    for batch in tg.data.batches(X, Y, batch_size=5):
        size = len(batch[1])
        x[:size], y[:size] = batch
        yield x[:size], y[:size]


ROWS = [{"b": b, "a": a, "label": y, "w": w} for a, b, y, w in zip(A, B, Y, W, strict=True)]
UNWEIGHTED = {
    "tuple": {"x": (A, B), "y": Y, "batch_size": 5, "validation": ([A, B], Y)},
    "dict": {"x": {"b": B, "a": A}, "y": Y, "batch_size": 5, "validation": ({"a": A, "b": B}, Y)},
    "plain loader": {"x": loader(X, Y), "validation": loader(X, Y)},
    "several in a loader": {"x": loader(A, B, Y), "validation": ((A, B), Y)},
    "target first": {"x": loader(Y, A, B), "y": 0, "validation": loader(Y, A, B, size=7)},
    "by row": {"x": by_row(zip(X, Y, strict=True)), "validation": [(X[:9], Y[:9]), (X[9:], Y[9:])]},
    "nested": {"x": by_row(zip(zip(A, B, strict=True), Y, strict=True)), "validation": [(X, Y)]},
    "stream": {"x": Again(refilling), "validation": Again(refilling)},
}
WEIGHTED = {
    "weights": {
        "x": (A, B),
        "y": Y,
        "batch_size": 5,
        "sample_weight": W,
        "validation": ((A, B), Y, W),
    },
    "weights in a loader": {
        "x": loader(X, Y, W),
        "sample_weight": -1,
        "validation": (X, Y, W),
        "loss": nn.CrossEntropyLoss(),
    },
    "dicts": {"x": by_row(ROWS), "y": "label", "sample_weight": "w", "validation": by_row(ROWS)},
}
FORMS = UNWEIGHTED | WEIGHTED
LOOPED = ["tuple", "dict", "plain loader", "several in a loader", "weights", "weights in a loader"]


@functools.cache
def on_arrays(is_weighted):
    extra = (W,) * is_weighted
    options = {"validation": (X, Y, *extra), "sample_weight": W if is_weighted else None}
    return run(X, Y, batch_size=5, **options, **SCORES)


@pytest.mark.parametrize("form", FORMS)
def test_each_form_trains_and_scores_as_arrays_do(form):
    history, state = run(**FORMS[form], **SCORES)
    assert_equal(state, on_arrays(form in WEIGHTED)[1])
    assert_close(history, on_arrays(form in WEIGHTED)[0])


@pytest.fixture
def plain_calls(monkeypatch):
    calls, call = [], Step.__call__
    monkeypatch.setattr(Step, "__call__", lambda self, x: calls.append(x) or call(self, x))
    return calls


QUICK = [("dicts", True), ("weights in a loader", "native"), ("dict", "native")]


@pytest.mark.parametrize(
    ("form", "jit"),
    [
        pytest.param(form, jit, marks=() if (form, jit) in QUICK else pytest.mark.slow)
        for form in FORMS
        for jit in (True, "native")
    ],
)
def test_compiled_is_eager_and_loops_in_machine_code_where_it_can(form, jit, plain_calls):
    compiled = run(**FORMS[form], **SCORES, jit=jit)
    if jit == "native" and form in LOOPED:
        assert len(plain_calls) <= 6  # To trace, and for each epoch's smaller last batch.
    assert_close(compiled, on_arrays(form in WEIGHTED))


@pytest.mark.slow
def test_the_native_loop_sees_a_data_set_change_between_epochs():
    def changing(jit):
        x = tg.tensor(X)
        subset = Subset(TensorDataset(x, Y), range(20))

        def change(history):
            x[...] = x / 2
            subset.indices = range(history.epochs, 20 + history.epochs)

        return run(DataLoader(subset, 5, True), on_epoch=change, jit=jit)

    assert_close(changing("native"), changing(False))


def test_auto_does_not_count_on_epochs_that_patience_may_cut(monkeypatch, traces):
    stopping = {"epochs": 10_000, "patience": 2, "min_delta": 9, "validation": (X, Y)}
    run(X, Y, jit="auto", **stopping)
    assert traces == []
    monkeypatch.setattr(backends, "_STEPS_TO_PAY_OFF", 5)  # An epoch has one step.
    going_on = {"epochs": 6, "patience": 2, "batch_size": None, "validation": (X, Y)}
    assert_close(run(X, Y, jit="auto", **going_on), run(X, Y, jit=False, **going_on))
    assert traces


def test_auto_counts_a_stream_as_it_comes_unless_the_run_is_saved(monkeypatch, traces, tmp_path):
    run(Again(refilling), jit="auto")
    assert traces == []
    run(Again(refilling), jit="auto", checkpoint=tmp_path / "run.safetensors")
    assert traces
    traces.clear()
    monkeypatch.setattr(backends, "_STEPS_TO_PAY_OFF", 4)
    monkeypatch.setattr(loop, "_RECOUNT", 2)
    assert_close(run(Again(refilling), jit="auto"), run(Again(refilling), jit=False))
    assert traces


@pytest.mark.parametrize("batches", [loader, lambda *x, **k: by_row(zip(*x, strict=True), **k)])
@pytest.mark.parametrize("jit", [False, pytest.param("native", marks=pytest.mark.slow)])
def test_a_loader_with_its_own_generator_resumes_exactly(batches, jit, tmp_path):
    def start(seed=0, **options):
        own = tg.Generator().manual_seed(seed)
        options |= {"validation": batches(X, Y, generator=own), "jit": jit, **SCORES}
        return run(batches(X, Y, generator=own), seed=seed, **options)

    saving = {"checkpoint": tmp_path / "run", "resume": True}
    start(epochs=1, **saving)
    assert_equal(start(1, **saving), start())
    with pytest.raises(ValueError, match="1 generator"):
        run(loader(X, Y), validation=(X, Y), **saving, **SCORES)


def test_the_weighted_loss_is_the_mean_of_weight_times_the_rows_loss():
    def loss_of(loss, weights=W, **options):
        return run(X, X, make=linear, lr=0, loss=loss, sample_weight=weights, **options)[0]

    def linear():
        tg.manual_seed(0)
        return nn.Linear(2, 2)

    rows = ((linear()(X).data - X) ** 2).mean(1)
    for loss in (F.mse_loss, nn.MSELoss(), lambda output, y: ((output - y) ** 2).mean(1)):
        history = loss_of(loss, batch_size=7, validation=(X, X))
        assert_allclose(history["loss"], np.mean(W * rows))
        assert_allclose(history["val_loss"], rows.mean())
    for weights in (W > 1, (W > 1).astype(int).tolist(), pd.Series(W > 1, dtype=np.float32)):
        assert_allclose(loss_of(F.mse_loss, weights)["loss"], np.mean((W > 1) * rows))
    history = loss_of(F.mse_loss, 1 / rows, validation=0.25)  # Each row keeps its own weight.
    assert_allclose(history["loss"] + history["val_loss"], 1)


def test_a_weight_of_two_is_a_row_twice():
    options = {"make": lambda: nn.Linear(2, 2), "batch_size": None}
    repeated = np.repeat(np.arange(24), weights := np.arange(24) % 3)
    assert_close(
        run(X, Y, sample_weight=weights, **options)[1][:2],
        run(X[repeated], Y[repeated], **options)[1][:2],
    )


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_validation_batches_may_differ_in_length(reduction):
    def loss(output, y):
        return F.cross_entropy(output.permute(0, 2, 1), y, reduction=reduction)

    labels = np.where(np.arange(24) % 5, Y, -100)
    shapes = {(0, 6): (2, 3), (6, 12): (2, 3), (12, 20): (2, 4), (20, 24): (4, 1)}
    batches = [(X[a:b].reshape(*s, 2), labels[a:b].reshape(s)) for (a, b), s in shapes.items()]
    options = {"make": lambda: nn.Linear(2, 2), "lr": 0, "epochs": 1, "metrics": "accuracy"}
    with pytest.raises(ValueError, match='pass reduction="mean"'):
        run(batches, validation=batches, loss=loss, **options)
    found, _ = run(batches, validation=batches, loss=loss, reduction=reduction, **options)
    flat = functools.partial(F.cross_entropy, reduction=reduction)
    expected, _ = run(X, labels, validation=(X, labels), loss=flat, **options)
    for name in ("val_loss", "val_accuracy", "accuracy"):
        assert_allclose(found[name], expected[name])
    with pytest.raises(ValueError, match="Pad all batches"):
        run(batches, loss=loss, **options | {"metrics": lambda output, y: 0})


def test_an_input_of_a_batch_need_not_have_its_rows():
    class Scaled(nn.Linear):
        def forward(self, x, scales):
            return super().forward(x) * scales.sum()

    batches = [(X[rows], np.full(3, 1 / 3), Y[rows]) for rows in np.split(np.arange(24), 4)]
    options = {"batch_size": 6, "shuffle": False, "validation": (X, Y)}
    assert_close(
        run(batches, make=lambda: Scaled(2, 2), validation=batches),
        run(X, Y, make=lambda: nn.Linear(2, 2), **options),
    )


@pytest.mark.parametrize("count", [2, 3, 24])
def test_a_tuple_of_rows_is_rows(count):
    x, y = X[:count], np.eye(2)[Y[:count]]
    expected = run(x, y, validation=(x, y))
    for hold in (tuple, list, lambda rows: tuple(map(tg.tensor, rows)), np.ndarray.tolist):
        held_y = hold(y) if count > 3 else y  # So few rows could be the parts of a batch.
        assert_equal(run(hold(x), hold(y), validation=(hold(x), held_y)), expected)


def test_a_list_of_two_batches_is_no_pair():
    halves, options = [(X[:12], X[:12]), (X[12:], X[12:])], {"loss": F.mse_loss}
    assert_close(
        run(halves, validation=halves, **options), run(halves, validation=(X, X), **options)
    )
    assert_close(run(X, X, validation=halves, **options), run(X, X, validation=(X, X), **options))
    with pytest.raises(ValueError, match="Put batches in a list"):
        run(X, X, validation=tuple(halves), **options)


def test_an_iterator_lasts_for_one_epoch():
    once = {"epochs": 1, "validation": (X, Y)}
    assert_equal(run(refilling(), **once), run(X, Y, batch_size=5, **once))
    assert_close(
        run(refilling(), epochs=1, validation=[(X, Y)], **SCORES),
        run(X, Y, batch_size=5, **once, **SCORES),
    )


def interrupt(batch):
    signal.raise_signal(signal.SIGINT)
    return batch


@pytest.mark.parametrize(
    ("spoil", "error", "message", "steps"),
    [
        (lambda b: (b[0] * np.nan, b[1]), ValueError, "in batch 3, x has NaN at row 0", 2),
        (lambda b: (b[0], b[1] * 1e200), FloatingPointError, "in epoch 1, batch 3,", 2),
        (interrupt, KeyboardInterrupt, None, 3),
    ],
)
def test_it_stops_between_two_steps(spoil, error, message, steps):
    batches = [(x, x) for x in np.split(X, 4)]
    spoiled = Again(lambda: (spoil(b) if i == 2 else b for i, b in enumerate(batches)))
    tg.manual_seed(0)
    optimizer = optim.Adam((model := Net()).parameters(), 0.03, eps=1e-4)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(error, match=message):
            tg.fit(model, spoiled, loss=F.mse_loss, optimizer=optimizer, epochs=2)
    finally:
        signal.signal(signal.SIGINT, before)
    expected = run(batches[:steps], loss=F.mse_loss, epochs=1)[1]
    assert_equal(everything(model, optimizer)[:2], expected[:2])


def test_a_bad_row_outside_the_subset_does_no_harm():
    subset = Subset(TensorDataset(np.vstack([X, [[np.nan, 0]]]), [*Y, 0]), range(24))
    assert_equal(run(DataLoader(subset, 5, True)), run(X, Y, batch_size=5))


@pytest.mark.parametrize(("x", "shown"), [(loader(X, Y), "15/15"), (Again(refilling), "15batch")])
def test_the_bar_counts_batches(x, shown, monkeypatch):
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    run(x, progress=True)
    assert shown in stream.getvalue()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": None}, "y is missing"),
        ({"x": TensorDataset(X, Y), "y": None}, r"DataLoader\(dataset"),
        ({"x": loader(X)}, "targets in its batches"),
        ({"x": [A, A]}, "in a tuple, not a list"),
        ({"x": (A, B[:3])}, r"x\[1\] has 3 rows, but y has 24"),
        ({"x": {"a": A, "b": B * np.nan}}, r"x\['b'\] has NaN at row 0"),
        ({"x": {0: A}}, "by their names"),
        ({"x": (A, B), "validation": (X, Y)}, "must have the parts"),
        ({"sample_weight": W[:3]}, "sample_weight has 3 rows"),
        ({"sample_weight": W[:, None]}, "one number for each row"),
        ({"sample_weight": -W}, "at least 0, but row 1"),
        ({"sample_weight": 0 * W}, "0 for every row"),
        ({"sample_weight": W, "loss": lambda o, y: F.cross_entropy(o, y)}, 'reduction="none"'),
        ({"sample_weight": W, "loss": nn.CrossEntropyLoss(reduction="sum")}, "each of the 24"),
        ({"validation": (X, Y, W), "loss": lambda o, y: o.sum()}, 'reduction="none"'),
        ({"validation": (X, Y, W), "reduction": "sum"}, "is a mean"),
        ({"reduction": "none"}, "reduction must be"),
        ({"validation": refilling()}, "validation is a generator, which is used up"),
        ({"validation": [(X, Y)] * 3 + [(X * np.nan, Y)]}, "in validation batch 4, x has NaN"),
        ({"validation": loader(A, Y)}, "trying the validation"),
        *[
            ({"y": None} | options, message)
            for options, message in [
                ({"x": refilling()}, "used up after one of the 3 epochs"),
                ({"x": loader(X, Y), "batch_size": 8}, "to its DataLoader"),
                ({"x": loader(X, Y), "validation": 0.2}, "random_split"),
                ({"x": loader(X, Y), "sample_weight": W}, "key or position"),
                ({"x": loader(X, Y), "sample_weight": 2}, "no part 2"),
                ({"x": loader(X, Y, size=25, drop_last=True)}, "no batches"),
                ({"x": loader(X, np.where(W > 1, np.nan, Y))}, "data set, y has NaN at row 2"),
                ({"x": loader(tg.tensor(X, requires_grad=True), Y)}, "detach"),
                ({"x": loader(X)}, r"give \(x, x\)"),
                ({"x": DataLoader(X, 8)}, "a Tensor in place of"),
                ({"x": by_row(ROWS)}, "Name it as y"),
            ]
        ],
    ],
)
def test_nonsense_is_refused_before_training(options, message):
    optimizer = optim.Adam((model := Net()).parameters())
    before = everything(model, optimizer)[:2]
    options = {"x": X, "y": Y, "loss": F.cross_entropy, "epochs": 3} | options
    with pytest.raises((TypeError, ValueError), match=message):
        tg.fit(model, optimizer=optimizer, **options)
    assert_equal(everything(model, optimizer)[:2], before)


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize(
    "data",
    [
        {"x": X, "y": Y, "validation": [(X, Y, W)]},
        {"x": [(X, Y)], "validation": DataLoader(TensorDataset(X, Y, W), batch_size=8)},
        {"x": [(X, Y, W)]},
    ],
)
def test_an_extra_part_of_a_batch_is_explained(data, jit):
    model = nn.Linear(X.shape[1], 1)
    optimizer = optim.SGD(model.parameters())
    with pytest.raises(TypeError, match="Leave extra parts out"):
        tg.fit(model, **data, loss=F.mse_loss, optimizer=optimizer, epochs=1, jit=jit)
