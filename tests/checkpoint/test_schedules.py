"""Schedules through `tg.save` and `tg.load`."""

import collections
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_mlp as tg
from tests.checkpoint.runs import X, Y, everything, new_run
from tinygrad_mlp.checkpoint import CheckpointError
from tinygrad_mlp.checkpoint.file import read, write
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.optim.lr_scheduler import (
    CosineAnnealingLR,
    LambdaLR,
    LinearLR,
    LRScheduler,
    OneCycleLR,
    StepLR,
)

either_order = pytest.mark.parametrize("made", ["before loading", "after loading"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


class Custom(LRScheduler):
    """Its rate is `advance(self)`, which may change any of the attributes."""

    def __init__(self, optimizer, advance, **attributes):
        vars(self).update(attributes, advance=advance)
        super().__init__(optimizer)

    def get_lr(self):
        return [self.advance(self)]


def rates(count, *schedules):
    found = []
    for _ in range(count):
        for schedule in schedules:
            schedule.step()
        found.append(schedules[0].optimizer.param_groups[0]["lr"])
    return found


def saved(path, build, epochs=3):
    run = new_run(lr=1.0)
    schedules = build(run[1])
    rates(epochs, *schedules)
    tg.save(path, *run)
    return schedules


def resumed(path, build, made="before loading"):
    run = new_run(1, lr=1.0)
    if made == "after loading":
        tg.load(path, *run)
        return build(run[1])
    schedules = build(run[1])
    tg.load(path, *run)
    return schedules


def as_first_released(path):
    contents = read(path)
    del contents.training["schedule_records"]
    write(path, contents)


def count(schedule):
    schedule.count = (schedule.count + 1) % schedule.period
    return 1 / (1 + schedule.count)


def counter(period):
    return lambda optimizer: [Custom(optimizer, count, count=0, period=period)]


def containers(optimizer):
    def advance(self):
        self.seen[self.last_epoch] = (float("inf"), {self.last_epoch}, np.float32(0.1))
        self.total += 1
        return 1 / (len(self.seen) + self.total.item())

    return [Custom(optimizer, advance, seen={}, total=np.zeros((1, 1), np.int8))]


def twins(optimizer):
    return [StepLR(optimizer, 2, 0.5), StepLR(optimizer, 2, 0.5)]


def chain(optimizer):
    return [StepLR(optimizer, 2, 0.5), CosineAnnealingLR(optimizer, 9)]


@either_order
# At a period of 4, the counter is saved just as it is back at its first value.
@pytest.mark.parametrize("build", [counter(9), counter(4), containers, twins, chain])
def test_schedules_resume_as_uninterrupted(path, build, made):
    def facts(schedules):
        states = [{**each.state_dict(), "advance": None} for each in schedules]
        return repr(states), [each.get_last_lr() for each in schedules], rates(4, *schedules)

    original = saved(path, build)
    assert facts(resumed(path, build, made)) == facts(original)


def test_settings_are_the_resuming_programs(path):
    def build(table):
        return lambda o: [Custom(o, lambda self: self.table[self.last_epoch], table=table)]

    saved(path, build([1] * 9))
    assert rates(2, *resumed(path, build(list(range(9))))) == [4, 5]


def test_a_shared_list_stays_shared_and_a_replaced_one_is_left_alone(path):
    def advance(self):
        self.log.append(self.last_epoch)
        self.latest = [self.last_epoch]
        return 1.0

    saved(path, lambda o: [Custom(o, advance, log=[], latest=[])])
    log, first = [], []
    rates(1, *resumed(path, lambda o: [Custom(o, advance, log=log, latest=first)]))
    assert (log, first) == ([0, 1, 2, 3, 4], [])


@either_order
@pytest.mark.parametrize(
    ("state", "draw"),
    [
        (lambda: np.random.default_rng(0), lambda self: self.source.random()),
        (lambda: collections.deque(range(9)), lambda self: self.source.pop()),
        (lambda: (n for n in range(9)), lambda self: next(self.source)),
    ],
)
def test_state_that_no_file_can_hold_is_refused(path, state, draw, made):
    def build(optimizer):
        return [Custom(optimizer, draw, source=state())]

    saved(path, build)
    with pytest.raises(CheckpointError, match="Custom cannot resume without its source"):
        resumed(path, build, made)


@either_order
def test_unchanging_objects_and_the_model_are_no_state(path, made):
    def build(optimizer):
        model = tg.nn.Linear(1, 1)
        held = {"model": model, "weight": model.weight, "milestones": collections.Counter([2])}

        def advance(self):
            model.weight.data = model.weight.data + 1
            return 1 / (1 + self.last_epoch)

        return [Custom(optimizer, advance, **held)]

    saved(path, build)
    assert rates(1, *resumed(path, build, made)) == [0.2]


def test_a_file_that_lacks_state_leaves_everything_as_it_was(path):
    saved(path, counter(9))
    as_first_released(path)
    run = new_run(1)
    (schedule,) = counter(9)(run[1])
    before = everything(*run), schedule.state_dict()
    with pytest.raises(CheckpointError, match="its count"):
        tg.load(path, *run)
    assert_equal((everything(*run), schedule.state_dict()), before)


def set_late(optimizer):
    schedule = Custom(optimizer, lambda self: 1.0)
    schedule.count = 0
    return [schedule]


def from_the_rate(optimizer):
    start = [optimizer.param_groups[0]["lr"]]
    return [Custom(optimizer, lambda self: self.start[0] / 2**self.last_epoch, start=start)]


@pytest.mark.parametrize("build", [set_late, from_the_rate])
def test_a_schedule_that_has_to_be_made_before_loading_says_so(path, build):
    original = saved(path, build)
    assert rates(2, *resumed(path, build)) == rates(2, *original)
    with pytest.raises(CheckpointError, match="Make the schedule before"):
        resumed(path, build, "after loading")


@either_order
@pytest.mark.parametrize("first_ran", [0, 5])
def test_of_equal_schedules_in_turn_the_latest_resumes(path, first_ran, made):
    def second(optimizer):
        rates(first_ran, StepLR(optimizer, 2))
        return [StepLR(optimizer, 2)]

    saved(path, second)
    assert resumed(path, lambda o: [StepLR(o, 2)], made)[0].last_epoch == 3


@either_order
def test_equal_schedules_that_started_apart_keep_their_places(path, made):
    def staggered(optimizer):
        first = StepLR(optimizer, 2, 0.5)
        rates(1, first)
        return [first, StepLR(optimizer, 2, 0.5)]

    saved(path, staggered)
    assert [each.last_epoch for each in resumed(path, twins, made)] == [4, 3]


def test_equal_schedules_share_the_one_position_of_an_older_file(path):
    saved(path, twins)
    as_first_released(path)
    assert [each.last_epoch for each in resumed(path, twins)] == [3, 3]


def test_a_pickled_schedule_still_knows_its_state(path):
    run = new_run(lr=1.0)
    run, original = pickle.loads(pickle.dumps((run, counter(9)(run[1]))))
    rates(3, *original)
    tg.save(path, *run)
    assert rates(2, *resumed(path, counter(9))) == rates(2, *original)


@either_order
@pytest.mark.parametrize("is_older", [False, True])
@pytest.mark.parametrize("floor", [0, 0.01])
def test_a_new_schedule_after_a_finished_run_starts_from_the_first_rate(
    path, floor, is_older, made
):
    def longer(optimizer):
        return [CosineAnnealingLR(optimizer, 8, floor)]

    saved(path, lambda o: [CosineAnnealingLR(o, 4, floor)], epochs=4)
    if is_older:
        as_first_released(path)
    assert rates(4, *resumed(path, longer, made)) == rates(4, *longer(new_run(lr=1.0)[1]))


@either_order
def test_a_warm_up_that_the_file_lacks_starts_from_the_loaded_rate(path, made):
    saved(path, lambda o: [StepLR(o, 2, 0.5)])
    assert rates(2, *resumed(path, lambda o: [LinearLR(o, 0.5, 1, 2)], made)) == [0.375, 0.5]


def fitted_rates(path, build, epochs):
    model, optimizer = new_run(lr=1.0)
    options = {"loss": F.cross_entropy, "checkpoint": path, "resume": True, "epochs": epochs}
    return tg.fit(model, X, Y, optimizer=optimizer, scheduler=build(optimizer, epochs), **options)[
        "lr"
    ]


@pytest.mark.parametrize(
    "build",
    [
        CosineAnnealingLR,
        lambda o, epochs: CosineAnnealingLR(o, epochs, 0.01),
        lambda o, epochs: LinearLR(o, 1, 0, epochs),
        lambda o, epochs: LambdaLR(o, lambda epoch: 1 - epoch / epochs),
        lambda o, epochs: OneCycleLR(o, 1, epochs),
    ],
)
def test_a_fit_that_is_extended_goes_on_along_the_longer_schedule(path, build):
    fitted_rates(path, build, 3)
    for done, epochs in [(3, 6), (6, 8)]:
        expected = fitted_rates(path.with_name(f"whole{epochs}"), build, epochs)
        assert_allclose(fitted_rates(path, build, epochs)[done:], expected[done:], rtol=1e-12)


@pytest.mark.parametrize(
    "build", [lambda o, _: LinearLR(o, 1, 0, 3), lambda o, _: LambdaLR(o, lambda n: max(3 - n, 0))]
)
def test_a_fit_that_goes_on_past_the_end_of_its_schedule_warns(path, build):
    fitted_rates(path, build, 3)
    with pytest.warns(tg.UsageWarning, match="learning rate to 0"):
        assert fitted_rates(path, build, 5)[3:] == [0, 0]


def test_a_warm_up_from_zero_and_a_cosines_bottom_do_not_warn(path):
    assert fitted_rates(path, lambda o, _: LambdaLR(o, lambda n: n / 2), 2) == [0, 0.5]
    assert fitted_rates(path.with_name("cosine"), lambda o, _: CosineAnnealingLR(o, 1), 3)[1] == 0


def test_a_schedule_for_the_rest_of_a_fit_starts_from_its_beginning(path):
    fitted_rates(path, CosineAnnealingLR, 3)
    assert fitted_rates(path, lambda o, _: CosineAnnealingLR(o, 2), 5)[3:] == [1, 0.5]


def test_a_schedule_as_an_argument_says_how_it_is_saved(tmp_path):
    model = tg.nn.Linear(1, 1)
    optimizer = tg.optim.SGD(model.parameters())
    schedule = StepLR(optimizer, 2)
    for arguments in ([schedule], [model, schedule], [model, optimizer, schedule]):
        with pytest.raises(TypeError, match="saved with its optimiser"):
            tg.save(tmp_path / "run.safetensors", *arguments)
