"""Statements as Python expressions, the way a person would write them."""

import builtins
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...ops.reducing.summing import short_rows, sums
from ...ops.structure.indexing import add_at
from ..program import Value


class Text(NamedTuple):
    """Source code, and how tightly it binds."""

    code: str
    precedence: int = 100  # The default, for a name or a call, never needs brackets.

    def within(self, precedence: int) -> str:
        """The code, in brackets if it binds less tightly than `precedence`."""
        return self.code if self.precedence >= precedence else f"({self.code})"


_OPERATORS: list[tuple[Any, ...]] = [
    ("<", 1, np.less, operator.lt),
    ("<=", 1, np.less_equal, operator.le),
    (">", 1, np.greater, operator.gt),
    (">=", 1, np.greater_equal, operator.ge),
    ("==", 1, np.equal, operator.eq),
    ("!=", 1, np.not_equal, operator.ne),
    ("|", 2, np.bitwise_or, operator.or_),
    ("&", 3, np.bitwise_and, operator.and_),
    ("+", 4, np.add, operator.add),
    ("-", 4, np.subtract, operator.sub),
    ("*", 5, np.multiply, operator.mul),
    ("/", 5, np.divide, operator.truediv),
    ("@", 5, np.matmul),
    ("**", 7, operator.pow),
]
_INFIX: dict[Any, tuple[str, int]] = {
    function: (sign, precedence)
    for sign, precedence, *functions in _OPERATORS
    for function in functions
}
_UNARY = 6
_SMALL_MATRIX = 4096


def infix_sign(function: Any) -> str | None:
    """The sign of an arithmetic operator, which also has an in-place form."""
    sign, precedence = _INFIX.get(function, ("", 0))
    return sign if 1 < precedence < _UNARY and function is not np.matmul else None


class Writer:
    """`of` gives an operand's source, and `bind` a name for an object that has no literal."""

    def __init__(self, of: Callable[[Value], Text], bind: Callable[[Any, str], str]) -> None:
        self.of, self.bind = of, bind

    def literal(self, x: Any) -> Text:
        if type(x) is Value:
            return self.of(x)
        if type(x) in (int, float) and math.isfinite(x):
            return Text(repr(x), _UNARY if repr(x).startswith("-") else 100)
        if type(x) is float:
            return Text("-np.inf", _UNARY) if x < 0 else Text(f"np.{x}")
        if x is None or type(x) in (bool, str):
            return Text(ascii(x))
        if type(x) in (list, tuple):
            items = ", ".join(self.literal(item).code for item in x)
            return Text(f"[{items}]" if type(x) is list else f"({items}{',' * (len(x) == 1)})")
        if isinstance(x, np.dtype) and x.kind in "biuf" and x.isnative:
            return Text(f"np.{x.type.__name__}")
        name = str(getattr(x, "__name__", "option"))
        for module, prefix in ((np, "np"), (np.linalg, "np.linalg")):
            if vars(module).get(name) is x:
                return Text(f"{prefix}.{name}")
        return Text(name if vars(builtins).get(name) is x else self.bind(x, name))

    def index(self, index: Any) -> str:
        def entry(x: Any) -> str:
            if type(x) is not slice:
                return "..." if x is ... else self.literal(x).code
            start, stop, step = ("" if b is None else b for b in (x.start, x.stop, x.step))
            return f"{start}:{stop}" if step in ("", 1) else f"{start}:{stop}:{step}"

        return ", ".join(map(entry, index if type(index) is tuple else (index,))) or "()"

    def call(self, function: str, *args: Any, **kwargs: Any) -> Text:
        arguments = [x.code if type(x) is Text else self.literal(x).code for x in args]
        for key, x in kwargs.items():
            code = x.code if type(x) is Text else self.literal(x).code
            arguments.append(f"{key}={code}" if key.isidentifier() else f"**{{{key!a}: {code}}}")
        return Text(f"{function}({', '.join(arguments)})")

    def statement(self, value: Value, **out: Text) -> Text:
        """The source of a statement, which writes into `out=` if that is given.

        That is an expression, but for a check, and for a call that writes into its first operand.
        """
        assert value.call is not None
        return getattr(self, f"_{value.call.prints}")(value, **out)  # type: ignore[no-any-return]

    def _subject(self, value: Value) -> str:
        return self.literal(value.args[0]).within(100)

    def _function(self, value: Value, **out: Text) -> Text:
        return self.call(self.literal(value.function).code, *value.args, **value.kwargs, **out)

    def _operator(self, value: Value, **out: Text) -> Text:
        function, args = value.function, value.args
        # An operator on Python numbers alone would be Python's, not NumPy's.
        if not out and (value.is_python or any(not x.is_python for x in value.operands)):
            if function in _INFIX:
                sign, precedence = _INFIX[function]
                not_left_associative = precedence in (1, 7)  # Comparisons, and **.
                left = self.literal(args[0]).within(precedence + not_left_associative)
                right = self.literal(args[1]).within(precedence + 1)
                return Text(f"{left} {sign} {right}", precedence)
            if function in (np.negative, operator.neg):
                return Text(f"-{self.literal(args[0]).within(_UNARY + 1)}", _UNARY)
        return self._function(value, **out)

    def _product(self, value: Value, **out: Text) -> Text:
        """On small matrices, `dot` takes half the time that `@` does.

        But it takes a single element for a factor, and if that is 0, a NaN times it for 0 too.
        """
        is_small = all(len(x.shape) <= 2 and 1 < x.size <= _SMALL_MATRIX for x in value.args)
        if out or not is_small or {x.dtype.char for x in value.args} not in ({"f"}, {"d"}):
            return self._operator(value, **out)
        return self.call(f"{self._subject(value)}.dot", value.args[1])

    def _indexing(self, value: Value) -> Text:
        return Text(f"{self._subject(value)}[{self.index(value.args[1])}]")

    def _transpose(self, value: Value) -> Text:
        array, axes = value.args
        if array.is_python:
            return self._function(value)
        if axes == tuple(reversed(range(len(axes)))):
            return Text(f"{self._subject(value)}.T")
        return self.call(f"{self._subject(value)}.transpose", *axes)

    def _reshape(self, value: Value) -> Text:
        if value.args[0].is_python:
            return self._function(value)
        return self.call(f"{self._subject(value)}.reshape", *(value.args[1] or [()]))

    def _reduce(self, value: Value, **out: Text) -> Text:
        ufunc, array, axes, keepdims = value.args
        axis = None if len(axes) == len(array.shape) else axes[0] if len(axes) == 1 else axes
        if ufunc is np.add and value.dtype.kind == "f" and short_rows(array.shape, axes):
            return self.call(self.literal(sums).code, array, axes, keepdims=keepdims, **out)
        options = {"axis": axis, **({"keepdims": True} if keepdims else {}), **out}
        return self.call(f"{self.literal(ufunc).code}.reduce", array, **options)

    def _convert(self, value: Value) -> Text:
        array, dtype, order = value.args
        return self.call("np.array", array, dtype, **({} if order == "K" else {"order": order}))

    def _item(self, value: Value) -> Text:
        return Text(f"{self._subject(value)}.item()")

    def _draw(self, value: Value) -> Text:
        if type(value.args[1]) is not str:
            return self._function(value)
        return self.call(f"{self._subject(value)}.{value.args[1]}", *value.args[2:], **value.kwargs)

    def _loop(self, value: Value) -> Text:
        return self.call(self.bind(value.function, "loop"), *value.args)

    def _assign(self, value: Value, out: Text) -> Text:
        _, index, ufunc, *operands = value.args
        region = f"{out.code}[{self.index(index)}]"
        if ufunc is None:
            return Text(f"{region} = {self.literal(operands[0]).code}")
        return self.call(self.literal(ufunc).code, *operands, out=Text(region))

    def _at(self, value: Value, out: Text) -> Text:
        _, index, ufunc, *operands = value.args
        if ufunc is np.add and len(value.shape) > 1 and not value.args[0].is_python:
            return self.call(self.literal(add_at).code, out, index, *operands)
        return self.call(f"{self.literal(ufunc).code}.at", out, index, *operands)

    def _expect(self, value: Value) -> Text:
        subject, expected = map(self.literal, value.args)
        if type(value.args[1]) is bool:
            condition = f"not {subject.within(100)}" if value.args[1] else subject.code
        else:
            condition = f"{subject.within(2)} != {expected.code}"
        return Text(f"if {condition}: raise Mismatch")

    def _expect_shape(self, value: Value) -> Text:
        return Text(f"if {self._subject(value)}.shape != {value.args[1]}: raise Mismatch")
