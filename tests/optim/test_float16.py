"""float16 parameters are stepped in float32."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_mlp as tg
from tests.optim.variants import every_variant
from tinygrad_mlp import optim

GRAD = np.float16([0, 1e-3, 1])


def stepper(kind, dtype, wrap=lambda step: step):
    w = tg.Tensor(np.ones(3, dtype), True)
    optimizer = kind([w])

    def step(grad):
        w.grad = grad
        optimizer.step()

    return w, optimizer, wrap(step)


@pytest.mark.parametrize("wrap", [lambda step: step, tg.jit, tg.jit(backend="native")])
def test_adam_survives_zero_and_small_gradients(wrap):
    w, _, step = stepper(optim.Adam, np.float16, wrap)
    step(GRAD)
    assert_array_equal(w.data, np.float16([1, 0.999, 0.999]), strict=True)


@every_variant
@pytest.mark.parametrize("wrap", [lambda step: step, tg.jit], ids=["eager", "jit"])
def test_a_step_is_float32s_rounded_once(name, options, wrap):
    kind = functools.partial(getattr(optim, name), **options)
    w, optimizer, step = stepper(kind, np.float16, wrap)
    wide, reference, wide_step = stepper(kind, np.float32)
    for grad in (GRAD, 300 * GRAD, -GRAD):
        step(grad)
        wide_step(np.float32(grad))
        assert_array_equal(w.data, np.float16(wide.data), strict=True)
        wide.data = np.float32(w.data)
        for key, value in reference.state.get(wide, {}).items():
            assert_array_equal(optimizer.state[w][key], value, strict=True)


def test_a_custom_optimiser_is_stepped_in_float32_too():
    class Adagrad(optim.Optimizer):
        def initial_state(self, parameter, group):
            return {"sum": np.zeros(parameter.shape, parameter.dtype)}

        def update_parameter(self, weights, grad, state, group):
            state["sum"] += grad**2
            weights -= 0.5 * grad / (np.sqrt(state["sum"]) + 1e-10)

    w, _, step = stepper(lambda tensors: Adagrad(tensors, {}), np.float16)
    step(GRAD)
    assert w.tolist() == [1, 0.5, 0.5]


def test_state_that_was_kept_in_float16_widens():
    w, optimizer, step = stepper(optim.RMSprop, np.float16)
    optimizer.state[w] = {"step": 1, "square_avg": np.zeros(3, np.float16)}
    step(GRAD)
    assert_array_equal(w.data, np.float16([1, 0.9, 0.9]))
