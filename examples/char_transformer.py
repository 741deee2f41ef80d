"""A transformer learns to write Python's help pages, one character at a time.

The text is the Python Software Foundation's, from the standard library's `pydoc_data`.
"""

from pathlib import Path
from pydoc_data.topics import topics

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_mlp as tg
from tinygrad_mlp import Tensor, nn, optim, viz
from tinygrad_mlp.nn import functional as F

CONTEXT, WIDTH, HEADS = 32, 64, 4


class Block(nn.Module):
    def __init__(self) -> None:
        self.attention_norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.merge = nn.Linear(WIDTH, WIDTH)
        self.mlp_norm = nn.LayerNorm(WIDTH)
        self.mlp = nn.MLP([WIDTH, 4 * WIDTH, WIDTH], activation=nn.GELU(approximate="tanh"))

    def forward(self, x: Tensor) -> Tensor:
        batch, length, _ = x.shape
        qkv = self.qkv(self.attention_norm(x)).reshape(batch, length, 3, HEADS, -1)
        query, key, value = qkv.permute(2, 0, 3, 1, 4)
        heads = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.merge(heads.swapaxes(1, 2).reshape(x.shape))
        return x + self.mlp(self.mlp_norm(x))


class Transformer(nn.Module):
    """From characters (batch, length) to scores for each next one (batch, length, alphabet)."""

    def __init__(self, alphabet_size: int) -> None:
        self.characters = nn.Embedding(alphabet_size, WIDTH)
        self.positions = nn.Embedding(CONTEXT, WIDTH)
        self.blocks = nn.Sequential(Block(), Block(), nn.LayerNorm(WIDTH))
        self.head = nn.Linear(WIDTH, alphabet_size)

    def forward(self, codes: Tensor) -> Tensor:
        x = self.characters(codes) + self.positions(np.arange(codes.shape[1]))
        return self.head(self.blocks(x))


def read_text() -> str:
    """Each paragraph once: the pages quote each other, which would leak the held-out text."""
    paragraphs = "\n\n".join(topics.values()).split("\n\n")
    return "\n".join(dict.fromkeys(" ".join(paragraph.split()) for paragraph in paragraphs))


def next_character_loss(scores: Tensor, targets: Tensor) -> Tensor:
    return F.cross_entropy(scores.reshape(targets.size, -1), targets.ravel())


def bigram_loss(train: tuple[np.ndarray, ...], test: tuple[np.ndarray, ...], size: int) -> float:
    """The loss of predicting from the previous character alone, by smoothed counts."""
    counts = np.full((size, size), 0.1)
    np.add.at(counts, train, 1)
    return -np.log(counts / counts.sum(axis=1, keepdims=True))[test].mean()


@tg.no_grad()
def sample(model: nn.Module, prompt: str, alphabet: str, rng: np.random.Generator) -> str:
    text = prompt
    for _ in range(150):
        codes = Tensor([[alphabet.index(character) for character in text[-CONTEXT:]]])
        probabilities = F.softmax(model(codes)[0, -1].astype(float) / 0.7, dim=-1).numpy()
        text += alphabet[rng.choice(len(alphabet), p=probabilities)]
    return text


def main(epochs: int = 6) -> None:
    tg.manual_seed(0)
    text = read_text()
    symbols, codes = np.unique(list(text), return_inverse=True)
    alphabet = "".join(symbols)
    end = (len(codes) - 1) // CONTEXT * CONTEXT
    x, y = codes[:end].reshape(-1, CONTEXT), codes[1 : end + 1].reshape(-1, CONTEXT)
    cut = len(x) * 9 // 10
    train, test = (x[:cut], y[:cut]), (x[cut:], y[cut:])
    print(f"{len(text):,} characters of {len(alphabet)} kinds; the last tenth is held out")

    model = Transformer(len(alphabet)).astype(np.float32)
    optimizer = optim.AdamW(model.parameters(), lr=0.004, weight_decay=0.1)
    history = tg.fit(
        model,
        *train,
        loss=next_character_loss,
        optimizer=optimizer,
        scheduler=optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs),
        epochs=epochs,
        batch_size=16,
        max_grad_norm=1.0,
        validation=test,
    )
    baseline = bigram_loss(train, test, len(alphabet))
    print(f"bigram held-out loss: {baseline:.3f}")
    print(f"transformer held-out loss: {history['val_loss'][-1]:.3f}")
    rng = np.random.default_rng(0)
    for prompt in ("The ", "If the class ", "A function "):
        print(f"\n> {sample(model, prompt, alphabet, rng)}")

    ax = viz.plot_loss(history | {"bigram val_loss": [baseline] * epochs})
    ax.set(title="Predicting the next character", ylabel="nats per character")
    Path("out").mkdir(exist_ok=True)
    plt.savefig("out/char_transformer.png")


if __name__ == "__main__":
    main()
