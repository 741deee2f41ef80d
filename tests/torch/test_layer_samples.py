"""Our layers and their functions on PyTorch's own sample inputs. Each agrees, or raises."""

import copy
import inspect
from random import Random

import numpy as np
import pytest

import tinygrad_mlp.torch as ours
from tinygrad_mlp.nn import functional as plain

pytestmark = [
    pytest.mark.torch,
    # PyTorch's advice on its own samples. Ours is another class, and stays an error.
    pytest.mark.filterwarnings("ignore::UserWarning", "error::tinygrad_mlp.UsageWarning"),
    pytest.mark.filterwarnings(r"ignore:::torch"),
]

WITHOUT_SAMPLES = {
    *("Module", "ModuleDict", "ModuleList", "Parameter", "ParameterDict", "ParameterList"),
    *("CosineSimilarity", "Dropout", "Dropout1d", "Dropout2d", "Flatten", "Identity", "Upsample"),
    *("PixelShuffle", "PixelUnshuffle", "Sequential", "TransformerDecoder", "Unflatten"),
    *("dropout1d", "gumbel_softmax", "half_squared_error", "identity", "logsumexp", "step"),
}
LAYERS = [
    x for x in vars(ours.nn) if x[0].isupper() and x not in {*WITHOUT_SAMPLES, "TYPE_CHECKING"}
]
FUNCTIONS = [
    name
    for name, x in vars(ours.nn.functional).items()
    if inspect.isfunction(x)
    and (name in plain.__all__ or x.__module__ == ours.nn.functional.__name__)
    and name not in WITHOUT_SAMPLES
]

# The share of float samples that must run, where it is not all of them, and what is refused.
FLOORS = {
    **dict.fromkeys(["BatchNorm1d", "BatchNorm2d"], 0.9),  # Training on an empty batch.
    **dict.fromkeys(["InstanceNorm1d", "InstanceNorm2d"], 0.65),  # Running statistics.
    **dict.fromkeys(["group_norm", "layer_norm", "rms_norm"], 0.8),  # A negative eps.
    **dict.fromkeys(["batch_norm", "cosine_similarity", "normalize"], 0.8),  # Too few axes.
    "KLDivLoss": 0.5,  # Negative probabilities.
    "avg_pool2d": 0.85,  # A stride of ().
    "embedding": 0.5,  # max_norm, scale_grad_by_freq and sparse.
    "interpolate": 0.8,  # The bicubic mode.
}


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


def some(samples, most):
    """All of them, or a fixed choice from the few layers and functions that have hundreds."""
    samples = list(samples)
    return samples if len(samples) <= most else Random(0).sample(samples, most)


def translated(x, torch, sources):
    """`x` with our Tensors, dtypes and layers. It notes the pairs that need a gradient."""
    if isinstance(x, torch.Tensor):
        tensor = ours.tensor(x.detach().numpy(), requires_grad=x.requires_grad)
        if x.requires_grad:
            sources.append((tensor, x))
        return tensor
    if isinstance(x, list | tuple):
        items = [translated(item, torch, sources) for item in x]
        return items if isinstance(x, list) else tuple(items)
    if isinstance(x, dict):
        return {key: translated(item, torch, sources) for key, item in x.items()}
    if isinstance(x, torch.dtype):
        return getattr(ours, str(x).removeprefix("torch."))
    if isinstance(x, torch.nn.TransformerEncoderLayer):
        attention = x.self_attn
        sizes = attention.embed_dim, attention.num_heads, x.linear1.out_features, x.dropout.p
        options = {"batch_first": attention.batch_first, "norm_first": x.norm_first}
        options |= {"bias": x.linear1.bias is not None, "activation": x.activation.__name__}
        return ours.nn.TransformerEncoderLayer(*sizes, layer_norm_eps=x.norm1.eps, **options)
    return getattr(ours.nn.functional, x.__name__) if inspect.isroutine(x) else x


def separate(x, torch):
    """`x` with a leaf of its own for each use of a Tensor."""
    if isinstance(x, torch.Tensor):
        return x.detach().clone().requires_grad_(x.requires_grad)
    if type(x) in (list, tuple):
        return type(x)(separate(item, torch) for item in x)
    return {key: separate(item, torch) for key, item in x.items()} if type(x) is dict else x


def flat(x):
    return [leaf for item in x for leaf in flat(item)] if isinstance(x, tuple | list) else [x]


def assert_same(found, expected, are_values_fixed=True):
    if expected is None:
        assert found is None
        return
    assert isinstance(found, ours.Tensor)
    found, expected = found.detach().numpy(), expected.detach().numpy()
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    if are_values_fixed:
        rounding = 1e-9 if expected.dtype == np.float64 else 1e-4
        scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=1)
        np.testing.assert_allclose(found, expected, rounding, rounding * scale)


def compare(torch, found, expected, sources, is_random):
    """Results, and the gradients of a random weighting of them."""
    assert isinstance(found, tuple) == isinstance(expected, tuple)
    losses, random = [], np.random.default_rng(0)
    for x, y in zip(flat(found), flat(expected), strict=True):
        assert_same(x, y, not is_random)
        assert y is None or x.requires_grad == y.requires_grad
        if y is not None and y.requires_grad:
            weights = random.normal(size=y.shape).astype(x.dtype)
            losses.append(((x * ours.tensor(weights)).sum(), (y * torch.tensor(weights)).sum()))
    if losses:
        for parts in zip(*losses, strict=True):
            sum(parts).backward()
        for x, y in sources:
            assert_same(x.grad, y.grad, not is_random)


def draws(torch, call):
    """The result of a call of PyTorch's, and whether it drew random numbers."""
    before = torch.get_rng_state()
    return call(), not torch.equal(before, torch.get_rng_state())


def layer_samples(torch, name):
    from torch.testing._internal.common_modules import module_db

    for info in module_db:
        if info.module_cls.__name__ == name:
            for dtype, training in [("float64", True), ("float64", False), ("float32", True)]:
                torch.manual_seed(0)
                options = {"dtype": getattr(torch, dtype), "training": training}
                samples = info.module_inputs_func(info, "cpu", requires_grad=True, **options)
                for sample in some(samples, 10 if "Transformer" in name else 32):
                    yield sample, dtype, training


def check_layer(torch, name, sample, dtype, training):
    made, called = sample.constructor_input, sample.forward_input
    theirs = getattr(torch.nn, name)(*made.args, **made.kwargs).to(getattr(torch, dtype))
    args, options = separate((called.args, called.kwargs), torch)
    sources = []
    settings, more = translated((made.args, made.kwargs), torch, [])
    inputs, keywords = translated((args, options), torch, sources)
    layer = getattr(ours.nn, name)(*settings, **more).to(dtype).train(training)
    assert list(layer.state_dict()) == list(theirs.state_dict())
    layer.load_state_dict(copy.deepcopy(theirs.state_dict()))
    assert [*dict(layer.named_parameters())] == [*dict(theirs.named_parameters())]
    sources += zip(layer.parameters(), theirs.parameters(), strict=True)

    found = layer(*inputs, **keywords)
    expected, is_random = draws(torch, lambda: theirs.train(training)(*args, **options))
    compare(torch, found, expected, sources, is_random)
    for key, value in theirs.state_dict().items():
        assert_same(layer.state_dict()[key], value)


def function_samples(torch, name):
    from torch.testing._internal.common_methods_invocations import op_db

    for info in op_db:
        if info.name in (name, f"nn.functional.{name}"):
            for dtype in (torch.float64, torch.float32, torch.int64):
                if info.supports_dtype(dtype, "cpu"):
                    torch.manual_seed(0)
                    wanted = dtype.is_floating_point and info.supports_autograd
                    for sample in some(info.sample_inputs("cpu", dtype, requires_grad=wanted), 64):
                        yield sample, dtype


def check_function(torch, name, sample, dtype):
    args, options = separate(((sample.input, *sample.args), sample.kwargs), torch)
    args, sources = args[::-1] if name == "embedding" else args, []  # Its samples lead with weight.
    inputs, keywords = translated((args, options), torch, sources)
    found = getattr(ours.nn.functional, name)(*inputs, **keywords)
    function = getattr(torch.nn.functional, name)
    expected, is_random = draws(torch, lambda: function(*args, **options))
    compare(torch, found, expected, sources, is_random)
    for x, y in zip(flat(inputs), flat(args), strict=True):  # Some are updated in place.
        if isinstance(y, torch.Tensor):
            assert_same(x, y, not is_random)


def assert_enough_run(torch, name, samples, check):
    """Integers may all be refused. Of the floats, no more than `FLOORS` allows."""
    runs = []
    for sample, dtype, *mode in samples(torch, name):
        try:
            check(torch, name, sample, dtype, *mode)
            runs.append(True)
        except (NotImplementedError, ValueError):
            runs += [] if dtype is torch.int64 else [False]
    assert sum(runs) >= max(1, FLOORS.get(name, 1) * len(runs))


@pytest.mark.parametrize("name", LAYERS)
def test_layers(torch, name):
    assert_enough_run(torch, name, layer_samples, check_layer)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions(torch, name):
    assert_enough_run(torch, name, function_samples, check_function)
