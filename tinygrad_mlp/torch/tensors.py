"""PyTorch's Tensor: its attributes, what it shares memory with, and how one is made of data."""

from __future__ import annotations

import builtins
import math
import weakref
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core import tensor as plain
from ..core.conversion import Array, StandIn, as_gradient, as_numbers, value_of
from ..core.errors import warn
from ..core.node import ancestry
from ..core.tensor import initial_data, wrap
from ..ops.aliases import MaybeNone
from ..ops.custom import check_may_detach
from ..ops.device import Device, check_device
from ..ops.grads import stored_grad, zero_grad
from ..ops.kinds import as_kind
from ..ops.pytorch import dtypes
from ..ops.slots import owner_of
from ..ops.stand_ins import actual
from ..ops.structure.assignment import setitem
from ..ops.structure.indexing import getitem
from ..ops.views import is_contiguous, root_of, set_data
from ..transforms.gradients import gradients
from . import memory
from .methods import Methods
from .missing import no_attribute
from .operators import Operators, numpy_index
from .settings import PRINTING

# NumPy can make several equal objects for one dtype, and programs compare them with `is`.
_DTYPES = {x: x for x in vars(dtypes).values() if isinstance(x, np.dtype)}


class Size(tuple[int, ...]):
    """A shape."""

    __slots__ = ()

    def numel(self) -> int:
        """The number of elements of a Tensor of this shape."""
        return math.prod(self)

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Size(found) if type(index) is slice else found

    def __add__(self, other: Any) -> Size:
        return Size(super().__add__(other))

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


class Tensor(Operators, Methods, plain.Tensor):
    """An array that records what is computed from it, with PyTorch's meaning.

    `Tensor(2, 3)` has that shape, and `Tensor([2, 3])` those values, in the default dtype. For
    other dtypes, use `torch.tensor`.
    """

    __slots__ = ("__dict__", "_grad_of", "_grad_tensor")
    _grad_of: weakref.ref[Tensor]  # If it is a `.grad`, the Tensor that has it.
    _grad_tensor: tuple[Array, Tensor]  # Its `.grad`, for as long as the gradient is this array.
    _default_dtype: ClassVar[np.dtype[Any]] = np.dtype(np.float32)

    def __init__(self, *data_or_sizes: Any, device: Device = None) -> None:
        check_device(device)
        self._node = self._grad = self._name = self._links = None
        memory.share(self, from_data_or_sizes(data_or_sizes, self._default_dtype))

    # Attributes.

    @property
    def shape(self) -> Size:
        """The length of each axis."""
        return Size(self._data.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements, such as `torch.float32`."""
        return _DTYPES.get(dtype := self._data.dtype, dtype)

    @overload
    def size(self, dim: None = None) -> Size: ...
    @overload
    def size(self, dim: SupportsIndex) -> builtins.int: ...
    def size(self, dim: SupportsIndex | None = None) -> Size | builtins.int:
        """The shape, or the length of one axis."""
        try:
            return self.shape if dim is None else self._data.shape[dim]
        except IndexError:
            raise IndexError(f"there is no axis {dim} in shape {self._data.shape}.") from None

    @property
    def data(self) -> Tensor:
        """Another name for `detach()`. Assigning to it gives this Tensor the other's memory."""
        return self.detach()

    @data.setter
    def data(self, value: ArrayLike) -> None:
        if value_of(value) is self._data:  # `t.data -= x` has already written into it.
            return
        owner = self._grad_of() if hasattr(self, "_grad_of") else None
        if owner is not None and owner._grad is not self._data:
            owner = None
        source = as_tensor(value).detach()
        memory.memory_of(root_of(self))  # With it, the old views are handed over, not cut off.
        set_data(self, source._data)
        if source.dtype == self.dtype:
            memory.share(self, source)
        if owner is not None:
            owner.grad = self

    @property
    def grad(self) -> Tensor | MaybeNone:
        """The sum of the gradients that `backward()` has brought here, or None."""
        if (array := stored_grad(self)) is None:
            if not self.is_leaf and self._node and self._node.owner is None:
                warn("only leaves keep a .grad. Call .retain_grad() before backward().")
            return None
        known = getattr(self, "_grad_tensor", None)
        if known is not None and known[1]._data is array:
            return known[1]
        return self._keep_as_grad(memory.wrap_exposed(array, Tensor))

    @grad.setter
    def grad(self, value: ArrayLike | None) -> None:
        if value is None:
            zero_grad(self)
        elif isinstance(value, Tensor) and (value.shape, value.dtype) == (self.shape, self.dtype):
            is_broadcast = not value._data.flags.writeable
            tensor: Any = value.clone() if is_broadcast else value
            self._grad = memory.exposed_array(tensor)
            self._keep_as_grad(tensor)
        else:
            self._grad = as_gradient(value, self, ".grad")

    def _keep_as_grad(self, tensor: Tensor) -> Tensor:
        tensor._grad_of = weakref.ref(self)
        self._grad_tensor = actual(tensor._data), tensor
        return tensor

    def _replace_grad(self, grad: Array) -> None:
        """Whoever holds the old `.grad` sees the new value."""
        assert self._grad is not None
        self._grad[...] = grad
        known = getattr(self, "_grad_tensor", None)
        if known is not None and known[0] is actual(self._grad):
            known[1]._node = None  # Its graph led to the old value.

    def backward(
        self,
        gradient: ArrayLike | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: plain.Tensor | Iterable[plain.Tensor] | None = None,
    ) -> None:
        """Add this Tensor's gradient to the `.grad` of each leaf, or of each of `inputs`.

        With `create_graph`, each `.grad` is recorded, and can be differentiated in turn.
        """
        if self._node is None or not (create_graph or inputs is not None):
            return super().backward(gradient, retain_graph=retain_graph)
        if inputs is None:
            inputs = [x for x in map(owner_of, ancestry(self._node)) if x is not None]
        targets: list[Any] = [inputs] if isinstance(inputs, plain.Tensor) else list(inputs)
        used = set(ancestry(self._node))
        targets = [x for x in dict.fromkeys(targets) if x._node is None or x._node in used]
        if create_graph and not all(isinstance(x, Tensor) for x in targets):
            return super().backward(create_graph=True)  # It says that an array holds no graph.
        shares = gradients(self, targets, gradient, create_graph=create_graph)
        for target, share in zip(targets, shares, strict=True):
            if target._grad is None or create_graph:
                target.grad = share if target._grad is None else target.grad + share
            else:
                target._replace_grad(target._grad + share._data)

    def new(self, *data_or_sizes: Any) -> Tensor:
        """`Tensor(...)`, in this Tensor's dtype."""
        return from_data_or_sizes(data_or_sizes, self.dtype)

    # What shares memory.

    def detach(self) -> Tensor:
        """The same memory, cut off from the graph."""
        check_may_detach(self, ".detach() or .data")
        return memory.share(wrap(self._data, None, Tensor), self)

    def numpy(self, *, force: builtins.bool = False) -> Array:
        """The same memory, as an array."""
        check_may_detach(self, ".numpy()")
        return memory.as_numpy(self)

    def is_contiguous(self) -> builtins.bool:
        """Whether the elements lie in memory row by row, with no gaps."""
        return is_contiguous(self)

    def contiguous(self) -> plain.Tensor:
        """This Tensor if it `is_contiguous`, and otherwise a copy that is."""
        return self if is_contiguous(self) else self.copy()

    def __getitem__(self, index: Any) -> Tensor:
        """`self[index]`. It is a view unless the index has a list, a Tensor or a mask."""
        return getitem(*numpy_index(self, index))

    def __setitem__(self, index: Any, values: ArrayLike) -> None:
        """`self[index] = values`. Gradients flow to `values` and to the elements that stay."""
        setitem(*numpy_index(self, index), values)

    def __contains__(self, element: Any) -> builtins.bool:
        return builtins.bool(np.any(self == element))

    # Text.

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec or self.ndim == 0 else repr(self)

    def __repr__(self) -> str:
        parts = [np.array2string(self._data, separator=", ", prefix="tensor(", **PRINTING)]
        default = self._default_dtype
        if self.dtype not in (default, np.result_type(default, 1j), np.int64, np.bool_):
            parts.append(f"dtype=torch.{self.dtype}")
        if (node := self._node) is not None:
            parts.append(f"grad_fn=<{node.op.name}>" if node.op else "requires_grad=True")
        return f"tensor({', '.join(parts)})"

    if not TYPE_CHECKING:  # To a type checker, a class with `__getattr__` has every name.

        def __getattr__(self, name):
            raise no_attribute(Tensor, "Tensor", name)


Tensor._tensor_class = Tensor


def from_data_or_sizes(given: Sequence[Any], dtype: np.dtype[Any]) -> Tensor:
    """What `Tensor(...)` and `FloatTensor(...)` make of their arguments."""
    sizes = given[0] if len(given) == 1 and type(given[0]) is Size else given or (0,)
    if all(isinstance(size, int | np.integer) for size in sizes):
        return wrap(np.zeros(sizes, dtype), None, Tensor)
    if len(given) > 1 or isinstance(given[0], float):
        raise TypeError(f"pass sizes or one sequence of numbers, not {given}. Or use torch.tensor.")
    return as_tensor(given[0], dtype)


def as_tensor(data: ArrayLike, dtype: DTypeLike | None = None, device: Device = None) -> Tensor:
    """`data` itself or its memory, if it is a Tensor or an array of that dtype. Else a copy."""
    check_device(device)
    if isinstance(data, plain.Tensor):
        return as_kind(data, Tensor).to(dtype=dtype)
    if type(data) is np.ndarray and (dtype is None or dtype == data.dtype):
        if data.dtype.isnative:
            return memory.wrap_exposed(as_numbers(data, complex).view(), Tensor)
        return tensor(data)  # In the machine's byte order.
    return tensor(data, dtype=dtype)


def from_numpy(ndarray: Array) -> Tensor:
    """A Tensor with the memory of an array: a write to either changes both."""
    return as_tensor(ndarray)


def tensor(
    data: ArrayLike,
    *,
    dtype: DTypeLike | None = None,
    device: Device = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A copy of numbers, arrays or Tensors, which may be nested in lists, outside any graph."""
    check_device(device)
    found: set[np.dtype[Any]] = set()
    values = _bare(data, found)
    if dtype is None:  # Integers do not widen floats.
        dtype = np.result_type(
            *[x for x in found if x.kind in "fc"] or found or [Tensor._default_dtype]
        )
    array = initial_data(values, dtype, False, Tensor._default_dtype)
    return wrap(array, None, Tensor).requires_grad_(requires_grad)


def _bare(data: Any, found: set[np.dtype[Any]]) -> Any:
    """`data` with arrays in place of Tensors. It adds the dtypes of its parts to `found`."""
    if (kind := data.__class__) in (bool, int, float, complex):
        found.add(
            np.result_type(Tensor._default_dtype if kind in (float, complex) else kind, kind())
        )
        return data
    if not isinstance(data, list | tuple | range):
        found.add((array := as_numbers(value_of(data), complex)).dtype)
        return array
    if (kinds := set(map(type, data))) <= {bool, int, float, complex}:
        for kind in kinds:
            _bare(kind(), found)
        return data
    items = [_bare(item, found) for item in data]
    # Tensors of one element count as numbers, whatever their shape.
    are_single = all(isinstance(x, plain.Tensor) and x.numel() == 1 for x in data)
    if are_single or any(isinstance(x, StandIn) for x in items):
        return np.stack([np.reshape(x, ()) for x in items] if are_single else items)
    return items
