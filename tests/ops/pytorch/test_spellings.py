"""The plain Tensor is NumPy's, whatever follows it on the line and whatever the file imports."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
from tinygrad_mlp import nn

X = np.random.default_rng(0).normal(size=(3, 4))

WRITES = ["zero_()", "add_(1)", "copy_(0)", "normal_()", "fill_(0)"]
COPIES = [
    *["x.detach()", "x.detach().view(-1)", "x.detach()[0]", "x.flatten()", "x[0, 0]", "x[0][0]"],
    *["x.detach().detach()", "x.detach().flatten()", "x.detach()[0, 0]", "x.flatten()[0]"],
]
REFUSALS = {
    "'int' object is not callable": ["x.size()", "x.size(0)", "x.data.size(0)"],
    "ndarray' object has no attribute": [
        *["x.data.zero_()", "x.data[0].add_(1)", "x.grad.zero_()", "x.grad.norm()"],
        "nn.Linear(1, 1).state_dict()['bias'].clone()",
    ],
    "memoryview' object has no attribute": ["x.grad.data.clamp_(0, 0)"],
    "unexpected keyword argument 'dim'": ["x.grad.sum(dim=1)"],
    "has no attribute '(values|indices)'": ["x.max(1).values", "x.min(0).indices"],
    "too many values to unpack": ["values, indices = x.max(1)"],
    "cannot unpack": ["values, indices = x.clone().sort(1)"],
    r"Compute with its \.values": ["x.max(dim=1) * 2", "x - x.max(dim=1, keepdim=True)"],
    r"Use \.T": ["x.transpose(0, 1)"],
    "not an iterator": ["next(nn.Linear(1, 1).parameters())"],
    "cannot select an axis": ["x.squeeze(1)"],
    "would not reach the original": [
        *[f"{copy}.{write}" for copy in COPIES for write in WRITES],
        *[f"copy = {copy}\ncopy.zero_()" for copy in COPIES],
        *["x.detach()[0] = 0", "x.detach()[0] += 1", "nn.init.zeros_(x.detach())"],
    ],
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_spelling_that_is_only_pytorch_s_raises_and_writes_nothing(message):
    for source in REFUSALS[message]:
        x = nn.Parameter(X)
        x.grad = X
        errors = TypeError, AttributeError, ValueError, RuntimeError
        with tg.no_grad(), pytest.raises(errors, match=message):
            exec(source, {"torch": tg, "nn": nn, "x": x})
        assert_array_equal([x.data, x.grad], [X, X], err_msg=source)


@pytest.mark.parametrize("copy", COPIES)
def test_a_clone_can_be_written_to_and_so_can_a_copy_of_what_is_gone(copy):
    x = tg.tensor(X)
    assert not eval(copy).clone().zero_().any()
    assert_array_equal(x.data, X)
    orphan = eval(f"lambda x: {copy}")(x * 2)
    assert not orphan.zero_().any()


def test_size_data_and_grad_are_numpy_s():
    x = tg.ones(2, 3, dtype=np.float32, requires_grad=True)
    x.sum().backward()
    assert (type(x.size), type(x.data), type(x.grad)) == (int, np.ndarray, np.ndarray)
    assert (x / x.size).dtype == np.float32 and x.data is x.data and x.grad is x.grad


@pytest.mark.parametrize(
    "source",
    [
        *["y = x.std()", "y = x.var(1)", "y = x.max(1)[0]", "_, y = x[:2].max(1)"],
        *["y = x.repeat(2, 1)", "y = x.nonzero()[0]", "y = x[None][0, :, [1, 2]]"],
        *["x.sort(); y = x", "y = x.flatten(); y[0] = 0; y = y + x.ravel()"],
    ],
)
def test_a_call_that_both_accept_is_numpy_s(source):
    exec(source, ours := {"torch": tg, "x": tg.tensor(X)})
    exec(source, theirs := {"x": X.copy()})
    assert_allclose(ours["y"].data, theirs["y"], strict=True)
