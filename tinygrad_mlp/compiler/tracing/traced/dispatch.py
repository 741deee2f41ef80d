"""What happens when NumPy is called on a traced array."""

from typing import Any

import numpy as np

from ....core.conversion import StandIn
from ....core.tensor import Tensor
from ....ops.trees import leaves, map_leaves
from ... import calls
from ...opaque import Opaque
from ...program import Value
from ..recorder import uncompilable
from .array import Traced, as_index, as_operand, example_of, record
from .canonical import CANONICAL, DIRECT, on_examples, reduce
from .unknown import record_unknown, writable
from .unprofiled import unprofiled


def _defers(kind: type) -> bool:
    return kind is not Traced and issubclass(kind, Tensor | StandIn)


def array_function(self: Traced, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if any(map(_defers, types)):
        return NotImplemented
    if not any(type(x) is Traced for x in leaves((args, kwargs))):  # As with `like=`.
        return function(*args, **kwargs)
    result: Any = NotImplemented
    if function in DIRECT:
        result = DIRECT[function](*args, **kwargs)
    elif function in CANONICAL:
        rest = {key: x for key, x in kwargs.items() if key != "out"}
        result = unprofiled((*args, *rest.values()), lambda: _canonical(function, args, rest))
        if result is not NotImplemented and (out := kwargs.get("out")) is not None:
            result = _write(out, result) if _fits(result, out) else NotImplemented
    return record_unknown(function, args, kwargs) if result is NotImplemented else result


def _canonical(function: Any, args: Any, kwargs: Any) -> Any:
    """The call in terms of the table, if that gives what NumPy gives in all but its values."""
    if not any(type(x) is Traced for x in leaves((args, kwargs))):
        return NotImplemented
    example_args, example_kwargs = map_leaves(example_of, (args, kwargs))
    try:
        with np.errstate(all="ignore"):
            expected = Opaque(function)(*example_args, **example_kwargs)
    except Exception:
        return NotImplemented
    result = CANONICAL[function](*args, **kwargs)
    if result is NotImplemented:
        return result
    arrays = [x for x in leaves((example_args, example_kwargs)) if type(x) is np.ndarray]

    def outline(x: Any) -> Any:
        like = Value.like(x)
        is_view = type(x) is np.ndarray and any(np.may_share_memory(x, y) for y in arrays)
        return like.kind, like.shape, like.dtype, like.steps, is_view

    agrees = map_leaves(lambda x: outline(example_of(x)), result) == map_leaves(outline, expected)
    return result if agrees else NotImplemented


def array_ufunc(self: Traced, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    def work() -> Any:
        return _ufunc_method(ufunc, method, inputs, kwargs)

    is_numpys = vars(np).get(ufunc.__name__) is ufunc  # Another may call a Python function.
    return unprofiled((*inputs, *kwargs.values()), work) if is_numpys else work()


def _ufunc_method(ufunc: np.ufunc, method: str, inputs: Any, kwargs: dict[str, Any]) -> Any:
    outs = kwargs.get("out", ())
    if any(map(_defers, {*map(type, (*inputs, *outs))})):
        return NotImplemented
    if method == "at":
        if type(inputs[0]) is Traced and not np.asarray(inputs[0].example).flags.writeable:
            # Some versions of NumPy write to it all the same.
            raise uncompilable(f"it gives np.{ufunc.__name__}.at a read-only array. Pass a copy")
        target, operands = writable(inputs[0]), map(as_operand, inputs[2:])
        target.overwrite(record(calls.ACCUMULATE, target, as_index(inputs[1]), ufunc, *operands))
        return None
    options = {key: x for key, x in kwargs.items() if key != "out"}
    result: Any = NotImplemented
    if method == "__call__" and ufunc.nout == 1:
        result = _call(ufunc, list(map(as_operand, inputs)), outs[0] if outs else None, options)
    elif method == "reduce" and not outs:
        result = reduce(ufunc, *inputs, **options)
    if result is NotImplemented:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        return record_unknown(function, inputs, kwargs)
    return result


def _call(ufunc: np.ufunc, operands: list[Any], out: Any, options: dict[str, Any]) -> Any:
    call = calls.MATMUL if ufunc is np.matmul else None if ufunc.signature else calls.ELEMENTWISE
    # Where the mask is False, nothing may be raised, as it is for a negative power of an integer.
    is_masked = out is not None and options.keys() == {"where"} and ufunc is not np.power
    is_numeric = {np.asarray(example_of(x)).dtype.kind for x in operands} <= {*"biufc"}
    if call is None or (options and not is_masked) or not is_numeric:
        return NotImplemented
    if out is not None:
        writable(out)
    if Traced not in map(type, operands):
        return NotImplemented
    try:
        result = record(call, *operands, function=ufunc)
    except ValueError:
        if out is not None:  # NumPy finds fault with a cast before it does with the shapes.
            on_examples(ufunc, *operands, out=out.example.copy(), **options)
        raise
    if out is None:
        return result
    if is_masked or not _fits(result, out):  # For NumPy's own errors of casting and broadcasting.
        with np.errstate(all="ignore"):
            on_examples(ufunc, *operands, out=out.example.copy(), **options)
        result = result.astype(out.dtype, copy=False)
    return _write(out, np.where(options["where"], result, out) if is_masked else result)


def _fits(result: Any, out: Any) -> bool:
    return isinstance(out, np.ndarray) and (result.shape, result.dtype) == (out.shape, out.dtype)


def _write(out: Any, result: Any) -> Traced:
    target = writable(out)
    if _fits(result, target) and result.origin is None:
        target.overwrite(result)
    else:
        target[...] = result
    return target
