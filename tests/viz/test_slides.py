"""Pictures for a lecture: local derivatives, rows, digits, and the steps as slides and LaTeX."""

import io
import math
import re

import numpy as np
import pypdf
import pytest
from PIL import Image
from pytest import approx

from tests.viz.reading import AWKWARD_NAMES, SVG, Picture, leaf, named, number, texts
from tinygrad_mlp import Tensor, nn, viz
from tinygrad_mlp.nn import functional as F


def neuron():
    h = named("h", np.tanh(leaf(-0.8, "w") * leaf(1.5, "x") + leaf(2.0, "b")))
    return named("loss", (h - 1) ** 2)


def two_two_two():
    weights = iter(leaf(0.1 * n, f"w{n}") for n in range(1, 13))
    layer = [Tensor(0.05, name="x1"), Tensor(0.1, name="x2")]
    for _ in range(2):
        a, b = layer
        layer = [F.sigmoid(next(weights) * a + next(weights) * b + next(weights)) for _ in range(2)]
    return named("loss", 0.5 * (layer[0] - 0.01) ** 2 + 0.5 * (layer[1] - 0.99) ** 2)


def size(drawing):
    return [float(Picture(drawing).root.get(side)[:-2]) for side in ("width", "height")]


def slopes(drawing):
    """The lines of each edge's label, by the name of the edge's source."""
    picture = Picture(drawing)
    labelled = {head: tail for head, tail in picture.forks.items() if head.startswith("on_")}
    return {
        texts(picture.groups[tail])[0].partition(" = ")[0]: [
            line.strip() for line in texts(picture.groups[head])
        ]
        for head, tail in labelled.items()
    }


def test_the_derivatives_along_a_path_multiply_to_the_gradient():
    drawing = viz.draw(neuron(), derivatives=True, digits=8)
    found = slopes(drawing)
    assert [found[name][0] for name in ("w", "t₁", "t₂", "t₃")] == ["x", "1", "1 − h²", "2 · t₃"]
    factors = [number(found[x][-1].removeprefix("= ")) for x in ("w", "t₁", "t₂", "h", "t₃")]
    h = math.tanh(0.8)
    assert math.prod(factors) == approx(1.5 * (1 - h * h) * 2 * (h - 1), rel=1e-6)
    assert Picture(drawing).grad("w") == approx([math.prod(factors)], rel=1e-6)


def test_derivatives_of_arrays():
    x, w, b = leaf([[1.0, -2.0], [3.0, 1.0]], "x"), leaf(np.eye(2), "W"), leaf([0.0, 0.0], "b")
    found = slopes(viz.draw(F.relu(x @ w + b).mean(), derivatives=True))
    assert (found["x"], found["W"], found["b"]) == (["g @ Wᵀ"], ["xᵀ @ g"], ["1", "then summed"])
    assert [x for x in found["t₂"] if x.isdigit()] == ["1", "0", "1", "1"]
    assert found["t₃"] == ["0.25"]


def test_a_model_has_derivatives_too():
    drawing = viz.draw_model(nn.MLP([2, 2, 1], "tanh"), [1.0, 2.0], loss=np.sum, derivatives=True)
    assert slopes(drawing)["t₁"] == ["1 − t₂²"]


@pytest.mark.parametrize("derivatives", [False, True])
@pytest.mark.parametrize("direction", ["LR", "TB"])
def test_a_network_written_by_hand_fits_a_slide(direction, derivatives):
    options = {"direction": direction, "derivatives": derivatives}
    wrapped, plain = viz.draw(two_two_two(), aspect=16 / 9, **options), viz.draw(two_two_two())
    width, height = size(wrapped)
    assert 1.1 < width / height < 2.6
    assert min(1920 / width, 1080 / height) * 10.5 > 13  # Pixels, for a number.
    assert Picture(wrapped).results == Picture(plain).results
    assert Picture(wrapped).grad("w1") == Picture(plain).grad("w1")


@pytest.mark.parametrize("direction", ["LR", "RL", "TB", "BT"])
@pytest.mark.parametrize("aspect", [0.5, 1, 16 / 9, 4])
def test_a_chain_is_wrapped_near_the_aspect_with_its_rows_in_order(aspect, direction):
    y = leaf(1.0, "x")
    for _ in range(60):
        y = np.sin(y)
    drawing = viz.draw(y, aspect=aspect, direction=direction, unroll=True, legend=False)
    width, height = size(drawing)
    assert 0.6 < width / height / aspect < 1.6
    picture, axis = Picture(drawing), "y" if direction in ("LR", "RL") else "x"
    places = [next(picture.groups[f"v{n}"].iter(f"{SVG}text")).get(axis) for n in range(1, 61, 10)]
    assert all(np.diff([*map(float, places)]) > -20)


@pytest.mark.parametrize(
    ("digits", "scalar", "vector"),
    [(2, "120", ["0.33", "2.7"]), (6, "123.457", ["0.333333", "2.71828"])],
)
def test_digits(digits, scalar, vector):
    loss = (leaf(123.4567, "a") * leaf([1 / 3, math.e], "v") - 0.999).sum()
    picture = Picture(viz.draw(loss, digits=digits))
    assert (picture.part("a", "value"), picture.part("v", "value")) == ([scalar], vector)
    assert "t₂ = t₁ − 0.999" in picture.headings


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"aspect": "16:9"}, "16 / 9"),
        ({"aspect": 0}, "16 / 9"),
        ({"digits": 0}, "from 1 to 17"),
        ({"digits": 2.5}, "from 1 to 17"),
        ({"derivatives": True, "gradients": False}, "gradients=False"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        viz.draw(neuron(), **options)


def test_a_pdf_has_a_slide_for_each_step_and_its_graph_stays_still(tmp_path):
    steps = viz.draw(named("y", np.tanh(leaf(2.0, "w") * leaf(0.25, "x")))).steps()
    pages = pypdf.PdfReader(steps.save(tmp_path / "steps.pdf")).pages
    assert len(pages) == len(steps) == 6
    assert {(page.mediabox.width, page.mediabox.height) for page in pages} == {(960, 540)}
    words = "".join(pages[4].extract_text().split())
    assert "BACKWARDPASS4/5" in words and "=1·0.7864=0.7864" in words


def test_a_gif_fills_in_each_number_at_its_step(tmp_path):
    steps = viz.draw(named("y", leaf(2.0, "w") * leaf(0.25, "x"))).steps()
    gif, frames = Image.open(io.BytesIO(steps.save(tmp_path / "steps.gif").read_bytes())), []
    for index in range(gif.n_frames):
        gif.seek(index)
        frames.append(np.array(gif.convert("RGB"), int)[:, :830])
    assert len(frames) == len(steps) == 4 and gif.size == (1280, 720)
    purple = [np.sum(abs(frame - (0x5E, 0x35, 0xB1)).sum(axis=-1) < 40) for frame in frames]
    assert purple[0] == purple[1] == 0 < purple[2] < purple[3]
    outlines = [np.argwhere(frame.min(axis=-1) < 200) for frame in frames]
    assert np.ptp([[*x.min(axis=0), *x.max(axis=0)] for x in outlines], axis=0).max() <= 2


def test_slides_of_awkward_names_and_large_arrays(tmp_path):
    x = leaf(np.ones((30, 30)), AWKWARD_NAMES[3] + AWKWARD_NAMES[5] + AWKWARD_NAMES[12])
    loss = (x * leaf(np.ones((2, 1, 30)), "&")).sum()
    loss.backward()
    pages = pypdf.PdfReader(viz.draw(loss).steps().save(tmp_path / "steps.pdf")).pages
    assert "<script>" in pages[0].extract_text() and "retain_graph" in pages[1].extract_text()


def test_too_many_slides_are_refused_and_formats_are_pointed_to(tmp_path):
    y = leaf(1.0)
    for _ in range(150):
        y = np.sin(y)
    with pytest.raises(ValueError, match="at most 200"):
        viz.draw(y).steps().save(tmp_path / "steps.pdf")
    with pytest.raises(ValueError, match=r"steps\(\)"):
        viz.draw(y).save(tmp_path / "steps.gif")
    with pytest.raises(TypeError, match="no steps"):
        viz.draw_network(nn.MLP([2, 1])).steps()
    assert not any(tmp_path.iterdir())


def test_steps_as_latex(tmp_path):
    steps = viz.draw(neuron()).steps()
    (step,) = (x for x in steps if (x.phase, x.title) == ("backward", "h = tanh(t₂)"))
    assert step.equations[1] == (
        r"\frac{\partial h}{\partial t_{2}} = 1 - {h}^{2} = 1 - 0.664^{2} = 0.5591"
    )
    assert step.latex in steps.save(tmp_path / "steps.tex").read_text("utf-8")


@pytest.mark.parametrize(
    ("make", "latex"),
    [
        (lambda: leaf(2.0, "θ1") ** 0.5, r"{\theta _{1}}^{0.5}"),
        (lambda: leaf(2.0, "a") ** leaf(2.0, "b_2"), r"{a}^{{b_{2}}}"),
        (lambda: leaf(2e-7, "x") * 3, r"{(2 \times 10^{-7})} \cdot 3 = 6 \times 10^{-7}"),
        (lambda: leaf(0.5, "x") ** np.inf, r"{x}^{\infty }"),
        (lambda: leaf(2.0, "x") ** 2.0004, r"2.0004 \cdot {x}^{1.0004}"),
        (lambda: leaf([1.0, 2.0], "a") * leaf([1.0, 2.0], "b"), r"{a} \odot {b} = [1,\; 4]"),
        (lambda: leaf([[1.0, 2.0]], "W").sum(), r"\begin{bmatrix} 1 & 2 \end{bmatrix}"),
        (lambda: F.cross_entropy(leaf([[1.0, 2.0]], "z"), [0]), r"\operatorname{one\_hot}"),
        (lambda: -leaf(1.0, r"\input{x}%"), r"\mathrm{\backslash input\{x\}\%}"),
    ],
)
def test_latex_of_notation_and_names(make, latex):
    assert latex in viz.draw(make()).steps().latex


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_any_name_leaves_the_latex_balanced(name):
    latex = viz.draw(named("y", leaf(2.0, name) ** 0.5 * leaf(1.0, name))).steps().latex
    depths = np.cumsum([{"{": 1, "}": -1}.get(x, 0) for x in re.sub(r"\\[{}]", "", latex)])
    assert depths.min() == depths[-1] == 0 and not re.search(r"(?<!\\)[$%#]", latex)
