"""Optimisers and schedules do what PyTorch's do."""

import copy
import importlib

import numpy as np
import pytest

import tinygrad_mlp as tg
import tinygrad_mlp.torch as ours

OPTIMISERS = {
    "SGD": {"momentum": 0.9, "dampening": 0.5},
    "Adam": {"amsgrad": True},
    "RMSprop": {"momentum": 0.5, "centered": True},
    **{name: {} for name in ("AdamW", "Adagrad", "Adadelta")},
}


def problem(torch, name):
    weights = torch.nn.Parameter(torch.tensor([1.0, -2.0]))
    optimizer = getattr(torch.optim, name)([weights], lr=0.1, **OPTIMISERS[name])

    def step():
        optimizer.zero_grad()
        (weights**2).sum().backward()
        optimizer.step()

    return weights, optimizer, step


def meddled_with(torch, name, wrapped=lambda step: step):
    """The weights and state after steps between which the state is changed, replaced and loaded."""
    weights, optimizer, step = problem(torch, name)
    step = wrapped(step)
    step()
    held = {key: x for key, x in optimizer.state[weights].items() if key != "step"}
    assert held and all(isinstance(x, torch.Tensor) for x in held.values())
    for tensor in held.values():
        tensor.mul_(0.5)
    for _ in range(3):
        step()
    followed = [held[key].tolist() for key in sorted(held)]
    optimizer.state[weights][min(held)] = torch.zeros(2)
    step()
    optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    step()
    return [weights.tolist(), *followed]


@pytest.mark.torch
@pytest.mark.parametrize("name", OPTIMISERS)
def test_the_state_is_the_tensors_that_a_step_uses(name):
    import torch

    np.testing.assert_allclose(meddled_with(ours, name), meddled_with(torch, name), 1e-5)


@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_a_compiled_step_uses_them_too(name):
    np.testing.assert_allclose(meddled_with(ours, name, tg.jit), meddled_with(ours, name), 1e-5)


def test_the_state_follows_the_model_s_dtype():
    weights, optimizer, step = problem(ours, "Adam")
    step()
    weights.data = weights.data.double()
    step()
    assert optimizer.state[weights]["exp_avg"].dtype == ours.float64


def test_an_optimiser_that_was_written_for_pytorch(torch):
    home = importlib.import_module(f"{torch.__name__}.optim.optimizer")

    class Signum(home.Optimizer):
        def __init__(self, params, lr=home.required):
            super().__init__(params, {"lr": lr})

        @torch.no_grad()
        def step(self):
            for group in self.param_groups:
                for p in group["params"]:
                    if not (state := self.state[p]):
                        state.update(step=0, mean=torch.zeros_like(p))
                    state["step"] += 1
                    state["mean"].mul_(0.5).add_(p.grad.data, alpha=0.5)
                    p.data.add_(state["mean"].sign(), alpha=-group["lr"])

    weights = torch.nn.Parameter(torch.tensor([1.0, -2.0]))
    weights.grad = torch.tensor([4.0, -4.0])
    first, second = Signum([{"params": [weights], "lr": 0.25}]), Signum([weights], 1.0)
    first.step()
    second.load_state_dict(first.state_dict())
    second.step()
    assert weights.tolist() == [0.5, -1.5]
    assert (second.state[weights]["step"], second.state[weights]["mean"].tolist()) == (2, [3, -3])


def test_a_wrapper_such_as_sam_shares_its_groups_with_another_optimiser(torch):
    weights = torch.nn.Parameter(torch.tensor([1.0, -2.0]))
    outer = torch.optim.Optimizer([weights], {"rho": 0.05, "lr": 0.25})
    inner = torch.optim.SGD(outer.param_groups, lr=1.0, momentum=0.5)
    weights.grad = torch.tensor([4.0, -4.0])
    inner.step()
    assert (weights.tolist(), inner.param_groups[0]["rho"]) == ([0, -1], 0.05)


def test_a_loaded_state_is_matched_by_position(torch):
    a, b = (torch.nn.Parameter(torch.zeros(1)) for _ in range(2))
    a.grad, b.grad = torch.ones(1), torch.zeros(1)
    saved = torch.optim.SGD([("a", a), ("b", b)], momentum=0.5)
    saved.step()
    loaded = torch.optim.SGD([("b", b), ("a", a)], momentum=0.5)
    loaded.load_state_dict(saved.state_dict())
    assert loaded.state[b]["momentum_buffer"] == 1


@pytest.mark.parametrize(
    ("name", "options", "watched"),
    [("ExponentialLR", {"gamma": 0.5}, []), ("ReduceLROnPlateau", {"factor": 0.5}, [1.0])],
)
def test_the_last_rate_is_the_schedule_s_own(torch, name, options, watched):
    _, optimizer, step = problem(torch, "SGD")
    schedule = getattr(torch.optim.lr_scheduler, name)(optimizer, **options)
    step()
    schedule.step(*watched)
    given = optimizer.param_groups[0]["lr"]
    optimizer.param_groups[0]["lr"] = 7.0
    assert schedule.get_last_lr() == [given]
    assert isinstance(schedule, torch.optim.lr_scheduler.LRScheduler)


def test_what_we_cannot_follow_says_what_to_write():
    weights, optimizer, _ = problem(ours, "SGD")
    with pytest.raises(NotImplementedError, match=r"dict\.fromkeys"):
        ours.optim.SGD(iter([weights, weights]))
    with pytest.raises(NotImplementedError, match="create_graph"):
        ours.optim.Adam([weights], differentiable=True)
    with pytest.raises(NotImplementedError, match="once for each epoch"):
        ours.optim.lr_scheduler.StepLR(optimizer, 1).step(0)
