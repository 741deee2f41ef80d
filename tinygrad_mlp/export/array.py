"""The stand-in for an array, on which a NumPy call writes nodes of the graph."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..core.conversion import Mapped, TensorBase, value_of
from ..ops.aliases import Function
from ..ops.common import TABLE
from ..ops.decompositions import DECOMPOSITIONS, apply_if_covered
from ..ops.stand_ins import BINARY, OTHERS, ArrayMethods
from ..ops.trees import leaves, map_leaves, rebuild
from .graph import Wire, element_type, graph, refusal

RULES: dict[Any, Callable[..., Any]] = {}
"""By NumPy's function: one that writes its nodes, or gives NotImplemented for these arguments."""

PYTHON_NUMBERS = (bool, int, float)
REWRITE = "Write it with NumPy's arithmetic, reductions, products, indexing and reshaping."


def rule(*functions: Any) -> Callable[[Function], Function]:
    """Register the way to export each of NumPy's `functions`."""

    def register(implementation: Function) -> Function:
        RULES.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def reuse(*functions: Any) -> None:
    """Export these by Tensor's own versions, which must be written with other NumPy calls."""
    for function in functions:
        RULES[function] = _giving_arrays(TABLE[function])


def _giving_arrays(function: Any) -> Any:
    @functools.wraps(function)
    def on_arrays(*args: Any, **kwargs: Any) -> Any:
        return map_leaves(value_of, function(*args, **kwargs))

    return on_arrays


class View(NamedTuple):
    """How an array that shares the memory of `base` is read again, and written."""

    base: Symbolic
    seen: Wire  # The base's, when the view was last read.
    read: Callable[[], Symbolic]


class Symbolic(ArrayMethods):
    """An array or a number that the file computes. Its shape holds a `Size` for each free axis.

    Each call also runs on the `example`, which is what the value holds in this run. So NumPy itself
    raises the errors, chooses the dtypes and decides what is a view.
    """

    __array_priority__ = 1000

    def __init__(self, wire: Wire, shape: Sequence[Any], example: Any = None) -> None:
        element_type(wire.dtype)  # It refuses complex numbers.
        self._wire, self.shape, self.dtype = wire, tuple(shape), wire.dtype
        self.graph = graph()
        self.example = np.zeros(example_of(self.shape), self.dtype) if example is None else example
        self.view: View | None = None
        self.put: Callable[[Symbolic], None] | None = None  # A view's way to write to its base.

    if TYPE_CHECKING:  # The operators are added below.

        def __mul__(self, other: Any) -> Any: ...

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance` takes the same branch as in the model's own runs."""
        return type(self.example)

    @property
    def wire(self) -> Wire:
        self.check_is_current()
        if self.view is not None and (seen := self.view.base.wire) != self.view.seen:
            self._wire, self.view = self.view.read().wire, self.view._replace(seen=seen)
        return self._wire

    def check_is_current(self) -> None:
        if self.graph is not graph():
            raise refusal(
                "a value that the model kept from an earlier call",
                "A file has no state. Return the value, and take it as an input.",
            )

    def store(self, new: Any) -> None:
        """Take the contents of `new`, which has this shape."""
        if self.view is None:
            self._wire = lift(new, self.dtype).wire
        elif self.put is None:
            raise refusal("a write to this kind of view", "Write to its base by an index.")
        else:
            self.put(lift(new, self.dtype))

    # NumPy's protocols.

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(issubclass(kind, TensorBase | Mapped) for kind in types):
            return NotImplemented
        return call(function, *args, **kwargs)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if any(isinstance(x, TensorBase | Mapped) for x in (*inputs, *kwargs.get("out", ()))):
            return NotImplemented
        if method != "__call__":
            return call(getattr(ufunc, method), *inputs, **kwargs)
        if "out" not in kwargs:
            return call(ufunc, *inputs, **kwargs)
        out, where = kwargs.pop("out")[0], kwargs.pop("where", True)
        new = call(ufunc, *inputs, **kwargs)
        ufunc(*example_of(inputs), out=writable(out).example, where=example_of(where), **kwargs)
        new = new if where is True else np.where(where, new.astype(out.dtype), out)
        out.store(np.broadcast_to(new, out.shape))
        return out

    def __getitem__(self, index: Any) -> Any:
        return call(operator.getitem, self, index)

    def __setitem__(self, index: Any, values: Any) -> None:
        call(operator.setitem, self, index, values)

    # An array's attributes and methods.

    ndim = property(lambda self: len(self.shape))
    size = property(lambda self: math.prod(self.shape))
    itemsize = property(lambda self: self.dtype.itemsize)
    nbytes = property(lambda self: self.size * self.itemsize)
    strides = property(lambda self: np.asarray(self.example).strides)
    flags = property(lambda self: np.asarray(self.example).flags)
    base = property(lambda self: self.view.base if self.view else self.example.base)
    real = property(np.real)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.example, name):
            raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
        if (method := self._as_function(name)) is None:
            raise refusal(f".{name} of a computed value", REWRITE)
        return method

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        return call(np.reshape, self, shape[0] if len(shape) == 1 else shape, order=order)

    def astype(self, dtype: Any, *args: Any, **kwargs: Any) -> Any:
        is_number = type(self.example) in PYTHON_NUMBERS  # As in `Tensor(len(x))`.
        converted = (np.array(self.example) if is_number else self.example).astype(
            dtype, *args, **kwargs
        )
        if converted is self.example:
            return self
        return Symbolic(lift(self, dtype).wire, self.shape, converted)

    def __copy__(self, *memo: Any) -> Any:
        return self.copy("K") if isinstance(self.example, np.ndarray) else self

    __deepcopy__ = __copy__

    def item(self) -> Symbolic:
        number = self.example.item()
        return Symbolic(lift(self.reshape(()), type(number)).wire, (), number)

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __repr__(self) -> str:
        return f"<{self.dtype} of shape {self.shape}>"

    def __format__(self, spec: str) -> str:
        return repr(self)

    # What Python can do only with a plain value.

    def __len__(self) -> int:
        return int(self.shape[0]) if self.shape else len(self.example)

    def __iter__(self) -> Iterator[Any]:
        return iter([self[row] for row in range(self.__len__())])

    def __bool__(self) -> bool:
        raise refusal(
            "a branch on a computed value or on the batch size, which the file would take for "
            "every input",
            "Use np.where in place of if, and np.maximum in place of max.",
        )

    def _as_plain(self, *args: Any, **kwargs: Any) -> Any:
        raise refusal(
            "turning a computed value into a plain number or array",
            "Keep it a Tensor: use NumPy's functions in place of the math module, and wrap a plain "
            "array in a Tensor before you index it with a computed value or write one into it.",
        )

    __index__ = __int__ = __float__ = __round__ = __array__ = _as_plain
    __contains__ = __hash__ = _as_plain


def is_symbolic(x: Any) -> bool:
    return issubclass(type(x), Symbolic)


def has_symbolic(tree: Any) -> bool:
    parts = [(x.start, x.stop, x.step) if type(x) is slice else x for x in leaves(tree)]
    return any(map(is_symbolic, leaves(parts)))


def example_of(tree: Any) -> Any:
    def plain(x: Any) -> Any:
        if type(x) is slice:
            return slice(*map(plain, (x.start, x.stop, x.step)))
        return x.example if is_symbolic(x) else x

    return map_leaves(plain, tree)


def lift(x: Any, dtype: Any = None) -> Any:
    """Anything like an array as a `Symbolic`, in `dtype` if one is given."""
    if isinstance(x, list | tuple) and has_symbolic(x):
        x = np.stack([lift(each) for each in x])
    if is_symbolic(x):
        if dtype is None or (x.dtype == dtype and type(x.example) not in PYTHON_NUMBERS):
            return x
        return Symbolic(graph().cast(x.wire, dtype), x.shape)
    if isinstance(x, np.ma.MaskedArray | np.matrix) or hasattr(x, "iloc"):
        raise refusal(f"a {type(x).__name__}, whose own rules may apply", "Use np.asarray of it.")
    array = np.asarray(x, dtype).view()
    array.flags.writeable = False  # Its owner would not see what is written.
    return Symbolic(graph().constant(array), array.shape, array)


def node(kind: str, *inputs: Any, shape: Any = None, dtype: Any = None, **attributes: Any) -> Any:
    """One node's result, which by default has the first input's shape and dtype.

    A list among the inputs stands for a vector of integers and sizes.
    """
    wires = [graph().integers(x) if type(x) is list else lift(x).wire for x in inputs]
    wire = graph().op(kind, *wires, dtype=dtype, **attributes)
    return Symbolic(wire, np.shape(inputs[0]) if shape is None else shape)


def writable(target: Any) -> Any:
    if not is_symbolic(target):
        raise refusal(
            "writing a computed value into a plain array",
            "Write `a = a + x` in place of `a += x`, or wrap the array in a Tensor.",
        )
    return target


def owner(x: Any) -> Any:
    """The plain array that owns the memory of `x`, or of its example."""
    x = example_of(x)
    while getattr(x, "base", None) is not None:
        x = x.base
    return x


def _translated(function: Any, args: Any, kwargs: Any) -> Any:
    name = getattr(function, "__name__", "a call")
    if isinstance(ufunc := getattr(function, "__self__", function), np.ufunc):
        name = f"the ufunc {ufunc.__name__}" + ("" if ufunc is function else f".{name}")
        function = np.ufunc if ufunc is function else getattr(np.ufunc, function.__name__)
        args = (ufunc, *args)
    if (translate := RULES.get(function) or DECOMPOSITIONS.get(function)) is None:
        raise refusal(f"{name}, which has no translation to ONNX", REWRITE)
    found = apply_if_covered(translate, args, kwargs)
    if found is NotImplemented:
        raise refusal(f"{name}, which has no translation to ONNX for these arguments", REWRITE)
    return found


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Make a NumPy call on the examples, and write its nodes."""
    if function in QUESTIONS:
        return QUESTIONS[function](*args, **kwargs)
    expected = function(*example_of(args), **example_of(kwargs))
    first = args[0] if args else next(iter(kwargs.values()))
    # Even if NumPy hands the example back: it may have written to it, or do more to a single row.
    found = _translated(function, args, kwargs)
    if is_symbolic(first) and expected is first.example and isinstance(expected, np.ndarray):
        return first
    if expected is None:  # It has written to an argument.
        return None

    def result(at: int, example: Any, made: Any) -> Symbolic:
        assert example_of(made.shape) == np.shape(example), (function, made, np.shape(example))
        is_empty = any(type(side) is int and side == 0 for side in made.shape)
        # Several operators give the wrong shape for no elements, or fail.
        content = _nothing(made.shape) if is_empty else made
        new = Symbolic(lift(content, np.result_type(example)).wire, made.shape, example)
        if is_symbolic(first) and isinstance(example, np.ndarray) and owner(new) is owner(first):
            new.view = View(first, first.wire, lambda: again()[at])
            if owner(made) is owner(first):
                new.put = made.store
            elif made.view is None:  # A view of a copy could not pass a write on.
                new.put = made.put
        return new

    def again() -> list[Any]:
        return leaves(_translated(function, args, kwargs))

    pairs = enumerate(zip(leaves(expected), leaves(found), strict=True))
    return rebuild(expected, [result(at, *pair) for at, pair in pairs])


def _nothing(shape: Sequence[Any]) -> Any:
    return node("ConstantOfShape", list(shape), shape=shape, dtype=np.float32)


def _on_examples(function: Any) -> Callable[..., Any]:
    return lambda *args, **kwargs: function(*example_of(args), **kwargs)


QUESTIONS: dict[Any, Callable[..., Any]] = {
    np.shape: lambda a: a.shape,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.may_share_memory: lambda a, b: owner(a) is owner(b),
    **{f: _on_examples(f) for f in (np.ndim, np.result_type, np.can_cast, np.iscomplexobj)},
}
"""NumPy's functions that give no array."""


def _define_operator(name: str, ufunc: Any) -> None:
    def apply(*operands: Any) -> Any:
        if any(isinstance(x, TensorBase | Mapped | str | None) for x in operands):
            return NotImplemented
        examples = example_of(operands)
        if isinstance(examples[-1], list | tuple) and type(examples[0]) in PYTHON_NUMBERS:
            return NotImplemented
        if not all(type(x) in PYTHON_NUMBERS for x in examples):
            return ufunc(*operands)
        # Python's own numbers give another, which adopts the dtype of the array that it meets.
        number = getattr(operator, f"__{name}__")(*examples)
        dtype = np.result_type(number, *examples)
        return Symbolic(ufunc(*[lift(x, dtype) for x in operands]).wire, (), number)

    def update(self: Symbolic, other: Any) -> Any:
        is_array = isinstance(self.example, np.ndarray)
        return ufunc(self, other, out=self) if is_array else NotImplemented

    setattr(Symbolic, f"__{name}__", apply)
    if name in BINARY:
        setattr(Symbolic, f"__r{name}__", lambda self, other: apply(other, self))
        setattr(Symbolic, f"__i{name}__", update)


for _name, _ufunc in (BINARY | OTHERS).items():
    _define_operator(_name, _ufunc)
