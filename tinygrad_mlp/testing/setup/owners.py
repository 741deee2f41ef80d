"""Finding the Modules and Tensors that a function uses, and names for them."""

import contextlib
import functools
import inspect
import sys
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ...core.mode import Observer, Options, Run
from ...core.node import ancestry, clock
from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ...nn.module import Module
from ...nn.rehearsal import Rehearsal
from ...ops.slots import node_of, owner_of
from ...ops.trees import leaves
from ..diagnosis.errors import GradientError

Named = list[tuple[str, Any]]

# Limits on the search for the models that `f` refers to: how many references to follow in a row,
# and the longest list or dict to look into. Both only bound the work.
_MAX_DEPTH, _MAX_ITEMS = 3, 100

# Where other libraries call the forward half of a hand-written derivative.
_CUSTOM_DERIVATIVES = {
    "torch.autograd.function": "a torch.autograd.Function. Check testing.from_torch(f)",
    "jax._src.custom_derivatives": "a JAX custom derivative. Check testing.from_jax(f)",
    "autograd.tracer": "a HIPS autograd primitive. Check testing.from_gradient(f, jacobian(f))",
}


class Discovery(Observer):
    """Sees one run: the Modules that are called, and the trainable Tensors that ops are given.

    Each Module is rehearsed from its first call on, until `undo` is closed.
    """

    def __init__(self) -> None:
        self.undo = contextlib.ExitStack()
        self.modules: dict[int, Module] = {}
        self._seen: set[int] = set()
        self._first_order = next(clock)
        self._callers = _CUSTOM_DERIVATIVES.keys() & sys.modules.keys()

    def module(self, module: Any, run: Run, args: Sequence[Any], options: Options) -> Any:
        if id(module) not in self._seen:
            self._seen.update(id(inner) for _, inner in module.named_modules())
            self.modules[id(module)] = module
            self.undo.enter_context(Rehearsal(module))
        return run(*args, **options)

    def computed(
        self, op: Primitive, inputs: Sequence[Any], options: Options, result: Tensor
    ) -> None:
        frame: Any = sys._getframe() if self._callers and result.requires_grad else None
        while frame is not None and frame.f_globals.get("__name__") != _RUNNER:
            if (home := frame.f_globals.get("__name__")) in self._callers:
                raise GradientError(
                    "nothing could be checked: the hand-written backward would never run, because "
                    f"our Tensors were given to {_CUSTOM_DERIVATIVES[home]} instead."
                )
            frame = frame.f_back

    def parameters(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """The leaves in the outputs' graph that are older than the run, oldest first."""
        roots = [*filter(None, map(node_of, outputs))]
        # What was computed before the run is a constant, so the search does not go through it.
        new = [x for x in ancestry(*roots, since=self._first_order) if x.order > self._first_order]
        used = {*roots, *(parent for node in new for parent in node.parents if parent)}
        old = [node for node in used if node.op is None and node.order < self._first_order]
        owners = map(owner_of, sorted(old, key=lambda node: node.order))
        return [owner for owner in owners if owner is not None]


_RUNNER = f"{__package__}.user_function"


def given_as_params(params: Module | Iterable[Tensor]) -> Named:
    if isinstance(params, Module):
        return [("", params)]
    items = [params] if isinstance(params, Tensor) else list(params)
    if not all(isinstance(item, Module | Tensor) for item in items):
        raise TypeError("params must be a Module, or a list of Modules and Tensors.")
    return [(getattr(item, "name", None) or f"params[{i}]", item) for i, item in enumerate(items)]


def referred_to(f: Any, inputs: Sequence[Any], *, through_attributes: bool = False) -> Named:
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
            is_instance = not (inspect.ismodule(x) or inspect.isroutine(x) or inspect.isclass(x))
            if through_attributes and is_instance:
                for key, inner in getattr(x, "__dict__", {}).items():
                    explore(f"{name}.{key}".lstrip("."), inner, depth - 1)

    explore("", f, _MAX_DEPTH + 2 * through_attributes)
    for x in leaves(list(inputs)) if through_attributes else ():
        if not isinstance(x, Tensor):
            explore("", x, _MAX_DEPTH)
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


def tensors_of(owners: Named) -> list[tuple[str, Tensor]]:
    """Each Tensor of the owners once, under its first name."""
    found: dict[int, tuple[str, Tensor]] = {}
    for prefix, owner in owners:
        named: Named = [("", owner)]
        if isinstance(owner, Module):
            named = [*owner.named_parameters(), *owner.named_buffers()]
        for name, tensor in named:
            found.setdefault(id(tensor), (".".join(filter(None, [prefix, name])), tensor))
    return list(found.values())


def names_in(code: types.CodeType) -> list[str]:
    """The global and attribute names in a function, and in the code nested in it."""
    inner = [each for each in code.co_consts if isinstance(each, types.CodeType)]
    return [*code.co_names, *[name for each in inner for name in names_in(each)]]
