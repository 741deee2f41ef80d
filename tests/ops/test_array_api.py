"""The array API: the namespace itself, and the libraries that use it."""

import json
import operator
import os
import pickle
import subprocess
import sys
from pathlib import Path

import einops
import einops.array_api
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import integrate, special, stats
from sklearn.linear_model import LinearRegression

from tinygrad_mlp import Tensor, nn, testing

xp = Tensor(0).__array_namespace__()
X = np.random.default_rng(0).uniform(0.2, 2, (2, 3, 4))


def test_scipy_with_the_variable():
    """SciPy reads the variable when it is imported, so the table runs in a process of its own."""
    run = subprocess.run(
        [sys.executable, "-m", "tests.ops.scipy_calls"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"SCIPY_ARRAY_API": "1"},
        stdout=subprocess.PIPE,
        check=True,
    )
    outcomes = json.loads(run.stdout)
    failures = [f"{name}: {error}" for name, error in outcomes.items() if error]
    assert len(outcomes) > 55 and not failures, "\n".join(failures)


@pytest.mark.skipif("SCIPY_ARRAY_API" in os.environ, reason="the variable is set")
@pytest.mark.parametrize(
    "f", [special.logsumexp, special.softmax, stats.skew, stats.zscore, integrate.trapezoid]
)
def test_scipy_without_the_variable(f):
    with pytest.raises(TypeError, match=r"SCIPY_ARRAY_API=1 before.*tg\.primitive"):
        f(Tensor(X, requires_grad=True))
    np.testing.assert_array_equal(f(Tensor(X)), f(X))


@pytest.mark.parametrize(
    "call",
    [
        lambda e, x: e.rearrange(x, "a b (c d) -> (c a) d b", d=2),
        lambda e, x: e.rearrange([x, 2 * x], "n a b c -> a (n b) c"),
        lambda e, x: e.repeat(x, "a b c -> a (b k) c", k=2),
        lambda e, x: e.unpack(*e.pack([x, x[..., 0]], "a b *"), "a b *")[1],
        *[
            lambda e, x, how=how: e.reduce(x, "a b (c 2) -> c a", how)
            for how in ("sum", "mean", "max", "min", "prod")
        ],
    ],
)
def test_einops(call):
    np.testing.assert_allclose(call(einops.array_api, Tensor(X)), call(einops, X), strict=True)
    testing.gradcheck(lambda x: call(einops.array_api, x), X, order=2)


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: xp.asarray([x[0], x[1]], dtype=xp.float64),
        lambda xp, x: xp.astype(x, xp.float64, device=x.device),
        lambda xp, x: xp.full((2,), x[0, 0, 0], device=x.device),
        lambda xp, x: xp.full_like(x, x[0, 0, 0]),
        lambda xp, x: xp.linspace(x[0, 0, 0], 3, 4, endpoint=False),
        lambda xp, x: xp.clip(x, max=1),
        lambda xp, x: xp.reshape(x, (4, -1), copy=True),
        lambda xp, x: xp.cumulative_sum(x, axis=-2, include_initial=True),
        lambda xp, x: xp.cumulative_prod(x[0, 0], include_initial=True),
        lambda xp, x: xp.max(x, axis=(0, 2), keepdims=True) + xp.imag(x),
        lambda xp, x: xp.var(x, axis=1, correction=1),
        lambda xp, x: xp.linalg.trace(x, offset=1) + xp.linalg.diagonal(x)[:, 0],
        lambda xp, x: xp.linalg.outer(x[0, 0], x[1, 1]),
        lambda xp, x: xp.imag(xp.conj(xp.astype(x, xp.complex128) * xp.asarray(1 + 2j))),
        lambda xp, x: xp.real(xp.vecdot(xp.exp(1j * x), xp.full((4,), 1 - 1j))),
        lambda xp, x: xp.abs(xp.fft.fftshift(xp.fft.fftn(x, s=(2, 5), axes=(1, 2)), axes=1)),
        lambda xp, x: xp.fft.irfft(xp.fft.rfft(x) * xp.fft.rfftfreq(4, d=0.5), norm="ortho"),
    ],
)
def test_functions_agree_with_numpys(call):
    np.testing.assert_allclose(call(xp, Tensor(X)), call(np, X), strict=True)
    testing.gradcheck(lambda x: call(xp, x), X, order=2)


def test_descending_order_is_stable():
    x = Tensor([1.0, 3.0, 1.0, 3.0])
    assert xp.argsort(x, descending=True).tolist() == [1, 3, 0, 2]
    assert xp.sort(x, descending=True).tolist() == [3, 3, 1, 1]


def test_new_arrays_are_tensors():
    made = [xp.zeros(2), xp.ones((1, 2), dtype=xp.int8), xp.arange(2), xp.eye(2, device="cpu")]
    assert {type(x) for x in [*made, xp.asarray(1j), xp.full(2, True)]} == {Tensor}
    assert xp.fft.fftfreq(4, dtype=xp.float32).numpy().dtype == np.float32
    assert xp.finfo(Tensor(np.float32(1))).bits == 32 and xp.iinfo(made[1]).bits == 8


def test_asarray_copies_as_asked_and_never_cuts_the_graph():
    x = Tensor(X, requires_grad=True)
    assert xp.asarray(x) is x and xp.asarray(x, copy=False) is x
    assert (copy := xp.asarray(x, copy=True)) is not x and copy.requires_grad
    with pytest.raises(ValueError, match="needs a copy"):
        xp.asarray(x, dtype=xp.float32, copy=False)
    assert xp.asarray(x, dtype=xp.complex128).requires_grad
    with pytest.raises(TypeError, match="lose its gradient"):
        xp.asarray(x, dtype=object)


def test_reshape_copies_as_asked():
    x = Tensor(X)
    xp.reshape(x, (-1,), copy=False)[0] = 7
    xp.reshape(x, (-1,), copy=True)[0] = 8
    assert x[0, 0, 0] == 7 and xp.reshape(x[:0].mT, (0,), copy=False).shape == (0,)
    for array in (x, X + 1j):
        with pytest.raises(ValueError, match="needs a copy"):
            xp.reshape(array.mT, (-1,), copy=False)


@pytest.mark.parametrize("name", ["lshift", "rshift"])
def test_shifts(name):
    shift, update, i = getattr(operator, name), getattr(operator, f"i{name}"), np.int8([1, 3])
    for a, b in [(i, i), (i, 1), (8, i)]:
        found = shift(*[x if type(x) is int else Tensor(x) for x in (a, b)])
        np.testing.assert_array_equal(found.numpy(), shift(a, b), strict=True)
    t = Tensor(i)
    assert update(t, 1) is t and t.tolist() == shift(i, 1).tolist()


def test_dlpack_loses_no_gradient_and_lets_nothing_write_to_a_tensor():
    x, recorded = Tensor(X), Tensor(X, requires_grad=True)
    assert x.__dlpack_device__() == X.__dlpack_device__()
    np.testing.assert_array_equal(np.from_dlpack(x.mT), X.mT, strict=True)
    assert not np.shares_memory(np.from_dlpack(x), np.asarray(x, copy=False))
    assert not np.from_dlpack(x, copy=False).flags.writeable
    assert type(xp.from_dlpack(X)) is Tensor and xp.from_dlpack(recorded, copy=True).requires_grad
    with pytest.raises(BufferError, match="lose this Tensor's gradient"):
        np.from_dlpack(recorded)


@pytest.mark.torch
def test_dlpack_with_pytorch():
    import torch

    np.testing.assert_array_equal(xp.from_dlpack(torch.from_dlpack(Tensor(X))), X, strict=True)


def test_the_default_cutoff_of_pinv_follows_the_dtype():
    x = Tensor(np.diag(np.float32([1, 1e-9])))
    assert xp.linalg.pinv(x).tolist() == [[1, 0], [0, 0]] and complex(x[0, 0]) == 1


def test_the_device():
    x = Tensor(X)
    assert x.device == x.device.type == pickle.loads(pickle.dumps(x.device)) == "cpu"
    assert x.to(x.device) is x.to_device(x.device) is x
    assert nn.Linear(1, 1).to(x.device).weight.device == np.zeros(1, device=x.device).device
    for call in (lambda: x.to_device("cuda"), lambda: xp.zeros(1, device="cuda")):
        with pytest.raises(ValueError, match="no device 'cuda'"):
            call()


def test_an_unknown_version():
    assert Tensor(0).__array_namespace__(api_version="2023.12") is xp
    with pytest.raises(ValueError, match="api_version is one of"):
        Tensor(0).__array_namespace__(api_version="1999.12")


def test_other_libraries_still_see_plain_data():
    x, y = Tensor(X[0]), Tensor(X[1, :, 0])
    assert type(np.asarray(x)) is np.ndarray
    np.testing.assert_array_equal(pd.DataFrame(X[0]) @ x.T, X[0] @ X[0].T)
    np.testing.assert_array_equal(Figure().subplots().plot(y)[0].get_ydata(), y)
    predicted = LinearRegression().fit(x, y).predict(x)
    assert type(predicted) is np.ndarray and np.allclose(predicted, y)
