"""Each built-in schedule: its rates, and that it resumes in every way."""

import copy
import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_mlp as tg
from tests.optim.variants import parameters
from tinygrad_mlp import nn, optim
from tinygrad_mlp.checkpoint import CheckpointError
from tinygrad_mlp.checkpoint.schedules import records_of
from tinygrad_mlp.optim import lr_scheduler
from tinygrad_mlp.optim.lr_scheduler import (
    ExponentialLR,
    LambdaLR,
    LinearLR,
    MultiStepLR,
    OneCycleLR,
    ReduceLROnPlateau,
)

STEPS = 20
WATCHED = [5, 4, 4, 3.9, 4.2, 4, np.nan, 3, 3, 3.1, 2.9, 6, 6, 6.2, 6, 6, 1, 1, 1, 1]
SCHEDULES = [
    ("StepLR", {"step_size": 3}),
    ("CosineAnnealingLR", {"T_max": 9}),
    ("ExponentialLR", {"gamma": 0.9}),
    ("MultiStepLR", {"milestones": [9, 0, 3.0, 9], "gamma": 0.5}),
    ("LinearLR", {}),
    ("LinearLR", {"start_factor": 1.0, "end_factor": 0.0, "total_iters": 12}),
    ("LambdaLR", {"lr_lambda": lambda epoch: min(epoch / 4, 0.9**epoch)}),
    ("LambdaLR", {"lr_lambda": [lambda epoch: 1 / (1 + epoch), np.cosh]}),
    ("OneCycleLR", {"max_lr": 0.5, "total_steps": STEPS}),
    ("OneCycleLR", {"max_lr": [1, 3], "epochs": 3, "steps_per_epoch": 7, "three_phase": True}),
    ("OneCycleLR", {"max_lr": 1, "total_steps": 21, "anneal_strategy": "linear", "div_factor": 4}),
    ("OneCycleLR", {"max_lr": 1, "total_steps": 25, "pct_start": 0.0, "cycle_momentum": False}),
    ("OneCycleLR", {"max_lr": 1, "total_steps": 25, "base_momentum": [0.5, 0.6], "pct_start": 1.0}),
    ("ReduceLROnPlateau", {"patience": 2, "threshold": 0.05}),
    ("ReduceLROnPlateau", {"patience": 1, "cooldown": 2, "min_lr": [0.2, 0], "factor": 0.5}),
    ("ReduceLROnPlateau", {"mode": "max", "patience": 1, "threshold": 0.1, "eps": 0.01}),
    ("ReduceLROnPlateau", {"patience": 0, "threshold": 1, "threshold_mode": "abs", "min_lr": 1e-3}),
]
every_schedule = pytest.mark.parametrize(("name", "options"), SCHEDULES)


def new_optimizer(kind=optim.Adam):
    first, *rest = parameters()
    return kind([{"params": first}, {"params": rest, "lr": 2.0}], lr=1.0)


def path_of(schedule, steps):
    """After each step, the rates and momenta."""
    found = []
    for _ in range(steps):
        is_watching = type(schedule).__name__ == "ReduceLROnPlateau"
        schedule.optimizer.step()
        schedule.step(*[WATCHED[schedule.last_epoch]] * is_watching)
        groups = schedule.optimizer.param_groups
        assert schedule.get_last_lr() == [group["lr"] for group in groups]
        found.append([[g["lr"], *g.get("betas", [g.get("momentum")])] for g in groups])
    return found


def first_rates(schedule, steps):
    return [schedule.get_last_lr()[0], *(groups[0][0] for groups in path_of(schedule, steps))]


def test_the_table_is_whole():
    assert {name for name, _ in SCHEDULES} == {*lr_scheduler.__all__} - {"LRScheduler"}


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda o: ExponentialLR(o, 0.5), [1, 0.5, 0.25]),
        (lambda o: MultiStepLR(o, iter([3, 1, 3]), 0.5), [1, 0.5, 0.5, 0.125, 0.125]),
        (lambda o: LinearLR(o, 0.25, total_iters=3), [0.25, 0.5, 0.75, 1, 1]),
        (lambda o: LambdaLR(o, lambda epoch: tg.tensor(epoch / 2)), [0, 0.5, 1]),
        (
            lambda o: OneCycleLR(
                o, 4, 5, pct_start=0.6, anneal_strategy="linear", div_factor=2, final_div_factor=2
            ),
            [2, 3, 4, 2.5, 1, 1],
        ),
        (lambda o: OneCycleLR(o, 4, 2, pct_start=0.5, div_factor=2, final_div_factor=2), [4, 1]),
        (lambda o: ReduceLROnPlateau(o, factor=0.5, patience=0), [1, 1, 1, 0.5, 0.5, 0.25]),
    ],
)
def test_rates_worked_on_paper(build, expected):
    assert first_rates(build(new_optimizer()), len(expected) - 1) == pytest.approx(expected)


@pytest.mark.torch
@every_schedule
@pytest.mark.parametrize("kind", ["SGD", "Adam"])
def test_it_follows_pytorch_and_resumes_its_state(name, options, kind):
    import torch

    groups = [{"params": torch.zeros(1)}, {"params": torch.zeros(1), "lr": 2.0}]
    theirs = getattr(torch.optim.lr_scheduler, name)(
        getattr(torch.optim, kind)(groups, 1.0), **options
    )
    ours, late = (
        getattr(lr_scheduler, name)(new_optimizer(getattr(optim, kind)), **options) for _ in "ab"
    )
    assert_allclose(ours.get_last_lr(), theirs.get_last_lr(), rtol=1e-12)
    expected = path_of(theirs, 6)
    late.load_state_dict(theirs.state_dict())
    expected += path_of(theirs, STEPS - 6)
    assert_allclose(path_of(ours, STEPS), expected, rtol=1e-12, atol=1e-15)
    assert_allclose(path_of(late, STEPS - 6), expected[6:], rtol=1e-12, atol=1e-15)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("name", "options"), [each for each in SCHEDULES if "Plateau" not in each[0]]
)
def test_last_epoch_resumes_as_in_pytorch(name, options):
    import torch

    paths = []
    for library, tensors in [
        (optim, parameters()),
        (torch.optim, [torch.zeros(1), torch.zeros(1)]),
    ]:
        optimizer = library.Adam([{"params": each} for each in tensors[:2]])
        kind = getattr(library.lr_scheduler, name)
        path_of(kind(optimizer, **options), 3)
        paths.append(path_of(kind(optimizer, **options, last_epoch=2), 9))
    assert_allclose(*paths, rtol=1e-12, atol=1e-15)


@every_schedule
@pytest.mark.parametrize(
    "way", ["state dicts", "alone", "deepcopy", "pickle", "made, loaded", "loaded, made"]
)
@pytest.mark.parametrize("steps", [0, 5, 8])
def test_it_resumes_exactly(name, options, way, steps, tmp_path):
    def make(optimizer):
        return getattr(lr_scheduler, name)(optimizer, **options)

    original, optimizer = make(new_optimizer()), new_optimizer()
    path_of(original, steps)
    if way == "state dicts":
        resumed = make(optimizer)
        optimizer.load_state_dict(original.optimizer.state_dict())
        resumed.load_state_dict(json.loads(json.dumps(original.state_dict())))
    elif way == "alone":
        resumed = make(optimizer)
        resumed.load_state_dict(original.state_dict())
    elif way == "deepcopy":
        resumed = copy.deepcopy(original)
    elif way == "pickle" and name == "LambdaLR":  # No pickle can hold a lambda.
        resumed = make(pickle.loads(pickle.dumps(original.optimizer)))
    elif way == "pickle":
        resumed = pickle.loads(pickle.dumps(original))
    else:
        tg.save(tmp_path / "run", nn.ReLU(), original.optimizer)
        assert b" at 0x" not in (tmp_path / "run").read_bytes()
        early = make(optimizer) if way == "made, loaded" else None
        tg.load(tmp_path / "run", nn.ReLU(), optimizer)
        resumed = early or make(optimizer)
    assert path_of(resumed, STEPS - steps) == path_of(original, STEPS - steps)
    assert records_of(resumed.optimizer).keys() == records_of(original.optimizer).keys()
    assert [len(twins) for twins in records_of(resumed.optimizer).values()] == [1]


@pytest.mark.parametrize(
    ("name", "options"), [each for each in SCHEDULES if "Plateau" not in each[0]]
)
@pytest.mark.parametrize("steps", [0, 5, 14])
def test_a_state_without_rates_gives_them_by_the_formula(name, options, steps):
    original, resumed = (getattr(lr_scheduler, name)(new_optimizer(), **options) for _ in "ab")
    path_of(original, steps)
    state = original.state_dict()
    del state["base_lrs"], state["_last_lr"]
    resumed.load_state_dict(state)
    assert_allclose(path_of(resumed, 4), path_of(original, 4), rtol=1e-12, atol=1e-15)


@every_schedule
def test_one_that_is_made_between_the_two_loads_resumes(name, options):
    original, optimizer = getattr(lr_scheduler, name)(new_optimizer(), **options), new_optimizer()
    path_of(original, 5)
    optimizer.load_state_dict(original.optimizer.state_dict())
    resumed = getattr(lr_scheduler, name)(optimizer, **options)
    resumed.load_state_dict(original.state_dict())
    assert resumed.get_last_lr() == original.get_last_lr()
    assert path_of(resumed, 4) == path_of(original, 4)


class Counting:
    calls = 0

    def __call__(self, epoch):
        self.calls += 1
        return 1 / self.calls


def test_a_callable_objects_state_is_in_state_dicts_and_pickles_and_missed_in_a_file(tmp_path):
    original, resumed = (LambdaLR(new_optimizer(), Counting()) for _ in "ab")
    path_of(original, 3)
    resumed.load_state_dict(original.state_dict())
    twin = pickle.loads(pickle.dumps(original))
    assert path_of(resumed, 3) == path_of(twin, 3) == path_of(original, 3)
    tg.save(tmp_path / "run", nn.ReLU(), original.optimizer)
    with pytest.raises(CheckpointError, match="without its lr_lambdas"):
        tg.load(tmp_path / "run", nn.ReLU(), resumed.optimizer)


@pytest.mark.parametrize(
    "convert", [int, np.float32, np.atleast_1d, lambda x: tg.Tensor(x, True) * 1]
)
def test_a_plateau_is_seen_in_any_kind_of_number_and_cuts_later_groups_too(convert):
    schedule = ReduceLROnPlateau(new_optimizer(), factor=0.5, patience=0, min_lr=0.75)
    schedule.optimizer.add_param_group({"params": tg.Tensor(1.0, True), "lr": 4})
    schedule.step(convert(1))
    schedule.step(convert(1))
    assert schedule.get_last_lr() == [0.75, 1, 2] and type(schedule.best) is float


def test_a_step_that_fails_changes_nothing():
    schedule = OneCycleLR(new_optimizer(), 1, total_steps=3)
    path_of(schedule, 3)
    before = schedule.state_dict(), schedule.optimizer.state_dict()["param_groups"]
    with pytest.raises(ValueError, match="all of its 3 steps"):
        schedule.step()
    assert (schedule.state_dict(), schedule.optimizer.state_dict()["param_groups"]) == before


def grown(schedule):
    schedule.optimizer.add_param_group({"params": tg.Tensor(1.0, True)})
    return schedule


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda o: ExponentialLR(o, -1), "gamma"),
        (lambda o: MultiStepLR(o, 3), "list of epochs"),
        (lambda o: MultiStepLR(o, [7.5]), "milestone"),
        (lambda o: LinearLR(o, 0), "use LambdaLR"),
        (lambda o: LinearLR(o, end_factor=2), "from 0 to 1"),
        (lambda o: LambdaLR(None, abs), "needs an optimiser"),
        (lambda o: LambdaLR(o, 0.5), "function of the epoch"),
        (lambda o: LambdaLR(o, [abs]), "1 item.*2 parameter group"),
        (lambda o: LambdaLR(o, str), "one number"),
        (lambda o: grown(LambdaLR(o, abs)).step(), "3 parameter group"),
        (lambda o: LambdaLR(o, abs).load_state_dict(LinearLR(o).state_dict()), "lacks"),
        (lambda o: OneCycleLR(o, 1, epochs=3), "steps_per_epoch"),
        (lambda o: OneCycleLR(o, 1, 9, anneal_strategy="cosine"), '"cos" or "linear"'),
        (lambda o: OneCycleLR(o, 1, 9, max_momentum=1), "below 1"),
        (lambda o: OneCycleLR(o, 1, 9, div_factor=0), "above 0"),
        (lambda o: OneCycleLR(o, 1, 9, last_epoch=3), "load the optimiser's state"),
        (lambda o: grown(OneCycleLR(o, 1, 9)).step(), "Add groups before"),
        (lambda o: OneCycleLR(optim.Adagrad(parameters()), 1, 9), "cycle_momentum=False"),
        (lambda o: ReduceLROnPlateau(o, "lowest"), '"min" or "max"'),
        (lambda o: ReduceLROnPlateau(o, factor=1), "below 1"),
        (lambda o: ReduceLROnPlateau(o).step(), r"step\(loss\)"),
        (lambda o: ReduceLROnPlateau(o).step(tg.ones(2)), "one number"),
        (lambda o: grown(ReduceLROnPlateau(o, min_lr=[0, 0])).step(1), "one for each"),
    ],
)
def test_nonsense_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(new_optimizer())
