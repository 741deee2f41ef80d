"""`Tensor.register_hook`: users' functions that see a gradient, and may replace it."""

import weakref
from collections.abc import Callable
from typing import Any, Self

from ..core.conversion import Mapped
from ..core.mode import use_mode
from ..core.node import Node
from ..core.passes import hooks_in_use
from ..core.tensor import Tensor
from .kinds import as_kind, as_tensor
from .slots import owner_of


class RemovableHandle:
    """Takes a hook off again: by `remove()`, or at the end of a `with` block."""

    def __init__(self, remove: Callable[[], None]) -> None:
        self._remove = remove

    def remove(self) -> None:
        self._remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def of_holder(holder: object) -> tuple[Any, ...]:
    return getattr(holder, "_hooks", ())  # The slot is left empty, so that ops do not pay for it.


def register_hook(tensor: Tensor, function: Callable[[Tensor], Any]) -> RemovableHandle:
    if not callable(function):
        raise TypeError(f"a hook is a function of the gradient, not {type(function).__name__}.")
    if (node := tensor._node) is None:
        raise RuntimeError("this Tensor gets no gradient. Set requires_grad=True on its input.")
    if isinstance(tensor._data, Mapped):
        raise RuntimeError("a value inside tg.vmap takes no hook. Put it on an argument or result.")
    owner = owner_of(node) if node.op is None else None
    holder: Any = node if owner is None else owner
    hook = _Hook(function, tensor._tensor_class)
    holder._hooks = (*of_holder(holder), hook)
    hooks_in_use.add(weakref.ref(hook, hooks_in_use.discard))
    # The handle must keep neither a graph nor a removed hook alive.
    links = weakref.ref(holder), weakref.ref(hook)

    def remove() -> None:
        holder, hook = links[0](), links[1]()
        if holder is not None and hook is not None:
            holder._hooks = tuple(each for each in holder._hooks if each is not hook)

    return RemovableHandle(remove)


class _Hook:
    def __init__(self, function: Callable[[Tensor], Any], kind: type[Tensor]) -> None:
        self.function, self.kind = function, kind

    def __call__(self, node: Node, grad: Any) -> Any:
        is_recorded = isinstance(grad, Tensor)
        with use_mode(recording=is_recorded):
            given = as_kind(grad, self.kind).astype(node.dtype)
            result = self.function(given)
            new = given if result is None else as_tensor(result)
            if new.shape != node.shape:
                raise ValueError(
                    f"a hook must return None or a gradient of shape {node.shape}, not {new.shape}."
                )
            new = new.astype(node.dtype)
        return as_kind(new, Tensor) if is_recorded else new._data
