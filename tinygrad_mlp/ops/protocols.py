"""What happens when NumPy is called on a Tensor."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.conversion import as_array, value_of
from ..core.tensor import Tensor, wrap
from .common import REGISTERED, TABLE, is_python_number, operand, promoted
from .errors import NotDifferentiableError
from .kinds import kind_of, made_from
from .precision import wide_dtype
from .reducing.softmax import logsumexp
from .structure.assignment import as_index, deliver
from .structure.indexing import read, scatter
from .trees import leaves, maker
from .updates import can_overwrite, update

WITHOUT_DERIVATIVE = frozenset(
    getattr(np, name)
    for name in """
        equal not_equal less less_equal greater greater_equal isclose allclose array_equal
        array_equiv isnan isinf isfinite isposinf isneginf signbit isreal iscomplex isrealobj
        iscomplexobj isin logical_and logical_or logical_xor logical_not bitwise_and bitwise_or
        bitwise_xor invert all any argmax argmin nanargmax nanargmin argsort argpartition argwhere
        nonzero flatnonzero count_nonzero searchsorted digitize shape ndim size result_type can_cast
        zeros_like ones_like empty_like array2string array_repr array_str may_share_memory
        shares_memory tril_indices_from triu_indices_from diag_indices_from min_scalar_type
        left_shift right_shift
    """.split()  # noqa: SIM905
) | {np.linalg.matrix_rank}
"""Functions whose result does not vary smoothly with the input's values, so nothing is lost."""

_REDUCTIONS: dict[tuple[np.ufunc, str], Callable[..., Any]] = {
    (np.add, "reduce"): np.sum,
    (np.multiply, "reduce"): np.prod,
    (np.maximum, "reduce"): np.max,
    (np.minimum, "reduce"): np.min,
    (np.logaddexp, "reduce"): lambda x, axis, keepdims=False: logsumexp(
        x, axis=axis, keepdims=keepdims
    ),
    (np.add, "accumulate"): np.cumsum,
    (np.multiply, "accumulate"): np.cumprod,
}


def array_function(function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if "out" in kwargs:
        kwargs = dict(kwargs)
        out = kwargs.pop("out")
        return deliver(function(*args, **kwargs), out)
    implementation = TABLE.get(function)
    if implementation is None:
        return _on_values(function, args, kwargs, function in WITHOUT_DERIVATIVE)
    try:
        return implementation(*args, **kwargs)
    except TypeError as error:
        if error.__traceback__ is None or error.__traceback__.tb_next is not None:
            raise  # It came from inside, so the arguments themselves were accepted.
        supported = inspect.signature(implementation).parameters
        extra = " or ".join(f"{key}=" for key in kwargs if key not in supported)
        raise TypeError(
            f"{function.__name__} does not support {extra or 'that many positional arguments'} for "
            f"Tensors. It takes {', '.join(supported)}; pass options by keyword."
        ) from None


def array_ufunc(ufunc: np.ufunc, method: str, inputs: Any, kwargs: dict[str, Any]) -> Any:
    if method == "__call__" and not kwargs and ufunc in TABLE:
        return TABLE[ufunc](*inputs)
    if "out" in kwargs and ufunc.nout == 1 and "where" not in kwargs:
        (out,) = kwargs.pop("out")
        return deliver(getattr(ufunc, method)(*inputs, **kwargs), out)
    if any(isinstance(out, Tensor) for out in kwargs.get("out", ())):
        raise TypeError(
            f"{ufunc.__name__} cannot write to a Tensor with where=, or with several results. "
            "Assign the result instead: t[...] = np.where(mask, result, t)."
        )
    if method == "__call__" and kwargs.keys() == {"dtype"} and ufunc not in WITHOUT_DERIVATIVE:
        dtype = kwargs["dtype"]
        return ufunc(*[x if dtype is None else operand(x).astype(dtype) for x in inputs])
    if ufunc is np.vecdot and kwargs.keys() == {"axis"}:
        return TABLE[ufunc](*inputs, **kwargs)
    if (ufunc, method) in _REDUCTIONS:
        return _REDUCTIONS[ufunc, method](*inputs, **{"axis": 0, **kwargs})
    if method == "outer" and not kwargs:
        a, b = map(operand, inputs)
        return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)
    if (ufunc, method) == (np.add, "at") and isinstance(inputs[0], Tensor):
        return _add_at(*inputs)
    if method == "at" and isinstance(inputs[0], Tensor):
        raise NotDifferentiableError(f"{ufunc.__name__}.at cannot write to a Tensor. Use t[i] = v.")
    is_recorded = any(isinstance(x, Tensor) and x.is_recorded for x in inputs)
    if method == "__call__" and not kwargs and is_recorded and (op := _added_op(ufunc)):
        return op(*inputs)
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    return _on_values(function, inputs, kwargs, ufunc in WITHOUT_DERIVATIVE)


def _added_op(ufunc: np.ufunc) -> Callable[..., Any] | None:
    """The op for a ufunc of SciPy's, or for one that the user has registered."""
    from .special.table import op_for  # On first use, which keeps our own import quick.

    return REGISTERED.get(ufunc) or op_for(ufunc)


def _add_at(target: Tensor, index: Any, values: Any) -> None:
    index = as_index(index)
    values = promoted(target, operand(values))[1]  # They are added to each other first.
    values = np.broadcast_to(values, read(target._data, index=index).shape)
    is_constant = not (isinstance(values, Tensor) and values.is_recorded)
    is_wide = values.dtype == target.dtype == wide_dtype(target.dtype)
    if is_constant and is_wide and can_overwrite(target):  # It costs only the elements named.
        np.add.at(target._data, index, value_of(values))
    else:
        update(target, target + scatter(values, indices=(index,), shape=target.shape))


def _on_values(function: Any, args: Any, kwargs: dict[str, Any], loses_nothing: bool) -> Any:
    """Run a function that has no rule on the bare arrays, unless that would lose a gradient."""

    def unwrap(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(unwrap, value))
        if not isinstance(value, Tensor):
            return value
        if loses_nothing:
            return value._data
        if value.is_recorded:
            raise _no_rule(function, kwargs)
        return np.broadcast_to(value._data, value.shape)  # Read-only: graphs may have saved it.

    result = function(*map(unwrap, args), **{key: unwrap(v) for key, v in kwargs.items()})
    given = leaves([list(args), kwargs])
    result = _as_tensors(result, not loses_nothing, kind_of(given))
    is_fresh = function in (np.zeros_like, np.ones_like, np.empty_like)
    return made_from(given, result) if isinstance(result, Tensor) and not is_fresh else result


def _no_rule(function: Any, kwargs: dict[str, Any]) -> NotDifferentiableError:
    is_ufunc = isinstance(function, np.ufunc) and function.nout == 1
    has_rule = function in TABLE or (is_ufunc and _added_op(function))
    given = f" with {', '.join(kwargs)}=" if has_rule else ""
    means = "tg.primitive"
    if is_ufunc and not has_rule:
        means = "tg.register_ufunc(ufunc, lambda grad, out, *inputs: ...) or tg.primitive"
    if function in vars(np.emath).values():
        return NotDifferentiableError("np.emath is not supported. Write, say, np.sqrt(x + 0j).")
    return NotDifferentiableError(
        f"{function.__name__}{given} has no derivative rule. Build it from supported functions, "
        f"give it a rule with {means}, or pass tensor.detach() if no gradient should flow "
        "through it."
    )


def _as_tensors(result: Any, copy: bool, kind: type[Tensor]) -> Any:
    if isinstance(result, np.ndarray | np.generic) and result.dtype.kind in "biufc":
        return wrap(as_array(result).copy() if copy else as_array(result), None, kind)
    if isinstance(result, tuple | list):
        return maker(result)([_as_tensors(item, copy, kind) for item in result])
    return result


def logical(ufunc: np.ufunc, *inputs: Any) -> Tensor:
    """A comparison, or another ufunc whose result has no gradient."""
    arrays = [x if is_python_number(x) else value_of(operand(x)) for x in inputs]
    return made_from(inputs, wrap(as_array(ufunc(*arrays)), None, kind_of(inputs)))


TABLE.update(
    {
        each: functools.partial(logical, each)
        for each in WITHOUT_DERIVATIVE
        if type(each) is np.ufunc
    }
)
