"""Drawings, pages and reports of complex graphs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_mlp as tg
from tests.viz.reading import Picture, leaf, lesson, named
from tests.viz.test_lesson import equations, evaluate, step, words
from tinygrad_mlp import nn, optim, viz
from tinygrad_mlp.nn import functional as F


def test_a_card_shows_both_parts_or_statistics_of_magnitudes():
    z, many = leaf(3 - 4j, "z"), leaf(np.full(99, 3 + 4j), "many")
    picture = Picture(viz.draw(abs(z * 2j) + many.real.sum()))
    assert picture.part("z", "value") + picture.part("z", "gradient") == ["3−4i", "1.2−1.6i"]
    assert "t₁ = z · (0+2i)" in picture.headings
    assert "mean |z|" in picture.node("many")
    assert picture.part("many", "value") == ["5", "0", "5", "5"]


def test_a_complex_result_has_no_gradient():
    picture = Picture(viz.draw(leaf(1j, "z") * 2))
    assert picture.part("z", "gradient") is None
    assert "draw a real scalar" in picture.text
    with pytest.raises(TypeError, match="must return a real number"):
        viz.draw_model(nn.Linear(1, 1, dtype=complex), np.ones(1), loss=np.sum)


def test_the_chain_rule_conjugates_and_a_real_operand_gets_the_real_part(tmp_path):
    y = named("y", leaf(1 + 2j, "z") * leaf(3.0, "x"))
    data = lesson(viz.draw(named("L", named("w", np.conj(y)).imag)), tmp_path)
    assert "∂L/∂x + i · ∂L/∂y" in words(step(data, "The backward pass starts at L"))
    assert "∂L/∂y = conj(∂L/∂w) = 0−1i" in equations(step(data, "w = conjugate(y)"))
    assert equations(step(data, "y = z · x"))[-2:] == [
        "∂y/∂x = z = 1+2i",
        "∂L/∂x = real(∂L/∂y · conj(∂y/∂x)) = real((0−1i) · conj(1+2i)) = −2",
    ]


@pytest.mark.parametrize("function", [np.matmul, F.linear])
def test_written_products_are_true(function, tmp_path):
    a, b, g = np.random.default_rng(0).normal(size=(3, 2, 2, 2)) @ [1, 1j]
    a = a.real if function is np.matmul else a  # A layer would cast it in a step of its own.
    operands = leaf(a, "a"), leaf(b, "b")
    loss = named("L", (named("y", function(*operands)) * g.conj()).real.sum())
    found = equations(lesson(viz.draw(loss), tmp_path)["steps"][-1])
    for operand, grad in zip(operands, tg.gradients(loss, operands), strict=True):
        (rule,) = [x for x in found if x.startswith(f"∂L/∂{operand.name} = ")]
        rule = rule.partition(" = ")[2].replace("∂L/∂y", "g")
        assert_allclose(evaluate(rule, a=a, b=b, g=g), np.asarray(grad))


def test_watch_follows_complex_weights(tmp_path):
    model, x = nn.Sequential(nn.Linear(2, 2, dtype=complex), nn.Tanh()), np.eye(2)
    size, optimizer = np.linalg.norm(model[0].weight.numpy()) / 2, optim.Adam(model.parameters())
    with viz.watch(model) as run:
        for points in (x, 1j * x):
            optimizer.zero_grad()
            abs(model(points)).sum().backward()
            optimizer.step()
    assert_allclose(run.table()["weight_rms"][0], size)
    with pytest.warns(Warning, match="decision boundary is left out"):
        run.save(tmp_path / "run.html")


def test_a_replay_goes_through_complex_layers(tmp_path):
    model = nn.Sequential(nn.Linear(2, 2, dtype=complex), nn.Linear(2, 1))
    model[0].register_forward_hook(lambda layer, args, output: abs(output))
    with viz.watch(model) as run:
        model(np.eye(2)).sum().backward()
    assert [column.title for column in run._replay().frame(1).columns] == ["input"]
    assert run.save(tmp_path / "run.html").stat().st_size


def test_pictures_of_real_numbers_refuse():
    model = nn.Linear(2, 1, dtype=complex)
    with pytest.raises(TypeError, match="Use draw_model"):
        viz.draw_network(model)
    with pytest.raises(TypeError, match="expected real numbers"):
        viz.plot_decision_boundary(model, np.eye(2), [0, 1])
    with pytest.raises(TypeError, match="expected real numbers"):
        viz.plot_loss([1j, 2])


def test_a_nan_is_traced_through_complex_numbers():
    z = leaf(0j, "z")
    with pytest.raises(tg.AnomalyError, match="divide made a NaN"), tg.detect_anomaly():
        loss = (z / z).imag
        loss.backward()
    assert "NaN starts here" in Picture(viz.draw(loss)).node("z / z")[-1]
