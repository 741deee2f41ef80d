"""Watching the ops of a mapped call.

One that cannot take a batch is run on each example, and writes into outside Tensors are undone.
"""

import gc
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...core.conversion import value_of
from ...core.mode import Observer, Options, Run, current_mode, observed, use_mode
from ...core.node import Node, clock
from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ...ops import random
from ...ops.common import rule_for
from ...ops.custom import OpaqueOps
from ...ops.modes import listening
from ...ops.slots import DATA, GRAD, NODE, node_of, owner_of
from ...ops.trees import map_leaves
from ..joint import JointOp
from ..subgraph import Composite
from .array import Batched, Level, batch_of, for_each_example, innermost, is_at


class Outside:
    """What Tensors held before a mapped value could get into them. It keeps none of them alive."""

    def __init__(self, level: Level) -> None:
        self._level = level
        self._before: dict[tuple[int, str], tuple[weakref.ref[Tensor], dict[str, Any]]] = {}

    def note_value(self, tensor: Tensor) -> None:
        self._note(tensor, DATA, NODE)

    def note_grad(self, tensor: Tensor) -> None:
        self._note(tensor, GRAD)

    def _note(self, tensor: Tensor, *slots: str) -> None:
        noted = self._before.get(key := (id(tensor), slots[0]))
        if noted is None or noted[0]() is not tensor:
            self._before[key] = weakref.ref(tensor), {x: getattr(tensor, x) for x in slots}

    def _changed(self) -> list[tuple[Tensor, dict[str, Any]]]:
        alive = [(ref(), slot, before) for (_, slot), (ref, before) in self._before.items()]
        return [
            (tensor, before)
            for tensor, slot, before in alive
            if tensor is not None and is_at(self._level, getattr(tensor, slot))
        ]

    def restore(self) -> bool:
        """Undo such changes, and say whether there were any."""
        if self._changed():
            gc.collect()  # Only a reference cycle may be keeping the function's own Tensors alive.
        changed = self._changed()
        self._before.clear()
        for tensor, before in changed:
            for slot, value in before.items():
                setattr(tensor, slot, value)
        return bool(changed)


class Batcher(Observer):
    """Runs each op and rule on the batch if it can, and notes which nodes are not mapped."""

    def __init__(self, level: Level, outside: Outside) -> None:
        self.level, self.outside = level, outside
        self.unmapped: weakref.WeakSet[Node] = weakref.WeakSet()
        """New nodes that depend on nothing mapped."""
        self.first_order = next(clock)
        self.around, self.stream = current_mode().observers, random.stream.get()

    def forward(self, op: Primitive, run: Run, args: Sequence[Any], options: Options) -> Any:
        if not self._is_batched(op, args, options):
            return run(*args, **options)

        on_one = observed(self.around, "forward", op, op.forward)
        return self._attempt(op, run, on_one, args, options)

    def rule(self, node: Node, run: Run, args: Sequence[Any], options: Options, at: int) -> Any:
        op = node.op
        assert op is not None
        if not self._is_batched(op, args, options):
            return run(*args, **options)

        on_one = observed(self.around, "rule", node, rule_for(node, at), at)
        return self._attempt(op, run, on_one, args, options)

    def _is_batched(self, op: Primitive, args: Sequence[Any], options: Options) -> bool:
        if innermost((args, options)) is not self.level or isinstance(op, Composite | JointOp):
            return False
        # A function on Tensors is made of ops, which each come here.
        return not any(issubclass(type(x), Tensor) for x in args)

    def _attempt(
        self, op: Primitive, run: Run, on_one: Callable[..., Any], args: Any, options: Options
    ) -> Any:
        level, failures = self.level, self.level.failures

        def as_mapped(x: Any) -> Any:
            return Batched(batch_of(level, x), level) if isinstance(x, np.ndarray) else x

        # The op may write into an array that it has made like an operand which is not mapped.
        is_opaque = any(op in each.opaque for each in listening(OpaqueOps))
        for prepare in () if is_opaque else (None, as_mapped):
            known = len(failures)
            try:
                result = run(*(map_leaves(prepare, args) if prepare else args), **options)
                if len(failures) == known:
                    return result
            except Exception:  # If the op itself is at fault, the loop raises that again.
                pass
            del failures[known:]
        with use_mode(observers=self.around), random.drawing_from(self.stream):
            return for_each_example(level, op.name, on_one, args, options)

    def is_unmapped(self, node: Node) -> bool:
        if node.order < self.first_order or node in self.unmapped:
            return True
        owner = owner_of(node) if node.op is None else None
        return owner is not None and not isinstance(value_of(owner), Batched)

    def computed(
        self, op: Primitive, inputs: Sequence[Any], options: Options, result: Tensor
    ) -> None:
        if isinstance(value_of(result), Batched):
            for x in inputs:
                if isinstance(x, Tensor) and not is_at(self.level, value_of(x)):
                    self.outside.note_value(x)
        node, level = node_of(result), innermost([*map(value_of, (result, *inputs)), options])
        is_plain = node is not None and (level is None or level.depth < self.level.depth)
        if node and is_plain and all(x is None or self.is_unmapped(x) for x in node.parents):
            self.unmapped.add(node)

    def propagated(
        self, root: Node, seed: Any, grads: dict[Node, Any], targets: Sequence[Node], met_nan: bool
    ) -> None:
        for owner in map(owner_of, targets):
            if owner is not None:
                self.outside.note_grad(owner)
