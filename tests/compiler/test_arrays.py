"""Views, copies, layouts and errors are NumPy's. Each case is a program, compared with eager."""

import textwrap

import numpy as np
import pytest

import tinygrad_mlp as tg
from tests.compiler.generated.arrays import LAYOUTS, Program, outcome
from tinygrad_mlp import Tensor, nn, optim

STATE = "w = Tensor(data(9, (4, 4)), requires_grad=True); s = Tensor(data(8, (4, 4))); u = None"
SQUARES = [f"data({seed}, (4, 4))" for seed in range(3)]


def run(jit, body, calls=SQUARES, setup="", parameters="x"):
    source = (
        f"{STATE}\n{setup}\nstate = [w, s, *[u] * (u is not None)]\n"
        f"def f({parameters}):\n{textwrap.indent(body, '    ')}\n"
        f"def calls(): return [{', '.join(f'[{each}]' for each in calls)}]\n"
    )
    return outcome(Program(source), jit)


@pytest.mark.parametrize(
    "body",
    [
        # Writes through views.
        "c = x * 1; c[x.sum(1).argmax()][0] = 9; return c,",
        "def g(z): t = z * 1; t[z.sum(1).argmax()][0] = 0; return (t * t).sum()\n"
        "return tg.grad(g)(x),",
        "c = x * 1; left, right = np.split(c, 2); left *= 0; c += 1; return c, right",
        "c = x * 1; d = c.diagonal(); np.fliplr(c)[0] = 7; return d * 1,",
        "c = x * 1; row = c[np.array(1)]; row += 1; return c,",
        "a, b = x * 1, x * 2; np.copyto(a, b); v = np.flipud(a); b += 1; v += 5; return a, b",
        "c = np.zeros_like(x); np.asarray(c)[0] = 1; return c + x,",
        "return np.roll(x, 1, 0), np.hstack([x, x]), np.column_stack([x[0], x])",
        "return np.vsplit(x, 2)[1], np.dstack([x, x]), np.roll(x[0], -5), np.roll(x, 1)",
        # Orders.
        "return np.reshape(x, (2, 8), order='F').reshape(4, 4), x.T.ravel('K'), x.T.flatten('A')",
        "c = x.T * 1; c.reshape(-1)[0] = 9; c.ravel('F')[1] = 8; return c,",
        "return x + np.asfortranarray(np.eye(4)), x.T + np.eye(4)[:1], np.eye(2).T.copy('F')",
        "(w.T * x).sum().backward(); return w.grad,",
        "s[...] += Tensor(x).T; s.T[0] = 1; return s * 1,",
        # Aliases among results.
        "a = x * 1; b = a; return a, b, a[0], a.T, x * 1",
        "return x, x[::2], np.rot90(x), np.broadcast_to(x.sum(), (2,))",
        "c = np.zeros(4); return c, c[1:], c",
        "t = Tensor(x); return t, t[0], t.T[1], Tensor(x).diagonal()",
        "t = Tensor(x); v = t[0]; t.data = x * 2; return v, t",
        "old = s.detach(); s[...] += 1; return old,",
        # Functions that write to an operand.
        "c = x * 1; np.put(c, [0], 9); c.sort(); np.fill_diagonal(c.T[1:], 3); return c,",
        "c = x.astype('i1'); np.add(x, 0.5, out=c, casting='unsafe'); return c,",
        "c = np.ones(4); y = x * c; c[0] = 3; return y + c,",
        "c = x.astype('f2'); return c, np.modf(c)[0], 1 in x[0, 0, ...]",
        # Errors that depend on shapes alone.
        "try: Tensor(x).sum().numpy()[1]\nexcept IndexError: return x,",
        "Tensor(x).diagonal()[0, 0] = 1",
        "c = x.astype(int); c -= np.ones(3)",
        # Python's own protocols.
        "n = x.sum().item(); return round(n), round(n, 1), divmod(n, 2), math.floor(x.max())",
        "return 2 in x, {0: 5}.get(int(x[0, 0] > 0), 6), [1] * x.argmax() == [1], x == None",
        "c = copy.deepcopy([x, w]); c[0][0] = 9; return *c, copy.copy(x.T)",
        "n = (x > 1).sum().item(); return x.sum() / (n or 1), bool(x[0, 0].item())",
        "return (x > 0) ** 2, x.item(5), x.sum().astype('f4'), x[0, 0, ...]",
    ],
)
def test_compiles_and_equals_eager(jit, body):
    assert run(jit, body) == "compiled"


def test_arguments_of_every_layout(jit):
    calls = [f"data({i}, (2, 3, 4), 'f8', {name!r})" for i, name in enumerate([*LAYOUTS] * 2)]
    body = "c = x * 2; c.reshape(-1)[0] = 9; return c, x.ravel('K'), x.reshape(6, 4), x.copy('A')"
    assert run(jit, body, calls) == "compiled"


def test_one_array_passed_twice(jit):
    calls = ["*[data(0, 3)] * 2", "data(1, 3), data(2, 3)", "*[data(3, 3)] * 2"]
    assert run(jit, "return x + (x is y), y", calls, parameters="x, y") == "compiled"


@pytest.mark.parametrize("size", [4, 40])
def test_a_write_into_a_tensors_array_reaches_its_other_holders(jit, size):
    setup = f"s = Tensor(data(0, ({size}, {size})))"
    body = "s.data *= 2; s.data[0] = x[0, 0]; return s.sum(),"
    assert run(jit, body, setup=f"{setup}; u = s.detach()") == "compiled"
    assert run(jit, body, setup=f"{setup}; u = s.data") == "uncompiled"


@pytest.mark.parametrize("early", ["", "d = w.data; "])
def test_a_write_into_data_changes_no_gradient_and_no_detached_value(jit, early):
    body = f"{early}y, c = (w * w).sum(), w.detach(); w.data -= 1; y.backward(); return c,"
    assert run(jit, body) == "compiled"


@pytest.mark.parametrize(
    ("setup", "body"),
    [
        ("u = s[0]", "s[...] += 1; return u * 1,"),
        ("u = s[0]", "u[...] += 1; return s * 1,"),
        ("u = s.data", "s.data += 1; return x * u,"),
        ("", "c = np.zeros_like(x); d = np.asarray(c); c += x; return d * 1,"),
        ("", "c = x * 1; c.flags.writeable = False; return c,"),
        ("", "c = x[0] * 1; np.copyto(c, c.T, where=x > 0); return c,"),
        ("", "c = np.log(x); d = np.nan_to_num(c, copy=False); d[0] = 1; return c > 0, d is c"),
        ("", "c = x * 1; np.cumsum(x, 0, None, c); np.median(c, overwrite_input=True); return c,"),
        ("", "c = np.zeros_like(x[0], 'f8'); np.sum(x.astype('i1') * 60, 0, out=c); return c,"),
        ("", "c = x * 1; np.rot90(c)[0] = 9; return c,"),
        ("", "c = x * 1; v = np.einsum('ii->i', c); c += 1; return v * 1,"),
    ],
)
def test_memory_that_a_program_cannot_share_runs_uncompiled(jit, setup, body):
    assert run(jit, body, setup=setup) == "uncompiled"


def test_sharing_that_starts_after_the_trace_is_noticed(jit):
    body = "c = x * 1; d = np.linalg.matrix_power(c, n.item()); c += 1; return d * 1,"
    calls = [f"data(0, (4, 4)), np.array({n})" for n in (2, 1)]
    assert run(jit, body, calls, parameters="x, n") == "uncompiled"

    s = Tensor(np.zeros((2, 2)))
    count = jit(lambda: s.__iadd__(1))
    count()
    row = s[0]
    with pytest.warns(tg.UsageWarning, match="shares its memory with a view"):
        count()
    assert row.tolist() == [2, 2]
    del row

    def double(x):
        s.data *= 2
        return x + 0

    double = jit(double)
    double(np.ones((2, 2)))
    with pytest.warns(tg.UsageWarning, match="other code holds that array"):
        assert double(s.data).tolist() == [[8, 8], [8, 8]]


def test_an_optimiser_keeps_the_order_of_a_parameter(jit):
    setup = "w = (w.T * 1).detach().requires_grad_(); sgd = tg.optim.SGD([w], 0.5, 0.5)"
    body = "sgd.zero_grad(); (w * x).sum().backward(); sgd.step(); return ()"
    assert run(jit, body, setup=setup) == "compiled"


def test_a_copy_of_the_model_inside_the_function(jit):
    setup = "tg.manual_seed(0); model = tg.nn.Linear(4, 2); u = model.weight"
    body = "twin = copy.deepcopy(model); twin.weight.data *= 2; return twin(x).detach(),"
    assert run(jit, body, setup=setup) == "compiled"


@pytest.mark.parametrize(
    "expression",
    [
        "x * n.item()",
        "np.full_like(x, n.item())",
        "x.copy().__setitem__(0, n[()])",
        "x.copy().fill(n.item())",
        "x[n]",
        "x[[0, 1], n]",
        "x ** (1 - n)",
        "1 / (n.item() - 300)",
        "np.linalg.inv(np.eye(2) * (n - 300))",
    ],
)
def test_a_call_raises_as_in_eager_code_though_its_result_is_unused(jit, expression):
    calls = [f"data(0, (4, 4), 'i1'), np.array({n})" for n in (1, 0, 300)]
    assert run(jit, f"{expression}; return x,", calls, parameters="x, n") == "compiled"


def test_a_power_of_python_numbers_may_change_its_type(jit):
    calls = [f"np.array({n})" for n in (2, -2, 3)]
    assert run(jit, "return np.ones(2, int) * 2 ** x.item(),", calls) == "compiled"


@pytest.mark.parametrize("signs", [(-1, 1, -1, 1), (1, -1, 1, -1)])
def test_a_caught_error_is_a_branch(jit, signs):
    body = (
        "s[...] += 1\n"
        "try: return np.linalg.cholesky(x),\n"
        "except np.linalg.LinAlgError: return np.linalg.cholesky(x + 5 * np.eye(2)),"
    )
    assert run(jit, body, [f"np.eye(2) * {sign}" for sign in signs]) == "compiled"


def test_a_gradient_is_kept_if_the_function_fails_before_clearing_it(jit):
    body = "try: x[n]; w.grad = None\nexcept IndexError: pass\n(w * x).sum().backward(); return ()"
    calls = [f"data(0, (4, 4)), np.array({n})" for n in (0, 0, 9)]
    assert run(jit, body, calls, parameters="x, n") == "compiled"


def test_floating_point_errors_that_raise(jit):
    def strict(x):
        with np.errstate(divide="raise"):
            return 1 / x

    compiled = jit(strict)
    with pytest.warns(tg.UsageWarning, match="np.errstate"):
        compiled(np.ones(1))
    with pytest.raises(FloatingPointError):
        compiled(np.zeros(1))

    compiled = jit(lambda x: 1 / x)
    assert [compiled(np.full(1, x)) for x in (1.0, 0.0)] == [1, np.inf]
    assert np.geterr()["divide"] == "warn"
    with (
        np.errstate(divide="raise"),
        pytest.warns(tg.UsageWarning, match="np.errstate"),
        pytest.raises(FloatingPointError),
    ):
        compiled(np.zeros(1))


@pytest.mark.parametrize("action", ["x += 1", "x.tobytes()", "x.__reduce_ex__(4)", "{x.item(0)}"])
def test_a_use_that_stops_the_recording_raises_nothing(jit, action):
    assert run(jit, f"try: {action}\nexcept Exception: pass\nreturn x,") == "uncompiled"


def test_an_opaque_call_runs_as_often_as_in_eager_code(jit, capsys):
    note = tg.primitive(lambda x: print(x.tolist()) or x + 0, None)
    compiled = jit(lambda x: (note(Tensor(x)), note(Tensor(x)), x)[2])
    compiled(np.ones(1))
    capsys.readouterr()
    compiled(np.zeros(1))
    assert capsys.readouterr().out == "[0.0]\n[0.0]\n"


def test_a_held_array_of_an_optimiser_follows_its_updates(jit):
    model = nn.Linear(30, 30)
    optimizer = optim.SGD(model.parameters(), lr=0.1, momentum=0.5)

    @jit
    def step(x):
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()

    step(np.ones((1, 30)))
    held = optimizer.state[model.weight]["momentum_buffer"]
    step(np.ones((1, 30)))
    assert held is optimizer.state[model.weight]["momentum_buffer"]
    np.testing.assert_allclose(held, 1.5)


def test_an_integer_that_does_not_fit_a_tensor_raises_with_and_without_jit(jit):
    def f(number):
        t = tg.zeros(2, dtype=np.int8)
        t[0, ...] = number.item()
        return t

    for run in (f, jit(f)):
        with pytest.raises(OverflowError):
            run(np.array(200))


def _through_data(w):
    w.data -= 1
    return w


def _in_place(w):
    with tg.no_grad():
        return w.sub_(1)


@pytest.mark.parametrize("compute", [_through_data, _in_place, lambda w: Tensor(w.numpy() - 1)])
def test_a_write_into_returned_data_changes_no_gradient(jit, compute):
    w, factor = Tensor([3.0], True), Tensor([1.0], True)
    result, array = jit(lambda: ((t := compute(w)), t.data))()
    loss = (factor * result).sum()
    array -= 1
    loss.backward()
    assert factor.grad.tolist() == [2] and result.tolist() == [1]


def test_descent_through_data_stays_compiled(jit):
    w = tg.zeros(1000, requires_grad=True)

    @jit
    def step():
        w.sum().backward()
        w.data -= w.grad
        w.grad = None

    for _ in range(20):
        step()
    assert len(step._variants) == 1 and set(w.tolist()) == {-20}


def test_a_view_of_a_constant_result_stays_its_view(jit):
    f = jit(lambda t: (base := np.zeros_like(t).max(), base.reshape(-1)))
    for _ in range(2):
        base, view = f(Tensor([1.0, 2.0]))
        base += 1
        view += 1
        assert base.item() == view.item() == 2
