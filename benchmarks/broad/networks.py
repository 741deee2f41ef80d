"""Training steps in float32. We and PyTorch run the same module, and JAX has it as a function."""

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from ..functional_style import Weights, linear
from .libraries import Call, Library, Network


def normal(random: Generator, *shape: int) -> np.ndarray:
    return random.standard_normal(shape, np.float32)


def cross_entropy(jax: Any, scores: Any, labels: Any) -> Any:
    return -jax.numpy.take_along_axis(jax.nn.log_softmax(scores), labels[..., None], -1).mean()


def _norm(jax: Any, w: Weights, layer: str, x: Any, axes: Any = -1) -> Any:
    standard = jax.nn.standardize(x, axes, epsilon=1e-5)
    return standard * w[f"{layer}.weight"] + w[f"{layer}.bias"]


def _attention(jax: Any, qkv: Any, heads: int, is_causal: bool) -> Any:
    parts = [x.reshape(*x.shape[:2], heads, -1) for x in jax.numpy.split(qkv, 3, -1)]
    return jax.nn.dot_product_attention(*parts, is_causal=is_causal).reshape(*qkv.shape[:2], -1)


def recurrent(kind: str, library: Library, random: Generator) -> Call:
    """32 sequences of 64, with 16 features and 64 hidden units."""

    def module(torch: Any) -> Any:
        class Model(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.cells = getattr(torch.nn, kind)(16, 64, batch_first=True)
                self.head = torch.nn.Linear(64, 5)

            def forward(self, x: Any, y: Any) -> Any:
                return torch.nn.functional.cross_entropy(self.head(self.cells(x)[0][:, -1]), y)

        return Model()

    def loss(jax: Any, w: Weights, x: Any, y: Any) -> Any:
        xp, sigmoid = jax.numpy, jax.nn.sigmoid

        def step(state: Any, given: Any) -> Any:
            h, c = state
            own = h @ w["cells.weight_hh_l0"].T + w["cells.bias_hh_l0"]
            if kind == "LSTM":
                i, f, g, o = xp.split(given + own, 4, -1)
                c = sigmoid(f) * c + sigmoid(i) * xp.tanh(g)
                return (sigmoid(o) * xp.tanh(c), c), None
            r, z = xp.split(sigmoid(given[:, :128] + own[:, :128]), 2, -1)
            return ((1 - z) * xp.tanh(given[:, 128:] + r * own[:, 128:]) + z * h, c), None

        inputs = x.swapaxes(0, 1) @ w["cells.weight_ih_l0"].T + w["cells.bias_ih_l0"]
        (h, _), _ = jax.lax.scan(step, (xp.zeros((32, 64), x.dtype),) * 2, inputs)
        return cross_entropy(jax, linear(w, "head", h), y)

    batch = normal(random, 32, 64, 16), random.integers(5, size=32)
    return library.train(Network(module, loss, batch))


def residual_block(library: Library, random: Generator) -> Call:
    """Two 3 × 3 convolutions with batch norm, on 32 images of 16 × 16 with 16 channels."""

    def module(torch: Any) -> Any:
        nn, F = torch.nn, torch.nn.functional

        class Model(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.first, self.second = (
                    nn.Conv2d(16, 16, 3, padding=1, bias=False) for _ in "ab"
                )
                self.norm1, self.norm2 = nn.BatchNorm2d(16), nn.BatchNorm2d(16)
                self.head = nn.Linear(16, 10)

            def forward(self, x: Any, y: Any) -> Any:
                x = F.relu(x + self.norm2(self.second(F.relu(self.norm1(self.first(x))))))
                return F.cross_entropy(self.head(x.mean((2, 3))), y)

        return Model()

    def loss(jax: Any, w: Weights, x: Any, y: Any) -> Any:
        def layer(name: str, norm: str, x: Any) -> Any:
            kernel, axes = w[f"{name}.weight"].transpose(2, 3, 1, 0), ("NHWC", "HWIO", "NHWC")
            x = jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=axes)
            return _norm(jax, w, norm, x, (0, 1, 2))

        x = x.transpose(0, 2, 3, 1)
        x = jax.nn.relu(x + layer("second", "norm2", jax.nn.relu(layer("first", "norm1", x))))
        return cross_entropy(jax, linear(w, "head", x.mean((1, 2))), y)

    batch = normal(random, 32, 16, 16, 16), random.integers(10, size=32)
    return library.train(Network(module, loss, batch))


def ported_gpt(library: Library, random: Generator) -> Call:
    """Two blocks of width 96, with attention and GELU by hand, on 8 sequences of 48."""

    def gelu(xp: Any, x: Any) -> Any:
        return 0.5 * x * (1.0 + xp.tanh(math.sqrt(2.0 / math.pi) * (x + 0.044715 * x**3.0)))

    def module(torch: Any) -> Any:
        nn, F = torch.nn, torch.nn.functional

        class Block(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.norm1, self.norm2 = nn.LayerNorm(96), nn.LayerNorm(96)
                self.qkv, self.project = nn.Linear(96, 288), nn.Linear(96, 96)
                self.up, self.down = nn.Linear(96, 384), nn.Linear(384, 96)
                self.register_buffer("mask", torch.tril(torch.ones(48, 48)))

            def forward(self, x: Any) -> Any:
                parts = self.qkv(self.norm1(x)).split(96, dim=2)
                q, k, v = (part.view(8, 48, 4, 24).transpose(1, 2) for part in parts)
                scores = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(24))
                weights = F.softmax(scores.masked_fill(self.mask == 0, float("-inf")), dim=-1)
                x = x + self.project((weights @ v).transpose(1, 2).contiguous().view(8, 48, 96))
                return x + self.down(gelu(torch, self.up(self.norm2(x))))

        class Model(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.tokens, self.positions = nn.Embedding(80, 96), nn.Embedding(48, 96)
                self.blocks, self.head = nn.Sequential(Block(), Block()), nn.Linear(96, 80)

            def forward(self, x: Any, y: Any) -> Any:
                x = self.blocks(self.tokens(x) + self.positions(torch.arange(48)))
                return F.cross_entropy(self.head(x).view(-1, 80), y.view(-1))

        return Model()

    def loss(jax: Any, w: Weights, x: Any, y: Any) -> Any:
        x = w["tokens.weight"][x] + w["positions.weight"]
        for block in ("blocks.0", "blocks.1"):
            qkv = linear(w, f"{block}.qkv", _norm(jax, w, f"{block}.norm1", x))
            x = x + linear(w, f"{block}.project", _attention(jax, qkv, 4, is_causal=True))
            hidden = linear(w, f"{block}.up", _norm(jax, w, f"{block}.norm2", x))
            x = x + linear(w, f"{block}.down", gelu(jax.numpy, hidden))
        return cross_entropy(jax, linear(w, "head", x), y)

    batch = tuple(random.integers(80, size=(2, 8, 48)))
    return library.train(Network(module, loss, batch, is_ported=True))


def transformer_encoder(library: Library, random: Generator) -> Call:
    """One `TransformerEncoderLayer` of width 32, on 32 sequences of 20."""

    def module(torch: Any) -> Any:
        nn = torch.nn

        class Model(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.layer = nn.TransformerEncoderLayer(32, 4, 128, 0.0, batch_first=True)
                self.head = nn.Linear(32, 3)

            def forward(self, x: Any, y: Any) -> Any:
                return nn.functional.cross_entropy(self.head(self.layer(x).mean(1)), y)

        return Model()

    def loss(jax: Any, w: Weights, x: Any, y: Any) -> Any:
        qkv = x @ w["layer.self_attn.in_proj_weight"].T + w["layer.self_attn.in_proj_bias"]
        mixed = linear(w, "layer.self_attn.out_proj", _attention(jax, qkv, 4, is_causal=False))
        x = _norm(jax, w, "layer.norm1", x + mixed)
        hidden = jax.nn.relu(linear(w, "layer.linear1", x))
        x = _norm(jax, w, "layer.norm2", x + linear(w, "layer.linear2", hidden))
        return cross_entropy(jax, linear(w, "head", x.mean(1)), y)

    batch = normal(random, 32, 20, 32), random.integers(3, size=32)
    return library.train(Network(module, loss, batch))


def variational_autoencoder(library: Library, random: Generator) -> Call:
    """196-128-8-128-196 on 64 rows. The noise comes with the batch, so that all draw alike."""

    def module(torch: Any) -> Any:
        nn, F = torch.nn, torch.nn.functional

        class Model(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.encoder = nn.Sequential(nn.Linear(196, 128), nn.ELU(), nn.Linear(128, 16))
                self.decoder = nn.Sequential(nn.Linear(8, 128), nn.ELU(), nn.Linear(128, 196))

            def forward(self, x: Any, noise: Any) -> Any:
                mean, log_variance = self.encoder(x).chunk(2, dim=1)
                logits = self.decoder(mean + torch.exp(0.5 * log_variance) * noise)
                divergence = -0.5 * torch.sum(1 + log_variance - mean.pow(2) - log_variance.exp())
                return F.binary_cross_entropy_with_logits(logits, x, reduction="sum") + divergence

        return Model()

    def loss(jax: Any, w: Weights, x: Any, noise: Any) -> Any:
        def half(name: str, x: Any) -> Any:
            return linear(w, f"{name}.2", jax.nn.elu(linear(w, f"{name}.0", x)))

        xp = jax.numpy
        mean, log_variance = xp.split(half("encoder", x), 2, 1)
        logits = half("decoder", mean + xp.exp(0.5 * log_variance) * noise)
        divergence = -0.5 * xp.sum(1 + log_variance - mean**2 - xp.exp(log_variance))
        return xp.sum(jax.nn.softplus(logits) - x * logits) + divergence

    batch = random.random((64, 196), np.float32), normal(random, 64, 8)
    return library.train(Network(module, loss, batch, is_ported=True))


def text_classifier(library: Library, random: Generator) -> Call:
    """An embedding of 2,000 words, a convolution of width 5 and a maximum, on 32 texts of 60."""

    def module(torch: Any) -> Any:
        nn, F = torch.nn, torch.nn.functional

        class Model(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.words, self.filters = nn.Embedding(2000, 32), nn.Conv1d(32, 64, 5)
                self.head = nn.Linear(64, 4)

            def forward(self, x: Any, y: Any) -> Any:
                features = F.relu(self.filters(self.words(x).permute(0, 2, 1)))
                return F.cross_entropy(self.head(features.max(dim=2).values), y)

        return Model()

    def loss(jax: Any, w: Weights, x: Any, y: Any) -> Any:
        kernel, axes = w["filters.weight"].transpose(2, 1, 0), ("NWC", "WIO", "NWC")
        x = w["words.weight"][x]
        x = jax.lax.conv_general_dilated(x, kernel, (1,), "VALID", dimension_numbers=axes)
        return cross_entropy(jax, linear(w, "head", jax.nn.relu(x + w["filters.bias"]).max(1)), y)

    batch = random.integers(2000, size=(32, 60)), random.integers(4, size=32)
    return library.train(Network(module, loss, batch, is_ported=True))


def tabular_network(library: Library, random: Generator) -> Call:
    """Three layers of 128 with layer norm and the exact GELU, a Huber loss, and 256 rows of 40."""

    def module(torch: Any) -> Any:
        nn = torch.nn

        class Model(nn.Module):
            def __init__(self) -> None:
                super().__init__()
                blocks = [(nn.Linear(n, 128), nn.LayerNorm(128), nn.GELU()) for n in (40, 128, 128)]
                self.layers = nn.Sequential(*sum(blocks, ()), nn.Linear(128, 1))

            def forward(self, x: Any, y: Any) -> Any:
                return nn.functional.huber_loss(self.layers(x), y)

        return Model()

    def loss(jax: Any, w: Weights, x: Any, y: Any) -> Any:
        for i in (0, 3, 6):
            x = _norm(jax, w, f"layers.{i + 1}", linear(w, f"layers.{i}", x))
            x = jax.nn.gelu(x, approximate=False)
        error = abs(linear(w, "layers.9", x) - y)
        return jax.numpy.where(error < 1, error**2 / 2, error - 0.5).mean()

    batch = normal(random, 256, 40), normal(random, 256, 1)
    return library.train(Network(module, loss, batch))


JOBS = {
    "LSTM": partial(recurrent, "LSTM"),
    "GRU": partial(recurrent, "GRU"),
    "Residual block": residual_block,
    "Ported GPT": ported_gpt,
    "Transformer encoder": transformer_encoder,
    "Ported VAE": variational_autoencoder,
    "Ported text classifier": text_classifier,
    "Tabular network": tabular_network,
}
