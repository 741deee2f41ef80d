"""`fit` and the loaders on complex data."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
from tinygrad_mlp import data, nn, optim
from tinygrad_mlp.estimators import MLPRegressor

X = np.random.default_rng(0).normal(size=(16, 2, 2)) @ [1, 1j]
WEIGHT = np.array([[1 - 2j, 0.5j]])
Y = X @ WEIGHT.T


def squared_error(output, target):
    return (abs(output - target) ** 2).mean()


def fitted(*given, loss=squared_error, epochs=30, **options):
    tg.manual_seed(0)
    model = nn.Linear(2, 1, dtype=complex)
    optimizer = optim.SGD(model.parameters(), 0.2, momentum=0.3)
    history = tg.fit(model, *given, loss=loss, optimizer=optimizer, epochs=epochs, **options)
    return model.weight.numpy(), history


@pytest.mark.parametrize("jit", [False, True, "native"])
def test_fit_finds_complex_weights(jit):
    metrics = {"worst": lambda out, y: abs(out - y).max()}
    options = {"validation": (X, Y), "metrics": metrics, "max_grad_norm": 1, "batch_size": 8}
    weight, history = fitted(X, Y, jit=jit, **options)
    assert_allclose(weight, WEIGHT, atol=1e-6)
    assert history["val_worst"][-1] < 1e-6


def test_a_resumed_run_is_the_same_run(tmp_path):
    options = {"checkpoint": tmp_path / "run", "resume": True, "validation": 0.25, "patience": 5}
    fitted(X, Y, epochs=2, **options)
    whole = fitted(X, Y, epochs=4, validation=0.25, patience=5)[0]
    assert_array_equal(fitted(X, Y, epochs=4, **options)[0], whole)


def test_loaders_keep_both_parts():
    for samples in (data.TensorDataset(X, Y[:, 0]), list(zip(X, Y[:, 0].tolist(), strict=True))):
        ((x, y),) = data.DataLoader(samples, batch_size=16)
        assert_array_equal(np.column_stack([x.numpy(), y.numpy()]), np.hstack([X, Y]))
    assert_allclose(fitted(data.DataLoader(data.TensorDataset(X, Y), 8))[0], WEIGHT, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": lambda out, y: ((out - y) ** 2).mean()}, "complex"),
        ({"loss": nn.MSELoss()}, "takes real numbers"),
        ({"metrics": "accuracy"}, "cannot rank complex"),
        ({"metrics": lambda out, y: (out - y).mean()}, "one number that is real"),
    ],
)
def test_what_must_be_real_is_refused(options, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        fitted(X, Y, validation=(X, Y), **options)


@pytest.mark.parametrize(("x", "y"), [(X, Y.real[:, 0]), (X.real, Y[:, 0])])
def test_estimators_refuse(x, y):
    with pytest.raises(ValueError, match="Complex data"):
        MLPRegressor().fit(x, y)
