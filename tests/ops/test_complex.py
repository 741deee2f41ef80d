"""Every op either is right on complex numbers, or raises."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tinygrad_mlp as tg
from tests.compiler.twins import assert_close
from tests.ops.calls import check_op
from tests.ops.table import OPS
from tinygrad_mlp import Tensor
from tinygrad_mlp.core.conversion import value_of

REAL_ONLY = """
    arctan2 cbrt ceil copysign deg2rad degrees divmod fabs fix floor floor_divide fmod heaviside
    hypot logaddexp logaddexp2 modf rad2deg radians remainder trunc amax amin clip fmax fmin max
    maximum min minimum nanmax nanmin percentile ptp quantile Tensor.clamp Tensor.clip
    Tensor.max Tensor.min Tensor.relu Tensor.log_softmax Tensor.logsumexp Tensor.softmax
    bincount unwrap interp
""".split()  # noqa: SIM905
# These refuse some of their calls: the ones that need real numbers in one place.
PARTLY_REAL = """
    astype Tensor.astype Tensor.to gradient fft.rfft fft.rfft2 fft.rfftn fft.ihfft
""".split()  # noqa: SIM905
# A real target would drop the imaginary part of what these store in it.
STORING = [
    "Tensor.__setitem__",
    "Tensor.fill",
    "Tensor.update",
    "fill_diagonal",
    "insert",
    "copyto",
]


def complex_inputs(name, call, random, dtype=np.complex128):
    """Near the real ones, so that a matrix stays positive. Of several, one may stay real."""
    arrays = [x + 1j * random.uniform(0.05, 0.2, x.shape) for x in call.arrays]
    if len(arrays) > 1 and name not in STORING and random.random() < 0.4:
        position = random.integers(len(arrays))
        arrays[position] = call.arrays[position]
    return [np.asarray(x, dtype if np.iscomplexobj(x) else np.finfo(dtype).dtype) for x in arrays]


def without_phases(name, results):
    """The phase of an eigenvector or a singular vector is arbitrary."""
    if name == "linalg.eigh":
        return results[0], results[1][..., None, :] * np.conj(results[1])[..., None, :, :]
    if name == "linalg.svd" and len(results) == 3:
        k = results[1].shape[-1]
        return results[1], results[0][..., None, :k] * results[2][..., :k, :].mT[..., None, :, :]
    return results


def check(name, call, arrays):
    tensors = [Tensor(x, requires_grad=True) for x in arrays]
    for result, expected in zip(call(*tensors), call(*arrays), strict=True):
        assert_allclose(value_of(result), np.asarray(expected), 1e-10, 1e-10, strict=True)
    check_op(lambda *inputs: without_phases(name, call(*inputs)), *arrays)


@pytest.mark.slow
@pytest.mark.parametrize("name", OPS)
@settings(max_examples=max(settings().max_examples // 5, 3))
@given(data=st.data(), seed=st.integers(0, 99))
def test_values_and_every_promise(name, data, seed):
    call = data.draw(OPS[name])
    arrays = complex_inputs(name, call, np.random.default_rng(seed))
    try:
        call(*[Tensor(x, requires_grad=True) for x in arrays])
    except TypeError:
        assert name in REAL_ONLY + PARTLY_REAL
    else:  # What has nothing to compare, such as `clip` without limits, may pass.
        check(name, call, arrays)


def with_gradients(name, call):
    def run(*arrays):
        inputs = [Tensor(x, requires_grad=True) for x in arrays]
        results = without_phases(name, call(*inputs))
        terms = [np.sum(np.sin(y.real + 2 * y.imag)) for y in results if y.requires_grad]
        return [y.detach() for y in results], terms and tg.gradients(sum(terms), inputs)

    return run


def accepted(name, data, dtype=np.complex128):
    """A call that takes complex numbers, with its gradients, and two sets of inputs for it."""
    call = data.draw(OPS[name])
    arrays = complex_inputs(name, call, np.random.default_rng(data.draw(st.integers(0, 99))), dtype)
    return with_gradients(name, call), arrays, [np.asarray(0.99 * x) for x in arrays]


TAKEN = [name for name in OPS if name not in REAL_ONLY + PARTLY_REAL]
FEW = settings(max_examples=max(settings().max_examples // 10, 2))


@pytest.mark.slow
@pytest.mark.parametrize("name", TAKEN)
@FEW
@given(data=st.data())
def test_in_machine_code(name, data):
    f, *both = accepted(name, data)
    compiled = tg.jit(f, backend="native")
    with np.errstate(all="ignore"):
        assert_close([compiled(*arrays) for arrays in both], [f(*arrays) for arrays in both], 1e-8)


@pytest.mark.slow
@pytest.mark.parametrize("name", TAKEN)
@FEW
@given(data=st.data())
def test_complex64_stays_so(name, data):
    call = data.draw(OPS[name])
    arrays = complex_inputs(name, call, np.random.default_rng(0), np.complex64)
    results = call(*[Tensor(x, requires_grad=True) for x in arrays])
    assert [y.dtype for y in results] == [np.asarray(y).dtype for y in call(*arrays)]
    grads = with_gradients(name, call)(*arrays)[1]
    assert [grad.dtype for grad in grads] == [x.dtype for x in arrays[: len(grads)]]
