"""tinygrad_mlp and PyTorch. They run the very same model and step, given their own modules."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

from .workloads import (
    ADAM_RATE,
    BLOCKS,
    CONTEXT,
    HEADS,
    SGD_RATE,
    VOCABULARY,
    WIDTH,
    Step,
    Workload,
)


def _gpt(nn: Any) -> Any:
    F = nn.functional

    class Block(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.norm1, self.norm2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
            self.qkv, self.project = nn.Linear(WIDTH, 3 * WIDTH), nn.Linear(WIDTH, WIDTH)
            self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

        def forward(self, x: Any) -> Any:
            parts = self.qkv(self.norm1(x)).chunk(3, dim=-1)
            heads = [part.view(len(x), CONTEXT, HEADS, -1).transpose(1, 2) for part in parts]
            mixed = F.scaled_dot_product_attention(*heads, is_causal=True)
            x = x + self.project(mixed.transpose(1, 2).reshape(x.shape))
            return x + self.down(F.gelu(self.up(self.norm2(x)), approximate="tanh"))

    class GPT(nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.tokens = nn.Embedding(VOCABULARY, WIDTH)
            self.positions = nn.Embedding(CONTEXT, WIDTH)
            self.blocks = nn.Sequential(*[Block() for _ in range(BLOCKS)])
            self.norm, self.head = nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY)

        def forward(self, tokens: Any) -> Any:
            x = self.blocks(self.tokens(tokens) + self.positions.weight)
            return self.head(self.norm(x)).view(-1, VOCABULARY)

    return GPT()


def _model(workload: Workload, nn: Any) -> Any:
    if workload.name == "gpt":
        return _gpt(nn)
    if workload.name == "cnn":
        layers = []
        for channels in pairwise([1, 8, 16]):
            layers += [nn.Conv2d(*channels, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
        return nn.Sequential(*layers, nn.Flatten(), nn.Linear(16 * 7 * 7, 10))
    activation = nn.Tanh if workload.is_regression else nn.ReLU
    layers = [x for sizes in pairwise(workload.sizes) for x in (nn.Linear(*sizes), activation())]
    return nn.Sequential(*(layers if workload.is_regression else layers[:-1]))


def _step(workload: Workload, library: Any, model: Any, **options: Any) -> Callable[..., Any]:
    F, optim = library.nn.functional, library.optim
    if workload.is_regression:
        criterion, optimizer = F.mse_loss, optim.SGD(model.parameters(), SGD_RATE, **options)
    else:
        criterion, optimizer = F.cross_entropy, optim.Adam(model.parameters(), ADAM_RATE, **options)

    def step(x: Any, y: Any) -> Any:
        optimizer.zero_grad()
        loss = criterion(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def ours(workload: Workload, backend: str | None = None) -> Step:
    import tinygrad_mlp as tg

    model = _model(workload, tg.nn).astype(workload.dtype)
    model.load_state_dict(workload.weights())
    step, batches = _step(workload, tg, model), workload.batches()
    if backend is not None:
        step = tg.jit(step, backend=backend)
    return lambda number: step(*batches[number]).item()


def pytorch(workload: Workload, **options: Any) -> Step:
    import torch

    model = _model(workload, torch.nn).to(
        torch.float64 if workload.is_regression else torch.float32
    )
    model.load_state_dict({key: torch.from_numpy(w) for key, w in workload.weights().items()})
    step = _step(workload, torch, model, **options)
    batches = [tuple(map(torch.from_numpy, batch)) for batch in workload.batches()]
    return lambda number: step(*batches[number]).item()
