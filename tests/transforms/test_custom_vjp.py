"""`tg.custom_vjp`: a forward function that saves values, and one backward function."""

import collections
import copy
import dataclasses
import gc
import itertools
import math
import tracemalloc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, optimize

import tinygrad_mlp as tg
from tinygrad_mlp import testing, viz
from tinygrad_mlp.ops.trees import leaves

FIRST_ONLY = "has a first derivative only"


def norm_forward(x, gain, bias, eps=1e-2):
    centred = x - x.mean(-1, keepdims=True)
    scale = 1 / np.sqrt((centred**2).mean(-1, keepdims=True) + eps)
    unit = centred * scale
    return unit * gain + bias, {"unit": unit, "scale": scale, "gain": gain, "axis": -1, "note": "a"}


def norm_backward(grad, saved):
    unit, inner, axis = saved["unit"], grad * saved["gain"], saved["axis"]
    dx = inner - inner.mean(axis, keepdims=True) - unit * (inner * unit).mean(axis, keepdims=True)
    return dx * saved["scale"], (grad * unit).sum(0), grad.sum(0)


def plain_norm(*inputs, **options):
    return norm_forward(*inputs, **options)[0]


def opaque(function):
    """The same, after a conversion that neither a Tensor nor a stand-in survives."""

    def converting(first, *rest, **options):
        return function(
            np.frombuffer(first.tobytes(), first.dtype).reshape(first.shape), *rest, **options
        )

    return converting


def printing(function, word):
    def noisy(*args, **options):
        print(word)
        return function(*args, **options)

    return noisy


layer_norm = tg.custom_vjp(norm_forward, norm_backward, "layer_norm")
opaque_norm = tg.custom_vjp(opaque(norm_forward), opaque(norm_backward))
half_opaque_norms = [
    tg.custom_vjp(opaque(norm_forward), norm_backward),
    tg.custom_vjp(norm_forward, opaque(norm_backward)),
]
noisy_norm = tg.custom_vjp(printing(norm_forward, "forward"), printing(norm_backward, "backward"))
NORMS = [layer_norm, opaque_norm, *half_opaque_norms]


def point(seed=0, rows=(2,), width=3, dtype=float):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=shape).astype(dtype) for shape in ((*rows, width), width, width)]


def variables(arrays):
    return [tg.Tensor(x, requires_grad=True) for x in arrays]


def loss_of(f):
    return lambda *inputs: np.sin(f(*inputs)).sum()


def slopes_of(f):
    return tg.grad(loss_of(f), (0, 1, 2))


def assert_agree(found, expected, tolerance=1e-9):
    for a, b in zip(leaves(found), leaves(expected), strict=True):
        assert_allclose(a, b, tolerance, tolerance, strict=True)


@pytest.fixture(params=["numpy", "native"])
def jit(request):
    if request.param == "native":
        pytest.importorskip("llvmlite")
    return lambda f: tg.jit(f, backend=request.param)


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(1, 3), st.integers(1, 4))
def test_a_layer_norm_has_two_right_derivatives(seed, rows, width):
    testing.gradcheck(layer_norm, *point(seed, (rows,), width), order=2)


def test_the_third_derivative():
    testing.gradcheck(layer_norm, *point(), order=3)


@pytest.mark.parametrize(("dtype", "tolerance"), [("f", 1e-5), ("e", 3e-2)])
def test_narrow_floats(dtype, tolerance, capsys):
    inputs = point(dtype=dtype)
    assert_agree(slopes_of(noisy_norm)(*inputs), slopes_of(plain_norm)(*inputs), tolerance)
    assert capsys.readouterr().out.split() == ["forward", "backward"]
    curvatures = [tg.hessian(loss_of(f))(*point(dtype="f")) for f in (layer_norm, plain_norm)]
    assert_agree(*curvatures, 1e-4)


def test_arrays_give_an_array_and_keywords_are_options():
    found = layer_norm(*point(), eps=3.0)
    assert type(found) is np.ndarray
    assert_array_equal(found, plain_norm(*point(), eps=3.0))
    testing.gradcheck(lambda *inputs: layer_norm(*inputs, eps=3.0), *point(), order=2)


def test_each_function_runs_once(capsys):
    inputs = variables(point())
    loss = loss_of(noisy_norm)(*inputs)
    loss.backward(retain_graph=True)
    tg.gradients(loss, inputs[:1])
    tg.gradients(loss, inputs[1:])
    loss.backward()
    assert capsys.readouterr().out.split() == ["forward", *["backward"] * 4]
    assert_agree([x.grad / 2 for x in inputs], slopes_of(plain_norm)(*point()))
    with pytest.raises(RuntimeError, match="released this graph"):
        loss.backward()


def test_each_function_runs_once_in_compiled_code(jit, capsys):
    compiled = jit(slopes_of(noisy_norm))
    for seed in range(3):
        assert_agree(compiled(*point(seed)), slopes_of(plain_norm)(*point(seed)))
        assert capsys.readouterr().out.split() == ["forward", "backward"]


def scanned(f):
    return lambda x, gain, bias: tg.scan(lambda h, _: (f(h, gain, bias), None), x, length=5)[0]


def mapped(f):
    return lambda x, gain, bias: tg.vmap(f, (0, None, None))(np.stack([x, x * x]), gain, bias)


def for_each_example(f):
    slopes = tg.vmap(slopes_of(f), (0, None, None))
    return lambda x, gain, bias: slopes(np.stack([x, x * x]), gain, bias)


TRANSFORMS = {
    "call": lambda f: f,
    "grad": slopes_of,
    "grad of scan": lambda f: slopes_of(scanned(f)),
    "grad of vmap": lambda f: slopes_of(mapped(f)),
    "grad of vmap of scan": lambda f: slopes_of(mapped(scanned(f))),
    "vmap of grad": for_each_example,
    "jacobian": lambda f: tg.jacobian(f, (0, 1, 2)),
    "recompute": lambda f: slopes_of(tg.recompute(f)),
}


@pytest.mark.parametrize("op", NORMS)
@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
def test_transforms(transform, op, jit):
    compiled = jit(transform(op))
    for seed in range(3):
        expected = transform(plain_norm)(*point(seed))
        assert_agree([transform(op)(*point(seed)), compiled(*point(seed))], [expected] * 2)


@pytest.mark.parametrize("around", [lambda f: f, scanned, mapped])
def test_second_derivatives_under_transforms(around, jit):
    def curvature(f):
        return lambda *inputs: tg.hvp(lambda x: loss_of(around(f))(*x))(inputs, inputs)

    compiled = jit(curvature(layer_norm))
    for seed in range(2):
        expected = curvature(plain_norm)(*point(seed))
        assert_agree([curvature(layer_norm)(*point(seed)), compiled(*point(seed))], [expected] * 2)


def test_a_mapped_input_that_only_backward_uses():
    scaled = tg.custom_vjp(lambda x, by: (x, by), lambda grad, by: (grad * by, None))
    by = np.array([1.0, 2.0, 4.0])
    assert_array_equal(tg.vmap(tg.grad(scaled), (None, 0))(5.0, by), by)
    assert tg.grad(lambda x: tg.vmap(lambda by: scaled(x, by))(by).sum())(5.0) == 7


def test_a_recomputed_call_on_large_arrays():
    inputs = point(rows=(40,))
    assert_agree(
        slopes_of(tg.recompute(scanned(layer_norm)))(*inputs),
        slopes_of(scanned(plain_norm))(*inputs),
    )


@pytest.mark.parametrize("op", NORMS[1:])
def test_opaque_code_has_a_first_derivative_only(op):
    testing.gradcheck(op, *point())
    with pytest.raises(TypeError, match=FIRST_ONLY):
        tg.hessian(loss_of(op))(*point())


def test_forward_mode_needs_only_a_backward_function_in_numpy():
    found, expected = (tg.jvp(f)(point(1)[0], *point()) for f in (half_opaque_norms[0], plain_norm))
    assert_agree(found, expected)


def test_a_solver_that_saves_its_output_has_every_order():
    def forward(a):
        root = optimize.brentq(lambda x: x**3 + x - a, -9, 9, xtol=1e-15)
        return root, root

    solve = tg.custom_vjp(forward, lambda grad, x: grad / (3 * x**2 + 1))
    assert_allclose([solve(2.0), tg.grad(solve)(2.0), tg.hessian(solve)(2.0)], [1, 1 / 4, -6 / 64])


def bisected_root(a):
    low, high = 0 * a, 1 + a
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if middle * middle < a else (low, middle)
    return low, 0.5 / low


def noisy_square(x):
    slope = x * tg.rand(()).item()
    return x * slope, 2 * slope


@pytest.mark.parametrize(
    ("forward", "backward", "cause"),
    [
        (lambda x: (np.sin(x), np.cos(x).item()), np.multiply, r"\.item\(\)"),
        (lambda x: (np.sin(x), float(np.cos(x))), np.multiply, r"float\(\)"),
        (lambda x: (np.sin(x), x), lambda grad, x: grad * np.cos(x.tolist()), r"\.tolist\(\)"),
        (bisected_root, np.multiply, "another derivative"),
        (noisy_square, np.multiply, "saves other values"),
    ],
)
def test_a_second_derivative_that_would_be_wrong_raises(forward, backward, cause):
    with pytest.raises(TypeError, match=f"{FIRST_ONLY}.*{cause}"):
        tg.hessian(tg.custom_vjp(forward, backward))(2.0)


@pytest.mark.parametrize(
    "bare", [lambda x: x.item(), lambda x: np.asarray(x.data), float, copy.copy, copy.deepcopy]
)
def test_a_rule_that_drops_a_gradient_has_no_second_derivative(bare):
    for sine in (
        tg.primitive(np.sin, lambda grad, out, x: grad * np.cos(bare(x))),
        tg.custom_vjp(lambda x: (np.sin(x), x), lambda grad, x: grad * np.cos(bare(x))),
    ):
        x = tg.Tensor(1.0, requires_grad=True)
        (y := sine(x * 1)).backward(retain_graph=True)  # From now on, float() takes its nodes.
        slope = tg.gradients(y, x, create_graph=True)
        assert_allclose(slope.item(), math.cos(1))
        with pytest.raises(TypeError, match=FIRST_ONLY):
            tg.gradients(slope, x)


def test_a_rule_may_round_and_format():
    def rule(grad, out, x):
        assert f"{x:.1f}" == "2.5"
        return grad * 2 * x * int(x)

    assert tg.hessian(tg.primitive(lambda x: x * x * int(x), rule))(2.5) == 4


def test_forward_may_read_a_graph_of_its_own():
    def forward(x):
        (y := np.sin(inner := tg.Tensor(x, requires_grad=True))).backward()
        return y.item(), inner.grad

    assert_allclose(tg.grad(tg.custom_vjp(forward, np.multiply))(1.0), math.cos(1))


@dataclasses.dataclass
class Slope:
    value: np.ndarray


def sine_with_closure(x):
    slope = np.cos(x)
    return np.sin(x), lambda grad: grad * slope


@pytest.mark.parametrize(
    "sine",
    [
        tg.custom_vjp(sine_with_closure, lambda grad, pull: pull(grad)),
        tg.custom_vjp(lambda x: (np.sin(x), Slope(np.cos(x))), lambda grad, s: grad * s.value),
        tg.custom_vjp(lambda x: (np.sin(x), [x[::-1]]), lambda g, s: g * np.cos(s.pop())[::-1]),
    ],
)
def test_whatever_is_saved_follows_the_inputs(sine):
    testing.gradcheck(sine, point()[1], order=2)
    slope = tg.grad(lambda x: sine(x).sum())
    compiled = tg.jit(tg.vmap(slope))
    for seed in range(3):
        assert_allclose(compiled(x := point(seed)[0]), np.cos(x))


def test_opaque_code_that_saves_an_object_is_not_compiled():
    sine = tg.custom_vjp(sine_with_closure, opaque(lambda grad, pull: pull(grad)))
    compiled = tg.jit(tg.grad(lambda x: sine(x).sum()))
    with pytest.warns(tg.UsageWarning, match="saves an object"):
        found = [compiled(point(seed)[0]) for seed in range(3)]
    assert_allclose(found, [np.cos(point(seed)[0]) for seed in range(3)])


Largest = collections.namedtuple("Largest", "value index squares")


def largest_forward(x):
    index = np.argmax(x)
    return Largest(x[index], index, x * x), (x, index)


def largest_backward(grad, saved):
    x, index = saved
    return grad.value * (np.arange(len(x)) == index) + 2 * x * grad.squares


@pytest.mark.parametrize("wrap", [lambda f: f, opaque])
def test_several_outputs(wrap, jit):
    largest = tg.custom_vjp(wrap(largest_forward), largest_backward)
    result = largest(x := tg.Tensor([1.0, 3.0, 2.0], requires_grad=True, dtype="f"))
    assert result.index.item() == 1 and result.squares.dtype == np.float32
    result.value.backward()
    assert x.grad.tolist() == [0, 1, 0]
    compiled = jit(tg.vmap(tg.grad(lambda x: (y := largest(x)).value + y.squares.sum())))
    for seed in range(3):
        x = point(seed)[0]
        assert_allclose(compiled(x), 2 * x + (x == x.max(1, keepdims=True)))


def test_outputs_in_a_dict_and_of_integers():
    def backward(grad, saved):
        assert grad["count"] is None and grad["unused"].tolist() == [0, 0]
        return np.full(saved, grad["total"])

    op = tg.custom_vjp(lambda x: ({"total": x.sum(), "count": 2, "unused": x}, x.shape), backward)
    assert tg.grad(lambda x: op(x)["total"])(np.ones(2)).tolist() == [1, 1]


def test_opaque_code_may_save_numbers_that_vary(jit):
    def forward(x):
        return x[x > 0].mean(), (x > 0, int((x > 0).sum()), x.shape)

    def backward(grad, saved):
        return (np.ones(saved[2]) * saved[0] * grad / saved[1]).reshape(saved[2])

    compiled = jit(tg.grad(tg.custom_vjp(opaque(forward), backward)))
    for x in np.array([[1.0, 2, -3], [1, -2, -3], [1, 2, 3]]):
        assert_allclose(compiled(x), (x > 0) / (x > 0).sum())


def test_compiled_code_follows_what_the_functions_read(jit):
    settings = {"by": 1.0}
    op = tg.custom_vjp(lambda x: (x, None), lambda grad, _: grad * settings["by"])
    compiled = jit(tg.grad(op))
    for settings["by"] in (2.0, 3.0, 2.0):
        assert compiled(np.array(1.0)) == settings["by"]


def test_second_derivatives_of_several_outputs():
    largest = tg.custom_vjp(largest_forward, largest_backward)
    testing.gradcheck(lambda x: largest(x)[::2], point()[1], order=2)


def test_nested_and_other_inputs():
    def forward(layer, rows, pair, mode):
        assert mode == "rows"
        function, slope = pair
        before = layer["w"][rows] + layer["b"]
        return function(before), (np.eye(3)[rows], slope(before))

    def backward(grad, saved):
        grad = grad * saved[1]
        return {"b": grad.sum(), "w": grad @ saved[0]}, None, None, None

    op = tg.custom_vjp(forward, backward)
    rest = np.array([2, 0, 2]), (np.sin, np.cos), "rows"
    testing.gradcheck(lambda w, b: op({"w": w, "b": b}, *rest), point()[1], 0.5, order=2)


def test_complex_numbers():
    def forward(z, r):
        return (z * z * r, abs(z)), (z, r, z / abs(z))

    def backward(grad, saved):
        z, r, sign = saved
        return grad[0] * np.conj(2 * z * r) + grad[1] * sign, grad[0] * np.conj(z * z)

    _, a, b = point()
    testing.gradcheck(tg.custom_vjp(forward, backward), a + 1j * b, a, order=2)


def test_an_infinite_saved_value_that_is_masked_out():
    root = tg.custom_vjp(lambda x: (np.sqrt(x), 0.5 / np.sqrt(x)), np.multiply)
    with np.errstate(all="ignore"):
        found = tg.grad(lambda x: np.where(x > 0, root(x), 0).sum())(np.array([-1.0, 0, 4]))
    assert found.tolist() == [0, 0, 0.25]


def test_a_row_of_nan_that_the_loss_does_not_use():
    x, gain, bias = point()
    x[1] = np.nan
    found = slopes_of(lambda *inputs: layer_norm(*inputs)[:1])(x, gain, bias)
    assert_agree(found[1:], slopes_of(plain_norm)(x[:1], gain, bias)[1:])


def ctc_paths(scores, labels):
    table = np.full(scores.shape, -np.inf)
    table[0, :2] = scores[0, :2]
    for t in range(1, len(table)):
        for s in range(len(labels)):
            first = s - 2 if s > 1 and labels[s] != labels[s - 2] else max(s - 1, 0)
            table[t, s] = scores[t, s] + np.logaddexp.reduce(table[t - 1, first : s + 1])
    return table


def ctc_forward(log_probs, targets, blank=0):
    labels = np.full(2 * len(targets) + 1, blank)
    labels[1::2] = targets
    alpha = ctc_paths(log_probs[:, labels], labels)
    loss = -np.logaddexp.reduce(alpha[-1, -2:])
    return loss, (log_probs, labels, alpha, loss)


def ctc_backward(grad, saved):
    log_probs, labels, alpha, loss = saved
    scores, share = log_probs[:, labels], np.zeros(log_probs.shape)
    beta = ctc_paths(scores[::-1, ::-1], labels[::-1])[::-1, ::-1]
    np.add.at(share.T, labels, np.exp(alpha + beta - scores + loss).T)
    return -grad * share, None


@pytest.mark.torch
def test_a_ctc_loss(jit):
    torch = pytest.importorskip("torch")
    ctc = tg.custom_vjp(ctc_forward, ctc_backward)
    ours = tg.value_and_grad(lambda x, targets: ctc(tg.log_softmax(x, -1), targets))
    compiled, rng = jit(ours), np.random.default_rng(0)
    logits, targets = rng.normal(size=(3, 7, 4)), rng.integers(1, 4, (3, 3))
    x = torch.tensor(logits, requires_grad=True)
    losses = torch.nn.functional.ctc_loss(
        x.log_softmax(-1).transpose(0, 1), torch.tensor(targets), [7] * 3, [3] * 3, reduction="none"
    )
    losses.sum().backward()
    expected = losses.detach().numpy(), x.grad.numpy()
    assert_agree(tg.vmap(ours)(logits, targets), expected)
    for f in (ours, compiled):
        assert_agree([*map(np.stack, zip(*map(f, logits, targets), strict=True))], expected)
    with pytest.raises(TypeError, match=FIRST_ONLY):
        tg.hessian(ctc)(logits[0], targets[0])


def test_backward_frees_what_was_saved():
    op = tg.custom_vjp(lambda x: (x, {"a": [Slope(np.ones(1 << 18))]}), lambda grad, saved: grad)
    tracemalloc.start()
    loss = op(tg.Tensor(1.0, requires_grad=True))
    held = tracemalloc.get_traced_memory()[0]
    loss.backward()
    left = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert left < held / 20


@pytest.mark.parametrize("op", [layer_norm, opaque_norm])
def test_a_gradient_that_nobody_asks_for_makes_no_cycle(op):
    inputs = variables(point())
    gc.disable()
    try:
        node = weakref.ref((y := op(*inputs))._node)
        tg.gradients(np.sin(y).sum(), inputs[0], create_graph=True)
        del y
        assert node() is None
    finally:
        gc.enable()


def test_later_writes_to_an_input_or_a_buffer_change_nothing():
    buffer, factor = np.zeros(2), np.array([2.0, 3.0])

    def forward(x, factor):
        buffer[:] = x
        return x * x * factor, (buffer, factor)

    op = tg.custom_vjp(forward, lambda grad, saved: (2 * grad * saved[0] * saved[1], None))
    y = op(x := tg.ones(2, requires_grad=True), factor)
    buffer[:] = factor[:] = 0
    y.sum().backward()
    assert x.grad.tolist() == [4, 6]


def test_a_write_is_found_while_tracing():
    op = tg.custom_vjp(lambda x: (np.add.at(x, 0, 1) or x, x), np.multiply)
    for transform in (tg.jit, tg.vmap):
        with pytest.raises(RuntimeError, match="writes to an argument"):
            transform(op)(np.ones((2, 2)))


@pytest.mark.parametrize(
    "write", [lambda x: np.add.at(x, [0], 1) or x, lambda x: linalg.blas.dscal(2.0, x)]
)
def test_a_primitive_is_guarded_alike(write):
    x = tg.ones(2, requires_grad=True)
    for op in (
        tg.primitive(write, lambda grad, out, x: grad),
        tg.primitive(np.positive, lambda grad, out, x: write(x)),
        tg.primitive(np.positive, lambda grad, out, x: write(grad)),
    ):
        with pytest.raises(RuntimeError, match="writes to an argument"):
            op(x).sum().backward()
        assert x.tolist() == [1, 1]


def doubled(x):
    x *= 2
    return x


@pytest.mark.parametrize(
    ("write", "create_graph"),
    [
        *itertools.product([doubled, lambda x: np.add.at(x, 0, 1) or x], [False, True]),
        (lambda x: linalg.blas.dscal(2.0, x), False),  # It ignores that an array is read-only.
    ],
)
def test_writes_raise_and_change_nothing(write, create_graph):
    x = tg.ones(2, requires_grad=True)
    for role, forward, backward in (
        ("forward", lambda x: (write(x), x), np.multiply),
        ("backward", lambda x: (x, x), lambda grad, saved: write(grad)),
        ("backward", lambda x: (x, x), lambda grad, saved: write(saved)),
        ("backward", lambda x: (x, {"a": 2 * x}), lambda grad, saved: write(saved["a"])),
    ):
        with pytest.raises(RuntimeError, match=f"the {role} function of op writes to an argument"):
            y = tg.custom_vjp(forward, backward, "op")(x)
            tg.gradients(y, x, np.ones(2), create_graph=create_graph)
        assert x.tolist() == [1, 1]


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize(
    ("backward", "error", "message"),
    [
        (lambda g, _: (g, g), ValueError, r"\(2, 3\) for input 1, which has shape \(3,\).*db.sum"),
        (lambda g, _: (g, g.sum()), ValueError, r"shape \(\) for input 1"),
        (lambda g, _: g, ValueError, r"1 gradient\(s\) for 2 input\(s\)"),
        (lambda g, _: (g, g[0], None), ValueError, r"3 gradient\(s\) for 2 input\(s\)"),
        (lambda g, _: (g, None), TypeError, "None for input 1, which needs a gradient"),
        (lambda g, _: (1j * g, g[0]), TypeError, "complex128 for input 0"),
    ],
)
def test_mistakes_in_backward(backward, error, message, create_graph):
    inputs = variables(point()[:2])
    y = tg.custom_vjp(lambda x, b: (x + b, None), backward, "shift")(*inputs)
    with pytest.raises(error, match=f"the backward function of shift returned .*{message}"):
        tg.gradients(y.sum(), inputs, create_graph=create_graph)


def test_mistakes_in_forward():
    x = tg.ones(2, requires_grad=True)
    for forward, message in (
        (np.sin, r"a pair \(out, saved\)"),
        (lambda a: (None, a), "must return one array of numbers"),
        (lambda a: (a * x, a), "is not an input of the op"),
    ):
        with pytest.raises(TypeError, match=message):
            tg.custom_vjp(forward, np.multiply)(x)
    with pytest.raises(TypeError, match="as an option"):
        layer_norm(*point(), eps=x)
    with pytest.raises(TypeError, match="takes two functions"):
        tg.custom_vjp(np.sin, None)


def test_gradcheck_names_the_op():
    wrong = tg.custom_vjp(lambda x: (x * x, 3 * x), np.multiply, "careless")
    with pytest.raises(testing.GradientError, match="careless"):
        testing.gradcheck(lambda x: np.sin(wrong(np.exp(x))), point()[1])


def test_a_drawing_has_one_node_with_the_name():
    source = viz.draw(layer_norm(*variables(point())).sum()).source
    assert "layer_norm" in source and source.count(" -> ") == 4
    assert not any(word in source for word in ("sqrt", "layout", "raised"))


def test_a_drawing_folds_repeated_blocks():
    class Block(tg.nn.Linear):
        def forward(self, x):
            return layer_norm(super().forward(x), *point()[1:])

    model = tg.nn.Sequential(*[Block(3, 3) for _ in range(24)])  # A short one is drawn in full.
    assert viz.draw_model(model, point()[0]).source.count("layer_norm") == 1
