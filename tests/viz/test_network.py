import numpy as np
import pandas as pd
import pytest

import tinygrad_mlp as tg
from tests.viz.reading import SVG, Picture, number, texts
from tinygrad_mlp import nn, torch, viz
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.viz.palette import NEGATIVE, POSITIVE


def test_every_weight_is_a_line_by_sign_and_size():
    layer = nn.Linear(5, 1)
    layer.weight.data, layer.bias.data = [[2.0, 0.5, -2.0, 0.0, np.nan]], [-0.25]
    lines = {edge.tail: edge for edge in Picture(viz.draw_network(layer)).edges}
    strong, weak, negative, zero, nan = (lines[f"x{digit}"] for digit in "₀₁₂₃₄")
    assert strong.width == negative.width > weak.width
    assert (strong.colour, negative.colour, strong.head) == (POSITIVE, NEGATIVE, "−0.25")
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


class Xor(nn.Module):
    """Its layers are defined in another order than that of their calls."""

    def __init__(self, forward=lambda self, x: self.out(F.relu(self.hidden(x)))):
        self.out, self.hidden, self.run = nn.Linear(2, 1), nn.Linear(2, 2), forward
        self.hidden.weight.data, self.hidden.bias.data = [[2, 1], [1, 3]], [0.5, -1]
        self.out.weight.data, self.out.bias.data = [[2, -4]], [-1]

    def forward(self, x):
        return self.run(self, x)


def numbers(drawing):
    """The value and the gradient of each neuron, weight and bias, by its name in the DOT text."""
    return {
        name: [number(text.split()[-1]) for text in texts(group)]
        for name, group in Picture(drawing).groups.items()
        if name[0] in "nwb"
    }


def dead(drawing):
    groups = Picture(drawing).groups.items()
    return [name for name, group in groups if group.find(f"{SVG}*[@stroke-dasharray]") is not None]


# For x = (1, 0), the hidden sums are 2.5 and 0, and the output is 4. So (4 − 1)² has slope 6.
BY_HAND = {
    "n2_0": [4, 6],
    "b2_0": [-1, 6],
    "w2_0_0": [2, 15],
    "w2_0_1": [-4, 0],
    "n1_0": [2.5, 12],
    "n1_1": [0, -24],
    "b1_0": [0.5, 12],
    "b1_1": [-1, 0],
    "w1_0_0": [2, 12],
    "w1_0_1": [1, 0],
    "w1_1_0": [1, 0],
    "w1_1_1": [3, 0],
    "n0_0": [1, 24],
    "n0_1": [0, 12],
}


@pytest.mark.parametrize("targets", [1, [1], [[1.0]], tg.Tensor(1.0)])
@pytest.mark.parametrize(
    "x", [[1, 0], [[1, 0]], (True, False), tg.Tensor([1.0, 0.0]), pd.Series({"a": 1, "b": False})]
)
def test_an_example_gives_the_numbers_of_a_hand_computation(x, targets):
    if np.ndim(x) == 2 and np.ndim(targets) == 1:
        targets = [targets]  # A batch takes a batch of targets.
    drawing = viz.draw_network(Xor(), x, loss=F.mse_loss, targets=targets)
    assert numbers(drawing) == BY_HAND and dead(drawing) == ["n1_1"]
    assert "loss = 9" in drawing.source and "2 neurons, relu" in drawing.source


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x: self.out(F.relu(self.hidden(x), inplace=True)),
        lambda self, x: self.out(input=F.relu(self.hidden(x)))[:, 0],
        tg.jit(lambda self, x: self.out(F.relu(self.hidden(x)))),
    ],
)
def test_the_way_that_a_chain_is_written_makes_no_difference(forward):
    model = Xor(forward).requires_grad_(False)
    with tg.no_grad():
        assert numbers(viz.draw_network(model, [1, 0], loss=F.mse_loss, targets=1)) == BY_HAND
    assert not any(parameter.requires_grad for parameter in model.parameters())


def test_without_a_loss_only_a_single_output_has_gradients():
    expected = {name: [value, grad / 6] for name, (value, grad) in BY_HAND.items()}
    assert numbers(viz.draw_network(Xor(), [1, 0])) == expected
    assert "∇" not in viz.draw_network(nn.MLP([2, 3, 2]), [1, 0]).source


@pytest.mark.parametrize(
    ("layers", "loss"), [(nn, F.cross_entropy), (torch.nn, torch.nn.CrossEntropyLoss())]
)
def test_a_bare_label_is_enough(layers, loss):
    model = layers.Sequential(layers.Flatten(), layers.Linear(4, 3, bias=False))
    model[1].weight.data = model[1].weight.data * 0
    found = numbers(viz.draw_network(model, np.eye(2), loss=loss, targets=1))
    assert [found[f"n1_{at}"] for at in range(3)] == [[0, 0.333], [0, -0.667], [0, 0.333]]


def test_a_zero_that_passes_a_gradient_is_not_dead():
    assert dead(viz.draw_network(nn.MLP([2, 2, 1], "tanh", bias=False), [0, 0])) == []


def test_a_perceptron_shows_its_class_and_that_no_gradient_passes_its_step():
    model = nn.Perceptron(2)
    model.weight.data, model.bias.data = [2, 1], -3
    found = numbers(viz.draw_network(model, [1, 1]))
    assert (found["n1_0"], found["w1_0_0"], found["b1_0"]) == ([1, 1], [2, 0], [-3, 0])
    assert numbers(viz.draw_network(model, [1, 0]))["n1_0"][0] == 0


def test_an_example_changes_nothing():
    noisy = Xor(lambda self, x: self.out(self.hidden(x + tg.randn(2))))
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2), nn.Dropout(), noisy)
    model(tg.randn(4, 2)).sum().backward()

    def state():
        grads = [np.array(parameter.grad) for parameter in model.parameters()]
        return model.state_dict(), grads, [module.training for module in model.modules()]

    before, x = state(), tg.Tensor([1.0, 2.0], requires_grad=True)
    tg.manual_seed(0)
    expected = tg.rand(3).numpy()
    tg.manual_seed(0)
    viz.draw_network(model, x, loss=F.mse_loss, targets=1)
    np.testing.assert_equal((state(), tg.rand(3).numpy(), x.grad), (before, expected, None))


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x: self.out(x + self.hidden(x)),
        lambda self, x: self.out(self.hidden(x)) + x[:, :1],
        lambda self, x: self.out(self.hidden(x) * self.hidden(x)),
        lambda self, x: self.out(self.hidden(x).detach()),
        lambda self, x: self.out(self.hidden(x) @ np.ones((2, 2))),
        lambda self, x: self.hidden(x).sum(),
        lambda self, x: (self.out(self.hidden(x)), x),
    ],
)
def test_a_run_that_is_no_chain_is_refused(forward):
    with pytest.raises(ValueError, match=r"not a chain.*draw_model"):
        viz.draw_network(Xor(forward), [1, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": np.eye(2)}, "one example"),
        ({"x": [1, 0, 1]}, "shape"),
        ({"x": [1, 0], "targets": 1}, "need a loss"),
        ({"loss": F.mse_loss, "targets": 1}, "needs an example"),
        ({"x": [1, 0], "loss": lambda output: 1.0}, "one element"),
    ],
)
def test_wrong_arguments_are_explained(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        viz.draw_network(Xor(), **options)


def test_a_model_that_reorders_its_neurons_is_refused():
    class Reversed(nn.Module):
        def __init__(self):
            self.first, self.last = nn.Linear(2, 3), nn.Linear(3, 1)

        def forward(self, x):
            return self.last(np.tanh(self.first(x))[:, ::-1])

    with pytest.raises(ValueError, match="changes the order"):
        viz.draw_network(Reversed(), [1.0, 2.0])
