import io
import signal
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_mlp as tg
from tests.checkpoint.runs import X, Y, everything, new_run, train
from tinygrad_mlp import nn, optim
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.optim.lr_scheduler import CosineAnnealingLR


def fit(model, optimizer, x=X, y=Y, **options):
    options = {"loss": F.cross_entropy, "epochs": 3, "batch_size": 8} | options
    return tg.fit(model, x, y, optimizer=optimizer, **options)


def loss_that(action, *, at):
    """Cross-entropy, except that call number `at` gives `action(loss)`."""
    calls = []

    def loss(output, target):
        calls.append(None)
        value = F.cross_entropy(output, target)
        return action(value) if len(calls) == at else value

    return loss


def test_it_is_the_loop_that_one_would_write():
    run = new_run(lr=0.1)
    train(*run, 3, CosineAnnealingLR(run[1], 4))
    expected = everything(*run)
    run = new_run(lr=0.1)
    scheduler = CosineAnnealingLR(run[1], 4)
    history = fit(*run, scheduler=scheduler, validation=(X, Y), metrics=["accuracy"])
    assert_equal(everything(*run), expected)
    assert list(history) == ["loss", "accuracy", "val_loss", "val_accuracy", "lr"]
    assert_allclose(history["lr"], 0.05 + 0.05 * np.cos(np.pi * np.arange(3) / 4))
    assert (history.epochs, history.stopped_early, history.best_epoch) == (3, False, None)


def test_it_learns():
    model = nn.MLP([2, 16, 2])
    history = fit(
        model,
        optim.Adam(model.parameters(), lr=0.03),
        *tg.data.moons(200),
        epochs=30,
        batch_size=32,
        validation=0.25,
        metrics="accuracy",
    )
    assert history["val_accuracy"][-1] > 0.9 and history["loss"][-1] < history["loss"][0] / 3


def test_losses_weigh_rows_equally_and_metrics_see_all_rows():
    model = nn.Linear(2, 2)
    metrics = {"rows": lambda output, target: len(output), "hits": "accuracy"}
    history = fit(
        model, optim.SGD(model.parameters(), 0), batch_size=7, validation=(X, Y), metrics=metrics
    )
    assert_allclose(history["loss"] + history["val_loss"], F.cross_entropy(model(X), Y).item())
    assert history["val_rows"] == [24] * 3
    assert history["hits"][0] == np.mean(model(X).data.argmax(axis=1) == Y)


@pytest.mark.parametrize("training", [True, False])
def test_it_trains_in_train_mode_validates_in_eval_mode_and_puts_modes_back(training):
    model, optimizer = new_run()
    model.train(training)
    with tg.no_grad():
        history = fit(model, optimizer, validation=(X, Y))
    assert {module.training for module in model.modules()} == {training}
    assert model[1].num_batches_tracked.item() == 9
    assert_allclose(history["val_loss"][-1], F.cross_entropy(model.eval()(X), Y).item())


def test_a_part_set_to_eval_stays_so():
    model, optimizer = new_run()
    model[1].eval()
    fit(model, optimizer, validation=(X, Y))
    assert model[1].num_batches_tracked.item() == 0


@pytest.mark.parametrize(
    ("options", "steps"), [({"batch_size": None}, 1), ({}, 3), ({"drop_last": True}, 2)]
)
def test_batch_options(options, steps):
    model, optimizer = new_run()
    fit(model, optimizer, **({"epochs": 1, "batch_size": 10} | options))
    assert optimizer.state[model[0].weight]["step"] == steps


def test_clipping():
    model, optimizer = new_run(0, "SGD", lr=1)
    before = np.concatenate([p.numpy().ravel() for p in model.parameters()])
    fit(model, optimizer, epochs=1, batch_size=None, max_grad_norm=0.01)
    after = np.concatenate([p.numpy().ravel() for p in model.parameters()])
    assert np.linalg.norm(after - before) == pytest.approx(0.01, rel=1e-4)


@pytest.mark.parametrize(("min_delta", "best"), [(0, 4), (0.015, 3)])
@pytest.mark.parametrize("epochs", [6, 50])
def test_early_stopping_keeps_the_best_weights(min_delta, best, epochs):
    # The weight rises by 0.1 an epoch, so the validation loss (w − 0.5)² is least at index 4.
    model = nn.Linear(1, 1, bias=False)
    model.weight.data = [[0.0]]

    def loss(output, target):
        return -output.sum() if model.training else F.mse_loss(output, target)

    options = {"validation": ([[1]], [[0.5]]), "patience": 3, "min_delta": min_delta}
    optimizer = optim.SGD(model.parameters(), 0.1)
    history = fit(model, optimizer, [[1]], [[0]], loss=loss, epochs=epochs, **options)
    assert (history.best_epoch, history.epochs) == (best, min(best + 4, epochs))
    assert history.stopped_early == (epochs == 50)
    assert model.weight.item() == pytest.approx(0.1 * (best + 1))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda value: value * np.inf, "the loss is not finite in epoch 2, batch 1"),
        (lambda value: np.sqrt(value - value.detach()), "gradient of 0.weight is not finite"),
    ],
)
@pytest.mark.filterwarnings("ignore:a gradient is NaN, since the derivative of sqrt")
def test_a_non_finite_step_leaves_weights_statistics_and_optimiser_unspoiled(action, message):
    run = new_run()
    fit(*run, epochs=1)
    expected = everything(*run)[:2]
    run = new_run()
    with pytest.raises(FloatingPointError, match=message) as caught:
        fit(*run, loss=loss_that(action, at=4))
    assert_equal(everything(*run)[:2], expected)
    assert caught.value.history.epochs == 1


@pytest.mark.parametrize("jit", [False, True])
def test_a_gradient_whose_square_overflows_is_refused_unless_it_is_clipped(jit):
    def steep(output, target):
        return F.cross_entropy(output, target) * 1e25

    model = nn.Linear(2, 2, dtype=np.float32)
    optimizer, before = optim.Adam(model.parameters()), model.state_dict()
    with pytest.raises(FloatingPointError, match="weight is too large to square in float32"):
        fit(model, optimizer, loss=steep, jit=jit)
    assert_equal(model.state_dict(), before)
    fit(model, optimizer, loss=steep, jit=jit, max_grad_norm=1)
    assert np.isfinite(optimizer.state[model.weight]["exp_avg_sq"]).all()
    assert (model.weight.data != before["weight"]).all()


def test_divergence_is_one_error_without_warnings():
    model = nn.Linear(2, 2)
    with pytest.raises(FloatingPointError, match="Lower the learning rate"):
        fit(model, optim.SGD(model.parameters(), 1e6), X, X, loss=F.mse_loss, epochs=100)
    assert np.isfinite(model.weight.data).all()


@pytest.fixture
def ctrl_c():
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # Ignored in background jobs.
    yield lambda: signal.raise_signal(signal.SIGINT)
    assert signal.signal(signal.SIGINT, before) is signal.default_int_handler


def test_ctrl_c_in_the_middle_of_an_update_lets_the_step_finish(ctrl_c):
    run = new_run()
    fit(*run, epochs=1, batch_size=None)
    expected = everything(*run)

    run = new_run()
    update = run[1].update_parameter

    def interrupted_update(*arguments):
        del run[1].update_parameter
        ctrl_c()
        update(*arguments)

    run[1].update_parameter = interrupted_update
    with pytest.raises(KeyboardInterrupt):
        fit(*run, batch_size=None)
    assert_equal(everything(*run), expected)


def test_a_second_ctrl_c_does_not_wait(ctrl_c):
    run = new_run()
    before = run[0].state_dict()
    with pytest.raises(KeyboardInterrupt):
        fit(*run, loss=loss_that(lambda value: (ctrl_c(), ctrl_c(), value)[-1], at=1))
    assert_equal(run[0].state_dict(), before)


def test_it_runs_outside_the_main_thread():
    found = []
    thread = threading.Thread(target=lambda: found.append(fit(*new_run())))
    thread.start()
    thread.join()
    assert found[0].epochs == 3


def test_two_calls_with_a_checkpoint_between_equal_one(tmp_path):
    def run_for(epochs, run):
        return fit(*run, epochs=epochs, validation=0.25, scheduler=CosineAnnealingLR(run[1], 5))

    run = new_run(lr=0.1)
    whole = run_for(5, run)
    expected = everything(*run)
    run = new_run(lr=0.1)
    first = run_for(2, run)
    tg.save(tmp_path / "run", *run)
    run = new_run(1)
    tg.load(tmp_path / "run", *run)
    second = run_for(3, run)
    assert_equal(everything(*run), expected)
    assert {name: first[name] + second[name] for name in whole} == whole


def test_a_run_stopped_at_any_moment_resumes_exactly(tmp_path, ctrl_c):
    def start(seed=0, **options):
        run = new_run(seed, lr=0.1)
        scheduler = CosineAnnealingLR(run[1], 20)
        options |= {"validation": (X[:8], 1 - Y[:8]), "patience": 3, "scheduler": scheduler}
        history = fit(*run, epochs=20, **options)
        return everything(*run), history, vars(history)

    expected = start()
    assert expected[1].stopped_early
    for moment in range(2, 4 * expected[1].epochs + 2, 3):  # Training and validation batches.
        options = {"checkpoint": tmp_path / f"{moment}", "resume": True}
        with pytest.raises(KeyboardInterrupt):
            start(loss=loss_that(lambda value: (ctrl_c(), value)[-1], at=moment), **options)
        assert_equal(start(1 if moment > 5 else 0, **options), expected)
        assert_equal(start(2, **options), expected)  # A finished run trains no further.


def test_a_checkpoint_is_not_overwritten_or_resumed_as_another_run(tmp_path):
    path = tmp_path / "run"
    run = new_run()
    fit(*run, checkpoint=path)
    saved, other = path.read_bytes(), new_run(1)
    before = everything(*other)
    with pytest.raises(FileExistsError, match="resume=True"):
        fit(*other, checkpoint=path)
    with pytest.raises(ValueError, match="same validation"):
        fit(*other, checkpoint=path, resume=True, validation=0.5)
    with pytest.raises(ValueError, match="patience"):
        fit(*other, checkpoint=path, resume=True, patience=2)
    assert_equal(everything(*other), before)
    assert path.read_bytes() == saved

    tg.load(path, other[0])
    assert_equal(other[0].state_dict(), run[0].state_dict())
    tg.save(path, *run)
    with pytest.raises(ValueError, match="did not write it"):
        fit(*other, checkpoint=path, resume=True)


def test_on_epoch_sees_each_epoch():
    seen = []
    history = fit(*new_run(), on_epoch=lambda history: seen.append(history["loss"][-1]))
    assert seen == history["loss"]


@pytest.mark.parametrize(
    ("terminal", "progress", "shown"),
    [(True, None, True), (False, None, False), (True, False, False), (False, True, True)],
)
def test_the_progress_bar_stays_out_of_logs(monkeypatch, capsys, terminal, progress, shown):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    fit(*new_run(), progress=progress)
    text = stream.getvalue()
    assert ("epoch 3/3" in text and "9/9" in text and "loss=" in text) if shown else text == ""
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"epochs": -1}, "epochs"),
        ({"batch_size": 0.5}, "batch_size"),
        ({"patience": 0}, "patience"),
        ({"max_grad_norm": 0}, "max_grad_norm"),
        ({"loss": "mse"}, "loss must be a function"),
        ({"loss": nn.MSELoss}, r"nn.MSELoss\(\)"),
        ({"loss": lambda output, target: 1.0}, "must return a Tensor"),
        ({"metrics": ["precision"]}, "a metric is"),
        ({"metrics": {"loss": "accuracy"}}, "is taken"),
        ({"jit": "fast"}, "jit must be"),
        ({"resume": True}, "needs checkpoint"),
        ({"scheduler": 3}, "made for this optimiser"),
        ({"validation": X}, "a pair"),
        ({"validation": 1.0}, "leaves none"),
        ({"validation": (X[:, :1], Y)}, "trying the validation"),
    ],
)
def test_nonsense_is_refused_before_training(options, message):
    run = new_run()
    before = everything(*run)[0]
    with pytest.raises((ValueError, TypeError), match=message):
        fit(*run, **options)
    assert_equal(everything(*run)[0], before)


def test_another_models_optimiser_is_refused():
    with pytest.raises(ValueError, match="no trainable parameter of this model"):
        fit(new_run()[0], new_run()[1])


@pytest.mark.parametrize("validation", [None, 0.25])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": {"errors": lambda output, target: target}}, "'errors' must give one number"),
        ({"metrics": lambda output: 0}, "positional argument"),
        ({"on_epoch": 3}, "on_epoch must be a function"),
    ],
)
def test_a_faulty_metric_or_callback_is_reported_before_training(options, message, validation):
    run = new_run()
    before = everything(*run)
    with pytest.raises((ValueError, TypeError), match=message):
        fit(*run, validation=validation, **options)
    assert_equal(everything(*run), before)


@pytest.mark.parametrize(
    ("loss", "last"),
    [(F.binary_cross_entropy, nn.Sigmoid()), (nn.BCEWithLogitsLoss(), nn.Identity())],
)
def test_binary_accuracy_takes_its_threshold_from_the_loss(loss, last):
    model = nn.Sequential(nn.Linear(1, 1), last)
    model[0].load_state_dict({"weight": [[1]], "bias": [0]})
    x, y = [[-0.2], [0.2], [0.3], [3]], [[0], [1], [1], [0]]
    history = fit(model, optim.SGD(model.parameters(), 0), x, y, loss=loss, metrics="accuracy")
    assert history["accuracy"] == [0.75] * 3


def test_accuracy_refuses_to_guess_a_threshold():
    model = nn.Linear(2, 1)
    with pytest.raises(ValueError, match="threshold"):
        fit(
            model, optim.SGD(model.parameters()), X, Y[:, None], loss=F.mse_loss, metrics="accuracy"
        )
