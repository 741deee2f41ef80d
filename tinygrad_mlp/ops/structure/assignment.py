"""Writing elements by index."""

from typing import Any, TypeAlias

import numpy as np

from ...core.conversion import PLAIN, Array, StandIn, as_array, value_of
from ...core.memory import shrink
from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ..aliases import as_integer
from ..common import implements, is_complex, is_python_number, operand, real_only, refuse
from ..errors import NotDifferentiableError
from ..kinds import as_tensor, size_of
from ..updates import can_overwrite, update

Index = tuple[Any, ...]
Out: TypeAlias = "Tensor | Array | None"
_PLAIN_BOUNDS = frozenset({int, type(None)})


def as_index(index: Any) -> Index:
    """A tuple of integers, slices of integers, arrays, None and Ellipsis."""
    return tuple(map(_as_entry, index)) if type(index) is tuple else (_as_entry(index),)


def _as_entry(entry: Any) -> Any:
    if type(entry) is int or entry is None or entry is ...:
        return entry
    if type(entry) is slice:
        bounds = (entry.start, entry.stop, entry.step)
        if _PLAIN_BOUNDS.issuperset(map(type, bounds)):
            return entry
        return slice(*[None if bound is None else as_integer(bound) for bound in bounds])
    if isinstance(entry, Tensor) and entry.ndim == 0:
        # Index as with the scalar that NumPy's argmax gives: a 0-d array would make a copy, not a
        # view.
        entry = entry._data[()]
    if isinstance(entry, np.integer | int) and not isinstance(entry, bool):
        return entry if isinstance(entry, StandIn) else int(entry)
    array = as_array(value_of(entry))
    return array.astype(np.intp) if array.size == 0 and array.dtype.kind == "f" else array


def may_repeat(index: Index) -> bool:
    """Whether the index can name an element twice, which takes an array of integers."""
    if PLAIN.issuperset(map(type, index)):
        return False
    return any(getattr(entry, "ndim", 0) > 0 and entry.dtype.kind != "b" for entry in index)


def _fitting(values: Any, target: Any) -> Any:
    """NumPy would store the real part of complex values in a real array."""
    return values if is_python_number(values) or is_complex(target) else real_only(values)


def _assign(x: Any, values: Any, index: Index) -> Any:
    result = x.copy(order="K")
    result[index] = _fitting(values, x)
    return result


def _assign_values_rule(grad: Any, out: Any, x: Any, values: Any, index: Index) -> Any:
    share = grad[index]
    if may_repeat(index):  # Of several writes to one element, only the last counts.
        writers = np.arange(share.size).reshape(share.shape)
        slots = assign(np.zeros_like(value_of(grad), np.intp), writers, index=index)
        share = np.where(slots[index] == writers, share, 0)
    # NumPy lets the values have spare leading axes of length 1.
    spare = max(len(values.shape) - share.ndim, 0)
    target = (1,) * (share.ndim - len(values.shape)) + values.shape[spare:]
    stretched = tuple(axis for axis, size in enumerate(target) if size != share.shape[axis])
    return (share.sum(axis=stretched) if stretched else share).reshape(values.shape)


assign: Primitive = Primitive(
    _assign,
    lambda grad, out, x, values, index: assign(grad, 0, index=index),
    _assign_values_rule,
    reads="",
)


def store(base: Tensor, new: Any, index: Index) -> Tensor:
    """`base` with `new` at `index`."""
    if isinstance(new, Tensor) and new.is_recorded and base.dtype.kind not in "fc":
        raise NotDifferentiableError(
            f"a Tensor of {base.dtype} cannot hold a value that requires a gradient. Convert it "
            "with .astype(float) first."
        )
    result: Tensor = assign(base, new, index=index)
    if (node := result._node) is not None:
        # The rules read only shapes. Keeping the arrays would cost a whole one per assignment.
        node.value, node.args = shrink(node.value), shrink(node.args)
    return result


def setitem(a: Tensor, index: Any, values: Any) -> None:
    index = as_index(index)
    if not (isinstance(values, Tensor) and values.is_recorded) and can_overwrite(a):
        # A Python integer stays one, so that NumPy checks that it fits, as it does in `store`.
        a._data[index] = (
            values if values.__class__ is int else _fitting(value_of(operand(values)), a)
        )
    else:
        update(a, store(a, values, index))


@implements(np.copyto)
def copyto(dst: Any, src: Any) -> None:
    if is_python_number(src):
        src = np.array(src, np.result_type(dst.dtype, src))
    deliver(np.broadcast_to(operand(src), dst.shape), dst)


def deliver(result: Any, out: Any) -> Any:
    """Put a result where `out=` asks for it."""
    if out is None:
        return result
    if isinstance(out, Tensor):
        return update(out, result.copy() if isinstance(result, Tensor) else Tensor(result))
    if isinstance(result, Tensor) and result.is_recorded:
        raise NotDifferentiableError(
            "a plain array cannot hold a result that requires a gradient. Write `a = a + t` in "
            "place of `a += t`, or start from np.zeros_like(t), which is a Tensor."
        )
    np.copyto(out, value_of(result))
    return out


@implements(np.fill_diagonal)
def fill_diagonal(a: Tensor, val: Any) -> None:
    if not isinstance(a, Tensor) or a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError("fill_diagonal fills a Tensor that is a matrix, or has equal axes.")
    steps = np.arange(min(a.shape))
    values = np.ravel(operand(val))
    a[(steps,) * a.ndim] = values[steps % size_of(values)]


@implements(np.full_like)
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    result = np.zeros_like(a, dtype, shape=shape)
    return store(result, fill_value, (...,))


@implements(np.full)
def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", *, device: Any = None
) -> Any:
    """`np.full(..., like=tensor)`: without `like`, NumPy does not look for Tensors."""
    if (order, device) not in [("C", None), ("C", "cpu")]:
        raise refuse("full", "order, device", (order, device), "Leave them out.")
    return full_like(as_tensor(fill_value), fill_value, dtype, shape=shape)
