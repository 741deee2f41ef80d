"""PyTorch's Tensor: ours, but for the names that NumPy and PyTorch both have."""

from __future__ import annotations

import builtins
import math
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, SupportsIndex, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..core import tensor as plain
from ..core.gradients import gradients
from ..core.node import ancestry
from ..core.tensor import as_kind, wrap
from ..ops.constructors import as_shape
from ..ops.dispatch import TABLE
from ..ops.methods.operators import is_numeric
from ..ops.methods.spellings import Sizes
from ..ops.pytorch import arithmetic, indexing, reductions, shapes, unary
from ..ops.pytorch.dtypes import alike, floats
from ..ops.slots import owner_of
from ..ops.structure.assignment import setitem
from ..ops.structure.indexing import getitem
from ..ops.views import augment, is_contiguous, set_data
from ..support.aliases import Array, MaybeNone
from ..support.device import Device, check_device
from ..support.inputs.conversion import StandIn, as_gradient, as_numbers, initial_data, value_of
from ..support.usage import warn
from . import functions, memory
from .indexing import resolved
from .missing import no_attribute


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


def _promoting(ufunc: np.ufunc) -> Callable[[Any, Any], Any]:
    """A ufunc of two operands, with PyTorch's dtype for the result."""
    op, gives_floats = TABLE[ufunc], ufunc is np.divide

    def apply(a: Any, b: Any) -> Any:
        first = a._data.dtype if isinstance(a, plain.Tensor) else type(a)
        second = b._data.dtype if isinstance(b, plain.Tensor) else type(b)
        if (first, second) not in _AGREED:
            a, b = alike(a, b)
            if gives_floats:
                a, b = (floats(x) if isinstance(x, plain.Tensor) else x for x in (a, b))
        return op(a, b)

    return apply


_AGREED = {
    pair
    for dtype in map(np.dtype, (np.float32, np.float64))
    for other in (dtype, int, float)
    for pair in ((dtype, other), (other, dtype))
}
"""The commonest operands, which both libraries promote alike."""

_OPERATORS = {
    ufunc: _promoting(ufunc)
    for ufunc in (
        *(np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.power),
        *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
        *(np.bitwise_and, np.bitwise_or, np.bitwise_xor),
    )
}


def _operator(ufunc: np.ufunc) -> tuple[Any, Any, Any]:
    """The methods for `t + x`, `x + t` and `t += x`."""
    apply = _OPERATORS[ufunc]
    return apply, lambda t, x: apply(x, t), lambda t, x: augment(t, apply(t, x))


def _comparison(ufunc: np.ufunc) -> Any:
    apply = _OPERATORS[ufunc]
    return lambda t, x: apply(t, x) if is_numeric(x) else NotImplemented


class Tensor(plain.Tensor):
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

    @overload  # type: ignore[override]
    def size(self, dim: None = None) -> Size: ...
    @overload
    def size(self, dim: SupportsIndex) -> builtins.int: ...
    def size(self, dim: SupportsIndex | None = None) -> Size | builtins.int:
        """The shape, or the length of one axis."""
        try:
            return self.shape if dim is None else self._data.shape[dim]
        except IndexError:
            raise IndexError(f"there is no axis {dim} in shape {self._data.shape}.") from None

    @property  # type: ignore[override]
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
        set_data(self, as_numbers(value_of(value)))
        if isinstance(value, plain.Tensor) and value.dtype == self.dtype:
            memory.share(self, value)
        if owner is not None:
            owner.grad = self

    @property  # type: ignore[override]
    def grad(self) -> Tensor | MaybeNone:
        """The sum of the gradients that `backward()` has brought here, or None."""
        if (array := self._grad) is None:
            if not self.is_leaf and self._node and self._node.owner is None:
                warn("only leaves keep a .grad. Call .retain_grad() before backward().")
            return None
        known = getattr(self, "_grad_tensor", None)
        if known is not None and known[0] is array:
            return known[1]  # type: ignore[no-any-return]
        return self._keep_as_grad(memory.around(array, Tensor))

    @grad.setter
    def grad(self, value: ArrayLike | None) -> None:
        if value is None:
            self._grad = None
        elif isinstance(value, Tensor) and (value.shape, value.dtype) == (self.shape, self.dtype):
            is_broadcast = not value._data.flags.writeable
            tensor: Any = value.clone() if is_broadcast else value
            self._grad = memory.pinned(tensor)
            self._keep_as_grad(tensor)
        else:
            self._grad = as_gradient(value, self, ".grad")

    def _keep_as_grad(self, tensor: Tensor) -> Tensor:
        tensor._grad_of = weakref.ref(self)
        if type(tensor._data) is np.ndarray:  # A stand-in must not outlive its trace.
            self._grad_tensor = tensor._data, tensor
        return tensor

    def _replace_grad(self, grad: Array) -> None:
        """Whoever holds the old `.grad` sees the new value."""
        assert self._grad is not None
        self._grad[...] = grad
        if (known := getattr(self, "_grad_tensor", None)) is not None and known[0] is self._grad:
            known[1]._node = None  # Its graph led to the old value.

    def backward(  # type: ignore[override]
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

    # What shares memory.

    def detach(self) -> Tensor:
        """The same memory, cut off from the graph."""
        return memory.share(wrap(self._data, None, Tensor), self)  # type: ignore[return-value]

    def numpy(self, *, force: builtins.bool = False) -> Array:
        """The same memory, as an array."""
        return memory.as_numpy(self)  # type: ignore[no-any-return]

    def is_contiguous(self) -> builtins.bool:
        """Whether the elements lie in memory row by row, with no gaps."""
        return is_contiguous(self)

    def contiguous(self) -> plain.Tensor:
        """This Tensor if it `is_contiguous`, and otherwise a copy that is."""
        return self if is_contiguous(self) else self.clone()

    def __getitem__(self, index: Any) -> Tensor:
        """`self[index]`. It is a view unless the index has a list, a Tensor or a mask."""
        return getitem(*resolved(self, index))  # type: ignore[no-any-return]

    def __setitem__(self, index: Any, values: ArrayLike) -> None:
        """`self[index] = values`. Gradients flow to `values` and to the elements that stay."""
        setitem(*resolved(self, index), values)

    def __contains__(self, element: Any) -> builtins.bool:
        return builtins.bool(np.any(self == element))

    # Operators.

    __add__, __radd__, __iadd__ = _operator(np.add)
    __sub__, __rsub__, __isub__ = _operator(np.subtract)
    __mul__, __rmul__, __imul__ = _operator(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operator(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operator(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operator(np.remainder)
    __pow__, __rpow__, __ipow__ = _operator(np.power)
    __and__, __rand__, __iand__ = _operator(np.bitwise_and)
    __or__, __ror__, __ior__ = _operator(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operator(np.bitwise_xor)
    __lt__, __le__ = _comparison(np.less), _comparison(np.less_equal)
    __gt__, __ge__ = _comparison(np.greater), _comparison(np.greater_equal)
    __eq__, __ne__ = _comparison(np.equal), _comparison(np.not_equal)
    __hash__ = object.__hash__

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **kwargs: Any) -> Any:
        """How NumPy's ufuncs reach their op, and so `np.sqrt(2) * tensor` stays float32."""
        if method == "__call__" and not kwargs and ufunc in _OPERATORS:
            return _OPERATORS[ufunc](*inputs)
        return super().__array_ufunc__(ufunc, method, *inputs, **kwargs)

    # Methods that NumPy has too. Each is the function of its name.

    exp, log, sqrt, sigmoid = unary.exp, unary.log, unary.sqrt, unary.sigmoid
    sin, cos, tanh, round = unary.sin, unary.cos, unary.tanh, unary.round
    pow, dot, clamp, clip = arithmetic.pow, arithmetic.dot, arithmetic.clamp, arithmetic.clamp
    sum, mean, trace = reductions.sum, reductions.mean, reductions.trace
    cumsum, cumprod, prod = reductions.cumsum, reductions.cumprod, functions.prod
    var, std, norm, logsumexp = functions.var, functions.std, functions.norm, functions.logsumexp
    max, min, amax, amin = functions.max, functions.min, functions.amax, functions.amin
    all, any, argmax, argmin = functions.all, functions.any, functions.argmax, functions.argmin
    softmax, log_softmax = functions.softmax, functions.log_softmax
    sort, argsort, nonzero = functions.sort, functions.argsort, indexing.nonzero
    flatten, transpose, squeeze = shapes.flatten, shapes.transpose, functions.squeeze

    def repeat(self, *repeats: Sizes) -> plain.Tensor:  # type: ignore[override]
        """All of it, the given number of times along each axis."""
        counts = as_shape(repeats)
        if len(counts) < self.ndim:
            raise ValueError(f"repeat{counts} needs a count for each axis of {self._data.shape}.")
        return shapes.tile(self, counts)

    # Text.

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec or self.ndim == 0 else repr(self)

    def __repr__(self) -> str:
        options: Any = {"precision": 4, "floatmode": "maxprec_equal", "suppress_small": False}
        parts = [np.array2string(self._data, separator=", ", prefix="tensor(", **options)]
        if self.dtype not in (self._default_dtype, np.int64, np.bool_):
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
        return wrap(np.zeros(sizes, dtype), None, Tensor)  # type: ignore[return-value]
    if len(given) > 1 or isinstance(given[0], float):
        raise TypeError(f"pass sizes or one sequence of numbers, not {given}. Or use torch.tensor.")
    return as_tensor(given[0], dtype)


def as_tensor(data: ArrayLike, dtype: DTypeLike | None = None, device: Device = None) -> Tensor:
    """`data` itself or its memory, if it is a Tensor or an array of that dtype. Else a copy."""
    check_device(device)
    if isinstance(data, plain.Tensor):
        return as_kind(data, Tensor).to(dtype=dtype)  # type: ignore[return-value]
    is_shareable = type(data) is np.ndarray and data.dtype.kind in "biuf" and data.dtype.isnative
    if is_shareable and (dtype is None or dtype == data.dtype):  # type: ignore[union-attr]
        return memory.around(data.view(), Tensor)  # type: ignore[union-attr, no-any-return]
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
            *[x for x in found if x.kind == "f"] or found or [Tensor._default_dtype]
        )
    array = initial_data(values, dtype, False, Tensor._default_dtype)
    return wrap(array, None, Tensor).requires_grad_(requires_grad)  # type: ignore[return-value]


def _bare(data: Any, dtypes: set[np.dtype[Any]]) -> Any:
    """`data` with arrays in place of Tensors. It adds the dtypes of its parts to `dtypes`."""
    if type(data) in (bool, int, float):
        dtypes.add(Tensor._default_dtype if type(data) is float else np.dtype(type(data)))
        return data
    if not isinstance(data, list | tuple | range):
        dtypes.add((array := as_numbers(value_of(data))).dtype)
        return array
    if (kinds := set(map(type, data))) <= {bool, int, float}:
        for kind in kinds:
            _bare(kind(), dtypes)
        return data
    items = [_bare(item, dtypes) for item in data]
    # Tensors of one element count as numbers, whatever their shape.
    are_single = all(isinstance(x, plain.Tensor) and x.numel() == 1 for x in data)
    if are_single or any(isinstance(x, StandIn) for x in items):
        return np.stack([np.reshape(x, ()) for x in items] if are_single else items)
    return items
