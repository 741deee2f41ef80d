"""Observers stack: none of them hides an event from another."""

import threading

import numpy as np
import pytest
import scipy.special

import tinygrad_mlp as tg
from tests.core.support import leaf
from tinygrad_mlp import nn, testing, viz
from tinygrad_mlp.core.mode import Observer, current_mode
from tinygrad_mlp.ops.modes import observing


class Log(Observer):
    def __init__(self, name, events):
        self.name, self.events = name, events

    def forward(self, op, run, args, options):
        self.events.append(f"{self.name} forward {op.name}")
        return super().forward(op, run, args, options)

    def rule(self, node, run, args, options, at):
        self.events.append(f"{self.name} rule {node.op.name} {at}")
        return super().rule(node, run, args, options, at)

    def module(self, module, run, args, options):
        self.events.append(f"{self.name} module {type(module).__name__}")
        return super().module(module, run, args, options)

    def computed(self, op, inputs, options, result):
        self.events.append(f"{self.name} computed {op.name}")

    def propagated(self, root, seed, grads, targets, met_nan):
        self.events.append(f"{self.name} propagated {len(targets)}")


class Scaled(nn.Module):
    def forward(self, x, *, by):
        return (by * x).sum(axis=0)


class Root(nn.Module):
    def forward(self, x):
        return np.sqrt(x - 2)


def test_each_observer_sees_each_event_once():
    events, x = [], leaf([1, 2])
    with observing(Log("a", events)), observing(Log("b", events)), observing(Log("c", events)):
        Scaled()(x, by=3).backward()
    expected = ["module Scaled", "forward multiply", "computed multiply", "forward sum"]
    expected += ["computed sum", "rule sum 0", "rule multiply 1", "propagated 1"]
    for name in "abc":
        assert [event[2:] for event in events if event[0] == name] == expected
    assert [event[0] for event in events[:3]] == ["a", "b", "c"]
    assert x.grad.tolist() == [3, 3] and not current_mode().observers


@pytest.mark.parametrize("run", [viz.draw_model, nn.Module.summary])
def test_drawing_or_summarising_hides_no_nan(run):
    model = nn.Sequential(nn.Tanh(), Root())
    with pytest.raises(tg.AnomalyError, match="sqrt made a NaN"), tg.detect_anomaly():
        run(model, np.ones(2))


def test_a_model_that_detects_anomalies_itself_is_drawn_whole():
    class Careful(nn.Sequential):
        @tg.detect_anomaly()
        def forward(self, x):
            return super().forward(x)

    model = Careful(nn.Linear(2, 3), nn.Softplus())
    source = viz.draw_model(model, np.ones(2)).source
    assert "0: Linear" in source and "softplus" in source
    assert "Softplus  (3,)" in model.summary(np.ones(2))


def test_a_detector_goes_on_after_an_inner_one_has_raised():
    with pytest.raises(tg.AnomalyError, match="log made a NaN"), tg.detect_anomaly():
        with pytest.raises(tg.AnomalyError, match="sqrt made a NaN"), tg.detect_anomaly():
            np.sqrt(leaf(-1)).backward()
        np.log(leaf(-1))


def test_foreign_code_compiles_under_a_detector_inside_the_function():
    expit = tg.primitive(
        lambda x: scipy.special.expit(np.asarray(x)), lambda g, y, x: g * y * (1 - y)
    )
    slope = tg.jit(tg.detect_anomaly()(tg.grad(lambda x: expit(x).sum())))
    for x in (np.zeros(2), np.ones(2)):
        y = scipy.special.expit(x)
        np.testing.assert_allclose(slope(x), y * (1 - y))


def test_the_points_that_a_gradient_check_tries_are_no_anomaly():
    with tg.detect_anomaly():
        testing.gradcheck(np.sqrt, np.array([0.0, 1.0]))
    with pytest.raises(tg.AnomalyError, match="sqrt made a NaN"), tg.detect_anomaly():
        testing.gradcheck(np.sqrt, np.array([-1.0, 1.0]))


def test_drawing_hides_no_nan_of_the_backward_pass():
    model = nn.Linear(2, 2)
    with pytest.raises(tg.AnomalyError, match="NaN in the backward pass"), tg.detect_anomaly():
        viz.draw_model(model, np.zeros(2), loss=lambda out: np.sqrt(out * out).sum())
    assert model.weight.grad is None


@pytest.mark.parametrize("run", [viz.draw_model, nn.Module.summary])
def test_forward_is_not_patched_and_other_threads_are_not_observed(run):
    class Witness(nn.Module):
        def forward(self, x):
            assert "forward" not in vars(self)
            other = threading.Thread(target=self.unused, args=[np.ones(7)])
            other.start()
            other.join()
            return x * 2

    model = Witness()
    model.unused = nn.Tanh()
    result = run(model, np.ones(2))
    assert "(7,)" not in getattr(result, "source", result)
