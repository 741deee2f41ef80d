"""exp, log, tanh and sine as vector instructions, so that they fuse with the ops around them.

Each brings its argument into a short range, and sums a Taylor series there. All need a processor
that multiplies and adds with one rounding.
"""

import math
from collections.abc import Sequence

import numpy as np

from .llvm import Function, Register, Variable, float_constant

# Each as a sum of floats, so that subtracting a multiple of it loses no digits.
_LN2 = (0.693145751953125, 1.4286068203094173e-06)
_QUARTER_TURN = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)
_LARGEST_ANGLE = 2.0**26  # Beyond this, three would not do.

Operand = Register | float


class Elementary:
    """The functions of one register. A Python number stands for a constant in every lane."""

    def __init__(self, code: Function, x: Register) -> None:
        self.code, self.x, self.is_double = code, x, x.element == "double"
        self.limits = np.finfo(np.float64 if self.is_double else np.float32)
        self.integers = f"i{self.limits.bits}"
        self.overflow = math.log(self.limits.max) + 0.1  # Its exp is infinite.

    def exp(self) -> Register:
        """Within one unit in the last place."""
        # Processors are slow to round a product to 0, so masked scores do not get that far.
        is_zero = self._is("olt", self.x, math.log(self.limits.smallest_subnormal) - 1)
        turns, rest = self._exp_parts(self._pick(is_zero, 0, self._at_most(self.x, self.overflow)))
        # 2ⁿ comes in two factors, since it may be out of range where the result is not.
        half = self.code.binary("ashr", turns, self._integer(1))
        result = self._do("fadd", rest, 1)
        for part in (half, self.code.binary("sub", turns, half)):
            result = self._do("fmul", result, self._power_of_two(part))
        return self._pick(is_zero, 0, result)

    def expm1(self) -> Register:
        """Within two units."""
        low = self._pick(self._is("olt", self.x, -40), -40, self.x)
        turns, rest = self._exp_parts(self._at_most(low, self.overflow))
        half = self._power_of_two(self.code.binary("sub", turns, self._integer(1)))
        result = self._do("fmul", self._fma(half, rest, self._do("fsub", half, 0.5)), 2)
        return self._pick(self._is("olt", self._size(), self.limits.eps / 4), self.x, result)

    def tanh(self) -> Register:
        """Within three units."""
        size = self._at_most(self._size(), 20)
        turns, rest = self._exp_parts(self._do("fadd", size, size))
        scale = self._power_of_two(turns)
        top, bottom = (self._fma(scale, rest, self._do("fadd", scale, one)) for one in (-1, 1))
        return self.code.intrinsic("copysign", self._do("fdiv", top, bottom), self.x)

    def log(self) -> Register:
        """Within one unit."""
        return self._log(self.x, 0)

    def log1p(self) -> Register:
        """Within two units."""
        total = self._do("fadd", self.x, 1)
        lost = self._do("fsub", self.x, self._do("fsub", total, 1))  # By rounding that sum.
        result = self._log(total, self._do("fdiv", lost, total))
        return self._pick(self._is("oeq", self.x, 0), self.x, result)  # It keeps a zero's sign.

    def sin(self) -> Register:
        """Within two units, in float64 alone. So is `cos`."""
        return self._pick(self._is("oeq", self.x, 0), self.x, self._wave("sin"))

    def cos(self) -> Register:
        return self._wave("cos")

    # Ranges and series.

    def _reduced(self, x: Register, period: Sequence[float]) -> tuple[Register, Register]:
        """The nearest whole number of periods, and what is left of `x`."""
        rounder = 1.5 * 2.0**self.limits.nmant  # Adding it leaves an integer in the lowest bits.
        rounded = self._fma(x, 1 / sum(period), rounder)
        turns = self._do("fsub", rounded, rounder)
        for part in period:
            x = self._fma(turns, -part, x)
        return self.code.binary("sub", self._bits(rounded), self._bits(rounder)), x

    def _series(self, x: Register, factors: Sequence[float]) -> Register:
        """The polynomial, lowest power first."""
        total = self._number(factors[-1])
        for factor in factors[-2::-1]:
            total = self._fma(total, x, factor)
        return total

    def _exp_parts(self, x: Register) -> tuple[Register, Register]:
        """The n and the r for which eˣ is 2ⁿ · (1 + r)."""
        turns, rest = self._reduced(x, _LN2)
        factors = [1 / math.factorial(n) for n in range(2, 14 if self.is_double else 8)]
        return turns, self._fma(self._do("fmul", rest, rest), self._series(rest, factors), rest)

    def _log(self, x: Register, correction: Operand) -> Register:
        """With x = 2ⁿ · (1 + f), log(1 + f) is 2 · artanh(s) for s = f / (2 + f)."""
        code, places = self.code, self._integer(self.limits.nmant)
        is_tiny = self._is("olt", x, float(self.limits.tiny))
        bits = self._bits(self._pick(is_tiny, self._do("fmul", x, 2.0**64), x))
        turns = code.binary("ashr", code.binary("sub", bits, self._bits(math.sqrt(0.5))), places)
        bits = code.binary("sub", bits, code.binary("shl", turns, places))
        f = self._do("fsub", code.convert("bitcast", bits, x.element), 1)
        turns = code.convert("trunc", turns, "i32") if self.is_double else turns
        n = self._do("fsub", code.convert("sitofp", turns, x.element), self._pick(is_tiny, 64, 0))
        s = self._do("fdiv", f, self._do("fadd", f, 2))
        square = self._do("fmul", s, s)
        factors = [2 / (2 * k + 3) for k in range(10 if self.is_double else 4)]
        bend = self._do("fsub", self._do("fmul", square, self._series(square, factors)), f)
        small = self._fma(s, bend, self._fma(n, _LN2[1], correction))
        result = self._fma(n, _LN2[0], self._do("fadd", f, small))
        result = self._pick(self._is("olt", x, math.inf), result, x)
        not_positive = self._pick(self._is("oeq", x, 0), -math.inf, math.nan)
        return self._pick(self._is("ogt", x, 0), result, not_positive)

    def _wave(self, name: str) -> Register:
        code = self.code
        turns, rest = self._reduced(self.x, _QUARTER_TURN)
        square = self._do("fmul", rest, rest)

        def series(first: Operand, power: int) -> Register:
            factors = [(-1) ** n / math.factorial(power + 2 * n) for n in range(1, 9)]
            return self._fma(self._do("fmul", first, square), self._series(square, factors), first)

        quadrant = code.binary("add", turns, self._integer(int(name == "cos")))
        is_odd, is_negative = (
            code.compare("icmp ne", code.binary("and", quadrant, bit), self._integer(0))
            for bit in map(self._integer, (1, 2))
        )
        value = self._pick(is_odd, series(1, 0), series(rest, 1))
        value = self._pick(is_negative, code.value(f"fneg {value}", *value[1:]), value)
        result, is_large = Variable(code, value), self._is("ogt", self._size(), _LARGEST_ANGLE)
        with code.when(code.any(is_large)):
            result.set(self._pick(is_large, code.intrinsic(name, self.x), value))
        return result.get()

    # Instructions.

    def _number(self, x: Operand) -> Register:
        if isinstance(x, Register):
            return x
        constant = float_constant(float(self.limits.dtype.type(x)), self.x.element)
        return self.code.spread(constant, self.x.lanes)

    def _integer(self, value: int) -> Register:
        return self.code.spread(Register(str(value), self.integers), self.x.lanes)

    def _bits(self, x: Operand) -> Register:
        return self.code.convert("bitcast", self._number(x), self.integers)

    def _do(self, instruction: str, a: Operand, b: Operand) -> Register:
        return self.code.binary(instruction, self._number(a), self._number(b))

    def _fma(self, *operands: Operand) -> Register:
        return self.code.intrinsic("fma", *map(self._number, operands))

    def _is(self, relation: str, a: Register, b: Operand) -> Register:
        return self.code.compare(f"fcmp {relation}", a, self._number(b))

    def _pick(self, condition: Register, a: Operand, b: Operand) -> Register:
        return self.code.select(condition, self._number(a), self._number(b))

    def _size(self) -> Register:
        return self.code.intrinsic("fabs", self.x)

    def _at_most(self, x: Register, limit: float) -> Register:
        """A NaN stays one."""
        return self._pick(self._is("ogt", x, limit), limit, x)

    def _power_of_two(self, exponent: Register) -> Register:
        biased = self.code.binary("add", exponent, self._integer(self.limits.maxexp - 1))
        bits = self.code.binary("shl", biased, self._integer(self.limits.nmant))
        return self.code.convert("bitcast", bits, self.x.element)
