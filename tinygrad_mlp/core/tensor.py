"""A Tensor is an array and, if it needs a gradient, its node in the graph.

The array is never changed while anything else can see it: an in-place update gives the Tensor a
new one. That is why a node can save arrays without copying them.
"""

from __future__ import annotations

import warnings
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .arrays import Array, Shape, as_numbers, is_private, snapshot
from .dispatch import TABLE, ArrayMethods, NotDifferentiableError
from .mode import current_mode
from .node import Node


class Tensor(ArrayMethods):
    """An n-dimensional array that records what is computed from it.

    `data` is copied from numbers, nested lists, arrays or pandas objects. The dtype is NumPy's,
    except that integers become float64 when `requires_grad` is set.

    >>> x = Tensor([1.0, 2.0], requires_grad=True)
    >>> (x * x).sum().backward()
    >>> x.grad
    array([2., 4.])
    """

    __slots__ = ("__weakref__", "_data", "_grad", "_links", "_name", "_node")
    _data: Array
    _node: Node | None
    _grad: Array | None
    _name: str | None
    _links: Any  # Ties to Tensors that NumPy would make views of this one: see `ops.views`.

    def __init__(
        self,
        data: Any,
        requires_grad: bool = False,
        *,
        dtype: DTypeLike | None = None,
        name: str | None = None,
    ) -> None:
        unrecorded = isinstance(data, Tensor) and not data.is_recorded
        array = as_numbers(data._data if unrecorded else data)
        if dtype is None:
            dtype = np.float64 if requires_grad and array.dtype.kind != "f" else array.dtype
        self._data = as_numbers(array.astype(np.dtype(dtype).newbyteorder("="), order="C"))
        self._node = self._grad = self._links = None
        self._name = name
        self.requires_grad = requires_grad

    @property
    def data(self) -> Array:
        """The array itself. Writing into it is the one change that the graph cannot notice."""
        return self._data

    @data.setter
    def data(self, value: Any) -> None:
        if value is self._data:  # `t.data -= x` has already written into it.
            return
        array = as_numbers(value_of(value))
        node = self._node
        if node is not None and array.dtype.kind != "f":
            array = array.astype(node.dtype)
        if node is not None and (array.shape, array.dtype) != (node.shape, node.dtype):
            if node.op is not None:
                raise ValueError(
                    f"a computed Tensor's data must stay {node.dtype} of shape {node.shape}. "
                    "Use .reshape() or .astype(), or .detach() it first."
                )
            node.shape, node.dtype, node.size = array.shape, array.dtype, array.size
        if self._grad is not None:
            fits = self._grad.shape == array.shape
            self._grad = self._grad.astype(array.dtype, copy=False) if fits else None
        self._data, self._links = array.copy(), None

    @property
    def grad(self) -> Array | None:
        """The sum of the gradients that `backward()` has brought here, or None."""
        node = self._node
        if self._grad is None and node is not None and node.op is not None and node.owner is None:
            raise RuntimeError(
                f"this Tensor is a result of {node.op.name}, and only leaves keep a .grad. Call "
                ".retain_grad() on it before backward(), or use tg.gradients(output, [tensor])."
            )
        return self._grad

    @grad.setter
    def grad(self, value: Any) -> None:
        if value is not None and value is not self._grad:
            value = as_numbers(value_of(value))
            if value.shape != self.shape:
                raise ValueError(f".grad must have shape {self.shape}, not {value.shape}.")
            value = value.astype(self.dtype)
        self._grad = value

    @property
    def requires_grad(self) -> bool:
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        if required not in (True, False):
            raise TypeError(f"requires_grad is True or False, not {required!r}.")
        if not required:
            self._node = None
        elif self._node is None:
            if self.dtype.kind != "f":
                raise TypeError(f"{self.dtype} has no gradient. Use a float dtype.")
            self._node = Node(None, self._data, (), (), {})
            self._node.name = self._name
            self._node.owner = weakref.ref(self)

    def requires_grad_(self, requires_grad: bool = True) -> Tensor:
        """Set `requires_grad` and return this Tensor."""
        self.requires_grad = requires_grad
        return self

    @property
    def is_recorded(self) -> bool:
        """Whether an op on this Tensor would be recorded right now."""
        return self._node is not None and current_mode().recording

    @property
    def name(self) -> str | None:
        """A label for drawings."""
        return self._name

    @name.setter
    def name(self, name: str | None) -> None:
        self._name = name
        if self._node is not None:
            self._node.name = name

    @property
    def shape(self) -> Shape:
        return self._data.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._data.dtype

    @property
    def ndim(self) -> int:
        return self._data.ndim

    @property
    def size(self) -> int:
        return self._data.size

    @property
    def T(self) -> Tensor:
        return TABLE[np.transpose](self)  # type: ignore[no-any-return]

    @property
    def mT(self) -> Tensor:
        return self.swapaxes(-1, -2)  # type: ignore[no-any-return]

    def backward(self, grad: Any = None, *, retain_graph: bool = False) -> None:
        """Add this Tensor's gradient to each leaf's `.grad`, then release the saved arrays."""
        TABLE["backward"](self, grad, retain_graph)

    def retain_grad(self) -> None:
        """Have `backward()` fill this Tensor's `.grad` although it is not a leaf."""
        if self._node is None:
            raise RuntimeError("this Tensor gets no gradient. Set requires_grad=True on its input.")
        self._node.owner = weakref.ref(self)

    def detach(self) -> Tensor:
        """The same value, cut off from the graph."""
        return wrap(self._data)

    def clone(self) -> Tensor:
        """A copy through which gradients flow."""
        return self.copy()  # type: ignore[no-any-return]

    def numpy(self) -> Array:
        """A copy of the value."""
        return self._data.copy()

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self._data.size != 1:
            raise ValueError(f"a Tensor of shape {self.shape} is not one number. Use .numpy().")
        return self._data.item()

    def tolist(self) -> Any:
        return self._data.tolist()

    def _writable(self) -> Array:
        """The array, for an update in place. It is copied first if anything else can see it."""
        if not is_private(self._data):
            self._data, self._links = self._data.copy(), None
        return self._data

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if self.is_recorded:
            raise NotDifferentiableError(
                "turning a recorded Tensor into an array would lose its gradient. Pass the Tensor "
                "itself, join several with np.stack, and fill np.zeros_like(tensor) in place of a "
                "plain array. For the bare value, call .detach() or .numpy()."
            )
        if copy is False:
            return np.broadcast_to(np.asarray(self._data, dtype, copy=False), self.shape)
        return np.array(self._data, dtype)

    @property
    def _mask(self) -> np.bool_:
        # `np.ma` takes any object's `_data` without asking, but it also reads this.
        if self.is_recorded:
            raise NotDifferentiableError("a masked array would lose the gradient. Use np.where.")
        return np.False_

    def __float__(self) -> float:
        if self._node is not None and self.is_recorded and not self._node.released:
            message = (
                "float() and the math module drop a Tensor's gradient. Use NumPy's functions to "
                "keep it, or .item() for the bare number."
            )
            if current_mode().inside_transform:
                raise NotDifferentiableError(message)
            warnings.warn(message, stacklevel=2)
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return self._data.__index__()

    def __bool__(self) -> bool:
        return bool(self._data)

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else repr(self)

    def __repr__(self) -> str:
        prefix = f"{type(self).__name__}("
        parts = [np.array2string(self._data, separator=", ", prefix=prefix)]
        if self.dtype not in (np.float64, np.int64, np.bool_):
            parts.append(f"dtype={self.dtype}")
        if self._name is not None:
            parts.append(f"name={self._name!r}")
        if self._node is not None:
            parts.append(f"op={self._node.op.name}" if self._node.op else "requires_grad=True")
        return f"{prefix}{', '.join(parts)})"

    def __getstate__(self) -> tuple[Any, ...]:
        is_leaf = self._node is not None and self._node.op is None
        return self._data, self._grad, self._name, is_leaf, getattr(self, "__dict__", {})

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        data, grad, name, is_leaf, attributes = state
        Tensor.__init__(self, data, is_leaf, name=name)
        self.grad = grad
        for key, value in attributes.items():
            setattr(self, key, value)


def wrap(array: Array, node: Node | None = None) -> Tensor:
    """A Tensor around an array that nothing will write to. It copies and checks nothing."""
    tensor = object.__new__(Tensor)
    tensor._data = array
    tensor._node = node
    tensor._grad = tensor._name = tensor._links = None
    return tensor


def value_of(value: Any) -> Any:
    """A Tensor's array, and anything else as it is."""
    return value._data if isinstance(value, Tensor) else value


def as_tensor(value: Any) -> Tensor:
    """`value` if it is a Tensor, and otherwise a constant Tensor of it."""
    if type(value) is np.ndarray and value.dtype.kind == "f":
        return wrap(snapshot(value))
    return value if isinstance(value, Tensor) else wrap(snapshot(as_numbers(value)))
