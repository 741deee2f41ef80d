"""Running an exported file in ONNX Runtime."""

import numpy as np
import onnx
import pytest

import tinygrad_mlp as tg
from tinygrad_mlp import nn
from tinygrad_mlp.ops.trees import leaves, map_leaves

onnxruntime = pytest.importorskip("onnxruntime")


class Function(nn.Module):
    def __init__(self, function):
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


def session(path):
    onnx.checker.check_model(str(path), full_check=True)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 3, 1
    return onnxruntime.InferenceSession(str(path), options)


def run(opened, *inputs):
    names = [each.name for each in opened.get_inputs()]
    return opened.run(None, dict(zip(names, leaves(inputs), strict=True)))


def assert_matches(opened, model, *inputs):
    with np.errstate(all="ignore"):
        result = model.eval()(*map_leaves(tg.Tensor, inputs))
    expected = [tg.as_tensor(x).numpy() for x in leaves(result) if x is not None]
    for found, array in zip(run(opened, *inputs), expected, strict=True):
        assert (found.shape, found.dtype) == (array.shape, array.dtype)
        np.testing.assert_allclose(found, array, rtol=1e-5, atol=1e-5)


def assert_exports(model, make_inputs, folder, sizes=(1, 2, 33, 200)):
    """From an example of 3 rows, for other numbers of rows."""
    opened = session(tg.export_onnx(folder / "model.onnx", model, *make_inputs(3)))
    for size in sizes:
        assert_matches(opened, model, *make_inputs(size))
    return opened


def floats(*shapes):
    return lambda n: [tg.randn(n, *shape).numpy().astype(np.float32) for shape in shapes]
