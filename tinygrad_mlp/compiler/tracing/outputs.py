"""A program's outputs, and source code that makes arrays and Tensors of them.

Each output has its own memory. Views are taken afterwards, so results share what eager ones do.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from ...core.conversion import value_of
from ...core.memory import Dropped
from ...core.node import Node, ancestry
from ...core.primitive import Primitive
from ...core.tensor import Tensor, wrap
from ...ops.slots import Contents, contents_of, node_of, set_contents
from ...ops.stand_ins import Proxy
from ...ops.trees import leaves
from ...ops.views import as_lent, base_of, has_outside_writer, lend, lends, link, tie
from ..guarding.guards import Guards
from ..guarding.places import Holder, Place
from ..program import JitError, Uncompilable, Value, constant
from .inputs import Inputs
from .track import Track

if TYPE_CHECKING:
    from .tensors import Tensors


class Write(NamedTuple):
    """What a place ends up with. `replaces` is the input that was loaded from there."""

    place: Place
    value: Any
    replaces: Value | None = None


def _no_rule(*saved: Any) -> Any:
    raise JitError(
        "a result of tg.jit has no graph to differentiate. Call backward() or tg.grad inside the "
        "compiled function, or .detach() the result."
    )


_COMPILED = Primitive(_no_rule, _no_rule, name="jit", variadic=True, on_complex="conjugated")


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


def any_overlap(arrays: list[tuple[Any, bool]]) -> bool:
    """Whether an array that is marked True spans memory that another does."""
    end_of_any = end_of_marked = 0
    for start, end, is_marked in sorted((*byte_bounds(x), mark) for x, mark in arrays if x.size):
        if start < (end_of_any if is_marked else end_of_marked):
            return True
        end_of_any, end_of_marked = max(end_of_any, end), max(end_of_marked, end * is_marked)
    return False


class Outputs:
    """The outputs are called `r0, r1, ...`, and `lines` must run before any source from here."""

    def __init__(
        self, old: dict[int, Holder], guards: Guards, inputs: Inputs, tensors: Tensors
    ) -> None:
        self.values: list[Value] = []
        self.targets: dict[Any, int] = {}  # By an owner's id and a key: the output stored there.
        self.data_positions: dict[int, int | None] = {}  # By a Tensor's id: its output.
        self.replaces: dict[int, Value] = {}
        self.updated: dict[Value, int] = {}  # The output that an input's own array must take.
        self.lines = tensors.first_lines
        self.keeps_inputs = False  # Whether any source refers to an input or an argument.
        self.graphs: list[tuple[Tensor, Node]] = []  # Each computed Tensor, with its stand-in node.
        self._old, self._guards, self._bind = old, guards, guards.bind
        self._inputs, self._lenders, self._open = inputs, tensors.lenders, tensors.open
        self._sources: dict[int, tuple[str, Any]] = {}  # By id. The object keeps that in use.
        self._tracks: dict[int, Track] = {}  # By position.
        self._positions: dict[int, int] = {}  # By a track's id.
        self._shared_inputs: set[Value] = set()  # Those that a result is a view of.
        self._families: dict[int, list[Tensor]] = {}  # Views, by the id of their root.
        self._tied: set[int] = set()
        self._check_apart()
        for source in inputs.updated:
            position = self.updated[source] = len(self.values)
            self._output_of(inputs.tracks[source])
            if self._can_overwrite(source):
                self.replaces[position] = source

    def _check_apart(self) -> None:
        written = {id(self._inputs.tracks[source]) for source in self._inputs.updated}
        arrays = [(x.actual, id(x) in written) for x in self._inputs.tracks.values()]
        arrays += [(holder.value, False) for holder in self._old.values()]
        if written and any_overlap([x for x in arrays if isinstance(x[0], np.ndarray)]):
            raise Uncompilable(
                "it writes into an array that it also holds under another name. Give each its "
                "own, with .clone() or .copy()"
            )

    def _can_overwrite(self, source: Value) -> bool:
        array = self._inputs.tracks[source].actual
        return type(array) is np.ndarray and array.flags.forc and array.flags.writeable

    def is_output(self, value: Any) -> bool:
        """Whether it is an array, a traced number or a Tensor that each call makes anew."""
        return isinstance(value, Proxy | np.ndarray | Tensor) and id(value) not in self._old

    def position(self, value: Any) -> int | None:
        """Which output it is, once `source` has seen it."""
        return self._positions.get(id(value._track)) if isinstance(value, Proxy) else None

    def stored(self, write: Write) -> str:
        """`source` of a value that is written to state."""
        source, position = self.source(write.value), self.position(write.value)
        if position is not None:
            self.targets[id(write.place.owner), write.place.key] = position
            old = write.replaces
            is_free = old not in self._shared_inputs and old not in self.updated
            is_free = is_free and self._tracks[position].source is None
            if old is not None and is_free and (old.is_python or self._can_overwrite(old)):
                self.replaces.setdefault(position, old)
        return source

    def source(self, value: Any) -> str:
        if isinstance(value, Proxy) and (track := value._track).is_constant:
            value = value if track.source or track.origin else track.actual
        if not self.is_output(value):
            self.keeps_inputs |= id(value) in self._guards.variables
            return self._guards.name(value)
        if id(value) not in self._sources:
            if isinstance(value, Proxy):
                source = self._array(value._track)
            else:
                source = self._tensor(value) if isinstance(value, Tensor) else self._plain(value)
            if isinstance(value, Tensor) and lends(contents_of(value).views, value_of(value)):
                source = f"{self._bind(as_lent)}({source})"
            if not source.isidentifier():
                self.lines.append(f"t{len(self.lines)} = {source}")
                source = f"t{len(self.lines) - 1}"
            self._sources[id(value)] = source, value
            if isinstance(value, Tensor):
                self._tie_to_family(value)
        return self._sources[id(value)][0]

    def _array(self, track: Track) -> str:
        if track.recorder is not self._inputs.recorder:
            raise Uncompilable("it returns or stores a value of another trace", may_pass=True)
        if (origin := track.origin) is not None:
            if not track.is_constant:
                track.value  # It raises if the view cannot be taken again.  # noqa: B018
            path = "".join(f"[{position}]" for position in origin.path)
            arguments = f"*{self._nested(origin.args)}, **{self._nested(origin.kwargs)}"
            return f"{self._bind(origin.function)}({arguments}){path}"
        if (lender := self._lenders.get(id(track))) is not None:
            self.keeps_inputs = True
            return f"{self._bind(lend)}({self._guards.name(lender)})"
        if track.source in self.updated:
            return f"r{self.updated[track.source]}"
        if track.source is not None:
            self._shared_inputs.add(track.source)
            if isinstance(owner := self._inputs.places[track.source].owner, Tensor):
                # A `.detach()` of it is a copy if the user can write into its array.
                is_open = f"{self._bind(has_outside_writer)}({self._guards.name(owner)})"
                self._guards.add(f"{is_open} is {id(owner) in self._open}")
            self.keeps_inputs = True
            for position in [at for at, old in self.replaces.items() if old is track.source]:
                del self.replaces[position]
            return self._inputs.variables[track.source]
        return self._output_of(track)

    def _output_of(self, track: Track) -> str:
        self._positions[id(track)], self._tracks[len(self.values)] = len(self.values), track
        return self._output(track.value, type(track.actual))

    def take(self, results: Sequence[Any]) -> None:
        """Put what the program has computed into the traced call's own arrays and numbers."""
        for position, track in self._tracks.items():
            if type(track.actual) is not np.ndarray:
                track.actual = type(track.actual)(results[position])
            elif track.actual.flags.writeable:
                track.actual[...] = results[position]

    def cut_graphs(self) -> None:
        """The traced call's Tensors, like those of later calls, end up with no graph."""
        for tensor, node in self.graphs:
            set_contents(tensor, contents_of(tensor)._replace(node=node))

    def _plain(self, array: Any) -> str:
        """An array that is the same at each call, and may be a view of another such result."""
        if type(array) is not np.ndarray:
            raise Uncompilable(f"it returns a new {type(array).__name__}. Make that outside it")
        owner: Any = array.base
        if type(owner) is not np.ndarray or not owner.flags.forc or not array.size:
            return self._output(constant(np.array(array)), np.ndarray)
        like = (array.shape, array.dtype, array.ctypes.data - owner.ctypes.data, array.strides)
        if owner.nbytes > max(2 * array.nbytes, 1 << 16) and id(owner) not in self._sources:
            return self._output(constant(np.array(array)), np.ndarray)  # Not all of a data set.
        return f"{self._bind(_view_of_plain)}({self.source(owner)}, {self._bind(like)})"

    def _nested(self, tree: Any) -> str:
        if not any(isinstance(x, Proxy) for x in leaves(tree)):
            return self._bind(tree)
        if isinstance(tree, dict):
            items = [f"{self._bind(key)}: {self._nested(x)}" for key, x in tree.items()]
            return f"{{{', '.join(items)}}}"
        if isinstance(tree, Proxy):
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
        data, grad = self.source(value_of(tensor)), contents_of(tensor).grad
        self.data_positions[id(tensor)] = self.position(value_of(tensor))
        is_leaf = node is not None and node.op is None
        graph = None if node is None or is_leaf else _stand_in_for_graph(node)
        self.graphs += [(tensor, graph)] if graph else []
        if type(tensor) is not tensor._tensor_class or grad is not None or is_leaf:
            arguments = f"{bind(type(tensor))}, {data}, {self.source(grad)}, {is_leaf}"
            return f"{bind(_rebuild)}({arguments}, {bind(tensor.name)}, {bind(graph)})"
        source = f"{bind(wrap)}({data}, {bind(graph)}, {bind(type(tensor))})"
        return source if tensor.name is None else f"{bind(_named)}({source}, {bind(tensor.name)})"

    def _tie_to_family(self, tensor: Tensor) -> None:
        """Have updates reach its views and its base, if the caller can get at any of them."""
        root, is_read_only = tensor, False
        while self._is_new_view(root):
            links = contents_of(root).views
            is_read_only |= links.recipe[1] is None or self._is_cut(root)
            root = links.base
        family = self._families.setdefault(id(root), [])
        family.append(tensor)
        if id(root) in self._old or is_read_only or len(family) > 1:
            for each in family[0 if len(family) == 2 else -1 :]:
                self._tie(each)

    def _is_new_view(self, tensor: Tensor) -> bool:
        return id(tensor) not in self._old and base_of(tensor) is not None

    def _tie(self, view: Tensor) -> None:
        if self._is_new_view(view) and id(view) not in self._tied:
            self._tied.add(id(view))
            links = contents_of(view).views
            parts = (view, links.base, links.base_array, links.window)
            arguments = [*map(self.source, parts), self._nested(links.recipe)]
            self.lines.append(
                f"{self._bind(link if self._is_cut(view) else tie)}({', '.join(arguments)})"
            )

    def _is_cut(self, view: Tensor) -> bool:
        """Whether its base has been given new data since, and has let go of its views."""
        links = contents_of(contents_of(view).views.base).views
        return not any(ref() is view for ref in (links and links.views) or ())


def _stand_in_for_graph(node: Node) -> Node:
    """One node in place of a whole graph, so that `backward()` raises instead of giving zeros."""
    parents = [each for each in ancestry(node) if each.op is None]
    args = [Dropped(parent.shape, parent.dtype) for parent in parents]
    stand_in = Node(_COMPILED, Dropped(node.shape, node.dtype), args, parents, {})
    stand_in.released = node.released
    return stand_in
