"""What importing the package gives, and what it does not load."""

import importlib
import subprocess
import sys

import pytest

PUBLIC = [
    *["", ".checkpoint", ".compiler", ".data", ".nn", ".nn.functional", ".nn.init", ".nn.utils"],
    *[".optim", ".optim.lr_scheduler", ".testing", ".training", ".viz"],
    *[".distributions", ".linalg", ".autograd", ".cuda", ".accelerator", ".backends", ".utils"],
    *[".estimators", ".export"],
]
HEAVY = {
    "graphviz",
    "pygraphviz",
    "matplotlib",
    "hypothesis",
    "llvmlite",
    "scipy",
    "sklearn",
    "onnx",
    "skl2onnx",
    "torch",
    "jax",
    "safetensors",
    "tqdm",
}


@pytest.mark.parametrize("name", PUBLIC)
def test_every_public_name_exists_and_is_documented(name):
    module = importlib.import_module(f"tinygrad_mlp{name}")
    assert [each for each in module.__all__ if not getattr(module, each).__doc__] == []


def test_dependencies_other_than_numpy_load_on_first_use():
    code = "import sys; from tinygrad_mlp import *; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert HEAVY & set(loaded.stdout.split()) == set()


@pytest.mark.parametrize(("name", "hint"), [("kron", "np.kron"), ("uint16", "np.uint16")])
def test_a_name_from_torch_points_to_numpy(name, hint):
    with pytest.raises(AttributeError, match=hint):
        getattr(importlib.import_module("tinygrad_mlp"), name)
