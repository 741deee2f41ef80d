"""Python state around a compiled function: what compiles, what is told, and what is made anew."""

import argparse
import collections.abc
import copy
import dataclasses
import datetime
import enum
import importlib
import io
import itertools
import logging
import math
import os
import random
import re
import subprocess
import sys
import threading
import time
import types
import uuid
import warnings
import weakref

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from scipy.spatial.transform import Rotation

import tinygrad_mlp as tg
from tests.compiler.twins import assert_close, batch
from tinygrad_mlp import Tensor, nn, optim

X = np.array([1.0, 2.0])


@dataclasses.dataclass
class Config:
    class Mode(enum.Enum):
        TRAIN = 1

    decay: float = 0.9
    mode: Mode = Mode.TRAIN
    weights: dict = dataclasses.field(default_factory=lambda: {"mse": 1.0, "l1": 0.1})


class Base(nn.Module):
    scale = 2.0

    def __init__(self):
        super().__init__()
        self.body = nn.MLP([2, 4, 1])

    def forward(self, x):
        return self.body(x) * self.scale


class Net(Base):
    """With attributes that a step does not use, though `parameters()` looks at them."""

    def __init__(self):
        super().__init__()
        self.rng, self.pattern, self.history = np.random.default_rng(), re.compile("a"), []
        self.ids, self.epoch = itertools.count(), 0

    def forward(self, x):
        self.hidden = super().forward(x)
        return self.hidden


def ordinary_training(wrap):
    tg.manual_seed(0)
    model, critic, config = Net(), nn.Linear(1, 1), Config()
    average = [Tensor(p.data) for p in model.parameters()]
    first, second = optim.AdamW(model.parameters(), 0.01), optim.SGD(critic.parameters(), 0.1, 0.9)
    schedule, totals = optim.lr_scheduler.StepLR(first, 1, 0.9), {"sum": Tensor(0.0)}

    @wrap
    def step(x, y, update):
        error = critic(model(x)) - y
        loss = config.weights["mse"] * (error**2).mean() + config.weights["l1"] * abs(error).mean()
        loss.backward()
        totals["sum"] += loss.detach()
        if update and config.mode is Config.Mode.TRAIN:
            nn.utils.clip_grad_norm_(model.parameters(), 1e-3)
            for optimizer in (first, second):
                optimizer.step()
                optimizer.zero_grad()
            with tg.no_grad():
                for mean, parameter in zip(average, model.parameters(), strict=True):
                    mean[...] = config.decay * mean + (1 - config.decay) * parameter
        return loss

    for number in range(24):
        model.history.append(step(*batch(seed=number), update=number % 2 == 1).item())
        model.epoch += 1
        model.rng.random()
        schedule.step()
    return model.history, model.state_dict(), average, totals, model.hidden.detach()


def test_an_ordinary_step_compiles(jit, traces):
    assert_close(ordinary_training(jit), ordinary_training(lambda f: f))
    assert len(traces) <= 3


def test_a_replaced_total_grows_and_the_old_one_does_not(jit):
    totals = {"sum": tg.zeros(2)}

    @jit
    def add(x):
        totals["sum"] += x

    add(X), add(X)
    old, totals["sum"] = totals["sum"], tg.zeros(2)
    add(X)
    assert (old.tolist(), totals["sum"].tolist()) == ([2, 4], [1, 2])


def test_an_argument_named_like_a_method_of_a_set():
    scale = 1
    f = tg.jit(lambda x, add: x * (scale + add))
    assert f(np.array(1), 1) == 2
    scale = 4
    assert f(np.array(1), 1) == 5


SCRIPT = """
import numpy as np, tinygrad_mlp as tg
{imports}
f = tg.jit(lambda x: x * settings.scale * scale)
x, scale = np.ones(()), 1
results = [f(x), f(x), f(x)]
scale = 2
results.append(f(x))
settings.scale = 5
assert [*results, f(x)] == [1, 1, 1, 2, 10]
"""


@pytest.mark.parametrize("lazy", [False, True][: 1 + (sys.version_info >= (3, 15))])
def test_without_column_numbers_and_with_a_lazy_import(tmp_path, lazy):
    (tmp_path / "settings.py").write_text("scale = 1")
    (tmp_path / "main.py").write_text(SCRIPT.format(imports="lazy " * lazy + "import settings"))
    command = [sys.executable, "-W", "error", "-X", "no_debug_ranges", tmp_path / "main.py"]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)})


def test_a_module_that_is_first_imported_inside(tmp_path, monkeypatch):
    (tmp_path / "late_settings.py").write_text("scale = 1")
    monkeypatch.syspath_prepend(tmp_path)

    @tg.jit
    def f(x):
        import late_settings

        return x * late_settings.scale

    assert f(np.array(1)) == 1
    importlib.import_module("late_settings").scale = 5
    assert f(np.array(1)) == 5
    del sys.modules["late_settings"]


def test_a_method_that_is_replaced_on_a_library_class_or_object(monkeypatch):
    model = nn.Sequential(nn.Identity(), nn.ReLU())
    compiled = tg.jit(model)
    compiled(X)
    monkeypatch.setattr(nn.ReLU, "forward", lambda self, x: x * 2)
    assert_close(compiled(X), model(X))
    model[0].forward = lambda x: x + 1
    assert_close(compiled(X), model(X))


def moving_state():
    """By what the warning should name: a function that changes or hides it, and what to compare."""
    count, log, recent, table = 0, [], collections.deque([1, 2, 3]), np.zeros(2)
    normal, numbers, text = np.random.default_rng(0).normal, iter(range(99)), io.StringIO("ab" * 9)
    options, lock = types.SimpleNamespace(steps=0), threading.Lock()

    class Counter:
        total = 0

    def counts(x):
        nonlocal count
        count += 1
        return x

    def counts_in_a_class(x):
        Counter.total += 1
        return x

    def counts_in_a_namespace(x):
        options.steps += 1
        return x

    def locks(x):
        with lock:
            return x

    return {
        "count": (counts, lambda: count),
        "Counter.total": (counts_in_a_class, lambda: Counter.total),
        "options.steps": (counts_in_a_namespace, lambda: options.steps),
        "log": (lambda x: log.append(1) or x, lambda: log),
        "recent": (lambda x: recent.rotate() or x * recent[0], lambda: [*recent]),
        "table": (lambda x: x * np.add(table, 1, out=table), lambda: table),
        "normal": (lambda x: x * normal(), normal),
        "numbers": (lambda x: x * next(numbers), numbers.__next__),
        "text": (lambda x: x * ord(text.read(1)), text.tell),
        "lock": (locks, lock.locked),
    }


@pytest.mark.parametrize("name", moving_state())
def test_the_warning_names_the_variable_and_a_remedy(name):
    (eager, expected), (f, actual) = moving_state()[name], moving_state()[name]
    compiled = tg.jit(f)
    with pytest.warns(tg.UsageWarning, match=rf"uncompiled, because it \w+.* `{name}`.*\. [A-Z]"):
        results = [compiled(X) for _ in range(5)]
    assert_close([results, actual()], [[eager(X) for _ in range(5)], expected()])


FRAME = pd.DataFrame({"a": np.arange(10_000.0)})


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.default_rng().random(),
        lambda: random.Random().random(),
        lambda: random.gauss(0, 1),
        lambda: random.SystemRandom().random(),
        lambda: uuid.uuid4().int % 2**50,
        lambda: int.from_bytes(os.urandom(6)),
        lambda: FRAME["a"].sample(99).sum(),
        lambda: scipy.stats.norm.rvs(),
        lambda: scipy.stats.gaussian_kde([0.0, 1.0]).resample(1).sum(),
        lambda: Rotation.random().magnitude(),
        lambda: scipy.sparse.random(9, 9, 0.5).sum(),
        lambda: importlib.import_module("numpy.matlib").rand(1).item(),
        lambda: time.perf_counter_ns(),
        lambda: datetime.datetime.now().microsecond,
    ],
)
@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_random_numbers_and_the_time_stay_fresh(draw):
    compiled = tg.jit(lambda x: x * draw())
    with pytest.warns(tg.UsageWarning, match="uncompiled"):
        assert len({compiled(np.array(1.0)) for _ in range(4)}) > 2


@pytest.mark.parametrize(
    "read",
    [
        lambda path: float(os.environ["SCALE"]),
        lambda path: float(os.getenv("SCALE")),
        lambda path: float(path.read_text()),
        lambda path: float(open(str(path)).read()),  # noqa: SIM115
        lambda path: np.loadtxt(str(path)),
        lambda path: pd.read_csv(str(path), header=None).iloc[0, 0],
    ],
)
@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_the_environment_and_files_are_read_at_each_call(read, tmp_path, monkeypatch):
    path = tmp_path / "scale" if "read_text" in read.__code__.co_names else str(tmp_path / "scale")
    compiled = tg.jit(lambda x: x * read(path))
    with pytest.warns(tg.UsageWarning, match="cannot be followed"):
        for scale in "1125":
            monkeypatch.setenv("SCALE", scale)
            (tmp_path / "scale").write_text(scale)
            assert compiled(np.array(1)) == int(scale)


def test_methods_and_attributes_that_the_step_does_not_name_do_not_count(traces):
    @dataclasses.dataclass(frozen=True)
    class Options:
        scale: float

    class Trainer:
        def __init__(self):
            self.model, self.options, self.step, self.began = Net(), Options(2.0), 0, time.time()
            self.optimizer = optim.Adam(self.model.parameters())
            self.schedule = optim.lr_scheduler.ExponentialLR(self.optimizer, 0.9)

        @tg.jit
        def train(self, x):
            if not isinstance(x, np.ndarray):
                raise TypeError(f"{type(self).__name__} got a {type(x)}")
            self.optimizer.zero_grad()
            (scaled(self.model(x), self.options) * getattr(self, "gain", 1)).sum().backward()
            self.optimizer.step()

        def run(self):
            for _ in range(5):
                self.train(batch()[0])
                self.schedule.step()
                self.step, self.began = self.step + 1, time.time()

    def scaled(y, options):
        return y * options.scale

    Trainer().run()
    assert len(traces) == 2


def test_a_name_that_is_taken_of_either_of_two_objects():
    first, second = Config(decay=1), Config(decay=2)
    f = tg.jit(lambda x, flag: x * (first if flag else second).decay)
    assert f(np.array(1), True) == 1
    first.decay = 5
    assert f(np.array(1), True) == 5


def test_an_attribute_of_an_object_that_is_swapped_in_and_out():
    holder, other = types.SimpleNamespace(config=Config(decay=1)), Config(decay=2)

    @tg.jit
    def f(x):
        usual, holder.config = holder.config, other
        y = x * holder.config.decay
        holder.config = usual
        return y

    assert f(np.array(1)) == 2
    other.decay = 5
    assert f(np.array(1)) == 5


def test_a_setting_that_differs_at_each_call_is_named():
    config = Config()
    f = tg.jit(lambda x: x * config.weights["l1"])
    with pytest.warns(tg.UsageWarning, match=r"`config.weights\['l1'\]` differs at each call"):
        for weight in range(20):
            config.weights["l1"] = weight
            assert f(np.array(1)) == weight


def test_a_caught_exception_that_shapes_decide_compiles(traces):
    @tg.jit
    def f(x):
        try:
            return x * len(x)
        except TypeError:
            return x

    assert [f(Tensor(x)).sum().item() for x in (1, 2, [3, 4], [5, 6])] == [1, 2, 14, 22]
    assert len(traces) == 2


def test_an_exception_that_settings_decide_is_guarded_like_a_branch(traces):
    options = {}

    @tg.jit
    def f(x):
        try:
            return x * options["scale"] * getattr(x, "missing", 1)
        except KeyError:
            return x

    assert [f(np.array(1)), f(np.array(1)), options.update(scale=5), f(np.array(1))] == [
        1,
        1,
        None,
        5,
    ]
    assert len(traces) == 2


@dataclasses.dataclass(frozen=True, slots=True)
class Report:
    loss: Tensor
    notes: set


def test_new_objects_are_made_anew_and_old_ones_stay_themselves(jit, traces):
    names, table = ["a"], np.zeros(2)

    @jit
    def f(x, given):
        twice = [1]
        new = Report(x.sum(), {"a"}), collections.deque([x * 2], 3), collections.Counter("aa")
        return new, (twice, twice), (names, table, given)

    results = [(f(Tensor(X * n), given := [0]), given) for n in (1, 2)]
    for n, (((report, recent, counts), twice, old), given) in enumerate(results, start=1):
        assert (report.loss.item(), report.notes, counts) == (3 * n, {"a"}, {"a": 2})
        assert (recent.maxlen, recent[0].tolist()) == (3, [2 * n, 4 * n])
        assert twice[0] is twice[1]
        assert list(map(id, old)) == list(map(id, (names, table, given)))
        report.notes.clear(), counts.clear()
    assert len(traces) == 1


@pytest.mark.parametrize("make", [lambda: iter([1]), lambda: lambda: 1])
def test_a_result_that_cannot_be_made_again_is_told(make):
    compiled = tg.jit(lambda x: (x, make()))
    with pytest.warns(tg.UsageWarning, match=f"a new {type(make()).__name__}"):
        assert len({compiled(X)[1] for _ in range(3)}) == 3


def test_changes_to_an_argument_reach_the_caller(jit):
    @jit
    def f(given):
        given["x"] = given["x"] * given.pop("scale")
        given["seen"].append(given["seen"][0] + 1)

    for n in (1.0, 2.0):
        seen = [X * n]
        with warnings.catch_warnings(action="ignore", category=tg.UsageWarning):
            f(given := {"x": X, "scale": np.array(n), "seen": seen})
        assert_close(given, {"x": X * n, "seen": [X * n, X * n + 1]})
        assert given["seen"] is seen


def test_attributes_are_set_and_deleted_at_each_call(traces):
    class Doubling:
        def __setattr__(self, name, value):
            super().__setattr__(name, value * 2)

    custom, plain = Doubling(), Config()

    @tg.jit
    def f(x):
        custom.last, plain.scratch = x + 1, 1
        del plain.scratch

    for n in range(4):
        plain.scratch = n
        f(np.array(n))
        assert (custom.last, hasattr(plain, "scratch")) == (2 * n + 2, False)
    assert len(traces) <= 2


def test_a_group_that_is_held_beside_its_optimiser():
    def run(wrap):
        w = Tensor([1.0, 2.0], requires_grad=True)
        optimizer = optim.SGD([w], lr=0.1)
        (group,) = optimizer.param_groups

        @wrap
        def step():
            group["lr"] /= 2
            w.sum().backward()
            optimizer.step()

        return [step() or w.numpy() for _ in range(4)]

    with pytest.warns(tg.UsageWarning, match=r"changes `group\[.lr.\]`"):
        assert_close(run(tg.jit), run(lambda f: f))


def test_optimisers_that_are_hidden_or_made_inside():
    def run(wrap):
        w = Tensor([1.0, 2.0], requires_grad=True)
        optimizers = itertools.cycle([optim.Adam([w], 0.1), optim.RMSprop([w], 0.1)])

        @wrap
        def step():
            fast = w.detach().clone().requires_grad_()
            inner = optim.SGD([fast], 0.25)
            (fast**2).sum().backward()
            inner.step()
            (w * fast.detach()).sum().backward()
            next(optimizers).step()

        return [step() or w.numpy() for _ in range(4)]

    with pytest.warns(tg.UsageWarning, match="`optimizers`"):
        assert_close(run(tg.jit), run(lambda f: f))


def test_a_custom_op_that_needs_real_arrays_reads_its_settings_at_each_call(jit, traces):
    scale, numbers = 1.0, itertools.count()
    op = tg.primitive(lambda x: np.array(x.tolist()) * scale * bool(numbers), None)
    f = jit(lambda x: op(x))
    assert f(Tensor(1.0)).item() == 1
    scale = 5.0
    assert (f(Tensor(1.0)).item(), len(traces)) == (5, 1)


@pytest.mark.parametrize("saved", [{}, {"slope": 1.0}, types.SimpleNamespace(slope=1.0), Config()])
def test_a_custom_op_that_saves_a_value_for_its_rule(saved):
    entries = saved if isinstance(saved, dict) else vars(saved)

    def forward(x):
        entries["slope"] = math.exp(x)  # At 0, that is what it holds already.
        return np.array(entries["slope"])

    op = tg.primitive(forward, lambda grad, out, x: grad * entries["slope"])
    slope = tg.jit(tg.grad(op))
    with warnings.catch_warnings(action="ignore", category=tg.UsageWarning):
        assert_close([slope(np.array(x)) for x in (0.0, 1.0, 2.0)], list(np.exp([0.0, 1, 2])))


def test_a_function_that_numpy_calls_draws_once():
    def run(wrap):
        rng = np.random.default_rng(0)
        shuffled = wrap(lambda x: np.apply_along_axis(rng.permutation, 0, x))
        return [shuffled(np.arange(9)) for _ in range(3)]

    with pytest.warns(tg.UsageWarning, match="`rng`.*tg.rand"):
        assert_close(run(tg.jit), run(lambda f: f))


@pytest.mark.parametrize("holder", [Config, types.SimpleNamespace])
def test_a_custom_op_sees_a_setting_that_holds_only_around_it(holder):
    config = holder(decay=1.0)
    op = tg.primitive(lambda x: np.array(x.tolist()) * config.decay, None)

    @tg.jit
    def f(x):
        config.decay = 5.0
        y = op(x)
        config.decay = 1.0
        return y

    with pytest.warns(tg.UsageWarning, match="reads what the function changes"):
        assert [f(Tensor(1.0)).item() for _ in range(2)] == [5, 5]


@pytest.mark.parametrize(
    "tool",
    [
        lambda model, x: model.summary(x),
        lambda model, x: tg.viz.draw_model(model, x),
        lambda model, x: tg.testing.gradcheck(model, x),
    ],
)
def test_tools_that_try_a_model_out_run_uncompiled(tool):
    model, x = nn.Linear(2, 1), np.ones((1, 2))
    with pytest.warns(tg.UsageWarning, match="summary`|draw_model`|gradcheck`"):
        assert type(tg.jit(lambda x: tool(model, x))(x)) is type(tool(model, x))


def test_a_copy_of_the_model_that_is_made_inside(jit):
    model, x = nn.Linear(2, 1), batch()[0]
    f = tg.no_grad()(lambda x: copy.deepcopy(model)(x))
    compiled = jit(f)
    for _ in range(2):
        assert_close(compiled(x), f(x))
        model.weight.data += 1


@pytest.mark.filterwarnings("ignore:tg.jit runs")
def test_an_argument_whose_items_are_its_attributes():
    class Batch(dict):
        def __init__(self, **items):
            super().__init__(items)
            self.__dict__ = self

    f = tg.jit(lambda given: given.x * given.scale)
    assert [f(Batch(x=np.array(n), scale=n / 2)) for n in range(5)] == [0, 0.5, 2, 4.5, 8]


def test_a_weak_proxy_of_a_model_is_not_taken_for_a_library_function():
    model = nn.Dropout(1.0)
    proxy = weakref.proxy(model)
    f = tg.jit(lambda x: proxy(x).sum().item())
    with pytest.warns(tg.UsageWarning, match="`proxy`"):
        assert f(X) == 0
    model.eval()
    assert f(X) == 3


def test_an_outside_array_that_is_a_tensors_own():
    total = tg.zeros(1)
    view = total.data

    @tg.jit
    def f(x):
        total.data[...] += x
        return view * 1

    with pytest.warns(tg.UsageWarning, match="other code holds that array"):
        assert [f(np.ones(1)).item() for _ in range(3)] == [1, 2, 3]


@pytest.mark.parametrize(
    "question",
    [
        lambda v: any(hasattr(v, name) for name in ("__len__", "__iter__", "shape", "sum")),
        lambda v: isinstance(v, collections.abc.Sized),
        lambda v: (v < 0) is not False,
        lambda v: np.iterable(v) or hasattr(v, "value") or not isinstance(v, float),
    ],
)
def test_a_traced_number_does_not_pass_for_an_array(question):
    f = tg.jit(lambda x, w: (question(w), question(x.item())))
    with warnings.catch_warnings(action="ignore", category=tg.UsageWarning):
        assert {f(np.array(1.0), w) for w in (1.0, 2.0, 3.0)} == {(False, False)}


def test_a_loggers_level():
    log = logging.getLogger("levels")
    for asks in (lambda: log.level == 10, lambda: logging.getLogger("levels").isEnabledFor(10)):
        f = tg.jit(lambda x, asks=asks: x * asks())
        with pytest.warns(tg.UsageWarning, match="uncompiled"):
            assert [log.setLevel(level) or f(np.array(1)) for level in (20, 10, 20)] == [0, 1, 0]


def test_printing_to_a_stream_that_has_been_wrapped(monkeypatch, traces):
    written = []

    def write(text):
        written.append(text)

    monkeypatch.setattr(sys, "stdout", types.SimpleNamespace(write=write))
    f = tg.jit(lambda x: print("tracing") or x)
    assert ([f(np.array(n)) for n in range(3)], written) == ([0, 1, 2], ["tracing", "\n"])


def test_an_attribute_that_a_metaclass_also_offers(traces):
    class Offers(type):
        def __getattr__(cls, name):
            return 0

    class Settings(metaclass=Offers):
        def __getattr__(self, name):
            return 2

    settings = Settings()
    f = tg.jit(lambda x: x * settings.scale)
    assert ([f(np.array(n)) for n in range(3)], len(traces)) == ([0, 2, 4], 1)


@pytest.mark.parametrize(
    ("f", "argument"),
    [(lambda r: r["a"] * 2, np.ones(2, [("a", float)])), (lambda p: p(X), np.poly1d([1, 2]))],
)
def test_odd_arrays_as_arguments(f, argument):
    with pytest.warns(tg.UsageWarning, match="uncompiled"):
        assert_close(tg.jit(f)(argument), f(argument))


@pytest.mark.parametrize(
    "read",
    [
        lambda find, table, key: getattr(find(0), key),
        lambda find, table, key: getattr(find("scale"), key),
        lambda find, table, key: getattr(table[key], key),
        lambda find, table, key: getattr(table["scale"], key, None),
    ],
)
def test_getattr_of_a_computed_object(jit, read):
    settings = types.SimpleNamespace(scale=2.0)
    compiled = jit(lambda x: x * read(lambda _: settings, {"scale": settings}, "scale"))
    assert compiled(np.ones(1)) == 2
    settings.scale = 3.0
    assert compiled(np.ones(1)) == 3


def test_a_namespace_that_is_passed_on(jit):
    options = argparse.Namespace(scale=2.0)
    compiled = jit(lambda x: (lambda given: x * given.scale)(options))
    assert compiled(np.ones(1)) == 2
    options.scale = 3.0
    assert compiled(np.ones(1)) == 3


def test_a_function_in_a_named_tuple_leaves_the_other_fields_out(jit):
    Tools = collections.namedtuple("Tools", "xp scaled unused")
    factor = 2.0
    tools = Tools(np, lambda x: factor * x, lambda: open("never"))  # noqa: SIM115
    f, x = jit(lambda x: tools.scaled(tools.xp.abs(x))), np.array([-1.0])
    assert f(x) == f(x) == 2 and f.source
    factor = 3.0
    assert f(x) == 3
    tools = tools._replace(scaled=np.negative)
    assert f(x) == -1
    Tools.scaled = staticmethod(np.sign)
    with pytest.warns(tg.UsageWarning, match="uses `open`"):  # Now any field may count.
        assert f(x) == 1
