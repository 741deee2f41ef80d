"""A custom optimiser: by its two hooks, or by a `step` of its own."""

import pickle

import numpy as np
import pytest

import tinygrad_mlp as tg
from tests.compiler.twins import assert_close
from tests.optim.variants import parameters, take_steps
from tinygrad_mlp import nn, optim
from tinygrad_mlp.optim.optimizer import parameters_of


class Doubling:
    """It doubles the gradient, counts its steps, and leaves the rest to `super()`."""

    def update_parameter(self, weights, grad, state, group):
        state["count"] += 1
        super().update_parameter(weights, 2 * grad, state, group)

    def initial_state(self, parameter, group):
        return {**super().initial_state(parameter, group), "count": 0}


@pytest.mark.parametrize("wrap", [lambda step: step, tg.jit], ids=["eager", "jit"])
def test_a_mixin_extends_the_hooks(wrap):
    w = nn.Parameter([0.0])
    optimizer = type("Mixed", (Doubling, optim.SGD), {})([w], lr=1)

    def step():
        optimizer.zero_grad()
        w.sum().backward()
        optimizer.step()

    wrap(step)()
    assert w.tolist() == [-2] and optimizer.state[w] == {"count": 1}


@pytest.mark.parametrize("name", ["_update", "_initial_state"])
def test_a_hook_that_would_never_be_called_is_refused(name):
    with pytest.raises(TypeError, match=f"Own.{name} is never called. Rename"):
        type("Own", (optim.SGD,), {name: print})
    assert type("Own", (optim.Optimizer,), {name: print, "step": print})  # Here it is a helper.


def test_the_missing_hook_is_named():
    w = nn.Parameter([0.0])
    w.grad = np.ones(1)
    with pytest.raises(NotImplementedError, match="must define update_parameter"):
        optim.Optimizer([w], {}).step()


class Signs(optim.Optimizer):
    """Written as for PyTorch, with each kind of state that such classes keep."""

    def __init__(self, params, lr=0.1):
        super().__init__(params, {"lr": lr})

    def __setstate__(self, state):
        super().__setstate__(state)

    @tg.no_grad()
    def step(self, closure=None):
        self.state["calls"] = self.state.get("calls", 0) + 1
        for group in self.param_groups:
            for p in group["params"]:
                state = self.state[p]
                if len(state) == 0:
                    state.update(step=tg.tensor(0.0), mean=tg.zeros_like(p), old=[], kind="sign")
                state["step"] += 1
                state["mean"].detach()  # An array would not do.
                state["mean"] += 0.3 * (p.grad - state["mean"])
                state["old"].append(p.detach().clone())
                rate = group["lr"] / (state["step"] + self.state["calls"])
                p -= rate * np.sign(state["mean"]) + 0.1 * (p - state["old"][0].detach())


@pytest.mark.parametrize("way", ["state dict", "pickle", "file"])
def test_a_subclass_in_pytorchs_idiom_resumes(way, tmp_path):
    optimizer, other = Signs(iter(parameters())), Signs(parameters(), lr=7)
    take_steps(optimizer)
    if way == "pickle":
        other = pickle.loads(pickle.dumps(optimizer))
    elif way == "file":
        tg.save(tmp_path / "run", nn.ReLU(), optimizer)
        tg.load(tmp_path / "run", nn.ReLU(), other)
    else:
        other.load_state_dict(optimizer.state_dict())
        for ours, theirs in zip(parameters_of(other), parameters_of(optimizer), strict=True):
            ours.data = theirs.data
    take_steps(optimizer)
    take_steps(other)
    assert other.state["calls"] == 6
    assert [p.tolist() for p in parameters_of(other)] == [
        p.tolist() for p in parameters_of(optimizer)
    ]


class Heavy(optim.Optimizer):
    @tg.no_grad()
    def step(self):
        for p in self.param_groups[0]["params"]:
            state = self.state[p]
            if not state:
                state.update(step=0, velocity=tg.zeros_like(p))
            state["step"] += 1
            state["velocity"] *= 0.5
            state["velocity"] += p.grad
            p -= 0.1 * state["velocity"] / state["step"]


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_state_that_a_step_creates_is_right_under_jit(backend):
    eager, compiled = Heavy(parameters(), {}), Heavy(parameters(), {})
    step = tg.jit(lambda: take_steps(compiled, 1), backend=backend)
    take_steps(eager, 5)
    for _ in range(5):
        step()
    assert_close(parameters_of(compiled), parameters_of(eager))
