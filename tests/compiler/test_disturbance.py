"""Tracing disturbs nothing: not other threads, not other tools, and not when it is interrupted."""

import concurrent.futures
import cProfile
import gc
import io
import os
import pdb
import pstats
import re
import signal
import sys
import threading
import types

import numpy as np
import pytest

import tinygrad_mlp as tg
from tests.compiler.twins import assert_close, batch
from tinygrad_mlp import Tensor, nn, optim
from tinygrad_mlp.core.conversion import value_of
from tinygrad_mlp.core.mode import current_mode
from tinygrad_mlp.nn import functional as F

# The files that set a trace up, take it down, and run its program.
DELICATE = re.compile("cache|trace|inputs|tensors|restore|<tg")


def in_another_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


class Meanwhile:
    """A place to print to, which runs something in another thread. A trace does not follow it."""

    def __init__(self, function):
        self.function, self.results = function, []

    def write(self, text):
        self.results.append(in_another_thread(self.function))

    def flush(self):
        pass


def test_another_threads_random_numbers_never_come_again(jit, monkeypatch):
    monkeypatch.setattr(sys, "stdout", other := Meanwhile(lambda: tg.rand(1).item()))
    f = jit(lambda: (tg.rand(1), print(), tg.rand(1)))
    numbers = [x.item() for _ in range(3) for x in f()[::2]] + other.results
    assert len(set(numbers)) == len(numbers) > 6


def test_a_miss_does_not_rewind_another_threads_draw(monkeypatch):
    monkeypatch.setattr(sys, "stdout", other := Meanwhile(lambda: tg.rand(1).item()))
    op = tg.primitive(lambda x: print() or np.array(x.tolist()), None)
    f = tg.jit(lambda x: 1 if op(x + 0 * tg.rand(())) > 0 else -1)
    assert [f(Tensor(1.0)), f(Tensor(-1.0))] == [1, -1]
    drawn = other.results + tg.rand(4).tolist()
    assert len(set(drawn)) == len(drawn)


def test_another_thread_can_use_the_model_meanwhile(monkeypatch, traces):
    w = Tensor([1.0], requires_grad=True)
    optimizer = optim.SGD([w], 0.5)
    other = Meanwhile(lambda: (optimizer.param_groups[0]["lr"] * 1, (w * 2).numpy()))
    monkeypatch.setattr(sys, "stdout", other)
    tg.jit(lambda: (w.sum().backward(), optimizer.step(), print()))()
    assert_close(other.results, [(0.5, np.ones(1))])
    assert type(optimizer.param_groups[0]["lr"]) is float and type(w.data) is np.ndarray


@pytest.mark.filterwarnings("ignore:tg.jit runs")
def test_another_threads_changes_stay_and_are_not_repeated(monkeypatch):
    shared, w = {"scale": 1.0, "log": [], "stop": False}, Tensor([1.0])

    def interfere():
        shared["log"].append(1)
        shared["stop"] = True
        w[...] += 1

    f = tg.jit(lambda x: print(end="") or x * w * shared["scale"])
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", Meanwhile(interfere))
        assert f(np.ones(1)).item() == 2
    assert shared == {"scale": 1.0, "log": [1], "stop": True}
    shared.update(log=[], stop=False)
    w[...] = 5
    assert [f(np.ones(1)).item() for _ in range(2)] == [5, 5]
    assert shared == {"scale": 1.0, "log": [], "stop": False}


def test_a_rate_that_another_thread_sets_is_not_set_again(monkeypatch):
    w = Tensor([0.0], requires_grad=True)
    optimizer = optim.SGD([w], 1.0)
    (group,) = optimizer.param_groups
    step = tg.jit(
        lambda: (optimizer.zero_grad(), w.sum().backward(), optimizer.step(), print(end=""))
    )
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", Meanwhile(lambda: group.update(lr=2.0)))
        step()
    assert group["lr"] == 2
    group["lr"] = 4.0
    step(), step()
    assert (group["lr"], w.item()) == (4, -9)


def test_a_signal_handlers_flag_stays(monkeypatch):
    class Interrupting:
        def write(self, text):
            signal.raise_signal(signal.SIGTERM)

    settings = types.SimpleNamespace(stop=False)
    previous = signal.signal(signal.SIGTERM, lambda *_: setattr(settings, "stop", True))
    f = tg.jit(lambda x: print(end="") or x * (1 + settings.stop))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", Interrupting())
        f(np.ones(()))
    signal.signal(signal.SIGTERM, previous)
    assert settings.stop
    settings.stop = False
    assert (f(np.ones(())), settings.stop) == (1, False)


def test_two_traces_of_one_model_at_once_wait_for_nothing(monkeypatch):
    model, x = nn.Linear(2, 1).requires_grad_(False), batch()[0]
    expected, inner = model(x), tg.jit(model)
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", other := Meanwhile(lambda: (inner(x), tg.jit(abs)(x))[0]))
        outer = tg.jit(lambda x: print(end="") or model(x))
        assert_close([outer(x), *other.results], [expected] * 2)
    assert_close([outer(x), inner(x)], [expected] * 2)
    assert outer.source and inner.source


def test_a_function_that_starts_a_thread():
    def f(x):
        with concurrent.futures.ThreadPoolExecutor(1) as pool:
            return pool.submit(np.negative, x).result()

    compiled, before = tg.jit(f), threading.enumerate()
    with pytest.warns(tg.UsageWarning, match="ThreadPoolExecutor"):
        assert [compiled(np.array(n)) for n in range(3)] == [0, -1, -2]
    assert threading.enumerate() == before


@pytest.mark.skipif(not hasattr(os, "fork"), reason="Windows has no fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:os.fork:RuntimeWarning")
def test_a_child_that_is_forked_during_a_trace_can_compile(monkeypatch):
    w = Tensor([2.0])

    def fork():
        if (child := os.fork()) == 0:
            signal.alarm(20)
            is_right = tg.jit(lambda x: x * w)(np.ones(1)).item() == tg.jit(abs)(np.array(-2))
            os._exit(not is_right)
        return os.waitpid(child, 0)[1]

    monkeypatch.setattr(sys, "stdout", other := Meanwhile(fork))
    tg.jit(lambda x: print(end="") or x * w)(np.ones(1))
    assert other.results == [0]


def test_no_class_and_no_hook_is_touched_during_a_trace(monkeypatch):
    def look():
        return [dict(vars(cls)) for cls in (Tensor, nn.Linear, nn.Module)], gc.isenabled()

    class Looking:
        def write(self, text):
            seen.append((look(), sys.getprofile()))

    seen, model = [], nn.Linear(2, 1)
    monkeypatch.setattr(sys, "stdout", Looking())
    tg.jit(lambda x: print(end="") or model(x))(batch()[0])
    assert seen == [(look(), None)]


ZEROS = {"momentum_buffer": np.zeros((1, 2))}


class Run:
    def __init__(self, wrap):
        tg.manual_seed(0)
        self.model = nn.Sequential(nn.Dropout(0.1), nn.Linear(2, 1))
        self.optimizer, self.last = optim.SGD(self.model.parameters(), 0.1, 0.9), None
        self.step = wrap(self._step)

    def _step(self, x, y):
        self.optimizer.zero_grad()
        self.last = F.mse_loss(self.model(x), y)
        self.last.backward()
        self.optimizer.step()

    def state(self):
        last = self.last and self.last.item()
        with tg.ops.random.preserved_random_state():
            position = tg.rand(1).item()
        return (
            self.model.state_dict(),
            self.optimizer.state_dict()["state"].get(0, ZEROS),
            last,
            position,
        )


def interrupt_at(moment, function, *args):
    """Press Ctrl-C at that line of the compiler's own work. Returns how many lines there were."""
    count = 0

    def on_line(frame, event, arg):
        nonlocal count
        count += event == "line"
        if count == moment and event == "line":
            signal.raise_signal(signal.SIGINT)
        return on_line

    def on_call(frame, event, arg):
        # Python delivers no signal between the lines of `Compiled.__call__`'s `finally`.
        code = frame.f_code
        is_delicate = code.co_name != "__call__" and DELICATE.match(
            os.path.basename(code.co_filename)
        )
        return on_line if is_delicate else None

    # A job in the background starts with Ctrl-C ignored.
    previous, handler = sys.gettrace(), signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.settrace(on_call)
    try:
        function(*args)
    finally:
        sys.settrace(previous)
        signal.signal(signal.SIGINT, handler)
    return count


@pytest.mark.parametrize("moments", [24, pytest.param(400, marks=pytest.mark.slow)])
def test_ctrl_c_at_any_moment_leaves_everything_whole(moments):
    data, eager, mode = batch(), Run(lambda f: f), current_mode()
    states = [eager.state(), *[eager.step(*data) or eager.state() for _ in range(2)]]
    classes = [dict(vars(cls)) for cls in (Tensor, nn.Linear, optim.SGD, Run)]
    for _ in range(2):  # The first time fills caches.
        lines = interrupt_at(0, Run(tg.jit).step, *data)
    ends = np.geomspace(1, lines, moments // 4).astype(int)  # Setting up and undoing are short.
    for moment in {*np.linspace(1, lines, moments // 2).astype(int), *ends, *(lines + 1 - ends)}:
        run = Run(tg.jit)
        with pytest.raises(KeyboardInterrupt) as caught:
            interrupt_at(moment, run.step, *data)
        assert {type(value_of(x)) for x in run.model.parameters()} == {np.ndarray}
        assert [dict(vars(cls)) for cls in (Tensor, nn.Linear, optim.SGD, Run)] == classes
        assert (sys.getprofile(), gc.isenabled(), current_mode()) == (None, True, mode)
        if "_step" in [frame.name for frame in caught.traceback]:  # It stops there, as eagerly.
            run.step(*data)
        else:
            steps = int(run.last is not None)
            np.testing.assert_equal(run.state(), states[steps])
            run.step(*data)
            assert_close(run.state()[0], states[steps + 1][0])
        assert "# update" in run.step.source


def test_a_debugger_or_coverage_tool_goes_on_seeing_lines():
    scale, lines = 1, []

    def f(x):
        return x * scale

    def tracer(frame, event, arg):
        lines.extend([event] * (frame.f_code is f.__code__))
        return tracer

    compiled, previous = tg.jit(f), sys.gettrace()
    sys.settrace(tracer)
    try:
        results = [compiled(np.array(1)), compiled(np.array(1))]
        scale = 5
        results.append(compiled(np.array(1)))
    finally:
        sys.settrace(previous)
    assert (results, lines) == ([1, 1, 5], ["call", "line", "return"] * 2)


def test_stopping_in_the_function_to_look_at_a_value():
    shown, previous = io.StringIO(), sys.gettrace()
    debugger = pdb.Pdb(stdin=io.StringIO("n\np x\nc\n"), stdout=shown, nosigint=True, readrc=False)
    stop = debugger.set_trace

    @tg.jit
    def f(x):
        stop()
        y = x * 2
        return y + 1

    try:
        with pytest.warns(tg.UsageWarning, match="`stop`"):
            assert f(np.array([7])) == 15
    finally:
        sys.settrace(previous)
    assert "array([7])" in shown.getvalue()


def test_a_profiler_sees_the_traced_call_and_goes_on():
    def inside(x):
        return x + 1

    def afterwards():
        pass

    with cProfile.Profile() as profile:
        compiled = tg.jit(inside)
        assert compiled(np.array(1)) == 2
        afterwards()
    assert {"inside", "afterwards"} <= pstats.Stats(
        profile
    ).get_stats_profile().func_profiles.keys()
    assert "x + 1" in compiled.source
