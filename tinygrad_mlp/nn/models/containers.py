"""Modules that hold modules or parameters. These are attributes, named by position or by key."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar, Generic, Self, TypeVar, overload

import numpy as np

from ...core.tensor import Tensor
from ..module import Module
from ..parameter import Parameter

Member = TypeVar("Member")
Part = TypeVar("Part")  # The type of a slice.


class _Container(Module, Generic[Member]):
    _member_class: ClassVar[type] = Module

    def _entries(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if isinstance(value, self._member_class)
        }

    def __len__(self) -> int:
        return len(self._entries())

    def _checked(self, module: Any) -> Any:
        if isinstance(module, Module):
            return module
        if isinstance(module, type):
            remedy = f"Create one: {module.__name__}(...)."
        elif isinstance(module, list | tuple):
            remedy = "Unpack the list with *."
        else:
            remedy = "Call a function from the forward method of a Module."
        raise TypeError(f"{type(self).__name__} holds Modules, not {module!r}. {remedy}")

    def add_module(self, name: str, module: Any) -> None:
        """Add a member under `name`, or replace the one that has it."""
        taken = hasattr(self, name) and name not in self._entries()
        if not name or "." in name or taken:
            raise ValueError(f"a member needs an unused name without dots, not {name!r}.")
        setattr(self, name, self._checked(module))


class _OfParameters(_Container[Parameter]):
    _member_class = Parameter

    def _checked(self, module: Any) -> Parameter:
        if not isinstance(module, Tensor | np.ndarray):
            raise TypeError(
                f"{type(self).__name__} holds Parameters, not a {type(module).__name__}. Wrap "
                "numbers in nn.Parameter, and put modules in a ModuleList or ModuleDict."
            )
        return module if isinstance(module, Parameter) else self._counterpart(Parameter)(module)

    def extra_repr(self) -> str:
        return ", ".join(f"{name}: {member.shape}" for name, member in self._entries().items())


class _Ordered(_Container[Member], Generic[Member, Part]):
    def __iter__(self) -> Iterator[Member]:
        return iter(self._entries().values())

    @overload
    def __getitem__(self, index: int) -> Any: ...  # The member's own type is not known.
    @overload
    def __getitem__(self, index: slice) -> Part: ...
    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._part(dict(list(self._entries().items())[index]))
        return getattr(self, self._name_at(index))

    def __setitem__(self, index: int, module: Member) -> None:
        self.add_module(self._name_at(index), module)

    def __delitem__(self, index: int | slice) -> None:
        modules = list(self)
        del modules[index]
        self._renumber(modules)

    def append(self, module: Member) -> Self:
        position = len(self)
        while hasattr(self, str(position)):  # A slice of a Sequential keeps its old numbers.
            position += 1
        self.add_module(str(position), module)
        return self

    def extend(self, modules: Iterable[Member]) -> Self:
        for module in [self._checked(module) for module in modules]:
            self.append(module)
        return self

    def __iadd__(self, modules: Iterable[Member]) -> Self:
        return self.extend(modules)

    def insert(self, index: int, module: Member) -> Self:
        modules = list(self)
        modules.insert(index, self._checked(module))
        self._renumber(modules)
        return self

    def _name_at(self, index: int) -> str:
        names = list(self._entries())
        if not -len(names) <= index < len(names):
            raise IndexError(f"index {index} is out of range for {len(names)} modules.")
        return names[index]

    def _renumber(self, modules: list[Member]) -> None:
        for name in self._entries():
            delattr(self, name)
        self.extend(modules)

    def _part(self, entries: dict[str, Member]) -> Part:
        raise NotImplementedError


class Sequential(_Ordered[Module, "Sequential"]):
    """Layers applied one after another. Pass them in order, or as one dict of names to layers."""

    def __init__(self, *layers: Module | Mapping[str, Module]) -> None:
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            for name, layer in layers[0].items():
                self.add_module(name, layer)
        else:
            self.extend(map(self._checked, layers))

    def forward(self, input: Any) -> Tensor | Any:
        for layer in tuple(vars(self).values()):
            if isinstance(layer, Module):
                input = layer(input)
        return input

    def _part(self, entries: dict[str, Module]) -> "Sequential":
        return self._counterpart(Sequential)(entries)


class ModuleList(_Ordered[Module, "ModuleList"]):
    """A list of modules. A plain list works as well, and gives the same state keys."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(modules or ())

    def _part(self, entries: dict[str, Module]) -> "ModuleList":
        return self._counterpart(ModuleList)(entries.values())


class ParameterList(_OfParameters, _Ordered[Parameter, "ParameterList"]):
    """A list of parameters. A Tensor or an array that is put in is copied into a new Parameter."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        self.extend(() if values is None else values)

    def _part(self, entries: dict[str, Parameter]) -> "ParameterList":
        return self._counterpart(ParameterList)(entries.values())


class _Keyed(_Container[Member]):
    def __getitem__(self, key: str) -> Member:
        member: Member = self._entries()[key]
        return member

    def __setitem__(self, key: str, module: Member) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def keys(self) -> Iterable[str]:
        return self._entries().keys()

    def values(self) -> Iterable[Member]:
        return self._entries().values()

    def items(self) -> Iterable[tuple[str, Member]]:
        return self._entries().items()

    def pop(self, key: str) -> Member:
        module = self[key]
        delattr(self, key)
        return module

    def update(self, modules: Mapping[str, Member] | Iterable[tuple[str, Member]]) -> None:
        checked = {key: self._checked(module) for key, module in dict(modules).items()}
        for key, module in checked.items():
            self.add_module(key, module)


class ModuleDict(_Keyed[Module]):
    """A dict of modules, which are attributes too."""

    def __init__(
        self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None
    ) -> None:
        self.update(modules or {})


class ParameterDict(_OfParameters, _Keyed[Parameter]):
    """A dict of parameters. As in PyTorch, those of a plain dict are added in sorted order."""

    def __init__(
        self, parameters: Mapping[str, Any] | Iterable[tuple[str, Any]] | None = None
    ) -> None:
        self.update(parameters or {})

    def get(self, key: str, default: Any = None) -> Any:
        return self._entries().get(key, default)

    def update(self, parameters: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        if isinstance(parameters, Mapping) and not isinstance(parameters, OrderedDict):
            parameters = sorted(parameters.items())
        super().update(parameters)
