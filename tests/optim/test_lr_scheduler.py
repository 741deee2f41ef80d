import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.optim.variants import parameters
from tinygrad_mlp import optim
from tinygrad_mlp.optim.lr_scheduler import CosineAnnealingLR, StepLR


@pytest.fixture
def optimizer():
    first, *rest = parameters()
    return optim.SGD([{"params": first}, {"params": rest, "lr": 2.0}], lr=1.0)


def rates(count, *schedulers):
    found = []
    for _ in range(count):
        found.append([group["lr"] for group in schedulers[0].optimizer.param_groups])
        schedulers[0].optimizer.step()
        for scheduler in schedulers:
            scheduler.step()
    return found


def test_step_schedule(optimizer):
    scheduler = StepLR(optimizer, 2, gamma=0.5)
    assert rates(5, scheduler) == [[1, 2], [1, 2], [0.5, 1], [0.5, 1], [0.25, 0.5]]
    assert (scheduler.get_last_lr(), scheduler.base_lrs) == ([0.25, 0.5], [1, 2])


@pytest.mark.parametrize("period", [1, 2, 7])
def test_cosine_schedule_falls_and_rises(optimizer, period):
    wave = (1 + np.cos(np.pi * np.arange(30) / period)) / 2
    expected = 0.1 + np.outer(wave, [0.9, 1.9])
    assert_allclose(rates(30, CosineAnnealingLR(optimizer, period, 0.1)), expected, rtol=1e-12)


def test_a_rate_written_between_steps_is_kept(optimizer):
    scheduler = StepLR(optimizer, 1, gamma=0.5)
    optimizer.param_groups[0]["lr"] = 8.0
    assert rates(2, scheduler) == [[8, 2], [4, 1]]


def test_a_second_schedule_starts_afresh(optimizer):
    rates(3, StepLR(optimizer, 2))
    assert StepLR(optimizer, 2).last_epoch == 0


def test_state_dicts_and_pickles_resume(optimizer):
    scheduler = CosineAnnealingLR(optimizer, 9)
    rates(4, scheduler)
    twin = pickle.loads(pickle.dumps(scheduler))
    saved = optimizer.state_dict(), scheduler.state_dict()
    expected = rates(9, scheduler)
    resumed = CosineAnnealingLR(optimizer, 1)
    optimizer.load_state_dict(saved[0])
    resumed.load_state_dict(saved[1])
    assert rates(9, resumed) == rates(9, twin) == expected


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda o: StepLR(o, 0), "step_size"),
        (lambda o: StepLR(o, 1.5), "step_size"),
        (lambda o: StepLR(o, 1, gamma=-1), "gamma"),
        (lambda o: StepLR(o, 1, last_epoch=3), "has had none"),
        (lambda o: StepLR(None, 1), "needs an optimiser"),
        (lambda o: CosineAnnealingLR(o, 0), "T_max"),
        (lambda o: CosineAnnealingLR(o, 1, eta_min=-1), "eta_min"),
        (lambda o: StepLR(o, 1).load_state_dict(CosineAnnealingLR(o, 1).state_dict()), "lacks"),
    ],
)
def test_nonsense_is_refused(optimizer, build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build(optimizer)


@pytest.mark.torch
@pytest.mark.parametrize("last_epoch", range(-1, 4))
def test_combined_and_resumed_schedules_follow_pytorch(last_epoch):
    import torch

    found = []
    for library, tensors in [(optim, parameters()), (torch.optim, [torch.zeros(1)])]:
        optimizer = library.SGD([{"params": tensors, "initial_lr": 1.0}], lr=0.7)
        step = library.lr_scheduler.StepLR(optimizer, 3, 0.9, last_epoch)
        cosine = library.lr_scheduler.CosineAnnealingLR(optimizer, 5, 0.01, last_epoch)
        found.append(rates(25, step, cosine))
    assert_allclose(*found, rtol=1e-12)
