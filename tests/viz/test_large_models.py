"""Folding a model that is too large to read, and marking where a NaN began."""

import re

import numpy as np
import pytest
from pytest import approx

import tinygrad_mlp as tg
from tests.viz.large_models import GPT2, ResNet18, next_token_loss
from tests.viz.reading import Picture, leaf, lesson, number
from tinygrad_mlp import nn, viz
from tinygrad_mlp.nn import functional as F

TOKENS = np.array([[1, 5, 2, 7]])


def small_gpt():
    return GPT2(width=8, heads=2, symbols=10, context=4)


def fits_two_screens(picture):
    width, height = (float(picture.root.get(side)[:-2]) for side in ("width", "height"))
    return width < 1000 and height < 2300 and "left out" not in picture.text


def test_resnet_18_shows_each_stage_and_the_inside_of_one_block():
    model, images = ResNet18(width=4, classes=3), tg.randn(2, 3, 32, 32)
    picture = Picture(viz.draw_model(model, images, loss=F.cross_entropy, targets=[0, 1]))
    assert fits_two_screens(picture)
    assert "layer1.0 to layer1.1: BasicBlock × 2" in [box[0] for box in picture.boxes]
    assert {"conv2: Conv2d", "layer4.1: BasicBlock", "fc: Linear"} <= {*picture.headings}


@pytest.mark.parametrize("depth", [None, 2, 3])
def test_gpt_2_shows_its_block_once(depth, tmp_path):
    drawing = viz.draw_model(small_gpt(), TOKENS, loss=next_token_loss, targets=TOKENS, depth=depth)
    picture = Picture(drawing)
    assert fits_two_screens(picture)
    assert ["h.0 to h.11: Block × 12", "in turn, 872 parameters each"] in picture.boxes
    assert picture.headings.count("ln_1: LayerNorm") == 1
    assert lesson(drawing, tmp_path)["steps"][-1]["phase"] == "backward"


def test_a_repeated_block_has_the_range_of_its_true_gradients():
    model = small_gpt()
    picture = Picture(viz.draw_model(model, TOKENS, loss=next_token_loss, targets=TOKENS))
    next_token_loss(model(TOKENS), TOKENS).backward()
    peaks = [max(abs(p.grad).max() for p in block.ln_2.parameters()) for block in model.h]
    shown = re.fullmatch(r"\|param grad\| (.*) to (.*)", picture.node("ln_2: LayerNorm")[-1])
    assert [*map(number, shown.groups())] == approx([min(peaks), max(peaks)], rel=0.05)


def test_raising_max_nodes_unfolds():
    picture = Picture(viz.draw_model(small_gpt(), TOKENS, depth=1, max_nodes=201))
    assert sum(heading.endswith(": Block") for heading in picture.headings) == 12
    deep = nn.MLP([2, *[3] * 30, 1])
    assert "× " not in viz.draw_model(deep, np.ones(2), max_nodes=201).source


def test_a_block_need_not_be_a_module():
    picture = Picture(viz.draw_model(nn.MLP([3] * 52, "tanh"), np.ones(3)))
    assert picture.boxes[1] == ["0 to 99: Linear, Tanh × 50", "in turn, 12 parameters each"]
    assert sorted(picture.headings) == ["0: Linear", "100: Linear", "1: Tanh", "input"]


class Heads(nn.Module):
    def __init__(self):
        self.heads = [nn.Linear(3, 2) for _ in range(80)]

    def forward(self, x):
        return np.concatenate([head(x) for head in self.heads])


def test_blocks_side_by_side_keep_their_count_of_edges():
    picture = Picture(viz.draw_model(Heads(), np.ones(3)))
    assert picture.headings[1] == "heads.0 to heads.79: Linear × 80"
    assert [edge.label for edge in picture.edges] == ["", "×80"]


class UNet(nn.Module):
    def __init__(self):
        self.down, self.up = ([nn.Linear(3, 3) for _ in range(20)] for _ in range(2))

    def forward(self, x):
        skips = [x := layer(x) for layer in self.down]
        for layer, skip in zip(self.up, reversed(skips), strict=True):
            x = layer(x) + skip
        return x


def test_blocks_with_inputs_of_their_own_are_not_taken_for_repeats():
    picture = Picture(viz.draw_model(UNet(), np.ones(3)))
    assert (
        sum(heading.endswith(": Linear") and "up." in heading for heading in picture.headings) == 20
    )


def banners(picture):
    return [(node[0], line) for node in picture.nodes for line in node if "starts" in line]


def test_the_origin_of_a_nan_is_marked_apart_from_what_it_reached():
    with np.errstate(all="ignore"):
        scores = np.exp(leaf([1000.0, 1.0], "z"))
        picture = Picture(viz.draw((scores / scores.sum())[0]))
    assert banners(picture) == [("t₁ = exp(z)", " ▶ ∞ starts here ")]
    assert "holds NaN" in picture.nodes[-1] and "holds ∞" in picture.node("sum(t₁)")


def test_a_masks_infinity_is_no_origin():
    x = leaf(np.ones((2, 2)))
    assert (
        "starts"
        not in viz.draw(F.scaled_dot_product_attention(x, x, x, is_causal=True).sum()).source
    )


@pytest.mark.parametrize("max_nodes", [3, 9, 200])
def test_an_origin_is_never_hidden_among_the_nodes_left_out(max_nodes):
    y = leaf(1.0)
    for step in range(300):
        y = np.sqrt(y - y.item()) + 1 if step == 150 else y + 0.5
    picture = Picture(viz.draw(y, max_nodes=max_nodes, unroll=True))
    ((heading, banner),) = banners(picture)
    assert "sqrt" in heading + banner and len(picture.nodes) <= max_nodes


def test_a_folded_block_names_the_repeat_in_which_it_began():
    model = small_gpt()
    model.h[7].mlp.c_fc.weight.data[0, 0] = np.nan
    ((heading, banner),) = banners(Picture(viz.draw_model(model, TOKENS)))
    assert heading.endswith("c_fc: Linear") and "NaN starts in h.7.mlp.c_fc.weight" in banner


class Shared(nn.Module):
    def __init__(self):
        self.conv = nn.Conv2d(1, 1, 1)

    def forward(self, x):
        for _ in range(12):
            x = F.interpolate(self.conv(x), scale_factor=2)[..., :2, :2]
        return x


def test_a_function_is_one_node_and_shared_weights_say_so():
    picture = Picture(viz.draw_model(Shared(), np.ones((1, 1, 2, 2)), unroll=True))
    assert "interpolate" in picture.headings and "in turn, 2 parameters, shared" in picture.text
    assert "shares wte.weight" in viz.draw_model(small_gpt(), TOKENS).source
