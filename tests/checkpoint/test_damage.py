"""Each field of a run's record is damaged in turn."""

import copy
import json

import pytest
import safetensors.numpy
from numpy.testing import assert_equal

import tinygrad_mlp as tg
from tests.checkpoint.runs import X, everything
from tinygrad_mlp import nn, optim
from tinygrad_mlp.checkpoint import CheckpointError
from tinygrad_mlp.optim.lr_scheduler import OneCycleLR, ReduceLROnPlateau, StepLR

TRAINING, GONE = "tinygrad_mlp/training", object()


def places(tree, start=()):
    items = tree.items() if isinstance(tree, dict) else enumerate(tree)
    for key, item in items:
        yield (*start, key)
        if isinstance(item, dict | list):
            yield from places(item, (*start, key))


def damaged(tree, place, value):
    parent = tree = copy.deepcopy(tree)
    for key in place[:-1]:
        parent = parent[key]
    if value is GONE:
        del parent[place[-1]]
    else:
        parent[place[-1]] = value
    return tree


@pytest.mark.parametrize(
    "value", ["text", *(pytest.param(x, marks=pytest.mark.slow) for x in (GONE, None, [], {}, -7))]
)
@pytest.mark.parametrize(
    "build",
    [
        ReduceLROnPlateau,
        pytest.param(lambda o: StepLR(o, 1), marks=pytest.mark.slow),
        pytest.param(lambda o: OneCycleLR(o, 0.1, 20), marks=pytest.mark.slow),
    ],
)
def test_it_raises_before_any_change_or_else_trains_to_the_end(tmp_path, build, value):
    def new_fit(epochs):
        tg.manual_seed(epochs)
        model = nn.Linear(2, 2, bias=False)
        optimizer = optim.Adam(model.parameters())
        options = {"optimizer": optimizer, "scheduler": build(optimizer), "epochs": epochs}
        options |= {"loss": nn.MSELoss(), "checkpoint": path, "resume": True}
        # No later epoch is better by `min_delta`, so the saved best weights are used.
        return (model, optimizer), lambda: tg.fit(model, X, X, patience=9, min_delta=9, **options)

    path = tmp_path / "run"
    new_fit(2)[1]()
    arrays = safetensors.numpy.load(path.read_bytes())
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata()
    training, refused = json.loads(metadata[TRAINING]), 0
    for place in places(training):
        metadata[TRAINING] = json.dumps(damaged(training, place, value))
        path.write_bytes(safetensors.numpy.save(arrays, metadata))
        run, fit = new_fit(3)
        before = everything(*run)
        try:
            fit()
        except CheckpointError:
            refused += 1
            assert_equal(everything(*run), before, str(place))
    assert refused > 30
