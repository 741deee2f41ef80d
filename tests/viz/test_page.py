"""The step-through page and the SVGs, in a real browser."""

import shutil

import numpy as np
import pytest

from tests.viz.reading import AWKWARD_NAMES, leaf, named
from tinygrad_mlp import nn, viz
from tinygrad_mlp.nn import functional as F

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def visit(browser, tmp_path):
    """Opens a drawing offline. Any script error or further request fails the test."""
    context = browser.new_context(offline=True, viewport={"width": 1200, "height": 700})
    page, errors, requests = context.new_page(), [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))

    def visit(drawing):
        page.goto(drawing.save(tmp_path / "page.html").as_uri())
        return page

    yield visit
    context.close()
    assert errors == [] and len(requests) == 1


@pytest.fixture
def page(visit):
    x = leaf(3.0, "x")
    h = named("h", x * 2)
    return visit(viz.draw(named("L", h * h)))  # Nodes v0 to v3: x, 2, h, L.


def panel(page):
    return " ".join(page.inner_text("#panel").split())


def shows(page, node, part):
    found = page.locator(f"#{node} text", has_text=part)
    return found.evaluate("text => getComputedStyle(text).visibility") == "visible"


def test_buttons_step_forward_and_then_backward(page):
    assert shows(page, "v0", "value") and not shows(page, "v2", "value")
    assert page.is_disabled("#previous")
    page.click("#next")
    assert "h = 3 · 2 = 6" in panel(page)
    assert shows(page, "v2", "value") and not shows(page, "v2", "grad")
    for _ in range(3):
        page.click("#next")
    assert "∂L/∂h = 6 + 6 = 12" in panel(page)
    assert shows(page, "v2", "grad") and not shows(page, "v0", "grad")
    page.click("#last")
    assert "∂L/∂h · ∂h/∂x = 12 · 2 = 24" in panel(page)
    assert shows(page, "v0", "grad") and page.is_disabled("#next")
    page.click("#previous")
    assert not shows(page, "v0", "grad")
    page.click("#first")
    assert not shows(page, "v2", "value")


def test_keys_and_slider(page):
    keys = ["ArrowRight", "ArrowRight", "ArrowLeft", "End", "ArrowRight", "Home", "ArrowLeft"]
    for key, step in zip(keys, [1, 2, 1, 5, 5, 0, 0], strict=True):
        page.keyboard.press(key)
        assert page.inner_text("#counter") == f"{step} / 5"
    page.fill("#slider", "3")
    page.keyboard.press("ArrowRight")
    assert page.inner_text("#counter") == "4 / 5"


def test_play_pauses_and_stops_at_the_end(page):
    page.clock.install()
    page.click("#play")
    page.keyboard.press("Space")  # With the focus on the button, this must not count twice.
    paused_at = page.inner_text("#counter")
    page.clock.run_for(60_000)
    assert page.inner_text("#counter") == paused_at != "5 / 5"
    page.keyboard.press("Space")
    page.clock.run_for(60_000)
    assert (page.inner_text("#counter"), page.inner_text("#play")) == ("5 / 5", "Play")


def test_inspecting_a_node(page):
    page.click("#v2")
    assert "h = 6" in panel(page) and "∂L/∂h = 12" in panel(page) and "float64" in panel(page)
    page.keyboard.press("Escape")
    assert panel(page).startswith("START")
    page.press("#v0", "Enter")
    assert "∂L/∂x = 24" in panel(page)


def test_pan_zoom_and_fit(page):
    box = page.locator("#v2").bounding_box
    start = box()
    page.mouse.move(start["x"] + 20, start["y"] + 20)
    page.mouse.down()
    page.mouse.move(start["x"] + 70, start["y"] + 50, steps=3)
    page.mouse.up()
    assert (box()["x"] - start["x"], box()["y"] - start["y"]) == pytest.approx((50, 30), abs=1)
    assert panel(page).startswith("START")  # A drag is not a click.
    page.mouse.wheel(0, -300)
    page.wait_for_function(f"byId('v2').getBoundingClientRect().width > {1.5 * start['width']}")
    page.click("#fit")
    assert box() == pytest.approx(start, abs=1)
    page.keyboard.press("-")
    assert box()["width"] < start["width"]


def test_the_view_follows_the_steps_of_a_long_graph(visit):
    y = leaf(1.0)
    for _ in range(40):
        y = np.sin(y)
    page = visit(viz.draw(y))
    page.fill("#slider", "35")
    node, canvas = (
        page.locator(".node.active").bounding_box(),
        page.locator("#canvas").bounding_box(),
    )
    assert node["width"] > 80 and 0 <= node["x"] <= canvas["width"] - node["width"]


def test_names_stay_text(visit):
    page = visit(viz.draw(named(AWKWARD_NAMES[-3], sum(leaf(1.0, n) for n in AWKWARD_NAMES))))
    assert all(name in page.text_content("#panel") for name in AWKWARD_NAMES)
    assert page.title() == f"Graph of {AWKWARD_NAMES[-3]}"
    for _ in range(32):
        page.keyboard.press("ArrowRight")
    assert page.evaluate("[window.hacked, document.scripts.length, document.images.length]") == [
        None,
        2,
        0,
    ]


def test_a_network_pans_and_zooms_without_steps(visit):
    page = visit(viz.draw_network(nn.MLP([2, 3, 1])))
    assert page.is_hidden("#next") and page.is_visible("#fit")


@pytest.mark.parametrize("detail", ["values", "statistics", "shapes"])
def test_text_fits_its_node(visit, detail):
    model = nn.Sequential({"a_rather_long_name": nn.Linear(30, 3), "权重": nn.Sigmoid()})
    x = 1e-9 * np.arange(60).reshape(2, 30)
    options = {"loss": F.cross_entropy, "targets": [0, 1], "detail": detail}
    page = visit(viz.draw_model(model, x, depth=1 if detail == "shapes" else None, **options))
    overflowing = page.evaluate(
        """[...document.querySelectorAll(".node text")].filter((text) => {
            const [inner, outer] = [text.getBBox(), text.closest(".node").children[0].getBBox()];
            return inner.x < outer.x || inner.x + inner.width > outer.x + outer.width;
        }).map((text) => text.textContent)"""
    )
    assert overflowing == [] and page.locator(".node text").count() > 10


def test_the_line_into_a_fork_follows_its_branches(visit):
    page = visit(viz.draw_model(nn.GELU(), leaf(np.ones(2)), loss=np.sum))
    trunk = page.locator(".trunk")
    assert "no-value" in trunk.get_attribute("class")
    page.keyboard.press("ArrowRight")
    states = {"active", "no-value", "no-gradient"}
    assert states & set(trunk.get_attribute("class").split()) == {"active", "no-gradient"}
    page.keyboard.press("End")
    assert states & set(trunk.get_attribute("class").split()) == {"active"}
