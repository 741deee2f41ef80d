"""A compiled step follows every change that the eager step would see."""

import argparse
import copy
import dataclasses
import itertools
import logging
import pickle
import sys
import threading
import tracemalloc

import numpy as np
import pytest

import tinygrad_mlp as tg
from tests.compiler.twins import Twins, assert_close, batch
from tinygrad_mlp import Tensor, nn, optim
from tinygrad_mlp.compiler import cache
from tinygrad_mlp.nn import functional as F


def test_a_learning_rate_of_zero_stops_the_weights(jit, traces):
    twins = Twins(jit)
    twins.step(*batch(), times=2)
    twins.both(lambda training: training.optimizer.param_groups[0].update(lr=0.0))
    before = twins.compiled.model.state_dict()
    twins.step(*batch())
    np.testing.assert_equal(twins.compiled.model.state_dict(), before)
    assert len(traces) == 1


def test_a_schedule_and_adams_step_count_need_one_trace(jit, traces):
    twins = Twins(jit, optimizer=optim.Adam)
    schedules = twins.both(lambda t: optim.lr_scheduler.CosineAnnealingLR(t.optimizer, 10))
    for seed in range(8):
        twins.step(*batch(seed=seed))
        for schedule in schedules:
            schedule.step()
    assert len(traces) == 1


@pytest.mark.parametrize("kind", [optim.SGD, optim.AdamW, optim.RMSprop])
def test_a_cycled_momentum_needs_one_trace(jit, traces, kind):
    twins = Twins(jit, optimizer=kind)
    schedules = twins.both(lambda t: optim.lr_scheduler.OneCycleLR(t.optimizer, 0.1, 8))
    for seed in range(8):
        twins.step(*batch(seed=seed))
        for schedule in schedules:
            schedule.step()
    assert len(traces) == 1


@pytest.mark.parametrize("kind", [optim.Adagrad, optim.Adadelta])
def test_adagrad_and_adadelta_need_one_trace(jit, traces, kind):
    Twins(jit, optimizer=kind).step(*batch(), times=3)
    assert len(traces) == 1


def lbfgs_run(on_closure=lambda f: f, on_step=lambda f: f, is_made_inside=False):
    tg.manual_seed(0)
    model, (x, y) = nn.MLP([2, 4, 1], activation=nn.Tanh), batch(20)

    def new():
        return optim.LBFGS(model.parameters(), max_iter=3, line_search_fn="strong_wolfe")

    optimizer = new()

    @on_closure
    def closure():
        optimizer.zero_grad()
        (loss := F.mse_loss(model(x), y)).backward()
        return loss

    step = on_step(lambda: (new() if is_made_inside else optimizer).step(closure))
    return [step().item() for _ in range(3)], model.state_dict(), optimizer.state_dict()["state"]


@pytest.mark.parametrize("is_made_inside", [False, True])
def test_a_step_of_lbfgs_runs_uncompiled_and_says_so(jit, is_made_inside):
    with pytest.warns(tg.UsageWarning, match="uncompiled, because it uses `LBFGS.step`.*closure"):
        found = lbfgs_run(on_step=jit, is_made_inside=is_made_inside)
    np.testing.assert_equal(found, lbfgs_run(is_made_inside=is_made_inside))


def test_the_closure_of_lbfgs_needs_one_trace(jit, traces):
    assert_close(lbfgs_run(on_closure=jit), lbfgs_run())
    assert len(traces) == 1


def test_dropout_draws_fresh_masks_and_stops_in_eval_mode(jit):
    dropout, x = nn.Dropout(0.5), np.ones(100)
    compiled = jit(dropout)
    masks = [compiled(x).numpy() for _ in range(3)]
    tg.manual_seed(0)
    np.testing.assert_array_equal(masks, [dropout(x).numpy() for _ in range(3)])
    assert not np.array_equal(masks[1], masks[2])
    dropout.eval()
    np.testing.assert_array_equal(compiled(x).numpy(), x)


def test_results_and_gradients_of_earlier_calls_are_never_overwritten(jit):
    model = nn.MLP([40, 40, 40])
    optimizer = optim.Adam(model.parameters())
    weight = model.parameters()[0]

    @jit
    def step(x):
        optimizer.zero_grad()
        y = model(x)
        (y * y).mean().backward()
        optimizer.step()
        return y, y.T, weight.detach()

    kept, copies = [], []
    for seed in range(4):
        results = step(batch(40, 40, seed=seed)[0])
        kept.append([*[r.data for r in results], weight.grad, weight.data, weight.data[0]])
        copies.append(copy.deepcopy(kept[-1]))
    np.testing.assert_equal(kept, copies)


def test_a_graph_made_before_a_compiled_update_keeps_its_values(jit):
    twins = Twins(jit, nn.MLP([40, 40, 1]))
    x, y = batch(features=40)
    twins.step(x, y, times=2)
    losses = twins.both(lambda training: training.model(x).sum())
    twins.step(x, y)
    grads = [
        tg.gradients(loss, training.model.parameters())
        for loss, training in zip(losses, (twins.eager, twins.compiled), strict=True)
    ]
    assert_close(*grads)


def test_gradients_accumulate_without_zero_grad(jit):
    w = Tensor([1.0, 2.0], requires_grad=True)
    accumulate = jit(lambda x: (w * x).sum().backward())
    for _ in range(4):
        accumulate(np.array([1.0, 3.0]))
    np.testing.assert_array_equal(w.grad, [4, 12])
    w.grad = None
    accumulate(np.array([1.0, 3.0]))
    np.testing.assert_array_equal(w.grad, [1, 3])


@pytest.mark.parametrize("size", [3, 600])
@pytest.mark.parametrize("through_data", [False, True])
def test_an_update_written_by_hand(jit, size, through_data):
    def step(w, x, lr):
        w.grad = None
        np.sum((w * x - 1) ** 2).backward()
        if through_data:
            w.data -= lr * w.grad
        else:
            with tg.no_grad():
                w -= lr * w.grad
                w[1:] *= 0.5

    a, b = (Tensor(np.ones(size, np.float32), requires_grad=True) for _ in range(2))
    compiled, x = jit(step), np.linspace(0, 1, size, dtype=np.float32)
    for lr in (0.1, 0.2, 0.3, 0.4):
        step(a, x, lr)
        compiled(b, x, lr)
        assert_close(b, a)


def test_a_changing_float_argument_becomes_an_input(jit, traces):
    derivative = jit(tg.grad(lambda x: np.sin(x) * x))
    for x in np.linspace(0, 3, 30).tolist():
        assert_close(derivative(x), np.cos(x) * x + np.sin(x))
    assert len(traces) == 2


def test_python_arguments(jit):
    def f(x, mode="add", *, amounts=(1,)):
        return x + sum(amounts) if mode == "add" else x * sum(amounts)

    compiled, x, amounts = jit(f), np.arange(3), [1, 2]
    calls = [(), ("multiply",), ("add",)], [{}, {"amounts": amounts}, {"amounts": (1.0,)}]
    for args, kwargs in itertools.product(*calls):
        amounts.append(1)
        assert_close(compiled(x, *args, **kwargs), f(x, *args, **kwargs))


def test_data_as_users_hold_it(jit):
    twins = Twins(jit)
    x, y = batch()
    frozen = x.copy()
    frozen.flags.writeable = False
    strided = np.repeat(x, 2, axis=1)[::-1, ::2]
    for data in (x, frozen, strided, np.asfortranarray(x), x.tolist(), x > 0):
        twins.step(data, y)
    twins.step(Tensor(x), Tensor(y), times=2)


GLOBAL_SCALE = 1.0


@dataclasses.dataclass
class Config:
    scale: float = 1.0
    seed: int = 0
    shift = 0.0


def test_variables_that_the_function_reads(jit, monkeypatch, traces):
    offset, table, config = 0.0, np.zeros(2), Config()
    options, namespace = {"gain": [1.0]}, argparse.Namespace(power=1)

    def helper(x):
        return x * GLOBAL_SCALE * config.scale + Config.shift

    def f(x):
        return (helper(x) * options["gain"][0] + offset + table * 2) ** namespace.power

    compiled, x = jit(f), np.array([1.0, 2.0])

    def check():
        assert_close(compiled(x), f(x))

    check()
    config.seed += 1
    check()
    assert len(traces) == 1
    offset = 3.0
    check()
    table[0] = 5
    check()
    config.scale = 2.0
    check()
    options["gain"][0] = 4.0
    check()
    monkeypatch.setattr(Config, "shift", 1.0)
    check()
    namespace.power = 2
    check()
    monkeypatch.setitem(globals(), "GLOBAL_SCALE", 7.0)
    check()


def test_a_method_of_a_trainer(jit, traces):
    class Trainer:
        def __init__(self):
            self.w, self.scale, self.history = Tensor(1.0, requires_grad=True), 2.0, []

        @jit
        def loss(self, x):
            self.last = (self.w * x * self.scale).sum()
            return self.last

    trainer = Trainer()
    for x in range(4):
        trainer.history.append(trainer.loss(np.array([x])).item())
        assert trainer.last.item() == 2 * x
    assert len(traces) == 2  # The first call finds no `last`.
    trainer.scale = 3.0
    assert trainer.loss(np.array([1])).item() == 3


def test_a_replaced_layer_and_a_replaced_parameter(jit):
    model, x = nn.Sequential(nn.Linear(2, 2), nn.Tanh()), batch()[0]
    compiled = jit(tg.no_grad()(lambda x: model(x)))
    compiled(x)
    model[1] = nn.ReLU()
    assert_close(compiled(x), model(x))
    model[0].weight = nn.Parameter(np.eye(2))
    assert_close(compiled(x), model(x))


def test_switching_modes_and_freezing_inside_the_step(jit, traces):
    model = nn.Sequential(nn.Linear(2, 2), nn.Dropout(0.5), nn.Linear(2, 1))

    @jit
    def step(x):
        model.zero_grad()
        model.eval()
        model[0].requires_grad_(False)
        nn.MSELoss()(model(x), np.zeros((5, 1))).backward()
        model[0].requires_grad_(True)

    for _ in range(5):
        model.train()
        step(batch()[0])
        assert not model[1].training
        assert model[0].weight.requires_grad
        assert [model[0].weight.grad is None, model[2].weight.grad is None] == [True, False]
    assert len(traces) <= 2


def test_printing_and_logging_happen_only_at_a_trace(jit, capsys, caplog):
    @jit
    def f(x):
        print("tracing")
        sys.stdout.write("still tracing\n")
        logging.getLogger("user").warning("traced")
        return x + 1

    assert [f(np.array(x)) for x in range(3)] == [1, 2, 3]
    assert (capsys.readouterr().out, caplog.messages) == ("tracing\nstill tracing\n", ["traced"])


def counting():
    count = 0

    def f(x):
        nonlocal count
        count += 1
        return x * count

    return f


class Counting(nn.Module):
    count = 0

    def forward(self, x):
        self.count += 1
        return x * self.count


def with_generator():
    random = np.random.default_rng(0)
    return lambda x: x * random.normal()


def with_global_randomness():
    np.random.seed(0)  # noqa: NPY002
    return lambda x: x * np.random.normal()  # noqa: NPY002


def with_iterator():
    numbers = itertools.count()
    return lambda x: x * next(numbers)


def with_schedule():
    w = Tensor([1.0, 2.0], requires_grad=True)
    optimizer = optim.SGD([w], lr=0.1)
    schedule = optim.lr_scheduler.StepLR(optimizer, 2)

    def step(x):
        (w * x).sum().backward()
        optimizer.step()
        schedule.step()
        return w.numpy()

    return step


@pytest.mark.parametrize(
    "make",
    [counting, Counting, with_generator, with_global_randomness, with_iterator, with_schedule],
)
def test_python_state_that_moves_on_runs_uncompiled(jit, make):
    f, x = make(), np.ones(2)
    expected = [f(x) for _ in range(6)]
    compiled = jit(make())
    with pytest.warns(UserWarning, match="uncompiled, because it") as caught:
        assert_close([compiled(x) for _ in range(6)], expected)
    assert len(caught) == 1


def test_the_cache_is_bounded_and_tracing_backs_off(traces):
    compiled = tg.jit(lambda x: x.sum())
    with pytest.warns(UserWarning, match=r"differ at each call\. Pad arrays"):
        assert [compiled(np.ones(n)) for n in range(100)] == list(range(100))
    assert len(compiled._variants) == cache.CACHE_SIZE
    assert len(traces) == cache.CACHE_SIZE + 2


def test_memory_stays_flat(jit):
    twins, (x, y) = Twins(jit, optimizer=optim.Adam), batch()
    for step in (twins.eager.step, twins.compiled.step):
        sizes = []
        step(x, y)
        tracemalloc.start()
        for _ in range(2):
            for _ in range(300):
                step(x, y)
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
        assert sizes[1] - sizes[0] < 300 * 16  # Less than the smallest object for each step.


def test_threads_share_a_compiled_function(jit):
    model = nn.MLP([64, 64, 64])
    compiled, wrong = jit(tg.no_grad()(model)), []

    def work(seed):
        x = batch(64, 64, seed=seed)[0]
        expected = model(x).numpy()
        wrong.extend(seed for _ in range(50) if not np.allclose(compiled(x).numpy(), expected))

    threads = [threading.Thread(target=work, args=(seed,)) for seed in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == []


@tg.jit
def doubled(x):
    return 2 * x


def test_pickling(jit):
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    compiled, x = jit(nn.Linear(2, 1)), batch()[0]
    expected = compiled(x)
    assert_close(pickle.loads(pickle.dumps(compiled))(x), expected)


@pytest.mark.parametrize("backend", [True, "native"])
def test_fit(backend):
    x, y = batch(50)
    runs = []
    for option in (False, backend):
        tg.manual_seed(1)
        model = nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
        optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.9)
        options = {"epochs": 3, "batch_size": 16, "validation": (x, y), "jit": option}
        history = tg.fit(model, x, y, loss=F.mse_loss, optimizer=optimizer, **options)
        runs.append([history["loss"], model.state_dict()])
    assert_close(*runs)


def test_a_new_parameter_keeps_its_attributes(jit):
    def f(x):
        parameter = nn.Parameter(x)
        parameter.decays = False
        return parameter

    with pytest.warns(tg.UsageWarning, match="new Parameter that has attributes"):
        assert jit(f)(np.ones(2)).decays is False


def test_a_rate_that_numpy_computes_needs_no_new_trace(jit):
    w = tg.zeros(2, requires_grad=True)
    optimizer = optim.SGD([w], lr=1.0)

    @jit
    def step():
        optimizer.zero_grad()
        w.sum().backward()
        optimizer.step()

    for rate in np.arange(1.0, 21):
        optimizer.param_groups[0]["lr"] = rate
        step()
    assert len(step._variants) == 1 and w.tolist() == [-210, -210]


class Recurrent(nn.Module):
    def __init__(self):
        self.cell, self.head = nn.LSTMCell(2, 3), nn.Linear(3, 1)
        self.state, self.h = (tg.zeros(5, 3), tg.zeros(5, 3)), tg.zeros(5, 1)

    def forward(self, x):
        h, c = self.cell(x, self.state)
        y = self.head(h) + self.h / 2
        self.state, self.h = (h.detach(), c.detach()), y.detach()
        return y


def test_a_hidden_state_that_is_replaced_at_each_step(jit, traces):
    twins = Twins(jit, Recurrent())
    for seed in range(4):
        twins.step(*batch(seed=seed))
    twins.both(lambda training: setattr(training.model, "h", tg.ones(5, 1)))
    twins.step(*batch())
    assert_close(*twins.both(lambda training: (training.model.state, training.model.h)))
    assert len(traces) == 1


def test_fit_carries_such_a_state_through_machine_code(traces):
    x, y = batch(50)

    def trained(jit):
        tg.manual_seed(0)
        model = Recurrent()
        options = {"optimizer": optim.Adam(model.parameters()), "epochs": 3, "batch_size": 5}
        history = tg.fit(model, x, y, loss=F.mse_loss, jit=jit, **options)
        return history["loss"], model.state_dict(), model.state, model.h

    assert_close(trained("native"), trained(False))
    assert len(traces) == 1


def test_the_first_call_has_the_digits_of_the_later_ones(jit):
    f, x = jit(lambda x: (np.exp(x).sum(), np.sin(x @ x))), batch(40, 40, dtype=np.float32)[0]
    np.testing.assert_equal(f(x), f(x))


def test_an_optimisers_state_starts_from_the_weights_at_its_first_step(jit):
    class Anchored(optim.Optimizer):
        def initial_state(self, parameter, group):
            return {"start": parameter.numpy().copy()}

        def update_parameter(self, weights, grad, state, group):
            weights -= group["lr"] * (weights - state["start"] + grad)

    w = Tensor([4.0], requires_grad=True)
    optimizer = Anchored([w], {"lr": 0.5})

    @jit
    def step():
        with tg.no_grad():
            w[...] *= 0.5
        optimizer.zero_grad()
        w.sum().backward()
        optimizer.step()
        return w.item()

    assert [step() for _ in range(3)] == [1.5, 0.875, 0.71875]
    assert "# update" in step.source
