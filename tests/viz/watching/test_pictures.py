"""The page, the figure and the animation of a run."""

import base64
import html
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from PIL import Image

import tinygrad_mlp as tg
from tests.viz.reading import AWKWARD_NAMES, Picture, lesson, number
from tests.viz.watching import patients
from tinygrad_mlp import nn, viz
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.viz.palette import MUTED, NEGATIVE, POSITIVE, SERIES, rgb, tint


def watched(model, data, *points, steps=40, **options):
    _, train = patients.run(model, data, lr=0.05, steps=steps, **options)
    with viz.watch(model, *points) as run:
        train()
    return run


def pixels(address):
    file = io.BytesIO(base64.b64decode(address.partition(",")[2]))
    return np.array(Image.open(file).convert("RGB")).astype(int)


@pytest.mark.parametrize(
    ("outputs", "loss"),
    [
        (2, F.cross_entropy),
        (2, lambda scores, y: F.mse_loss(scores, np.eye(2)[y])),
        (1, lambda scores, y: F.binary_cross_entropy_with_logits(scores[:, 0], y)),
        (1, lambda scores, y: F.mse_loss(scores[:, 0], y)),
    ],
)
def test_the_boundary_and_the_points_are_found_in_a_plain_loop(outputs, loss, tmp_path):
    x = tg.rand(60, 2).numpy()
    run = watched(nn.MLP([2, 4, outputs], "tanh"), (x, (x[:, 1] > 0.5).astype(int)), loss=loss)
    plane = lesson(run, tmp_path)["plane"]
    (_, bottom), (_, top) = plane["limits"]
    assert len(plane["points"]) == 60
    for _, down, colour in plane["points"]:
        height = top - down * (top - bottom)
        assert abs(height - 0.5) < 0.01 or colour == SERIES[int(height > 0.5)]
    red, _, blue = pixels(plane["frames"][-1]["picture"]).transpose(2, 0, 1)
    assert (red > blue)[:20].all() and (red < blue)[-20:].all()  # Orange above, and blue below.
    assert [column["shown"] for column in plane["columns"]] == [2, 4, outputs]


def second_class_first(scores, y):
    p = F.sigmoid(scores[:, -1])
    return -((1 - y) * np.log(1 - p) + y * np.log(p)).mean()


def reordered(scores, y):
    order = np.arange(len(y))[::-1]
    return F.cross_entropy(scores[order], y[order])


def two_clusters():
    y = np.arange(40) % 2
    return tg.rand(40, 2).numpy() + 2.0 * y[:, None] - 1.5, y


@pytest.mark.parametrize(
    "loss",
    [
        second_class_first,
        reordered,
        lambda scores, y: F.nll_loss(scores, y, ignore_index=1),
        lambda scores, y: F.cross_entropy(scores, 1 - y) / 9 + F.cross_entropy(scores, y),
        lambda scores, y: F.binary_cross_entropy_with_logits(scores[:, 1], y, pos_weight=2.0),
    ],
)
def test_labels_that_no_loss_declares_are_not_guessed(loss):
    replay = watched(nn.Linear(2, 2), two_clusters(), loss=loss, steps=3)._replay()
    assert set(replay.point_colours()) == {MUTED}
    assert [x for _, x in replay.key()] == ["output 0 largest", "output 1 largest", "label unknown"]


@pytest.mark.parametrize(
    ("outputs", "loss"),
    [
        (2, lambda scores, y: F.nll_loss(F.log_softmax(scores), y)),
        (2, lambda scores, y: F.cross_entropy(scores, y, label_smoothing=0.1)),
        (2, lambda scores, y: F.cross_entropy(scores, y, [1.0, 3.0])),
        (2, lambda scores, y: F.cross_entropy(scores, y, reduction="none").mean()),
        (1, lambda out, y: F.l1_loss(out[:, 0], y)),
        (1, lambda out, y: F.smooth_l1_loss(out[:, 0], y)),
    ],
)
def test_each_loss_gives_the_points_their_labels(outputs, loss):
    replay = watched(nn.Linear(2, outputs), two_clusters(), loss=loss, steps=3)._replay()
    assert replay.point_colours() == [SERIES[int(x > 0)] for x, _ in replay.points]


@pytest.mark.parametrize("names", [["versicolor", "setosa"], [7, 3]])
@pytest.mark.parametrize("jit", [False, "native"])
def test_names_follow_the_targets_even_if_the_model_learns_the_opposite(names, jit):
    (x, y), model = two_clusters(), nn.Linear(2, 2, dtype=np.float32)
    options = {"optimizer": tg.optim.SGD(model.parameters(), lr=0.5), "epochs": 3, "jit": jit}
    with viz.watch(model, x, np.array(names)[y]) as run:
        tg.fit(model, np.float32(x), y, loss=lambda s, y: F.cross_entropy(-s, y), **options)
    assert run._replay().point_colours() == [SERIES[label] for label in y]


def test_names_that_the_training_does_not_explain_are_asked_for():
    x, y = two_clusters()
    run = watched(nn.Linear(2, 2), (x, y), x + 0.01, np.array(["b", "a"])[y], steps=3)
    with pytest.warns(tg.UsageWarning, match="'b' and 'a' are grey.*classes="):
        assert set(run._replay().point_colours()) == {MUTED}


def points_on_the_page(page):
    """Each point's colour, and that of the region under it."""
    picture = pixels(page.get_attribute(".boundary image", "href"))
    dots = page.locator(".boundary circle").evaluate_all(
        "dots => dots.map((dot) => ['cx', 'cy', 'fill'].map((name) => dot.getAttribute(name)))"
    )
    under = [
        picture[int(float(y) * len(picture)), int(float(x) * len(picture))] for x, y, _ in dots
    ]
    return [dot[2] for dot in dots], [SERIES[int(red > blue)] for red, _, blue in under]


@pytest.mark.browser
@pytest.mark.parametrize(
    ("outputs", "loss", "classes"),
    [
        (2, F.cross_entropy, None),
        (1, lambda scores, y: F.binary_cross_entropy_with_logits(scores[:, 0], y), None),
        (1, lambda scores, y: F.mse_loss(scores[:, 0], 2 * y - 1), None),
        (1, second_class_first, ["versicolor", "setosa"]),
    ],
)
def test_named_points_lie_on_their_own_colour(visit, outputs, loss, classes):
    (x, y), model = two_clusters(), nn.Linear(2, outputs)
    _, train = patients.run(model, (x, y), lr=0.05, steps=60, loss=loss)
    with viz.watch(model, x, np.array(["versicolor", "setosa"])[y], classes=classes) as run:
        train()
    page = visit(run)
    own, under = points_on_the_page(page)
    assert own == under == [SERIES[label] for label in y]
    assert page.locator(".boundary .key span").all_text_contents() == ["versicolor", "setosa"]


@pytest.mark.browser
def test_the_points_of_a_hand_written_loss_are_grey_unless_their_labels_are_given(visit):
    x, y = two_clusters()
    page = visit(watched(nn.Linear(2, 1), (x, y), loss=second_class_first, steps=60))
    assert set(points_on_the_page(page)[0]) == {MUTED}
    assert "label unknown" in page.inner_text(".boundary")
    page = visit(watched(nn.Linear(2, 1), (x, y), x, y, loss=second_class_first, steps=60))
    own, under = points_on_the_page(page)
    assert own == under == [SERIES[label] for label in y]


@pytest.mark.browser
def test_the_page_gives_each_step_the_loss_of_the_table(visit):
    (x, y), model = tg.data.moons(20), nn.Linear(2, 2)
    optimizer = tg.optim.SGD(model.parameters(), lr=0.01)
    with viz.watch(model) as run:
        for step in range(1, 121):
            optimizer.zero_grad()
            F.cross_entropy(
                model(x * (1000 if step == 101 else 1)), 1 - y if step == 101 else y
            ).backward()
            optimizer.step()
    page, table = visit(run), run.table()
    assert 102 in table["step"] and table["loss"].max() > 10
    for index, (step, loss) in enumerate(zip(table["step"], table["loss"], strict=True)):
        page.fill("#slider", str(index))
        assert page.inner_text("#counter") == f"step {step}"
        assert number(page.locator(".overview b").first.inner_text()) == pytest.approx(loss, 5e-3)


@pytest.mark.browser
def test_a_boundary_from_an_earlier_step_says_so(visit, monkeypatch):
    monkeypatch.setattr("tinygrad_mlp.viz.page.history._MOST_PLANE_FRAMES", 2)
    page = visit(watched(nn.Linear(2, 2), tg.data.moons(9), steps=5))
    page.keyboard.press("ArrowLeft")
    assert (page.inner_text("#counter"), page.inner_text(".boundary b")) == ("step 4", "at step 1")


def test_each_frame_is_the_model_as_it_was_and_replaying_changes_nothing():
    model = nn.Sequential(
        nn.Linear(2, 3), nn.BatchNorm1d(3), nn.Tanh(), nn.Dropout(), nn.Linear(3, 2)
    )
    first = {name: array.copy() for name, array in model.state_dict().items()}
    replay = watched(model, tg.data.moons(50))._replay()
    last = model.state_dict()
    frames = [replay.frame(step) for step in (1, 40)]
    np.testing.assert_equal(model.state_dict(), last)
    assert model.training
    np.testing.assert_array_equal(frames[0].columns[1].weights, first["0.weight"])
    hidden = model.eval()[:3](replay._grid(24)).numpy()
    np.testing.assert_allclose(frames[1].columns[1].maps, hidden.T.reshape(3, 24, 24))


def test_given_points_bring_their_names(tmp_path):
    x, y = tg.data.moons(30)
    frame, labels = pd.DataFrame(x, columns=["mass", "size"]), np.array(["no", "yes"])[y]
    plane = lesson(watched(nn.MLP([2, 3, 2]), (x, y), frame, labels, steps=3), tmp_path)["plane"]
    assert plane["axes"] == ["mass", "size"] and [text for _, text in plane["key"]] == ["no", "yes"]


def test_a_model_that_cannot_be_replayed_still_gets_its_page(tmp_path):
    model = nn.Sequential(nn.Flatten(0), nn.Linear(8, 1))
    with viz.watch(model) as run:
        model(tg.randn(4, 2)).sum().backward()
    with pytest.warns(tg.UsageWarning, match="boundary is left out"):
        assert lesson(run, tmp_path)["plane"] is None


@pytest.mark.slow
def test_the_page_of_a_large_model_stays_under_5_mb():
    model = nn.Sequential(*[nn.MLP([2, 8, 2], "tanh") for _ in range(125)])
    run = watched(model, tg.data.moons(50), steps=200)
    frame = run._repr_html_()
    data = json.loads(re.search('json">(.*?)</script>', html.unescape(frame))[1])
    assert len(frame.encode()) < 5e6 and len(data["layers"]) == 250
    assert 20 < len(data["sampled"]) < len(run._record().sampled)


def test_a_notebook_gets_the_page_in_a_frame(tmp_path):
    run = watched(nn.Linear(3, 2), (np.eye(3), np.array([0, 1, 0])), steps=3)
    page = run.save(tmp_path / "run.html").read_text("utf-8")
    assert html.unescape(re.search('srcdoc="(.*)"', run._repr_html_(), re.DOTALL)[1]) == page
    assert re.findall(r'(?:src|href)="([^"]*)"|url\(|@import', page) == ["data:,"]


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".png", ".svg", ".pdf", ".gif"])
@pytest.mark.parametrize(
    "name", ["spirals", "zero weights", "a regression diverges", "exp overflows"]
)
def test_pictures(name, suffix, tmp_path):
    run = patients.examine(patients.HEALTHY.get(name) or patients.SICK[name][1], seed=0)
    content = run.save(tmp_path / f"run{suffix}").read_bytes()
    assert len(content) > 10_000
    if suffix == ".gif":
        assert Image.open(io.BytesIO(content)).n_frames > 20
    if suffix == ".svg":
        assert (run.findings[0].headline if run.findings else "No findings").encode() in content


def test_a_wrong_suffix_leaves_no_file(tmp_path):
    with pytest.raises(ValueError, match=r"\.gif"):
        watched(nn.Linear(2, 2), tg.data.moons(9), steps=1).save(tmp_path / "run.txt")
    assert not list(tmp_path.iterdir())


@pytest.mark.browser
def test_the_page_plays_and_follows_the_keys(visit):
    page = visit(watched(nn.MLP([2, 4, 2]), tg.data.moons(50)))

    def state():
        page.wait_for_timeout(50)  # For the neurons' picture to be decoded.
        parts = [page.get_attribute(*x) for x in (("image", "href"), (".bars path", "d"))]
        return [*parts, page.evaluate("document.querySelector('canvas').toDataURL()")]

    assert page.inner_text("#counter") == "step 40" and "No findings" in page.inner_text("#panel")
    last = state()
    page.keyboard.press("Home")
    assert all(map(str.__ne__, state(), last)) and page.inner_text("#counter") == "step 1"
    page.keyboard.press("PageDown")
    assert page.evaluate("panel.scrollTop") > 300
    page.locator(".plot.time").first.click()
    assert 10 < int(page.inner_text("#counter").split()[1]) < 20
    page.press("#panel", "Space")
    page.wait_for_function("byId('counter').value === 'step 40'")
    assert state() == last and page.inner_text("#play") == "Play"


@pytest.mark.browser
def test_on_a_phone_findings_come_first_and_lead_to_their_layer(visit):
    run = patients.examine(patients.SICK["Adam kills ReLUs"][1], seed=0)
    page = visit(run, phone=True)
    assert page.locator("section").first.inner_text().startswith(run.findings[0].headline)
    assert page.evaluate("panel.scrollWidth <= panel.clientWidth") and page.is_visible("#more")
    assert page.locator("header").bounding_box()["height"] < 60
    page.locator("text=Show").nth(1).tap()
    assert page.inner_text("#counter") == f"step {run.findings[1].step}"
    assert is_uncovered(page.locator("#layer0 h2"))


SCREENS = [
    {"phone": True, "viewport": {"width": 390, "height": 844}, "device_scale_factor": 3},
    {"phone": True, "viewport": {"width": 844, "height": 390}, "device_scale_factor": 2},
    {"viewport": {"width": 1920, "height": 1080}},
]


def is_uncovered(locator):
    """Whether the element is what the screen shows near each of its corners."""
    return locator.evaluate("""(element) => {
        const { left, right, top, bottom } = element.getBoundingClientRect();
        const isAt = (x, y) => element.contains(document.elementFromPoint(x, y));
        return [left + 2, right - 2].every((x) => isAt(x, top + 4) && isAt(x, bottom - 2));
    }""")


@pytest.mark.browser
@pytest.mark.parametrize("screen", SCREENS)
def test_show_brings_the_findings_own_chart_into_view(visit, screen):
    run = patients.examine(patients.SICK["Adam kills ReLUs"][1], seed=0)
    page = visit(run, **screen)
    assert [finding.kind for finding in run.findings] == ["rate too high", "dead"]
    for at, title in enumerate(["update ÷ weights", "dead units"]):
        page.locator("text=Show").nth(at).click()
        section = page.locator("section[id]", has_text=f"Layer {run.findings[at].layer}")
        chart = section.locator("figure.evidence", has_text=title)
        assert is_uncovered(chart.locator(".plot")) and is_uncovered(section.locator("h2"))


@pytest.mark.browser
@pytest.mark.parametrize("screen", SCREENS)
def test_axis_names_and_neuron_titles_are_whole_and_legible(visit, screen):
    x, y = tg.data.moons(20)
    names = ["petal length (cm)", "the width of the sepal at its widest point, in centimetres"]
    model = nn.MLP([2, *[8] * 6, 2], "sigmoid")
    page = visit(watched(model, (x, y), pd.DataFrame(x, columns=names), y, steps=2), **screen)
    labels = page.locator(".boundary .name, .titles span").all()
    assert [label.inner_text() for label in labels[:2]] == names[::-1] and len(labels) == 2 + 7
    for label in labels:
        label.evaluate("(label) => label.scrollIntoView({ block: 'center' })")
        assert is_uncovered(label) and label.evaluate("(x) => x.scrollWidth <= x.clientWidth")
        assert label.evaluate("(x) => parseFloat(getComputedStyle(x).fontSize)") >= 11


@pytest.mark.browser
@pytest.mark.parametrize("screen", SCREENS)
def test_the_canvas_has_a_pixel_for_each_of_the_screens(visit, screen):
    page = visit(watched(nn.Linear(2, 2), tg.data.moons(9), steps=2), **screen)
    is_sharp = """() => {
        const { width, height, clientWidth, clientHeight } = document.querySelector("canvas");
        const ratio = devicePixelRatio;
        return width === clientWidth * ratio && height === clientHeight * ratio;
    }"""
    page.wait_for_function(is_sharp, timeout=5000)
    page.set_viewport_size({"width": 320, "height": 600})
    page.wait_for_function(is_sharp, timeout=5000)


@pytest.mark.slow
@pytest.mark.parametrize(("sign", "colour"), [(1, POSITIVE), (-1, NEGATIVE)])
def test_a_sign_has_one_colour_in_every_picture(sign, colour, tmp_path):
    model, x = nn.Linear(2, 1), np.array([[1.0, 2.0], [2.0, 1.0]])
    model.weight.data = [[sign, sign]]
    with viz.watch(model) as run:
        model(x).sum().backward()
    assert {line.colour for line in Picture(viz.draw_network(model)).edges} == {colour}
    assert f'fillcolor="{tint(colour, 0.5)}"' in viz.draw_network(nn.Linear(1, 1), [sign]).source
    plane = lesson(run, tmp_path)["plane"]
    assert plane["signs"][sign > 0] == colour
    output_map = pixels(plane["frames"][-1]["neurons"])[12, 24 + 12]
    assert np.sign(output_map[0] - output_map[2]) == np.sign(rgb(colour)[0] - rgb(colour)[2])
    figure = run.save(tmp_path / "run.svg").read_text("utf-8")  # The GIF has the same diagram.
    assert re.findall(r"stroke: (#\w+); stroke-opacity: 0.95", figure) == [colour] * 2
    ax = viz.plot_decision_boundary(model, x, [0, 1], ax=Figure().subplots(), threshold=0)
    assert to_hex(ax.collections[int(sign > 0)].get_facecolor()[0]) == tint(colour, 0.2)


@pytest.mark.browser
def test_names_stay_text_and_nans_break_nothing(visit, tmp_path):
    names = [name for name in AWKWARD_NAMES if "." not in name and name.isascii()]
    model = nn.Sequential({name: nn.Linear(2, 2) for name in names})
    with np.errstate(all="ignore"):
        run = watched(model, tg.data.moons(9), loss=lambda s, y: np.log(s - 9).sum(), steps=5)
        run.save(tmp_path / "run.png")
    page = visit(run)
    assert all(name in page.text_content("#panel") for name in names)
    assert page.evaluate("[window.hacked, document.scripts.length]") == [None, 2]


@pytest.mark.browser
def test_the_page_works_inside_a_notebooks_frame(browser):
    page = browser.new_page()
    page.set_content(watched(nn.MLP([2, 4, 2]), tg.data.moons(50))._repr_html_())
    frame = page.frame_locator("iframe")
    frame.locator("#first").click()
    assert frame.locator("#counter").inner_text() == "step 1"


def test_points_come_from_the_whole_run_though_the_data_are_sorted():
    x, y = tg.data.spirals(3000, classes=3)
    model, order = nn.Linear(2, 3), np.argsort(y)
    options = {"optimizer": tg.optim.SGD(model.parameters(), lr=0.1), "shuffle": False}
    with viz.watch(model) as run:
        tg.fit(model, x[order], y[order], loss=F.cross_entropy, epochs=3, **options)
    colours = run._replay().point_colours()
    assert min(map(colours.count, SERIES[:3])) > 50
