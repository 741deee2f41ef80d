"""A Tensor is an array and, if it needs a gradient, its node in the graph.

We never change the array while anything else can see it: an in-place update gives the Tensor a new
one. That is why a node can save arrays without copying them.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .conversion import PLAIN, Array, TensorBase, as_array, as_numbers
from .memory import release, shrink
from .mode import current_mode
from .node import Node
from .passes import differentiate, start

# Operators and methods call ops, which need Tensor. So `ops.methods` adds them when it is imported.
if TYPE_CHECKING:
    from ..ops.methods import Methods
else:
    Methods = TensorBase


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
    _node: Node | None
    _grad: Array | None
    _name: str | None
    _links: Any  # Ties to Tensors that NumPy would make views of this one: see `ops.views`.
    # The class that an op's result gets from this input: this one, or `torch.Tensor`.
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
        if required not in (True, False):
            raise TypeError(
                f"requires_grad is True or False, not {required!r}. For a Tensor of a given shape, "
                "write tg.empty(rows, columns)."
            )
        if required and self._data.dtype.kind not in "fc":
            raise TypeError(f"{self._data.dtype} has no gradient. Use a float dtype.")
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
            raise TypeError(
                ".grad is a plain array, so backward() cannot record it. Write grads = "
                "tg.gradients(loss, parameters, create_graph=True), or use tinygrad_mlp.torch."
            )
        grads = differentiate(*start(self._node, gradient if grad is None else grad))
        # Nothing has changed up to here, so a failed pass leaves no `.grad` half-filled.
        for node, found in grads.items():
            owner = node.owner() if node.owner else None
            if owner is not None and owner._node is node:
                if owner._grad is None:
                    owner._grad = as_array(found).astype(node.dtype, "C")
                else:
                    owner._replace_grad(as_array(owner._grad + found).astype(node.dtype, "C"))
            if node.op is not None:
                node.grad = found if owner is None else shrink(found)
                if not retain_graph:
                    release(node)

    def _replace_grad(self, grad: Array) -> None:
        """Give an existing gradient a new value. Whoever holds the old array keeps that."""
        self._grad = grad


Tensor._tensor_class = Tensor


def initial_data(data: Any, dtype: Any, requires_grad: bool, default: np.dtype[Any]) -> Array:
    """The array of a new Tensor: a copy of `data`, in C order and the machine's byte order."""
    # A recorded Tensor raises when it is converted.
    data = data._data if isinstance(data, Tensor) and not data.is_recorded else data
    array = as_numbers(data, complex if dtype is None else dtype)
    if dtype is None:
        while isinstance(data, list | tuple):  # Python's floats leave the dtype free.
            data = data[0] if data else 0
        is_free = data.__class__ in PLAIN if array.dtype.kind in "fc" else requires_grad
        dtype = np.result_type(default, array.dtype.type(0).item()) if is_free else array.dtype
    return as_numbers(array.astype(np.dtype(dtype).type, order="C"), complex)


def wrap(array: Array, node: Node | None = None, kind: type[Tensor] = Tensor) -> Tensor:
    """A Tensor around an array that nothing will write to. It copies and checks nothing."""
    tensor = object.__new__(kind)
    tensor._data = array
    tensor._node = node
    tensor._grad = tensor._name = tensor._links = None
    return tensor
