"""DistilGPT2 writes text, and its gradients show which tokens each new one depends on.

The weights (350 MB, Apache 2.0) are Hugging Face's `distilbert/distilgpt2`, distilled from OpenAI's
GPT-2. They are downloaded once, or read from a folder that you name: `python distilgpt2.py FOLDER`.
This example also needs `pip install huggingface_hub "tokenizers>=1"`.
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import CompiledTokenizer, Tokenizer

import tinygrad_mlp as tg
from tinygrad_mlp import Tensor, nn
from tinygrad_mlp.nn import functional as F

MODEL = "distilbert/distilgpt2"
PROMPT = "The Golden Gate Bridge is located in San"


class Projection(nn.Module):
    """A linear layer as GPT-2's files have it, with the weight's axes the other way round."""

    def __init__(self, inputs: int, outputs: int) -> None:
        self.weight = nn.Parameter(tg.empty(inputs, outputs))
        self.bias = nn.Parameter(tg.empty(outputs))

    def forward(self, x: Tensor) -> Tensor:
        return x @ self.weight + self.bias


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        self.heads = heads
        self.ln_1, self.ln_2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attn = {"c_attn": Projection(width, 3 * width), "c_proj": Projection(width, width)}
        self.mlp = {"c_fc": Projection(width, 4 * width), "c_proj": Projection(4 * width, width)}

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.attn["c_attn"](self.ln_1(x)).view(len(x), 3, self.heads, -1)
        heads = F.scaled_dot_product_attention(*qkv.permute(1, 2, 0, 3), is_causal=True)
        x = x + self.attn["c_proj"](heads.transpose(0, 1).flatten(1))
        hidden = F.gelu(self.mlp["c_fc"](self.ln_2(x)), approximate="tanh")
        return x + self.mlp["c_proj"](hidden)


class Transformer(nn.Module):
    def __init__(self, config: dict[str, int]) -> None:
        width = config["n_embd"]
        self.wte = nn.Embedding(config["vocab_size"], width)
        self.wpe = nn.Embedding(config["n_positions"], width)
        self.h = nn.Sequential(*[Block(width, config["n_head"]) for _ in range(config["n_layer"])])
        self.ln_f = nn.LayerNorm(width)

    def forward(self, embeddings: Tensor) -> Tensor:
        """From the embeddings of some tokens (length, width) to scores for the next one."""
        x = self.h(embeddings + self.wpe(tg.arange(len(embeddings))))
        return self.wte.weight @ self.ln_f(x[-1])


def load(folder: Path | None = None) -> tuple[Transformer, CompiledTokenizer]:
    config, vocabulary, weights = (
        hf_hub_download(MODEL, name) if folder is None else str(folder / name)
        for name in ("config.json", "tokenizer.json", "model.safetensors")
    )
    model = Transformer(json.loads(Path(config).read_bytes())).float()
    # The file also has each block's causal mask, which `is_causal` replaces.
    keys = tg.load(weights, nn.ModuleDict({"transformer": model}), strict=False)
    if keys.missing_keys:
        raise SystemExit(f"{weights} is not a GPT-2: it has no {keys.missing_keys[0]}.")
    return model.requires_grad_(False), Tokenizer.from_file(vocabulary).compile()


def predict(model: Transformer, tokens: list[int]) -> tuple[int, np.ndarray]:
    """The likeliest next token, and each token's share of the gradient of its log-probability."""
    embeddings = model.wte(tg.tensor(tokens)).requires_grad_()
    best, token = model(embeddings).log_softmax(dim=0).max(dim=0)
    gradient = tg.gradients(best, embeddings)
    norms = gradient.norm(dim=1)
    return int(token), (norms / norms.sum()).numpy()


def draw(words: list[str], shares: list[np.ndarray]) -> None:
    table = np.full((len(shares), len(words) - 1), np.nan)
    for row, each in zip(table, shares, strict=True):
        row[: len(each)] = each
    _, ax = plt.subplots(figsize=(8.2, 4.2), layout="constrained")
    image = ax.imshow(table, cmap="Blues", vmin=0, aspect="auto")
    plt.colorbar(image, label="share of the gradient's norm")
    ax.set_xticks(range(len(words) - 1), words[:-1], rotation=60, ha="right", parse_math=False)
    ax.set_yticks(range(len(shares)), words[-len(shares) :], parse_math=False)
    ax.set(title="What each new token depends on", xlabel="earlier token", ylabel="new token")
    Path("out").mkdir(exist_ok=True)
    plt.savefig("out/distilgpt2.png")


def main(folder: Path | None = None, new_tokens: int = 7) -> None:
    model, tokenizer = load(folder)
    tokens, shares = list(tokenizer.encode(PROMPT).ids), []
    for _ in range(new_tokens):
        token, share = predict(model, tokens)
        tokens.append(token)
        shares.append(share)
    words = [tokenizer.decode([token]).strip(" ").replace("\n", "↵") for token in tokens]
    print(tokenizer.decode(tokens))
    print(f"{words[-new_tokens]!r} depends most on {words[shares[0].argmax()]!r}")
    draw(words, shares)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:2]))
