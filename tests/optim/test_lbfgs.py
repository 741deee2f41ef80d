import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_equal

import tinygrad_mlp as tg
from tinygrad_mlp import Tensor, nn, optim
from tinygrad_mlp.optim.line_search import Point, strong_wolfe
from tinygrad_mlp.optim.optimizer import parameters_of

WOLFE = "strong_wolfe"
either_search = pytest.mark.parametrize("search", [None, WOLFE])


def rosenbrock(a, b):
    return (100 * (b - a**2) ** 2 + (1 - a) ** 2).sum()


def wavy(a, b):
    return ((3 * a * b).sin() + 0.1 * (a**2 + b**4)).sum()


def flat(a, b):
    return 1e-3 * ((a - 30) ** 2 + 1).sqrt().sum() + 1e-4 * (b**2).sum()


def kinked(a, b):
    return ((a - 2 * b) ** 2 + 1e-3).sqrt().sum() + (b - 1).exp().sum() - b.sum()


def new(seed=0, dtype=np.float64, **options):
    values = np.random.default_rng(seed).normal(size=(2, 3))
    return optim.LBFGS([Tensor(row, True, dtype=dtype) for row in values], **options)


def closure_of(optimizer, function=rosenbrock, log=None):
    def closure():
        optimizer.zero_grad()
        loss = function(*optimizer.param_groups[0]["params"])
        loss.backward()
        if log is not None:
            log.append(loss.item())
        return loss

    return closure


def run(optimizer, steps, function=rosenbrock):
    """The loss at each evaluation."""
    closure = closure_of(optimizer, function, log := [])
    for _ in range(steps):
        optimizer.step(closure)
    return log


def everything(optimizer):
    return [each.numpy() for each in parameters_of(optimizer)], optimizer.state_dict()


@either_search
def test_it_finds_the_minimum_and_returns_the_first_loss(search):
    optimizer = new(max_iter=300, line_search_fn=search, tolerance_change=0)
    before = rosenbrock(*parameters_of(optimizer)).item()
    with tg.no_grad():
        assert optimizer.step(closure_of(optimizer)).item() == before
    assert_allclose(everything(optimizer)[0], 1, atol=1e-6)


@given(st.floats(0.1, 10), st.floats(-3, 3), st.floats(-4, 3))
def test_the_search_meets_both_conditions(frequency, centre, exponent):
    def at(t):
        u = t - 10**centre
        loss, slope = u * u - np.sin(frequency * t), 2 * u - frequency * np.cos(frequency * t)
        return Point(t, float(loss), float(slope), None)

    start = at(0.0)
    found = strong_wolfe(at, start, 10**exponent, retries=50, scale=1)
    assert found.loss <= start.loss + 1e-4 * found.distance * start.slope
    assert abs(found.slope) <= 0.9 * abs(start.slope)


def test_the_search_backs_away_from_where_there_is_no_loss():
    w = Tensor(3.0, True)
    optimizer = optim.LBFGS([w], lr=100, max_iter=100, line_search_fn=WOLFE)
    with np.errstate(invalid="ignore"):
        log = run(optimizer, 1, lambda w: w - w.log())
    assert np.isnan(log[1]) and w.item() == pytest.approx(1, abs=1e-4)


@either_search
@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.parametrize("steps_before", [0, 2])
@pytest.mark.parametrize("calls", [0, 1, 4])
def test_a_closure_that_raises_changes_nothing(search, error, steps_before, calls):
    optimizer = new(max_iter=6, history_size=3, line_search_fn=search)
    run(optimizer, steps_before)
    before, closure = everything(optimizer), closure_of(optimizer, log=(log := []))

    def failing():
        if len(log) == calls:
            raise error
        return closure()

    with pytest.raises(error):
        optimizer.step(failing)
    assert_equal(everything(optimizer), before)


@either_search
def test_parameters_without_a_gradient_count_as_zero(search):
    plain, idle = new(line_search_fn=search), [Tensor([5.0]), Tensor(np.ones((2, 2)), True)]
    mixed = optim.LBFGS([*idle, *parameters_of(new())], line_search_fn=search)
    assert_allclose(run(mixed, 1, lambda *p: rosenbrock(*p[2:])), run(plain, 1), rtol=1e-6)
    assert [each.sum().item() for each in idle] == [5, 4]


def test_a_graph_from_before_a_step_keeps_its_values():
    optimizer = new()
    a = parameters_of(optimizer)[0]
    before, pending = a.numpy(), (a * a).sum()
    run(optimizer, 1)
    assert_equal(tg.gradients(pending, a).data, 2 * before)


@either_search
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("way", ["state dict", "pickle", "file"])
def test_it_resumes_exactly(search, dtype, way, tmp_path):
    optimizer = new(0, dtype, lr=0.5, max_iter=3, history_size=4, line_search_fn=search)
    other = new(1, dtype)
    run(optimizer, 2, wavy)
    if way == "pickle":
        other = pickle.loads(pickle.dumps(optimizer))
    elif way == "file":
        tg.save(tmp_path / "run", nn.ReLU(), optimizer)
        tg.load(tmp_path / "run", nn.ReLU(), other)
    else:
        other = optim.LBFGS(copy.deepcopy(parameters_of(optimizer)))
        other.load_state_dict(optimizer.state_dict())
    assert run(other, 2, wavy) == run(optimizer, 2, wavy)
    assert_equal(everything(other), everything(optimizer))
    assert all(each.dtype == dtype for each in parameters_of(other))


def test_state_follows_converted_parameters():
    optimizer = new(max_iter=3)
    run(optimizer, 1)
    for each in parameters_of(optimizer):
        each.data = each.data.astype(np.float32)
    run(optimizer, 1)
    assert optimizer.state[parameters_of(optimizer)[0]]["old_dirs"][0].dtype == np.float32


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: state.pop("ro"), "lacks.*ro"),
        (lambda state: state["ro"].pop(), "differ in length"),
        (lambda state: state.update(d=np.zeros(5)), r"\(5,\).*6 elements"),
    ],
)
def test_state_that_does_not_fit_is_refused(spoil, message):
    run(optimizer := new(), 1)
    before, saved = everything(optimizer), optimizer.state_dict()
    spoil(saved["state"][0])
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(saved)
    assert_equal(everything(optimizer), before)


def test_state_for_another_order_of_parameters_is_refused():
    saved, own = (optim.LBFGS([(name, Tensor(1.0, True)) for name in s]) for s in ("abc", "acb"))
    with pytest.raises(ValueError, match="saved order"):
        own.load_state_dict(saved.state_dict())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: new().step(), r"step\(closure\)"),
        (lambda: new().step(lambda: None), "must return the loss"),
        (lambda: new().step(lambda: tg.ones(2)), "one number"),
        (lambda: new(line_search_fn="armijo"), "strong_wolfe"),
        (lambda: new(max_iter=2.5), "max_iter"),
        (lambda: new(history_size=0), "history_size"),
        (lambda: new(tolerance_grad=None), "tolerance_grad"),
        (lambda: new().add_param_group({"params": Tensor(1.0, True)}), "one parameter group"),
    ],
)
def test_nonsense_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_closure_without_backward_is_refused():
    with pytest.raises(RuntimeError, match="Call backward"):
        new().step(lambda: 1.0)


def in_pytorch(optimizer, **options):
    import torch

    tensors = [torch.tensor(value, requires_grad=True) for value in everything(optimizer)[0]]
    return torch.optim.LBFGS(tensors, **options)


@pytest.mark.torch
@pytest.mark.parametrize("function", [rosenbrock, wavy, flat, kinked])
@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.1, "history_size": 2},
        {"lr": 0.1, "max_eval": 3, "tolerance_change": 1e-3},
        {"line_search_fn": WOLFE, "max_eval": 25},
        {"line_search_fn": WOLFE, "max_eval": 3, "lr": 10},
        {"line_search_fn": WOLFE, "max_eval": 25, "lr": 1e-3, "history_size": 2},
        {"line_search_fn": WOLFE, "tolerance_grad": 0.1},
    ],
)
def test_each_evaluation_is_pytorchs(function, options):
    for seed in range(4):
        ours = new(seed, max_iter=4, **options)
        theirs = in_pytorch(ours, max_iter=4, **options)
        assert_allclose(run(ours, 3, function), run(theirs, 3, function), rtol=1e-7)


@pytest.mark.torch
@either_search
def test_a_closure_may_clamp_the_parameters_as_in_pytorch(search):
    import torch

    def clamped(a, b):
        with tg.no_grad(), torch.no_grad():
            a[...] = a.clamp(-0.2, 0.2)
        return rosenbrock(a, b)

    ours = new(lr=0.5, max_iter=4, line_search_fn=search)
    theirs = in_pytorch(ours, lr=0.5, max_iter=4, line_search_fn=search)
    assert_allclose(run(ours, 2, clamped), run(theirs, 2, clamped), rtol=1e-7)


@pytest.mark.torch
def test_state_crosses_to_pytorch_and_back():
    import torch

    reference = new(max_iter=4, line_search_fn=WOLFE)
    run(reference, 1)
    theirs, saved = in_pytorch(reference), reference.state_dict()
    state = saved["state"][0]
    state |= {key: torch.tensor(state[key]) for key in ("d", "prev_flat_grad")}
    state |= {key: [*map(torch.tensor, state[key])] for key in ("old_dirs", "old_stps")}
    theirs.load_state_dict(saved)
    log = run(theirs, 1)
    back = optim.LBFGS([Tensor(p.detach().numpy(), True) for p in parameters_of(theirs)])
    back.load_state_dict(theirs.state_dict())
    assert_allclose(log + run(back, 1), run(reference, 2), rtol=1e-7)
