"""A Tensor is an array and, if it needs a gradient, its node in the graph.

We never change the array while anything else can see it: an in-place update gives the Tensor a new
one. That is why a node can save arrays without copying them.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..support import diagnostics
from ..support.aliases import Array
from ..support.inputs.conversion import as_array, initial_data
from ..support.memory import release, shrink
from ..support.ownership import is_private, own_copy
from .backward import differentiate, start
from .mode import current_mode
from .node import Node

# Operators and methods call ops, which need Tensor. So `ops.methods` adds them when it is imported.
if not TYPE_CHECKING:
    from ..support.inputs.conversion import TensorBase as Methods
if TYPE_CHECKING:
    from ..ops.methods import Methods


class Tensor(Methods):
    """An n-dimensional array that records what is computed from it.

    `data` is copied from numbers, nested lists, arrays or pandas objects. The dtype is NumPy's,
    except that integers become float64 when `requires_grad` is set.

    >>> x = Tensor([1.0, 2.0], requires_grad=True)
    >>> (x * x).sum().backward()
    >>> x.grad
    array([2., 4.])
    """

    __slots__ = ("__weakref__", "_data", "_grad", "_hooks", "_links", "_name", "_node")
    _data: Array
    _node: Node | None
    _grad: Array | None
    _name: str | None
    _links: Any  # Ties to Tensors that NumPy would make views of this one: see `ops.views`.
    # A kind of Tensor is a class that results inherit from their inputs. The other is PyTorch's.
    _tensor_class: ClassVar[type[Tensor]]
    _default_dtype: ClassVar[np.dtype[Any]] = np.dtype(np.float64)

    def __init__(
        self,
        data: ArrayLike,
        requires_grad: bool = False,
        *,
        dtype: DTypeLike | None = None,
        name: str | None = None,
    ) -> None:
        self._data = initial_data(data, dtype, requires_grad, self._default_dtype)
        self._node = self._grad = self._links = None
        self._name = name
        self.requires_grad = requires_grad

    @property
    def requires_grad(self) -> bool:
        """Whether it is in a graph. Setting it to True makes a leaf, where gradients collect."""
        return self._node is not None

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        diagnostics.check_requires_grad(required, self._data.dtype)
        if not required:
            self._node = None
        elif self._node is None:
            self._node = Node(None, self._data, (), (), {})
            self._node.name, self._node.owner = self._name, weakref.ref(self)

    @property
    def is_recorded(self) -> bool:
        """Whether an op on this Tensor would be recorded right now."""
        return self._node is not None and current_mode().recording

    def backward(
        self,
        grad: ArrayLike | None = None,
        *,
        retain_graph: bool | None = False,
        gradient: ArrayLike | None = None,
        create_graph: bool = False,
    ) -> None:
        """Add this Tensor's gradient to each leaf's `.grad`, then release the saved arrays.

        `grad`, or `gradient`, weights several elements. `retain_graph` allows a second pass.
        """
        if create_graph:
            raise diagnostics.grad_holds_no_graph()
        grads = differentiate(*start(self._node, gradient if grad is None else grad))
        # Nothing has changed up to here, so a failed pass leaves no `.grad` half-filled.
        for node in grads:
            owner = node.owner() if node.owner else None
            if owner is not None and owner._node is node:
                if owner._grad is not None:
                    owner._replace_grad(as_array(owner._grad + grads[node]))
                elif node.op is None and is_private(grads[node]):
                    owner._grad = grads[node]
                else:
                    owner._grad = as_array(grads[node]).copy()
            if node.op is not None:
                node.grad = shrink(grads[node])
                if not retain_graph:
                    release(node)

    def _replace_grad(self, grad: Array) -> None:
        """Give an existing gradient a new value. Whoever holds the old array keeps that."""
        self._grad = grad

    def retain_grad(self) -> None:
        """Have `backward()` fill this Tensor's `.grad` although it is not a leaf."""
        if self._node is None:
            raise RuntimeError("this Tensor gets no gradient. Set requires_grad=True on its input.")
        self._node.owner = weakref.ref(self)


Tensor._tensor_class = Tensor


def kind_of(values: Iterable[Any]) -> type[Tensor]:
    """The kind of a result: that of the first Tensor or Module that is not plain, if any."""
    for value in values:
        if (kind := getattr(type(value), "_tensor_class", Tensor)) is not Tensor:
            return kind
    return Tensor


def wrap(array: Array, node: Node | None = None, kind: type[Tensor] = Tensor) -> Tensor:
    """A Tensor around an array that nothing will write to. It copies and checks nothing."""
    tensor = object.__new__(kind)
    tensor._data = array
    tensor._node = node
    tensor._grad = tensor._name = tensor._links = None
    return tensor


def as_tensor(value: Any, kind: type[Tensor] = Tensor) -> Tensor:
    """`value` if it is a Tensor, and otherwise a constant Tensor of it."""
    return value if isinstance(value, Tensor) else wrap(own_copy(value), None, kind)


def as_kind(value: Any, kind: type[Tensor]) -> Tensor:
    """`as_tensor`, and of that kind. A Tensor of another kind keeps its place in the graph."""
    tensor = as_tensor(value, kind)
    return tensor if tensor._tensor_class is kind else wrap(tensor._data, tensor._node, kind)
