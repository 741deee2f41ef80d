"""`fit` reports the true score, and trains what was meant."""

import functools
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_mlp as tg
from tests.core.support import peak_bytes
from tinygrad_mlp import nn, optim, viz
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.training import evaluation

RANDOM = np.random.default_rng(0)
X, SEQUENCES = RANDOM.normal(size=(60, 3)), RANDOM.normal(size=(60, 5, 3))
LABELS, TOKENS = RANDOM.integers(0, 3, 60), RANDOM.integers(0, 3, (60, 5))
HALF_IGNORED = np.where(np.arange(60) < 30, -100, LABELS)
PADDED = np.where(np.arange(5) < np.arange(60)[:, None] / 12, TOKENS, 0)


class Head(nn.Module):
    """A linear layer, whose output is then arranged by a function."""

    def __init__(self, arrange=lambda out: out):
        self.layer, self.arrange = nn.Linear(3, 3), arrange

    def forward(self, x):
        return self.arrange(self.layer(x))


def scores(model, x, y, loss, batch_size=7, **options):
    """The history of one epoch that changes nothing."""
    optimizer = optim.SGD(model.parameters(), lr=0)
    options |= {"epochs": 1, "batch_size": batch_size, "validation": (x, y)}
    history = tg.fit(model, x, y, loss=loss, optimizer=optimizer, **options)
    return {name: values[0] for name, values in history.items()}


def flat_loss(out, y):
    return F.cross_entropy(out.reshape(-1, 3), y.reshape(-1), ignore_index=0)


def masked_error(out, y):
    return (((out - y) ** 2) * (y > 0)).sum() / ((y > 0).sum() + 1e-9)


LOSSES = {
    "ignored labels": (Head(), X, HALF_IGNORED, F.cross_entropy),
    "class weights": (Head(), X, np.sort(LABELS), nn.CrossEntropyLoss([1.0, 9.0, 3.0])),
    "nll": (Head(), X, HALF_IGNORED, lambda out, y: F.nll_loss(out.log_softmax(1), y)),
    "a wrapped loss": (Head(), SEQUENCES, PADDED, flat_loss),
    "a sum": (Head(), X, X, functools.partial(F.mse_loss, reduction="sum")),
    "flat outputs": (Head(lambda out: out.reshape(-1, 3)), SEQUENCES, PADDED, flat_loss),
    "time first": (
        Head(lambda o: o.swapaxes(0, 1)),
        SEQUENCES,
        PADDED,
        lambda o, y: flat_loss(o, y.T),
    ),
    "two outputs": (
        Head(lambda o: (o, (o * o).mean())),
        X,
        X,
        lambda o, y: F.l1_loss(o[0], y) + o[1],
    ),
}


BUILT_IN = ["ignored labels", "class weights", "a sum"]
any_batch_size = pytest.mark.parametrize("batch_size", [1, 5, 7, None])


@any_batch_size
@pytest.mark.parametrize("most_numbers", [48, 10_000])
@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_loss_is_that_of_all_rows(name, batch_size, most_numbers, monkeypatch):
    monkeypatch.setattr(evaluation, "_MOST_NUMBERS", most_numbers)
    model, x, y, loss = LOSSES[name]
    expected = loss(model(x), tg.Tensor(y)).item()
    assert_allclose(scores(model, x, y, loss, batch_size)["val_loss"], expected)


@any_batch_size
@pytest.mark.parametrize("name", LOSSES)
def test_a_loss_whose_reduction_is_given_is_that_of_all_rows(name, batch_size):
    model, x, y, loss = LOSSES[name]
    found = scores(model, x, y, loss, batch_size, reduction="sum" if name == "a sum" else "mean")
    assert_allclose(found["val_loss"], loss(model(x), tg.Tensor(y)).item())


@any_batch_size
def test_any_other_loss_gets_all_rows_at_once_and_no_trial_batches(batch_size):
    def loss(out, y):
        seen.extend([] if model.training else [len(out)])
        return masked_error(out, y)

    model, y, seen = Head(), np.sort(X, axis=0), []
    found = scores(model, X, y, loss, batch_size)
    assert_allclose(found["val_loss"], masked_error(model(X), y).item())
    assert seen == [60, 60]  # Before training, and after the epoch.


# At a batch size of 5, the outputs' first axis has that length by chance.
@pytest.mark.parametrize("batch_size", [5, 7])
@pytest.mark.parametrize(
    ("model", "x", "y", "loss"),
    [
        *(LOSSES[name] for name in ("flat outputs", "time first", "two outputs")),
        (Head(lambda o: (o, tg.ones(5))), X, X, lambda o, y: F.l1_loss(o[0], y) + o[1].sum()),
    ],
)
def test_outputs_that_cannot_be_joined_need_the_reduction(model, x, y, loss, batch_size):
    with pytest.raises(ValueError, match='pass reduction="mean"'):
        scores(model, x, y, loss, batch_size)


def test_outputs_that_are_too_large_need_the_reduction(monkeypatch):
    monkeypatch.setattr(evaluation, "_MOST_NUMBERS", 48)
    with pytest.raises(ValueError, match='pass reduction="mean"'):
        scores(Head(), X, X, masked_error)


def signs(out, y):
    return np.mean((out > 0) == y)


def largest(out, labels, ignored=-100):
    return np.mean((out.argmax(-1) == labels)[labels != ignored])


def one_hot(out, y):
    return largest(out, y.argmax(-1))


with_logits = F.binary_cross_entropy_with_logits
ACCURACIES = {
    "partial": (X, X > 0.3, functools.partial(with_logits, pos_weight=np.ones(3)), signs),
    "lambda": (X, X > 0.3, lambda out, y: F.binary_cross_entropy(out.sigmoid(), y), signs),
    "ignored labels": (X, HALF_IGNORED, F.cross_entropy, largest),
    "padding": (SEQUENCES, PADDED, flat_loss, functools.partial(largest, ignored=0)),
    "moved axis": (SEQUENCES, TOKENS, lambda o, y: F.cross_entropy(o.swapaxes(1, 2), y), largest),
    "one-hot, last axis": (SEQUENCES, np.eye(3)[TOKENS], F.mse_loss, one_hot),
    "one-hot, as the loss has it": (SEQUENCES, np.eye(3)[TOKENS], F.cross_entropy, one_hot),
    "±1": (X, 2 * np.eye(3)[LABELS] - 1, F.mse_loss, one_hot),
    "a margin": (X, LABELS, lambda o, y: F.cross_entropy(o - 2 * F.one_hot(y, 3), y), largest),
    "mining": (X, LABELS, lambda o, y: F.cross_entropy(o[:1], y[:1]), largest),
    "one against all": (X, LABELS, lambda o, y: with_logits(o, F.one_hot(y, 3)), largest),
    "two terms": (
        X,
        LABELS,
        lambda o, y: F.cross_entropy(o, y) + F.cross_entropy(o, o.softmax(1)),
        largest,
    ),
}


@pytest.mark.parametrize("batch_size", [1, 7, None])
@pytest.mark.parametrize("name", ACCURACIES)
def test_accuracy_follows_the_loss(name, batch_size):
    x, y, loss, accuracy = ACCURACIES[name]
    found = scores(model := Head(), x, y, loss, batch_size, metrics="accuracy")
    assert_allclose([found["accuracy"], found["val_accuracy"]], accuracy(model(x).data, y))


def masked_by_hand(out, y):
    losses = F.cross_entropy(out.reshape(-1, 3), y.reshape(-1), reduction="none")
    return (losses * (y.reshape(-1) != 0)).mean()


def unknown(out, y):
    return out.mean()


@pytest.mark.parametrize(
    ("x", "y", "loss"),
    [
        (X, X > 0, unknown),
        (X, HALF_IGNORED, unknown),
        (SEQUENCES, TOKENS, unknown),
        (SEQUENCES[:, :3], TOKENS[:, :3], unknown),
        (SEQUENCES[:, :3], PADDED[:, :3], masked_by_hand),
        (SEQUENCES, PADDED, masked_by_hand),
    ],
)
def test_accuracy_says_when_it_cannot_be_known(x, y, loss):
    with pytest.raises(ValueError, match=r"cannot tell.*Give your own"):
        scores(Head(), x, y, loss, metrics="accuracy")


def test_a_modules_own_train_method_is_followed():
    class Frozen(nn.Sequential):
        def train(self, mode=True):
            super().train(mode)
            self[0].eval()
            return self

    model = Frozen(nn.BatchNorm1d(3), nn.BatchNorm1d(3))
    scores(model, X, X, F.mse_loss, batch_size=20)
    assert [layer.num_batches_tracked.item() for layer in model] == [0, 3]


def test_parameters_that_the_optimiser_lacks_warn():
    model = nn.MLP([3, 3, 3])
    options = {"loss": F.mse_loss, "optimizer": optim.SGD(model.parameters()), "epochs": 1}
    model[2] = nn.Linear(3, 3)
    with pytest.warns(tg.UsageWarning, match=r"lacks.*2\.weight, 2\.bias"):
        tg.fit(model, X, X, **options)
    model[2].requires_grad_(False)
    tg.fit(model, X, X, **options)


def test_a_rate_that_an_earlier_schedule_has_spent_warns():
    model = Head()
    options = {"loss": F.mse_loss, "optimizer": optim.SGD(model.parameters()), "epochs": 2}
    scheduler = optim.lr_scheduler.CosineAnnealingLR(options["optimizer"], 2)
    tg.fit(model, X, X, scheduler=scheduler, **options)
    with pytest.warns(tg.UsageWarning, match="learning rate to 0"):
        tg.fit(model, X, X, **options)


def test_a_memory_mapped_file_is_read_a_batch_at_a_time(tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float64, (8000, 500))
    model, y = nn.Linear(500, 2), np.zeros(8000, int)
    options = {"loss": F.cross_entropy, "optimizer": optim.SGD(model.parameters()), "epochs": 1}
    options |= {"validation": 0.5, "metrics": "accuracy", "batch_size": 64}
    assert peak_bytes(lambda: tg.fit(model, x, y, **options)) < x.nbytes / 16


def test_no_thread_is_started_without_a_bar(monkeypatch):
    monkeypatch.setattr("tqdm.tqdm.monitor", None)
    monkeypatch.setattr(threading.Thread, "start", lambda self: pytest.fail("a thread started"))
    scores(Head(), X, X, F.mse_loss, progress=False)


@pytest.mark.parametrize("name", ["modules", "children", "parameters", "buffers", "train", "eval"])
@pytest.mark.parametrize("kind", [list, nn.ModuleList])
def test_an_attribute_may_be_named_like_a_method(name, kind):
    inner = Head()
    setattr(inner, name, kind([nn.Tanh()]))
    model = nn.Sequential(inner)
    assert scores(model, X, X, F.mse_loss)["val_loss"] > 0
    for each in (model, inner):
        assert f"{name}.0" in each.summary(X) and "Linear" in viz.draw_model(each, X).source
