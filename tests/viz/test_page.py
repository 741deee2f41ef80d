"""The step-through page and the SVGs, in a real browser."""

import numpy as np
import pytest

import tinygrad_mlp as tg
from tests.viz.reading import AWKWARD_NAMES, leaf, named, number
from tinygrad_mlp import Tensor, nn, viz
from tinygrad_mlp.nn import functional as F

pytestmark = pytest.mark.browser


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
    assert "h = x · 2 = 3 · 2 = 6" in panel(page)
    assert shows(page, "v2", "value") and not shows(page, "v2", "grad")
    for _ in range(3):
        page.click("#next")
    assert "= 6 + 6 = 12" in panel(page)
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
    assert page.title() == f"Graph of {AWKWARD_NAMES[-3]}₍₂₎"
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


def wide_layer():
    model = nn.Sequential(nn.Linear(2, 18), nn.Tanh())
    return viz.draw(model(Tensor(np.ones((3, 2)), name="x")).sum(), model=model)


def recurrent():
    cell, state = nn.RNNCell(2, 4), None
    for time in range(12):
        state = cell(Tensor(np.ones((2, 2)), name=f"x{time}"), state)
    return viz.draw(state.sum(), model=cell)


def is_readable(page, selector):
    node, canvas = (page.locator(x).first.bounding_box() for x in (selector, "#canvas"))
    is_inside = all(
        canvas[start] - 1 <= node[start] <= canvas[start] + canvas[size] - node[size] + 1
        for start, size in (("x", "width"), ("y", "height"))
    )
    return is_inside and page.evaluate("view.scale") >= 0.9


def scrolled(page):
    return page.evaluate("panel.scrollTop")


def test_a_tall_step_scrolls_by_keyboard_wherever_the_focus_is(visit):
    page = visit(wide_layer())
    page.focus("#slider")
    page.keyboard.press("End")
    assert page.is_visible("#more")
    page.keyboard.press("ArrowDown")
    line = scrolled(page)
    page.keyboard.press("PageDown")
    assert 0 < line < scrolled(page) - 200 and page.inner_text("#counter") == "7 / 7"
    for _ in range(9):
        page.keyboard.press("PageDown")
    page.wait_for_selector("#more", state="hidden")
    for _ in range(10):
        page.keyboard.press("PageUp")
    assert scrolled(page) == 0


def test_tab_reaches_the_panel_and_then_a_wide_matrix_which_scrolls(visit):
    page = visit(wide_layer())
    page.keyboard.press("ArrowRight")
    page.focus("#slider")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "panel"
    page.keyboard.press("Tab")  # To the link that shows LaTeX.
    page.keyboard.press("Tab")
    assert (
        page.evaluate("document.activeElement.querySelectorAll('tr:first-child td').length") == 18
    )
    page.keyboard.press("ArrowRight")
    page.wait_for_function("document.activeElement.scrollLeft > 0")
    assert page.inner_text("#counter") == "1 / 7"


def test_space_presses_the_button_that_has_the_focus(page):
    page.press("#next", "Space")
    assert (page.inner_text("#counter"), page.inner_text("#play")) == ("1 / 5", "Play")


def test_a_large_graph_opens_readable_and_zooms_in_again_after_fit(visit):
    page = visit(recurrent())
    assert is_readable(page, "#v0")
    page.click("#fit")
    assert page.evaluate("view.scale") < 0.3
    page.fill("#slider", "30")
    assert is_readable(page, ".node.active")


def test_panning_a_large_graph_lays_nothing_out(visit):
    page = visit(recurrent())
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable")

    def layouts():
        page.evaluate("new Promise(requestAnimationFrame)")
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "LayoutCount")

    start = page.evaluate("view.x")
    page.mouse.move(600, 400)
    page.mouse.down()
    page.mouse.move(590, 400)
    before = layouts()
    page.mouse.move(100, 400, steps=30)
    assert layouts() - before <= 2  # The gesture may rest, and begin again.
    page.mouse.up()
    page.keyboard.press("Shift+ArrowRight")
    assert page.evaluate("view.x") == pytest.approx(start - 500 - 80)


def test_search_and_the_list_of_parameters_lead_to_nodes(visit):
    page = visit(recurrent())
    page.keyboard.press("/")
    page.keyboard.type("x11")
    assert "2 found" in panel(page) and page.inner_text("#counter").startswith("0 /")
    page.keyboard.press("Enter")
    assert "x11" in page.text_content(".inspected") and is_readable(page, ".inspected")
    page.keyboard.press("p")
    assert page.locator(".entry").count() == 4
    page.click(".entry >> text=weight_hh")
    assert "∂output/∂weight_hh" in panel(page) and is_readable(page, ".inspected")
    assert page.is_hidden("#origin")


def test_small_numbers_beside_a_large_one_keep_their_digits(visit):
    page = visit(viz.draw(Tensor([1400, 2.5, 0.6], name="x")))
    assert page.locator("#v0 text").all_text_contents()[-3:] == ["1400", "2.5", "0.6"]
    assert page.locator("#panel td").all_text_contents() == ["1400", "2.5", "0.6"]


def encoder():
    return nn.Sequential(*[nn.TransformerEncoderLayer(4, 2, 4, dropout=0.0) for _ in range(3)])


def tower():
    """The name 1.weight is also part of 11.weight, which comes first."""
    return nn.Sequential({str(name): nn.Linear(4, 4) for name in range(11, 0, -1)})


@pytest.mark.parametrize(
    ("make", "options", "name"),
    [
        (encoder, {}, "2.linear1.weight"),
        (encoder, {"depth": 1}, "1.linear2.weight"),
        (encoder, {"max_nodes": 3}, "2.linear1.weight"),
        (tower, {"max_nodes": 201}, "1.weight"),
    ],
    ids=["repeated", "folded", "left out", "part of another name"],
)
def test_search_and_the_list_show_a_parameters_own_gradient(visit, make, options, name):
    model, x, y = make(), tg.randn(3, 2, 4), tg.randn(3, 2, 4)
    page = visit(viz.draw_model(model, x, loss=F.mse_loss, targets=y, **options))
    F.mse_loss(model(x), y).backward()
    expected = dict(model.named_parameters())[name].grad.ravel()

    def shown():
        assert page.inner_text("h1") == name
        return [*map(number, page.locator(".gradient td").all_text_contents())]

    page.fill("#search", name)
    page.keyboard.press("Enter")
    assert shown() == pytest.approx(expected, rel=5.1e-3)
    page.click("#parameters")
    assert page.locator(".entry").count() == len(model.named_parameters())
    page.get_by_role("button", name=name, exact=True).click()
    assert shown() == pytest.approx(expected, rel=5.1e-3)


@pytest.mark.parametrize("make", [nn.Parameter, lambda value: leaf(value, "w")])
def test_left_out_weights_are_each_listed_though_they_are_called_alike(visit, make):
    y, weights = leaf(1.0), [make(2.0) for _ in range(9)]
    for weight in weights:
        y = y * weight
    page = visit(viz.draw(y, max_nodes=5))
    page.click("#parameters")
    assert page.locator(".entry").count() == 10


def test_a_graph_in_which_each_node_reads_all_earlier_ones(visit):
    states = [leaf(0.5)]
    for _ in range(90):
        states.append(np.stack(states).mean())
    page = visit(viz.draw(states[-1]))
    assert page.locator(".node:not(.tag)").count() == 181
    assert page.locator(".tag").count() < 100 and page.locator(".edge").count() < 300
    page.fill("#slider", "179")  # The last stack. One line comes from a tag, and one from a node.
    assert page.locator(".edge.active").count() == 2 and is_readable(page, ".node.active")


def test_the_jump_to_an_infinite_gradient_in_the_middle_of_a_long_graph(visit):
    y = leaf(1.0)
    for step in range(600):
        y = np.sqrt(y - y.item()) + 1 if step == 300 else y + 0.5
    page = visit(viz.draw(y))
    page.click("text=First ∞")
    assert "= sqrt(" in page.inner_text("h1") and "∞ grad starts here" in panel(page)
    assert is_readable(page, ".node.active") and shows(page, page.evaluate("origin.node"), "starts")


def test_on_a_phone(visit):
    page = visit(recurrent(), phone=True)
    assert page.locator("header").bounding_box()["height"] < 60
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert "pinch" in page.inner_text("footer") and "←" not in page.inner_text("footer")
    page.tap("#more")
    assert scrolled(page) > 100
    page.tap("#v0")
    assert panel(page).startswith("NODE")
    page.tap("text=Back to the step")

    session = page.context.new_cdp_session(page)

    def gesture(*moves):
        for kind, xs in zip(["touchStart", *["touchMove"] * 9], moves, strict=False):
            points = [{"x": x, "y": 220, "id": finger} for finger, x in enumerate(xs)]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        return page.evaluate("view")

    start = page.evaluate("view")
    assert gesture([300], [250], [200])["x"] == pytest.approx(start["x"] - 100)
    assert gesture([150, 230], [130, 250], [110, 270])["scale"] == pytest.approx(2 * start["scale"])
    assert panel(page).startswith("START")  # Neither was a tap.


def test_space_plays_after_a_click_on_next(page):
    page.clock.install()
    page.click("#next")
    page.keyboard.press("Space")
    assert page.inner_text("#play") == "Pause"


def test_the_arrows_reach_every_search_hit_and_come_back(visit):
    page = visit(viz.draw(leaf(1.0, "w1") * leaf(2.0, "w2") * leaf(3.0, "w3")))
    page.fill("#search", "w")
    reached = []
    for _ in range(3):
        page.keyboard.press("ArrowDown")
        reached.append(page.evaluate("document.activeElement.textContent"))
    assert reached == ["w1", "w2", "w3"]
    for _ in range(3):
        page.keyboard.press("ArrowUp")
    assert page.evaluate("document.activeElement.id") == "search"


def test_a_step_without_its_numbers_gives_the_remedy(visit):
    loss = np.tanh(leaf(np.ones(100), "x")).sum()
    loss.backward()
    page = visit(viz.draw(loss))
    page.click("#next")
    assert "draw before it, or pass it retain_graph=True" in panel(page)


def test_a_link_shows_the_latex(page):
    page.click("#last")
    assert "frac" not in panel(page)
    page.click("text=LaTeX")
    assert r"\frac{\partial L}{\partial x}" in panel(page)


def test_a_local_derivative_shows_from_its_step_on(visit):
    page = visit(viz.draw(np.tanh(leaf(1.0, "x")), derivatives=True))
    assert not page.locator(".slope text").first.is_visible()
    page.click("#last")
    assert page.locator(".slope text").first.is_visible()


def test_a_long_graph_is_wrapped_so_that_fit_is_no_thin_line(visit):
    y = leaf(1.0, "x")
    for _ in range(60):
        y = np.sin(y)
    page = visit(viz.draw(y))
    page.click("#fit")
    assert page.locator("#v30").bounding_box()["height"] > 15
