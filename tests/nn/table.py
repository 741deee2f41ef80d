"""Every layer and loss, with a strategy for its settings and inputs.

A case is built from an `nn` namespace, so the same one runs here and in PyTorch.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import assume
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tinygrad_mlp import nn
from tinygrad_mlp.testing import tensors


class Case(NamedTuple):
    name: str  # Of a class in `nn`, or of a function in `nn.functional`.
    settings: dict
    inputs: tuple
    training: bool = True

    def build(self, nn) -> Callable:
        if self.name[0].isupper():
            settings = {
                key: value.build(nn) if isinstance(value, Case) else value
                for key, value in self.settings.items()
            }
            return getattr(nn, self.name)(**settings).train(self.training)
        function = getattr(nn.functional, self.name)
        return lambda *inputs: function(*inputs, **self.settings)

    def ours(self):
        """The layer, with no bias left at 0 and no scale left at 1 to hide a mistake."""
        layer = self.build(nn)
        rng = np.random.default_rng(0)
        if isinstance(layer, nn.Module):
            for parameter in layer.parameters():
                parameter.data = rng.normal(0, 0.7, parameter.shape)
            for name, buffer in layer.named_buffers():
                if name.startswith("running"):
                    buffer.data = rng.uniform(0.5, 2, buffer.shape)
        return layer


STRATEGIES = {}
sides, flags = st.integers(1, 3), st.booleans()
shapes = hnp.array_shapes(min_dims=0, max_dims=3, max_side=3)
leading = hnp.array_shapes(min_dims=0, max_dims=2, max_side=3)
batches = st.sampled_from([(2,), (1,), ()])
reductions = st.sampled_from(["mean", "sum", "none"])


def cases(*names):
    def register(function):
        STRATEGIES.update({name: st.composite(function)(name) for name in names})

    return register


def values(shape, low=-3, high=3):
    """Half of the arrays are Hypothesis's own, full of ties and zeros; half are irregular."""
    seeds = st.integers(0, 2**32)
    irregular = seeds.map(
        lambda seed: np.asarray(np.random.default_rng(seed).uniform(low, high, shape))
    )
    return irregular | tensors(shape, min_value=low, max_value=high).map(as_plain)


def as_plain(x):
    return x.numpy() if hasattr(x, "numpy") else x


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def per_axis(name, low, high):
    """A size for each axis of a layer whose name ends in 1d or 2d."""
    return st.tuples(*[st.integers(low, high)] * int(name[-2]))


def options(draw, **strategies):
    """Some of the options. The rest stay at their defaults, which are thereby tested too."""
    return draw(st.fixed_dictionaries({}, optional=strategies))


ACTIVATIONS = {
    "Identity": {},
    "ReLU": {},
    "Sigmoid": {},
    "LogSigmoid": {},
    "Tanh": {},
    "SiLU": {},
    "LeakyReLU": {"negative_slope": st.sampled_from([0.0, 0.2, -0.5, 3.0])},
    "ELU": {"alpha": st.sampled_from([0.5, 2.0])},
    "Softplus": {"beta": st.sampled_from([0.5, 3.0, -2.0]), "threshold": st.just(5.0)},
    "GELU": {"approximate": st.just("tanh")},
}


@cases(*ACTIVATIONS)
def activation(draw, name):
    return Case(name, options(draw, **ACTIVATIONS[name]), (draw(values(draw(shapes), -9, 9)),))


@cases("step", "Dropout")
def stepping(draw, name):
    settings = options(draw, p=st.sampled_from([0, 0.2, 1])) if name == "Dropout" else {}
    return Case(name, settings, (draw(values(draw(shapes))),))


@cases("Softmax", "LogSoftmax", "logsumexp", "Flatten")
def along_axis(draw, name):
    shape = (*draw(leading), draw(sides))
    settings = {"start_dim" if name == "Flatten" else "dim": draw(st.integers(-1, len(shape) - 1))}
    if name == "logsumexp":
        settings["keepdim"] = draw(flags)
    return Case(name, settings, (draw(values(shape)),))


@cases("Linear")
def linear(draw, name):
    sizes = {"in_features": draw(sides), "out_features": draw(sides)}
    x = draw(values((*draw(leading), sizes["in_features"])))
    return Case(name, sizes | options(draw, bias=flags), (x,))


@cases("MLP")
def mlp(draw, name):
    sizes = draw(st.lists(sides, min_size=2, max_size=4))
    names = st.sampled_from(["relu", "tanh", "sigmoid"])
    settings = {"sizes": sizes} | options(draw, activation=names, output_activation=names)
    return Case(name, settings, (draw(values((draw(sides), sizes[0]))),))


@cases("Embedding")
def embedding(draw, name):
    sizes = {"num_embeddings": draw(sides), "embedding_dim": draw(sides)}
    rows = st.integers(0, sizes["num_embeddings"] - 1)
    return Case(name, sizes, (draw(hnp.arrays(np.int64, shapes, elements=rows)),))


@cases("LayerNorm", "RMSNorm")
def layer_norm(draw, name):
    shape = draw(st.sampled_from([(3,), (4,), (2, 3), (1,)]))
    own = {"bias": flags} if name == "LayerNorm" else {}
    settings = options(draw, eps=st.just(0.1), elementwise_affine=flags, **own)
    x = draw(values((*draw(leading), *shape)))
    return Case(name, {"normalized_shape": shape} | settings, (x,))


@cases("BatchNorm1d", "BatchNorm2d")
def batch_norm(draw, name):
    rest = draw(pairs(1, 2) if name == "BatchNorm2d" else st.lists(sides, max_size=1))
    shape = (draw(st.integers(2, 4)), draw(sides), *rest)
    momentum = st.sampled_from([None, 0.3])
    settings = options(
        draw,
        eps=st.just(0.1),
        momentum=momentum,
        affine=flags,
        track_running_stats=flags,
        bias=flags,
    )
    return Case(name, {"num_features": shape[1]} | settings, (draw(values(shape)),), draw(flags))


def images(draw, channels, kernel, dilation):
    sizes = [d * (k - 1) + draw(sides) for k, d in zip(kernel, dilation, strict=True)]
    return draw(values((*draw(batches), channels, *sizes)))


PADDING_MODES = ["reflect", "replicate", "circular"]


@cases("Conv1d", "Conv2d")
def convolution(draw, name):
    groups, kernel = draw(st.integers(1, 2)), draw(per_axis(name, 1, 3))
    ins, outs = draw(pairs(1, 2))
    padding = per_axis(name, 0, 2) | st.sampled_from(["same", "valid", 1])
    settings = options(
        draw,
        stride=per_axis(name, 1, 3),
        padding=padding,
        dilation=per_axis(name, 1, 2),
        bias=flags,
    )
    if settings.get("padding") == "same":
        settings.pop("stride", None)
    x = images(draw, ins * groups, kernel, settings.get("dilation", [1] * len(kernel)))
    if min(x.shape[-len(kernel) :]) > 2:
        settings |= options(draw, padding_mode=st.sampled_from(PADDING_MODES))
    settings |= {"in_channels": ins * groups, "out_channels": outs * groups, "groups": groups}
    return Case(name, settings | {"kernel_size": kernel}, (x,))


@cases("MaxPool1d", "MaxPool2d", "AvgPool1d", "AvgPool2d")
def pooling(draw, name):
    kernel = draw(per_axis(name, 1, 3))
    padding = st.tuples(*[st.integers(0, size // 2) for size in kernel])
    own = {"count_include_pad": flags}
    if name == "AvgPool2d":
        own["divisor_override"] = st.sampled_from([None, 5])
    if name.startswith("Max"):
        own = {"dilation": per_axis(name, 1, 2), "return_indices": flags}
    settings = options(draw, stride=per_axis(name, 1, 3), padding=padding, ceil_mode=flags, **own)
    x = images(draw, draw(st.integers(1, 2)), kernel, settings.get("dilation", [1] * len(kernel)))
    return Case(name, settings | {"kernel_size": kernel}, (x,))


@cases("ConvTranspose1d", "ConvTranspose2d")
def transposed_convolution(draw, name):
    groups, (ins, outs) = draw(st.integers(1, 2)), draw(pairs(1, 2))
    kernel, stride, dilation = (draw(per_axis(name, 1, most)) for most in (3, 3, 2))
    x = draw(values((*draw(batches), ins * groups, *draw(per_axis(name, 1, 3)))))
    spans = np.multiply(np.subtract(x.shape[-len(kernel) :], 1), stride) + kernel
    padding = st.tuples(*[st.integers(0, (span - 1) // 2) for span in spans.tolist()])
    extra = st.tuples(*[st.integers(0, max(n) - 1) for n in zip(stride, dilation, strict=True)])
    settings = options(draw, padding=padding, output_padding=extra, bias=flags)
    settings |= {"in_channels": ins * groups, "out_channels": outs * groups, "groups": groups}
    settings |= {"kernel_size": kernel, "stride": stride, "dilation": dilation}
    return Case(name, settings, (x,))


@cases(*[f"Adaptive{kind}Pool{axes}d" for kind in ("Avg", "Max") for axes in (1, 2)])
def adaptive_pooling(draw, name):
    size = per_axis(name, 1, 4) | sides
    size = draw(size | st.just((None, 2)) if name.endswith("2d") else size)
    x = draw(values((*draw(batches), draw(st.integers(1, 2)), *draw(per_axis(name, 1, 5)))))
    settings = options(draw, return_indices=flags) if "Max" in name else {}
    return Case(name, settings | {"output_size": size}, (x,))


@cases("PixelShuffle", "PixelUnshuffle")
def shuffling(draw, name):
    factor, (channels, height, width) = draw(sides), draw(st.tuples(*[st.integers(1, 2)] * 3))
    if name == "PixelShuffle":
        settings, shape = {"upscale_factor": factor}, (channels * factor**2, height, width)
    else:
        settings, shape = {"downscale_factor": factor}, (channels, height * factor, width * factor)
    return Case(name, settings, (draw(values((*draw(batches), *shape))),))


@cases("Upsample")
def resizing(draw, name):
    axes = draw(st.sampled_from([2, 1, 2, 3]))
    lengths = st.tuples(*[st.integers(2, 6 - axes)] * axes)
    linear = ["linear", "bilinear", "trilinear"][axes - 1]
    settings = {"mode": draw(st.sampled_from([linear, "nearest", linear, "nearest-exact", "area"]))}
    if settings["mode"] == linear:
        settings |= options(draw, align_corners=flags)
    if draw(flags):
        settings["size"] = draw(lengths | st.integers(1, 6 - axes))
    else:
        factor = st.sampled_from([2, 0.5, 1.7, 0.8])
        settings["scale_factor"] = draw(factor | st.tuples(*[factor] * axes))
        settings |= options(draw, recompute_scale_factor=flags)
    return Case(name, settings, (draw(values((*draw(pairs(1, 2)), *draw(lengths)))),))


PADS = [
    f"{kind}Pad{axes}d"
    for kind in ("Zero", "Constant", "Reflection", "Replication", "Circular")
    for axes in (1, 2)
]


@cases(*PADS)
def padding_layer(draw, name):
    sizes = st.integers(0, 2) | st.tuples(*[st.integers(0, 2)] * (2 * int(name[-2])))
    settings = {"padding": draw(sizes)} | ({"value": 1.5} if "Constant" in name else {})
    return Case(name, settings, (draw(values((*draw(batches), 1, *draw(per_axis(name, 3, 4))))),))


@cases("pad")
def padding(draw, name):
    lengths = draw(st.lists(st.integers(3, 4), min_size=1, max_size=2))
    sizes = [draw(st.integers(-1, 2)) for _ in range(2 * len(lengths))]
    mode = draw(st.sampled_from(["constant", *PADDING_MODES]))
    settings = options(draw, value=st.just(-2.0)) if mode == "constant" else {"mode": mode}
    return Case(name, settings | {"pad": sizes}, (draw(values((*draw(batches), 1, *lengths))),))


@cases("Dropout1d", "Dropout2d")
def channel_dropout(draw, name):
    x = draw(values((*draw(pairs(1, 3)), *draw(per_axis(name, 1, 2)))))
    return Case(name, options(draw, p=st.sampled_from([0, 0.2, 1])), (x,))


@cases("GroupNorm")
def group_norm(draw, name):
    groups, each = draw(st.integers(1, 2)), draw(st.integers(2, 3))
    x = draw(values((draw(st.integers(1, 2)), groups * each, *draw(leading))))
    settings = options(draw, eps=st.just(0.1), affine=flags, bias=flags)
    return Case(name, settings | {"num_groups": groups, "num_channels": groups * each}, (x,))


@cases("Unflatten")
def unflatten(draw, name):
    sizes, dim = draw(st.sampled_from([(2, 2), (-1, 1, 2), (4,)])), draw(st.sampled_from([1, -2]))
    return Case(name, {"dim": dim, "unflattened_size": sizes}, (draw(values((2, 4, 1))),))


@cases("normalize", "CosineSimilarity")
def directions(draw, name):
    shape = (draw(sides), draw(st.integers(2, 3)), draw(sides))
    settings = options(draw, dim=st.integers(-1, 2))
    if name == "normalize":
        settings |= options(draw, p=st.sampled_from([1.0, 3.0]), eps=st.just(2.1))
        return Case(name, settings, (draw(away_from_zero(shape)),))
    other = draw(st.sampled_from([shape, shape[1:], (shape[0], 1, 1)]))
    return Case(name, settings, (draw(away_from_zero(shape)), draw(away_from_zero(other))))


def away_from_zero(shape):
    """A vector of zeros has no direction."""
    return values(shape).map(lambda x: x + np.copysign(0.5, x))


@cases("LSTMCell", "GRUCell", "RNNCell")
def cell(draw, name):
    (inputs, hidden), batch = draw(pairs(1, 2)), draw(batches)
    state = values((*batch, hidden))
    state = draw(st.none() | (st.tuples(state, state) if name == "LSTMCell" else state))
    settings = {"input_size": inputs, "hidden_size": hidden} | options(draw, bias=flags)
    if name == "RNNCell":
        settings |= options(draw, nonlinearity=st.just("relu"))
    return Case(name, settings, (draw(values((*batch, inputs))), state))


@cases("RNN", "LSTM", "GRU")
def recurrent(draw, name):
    (inputs, hidden), batch, length = draw(pairs(1, 2)), draw(batches), draw(sides)
    own = {"nonlinearity": st.just("relu")} if name == "RNN" else {}
    if name == "LSTM" and hidden == 2:
        own = {"proj_size": st.just(1)}
    shared = {"bias": flags, "batch_first": flags, "bidirectional": flags}
    settings = options(draw, num_layers=st.just(2), **shared, **own)
    count = settings.get("num_layers", 1) * (1 + settings.get("bidirectional", False))
    state = values((count, *batch, settings.get("proj_size", hidden)))
    if name == "LSTM":
        state = st.tuples(state, values((count, *batch, hidden)))
    x = sequence(draw, settings, length, batch, inputs)
    settings |= {"input_size": inputs, "hidden_size": hidden}
    return Case(name, settings, (x, draw(st.none() | state)))


def sequence(draw, settings, length, batch, width):
    shape = (*batch, length) if settings.get("batch_first") else (length, *batch)
    return draw(values((*shape, width)))


def masks(draw, heads, batch, queries, keys):
    """An attention mask and a padding mask of one kind. They leave the first key in sight."""
    is_boolean = draw(flags)

    def mask(shape):
        if is_boolean:
            return hnp.arrays(bool, shape).map(lambda hidden: hidden & (np.arange(keys) > 0))
        return values(shape)

    per_head = (heads * (batch[0] if batch else 1), queries, keys)
    attention = st.none() | mask((queries, keys)) | mask(per_head)
    return draw(attention), draw(st.none() | mask((*batch, keys)))


@cases("MultiheadAttention")
def multihead(draw, name):
    (heads, size), (queries, keys), batch = draw(pairs(1, 2)), draw(pairs(1, 3)), draw(batches)
    switches = dict.fromkeys(["bias", "add_bias_kv", "add_zero_attn", "batch_first"], flags)
    settings = options(draw, kdim=sides, vdim=sides, **switches)
    inputs = [
        sequence(draw, settings, length, batch, settings.get(width, heads * size))
        for length, width in [(queries, "embed_dim"), (keys, "kdim"), (keys, "vdim")]
    ]
    mask, padding = masks(draw, heads, batch, queries, keys)
    settings |= {"embed_dim": heads * size, "num_heads": heads}
    return Case(name, settings, (*inputs, padding, True, mask, draw(flags)))


TRANSFORMERS = [
    *("TransformerEncoderLayer", "TransformerEncoder"),
    *("TransformerDecoderLayer", "TransformerDecoder", "Transformer"),
]


@cases(*TRANSFORMERS)
def transformer(draw, name):
    (heads, width), batch = draw(st.sampled_from([(1, 3), (2, 4)])), draw(batches)
    switches = dict.fromkeys(["bias", "norm_first", "batch_first"], flags)
    settings = options(draw, activation=st.just("gelu"), layer_norm_eps=st.just(0.1), **switches)
    settings |= {"d_model": width, "nhead": heads, "dim_feedforward": 2, "dropout": 0.0}
    sources, targets = draw(pairs(1, 3))
    src, tgt = (sequence(draw, settings, length, batch, width) for length in (sources, targets))
    sizes = [(sources, sources), (targets, targets), (targets, sources)]
    hidden, padding = zip(*[masks(draw, heads, batch, *pair) for pair in sizes], strict=True)
    if name == "Transformer":
        settings |= {"num_encoder_layers": 1, "num_decoder_layers": 1}
        return Case(name, settings, (src, tgt, *hidden, *padding))
    if not name.endswith("Layer"):
        settings = {f"{name[-7:].lower()}_layer": Case(f"{name}Layer", settings, ())}
        norm = st.just(Case("LayerNorm", {"normalized_shape": width}, ()))
        settings |= {"num_layers": 2} | options(draw, norm=norm)
    if "Encoder" in name:
        return Case(name, settings, (src, hidden[0], padding[0]))
    return Case(name, settings, (tgt, src, *hidden[1:], *padding[1:]))


@cases("scaled_dot_product_attention")
def attention(draw, name):
    batch = draw(st.sampled_from([(), (2,), (1, 2)]))
    queries, keys, size, width = (draw(sides) for _ in range(4))
    sizes = [(queries, size), (keys, size), (keys, width)]
    inputs = [draw(values((*batch, *shape))) for shape in sizes]
    mask = draw(st.none() | hnp.arrays(bool, (queries, keys)) | values((1, keys)))
    settings = options(draw, scale=st.just(0.3), is_causal=st.just(mask is None))
    return Case(name, settings, (*inputs, mask))


@cases("MSELoss", "HalfSquaredErrorLoss", "L1Loss", "HuberLoss", "SmoothL1Loss")
def regression(draw, name):
    own = {"delta": st.sampled_from([0.3, 2.0])} if name == "HuberLoss" else {}
    if name == "SmoothL1Loss":
        own = {"beta": st.sampled_from([0.0, 0.3, 2.0])}
    each = values(draw(shapes))
    return Case(name, options(draw, reduction=reductions, **own), (draw(each), draw(each)))


@cases("KLDivLoss")
def divergence(draw, name):
    shape = draw(shapes)
    settings = options(draw, reduction=st.just("batchmean") | reductions, log_target=flags)
    target = values(shape, -3, 0) if settings.get("log_target") else values(shape, 0.05, 1)
    return Case(name, settings, (draw(values(shape, -3, 0)), draw(target)))


@cases("BCELoss", "BCEWithLogitsLoss")
def binary(draw, name):
    shape = draw(shapes)
    probabilities, weights = values(shape, 0.05, 0.95), values(shape[-1:], 0.5, 2)
    own = {} if name == "BCELoss" else {"pos_weight": weights}
    x = draw(probabilities if name == "BCELoss" else values(shape, -9, 9))
    settings = options(draw, reduction=reductions, weight=weights, **own)
    return Case(name, settings, (x, draw(probabilities)))


@cases("CrossEntropyLoss", "NLLLoss")
def classification(draw, name):
    classes, shape = draw(st.integers(2, 4)), draw(shapes)
    x = draw(values((*shape[:1], classes, *shape[1:])))
    own = {} if name == "NLLLoss" else {"label_smoothing": st.sampled_from([0.0, 0.2, 1.0])}
    settings = options(draw, reduction=reductions, weight=values((classes,), 0.5, 2), **own)
    if name == "CrossEntropyLoss" and draw(st.integers(0, 2)) == 2:
        return Case(name, settings, (x, draw(values(x.shape, 0, 1))))
    settings |= options(draw, ignore_index=st.sampled_from([0, -1, 7]))
    ignored = settings.get("ignore_index", -100)
    labels = draw(
        hnp.arrays(np.int64, shape, elements=st.sampled_from([1, *range(classes), ignored]))
    )
    assume((labels != ignored).any())
    return Case(name, settings, (x, labels))


@cases("cross_entropy")
def plain_cross_entropy(draw, name):
    """The fused op, which the many options above reach only now and then."""
    rows, classes = draw(sides), draw(st.integers(2, 4))
    labels = np.array([*(draw(st.integers(0, classes - 1)) for _ in range(rows)), -100])
    settings = options(draw, reduction=st.just("sum"))
    return Case(name, settings, (draw(values((rows + 1, classes))), labels))


# These take seconds, or share their code with a quicker case.
SLOW = {
    *(*TRANSFORMERS, "MultiheadAttention", "RNN", "GRU", "LSTM", "RNNCell", "CosineSimilarity"),
    *(*PADS, "Dropout1d", "Conv1d", "ConvTranspose1d", "MaxPool1d", "AvgPool1d", "Unflatten"),
    *("AdaptiveAvgPool1d", "AdaptiveMaxPool1d", "LogSigmoid", "SmoothL1Loss", "Dropout2d"),
    "PixelUnshuffle",
}


def marked(names):
    return [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in names]


def long_cases():
    """Cases whose results fit float16, although a sum or a square on the way to them does not."""
    random = np.random.default_rng(0)
    small, large = random.uniform(1, 2, (5000, 2)), random.uniform(-400, 400, (5000, 2))
    labels, zeros = random.integers(0, 2, 70000), np.zeros(5000, int)
    scores, chances = random.uniform(-9, 9, (70000, 2)), random.uniform(0, 1, (70000, 1))
    pictures = random.uniform(100, 250, (2, 1, 40, 40))
    weight = np.array([1.0, 3.0])

    for name in ("MSELoss", "L1Loss", "HuberLoss", "HalfSquaredErrorLoss", "SmoothL1Loss"):
        yield name, Case(name, {}, (large / 2, large[::-1] / 2))
    for name in ("CrossEntropyLoss", "NLLLoss"):
        yield name, Case(name, {}, (scores, labels))
        yield f"weighted {name}", Case(name, {"weight": weight}, (scores, labels))
    soft = np.hstack([chances, 1 - chances])
    yield "soft targets", Case("CrossEntropyLoss", {"label_smoothing": 0.1}, (scores, soft))
    yield "BCELoss", Case("BCELoss", {}, (1e-5 + small / 1e5, small / 2))
    yield (
        "BCEWithLogitsLoss",
        Case("BCEWithLogitsLoss", {"pos_weight": 4000 * weight}, (scores, soft)),
    )
    for name in ("Softmax", "LogSoftmax", "logsumexp"):
        yield name, Case(name, {"dim": 0}, (small,))
    yield "LayerNorm", Case("LayerNorm", {"normalized_shape": 5000}, (large.T,))
    yield "LayerNorm of rows", Case("LayerNorm", {"normalized_shape": 4}, (large.reshape(-1, 4),))
    yield "BatchNorm1d", Case("BatchNorm1d", {"num_features": 2}, (2 * large,))
    yield "eval", Case("BatchNorm1d", {"num_features": 2}, (large,), training=False)
    yield "BatchNorm2d", Case("BatchNorm2d", {"num_features": 1}, (pictures,))
    yield "Linear", Case("Linear", {"in_features": 2, "out_features": 2}, (small,))
    yield "Embedding", Case("Embedding", {"num_embeddings": 2, "embedding_dim": 2}, (zeros,))
    sizes = {"in_channels": 1, "out_channels": 2, "kernel_size": 20}
    yield "Conv2d", Case("Conv2d", sizes, (pictures / 100,))
    for name in ("AvgPool2d", "MaxPool2d"):
        yield name, Case(name, {"kernel_size": 24, "stride": 1}, (pictures,))
    yield "RMSNorm", Case("RMSNorm", {"normalized_shape": 5000}, (large.T,))
    yield "GroupNorm", Case("GroupNorm", {"num_groups": 1, "num_channels": 1}, (pictures,))
    yield "AdaptiveAvgPool2d", Case("AdaptiveAvgPool2d", {"output_size": 1}, (pictures,))
    yield "normalize", Case("normalize", {"dim": 0}, (large,))
    yield "attention", Case("scaled_dot_product_attention", {}, (large[:3], large, small, None))
    for name in ("LSTMCell", "GRUCell"):
        yield name, Case(name, {"input_size": 2, "hidden_size": 2}, (small, None))


LONG = dict(long_cases())
