"""What must hold for every line of the table."""

import inspect
import re

import numpy as np
import pytest
from hypothesis import given, settings

import tinygrad_mlp as tg
import tinygrad_mlp.torch as namespace
from tests.compiler.test_ops import with_gradients
from tests.compiler.twins import assert_close
from tests.ops.calls import check_op
from tests.ops.pytorch.table import LINES, NAMESPACE_LINES, function_of, inputs
from tinygrad_mlp import testing
from tinygrad_mlp.ops.kinds import as_kind
from tinygrad_mlp.ops.methods import InPlace, PyTorchMethods

every_line = pytest.mark.parametrize(
    "line", [*LINES, *[pytest.param(line, marks=pytest.mark.slow) for line in NAMESPACE_LINES]]
)
FEW = settings(max_examples=max(settings().max_examples // 7, 2))


def tensors_of(line):
    """The line as a function that gives Tensors. The first depends on an input."""
    library = tg if line in LINES else namespace
    run = function_of(line, library)

    def f(*inputs):
        inputs = [as_kind(x, library.Tensor) for x in inputs]
        results = [y for y in run(*inputs) if isinstance(y, tg.Tensor)]
        return (inputs[0].sum(), *results)

    return f


def test_every_function_and_method_is_in_the_table():
    used = set(re.findall(r"\w+", " ".join(LINES)))
    functions = [x for x in vars(tg).values() if inspect.isfunction(x)]
    names = {f.__name__ for f in functions if ".ops.pytorch." in f.__module__}
    names |= {name for name in (*vars(InPlace), *vars(PyTorchMethods)) if name[0] != "_"}
    tested_elsewhere = {"multinomial", "bernoulli", "normal", "bernoulli_", "normal_", "uniform_"}
    assert names - used == tested_elsewhere | {"register_hook", "is_leaf", "grad_fn", "cuda"}


@settings(max_examples=1)
@given(arrays=inputs())
def test_the_namespace_gives_its_own_kind(arrays):
    for line in LINES + NAMESPACE_LINES:
        results = function_of(line, namespace)(*map(namespace.tensor, arrays))
        assert {type(y) for y in results} <= {namespace.Tensor, bool, int}, line


def of_used_inputs(line, arrays):
    """The line as a function of the inputs that it names, and then those inputs."""
    f = tensors_of(line)
    used = [k for k, name in enumerate("xypcv") if k == 0 or re.search(rf"\b{name}\b", line)]

    def of_used(*chosen):
        given_ = dict(zip(used, chosen, strict=True))
        return f(*[given_.get(k, array) for k, array in enumerate(arrays)])

    return of_used, *[arrays[k] for k in used]


@every_line
@FEW
@given(arrays=inputs())
def test_first_and_second_derivatives(line, arrays):
    f, *used = of_used_inputs(line, arrays)
    testing.gradcheck(lambda *x: [y for y in f(*x) if y.dtype == np.float64], *used, order=2)


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:.*torch.meshgrid")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("line", LINES + NAMESPACE_LINES)
@FEW
@given(arrays=inputs())
def test_values_dtypes_and_gradients_are_pytorch_s(line, dtype, arrays):
    import torch

    def outcome(library):
        before = library.get_default_dtype()
        library.set_default_dtype(getattr(library, dtype))
        try:
            leaves = [library.tensor(x.astype(dtype), requires_grad=True) for x in arrays]
            results = function_of(line, library)(*leaves)
        finally:
            library.set_default_dtype(before)
        recorded = [y for y in results if getattr(y, "requires_grad", False)]
        sum((y.sin().sum() for y in recorded), sum(0 * x.sum() for x in leaves)).backward()
        values = [y.detach().numpy() if library.is_tensor(y) else y for y in results]
        return [*map(np.asarray, values), *[np.asarray(x.grad) for x in leaves]]

    tolerance = 1e-5 if dtype == "float32" else 1e-12
    expected = outcome(torch)
    for library in (namespace, tg) if line in LINES else (namespace,):
        for ours, theirs in zip(outcome(library), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance, strict=True)


@pytest.mark.slow
@every_line
@settings(max_examples=1)
@given(arrays=inputs())
def test_in_machine_code(line, arrays):
    f = with_gradients(tensors_of(line))
    compiled = tg.jit(f, backend="native")
    for values in (arrays, [np.flip(x).copy() for x in arrays]):
        assert_close(compiled(*values), f(*values))


@pytest.mark.slow
@every_line
@settings(max_examples=1)
@given(arrays=inputs())
def test_every_promise(line, arrays):
    check_op(*of_used_inputs(line, arrays))
