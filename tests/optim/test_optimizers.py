import copy
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

from tests.optim.variants import every_variant, parameters, take_steps
from tinygrad_mlp import Tensor, no_grad, optim
from tinygrad_mlp.optim import adam
from tinygrad_mlp.optim.optimizer import prepare


def values(optimizer):
    return [tensor.numpy() for group in optimizer.param_groups for tensor in group["params"]]


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [  # From w = 1, with gradients 2 and then 1, at a rate of 0.1.
        ("SGD", {}, [0.8, 0.7]),
        ("SGD", {"maximize": True}, [1.2, 1.3]),
        ("SGD", {"weight_decay": 1}, [0.7, 0.53]),
        ("SGD", {"momentum": 0.5}, [0.8, 0.6]),
        ("SGD", {"momentum": 0.5, "dampening": 0.5}, [0.8, 0.65]),
        ("SGD", {"momentum": 0.5, "nesterov": True}, [0.7, 0.5]),
        ("Adam", {"betas": (0.5, 0.5), "eps": 0}, [0.9, 0.9 - 0.1 * (4 / 3) / 2**0.5]),
        ("Adam", {"betas": (0, 0), "eps": 0, "amsgrad": True}, [0.9, 0.85]),
        ("AdamW", {"betas": (0, 0), "eps": 0, "weight_decay": 1}, [0.8, 0.62]),
        ("RMSprop", {"alpha": 0.75, "eps": 0}, [0.8, 0.7]),
        ("RMSprop", {"alpha": 0.75, "eps": 0, "momentum": 0.5}, [0.8, 0.6]),
        ("RMSprop", {"alpha": 0.5, "eps": 0, "centered": True}, [0.8, 0.8 - 0.1 / 0.5**0.5]),
        ("Adagrad", {"eps": 0}, [0.9, 0.9 - 0.1 / 5**0.5]),
        (
            "Adagrad",
            {"eps": 0, "lr_decay": 1, "initial_accumulator_value": 12},
            [0.95, 0.95 - 0.05 / 17**0.5],
        ),
        (
            "Adadelta",
            {"rho": 0, "eps": 12},
            [1 - 0.03**0.5, 1 - 0.03**0.5 - 0.1 * (15 / 13) ** 0.5],
        ),
    ],
)
def test_steps_worked_on_paper(name, options, expected):
    w = Tensor(1.0, True)
    optimizer = getattr(optim, name)([w], lr=0.1, **options)
    for grad, value in zip([2.0, 1.0], expected, strict=True):
        w.grad = grad
        optimizer.step()
        assert w.item() == pytest.approx(value, abs=1e-14)


@every_variant
def test_choices_of_speed_change_nothing(name, options):
    speeds = {"foreach": True} | ({} if name in ("RMSprop", "Adadelta") else {"fused": True})
    plain = getattr(optim, name)(parameters(), **options)
    other = getattr(optim, name)([{"params": parameters(), **speeds}], **options, **speeds)
    take_steps(plain)
    take_steps(other)
    assert_equal(values(other), values(plain))


@every_variant
def test_pytorch_s_switches_must_be_off(name, options):
    remedies = {"differentiable": r"Write p - lr \* grad"}
    if name not in ("SGD", "Adagrad"):
        remedies["capturable"] = "CUDA graphs.*Leave it out"
    build = getattr(optim, name)
    plain = build(parameters(), **options)
    other = build(parameters(), **options, **dict.fromkeys(remedies, False))
    take_steps(plain)
    take_steps(other)
    assert_equal(values(other), values(plain))
    for switch, remedy in remedies.items():
        with pytest.raises(NotImplementedError, match=remedy):
            build(parameters(), **options, **{switch: True})


@every_variant
def test_a_closure_is_recorded_under_no_grad_and_its_loss_returned(name, options):
    w = Tensor(3.0, True)
    with no_grad():
        loss = getattr(optim, name)([w], **options).step(lambda: (v := w * w).backward() or v)
    assert (loss.item(), w.grad) == (9, 6) and w.item() != 3


def test_a_parameter_listed_twice_steps_once():
    w = Tensor(1.0, True)
    w.grad = 1.0
    optim.SGD([w, w], lr=0.1).step()
    assert w.item() == 0.9


@every_variant
def test_step_changes_neither_gradients_nor_what_others_hold(name, options):
    tensors = parameters()
    optimizer = getattr(optim, name)(tensors, **options)
    take_steps(optimizer, 1)
    held = [(tensor.grad, tensor.detach()) for tensor in tensors]
    before = [(grad.copy(), detached.numpy()) for grad, detached in held]
    pending = (tensors[0] ** 2).sum()
    optimizer.step()
    optimizer.step()
    assert_equal([(t.grad, h[1].data) for t, h in zip(tensors, held, strict=True)], before)
    optimizer.zero_grad()
    pending.backward()
    assert_equal(tensors[0].grad, 2 * before[0][1])


@every_variant
def test_float32_is_computed_in_float32_whatever_the_type_of_the_rate(name, options):
    results = []
    for convert in (float, np.float64, np.array, Tensor):
        optimizer = getattr(optim, name)(parameters(np.float32), **options)
        optimizer.param_groups[0]["lr"] = convert(0.013)
        take_steps(optimizer, 5)
        results.append(values(optimizer))
        state = [item for own in optimizer.state.values() for item in own.values()]
        assert all(type(item) is int or item.dtype == np.float32 for item in state + results[-1])
        assert_equal(results[-1], results[0])


@every_variant
@pytest.mark.parametrize("clone", [copy.deepcopy, lambda item: pickle.loads(pickle.dumps(item))])
def test_a_copy_goes_on_alike_and_apart(name, options, clone):
    optimizer = getattr(optim, name)(parameters(), **options)
    take_steps(optimizer)
    twin = clone(optimizer)
    take_steps(optimizer)
    take_steps(twin)
    assert_equal(values(twin), values(optimizer))


@every_variant
def test_a_state_dict_is_a_snapshot_that_resumes(name, options):
    optimizer = getattr(optim, name)(parameters(), **options)
    take_steps(optimizer)
    saved, start = optimizer.state_dict(), values(optimizer)
    untouched = copy.deepcopy(saved)
    take_steps(optimizer)
    resumed = getattr(optim, name)([Tensor(value, True) for value in start], lr=7)
    resumed.load_state_dict(saved)
    take_steps(resumed)
    assert_equal(values(resumed), values(optimizer))
    assert_equal(saved, untouched)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: d["state"][1].update(exp_avg=np.zeros(4)), r"'exp_avg' of parameter 1.*\(4,\)"),
        (lambda d: d["state"][1].pop("exp_avg_sq"), "lacks.*exp_avg_sq"),
        (lambda d: d["state"].update({9: {}}), "no group lists"),
        (lambda d: d["param_groups"][0]["params"].pop(), r"\[2\] parameters.*\[3\]"),
        (lambda d: d["param_groups"][0].pop("betas"), "lack betas"),
        (lambda d: d["param_groups"][0].update(lr=-1), "lr must be"),
        (lambda d: d.pop("state"), "has the keys"),
    ],
)
def test_state_that_does_not_fit_is_refused_and_changes_nothing(spoil, message):
    optimizer = optim.Adam(parameters())
    take_steps(optimizer)
    saved = optimizer.state_dict()
    optimizer.param_groups[0]["lr"] = 0.5
    take_steps(optimizer)
    before = optimizer.state_dict()
    spoil(saved)
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(saved)
    assert_equal(optimizer.state_dict(), before)


def test_adamw_does_not_turn_into_adam_by_loading():
    with pytest.raises(ValueError, match="use Adam"):
        optim.AdamW(parameters()).load_state_dict(optim.Adam(parameters()).state_dict())


def test_groups_have_their_own_writable_options():
    a, b, c = (Tensor(1.0, True) for _ in range(3))
    optimizer = optim.SGD([{"params": a}, {"params": [("b", b)], "lr": 0.5}], lr=0.25)
    optimizer.add_param_group({"params": iter([c]), "name": "late"})
    held = optimizer.param_groups[2]
    optimizer.load_state_dict(optimizer.state_dict())
    held["lr"] = 0
    (a + b + c).backward()
    optimizer.step()
    assert values(optimizer) == [0.75, 0.5, 1]


def test_an_option_switched_on_later_gets_its_state():
    optimizer = optim.RMSprop(parameters())
    take_steps(optimizer)
    optimizer.param_groups[0].update(momentum=0.9, centered=True)
    optimizer.load_state_dict(optimizer.state_dict())
    take_steps(optimizer)
    state = optimizer.state_dict()["state"][0]
    assert state["step"] == 6 and state["momentum_buffer"].all() and state["grad_avg"].all()


def test_state_follows_a_converted_parameter_and_refuses_a_reshaped_one():
    first, second, _ = tensors = parameters()
    optimizer = optim.Adam(tensors)
    take_steps(optimizer)
    mean = optimizer.state[first]["exp_avg"]
    first.data = first.data.astype(np.float32)
    prepare(optimizer)
    np.testing.assert_array_equal(optimizer.state[first]["exp_avg"], np.float32(mean), strict=True)

    second.data = np.ones((4, 3))
    before = values(optimizer)
    with pytest.raises(ValueError, match=r"\(3,\).*\(4, 3\)"):
        take_steps(optimizer)
    assert_equal(values(optimizer), before)


def test_parameters_without_a_gradient_stay_put():
    frozen, unused, used = tensors = parameters()
    frozen.requires_grad = False
    optimizer = optim.AdamW(tensors)
    before = values(optimizer)
    used.backward()
    optimizer.step()
    assert_equal(values(optimizer)[:2], before[:2])
    assert frozen not in optimizer.state
    assert (optimizer.state[unused]["step"], optimizer.state[used]["step"]) == (0, 1)


def test_closure_and_zero_grad():
    w, idle = Tensor(3.0, True), Tensor(1.0, True)
    optimizer = optim.SGD([w, idle], lr=0.5)
    assert optimizer.step(lambda: (w * w).backward() or "loss") == "loss"
    assert w.item() == 0 and optimizer.state == {}
    optimizer.zero_grad(set_to_none=False)
    assert w.grad == 0 and idle.grad is None


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda p: optim.SGD(p, lr=-0.1), "lr must be at least 0"),
        (lambda p: optim.SGD(p, lr=np.nan), "lr must be"),
        (lambda p: optim.SGD(p, lr=np.inf), "finite"),
        (lambda p: optim.SGD(p, lr="0.1"), "must be a number"),
        (lambda p: optim.SGD(p, momentum=-1), "momentum"),
        (lambda p: optim.SGD(p, nesterov=True), "nesterov needs"),
        (lambda p: optim.Adagrad(p, lr_decay=-1), "lr_decay"),
        (lambda p: optim.Adadelta(p, rho=1.5), "rho"),
        (lambda p: optim.Adam(p, betas=(0.9, 1)), r"betas\[1\].*below 1"),
        (lambda p: optim.Adam(p, betas=0.9), "pair"),
        (lambda p: optim.Adam(p, eps=-1), "eps"),
        (lambda p: optim.RMSprop(p, alpha=1), "alpha"),
        (lambda p: optim.SGD([]), "no parameters"),
        (lambda p: optim.SGD([{"params": []}]), "no parameters"),
        (lambda p: optim.SGD(p[0]), r"\[tensor\]"),
        (lambda p: optim.SGD(set(p)), "not a set"),
        (lambda p: optim.SGD(p.copy), r"model.parameters\(\)"),
        (lambda p: optim.SGD([np.ones(2)]), "only Tensors"),
        (lambda p: optim.SGD([Tensor([1])]), "float dtype"),
        (lambda p: optim.SGD([p[0] * 2]), "only leaves"),
        (lambda p: optim.SGD([{"params": p}, {"params": p[:1]}]), "two groups"),
        (lambda p: optim.SGD([{"lr": 1}]), "a parameter group is"),
    ],
)
def test_nonsense_is_refused(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build(parameters())


def test_nonsense_written_to_a_later_group_stops_the_whole_step():
    optimizer = optim.Adam([{"params": tensor} for tensor in parameters()])
    before = values(optimizer)
    optimizer.param_groups[-1]["lr"] = -1.0
    with pytest.raises(ValueError, match="lr must be"):
        take_steps(optimizer)
    assert_equal(values(optimizer), before)


@pytest.mark.parametrize("kind", [optim.SGD, optim.Adam, optim.AdamW, optim.RMSprop, optim.Adagrad])
def test_a_step_needs_one_temporary_array(kind):
    w = Tensor(np.ones(100_000), True)
    w.grad = np.ones(w.shape)
    optimizer = kind([w])
    tracemalloc.start()
    optimizer.step()
    tracemalloc.reset_peak()
    optimizer.step()
    kept, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak - kept < 1.1 * w.data.nbytes


@pytest.mark.parametrize(("dtype", "steps"), [(np.float32, 200), (np.float64, 1200)])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("Adam", {"betas": (0.51, 0.999)}),
        ("SGD", {"momentum": 0.51}),
        ("RMSprop", {"alpha": 0.51, "momentum": 0.51, "centered": True}),
        ("Adadelta", {"rho": 0.51}),
    ],
)
def test_decaying_state_never_turns_subnormal_and_zero_stays_zero(name, options, dtype, steps):
    w = Tensor(np.zeros(999), True, dtype=dtype)
    optimizer = getattr(optim, name)([w], **options)
    w.grad = np.tile([1, 0, -1], 333)
    for _ in range(steps):
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
        sizes = np.abs([array for key, array in optimizer.state[w].items() if key != "step"])
        assert sizes[sizes > 0].min(initial=1) >= np.finfo(dtype).tiny
    assert not w.data[1::3].any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shape", [(100_003,), (100_003, 1), (1, 100_003), (2, 70_001), (331, 7, 53)]
)
def test_adam_in_slices_equals_adam_on_the_whole_array(shape, dtype, monkeypatch):
    def run():
        rng = np.random.default_rng(0)
        w = Tensor(rng.normal(size=shape), True, dtype=dtype)
        optimizer = optim.Adam([w], betas=(0.9, 0.5), weight_decay=0.1, amsgrad=True)
        for _ in range(3):
            w.grad = rng.normal(size=shape[::-1]).T
            optimizer.step()
        return w.data, optimizer.state[w]

    assert len(adam._blocks([np.empty(shape, dtype)])) >= min(shape[0], 3)
    sliced = run()
    monkeypatch.setattr(adam, "_BLOCK_BYTES", 1 << 40)
    assert_equal(sliced, run())


@pytest.mark.torch
@every_variant
def test_state_dicts_cross_to_pytorch_and_back(name, options):
    import torch

    reference = getattr(optim, name)(parameters(), **options)
    take_steps(reference, 2)
    tensors = [torch.tensor(value, requires_grad=True) for value in values(reference)]
    theirs = getattr(torch.optim, name)(tensors)
    saved = reference.state_dict()
    for state in saved["state"].values():
        state.update({key: torch.tensor(value) for key, value in state.items() if key != "step"})
    theirs.load_state_dict(saved)
    take_steps(theirs, 2)
    back = getattr(optim, name)([Tensor(tensor.detach().numpy(), True) for tensor in tensors])
    saved = theirs.state_dict()
    if name == "SGD":  # PyTorch's own has no count, though it carries ours along.
        for state in saved["state"].values():
            state.pop("step", None)
    back.load_state_dict(saved)
    take_steps(back, 2)
    take_steps(reference, 4)
    for ours, expected in zip(values(back), values(reference), strict=True):
        assert_allclose(ours, expected, rtol=1e-12)


@pytest.mark.torch
@pytest.mark.parametrize("name", sorted({*optim.__all__} - {"Optimizer", "lr_scheduler"}))
def test_defaults_are_pytorchs(name):
    import torch

    theirs = getattr(torch.optim, name)([torch.zeros(1, requires_grad=True)]).defaults
    assert getattr(optim, name)(parameters()).defaults.items() <= theirs.items()
