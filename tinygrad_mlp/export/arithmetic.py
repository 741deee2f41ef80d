"""NumPy's ufuncs, in operators and dtypes for which ONNX Runtime gives NumPy's results."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .array import example_of, is_symbolic, lift, node, reuse, rule
from .graph import BOOL, INT, refusal
from .reductions import matmul, working
from .sizes import broadcast_shapes

_PLAIN = {
    **{name.lower(): name for name in "Add Exp Log Sqrt Tanh Sin Cos Floor Ceil".split()},  # noqa: SIM905
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "power": "Pow",
    "float_power": "Pow",
    "absolute": "Abs",
    "fabs": "Abs",
    "maximum": "Max",
    "minimum": "Min",
    "rint": "Round",
    "positive": "Identity",
    "conjugate": "Identity",
}
_ONLY_SINGLE = {"tan": "Tan", "erf": "Erf"}  # For float64, ONNX Runtime needs the formulas below.
_ONLY_SINGLE |= {f"arc{name}": f"A{name}" for name in ("sin", "cos", "tan")}
_TESTS = {"equal": "Equal", "greater": "Greater", "less": "Less"}
_TESTS |= {"greater_equal": "GreaterOrEqual", "less_equal": "LessOrEqual"}
_LOGIC = {"and": "And", "or": "Or", "xor": "Xor", "not": "Not"}


def _elementwise(kind: str, *operands: Any, **options: Any) -> Any:
    return node(kind, *operands, shape=broadcast_shapes(*[x.shape for x in operands]), **options)


def _log1p(x: Any) -> Any:
    """Kahan's correction keeps the digits that 1 + x rounds away."""
    whole = x + 1
    return np.where(whole == 1, x, np.log(whole) * np.where(x < 1, x / (whole - 1), 1))


def _expm1(x: Any) -> Any:
    half = np.tanh(x / 2)
    return np.where(np.abs(x) < 0.5, 2 * half / (1 - half), np.exp(x) - 1)


def _logaddexp(a: Any, b: Any) -> Any:
    gap = np.where(a == b, 0, np.abs(a - b))  # Equal infinities have none.
    return np.maximum(a, b) + np.log1p(np.exp(-gap))


def _cosh(x: Any) -> Any:
    root = np.exp(np.abs(x) / 2)  # exp(x) itself overflows before cosh(x) does.
    return root / 2 * root + 0.5 / (root * root)


def _arcsinh(x: Any) -> Any:
    size = np.abs(x)
    near = np.log1p(size + size * (size / (1 + np.hypot(size, 1))))
    return np.sign(x) * np.where(size > 1e8, np.log(size) + math.log(2), near)


def _arctan(x: Any) -> Any:
    """One step of Newton's method from float32's result, for the angle below 45°."""
    is_steep = np.abs(x) > 1
    slope = np.where(is_steep, -1 / x, x)
    angle = np.arctan(slope.astype(np.float32)).astype(x.dtype)
    angle = angle + (slope * np.cos(angle) - np.sin(angle)) * np.cos(angle)
    return np.where(is_steep, angle + np.sign(x) * (math.pi / 2), angle)


def _erf(x: Any) -> Any:
    """Its integral, by Gauss and Legendre's rule. Beyond 6, it rounds to 1."""
    points, weights = (each[24:] for each in np.polynomial.legendre.leggauss(48))
    x = np.clip(x, -6, 6)
    area = np.exp(-np.square(x[..., None] * points)) @ weights
    return np.clip(area * x * (2 / math.sqrt(math.pi)), -1, 1)


def _hypot(a: Any, b: Any) -> Any:
    """By the ratio of the sides, since their squares may overflow."""
    long, short = np.maximum(np.abs(a), np.abs(b)), np.minimum(np.abs(a), np.abs(b))
    length = long * np.sqrt(1 + np.square(np.where(short == 0, 0, short / long)))
    return np.where(np.isinf(a) | np.isinf(b), np.inf, length)


def _divmod(a: Any, b: Any) -> tuple[Any, Any]:
    """As in Python, both come from the exact remainder of a division that rounds towards zero."""
    rest = _elementwise("Mod", a, b, fmod=1)
    is_past = (rest != 0) & ((rest < 0) != (b < 0))
    quotient = np.where(b == 0, a / b, np.rint((a - rest) / b) - is_past)
    return quotient, np.where(is_past, rest + b, rest)


def _integer_divmod(a: Any, b: Any) -> tuple[Any, Any]:
    """A division by 0, or of the least integer by -1, would end the runtime's process."""
    is_unsafe = (b == 0) | (b == -1)
    divisor = np.where(is_unsafe, 1, b)
    towards_zero = _elementwise("Div", a, divisor)
    rest = a - towards_zero * divisor
    is_past = (rest != 0) & ((rest < 0) != (b < 0))
    return np.where(is_unsafe, a * b, towards_zero - is_past), rest + b * is_past


_FORMULAS: dict[str, Callable[..., Any]] = {
    "square": lambda x: x * x,
    "reciprocal": lambda x: 1 / x,
    "sign": lambda x: np.where(np.isnan(x), x, (x > 0).astype(x.dtype) - (x < 0)),
    "log1p": _log1p,
    "expm1": _expm1,
    "logaddexp": _logaddexp,
    "expit": lambda x: 1 / (1 + np.exp(-x)),
    "exp2": lambda x: np.power(2, x),
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "cbrt": lambda x: np.sign(x) * np.abs(x) ** (1 / 3),
    "hypot": _hypot,
    "tan": lambda x: np.sin(x) / np.cos(x),
    "cosh": _cosh,
    "sinh": lambda x: np.tanh(x) * np.cosh(x),
    "arctan": _arctan,
    "arcsin": lambda x: np.arctan(x / np.sqrt((1 - x) * (1 + x))),
    "arccos": lambda x: 2 * np.arctan(np.sqrt((1 - x) / (1 + x))),
    "arcsinh": _arcsinh,
    "arccosh": lambda x: np.arcsinh(np.sqrt(x - 1) * np.sqrt(x + 1)),
    "arctanh": lambda x: (np.log1p(x) - np.log1p(-x)) / 2,
    "erf": _erf,
    **dict.fromkeys(["deg2rad", "radians"], lambda x: x * (math.pi / 180)),
    **dict.fromkeys(["rad2deg", "degrees"], lambda x: x * (180 / math.pi)),
    "trunc": lambda x: np.where(x < 0, np.ceil(x), np.floor(x)),
    "heaviside": lambda x, half: np.where(x == 0, half, np.maximum(np.sign(x), 0)),
    "floor_divide": lambda a, b: _divmod(a, b)[0],
    "remainder": lambda a, b: _divmod(a, b)[1],
    "not_equal": lambda a, b: ~(a == b),
    "isnan": lambda x: x != x,
    "isinf": lambda x: np.abs(x) == math.inf,
    "isfinite": lambda x: np.abs(x) < math.inf,
}
# ONNX Runtime's Max, Min and Abs mistake some large integers.
_INTEGER_FORMULAS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["floor", "ceil", "trunc"], lambda x: x),
    "maximum": lambda a, b: np.where(a > b, a, b),
    "minimum": lambda a, b: np.where(a < b, a, b),
    "absolute": lambda x: np.where(x < 0, -x, x),
    "reciprocal": lambda x: NotImplemented,  # NumPy's result for 0 depends on the processor.
    "floor_divide": lambda a, b: _integer_divmod(a, b)[0],
    "remainder": lambda a, b: _integer_divmod(a, b)[1],
    "isinf": lambda x: x != x,
    "isfinite": lambda x: x == x,
}


def _integer_power(base: Any, exponent: Any) -> Any:
    """By repeated squaring, since the runtime's Pow rounds integers to float64."""
    if is_symbolic(exponent):
        raise refusal("an integer to a computed power", "Convert the base to a float first.")
    result, exponent = np.ones_like(base), np.asarray(exponent, INT)
    for bit in range(max(int(exponent.max(initial=0)).bit_length(), 1)):
        result, base = np.where(exponent >> bit & 1, result * base, result), base * base
    return result


def _unsigned(name: str, operands: list[Any]) -> Any:
    """For uint64, which is computed as int64, and so is negative from 2**63 on."""
    signed = [lift(x, INT) for x in operands]
    if name in ("floor_divide", "remainder"):
        raise refusal(f"{name} of uint64", "Convert it with .astype(np.int64) first.")
    if name in ("absolute", "sign"):
        return signed[0] if name == "absolute" else signed[0] != 0
    if name in ("maximum", "minimum"):
        return np.where((operands[0] > operands[1]) == (name == "maximum"), *operands)
    if name in (*_TESTS, "not_equal"):
        huge = [(x < 0) & (given.dtype != INT) for x, given in zip(signed, operands, strict=True)]
        compare = getattr(np, name)
        return np.where(huge[0] == huge[1], compare(*signed), compare(*huge))
    return None


@rule(np.ufunc)
def _ufunc(ufunc: np.ufunc, *given: Any) -> Any:
    name, examples = ufunc.__name__, example_of(given)
    kinds = [type(x) if type(x) in (int, float) else np.asarray(x).dtype for x in examples]
    *dtypes, result = ufunc.resolve_dtypes((*kinds, *[None] * ufunc.nout))
    if ufunc is np.matmul:
        return matmul(*[lift(x, result) for x in given])
    family, _, logic = name.replace("invert", "bitwise_not").partition("_")
    if family == "logical" or (family == "bitwise" and result == BOOL):
        return _elementwise(_LOGIC[logic], *[lift(x, BOOL) for x in given])
    if result == BOOL:  # A comparison takes a Python integer that the array's dtype cannot hold.
        for at, x in enumerate(examples):
            if type(x) is int and dtypes[at].kind != "f":
                dtypes[at] = np.result_type(x)
    operands = list(map(lift, given, dtypes))
    if np.uint64 in dtypes and (found := _unsigned(name, operands)) is not None:
        return found
    operands = [lift(x, working(x.dtype)) for x in operands]
    if operands[0].dtype == INT and name == "power":
        return _integer_power(operands[0], given[1])
    if operands[0].dtype == INT and name in _INTEGER_FORMULAS:
        return _INTEGER_FORMULAS[name](*operands)
    if operands[0].dtype == np.float32 and name in _ONLY_SINGLE:
        return _elementwise(_ONLY_SINGLE[name], *operands)
    if name in _FORMULAS:
        return _FORMULAS[name](*operands)
    if name in _TESTS:
        return _elementwise(_TESTS[name], *operands, dtype=BOOL)
    return _elementwise(_PLAIN[name], *operands) if name in _PLAIN else NotImplemented


@rule(np.where)
def _where(condition: Any, a: Any, b: Any) -> Any:
    dtype = np.where(True, *example_of([a, b])).dtype
    # np.where wraps a Python integer around, if the other's dtype cannot hold it.
    options = [lift(x, None if type(x) is int else dtype) for x in (a, b)]
    options = [lift(x, working(dtype)) for x in options]
    return _elementwise("Where", lift(condition, BOOL), *options, dtype=working(dtype))


reuse(np.clip)


@rule(np.nan_to_num)
def _nan_to_num(
    x: Any, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if x.dtype.kind != "f" or not copy:
        return x if copy else NotImplemented
    largest = np.finfo(x.dtype).max
    for is_odd, number in (
        (np.isnan(x), nan),
        (x == np.inf, largest if posinf is None else posinf),
        (x == -np.inf, -largest if neginf is None else neginf),
    ):
        x = np.where(is_odd, lift(number, x.dtype), x)
    return x


@rule(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    if a.dtype.kind != "f":
        return a if decimals >= 0 else NotImplemented
    scale = 10.0 ** abs(decimals)
    return np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale
