"""Values, gradients, defaults, state keys and training paths, against PyTorch."""

import inspect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_mlp as tg
from tests.nn.table import STRATEGIES
from tinygrad_mlp import Tensor, nn, optim
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.ops.trees import leaves, map_leaves

pytestmark = [
    pytest.mark.torch,
    pytest.mark.filterwarnings("ignore:Using padding='same'"),
    pytest.mark.filterwarnings("ignore:enable_nested_tensor is True"),
    pytest.mark.filterwarnings("ignore:reduction. 'mean' divides"),
]

OURS_ALONE = {
    "functional_call",
    "MLP",
    "Perceptron",
    "HalfSquaredErrorLoss",
    "half_squared_error",
    "step",
    "identity",
}


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


def assert_close(ours, theirs, tolerance=1e-9):
    theirs = theirs.detach().numpy()
    assert np.shape(ours) == theirs.shape
    np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def assert_same_state(ours, theirs, tolerance=1e-9):
    assert list(ours.state_dict()) == list(theirs.state_dict())
    for key, value in theirs.state_dict().items():
        assert ours.state_dict()[key].dtype == value.numpy().dtype
        assert_close(ours.state_dict()[key], value, tolerance)


def copy_state(ours, theirs, torch):
    theirs.double().load_state_dict({k: torch.tensor(v) for k, v in ours.state_dict().items()})


@pytest.mark.parametrize(
    "name", sorted(set(STRATEGIES) - OURS_ALONE - {"Dropout", "Dropout1d", "Dropout2d"})
)
@settings(max_examples=max(100, settings().max_examples))
@given(data=st.data())
def test_values_gradients_and_state(torch, name, data):
    case = data.draw(STRATEGIES[name])
    weights = {k: torch.tensor(v) for k, v in case.settings.items() if isinstance(v, np.ndarray)}
    ours = case.ours()
    if name == "logsumexp":
        theirs = lambda x: torch.logsumexp(x, **case.settings)  # noqa: E731
    else:
        theirs = case._replace(settings=case.settings | weights).build(torch.nn)

    def converted(make):
        return map_leaves(
            lambda x: (
                make(x, requires_grad=x.dtype.kind == "f") if isinstance(x, np.ndarray) else x
            ),
            case.inputs,
        )

    our_inputs, their_inputs = converted(Tensor), converted(torch.tensor)
    sources = list(zip(leaves(our_inputs), leaves(their_inputs), strict=True))
    if isinstance(ours, nn.Module):
        case.build(nn).load_state_dict(theirs.state_dict(), strict=True)
        copy_state(ours, theirs, torch)
        sources += zip(ours.parameters(), theirs.parameters(), strict=True)

    outputs = zip(leaves(ours(*our_inputs)), leaves(theirs(*their_inputs)), strict=True)
    for our_out, their_out in outputs:
        assert_close(our_out.data, their_out)
        if not their_out.is_floating_point():  # The indices of maxima.
            continue
        upstream = np.random.default_rng(0).normal(size=our_out.shape)
        our_out.backward(upstream, retain_graph=True)
        their_out.backward(torch.tensor(upstream), retain_graph=True)
    for mine, other in sources:
        if isinstance(mine, Tensor) and mine.requires_grad:
            # PyTorch drops a mask that it finds to be causal, as [[0.0]] is.
            assert_close(mine.grad, torch.zeros_like(other) if other.grad is None else other.grad)
    if isinstance(ours, nn.Module):
        assert_same_state(ours, theirs)


@pytest.mark.parametrize("path", ["", "functional", "init", "utils"])
def test_arguments_have_the_same_names_positions_and_defaults(torch, path):
    ours, theirs = (getattr(root, path) if path else root for root in (nn, torch.nn))
    # Here PyTorch takes anything, or has a default that it fills in later.
    exempt = {"Module", "Parameter", "Sequential", "Identity", "logsumexp", "functional_call"}
    compared = 0
    for name in set(ours.__all__) - OURS_ALONE - exempt - {"functional", "init", "utils", "rnn"}:
        if inspect.isbuiltin(getattr(theirs, name)):  # Written in C++, with no signature.
            continue
        wanted = inspect.signature(getattr(theirs, name)).parameters
        if "args" in wanted:
            continue
        compared += 1
        for position, (key, given_) in enumerate(
            inspect.signature(getattr(ours, name)).parameters.items()
        ):
            if key != "axis":
                defaults = [
                    getattr(p.default, "__name__", p.default) for p in (given_, wanted[key])
                ]
                assert defaults[0] == defaults[1], (name, key)
                assert given_.kind == given_.KEYWORD_ONLY or list(wanted)[position] == key, name
    assert compared


def convolutional(nn):
    layers = nn.Sequential(
        *(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.Conv2d(4, 6, 3, padding=2, dilation=2, groups=2, bias=False), nn.BatchNorm2d(6)),
        *(nn.ELU(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(24, 5, bias=False)),
        *(nn.BatchNorm1d(5, momentum=None), nn.SiLU(), nn.Linear(5, 3)),
    )
    images = np.random.default_rng(0).normal(size=(12, 1, 8, 8))
    images[..., :5, :] = 0  # A flat background, as in scanned digits, makes ties.
    return layers, images


def sequential(nn):
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.parts = nn.ModuleDict({"table": nn.Embedding(3, 4, padding_idx=0)})
            self.norm, self.mix, self.gelu = nn.LayerNorm(4), nn.Linear(4, 4), nn.GELU()
            self.cells = nn.ModuleList([nn.LSTMCell(4, 4), nn.GRUCell(4, 4)])
            self.head = nn.Linear(4, 3, bias=False)
            self.head.weight = self.parts.table.weight

        def forward(self, tokens):
            x = self.norm(self.parts.table(tokens))
            x = x + nn.functional.scaled_dot_product_attention(x, self.mix(x), x, is_causal=True)
            state = hidden = None
            for t in range(x.shape[1]):
                state = self.cells[0](self.gelu(x[:, t]), state)
                hidden = self.cells[1](state[0], hidden)
            return self.head(hidden)

    return Reader(), np.random.default_rng(0).integers(0, 3, (12, 4))


@pytest.mark.parametrize("build", [convolutional, sequential])
def test_training_follows_the_same_path(torch, build):
    (ours, x), (theirs, _) = build(nn), build(torch.nn)
    copy_state(ours, theirs, torch)
    labels = np.arange(len(x)) % 3
    for model, layers, optimizers, convert in [
        (ours, nn, optim, tg.tensor),
        (theirs, torch.nn, torch.optim, torch.tensor),
    ]:
        optimizer = optimizers.SGD(model.parameters(), lr=0.1, momentum=0.9)
        for _ in range(25):
            optimizer.zero_grad()
            layers.CrossEntropyLoss()(model(convert(x)), convert(labels)).backward()
            layers.utils.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
    assert_same_state(ours, theirs, 1e-7)
    assert_close(ours.eval()(x).data, theirs.eval()(torch.tensor(x)), 1e-7)


def test_a_state_dict_loads_straight_from_pytorch(torch):
    (ours, _), (theirs, _) = convolutional(nn), convolutional(torch.nn)
    ours.float().load_state_dict(theirs.state_dict())
    assert_same_state(ours, theirs, 0)


@pytest.mark.parametrize(
    "name", ["xavier_normal_", "xavier_uniform_", "kaiming_normal_", "kaiming_uniform_"]
)
def test_initialisers_have_the_same_spread(torch, name):
    torch.manual_seed(0)
    ours = getattr(nn.init, name)(tg.zeros(200, 50, 3, 3))
    theirs = getattr(torch.nn.init, name)(torch.zeros(200, 50, 3, 3))
    assert ours.data.std() == pytest.approx(theirs.std().item(), rel=0.02)


def in_both(torch, function, values):
    """Our result and gradient, and PyTorch's. `function` takes `nn.functional` and a converter."""
    found = []
    for functional, convert in [(F, tg.tensor), (torch.nn.functional, torch.tensor)]:
        x = convert(np.array(values, float), requires_grad=True)
        out = function(functional, x, convert)
        out.sum().backward()
        found.append((np.ravel(out.tolist()), np.ravel(x.grad.tolist())))
    return found


def test_the_gradients_of_relu_and_max_pooling_at_nan(torch):
    (_, ours), (_, theirs) = in_both(torch, lambda F, x, _: F.relu(x), [np.nan, 1])
    assert (ours.tolist(), theirs.tolist()) == ([1, 1], [1, 1])
    image = [[[np.nan, 1], [np.nan, 2]]]
    (_, ours), (_, theirs) = in_both(torch, lambda F, x, _: F.max_pool2d(x, 2), image)
    assert (ours.tolist(), theirs.tolist()) == ([0, 0, 0, 0], [0, 0, 1, 0])


@pytest.mark.parametrize("window", [(2, 2, 1), (3, 1, 1), (3, 2, 1, 1, True)])
def test_padding_takes_no_gradient_from_minus_infinity(torch, window):
    image = np.full((1, 4, 4), -np.inf)
    ours, theirs = in_both(torch, lambda F, x, _: F.max_pool2d(x, *window), image)
    np.testing.assert_equal(ours, theirs)


@pytest.mark.parametrize("name", ["cross_entropy", "nll_loss"])
@pytest.mark.parametrize(
    ("labels", "weight", "is_zero"),
    [([0, 0], [0.0, 1], True), ([-100, -100], [1.0, 1], True), ([0, 1], [-1.0, 1], False)],
)
def test_a_mean_over_no_weight_is_the_sum(torch, name, labels, weight, is_zero):
    def loss(F, x, convert, reduction="mean"):
        given = convert(np.array(labels)), convert(np.array(weight))
        return getattr(F, name)(x, *given, reduction=reduction)

    scores = [[1, 2], [3, 5]]
    ours, (theirs, _) = in_both(torch, loss, scores)
    _, summed = in_both(torch, lambda *args: loss(*args, "sum"), scores)
    assert not np.isfinite(theirs).any()
    np.testing.assert_allclose(np.concatenate(ours), np.concatenate(summed), atol=1e-12)
    assert np.concatenate(ours).any() != is_zero


def test_pooling_and_dropout_turn_integers_into_floats(torch):
    image, theirs = np.array([[[1, 2], [3, 5]]]), torch.nn.functional
    for name, our_value, their_value in [("max_pool2d", 5, 5), ("avg_pool2d", 2.75, 2)]:
        mine, other = getattr(F, name)(image, 2), getattr(theirs, name)(torch.tensor(image), 2)
        assert (mine.item(), mine.dtype) == (our_value, np.float64)
        assert (other.item(), other.dtype) == (their_value, torch.int64)
    for x in (image, image > 2):
        assert F.dropout(x).dtype == F.dropout(x, training=False).dtype == np.float64
        assert theirs.dropout(torch.tensor(x), training=False).numpy().dtype == x.dtype
        with pytest.raises(RuntimeError, match="can't be cast"):
            theirs.dropout(torch.tensor(x))


def test_one_hot(torch):
    labels = np.array([[0, 3], [1, 1]])
    assert_close(F.one_hot(labels).data, torch.nn.functional.one_hot(torch.tensor(labels)))


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "linear", "area"])
def test_resizing_picks_the_same_neighbours(torch, mode):
    options = [{"size": size} for size in range(1, 50)]
    options += [{"scale_factor": tenths / 10} for tenths in range(5, 40)]
    for length in range(2, 30):
        x = np.arange(float(length))[None, None]
        for each in options:
            theirs = torch.nn.functional.interpolate(torch.tensor(x), mode=mode, **each)
            assert_close(F.interpolate(x, mode=mode, **each).data, theirs)


def test_the_same_layers_reset_and_take_a_device(torch):
    for name in {name for name in nn.__all__ if name[0].isupper()} - OURS_ALONE:
        ours, theirs = getattr(nn, name), getattr(torch.nn, name)
        assert hasattr(ours, "reset_parameters") == hasattr(theirs, "reset_parameters"), name
        for option in {"device", "inplace"} & set(inspect.signature(theirs).parameters):
            assert option in inspect.signature(ours).parameters, name
