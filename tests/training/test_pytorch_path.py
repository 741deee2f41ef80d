"""From equal weights, layers, losses and optimisers together follow PyTorch's training path."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_mlp as tg
from tests.optim.variants import every_variant

pytestmark = pytest.mark.torch

# Each of these is written once for both libraries. It gives a model, a loss, inputs and targets.


def regression(nn, rng):
    layers = [nn.Linear(3, 6, bias=False), nn.BatchNorm1d(6)]
    for activation in (nn.ELU(), nn.SiLU(), nn.Softplus(), nn.LeakyReLU(0.1), nn.Tanh()):
        layers += [activation, nn.Linear(6, 6)]

    def loss(output, y):
        return nn.MSELoss()(output, y) + nn.L1Loss()(output, y) + nn.HuberLoss(delta=0.5)(output, y)

    return nn.Sequential(*layers), loss, rng.normal(size=(24, 3)), rng.normal(size=(24, 6))


def binary(nn, rng):
    def loss(logits, y):
        return nn.BCEWithLogitsLoss()(logits, y) + nn.BCELoss()(nn.Sigmoid()(logits), y)

    model = nn.Sequential(nn.Linear(3, 5), nn.Softmax(dim=1), nn.Linear(5, 2), nn.Identity())
    return model, loss, rng.normal(size=(24, 3)), rng.random((24, 2))


def convolutional(nn, rng):
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3, padding=1, groups=2, bias=False),
        nn.BatchNorm2d(4),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(4, 3, 2, stride=2, padding=2, dilation=2),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(12, 4),
    )
    loss = nn.CrossEntropyLoss(label_smoothing=0.1)
    return model, loss, rng.normal(size=(24, 2, 10, 10)), rng.integers(4, size=24)


def recurrent(nn, rng):
    class Reader(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.gru = nn.LSTMCell(3, 5), nn.GRUCell(5, 4)
            self.head = nn.Sequential(nn.Linear(4, 3), nn.LogSoftmax(dim=1))

        def forward(self, x):
            state = hidden = None
            for time in range(x.shape[1]):
                state = self.lstm(x[:, time], state)
                hidden = self.gru(state[0], hidden)
            return self.head(hidden)

    return Reader(), nn.NLLLoss(), rng.normal(size=(24, 4, 3)), rng.integers(3, size=24)


def transformer(nn, rng):
    class Writer(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.norm = nn.Embedding(7, 6), nn.LayerNorm(6)
            self.qkv, self.head = nn.Linear(6, 18, bias=False), nn.Linear(6, 7)
            self.mlp = nn.Sequential(nn.Linear(6, 9), nn.GELU(), nn.Linear(9, 6), nn.GELU("tanh"))
            self.head.weight = self.embed.weight

        def forward(self, codes):
            x = self.embed(codes)
            heads = self.qkv(self.norm(x)).chunk(3, dim=-1)
            x = x + nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
            return self.head(x + self.mlp(x)).permute(0, 2, 1)

    loss = nn.CrossEntropyLoss(ignore_index=0)
    return Writer(), loss, rng.integers(7, size=(24, 5)), rng.integers(7, size=(24, 5))


@every_variant
@pytest.mark.parametrize("build", [regression, binary, convolutional, recurrent, transformer])
def test_training_follows_pytorch(build, name, options):
    import torch

    start = build(tg.nn, np.random.default_rng(0))[0].state_dict()
    paths = []
    for library in (tg, torch):
        model, loss_of, *data = build(library.nn, np.random.default_rng(0))
        model.double().load_state_dict({key: library.tensor(start[key]) for key in start})
        x, y = map(library.tensor, data)
        optimizer = getattr(library.optim, name)(model.parameters(), **options)
        scheduler = library.optim.lr_scheduler.CosineAnnealingLR(optimizer, 40)
        path = []
        for first in [0, 8, 16] * 10:
            optimizer.zero_grad()
            loss = loss_of(model(x[first : first + 8]), y[first : first + 8])
            (-loss if options.get("maximize") else loss).backward()
            library.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            scheduler.step()
            state = model.state_dict()
            path.append(
                np.hstack([loss.item(), *(np.asarray(state[key]).ravel() for key in start)])
            )
        paths.append(np.array(path))
    assert np.abs(paths[0][-1, 1:] - paths[0][0, 1:]).max() > 1e-3
    assert_allclose(*paths, rtol=0, atol=1e-7)
