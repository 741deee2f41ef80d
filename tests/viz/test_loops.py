"""Loops: drawn once with their gradient over time, or unrolled along one axis."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import tinygrad_mlp as tg
from tests.viz.reading import SVG, Picture, leaf, named, number
from tinygrad_mlp import Tensor, nn, viz
from tinygrad_mlp.nn import functional as F


def rnn(steps, scan=False):
    """The loss, and the state after each step."""
    w, u = leaf(0.3 * tg.randn(3, 3).data, "W"), leaf(tg.randn(3, 2).data, "U")
    xs, states = tg.randn(steps, 2), []

    def step(h, x):
        states.append(named("h", np.tanh(w @ h + u @ x)))
        return states[-1], None

    h = Tensor(np.ones(3), name="h0")
    if scan:
        h, _ = tg.scan(step, h, xs)
    for x in () if scan else xs:
        h, _ = step(h, x)
    return named("loss", (h**2).sum()), states


def loops(picture):
    return [box[0] for box in picture.boxes if box and box[0].startswith("loop")]


def strip(picture, state):
    """The first and last size that it gives in words, and the heights of its bars."""
    lines = picture.node(state)
    ends = [number(lines[at + 1]) for at, line in enumerate(lines) if line.startswith("step ")]
    corners = [x.get("points").split() for x in picture.group(state).iter(f"{SVG}polygon")]
    sides = [np.ptp([[*map(float, x.split(","))] for x in each], axis=0) for each in corners]
    return ends, [height for width, height in sides if width < 60]


@pytest.mark.parametrize("after_backward", [False, True])
@pytest.mark.parametrize("scan", [False, True])
def test_a_loop_is_drawn_once_with_its_gradient_over_time(scan, after_backward):
    loss, states = rnn(30, scan)
    peaks = [abs(grad.data).max() for grad in tg.gradients(loss, states[:-1])]
    if after_backward:
        loss.backward()
    picture = Picture(viz.draw(loss))
    assert loops(picture) == ["loop × 30"] and "t₁ = W @ prev(h)" in picture.headings
    assert [edge.label for edge in picture.edges].count("next step") == 1
    ends, bars = strip(picture, "prev(h)")
    assert ends == approx([peaks[0], peaks[-1]], rel=0.05)
    assert np.corrcoef(bars, np.log(peaks))[0, 1] > 0.995
    assert "vanishing grad" in picture.node("prev(h)")[-1]
    assert picture.value("h") == approx(states[-1].data, abs=1e-3)
    assert picture.value("prev(h)") == approx(states[-2].data, abs=1e-3)


@pytest.mark.parametrize(("direction", "axis"), [("LR", "y"), ("TB", "x")])
def test_unrolled_time_runs_along_one_axis(direction, axis):
    picture = Picture(viz.draw(rnn(6)[0], unroll=True, direction=direction, detail="shapes"))
    products = {name: x for name, x in picture.groups.items() if "= U @" in "".join(x.itertext())}
    in_order = [products[name] for name in sorted(products, key=lambda name: int(name[1:]))]
    places = [float(next(x.iter(f"{SVG}text")).get(axis)) for x in in_order]
    assert len(places) == 6 and np.diff(places).min() > 100
    assert sorted(box[0] for box in picture.boxes if box) == [f"step {n}" for n in range(1, 7)]


def test_the_steps_of_a_loop_go_through_all_of_time():
    titles = [step.title for step in viz.draw(rnn(5)[0]).steps() if step.phase == "backward"]
    assert sum("tanh" in title for title in titles) == 5


@pytest.mark.parametrize("length", [5, 20])
@pytest.mark.parametrize(("layer", "states"), [(nn.RNN, 1), (nn.GRU, 1), (nn.LSTM, 2)])
def test_recurrent_layers(layer, states, length):
    model, x = layer(2, 3), tg.randn(length, 1, 2)
    by_model = viz.draw_model(model, x, loss=lambda out: out[0][-1].sum())
    for picture in map(Picture, [by_model, viz.draw(model(x)[0][-1].sum())]):
        assert loops(picture) == [f"loop × {length}"]
        assert picture.text.count("from the step before") == states


def test_the_strip_of_a_layer_that_runs_as_one_op_is_that_of_its_cell():
    layer, cell, x = nn.RNN(2, 3), nn.RNNCell(2, 3), tg.randn(12, 1, 2)
    cell.load_state_dict({k.removesuffix("_l0"): v for k, v in layer.state_dict().items()})
    states = [None]
    for row in x:
        states.append(cell(row, states[-1]))
    first = abs(tg.gradients(states[-1].sum(), states[1]).data).max()
    picture = Picture(viz.draw(layer(x)[0][-1].sum()))
    (state,) = (heading for heading in picture.headings if heading.startswith("prev("))
    last = abs(tg.gradients(states[-1].sum(), states[-2]).data).max()
    assert strip(picture, state)[0] == approx([first, last], rel=0.05)


class Cells(nn.Module):
    def __init__(self):
        self.cell = nn.LSTMCell(2, 3)

    def forward(self, xs):
        state = None
        for x in xs:
            state = self.cell(x, state)
        return state[0]


def test_a_folded_cell_has_a_loop_arrow_for_each_state():
    picture = Picture(viz.draw_model(Cells(), tg.randn(9, 1, 2), loss=np.sum, depth=1))
    assert loops(picture) == ["loop × 9"] and picture.headings.count("cell: LSTMCell") == 1
    assert [edge.label for edge in picture.edges].count("next step") == 2


def test_stacked_layers_are_a_loop_each():
    model = nn.GRU(2, 3, num_layers=2, bidirectional=True)
    assert loops(Picture(viz.draw(model(tg.randn(6, 1, 2))[0].sum()))) == ["loop × 6"] * 4


def test_what_has_weights_of_its_own_at_each_step_is_no_loop():
    total = sum(leaf(1.0) * leaf(2.0) for _ in range(20))
    deep = nn.MLP([2] * 12)(np.ones(2)).sum()
    x = leaf(2.0, "x")
    unchained = np.stack([np.tanh(x * n) for n in range(20)]).sum()
    for graph in (total, deep, unchained, x * x * x * x * x):
        assert loops(Picture(viz.draw(graph))) == []


def test_an_origin_in_a_loop_names_its_step():
    h, w = leaf(1.0, "h"), leaf(1e60, "w")
    with np.errstate(over="ignore"):
        for _ in range(10):
            h = h * w + 1
    assert "∞ starts here, in step 6" in Picture(viz.draw(h)).text


def test_what_changes_from_step_to_step_says_so_and_nothing_else_does():
    x, h, matrix = leaf(2.0, "x"), leaf(np.ones((2, 2))), np.eye(2)
    for step, coefficient in enumerate([3, -4, 5, 6, 7, 8]):
        h = (matrix @ h * x + coefficient).cumsum(axis=step % 2) / 2
    picture = Picture(viz.draw(h.sum()))
    assert not any("+ 8" in heading for heading in picture.headings)
    changing = [node[0] for node in picture.nodes if "new at each step" in node]
    assert sorted(changing) == ["c₂", "t₅ = cumsum(t₄)"]


def chain():
    w, states = leaf(0.9, "w"), [leaf(1.0, "x")]
    for _ in range(6):
        states.append(named("h", np.tanh(w * states[-1])))
    return states


def test_a_read_of_an_earlier_step_names_it():
    states = chain()
    picture = Picture(viz.draw(np.exp(states[2]) * (states[6] - states[1])))
    assert {"step 2", "steps 6, 1"} < {edge.label for edge in picture.edges}
    assert not any("exp(h)" in heading or "h − h" in heading for heading in picture.headings)


def test_a_loop_that_holds_an_output_stays_whole():
    states = chain()
    assert loops(Picture(viz.draw(states[3], states[6]))) == []


def test_a_loop_that_is_wrapped_keeps_its_arrow_true():
    w, h = leaf(0.9, "w"), leaf(1.0, "x")
    for _ in range(5):
        for function in (np.sin, np.cos, np.tanh, np.exp, np.sqrt, np.log1p, np.arctan) * 2:
            h = function(h)
        h = named("h", h * w)
    picture = Picture(viz.draw(h, aspect=1))
    (arrow,) = (edge for edge in picture.edges if edge.label == "next step")
    assert (arrow.tail[:3], arrow.head) == ("h =", "prev(h)")
    assert loops(picture) == ["loop × 5"] and ["the same loop"] in picture.boxes


def test_unrolled_and_wrapped_each_step_keeps_its_box():
    picture = Picture(viz.draw(rnn(12)[0], unroll=True, aspect=16 / 9, detail="shapes"))
    assert sorted(box[0] for box in picture.boxes if box) == sorted(
        f"step {n + 1}" for n in range(12)
    )


def test_a_very_long_loop_has_few_bars():
    y = leaf(1.0, "x")
    for _ in range(5000):
        y = y * 0.999
    picture = Picture(viz.draw(named("y", y)))
    ends, bars = strip(picture, "prev(y)")
    assert ends == approx([0.999**5000, 0.999], rel=0.05) and len(bars) == 40


OPS = [np.add, np.multiply, np.subtract, lambda a, b: F.sigmoid(a)]


@given(
    st.lists(st.tuples(st.sampled_from(OPS), *[st.integers(1, 6)] * 2), min_size=1, max_size=5),
    st.integers(3, 9),
    st.sampled_from([None, 16 / 9]),
)
def test_rolling_any_loop_keeps_every_leaf_and_its_gradient(body, count, aspect):
    w, values = leaf(0.5, "w"), [leaf(0.1 * n, f"x{n}") for n in range(5)]
    with np.errstate(all="ignore"):
        for _ in range(count):
            for op, i, j in body:
                values.append(op(*[w if back == 6 else values[-back] for back in (i, j)]))
    loss = named("loss", values[-1] + values[len(values) // 2])
    rolled, unrolled = (Picture(viz.draw(loss, unroll=x, aspect=aspect)) for x in (False, True))
    leaves = {name for name in unrolled.results if name[0] in "wx"}
    assert leaves == {name for name in rolled.results if name[0] in "wx"}
    assert all(rolled.grad(name) == unrolled.grad(name) for name in leaves)
