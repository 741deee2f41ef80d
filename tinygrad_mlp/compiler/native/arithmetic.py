"""NumPy's simple ufuncs on one element, as LLVM instructions.

Nothing here assumes that numbers are finite, so NaN and infinity behave as they do in NumPy.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir

DTYPES = frozenset(np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 f4 f8".split())  # noqa: SIM905
COMPARISONS = {
    np.less: "<",
    np.less_equal: "<=",
    np.greater: ">",
    np.greater_equal: ">=",
    np.equal: "==",
    np.not_equal: "!=",
}


def _extreme(dtype: np.dtype[Any], sign: int) -> Any:
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if sign > 0 else np.iinfo(dtype).min
    return sign * np.inf if dtype.kind == "f" else sign > 0


IDENTITIES: dict[np.ufunc, Callable[[np.dtype[Any]], Any]] = {
    np.add: lambda dtype: 0,
    np.multiply: lambda dtype: 1,
    np.logical_or: lambda dtype: False,
    np.logical_and: lambda dtype: True,
    np.maximum: lambda dtype: _extreme(dtype, -1),
    np.minimum: lambda dtype: _extreme(dtype, +1),
}
"""What each reduction starts from."""

_BOOL = np.dtype(bool)
# Given `llvm.maximum` or `llvm.minimum` on x86, an older LLVM aborts the process.
_HAS_FLOAT_EXTREMES = binding.llvm_version_info >= (17,)


def stored_type(dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "f":
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return ir.IntType(8 * dtype.itemsize)


def _register_type(dtype: np.dtype[Any]) -> Any:
    return ir.IntType(1) if dtype.kind == "b" else stored_type(dtype)


def number(value: Any, dtype: np.dtype[Any]) -> Any:
    with np.errstate(over="ignore"):
        plain = np.asarray(value).astype(dtype).item()
    return ir.Constant(_register_type(dtype), plain)


def load(builder: Any, pointer: Any, dtype: np.dtype[Any]) -> Any:
    value = builder.load(pointer)
    return builder.icmp_unsigned("!=", value, value.type(0)) if dtype.kind == "b" else value


def store(builder: Any, value: Any, pointer: Any, dtype: np.dtype[Any]) -> None:
    builder.store(builder.zext(value, ir.IntType(8)) if dtype.kind == "b" else value, pointer)


def cast(builder: Any, value: Any, source: np.dtype[Any], target: np.dtype[Any]) -> Any:
    kind, grows = _register_type(target), target.itemsize > source.itemsize
    if source == target:
        return value
    if target.kind == "b":
        return _compare(builder, "!=", source, value, value.type(0))
    if source.kind == "f":
        return (builder.fpext if grows else builder.fptrunc)(value, kind)
    if target.kind == "f":
        return (builder.sitofp if source.kind == "i" else builder.uitofp)(value, kind)
    if grows or source.kind == "b":
        return (builder.sext if source.kind == "i" else builder.zext)(value, kind)
    return builder.trunc(value, kind)


def _compare(builder: Any, sign: str, dtype: np.dtype[Any], a: Any, b: Any) -> Any:
    if dtype.kind == "f":  # NaN is unequal to everything, and otherwise compares false.
        return (builder.fcmp_unordered if sign == "!=" else builder.fcmp_ordered)(sign, a, b)
    return (builder.icmp_signed if dtype.kind == "i" else builder.icmp_unsigned)(sign, a, b)


def _intrinsic(name: str) -> Callable[..., Any]:
    def call(builder: Any, *args: Any) -> Any:
        kind = args[0].type
        signature = ir.FunctionType(kind, [kind] * len(args))
        return builder.call(
            builder.module.declare_intrinsic(f"llvm.{name}", [kind], signature), args
        )

    return call


def _instruction(name: str) -> Callable[..., Any]:
    return lambda builder, *args: getattr(builder, name)(*args)


def _max_or_min(sign: str) -> Callable[..., Any]:
    """np.maximum for ">" and np.minimum for "<". As in NumPy, a NaN in either gives NaN."""

    def pick(builder: Any, a: Any, b: Any) -> Any:
        takes_a = builder.or_(builder.fcmp_ordered(sign, a, b), builder.fcmp_unordered("!=", a, a))
        return builder.select(takes_a, a, b)

    return pick


def _sign(builder: Any, x: Any) -> Any:
    unit = _intrinsic("copysign")(builder, x.type(1), x)
    return builder.select(builder.fcmp_ordered("!=", x, x.type(0)), unit, _fabs(builder, x))


_fabs = _intrinsic("fabs")
_FLOATS: dict[Any, Callable[..., Any]] = {
    np.add: _instruction("fadd"),
    np.subtract: _instruction("fsub"),
    np.multiply: _instruction("fmul"),
    np.divide: _instruction("fdiv"),
    np.negative: _instruction("fneg"),
    np.positive: lambda builder, x: x,
    np.square: lambda builder, x: builder.fmul(x, x),
    np.reciprocal: lambda builder, x: builder.fdiv(x.type(1), x),
    np.maximum: _max_or_min(">"),
    np.minimum: _max_or_min("<"),
    np.sign: _sign,
    np.absolute: _fabs,
    np.isnan: lambda builder, x: builder.fcmp_unordered("!=", x, x),
    np.isinf: lambda builder, x: builder.fcmp_ordered("==", _fabs(builder, x), x.type(np.inf)),
    np.isfinite: lambda builder, x: builder.fcmp_ordered("<", _fabs(builder, x), x.type(np.inf)),
    **{
        ufunc: _intrinsic(ufunc.__name__)
        for ufunc in (np.sqrt, np.fabs, np.floor, np.ceil, np.trunc, np.rint, np.copysign)
    },
}
_BITS: dict[Any, Callable[..., Any]] = {
    np.bitwise_and: _instruction("and_"),
    np.bitwise_or: _instruction("or_"),
    np.bitwise_xor: _instruction("xor"),
    np.invert: _instruction("not_"),
}
_LOGIC: dict[Any, Callable[..., Any]] = {
    np.logical_and: _instruction("and_"),
    np.logical_or: _instruction("or_"),
    np.logical_xor: _instruction("xor"),
    np.logical_not: _instruction("not_"),
}
_INTEGERS: dict[Any, Callable[..., Any]] = {
    **_BITS,
    np.add: _instruction("add"),
    np.subtract: _instruction("sub"),
    np.multiply: _instruction("mul"),
    np.negative: _instruction("neg"),
    np.square: lambda builder, x: builder.mul(x, x),
}
_BY_KIND = {
    "f": _FLOATS,
    "i": {**_INTEGERS, np.maximum: _intrinsic("smax"), np.minimum: _intrinsic("smin")},
    "u": {**_INTEGERS, np.maximum: _intrinsic("umax"), np.minimum: _intrinsic("umin")},
    "b": {
        **_BITS,
        **dict.fromkeys((np.add, np.maximum), _instruction("or_")),
        **dict.fromkeys((np.multiply, np.minimum), _instruction("and_")),
    },
}


def is_inlined(ufunc: np.ufunc, dtype: np.dtype[Any]) -> bool:
    return ufunc in COMPARISONS or ufunc in _LOGIC or ufunc in _BY_KIND[dtype.kind]


def apply(
    builder: Any, function: Any, dtype: np.dtype[Any], operands: list[tuple[Any, np.dtype[Any]]]
) -> Any:
    """`function` of the operands, each a value and its dtype, once they are cast to `dtype`."""
    wanted = [_BOOL if function in _LOGIC else dtype] * len(operands)
    if function is np.where:
        wanted[0] = _BOOL
    args = [cast(builder, *operand, to) for operand, to in zip(operands, wanted, strict=True)]
    if function is None:
        return args[0]
    if function is np.where:
        return builder.select(*args)
    if function in COMPARISONS:
        return _compare(builder, COMPARISONS[function], dtype, *args)
    return (_LOGIC.get(function) or _BY_KIND[dtype.kind][function])(builder, *args)


def combine(builder: Any, ufunc: np.ufunc, value: Any, pointer: Any, dtype: np.dtype[Any]) -> None:
    """Reduce `value` into memory, in a form that LLVM may reorder, and so vectorise."""
    total = builder.load(pointer)
    if dtype.kind != "f":
        value = builder.zext(value, total.type)  # Booleans stay bytes, which are 0 or 1.
        total = (_LOGIC.get(ufunc) or _BY_KIND[dtype.kind][ufunc])(builder, total, value)
    elif ufunc in (np.maximum, np.minimum):
        pick = _intrinsic(ufunc.__name__) if _HAS_FLOAT_EXTREMES else _FLOATS[ufunc]
        total = pick(builder, total, value)
    else:
        total = (builder.fadd if ufunc is np.add else builder.fmul)(
            total, value, flags=("reassoc",)
        )
    builder.store(total, pointer)
