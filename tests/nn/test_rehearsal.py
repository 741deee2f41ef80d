"""Whatever runs a model only to look at it leaves it as it was."""

import collections
import contextlib
import copy
import dataclasses
import types

import numpy as np
import pytest
from matplotlib.figure import Figure

import tinygrad_mlp as tg
from tinygrad_mlp import Tensor, nn, testing, viz

X = np.array([[0.0, 1.0], [1.0, 3.0]])
RUNS = {
    "summary": lambda model: model.summary(X),
    "gradcheck": lambda model: testing.gradcheck(model, X),
    "gradcheck of a closure": lambda model: testing.gradcheck(lambda x: model(x) ** 2, X),
    "gradcheck of a compiled model": lambda model: testing.gradcheck(tg.jit(model), X),
    "draw_model": lambda model: viz.draw_model(model, X),
    "plot": lambda model: viz.plot_decision_boundary(model, X, [0, 1], ax=Figure().subplots()),
}
Pair = collections.namedtuple("Pair", "array items")


@dataclasses.dataclass(slots=True)
class Cache:
    keys: list
    length: int = 0


class Settings(dict):
    def __getattr__(self, name):
        return self[name] if name in self else super().__getattribute__(name)


class Restless(nn.Module):
    def __init__(self, fails=False):
        self.layer, self.settings = nn.Linear(2, 2), Settings(fails=fails)
        self.log, self.recent, self.seen = [1], collections.deque([1], maxlen=2), {1}
        self.counts = collections.Counter(calls=3)
        self.array, self.nested = np.zeros(2), {"pair": Pair(np.zeros(1), [])}
        self.plain, self.raw = Tensor([0.0, 0.0]), Tensor([0.0])
        self.cache, self.notes = Cache([]), types.SimpleNamespace(calls=0)

    def forward(self, x):
        self.log.append(2)
        self.recent.extend([2, 3])
        self.seen.add(2)
        self.counts.update(["calls", "other"])
        self.array += 1
        self.nested["pair"].array[0] += 1
        self.nested["pair"].items.append(1)
        self.plain += 1
        self.raw.data += 1
        self.cache.keys.append(1)
        self.cache.length += 1
        self.notes.calls += 1
        self.added = tg.rand(1)
        if self.settings.fails:
            raise ZeroDivisionError
        return self.layer(x) * self.plain * self.array * len(self.log)


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize("run", RUNS)
def test_nothing_in_the_model_changes(run, fails):
    model = nn.Sequential(inner := Restless(fails))
    view, objects = inner.plain[:1], dict(vars(inner))
    before = repr(copy.deepcopy(objects))
    tg.manual_seed(1)
    with pytest.raises(ZeroDivisionError) if fails else contextlib.nullcontext():
        RUNS[run](model)
    assert repr(vars(inner)) == before and view.tolist() == [0]
    assert all(getattr(inner, name) is value for name, value in objects.items())
    assert tg.rand(1).item() == np.random.default_rng(1).random()
    inner.plain += 5
    assert view.tolist() == [5]
