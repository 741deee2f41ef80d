"""Two copies of one training set-up, one eager and one compiled, that must stay equal."""

import copy

import numpy as np

import tinygrad_mlp as tg
from tinygrad_mlp import nn, optim
from tinygrad_mlp.core.conversion import value_of
from tinygrad_mlp.nn import functional as F
from tinygrad_mlp.ops.trees import leaves


def assert_close(actual, expected, tolerance=None):
    """Equal in nesting, types and dtypes, and in value up to the order of summation."""
    assert type(actual) is type(expected)
    for a, b in zip(leaves(actual), leaves(expected), strict=True):
        assert type(a) is type(b)
        a, b = np.asarray(value_of(a)), np.asarray(value_of(b))
        if b.dtype.kind not in "fc":
            np.testing.assert_array_equal(a, b, strict=True)
            continue
        relative = tolerance or (1e-4 if b.dtype.char in "fF" else 1e-10)
        scale = 1 + np.abs(b[np.isfinite(b)]).max(initial=0)
        np.testing.assert_allclose(a, b, relative, relative * scale, strict=True)


class Training:
    def __init__(self, model, optimizer, loss, jit):
        self.model, self.optimizer = model, optimizer

        def step(x, y, scale=1.0):
            optimizer.zero_grad()
            value = loss(model(x), y) * scale
            value.backward()
            optimizer.step()
            return value

        self.step = jit(step) if jit else step

    def state(self):
        optimizer = self.optimizer.state_dict()["state"]
        return {
            "model": self.model.state_dict(),
            "grads": [p.grad for p in self.model.parameters()],
            "optimizer": {i: state for i, state in optimizer.items() if state.get("step") != 0},
        }


class Twins:
    def __init__(self, jit, model=None, optimizer=None, loss=F.mse_loss):
        model = model or nn.MLP([2, 4, 1], activation=nn.Tanh)
        optimizer = optimizer or (lambda parameters: optim.SGD(parameters, lr=0.1))
        self.eager, self.compiled = (
            Training(own := copy.deepcopy(model), optimizer(own.parameters()), loss, each)
            for each in (None, jit)
        )
        self.seed = 0

    def both(self, action):
        """Do the same to each, from the same point of the random stream."""
        self.seed += 1
        results = []
        for training in (self.eager, self.compiled):
            tg.manual_seed(self.seed)
            results.append((action(training), tg.rand(1).item()))
        assert results[0][1] == results[1][1], "the random streams have parted"
        return results[0][0], results[1][0]

    def step(self, *args, times=1, **kwargs):
        for _ in range(times):
            expected, actual = self.both(lambda training: training.step(*args, **kwargs))
            assert_close(actual, expected)
            assert_close(self.compiled.state(), self.eager.state())
        return actual


def batch(rows=5, features=2, outputs=1, seed=0, dtype=np.float64):
    random = np.random.default_rng(seed)
    return tuple(random.normal(size=(rows, n)).astype(dtype) for n in (features, outputs))
