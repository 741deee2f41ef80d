"""Hypothesis strategies for the inputs of a gradient check. Hypothesis is imported on first use."""

from __future__ import annotations

import functools
import math
import re
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import DTypeLike

from ...core.conversion import Array, Shape
from ...extras import require

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Side: TypeAlias = "int | str | SearchStrategy[int]"
NamedShape: TypeAlias = "Side | tuple[Side, ...] | SearchStrategy[Shape]"


class Options(TypedDict, total=False):
    """Those of `tensors`."""

    min_value: float | None
    max_value: float | None
    dtype: DTypeLike
    distinct: bool
    min_dims: int | None
    max_dims: int | None
    min_side: int | None
    max_side: int | None


# Default limits on shapes: enough to exercise axes and broadcasting, and quick to check.
MAX_DIMS, MAX_SIDE = 3, 4
# Large and tiny values: their powers of ten, and their two digits. Most thresholds in real code
# are round numbers below 1,000, so values just past those come up most.
_LARGE_POWERS, _TINY_POWERS = (1, 2, 1, 2, 3, 4, 5), (-4, -5, -6, -7, -8, -9)
_DIGITS = (11, 16, 21, 24, 33, 52, 91)


def hypothesis_modules() -> tuple[Any, Any]:
    """`hypothesis.strategies` and `hypothesis.extra.numpy`."""
    st, npst = (
        require(f"hypothesis.{name}", extra="testing", purpose="Generating inputs")
        for name in ("strategies", "extra.numpy")
    )
    return st, npst


def shapes(shape: NamedShape) -> SearchStrategy[Shape]:
    """Where sides are names, every strategy in one example draws the same size for each."""
    st, _ = hypothesis_modules()

    def sizes(side: Any) -> Any:
        if isinstance(side, str):
            return st.shared(st.integers(1, MAX_SIDE), key=(__name__, side))
        return side if isinstance(side, st.SearchStrategy) else st.just(side)

    found: SearchStrategy[Shape] = (
        st.tuples(*map(sizes, shape))
        if isinstance(shape, tuple | list)
        else sizes(shape).map(lambda drawn: tuple(drawn) if np.ndim(drawn) else (drawn,))
    )
    return found


def tensors(
    shape: NamedShape | None = None,
    *,
    min_value: float | None = None,
    max_value: float | None = None,
    dtype: DTypeLike = np.float64,
    distinct: bool = False,
    min_dims: int | None = None,
    max_dims: int | None = None,
    min_side: int | None = None,
    max_side: int | None = None,
) -> SearchStrategy[Array]:
    """Arrays of any small shape, with values that include zeros and ties.

    They are from −10 to 10, or large (up to 1e6), or tiny (down to 1e-9), or a mix. With both
    bounds, they are spread evenly between those. With a complex `dtype`, the bounds are real, and
    hold for the real part and for the imaginary part. With `distinct`, no two elements are equal.

    `shape` is a shape or a strategy for one; without it, the last four options limit the shape. A
    side may be a name, as in `("n", 3)`, which has one size, from 1 to 4, throughout an example.
    """
    st, npst = hypothesis_modules()
    dtype = np.dtype(dtype)
    if dtype.kind not in "biufc":
        raise TypeError(f"tensors hold numbers or booleans, not {dtype}.")
    if any(isinstance(bound, complex | np.complexfloating) for bound in (min_value, max_value)):
        raise TypeError("the bounds must be real. They hold for both parts of a complex number.")
    if shape is None:
        min_dims, min_side = min_dims or 0, 1 if min_side is None else min_side
        shape = npst.array_shapes(
            min_dims=min_dims,
            max_dims=max(min_dims, MAX_DIMS) if max_dims is None else max_dims,
            min_side=min_side,
            max_side=max(min_side, MAX_SIDE) if max_side is None else max_side,
        )
    elif (min_dims, max_dims, min_side, max_side) != (None,) * 4:
        raise TypeError(
            "min_dims, max_dims, min_side and max_side cannot limit a shape that is given. For a "
            "side of your own sizes, put st.shared(st.integers(9, 20), key='n') in the shape."
        )
    part = np.zeros(0, dtype).real.dtype
    kinds = [ordinary := _elements(min_value, max_value, part)]
    if part.kind == "f" and None in (min_value, max_value):
        pools = [_far_values(x, min_value, max_value, part) for x in (_LARGE_POWERS, _TINY_POWERS)]
        far = [st.sampled_from(pool) for pool in pools if pool]
        mixed = st.one_of(ordinary, *far)
        kinds += [mixed] if distinct else [mixed, *far]  # A pool may be too small to be distinct.
    if dtype.kind == "c":
        kinds = [st.builds(complex, each, each) for each in kinds]
    options = {"shape": shapes(shape), "unique": distinct, "fill": st.nothing()}
    found: SearchStrategy[Array] = st.one_of(
        npst.arrays(dtype, elements=each, **options) for each in kinds
    )
    return found


@functools.lru_cache
def _far_values(
    powers: tuple[int, ...], low: float | None, high: float | None, dtype: np.dtype[Any]
) -> tuple[float, ...]:
    """Numbers of two digits times these powers of ten, within the bounds and the dtype's range."""
    least, most = float(np.finfo(dtype).tiny), float(np.finfo(dtype).max)
    sizes = [float(f"{digits}e{power - 1}") for power in powers for digits in _DIGITS]
    values = [sign * float(dtype.type(x)) for x in sizes if least <= x <= most for sign in (1, -1)]
    values[:0] = sorted(map(float, range(-9, 10)), key=abs)  # A failure can shrink to these.
    return tuple(x for x in values if (low is None or low <= x) and (high is None or x <= high))


def _elements(low: float | None, high: float | None, dtype: np.dtype[Any]) -> Any:
    """Numbers from a coarse grid, which makes ties and hits kinks, or from a fine one."""
    st, _ = hypothesis_modules()
    # A missing bound is ±10, or twice the given one if that would leave little or no room.
    if low is None:
        low = -10 if high is None or high > -5 else 2 * high
    if high is None:
        high = 10 if low < 5 else 2 * low
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"the bounds must be finite and in order, not {low} and {high}.")
    if dtype.kind == "f":
        most = float(np.finfo(dtype).max)
        low, high = max(low, -most), min(high, most)
    else:
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        low, high = max(math.ceil(low), least), min(math.floor(high), most)
    if low > high:
        raise ValueError(f"{dtype} has no value within the bounds.")
    if dtype.kind != "f":
        return st.integers(low, high)

    def multiples(power: int) -> Any:
        unit = Fraction(10) ** power
        first, last = math.ceil(Fraction(str(low)) / unit), math.floor(Fraction(str(high)) / unit)
        if first > last:
            return st.nothing()
        return st.integers(first, last).map(lambda count: float(dtype.type(float(count * unit))))

    if low == high:
        return st.just(float(dtype.type(low)))
    # From −10 to 10, the grids are the multiples of 1 and of 0.001. Halving avoids overflow.
    power = math.floor(math.log10(high / 2 - low / 2))
    coarse, fine = multiples(power - 1), multiples(power - 4)
    # Rounding to a narrow dtype can carry a value over a bound.
    return (coarse | fine).filter(lambda value: low <= value <= high)


def _group(layout: dict[str, Any], options: Options) -> SearchStrategy[tuple[Array, ...]]:
    st, npst = hypothesis_modules()
    tensors(None, **options)  # It refuses what it cannot obey, now and not at the first draw.
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    limits = {key: given.pop(key) for key in [*given] if key.endswith(("_dims", "_side"))}
    # A signature may fix a side, as in "(3),(3)".
    for side in map(int, re.findall(r"\b\d+", layout.get("signature", ""))):
        if not limits.get("min_side", side) <= side <= limits.get("max_side", side):
            raise ValueError(f"the signature has a side of {side}, outside min_side and max_side.")
    defaults = {
        "max_dims": max(layout["max_dims"], limits.get("min_dims", 0)),
        "max_side": max(3, limits.get("min_side", 1)),
    }
    layouts = npst.mutually_broadcastable_shapes(**layout | defaults | limits)
    group: SearchStrategy[tuple[Array, ...]] = layouts.flatmap(
        lambda drawn: st.tuples(*[tensors(shape, **given) for shape in drawn.input_shapes])
    )
    return group


def broadcastable(count: int = 2, **options: Unpack[Options]) -> SearchStrategy[tuple[Array, ...]]:
    """Tuples of `count` arrays that broadcast together. The options are those of `tensors`."""
    return _group({"num_shapes": count, "max_dims": MAX_DIMS}, options)


def matmul_operands(**options: Unpack[Options]) -> SearchStrategy[tuple[Array, ...]]:
    """Pairs for `a @ b`: vectors, matrices and stacks. The `_dims` count a stack's leading axes."""
    return _group({"signature": np.matmul.signature, "max_dims": 2}, options)


def operands(signature: str, **options: Unpack[Options]) -> SearchStrategy[tuple[Array, ...]]:
    """Tuples of arrays for a gufunc signature, such as "(n,k),(k,m)" or "(n),(n)->()".

    With `max_dims`, they also get up to so many leading axes, which broadcast together.
    """
    signature = signature.replace(" ", "")
    return _group(
        {"signature": signature + "->()" * ("->" not in signature), "max_dims": 0}, options
    )


def axes(ndim: int) -> SearchStrategy[int | tuple[int, ...] | None]:
    """Values for `axis=`: None, one axis or a tuple of them, counted from either end."""
    st, npst = hypothesis_modules()
    single = st.integers(-ndim, ndim - 1) if ndim else st.nothing()
    found: SearchStrategy[Any] = st.none() | single | npst.valid_tuple_axes(ndim)
    return found


def indices(shape: Shape) -> SearchStrategy[Any]:
    """Indices into an array of `shape`: basic ones, masks, and integer arrays with repeats."""
    _, npst = hypothesis_modules()
    found: SearchStrategy[Any] = npst.basic_indices(shape, allow_newaxis=True)
    if shape and all(shape):
        found |= npst.integer_array_indices(shape) | npst.arrays(bool, shape)
    return found


def positive_definite(
    size: Side = "n", *, max_condition: float = 100.0, dtype: DTypeLike = np.float64
) -> SearchStrategy[Array]:
    """Symmetric matrices whose eigenvalues are positive, and within a factor of `max_condition`.

    With a complex `dtype`, they are Hermitian.
    """
    _check_condition(max_condition, dtype)

    def build(root: Array) -> Array:
        matrix = root @ root.conj().T
        shift = np.trace(matrix).real / (max_condition - 1) or 1.0
        return np.asarray((matrix + matrix.conj().T) / 2 + shift * np.eye(len(root)), dtype)

    square = shapes((size,)).map(lambda shape: shape * 2)
    return tensors(square, min_value=-3, max_value=3, dtype=dtype).map(build)


def well_conditioned(
    shape: NamedShape = ("n", "n"), *, max_condition: float = 100.0, dtype: DTypeLike = np.float64
) -> SearchStrategy[Array]:
    """Matrices of full rank, or stacks of them, with a condition number up to `max_condition`."""
    _check_condition(max_condition, dtype)

    def build(matrix: Array) -> Array:
        if matrix.ndim < 2:
            raise ValueError(f"a matrix needs two axes or more, but the shape is {matrix.shape}.")
        left, sizes, right = np.linalg.svd(matrix, full_matrices=False)
        largest, least = sizes[..., :1], sizes[..., -1:]
        if np.all(least * max_condition > largest):
            return matrix
        shift = np.where(largest > 0, largest / (max_condition - 1), 1.0)
        return np.asarray(left * (sizes + shift)[..., None, :] @ right)

    return tensors(shape, min_value=-10, max_value=10, dtype=dtype).map(build)


def _check_condition(max_condition: float, dtype: DTypeLike) -> None:
    if not max_condition > 1:
        raise ValueError(f"max_condition must be above 1, not {max_condition}.")
    if (dtype := np.dtype(dtype)).char not in "fdFD":
        raise TypeError(f"dtype must be float32, float64, complex64 or complex128, not {dtype}.")
    if max_condition * np.finfo(dtype).eps > 0.1:  # Rounding would swamp the least singular value.
        raise ValueError(f"{dtype} is too coarse for max_condition={max_condition:g}. Lower it.")


def probabilities(shape: NamedShape = "classes", *, axis: int = -1) -> SearchStrategy[Array]:
    """Arrays of positive numbers that add up to 1 along `axis`. Some are near 0, and some tie."""
    weights = tensors(shape, min_value=0.01, max_value=10)
    return weights.map(lambda drawn: drawn / drawn.sum(axis, keepdims=True))


def labels(shape: NamedShape = "n", classes: Side = "classes") -> SearchStrategy[Array]:
    """Integers from 0 to `classes` − 1."""

    def below(count: Shape) -> SearchStrategy[Array]:
        if count[0] < 1:
            raise ValueError(f"there must be at least one class, not {count[0]}.")
        return tensors(shape, min_value=0, max_value=count[0] - 1, dtype=np.int64)

    return shapes((classes,)).flatmap(below)
