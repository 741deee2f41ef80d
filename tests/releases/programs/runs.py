"""Training runs with each optimiser: `runs.py write FOLDER`, or `runs.py resume FOLDER RESULTS`.

Writing saves each run half-way. Resuming starts from another seed, so all that it ends with has to
come from the file.
"""

import pickle
import shutil
import sys
from pathlib import Path

import numpy as np

import tinygrad_mlp as tg
from tinygrad_mlp import nn, optim
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.optim.lr_scheduler import CosineAnnealingLR, StepLR

X = np.sin(np.arange(48.0)).reshape(24, 2)
Y = (X[:, 0] * X[:, 1] > 0).astype(np.int64)


class Adagrad(optim.Optimizer):
    """A custom optimiser, with the hooks under the names that the first release documented."""

    def __init__(self, params, lr=0.1):
        super().__init__(params, {"lr": lr})

    def _initial_state(self, parameter, group):
        return {"sum": np.zeros(parameter.shape, parameter.dtype)}

    def _update(self, weights, grad, state, group):
        state["sum"] += grad**2
        weights -= group["lr"] * grad / (np.sqrt(state["sum"]) + 1e-3)


# Between them, these have every key that an optimiser's state can have.
OPTIMIZERS = [
    (optim.SGD, {"lr": 0.05}),
    (optim.SGD, {"lr": 0.05, "momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    (optim.SGD, {"lr": 0.05, "momentum": 0.5, "dampening": 0.3}),
    (optim.Adam, {"lr": 0.05}),
    (optim.Adam, {"betas": (0.8, 0.6), "amsgrad": True, "maximize": True}),
    (optim.AdamW, {"lr": 0.05, "weight_decay": 0.5}),
    (optim.RMSprop, {}),
    (optim.RMSprop, {"momentum": 0.8, "centered": True}),
    (Adagrad, {}),
]


def new_run(kind, options, seed):
    tg.manual_seed(seed)
    hidden = [nn.Linear(2, 4, bias=False), nn.BatchNorm1d(4), nn.Tanh(), nn.Dropout(0.2)]
    model = nn.Sequential(*hidden, nn.Linear(4, 2))
    optimizer = kind(model.parameters(), **options)
    return model, optimizer, [StepLR(optimizer, 3, gamma=0.5), CosineAnnealingLR(optimizer, 9)]


def train(model, optimizer, schedulers):
    for _ in range(2):
        for x, y in tg.data.batches(X, Y, batch_size=8):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        for scheduler in schedulers:
            scheduler.step()
    return snapshot(model, optimizer)


def fit(model, optimizer, schedulers, epochs, path):
    options = {"validation": 0.25, "patience": 9, "checkpoint": path, "resume": True}
    options |= {"loss": F.cross_entropy, "scheduler": schedulers[0], "batch_size": 6}
    history = tg.fit(model, X, Y, optimizer=optimizer, epochs=epochs, **options)
    return {"history": dict(history), **snapshot(model, optimizer)}


def snapshot(model, optimizer):
    rate, state = optimizer.param_groups[0]["lr"], optimizer.state_dict()["state"]
    return {"weights": model.state_dict(), "state": state, "lr": rate, "next": tg.rand().item()}


def doubling_rule(grad, out, x):
    return 2 * grad


def doubling(x):
    return 2 * x


def every_layer():
    convolutional = [nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2), nn.AvgPool2d(1)]
    dense = [nn.Flatten(), nn.GELU(), nn.MLP([8, 4, 3], np.sin), nn.LayerNorm(3), nn.Dropout()]
    others = [nn.Embedding(3, 2), nn.LSTMCell(2, 2), nn.Perceptron(2), nn.CrossEntropyLoss()]
    others += [nn.BCELoss(), nn.MSELoss(), nn.ModuleDict({"a": nn.ReLU()})]
    return nn.Sequential(*convolutional, *dense, nn.Softmax(1)).eval(), others


def write(folder):
    for number, (kind, options) in enumerate(OPTIMIZERS):
        run = new_run(kind, options, seed=0)
        train(*run)
        tg.save(folder / f"saved{number}", *run[:2])
        (folder / f"pickled{number}").write_bytes(pickle.dumps(run))
        fit(*new_run(kind, options, seed=0), 2, folder / f"fit{number}")
    model, others = every_layer()
    tg.save(folder / "model", model)
    extras = [
        others,
        tg.jit(model),
        tg.primitive(doubling, doubling_rule),
        tg.ones(2, 2).max(dim=0),
    ]
    extras += [getattr(package, name) for package in (F, nn.init) for name in package.__all__]
    (folder / "pickled_model").write_bytes(pickle.dumps((model, extras)))


def resume(folder, results):
    found = {}
    for number, (kind, options) in enumerate(OPTIMIZERS):
        label = f"{kind.__name__} {options}"
        run = new_run(kind, options, seed=1)
        tg.load(folder / f"saved{number}", *run[:2])
        found[f"tg.load, {label}"] = train(*run)
        found[f"pickle, {label}"] = train(*pickle.loads((folder / f"pickled{number}").read_bytes()))
        copy = shutil.copy(folder / f"fit{number}", results.with_suffix(".fit"))
        found[f"tg.fit, {label}"] = fit(*new_run(kind, options, seed=1), 4, copy)
    images, (model, _) = np.cos(np.arange(72.0)).reshape(2, 1, 6, 6), every_layer()
    tg.load(folder / "model", model)
    found["a model alone"] = model(images).numpy()
    model, (_, compiled, custom, *_) = pickle.loads((folder / "pickled_model").read_bytes())
    found["a pickled model"] = [model(images).numpy(), compiled(images).numpy()]
    found["a pickled op"] = tg.hessian(lambda x: custom(x) ** 2)(1.0)
    results.write_bytes(pickle.dumps(found))


{"write": write, "resume": resume}[sys.argv[1]](*map(Path, sys.argv[2:]))
