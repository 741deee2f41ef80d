"""Formulas: they agree with the engine away from the recorded point, and read as in a textbook."""

import contextlib
import subprocess
import sys

import numpy as np
import pytest
import sympy
from hypothesis import given, reject, settings
from hypothesis import strategies as st

import tinygrad_mlp as tg
from tests.ops.table import OPS
from tinygrad_mlp import Tensor, nn, torch
from tinygrad_mlp.core.conversion import value_of
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.testing.strategies.expressions import expressions
from tinygrad_mlp.viz import formula
from tinygrad_mlp.viz.symbolic.terms import TooLarge


def leaf(name, value=0.3):
    return Tensor(value, True, name=name)


def symbols(name, shape=()):
    suffixes = [f"_{{{','.join(map(str, at))}}}" if at else "" for at in np.ndindex(shape)]
    return [sympy.Symbol(name + suffix, real=True) for suffix in suffixes]


def assert_agrees(function, recorded_at, checked_at, **options):
    """The formulas of the result and of a weighted sum's gradients, against the engine's."""

    def run(arrays):
        inputs = [leaf(f"x{at}", array) for at, array in enumerate(arrays)]
        out = function(*inputs)
        return inputs, out, np.sum(out * np.arange(1, out.size + 1).reshape(out.shape))

    inputs, out, total = run(recorded_at)
    found = [formula(out, **options), *[formula(total, x, **options) for x in inputs]]
    found = [x for x in found if 0 not in getattr(x, "shape", ())]
    found = [y for x in found for y in (sympy.flatten(x.tolist()) if hasattr(x, "shape") else [x])]
    variables = [each for x in inputs for each in symbols(x.name, x.shape)]
    inputs, out, total = run(checked_at)
    expected = [np.ravel(value_of(x)) for x in (out, *tg.gradients(total, inputs))]
    point = np.concatenate([np.ravel(x) for x in checked_at])
    # Plain names spare lambdify from rebuilding the expressions around dummies.
    with sympy.evaluate(False):
        plain = {x: sympy.Symbol(f"v{at}") for at, x in enumerate(variables)}
        found = [x.xreplace(plain) for x in found]
    with np.errstate(all="ignore"):  # Every branch is computed.
        values = sympy.lambdify([*plain.values()], found, ["scipy", "numpy"], docstring_limit=0)
        np.testing.assert_allclose(values(*point), np.concatenate(expected), 1e-8, 1e-10)


def assert_agrees_where_it_claims(function, arrays):
    """Far away, on other branches. If it asks for `assume_constant`, then nearby."""
    try:
        assert_agrees(function, arrays, [0.97 * np.flip(x) for x in arrays])
    except ValueError as error:
        if "assume_constant" not in str(error):
            raise
        assert_agrees(function, arrays, [0.99999 * x for x in arrays], assume_constant=True)


@given(expressions(max_steps=5), st.integers(0, 99))
def test_random_expressions(expression, seed):
    random = np.random.default_rng(seed)
    arrays = [random.uniform(-2, 2, shape) for shape in (2, ())]
    try:
        assert_agrees_where_it_claims(expression, arrays)
    except TooLarge:
        reject()


# The ops that symbols cannot run.
REFUSED = {
    *"rint round around Tensor.round copysign fmod logaddexp2 unwrap solve_triangular".split(),  # noqa: SIM905
    *[f"linalg.{x}" for x in ("inv", "det", "slogdet", "solve", "pinv", "lstsq", "cholesky", "qr")],
    *[f"linalg.{x}" for x in ("eigh", "eigvalsh", "svd", "svdvals")],
    *[x for x in OPS if x.startswith("fft.") and "shift" not in x],
    "sparse @",
    "corrcoef",  # Too large at any size in the table.
}


@pytest.mark.parametrize("name", OPS)
@settings(max_examples=1, derandomize=True)
@given(data=st.data())
def test_every_op_agrees_or_is_refused(name, data):
    call = data.draw(OPS[name])

    def joined(*inputs):
        return np.concatenate([np.ravel(x) for x in call(*inputs)])[:3]

    refusal = pytest.raises((TypeError, TooLarge), match=r"no formula for|too large")
    try:
        with refusal if name in REFUSED else contextlib.nullcontext():
            assert_agrees_where_it_claims(joined, call.arrays)
    except TooLarge:
        reject()  # Hypothesis draws another call, and fails if it finds none that fits.


LAYERS = {
    **{x.__name__: x for x in (F.relu, F.leaky_relu, F.elu, F.silu, F.gelu, F.softplus, F.step)},
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "softmax": lambda x: F.softmax(x, 0),
    "log_softmax": lambda x: F.log_softmax(x, 1),
    "layer_norm": lambda x: F.layer_norm(x, (2,)),
    "conv2d": lambda x: F.conv2d(x[None, None], x[None, None, :1]),
    "avg_pool2d": lambda x: F.avg_pool2d(x[None, None], 2),
    "max_pool2d": lambda x: F.max_pool2d(x[None, None], 2),
    "cross_entropy": lambda x: F.cross_entropy(x, [1, 0]),
    "soft_targets": lambda x: F.cross_entropy(x[0], F.softmax(x[1], 0)),
    "bce": lambda x: F.binary_cross_entropy(*F.sigmoid(x)),
    "bce_with_logits": lambda x: F.binary_cross_entropy_with_logits(x[0], F.sigmoid(x[1])),
    "huber": lambda x: F.huber_loss(*x),
    "recompute": lambda x: tg.recompute(np.sin)(x) * x,
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers_and_losses(name):
    assert_agrees_where_it_claims(LAYERS[name], [np.array([[0.3, -1.2], [0.8, 1.7]])])


TEXTBOOK = [
    (lambda w, x: (np.tanh(w * x) - 1) ** 2, "2*x*(1 - tanh(w*x)**2)*(tanh(w*x) - 1)"),
    (lambda w, x: F.sigmoid(w), "(1 - 1/(1 + exp(-w)))/(1 + exp(-w))"),
    (lambda w, x: 0.5 * (w - x) ** 2, "w - x"),
    (lambda w, x: 2.0 * w * (w + x), "2*w + 2*(w + x)"),
    (lambda w, x: 0.1 * w**2, "0.2*w"),
    (lambda w, x: w**0.5, "1/(2*sqrt(w))"),
    (lambda w, x: 3**w, "3**w*log(3)"),
    (lambda w, x: abs(w), "sign(w)"),
    (lambda w, x: F.relu(w * x), "Piecewise((x, w*x > 0), (0, True))"),
    (lambda w, x: F.leaky_relu(w), "Piecewise((1, w > 0), (0.01, True))"),
    (lambda w, x: np.maximum(w, x), "Piecewise((0, w < x), (1/2, Eq(w, x)), (1, True))"),
    (lambda w, x: F.binary_cross_entropy(w, x), "(1 - x)/(1 - w) - x/w"),
    (lambda w, x: F.cross_entropy(np.stack([w, x]), 0), "-1 + exp(w)/(exp(w) + exp(x))"),
    (lambda w, x: np.logaddexp.reduce(np.stack([w, x])), "exp(w)/(exp(w) + exp(x))"),
    (lambda w, x: tg.scan(lambda h, _: (w * h, None), x, length=3)[0], "3*w**2*x"),
    (lambda w, x: tg.gradients(np.sin(w * x), w, create_graph=True), "-x**2*sin(w*x)"),
]


@pytest.mark.parametrize(("function", "expected"), TEXTBOOK)
def test_textbook_derivatives(function, expected):
    w = leaf("w")
    assert str(formula(function(w, leaf("x", 0.6)), w)) == expected


@pytest.mark.parametrize("kind", [Tensor, torch.Tensor])
def test_a_neuron_before_and_after_backward(kind):
    w, x = kind(np.float32(2)).requires_grad_(), kind(np.float32(0.5))
    w.name, x.name = "w", "x"
    loss = (z := w * x).tanh() * 0.1
    before = formula(loss, w)
    assert w.grad is None
    loss.backward()
    assert formula(loss, w) == before
    assert sympy.latex(formula(loss)) == r"0.1 \tanh{\left(w x \right)}"
    assert str(formula(loss, z)) == "0.1*(1 - tanh(w*x)**2)"
    point = dict(zip(symbols("w") + symbols("x"), (2, 0.5), strict=True))
    assert float(before.subs(point)) == pytest.approx(float(w.grad))


def test_shapes():
    matrix, x = leaf("W", np.ones((2, 3))), leaf("x", np.ones(3))
    assert formula(matrix @ x, x) == sympy.Matrix(2, 3, symbols("W", (2, 3)))
    assert formula(matrix @ x, matrix).shape == (2, 2, 3)
    assert formula(x.mean(), x) == sympy.ones(3, 1) / 3
    assert formula(x.sum(), matrix) == sympy.zeros(2, 3)
    assert formula(x.sum(), leaf("later") * 2) == 0
    assert formula(x[:0], matrix).shape == (0, 2, 3)


def test_names():
    model = nn.Sequential(nn.Linear(1, 1))
    out = model(Tensor([2.0]))[0]
    assert str(formula(out, model=model)) == "bias^{(0)}_{0} + 2*weight^{(0)}_{0,0}"
    assert str(formula(leaf(None) - leaf(r"\theta^{(1)}"))) == r"-\theta^{(1)} + \theta^{(2)}"
    assert sympy.latex(formula(leaf("w_1", [1.0])[0])) == "{w_{1}}_{0}"
    assert sympy.latex(formula(leaf("beta", [1.0])[0])) == r"\beta_{0}"
    for name in ("1/0", "pi", "a, b", "lambda"):
        assert [formula(leaf(name))] == symbols(name)


@pytest.mark.parametrize(
    "build",
    [
        lambda: leaf("w") + leaf("w"),
        lambda: leaf("w") + Tensor(0.3, name="w"),
        lambda: leaf("x") * Tensor(1.0, name="w") + Tensor(2.0, name="w"),
        lambda: leaf("w", [1.0]) + leaf("w_{0}"),
    ],
)
def test_one_name_for_two_things(build):
    with pytest.raises(ValueError, match="two different"):
        formula(build())


def test_a_custom_op_runs_its_own_code_even_if_that_is_wrong():
    wrong = tg.primitive(lambda x: x**3, lambda grad, out, x: grad * 2 * x, name="sigmoid")
    out = wrong(x := leaf("x"))
    assert (str(formula(out)), str(formula(out, x))) == ("x**3", "2*x")
    pair = tg.primitive(lambda x: (x, x * x), lambda grad, out, x: grad[0] + 2 * x * grad[1])
    assert str(formula(pair(x)[1], x)) == "2*x"


def test_what_may_have_come_from_a_symbol_is_refused():
    x, v, y = leaf("x"), leaf("v", [2.0, 1.0]), Tensor(1.0, name="y")
    for out, cause, assumed in [
        (np.where(x > 0, x, 0), "mask", "x"),
        (tg.gradients(F.relu(x) * x, x, create_graph=True), "mask", "x + Max(0, x)"),
        (np.sort(v)[0], "index array", "v_{1}"),
        (y * x + (1 - y) * x, "a named Tensor", "x"),
        (x * (3 * y) ** 2, "a named Tensor", "9*x"),
        (tg.scan(lambda h, u: (h * u, None), x, y[None] + 1)[0], "a named Tensor", "2*x"),
        (tg.gradients(F.leaky_relu(x * x), x, create_graph=True), "mask", "2*x"),
        (tg.gradients(F.relu(x * x), x, create_graph=True), "mask", "2*x"),
        (x * (x > 0).astype(float), "mask", "x"),
        (tg.gradients((v * x).max() ** 2, x, create_graph=True), "mask", None),
    ]:
        with pytest.raises(ValueError, match=cause):
            formula(out)
        assert assumed in (None, str(formula(out, assume_constant=True)))
    assert (1 - y).name is None and str(formula(y * x + np.array(2.0))) == "x*y + 2"
    (mask := x > 0).name = "m"
    assert str(formula(np.where(mask, x, 0))) == "Piecewise((x, Ne(m, 0)), (0, True))"


def test_a_leaf_that_was_updated_between_uses_is_refused():
    w = leaf("w", 2.0)
    square = w * w
    with tg.no_grad():
        w += 1
    with pytest.raises(ValueError, match="w was updated"):
        formula(square * w)


def test_errors_name_the_op():
    x = leaf("x", [1.0, 2.0])
    branching = tg.primitive(lambda x: x if x[0] > 0 else -x, lambda g, out, x: g, name="flip")
    opaque = tg.primitive(np.sin, lambda g, out, x: g * np.cos(np.asarray(x)), name="wave")
    for out, subject in [
        (branching(x), "flip"),
        (opaque(x), "the derivative of wave"),
        (abs(x * 1j), "multiply: symbols are real"),
        (tg.vmap(np.sin)(x), "vmap"),
        (tg.fixed_point(lambda h, x: h / 2 + x, np.zeros(2), x), "fixed_point"),
    ]:
        with pytest.raises(TypeError, match=f"no formula for {subject}"):
            formula(out, x)


def test_wrong_arguments():
    x = leaf("x", [1.0, 2.0])
    with pytest.raises(TypeError, match="takes a Tensor"):
        formula(x, "x")
    with pytest.raises(ValueError, match="the output is not in a graph"):
        formula(x.detach())
    with pytest.raises(ValueError, match="wrt is not in a graph"):
        formula(x, x.detach())
    with pytest.raises(ValueError, match="after the output"):
        formula(x.sum(), x[0])


@pytest.mark.parametrize(
    ("step", "steps", "size", "limit"),
    [
        (lambda x: x * x + np.sin(x), 40, 1, "5,000 symbols"),
        (np.sin, 100, 1, "60 levels"),
        (np.sin, 1, 65, "64 elements"),
        (np.sin, 40, 64, "2,000 intermediate"),
    ],
)
def test_too_large(step, steps, size, limit):
    x = leaf("x", np.zeros(size))
    for _ in range(steps):
        x = step(x)
    with pytest.raises(ValueError, match=f"{limit}.* Use smaller arrays"):
        formula(x)


def test_viz_does_not_import_sympy():
    code = "import sys, tinygrad_mlp.viz; assert 'sympy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
