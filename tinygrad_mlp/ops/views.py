"""In-place updates, and NumPy's views.

An update gives a Tensor a new array and node. So that it still reaches the Tensors that NumPy would
make views, each view is tied to its base: writing to a view updates the base, and updating a base
recomputes its views.
"""

import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.dispatch import NotDifferentiableError, implements
from ..core.mode import current_mode, use_mode
from ..core.primitive import Primitive
from ..core.tensor import Tensor

Store = Callable[..., Tensor]
"""`store(base, new, **options)` gives the base with the viewed elements replaced by `new`."""


class Links:
    """A Tensor's base, if it is a view, and its own views."""

    base: Tensor | None = None
    views: list[weakref.ref[Tensor]] | None = None
    recipe: tuple[Primitive, Store | None, dict[str, Any], bool]
    base_array: Any


def view(op: Primitive, store: Store | None, base: Any, **options: Any) -> Any:
    """`op(base, **options)`, tied to `base` if it is a view. No `store` means read-only."""
    result = op(base, **options)
    if not isinstance(base, Tensor) or not np.may_share_memory(result._data, base._data):
        return result
    links = result._links = Links()
    links.base, links.base_array = base, base._data
    links.recipe = (op, store, options, current_mode().recording)
    if base._links is None:
        base._links = Links()
    views = base._links.views or []
    if len(views) & (len(views) - 1) == 0:  # Pruning at powers of two costs constant time a view.
        views = [ref for ref in views if ref() is not None]
    views.append(weakref.ref(result))
    base._links.views = views
    return result


@implements("update")
def update(target: Tensor, new: Tensor) -> Tensor:
    """Make `target` become `new`, as an in-place operator does."""
    if new.shape != target.shape:
        raise ValueError(
            f"an in-place update cannot change shape {target.shape} to {new.shape}. Write "
            "`a = a + b` in place of `a += b`."
        )
    if new.dtype != target.dtype:
        if not np.can_cast(new.dtype, target.dtype, "same_kind"):
            raise TypeError(
                f"an in-place update cannot store {new.dtype} in a Tensor of {target.dtype}. "
                "Convert the Tensor with .astype(float) first."
            )
        new = new.astype(target.dtype)

    links = target._links
    if links is not None and links.base is not None:
        _, store, options, _ = links.recipe
        if store is None:
            raise ValueError("this Tensor is a read-only view, as in NumPy. Write to a .copy().")
        if links.base_array is not links.base._data:
            raise RuntimeError(
                "this Tensor is a view of one that has been given new data since. Take the view "
                "again, or write to a .copy()."
            )
        update(links.base, store(links.base, new, **options))
    elif target.is_recorded and target._node is not None and target._node.op is None:
        raise NotDifferentiableError(
            "a leaf that requires a gradient cannot be updated in place while it is recorded. "
            "Update it inside `with tg.no_grad():`, or work on its .clone()."
        )
    else:
        _become(target, new)
    return target


def _become(target: Tensor, new: Tensor) -> None:
    old = target._node
    target._data = new._data
    if new._node is not None and (old is None or old.op is not None):
        target._node = new._node
        new._node.name = target._name
        if old is not None and old.owner is not None:
            target.retain_grad()
    if target._links is None:
        return
    for ref in target._links.views or ():
        if (dependent := ref()) is not None:
            op, _, options, was_recording = dependent._links.recipe
            dependent._links.base_array = target._data
            with use_mode(recording=was_recording or current_mode().recording):
                _become(dependent, op(target, **options))
