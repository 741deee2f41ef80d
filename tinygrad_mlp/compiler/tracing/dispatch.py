"""What happens when NumPy is called on a stand-in: the real call, and then its recording.

So a call's result, effects and errors are always NumPy's own. If it cannot be recorded, the
recording stops, and the function goes on with the real result.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ...core.conversion import Mapped, StandIn, TensorBase, value_of
from ...ops.decompositions import DECOMPOSITIONS, apply_if_covered
from ...ops.stand_ins import Proxy, actual
from ...ops.trees import leaves, map_leaves
from .. import calls, float_errors
from ..opaque import OnCopies, Opaque
from ..program import Uncompilable, Value
from .canonical import CANONICAL, QUESTIONS, as_index, as_operand, reduce
from .recorder import Recorder
from .track import PLAIN_WRITE, Track, actuals, note, record, tracks_in, values_of
from .unknown import note_unknown

STRICT_ERRORS = (
    "np.errstate or np.seterr makes floating-point errors count, and compiled code ignores them. "
    "Check the results with np.isfinite"
)
_WRITE_TO_THE_FIRST = (np.copyto, np.put, np.putmask, np.place, np.fill_diagonal, np.put_along_axis)


def _recorder_of(tracks: list[Track]) -> Recorder | None:
    """The one that is to hear of a call on these."""
    recording = [track.recorder for track in tracks if track.recorder.is_recording]
    if recording and not float_errors.are_lenient():
        recording[0].stop(STRICT_ERRORS)
        return None
    return recording[0] if recording else None


def _expect_error(
    recorder: Recorder, error: Exception, function: Any, args: Any, kwargs: Any
) -> None:
    """The function may catch it, so the program checks that the call raises it again."""
    is_vmaps = any(isinstance(x, Mapped) for x in leaves((args, kwargs)))  # Values play no part.
    if not is_vmaps and not all(x.is_constant for x in tracks_in((args, kwargs))):
        operands, options = values_of(recorder, (tuple(args), kwargs))
        given = (type(error), str(error), function, *operands)
        recorder.add(calls.EXPECT_ERROR, given, None, None, options)


def attempt(recorder: Recorder, recording: Callable[..., Any], *args: Any) -> Any:
    """`recording(*args)`, which stops the recorder if it fails."""
    try:
        return recording(*args)
    except Uncompilable as error:
        recorder.stop(str(error))
    except Exception as error:
        recorder.stop(f"it makes a call that cannot be recorded ({error!r})")


def _or_operand(result: Any, tracks: list[Track]) -> Any:
    """A result that is one of the operands stays its stand-in, as after `x += 1`."""
    if type(result) is np.ndarray:
        return next((track.proxy for track in tracks if track.actual is result), result)
    return result


def compute(function: Any, args: Any, kwargs: Any, recording: Callable[[Any], Any]) -> Any:
    """A call that changes nothing. `recording` is given its result, and returns the stand-in."""
    tracks = tracks_in((args, kwargs) if kwargs else args)
    recorder = _recorder_of(tracks)
    try:
        result = function(*actuals(args), **(kwargs and actuals(kwargs)))
    except Exception as error:
        if recorder:
            attempt(recorder, _expect_error, recorder, error, function, args, kwargs)
        raise
    traced = recorder and attempt(recorder, recording, result)
    return traced if recorder and recorder.reason is None else _or_operand(result, tracks)


def write(function: Any, args: Any, kwargs: Any, target: Any, contents: Callable[[], Any]) -> Any:
    """A call that writes into `target`. `contents` gives a stand-in for what that will hold."""
    tracks = tracks_in((args, kwargs))
    if (recorder := _recorder_of(tracks)) is None:
        return _or_operand(function(*actuals(args), **actuals(kwargs)), tracks)
    length, value = len(recorder.statements), None
    track = (
        target._track if isinstance(target, Proxy) and target._track.recorder is recorder else None
    )
    is_constant = all(x.is_constant for x in tracks)
    source = track and track.root.source
    first = (
        track.root.actual.copy("K")
        if track and source and source not in recorder.first_contents
        else None
    )
    if not is_constant:  # Before the write, which changes the real operands.
        with np.errstate(all="ignore"):
            value = attempt(recorder, _root_after, track, contents)
    try:
        result = function(*actuals(args), **actuals(kwargs))
    except Exception as error:
        recorder.reason = None  # It has written nothing, so that need not be recorded.
        recorder.truncate(length)
        attempt(recorder, _expect_error, recorder, error, OnCopies(function), args, kwargs)
        raise
    if track:
        track.was_written(value)
    if source and first is not None:
        recorder.first_contents[source] = first
    return _or_operand(result, tracks)


def _root_after(track: Track | None, contents: Callable[[], Any]) -> Value:
    if track is None:
        raise Uncompilable(PLAIN_WRITE)
    return track.root_after(contents())


def _defers(kind: type) -> bool:
    return issubclass(kind, TensorBase | StandIn) and not issubclass(kind, Proxy)


# Functions.


def array_function(self: Proxy, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if any(map(_defers, types)):
        return NotImplemented
    if not tracks_in((args, kwargs)):  # It is in a deque, say, or was given as `like=`.
        return getattr(function, "__wrapped__", function)(*args, **kwargs)
    if function in QUESTIONS:
        return QUESTIONS[function](*args, **kwargs)
    if function in _WRITE_TO_THE_FIRST and args:
        return write_to_first(function, args, kwargs)
    if (out := kwargs.get("out")) is not None:
        rest = {key: x for key, x in kwargs.items() if key != "out"}
        return write(function, args, kwargs, out, lambda: _if_it_fits(function(*args, **rest), out))
    return compute(function, args, kwargs, lambda result: _function(result, function, args, kwargs))


def write_to_first(function: Any, args: Any, kwargs: Any) -> Any:
    def contents() -> Any:
        target, recorder = args[0], args[0]._track.recorder
        if function is np.copyto and len(args) < 4 and "where" not in kwargs:
            source = as_operand(args[1])
            if isinstance(source, np.ndarray | np.generic) or target.dtype.kind == "f":
                return (
                    source.astype(target.dtype, copy=False) if hasattr(source, "astype") else source
                )
        dummy = np.empty_like(actual(target))
        operands, options = values_of(recorder, (tuple(args), kwargs))
        value = recorder.add(calls.OPAQUE, operands, dummy, Opaque(OnCopies(function)), options)
        return Track(recorder, dummy, value).proxy

    return write(function, args, kwargs, args[0], contents)


def _if_it_fits(result: Any, out: Any) -> Any:
    if (result.shape, result.dtype) != (out.shape, out.dtype):
        raise Uncompilable("it gives NumPy an out= of another dtype. Assign the result by index")
    return result


def _function(result: Any, function: Any, args: Any, kwargs: Any) -> Any:
    """The call in terms of the table, if that gives what NumPy gave in all but its values."""
    recorder = next(x.recorder for x in tracks_in((args, kwargs)) if x.recorder.is_open)
    if rewrite := CANONICAL.get(function) or DECOMPOSITIONS.get(function):
        length = len(recorder.statements)
        options = {key: x for key, x in kwargs.items() if key != "out"}
        with np.errstate(all="ignore"):
            traced = apply_if_covered(rewrite, args, options)
        first = next((actual(x) for x in leaves(args) if isinstance(x, np.ndarray)), None)

        def outline(x: Any) -> Any:
            like = Value.like(x := actual(x))
            is_view = type(x) is np.ndarray and (x is first, np.may_share_memory(x, first))
            return like.kind, like.shape, like.dtype, like.steps, is_view

        if traced is not NotImplemented and map_leaves(outline, traced) == map_leaves(
            outline, result
        ):
            return traced
        recorder.truncate(length)
    return note_unknown(recorder, result, function, args, kwargs)


# Ufuncs.


def array_ufunc(self: Proxy, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    outs = kwargs.get("out", ())
    if any(map(_defers, map(type, (*inputs, *outs)))):
        return NotImplemented
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    if isinstance(kwargs.get("where"), Proxy) and not tracks_in((inputs, outs)):
        kwargs["where"] = np.asarray(kwargs["where"])
        return function(*inputs, **kwargs)
    if method == "at":

        def accumulated() -> Any:
            operands = map(as_operand, inputs[2:])
            return inputs[0]._track.assigned(
                as_index(inputs[1]), ufunc, calls.ACCUMULATE, *operands
            )

        return write(function, inputs, kwargs, inputs[0], accumulated)
    if outs:
        return write(function, inputs, kwargs, outs[0], lambda: _into(function, inputs, kwargs))
    return compute(function, inputs, kwargs, lambda x: _ufunc(x, ufunc, method, inputs, kwargs))


def _ufunc(result: Any, ufunc: np.ufunc, method: str, inputs: Any, kwargs: Any) -> Any:
    call = calls.MATMUL if ufunc is np.matmul else None if ufunc.signature else calls.ELEMENTWISE
    if method == "__call__" and call and ufunc.nout == 1 and not kwargs:
        return note(result, call, tuple(map(as_operand, inputs)), ufunc)
    if method == "reduce" and (traced := reduce(ufunc, *inputs, **kwargs)) is not NotImplemented:
        return traced
    recorder = next(x.recorder for x in tracks_in((inputs, kwargs)) if x.recorder.is_open)
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    return note_unknown(recorder, result, function, inputs, kwargs)


def _into(function: Any, inputs: Any, kwargs: dict[str, Any]) -> Any:
    """What a ufunc is about to leave in its `out`."""
    options = {key: x for key, x in kwargs.items() if key not in ("out", "where")}
    (out, *others), where = kwargs["out"], kwargs.get("where", True)
    if others or (where is not True and (function is np.power or type(function) is not np.ufunc)):
        raise Uncompilable(
            f"it gives np.{function.__name__} an out= in a rare way. Take its result"
        )
    result = function(*inputs, **options)
    if type(function) is not np.ufunc:
        return _if_it_fits(result, out)
    result = result.astype(out.dtype, copy=False)
    return result if where is True else np.where(where, result, out)


# Indexing.


def getitem(self: Any, index: Any) -> Any:
    index = _without_tensors(index)
    if calls.is_basic(index if isinstance(index, tuple) else (index,)):
        actual(self)[index]  # Only shapes can make it raise, so the program needs no check.
    return compute(
        operator.getitem, (self, index), {}, lambda x: _indexed(x, self, as_index(index))
    )


def _without_tensors(index: Any) -> Any:
    """With the bounds of slices as plain integers, too. The program checks those."""

    def entry(x: Any) -> Any:
        if type(x) is slice:
            return slice(
                *[b if b is None else operator.index(b) for b in (x.start, x.stop, x.step)]
            )
        return value_of(x)

    return tuple(map(entry, index)) if isinstance(index, tuple) else entry(index)


def _indexed(result: Any, array: Any, index: tuple[Any, ...]) -> Any:
    if calls.is_basic(index):
        return note(result, calls.SLICE, (array, index))
    arrays = [x for x in index if not calls.is_basic((x,))]
    if all(isinstance(x, int | np.integer) and not isinstance(x, bool) for x in arrays):
        return note(result, calls.PICK, (array, index))
    # The back ends may hold a scalar for a 0-d array, and would then get a view.
    if not any(np.ndim(x) or np.result_type(x) == np.bool_ for x in arrays):
        picked = array[tuple(x[()] if isinstance(x, np.ndarray) else x for x in index)]
        return picked.copy("K")
    traced = note(result, calls.GATHER, (array, index))
    if any(isinstance(x, Proxy) and np.result_type(x) == np.bool_ for x in arrays):
        record(calls.EXPECT_SHAPE, traced, traced.shape)
    return traced


def setitem(self: Any, index: Any, values: Any) -> None:
    index, values = _without_tensors(index), value_of(values)
    origin = values._track.origin if isinstance(values, Proxy) else None
    if origin and origin.base is self._track and origin.call in (calls.SLICE, calls.PICK):
        entries = index if isinstance(index, tuple) else (index,)
        if _identity(origin.args[1]) == _identity(entries) and actual(self).flags.writeable:
            return  # The second half of `a[i] += x`.

    def contents() -> Any:
        is_plain_list = type(values) in (list, tuple) and not tracks_in(values)
        new = np.array(values, self.dtype) if is_plain_list else as_operand(values)
        return self._track.assigned(as_index(index), new)

    write(operator.setitem, (self, index, values), {}, self, contents)


def _identity(index: tuple[Any, ...]) -> list[Any]:
    return [x if calls.is_basic((x,)) else [id(x)] for x in index]
