"""Which Tensors share their elements, as NumPy's views and PyTorch's `detach()` do.

Graphs save arrays without copying them, so an update gives a Tensor a new array (see `updates`).
Sharing memory would not carry that to other Tensors. So they keep `Links` to each other:

- After `row = grid[0]`, `row` is a *view* and `grid` is its *base*. The view keeps its *recipe*,
  "index 0", and is computed again by it whenever the base gets a new array.
- A Tensor that is no view is a *root*.
- Roots with one array but separate graphs are *twins*. Only `torch.memory` makes them.

Users can get hold of a root's array in two ways. Graphs then save copies of it.

- `.data` *lends* it. A write into it changes the Tensor, until that gets a new array.
- PyTorch's `numpy()` and `from_numpy` *expose* it. The Tensor keeps it, and updates write into it.
"""

import weakref
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from ..core.conversion import Mapped
from ..core.memory import KEPT_SIZE
from ..core.mode import use_mode
from ..core.node import Node
from ..core.primitive import Primitive
from ..core.tensor import Tensor, wrap
from .grads import stored_grad
from .ownership import is_private
from .stand_ins import Proxy, actual

Store = Callable[..., Tensor]
"""`store(base, new, **options)` gives the base with the viewed elements replaced by `new`."""

Recipe = tuple[Primitive, Store | None, dict[str, Any]]
"""The op that takes a view, its `Store` (None for a read-only view), and the options of both."""


class Memory:
    """What a set of twins has in common: who they are, and whether their array is exposed."""

    def __init__(self) -> None:
        self.twins: weakref.WeakValueDictionary[int, Tensor] = weakref.WeakValueDictionary()
        self.exposed_id = 0  # The `id` of the array that was exposed.
        self.users_array: Callable[[], Any] = lambda: None  # A weak reference.

    def expose(self, array: Any, users_array: Any) -> None:
        """Count `array` as exposed for as long as `users_array`, which has its memory, lives."""
        self.exposed_id, self.users_array = id(actual(array)), weakref.ref(actual(users_array))


class Links:
    """A Tensor's ties to others. Most Tensors have none, and None in place of this object."""

    # Of a view.
    base: Tensor | None = None
    recipe: Recipe
    base_array: Any  # What the base held when the view was last computed.
    window: Any = None  # The view as NumPy has it. The Tensor's own array may be a copy of it.
    has_hidden_bases = False  # Whether its bases were made for it alone, as by `detach()`.
    # Of a base.
    views: list[weakref.ref[Tensor]] | None = None
    prune_at = 8  # The length at which dead references are next cleared out of `views`.
    # Of a root.
    memory: Memory | None = None
    lent: weakref.ref[Any] | None = None  # Its array, if `.data` has handed that out.
    # Of a copy that could be mistaken for a view: see `updates.copied_from`.
    originals: tuple[weakref.ref[Tensor], ...] = ()
    is_assignable = False

    def root_memory(self) -> Memory | None:
        links: Links | None = self
        while links is not None and links.base is not None:
            links = links.base._links
        return None if links is None else links.memory

    def has_outside_writer(self, tensor: Tensor) -> bool:
        """Whether the user can write into the array of `tensor`, whose links these are."""
        memory = self.memory if self.base is None else self.root_memory()
        return (memory is not None and memory.users_array() is not None) or is_lent(root_of(tensor))


def links_of(tensor: Tensor) -> Links:
    """Its links, which are made on first use."""
    links: Links = tensor._links or Links()
    tensor._links = links
    return links


def base_of(tensor: Tensor) -> Tensor | None:
    """What `tensor` is a view of, if anything."""
    return None if tensor._links is None else tensor._links.base


def root_of(tensor: Tensor) -> Tensor:
    """The Tensor at the end of the chain of bases."""
    while (base := base_of(tensor)) is not None:
        tensor = base
    return tensor


def views_of(base: Tensor) -> list[Tensor]:
    """The live views that were taken directly of it."""
    if base._links is None or not base._links.views:
        return []
    return [x for ref in base._links.views if (x := ref()) is not None and base_of(x) is base]


def twins_of(root: Tensor) -> list[Tensor]:
    """The other roots that still have its array."""
    memory = root._links and root._links.memory
    found = memory.twins.values() if memory else ()
    return [twin for twin in found if twin is not root and actual(twin._data) is actual(root._data)]


def is_stale(view: Tensor) -> bool:
    """Whether its base has been assigned other data, so that the two share nothing any more."""
    return actual(view._links.base_array) is not actual(view._links.base._data)


def is_exposed(root: Tensor) -> bool:
    """Whether updates have to write into its array, so that a user's array shows them."""
    memory = root._links and root._links.memory
    is_that_array = memory and memory.exposed_id == id(actual(root._data))
    return bool(is_that_array and memory.users_array() is not None)


def is_tied(links: Links | None) -> bool:
    """Whether anything else sees an update of a Tensor with these links."""
    if links is None:
        return False
    if links.base is not None and not links.has_hidden_bases:
        return True
    memory = links.root_memory()
    if memory is not None and (len(memory.twins) > 1 or memory.users_array() is not None):
        return True
    return any(ref() is not None for ref in links.views or ())


def window(tensor: Tensor) -> Any:
    """The array that NumPy would have here. Its strides decide what is a view of it."""
    return tensor._data if base_of(tensor) is None else tensor._links.window


def is_contiguous(tensor: Tensor, order: Literal["C", "F"] = "C") -> bool:
    """Whether NumPy would have its elements in that order, with no gaps."""
    array = window(tensor)
    return not isinstance(array, np.ndarray) or array.flags[order]


# Taking views, and keeping them up to date.


def view(op: Primitive, store: Store | None, base: Any, **options: Any) -> Any:
    """`op(base, **options)`, tied to `base` if NumPy gives a view. No `store` means read-only."""
    if not isinstance(base, Tensor):
        return op(base, **options)
    result, part = _compute_view(op, base, options)
    if np.may_share_memory(part, window(base)):
        tie(result, base, base._data, part, (op, store, options))
    return result


def _compute_view(op: Primitive, base: Tensor, options: dict[str, Any]) -> tuple[Tensor, Any]:
    """`op(base, **options)`, and its window."""
    result, whole = op(base, **options), window(base)
    part = result._data if whole is base._data else op.forward(whole, **options)
    node, source = result._node, base._node
    if node and source and source.op and source.size > max(KEPT_SIZE, node.size):
        # A graph that saves a view keeps the whole base alive. In a loop that reads one row and
        # assigns the next, that would be a whole array for each step. So the row is copied.
        is_copied = node.size <= KEPT_SIZE or source.op.name == "assign"
        result._data = result._data.copy() if is_copied else result._data
    return result, part


def link(result: Tensor, base: Tensor, base_array: Any, part: Any, recipe: Recipe) -> None:
    """Note in `result` that it is a view of `base`, with `part` as its window."""
    links = links_of(result)
    links.base, links.base_array, links.window, links.recipe = base, base_array, part, recipe


def tie(result: Tensor, base: Tensor, base_array: Any, part: Any, recipe: Recipe) -> None:
    """`link`, and also have updates of `base` reach `result`."""
    link(result, base, base_array, part, recipe)
    links = links_of(base)
    views = links.views or []
    if len(views) >= links.prune_at:  # Pruning ever more rarely costs constant time a view.
        views = [ref for ref in views if ref() is not None]
        links.prune_at = 2 * len(views) + Links.prune_at
    views.append(weakref.ref(result))
    links.views = views


def rebind(root: Tensor, data: Any, node: Node | None) -> None:
    """Give `root` a new array and node, give its twins that array, and recompute their views."""
    pending = [(root, data, node), *[(twin, data, twin._node) for twin in twins_of(root)]]
    while pending:
        tensor, data, node = pending.pop()
        old_node, tensor._data = tensor._node, data
        if node is not old_node and (old_node is None or old_node.op is not None):  # Leaves stay.
            tensor._node = node
            tensor.name = tensor._name  # The setter names the new node.
            if node is not None and old_node is not None:
                node.owner = old_node.owner  # So that `retain_grad` still holds.
        for each in views_of(tensor):
            links, own_node = each._links, each._node
            op, _, options = links.recipe
            links.base_array = data
            if tensor._node is old_node and not (own_node and own_node.released):
                links.window = op.forward(window(tensor), **options)  # Only the values change.
                pending.append((each, links.window, own_node))
            else:
                # A view that was taken under no_grad stays out of the graph.
                with use_mode(recording=old_node is None or own_node is not None):
                    fresh, links.window = _compute_view(op, tensor, options)
                pending.append((each, fresh._data, fresh._node))


def hand_over(tensor: Tensor) -> Tensor:
    """A new Tensor that takes this one's place as a base, a view and a twin."""
    successor = wrap(tensor._data, tensor._node, tensor._tensor_class)
    if (links := tensor._links) is None:
        return successor
    for each in views_of(tensor):
        each._links.base = successor
    successor._links, tensor._links = links, None
    if links.memory is not None:
        links.memory.twins.pop(id(tensor), None)
        links.memory.twins[id(successor)] = successor
    if links.base is not None and links.base._links is not None:
        others = [ref for ref in links.base._links.views or () if ref() is not tensor]
        links.base._links.views = [*others, weakref.ref(successor)]
    return successor


# Reading and assigning `.data`.


def lend(tensor: Tensor) -> Any:
    """The array, for the user to write into. No graph has it, and later ones take copies."""
    root = tensor
    while (base := base_of(root)) is not None and not is_stale(root):
        root = base
    if base is not None:  # A stale view is all that is left of the old array. It becomes a root.
        root._links.base = None
    if not isinstance(root._data, Mapped) and not is_lent(root):
        if isinstance(root._data, Proxy):
            rebind(root, root._data._track.copy_until_written(), root._node)
        elif not is_private(root._data):
            rebind(root, root._data.copy("K"), root._node)
        as_lent(root)
    return tensor._data


def as_lent(root: Tensor) -> Tensor:
    """Note that the user has its array, which no graph has."""
    links_of(root).lent = weakref.ref(actual(root._data))
    return root


def lends(links: Links | None, array: Any) -> bool:
    """Whether `.data` has handed out this array of the Tensor with these links."""
    return links is not None and links.lent is not None and links.lent() is actual(array)


def is_lent(root: Tensor) -> bool:
    """Whether the user may still hold its array, from `lend`."""
    links = root._links
    if lends(links, root._data) and not is_private(root._data):
        return True
    if links is not None:
        links.lent = None
    return False


def has_outside_writer(tensor: Tensor) -> bool:
    return tensor._links is not None and tensor._links.has_outside_writer(tensor)


def array_to_keep(tensor: Tensor) -> Any:
    """Its array, or a copy if the user can write into that."""
    return tensor._data.copy("K") if has_outside_writer(tensor) else tensor._data


def set_data(tensor: Tensor, array: Any) -> None:
    """Give it a copy of an array of any shape and dtype. Its views and twins keep the old one."""
    node = tensor._node
    if node is not None and array.dtype.kind not in "fc":
        array = array.astype(node.dtype)
    if node is not None and (array.shape, array.dtype) != (node.shape, node.dtype):
        if node.op is not None:
            raise ValueError(
                f"a computed Tensor's data must stay {node.dtype} of shape {node.shape}. "
                "Use .reshape() or .astype(), or .detach() it first."
            )
        node.shape, node.dtype, node.size = array.shape, array.dtype, array.size
    if (grad := stored_grad(tensor)) is not None:
        fits = grad.shape == array.shape and (grad.dtype.kind != "c" or array.dtype.kind == "c")
        tensor._grad = grad.astype(array.dtype, copy=False) if fits else None
    if tensor._links is not None and tensor._links.root_memory() is not None:
        hand_over(tensor)  # As in PyTorch, its views and twins go on sharing with each other.
    tensor._data, tensor._links = array.copy(), None
