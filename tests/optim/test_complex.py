"""A complex parameter is stepped as two real ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
import tinygrad_mlp.torch
from tests.optim.variants import VARIANTS, every_variant
from tinygrad_mlp import Tensor, nn, optim

START = [np.array([[1 + 2j, -0.5j], [0.3, 0.2 - 1j]]), np.array([0.5, -1.0]), np.array(0.4 - 0.7j)]
LBFGS = [("LBFGS", {"max_iter": 3, "line_search_fn": x, "lr": 0.1}) for x in (None, "strong_wolfe")]
with_lbfgs = pytest.mark.parametrize(("name", "options"), VARIANTS + LBFGS)


def loss_of(z, x, w):
    return ((1 + abs(z * x * w - (1 + 2j)) ** 2) ** 0.25).sum() + z.imag.sum() / 4


def leaves():
    return [Tensor(x, True) for x in START]


def stepper(optimizer, loss):
    def closure():
        optimizer.zero_grad()
        value = loss(*optimizer.param_groups[0]["params"])
        value.backward()
        return value

    return lambda: optimizer.step(closure)


def run(optimizer, loss=loss_of, wrapped=lambda step: step, count=4):
    step = wrapped(stepper(optimizer, loss))
    for _ in range(count):
        step()
    return [x.detach().numpy() for x in optimizer.param_groups[0]["params"]]


def assert_all_close(found, expected, rtol=1e-9):
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=rtol)


@with_lbfgs
def test_it_moves_as_its_two_parts_would(name, options):
    z, x, w = START
    parts = [Tensor(each, True) for each in (z.real, z.imag, x, w.real, w.imag)]
    kind = getattr(optim, name)
    a, b, x, c, d = run(
        kind(parts, **options), lambda a, b, x, c, d: loss_of(a + 1j * b, x, c + 1j * d)
    )
    assert_all_close(run(kind(leaves(), **options)), [a + 1j * b, x, c + 1j * d])
    found = run(getattr(tinygrad_mlp.torch.optim, name)(leaves(), **options))  # Tensors as state.
    assert_all_close(found, [a + 1j * b, x, c + 1j * d])


@pytest.mark.torch
@with_lbfgs
def test_it_moves_as_in_pytorch_and_goes_on_from_its_state(name, options):
    import torch

    tensors = [torch.tensor(x, requires_grad=True) for x in START]
    theirs = getattr(torch.optim, name)(tensors, **options)
    assert_all_close(run(getattr(optim, name)(leaves(), **options)), halfway := run(theirs), 1e-7)
    ours = getattr(optim, name)([Tensor(x, True) for x in halfway], **options)
    ours.load_state_dict(theirs.state_dict())
    assert_all_close(run(ours), run(theirs), 1e-7)


@pytest.mark.parametrize("backend", ["numpy", pytest.param("native", marks=pytest.mark.slow)])
@every_variant
def test_compiled_steps_agree(name, options, backend, traces):
    kind = getattr(optim, name)
    eager, compiled = kind(leaves(), **options), kind(leaves(), **options)
    found = run(compiled, wrapped=lambda step: tg.jit(step, backend=backend), count=6)
    assert_all_close(found, run(eager, count=6))
    assert len(traces) <= 2
    assert_all_close(run(compiled), run(eager))  # The state is up to date too.


@with_lbfgs
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_a_checkpoint_goes_on_exactly(name, options, dtype, tmp_path):
    def new():
        model = nn.ParameterList([nn.Parameter(START[0], dtype=dtype), nn.Parameter(START[1])])
        outside = Tensor(START[2], True, dtype=dtype)
        return model, getattr(optim, name)([*model, outside], **options)

    old, fresh = new(), new()
    run(old[1], count=2)
    tg.save(tmp_path / "run", *old)
    tg.load(tmp_path / "run", *fresh)
    for found, expected in zip(run(fresh[1], count=2), run(old[1], count=2), strict=True):
        assert_array_equal(found, expected, strict=True)


def test_a_users_rule_sees_only_reals():
    class Signs(optim.Optimizer):
        def initial_state(self, parameter, group):
            return {"size": np.ones(parameter.shape, parameter.dtype)}

        def update_parameter(self, weights, grad, state, group):
            state["size"] = state["size"] / 2
            weights -= state["size"] * np.sign(grad)

    z = Tensor([3 - 4j], True)
    assert run(Signs([z], {}), lambda z: abs(z).sum(), count=2) == [2.25 - 3.25j]


def test_complex_state_does_not_fit_a_real_parameter():
    optimizer = optim.Adam(leaves())
    run(optimizer)
    with pytest.raises(TypeError, match="complex"):
        optim.Adam([Tensor(x.real, True) for x in START]).load_state_dict(optimizer.state_dict())


@pytest.mark.parametrize(("order", "norm"), [(1, 17), (2, 13), (np.inf, 12)])
def test_clipping_goes_by_magnitude(order, norm):
    z, x = Tensor([0j], True, dtype=np.complex64), Tensor([0], True, dtype=np.float32)
    z.grad, x.grad = [3 - 4j], [12]
    found = nn.utils.clip_grad_norm_([z, x], norm / 2, order)
    assert (found.item(), found.dtype) == (norm, np.float32)
    assert_all_close([z.grad, x.grad], [1.5 - 2j, 6], 1e-6)
    with pytest.raises(TypeError, match="Use clip_grad_norm_"):
        nn.utils.clip_grad_value_([x, z], 1)
