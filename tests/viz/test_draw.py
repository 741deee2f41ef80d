import gc
import subprocess
import sys
import tracemalloc
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import tinygrad_mlp as tg
from tests.viz.reading import AWKWARD_NAMES, SVG, Picture, leaf, named
from tinygrad_mlp import Tensor, nn, viz
from tinygrad_mlp.core.primitive import Primitive
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.ops.elementwise import arithmetic


def test_a_square_has_two_edges():
    x = leaf(3.0, "x")
    picture = Picture(viz.draw(x * x))
    assert [edge[:2] for edge in picture.edges] == [("x", "output = x · x")] * 2
    assert picture.grad("x") == [6]


def test_eight_doublings_are_nine_tensors():
    y = leaf(1.0, "y")
    for _ in range(8):
        y = y + y
    picture = Picture(viz.draw(y, unroll=True))
    assert (len(picture.nodes), len(picture.edges), picture.grad("y")) == (9, 16, [256])


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_names_appear_as_typed(name):
    op = tg.primitive(np.sin, lambda grad, out, x: grad * np.cos(x), name=name)
    picture = Picture(viz.draw(named(name, op(leaf(1.0, name) * np.ones(1)).sum())))
    assert picture.headings[0] == f"{name}₍₁₎"
    assert sum(name in " ".join(node) for node in picture.nodes) >= 3
    assert f"gradient of {name}₍₂₎," in picture.text
    tags = {element.tag.removeprefix(SVG) for element in picture.root.iter()}
    assert tags <= {"svg", "g", "title", "text", "a", "path", "polygon", "polyline"}


@given(st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1, max_size=12))
def test_any_printable_name_appears_as_typed(name):
    assert Picture(viz.draw(leaf(1.0, name))).headings == [name]


@pytest.mark.parametrize(
    ("name", "lines"),
    [("a\nb", ["a", "b"]), ("a\0\tb", ["a\\x00\\tb"]), ("\ud800", ["\\ud800"]), (7, ["7"])],
)
def test_odd_names_are_spelt_out(name, lines):
    assert Picture(viz.draw(leaf(1.0, name) + 1)).nodes[0][: len(lines)] == lines


def test_kinds_look_distinct_and_have_a_legend():
    w = nn.Parameter(2.0, name="w")
    h = named("h", w * leaf(1.0, "x"))
    picture = Picture(viz.draw(named("y", h + np.ones(1))))
    outlines = [picture.group(heading)[1] for heading in ("x", "w", "c₁", "h", "y")]
    assert len({(outline.get("fill"), outline.get("stroke")) for outline in outlines}) == 5
    assert {"input", "parameter", "constant", "op", "output"} <= set(picture.text.split("\n"))
    assert "parameter" not in viz.draw(h, legend=False).source


@pytest.mark.parametrize("after_backward", [False, True])
def test_every_number_of_a_small_graph(after_backward):
    x, w = leaf([[1.0, 2.0], [3.0, 4.0]], "x"), leaf([0.5, -1.0], "w")
    h = named("h", x * w)
    loss = named("loss", (h * h).sum())
    if after_backward:
        loss.backward()
    picture = Picture(viz.draw(loss))
    assert picture.value("h") == [0.5, -2, 1.5, -4]
    assert picture.grad("h") == [1, -4, 3, -8]
    assert picture.grad("w") == [10, -40]
    assert picture.grad("x") == [0.5, 4, 1.5, 8]
    assert "(2, 2)" in picture.node("x")
    assert (w.grad is not None) == after_backward


OPS = [np.add, np.subtract, np.multiply, np.maximum, lambda a, b: np.tanh(a) * b[::-1].sum()]


@given(
    st.lists(st.tuples(st.sampled_from(OPS), st.integers(0, 9), st.integers(0, 9)), max_size=8),
    st.booleans(),
)
def test_drawn_gradients_are_the_engines(program, after_backward):
    tensors = [leaf([0.5, -1.5], "n0"), leaf([0.75], "n1")]
    for op, i, j in program:
        result = op(tensors[i % len(tensors)], tensors[j % len(tensors)])
        tensors.append(named(f"n{len(tensors)}", result))
    loss = np.sin(np.concatenate(tensors)).sum()
    expected = tg.gradients(loss, tensors)
    if after_backward:
        loss.backward()
    picture = Picture(viz.draw(loss))
    for tensor, grad in zip(tensors, expected, strict=True):
        assert picture.grad(tensor.name) == approx(grad.data, abs=6e-3 * np.abs(grad.data).max())


def test_drawing_leaves_the_graph_ready_for_backward():
    x = leaf(np.arange(100.0))
    loss = (x * x).sum()
    viz.draw(loss)
    loss.backward()
    np.testing.assert_array_equal(x.grad, 2 * x.data)


def test_numbers_are_those_of_the_graph_not_of_later_updates():
    w = leaf(3.0, "w")
    (5 * w).backward()
    loss = w * w
    loss.backward()
    with tg.no_grad():
        w -= 1
    picture = Picture(viz.draw(loss))
    assert (w.grad, picture.value("w"), picture.grad("w")) == (11, [3], [6])


def test_a_leaf_that_changed_between_uses_says_so():
    w = leaf(3.0, "w")
    first = w * 2
    with tg.no_grad():
        w -= 1
    assert "updated after its first use" in Picture(viz.draw(first + w)).node("w")


def test_large_tensors_show_statistics():
    x = Tensor(np.arange(200).reshape(10, 20), requires_grad=True, dtype=np.float32, name="x")
    picture = Picture(viz.draw((3 * x).sum()))
    assert picture.node("x")[1] == "(10, 20)  float32"
    assert picture.value("x") == approx([99.5, 57.7, 0, 199, 1])  # The last is the count of zeros.
    assert picture.part("x", "gradient")[:4] == ["3", "0", "3", "3"]


def test_sixty_four_elements_are_all_shown():
    x = leaf(np.arange(64.0), "x")
    assert Picture(viz.draw(x.sum())).value("x") == list(range(64))


def test_after_backward_a_large_graph_shows_what_was_kept():
    w, x = leaf([1.0, 2.0], "w"), np.ones((100, 2))
    scaled = named("scaled", 2 * w)
    loss = named("big", x @ scaled).max()
    loss.backward()
    w.grad = None
    picture = Picture(viz.draw(loss))
    assert picture.node("big")[-1] == "(100,)  float64"
    assert picture.grad("scaled") == approx([1, 1])
    assert picture.grad("w") == approx([2, 2])
    assert "grad*" in picture.node("w") and "* As stored" in picture.text


def test_a_large_parameter_shows_its_own_grad_after_backward():
    w = leaf(np.ones(100), "w")
    loss = (w * w).sum()
    loss.backward()
    picture = Picture(viz.draw(loss))
    assert picture.grad("w") == [2, 0, 2, 2]
    assert {"value*", "grad*"} <= set(picture.node("w"))


def test_a_vector_output_has_gradients_only_after_backward():
    x = leaf([1.0, 2.0], "x")
    x.grad = [9, 9]
    y = x * x
    before = Picture(viz.draw(y))
    assert before.grad("x") is None and "draw a real scalar" in before.text
    x.grad = None
    y.backward([1.0, 10.0])
    assert Picture(viz.draw(y)).grad("x") == [2, 40]


def test_a_given_upstream_gradient_is_shown():
    x = leaf(3.0, "x")
    y = x * x
    y.backward(10.0)
    assert Picture(viz.draw(y)).grad("x") == [60]


def test_reads_and_writes_by_index():
    x = leaf([1.0, 2.0, 3.0], "x")
    big = np.zeros_like(x, shape=100)
    big[:3] = x[[2, 0, 2]]
    picture = Picture(viz.draw((big * big).sum() + x[1]))
    assert picture.grad("x") == [2, 1, 12]
    assert "[[2, 0, 2]]" in picture.text and "[:3]" in picture.text


def test_an_unselected_branch_shows_no_nan_gradient():
    x = leaf([-1.0, 4.0], "x")
    with np.errstate(invalid="ignore"):
        loss = np.where(x > 0, np.sqrt(x), 0).sum()
    assert Picture(viz.draw(loss)).grad("x") == [0, 0.25]


def test_a_gradient_graph_draws_with_second_derivatives():
    x = leaf(2.0, "x")
    slope = named("slope", tg.gradients(x**3, x, create_graph=True))
    picture = Picture(viz.draw(slope))
    assert (picture.value("slope"), picture.grad("x")) == ([12], [12])


def test_several_outputs_share_their_nodes():
    x = leaf([1.0, 2.0], "x")
    h = named("h", 3 * x)
    picture = Picture(viz.draw(named("side", -h), named("loss", h.sum())))
    assert picture.grad("x") == [3, 3] and picture.grad("side") is None


def test_operand_order():
    a, b = leaf(1.0, "a"), leaf(2.0, "b")
    assert "output = b − a" in Picture(viz.draw(b - a)).headings
    assert {"t₁ = a · b", "output = a / t₁"} < {*Picture(viz.draw(a / (a * b))).headings}
    assert "output = t₁ − a" in Picture(viz.draw(leaf(5.0) - a)).headings
    assert "output = a₍₁₎ − a₍₂₎" in Picture(viz.draw(a - leaf(2.0, "a"))).headings
    assert not any(edge.label for edge in Picture(viz.draw(b - a)).edges)
    too_long = Picture(viz.draw(leaf(5.0, "x" * 50) - a))
    assert {edge.tail: edge.label for edge in too_long.edges} == {"x" * 50: "1st", "a": "2nd"}


def test_a_picture_has_the_formulas_of_the_steps_numbered_in_order():
    x = leaf([1.0, 2.0], "x")
    drawing = viz.draw((((x[0] * x[1] - x.sum()) / 3 - 1) ** 2) * x[0] - 2)
    formulas = [step.title for step in drawing.steps() if step.phase == "forward"]
    assert {*Picture(drawing).headings} == {"x", *formulas}
    assert formulas[3:8] == [
        "t₄ = sum(x)",
        "t₅ = t₃ − t₄",
        "t₆ = t₅ / 3",
        "t₇ = t₆ − 1",
        "t₈ = t₇²",
    ]


def test_a_number_that_is_not_finite_keeps_its_node():
    assert "NaN" in Picture(viz.draw(leaf(1.0, "x") * np.nan)).headings


def test_roles_come_from_the_op_and_not_from_its_name():
    def headings(**options):
        op = Primitive(np.add, *arithmetic.add.rules, name="linear", **options)
        return viz.draw(op(Tensor(1.0, True), np.ones(2))).source

    assert ">offset<" in headings(roles=(None, "offset")) and ">weight<" not in headings()


def test_nameless_operands_of_layers_and_losses_show_their_roles():
    model = nn.Linear(2, 3)
    picture = Picture(viz.draw(F.cross_entropy(model(np.ones((1, 2))), [0])))
    assert {*picture.headings} == {
        "c₁",
        "weight",
        "bias",
        "t₁ = c₁ @ weightᵀ + bias",
        "labels",
        "loss",
    }
    assert not any(edge.label for edge in picture.edges)


@pytest.mark.parametrize(
    ("exponent", "formula"), [(3, "(x + 1)³"), (10, "(x + 1)¹⁰"), (0.5, "(x + 1) ^ 0.5")]
)
def test_whole_exponents_are_raised(exponent, formula):
    assert f"output = {formula}" in Picture(viz.draw(leaf(1.0, "x + 1") ** exponent)).headings


def test_only_a_graph_that_has_lost_arrays_says_how_to_keep_them():
    for size, retain, has_lost in [(65, False, True), (65, True, False), (64, False, False)]:
        loss = np.tanh(leaf(np.ones(size))).sum()
        loss.backward(retain_graph=retain)
        assert ("retain_graph=True" in viz.draw(loss).source) == has_lost


def test_a_users_op_does_not_borrow_a_built_in_sign():
    add = tg.primitive(np.subtract, lambda g, *_: g, lambda g, *_: -g, name="add")
    assert "output = add(a, b)" in Picture(viz.draw(add(leaf(1.0, "a"), leaf(2.0, "b")))).headings


def test_a_broken_rule_is_reported_in_the_picture():
    op = tg.primitive(np.sin, lambda grad, out, x: 1 / 0, name="faulty")
    picture = Picture(viz.draw(op(leaf(1.0, "x"))))
    assert "The rule of faulty raised ZeroDivisionError." in picture.text
    assert picture.grad("x") is None


def test_model_names_its_parameters_frozen_ones_too():
    model = nn.MLP([2, 3, 1])
    model[2].weight.requires_grad = False
    picture = Picture(viz.draw(model(np.ones((1, 2))).sum(), model=model))
    assert {"0.weight", "0.bias", "2.weight", "2.bias"} <= set(picture.headings)
    assert "frozen" in picture.node("2.weight")


def test_one_constant_tensor_is_one_node():
    c, x = Tensor([1.0, 2.0], name="c"), leaf(1.0)
    assert Picture(viz.draw(x * c + c)).headings.count("c") == 1


def test_edge_weight_follows_gradient_size():
    scales = (1e-5, 1e-2, 1.0, 100.0)
    loss = sum(leaf(1.0, f"x{i}") * scale for i, scale in enumerate(scales))
    widths = {edge.tail: edge.width for edge in Picture(viz.draw(loss)).edges}
    assert widths["x0"] < widths["x1"] < widths["x2"] < widths["x3"]


@pytest.mark.parametrize(
    ("factor", "alarm"),
    [
        (0.0, "zero"),
        (1e-9, "vanishing"),
        (1e200, "exploding"),
        (np.inf, "exploding"),
        (np.nan, "NaN"),
    ],
)
@pytest.mark.parametrize("size", [1, 100])
def test_trouble_stands_out(factor, alarm, size):
    picture = Picture(viz.draw((leaf(np.ones(size), "x") * factor).sum()))
    assert picture.node("x")[-1].strip() == f"{alarm} grad"
    edge = next(edge for edge in picture.edges if edge.tail == "x")
    assert edge.is_broken or edge.width > 4


def test_detail_direction_and_gradients_options():
    x = leaf([1.25, 7.5], "x")
    loss = x.sum()
    assert Picture(viz.draw(loss, detail="statistics")).value("x") == [4.38, 3.12, 1.25, 7.5]
    assert Picture(viz.draw(loss, detail="shapes")).node("x") == ["x", "(2,)", "|grad| 1"]
    assert "grad" not in Picture(viz.draw(loss, gradients=False)).text
    assert "rankdir=TB" in viz.draw(loss, direction="TB").source


@pytest.mark.parametrize(
    "tensor", [Tensor(1.0), Tensor([True, False]), leaf(np.zeros((0, 3))), leaf(np.zeros(0)).sum()]
)
def test_tensors_with_little_to_show(tensor, tmp_path):
    drawing = viz.draw(tensor)
    assert Picture(drawing).nodes
    assert ("requires_grad=True" in drawing.source) != tensor.requires_grad
    drawing.save(tmp_path / "page.html")


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ((), {}, TypeError, "got nothing"),
        (([leaf(1.0)],), {}, TypeError, "got list"),
        ((nn.ReLU(),), {}, TypeError, "draw_model"),
        ((leaf(1.0),), {"model": "net"}, TypeError, "nn.Module"),
        ((leaf(1.0),), {"direction": "up"}, ValueError, "'LR'"),
        ((leaf(1.0),), {"detail": "all"}, ValueError, "'values'"),
        ((leaf(1.0),), {"max_nodes": 0}, ValueError, "at least 3"),
    ],
)
def test_bad_arguments(arguments, options, error, message):
    with pytest.raises(error, match=message):
        viz.draw(*arguments, **options)


def test_dot_text_is_the_same_in_another_process():
    script = """if True:
        import sys, numpy as np, tinygrad_mlp as tg
        from tinygrad_mlp import nn, viz
        offset = [tg.Tensor(1.0, True) for _ in range(int(sys.argv[1]))]
        tg.manual_seed(0)
        model, x = nn.MLP([2, 3, 3, 1]), np.ones((4, 2))
        op = tg.primitive(lambda x, f, o: f(x), lambda g, *_, f, o: g)
        print(ascii(viz.draw(op(model(x), f=lambda x: -x, o=object()).sum(), max_nodes=9).source))
        print(ascii(viz.draw_model(model, x, loss=np.sum).source))
        print(ascii(viz.draw_model(model, x, loss=np.sum, depth=1).source))
        print(ascii(viz.draw_network(model).source))
    """
    first, second = (subprocess.check_output([sys.executable, "-c", script, n]) for n in ("0", "9"))
    assert first == second and first.count(b"digraph") == 4


def test_a_huge_graph_is_cut_and_says_so():
    y = leaf(0.0, "x")
    for _ in range(25_000):
        y = y + 1
    picture = Picture(viz.draw(named("y", y), max_nodes=41, unroll=True))
    assert len(picture.nodes) == 22  # The other 19 are numbers, which stand in formulas.
    assert picture.node("49,961 nodes left out")[1:] == ["24,981 × add", "24,980 × constant"]
    assert "49,961 of 50,001 nodes" in picture.text
    assert (picture.grad("x"), picture.value("y")) == ([1], [25_000])


def test_gradients_survive_when_their_output_is_left_out(tmp_path):
    x = leaf(3.0, "x")
    later = loss = (x + 0) * (x + 0)
    for _ in range(10):
        later = -later
    drawing = viz.draw(loss, later, max_nodes=5)
    assert Picture(drawing).grad("x") == [6]
    drawing.save(tmp_path / "page.html")


def test_long_edges_of_a_long_loop_become_tags(tmp_path):
    w, h = leaf(1.0, "w"), leaf(1.0)
    for _ in range(60):
        h = h * w
    drawing = viz.draw(h, unroll=True)
    picture = Picture(drawing)
    assert picture.nodes.count(["w"]) == 57 and "stands for an edge" in picture.text
    assert ["w", "value", "1", "grad", "60"] in picture.nodes
    assert "60 paths meet" in drawing.save(tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(("steps", "branches", "beside"), [(150, 0, 0), (510, 0, 507), (260, 1, 0)])
def test_tags_stand_beside_the_nodes_of_a_long_single_row(steps, branches, beside):
    w, h = leaf(1.0, "w"), leaf(1.0)
    for _ in range(steps):
        h = h * w + h * leaf(1.0) if branches else h * w
    picture = Picture(viz.draw(h, direction="TB", max_nodes=2000, unroll=True))
    levels = {}
    for name, group in picture.groups.items():
        heights = [float(text.get("y")) for text in group.iter(f"{SVG}text")]
        levels[name] = min(heights), max(heights)
    ends = [title.text.split("->") for title in picture.root.iter(f"{SVG}title")]
    tags = [pair for pair in ends if len(pair) == 2 and pair[0].startswith("tag")]
    assert len(tags) >= steps - 3
    assert sum(levels[user][0] < levels[tag][0] < levels[user][1] for tag, user in tags) == beside


def test_a_node_with_many_inputs_in_a_crowded_graph_has_one_tag_that_names_them():
    inputs = [leaf(1.0, f"x{number}") for number in range(20)]
    picture = Picture(viz.draw(*[np.stack(inputs) for _ in range(20)]))
    tags = [" ".join(lines) for lines in picture.nodes if lines[0].startswith("x0,")]
    assert tags == [", ".join(f"x{number}" for number in range(19))] * 20
    assert sorted(line.label for line in picture.edges) == ["20th"] * 20 + ["×19"] * 20


def test_a_wide_graph_is_cut_in_edges_too_and_in_little_memory():
    x = leaf(np.ones(2000), "x")
    loss = np.stack([x[i] for i in range(2000)]).sum()
    tracemalloc.start()
    drawing = viz.draw(loss, max_nodes=11)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    picture = Picture(drawing)
    assert len(picture.edges) < 25 and "×1,993" in picture.text
    assert picture.grad("x") == [1, 0, 1, 1]
    assert (
        peak < 2000 * x.data.nbytes / 4
    )  # A whole array for each read would take four times this.


def test_a_drawing_does_not_keep_large_arrays_alive():
    x = leaf(np.ones((100, 4)))
    labels = np.zeros(100, int)
    h = np.tanh(x)
    array = weakref.ref(h.data)
    drawing = viz.draw(F.cross_entropy(h, labels))
    del h
    gc.collect()
    assert array() is None and "tanh" in drawing.source


def test_a_drawing_does_not_keep_a_large_index_alive():
    y = leaf(np.ones(1000))[np.arange(1000)]
    index = weakref.ref(y._node.options["index"][0])
    drawing = viz.draw(y.sum())
    del y
    gc.collect()
    assert index() is None and "array (1000,)" in drawing.source


def test_arrays_that_no_rule_reads_are_drawn_all_the_same():
    x = leaf(np.arange(1.0, 101.0), "x")
    picture = Picture(viz.draw(named("b", named("a", 2 * x) + 1).sum()))
    assert picture.value("a") == approx([101, 57.7, 2, 200])
    assert picture.value("b") == approx([102, 57.7, 3, 201]) and "dropped" not in picture.text


def test_dropped_constants_of_one_shape_stay_apart():
    loss = ((leaf(np.ones(100)) + np.ones(100)) * np.arange(100.0)).sum()
    loss.backward()
    assert Picture(viz.draw(loss)).results >= {"c₁", "c₂"}


def test_a_nan_that_began_in_a_dropped_array_is_not_blamed_on_a_later_op():
    with np.errstate(invalid="ignore"):
        loss = (np.log(leaf(-np.ones(100))) + 1).sum()
    assert "starts here" in " ".join(Picture(viz.draw(loss)).node("log(t₁)"))
    loss.backward()
    text = Picture(viz.draw(loss)).text
    assert "holds NaN" in text and "starts" not in text


def test_a_stored_nan_gradient_is_not_blamed_on_the_op_that_passes_it_on():
    loss = np.cos(np.sqrt(2 * leaf(0.0) + np.zeros(100))).sum()
    with pytest.warns(tg.UsageWarning, match="sqrt"):
        loss.backward()
    text = Picture(viz.draw(loss)).text
    assert "NaN grad" in text and "starts" not in text
