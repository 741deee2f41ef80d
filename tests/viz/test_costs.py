"""The cost of each module, and the choice of which to fold."""

import numpy as np
import pytest

import tinygrad_mlp as tg
from tests.viz.large_models import GPT2
from tests.viz.reading import Picture
from tinygrad_mlp import nn, viz
from tinygrad_mlp.viz.graph.from_model import graph_of_model

TOKENS = np.array([[1, 5, 2, 7]])


def cost(model, *inputs):
    return graph_of_model(model, inputs, None, None, with_costs=True).vertices[-1].scope[0].cost


class Call(nn.Module):
    def __init__(self, function):
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    ("model", "shape", "count"),
    [
        (nn.Linear(5, 7), (2, 3, 5), 2 * 3 * 5 * 7),
        (nn.Conv2d(4, 6, 3, groups=2), (2, 4, 5, 5), 2 * 6 * 3 * 3 * (2 * 9)),
        (nn.ConvTranspose2d(4, 6, 3, stride=2), (2, 4, 5, 5), 2 * 4 * 5 * 5 * (6 * 9)),
        (nn.RNN(2, 3), (4, 5, 2), 4 * 5 * (2 * 3 + 3 * 3)),
        (nn.RNN(2, 3), (40, 5, 2), 40 * 5 * (2 * 3 + 3 * 3)),
        (nn.LSTM(2, 3), (4, 5, 2), 4 * 5 * (12 * 5 + 3 * 3)),
        (nn.LSTM(2, 3), (40, 5, 2), 40 * 5 * (12 * 5 + 3 * 3)),
        (nn.GRU(2, 3), (4, 5, 2), 4 * 5 * (9 * 5 + 2 * 3)),
        (nn.GRU(2, 3), (40, 5, 2), 40 * 5 * (9 * 5 + 2 * 3)),
        (Call(lambda x: np.einsum("bij,bkj->bik", x, x)), (2, 3, 5), 2 * 3 * 5 * 3),
        (Call(lambda x: x * x @ x[0]), (3, 5), 15 + 15),
        (nn.ReLU(), (3, 5), 0),
    ],
)
def test_multiplications(model, shape, count):
    assert cost(model, tg.randn(*shape))[:2] == (count, 0)


def test_a_count_that_leaves_out_an_op_says_so():
    assert "over 0 mult" in viz.draw_model(Call(np.linalg.inv), np.eye(2), costs=True).source


def test_saved_memory_counts_each_array_once_and_no_parameter():
    model, x = nn.MLP([100, 200, 300], "tanh"), np.ones((50, 100))
    assert cost(model, x).saved_bytes == 8 * 50 * (100 + 200)  # The input, and tanh's result.
    assert cost(model.requires_grad_(False), x).saved_bytes == 0


def test_recomputing_saves_only_the_input():
    model, x = nn.MLP([100, 200, 200, 300], "tanh"), np.ones((50, 100))
    assert cost(Call(tg.recompute(model)), x).saved_bytes == x.nbytes


def test_each_call_of_a_module_has_its_own_time(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])
    inner = Call(lambda x: clock.__setitem__(0, clock[0] + len(x)) or x[:1])
    picture = Picture(viz.draw_model(nn.Sequential(inner, inner), np.ones(5), costs=True, depth=1))
    assert [node[2][:3] for node in picture.nodes[1:]] == ["5 s", "1 s"]


def test_time_is_the_modules_own(monkeypatch):
    clock = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: clock[0])

    def taking(seconds):
        return Call(lambda x: clock.__setitem__(0, clock[0] + seconds) or x * 2)

    model = nn.Sequential(taking(0.002), taking(1.5))
    picture = Picture(viz.draw_model(model, np.ones(1500), costs=True, depth=1))
    assert picture.node("0: Call")[1:3] == ["1.5K multiplications", "2 ms, 0 B saved"]
    assert picture.boxes[0] == ["Sequential", "3K multiplications", "1.5 s, 0 B saved"]


def test_costs_leave_the_model_and_the_random_state_alone():
    model, x = nn.Sequential(nn.BatchNorm1d(2), nn.Dropout()), tg.randn(4, 2)
    tg.manual_seed(1)
    viz.draw_model(model, x, costs=True)
    drawn = tg.rand(1).item()
    tg.manual_seed(1)
    assert tg.rand(1).item() == drawn and not model[0].running_mean.data.any()


def test_a_repeated_block_gives_the_cost_of_each():
    picture = Picture(viz.draw_model(nn.MLP([3] * 52, "tanh"), np.ones(3), costs=True))
    assert picture.boxes[1][2] == "9 multiplications" and picture.boxes[1][3].endswith("each")


def folded(model, x, **options):
    headings = Picture(viz.draw_model(model, x, **options)).headings
    return sorted(heading.partition(": ")[0] for heading in headings if ": " in heading)


def test_fold_and_unfold_by_path_class_or_module():
    model, x = nn.Sequential(nn.MLP([2, 2, 2]), nn.MLP([2, 2, 1])), np.ones(2)
    assert folded(model, x, fold="0") == folded(model, x, fold=model[0]) == ["0"]
    assert folded(model, x, fold=nn.Linear) == ["0.0", "0.2", "1.0", "1.2"]
    assert folded(model, x, fold=["0.*", nn.ReLU]) == ["0.0", "0.1", "0.2", "1.1"]
    assert folded(model, x, depth=1, unfold="1.2") == ["0", "1.0", "1.1"]
    with pytest.raises(ValueError, match=r"'head', which is no path.* '0', '0.0'"):
        viz.draw_model(model, x, fold="head")


def test_the_choice_holds_in_a_model_that_is_folded_to_fit():
    model = GPT2(width=8, heads=2, symbols=10, context=4)
    assert "attn" in folded(model, TOKENS, fold="h.*.attn")
    assert (
        "h.3.mlp.c_fc: Linear" in Picture(viz.draw_model(model, TOKENS, unfold="h.3.mlp")).headings
    )
    assert "mlp.c_fc" not in folded(model, TOKENS, fold="h.*.mlp")
