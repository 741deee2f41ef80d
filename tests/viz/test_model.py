import re

import numpy as np
import pytest
from pytest import approx

import tinygrad_mlp as tg
from tests.viz.reading import AWKWARD_NAMES, SVG, Picture, leaf, lesson, number
from tinygrad_mlp import Tensor, nn, viz
from tinygrad_mlp.nn import functional as F

X, Y = np.linspace(-1, 1, 12).reshape(4, 3), np.array([0, 1, 1, 0])


class Residual(nn.Module):
    def __init__(self):
        self.layer = nn.Linear(3, 3)

    def forward(self, x):
        return x + np.tanh(self.layer(x))


def network():
    return nn.Sequential({"block": Residual(), "skip": nn.Identity(), "head": nn.Linear(3, 2)})


def links(picture):
    return sorted(edge[:2] for edge in picture.edges)


def peak(lines, label="|grad|"):
    return number(next(line for line in lines if line.startswith(label)).split()[-1])


def test_ops_sit_in_nested_boxes():
    drawing = viz.draw_model(network(), X)
    picture = Picture(drawing)
    assert picture.boxes == [
        ["Sequential", "20 parameters"],
        ["block: Residual", "12 parameters"],
        ["block.layer: Linear", "12 parameters"],
        ["skip: Identity"],
        ["head: Linear", "8 parameters"],
    ]
    assert "\t\t\tsubgraph cluster_2" in drawing.source
    assert ["linear", "(4, 2)"] in picture.nodes and ["weight", "(2, 3)"] in picture.nodes
    assert ("input", "add") in links(picture) and "grad" not in picture.text


def extent(group):
    """The least and the greatest x and y of a group's outline."""
    outline = next(group.iter(f"{SVG}path")).get("d")
    points = np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", outline), float)
    return points.min(axis=0), points.max(axis=0)


@pytest.mark.parametrize("direction", ["LR", "TB"])
def test_a_skip_connection_forks_inside_its_box_and_stays_there(direction):
    picture = Picture(viz.draw_model(network(), X, direction=direction))
    low, high = extent(picture._groups("cluster")[1])
    branches = [g for g in picture._groups("edge") if picture._title(g).startswith("fork")]
    assert len(branches) == 2
    for least, greatest in map(extent, branches):
        assert (low < least).all() and (greatest < high).all()


def test_the_line_into_a_fork_carries_the_sum_of_its_branches():
    class Cancels(nn.Module):
        def forward(self, x):
            return x * 2 + x * -2

    picture = Picture(viz.draw_model(Cancels(), Tensor(X, requires_grad=True), loss=np.sum))
    (trunk,) = picture._groups("trunk")
    assert "stroke-dasharray" in next(trunk.iter(f"{SVG}path")).attrib  # As a zero gradient is.
    assert not any(edge.is_broken for edge in picture.edges)


def test_layers_do_not_show_how_they_compute():
    model = nn.Sequential(nn.Conv2d(1, 2, 3), nn.AvgPool2d(2), nn.Flatten(), nn.LayerNorm(8))
    drawing = viz.draw_model(model, np.ones((2, 1, 6, 6)), loss=F.cross_entropy, targets=[0, 1])
    options = re.findall(r"(\w+)=(\(.*?\)|\S+)", Picture(drawing).text)
    assert {key for key, _ in options} == {"kernel", "stride", "axis"}
    assert ("axis", "-1") in options


def test_depth_folds_modules():
    picture = Picture(viz.draw_model(network(), X, depth=1))
    assert links(picture) == [
        ("block: Residual", "skip: Identity"),
        ("input", "block: Residual"),
        ("skip: Identity", "head: Linear"),
    ]
    assert picture.node("head: Linear")[1:] == ["8 parameters", "(4, 2)"]
    assert Picture(viz.draw_model(network(), X, depth=0)).headings == ["input", "Sequential"]
    assert "block.layer: Linear" in Picture(viz.draw_model(network(), X, depth=2)).headings
    model = network()
    assert viz.draw_model(model, X, depth=9).source == viz.draw_model(model, X).source


def test_gradient_flow_equals_backward():
    model, x = network(), Tensor(X, requires_grad=True)
    options = {"loss": F.cross_entropy, "targets": Y}
    folded = Picture(viz.draw_model(model, X, depth=1, **options))
    whole = Picture(viz.draw_model(model, x, detail="values", **options))
    assert all(tensor.grad is None for tensor in (x, *model.parameters()))
    F.cross_entropy(model(x), Y).backward()
    assert whole.grad("input") == approx(x.grad.ravel(), abs=1e-3)
    largest = max(np.abs(parameter.grad).max() for parameter in model.block.parameters())
    assert peak(folded.node("block: Residual"), "|param grad|") == approx(largest, rel=0.05)
    assert ("targets", "loss") in links(folded)


def test_a_loss_may_be_a_module_or_refer_to_the_parameters():
    model = nn.Linear(3, 2)
    assert "loss" in viz.draw_model(model, X, loss=nn.CrossEntropyLoss(), targets=Y).source
    drawing = viz.draw_model(model, X, loss=lambda out: out.sum() + 100 * model.bias.sum())
    assert peak(Picture(drawing).node("bias")) == approx(100)


def test_a_folded_layer_shows_that_its_parameters_get_no_gradient():
    model = nn.MLP([3, 3, 1])
    model[0].bias.data[:] = -100
    picture = Picture(viz.draw_model(model, X, loss=np.sum, depth=1))
    assert "zero grad" in picture.node("0: Linear")[-1]


def test_frozen_models_draw_even_under_no_grad():
    model = network().requires_grad_(False)
    with tg.no_grad():
        picture = Picture(viz.draw_model(model, Tensor(X, requires_grad=True), loss=np.sum))
    assert "nothing that has a gradient" in viz.draw_model(model, X, loss=np.sum).source
    assert picture.headings.count("linear") == 2 and picture.text.count("frozen") == 4
    assert peak(picture.node("input")) > 0


def test_integer_inputs_stay_connected():
    model = nn.Sequential(nn.Embedding(5, 3), nn.Flatten(), nn.Linear(6, 2))
    options = {"loss": lambda out, y: F.cross_entropy(out, y, label_smoothing=0.1)}
    picture = Picture(viz.draw_model(model, [[0, 4], [2, 2]], targets=[1, 0], depth=1, **options))
    assert ("input", "0: Embedding") in links(picture)
    assert "targets" in {edge.tail for edge in picture.edges}


def test_a_model_may_read_its_data_or_differentiate_inside():
    class Slope(nn.Module):
        def __init__(self):
            self.layer = nn.Linear(3, 1)

        def forward(self, x, raw):
            u = self.layer(x * np.median(np.asarray(raw)))
            return tg.gradients(np.tanh(u).sum(), x, create_graph=True)

    drawing = viz.draw_model(Slope(), Tensor(X, requires_grad=True), X + 1, loss=np.sum)
    assert peak(Picture(drawing).node("layer.weight")) > 0


def test_a_convolution_shows_its_kernel_and_stride():
    picture = Picture(viz.draw_model(nn.Conv2d(1, 2, (3, 2), stride=2), np.ones((1, 1, 6, 6))))
    assert "kernel=(3, 2)\nstride=(2, 2)" in picture.text


def test_a_module_called_twice_gets_two_boxes_and_shares_its_weights():
    layer = nn.Linear(3, 3)
    model = nn.Sequential(layer, nn.Tanh(), layer)
    picture = Picture(viz.draw_model(model, X))
    assert [box[0] for box in picture.boxes].count("0: Linear") == 2
    assert links(picture).count(("0.weight", "linear")) == 2
    assert Picture(viz.draw_model(model, X, depth=1)).headings.count("0: Linear") == 2


def test_nested_inputs_and_outputs():
    class Step(nn.Module):
        def __init__(self):
            self.cell = nn.LSTMCell(3, 2)

        def forward(self, x, state, scale):
            h, c = self.cell(x, state)
            return {"h": h * scale, "c": c}

    state = (np.zeros((4, 2)), tg.zeros(4, 2))
    picture = Picture(viz.draw_model(Step(), X, state, 2.0, depth=1))
    assert {"x", "state[0]", "state[1]"} <= set(picture.headings)
    assert "also gives (4, 2)" in picture.node("cell: LSTMCell")


def test_data_as_users_hold_it():
    import pandas as pd

    model = network()
    frozen = np.asfortranarray(X)
    frozen.flags.writeable = False
    givens = (X.tolist(), list(X), pd.DataFrame(X), frozen, Tensor(X, requires_grad=True) * 1)
    sources = {viz.draw_model(model, x, detail="values").source for x in (X, *givens)}
    assert len(sources) == 1


class Restless(nn.Module):
    def __init__(self):
        self.layers = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.Dropout(0.5))
        self.calls, self.seen, self.total = 0, [], np.zeros(3)

    def forward(self, x, fail=False):
        self.calls += 1
        self.seen.append(x)
        self.total += 1
        self.last = x
        self.layers[0].weight.data *= 2
        x *= 2
        out = self.layers(x)
        if fail:
            raise KeyError("on purpose")
        return out


@pytest.mark.parametrize("fail", [False, True])
def test_nothing_changes(fail):
    model, x = Restless(), Tensor(X, requires_grad=fail)
    state, attributes = model.state_dict(), [dict(vars(m)) for m in model.modules()]
    tg.manual_seed(1)
    expected = tg.rand(3).numpy()
    tg.manual_seed(1)
    if fail:
        with pytest.raises(KeyError):
            viz.draw_model(model, x, True, loss=np.sum)
    else:
        viz.draw_model(model, x, loss=np.sum)
    np.testing.assert_array_equal(tg.rand(3).data, expected)
    np.testing.assert_equal(model.state_dict(), state)
    np.testing.assert_array_equal(x.data, X)
    assert (model.calls, model.seen, model.total.any()) == (0, [], False)
    assert [list(vars(m)) for m in model.modules()] == [list(saved) for saved in attributes]
    assert all(parameter.grad is None for parameter in model.parameters())


def test_module_names_appear_as_typed():
    names = [name for name in AWKWARD_NAMES if "." not in name]
    model = nn.Sequential({name: nn.Tanh() for name in names})
    expected = [f"{name}: Tanh" for name in names]
    assert [box[0] for box in Picture(viz.draw_model(model, X)).boxes[1:]] == expected
    assert Picture(viz.draw_model(model, X, depth=1)).headings[1:] == expected


@pytest.mark.parametrize("depth", [None, 1])
def test_a_long_model_without_repeats_is_cut(depth, tmp_path):
    model = nn.MLP(range(3, 33))
    drawing = viz.draw_model(model, X, loss=np.sum, depth=depth, max_nodes=15)
    assert len(Picture(drawing).nodes) == 15 and "nodes left out" in drawing.source
    assert lesson(drawing, tmp_path)["steps"][-1]["phase"] == "backward"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"depth": -1}, ValueError, "depth"),
        ({"targets": Y}, ValueError, "need a loss"),
        ({"loss": Tensor(1.0)}, TypeError, "must be a function"),
        ({"loss": np.tanh}, ValueError, r"shape \(4, 2\)"),
    ],
)
def test_bad_arguments(options, error, message):
    with pytest.raises(error, match=message):
        viz.draw_model(network(), X, **options)


def test_a_shape_error_still_names_the_layer():
    with pytest.raises(ValueError, match=r"block\.layer"):
        viz.draw_model(network(), np.ones((4, 5)))


@pytest.mark.parametrize(
    ("given", "pick"),
    [
        ([{"x": Tensor([1.0, 2.0])}], lambda items: items[0]["x"]),
        ([[1.0, 2.0], [3.0]], lambda items: items[0]),
        ([np.ones(2), np.ones(3)], lambda items: items[0]),
        (["text", np.ones(2), None], lambda items: items[1]),
    ],
)
def test_a_list_that_is_no_array_reaches_the_model_as_a_list(given, pick):
    class Picky(nn.Linear):
        def forward(self, items):
            return super().forward(pick(items))

    assert "linear" in viz.draw_model(Picky(2, 1), given).source


def test_a_solver_stays_connected_to_its_module():
    class Equilibrium(nn.Module):
        def __init__(self):
            self.layer = nn.Linear(3, 3)

        def forward(self, x):
            return tg.fixed_point(lambda z: np.tanh(0.1 * self.layer(z) + x), np.zeros(3))

    picture = Picture(viz.draw_model(Equilibrium(), leaf(np.ones(3), "x"), loss=np.sum))
    assert {"x", "weight"} <= {edge.tail.removeprefix("layer.") for edge in picture.edges}
    assert "input" not in picture.headings


def test_a_banner_names_the_parameter_that_it_is_about():
    model = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3))
    picture = Picture(
        viz.draw_model(model, tg.randn(9, 2), loss=lambda y: np.exp(y).sum(), depth=1)
    )
    assert picture.node("0: Linear")[-1].strip().endswith("grad of bias")
