"""The explorer: from Python, and in JupyterLab in a real browser."""

import json
from xml.etree import ElementTree

import numpy as np
import pytest
from pytest import approx

from tests.viz.lab import jupyterlab
from tests.viz.reading import SVG, texts
from tinygrad_mlp import nn, viz


def neuron(x, w, b):
    return (np.tanh(w * x + b) - 1) ** 2


def view(explorer):
    return json.loads(explorer._view)


def ask(explorer, **request):
    plain = {"edits": [], "descents": 0, "resets": False, "trained": ["w"], "rate": 0.1}
    explorer._answer(explorer, plain | request, [])
    return view(explorer)


def nodes(explorer):
    root = ElementTree.fromstring(view(explorer)["picture"])
    return {x.get("id"): x for x in root.iter(f"{SVG}g") if "node" in x.get("class", "")}


def test_descent_follows_the_gradient_and_changes_only_the_parameters():
    w = nn.Parameter([1.0, 2.0])
    explorer = viz.explore(lambda x, w: (w @ x) ** 2, x=[3, -1], w=w)
    explorer.rate = 0.01
    explorer.descend()
    assert explorer.values["w"] == approx([1 - 0.01 * 6, 2 + 0.01 * 2])
    assert explorer.values["x"].tolist() == [3, -1] and w.data.tolist() == [1, 2]
    assert view(explorer)["status"] == "output = 0.64, after 1 step"


def test_edits_descents_and_a_reset_from_the_page():
    explorer = viz.explore(lambda x, w: x * w**2, x=1.0, w=2.0)
    assert ask(explorer, edits=[["x", 0, 3.0]])["status"] == "output = 12"
    assert texts(nodes(explorer)["v0"]) == ["w", "value", "2", "grad", "12"]
    ask(explorer, descents=2)
    assert explorer.values == approx({"x": 3, "w": 2 * 0.4**2})
    ask(explorer, resets=True)
    assert explorer.values == {"x": 1, "w": 2}


def test_no_number_moves_the_layout():
    explorer = viz.explore(lambda x, w, b: neuron(x, w, b) + np.log(x), x=1.0, w=2.0, b=0.0)

    def outlines():
        return {
            name: node[1].attrib.get("d") or node[1].get("points")
            for name, node in nodes(explorer).items()
        }

    before = outlines()
    for x, w in [(-1.234e-5, 1e9), (0.0, 0.0), (-1.0, -0.123456), (50.0, 50.0)]:
        explorer.values = {"x": x, "w": w}
        assert outlines() == before


def test_a_branch_changes_the_graph():
    explorer = viz.explore(lambda x: np.sin(x) if x > 0 else x * x + x, x=1.0)
    explorer.values = {"x": -3.0}
    assert view(explorer)["status"] == "output = 6" and "sin" not in view(explorer)["picture"]


def test_a_failure_is_shown_and_the_next_edit_recovers():
    explorer = viz.explore(lambda w: w * (1 / int(w.item())), w=2.0)
    assert "ZeroDivisionError" in ask(explorer, edits=[["w", 0, 0.0]])["status"]
    assert ask(explorer, edits=[["w", 0, 4.0]])["status"] == "output = 1"
    with pytest.raises(ZeroDivisionError):
        explorer.values = {"w": 0.0}
    assert explorer.values == {"w": 4}


def test_settings_from_code_reach_the_page_and_are_checked():
    explorer = viz.explore(lambda x, w: x * w, x=np.float32(1), w=2.0)
    explorer.rate, explorer.trained = np.float32(0.5), "w"
    assert view(explorer)["rate"] == 0.5
    assert [x["is_trained"] for x in view(explorer)["inputs"]] == [False, True]
    for name, value in [("rate", "a"), ("trained", ["z"]), ("values", {"w": [1, 2]})]:
        with pytest.raises(ValueError, match=r"rate must|not among|keep its shape"):
            setattr(explorer, name, value)
    ask(explorer, edits=[["x", 0, 1e39]])
    assert "Infinity" not in explorer._view


def test_a_step_to_infinity_is_not_taken():
    explorer = viz.explore(lambda w: np.sqrt(w), w=0.0)
    assert "not taken" in ask(explorer, descents=1)["status"] and explorer.values == {"w": 0}


@pytest.mark.parametrize(
    ("f", "inputs", "error", "message"),
    [
        (neuron, {}, TypeError, "inputs by name"),
        (lambda x: x, {"x": [1.0, 2.0]}, TypeError, r"shape \(2,\)"),
        (lambda x: x.item(), {"x": 1.0}, TypeError, "gave float"),
        (lambda x: x, {"x": "one"}, TypeError, "functools.partial"),
        (lambda x: x.sum(), {"x": np.ones(65)}, ValueError, "1 to 64"),
    ],
)
def test_bad_arguments(f, inputs, error, message):
    with pytest.raises(error, match=message):
        viz.explore(f, **inputs)


CELLS = [
    """import numpy as np
from tinygrad_mlp import Tensor, nn, viz
explorer = viz.explore(lambda x, w: (w * x - 1) ** 2, x=1.0, w=nn.Parameter(2.0))
explorer""",
    """steps = viz.draw(np.tanh(Tensor([[0.5, 2e-7]], True, name='θ_1')).sum() ** 0.5).steps()
steps""",
    "display(*steps)",
]


@pytest.fixture
def lab(browser, tmp_path):
    with jupyterlab(browser, CELLS, tmp_path, height=2600) as page:
        yield page


@pytest.mark.browser
def test_in_jupyterlab(lab):
    explorer = lab.frame_locator("iframe[title=Explorer]")

    def wait_for(status):
        explorer.locator("#status").get_by_text(status, exact=True).wait_for()

    wait_for("output = 1")
    place = explorer.locator("#v2").bounding_box()
    explorer.get_by_label("x, slider").fill("2")
    wait_for("output = 9")
    assert explorer.locator("#v0 text").all_text_contents() == ["w", "value", "2", "grad", "12"]
    explorer.get_by_label("w", exact=True).last.fill("-10.5")
    wait_for("output = 484")
    assert explorer.locator("#v2").bounding_box() == place
    explorer.get_by_role("button", name="Descend").click()
    wait_for("output = 19.36, after 1 step")
    assert explorer.get_by_label("w, slider").input_value() == "-1.7"
    explorer.get_by_role("button", name="Reset").click()
    wait_for("output = 1")
    assert explorer.get_by_label("w, slider").get_attribute("max") == "4"
    explorer.locator("#v2").click()
    assert "t₁ = w · x" in explorer.locator("#panel").inner_text()

    steps = lab.frame_locator("iframe[title=Steps]")
    assert steps.locator("#v0").bounding_box()["width"] > 40
    steps.locator("#next").click()
    assert "t₁ = tanh(θ_1)" in steps.locator("#panel").inner_text()
    lab.locator("mjx-container").nth(7).wait_for()
    assert lab.locator("mjx-merror").count() == 0
