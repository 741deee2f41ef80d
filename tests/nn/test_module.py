import copy
import multiprocessing
import operator
import pickle
import threading
from collections import OrderedDict
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import tinygrad_mlp as tg
from tinygrad_mlp import Tensor, nn


class Holder(nn.Module):
    def __init__(self, **attributes):  # No super().__init__(): it is not needed.
        vars(self).update(attributes)

    def forward(self, x):
        return self.body(x)


def names(pairs):
    return [name for name, _ in pairs]


def tied():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    return model


def test_layers_in_a_plain_list_are_found():
    assert len(Holder(layers=[nn.Linear(2, 3), nn.Linear(3, 1)]).parameters()) == 4


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        *[(kind, (2, 2)) for kind in (nn.Linear, nn.Embedding, nn.LSTMCell, nn.GRUCell)],
        *[(kind, (2,)) for kind in (nn.LayerNorm, nn.BatchNorm1d, nn.BatchNorm2d, nn.Perceptron)],
        (nn.Conv2d, (1, 1, 1)),
    ],
)
def test_a_parameter_replaced_by_a_plain_value_is_refused(kind, sizes):
    layer = kind(*sizes)
    for name, parameter in layer.named_parameters():
        for value in (parameter * 2, parameter.detach(), parameter.numpy()):
            with pytest.raises(TypeError, match=f"{kind.__name__}.{name} is a Parameter"):
                setattr(layer, name, value)
        assert getattr(layer, name) is parameter


def test_a_parameter_may_be_removed_or_become_a_buffer():
    layer = nn.Linear(2, 2)
    layer.bias = None
    del layer.weight
    layer.register_buffer("weight", np.eye(2))
    assert layer.parameters() == [] and list(layer.state_dict()) == ["weight"]


def test_paths_go_through_lists_tuples_and_dicts():
    model = Holder(
        parts={"a": (None, [nn.Linear(1, 1, bias=False)]), 3: nn.Parameter(1)},
        scale=nn.Parameter([1.0]),
        constant=Tensor([1.0]),
    )
    assert names(model.named_parameters()) == ["parts.3", "scale", "parts.a.1.0.weight"]
    assert names(model.named_parameters(recurse=False)) == ["parts.3", "scale"]
    assert names(model.named_modules()) == ["", "parts.a.1.0"]
    model.parts["b"] = nn.ReLU()
    assert names(model.named_children()) == ["parts.a.1.0", "parts.b"]


def test_layers_in_an_unnamed_collection_are_not_silently_left_out():
    with pytest.raises(TypeError, match="layers is a set"):
        Holder(layers={nn.Linear(1, 1)}).parameters()


def test_two_things_under_one_key_are_refused():
    with pytest.raises(ValueError, match=r"parts\.1"):
        Holder(parts={1: nn.Parameter(1), "1": nn.Parameter(2)}).state_dict()


def test_tied_weights_count_once_and_are_saved_under_both_keys():
    model = tied()
    assert names(model.named_parameters()) == ["0.weight", "0.bias", "1.bias"]
    assert list(model.state_dict()) == ["0.weight", "0.bias", "1.weight", "1.bias"]
    with pytest.raises(ValueError, match=r"1\.weight: differs from 0\.weight"):
        model.load_state_dict(model.state_dict() | {"1.weight": np.ones((2, 2))})


def test_references_back_to_a_parent_do_not_loop():
    model = Holder(body=nn.Linear(1, 1), loop=[])
    model.body.parent = model
    model.loop.append(model.loop)
    assert list(model.eval().state_dict()) == ["body.weight", "body.bias"]
    assert not model.body.training
    assert "..." in repr(model)


def test_buffers_are_saved_and_converted_but_not_trained():
    model = Holder()
    model.register_buffer("mean", [1.0, 2.0])
    model.register_buffer("mask", np.eye(2, dtype=bool), persistent=False)
    model.register_buffer("absent", None)
    assert model.parameters() == [] and Holder().buffers() == []
    assert [buffer.dtype for buffer in model.float().buffers()] == [np.float32, bool]
    model.mean = np.array([3.0, 4.0])
    assert {key: value.tolist() for key, value in model.state_dict().items()} == {"mean": [3, 4]}
    with pytest.raises(ValueError, match="unused name"):
        model.register_buffer("forward", [1.0])


def test_apply_visits_children_first_and_each_once():
    shared, visited = nn.Tanh(), []
    model = nn.Sequential(nn.Sequential(shared), shared)
    assert model.apply(visited.append) is model
    assert visited == [shared, model[0], model]


def test_train_reaches_every_module_and_respects_an_override():
    class AlwaysEval(nn.Dropout):
        def train(self, mode=True):
            return super().train(False)

    model = Holder(layers=[nn.Sequential(nn.Dropout()), AlwaysEval()])
    assert not any(module.training for module in model.eval().modules())
    assert [module.training for module in model.train().modules()] == [True, True, True, False]
    with pytest.raises(TypeError, match=r"tg\.fit"):
        model.train(np.ones(3))


def test_frozen_layers_get_no_gradient_until_thawed():
    model = nn.MLP([2, 2, 1], "tanh")
    model[0].requires_grad_(False)
    model(np.ones(2)).backward()
    assert [p.grad is None for p in model.parameters()] == [True, True, False, False]
    model.zero_grad(set_to_none=False)
    assert model[2].bias.grad == 0
    model.zero_grad()
    assert model[2].bias.grad is None
    model.requires_grad_()(np.ones(2)).backward()
    assert all(p.grad is not None for p in model.parameters())


def test_state_is_a_snapshot_and_loading_keeps_tensors_and_dtype():
    model = nn.Linear(2, 1, dtype=np.float32)
    weight, state = model.weight, model.state_dict()
    state["bias"][0] = 5
    assert model.bias.item() == 0
    model.load_state_dict({"weight": [[1, 2]], "bias": state["bias"]})
    state["bias"][0] = 6
    assert model.weight is weight and weight.dtype == np.float32 and weight.requires_grad
    assert model([1, 1]).item() == 8


def test_a_failed_load_names_every_problem_and_changes_nothing():
    model = nn.Sequential(nn.Linear(2, 2), nn.BatchNorm1d(2)).float()
    before = model.state_dict()
    state = {key: value + 1 for key, value in before.items() if key != "0.bias"}
    bad = {"1.weight": np.ones(3), "1.bias": ["a", "b"], "1.running_var": [1e300, 1], "extra": 0}
    with pytest.raises(ValueError) as caught:
        model.load_state_dict(state | bad | {"1.num_batches_tracked": 0.5})
    for part in [*bad, "0.bias: missing", "(3,)", "(2,)", "1.num_batches_tracked"]:
        assert part in str(caught.value)
    np.testing.assert_equal(model.state_dict(), before)


def test_a_lenient_load_reports_what_it_passed_over():
    model = nn.Linear(1, 1)
    report = model.load_state_dict({"bias": [2], "extra": [1]}, strict=False)
    assert (report.missing_keys, report.unexpected_keys) == (["weight"], ["extra"])
    assert model.bias.item() == 2
    with pytest.raises(ValueError, match="shape"):
        model.load_state_dict({"bias": [1, 2]}, strict=False)


def test_astype_converts_in_place_and_layers_follow_their_parameters():
    model = nn.Linear(2, 1)
    weight = model.weight
    model(np.ones(2)).backward()
    assert model.astype(np.float32) is model and model.weight is weight
    assert weight.grad.dtype == model(np.ones(2)).dtype == np.float32
    assert model.to("cpu")([True, False]).dtype == np.float32
    assert model.to(np.float64)(np.ones(2, np.float32)).dtype == np.float64
    with pytest.raises(TypeError, match="float dtype"):
        model.astype(int)
    with pytest.raises(ValueError, match="CPU"):
        model.to("cuda")


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_keep_ties_and_freezing_and_train_apart(clone):
    model = tied()
    model[0].bias.requires_grad = False
    twin = clone(model)
    twin(np.ones(2)).sum().backward()
    assert twin[0].weight is twin[1].weight and type(twin[0].weight) is nn.Parameter
    assert twin[0].bias.grad is None and twin[0].weight.grad is not None
    assert model[0].weight.grad is None


def test_a_model_runs_in_a_process_pool():
    model = nn.MLP([2, 3, 1], nn.functional.tanh)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(operator.call, model, [1, 2]).result().item() == model([1, 2]).item()
        with pytest.raises(ValueError, match="in layer 0"):
            pool.submit(operator.call, model, [1]).result()


def test_a_shape_error_names_the_layer_by_its_path_once():
    model = Holder(body=nn.Sequential(nn.Linear(2, 3), nn.Sequential(nn.Tanh(), nn.Linear(4, 1))))
    with pytest.raises(
        ValueError, match=r"^in layer body\.1\.1 \(Linear\): a .*\(1, 4\).*\(5, 3\)"
    ):
        model(np.ones((5, 2)))


def test_a_users_own_exception_passes_through_unchanged():
    class Particular(ValueError):
        pass

    def fail(x):
        raise Particular("mine")

    with pytest.raises(Particular) as caught:
        nn.Sequential(Holder(body=fail))(1)
    assert caught.value.args == ("mine",)


def test_a_module_without_forward_says_so():
    with pytest.raises(NotImplementedError, match="ModuleList has no forward"):
        nn.ModuleList()(1)


def test_repr():
    assert repr(nn.Sequential(nn.MLP([2, 1], bias=False), nn.Dropout(0.1))) == (
        "Sequential(\n"
        "  (0): MLP(\n"
        "    (0): Linear(in_features=2, out_features=1, bias=False)\n"
        "  )\n"
        "  (1): Dropout(p=0.1)\n"
        ")"
    )


def test_summary_shows_shapes_and_counts():
    model = nn.MLP([100, 20, 3])
    model[2].requires_grad_(False)
    lines = [" ".join(line.split()) for line in repr(model.summary(np.ones((7, 100)))).split("\n")]
    assert "0 Linear (7, 20) weight (20, 100), bias (20,) 2,020" in lines
    assert lines[-1] == "2,083 parameters: 2,020 trainable, 63 frozen"
    assert "Output" not in model.summary()
    assert "8 parameters" in tied().summary()


@pytest.mark.parametrize("width", [2, 3])
def test_summary_leaves_no_trace_even_if_the_call_fails(width):
    class Restless(Holder):
        def forward(self, x):
            self.calls += 1
            self.total += 1
            return self.body(x + tg.randn(1))

    model = Restless(body=nn.BatchNorm1d(2), calls=0, lock=threading.Lock())
    model.register_buffer("total", 0)
    before, attributes = model.state_dict(), dict(vars(model))
    tg.manual_seed(3)
    try:
        assert "(1, 2)" in model.summary(np.ones((1, width)))
    except ValueError:
        assert width == 3
    drawn = tg.rand(1).item()
    tg.manual_seed(3)
    assert drawn == tg.rand(1).item()
    assert model.body.training and model.calls == 0 and list(vars(model)) == list(attributes)
    np.testing.assert_equal(model.state_dict(), before)


def test_sequential_indexes_slices_and_grows():
    a, b, c = nn.Linear(1, 1), nn.Tanh(), nn.Linear(1, 1)
    model = nn.Sequential(a, b, c)
    assert (len(model), model[-1], list(model[:2])) == (3, c, [a, b])
    assert model[1:](a([1.0])).item() == model([1.0]).item()
    assert names(model[1:].append(a).named_children()) == ["1", "2", "3"]
    model[1] = relu = nn.ReLU()
    del model[0]
    assert model.insert(1, b).named_children() == [("0", relu), ("1", b), ("2", c)]
    with pytest.raises(IndexError, match="3 modules"):
        model[3]


def test_sequential_takes_names_and_repeats_a_shared_layer():
    tanh = nn.Tanh()
    model = nn.Sequential(OrderedDict(first=tanh, again=tanh))
    assert model.first is tanh and model(1.0).item() == np.tanh(np.tanh(1))


@pytest.mark.parametrize(
    ("layer", "remedy"),
    [(nn.ReLU, r"ReLU\(\.\.\.\)"), ([nn.ReLU()], "Unpack"), (np.tanh, "forward")],
)
def test_sequential_refuses_what_is_not_a_module(layer, remedy):
    with pytest.raises(TypeError, match=remedy):
        nn.Sequential(layer)


def test_module_list_and_dict():
    blocks = nn.ModuleList(nn.Linear(1, 1, bias=False) for _ in range(2))
    parts = nn.ModuleDict({"blocks": blocks, "spare": nn.ReLU()})
    parts["head"] = blocks[:1]
    del parts["spare"]
    assert "head" in parts and list(parts.keys()) == ["blocks", "head"] and parts.blocks is blocks
    assert list(parts.state_dict()) == ["blocks.0.weight", "blocks.1.weight", "head.0.weight"]
    with pytest.raises(ValueError, match="unused name"):
        parts["train"] = nn.ReLU()


def test_a_list_of_parameters():
    first = nn.Parameter([1.0])
    held = nn.ParameterList([first, np.ones(2)])
    held += [np.ones(3)]
    assert held[0] is first and [p.size for p in held[1:]] == [2, 3]
    assert list(nn.Sequential(held).state_dict()) == ["0.0", "0.1", "0.2"]
    assert repr(held) == "ParameterList(0: (1,), 1: (2,), 2: (3,))"
    with pytest.raises(TypeError, match="holds Parameters, not a Linear"):
        held.extend([first, nn.Linear(1, 1)])
    assert len(held) == 3


def test_a_dict_of_parameters():
    held = nn.ParameterDict({"b": np.ones(2), "a": nn.Parameter([1.0])})
    held["c"] = np.ones(3)
    assert list(held.state_dict()) == list(held) == ["a", "b", "c"]
    assert held.pop("b").size == 2 and "b" not in held and held.get("b") is None
    assert held.a is held["a"] is held.parameters()[0]
