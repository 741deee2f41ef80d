"""Module, with PyTorch's rules for what belongs to one."""

from __future__ import annotations

from collections import OrderedDict, UserDict
from collections.abc import Callable, MutableMapping
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from ... import nn
from ...nn.module import Part, state_of
from ..missing import no_attribute
from ..tensors import Tensor
from .options import accepting
from .parameter import Parameter

Member = TypeVar("Member")


class Module(nn.Module):
    """A function with parameters. Subclass it, set attributes in `__init__` and write `forward`.

    Parameters and modules count only as attributes, or in containers such as `ModuleList`.
    """

    _tensor_class = Tensor
    _nestings = ()
    _counterparts: ClassVar[dict[type, Any]] = {nn.Parameter: Parameter}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith(__package__) and hasattr(nn, cls.__name__):
            layer = getattr(nn, cls.__name__)
            cls._counterparts[layer], cls.__doc__ = cls, layer.__doc__

    @classmethod
    def _counterpart(cls, part: Part) -> Part:
        return cls._counterparts[part]  # type: ignore[no-any-return]

    def named_modules(
        self, memo: None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> list[tuple[str, nn.Module]]:
        """This module, under the path `prefix`, and every module inside it."""
        if memo is not None:
            raise NotImplementedError("there is no memo. Filter the result of named_modules().")
        return _under(prefix, super().named_modules(remove_duplicate=remove_duplicate))

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> list[tuple[str, Any]]:
        """Each parameter under the first path that leads to it, or under all of them."""
        found = super().named_parameters(recurse=recurse, remove_duplicate=remove_duplicate)
        return _under(prefix, found)

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> list[tuple[str, Any]]:
        found = super().named_buffers(recurse=recurse, remove_duplicate=remove_duplicate)
        return _under(prefix, found)

    def get_submodule(self, target: str) -> nn.Module:
        """The module at a path such as "encoder.layers.0"."""
        return self._at(target, self.named_modules(remove_duplicate=False))

    def get_parameter(self, target: str) -> Any:
        """The parameter at a path such as "layers.0.weight"."""
        return self._at(target, self.named_parameters(remove_duplicate=False))

    def _at(self, path: str, named: list[tuple[str, Member]]) -> Member:
        if path not in (members := dict(named)):
            raise AttributeError(f"{type(self).__name__} has none at {path!r}, only {[*members]}.")
        return members[path]

    def named_children(self) -> list[tuple[str, nn.Module]]:
        return _Listing(super().named_children())

    def parameters(self, recurse: bool = True) -> list[Any]:
        return _Listing(super().parameters(recurse))

    def buffers(self, recurse: bool = True) -> list[Any]:
        return _Listing(super().buffers(recurse))

    def modules(self) -> list[nn.Module]:
        return _Listing(super().modules())

    def children(self) -> list[nn.Module]:
        return _Listing(super().children())

    def state_dict(
        self, *, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """The parameters and persistent buffers. They follow the model: to keep them, deepcopy."""
        state = OrderedDict() if destination is None else destination
        for key, tensor in state_of(self).items():
            state[prefix + key] = tensor if keep_vars else tensor.detach()
        return state

    load_state_dict = accepting(nn.Module.load_state_dict, "assign")

    @property
    def _modules(self) -> MutableMapping[str, Any]:
        return _Members(self, lambda name, value: isinstance(value, nn.Module))

    @property
    def _parameters(self) -> MutableMapping[str, Any]:
        return _Members(self, lambda name, value: isinstance(value, nn.Parameter))

    @property
    def _buffers(self) -> MutableMapping[str, Any]:
        return _Members(self, lambda name, value: name in self._is_saved)

    if not TYPE_CHECKING:  # To a type checker, a class with `__getattr__` has every name.

        def __getattr__(self, name):
            if isinstance(getattr(type(self), name, None), property):
                return object.__getattribute__(self, name)  # For the error from inside it.
            raise no_attribute(type(self), "nn.Module", name)


class _Listing(list[Any]):
    """A list that `next` can read too, as it can PyTorch's generators."""

    def __next__(self) -> Any:
        if not self:
            raise StopIteration
        return self.pop(0)


def _under(prefix: str, named: list[tuple[str, Any]]) -> _Listing:
    return _Listing((".".join(filter(None, [prefix, name])), x) for name, x in named)


class _Members(UserDict[str, Any]):
    """Some of a module's attributes, as the dict in which PyTorch keeps them."""

    def __init__(self, module: Module, belongs: Callable[[str, Any], bool]) -> None:
        self._module, self._belongs = module, belongs

    @property
    def data(self) -> dict[str, Any]:  # type: ignore[override]
        return {name: x for name, x in vars(self._module).items() if self._belongs(name, x)}

    def __setitem__(self, name: str, value: Any) -> None:
        if value is not None and not self._belongs(name, value):
            raise NotImplementedError(
                f"{name} cannot be set to a {type(value).__name__} here. Use add_module, "
                "register_parameter or register_buffer. For computed weights, use "
                "tg.nn.functional_call."
            )
        setattr(self._module, name, value)

    def __delitem__(self, name: str) -> None:
        delattr(self._module, name)
