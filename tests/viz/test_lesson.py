"""What the step-through page says, checked without a browser."""

import re

import numpy as np
import pytest
from pytest import approx

import tinygrad_mlp as tg
from tests.viz.reading import leaf, lesson, named, number
from tinygrad_mlp import Tensor, nn, viz
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.nn.layers import normalization
from tinygrad_mlp.viz.graph import rules

OTHERS = {"sigmoid": F.sigmoid, "relu": F.relu, "step": F.step, "linear": F.linear}
OTHERS["astype"] = lambda x: x.astype(np.float32)
OTHERS["scale_shift"] = normalization._scale_shift
NOTATION = {**vars(np), "i": 1j, "rows": lambda x: x.reshape(-1, x.shape[-1])}


def text(form):
    return "".join(part if isinstance(part, str) else part[0] for part in form)


def equations(step):
    return [" = ".join(map(text, term["forms"])) for term in terms(step) if term["forms"]]


def terms(step):
    return [term for section in step["sections"] for term in section["terms"]]


def step(data, title, phase="backward"):
    (found,) = (s for s in data["steps"] if (s["phase"], s["title"]) == (phase, title))
    return found


def term(step, equation):
    return next(x for x in terms(step) if " = ".join(map(text, x["forms"])) == equation)


def rows(term):
    (matrix,) = term["matrices"]
    return matrix["rows"]


def words(step):
    return " ".join(term["label"] for term in terms(step))


def evaluate(template, **values):
    code = template.format(**{key: key for key in "abcyg"})
    for sign, python in zip(
        ["−", "·", "²", "^", " = ", "ᵀ"], ["-", "*", "**2", "**", " == ", ".mT"], strict=True
    ):
        code = code.replace(sign, python)
    return eval(code, dict(NOTATION), values)


@pytest.mark.parametrize("name", rules.DERIVATIVES)
@pytest.mark.parametrize("point", [(0.7, 1.3, 2.0), (1.3, 0.7, 2.0), (0.7, 0.7, 2.0), (-0.4, 3, 2)])
def test_each_written_derivative_is_the_real_one(name, point):
    templates = rules.DERIVATIVES[name]
    if name in ("sqrt", "log", "power"):
        point = np.abs(point)
    if name in ("real", "imag", "angle"):
        point = np.add(point, 0.6j)
    inputs = [leaf(x) for x in point[: len(templates)]]
    out = (OTHERS.get(name) or getattr(np, name))(*inputs)
    assert out._node.op.name == name
    values = dict(zip("abc", point, strict=True), y=out.item())
    for template, real in zip(templates, tg.gradients(out, inputs), strict=True):
        assert evaluate(template or "0", **values) == approx(real.item())


@pytest.mark.parametrize(("name", "first", "second"), rules.PRODUCTS)
def test_each_written_product_is_the_real_one(name, first, second):
    templates = rules.PRODUCTS[name, first, second]
    inputs = [leaf(tg.randn(*[3] * rank)) for rank in (first, second, 1)[: len(templates)]]
    out = (OTHERS.get(name) or getattr(np, name))(*inputs)
    g = tg.randn_like(out).data
    values = dict(zip("abc", [x.data for x in inputs], strict=False), g=g)
    for template, real in zip(templates, tg.gradients(out, inputs, g), strict=True):
        np.testing.assert_allclose(evaluate(template, **values), real.data)


@pytest.mark.parametrize("loss", [F.mse_loss, F.half_squared_error])
def test_the_written_rule_of_a_squared_error_is_the_real_one(loss, tmp_path):
    a, b = leaf(tg.randn(4, 2), "a"), Tensor(tg.randn(4, 2), name="b")
    out = named("L", loss(a, b))
    data, title = lesson(viz.draw(out), tmp_path), f"L = {loss.__name__}(a, b)"
    rule = equations(step(data, title))[1].removeprefix("∂L/∂a = ").replace("∂L/∂L", "1")
    expected = tg.gradients(out, a).data
    np.testing.assert_allclose(evaluate(rule, a=a.data, b=b.data), expected)
    meaning = equations(step(data, title, "forward"))[0].split(" = ")[2]
    assert evaluate(meaning.replace("Σ ", "sum(") + ")", a=a.data, b=b.data) == approx(out.item())


@pytest.mark.parametrize(
    ("exponent", "rule"), [(2, "2 · t"), (3, "3 · t²"), (1, "1"), (0.5, "0.5 · t^(−0.5)")]
)
def test_the_power_rule_is_worked_out(exponent, rule, tmp_path):
    power = tg.ops.arithmetic.power(leaf(4.0, "t"), exponent)
    last = lesson(viz.draw(named("y", power)), tmp_path)["steps"][-1]
    assert equations(last)[1].split(" = ")[:2] == ["∂y/∂t", rule]
    assert number(equations(last)[1].split(" = ")[-1]) == exponent * 4.0 ** (exponent - 1)


def test_forward_then_backward_with_the_real_numbers(tmp_path):
    x = leaf(-2.0, "x")
    h = named("h", x * x)
    data = lesson(viz.draw(named("L", named("a", h / 8) - h)), tmp_path)
    assert [s["phase"] for s in data["steps"]] == ["start"] + ["forward"] * 3 + ["backward"] * 4
    assert equations(data["steps"][1])[0] == "h = x · x = (−2) · (−2) = 4"
    assert equations(step(data, "a = h / 8")) == [
        "∂L/∂a = 1",
        "∂a/∂h = 1 / 8 = 0.125",
        "∂L/∂h (via a) = ∂L/∂a · ∂a/∂h = 1 · 0.125 = 0.125",
        "∂L/∂h (via L) = −1",
        "∂L/∂h = ∂L/∂h (via L) + ∂L/∂h (via a) = (−1) + 0.125 = −0.875",
    ]
    earlier = term(step(data, "a = h / 8"), "∂L/∂h (via L) = −1")
    assert data["steps"][earlier["step"]] is step(data, "L = a − h")
    assert "This is path 1 of 2 back to x." in words(step(data, "h = x · x"))
    assert equations(step(data, "h = x · x"))[-1].endswith("= 1.75 + 1.75 = 3.5")


def test_a_linear_step_is_a_whole_equation_with_shapes(tmp_path):
    x, w = leaf([[1.0, 2.0]] * 3, "x"), leaf([[3.0, -4.0]] * 18, "W")
    y = named("y", F.linear(x, w, leaf(np.ones(18), "b")))
    data = lesson(viz.draw(named("L", y.sum())), tmp_path)
    forward, backward = (step(data, "y = x @ Wᵀ + b", phase) for phase in ("forward", "backward"))
    assert terms(forward)[0]["forms"] == [
        [["y", "(3, 18)"]],
        [["x", "(3, 2)"], " @ ", ["Wᵀ", "(2, 18)"], " + ", ["b", "(18,)"]],
    ]
    assert equations(forward)[1] == "y[0, 0] = 1 · 3 + 2 · (−4) + 1 = −4"
    assert np.shape(rows(term(backward, "∂L/∂y"))) == (3, 18)
    assert term(backward, "∂L/∂W = (∂L/∂y)ᵀ @ x")["forms"][0] == [["∂L/∂W", "(18, 2)"]]
    assert rows(term(backward, "∂L/∂x = ∂L/∂y @ W")) == [["54", "−72"]] * 3
    assert rows(term(backward, "∂L/∂b = sum(∂L/∂y, axis=0)")) == [["3"] * 18]


def test_tensors_keep_their_true_shape(tmp_path):
    kernel, large = leaf(np.arange(18.0).reshape(2, 1, 3, 3), "k"), leaf(np.ones((50, 30)), "m")
    start = lesson(viz.draw(kernel.sum() + large.sum()), tmp_path)["steps"][0]
    first, second = term(start, "k")["matrices"]
    assert (first["index"], second["index"]) == ("[0, 0]", "[1, 0]")
    assert second["rows"] == [["9", "10", "11"], ["12", "13", "14"], ["15", "16", "17"]]
    assert rows(term(start, "m")) == [["1"] * 5 + ["⋯"]] * 4 + [["⋮"] * 5 + ["⋱"]]
    assert ["mean", "1"] in term(start, "m")["statistics"]


def test_a_broadcast_contribution_says_that_it_is_summed(tmp_path):
    y = named("y", leaf([[1.0, 2.0], [3.0, 4.0]], "x") * leaf([1.0, 1.0], "w"))
    found = step(lesson(viz.draw(named("L", y.sum())), tmp_path), "y = x · w")
    assert rows(term(found, "∂y/∂w = x")) == [["1", "2"], ["3", "4"]]
    summed = term(found, "∂L/∂w = sum(∂L/∂y · ∂y/∂w)")
    assert rows(summed) == [["4", "6"]] and "broadcast" in summed["label"]


def test_a_matrix_rule_comes_with_the_operand_that_it_reads(tmp_path):
    y = named("y", leaf([[1.0, 2.0]], "x") @ leaf([[3.0], [4.0]], "w"))
    data = lesson(viz.draw(named("L", 2 * y)), tmp_path)
    assert rows(term(step(data, "y = x @ w"), "∂L/∂x = ∂L/∂y @ wᵀ")) == [["6", "8"]]
    assert rows(term(step(data, "y = x @ w"), "w")) == [["3"], ["4"]]
    assert "y[0, 0] = 1 · 3 + 2 · 4 = 11" in equations(step(data, "y = x @ w", "forward"))


def test_a_users_op_shows_its_own_jacobian_whatever_it_is_called(tmp_path):
    op = tg.primitive(lambda x: 2 * x[::-1], lambda grad, out, x: 2 * grad[::-1], name="sum")
    y = named("y", op(leaf([1.0, 2.0], "x")))
    found = step(lesson(viz.draw(named("L", (y * [1, 10]).max())), tmp_path), "y = sum(x)")
    assert rows(term(found, "∂y/∂x")) == [["0", "2"], ["2", "0"]]
    assert rows(term(found, "∂L/∂x = ∂L/∂y @ ∂y/∂x")) == [["20", "0"]]


def test_dropped_numbers_are_reported_as_missing(tmp_path):
    loss = named("y", np.tanh(leaf(np.ones(100), "x"))).sum()
    loss.backward()
    assert terms(step(lesson(viz.draw(loss), tmp_path), "y = tanh(x)"))[-1]["missing"]


def titles(drawing, folder):
    return [s["title"] for s in lesson(drawing, folder)["steps"] if s["phase"] == "forward"]


def test_made_up_names_avoid_the_users(tmp_path):
    drawing = viz.draw(np.sin(np.exp(leaf(1.0, "t₁"))))
    assert titles(drawing, tmp_path) == ["t₂ = exp(t₁)", "output = sin(t₂)"]


def test_names_read_as_names(tmp_path):
    square = named("y", np.square(leaf(1.0, "a+b")))
    assert titles(viz.draw(square), tmp_path) == ["y = (a+b)²"]
    assert "∂y/∂(a+b)" in equations(lesson(viz.draw(square), tmp_path)["steps"][-1])[1]
    assert titles(viz.draw(leaf(1.0, "w") - leaf(2.0, "w")), tmp_path) == ["output = w₍₁₎ − w₍₂₎"]
    model = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
    drawing = viz.draw_model(model, np.ones(2), depth=1, loss=np.sum)
    assert titles(drawing, tmp_path)[:2] == ["0.out = Linear(input)", "1.out = Tanh(0.out)"]
    assert "input @ 0.weightᵀ + 0.bias" in equations(lesson(drawing, tmp_path)["steps"][1])[0]


def test_numbers_that_cancel_get_the_digits_that_they_need(tmp_path):
    difference = named("d", leaf(12345.678, "a") - leaf(12345.0, "b"))
    first = lesson(viz.draw(difference), tmp_path)["steps"][1]
    assert equations(first)[0] == "d = a − b = 12345.678 − 12345 = 0.678"
    last = lesson(viz.draw(named("y", np.tanh(leaf(6.0, "x")))), tmp_path)["steps"][-1]
    *_, worked, result = equations(last)[1].split(" = ")
    assert evaluate(worked) == approx(number(result), rel=3e-3)


def test_zero_times_infinity_is_explained(tmp_path):
    y = named("y", np.sqrt(leaf(0.0, "x")))
    data = lesson(viz.draw(np.where(False, y, 1.0)), tmp_path)
    assert equations(step(data, "y = sqrt(x)"))[-1].endswith("= 0 · ∞ = 0")
    assert "counts as 0" in words(step(data, "y = sqrt(x)")) and data["origin"] is None


def test_parameters_are_listed_wherever_they_are_folded(tmp_path):
    model = nn.MLP([2, 3, 3, 3, 1])
    for options in ({}, {"depth": 1}, {"depth": 0}, {"max_nodes": 4}):
        data = lesson(viz.draw_model(model, np.ones(2), loss=np.sum, **options), tmp_path)
        assert {x["name"] for x in data["parameters"]} == dict(model.named_parameters()).keys()
        assert all(
            x["node"] in data["nodes"] and "|grad|" in x["facts"] for x in data["parameters"]
        )


def test_the_page_refers_to_nothing_outside_itself(tmp_path):
    page = viz.draw(leaf(1.0) * 2).save(tmp_path / "page.html").read_text("utf-8")
    assert re.findall(r'(?:src|href)="([^"]*)"|url\(|@import', page) == ["data:,"]


def test_a_convolution_names_its_image_and_an_index_its_slice(tmp_path):
    image = Tensor(np.ones((1, 1, 3, 3)), name="img")
    drawing = viz.draw(named("y", F.conv2d(image, leaf(np.ones((1, 1, 2, 2)), "k")))[:, 0])
    assert titles(drawing, tmp_path) == ["y = conv2d(img, k)", "output = y[:, 0]"]
    assert "over each window" in str(lesson(drawing, tmp_path)["steps"][1])


def test_an_exponent_stays_with_its_tensor(tmp_path):
    data = lesson(viz.draw(named("y", leaf([1.0, 2.0], "x") ** 3).sum()), tmp_path)
    assert terms(data["steps"][1])[0]["forms"][1] == [["x³", "(2,)"]]
