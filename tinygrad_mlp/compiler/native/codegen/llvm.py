"""Writing a function in LLVM's text form, which is several times as quick as llvmlite's builder."""

from __future__ import annotations

import contextlib
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple


class Register(NamedTuple):
    """A value or a constant. With more than one lane, it is a vector."""

    name: str
    element: str
    lanes: int = 1

    @property
    def type(self) -> str:
        return type_of(self.element, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


Integer = Register | int
"""A Python integer stands for a constant of type i64."""

TRUE = Register("true", "i1")
WORD = 8  # The bytes of an address, and of an entry in a table.


def type_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def zeros(element: str, lanes: int = 1) -> Register:
    return Register("zeroinitializer", element, lanes)


def float_constant(value: float, element: str) -> Register:
    # LLVM takes floats of either width as the bits of a double.
    return Register(f"0x{struct.pack('>d', value).hex()}", element)


def address_of(number: int) -> Register:
    return Register(f"inttoptr (i64 {number} to ptr)", "ptr")


def _register(x: Integer) -> Register:
    return Register(str(int(x)), "i64") if isinstance(x, int) else x


class Variable:
    """A place to keep a value across the turns of a loop. LLVM moves it to a register."""

    def __init__(self, code: Function, initial: Integer) -> None:
        self._code, self._like = code, _register(initial)
        self._place = code.stack(self._like.type)
        self.set(initial)

    def get(self) -> Register:
        return self._code.load(self._place, *self._like[1:])

    def set(self, value: Integer) -> None:
        self._code.store(value, self._place)


class Function:
    """`str` of it is its definition. Addresses and offsets count bytes."""

    def __init__(self, name: str, result: str, *parameters: str) -> None:
        self.parameters = [Register(f"%p{i}", kind) for i, kind in enumerate(parameters)]
        self._head = [f"define {result} @{name}({', '.join(map(str, self.parameters))}) #0 {{"]
        self._body: list[str] = []
        self._blocks = 0

    def __str__(self) -> str:
        return "\n".join([*self._head, *self._body, "}\n"])

    @property
    def lines(self) -> tuple[str, ...]:
        """All that has been written, for `do` of another function with the same parameters."""
        return (*self._head[1:], *self._body)

    def do(self, instruction: str) -> None:
        self._body.append(instruction)

    def value(self, instruction: str, element: str, lanes: int = 1) -> Register:
        name = f"%v{len(self._body)}"
        self._body.append(f"{name} = {instruction}")
        return Register(name, element, lanes)

    # Arithmetic.

    def binary(self, instruction: str, a: Integer, b: Integer) -> Register:
        a = _register(a)
        return self.value(f"{instruction} {a}, {_register(b).name}", a.element, a.lanes)

    def compare(self, instruction: str, a: Integer, b: Integer) -> Register:
        """With an instruction such as "icmp eq"."""
        return self.binary(instruction, a, b)._replace(element="i1")

    def select(self, condition: Register, a: Register, b: Register) -> Register:
        return self.value(f"select {condition}, {a}, {b}", a.element, a.lanes)

    def convert(self, instruction: str, x: Integer, element: str) -> Register:
        x = _register(x)
        return self.value(f"{instruction} {x} to {type_of(element, x.lanes)}", element, x.lanes)

    def intrinsic(self, name: str, *operands: Integer) -> Register:
        """One of LLVM's own functions, whose result is like its first operand."""
        like = _register(operands[0])
        return self.call(like.type, f"@llvm.{name}", *operands)._replace(
            element=like.element, lanes=like.lanes
        )

    def call(self, result: str, function: str, *operands: Integer) -> Register:
        instruction = f"call {result} {function}({', '.join(str(_register(x)) for x in operands)})"
        if result != "void":
            return self.value(instruction, result)
        self.do(instruction)
        return Register("poison", "void")

    # Vectors.

    def shuffle(self, a: Register, b: Register, lanes: Sequence[int]) -> Register:
        """These lanes of `a` and `b`, which are numbered as one vector."""
        if len(lanes) == 1:
            return self.lane(a if lanes[0] < a.lanes else b, lanes[0] % a.lanes)
        mask = f"<{len(lanes)} x i32> <{', '.join(f'i32 {lane}' for lane in lanes)}>"
        return self.value(f"shufflevector {a}, {b}, {mask}", a.element, len(lanes))

    def lane(self, x: Register, lane: int) -> Register:
        return x if x.lanes == 1 else self.value(f"extractelement {x}, i32 {lane}", x.element)

    def with_lane(self, x: Register, lane: int, new: Register) -> Register:
        if x.lanes == 1:
            return new
        return self.value(f"insertelement {x}, {new}, i32 {lane}", x.element, x.lanes)

    def spread(self, x: Register, lanes: int) -> Register:
        """A scalar in every lane. A vector stays as it is."""
        if x.lanes == lanes:
            return x
        if not x.name.startswith("%"):  # A constant.
            return Register(f"splat ({x})", x.element, lanes)
        first = self.with_lane(Register("poison", x.element, lanes), 0, x)
        return self.shuffle(first, first, [0] * lanes)

    def any(self, flags: Register) -> Register:
        return flags if flags.lanes == 1 else self.call("i1", "@llvm.vector.reduce.or", flags)

    def padded(self, x: Register, count: int, lanes: int, padding: Register) -> Register:
        """The first `count` lanes of `x`, and then a scalar up to `lanes`."""
        if count == lanes:
            return x
        if count == 1:
            return self.with_lane(self.spread(padding, lanes), 0, self.lane(x, 0))
        rest = self.spread(padding, x.lanes)
        return self.shuffle(x, rest, [*range(count), *[x.lanes] * (lanes - count)])

    # Memory.

    def stack(self, kind: str) -> Register:
        name = f"%s{len(self._head)}"
        self._head.append(f"{name} = alloca {kind}")
        return Register(name, "ptr")

    def offset(self, address: Register, count: Integer, size: Integer = 1) -> Register:
        """The address that is `count` times `size` bytes further on."""
        if count == 0 or size == 0:
            return address
        if isinstance(count, int) and isinstance(size, int):
            distance: Integer = count * size
        else:
            distance = count if size == 1 else self.binary("mul", count, size)
        return self.value(f"getelementptr i8, {address}, {_register(distance)}", "ptr")

    def load(self, address: Register, element: str, lanes: int = 1) -> Register:
        return self.value(f"load {type_of(element, lanes)}, {address}, align 1", element, lanes)

    def store(self, value: Integer, address: Register) -> None:
        self.do(f"store {_register(value)}, {address}, align 1")

    def word(self, table: Register, position: Integer, element: str = "i64") -> Register:
        return self.load(self.offset(table, position, WORD), element)

    # Control flow.

    def label(self) -> str:
        self._blocks += 1
        return f"b{self._blocks}"

    def jump(self, label: str) -> None:
        """Go to `label`, which starts here."""
        self.do(f"br label %{label}\n{label}:")

    def leave(self, label: str) -> None:
        """Go to a label that starts elsewhere."""
        self.do(f"br label %{label}\n{self.label()}:")

    def leave_if(self, condition: Register, label: str) -> None:
        rest = self.label()
        self.do(f"br {condition}, label %{label}, label %{rest}\n{rest}:")

    def finish(self, result: Integer | None = None) -> None:
        self.do("ret void" if result is None else f"ret {_register(result)}")

    @contextlib.contextmanager
    def when(self, condition: Register) -> Iterator[None]:
        inside, after = self.label(), self.label()
        self.do(f"br {condition}, label %{inside}, label %{after}\n{inside}:")
        yield
        self.jump(after)

    @contextlib.contextmanager
    def forever(self) -> Iterator[str]:
        """A loop. It yields the label that follows it, for `leave_if`."""
        top, after = self.label(), self.label()
        self.jump(top)
        yield after
        self.do(f"br label %{top}\n{after}:")

    @contextlib.contextmanager
    def loop(self, start: Integer, stop: Integer, step: Integer = 1) -> Iterator[Integer]:
        """As `for index in range(start, stop, step)`."""
        is_fixed = all(isinstance(x, int) for x in (start, stop, step))
        if is_fixed and len(range(start, stop, step)) == 1:  # type: ignore[arg-type]
            yield start
            return
        counter = Variable(self, start)
        with self.when(self.compare("icmp slt", start, stop)), self.forever() as after:
            yield (index := counter.get())
            counter.set(following := self.binary("add nsw", index, step))
            self.leave_if(self.compare("icmp sge", following, stop), after)
