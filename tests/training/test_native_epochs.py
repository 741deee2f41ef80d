"""`fit(jit="native")` runs its epochs in machine code, and keeps all that `fit` promises."""

import signal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_equal

import tinygrad_mlp as tg
from tests.checkpoint.runs import everything
from tests.compiler.twins import assert_close
from tinygrad_mlp import nn, optim
from tinygrad_mlp.compiler.native import batch_loop
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.training import loop
from tinygrad_mlp.training.step import Step

X = np.random.default_rng(0).normal(size=(203, 6))
Y = (X[:, 0] * X[:, 1] > 0).astype(int)


class Noisy(nn.Module):
    """It draws in three ways, and leaves a result in an attribute."""

    def __init__(self):
        self.hidden, self.out = nn.Linear(6, 20), nn.Linear(20, 2)

    def forward(self, x):
        hidden = self.hidden(x + 0.1 * tg.randn(*x.shape)) * tg.randint(1, 3, (20,))
        self.activity = (hidden * hidden).mean(0).detach()
        return self.out(F.dropout(hidden.tanh(), 0.2, self.training))


class Branching(nn.Module):
    """Only one of its branches sets the attribute, which it computes before it decides."""

    def __init__(self):
        self.net = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 2))

    def forward(self, x):
        out = self.net(x)
        mean = out.mean(0).detach()
        if out[0, 0] - out[1, 0] > 1:
            return out / 2
        self.activity = mean
        return out


def regularised():
    layers = [nn.Linear(6, 17), nn.BatchNorm1d(17), nn.ReLU(), nn.Dropout(0.3), nn.Linear(17, 9)]
    return nn.Sequential(*layers, nn.LayerNorm(9), nn.GELU(), nn.Dropout(0.1), nn.Linear(9, 2))


def convolutional():
    class Images(nn.Module):
        def forward(self, x):
            return x.reshape(-1, 1, 2, 3)

    layers = [nn.Conv2d(1, 3, 3, padding=1), nn.BatchNorm2d(3), nn.MaxPool2d(2), nn.Flatten()]
    return nn.Sequential(Images(), *layers, nn.Linear(3, 2))


def momentum(parameters):
    return optim.SGD(parameters, 0.05, momentum=0.9, weight_decay=0.01)


def run(jit, make=regularised, optimizer=momentum, x=X, y=Y, **options):
    """All that a run leaves behind, with the error that ended it."""
    tg.manual_seed(0)
    model = make()
    optimizer, error = optimizer(model.parameters()), None
    options = {"loss": F.cross_entropy, "epochs": 3, "batch_size": 8} | options
    try:
        history = tg.fit(model, x, y, optimizer=optimizer, jit=jit, **options)
        extras = [p.grad for p in model.parameters()], getattr(model, "activity", 0)
    except FloatingPointError as caught:
        history, error, extras = caught.history, str(caught), None
    return {"history": dict(history), "error": error, "state": everything(model, optimizer)}, extras


@pytest.fixture
def plain_calls(monkeypatch):
    """The rows of each step that is called from Python."""
    rows, call = [], Step.__call__
    monkeypatch.setattr(Step, "__call__", lambda self, x: rows.append(x) or call(self, x))
    return rows


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"optimizer": optim.AdamW, "max_grad_norm": 0.5, "validation": 0.2},
        {"optimizer": lambda p: optim.RMSprop(p, 1e-3, eps=1e-3, momentum=0.5, centered=True)},
        {"optimizer": optim.Adadelta},
        {"optimizer": lambda p: optim.Adagrad(p, lr_decay=0.01, eps=1e-3)},
        {"make": Noisy, "drop_last": True, "optimizer": lambda p: optim.Adam(p, amsgrad=True)},
        {"make": convolutional, "shuffle": False, "y": Y.astype(float)},
        {"make": Noisy, "optimizer": lambda p: optim.SGD(p, 0.1, momentum=0.5, dampening=0.5)},
    ],
)
def test_it_is_the_eager_run_with_few_calls_from_python(options, plain_calls):
    native = run("native", **options)
    assert len(plain_calls) <= 7  # To trace, and for each epoch's smaller last batch.
    assert_close(native, run(False, **options))


@pytest.mark.parametrize("make", [regularised, Noisy, Branching])
def test_no_bit_depends_on_how_an_epoch_is_cut_up(make, monkeypatch):
    whole = run("native", make)
    monkeypatch.setattr(batch_loop, "_MOST_ROWS", 24)
    assert_equal(run("native", make)[0], whole[0])
    monkeypatch.setattr(batch_loop, "_SECONDS_AWAY", 0)
    assert_equal(run("native", make)[0], whole[0])
    monkeypatch.setattr(batch_loop.BatchLoop, "run", lambda self, enter, rows, total: (0, total))
    assert_equal(run("native", make)[0], whole[0])


@pytest.mark.parametrize("rows", range(120, 200, 16))
def test_a_branch_that_goes_the_other_way_undoes_the_step_that_found_it(rows, plain_calls):
    options = {"make": Branching, "x": X[:rows], "y": Y[:rows]}
    native = run("native", **options)
    assert 6 < len(plain_calls) < 3 * rows // 8
    assert_close(native, run(False, **options))


@pytest.mark.parametrize("row", [50, 199, 202])
def test_a_bad_batch_is_found_before_its_update(row):
    y = np.eye(2)[Y]
    y[row] = 1e200
    options = {"optimizer": optim.AdamW, "loss": F.mse_loss, "y": y, "shuffle": False}
    native = run("native", **options)
    assert f"in epoch 1, batch {row // 8 + 1}," in native[0]["error"]
    # Only the eager step has used up the bad batch's random numbers.
    assert_close(native[0]["state"][:2], run(False, **options)[0]["state"][:2])


def test_a_bad_label_raises_the_eager_error():
    with pytest.raises(ValueError, match="labels from 0 to 1, but got 7"):
        run("native", y=np.where(np.arange(len(Y)) == 100, 7, Y), shuffle=False)


def memory_mapped(x, folder):
    np.save(folder / "x.npy", x)
    return np.load(folder / "x.npy", mmap_mode="r")


def packed(x, folder):
    records = np.zeros(len(x), [("flag", "u1"), ("x", float, 6)])
    records["x"] = x
    return records["x"]


@pytest.mark.parametrize(
    "hold",
    [
        lambda x, folder: pd.DataFrame(x),
        lambda x, folder: np.repeat(x, 2, axis=1)[:, ::2],
        lambda x, folder: x[::-1, ::-1].copy()[::-1, ::-1],
        lambda x, folder: x.astype(np.int16),
        lambda x, folder: x.astype(">f8"),
        memory_mapped,
        packed,
    ],
)
def test_data_as_users_hold_it(hold, tmp_path):
    x = np.round(3 * X)
    assert_close(run("native", x=hold(x, tmp_path)), run("native", x=x))


def test_it_sees_what_changes_between_epochs():
    def changing_run(jit):
        x, models = X.copy(), []

        def change(history):
            x[:] *= 0.5
            models[0][3].p += 0.2
            models[0][0].requires_grad_(history.epochs == 2)

        return run(jit, lambda: models.append(regularised()) or models[0], x=x, on_epoch=change)

    assert_close(changing_run("native"), changing_run(False))


@pytest.mark.parametrize(
    "keep", [lambda x, w: x, lambda x, w: w.detach(), lambda x, w: x.argsort(1)]
)
def test_a_step_that_cannot_loop_is_called_batch_by_batch(keep, plain_calls):
    class Keeping(nn.Linear):
        def forward(self, x):
            self.activity = keep(x, self.weight)
            return super().forward(x)

    native = run("native", lambda: Keeping(6, 2))
    assert len(plain_calls) == 3 * 26
    assert_close(native, run(False, lambda: Keeping(6, 2)))


@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
def test_a_signal_stops_it_between_two_steps(error, monkeypatch):
    def time_out(*_):
        raise TimeoutError

    monkeypatch.setattr(batch_loop, "_MOST_ROWS", 40)
    monkeypatch.setattr(batch_loop, "_SECONDS_AWAY", 0 if error is KeyboardInterrupt else 100)
    blocks, draw = [], batch_loop.Draws.draw

    def draw_or_signal(self, steps):
        blocks.append(steps)
        if len(blocks) == 2:
            signal.raise_signal(signal.SIGINT)
        draw(self, steps)

    tg.manual_seed(0)
    optimizer = optim.Adam((model := regularised()).parameters())
    handler = signal.default_int_handler if error is KeyboardInterrupt else time_out
    before = signal.signal(signal.SIGINT, handler)
    try:
        with monkeypatch.context() as patch, pytest.raises(error):
            patch.setattr(batch_loop.Draws, "draw", draw_or_signal)
            options = {"epochs": 9, "batch_size": 8, "shuffle": False, "jit": "native"}
            tg.fit(model, X, Y, loss=F.cross_entropy, optimizer=optimizer, **options)
    finally:
        signal.signal(signal.SIGINT, before)
    state = everything(model, optimizer)
    rows = 8 * optimizer.state[model[0].weight]["step"]
    assert 56 <= rows < 150
    options = {"x": X[:rows], "y": Y[:rows], "epochs": 1, "shuffle": False}
    assert_equal(run("native", optimizer=optim.Adam, **options)[0]["state"], state)


def test_the_bar_moves_within_an_epoch_and_counts_each_batch(monkeypatch):
    class Bar(loop._NoBar):
        def update(self, count):
            counts.append(count)

    counts = []
    monkeypatch.setattr(loop, "_NoBar", Bar)
    monkeypatch.setattr(batch_loop, "_MOST_ROWS", 40)
    monkeypatch.setattr(batch_loop, "_SECONDS_AWAY", 0)
    run("native", progress=False)
    assert (sum(counts), max(counts)) == (3 * 26, 6)


def test_resuming_is_exact(tmp_path):
    options = {"optimizer": optim.Adam, "checkpoint": tmp_path / "run", "resume": True}
    run("native", epochs=2, **options)
    resumed = run("native", epochs=5, **options)
    assert_equal(resumed[0], run("native", optimizer=optim.Adam, epochs=5)[0])


def test_a_run_is_traced_once_for_each_batch_size(traces):
    run("native", validation=(X, Y))
    assert len(traces) == 2
