"""What `gradcheck` accepts, what it reports, and what it leaves alone."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_mlp as tg
from tests.testing.hard_cases import BASE, op
from tinygrad_mlp import Tensor, nn, testing
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.testing import GradientError, gradcheck, tensors

sine = op(np.sin, np.cos, 1.0001)
product = tg.primitive(
    np.multiply, lambda g, out, a, b: g * b, lambda g, out, a, b: g * b, name="product"
)


def caught(f, *inputs, match=None, **options):
    with pytest.raises(GradientError, match=match) as info:
        gradcheck(f, *inputs, **options)
    return info.value


def test_the_error_gives_input_element_numbers_and_op():
    error = caught(lambda a, b: np.tanh(product(a, b * 2)), [[1.0, 0.3]], [[0.5, 0.4]])
    assert isinstance(error, AssertionError)
    assert (error.input, error.element, error.op, error.order) == ("input 1", (0, 1), "product", 1)
    assert error.analytic / error.numerical == pytest.approx(0.8 / 0.3)
    for part in ["input 1, element [0, 1] = 0.4", "input 1 of product", f"{error.analytic:.8g}"]:
        assert part in str(error)


@pytest.mark.parametrize(
    "x",
    [
        1.5,
        2,
        [1, 2],
        np.arange(3),
        np.float16([1, 2]),
        np.array([True]),
        Tensor(BASE),
        BASE[::-1],
        np.broadcast_to(BASE, (2, 3)),
        pd.Series([1.0, 2]),
        pd.DataFrame({"a": [1], "b": [0.5]}),
    ],
)
def test_data_as_users_hold_it(x):
    gradcheck(np.sin, x, order=2)
    assert caught(sine, x).op == "custom"


def test_integers_are_differentiated_unless_they_are_labels_or_settings():
    assert caught(product, [0.5, 0.25], [1, 2]).input == "input 1"
    gradcheck(F.cross_entropy, tg.randn(3, 4), np.array([0, 3, 1]))
    gradcheck(lambda x, index, axis: x[index].sum(axis), tg.randn(3, 2), [0, 0, 2], 1)


def test_several_outputs_and_nested_inputs():
    def f(tree, empty):
        return {"index": tree["a"].argmax(), "pair": (tree["a"] * tree["b"], empty.sum(), None)}

    gradcheck(f, {"a": BASE, "b": 2.0}, np.zeros((0, 2)), order=2)
    assert caught(lambda x: (x * x, [sine(x)]), BASE).op == "custom"


@pytest.mark.parametrize(
    ("f", "x", "reason"),
    [
        (np.log, [-1.0, -2], "all NaN"),
        (lambda x: Tensor([1.0]), BASE, "does not depend"),
        (lambda x: x.argmax(), BASE, "no floats"),
        (np.sum, np.zeros(0), "no finite number"),
        (np.sin, [1e30], "no measurable slope"),
        (lambda x: x * np.random.default_rng().random(), BASE, "different results"),
    ],
)
def test_nothing_checked_is_no_pass(f, x, reason):
    caught(f, x, match=f"nothing could be checked.*{reason}")


@pytest.mark.parametrize("f", [lambda x: x * x.detach(), lambda x: np.sin(x.data)])
def test_a_cut_in_the_graph(f):
    assert caught(f, BASE, match="missing from the graph").op is None


def test_a_cut_beside_a_jump_or_a_kink():
    caught(lambda x: np.sqrt(x.relu()).sum() + x.detach().sum(), [-1.0, 0], match="missing")
    caught(lambda x: np.sign(x) + x.detach(), [0.0], match="missing")


@pytest.mark.parametrize(("position", "name"), [(0, "grad"), (1, "out"), (2, "input 0")])
def test_a_rule_that_changes_its_arguments(position, name):
    def rule(*args):
        result = args[0] * args[1]
        args[position][...] = 0
        return result

    exp, x = tg.primitive(np.exp, rule), BASE.copy()
    assert caught(lambda x: exp(x).sum(), x, match=rf"its argument \({name}\)").op == "exp"
    np.testing.assert_array_equal(x, BASE)


def test_a_forward_function_that_changes_its_input():
    exp = tg.primitive(lambda x: np.exp(x, out=x), lambda grad, out, x: grad * out)
    caught(exp, BASE, match="forward function")


class Wave(nn.Module):
    def __init__(self):
        self.pitch = nn.Parameter(BASE)

    def forward(self, x):
        return x * sine(self.pitch)


def test_parameters_are_checked_and_named():
    model = nn.Sequential(nn.Linear(2, 3), Wave())
    x = np.ones((1, 2))
    assert caught(model, x).input == "parameter 1.pitch"
    assert caught(lambda: model(x).sum()).input == "parameter model.1.pitch"
    gradcheck(model, x, params=model[0].parameters())
    gradcheck(model, x, params=model[0].bias)
    model[1].requires_grad_(False)
    gradcheck(model, x)


@pytest.mark.parametrize("fails", [False, True])
def test_model_grads_and_random_state_are_left_as_they_were(fails):
    layers = [nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Dropout(0.3), Wave() if fails else nn.Tanh()]
    model, x = nn.Sequential(*layers).astype(np.float32), tg.randn(5, 2)
    model(x).sum().backward()
    state, grads = model.state_dict(), [p.grad.copy() for p in model.parameters()]
    pending = model[0](x).sum()
    tg.manual_seed(7)
    expected = tg.rand(3).numpy()
    tg.manual_seed(7)
    with tg.no_grad():
        caught(model, x) if fails else gradcheck(model, x, order=2)
    np.testing.assert_array_equal(tg.rand(3).numpy(), expected)
    for key, value in model.state_dict().items():
        np.testing.assert_array_equal(value, state[key], strict=True)
    for parameter, grad in zip(model.parameters(), grads, strict=True):
        np.testing.assert_array_equal(parameter.grad, grad, strict=True)
    pending.backward()
    np.testing.assert_allclose(model[0].bias.grad, grads[1] + 5)


def test_a_model_of_100_000_parameters_takes_few_calls():
    model, calls = nn.MLP([250, 300, 100, 10]), []
    assert sum(p.size for p in model.parameters()) > 100_000
    gradcheck(lambda x: calls.append(1) or model(x), tg.randn(8, 250))
    assert len(calls) < 1000


@pytest.mark.slow
def test_a_search_shrinks_and_is_reproducible():
    wrong_above_3 = op(np.sin, lambda x: np.cos(x) * np.where(x > 3, 1.001, 1))
    first, second = (caught(wrong_above_3, tensors(max_dims=1), examples=100) for _ in range(2))
    assert first.inputs[0].size == 1 and 3 < first.inputs[0].item() <= 4
    assert str(first) == str(second)


def test_a_search_skips_points_with_nothing_to_check_but_needs_one():
    gradcheck(np.log, tensors())
    caught(np.log, tensors((), min_value=-1, max_value=-1), match="all NaN", examples=3)


def test_drawn_groups_are_spread_and_drawn_axes_are_not():
    gradcheck(np.matmul, testing.matmul_operands())
    gradcheck(np.sum, tensors((2, 3)), testing.axes(2))
    gradcheck(lambda x, index: x[index], tensors((2, 3)), testing.indices((2, 3)))


@given(tensors(max_dims=1))
def test_inside_given(x):
    gradcheck(np.sqrt, x)


@settings(max_examples=2, suppress_health_check=[])
@given(st.floats(2, 3))
def test_a_search_inside_given(k):
    assert gradcheck(lambda x, k: np.sin(k * x), tensors(), k=k).points == 20
    assert caught(testing.from_gradient(np.sin, lambda x: None), tensors(())).inputs == (0,)


def test_keywords_go_to_the_function_and_are_not_differentiated():
    report = gradcheck(product_of, BASE, other=BASE + 1, f=st.sampled_from([np.sin, np.exp]))
    assert report.verdicts == {"input 0": "right", "other": "skipped"}
    assert gradcheck(np.sum, tensors((2, 3)), axis=testing.axes(2), keepdims=True)
    with pytest.raises(TypeError, match="atol"):
        gradcheck(lambda x: x * x, BASE, atol=1e-3)


def product_of(x, *, other, f):
    return f(product(x, other))


@pytest.mark.parametrize("name", ["input 0", "input 1", "mask"])
def test_a_function_that_writes_to_its_arguments(name):
    def f(x, rows, mask):
        if name == "input 0":
            with tg.no_grad():
                x += 1
        else:
            (mask if name == "mask" else rows)[0] = 0
        return x[rows] * mask

    caught(f, BASE, np.array([2, 1, 0]), mask=np.ones(3), match=rf"its argument \({name}\)")


def test_a_wrong_rule_inside_vmap():
    caught(tg.vmap(sine), BASE, match="inside tg.vmap")


def test_bad_arguments():
    with pytest.raises(ValueError, match="order"):
        gradcheck(np.sin, BASE, order=0)
    with pytest.raises(TypeError, match="function or a Module"):
        gradcheck(BASE, np.sin)
    with pytest.raises(TypeError, match="params"):
        gradcheck(np.sin, BASE, params=[BASE])
    with pytest.raises(ValueError, match="shapes"):
        gradcheck(np.matmul, BASE, np.ones(2))


def test_only_strategies_need_hypothesis():
    code = (
        "import sys; sys.modules['hypothesis'] = None\n"
        "from tinygrad_mlp import testing\n"
        "testing.gradcheck(abs, [1.0]); print('checked'); testing.tensors()"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "checked\n" and 'pip install ".[testing]"' in result.stderr


class Trainer:
    def __init__(self, activation):
        self.parts = {"layer": nn.Linear(2, 2, dtype=np.float32), "norm": nn.BatchNorm1d(2)}
        self.gain, self.activation = nn.Parameter([1.5], dtype=np.float32), activation
        self.frozen = nn.Linear(2, 2).requires_grad_(False)
        self.earlier = self.gain * 2

    def loss(self, x):
        scratch = Tensor(1.0, requires_grad=True)
        hidden = F.linear(x, self.activation(self.parts["layer"].weight)) * self.gain
        return self.frozen(self.parts["norm"](hidden) + hidden) * scratch * self.earlier


def test_parameters_come_from_the_graph():
    x, trainer = tg.randn(3, 2), Trainer(np.sin)
    assert caught(Trainer(sine).loss, x).input == "parameter parts['layer'].weight"
    report = gradcheck(trainer.loss, x)
    assert {"parameter gain", "parameter parts['norm'].bias"} < report.checked.keys()
    assert len(report.checked) == 5 and report.skipped["parameter frozen.weight"] == "it is frozen"
    assert trainer.parts["norm"].num_batches_tracked == 0 and trainer.gain.dtype == np.float32


def test_a_parameter_that_no_name_leads_to():
    def hidden():
        weight = nn.Parameter(BASE)
        while True:
            yield weight

    weights = hidden()
    next(weights)
    assert caught(lambda: sine(next(weights))).input == f"parameter of shape {BASE.shape}"


@pytest.mark.parametrize("other", [lambda x: np.sin(x) + 1e-4, lambda x: np.sin(x)[:1]])
def test_a_function_that_is_another_on_arrays(other):
    def f(x):
        return other(x) if isinstance(x, np.ndarray) else np.sin(x)

    caught(f, BASE, match="not the same on Tensors as on arrays")


def test_the_report_is_true_and_says_what_was_covered():
    report = gradcheck(lambda x, rows: F.relu(x)[rows], [-1.0, 0, 2], np.array([0, 1, 2]), order=2)
    assert report and repr(report).splitlines() == [
        "lambda: the derivatives up to order 2 are right at 1 point, to 0.0001 or better.",
        "  input 0: 2 confirmed, 1 valid at a kink; from -1 to 2",
        "  input 1: skipped, since it holds labels, indices or a mask",
        "Checked in float64.",
    ]
    searched = gradcheck(np.log, tensors(()), examples=20)
    assert searched.points == 20 and searched.discarded > 0


@pytest.mark.parametrize(
    ("f", "inputs"),
    [
        (lambda x: x * 2, (BASE,)),
        (lambda x, y: x * y, (BASE, BASE)),
        (np.multiply, (BASE, 2.0)),
        (np.multiply, (tensors(2), tensors(2))),
    ],
)
def test_the_inputs_may_come_in_one_tuple(f, inputs):
    assert [*gradcheck(f, inputs).checked] == [f"input {at}" for at in range(len(inputs))]


def test_a_function_of_one_tuple_still_gets_it():
    assert caught(lambda pair: product(*pair), (BASE, BASE + 1)).input == "input 0, item 1"


def test_inputs_in_dicts_are_reported_by_key():
    def f(tree):
        return tree["a"] + sine(tree["layers"][0]["w"])

    for w in (BASE, tensors(3)):
        error = caught(f, {"a": 1.0, "layers": [{"w": w}]})
        assert error.input == "input 0, key 'layers', item 0, key 'w'"


def test_rtol_does_not_hide_one_wrong_element_of_a_large_input():
    slopes = np.ones(5000)
    slopes[1234] = 1.2
    f = tg.primitive(lambda x: x * 1, lambda grad, out, x: grad * slopes)
    assert caught(f, np.ones(5000), rtol=1e-3).element == (1234,)
    with pytest.raises(ValueError, match="rtol"):
        gradcheck(f, np.ones(5000), rtol=1)
