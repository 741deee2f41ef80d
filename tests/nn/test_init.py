import numpy as np
import pytest

from tinygrad_mlp import nn


@pytest.mark.parametrize(
    ("name", "options", "mean", "variance"),
    [
        ("normal_", {"mean": 3, "std": 2}, 3, 4),
        ("uniform_", {"a": -1, "b": 5}, 2, 3),
        ("xavier_normal_", {"gain": 2}, 0, 8 / 1000),
        ("xavier_uniform_", {}, 0, 2 / 1000),
        ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}, 0, 25 / 9 / 800),
        ("kaiming_uniform_", {"a": 2}, 0, 0.4 / 200),
        ("ones_", {}, 1, 0),
    ],
)
def test_an_initialiser_fills_that_very_parameter(name, options, mean, variance):
    weight = nn.Parameter(np.zeros((200, 50, 2, 2), np.float32))
    assert getattr(nn.init, name)(weight, **options) is weight
    assert weight.requires_grad and weight.dtype == np.float32
    assert weight.data.mean() == pytest.approx(mean, abs=0.03 * variance**0.5)
    assert weight.data.var() == pytest.approx(variance, rel=0.04)


def test_a_slice_or_the_bare_data_can_be_filled():
    bias = nn.Parameter(np.zeros(3))
    nn.init.constant_(bias.data, 2)
    nn.init.ones_(bias[1:])
    assert bias.tolist() == [2, 1, 1]


def test_a_graph_keeps_the_values_that_it_was_built_from():
    weight = nn.Parameter(3.0)
    square = weight * weight
    nn.init.zeros_(weight)
    square.backward()
    assert weight.grad == 6


def test_nonsense_is_refused():
    with pytest.raises(ValueError, match="For a bias"):
        nn.init.xavier_normal_(np.zeros(3))
    with pytest.raises(ValueError, match="mode"):
        nn.init.kaiming_normal_(np.zeros((1, 1)), mode="in")
    with pytest.raises(TypeError, match="float dtype"):
        nn.init.normal_(np.zeros(3, int))
