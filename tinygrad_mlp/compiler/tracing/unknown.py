"""Recording a call that is not in the table, and what memory its results share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...ops.stand_ins import Proxy, actual
from ...ops.trees import leaves, maker, map_leaves
from ...transforms.nesting import Template
from .. import calls
from ..opaque import Opaque, outline
from ..program import Uncompilable, Value
from .recorder import Recorder, at_line
from .track import Track, View, actuals, check_kind, tracks_in, values_of


def note_unknown(
    recorder: Recorder,
    result: Any,
    function: Callable[..., Any],
    args: Any,
    kwargs: Any,
    *,
    is_pure: bool = True,
) -> Any:
    """Add a call of which nothing is known, not even that the shape of its `result` is fixed.

    One that `is_pure` depends on its operands alone, and can be made again.
    """
    opaque, value = Opaque(function), None
    operands = values_of(recorder, (tuple(args), kwargs))
    if not is_pure:
        opaque.expected = outline(result)
    if not is_pure or not all(x.is_constant for x in tracks_in((args, kwargs))):
        if is_pure:
            _try_on_read_only(opaque, args, kwargs)
        value = recorder.add(calls.OPAQUE, operands[0], result, opaque, operands[1])
    return _Results(recorder, function, args, kwargs).unpack(result, value, ())


def _try_on_read_only(opaque: Opaque, args: Any, kwargs: Any) -> None:
    try:
        with np.errstate(all="ignore"):
            opaque(*actuals(args), **actuals(kwargs))
    except (ValueError, TypeError):
        what = f"has {opaque.__name__} write to an operand"
        raise Uncompilable(at_line(what, "Take its result, or assign by index")) from None


class _Results:
    """Takes apart what an opaque call gave, and ties each array to the memory that it shares."""

    def __init__(self, recorder: Recorder, function: Any, args: Any, kwargs: Any) -> None:
        self.recorder, self.function, self.args, self.kwargs = (
            recorder,
            function,
            tuple(args),
            kwargs,
        )
        self.name = getattr(function, "__name__", "a function")
        self.operands = [x for x in leaves((args, kwargs)) if isinstance(x, np.ndarray)]
        self.earlier: list[Track] = []

    def unpack(self, result: Any, value: Value | None, path: tuple[int, ...]) -> Any:
        if isinstance(result, tuple | list):
            values = [
                value and self.recorder.add(calls.UNPACK, (value, at), x)
                for at, x in enumerate(result)
            ]
            parts = enumerate(zip(result, values, strict=True))
            return maker(result)([self.unpack(*part, (*path, at)) for at, part in parts])
        if type(result) is Template or (value is None and type(result) is not np.ndarray):
            return result
        if isinstance(result, str):
            raise Uncompilable(at_line("prints a traced value", "Return it, and print it outside"))
        check_kind(result)
        for x in self.operands:
            if value is None and result is actual(x):
                return x
        track = Track(self.recorder, result, value)
        return self._tied(track, path) if type(result) is np.ndarray else track.proxy

    @property
    def _shares_memory(self) -> str:
        return f"it writes to memory that a result of {self.name} shares. Take a .copy() of that"

    def _tied(self, track: Track, path: tuple[int, ...]) -> Any:
        array = track.actual
        shared: list[Any] = [x for x in self.operands if np.may_share_memory(array, actual(x))]
        roots = {x._track.root if isinstance(x, Proxy) else None for x in shared}
        if len(roots) > 1 or None in roots:
            raise Uncompilable(f"{self.name} gives a view of a plain array, or of two. Pass copies")
        if shared:
            # The other operands as they are now, since the view may be taken again after the call.
            args, kwargs = map_leaves(
                lambda x: x if any(x is y for y in shared) else _as_of_now(x),
                (self.args, self.kwargs),
            )
            track.become_view(
                View(shared[0]._track, calls.OPAQUE, self.function, args, kwargs, path)
            )
        twins = [x for x in self.earlier if np.may_share_memory(x.actual, array)]
        if shared or twins:
            for each in (track, *twins):
                each.not_writable = self._shares_memory
        self.earlier.append(track)
        return track.proxy


def _as_of_now(x: Any) -> Any:
    if not isinstance(x, np.ndarray):
        return x
    return x._track.copy_until_written() if isinstance(x, Proxy) else x.copy()
