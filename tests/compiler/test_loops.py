"""A compiled loop gives what the Python loop does, and has its body once."""

import signal
import sys
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_mlp as tg
from tests.compiler.twins import Twins, assert_close, batch
from tests.core.support import peak_bytes
from tinygrad_mlp import nn, optim, viz
from tinygrad_mlp.nn import functional as F


def inputs(steps, seed=0, size=3):
    random = np.random.default_rng(seed)
    weight = random.normal(size=(size, size)) / size**0.5
    return weight, random.normal(size=size), random.normal(size=(steps, size))


def agree(jit, f, *calls, tolerance=None):
    compiled = jit(f)
    for seed, args in enumerate(calls):
        results = []
        for each in (compiled, f):
            tg.manual_seed(seed)
            results.append([each(*args), tg.rand(1).item()])
        assert_close(*results, tolerance)
    return compiled


def loop_lines(compiled):
    """The lines of the program, but for those that only manage memory."""
    return [x for x in compiled.source.splitlines() if x.startswith(" ") and "del " not in x]


def recurrence(weight, start, xs, reverse=False):
    def step(carry, x):
        h = np.tanh(weight @ carry[0] + x)
        return (h, carry[1] + np.sum(h * h)), h[0]

    (last, total), ys = tg.scan(step, (start, 0.0), xs, reverse=reverse)
    return total + np.sum(ys**3) + last.sum()


def nested(weight, start, xs):
    def outer(h, x):
        return tg.scan(lambda h, _: (np.sin(weight @ h + x), h.sum()), h, length=4)

    return tg.scan(outer, start, xs)[1].sum()


def noisy(weight, start, xs):
    def step(h, x):
        h = np.tanh(weight @ F.dropout(h, 0.3) + x + tg.randn(3))
        return h, h

    return tg.scan(step, start, xs, reverse=True)[1].sum()


def nested_noisy(weight, start, xs):
    return tg.scan(lambda h, x: (h + noisy(weight, h, xs[:4] + x) / 9, None), start, xs)[0].sum()


def masked(weight, start, xs):
    """Its gradient meets 0 × NaN at some steps."""

    def step(h, x):
        with np.errstate(invalid="ignore"):
            return np.where((z := weight @ h + x) > 0, np.sqrt(z), z / 10), None

    return tg.scan(step, start, xs)[0].sum()


def counting(weight, start, xs):
    def step(carry, _):
        row, time, h = carry
        return (row + 1, time + 0.1, np.tanh(weight @ h) * time + xs[row]), None

    return tg.scan(step, (0, 0.0, start), length=len(xs))[0][2].sum()


def leapfrog(weight, start, xs):
    force = tg.grad(lambda q: np.sum(np.cos(weight @ q)))

    def step(state, kick):
        return (state[0] + state[1] / 10, state[1] + force(state[0]) / 10 + kick), state[0]

    return np.sum(tg.scan(step, (start, np.zeros(3)), xs)[1] ** 2)


def linearised(weight, start, xs):
    def step(spread, x):
        slope = tg.jacobian(lambda x: np.tanh(weight @ x))(x + start)
        return np.linalg.inv(np.eye(3) + slope @ spread @ slope.T), np.linalg.slogdet(spread)[1]

    return tg.scan(step, np.eye(3), xs)[1].sum()


def sorting(weight, start, xs):
    """Machine code leaves a call of its step to NumPy."""
    return tg.scan(lambda h, x: (np.sort(weight @ h + x), h[::-1]), start, xs)[1][:, 0].sum()


def widening(weight, start, xs):
    """Its first step is in float32."""
    step = lambda h, x: (np.sin(h) + weight @ x, np.sin(h))  # noqa: E731
    return tg.scan(step, start.astype(np.float32) // 1, xs, reverse=True)[1][:-1].sum() + start[0]


def swapping(weight, start, xs):
    def step(carry, x):
        a, b, c = carry
        b[0] = x[0]
        return (b, c + x, np.tanh(weight @ a) + c), a

    return np.sum(tg.scan(step, (start, xs[0], start), xs)[1] ** 2)


def recomputing(weight, start, xs):
    step = tg.recompute(lambda h, x: (np.tanh(weight @ h + x), None))
    return tg.recompute(lambda h: tg.scan(step, h, xs)[0].sum())(start)


def sharing_its_start(weight, start, xs):
    doubled = 2 * start  # One value that it closes over comes from another.
    return tg.scan(lambda h, x: (np.sin(h * start + x) + doubled @ weight, None), start, xs)[0][0]


LOSSES = [recurrence, nested, noisy, nested_noisy, masked, counting, leapfrog, linearised, sorting]
LOSSES += [widening, swapping, recomputing, sharing_its_start]


def per_example(f):
    return lambda weight, start, xs: tg.vmap(f, (None, None, 0))(weight, start, np.stack([xs, -xs]))


TRANSFORMS = {
    "grad": lambda f: tg.value_and_grad(f, (0, 1, 2)),
    "hessian": lambda f: tg.hessian(f, 1),
    "vmap of grad": lambda f: per_example(tg.grad(f)),
    "grad of vmap": lambda f: tg.grad(lambda *args: per_example(f)(*args).sum(), (0, 2)),
}


def check_rolled(jit, f):
    short = agree(jit, f, inputs(8), inputs(8, seed=1))
    long = jit(f)
    long(*inputs(16))
    assert len(loop_lines(long)) < len(loop_lines(short)) + 8  # Not even a line for each step.


@pytest.mark.parametrize("loss", LOSSES)
def test_gradients(jit, loss):
    check_rolled(jit, TRANSFORMS["grad"](loss))


@pytest.mark.parametrize("transform", [*TRANSFORMS][1:])
@pytest.mark.parametrize(
    "loss", [recurrence, *[pytest.param(x, marks=pytest.mark.slow) for x in LOSSES[1:]]]
)
def test_other_transforms(jit, loss, transform):
    check_rolled(jit, TRANSFORMS[transform](loss))


@pytest.mark.parametrize("size", [4, 40])
@pytest.mark.parametrize("reverse", [False, True])
def test_steps_with_kernels_and_saved_results(jit, size, reverse):
    gradient = tg.grad(lambda *args: recurrence(*args, reverse), (0, 1, 2))
    compiled = agree(jit, gradient, inputs(9, 0, size), inputs(9, 1, size))
    assert compiled.numpy_ops == []
    assert compiled.source.count("np.tanh") == (1 if size > 16 else 2)


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_loops_too_short_to_roll(jit, steps):
    for loss in (noisy, swapping, widening):
        agree(jit, tg.grad(loss), inputs(steps), inputs(steps, 1))


def test_training_with_dropout_and_an_embedding_in_the_step(jit):
    class Decoder(nn.Module):
        def __init__(self):
            self.table, self.cell = nn.Embedding(200, 4), nn.GRUCell(4, 4)

        def forward(self, tokens):
            def step(h, token):
                h = self.cell(F.dropout(self.table(token), 0.2), h)
                return h, h

            return tg.scan(step, np.zeros((2, 4)), tokens)[1]

    twins = Twins(jit, Decoder(), lambda parameters: optim.Adam(parameters, lr=0.1))
    for seed in range(3):
        random = np.random.default_rng(seed)
        twins.step(random.integers(0, 5, (9, 2)), random.normal(size=(9, 2, 4)))
    # The table's gradient is put together once, and not at each step.
    backward_step = twins.compiled.step.source.split("def step")[2].split("def ")[0]
    assert "200" not in backward_step and "add.at" not in backward_step


def test_a_parameter_that_no_used_result_depends_on_gets_no_gradient(jit):
    class Two(nn.Module):
        def __init__(self):
            self.used, self.idle = nn.Linear(2, 2), nn.Linear(2, 2)

        def forward(self, x):
            def step(carry, row):
                return (np.tanh(self.used(carry[0] + row)), self.idle(carry[1] + carry[0])), None

            return tg.vmap(lambda start: tg.scan(step, (start, start), x)[0])(x)[0]

    twins = Twins(jit, Two(), lambda parameters: optim.AdamW(parameters, weight_decay=0.5))
    twins.step(*batch(rows=6, outputs=2), times=3)
    assert twins.compiled.model.idle.weight.grad is None


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64, bool])
@pytest.mark.parametrize("start", [0, 0.0, False])
def test_a_python_number_to_start_from_gives_the_eager_dtypes(jit, dtype, start):
    def totals(xs):
        return tg.scan(lambda total, x: (total + x, (total, x)), start, xs)

    assert "for row" in agree(jit, totals, *[[np.full((9,), n, dtype)] for n in (10, 3)]).source


def test_watching_reports_no_activation_that_it_cannot_see(jit):
    model = nn.RNN(2, 4)

    @jit
    def step(x):
        model.zero_grad()
        model(x)[0].sum().backward()

    with viz.watch(model) as run:
        for _ in range(3):
            step(np.ones((9, 2)))
    table = run.table()
    is_hidden = np.array(table["layer"]) == "weight_hh_l0"
    assert is_hidden.any() and np.isnan(np.array(table["activation_rms"])[is_hidden]).all()
    assert np.all(np.array(table["gradient_rms"]) > 0)


# What a loop keeps.


def stacks(compiled):
    return sum(line.lstrip().startswith("ys") for line in compiled.source.splitlines())


def test_a_loop_keeps_only_what_the_backward_loop_reads(jit):
    def kept(step):
        return stacks(agree(jit, tg.grad(lambda w, h, xs: tg.scan(step(w), h, xs)[0].sum()), args))

    args = inputs(6, size=20)
    assert kept(lambda w: lambda h, x: (h / 2 + w @ x, None)) == 0
    assert kept(lambda w: lambda h, x: (h * (w.sum(0) - h) / 9 + x, None)) == 1
    assert kept(lambda w: lambda h, x: (np.tanh(np.tanh(w @ h) + x), None)) == 3
    assert kept(lambda w: tg.recompute(lambda h, x: (np.tanh(np.tanh(w @ h) + x), None))) == 1


def test_nested_loops_keep_the_square_root(jit):
    def inner(h, _):
        return tg.scan(lambda h, _: (np.sin(h), None), h, length=50)

    gradient = jit(tg.grad(lambda h: tg.scan(inner, h, length=50)[0].sum()))
    gradient(np.ones(3))
    start = np.ones(1000)
    assert peak_bytes(lambda: gradient(start)) < 50 * 50 * start.nbytes / 3


# What the step closes over.


def test_a_variable_that_is_assigned_again_before_the_backward_pass(jit):
    def layers(weights, h, xs):
        stages = [h]
        for weight in weights:
            step = lambda h, x: (np.tanh(weight @ h + x + stages[-1]), None)  # noqa: B023, E731
            stages.append(tg.scan(step, h, xs)[0])
        return stages[-1].sum()

    def call(seed):
        weight, h, xs = inputs(6, seed)
        return [weight, weight.T / 2], h, xs

    assert agree(jit, tg.grad(layers, (0, 1)), call(0), call(1)).source.count("for row") == 4


def test_parameters_that_functional_call_has_put_back(jit):
    class Cell(nn.Module):
        def __init__(self):
            self.layer = nn.Linear(3, 3, bias=False)

        def forward(self, h, xs):
            return tg.scan(lambda h, x: (np.tanh(self.layer(h) + x), None), h, xs)[0].sum()

    cell = Cell()
    gradient = tg.grad(lambda w, h, xs: nn.functional_call(cell, {"layer.weight": w}, (h, xs)))
    assert agree(jit, gradient, inputs(6), inputs(6, 1)).source.count("for row") == 2


def test_a_traced_array_that_is_overwritten_before_the_backward_pass_raises(jit):
    def gradient(weight, h, xs):
        scale = 2 * h

        def loss(weight):
            last, _ = tg.scan(lambda h, x: (np.sin(weight @ h * scale), None), h, xs)
            scale[0] = 0
            return last.sum()

        return tg.grad(loss)(weight)

    with pytest.raises(
        RuntimeError, match=r"reads `scale`, which has changed.*Give the loop a copy"
    ):
        jit(gradient)(*inputs(6))


def test_a_graph_that_outlives_a_failed_trace_has_every_order(jit):
    weight, start, xs = inputs(6)

    def loss(h):
        value = noisy(weight, h, xs)
        float(value.detach())
        return value

    def slopes(f):
        tg.manual_seed(0)
        h = tg.tensor(start, requires_grad=True)
        first = tg.gradients(f(h), h, create_graph=True)
        return first.numpy(), tg.gradients((first**2).sum(), h).numpy()

    with pytest.warns(tg.UsageWarning, match="float"):
        assert_close(slopes(jit(loss)), slopes(loss))


# Steps that cannot stand for one another.


def with_a_list(h, xs):
    seen = []
    tg.scan(lambda h, x: (seen.append(h) or h + x, None), h, xs)
    return np.stack(seen)


def with_a_write(h, xs):
    total = 0 * h
    tg.scan(lambda h, x: (h, np.add(total, x * (x > 9), out=total)[0]), h, xs)
    return total


def with_a_write_ahead(h, xs):
    rows = xs.copy()

    def step(row, x):
        rows[(row + 1) % len(rows)] += x
        return row + 1, x

    return tg.scan(step, 0, rows)[1]


def with_a_branch(h, xs):
    return tg.scan(lambda h, row: (2 * h if row == 4 else h + xs[0], None), h, np.arange(len(xs)))


def with_a_hook(h, xs):
    seen = []

    def step(h, x):
        (h := np.sin(h + x)).register_hook(lambda grad: seen.append(1) or grad * len(seen))
        return h, None

    return tg.grad(lambda h: tg.scan(step, h, xs)[0].sum())(h) > 0


def with_counts(h, xs):
    step = lambda h, x: (h + tg.distributions.Poisson(x * x).sample(), None)  # noqa: E731
    return tg.scan(step, tg.as_tensor(h), xs)


@pytest.mark.parametrize(
    ("f", "reason"),
    [
        (with_a_list, "changes `seen`"),
        (with_a_write, "changes `total`"),
        (with_a_write_ahead, "changes `rows`"),
        (with_a_branch, "has a branch"),
        (with_a_hook, "adds a hook"),
        (with_counts, "draws random numbers"),
    ],
)
def test_it_is_unrolled_if_short_and_else_uncompiled(jit, f, reason, monkeypatch):
    _, h, xs = inputs(7)
    assert "for row" not in agree(jit, f, (h, xs), (h, 9 * xs)).source
    monkeypatch.setattr("tinygrad_mlp.compiler.rolling.tracer.MOST_UNROLLED", 5)
    with pytest.warns(tg.UsageWarning, match=f"calls tg.scan with a function that {reason}"):
        agree(jit, f, (h, xs), (h, 9 * xs))


def test_an_error_at_a_later_step_is_the_eager_one(jit):
    inverses = jit(lambda xs: tg.scan(lambda _, x: (None, np.linalg.inv(x)), None, xs)[1])
    matrices = np.eye(2) * np.arange(1.0, 6)[:, None, None]
    assert_allclose(inverses(matrices), np.linalg.inv(matrices))
    with pytest.raises(np.linalg.LinAlgError, match="Singular"):
        inverses(matrices - 4 * np.eye(2))


def test_a_carry_that_changes_shape_raises_with_both(jit):
    with pytest.raises(ValueError, match=r"shape \(\) into shape \(3,\)"):
        jit(lambda xs: tg.scan(lambda c, x: (c + x, None), 0.0, xs))(np.ones((5, 3)))


def test_a_long_python_loop_points_to_scan():
    def simulate(x):
        for _ in range(3000):
            x = np.sin(x) + 1
        return x

    with pytest.warns(tg.UsageWarning, match="unrolls simulate into 6,000 NumPy calls.*tg.scan"):
        tg.jit(simulate)(np.ones(2))


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no timer signals")
@pytest.mark.parametrize("error", [KeyboardInterrupt, TimeoutError])
def test_a_signal_stops_a_loop_and_leaves_all_as_it_was(jit, error):
    """Without the signal, the second call would take hours."""
    calls = tg.zeros(1)

    @jit
    def settle(rate):
        calls.add_(1)
        return tg.fixed_point(lambda x: 1 - rate * x, 0.0, max_steps=10**13)

    def interrupt(*_):
        raise error

    assert_allclose(settle(np.array(0.5)), 2 / 3)
    handler = signal.signal(signal.SIGVTALRM, interrupt)
    try:
        with pytest.raises(error):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
            settle(np.array(1.0))
    finally:
        signal.signal(signal.SIGVTALRM, handler)
    assert calls.item() == 1
    assert_allclose(settle(np.array(0.25)), 0.8)


# The solvers.


def oscillator(p, times, **options):
    return tg.odeint(lambda y, t: [y[1], -p[0] * y[0] - p[1] * y[1] ** 3], p[2:], times, **options)


def misfit(p, times, **options):
    return np.sum(oscillator(p, times, **options) ** 2)


def balance(p, times):
    return np.sum(tg.fixed_point(lambda x: np.cos(x * p[1] + times[:3]) * p[0] / 4, np.zeros(3)))


def dosed(p, times):
    def interval(y, dose):
        y = tg.odeint(lambda y, t: -p[0] * y / (1 + y), y + dose, [0.0, 1.0])[-1]
        return y, y

    return tg.scan(interval, 0.0, times[:4] * p[1])[1].sum()


def draining(p, times):
    """Some of its trial steps meet a NaN."""
    return tg.odeint(lambda y, t: -np.sqrt(y) * p[0] / 2.01, 1.0, times, rtol=1e-3).sum()


def for_two(f):
    return lambda p, times: tg.vmap(f, (0, None))(np.stack([p, p * 0.9]), times)


SOLVES = {
    "odeint": oscillator,
    "its gradient": tg.grad(misfit, (0, 1)),
    "rk4": tg.grad(lambda p, times: misfit(p, times, method="rk4"), (0, 1)),
    "NaN in a trial": tg.grad(draining),
    "fixed_point": tg.value_and_grad(balance),
    "its Hessian": tg.hessian(balance),
    "its vmap": for_two(tg.grad(balance)),
}
SLOW_SOLVES = {
    "Jacobian": tg.jacobian(oscillator),
    "Hessian": tg.hessian(misfit),
    "vmap of grad": for_two(tg.grad(misfit)),
    "grad of vmap": tg.grad(lambda *args: for_two(misfit)(*args).sum()),
    "in a scan": tg.grad(dosed),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", [*SOLVES, *[pytest.param(x, marks=pytest.mark.slow) for x in SLOW_SOLVES]]
)
def test_solvers_compile_whole(jit, name, traces):
    p, times = np.array([2.0, 0.3, 1.0, 0.0]), np.linspace(0, 2, 9)
    calls = (p, times), (p * [0.7, 2, 1.5, 1], times**2 / 2)
    compiled = agree(jit, (SOLVES | SLOW_SOLVES)[name], *calls, tolerance=1e-8)
    assert compiled.numpy_ops == [] and len(traces) == 1


def test_a_solve_with_many_more_steps_is_traced_again(jit, traces):
    @jit
    @tg.grad
    def slope(rate):
        turn = np.array([[0, 1.0], [-1, 0]])
        return tg.odeint(lambda y, t: rate * y @ turn, np.ones((300, 2)), [0, 1])[-1, 0, 0]

    for rate in (0.1, 20.0, 1.0):
        assert_allclose(slope(np.array(rate)), -np.sin(rate) - np.cos(rate), 1e-4)
    assert len(traces) == 2


def test_a_compiled_solver_raises_as_an_eager_one(jit):
    solve = jit(tg.grad(lambda a: tg.odeint(lambda y, t: a * y * y, 1.0, [0, 2])[-1]))
    settle = jit(lambda a: tg.fixed_point(lambda x: a * x + 1, 0.0))
    with warnings.catch_warnings(action="error"):
        for f, message, value in ((solve, "diverges", 2 / 0.64), (settle, "converge", 1 / 0.9)):
            assert_allclose(f(np.array(0.1)), value, 1e-5)
            with pytest.raises(RuntimeError, match=message):
                f(np.array(2.0))
            assert_allclose(f(np.array(0.1)), value, 1e-5)


@pytest.mark.parametrize("solver", [lambda f, y: tg.odeint(f, y, [0, 1]), tg.fixed_point])
def test_a_solver_calls_a_function_with_effects_as_often_as_without_jit(jit, solver):
    def count(wrapper):
        calls = tg.zeros(1)

        def f(y, *t):
            calls.add_(1)
            return np.cos(y) / 2

        wrapper(tg.grad(lambda y: solver(lambda *args: y * f(*args), y).sum()))(np.ones(2))
        return calls.item()

    with pytest.warns(tg.UsageWarning, match="changes `calls`"):
        assert count(lambda f: lambda y: [g := jit(f), g(y), g(y)]) == 2 * count(lambda f: f)
