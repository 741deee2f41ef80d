import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure

import tinygrad_mlp as tg
from tinygrad_mlp import Tensor, nn, viz
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.viz.palette import tint

X = np.array([[0.0, 0.0], [0.2, 1.0], [0.8, 0.0], [1.0, 1.0]])
Y = np.array([0, 0, 1, 1])


@pytest.fixture
def ax():
    return Figure().subplots()


def boundary(ax):
    """The points of the lines between the classes."""
    lines = [c for c in ax.collections if isinstance(c, ContourSet) and not c.filled]
    return np.concatenate([path.vertices for line in lines for path in line.get_paths()])


def legend(ax):
    return [entry.get_text() for entry in ax.get_legend().get_texts()]


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (lambda x: F.sigmoid(Tensor(9 * (x[:, :1] - 0.4))), Y),
        (lambda x: 9 * (x[:, 0] - 0.4), Y.astype(bool)),
        (lambda x: x[:, 0] * 1.2 + 0.02, Y[:, None].tolist()),  # It overshoots, but is no logit.
        (lambda x: np.tanh(x[:, :1] - 0.4), Tensor(2 * Y - 1)),
        (lambda x: np.stack([0.4 - x[:, 0], x[:, 0] - 0.4], axis=1), np.eye(2)[Y]),
        (lambda x: x[:, 0] > 0.4, ["no", "no", "yes", "yes"]),
    ],
    ids=["probability", "logit", "regression", "signs", "one-hot", "hard"],
)
def test_the_boundary_is_where_the_model_changes_its_mind(model, y, ax):
    assert viz.plot_decision_boundary(model, X, y, ax=ax) is ax
    np.testing.assert_allclose(boundary(ax)[:, 0], 0.4, atol=0.01)


def test_a_threshold_moves_the_boundary(ax):
    viz.plot_decision_boundary(lambda x: x[:, 0], X, Y, ax=ax, threshold=0.9)
    np.testing.assert_allclose(boundary(ax)[:, 0], 0.9, atol=0.01)
    assert legend(ax) == ["class 0", "class 1", "ŷ = 0.9"]


@pytest.mark.parametrize("gives_labels", [False, True])
def test_each_class_has_its_region(ax, gives_labels):
    def model(x):
        scores = -np.linalg.norm(x[:, None] - X, axis=2)
        return scores.argmax(axis=1) if gives_labels else scores

    viz.plot_decision_boundary(model, X, [0, 1, 2, 3], ax=ax, resolution=40)
    regions = [c.get_paths()[0] for c in ax.collections if isinstance(c, ContourSet) and c.filled]
    np.testing.assert_array_equal([region.contains_points(X) for region in regions], np.eye(4))


def colours_under_the_points(ax):
    """For each point, its own colour as a region would have it, and that of its region."""
    regions = [c for c in ax.collections if isinstance(c, ContourSet) and c.filled]
    return [
        (tint(to_hex(dots.get_facecolor()[0]), 0.2), to_hex(region.get_facecolor()[0]))
        for dots in ax.collections
        if not isinstance(dots, ContourSet)
        for point in dots.get_offsets()
        for region in regions
        if region.get_paths()[0].contains_point(point)
    ]


@pytest.mark.parametrize(
    ("model", "classes"),
    [
        (lambda x: np.stack([0.4 - x[:, 0], x[:, 0] - 0.4], axis=1), ["versicolor", "setosa"]),
        (lambda x: np.stack([0.4 - x[:, 0], x[:, 0] - 0.4], axis=1), [7, 3]),
        (lambda x: 9 * (x[:, 0] - 0.4), ["versicolor", "setosa"]),
    ],
)
def test_regions_take_the_colours_of_names_only_if_their_order_is_given(model, classes):
    told, untold = Figure().subplots(2)
    y = np.array(classes)[Y]
    viz.plot_decision_boundary(model, X, y, classes=np.array(classes), ax=told, resolution=9)
    pairs = colours_under_the_points(told)
    assert len(pairs) == 4 and all(own == region for own, region in pairs)
    assert [text.removeprefix("class ") for text in legend(told)[:2]] == [*map(str, classes)]
    viz.plot_decision_boundary(model, X, y, ax=untold, resolution=9)
    assert colours_under_the_points(untold) == []
    np.testing.assert_allclose(boundary(untold)[:, 0], 0.4)


@pytest.mark.parametrize(
    ("classes", "message"),
    [(["a", "c"], "lacks 'b'"), (["a", "b", "a"], "twice"), (["a", "b"], "3 output")],
)
def test_bad_classes(classes, message):
    with pytest.raises(ValueError, match=message):
        viz.plot_decision_boundary(nn.Linear(2, 3), X, ["a", "a", "b", "b"], classes=classes)


def test_the_model_runs_in_eval_mode_and_is_left_as_it_was(ax):
    import pandas as pd

    model = nn.Sequential(nn.Dropout(0.5), nn.BatchNorm1d(2), nn.Linear(2, 1))
    model[2].weight.data, model[2].bias.data = [[1.0, 0.0]], [0.0]
    state = model.state_dict()
    viz.plot_decision_boundary(model, pd.DataFrame(X, columns=["$a^$", "b"]), pd.Series(Y), ax=ax)
    np.testing.assert_allclose(boundary(ax)[:, 0], 0.5, atol=0.01)
    np.testing.assert_equal(model.state_dict(), state)
    assert all(module.training for module in model.modules()) and ax.get_xlabel() == "$a^$"
    ax.figure.draw_without_rendering()


@pytest.mark.parametrize("constant", [0.0, 0.5, np.nan, np.inf])
def test_a_model_without_a_boundary_still_plots(ax, constant):
    viz.plot_decision_boundary(lambda x: np.full(len(x), constant), X, Y, ax=ax, resolution=5)
    assert legend(ax)[:2] == ["class 0", "class 1"]


@pytest.mark.parametrize(
    ("model", "x", "y", "message"),
    [
        (np.sum, np.ones((4, 3)), Y, r"\(4, 3\)"),
        (np.sum, X, Y[:3], r"\(3,\)"),
        (np.sum, X * np.nan, Y, "NaN"),
        (np.sum, X, Y, "per point"),
        (lambda x: x[:, 0], X, [0, 1, 2, 2], "3 class"),
    ],
)
def test_bad_boundary_arguments(model, x, y, message):
    with pytest.raises(ValueError, match=message):
        viz.plot_decision_boundary(model, x, y)
    assert not plt.get_fignums()


def test_loss_from_a_list_of_numbers_or_tensors(ax):
    assert viz.plot_loss([3, 2.0, Tensor(0.5, requires_grad=True) * 2], ax=ax) is ax
    assert ax.lines[0].get_xydata().tolist() == [[1, 3], [2, 2], [3, 1]]
    assert ax.get_yscale() == "linear"
    viz.plot_loss({"second run": [1, 0.001, np.nan]}, ax=ax)
    assert ax.get_yscale() == "log" and ax.lines[0].get_color() != ax.lines[1].get_color()


def test_loss_from_a_history(ax):
    model = nn.Linear(2, 2)
    optimizer = tg.optim.SGD(model.parameters(), lr=0.1)
    options = {"optimizer": optimizer, "epochs": 3, "validation": (X, Y), "patience": 2}
    history = tg.fit(model, X, Y, loss=F.cross_entropy, **options)
    history["accuracy"] = [1, 1, 1]
    viz.plot_loss(history, ax=ax)
    assert legend(ax) == ["loss", "val_loss", "weights kept"]
    assert ax.lines[1].get_ydata().tolist() == history["val_loss"]


def test_activations_with_their_derivatives(ax):
    with tg.no_grad():
        assert viz.plot_activations([np.tanh, nn.ReLU(), F.step], ax=ax) is ax
    assert legend(ax) == ["tanh", "tanh′", "ReLU", "ReLU′", "step", "step′"]
    x, slope = ax.lines[1].get_data()
    np.testing.assert_allclose(slope, np.cosh(x) ** -2)
    assert not ax.lines[5].get_ydata().any()
    with pytest.raises(ValueError, match="same shape"):
        viz.plot_activations({"total": np.sum}, ax=ax)


def test_gradient_size_per_layer(ax):
    model = nn.MLP([2, 2, 2, 1])
    with pytest.raises(ValueError, match="backward"):
        viz.plot_gradients(model, ax=ax)
    model[0].weight.grad, model[2].weight.grad = [[1, 1], [1, 5]], np.full((2, 2), 1e200)
    model[0].bias.grad, model[2].bias.grad = [0, 0], [np.nan, 1]
    assert viz.plot_gradients(model, ax=ax) is ax
    np.testing.assert_allclose(ax.lines[0].get_ydata(), [7**0.5, 1e200])
    remarks = [text.get_text() for text in ax.texts]
    assert remarks == ["bias: zero", "bias: not finite", "weight: none, bias: none"]


def test_without_ax_a_new_figure_is_made():
    ax = viz.plot_activations()
    plt.close(ax.figure)
    assert legend(ax)[::2] == ["Identity", "ReLU", "Sigmoid", "Tanh"]


def test_without_matplotlib_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[viz\]"'):
        viz.plot_loss([1.0])
