"""NumPy's simple ufuncs on a number or a vector, as LLVM instructions.

Nothing here assumes that numbers are finite, so NaN and infinity behave as they do in NumPy.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..loops import ELEMENTARY
from .elementary import Elementary
from .llvm import TRUE, Function, Register, float_constant, type_of, zeros
from .machine import HAS_FMA, IS_X86

DTYPES = frozenset(np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 f4 f8".split())  # noqa: SIM905
COMPARISONS = {
    np.less: "lt",
    np.less_equal: "le",
    np.greater: "gt",
    np.greater_equal: "ge",
    np.equal: "eq",
    np.not_equal: "ne",
}
DType = np.dtype[Any]
_BOOL = np.dtype(bool)


def _extreme(dtype: DType, sign: int) -> Any:
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if sign > 0 else np.iinfo(dtype).min
    return sign * np.inf if dtype.kind == "f" else sign > 0


IDENTITIES: dict[np.ufunc, Callable[[DType], Any]] = {
    np.add: lambda dtype: 0,
    np.multiply: lambda dtype: 1,
    np.logical_or: lambda dtype: False,
    np.logical_and: lambda dtype: True,
    np.maximum: lambda dtype: _extreme(dtype, -1),
    np.minimum: lambda dtype: _extreme(dtype, +1),
}
"""What each reduction starts from."""


def stored_type(dtype: DType) -> str:
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return f"i{8 * dtype.itemsize}"


def register_type(dtype: DType) -> str:
    return "i1" if dtype.kind == "b" else stored_type(dtype)


def identity(ufunc: np.ufunc, dtype: DType) -> Register:
    return constant(IDENTITIES[ufunc](dtype), dtype)


def constant(value: Any, dtype: DType) -> Register:
    element = register_type(dtype)
    if dtype.kind == "f":
        return float_constant(float(dtype.type(value)), element)
    return Register(str(int(value)), element)


class Lanes(NamedTuple):
    """Elements in memory that are handled at once: `count` of them, `stride` bytes apart."""

    count: int = 1  # type: ignore[assignment]
    stride: int = 0

    @property
    def width(self) -> int:
        """Registers have a power of two of lanes. Those beyond `count` mean nothing."""
        return 1 << (self.count - 1).bit_length()


_ONE = Lanes()


def load(code: Function, address: Register, dtype: DType, lanes: Lanes = _ONE) -> Register:
    """With a stride of 0, the result is a scalar."""
    element = stored_type(dtype)
    if lanes.stride == 0:
        value = code.load(address, element)
    elif lanes.stride == dtype.itemsize:
        value = code.load(address, element, lanes.count)
        value = code.padded(value, lanes.count, lanes.width, zeros(element))
    elif lanes.stride == -dtype.itemsize:
        value = code.load(code.offset(address, lanes.count - 1, lanes.stride), element, lanes.count)
        value = code.shuffle(value, value, range(lanes.count)[::-1])
        value = code.padded(value, lanes.count, lanes.width, zeros(element))
    else:
        value = zeros(element, lanes.width)
        for lane in range(lanes.count):
            each = code.load(code.offset(address, lane * lanes.stride), element)
            value = code.with_lane(value, lane, each)
    return cast(code, value, np.dtype(np.uint8), dtype) if dtype.kind == "b" else value


def store(code: Function, value: Register, address: Register, dtype: DType, lanes: Lanes) -> None:
    value = code.convert("zext", value, "i8") if dtype.kind == "b" else value
    if lanes.stride != dtype.itemsize:
        for lane in range(lanes.count):
            code.store(code.lane(value, lane), code.offset(address, lane * lanes.stride))
    elif value.lanes <= lanes.count:
        code.store(code.spread(value, lanes.count), address)
    else:
        code.store(code.shuffle(value, value, range(lanes.count)), address)


def cast(code: Function, value: Register, source: DType, target: DType) -> Register:
    grows = target.itemsize > source.itemsize
    if target.kind == "b" != source.kind:
        return _compare(code, "ne", source, value, zeros(*value[1:]))
    if register_type(source) == register_type(target):
        return value
    if source.kind == "f" != target.kind:
        return _truncated(code, value)
    if source.kind == "f":
        instruction = "fpext" if grows else "fptrunc"
    elif target.kind == "f":
        instruction = "sitofp" if source.kind == "i" else "uitofp"
    elif grows or source.kind == "b":
        instruction = "sext" if source.kind == "i" else "zext"
    else:
        instruction = "trunc"
    return code.convert(instruction, value, register_type(target))


def _truncated(code: Function, x: Register) -> Register:
    """As an int64. A float that does not fit gives what the processor makes of it, as in NumPy."""
    if not IS_X86:
        result = code.call(type_of("i64", x.lanes), "@llvm.fptosi.sat", x)
        return Register(result.name, "i64", x.lanes)
    fits = code.compare("fcmp olt", code.intrinsic("fabs", x), _like(code, x, f"{2**63}.0"))
    integer = code.convert("fptosi", x, "i64")
    return code.select(fits, integer, _like(code, integer, str(-(2**63))))


def _compare(code: Function, sign: str, dtype: DType, a: Register, b: Register) -> Register:
    if dtype.kind == "f":  # NaN is unequal to everything, and otherwise compares false.
        return code.compare("fcmp une" if sign == "ne" else f"fcmp o{sign}", a, b)
    signedness = "" if sign in ("eq", "ne") else "s" if dtype.kind == "i" else "u"
    return code.compare(f"icmp {signedness}{sign}", a, b)


Rule = Callable[..., Register]


def _intrinsic(name: str) -> Rule:
    return lambda code, *operands: code.intrinsic(name, *operands)


def _instruction(name: str) -> Rule:
    return lambda code, a, b: code.binary(name, a, b)


def _elementary(name: str) -> Rule:
    return lambda code, x: getattr(Elementary(code, x), name)()


def _like(code: Function, x: Register, constant: str) -> Register:
    return code.spread(Register(constant, x.element), x.lanes)


def _max_or_min(sign: str) -> Rule:
    """As in NumPy, a NaN in either operand gives NaN."""

    def pick(code: Function, a: Register, b: Register) -> Register:
        unless_a_is_nan = code.select(code.compare(f"fcmp o{sign}", a, b), a, b)
        return code.select(code.compare("fcmp uno", a, a), a, unless_a_is_nan)

    return pick


def _sign(code: Function, x: Register) -> Register:
    unit = code.intrinsic("copysign", _like(code, x, "1.0"), x)
    is_nonzero = code.compare("fcmp one", x, zeros(*x[1:]))
    return code.select(is_nonzero, unit, code.intrinsic("fabs", x))


def _against_infinity(sign: str) -> Rule:
    return lambda code, x: code.compare(
        f"fcmp o{sign}", code.intrinsic("fabs", x), _like(code, x, "0x7FF0000000000000")
    )


_FLOATS: dict[Any, Rule] = {
    np.add: _instruction("fadd"),
    np.subtract: _instruction("fsub"),
    np.multiply: _instruction("fmul"),
    np.divide: _instruction("fdiv"),
    np.negative: lambda code, x: code.value(f"fneg {x}", *x[1:]),
    np.positive: lambda code, x: x,
    np.square: lambda code, x: code.binary("fmul", x, x),
    np.reciprocal: lambda code, x: code.binary("fdiv", _like(code, x, "1.0"), x),
    np.maximum: _max_or_min("gt"),
    np.minimum: _max_or_min("lt"),
    np.sign: _sign,
    np.absolute: _intrinsic("fabs"),
    np.isnan: lambda code, x: code.compare("fcmp uno", x, x),
    np.isinf: _against_infinity("eq"),
    np.isfinite: _against_infinity("lt"),
    **{ufunc: _elementary(ufunc.__name__) for ufunc in ELEMENTARY},
    operator.pow: _intrinsic("pow"),  # The C library's, which Python uses and NumPy may not.
    **{
        ufunc: _intrinsic(ufunc.__name__)
        for ufunc in (np.sqrt, np.fabs, np.floor, np.ceil, np.trunc, np.rint, np.copysign)
    },
}
_LOGIC: dict[Any, Rule] = {
    np.logical_and: _instruction("and"),
    np.logical_or: _instruction("or"),
    np.logical_xor: _instruction("xor"),
    np.logical_not: lambda code, x: code.binary("xor", x, code.spread(TRUE, x.lanes)),
}
_BITS: dict[Any, Rule] = {
    np.bitwise_and: _instruction("and"),
    np.bitwise_or: _instruction("or"),
    np.bitwise_xor: _instruction("xor"),
    np.invert: lambda code, x: code.binary("xor", x, _like(code, x, "-1")),
}
_INTEGERS: dict[Any, Rule] = {
    **_BITS,
    np.add: _instruction("add"),
    np.subtract: _instruction("sub"),
    np.multiply: _instruction("mul"),
    np.negative: lambda code, x: code.binary("sub", zeros(*x[1:]), x),
    np.square: lambda code, x: code.binary("mul", x, x),
}
_BY_KIND = {
    "f": _FLOATS,
    "i": {**_INTEGERS, np.maximum: _intrinsic("smax"), np.minimum: _intrinsic("smin")},
    "u": {**_INTEGERS, np.maximum: _intrinsic("umax"), np.minimum: _intrinsic("umin")},
    "b": {
        **_BITS,
        **dict.fromkeys((np.add, np.maximum), _instruction("or")),
        **dict.fromkeys((np.multiply, np.minimum), _instruction("and")),
    },
}


def is_inlined(ufunc: np.ufunc, dtype: DType) -> bool:
    if ufunc in ELEMENTARY:  # NumPy's sine has vector loops for float32.
        return HAS_FMA and dtype.char in ("d" if ufunc in (np.sin, np.cos) else "fd")
    return ufunc in COMPARISONS or ufunc in _LOGIC or ufunc in _BY_KIND[dtype.kind]


def operand_dtypes(function: Any, dtype: DType, count: int) -> list[DType]:
    """What the operands of a function that computes in `dtype` are cast to."""
    if function is np.where:
        return [_BOOL, dtype, dtype]
    return [_BOOL if function in _LOGIC else dtype] * count


def apply(code: Function, function: Any, dtype: DType, *operands: Register) -> Register:
    """`function` of operands that have its `operand_dtypes`. Scalars are spread over vectors."""
    lanes = max(x.lanes for x in operands)
    args = [code.spread(x, lanes) for x in operands]
    if function is np.where:
        return code.select(*args)
    if function in COMPARISONS:
        return _compare(code, COMPARISONS[function], dtype, *args)
    return (_LOGIC.get(function) or _BY_KIND[dtype.kind][function])(code, *args)


def reduce_lanes(code: Function, ufunc: np.ufunc, dtype: DType, x: Register) -> Register:
    if ufunc is np.logical_or:  # It is in every check, and this compiles quicker.
        return code.any(x)
    while x.lanes > 1:
        low = code.shuffle(x, x, range(x.lanes // 2))
        x = apply(code, ufunc, dtype, low, code.shuffle(x, x, range(x.lanes // 2, x.lanes)))
    return x
