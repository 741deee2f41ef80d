"""Modules, layers and losses do what PyTorch's do, in what its own samples leave out."""

import importlib
import inspect
import math

import numpy as np
import pytest

import tinygrad_mlp as tg
import tinygrad_mlp.torch as ours

NAN = math.nan

BUILT = {
    "Linear": (150, 400),
    "Conv1d": (20, 400, 3, 1, 0, 1, 2),
    "Conv2d": (10, 400, 3),
    "ConvTranspose1d": (10, 400, 3),
    "ConvTranspose2d": (10, 400, 2, 1, 0, 0, 2),
    "Embedding": (100, 50, 0),
    **dict.fromkeys(["RNN", "GRU", "LSTM", "RNNCell", "GRUCell", "LSTMCell"], (20, 200)),
    "MultiheadAttention": (200, 2, 0.0, True, True, False, 30, 40),
    **dict.fromkeys(["TransformerEncoderLayer", "TransformerDecoderLayer"], (100, 2, 200)),
    "Transformer": (100, 2, 1, 1, 200),
    **dict.fromkeys(["BatchNorm1d", "BatchNorm2d", "LayerNorm", "RMSNorm", "PReLU"], (4,)),
    "InstanceNorm2d": (4, 1e-5, 0.1, True),
    "GroupNorm": (2, 4),
}


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("name", BUILT)
def test_initial_weights_have_pytorch_s_distribution(name):
    import torch
    from scipy.stats import ks_2samp

    torch.manual_seed(0)
    found, expected = (getattr(x.nn, name)(*BUILT[name]).state_dict() for x in (ours, torch))
    assert list(found) == list(expected)
    for key in found:
        x, y = found[key].numpy().ravel(), expected[key].numpy().ravel()
        assert x.dtype == y.dtype
        if y.min() == y.max():
            assert (x == y).all(), key
        else:
            assert ks_2samp(x, y, method="asymp").pvalue > 1e-4, key


@pytest.mark.parametrize("name", [x for x in BUILT if "Transformer" not in x or x == "Transformer"])
@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
def test_a_subclass_sets_its_own_initial_weights(torch, name):
    def reset(self):
        for parameter in self.parameters():
            torch.nn.init.constant_(parameter, 7)

    methods = {"reset_parameters": reset, "_reset_parameters": reset}
    layer = type("Own", (getattr(torch.nn, name),), methods)(*BUILT[name])
    assert all((parameter == 7).all() for parameter in layer.parameters())


def positional(function):
    """The names that it takes by position, with those that `accepting` adds."""
    found = inspect.signature(function).parameters.values()
    later = inspect.getclosurevars(function).nonlocals.get("later", [])
    return [x.name for x in found if x.kind is x.POSITIONAL_OR_KEYWORD] + later


@pytest.mark.torch
@pytest.mark.parametrize("path", ["nn", "nn.functional", "nn.utils", "optim", "optim.lr_scheduler"])
def test_arguments_come_in_pytorch_s_order(path):
    theirs, own = (importlib.import_module(f"{x}.{path}") for x in ("torch", ours.__name__))
    compared = 0
    for name in vars(own).keys() & vars(theirs).keys():
        pair = [getattr(module, name) for module in (own, theirs)]
        pair = [x.__init__ if isinstance(x, type) else x for x in pair]
        if all(map(inspect.isfunction, pair)) and not name.startswith("_"):
            found, expected = map(positional, pair)
            expected = expected[:-2] if name == "Hardtanh" else expected  # Two are deprecated.
            assert found[: len(expected)] == expected, name
            compared += 1
    assert compared > 3


def test_options_by_position(torch):
    assert torch.nn.Linear(2, 3, False, "cpu", torch.float64).weight.dtype == torch.float64
    table = torch.nn.Embedding(2, 3, None, None, 2, False, False, None, False, "cpu", torch.float64)
    assert table.weight.dtype == torch.float64
    loss = torch.nn.CrossEntropyLoss(None, None, 3, None, "sum", 0.5)
    assert (loss.ignore_index, loss.reduction, loss.label_smoothing) == (3, "sum", 0.5)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("nn.Embedding(2, 2, None, 1.0)", "rescale the rows"),
        ("nn.Embedding.from_pretrained(x[0, 0], sparse=True)", "Leave it out"),
        ("nn.InstanceNorm2d(2, track_running_stats=True)", "track_running_stats=False"),
        ("nn.Linear(1, 1).load_state_dict({}, assign=True)", "Leave it out"),
        ("F.l1_loss(x, x, size_average=False)", "reduction='sum'"),
        ("nn.L1Loss(reduce=False)", "reduction='none'"),
        ("F.mse_loss(x, x, weight=x)", "reduction='none'"),
        ("F.interpolate(x, 2, mode='bilinear', antialias=True)", "mode='area'"),
        ("F.interpolate(x, 2, mode='bicubic')", "mode='bilinear'"),
        ("F.scaled_dot_product_attention(x, x, x, enable_gqa=True)", "repeat_interleave"),
        ("F.avg_pool2d(x.long(), 2)", r"input\.float"),
        ("nn.MaxPool2d(2)(x.long())", r"input\.float"),
        ("nn.Dropout().eval()(x.long())", r"input\.float"),
    ],
)
def test_what_we_cannot_follow_says_what_to_write(line, advice):
    with pytest.raises(NotImplementedError, match=advice):
        eval(line, {"nn": ours.nn, "F": ours.nn.functional, "x": ours.ones(1, 1, 2, 2)})


@pytest.mark.parametrize(
    "name", ["ReLU", "LeakyReLU", "ELU", "SiLU", "SELU", "Mish", "ReLU6", "Hardtanh"]
)
def test_an_activation_in_place_changes_its_input_and_what_that_views(torch, name):
    layer, results = getattr(torch.nn, name), []
    for is_in_place in (True, False):
        leaf = torch.tensor([[-2.0, 0.5, 7.0]], requires_grad=True)
        base = leaf * 1
        out = layer(inplace=is_in_place)(row := base[0])
        assert (out is row) == is_in_place
        (result := base[0] if is_in_place else out).sum().backward()
        results.append([result.tolist(), leaf.grad[0].tolist()])
    np.testing.assert_allclose(*results, 1e-6)


def test_relu_keeps_integers_and_passes_a_gradient_to_nan(torch):
    assert torch.nn.ReLU()(torch.tensor([-1, 2])).dtype == torch.int64
    x = torch.tensor([NAN, 0.0, -1.0, 1.0], requires_grad=True)
    torch.nn.ReLU()(x).sum().backward()
    assert x.grad.tolist() == [1, 0, 0, 1]


@pytest.mark.parametrize(("name", "size"), [("MaxPool2d", 2), ("AdaptiveMaxPool2d", (1, 2))])
def test_the_last_nan_wins_its_window(torch, name, size):
    x = torch.tensor([[[NAN, 9, 1, 3], [NAN, 0, 3, 2]]], requires_grad=True)
    getattr(torch.nn, name)(size)(x).sum().backward()
    assert x.grad.tolist() == [[[0, 0, 0, 1], [1, 0, 0, 0]]]
    assert getattr(torch.nn, name)(size, return_indices=True)(x)[1].tolist() == [[[4, 3]]]


@pytest.mark.parametrize("return_indices", [False, True])
def test_pooling_under_transforms(return_indices):
    def total(x):
        out = ours.nn.functional.max_pool2d(x, 2, return_indices=return_indices)
        return (out[0] * out[1] if return_indices else out).sum()

    batch = ours.randn(3, 1, 4, 4)
    batch[1, 0, 0, 0] = NAN
    expected = np.stack([np.asarray(tg.grad(total)(x)) for x in batch])
    compiled = tg.jit(tg.grad(total))
    np.testing.assert_array_equal([np.asarray(compiled(x)) for x in batch], expected)
    np.testing.assert_array_equal(tg.vmap(tg.grad(total))(batch), expected)


@pytest.mark.parametrize("name", ["cross_entropy", "nll_loss"])
def test_a_mean_of_no_labels_is_nan_with_no_gradient(torch, name):
    x = torch.ones(2, 3, requires_grad=True)
    loss = getattr(torch.nn.functional, name)(x, torch.tensor([-100, -100]))
    loss.backward()
    assert math.isnan(loss.item()) and not x.grad.any()


@pytest.mark.parametrize(
    "name",
    [
        *("mse_loss", "l1_loss", "smooth_l1_loss", "cross_entropy", "cosine_similarity"),
        "binary_cross_entropy_with_logits",
    ],
)
def test_a_wider_target_widens_the_loss(torch, name):
    loss = getattr(torch.nn.functional, name)(torch.rand(2, 3), torch.rand(2, 3).double())
    assert loss.dtype == torch.float64


def test_gumbel_softmax_draws_each_class_by_its_probability(torch):
    torch.manual_seed(0)
    logits = torch.tensor([[0.2], [0.8]]).log().repeat(1, 4000).requires_grad_()
    hard = torch.nn.functional.gumbel_softmax(logits, 0.5, hard=True, dim=0)
    assert hard.dtype == torch.float32 and hard.mean(1).tolist() == pytest.approx(
        [0.2, 0.8], abs=0.03
    )
    np.testing.assert_allclose(hard.detach().numpy(), hard.detach().numpy().round(), atol=1e-6)
    hard[0].sum().backward()
    assert logits.grad[0].mean() > 0 > logits.grad[1].mean()


def test_members_buffers_and_tied_weights(torch):
    nn = torch.nn
    model = nn.Sequential(nn.Embedding(3, 2), nn.Linear(2, 3), nn.BatchNorm1d(3))
    model[1].weight = model[0].weight
    assert list(model._modules) == ["0", "1", "2"] and model.get_submodule("1") is model[1]
    assert list(model[1]._parameters) == ["weight", "bias"]
    assert list(model[2]._buffers) == ["running_mean", "running_var", "num_batches_tracked"]
    assert len([*model.parameters()]) + 1 == len([*model.named_parameters(remove_duplicate=False)])
    assert model.get_parameter("1.weight") is model.double()[0].weight
    with pytest.raises(AttributeError):
        model.get_submodule("1.weight")

    state, source = model.state_dict(), torch.zeros(2)
    model.register_buffer("count", source)
    model(torch.tensor([0, 1]))
    model.count += 1
    assert state["2.num_batches_tracked"] == 1 and source.tolist() == [1, 1]
    model._modules["2"] = nn.Identity()
    assert list(model.state_dict()) == ["count", "0.weight", "1.weight", "1.bias"]


def test_parameters_as_one_vector(torch):
    layer, vector = torch.nn.Linear(2, 1), torch.arange(3.0)
    torch.nn.utils.vector_to_parameters(vector, layer.parameters())
    vector += 1
    assert (layer.weight.tolist(), layer.bias.tolist()) == ([[1, 2]], [3])
    joined = torch.nn.utils.parameters_to_vector(layer.parameters())
    assert joined.tolist() == [1, 2, 3] and joined.requires_grad


@pytest.mark.parametrize(
    ("path", "name"), [("", "Conv2d"), (".module", "Module"), (".batchnorm", "BatchNorm2d")]
)
def test_layers_are_also_in_nn_modules(torch, path, name):
    module = importlib.import_module(f"{torch.__name__}.nn.modules{path}")
    assert getattr(module, name) is getattr(torch.nn, name)
