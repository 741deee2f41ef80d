import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_mlp as tg
from tests.checkpoint.runs import X, everything, network, new_run, train
from tests.optim.variants import every_variant
from tinygrad_mlp import nn, optim
from tinygrad_mlp.checkpoint import CheckpointError
from tinygrad_mlp.optim.lr_scheduler import CosineAnnealingLR, StepLR


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.safetensors"


@every_variant
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_resumed_run_equals_an_uninterrupted_one(path, name, options, dtype):
    run = new_run(0, name, dtype, **options)
    train(*run, 2)
    tg.save(path, *run)
    train(*run, 2)
    expected = everything(*run)

    resumed = new_run(1, name, dtype)
    tg.load(path, *resumed)
    train(*resumed, 2)
    assert_equal(everything(*resumed), expected)


@pytest.mark.parametrize("made", ["before loading", "after loading", "after saving again"])
def test_schedules_resume_with_their_optimiser(path, made):
    def schedules(optimizer):
        return StepLR(optimizer, 2, 0.5), CosineAnnealingLR(optimizer, 5)

    run = new_run(lr=0.1)
    schedulers = schedules(run[1])
    train(*run, 4, *schedulers)
    tg.save(path, *run)
    train(*run, 4, *schedulers)
    expected = everything(*run)

    resumed = new_run(1)
    if made == "before loading":
        schedulers = schedules(resumed[1])
    tg.load(path, *resumed)
    if made == "after saving again":
        tg.save(path, *resumed)
        tg.load(path, *resumed)
    if made != "before loading":
        schedulers = schedules(resumed[1])
    train(*resumed, 4, *schedulers)
    assert_equal(everything(*resumed), expected)
    assert StepLR(resumed[1], 2, 0.5).last_epoch == 0


def test_parameters_outside_the_model_are_saved(path):
    def build(value):
        model, scale = network(), tg.Tensor([value], requires_grad=True)
        return model, optim.SGD([*model.parameters(), scale]), scale

    tg.save(path, *build(3.0)[:2])
    model, optimizer, scale = build(1.0)
    tg.load(path, model, optimizer)
    assert scale.item() == 3


class Own(optim.Optimizer):
    def step(self):
        raise NotImplementedError


def own_run():
    model = nn.Linear(1, 1)
    return model, Own(model.parameters(), {"lr": 0.1, "betas": (0.5, 0.9)})


@pytest.mark.parametrize(
    "state",
    [
        {"by_step": {1: np.ones(2), "1": np.zeros(2), (2, 3): None, None: 1.5, False: "no"}},
        {1: 2, "1": 3},
        {"a/b": np.ones(1), "a": {"b": np.zeros(1)}},
        {"text": {"$array": "weight"}, "more": {"$value": 1}},
        {"pair": (1, [np.float32(0.1)]), "seen": {3}, "last": None, "count": np.arange(2)},
    ],
)
def test_an_optimisers_own_state_comes_back_as_it_was(path, state):
    (model, old), (other, new) = own_run(), own_run()
    old.state[model.weight], old.state["shared"], old.param_groups[0][7] = state, state, (1,)
    tg.save(path, model, old)
    tg.load(path, other, new)
    assert repr(new.state[other.weight]) == repr(new.state["shared"]) == repr(state)
    assert repr(new) == repr(old)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [(0, 1, "under 0"), ("0", 1, "under '0'"), ("z", np.ones(1, "m8[s]"), "timedelta64")],
)
def test_state_that_no_file_can_hold_is_refused(path, key, value, message):
    model, optimizer = own_run()
    optimizer.state[key] = value
    with pytest.raises(TypeError, match=message):
        tg.save(path, model, optimizer)


def test_loading_only_the_model_leaves_the_random_state(path):
    run = new_run()
    tg.save(path, *run)
    other = new_run(1)
    random_state = everything(*other)[2]
    tg.load(path, other[0])
    assert_equal(everything(*other)[::2], (run[0].state_dict(), random_state))


def reversed_parameters():
    model = network()
    first, second, *rest = model[1].parameters() + model[4].parameters()
    return model, optim.Adam([*model[0].parameters(), second, first, *rest])


def with_optimizer(model, kind=optim.Adam):
    return model, kind(model.parameters())


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: with_optimizer(network(5)), r"shape \(4, 2\).*\(5, 2\)"),
        (lambda: with_optimizer(network(), optim.AdamW), "Adam, not AdamW"),
        (lambda: with_optimizer(nn.Linear(2, 2)), r"\[6\] parameters.*\[2\]"),
        (lambda: with_optimizer(network().append(nn.BatchNorm1d(2, affine=False))), "5.running"),
        (lambda: (network(), new_run()[1]), "outside the model"),
        (reversed_parameters, "'1.weight', but this one's is '1.bias'"),
    ],
)
def test_a_mismatched_file_changes_nothing(path, build, message):
    run = new_run(lr=0.3)
    train(*run, 1)
    tg.save(path, *run)
    other = build()
    before = everything(*other)
    with pytest.raises(CheckpointError, match=f"(?s)run.safetensors.*{message}"):
        tg.load(path, *other)
    assert_equal(everything(*other), before)


def test_a_model_only_file_cannot_resume(path):
    tg.save(path, network())
    run = new_run(1)
    before = everything(*run)
    with pytest.raises(CheckpointError, match="only a model"):
        tg.load(path, *run)
    assert_equal(everything(*run), before)


def test_pytorch_s_order_saves_a_state_dict(path):
    model, _ = new_run()
    state = model.state_dict()
    tg.save({key: tg.tensor(value) for key, value in state.items()}, path)
    np.testing.assert_equal(tg.load(path, map_location=tg.device("cpu"), weights_only=True), state)
    with pytest.raises(TypeError, match=r"the entry 'whole' has a SGD.*state_dict"):
        tg.save({"epoch": 3, "whole": tg.optim.SGD(model.parameters())}, path)
    with pytest.raises(ValueError, match="runs on the CPU"):
        tg.load(path, map_location="cuda")
    tg.load(path, model)


def test_a_nested_checkpoint_comes_back_and_resumes(path):
    def run():
        model = tg.nn.Linear(2, 1)
        optimizer = tg.optim.Adam(model.parameters())
        return model, optimizer, tg.optim.lr_scheduler.MultiStepLR(optimizer, [2])

    def step(model, optimizer, scheduler):
        optimizer.zero_grad()
        model([1.0, 2.0]).square().sum().backward()
        optimizer.step()
        scheduler.step()

    first, second = run(), run()
    step(*first)
    extras = {1: (None, "$array"), (2, 3): [np.inf, True], "$array": np.arange(2)}
    tg.save({"states": [x.state_dict() for x in first], "extras": extras, "t": tg.ones(2)}, path)
    saved = tg.load(path)
    assert repr(saved["extras"]) == repr(extras) and type(saved["t"]) is tg.Tensor
    for each, state in zip(second, saved["states"], strict=True):
        each.load_state_dict(state)
    for parts in [first, second] * 3:
        step(*parts)
    np.testing.assert_equal(first[0].state_dict(), second[0].state_dict())
    with pytest.raises(ValueError, match="more than a state dict"):
        tg.load(path, first[0], strict=False)


def test_wrong_arguments(path):
    model, optimizer = new_run()
    with pytest.raises(TypeError, match=r"nn\.Module"):
        tg.save(path, model.state_dict())
    with pytest.raises(TypeError, match="path comes first"):
        tg.save(model, path)
    optimizer.param_groups[0]["hook"] = print
    with pytest.raises(TypeError, match="param_groups/0/hook"):
        tg.save(path, model, optimizer)
    assert not path.exists()


@pytest.mark.torch
@pytest.mark.parametrize("tied", [False, True])
def test_models_cross_to_pytorch_and_back(path, tied):
    import safetensors.torch
    import torch

    def build(library):
        model = library.Sequential(
            library.Linear(2, 2), library.BatchNorm1d(2), library.Tanh(), library.Linear(2, 2)
        )
        if tied:
            model[3].weight = model[0].weight
        return model

    ours, theirs = build(nn), build(torch.nn)
    inputs = torch.tensor(X, dtype=torch.float32)

    def assert_alike():
        assert_allclose(ours.eval()(X).numpy(), theirs.eval()(inputs).detach(), atol=1e-6)
        assert ours[1].num_batches_tracked.item() == theirs[1].num_batches_tracked.item()

    ours(X)
    tg.save(path, ours)
    theirs.load_state_dict(safetensors.torch.load_file(path), strict=True)
    assert_alike()

    theirs = build(torch.nn)
    theirs(inputs), theirs(inputs)
    safetensors.torch.save_model(theirs, path)
    tg.load(path, ours)
    assert_alike()

    safetensors.torch.save_model(theirs.bfloat16(), path)
    tg.load(path, ours)
    theirs.float()
    assert_alike()


def test_a_custom_schedule_that_reads_the_loaded_rate_is_refused(tmp_path):
    class Inverse(tg.optim.lr_scheduler.LRScheduler):
        def __init__(self, optimizer):
            self.base = optimizer.param_groups[0]["lr"]
            super().__init__(optimizer)

        def get_lr(self):
            return [self.base / (1 + self.last_epoch)]

    run = new_run(lr=1.0)
    Inverse(run[1]).step()
    tg.save(tmp_path / "run", *run)
    tg.load(tmp_path / "run", *(run := new_run(lr=1.0)))
    with pytest.raises(ValueError, match=r"Inverse\(base=0.5\) would start from its beginning"):
        Inverse(run[1])
