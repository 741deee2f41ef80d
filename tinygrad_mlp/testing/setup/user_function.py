"""The user's function, arguments and models, as a function of float64 arrays alone."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from ...core.node import ancestry
from ...core.tensor import Tensor, as_tensor, wrap
from ...nn.module import Module
from ...nn.rehearsal import Rehearsal
from ...ops.slots import Contents, contents_of, is_computed, node_of, set_contents
from ...support.aliases import Array
from ...support.inputs.conversion import as_numbers
from ...support.introspection import names_in
from ...support.trees import leaves, map_leaves, rebuild
from .problem import leaf

Params = Module | Iterable[Tensor] | None

# Limits on the search for the models that `f` refers to: how many references to follow in a row,
# and the longest list or dict to look into. Both only bound the work.
_MAX_DEPTH, _MAX_ITEMS = 3, 100


class UserFunction:
    """Calls `f` with some of its arguments, and its parameters, replaced by given arrays."""

    def __init__(self, f: Callable[..., Any], inputs: Sequence[Any], params: Params) -> None:
        self.f = f
        self.inputs = tuple(map(_as_data, inputs))
        self.slots = leaves(self.inputs)
        self.labels = [
            f"input {position}" + (f", item {item}" if isinstance(x, list | tuple | dict) else "")
            for position, x in enumerate(self.inputs)
            for item in range(len(leaves(x)))
        ]
        # The slots that are differentiated.
        self.free = [i for i, x in enumerate(self.slots) if _kind(x) == "f"]

        owners = _owners(f, inputs)
        chosen = owners if params is None else _named(params)
        owners = [*owners, *chosen]
        self.parameters = [
            (name, tensor)
            for name, tensor in _tensors(chosen)
            if tensor.requires_grad and not is_computed(tensor)
        ]
        self._state = [tensor for _, tensor in _tensors(owners)]
        self._rehearsal = Rehearsal(*[owner for _, owner in owners])

    @property
    def arrays(self) -> list[Array]:
        values = [self.slots[i] for i in self.free] + [p.data for _, p in self.parameters]
        return [np.array(value, np.float64) for value in values]

    @property
    def names(self) -> list[str]:
        return [self.labels[i] for i in self.free] + [f"parameter {n}" for n, _ in self.parameters]

    def run(self, arrays: list[Array], recorded: bool) -> tuple[list[Tensor], list[Tensor]]:
        given = [leaf(array) for array in arrays]
        slots = [x.copy() if isinstance(x, np.ndarray) else x for x in self.slots]
        for i, tensor in zip(self.free, given, strict=False):
            slots[i] = tensor
        with self._rehearsal:
            for tensor in self._state:
                dtype = np.float64 if tensor.dtype.kind == "f" else tensor.dtype
                set_contents(tensor, Contents(tensor.data.astype(dtype, copy=False)))
            for (_, tensor), stand_in in zip(self.parameters, given[len(self.free) :], strict=True):
                set_contents(tensor, contents_of(stand_in))
            result = self.f(*rebuild(self.inputs, slots))
            outputs = [_as_output(x) for x in leaves(result) if x is not None]
            return [out for out in outputs if out.dtype.kind == "f"], given

    def include_integers(self) -> None:
        """Differentiate integer inputs too, unless they serve as labels, indices or settings."""
        # With nothing else to differentiate, Python ints and boolean arrays are candidates too.
        no_floats = not self.free and not self.parameters
        candidates = [
            x for x in self.inputs if isinstance(x, np.ndarray) or (no_floats and type(x) is int)
        ]
        for i, x in enumerate(self.slots):
            if _kind(x) in "iu" + "b" * no_floats and any(x is other for other in candidates):
                self.free = sorted([*self.free, i])
                if not self._affects_output(self.free.index(i)):
                    self.free.remove(i)

    def _affects_output(self, array: int) -> bool:
        try:
            outputs, given = self.run(self.arrays, True)
        except Exception:  # `f` needs integers here.
            return False
        return node_of(given[array]) in ancestry(*filter(None, map(node_of, outputs)))


def _as_data(value: Any) -> Any:
    """Tensors, pandas objects and lists of numbers as arrays, and all else as it is."""
    if isinstance(value, list) and value and all(_is_number(x) for x in leaves(value)):
        with contextlib.suppress(ValueError):  # A ragged list stays a list.
            return np.array(value)

    def convert(x: Any) -> Any:
        if isinstance(x, Tensor):
            return x.numpy()
        return as_numbers(x) if hasattr(x, "__array__") and not np.isscalar(x) else x

    return map_leaves(convert, value)


def _is_number(x: Any) -> bool:
    return isinstance(x, int | float | np.number)


def _kind(x: Any) -> str:
    """NumPy's letter for the kind of dtype, or "O" for what is not a number or an array."""
    return np.asarray(x).dtype.kind if _is_number(x) or isinstance(x, np.ndarray) else "O"


def _as_output(x: Any) -> Tensor:
    # A new Tensor, since `x` may be a parameter that is about to be restored.
    return wrap(x.data, node_of(x)) if isinstance(x, Tensor) else as_tensor(x)


Named = list[tuple[str, Any]]


def _named(params: Module | Iterable[Tensor]) -> Named:
    if isinstance(params, Module):
        return [("", params)]
    items = [params] if isinstance(params, Tensor) else list(params)
    if not all(isinstance(item, Module | Tensor) for item in items):
        raise TypeError("params must be a Module, or a list of Modules and Tensors.")
    return [(getattr(item, "name", None) or f"params[{i}]", item) for i, item in enumerate(items)]


def _owners(f: Any, inputs: Sequence[Any]) -> Named:
    """The Modules and Tensors that `f` is, is given, or refers to by name."""
    found: Named = [("", x) for x in leaves(list(inputs)) if isinstance(x, Module)]
    seen: set[int] = set()

    def explore(name: str, x: Any, depth: int) -> None:
        if isinstance(x, Module | Tensor):
            found.append((name, x))
        elif id(x) not in seen and depth:
            seen.add(id(x))
            for inner_name, inner in _references(name, x):
                explore(inner_name, inner, depth - 1)

    explore("", f, _MAX_DEPTH)
    return found


def _references(name: str, x: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(x, functools.partial):
        yield from [("", x.func), *[("", arg) for arg in x.args], *x.keywords.items()]
    elif inspect.ismethod(x):
        yield name, x.__self__
    elif inspect.isfunction(x):
        for variable, cell in zip(x.__code__.co_freevars, x.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                yield variable, cell.cell_contents
        yield from ((n, x.__globals__[n]) for n in names_in(x.__code__) if n in x.__globals__)
        yield from (("", default) for default in x.__defaults__ or ())
    elif type(x) in (list, tuple, dict) and len(x) <= _MAX_ITEMS:
        items = x.items() if isinstance(x, dict) else enumerate(x)
        yield from ((f"{name}[{key!r}]", item) for key, item in items)
    if callable(x) and "__wrapped__" in getattr(x, "__dict__", ()):  # By `tg.jit` or a decorator.
        yield name, x.__wrapped__


def _tensors(owners: Named) -> list[tuple[str, Tensor]]:
    """Each Tensor of the owners once, under its first name."""
    found: dict[int, tuple[str, Tensor]] = {}
    for prefix, owner in owners:
        named: Named = [("", owner)]
        if isinstance(owner, Module):
            named = [*owner.named_parameters(), *owner.named_buffers()]
        for name, tensor in named:
            found.setdefault(id(tensor), (".".join(filter(None, [prefix, name])), tensor))
    return list(found.values())
