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
from tinygrad_mlp.optim import lr_scheduler
from tinygrad_mlp.optim.lr_scheduler import CosineAnnealingLR, StepLR

X = np.sin(np.arange(48.0)).reshape(24, 2)
Y = (X[:, 0] * X[:, 1] > 0).astype(np.int64)


class Adagrad(optim.Optimizer):
    """A custom optimiser."""

    def __init__(self, params, lr=0.1):
        super().__init__(params, {"lr": lr})

    def initial_state(self, parameter, group):
        return {"sum": np.zeros(parameter.shape, parameter.dtype)}

    def update_parameter(self, weights, grad, state, group):
        state["sum"] += grad**2
        weights -= group["lr"] * grad / (np.sqrt(state["sum"]) + 1e-3)

    _initial_state, _update = initial_state, update_parameter  # The first release's names.


class Counting(lr_scheduler.LRScheduler):
    """A custom schedule, with each kind of state that a record can hold."""

    def __init__(self, optimizer):
        self.calls, self.seen, self.total = 0, {}, np.zeros(2, np.float32)
        super().__init__(optimizer)

    def get_lr(self):
        self.calls += 1
        self.seen[self.last_epoch] = ({self.calls}, np.float32(0.1))
        self.total += self.seen[0][1]
        return [0.1 / (self.calls + len(self.seen) + float(self.total[0]))]


# Those of the second release. Each is a list of schedules for an optimiser.
SCHEDULES = [
    lambda o: [lr_scheduler.LinearLR(o), lr_scheduler.MultiStepLR(o, [1, 3], 0.5)],
    lambda o: [lr_scheduler.ExponentialLR(o, 0.9), lr_scheduler.ExponentialLR(o, 0.9)],
    lambda o: [lr_scheduler.LambdaLR(o, lambda epoch: 1 / (1 + epoch))],
    lambda o: [lr_scheduler.OneCycleLR(o, 0.1, 20)],
    lambda o: [lr_scheduler.ReduceLROnPlateau(o, patience=1)],
    lambda o: [Counting(o)],
]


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


def new_run(kind, options, seed, schedules=None):
    tg.manual_seed(seed)
    hidden = [nn.Linear(2, 4, bias=False), nn.BatchNorm1d(4), nn.Tanh(), nn.Dropout(0.2)]
    model = nn.Sequential(*hidden, nn.Linear(4, 2))
    optimizer = kind(model.parameters(), **options)
    if schedules is not None:
        return model, optimizer, schedules(optimizer)
    return model, optimizer, [StepLR(optimizer, 3, gamma=0.5), CosineAnnealingLR(optimizer, 9)]


def train(model, optimizer, schedulers):
    for _ in range(2):
        for x, y in tg.data.batches(X, Y, batch_size=8):
            optimizer.zero_grad()
            F.cross_entropy(model(x), y).backward()
            optimizer.step()
        for scheduler in schedulers:
            scheduler.step(*[1.0] * hasattr(scheduler, "patience"))
    return snapshot(model, optimizer)


def fit(model, optimizer, schedulers, epochs, path):
    options = {"validation": 0.25, "patience": 9, "checkpoint": path, "resume": True}
    options |= {"loss": F.cross_entropy, "scheduler": schedulers[0], "batch_size": 6}
    history = tg.fit(model, X, Y, optimizer=optimizer, epochs=epochs, **options)
    return {"history": dict(history), **snapshot(model, optimizer)}


def snapshot(model, optimizer):
    rate, state = optimizer.param_groups[0]["lr"], optimizer.state_dict()["state"]
    return {"weights": model.state_dict(), "state": state, "lr": rate, "next": tg.rand().item()}


def every_layer():
    convolutional = [nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.MaxPool2d(2), nn.AvgPool2d(1)]
    dense = [nn.Flatten(), nn.GELU(), nn.MLP([8, 4, 3], np.sin), nn.LayerNorm(3), nn.Dropout()]
    return nn.Sequential(*convolutional, *dense, nn.Softmax(1)).eval()


def write(folder):
    for number, (kind, options) in enumerate(OPTIMIZERS):
        run = new_run(kind, options, seed=0)
        train(*run)
        tg.save(folder / f"saved{number}", *run[:2])
        fit(*new_run(kind, options, seed=0), 2, folder / f"fit{number}")
    tg.save(folder / "model", every_layer())
    for number, schedules in enumerate(SCHEDULES if hasattr(lr_scheduler, "LambdaLR") else ()):
        model, optimizer, made = run = new_run(optim.Adam, {}, 0, schedules)
        train(*run)
        tg.save(folder / f"schedules{number}", model, optimizer)
        if not isinstance(made[0], Counting):  # Its state has a set, which that release refused.
            tg.save(
                [each.state_dict() for each in (model, optimizer, *made)], folder / f"dicts{number}"
            )


def resume_schedules(folder):
    found = {}
    for number, schedules in enumerate(SCHEDULES):
        if (path := folder / f"schedules{number}").exists():
            run = new_run(optim.Adam, {}, 1, schedules)
            tg.load(path, *run[:2])
            found[f"{path.name}, made before"] = train(*run)
            model, optimizer, _ = new_run(optim.Adam, {}, 1, lambda _: [])
            tg.load(path, model, optimizer)
            found[f"{path.name}, made after"] = train(model, optimizer, schedules(optimizer))
        if (path := folder / f"dicts{number}").exists():
            model, optimizer, made = run = new_run(optim.Adam, {}, 1, schedules)
            for each, state in zip((model, optimizer, *made), tg.load(path), strict=True):
                each.load_state_dict(state)
            found[path.name] = train(*run)
    return found


def resume(folder, results):
    found = resume_schedules(folder)
    for number, (kind, options) in enumerate(OPTIMIZERS):
        label = f"{kind.__name__} {options}"
        run = new_run(kind, options, seed=1)
        tg.load(folder / f"saved{number}", *run[:2])
        found[f"tg.load, {label}"] = train(*run)
        copy = shutil.copy(folder / f"fit{number}", results.with_suffix(".fit"))
        found[f"tg.fit, {label}"] = fit(*new_run(kind, options, seed=1), 4, copy)
    images, model = np.cos(np.arange(72.0)).reshape(2, 1, 6, 6), every_layer()
    tg.load(folder / "model", model)
    found["a model alone"] = model(images).numpy()
    results.write_bytes(pickle.dumps(found))


{"write": write, "resume": resume}[sys.argv[1]](*map(Path, sys.argv[2:]))
