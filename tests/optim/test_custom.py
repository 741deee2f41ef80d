"""A custom optimiser's two hooks, under either of their names."""

import numpy as np
import pytest

import tinygrad_mlp as tg
from tinygrad_mlp import nn, optim

NAMES = [("update_parameter", "initial_state"), ("_update", "_initial_state")]


def doubling(names, *bases):
    """A class that doubles the gradient, counts its steps, and leaves the rest to `super()`."""

    def update(self, weights, grad, state, group):
        state[key] += 1
        getattr(super(cls, self), names[0])(weights, 2 * grad, state, group)

    def initial_state(self, parameter, group):
        return {**getattr(super(cls, self), names[1])(parameter, group), key: 0}

    cls = type("Doubling", bases, dict(zip(names, [update, initial_state], strict=True)))
    key = f"steps of {id(cls)}"
    return cls


@pytest.mark.parametrize("wrap", [lambda step: step, tg.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("as_mixin", [False, True])
@pytest.mark.parametrize("second", NAMES)
@pytest.mark.parametrize("first", NAMES)
def test_subclasses_and_mixins_may_mix_the_names(first, second, as_mixin, wrap):
    base = doubling(first, optim.SGD)
    kind = type("Mixed", (doubling(second), base), {}) if as_mixin else doubling(second, base)
    w = nn.Parameter([0.0])
    optimizer = kind([w], lr=1)

    def step():
        optimizer.zero_grad()
        w.sum().backward()
        optimizer.step()

    wrap(step)()
    assert w.tolist() == [-4] and list(optimizer.state[w].values()) == [1, 1]


def test_an_attribute_may_have_the_name_of_a_hook():
    w = nn.Parameter([0.0])
    optimizer = optim.Adam([w], lr=1)
    optimizer.initial_state = optimizer.state_dict()
    w.grad = np.ones(1)
    optimizer.step()
    assert w.item() == pytest.approx(-1)


def test_the_missing_hook_is_named():
    w = nn.Parameter([0.0])
    w.grad = np.ones(1)
    with pytest.raises(NotImplementedError, match="must define update_parameter"):
        optim.Optimizer([w], {}).step()
