"""What shares memory with what, as in PyTorch. `ops.views` explains the words."""

from typing import Any, TypeVar

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ..core.tensor import Tensor, wrap
from ..ops.stand_ins import Proxy
from ..ops.updates import writable
from ..ops.views import Memory, base_of, is_exposed, is_stale, links_of, root_of, tie, window

Shared = TypeVar("Shared", bound=Tensor)


def share(target: Shared, source: Tensor) -> Shared:
    """Give `target`, which is tied to nothing, the memory of `source` but not its graph."""
    root, recipes = _root_and_recipes(source)
    # A view of the root itself would keep the root's graph alive. So the views start from a twin.
    twin = wrap(root._data, None, root._tensor_class) if recipes else target
    twin._data = root._data
    links_of(twin).memory = memory = memory_of(root)
    memory.twins[id(twin)] = twin
    for position, recipe in enumerate(recipes, 1):
        op, _, options = recipe
        part = op.forward(window(twin), **options)
        view = target if position == len(recipes) else wrap(part, None, root._tensor_class)
        view._data = part
        tie(view, twin, twin._data, part, recipe)
        twin = view
    if recipes and isinstance(source._data, Proxy) and not isinstance(root._data, Proxy):
        target._data = source._data  # Under `tg.jit`, a view can be an input without its root.
    links_of(target).has_hidden_bases = True
    return target


def wrap_exposed(array: Any, kind: type[Tensor]) -> Any:
    """A Tensor whose memory is that of an array which stays in other hands."""
    tensor = wrap(array, None, kind)
    memory_of(tensor).expose(tensor._data, tensor._data)
    return tensor


def exposed_array(tensor: Tensor) -> Any:
    """Its array, which from now on every update of the Tensor writes into."""
    writable(tensor)
    root = root_of(tensor)
    memory_of(root).expose(root._data, root._data)
    return tensor._data


def as_numpy(tensor: Tensor) -> Any:
    """An array with its memory. Once that and its views are gone, the Tensor is as before."""
    if isinstance(tensor._data, Proxy):
        return exposed_array(tensor)
    if type(tensor._data) is not np.ndarray:  # Under `tg.vmap`, there is no memory.
        return np.broadcast_to(tensor._data, tensor._data.shape)
    writable(tensor)  # So that no graph has the array.
    root, recipes = _root_and_recipes(tensor)
    memory = memory_of(root)
    if is_exposed(root):
        array = memory.users_array()
    else:
        array = as_strided(root._data)  # Unlike a plain view, it is the base of its own views.
        memory.expose(root._data, array)
    for op, _, options in recipes:
        array = op.forward(array, **options)
    return array.view()


def is_read_only(tensor: Tensor) -> bool:
    """Whether it is a view that refuses writes, or a view of one."""
    return any(store is None for _, store, _ in _root_and_recipes(tensor)[1])


def _root_and_recipes(tensor: Tensor) -> tuple[Tensor, list[Any]]:
    """The root that it is a view of, and the recipes that lead from there to it."""
    recipes: list[Any] = []
    while (base := base_of(tensor)) is not None:
        if is_stale(tensor):
            return wrap(tensor._data, None, tensor._tensor_class), recipes[::-1]
        recipes.append(tensor._links.recipe)
        tensor = base
    return tensor, recipes[::-1]


def memory_of(root: Tensor) -> Memory:
    """The record of what shares a root's array, which is made on first use."""
    links = links_of(root)
    if links.memory is None:
        links.memory = Memory()
        links.memory.twins[id(root)] = root
    return links.memory
