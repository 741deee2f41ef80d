"""The stand-in for an array whose elements are formulas."""

import functools
from typing import Any

import numpy as np

from ...ops.stand_ins import BINARY, OTHERS, ArrayMethods
from ...ops.trees import leaves, map_leaves
from .terms import FUNCTIONS, as_term

# NumPy can move, add and multiply any objects.
_MOVES = frozenset(
    """broadcast_to concatenate copy diagonal empty_like expand_dims flip matrix_transpose moveaxis
    ones_like pad ravel repeat reshape roll squeeze stack swapaxes take tile transpose
    zeros_like""".split()  # noqa: SIM905
)
_SUMS = {"convolve", "cumprod", "cumsum", "dot", "einsum", "outer", "prod", "sum", "trace"}
_ON_BOOLEANS = {
    **dict.fromkeys(["add", "bitwise_or"], "logical_or"),
    **dict.fromkeys(["multiply", "bitwise_and"], "logical_and"),
    "invert": "logical_not",
    "bitwise_xor": "logical_xor",
}
_FLOAT, _BOOL = np.dtype(float), np.dtype(bool)


class Symbolic(ArrayMethods):
    """It claims to hold floats, or booleans. `terms` holds a `Term` or a number for each."""

    def __init__(self, terms: Any, dtype: np.dtype[Any] = _FLOAT) -> None:
        self.terms, self.dtype = np.asarray(terms, object), dtype
        self.shape, self.ndim, self.size = self.terms.shape, self.terms.ndim, self.terms.size

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray  # So that `isinstance` takes the same branch as for numbers.

    itemsize = property(lambda self: self.dtype.itemsize)
    real = property(lambda self: self)

    def __array_ufunc__(self, ufunc: Any, method: Any, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", [None])
        if ufunc is np.matmul:
            result = Symbolic(np.matmul(*map(_terms, inputs), **options))
        else:
            result = elementwise(ufunc.__name__, *inputs, method=method, **options)
        if out is None:
            return result
        out[...] = result
        return out

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function in _DEFINED:
            return _DEFINED[function](*args, **options)
        if (name := function.__name__) not in _MOVES | _SUMS:
            raise TypeError(f"{name} has no form in symbols")
        result = function(*map_leaves(_terms, args), **map_leaves(_terms, options))
        return Symbolic(result, _BOOL if name in _MOVES and _are_boolean(args[:1]) else _FLOAT)

    def __getitem__(self, index: Any) -> Any:
        return Symbolic(self.terms[index], self.dtype)

    def __setitem__(self, index: Any, values: Any) -> None:
        self.terms[index] = np.asarray(_terms(values), object)[()]

    def __len__(self) -> int:
        return len(self.terms)

    def __iter__(self) -> Any:
        return (self[row] for row in range(len(self)))

    def __getattr__(self, name: str) -> Any:
        if method := self._as_function(name):
            return method
        raise AttributeError(f"symbols have no .{name}")

    def astype(self, dtype: Any, order: Any = "K", *, copy: bool = True) -> Any:
        if np.dtype(dtype) == _BOOL:
            return self.copy() if self.dtype == _BOOL else elementwise("not_equal", self, 0)
        if np.dtype(dtype).kind != "f":
            raise TypeError(f"symbols are real numbers, not {np.dtype(dtype)}")
        return Symbolic(self.terms.copy())

    def copy(self, order: str = "C") -> Any:
        return Symbolic(self.terms.copy(), self.dtype)

    def _refuse(self, *args: Any, **options: Any) -> Any:
        raise TypeError("it needs the value of a symbol, for a branch or a plain array")

    __array__ = __bool__ = __float__ = _refuse


def _define_operator(name: str, ufunc: Any) -> None:
    def update(self: Symbolic, other: Any) -> Any:
        # A single number would be a NumPy scalar, which `+=` replaces and does not change.
        return ufunc(self, other, out=self) if self.shape else NotImplemented

    setattr(Symbolic, f"__{name}__", lambda *operands: ufunc(*operands))
    if name in BINARY:
        setattr(Symbolic, f"__r{name}__", lambda self, other: ufunc(other, self))
        setattr(Symbolic, f"__i{name}__", update)


for _name, _ufunc in (BINARY | OTHERS).items():
    _define_operator(_name, _ufunc)


def _are_boolean(operands: Any) -> bool:
    return all(getattr(x, "dtype", type(x)) == _BOOL for x in leaves(operands))


def _terms(x: Any) -> Any:
    return x.terms if isinstance(x, Symbolic) else x


def elementwise(name: str, *inputs: Any, method: str = "__call__", **options: Any) -> Any:
    """A method of the ufunc of this name."""
    is_boolean = _are_boolean(inputs[1:] if name == "where" else inputs)
    if is_boolean and method == "__call__":
        name = _ON_BOOLEANS.get(name, name)
    if name not in FUNCTIONS:
        raise TypeError(f"{name} has no form in symbols")
    function = np.frompyfunc(
        lambda *elements: FUNCTIONS[name](*map(as_term, elements)),
        len(inputs) if method == "__call__" else 2,
        1,
        identity={"add": 0, "multiply": 1}.get(name),  # Given one, it reduces several axes.
    )
    result = getattr(function, method)(*map(_terms, inputs), **options)
    is_condition = name.startswith(("less", "greater", "equal", "not_equal", "logical"))
    return Symbolic(result, _BOOL if is_condition or (name == "where" and is_boolean) else _FLOAT)


def _mean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = np.sum(a, axis, keepdims=keepdims)
    return total / (a.size // max(total.size, 1))


def _clip(a: Any, a_min: Any = None, a_max: Any = None) -> Any:
    a = a if a_min is None else np.maximum(a, a_min)
    return a if a_max is None else np.minimum(a, a_max)


_DEFINED: dict[Any, Any] = {
    np.where: functools.partial(elementwise, "where"),
    np.max: lambda a, axis=None, **options: np.maximum.reduce(a, axis, **options),
    np.min: lambda a, axis=None, **options: np.minimum.reduce(a, axis, **options),
    np.mean: _mean,
    np.clip: _clip,
    np.real: lambda val: val,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
}
