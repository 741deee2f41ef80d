"""In-place updates, and NumPy's views.

An update gives a Tensor a new array and node. So that it still reaches the Tensors that NumPy would
make views, each view is tied to its base: writing to a view updates the base, and updating a base
recomputes its views. A Tensor that is no view is a root. Roots that share memory but not a graph,
as after PyTorch's `detach()`, are twins, and an update of one reaches the others too.
"""

import contextlib
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeVar, cast

import numpy as np

from ..core.conversion import Mapped
from ..core.errors import NotDifferentiableError
from ..core.memory import KEPT_SIZE
from ..core.mode import context_variable, current_mode, use_mode
from ..core.node import Node
from ..core.primitive import Primitive
from ..core.tensor import Tensor, wrap
from .modes import set_to
from .ownership import count_holders, is_private

Updated = TypeVar("Updated", bound=Tensor)
Store = Callable[..., Tensor]
"""`store(base, new, **options)` gives the base with the viewed elements replaced by `new`."""


class Memory:
    """The array that twins share, and whether a NumPy array of the user's shares it too."""

    def __init__(self) -> None:
        self.twins: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self._exposed: tuple[int, Callable[[], Any]] = (0, lambda: None)

    def expose(self, array: Any, outside: Any) -> None:
        """While `outside` lives, updates are written into `array`, and graphs keep copies of it."""
        self._exposed = id(array), weakref.ref(outside)

    def outside(self, array: Any = None) -> Any:
        """What `expose` was given, if it lives and `array`, if given, is the one exposed."""
        identity, outside = self._exposed
        return outside() if array is None or id(array) == identity else None


class Links:
    """A Tensor's base, if it is a view, and its own views and twins."""

    base: Tensor | None = None
    base_array: Any
    recipe: tuple[Primitive, Store | None, dict[str, Any]]
    window: Any = None  # The view as NumPy has it. The Tensor's own array may be a copy of it.
    views: list[weakref.ref[Tensor]] | None = None
    prune_at = 8
    memory: Memory | None = None  # Only a root has one.
    owns_base = False  # Whether its bases were made for it alone, so that only twins share them.
    originals: tuple[weakref.ref[Tensor], ...] = ()  # See `copied_from` for these two.
    is_assignable = False
    lent: weakref.ref[Any] | None = None  # A root's array, if `.data` has handed it out.

    def root_memory(self) -> Memory | None:
        links: Links | None = self
        while links is not None and links.base is not None:
            links = links.base._links
        return None if links is None else links.memory

    def is_exposed(self) -> bool:
        """Whether a NumPy array of the user's can write to the Tensor."""
        memory = self.memory if self.base is None else self.root_memory()
        return memory is not None and memory.outside() is not None

    def has_outside_writer(self, tensor: Tensor) -> bool:
        """Whether a graph has to copy the array of `tensor`, whose links these are."""
        return self.is_exposed() or is_lent(root_of(tensor))


def base_of(tensor: Tensor) -> Tensor | None:
    """What `tensor` is a view of, if anything."""
    return None if tensor._links is None else tensor._links.base


def root_of(tensor: Tensor) -> Tensor:
    """The Tensor at the end of the chain of bases."""
    while (base := base_of(tensor)) is not None:
        tensor = base
    return tensor


def links_of(tensor: Tensor) -> Links:
    """Its links, which are made on first use."""
    links: Links = tensor._links or Links()
    tensor._links = links
    return links


def is_tied(links: Links | None) -> bool:
    """Whether anything else sees an update of a Tensor with these links."""
    if links is None:
        return False
    if links.base is not None and not links.owns_base:
        return True
    memory = links.root_memory()
    has_twin = memory is not None and (len(memory.twins) > 1 or links.is_exposed())
    return has_twin or any(ref() is not None for ref in links.views or ())


def _twins(root: Tensor) -> list[Tensor]:
    """The other roots that still have its array."""
    memory = root._links and root._links.memory
    found = memory.twins.values() if memory else ()
    return [twin for twin in found if twin is not root and twin._data is root._data]


def _is_exposed(root: Tensor) -> bool:
    memory = root._links and root._links.memory
    return memory is not None and memory.outside(root._data) is not None


def window(tensor: Tensor) -> Any:
    """The array that NumPy would have here. Its strides decide what is a view of it."""
    return tensor._data if base_of(tensor) is None else tensor._links.window


def is_contiguous(tensor: Tensor, order: Literal["C", "F"] = "C") -> bool:
    """Whether NumPy would have its elements in that order, with no gaps."""
    array = window(tensor)
    return not isinstance(array, np.ndarray) or array.flags[order]


def view(op: Primitive, store: Store | None, base: Any, **options: Any) -> Any:
    """`op(base, **options)`, tied to `base` if it is a view. No `store` means read-only."""
    if not isinstance(base, Tensor):
        return op(base, **options)
    result, part = _look(op, base, options)
    if np.may_share_memory(part, window(base)):
        tie(result, base, base._data, part, (op, store, options))
    return result


def link(result: Tensor, base: Tensor, base_array: Any, part: Any, recipe: Any) -> None:
    """Note in `result` that it is a view of `base`."""
    links = links_of(result)
    links.base, links.base_array, links.window, links.recipe = base, base_array, part, recipe


def tie(result: Tensor, base: Tensor, *details: Any) -> None:
    """`link`, and also have updates of `base` reach `result`."""
    link(result, base, *details)
    views = links_of(base).views or []
    if len(views) >= base._links.prune_at:  # Pruning ever more rarely costs constant time a view.
        views = [ref for ref in views if ref() is not None]
        base._links.prune_at = 2 * len(views) + Links.prune_at
    views.append(weakref.ref(result))
    base._links.views = views


def _look(op: Primitive, base: Tensor, options: dict[str, Any]) -> tuple[Tensor, Any]:
    """`op(base, **options)`, and its window."""
    result, whole = op(base, **options), window(base)
    part = result._data if whole is base._data else op.forward(whole, **options)
    node, source = result._node, base._node
    if node and source and source.op and source.size > max(KEPT_SIZE, node.size):
        # A graph that held this view would keep all of the base, as it is at each step of a loop.
        is_copied = node.size <= KEPT_SIZE or source.op.name == "assign"
        result._data = result._data.copy() if is_copied else result._data
    return result, part


def augment(target: Any, new: Tensor) -> Any:
    """What `target += x` and its kin give, once `new` is computed."""
    # A transform runs code written for Python's and NumPy's scalars, which are never changed.
    if target.ndim == 0 and base_of(target) is None:
        computed = target._node is not None and target._node.op is not None
        if current_mode().inside_transform and computed and target.is_recorded:
            return new
        if isinstance(target._data, Mapped) or (_is_looping.get() and target.dtype.kind == "f"):
            return new
    return update(target, new)


_is_looping = context_variable("is_looping", False)


@contextlib.contextmanager
def replacing_scalars() -> Iterator[None]:
    """Have `+=` replace a single float, as it does a mapped one, while `vmap` loops."""
    with set_to(_is_looping, True):
        yield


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
                "Convert the Tensor with .astype(float) first."
            )
        new = new.astype(target.dtype)

    if base_of(target) is not None and not new.is_recorded and can_overwrite(target):
        target._data[...] = new._data  # So that `out[i] += row` costs a row, not all of `out`.
        return target

    root: Tensor = target
    while (base := _writable_base(root)) is not None:
        _, store, options = root._links.recipe
        root, new = base, store(base, new, **options)
    data = new._data
    if _is_exposed(root):
        root._data[...] = data
        data = root._data
    elif isinstance(data, np.ndarray) and data.strides != root._data.strides:
        data = np.empty_like(root._data)  # An update keeps the layout, so that views stay views.
        data[...] = new._data
    _replace(root, data, new._node if current_mode().recording else root._node)
    return target


def become_view(target: Updated, shape: tuple[int, ...]) -> Updated:
    """Make `target` a view of its former self, with more or fewer axes of length 1."""
    if target._node is not None and target._node.op is None:
        _writable_base(target)
        set_data(target, target._data.reshape(shape))
        return target
    is_linked, former = target._links is not None, hand_over(target)
    with use_mode(recording=True):
        new = former.reshape(shape)
    target._data, target._node, target._grad = new._data, new._node, None
    if is_linked and new._data.size:
        op, _, options = recipe = new._links.recipe
        tie(target, former, former._data, op.forward(window(former), **options), recipe)
    return target


def hand_over(tensor: Tensor) -> Tensor:
    """A new Tensor that takes this one's place as a base, a view and a twin."""
    successor = wrap(tensor._data, tensor._node, tensor._tensor_class)
    if (links := tensor._links) is None:
        return successor
    successor._links, tensor._links = links, None
    if links.memory is not None:
        links.memory.twins.pop(id(tensor), None)
        links.memory.twins[id(successor)] = successor
    for each in [ref() for ref in links.views or ()]:
        if each is not None and base_of(each) is tensor:
            each._links.base = successor
    if links.base is not None and links.base._links is not None:
        others = [ref for ref in links.base._links.views or () if ref() is not tensor]
        links.base._links.views = [*others, weakref.ref(successor)]
    return successor


def can_overwrite(tensor: Tensor) -> bool:
    """Whether an unrecorded write may go straight into the Tensor's array.

    It may if nothing can reach that memory but the Tensor's base and the views of that base.
    """
    if tensor.is_recorded:
        return False
    if tensor._links is None:
        return not current_mode().observers and is_private(tensor._data)
    while (base := _writable_base(tensor)) is not None:
        tensor = base
    return not current_mode().observers and (_is_exposed(tensor) or _is_unshared(tensor))


def _is_unshared(root: Tensor) -> bool:
    """Whether only the root, its twins and their views hold its array."""
    is_own = type(root._data) is np.ndarray and root._data.base is None
    if not (is_own and root._data.flags.writeable) or (held := _arrays_of_views(root)) is None:
        return False
    # `held` has an array once for each reference that is known, and so doubles their number.
    known = Counter(map(id, held))
    return all(count_holders(held[i]) == 2 * known[id(held[i])] for i in range(len(held)))


def _arrays_of_views(root: Tensor) -> list[Any] | None:
    """Each reference to an array that it, its twins and their views have. None if one is a copy."""
    pending = [root, *_twins(root)]
    held = [each._data for each in pending]
    while pending:
        base = pending.pop()
        for ref in base._links.views or ():
            if (each := ref()) is not None and base_of(each) is base:
                links = each._links
                if links.window is not each._data or links.base_array is not base._data:
                    return None
                held += [each._data, links.window, links.base_array, each._data.base]
                pending.append(each)
    return held


def writable(tensor: Tensor) -> Any:
    """The array, for an unrecorded write that its views and twins are to see, and no graph."""
    if tensor._links is None:
        tensor._data = tensor._data.copy("K")
    elif not is_tied(tensor._links):
        tensor._data, tensor._links = tensor._data.copy("K"), None
    else:
        root = root_of(tensor)
        # Even in place, so that a view whose graph has been released is recorded afresh.
        _replace(root, root._data if _is_exposed(root) else root._data.copy("K"), root._node)
    return tensor._data


def lend(tensor: Tensor) -> Any:
    """The array, for the user to write into. No graph has it, and later ones take copies."""
    root = tensor
    while (base := base_of(root)) is not None:
        if root._links.base_array is base._data:
            root = base
        else:  # The base has been given other data, so this is all that is left of the old.
            root._links.base = None
    if not isinstance(root._data, Mapped) and not is_lent(root):
        if hasattr(type(root._data), "deferred_copy"):  # Under `tg.jit`.
            _replace(root, cast(Any, root._data).deferred_copy(), root._node)
        elif not is_private(root._data):
            _replace(root, root._data.copy("K"), root._node)
        links_of(root).lent = weakref.ref(root._data)
    return tensor._data


def is_lent(root: Tensor) -> bool:
    """Whether the user may still hold its array, from `lend`."""
    links = root._links
    if links is not None and links.lent is not None:
        if links.lent() is root._data and not is_private(root._data):
            return True
        links.lent = None
    return False


def unwritten(tensor: Tensor) -> Any:
    """Its array, or a copy if the user can write into that."""
    is_open = tensor._links is not None and tensor._links.has_outside_writer(tensor)
    return tensor._data.copy("K") if is_open else tensor._data


def set_data(tensor: Tensor, array: Any) -> None:
    """Give it a copy of an array of any shape and dtype. Its views and twins keep the old one."""
    node = tensor._node
    if node is not None and array.dtype.kind != "f":
        array = array.astype(node.dtype)
    if node is not None and (array.shape, array.dtype) != (node.shape, node.dtype):
        if node.op is not None:
            raise ValueError(
                f"a computed Tensor's data must stay {node.dtype} of shape {node.shape}. "
                "Use .reshape() or .astype(), or .detach() it first."
            )
        node.shape, node.dtype, node.size = array.shape, array.dtype, array.size
    if tensor._grad is not None:
        fits = tensor._grad.shape == array.shape
        tensor._grad = tensor._grad.astype(array.dtype, copy=False) if fits else None
    if tensor._links is not None and tensor._links.root_memory() is not None:
        hand_over(tensor)  # So that they go on sharing it.
    tensor._data, tensor._links = array.copy(), None


def copied_from(copy: Tensor, source: Tensor, is_assignable: bool = False) -> Tensor:
    """Note that `copy` is a Tensor of its own, where PyTorch gives a view of `source`.

    `is_assignable` says that NumPy's programs assign to such a copy by index.
    """
    root, links = root_of(source), links_of(copy)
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
    if links.recipe[1] is None:
        raise ValueError("this Tensor is a read-only view, as in NumPy. Write to a .copy().")
    if links.base_array is not links.base._data:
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


def _replace(root: Tensor, data: Any, node: Node | None) -> None:
    """Give `root` a new array and node, and recompute its views from them. Leaves stay leaves."""
    pending = [(root, data, node), *[(twin, data, twin._node) for twin in _twins(root)]]
    while pending:
        tensor, data, node = pending.pop()
        old_node = tensor._node
        tensor._data = data
        if node is not old_node and (old_node is None or old_node.op is not None):
            tensor._node = node
            tensor.name = tensor._name
            if node is not None and old_node is not None:
                node.owner = old_node.owner
        for ref in (tensor._links and tensor._links.views) or ():
            dependent = ref()
            if dependent is None or base_of(dependent) is None:
                continue
            links = dependent._links
            op, _, options = links.recipe
            links.base_array, own = data, dependent._node
            if tensor._node is old_node and not (own and own.released):  # Only the values change.
                links.window = op.forward(window(tensor), **options)
                pending.append((dependent, links.window, own))
                continue
            # A view that was taken under no_grad stays out of the graph.
            with use_mode(recording=old_node is None or own is not None):
                fresh, links.window = _look(op, tensor, options)
            pending.append((dependent, fresh._data, fresh._node))
