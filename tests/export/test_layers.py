"""Every layer, and whole models, give ONNX Runtime's numbers at any batch size."""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tinygrad_mlp as tg
from tests.export.running import Function, assert_exports, assert_matches, floats, session
from tests.nn.table import STRATEGIES
from tests.viz.large_models import GPT2, ResNet18
from tinygrad_mlp import nn
from tinygrad_mlp.ops.trees import leaves, rebuild

FIRST, TWO = {"batch_first": True}, {"num_layers": 2, "bidirectional": True}
ROW, SEQUENCE, IMAGE = (4,), (4, 6), (4, 6, 5)
ACTIVATIONS = "ELU GELU Identity LeakyReLU LogSigmoid ReLU SiLU Sigmoid Softplus Tanh Dropout"


def encoder_layer():
    return nn.TransformerEncoderLayer(6, 2, 8, **FIRST)


def decoder_layer():
    return nn.TransformerDecoderLayer(6, 2, 8, **FIRST)


def of_class(name, *args, **options):
    return lambda: getattr(nn, name)(*args, **options)


LAYERS = {
    **{name: (of_class(name), ROW) for name in ACTIVATIONS.split()},
    **{name: (of_class(name, -1), SEQUENCE) for name in ("Softmax", "LogSoftmax")},
    **{name: (of_class(name, 6), SEQUENCE) for name in ("LayerNorm", "RMSNorm")},
    **{name: (of_class(name, 6, 3, **FIRST, **TWO), SEQUENCE) for name in ("RNN", "LSTM", "GRU")},
    **{f"{name}Cell": (of_class(f"{name}Cell", 4, 3), ROW) for name in ("RNN", "LSTM", "GRU")},
    **{
        f"{name}{rank}": (of_class(f"{name}{rank}", *args), shape)
        for rank, shape in (("1d", SEQUENCE), ("2d", IMAGE))
        for name, args in {
            **dict.fromkeys(["Conv", "ConvTranspose"], (4, 2, 3, 2, 1)),
            **dict.fromkeys(["MaxPool", "AvgPool"], (3, 2, 1)),
            **dict.fromkeys(["AdaptiveMaxPool", "AdaptiveAvgPool", "BatchNorm"], (4,)),
            **dict.fromkeys(["ZeroPad", "CircularPad", "ReflectionPad", "ReplicationPad"], (2,)),
            "ConstantPad": (1, 0.5),
            "Dropout": (),
        }.items()
    },
    "Linear": (of_class("Linear", 6, 3), SEQUENCE),
    "MLP": (of_class("MLP", [4, 5, 2]), ROW),
    "Perceptron": (of_class("Perceptron", 4), ROW),
    "GroupNorm": (of_class("GroupNorm", 2, 4), IMAGE),
    "PixelShuffle": (of_class("PixelShuffle", 2), IMAGE),
    "PixelUnshuffle": (of_class("PixelUnshuffle", 2), (3, 4, 6)),
    "Flatten": (of_class("Flatten"), IMAGE),
    "Unflatten": (of_class("Unflatten", 2, (2, 3)), SEQUENCE),
    "Upsample": (of_class("Upsample", scale_factor=2, mode="bilinear"), IMAGE),
    "CosineSimilarity": (of_class("CosineSimilarity"), ROW, ROW),
    "MultiheadAttention": (of_class("MultiheadAttention", 6, 2, **FIRST), *[SEQUENCE] * 3),
    "TransformerEncoderLayer": (encoder_layer, SEQUENCE),
    "TransformerDecoderLayer": (decoder_layer, SEQUENCE, SEQUENCE),
    "TransformerEncoder": (lambda: nn.TransformerEncoder(encoder_layer(), 2), SEQUENCE),
    "TransformerDecoder": (lambda: nn.TransformerDecoder(decoder_layer(), 1), SEQUENCE, SEQUENCE),
    "Transformer": (of_class("Transformer", 6, 2, 1, 1, 8, **FIRST), SEQUENCE, SEQUENCE),
}


def test_no_layer_is_left_out():
    others = {name for name in nn.__all__ if name[0].isupper() and not name.endswith("Loss")}
    assert all(x.startswith(("Module", "Parameter", "Seq", "Embed")) for x in others - {*LAYERS})


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * name.startswith(("Tr", "RNN", "LSTM", "GRU")))
        for name in LAYERS
    ],
)
def test_a_layer_with_a_free_batch(name, tmp_path):
    make, *shapes = LAYERS[name]
    layer = make().float()
    for tensor in [*layer.parameters(), *(x for _, x in layer.named_buffers() if x.ndim)]:
        tensor.data = tensor.data + 0.3 * tg.rand(tensor.shape).numpy().astype(np.float32)
    assert_exports(layer, floats(*shapes), tmp_path, sizes=(1, 33))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [name for name in STRATEGIES if not re.search("loss|entropy|kl_div", name, re.IGNORECASE)],
)
@settings(max_examples=max(settings().max_examples // 3, 5))
@given(data=st.data())
def test_a_layer_with_any_settings(name, data, tmp_path_factory):
    case = data.draw(STRATEGIES[name])
    layer, items = case._replace(training=False).ours(), leaves(case.inputs)
    places = [at for at, x in enumerate(items) if isinstance(x, np.ndarray)]

    def on_the_first_row(*rows):
        given = dict(zip(places, rows, strict=True))
        return layer(
            *rebuild(
                case.inputs, [given[at][0] if at in given else x for at, x in enumerate(items)]
            )
        )

    model = Function(on_the_first_row)
    model.layer = layer
    rows = [items[at][None] for at in places]
    rows = [x.astype(np.float32) if x.dtype.kind == "f" else x for x in rows]
    path = tg.export_onnx(tmp_path_factory.mktemp("onnx") / "model.onnx", model.float(), *rows)
    assert_matches(session(path), model, *rows)


@pytest.mark.slow
def test_resnet(tmp_path):
    model = ResNet18(width=4, classes=3).float()
    model(tg.randn(8, 3, 32, 32))  # For running statistics.
    assert_exports(model, floats((3, 32, 32)), tmp_path, sizes=(1, 9))


@pytest.mark.slow
def test_gpt(tmp_path):
    model = GPT2(width=8, heads=2, symbols=10, context=6).float()
    assert_exports(model, lambda n: [tg.randint(0, 10, (n, 6)).numpy()], tmp_path)


def test_an_embedding_under_a_padding_mask(tmp_path):
    model = Function(None)
    model.table, model.block = nn.Embedding(5, 6, padding_idx=0), encoder_layer()
    model.function = lambda ids: model.block(model.table(ids), src_key_padding_mask=ids == 0)
    assert_exports(model.float(), lambda n: [tg.randint(0, 5, (n, 4)).numpy()], tmp_path)
