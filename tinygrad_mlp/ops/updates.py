"""In-place updates. `views` explains bases, roots and twins.

`row += x` computes `row + x` as any op does, stores that in a copy of the base, and gives the base
and all its views their new arrays. Graphs that saved the old ones are not affected. Only where no
graph can tell is an array really overwritten.
"""

import weakref
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import numpy as np

from ..core.conversion import Mapped
from ..core.mode import context_variable, current_mode, use_mode
from ..core.tensor import Tensor
from . import views
from .errors import NotDifferentiableError
from .modes import set_to
from .ownership import are_the_only_references, is_private
from .views import Links, base_of, is_exposed, rebind, root_of

Updated = TypeVar("Updated", bound=Tensor)


def update(target: Updated, new: Tensor) -> Updated:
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
                f"Convert the Tensor with .astype(np.{new.dtype}) first."
            )
        new = new.astype(target.dtype)

    if base_of(target) is not None and not new.is_recorded and can_overwrite(target):
        target._data[...] = new._data  # So that `out[i] += row` costs a row, not all of `out`.
        return target

    root: Tensor = target
    while (base := _writable_base(root)) is not None:  # Store each view's new value in its base.
        _, store, options = root._links.recipe
        root, new = base, store(base, new, **options)
    data = new._data
    if is_exposed(root):
        root._data[...] = data
        data = root._data
    elif isinstance(data, np.ndarray) and not _has_layout_of(data, root._data):
        data = np.empty_like(root._data)  # An update keeps the layout, so that views stay views.
        data[...] = new._data
    rebind(root, data, new._node if current_mode().recording else root._node)
    return target


def _has_layout_of(a: Any, b: Any) -> bool:
    """The stride of an axis of length 1 is arbitrary, and differs in a mapped array."""
    return a.strides == b.strides or all(
        first == second or n == 1
        for first, second, n in zip(a.strides, b.strides, a.shape, strict=True)
    )


def _writable_base(tensor: Tensor) -> Tensor | None:
    """`base_of(tensor)`, or an error if `tensor` must not be written to."""
    if tensor._node is not None and tensor._node.op is None and tensor.is_recorded:
        raise NotDifferentiableError(
            "a leaf that requires a gradient cannot be updated in place while it is recorded. "
            "Update it inside `with tg.no_grad():`, or work on its .clone()."
        )
    links: Links | None = tensor._links
    if links is None or links.base is None:
        return None
    if links.recipe[1] is None:  # It has no `Store`.
        raise ValueError("this Tensor is a read-only view, as in NumPy. Write to a .copy().")
    if views.is_stale(tensor):
        raise RuntimeError(
            "this Tensor is a view of one that has been given new data since. Take the view "
            "again, or write to a .copy()."
        )
    if links.base.is_recorded and tensor._node is None:
        raise NotDifferentiableError(
            "this Tensor is an unrecorded view of a recorded one, so writing to it would lose "
            "gradients. Write to it inside `with tg.no_grad():`, or take the view again outside."
        )
    return links.base


_is_looping = context_variable("is_looping", False)


def augment(target: Any, new: Tensor) -> Any:
    """What an augmented assignment such as `target += x` gives, once `new` is computed."""
    # Transforms run code that was written for numbers, where `total += x` only rebinds a name.
    if target.ndim == 0 and base_of(target) is None:
        computed = target._node is not None and target._node.op is not None
        if current_mode().inside_transform and computed and target.is_recorded:
            return new
        if isinstance(target._data, Mapped) or (_is_looping.get() and target.dtype.kind in "fc"):
            return new
    return update(target, new)


def is_mapped_number(x: Tensor) -> bool:
    """Whether `x` may stand for a plain number that `vmap` took from an array."""
    return x._node is None and x.ndim == 0 and (isinstance(x._data, Mapped) or _is_looping.get())


def replacing_scalars() -> AbstractContextManager[None]:
    """Have `+=` replace a single float, as it does a mapped one, while `vmap` loops."""
    return set_to(_is_looping, True)


def become_view(target: Updated, shape: tuple[int, ...]) -> Updated:
    """Make `target` a view of its former self, with more or fewer axes of length 1."""
    if target._node is not None and target._node.op is None:
        _writable_base(target)  # It raises if the leaf is being recorded.
        views.set_data(target, target._data.reshape(shape))
        return target
    is_linked, former = target._links is not None, views.hand_over(target)
    with use_mode(recording=True):
        new = former.reshape(shape)
    target._data, target._node, target._grad = new._data, new._node, None
    if is_linked and new._data.size:
        op, _, options = recipe = new._links.recipe
        views.tie(target, former, former._data, op.forward(views.window(former), **options), recipe)
    return target


# Writing straight into an array.


def can_overwrite(tensor: Tensor) -> bool:
    """Whether an unrecorded write may go straight into the Tensor's array.

    It may if nothing holds that memory but the Tensors that are meant to see the write.
    """
    if tensor.is_recorded:
        return False
    if tensor._links is None:
        return not current_mode().observers and is_private(tensor._data)
    while (base := _writable_base(tensor)) is not None:
        tensor = base
    if tensor.dtype.kind == "c" and any(map(views.views_of, [tensor, *views.twins_of(tensor)])):
        return False  # PyTorch's conjugate is a view with memory of its own.
    return not current_mode().observers and (is_exposed(tensor) or _is_unshared(tensor))


def _is_unshared(root: Tensor) -> bool:
    """Whether only the root, its twins and their views hold its array, and none has a copy."""
    is_own = type(root._data) is np.ndarray and root._data.base is None
    if not (is_own and root._data.flags.writeable):
        return False
    pending = [root, *views.twins_of(root)]
    references = [each._data for each in pending]
    while pending:
        base = pending.pop()
        for each in views.views_of(base):
            links = each._links
            if links.window is not each._data or links.base_array is not base._data:
                return False
            references += [each._data, links.window, links.base_array, each._data.base]
            pending.append(each)
    return are_the_only_references(references)


def writable(tensor: Tensor) -> Any:
    """The array, for an unrecorded write that its views and twins are to see, and no graph."""
    if tensor._links is None:
        tensor._data = tensor._data.copy("K")
    elif not views.is_tied(tensor._links):
        tensor._data, tensor._links = tensor._data.copy("K"), None
    else:
        root = root_of(tensor)
        # Also if the array stays, so that a view whose graph was released is recorded afresh.
        rebind(root, root._data if is_exposed(root) else root._data.copy("K"), root._node)
    return tensor._data


def overwrite(tensor: Tensor, values: Any) -> None:
    """An unrecorded `tensor[...] = values`."""
    writable(tensor)[...] = values
    if tensor._links is not None and tensor.dtype.kind == "c":  # Conjugates have to follow.
        root = root_of(tensor)
        rebind(root, root._data, root._node)


# Copies that could be mistaken for views.


def copied_from(copy: Tensor, source: Tensor, is_assignable: bool = False) -> Tensor:
    """Note that `copy` is a Tensor of its own, where PyTorch gives a view of `source`.

    `is_assignable` says that NumPy's programs assign to such a copy by index.
    """
    root, links = root_of(source), views.links_of(copy)
    # In `t.detach().flatten()` the source is a copy too, and is gone before the write.
    earlier = [ref for ref in root._links.originals if ref() is not None] if root._links else []
    links.originals, links.is_assignable = (*earlier[:1], weakref.ref(root)), is_assignable
    return copy


def refuse_write_to_copy(tensor: Tensor, by_index: bool = False) -> None:
    """Stop a line such as `t.detach().zero_()`, which is meant for `t` and would miss it."""
    links = root_of(tensor)._links
    if links is None or (by_index and links.is_assignable):
        return
    if any(ref() is not None for ref in links.originals):
        raise RuntimeError(
            "this Tensor is a copy, from detach(), flatten() or a single element, so the write "
            "would not reach the original. To change that, write to it under tg.no_grad(), as in "
            "t[0] = 0, or use tinygrad_mlp.torch. To change only the copy, .clone() it first."
        )
