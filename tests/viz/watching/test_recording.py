"""What `viz.watch` records, and that it disturbs nothing."""

import contextlib
import gc
import tracemalloc
import weakref

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import tinygrad_mlp as tg
from tests.viz.watching import patients
from tinygrad_mlp import nn, optim, testing, viz
from tinygrad_mlp.nn import functional as F


def rms(x):
    return np.sqrt(np.mean(np.square(np.asarray(x))))


def noisy_model():
    return nn.Sequential(
        nn.Linear(2, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(0.2), nn.Linear(8, 2)
    )


def by_fit(model, jit):
    optimizer, data = optim.Adam(model.parameters(), lr=0.02), tg.data.moons(90)
    tg.fit(
        model, *data, loss=F.cross_entropy, optimizer=optimizer, epochs=20, batch_size=8, jit=jit
    )


def by_loop(model, jit, returns=lambda loss: loss):
    optimizer, (x, y) = optim.Adam(model.parameters(), lr=0.02), tg.data.moons(16)

    def step(x, y):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return returns(loss)

    step = tg.jit(step, backend="native" if jit == "native" else "numpy") if jit else step
    for _ in range(240):
        step(x, y)


def by_silent_loop(model, jit):
    by_loop(model, jit, lambda loss: None)


def trained(train, jit, *, watched=True):
    tg.manual_seed(0)
    model = noisy_model()
    with viz.watch(model) if watched else contextlib.nullcontext() as run:
        train(model, jit)
    return run, {**model.state_dict(), "next random number": tg.rand(1).numpy()}


@pytest.mark.parametrize("jit", [False, True, "native"])
@pytest.mark.parametrize("train", [by_fit, by_loop, by_silent_loop])
def test_it_changes_not_one_bit_and_records_what_eager_code_does(train, jit):
    run, state = trained(train, jit)
    np.testing.assert_equal(state, trained(train, jit, watched=False)[1])
    table, eager = run.table(), trained(train, False)[0].table()
    assert run.steps == 240 and table["layer"].tolist() == eager["layer"].tolist()
    for name in table.keys() - {"layer", *["loss"] * (train is by_silent_loop)}:
        np.testing.assert_allclose(table[name], eager[name], rtol=1e-4, err_msg=name)
    assert np.isfinite(table["loss"]).mean() > 0.95


@pytest.mark.parametrize("train", [by_fit, by_loop])
def test_a_compiled_step_stays_compiled(train, monkeypatch):
    recorder, passes = viz.watching.recorder.Recorder, []
    monkeypatch.setattr(recorder, "propagated", lambda *args: passes.append(None))
    assert trained(train, "native")[0].steps == 240 and passes == []


def test_a_step_that_was_compiled_before_is_watched_and_then_left_alone():
    model, x = nn.Linear(3, 1), np.ones((2, 3))
    step = tg.jit(lambda x: model(x).sum().backward())
    step(x), step(x)
    with viz.watch(model) as run:
        step(x), step(x)
    step(x)
    assert run.steps == 2 and model.bias.grad == 10


def test_the_numbers_are_the_true_ones():
    model, x = nn.MLP([3, 50, 1], "tanh"), 9 * tg.randn(40, 3).numpy()
    hidden, before = np.tanh(model[0](x).numpy()), model[0].weight.numpy()
    with viz.watch(model) as run:
        loss = np.square(model(x)).mean()
        loss.backward()
        optim.SGD(model.parameters(), lr=0.1).step()
    row = pd.DataFrame(run.table()).iloc[0]
    assert (row.step, row.layer, row.loss) == (1, "0", loss.item())
    assert row.activation_rms == approx(rms(hidden)) and row.weight_rms == approx(rms(before))
    assert row.gradient_rms == approx(rms(model[0].weight.grad))
    assert row.update_ratio == approx(0.1 * rms(model[0].weight.grad) / rms(before))
    assert 0 < row.saturated == np.mean(np.mean(abs(hidden) > 0.97, axis=0) >= 0.7) < 1
    assert np.isnan(row.dead)


@pytest.mark.parametrize(
    ("model", "x", "layers"),
    [
        (lambda: patients.ByHand(1), (2, 64), {"w1": ("tanh", 32), "w2": (None, 10)}),
        (
            lambda: patients.Cnn(norm=True),
            (2, 1, 8, 8),
            {"first": ("relu", 8), "second": (None, 16), "norm": ("relu", 16), "head": (None, 10)},
        ),
        (lambda: nn.MLP([2, 5, 3], "gelu"), (2, 7, 2), {"0": ("gelu", 5), "2": (None, 3)}),
        (
            lambda: nn.Sequential(nn.Conv1d(2, 5, 3), nn.ReLU()),
            (2, 2, 9),
            {"0": ("relu", 5)},
        ),
        (lambda: nn.RNNCell(2, 5), (3, 2), {"weight_ih": (None, 5), "weight_hh": ("tanh", 5)}),
    ],
)
def test_layers_are_found_however_the_model_is_written(model, x, layers):
    model = model()
    with viz.watch(model) as run:
        model(tg.randn(*x)).sum().backward()
    assert {x.layer.name: (x.activation, x.units) for x in run._record().tracks} == layers


def test_a_weight_penalty_and_a_hinge_are_not_taken_for_a_layers_output():
    model, x = nn.Linear(3, 1), tg.randn(8, 3)
    with viz.watch(model) as run:
        (patients.hinge(model(x), np.ones((8, 1))) + np.square(model.weight).sum()).backward()
    assert run.table()["activation_rms"] == approx([rms(model(x).numpy())])


@pytest.mark.parametrize("jit", [False, True])
def test_each_loss_is_the_mean_until_the_next_sample_though_the_run_is_read_meanwhile(jit):
    model, losses = nn.Linear(3, 1), []
    optimizer = optim.SGD(model.parameters(), lr=0.01)

    def step(x):
        optimizer.zero_grad()
        loss = np.square(model(x)).mean()
        loss.backward()
        optimizer.step()
        return loss

    step = tg.jit(step) if jit else step
    with viz.watch(model) as run:
        for _ in range(60):
            losses.append(step(tg.randn(4, 3)).item())
            run.table()
    table = run.table()
    assert table["loss"] == approx([x.mean() for x in np.split(losses, table["step"][1:] - 1)])


def test_updates_are_seen_without_an_optimiser_and_after_accumulation():
    model, x = nn.Linear(3, 1), np.ones(3)
    with viz.watch(model) as run:
        for step in range(1, 13):
            (grad,) = tg.gradients(model(x).sum(), [model.weight])
            if step % 4 == 0:
                with tg.no_grad():
                    model.weight -= 0.5 * grad
    table = run.table()
    assert table["step"].tolist() == [1, 5, 9]
    assert table["update_ratio"] * table["weight_rms"] == approx([0.5] * 3)


def test_only_the_models_own_passes_are_steps():
    model, other, x = nn.MLP([2, 3, 1]), nn.Linear(2, 1), np.ones((4, 2))
    with viz.watch(model) as run, viz.watch(other) as others:
        testing.gradcheck(model, x + 0.1)
        viz.draw_model(model, x, loss=np.sum)
        point = tg.Tensor(x, requires_grad=True)
        tg.gradients(model(point).sum(), point)
        other(x).sum().backward()
        tg.vmap(model)(x).sum().backward()
        assert run.steps == 1
        tg.recompute(model)(x).sum().backward()
    assert (run.steps, others.steps) == (2, 1)


def test_samples_thin_out_so_that_memory_stays_small():
    model, x = nn.Linear(2, 1), np.ones((400, 2))
    optimizer = optim.SGD(model.parameters(), lr=1e-3)
    options = {"loss": F.mse_loss, "optimizer": optimizer, "batch_size": 1, "jit": "native"}
    with viz.watch(model) as run:
        tg.fit(model, x, x[:, :1], epochs=10, **options)
        tracemalloc.start()
        tg.fit(model, x, x[:, :1], epochs=490, **options)
        gc.collect()
        grown = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    steps = run.table()["step"]
    assert run.steps == 200_000 and len(steps) < 220 and steps[-1] > 0.95 * run.steps
    assert grown < 1e6


def test_a_finished_run_is_not_kept_alive_by_a_compiled_function():
    model = nn.Linear(3, 1)
    step = tg.jit(lambda x: model(x).sum().backward())
    with viz.watch(model) as run:
        step(np.ones(3))
    record = weakref.ref(run._record())
    del run
    gc.collect()
    assert record() is None


def test_mistakes_are_told():
    model = nn.Linear(2, 1)
    for arguments, error, message in [
        ([np.sin], TypeError, "takes an nn.Module"),
        ([nn.ReLU()], ValueError, "no parameters"),
        ([model, np.ones((3, 2))], ValueError, "both"),
        ([model, np.ones((3, 3)), [0, 1, 0]], ValueError, r"shape \(n, 2\)"),
    ]:
        with pytest.raises(error, match=message), viz.watch(*arguments):
            pass
    with pytest.raises(ValueError, match="give x and y"), viz.watch(model, classes="ab"):
        pass
    with pytest.warns(tg.UsageWarning, match="no backward pass"), viz.watch(model) as run:
        model(np.ones(2))
    assert run.findings == [] and len(run.table()["step"]) == 0
    with pytest.raises(ValueError, match="no step has been recorded"):
        run.save("run.html")


@pytest.mark.parametrize("rows", [2, 50])
@pytest.mark.parametrize("wrap", [lambda f: f, tg.recompute])
def test_the_op_that_made_a_nan_is_named_though_the_graph_dropped_its_result(rows, wrap):
    model = nn.Linear(3, 4)
    with viz.watch(model) as run, np.errstate(invalid="ignore"):
        (wrap(lambda x: np.log(model(x) - 9))(tg.rand(rows, 3)) + 1).mean().backward()
    assert run.findings[0].evidence == "after that layer, log made a NaN"
