"""`fit(jit="auto")`."""

import contextlib
import cProfile
import inspect
import logging
import sys

import numpy as np
import pytest

import tinygrad_mlp as tg
from tests.compiler.twins import assert_close
from tinygrad_mlp import nn, optim
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.training import backends
from tinygrad_mlp.training.backends import choose_backend

SMALL, WIDE = [64, 64, 10], [784, 1024, 10]


def chosen(sizes, steps, shape=(32, 64), dtype=float):
    backend = choose_backend("auto", nn.MLP(sizes), np.zeros(shape, dtype), steps)
    return backend and backend.name


def test_it_goes_by_the_size_of_the_job():
    assert [chosen(SMALL, steps) for steps in (10, 400, 100_000)] == [None, None, "native"]
    assert [chosen(WIDE, 200, (rows, 784)) for rows in (1, 256)] == [None, "native"]
    assert chosen(SMALL, 400, (64, 1, 28, 28)) == chosen(SMALL, 400, (64, 512), int) == "native"


def test_it_does_without_llvm(monkeypatch):
    monkeypatch.setitem(sys.modules, "tinygrad_mlp.compiler.native", None)
    assert [chosen(WIDE, steps, (256, 784)) for steps in (200, 100_000)] == [None, "numpy"]


def test_it_does_without_an_llvm_that_cannot_load(monkeypatch):
    class Unloadable:
        def find_spec(self, name, path, target=None):
            if name == "tinygrad_mlp.compiler.native":
                raise OSError("Could not find/load shared object file")  # As llvmlite does.

    def losses(jit):
        tg.manual_seed(0)
        model, data = nn.Linear(2, 2), tg.data.moons(64)
        optimizer = optim.Adam(model.parameters())
        return tg.fit(model, *data, loss=F.cross_entropy, optimizer=optimizer, epochs=2, jit=jit)

    monkeypatch.delitem(sys.modules, "tinygrad_mlp.compiler.native", raising=False)
    monkeypatch.setattr(sys, "meta_path", [Unloadable(), *sys.meta_path])
    monkeypatch.setattr(backends, "_STEPS_TO_PAY_OFF", 1)
    assert chosen(SMALL, 100_000) == "numpy"
    assert_close(losses("auto")["loss"], losses(False)["loss"])


def counting(model, x):
    model.calls += 1
    return x * (1 + model.calls / 100)


@pytest.mark.parametrize("prepare", [counting, lambda model, x: x / float(x.max())])
def test_a_model_that_cannot_be_compiled_trains_as_it_is_and_quietly(prepare, monkeypatch):
    class Model(nn.Linear):
        calls = 0

        def forward(self, x):
            return super().forward(prepare(self, x))

    def trained(jit):
        tg.manual_seed(0)
        model, (x, y) = Model(2, 2), tg.data.moons(64)
        optimizer = optim.Adam(model.parameters())
        history = tg.fit(model, x, y, loss=F.cross_entropy, optimizer=optimizer, epochs=4, jit=jit)
        return dict(history), model.state_dict(), model.calls

    monkeypatch.setattr(backends, "_STEPS_TO_PAY_OFF", 1)
    assert_close(trained("auto"), trained(False))
    with pytest.warns(tg.UsageWarning, match="uncompiled"):
        trained("native")


def test_it_is_the_default():
    assert inspect.signature(tg.fit).parameters["jit"].default == "auto"


def keeps_a_graph(model, x):
    penalty = model.bias.sum() * getattr(model, "earlier", 0)
    model.earlier = (model.weight * x.mean()).sum()
    return x + penalty


LOG = logging.getLogger("training")


@pytest.mark.parametrize(
    "effect",
    [
        lambda model, x: print("step") or x,
        lambda model, x: LOG.warning("step") or x,
        lambda model, x: breakpoint() or x,
        lambda model, x: model.seen.append(len(x)) or x,
        lambda model, x: x * next(model.scales),
        lambda model, x: x if x.mean() < 0.55 else model.seen.append(1) or x,
        keeps_a_graph,
    ],
)
def test_it_loses_no_effect(effect, monkeypatch, capsys, caplog):
    class Model(nn.Linear):
        def forward(self, x):
            return super().forward(effect(self, x))

    def trained(**options):
        tg.manual_seed(0)
        model, data = Model(2, 2), tg.data.moons(128)
        model.seen, model.scales = [], iter(np.linspace(1, 2, 99))
        options |= {"optimizer": optim.SGD(model.parameters()), "validation": data, "epochs": 3}
        history = tg.fit(model, *data, loss=F.cross_entropy, **options)
        told = len(capsys.readouterr().out), len(caplog.records)
        caplog.clear()
        return dict(history), model.state_dict(), model.seen, told

    monkeypatch.setattr(backends, "_STEPS_TO_PAY_OFF", 1)
    monkeypatch.setattr(sys, "breakpointhook", lambda: print("stopped"))
    assert_close(trained(), trained(jit=False))


def test_it_runs_eagerly_under_a_debugger(monkeypatch, traces):
    monkeypatch.setattr(backends, "_STEPS_TO_PAY_OFF", 1)
    monkeypatch.setattr(sys, "gettrace", lambda: print)
    model = nn.Linear(2, 2)
    optimizer = optim.SGD(model.parameters())
    tg.fit(model, *tg.data.moons(64), loss=F.cross_entropy, optimizer=optimizer, epochs=2)
    assert traces == []


@pytest.mark.parametrize("jit", ["auto", True])
def test_validation_and_metrics_are_compiled_too(jit, monkeypatch):
    calls, forward = [], nn.Linear.forward

    def trained(jit):
        tg.manual_seed(0)
        model, data = nn.Sequential(nn.Linear(2, 2), nn.Dropout(0.1)), tg.data.moons(128)
        metrics = {"accuracy": "accuracy", "mean": lambda output, y: output.mean()}
        options = {"optimizer": optim.Adam(model.parameters()), "epochs": 5, "metrics": metrics}
        with cProfile.Profile() as profile:
            history = tg.fit(
                model, *data, loss=F.cross_entropy, validation=data, jit=jit, **options
            )
        calls.append(sum(x.callcount for x in profile.getstats() if x.code is forward.__code__))
        return dict(history)

    monkeypatch.setattr(backends, "_STEPS_TO_PAY_OFF", 1)
    assert_close(trained(jit), trained(False))
    assert calls == [3, 64]  # One trace for the step, and one for each set of scores.


@pytest.mark.parametrize("jit", ["auto", "native", True])
def test_a_setting_that_changes_at_each_epoch_stops_costing_traces(jit, monkeypatch, traces):
    settings = {"weight": 1.0}
    monkeypatch.setattr(backends, "_STEPS_TO_PAY_OFF", 1)

    def losses(jit):
        tg.manual_seed(0)
        model, settings["weight"] = nn.Linear(2, 2), 1.0
        return tg.fit(
            model,
            *tg.data.moons(128),
            loss=lambda output, target: settings["weight"] * F.cross_entropy(output, target),
            optimizer=optim.Adam(model.parameters()),
            epochs=30,
            on_epoch=lambda history: settings.update(weight=1 / (1 + history.epochs)),
            jit=jit,
        )["loss"]

    warning = pytest.warns(tg.UsageWarning, match=r"settings\['weight'\]` differs too often")
    with contextlib.nullcontext() if jit == "auto" else warning:
        assert_close(losses(jit), losses(False))
    assert len(traces) == 8
