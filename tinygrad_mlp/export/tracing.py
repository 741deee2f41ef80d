"""Running a model on stand-ins for its inputs, which writes its graph."""

import inspect
import random
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from .. import nn
from ..core.conversion import as_numbers, value_of
from ..core.mode import Observer, Options, Run, use_mode
from ..core.primitive import Primitive
from ..core.tensor import Tensor, wrap
from ..nn.module import method_of
from ..nn.rehearsal import Rehearsal
from ..ops.arguments import unchecked_ranges
from ..ops.kinds import kind_of
from ..ops.modes import set_to
from ..ops.random import Stream, drawing_from
from ..ops.slots import node_of
from ..ops.trees import leaves, map_leaves
from ..transforms.loops.stepping import Leaves, Loop, LoopTracer, Steps
from . import arithmetic, indexing  # noqa: F401  They register their rules.
from .array import Symbolic, example_of, has_symbolic, is_symbolic, lift, node
from .graph import INT, ExportError, Graph, Node, Wire, current, graph, refusal
from .patches import accepting_sizes
from .sizes import Size, unknown


class Port(NamedTuple):
    """An input or output of the file. Each side is a number, a free size's name, or None."""

    name: str
    dtype: np.dtype[Any]
    shape: list[int | str | None]


class Trace(NamedTuple):
    graph: Graph
    inputs: list[Port]
    outputs: list[Port]


def trace(model: nn.Module, example_inputs: Sequence[Any]) -> Trace:
    """The graph of `model` in eval mode. The model is left as it was."""
    examples = _Examples(model, example_inputs)
    with (
        Rehearsal(model),
        use_mode(recording=False, observers=(_Lifting(), _Unrolling()), watchers=()),
        drawing_from(_NoDraws()),
        unchecked_ranges(),
        np.errstate(all="ignore"),
        accepting_sizes(),
    ):
        method_of(model, "eval")()
        if {x.dtype for x in examples.arrays if x.dtype.kind == "f"} == {np.dtype(np.float32)}:
            method_of(model, "astype")(np.float32)
        states = _random_states()
        while (first := examples.run()) is None:
            pass
        second = examples.run()
        if second is None or not _are_equal(first, second) or _random_states() != states:
            raise ExportError(
                "tg.export_onnx cannot export this model, because one call of it differs from the "
                "next: it keeps state, or draws from np.random or random. Pass what changes as an "
                "input."
            )
        return second


def _random_states() -> Any:
    _, key, *rest = np.random.get_state()  # noqa: NPY002
    return random.getstate(), bytes(key), rest  # type: ignore[arg-type]


def _are_equal(a: Trace, b: Trace) -> bool:
    ours, theirs = a.graph.constants, b.graph.constants
    return (a.graph.nodes, a.outputs) == (b.graph.nodes, b.outputs) and all(
        x is theirs[name] or np.array_equal(x, theirs[name], equal_nan=True)
        for name, x in ours.items()
    )


class _Examples:
    """The example inputs. `groups` has a number for each, which is equal where sizes are tied."""

    def __init__(self, model: nn.Module, inputs: Sequence[Any]) -> None:
        self.model, self.tree = model, tuple(map(_as_data, inputs))
        parameters = inspect.signature(model.forward).parameters.values()
        names = [
            p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        ]
        names += [f"input_{at}" for at in range(len(names), len(inputs))]
        pairs = [
            pair for name, x in zip(names, self.tree, strict=False) for pair in _named(name, x)
        ]
        self.names = [name for name, x in pairs if isinstance(x, np.ndarray)]
        arrays = [x for _, x in pairs if isinstance(x, np.ndarray)]
        lengths = list(dict.fromkeys(len(x) for x in arrays if x.ndim))
        if not lengths or 0 in lengths:
            raise ValueError(
                "export_onnx needs an example of each input, with a first axis of one row or more, "
                "as in export_onnx(path, model, x[:1])."
            )
        # A few rows will do. One would not, since NumPy broadcasts it against any length.
        rows = {length: np.arange(_ROWS + 2 * at) % length for at, length in enumerate(lengths)}
        self.arrays = [x[rows[len(x)]] if x.ndim else x for x in arrays]
        self.groups = list(range(len(arrays)))

    def run(self) -> Trace | None:
        """None if the run has tied some sizes, and so has to be made again."""
        tensors = [*self.model.named_buffers(), *self.model.named_parameters()]
        weights = {name: value_of(x) for name, x in tensors if not is_symbolic(value_of(x))}
        with set_to(current, Graph(weights)):
            wires = [
                Wire(graph().new_name(name), x.dtype)
                for name, x in zip(self.names, self.arrays, strict=True)
            ]
            sizes, inputs = self._inputs(wires)
            remaining = (wrap(x, None, kind_of([self.model])) for x in inputs)
            arguments = map_leaves(
                lambda x: next(remaining) if isinstance(x, np.ndarray) else x, self.tree
            )
            try:
                outputs = _outputs(self.model(*arguments))
            except Exception as error:
                if isinstance(error, ValueError | IndexError):
                    error.add_note(f"export_onnx ran the model on {_ROWS} rows: that axis is free.")
                graph().errors.append(error)
            for tied in graph().tied_sizes:
                groups = [group for group, size in sizes.items() if size.wire in tied]
                self.groups = [min(groups) if each in groups else each for each in self.groups]
            if graph().tied_sizes:
                return None
            if graph().errors:
                raise graph().errors[0]
            names = {x.wire: f"batch_{at}" for at, x in enumerate(sizes.values(), 1)}
            names[next(iter(names))] = "batch"

            def port(wire: Wire, x: Symbolic) -> Port:
                return Port(*wire, [s if type(s) is int else names.get(s.wire) for s in x.shape])

            ports = list(map(port, wires, inputs)), [port(*pair) for pair in outputs]
            graph().trim([wire.name for wire, _ in outputs])
            return Trace(graph(), *ports)

    def _inputs(self, wires: list[Wire]) -> tuple[dict[int, Size], list[Any]]:
        """The size of each group, and a stand-in for each input."""
        sizes, inputs = {}, []
        for wire, array, group in zip(wires, self.arrays, self.groups, strict=True):
            tied = [x for x, each in zip(wires, self.groups, strict=True) if each == group]
            if array.ndim and group not in sizes:
                sizes[group] = unknown(_length(tied), len(array), least=1, is_input=True)
            shape = [sizes[group], *array.shape[1:]] if array.ndim else []
            if len(tied) > 1:  # So that nothing is computed before the lengths are checked.
                wire = node("Reshape", Symbolic(wire, shape), shape, allowzero=1).wire
            inputs.append(Symbolic(wire, shape, array.copy()))
        return sizes, inputs


_ROWS = 5


def _length(inputs: list[Wire]) -> Wire:
    """Their one length. A runtime does not check that equal names stand for equal sizes."""
    op, zero = graph().op, graph().constant(0, INT)
    length, *others = [op("Gather", op("Shape", x, dtype=INT), zero) for x in inputs]
    for other in others:
        gap, only = op("Abs", op("Sub", length, other)), graph().integers([0])
        length = op("Gather", op("Unsqueeze", length, only), gap, name="inputs_differ_in_length")
    return length


def _outputs(result: Any) -> list[tuple[Wire, Symbolic]]:
    outputs = []
    for name, leaf in _named("output", result):
        if is_symbolic(x := value_of(leaf)) or isinstance(x, np.ndarray | np.generic):
            x = lift(x)
            outputs.append((Wire(graph().new_name(name), x.dtype), x))
            graph().nodes.append(Node("Identity", [x.wire.name], [outputs[-1][0].name], {}))
    if not outputs:
        raise ExportError("the model must return Tensors, alone or in tuples, lists or dicts.")
    return outputs


def _as_data(x: Any) -> Any:
    if isinstance(x, list) and x and all(isinstance(each, int | float) for each in leaves(x)):
        return np.array(x)
    return map_leaves(lambda y: as_numbers(value_of(y), complex) if hasattr(y, "shape") else y, x)


def _named(name: str, tree: Any) -> Iterator[tuple[str, Any]]:
    """The leaves, with names. A dict's or a named tuple's parts go by their keys."""
    if isinstance(tree, dict) or hasattr(tree, "_asdict"):
        for key, item in (tree if isinstance(tree, dict) else tree._asdict()).items():
            yield from _named(str(key), item)
    elif isinstance(tree, list | tuple):
        for at, item in enumerate(tree):
            yield from _named(f"{name}_{at}", item)
    else:
        yield name, tree


class _Lifting(Observer):
    """Gives an op stand-ins for its plain arrays, which it may index with computed values."""

    def forward(self, op: Primitive, run: Run, args: Sequence[Any], options: Options) -> Any:
        if has_symbolic([args, options]):
            args = [lift(x) if type(x) is np.ndarray else _with_axes(x) for x in args]
        return run(*args, **options)

    def computed(self, op: Primitive, inputs: Any, options: Options, result: Tensor) -> None:
        if (recorded := node_of(result)) is not None:  # The engine adds these up to save memory.
            recorded.size = example_of(recorded.size)


def _with_axes(x: Any) -> Any:
    """An op gets an array in place of one of NumPy's scalars."""
    is_scalar = is_symbolic(x) and isinstance(x.example, np.generic)
    return Symbolic(x.wire, (), np.array(x.example)) if is_scalar else x


class _Unrolling(LoopTracer):
    """A file has each step of a loop, so their number has to be known."""

    is_recording = True

    def run(self, loop: Loop, carry: Leaves, xs: Leaves) -> tuple[Leaves, Leaves]:
        if loop.is_open_ended:
            self.call_once(loop.name, None, None)
        return Steps(loop, carry, xs).finish()

    def call_once(self, name: str, code: Any, call: Any) -> NoReturn:
        remedy = 'Take a fixed number, with tg.scan or with method="rk4" of tg.odeint.'
        raise refusal(f"tg.{name}, whose number of steps depends on the input", remedy)


class _NoDraws(Stream):
    def generator(self) -> NoReturn:
        raise refusal("a random draw", "Draw only if self.training, or take the noise as an input.")
