"""Recording a call that is not in the table: what it writes to, and what its results share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ....ops.trees import leaves, maker, map_leaves
from ... import calls
from ...opaque import Opaque
from ..recorder import refusal, uncompilable
from .array import Traced, View, check_kind, example_of, record, recorder_of


def record_unknown(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """Record a call of which nothing is known, not even that the result's shape is fixed."""
    operands = leaves((args, kwargs))
    recorder = recorder_of([x for x in operands if type(x) is Traced])
    length, errors = len(recorder.statements), recorder.checked_errors
    try:
        result = record(calls.OPAQUE, *args, function=Opaque(function), kwargs=kwargs)
    except (ValueError, TypeError) as error:  # As NumPy raises on a write to a read-only array.
        written = _written(function, args, kwargs, str(error))
        if not written:
            raise
    else:
        return _Results(function, args, kwargs).unpack(result, ())

    del recorder.statements[length:]
    recorder.checked_errors = errors
    targets = [writable(operands[position]) for position in written]
    if len({id(x.root) for x in targets}) < len(targets):
        raise uncompilable(f"{function.__name__} writes to one array in two ways. Give it a copy")
    both = record(calls.OPAQUE, *args, function=Opaque(function, written), kwargs=kwargs)
    results = _Results(function, args, kwargs)
    for position, target in enumerate(targets, 1):
        results.copies.append((both.example[position], target))
    result = results.unpack(record(calls.UNPACK, both, 0), ())
    for position, target in enumerate(targets, 1):
        target.overwrite(record(calls.UNPACK, both, position))
    return result


def writable(target: Any) -> Traced:
    """`target`, which a traced value is about to be written into."""
    if type(target) is not Traced:
        raise refusal(
            "writing a traced value into a plain array",
            "Write `a = a + x` in place of `a += x`, or keep state in a Tensor.",
        )
    if target.kind is not np.ndarray:
        raise TypeError("return arrays must be of ArrayType")
    target.check_writable()
    return target


def _written(function: Any, args: Any, kwargs: Any, message: str) -> tuple[int, ...]:
    """The operands whose being read-only changes what the call does, which was to raise."""
    args, kwargs = map_leaves(example_of, (args, kwargs))
    arrays = [i for i, x in enumerate(leaves((args, kwargs))) if type(x) is np.ndarray]

    def outcome(written: list[int]) -> str | None:
        try:
            Opaque(function, tuple(written))(*args, **kwargs)
        except Exception as error:
            return str(error)
        return None

    if (free := outcome(arrays)) == message:
        return ()
    return tuple(i for i in arrays if outcome([j for j in arrays if j != i]) != free)


class _Results:
    """Takes apart what an opaque call gave, and ties each array to the memory that it shares."""

    def __init__(self, function: Any, args: Any, kwargs: Any) -> None:
        self.function, self.args, self.kwargs = function, tuple(args), kwargs
        self.name = getattr(function, "__name__", "a function")
        self.copies: list[tuple[Any, Traced]] = []  # Those that it wrote to, and their originals.
        self.earlier: list[Traced] = []

    def unpack(self, result: Traced, path: tuple[int, ...]) -> Any:
        example = result.example
        if isinstance(example, tuple | list):
            items = [record(calls.UNPACK, result, i) for i in range(len(example))]
            return maker(example)([self.unpack(x, (*path, i)) for i, x in enumerate(items)])
        if example is None and self.copies:
            return None
        if result.dtype is None and type(example) is not complex:  # As from np.save or printing.
            if not result.value.is_constant:
                remedy = "Return the value from the compiled function, and use it outside."
                result.recorder.refuse(f"a call that gives a {type(example).__name__}", remedy)
            return example
        check_kind(example)
        for copy, original in self.copies:
            if example is copy:
                return original
            if np.may_share_memory(example, copy):
                raise uncompilable(f"{self.name} gives a view of an array that it writes to")
        if type(example) is np.ndarray:
            self._tie(result, path)
        return result

    def _tie(self, result: Traced, path: tuple[int, ...]) -> None:
        example, operands = result.example, leaves((self.args, self.kwargs))
        shared: list[Any] = [
            x
            for x in operands
            if isinstance(x, np.ndarray) and np.may_share_memory(example, example_of(x))
        ]
        if len({id(x.root if type(x) is Traced else x) for x in shared}) > 1:
            raise uncompilable(f"{self.name} gives a view of operands that overlap. Pass copies")
        if shared and type(shared[0]) is Traced:
            # The other operands as they are now, since the view may be taken again after the call.
            args, kwargs = map_leaves(
                lambda x: x if any(x is y for y in shared) else _as_of_now(x),
                (self.args, self.kwargs),
            )
            result.become_view(View(shared[0], calls.OPAQUE, self.function, args, kwargs, path))
        elif shared:  # It is a view of a plain array, which has to stay as it is.
            result.recorder.viewed.append((shared[0], shared[0].tobytes(), self.name))
        twins = [x for x in self.earlier if np.shares_memory(x.example, example)]
        if shared or twins or not example.flags.writeable:
            for each in (result, *twins):
                each.shared_by = self.name
        self.earlier.append(result)


def _as_of_now(x: Any) -> Any:
    if type(x) is Traced:
        return Traced(x.recorder, *x.current())
    return x.copy() if isinstance(x, np.ndarray) else x
