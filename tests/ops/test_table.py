"""What must hold for every op in the table."""

import importlib
import itertools
import pkgutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.narrow import HALF, assert_rounded, results_and_gradients
from tests.ops.calls import check_op
from tests.ops.table import KEYS, LONG, METHODS, OPS, name_of
from tests.reading import OnlyWhatIsDeclared
from tinygrad_mlp import Tensor, gradients, ops, testing
from tinygrad_mlp.core.conversion import value_of
from tinygrad_mlp.core.mode import Observer
from tinygrad_mlp.core.primitive import Primitive
from tinygrad_mlp.ops.common import TABLE
from tinygrad_mlp.ops.modes import observing
from tinygrad_mlp.ops.protocols import WITHOUT_DERIVATIVE
from tinygrad_mlp.ops.trees import leaves

every_op = pytest.mark.parametrize("name", OPS)

# Methods that have no derivative or fix the dtype. Other files test them.
NOT_OPS = {
    *["all", "any", "argmax", "argmin", "argsort", "nonzero", "dim", "numel", "split"],
    *["float", "double", "long", "to_device"],
}


def test_every_function_and_method_is_in_the_table():
    expected = {*TABLE, *METHODS, "__getitem__", "__setitem__", "update"}
    assert sorted(map(name_of, (expected - WITHOUT_DERIVATIVE - NOT_OPS) ^ KEYS)) == []


def test_the_table_reaches_every_rule_of_every_primitive():
    names = [each.name for each in pkgutil.walk_packages(ops.__path__, f"{ops.__name__}.")]
    names = [name for name in names if ".special." not in name]  # See test_scipy_special.py.
    modules = map(importlib.import_module, names)
    found = {x for module in modules for x in vars(module).values() if isinstance(x, Primitive)}
    unused = {(op, rule) for op in found for rule in op.rules if rule is not None}

    class Tally(Observer):
        def rule(self, node, run, args, options, at):
            unused.discard((node.op, node.op.rules[0 if node.op.variadic else at]))
            return run(*args, **node.options)

    @settings(max_examples=2, derandomize=True)
    @given(data=st.data())
    def differentiate_twice(calls, data):
        call = data.draw(calls)
        inputs = [Tensor(array, requires_grad=True) for array in call.arrays]
        total = sum(y.sum() for y in call(*inputs))
        sum(g.sum() for g in gradients(total, inputs, create_graph=True)).backward()

    with observing(Tally()):
        for calls in OPS.values():
            differentiate_twice(calls)
    # One rule only refuses, as test_linear_systems.py shows. The other is for test_outputs.py.
    others = {"extra_vectors", "output"}
    for_complex = {"angle", "sign", "slogdet", "view_as_complex", "view_as_real"}  # test_complex.py
    assert len(found) > 80 and sorted(op.name for op, _ in unused) == sorted(others | for_complex)


def assert_same(results, expected, inputs):
    """Equal in shape and dtype, and in value to the precision of the least precise input."""
    tolerance = 1e-4 if any(x.dtype == np.float32 for x in inputs) else 1e-11
    for result, value in zip(results, map(np.asarray, expected), strict=True):
        np.testing.assert_allclose(value_of(result), value, tolerance, tolerance, strict=True)


def gradients_of(call, arrays):
    """Run forward and backward, checking the value and that no array is changed or shared."""
    inputs = [Tensor(array, requires_grad=True) for array in arrays]
    outputs = call(*inputs)
    assert_same(outputs, call(*arrays), arrays)
    values = [y.numpy() for y in outputs]
    for y in outputs:
        upstream = np.asarray(np.cos(np.arange(y.size)), y.dtype).reshape(y.shape)
        upstream.flags.writeable = False
        if y.requires_grad:
            y.backward(upstream, retain_graph=True)
    for tensor, array in zip([*inputs, *outputs], [*arrays, *values], strict=True):
        np.testing.assert_array_equal(tensor.data, array)
    grads = [x.grad for x in inputs if x.grad is not None]
    for grad, other in itertools.product(grads, [*grads, *[t.data for t in (*inputs, *outputs)]]):
        assert grad is other or not np.shares_memory(grad, other)
    for x in inputs:
        assert x.grad is None or (x.grad.shape, x.grad.dtype) == (x.shape, x.dtype)
    return grads


@every_op
@given(data=st.data())
def test_values_dtypes_and_memory(name, data):
    call = data.draw(OPS[name])
    singles = [array.astype(np.float32) for array in call.arrays]
    doubles = [array.astype(np.float64) for array in singles]
    for single, double in zip(
        gradients_of(call, singles), gradients_of(call, doubles), strict=True
    ):
        np.testing.assert_allclose(single, double, 1e-2, 1e-3 * (1 + np.abs(double).max(initial=0)))

    check_mixed_inputs(call, data.draw(st.randoms(use_true_random=True)))
    check_views(call)


def check_mixed_inputs(call, random):
    """Tensors and plain arrays of any dtype give what NumPy gives, wherever NumPy gives one."""
    dtypes = [np.float32, np.float64, np.int64]
    arrays = [np.asarray(np.ceil(3 * x), random.choice(dtypes)) for x in call.arrays]
    try:
        with np.errstate(all="raise"):
            expected = call(*arrays)
    except (ArithmeticError, TypeError, ValueError, RuntimeWarning):
        return
    chosen = random.randrange(len(arrays))
    inputs = [Tensor(x) if position == chosen else x for position, x in enumerate(arrays)]
    assert_same(call(*inputs), expected, arrays)


def check_views(call):
    """Writing to a result reaches the input if it does in NumPy, or else raises."""
    for position in range(len(call(*call.arrays))):
        arrays, tensors = [x.copy() for x in call.arrays], [Tensor(x) for x in call.arrays]
        array, tensor = call(*arrays)[position], call(*tensors)[position]
        if not isinstance(array, np.ndarray) or array.size == 0 or 0 in array.strides:
            continue
        try:
            tensor[...] = 7
        except ValueError as error:
            assert "read-only view" in str(error)
            assert any(np.shares_memory(array, x) for x in arrays) or not array.flags.writeable
        else:
            array[...] = 7
            assert_same(tensors, arrays, arrays)


@every_op
@given(data=st.data())
def test_first_and_second_derivatives(name, data):
    call = data.draw(OPS[name])
    testing.gradcheck(call, *call.arrays, order=2)


@pytest.mark.slow
@every_op
@settings(max_examples=max(settings().max_examples // 5, 3))
@given(data=st.data())
def test_every_promise(name, data):
    call = data.draw(OPS[name])
    check_op(call, *call.arrays)


def from_numpy(call, arrays):
    """What NumPy gives, or None if it refuses these arrays."""
    try:
        return [np.asarray(y) for y in call(*arrays)]
    except (ArithmeticError, TypeError, ValueError):
        return None


# The order within a partition is NumPy's choice, and differs between dtypes.
@pytest.mark.parametrize("name", [name for name in OPS if name != "partition"])
@settings(max_examples=settings().max_examples // 7)
@given(data=st.data())
@np.errstate(all="ignore")
@pytest.mark.filterwarnings("ignore:the derivative of")  # The largest inputs overflow to infinity.
@pytest.mark.filterwarnings("ignore:a gradient is NaN")  # Rounded inputs leave the domain.
def test_narrow_dtypes(name, data):
    call = data.draw(OPS[name])
    for size, scale in [(1, 1), (300, 2**-6), (15000, 2**8)]:
        check_float16(call, [np.asarray(size * x, np.float16) for x in call.arrays], scale)
    for dtype in (np.uint8, np.int8, bool):
        wholes = [np.asarray(x > 0 if dtype is bool else np.ceil(60 * x), int) for x in call.arrays]
        check_integers(call, [x.astype(dtype) for x in wholes])


def check_float16(call, halves, scale, create_graph=False):
    """Results have NumPy's dtype, and they and the gradients are those of float32, rounded."""
    singles = [x.astype(np.float32) for x in halves]
    if (expected := from_numpy(call, halves)) is None:
        return
    results, grads = results_and_gradients(call, halves, scale, create_graph=create_graph)
    exact_results, exact_grads = results_and_gradients(call, singles, scale)
    for result, exact, numpy in zip(results, exact_results, expected, strict=True):
        assert result.dtype == numpy.dtype
        assert_rounded(result, exact)
    for grad, exact in zip(leaves(grads), leaves(exact_grads), strict=True):
        assert grad.dtype == np.float16
        assert_rounded(grad, exact)


def check_integers(call, arrays):
    """Whole results wrap as NumPy's do. Fractional ones, and gradients, are those of float64."""
    doubles = [x.astype(np.float64) for x in arrays]
    if (expected := from_numpy(call, arrays)) is None or from_numpy(call, doubles) is None:
        return
    results = call(*map(Tensor, arrays))
    for result, exact, numpy in zip(results, call(*map(Tensor, doubles)), expected, strict=True):
        if numpy.dtype.kind == "f":
            assert_rounded(result.data, exact.data)
        else:
            np.testing.assert_array_equal(result.data, numpy, strict=True)

    def gradients_beside(constants, position):
        constants = list(map(Tensor, constants))

        def of_one(x):
            return call(*constants[:position], x, *constants[position + 1 :])

        return leaves(results_and_gradients(of_one, [doubles[position]]))

    for position in range(len(arrays)) if len(arrays) > 1 else ():
        mixed = from_numpy(call, [*arrays[:position], doubles[position], *arrays[position + 1 :]])
        if mixed and all(y.dtype.kind == "f" for y in mixed):
            found, exact = gradients_beside(arrays, position), gradients_beside(doubles, position)
            for pair in zip(found, exact, strict=True):
                assert_rounded(*pair)


@pytest.mark.parametrize("name", LONG)
@np.errstate(all="ignore")
def test_narrow_dtypes_in_long_arrays(name):
    call = LONG[name]
    halves = [x.astype(np.float16) for x in call.arrays]
    assert all(np.abs(y).max() < HALF.max for y in call(*call.arrays)), "nothing would be compared"
    check_float16(call, halves, 1)
    check_float16(call, halves, 1, create_graph=True)
    check_integers(call, [np.abs(x).clip(1, 255).astype(np.uint8) for x in call.arrays])


@pytest.mark.slow
@every_op
@given(data=st.data())
def test_rules_read_only_what_they_declare(name, data):
    call = data.draw(OPS[name])
    wanted = data.draw(st.tuples(*[st.booleans() for _ in call.arrays]).filter(any))

    def derivatives():
        inputs = [Tensor(x, is_wanted) for x, is_wanted in zip(call.arrays, wanted, strict=True)]
        sources = [x for x in inputs if x.requires_grad]
        total = sum((y * y).sum() for y in (*call(*inputs), *sources))
        first = gradients(total, sources, create_graph=True)
        return [x.numpy() for x in (*first, *gradients(sum(x.sum() for x in first), sources))]

    expected = derivatives()
    with observing(OnlyWhatIsDeclared()):
        np.testing.assert_equal(derivatives(), expected)
