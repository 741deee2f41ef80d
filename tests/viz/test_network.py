import numpy as np
import pytest

from tests.viz.reading import Picture
from tinygrad_mlp import nn, viz


def test_every_weight_is_a_line_by_sign_and_size():
    layer = nn.Linear(5, 1)
    layer.weight.data, layer.bias.data = [[2.0, 0.5, -2.0, 0.0, np.nan]], [-0.25]
    lines = {edge.tail: edge for edge in Picture(viz.draw_network(layer)).edges}
    strong, weak, negative, zero, nan = (lines[f"x{digit}"] for digit in "₀₁₂₃₄")
    assert strong.width == negative.width > weak.width
    assert (strong.colour, negative.colour, strong.head) == ("#0072b2", "#d55e00", "−0.25")
    assert zero.is_broken and nan.is_broken and not weak.is_broken


def test_layers_are_captioned():
    picture = Picture(viz.draw_network(nn.MLP([2, 4, 1], np.sin, "sigmoid", bias=False)))
    assert len(picture.edges) == 2 * 4 + 4
    assert picture.node("hidden") == ["hidden", "4 neurons, sin"]
    assert picture.node("output") == ["output", "1 neuron, Sigmoid"]


def test_wide_layers_are_elided():
    picture = Picture(viz.draw_network(nn.MLP([784, 100, 3]), max_neurons=4))
    assert len(picture.edges) == 4 * 4 + 4 * 3
    assert "780 more" in picture.text and "96 more" in picture.text and "x₇₈₃" in picture.headings


def test_a_perceptron_is_one_neuron():
    assert len(Picture(viz.draw_network(nn.Perceptron(2))).edges) == 2


@pytest.mark.parametrize(
    "make",
    [
        nn.ReLU,
        lambda: nn.Sequential(nn.Linear(2, 3), nn.Linear(4, 1)),
        lambda: nn.Sequential(nn.Embedding(5, 2), nn.Linear(2, 1)),
    ],
)
def test_other_models_are_pointed_to_draw_model(make):
    with pytest.raises(ValueError, match="draw_model"):
        viz.draw_network(make())
