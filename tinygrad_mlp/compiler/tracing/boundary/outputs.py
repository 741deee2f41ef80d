"""A program's outputs, and source code that makes arrays and Tensors of them.

Each output has its own memory. Views are taken afterwards, so results share what eager ones do.
"""

from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from ....core.conversion import value_of
from ....core.memory import Dropped
from ....core.node import Node, ancestry
from ....core.primitive import Primitive
from ....core.tensor import Tensor, wrap
from ....ops.slots import Contents, contents_of, node_of, set_contents, stored_grad
from ....ops.trees import leaves
from ....ops.views import as_lent, base_of, lend, lends, link, tie
from ...program import Uncompilable, Value, constant
from ..traced import Foreign, Traced

if TYPE_CHECKING:
    from .tensors import Tensors


class Write(NamedTuple):
    """`target = value`, in source code. `replaces` is the input that was loaded from there."""

    target: str
    value: Any
    replaces: Value | None = None


def changed(target: str, new: Any, old: Any) -> list[Write]:
    """The write of `new`, unless it is what was there: `old`, or the input that `old` is."""
    if (new.value if type(new) is Traced else new) is old:
        return []
    return [Write(target, new, old if type(old) is Value else None)]


def _no_rule(*saved: Any) -> Any:
    raise RuntimeError(
        "a result of tg.jit has no graph to differentiate. Call backward() or tg.grad inside the "
        "compiled function, or .detach() the result."
    )


_COMPILED = Primitive(_no_rule, _no_rule, name="jit", variadic=True)


def _rebuild(
    cls: type[Tensor], data: Any, grad: Any, is_leaf: bool, name: str | None, node: Node | None
) -> Tensor:
    tensor = object.__new__(cls)
    set_contents(tensor, Contents(data, node, grad))
    tensor.name = name
    return tensor.requires_grad_() if is_leaf else tensor


def _named(tensor: Tensor, name: str) -> Tensor:
    tensor.name = name
    return tensor


def _view_of_plain(owner: Any, like: tuple[Any, ...]) -> Any:
    shape, dtype, offset, strides = like
    return np.ndarray(shape, dtype, owner, offset, strides)


class Outputs:
    """The outputs are called `r0, r1, ...`, and `lines` must run before any source from here."""

    def __init__(self, tensors: "Tensors") -> None:
        self.values: list[Value] = []
        self.targets: dict[str, int] = {}  # The position of the output that is stored there.
        self.replaces: dict[int, Value] = {}
        self.updated: dict[Value, int] = {}  # The output that an input's own array must take.
        self.lines = tensors.lines
        self.keeps_inputs = False  # Whether any source refers to an input or an argument.
        self._state, self._inputs, self._bind = tensors, tensors.inputs, tensors.guards.bind
        self._sources: dict[int, str] = {}  # By the id of an array or Tensor.
        self._known: WeakValueDictionary[int, Any] = WeakValueDictionary()  # Ids can recur.
        self._positions: dict[int, int] = {}
        self._shared_inputs: set[Value] = set()  # Those that a result is a view of.
        self._families: dict[int, list[int]] = {}  # The ids of views, by that of their root.
        self._tied: set[int] = set()
        for source, value in tensors.recorder.updated.items():
            self._check_apart(source)
            position = self.updated[source] = len(self.values)
            self.values.append(value)
            if self._can_overwrite(source):
                self.replaces[position] = source

    def _check_apart(self, source: Value) -> None:
        arrays = self._inputs.recorder.arrays
        if any(np.shares_memory(arrays[source], arrays[x]) for x in arrays if x is not source):
            raise Uncompilable(
                "it writes into an array that another of its Tensors or arguments shares. Give "
                "each its own, with .clone() or .copy()"
            )

    def _can_overwrite(self, source: Value) -> bool:
        array = self._inputs.recorder.arrays.get(source)
        return array is not None and array.flags.forc and array.flags.writeable

    def is_output(self, value: Any) -> bool:
        """Whether it is an array, a traced number or a Tensor that each call makes anew."""
        is_array = type(value) in (Traced, Foreign) or isinstance(value, np.ndarray)
        return is_array or id(value) in self._state.created

    def position(self, value: Any) -> int | None:
        """Which output it is, once `source` has seen it."""
        return self._positions.get(id(value))

    def stored(self, write: Write) -> str:
        """`source` of a value that is written to state."""
        source, position = self.source(write.value), self.position(write.value)
        if position is not None:
            self.targets[write.target] = position
            old = write.replaces
            is_free = old not in self._shared_inputs and old not in self.updated
            is_free = is_free and position not in self.updated.values()
            if old is not None and is_free and (old.is_python or self._can_overwrite(old)):
                self.replaces.setdefault(position, old)
        return source

    def source(self, value: Any) -> str:
        if type(value) is Foreign:
            raise value.lacks("what the function returns or stores")
        if id(value) in self._state.arguments:
            self.keeps_inputs = True
            return self._state.arguments[id(value)]
        if not self.is_output(value):
            return self._bind(value)
        if self._known.get(id(value)) is not value:
            self._known[id(value)] = value
            self._positions.pop(id(value), None)
            if type(value) is Traced:
                source = self._array(value)
            else:
                source = self._tensor(value) if isinstance(value, Tensor) else self._plain(value)
            if isinstance(value, Tensor) and lends(self._state.links_of(value), value_of(value)):
                source = f"{self._bind(as_lent)}({source})"
            if not source.isidentifier():
                self.lines.append(f"t{len(self.lines)} = {source}")
                source = f"t{len(self.lines) - 1}"
            self._sources[id(value)] = source
            if isinstance(value, Tensor):
                self._tie_to_family(value)
        return self._sources[id(value)]

    def _array(self, array: Traced) -> str:
        value = array.value
        if (origin := array.origin) is not None:
            path = "".join(f"[{position}]" for position in origin.path)
            arguments = f"*{self._nested(origin.args)}, **{self._nested(origin.kwargs)}"
            return f"{self._bind(origin.function)}({arguments}){path}"
        if not array.recorder.is_open:  # It is left over from an earlier, failed trace.
            value = constant(array.example)
        elif (lender := self._state.lender_of(array)) is not None:
            self.keeps_inputs = True
            return f"{self._bind(lend)}({self._bind(lender)})"
        elif array.source in self.updated:
            self._positions[id(array)] = self.updated[array.source]
            return f"r{self.updated[array.source]}"
        elif array.source is not None:
            self._shared_inputs.add(value)
            self.keeps_inputs = True
            for position in [at for at, old in self.replaces.items() if old is value]:
                del self.replaces[position]
            return self._inputs.variables[value]
        self._positions[id(array)] = len(self.values)
        return self._output(value, array.kind)

    def _plain(self, array: Any) -> str:
        """An array that is the same at each call, and may be a view of another such result."""
        if type(array) is not np.ndarray:
            raise Uncompilable(f"it returns a new {type(array).__name__}. Make that outside it")
        owner: Any = array.base
        if type(owner) is not np.ndarray or not owner.flags.forc or not array.size:
            return self._output(constant(np.array(array)), np.ndarray)
        like = (array.shape, array.dtype, array.ctypes.data - owner.ctypes.data, array.strides)
        if owner.nbytes > max(2 * array.nbytes, 1 << 16) and id(owner) not in self._known:
            return self._output(constant(np.array(array)), np.ndarray)  # Not all of a data set.
        return f"{self._bind(_view_of_plain)}({self.source(owner)}, {self._bind(like)})"

    def _nested(self, tree: Any) -> str:
        if not any(type(x) is Traced for x in leaves(tree)):
            return self._bind(tree)
        if isinstance(tree, dict):
            items = [f"{self._bind(key)}: {self._nested(x)}" for key, x in tree.items()]
            return f"{{{', '.join(items)}}}"
        if type(tree) is Traced:
            return self.source(tree)
        items = [f"{self._nested(x)}, " for x in tree]
        return f"[{''.join(items)}]" if type(tree) is list else f"({''.join(items)})"

    def _output(self, value: Value, kind: type) -> str:
        name = f"r{len(self.values)}"
        self.values.append(value)
        if value.shape or value.is_python:
            return name
        # A back end may give a NumPy scalar or a 0-d array. Return the kind that was traced.
        return f"{self._bind(np.asarray)}({name})" if kind is np.ndarray else f"{name}[()]"

    def _tensor(self, tensor: Tensor) -> str:
        bind, node = self._bind, node_of(tensor)
        if getattr(tensor, "__dict__", None):
            raise Uncompilable(
                f"it returns or stores a new {type(tensor).__name__} that has attributes of its "
                "own. Set them outside the function"
            )
        data = self.source(value_of(tensor))
        if (
            type(tensor) is not tensor._tensor_class
            or stored_grad(tensor) is not None
            or (node and node.op is None)
        ):
            is_leaf, grad = node is not None and node.op is None, self.source(stored_grad(tensor))
            arguments = f"{bind(type(tensor))}, {data}, {grad}, {is_leaf}, {bind(tensor.name)}"
            graph = None if node is None or is_leaf else _stand_in_for_graph(node)
            return f"{bind(_rebuild)}({arguments}, {bind(graph)})"
        graph = node and _stand_in_for_graph(node)
        source = f"{bind(wrap)}({data}, {bind(graph)}, {bind(type(tensor))})"
        return source if tensor.name is None else f"{bind(_named)}({source}, {bind(tensor.name)})"

    def _tie_to_family(self, tensor: Tensor) -> None:
        """Have updates reach its views and its base, if the caller can get at any of them."""
        root, is_read_only = tensor, False
        while self._is_new_view(root):
            links = contents_of(root).views
            root, is_read_only = (
                links.base,
                is_read_only or links.recipe[1] is None or self._is_cut(root),
            )
        family = self._families.setdefault(id(root), [])
        family.append(id(tensor))
        is_old = id(root) not in self._state.created or id(root) in self._state.arguments
        if is_old or is_read_only or len(family) > 1:
            for each in list(family):
                self._tie(self._state.created[each])

    def _is_new_view(self, tensor: Tensor) -> bool:
        return id(tensor) in self._state.created and base_of(tensor) is not None

    def _tie(self, view: Tensor) -> None:
        if self._is_new_view(view) and id(view) not in self._tied:
            self._tied.add(id(view))
            links = contents_of(view).views
            parts = (view, links.base, links.base_array, links.window, links.recipe)
            arguments = [*map(self.source, parts[:2]), *map(self._nested, parts[2:])]
            self.lines.append(
                f"{self._bind(link if self._is_cut(view) else tie)}({', '.join(arguments)})"
            )

    def _is_cut(self, view: Tensor) -> bool:
        """Whether its base has been given new data since, and has let go of its views."""
        links = self._state.links_of(contents_of(view).views.base)
        return not any(ref() is view for ref in (links and links.views) or ())


def _stand_in_for_graph(node: Node) -> Node:
    """One node in place of a whole graph, so that `backward()` raises instead of giving zeros."""
    parents = [each for each in ancestry(node) if each.op is None]
    args = [Dropped(parent.shape, parent.dtype) for parent in parents]
    stand_in = Node(_COMPILED, Dropped(node.shape, node.dtype), args, parents, {})
    stand_in.released = node.released
    return stand_in
