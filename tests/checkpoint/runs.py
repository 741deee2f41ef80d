"""A small run with everything that a checkpoint has to carry."""

import numpy as np

import tinygrad_mlp as tg
from tinygrad_mlp import nn, optim
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.ops.random import generator

X = np.sin(np.arange(48.0)).reshape(24, 2)
Y = (X[:, 0] * X[:, 1] > 0).astype(np.int64)


def network(width=4):
    return nn.Sequential(
        nn.Linear(2, width), nn.BatchNorm1d(width), nn.Tanh(), nn.Dropout(0.2), nn.Linear(width, 2)
    )


def new_run(seed=0, name="Adam", dtype=np.float64, **options):
    tg.manual_seed(seed)
    model = network().astype(dtype)
    return model, getattr(optim, name)(model.parameters(), **options)


def train(model, optimizer, epochs, *schedulers):
    for _ in range(epochs):
        for x, y in tg.data.batches(X, Y, batch_size=8):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        for scheduler in schedulers:
            scheduler.step()


def everything(model, optimizer):
    return model.state_dict(), optimizer.state_dict(), generator().bit_generator.state
