"""Our functions, methods and operators on PyTorch's own sample inputs: each agrees, or raises."""

import collections
import contextlib
import functools

import numpy as np
import pytest

import tinygrad_mlp.torch as ours

pytestmark = pytest.mark.torch

DTYPES = ["float32", "float64", "int64", "uint8", "bool"]
DOUBLE = [np.float64, np.complex128]
SAMPLES_OF_EACH = 24

# PyTorch does not promise these values, so only their shapes and dtypes are compared.
ARBITRARY = """bernoulli empty empty_like exponential multinomial new_empty normal rand_like randint
    randint_like randn randn_like uniform""".split()  # noqa: SIM905
# Nor does it promise the signs of these vectors, or which of several equal elements is picked.
UP_TO_SIGN = ["linalg.eigh", "linalg.svd", "svd"]
ANY_OF_EQUALS = ["kthvalue", "median", "topk"]
# Our conjugate takes no writes.
CONJUGATES = ["H", "conj", "mH"]


def repeats_an_index(sample):
    index = sample.args[1]
    return len(index.unique()) < index.numel()


# Where only the gradient differs, and ours is the more exact.
MORE_EXACT = {
    # PyTorch gives a gradient to the factor's other triangle, which it does not read.
    "cholesky_solve": lambda sample: sample.args[0].shape[-1] > 1,
    # Below 0, PyTorch's float32 gradient keeps as few as three digits of its own float64 one.
    "digamma": lambda sample: (sample.input < 0).any(),
    # Of slices that are copied to one place, only the last counts. PyTorch gives each a gradient.
    "index_copy": repeats_an_index,
    # Just below a multiple of the divisor, PyTorch rounds the quotient up, unlike its own result.
    "fmod": lambda sample: (sample.args[0].abs() == 0.001).any(),
    # At 0, a norm has the subgradient 0. PyTorch gives NaN, or one of arbitrary singular vectors.
    "hypot": lambda sample: (sample.input.hypot(sample.args[0]) == 0).any(),
    "linalg.norm": lambda sample: not sample.input.any(),
}

# Most samples of these have an option that we lack, or ask for an axis of a single number.
MOSTLY_REFUSED = {"cov", "linalg.matrix_rank", "logspace", "quantile", "scatter", "to", "topk"}
MOSTLY_REFUSED_IF_COMPLEX = {
    *("cov", "linalg.matrix_rank", "scatter", "to"),
    *("byte", "double", "float", "half", "int", "long", "short"),  # They would drop a part.
    *("log_softmax", "softmax"),  # So would these, whose samples ask for a real dtype.
    *("logaddexp", "normal", "uniform"),
}

# The samples of these functions have their arguments in another order.
REORDERED = {
    "where": lambda f: lambda x, condition, other: f(condition, x, other),
    "einsum": lambda f: lambda tensors, equation: f(equation, tensors),
}


def find(holder, path):
    return functools.reduce(lambda x, name: getattr(x, name, None), path.split("."), holder)


def method(name):
    def call(x, *args, **options):
        member = getattr(x, name)
        return member(*args, **options) if callable(member) else member

    return call


def spellings(op, torch):
    """Each way to call the op that both libraries have: its name, their function and ours."""
    for name in [op.name, *[alias.name for alias in op.aliases]]:
        pair = find(torch, name), find(ours, name)
        if all(map(callable, pair)) and not name.startswith("nn."):
            yield f"torch.{name}", *map(REORDERED.get(name, lambda f: f), pair)
        for each in (name, f"{name}_"):
            if hasattr(torch.Tensor, each) and hasattr(ours.Tensor, each):
                yield f"Tensor.{each}", method(each), method(each)
    for operator, suffix in [(op.operator_variant, ""), (op.inplace_operator_variant, "_")]:
        if operator is not None:
            yield f"operator.{op.name}{suffix}", operator, operator


def translated(value, library, torch, leaves, records):
    """An argument for `library`. Tensors of double precision are laid out column by column."""
    if isinstance(value, torch.Tensor):
        array = values(value)
        by_columns = array.dtype in DOUBLE and array.ndim > 1
        leaf = library.tensor((array.T if by_columns else array).copy())
        leaves.append(leaf.requires_grad_(records and array.dtype.kind in "fc"))
        return leaf.clone().permute(*range(leaf.ndim)[::-1]) if by_columns else leaf.clone()
    if isinstance(value, dict):
        kept = [key for key in value if key not in ("layout", "memory_format")]  # We have neither.
        return {key: translated(value[key], library, torch, leaves, records) for key in kept}
    if isinstance(value, list | tuple):
        items = [translated(x, library, torch, leaves, records) for x in value]
        return items if isinstance(value, list) else tuple(items)
    if isinstance(value, torch.dtype):
        return getattr(library, str(value).removeprefix("torch."))
    return library.device(str(value)) if isinstance(value, torch.device) else value


def values(x):
    return np.array(x.detach().numpy(force=True))


def weights(y):
    angles = np.arange(y.numel()).reshape(tuple(y.shape))
    return np.exp(1j * (angles + 1)) if y.is_complex() else np.cos(angles)


def outcome(f, name, sample, library, torch, records):
    """All that is compared, by name."""
    leaves, found = [], {}
    given = (sample.input, *sample.args), sample.kwargs
    args, options = translated(given, library, torch, leaves, records)
    result = f(*args, **options)
    results = list(result) if isinstance(result, tuple | list) else [result]
    if type(result).__module__ == "torch.return_types" or hasattr(result, "_fields"):
        found["fields"] = type(result).__match_args__
    found["is the input"] = result is args[0]
    found["classes"] = [type(y) is library.Tensor or type(y).__name__ for y in results]
    tensors = [y for y in results if isinstance(y, library.Tensor)]
    found["others"] = [y for y in results if not isinstance(y, library.Tensor)]
    found["kinds"] = [(values(y).dtype, tuple(y.shape)) for y in tensors]
    if name in ARBITRARY:
        return found
    if name in ("clone", "contiguous"):
        found["layout"] = result.is_contiguous()
    compared = [y.abs() for y in tensors] if name in UP_TO_SIGN else tensors
    compared = compared[:1] if name in ANY_OF_EQUALS else compared
    found |= {f"values {k}": values(y) for k, y in enumerate(compared)}

    recorded = [y for y in compared if y.requires_grad]
    if recorded:
        sum((y * library.tensor(weights(y)).to(y.dtype)).real.sum() for y in recorded).backward()
    for k, x in enumerate(leaves):
        if x.requires_grad:
            grad = values(library.zeros_like(x) if x.grad is None else x.grad)
            grad = grad.T if grad.dtype in DOUBLE else grad
            if name == "linalg.cholesky" and library is torch and np.iscomplexobj(grad):
                grad = (grad + grad.conj().mT) / 2  # No Hermitian matrix can follow the rest.
            if tensors and tuple(tensors[0].shape) == grad.shape:
                grad[~np.isfinite(found["values 0"])] = 0  # There is no slope to agree on.
            found[f"gradient {k}"] = grad

    if isinstance(args[0], library.Tensor) and not (name in CONJUGATES and result.is_complex()):
        before = [values(y).tobytes() for y in tensors]
        found["input"] = values(args[0])
        with library.no_grad():
            args[0].copy_(args[0] == 0)
        now = [values(y.clone()).tobytes() for y in map(library.Tensor.detach, tensors)]
        found["shares memory"] = [a != b for a, b in zip(before, now, strict=True)]
    return found


def agrees(mine, theirs, tolerance):
    if not isinstance(theirs, np.ndarray):
        return mine == theirs
    if mine is None or (mine.shape, mine.dtype) != (theirs.shape, theirs.dtype):
        return False
    if theirs.dtype.kind not in "fc":
        return np.array_equal(mine, theirs)
    tolerance = max(tolerance, {2: 1e-3, 4: 1e-4, 8: 0}[theirs.real.itemsize])
    scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
    return np.allclose(mine, theirs, tolerance, tolerance * scale / 10, equal_nan=True)


def compare(op, torch, dtypes):
    """For each sample that PyTorch takes: the spelling, the sample, and an error or differences."""
    for dtype in dtypes:
        if not op.supports_dtype(getattr(torch, dtype), "cpu"):
            continue
        # Reference inputs add extreme values and mixed dtypes, but are slow to make.
        make = op.reference_inputs if dtype == "float32" else op.sample_inputs
        samples = list(make("cpu", getattr(torch, dtype)))
        samples = [x for x in samples if not torch.is_tensor(x.input) or x.input.numel() < 3000]
        chosen = np.random.default_rng(0).permutation(len(samples))[:SAMPLES_OF_EACH]
        for spelling, their_f, our_f in spellings(op, torch):
            for sample in [samples[k] for k in chosen]:
                theirs = None
                for records in (True, False):  # Some arguments must not require a gradient.
                    with contextlib.suppress(Exception):
                        theirs = outcome(their_f, op.name, sample, torch, torch, records)
                        break
                if theirs is None:
                    continue
                try:
                    mine = outcome(our_f, op.name, sample, ours, torch, records)
                except Exception as error:
                    yield spelling, sample, error
                    continue
                tolerance = 1e-4 if dtype == "float32" else 1e-9
                wrong = [key for key in theirs if not agrees(mine.get(key), theirs[key], tolerance)]
                if wrong and op.name in MORE_EXACT and MORE_EXACT[op.name](sample):
                    wrong = [key for key in wrong if not key.startswith("gradient")]
                yield spelling, sample, {key: (mine.get(key), theirs[key]) for key in wrong}


def our_ops(torch):
    from torch.testing._internal.common_methods_invocations import op_db

    return [op for op in op_db if not op.name.startswith("nn.") and any(spellings(op, torch))]


def count(dtypes):
    """For each op, how many samples ran, and how many were tried. All that ran must agree."""
    import torch

    differences, ran, tried = {}, collections.Counter(), collections.Counter()
    for op in our_ops(torch):
        if any(op.supports_dtype(getattr(torch, dtype), "cpu") for dtype in dtypes):
            tried[op.name] += 0
        for spelling, sample, found in compare(op, torch, dtypes):
            tried[op.name] += 1
            if not isinstance(found, Exception):
                ran[op.name] += 1
                if found:
                    differences[spelling] = sample, found
    assert differences == {}
    return ran, tried


@pytest.mark.filterwarnings("ignore")
def test_each_sample_agrees_or_raises():
    ran, tried = count(DTYPES)
    assert tried.total() > 20_000 and ran.total() > 0.95 * tried.total()
    assert {name for name in tried if ran[name] <= tried[name] / 2} == MOSTLY_REFUSED


@pytest.mark.filterwarnings("ignore")
def test_each_complex_sample_agrees_or_raises():
    ran, tried = count(["complex128"])
    assert tried.total() > 3_500 and ran.total() > 0.9 * tried.total()
    assert {name for name in tried if ran[name] <= tried[name] / 2} == MOSTLY_REFUSED_IF_COMPLEX
