"""What the step-through page says, checked without a browser."""

import re

import numpy as np
import pytest
from pytest import approx

import tinygrad_mlp as tg
from tests.viz.reading import leaf, lesson, named, number
from tinygrad_mlp import Tensor, viz
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.viz.page import rules

OTHERS = {"sigmoid": F.sigmoid, "relu": F.relu, "step": F.step, "linear": F.linear}
OTHERS["astype"] = lambda x: x.astype(np.float32)


def step(data, title):
    """The terms of the backward step with this title, by section and label."""
    (found,) = (s for s in data["steps"] if (s["phase"], s["title"]) == ("backward", title))
    return [(s["heading"], {t["label"]: t for t in s["terms"]}) for s in found["sections"]]


def evaluate(template, **values):
    code = template.format(**{key: key for key in "abcyg"})
    for sign, python in zip(
        ["−", "·", "²", "^", " = ", "ᵀ"], ["-", "*", "**2", "**", " == ", ".T"], strict=True
    ):
        code = code.replace(sign, python)
    return eval(code, dict(vars(np)), values)


@pytest.mark.parametrize("name", rules.DERIVATIVES)
@pytest.mark.parametrize("point", [(0.7, 1.3, 2.0), (1.3, 0.7, 2.0), (0.7, 0.7, 2.0), (-0.4, 3, 2)])
def test_each_written_derivative_is_the_real_one(name, point):
    templates = rules.DERIVATIVES[name]
    if name in ("sqrt", "log", "power"):
        point = np.abs(point)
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
    sections = step(lesson(viz.draw(out), tmp_path), f"L = {loss.__name__}(a, b)")
    rule = sections[1][1]["local rule"]["forms"][0].replace("∂L/∂L", "1")
    np.testing.assert_allclose(evaluate(rule, a=a.data, b=b.data), tg.gradients(out, a).data)


def test_forward_then_backward_with_the_real_numbers(tmp_path):
    x = leaf(-2.0, "x")
    h = named("h", x * x)
    data = lesson(viz.draw(named("L", named("a", h / 8) - h)), tmp_path)
    assert [s["phase"] for s in data["steps"]] == ["start"] + ["forward"] * 3 + ["backward"] * 4
    assert data["steps"][1]["sections"][1]["terms"][0]["forms"] == ["h", "(−2) · (−2)", "4"]

    (_, upstream), (heading, terms) = step(data, "a = h / 8")
    assert upstream[""]["forms"] == ["∂L/∂a", "1"] and heading == "To h"
    assert terms["local rule"]["forms"] == ["∂a/∂h", "1 / 8", "0.125"]
    assert terms["contribution"]["forms"] == ["∂L/∂a · ∂a/∂h", "1 · 0.125", "0.125"]
    assert terms["2 paths meet: add them"]["forms"] == ["∂L/∂h", "(−1) + 0.125", "−0.875"]

    _, (_, first), (_, second) = step(data, "h = x · x")
    assert "This is path 1 of 2 back to x." in first
    assert second["2 paths meet: add them"]["forms"] == ["∂L/∂x", "1.75 + 1.75", "3.5"]


def test_a_broadcast_contribution_says_that_it_is_summed(tmp_path):
    y = named("y", leaf([[1.0, 2.0], [3.0, 4.0]], "x") * leaf([1.0, 1.0], "w"))
    terms = step(lesson(viz.draw(y.sum()), tmp_path), "y = x · w")[2][1]
    assert terms["local rule"]["rows"] == [["1", "2"], ["3", "4"]]
    assert terms["contribution, summed over the broadcast axes"]["rows"] == [["4", "6"]]


def test_a_matrix_rule_comes_with_the_operand_that_it_reads(tmp_path):
    y = named("y", leaf([[1.0, 2.0]], "x") @ leaf([[3.0], [4.0]], "w"))
    terms = step(lesson(viz.draw(named("L", 2 * y)), tmp_path), "y = x @ w")[1][1]
    assert terms["local rule"]["forms"] == ["(∂L/∂y) @ wᵀ"]
    assert (terms[""]["rows"], terms["contribution"]["rows"]) == ([["3"], ["4"]], [["6", "8"]])


def test_a_users_op_shows_its_own_jacobian_whatever_it_is_called(tmp_path):
    op = tg.primitive(lambda x: 2 * x[::-1], lambda grad, out, x: 2 * grad[::-1], name="sum")
    y = named("y", op(leaf([1.0, 2.0], "x")))
    terms = step(lesson(viz.draw((y * [1, 10]).max()), tmp_path), "y = sum(x)")[1][1]
    assert "Jacobian ∂y/∂x" in terms["local rule"]["forms"][0]
    assert terms["Jacobian: a row for each element of y"]["rows"] == [["0", "2"], ["2", "0"]]
    assert [number(x) for x in terms["contribution"]["rows"][0]] == [20, 0]


def test_dropped_numbers_are_reported_as_missing(tmp_path):
    loss = named("y", np.tanh(leaf(np.ones(100), "x"))).sum()
    loss.backward()
    assert step(lesson(viz.draw(loss), tmp_path), "y = tanh(x)")[1][1]["contribution"]["missing"]


def test_made_up_names_avoid_the_users_and_stay_out_of_the_drawing(tmp_path):
    drawing = viz.draw(np.exp(leaf(1.0, "t₁")))
    assert lesson(drawing, tmp_path)["steps"][1]["title"] == "t₂ = exp(t₁)"
    assert "t₂" not in drawing.source


def test_the_page_refers_to_nothing_outside_itself(tmp_path):
    page = viz.draw(leaf(1.0) * 2).save(tmp_path / "page.html").read_text("utf-8")
    assert re.findall(r'(?:src|href)="([^"]*)"|url\(|@import', page) == ["data:,"]
