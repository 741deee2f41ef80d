import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.optim.variants import parameters
from tinygrad_mlp import jit, optim
from tinygrad_mlp.optim.lr_scheduler import CosineAnnealingLR, LinearLR, LRScheduler, StepLR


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


class Ramp(LRScheduler):
    """Through these shares of the first rates, and then no change."""

    def __init__(self, optimizer, *shares):
        self.shares = shares
        super().__init__(optimizer)

    def get_lr(self):
        if self.last_epoch >= len(self.shares):
            return self.get_last_lr()
        return [rate * self.shares[self.last_epoch] for rate in self.base_lrs]


in_turn = pytest.mark.parametrize(
    ("first", "second"),
    [
        (lambda o: CosineAnnealingLR(o, 4), lambda o: CosineAnnealingLR(o, 4)),
        (lambda o: CosineAnnealingLR(o, 4), lambda o: CosineAnnealingLR(o, 8, 0.01)),
        (lambda o: CosineAnnealingLR(o, 4, 0.1), lambda o: CosineAnnealingLR(o, 8, 0.1)),
        (lambda o: LinearLR(o, 1, 0, 4), lambda o: LinearLR(o, 0.5, 0, 8)),
        (lambda o: Ramp(o, 1, 0.5, 0), lambda o: StepLR(o, 2)),
    ],
)


def alike(optimizer):
    return optim.SGD(
        [{key: group[key] for key in ("params", "lr")} for group in optimizer.param_groups]
    )


@in_turn
def test_a_schedule_after_one_that_ran_out_starts_from_the_first_rates(optimizer, first, second):
    expected = rates(5, second(alike(optimizer)))
    rates(4, first(optimizer))
    assert_allclose(rates(5, second(optimizer)), expected, rtol=1e-12)


@in_turn
def test_a_schedule_that_was_made_before_another_ran_out_raises(optimizer, first, second):
    first, second = first(optimizer), second(optimizer)
    rates(4, first)
    with pytest.raises(ValueError, match="no rate to lower"):
        second.step()
    assert second.last_epoch == 0


@pytest.mark.parametrize("way", ["last_epoch", "T_max"])
def test_a_finished_cosine_is_extended_from_its_state_dicts(optimizer, way):
    expected, other = rates(9, CosineAnnealingLR(alike(optimizer), 8)), alike(optimizer)
    rates(4, finished := CosineAnnealingLR(optimizer, 4))
    other.load_state_dict(optimizer.state_dict())
    if way == "last_epoch":
        longer = CosineAnnealingLR(other, 8, last_epoch=3)
    else:
        longer = CosineAnnealingLR(other, 4)
        longer.load_state_dict(finished.state_dict())
        longer.T_max = 8
    assert_allclose(rates(5, longer), expected[4:], atol=1e-15)


def test_loading_a_spent_optimiser_without_its_schedule_raises(optimizer):
    longer = CosineAnnealingLR(alike(optimizer), 8)
    rates(4, CosineAnnealingLR(optimizer, 4))
    longer.optimizer.load_state_dict(optimizer.state_dict())
    with pytest.raises(ValueError, match="no rate to lower"):
        longer.step()


@pytest.mark.parametrize("order", [1, -1])
def test_a_chain_and_a_written_rate_are_restored_without_the_optimiser(optimizer, order):
    chains = [[LinearLR(o), Ramp(o, 1, 0.5), StepLR(o, 2)] for o in (optimizer, alike(optimizer))]
    rates(3, *chains[0])
    optimizer.param_groups[0]["lr"] = 8.0
    for old, new in list(zip(*chains, strict=True))[::order]:
        new.load_state_dict(old.state_dict())
    assert rates(4, *chains[1]) == rates(4, *chains[0])


def test_a_loaded_optimiser_keeps_its_rates_until_the_next_step(optimizer):
    rates(1, scheduler := StepLR(optimizer, 1, 0.5))
    state = scheduler.state_dict()
    optimizer.load_state_dict(optimizer.state_dict())
    optimizer.param_groups[0]["lr"] = 8.0
    scheduler.load_state_dict(state)
    assert rates(1, scheduler) == [[8, 1]]
    scheduler.load_state_dict(state)
    assert rates(1, scheduler) == [[0.5, 1]]


def test_a_state_for_other_groups_changes_nothing(optimizer):
    rates(1, scheduler := StepLR(optimizer, 1))
    other = StepLR(optim.SGD(parameters(), lr=1), 5)
    with pytest.raises(ValueError, match=r"2 item.*1 parameter group"):
        other.load_state_dict(scheduler.state_dict())
    assert (other.last_epoch, other.step_size, other.get_last_lr()) == (0, 5, [1])


@pytest.mark.parametrize("rate", [0.5, 1e-9])
def test_a_rate_that_was_reset_is_not_spent(optimizer, rate):
    rates(4, CosineAnnealingLR(optimizer, 4))
    second = CosineAnnealingLR(optimizer, 2)
    for group in optimizer.param_groups:
        group["lr"] = rate
    assert rates(2, second) == [[rate, rate], [rate / 2, rate / 2]]


@pytest.mark.parametrize("order", [1, -1])
def test_a_warm_up_from_zero_is_not_spent(optimizer, order):
    chain = [Ramp(optimizer, 0, 0, 0.5, 1), CosineAnnealingLR(optimizer, 9)][::order]
    assert rates(9, *chain)[0] == [0, 0]
    assert rates(3, Ramp(optimizer, 0, 0.5, 1))[2] == [1, 2]


def test_a_frozen_group_and_a_decayed_rate_are_not_spent(optimizer):
    optimizer.param_groups[0]["lr"] = 0
    rates(3, StepLR(optimizer, 1))
    assert rates(2, CosineAnnealingLR(optimizer, 2))[1] == pytest.approx([0, 1e-3])


def test_the_last_rates_are_a_schedules_own_until_they_are_written_to(optimizer):
    first, second = StepLR(optimizer, 1, 0.5), StepLR(optimizer, 1, 0.25)
    rates(1, first, second)
    assert (first.get_last_lr(), second.get_last_lr()) == ([0.5, 1], [0.125, 0.25])
    optimizer.param_groups[0]["lr"] = 8.0
    assert first.get_last_lr() == second.get_last_lr() == [8, 0.25]


class HalvesInGetLr(LRScheduler):
    def get_lr(self):
        return [rate / 2 if self.last_epoch else rate for rate in self.get_last_lr()]


class HalvesInStep(Ramp):
    def step(self):
        for group, rate in zip(self.optimizer.param_groups, self.get_last_lr(), strict=True):
            group["lr"] = rate / 2


@pytest.mark.parametrize("kind", [HalvesInGetLr, HalvesInStep])
def test_a_subclass_in_a_chain_reads_the_current_rates(optimizer, kind):
    assert rates(3, kind(optimizer), StepLR(optimizer, 1, 0.5))[2] == [1 / 16, 1 / 8]


def test_compiled_code_reads_the_rate_from_the_optimiser_with_one_trace(optimizer, capsys):
    scheduler = StepLR(optimizer, 1, 0.5)
    scaled = jit(lambda x: print("traced") or x * optimizer.param_groups[0]["lr"])
    asked = jit(lambda x: x * scheduler.get_last_lr()[0])
    for expected in (1, 0.5, 0.25):
        assert scaled(np.ones(1)).item() == asked(np.ones(1)).item() == expected
        scheduler.step()
    assert capsys.readouterr().out == "traced\n"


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
        found.append([[*rates(1, step, cosine), step.get_last_lr()] for _ in range(25)])
    assert_allclose(*found, rtol=1e-12)
