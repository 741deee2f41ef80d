"""Module, the base class of layers and models."""

from __future__ import annotations

import functools
import reprlib
import textwrap
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, ParamSpec, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from ..core.conversion import PLAIN, Array, Shape, value_of
from ..core.mode import current_mode, observed
from ..core.tensor import Tensor
from ..ops.aliases import MaybeNone
from ..ops.device import Device, check_device, no_device
from ..ops.hooks import RemovableHandle
from ..ops.kinds import as_kind, kind_of
from ..ops.methods.spellings import NOT_GIVEN, dtype_for
from ..ops.slots import set_data, zero_grad
from ..ops.trees import map_leaves
from ..transforms.recomputation import Recomputed
from ._hooks import Hook, add_hook, run_with_hooks
from ._state import IncompatibleKeys, load_state
from .parameter import Parameter, float_dtype

if TYPE_CHECKING:
    from .summary import Summary

Inputs = ParamSpec("Inputs")
Part = TypeVar("Part", bound=type)
Output = TypeVar("Output", covariant=True)


class _HasForward(Protocol[Inputs, Output]):
    """This is how type checkers learn that `model(x)` has the signature of its `forward`."""

    def forward(self, *inputs: Inputs.args, **options: Inputs.kwargs) -> Output: ...


class Module:
    """A function with parameters. Subclass it, set attributes in `__init__` and write `forward`.

    Parameters and submodules are ordinary attributes. They are looked for afresh at each request,
    also inside lists, tuples and dicts, so nothing has to be registered.
    """

    training = True
    _is_saved: Mapping[str, bool] = {}  # For each buffer. Replaced, never changed in place.
    _call_hooks: tuple[Hook, ...] = ()  # Likewise.
    _settings: ClassVar[tuple[str, ...]] = ()  # The attributes that the repr shows.
    _trained: ClassVar[tuple[str, ...]] = ()  # The Parameters that `reset_parameters` fills.
    _tensor_class: ClassVar[type[Tensor]] = Tensor  # Of its parameters, and the data it is given.
    _nestings: ClassVar[Any] = (list, tuple, dict, deque)  # Searched for members.

    @classmethod
    def _counterpart(cls, part: Part) -> Part:
        """The class to build a part from: `part`, or its counterpart in the layer's namespace."""
        return part

    def _new_parameter(self, shape: Shape | int, dtype: DTypeLike | None) -> Parameter:
        """Zeros, for `reset_parameters` to fill."""
        return self._counterpart(Parameter)(np.zeros(shape, float_dtype(dtype, self._tensor_class)))

    def _optional_parameter(
        self, is_wanted: bool, shape: Shape | int, dtype: DTypeLike | None
    ) -> Parameter | MaybeNone:
        return self._new_parameter(shape, dtype) if is_wanted else None

    def _set_attribute(self, name: str, value: Any) -> None:
        is_data = isinstance(value, Tensor | np.ndarray) and not isinstance(value, Parameter)
        if is_data and isinstance(getattr(self, name, None), Parameter):
            raise TypeError(
                f"{type(self).__name__}.{name} is a Parameter, and would no longer be trained or "
                f"saved. Assign nn.Parameter(value), or set .{name}.data. For a computed weight, "
                "call the layer's function in nn.functional."
            )
        object.__setattr__(self, name, value)

    if not TYPE_CHECKING:  # To a type checker, a class with `__setattr__` takes every name.
        __setattr__ = _set_attribute

    def forward(self, *inputs: Any, **options: Any) -> Tensor | Any:
        """The computation. Write it in a subclass, and run it by calling the module itself."""
        raise NotImplementedError(f"{type(self).__name__} has no forward method. Define one.")

    def __call__(
        self: _HasForward[Inputs, Output], *inputs: Inputs.args, **options: Inputs.kwargs
    ) -> Output:
        """Run `forward`. An error from it gains the path of the layer that raised it."""
        mode, run = current_mode(), self.forward
        if self._call_hooks:  # type: ignore[attr-defined]
            run = functools.partial(run_with_hooks, self)
        if mode.observers or mode.watchers:
            run = observed((*mode.watchers, *mode.observers), "module", self, run)
        try:
            return run(*inputs, **options) if options else run(*inputs)  # type: ignore[call-arg]
        except (ValueError, IndexError, TypeError) as error:
            _name_the_layer(error, self)
            raise

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before each `forward`. A result replaces the arguments.

        With `with_kwargs`, it is `hook(module, args, kwargs)`, and a result is the new pair.
        """
        return add_hook(self, Hook(hook, True, with_kwargs), prepend)

    def register_forward_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args, output)` after each `forward`. A result replaces the output.

        With `with_kwargs`, it is `hook(module, args, kwargs, output)`.
        """
        return add_hook(self, Hook(hook, False, with_kwargs), prepend)

    def named_modules(self, *, remove_duplicate: bool = True) -> list[tuple[str, Module]]:
        """This module, under the path "", and every module inside it."""
        found = list(_walk(self, "", ()))
        return _unique(found) if remove_duplicate else found

    def modules(self) -> list[Module]:
        return [module for _, module in self.named_modules()]

    def named_children(self) -> list[tuple[str, Module]]:
        """The modules directly inside this one."""
        return _unique(_members(self, Module))

    def children(self) -> list[Module]:
        return [child for _, child in self.named_children()]

    def named_parameters(
        self, *, recurse: bool = True, remove_duplicate: bool = True
    ) -> list[tuple[str, Parameter]]:
        """Each parameter once, frozen ones included, under the first path that leads to it."""
        found = _gather(self, _own_parameters, recurse)
        return _unique(found) if remove_duplicate else found

    def parameters(self, recurse: bool = True) -> list[Parameter]:
        return [parameter for _, parameter in self.named_parameters(recurse=recurse)]

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """PyTorch's spelling of setting an attribute to a Parameter, or to None."""
        _register(self, name, param, Parameter)

    def add_module(self, name: str, module: Module | None) -> None:
        """PyTorch's spelling of setting an attribute to a Module, or to None."""
        _register(self, name, module, Module)

    def register_buffer(self, name: str, tensor: Any, persistent: bool = True) -> None:
        """Set an attribute that is state but not trained. If `persistent`, it is saved too."""
        if not name or "." in name or (hasattr(self, name) and name not in self._is_saved):
            raise ValueError(f"a buffer needs an unused name without dots, not {name!r}.")
        setattr(self, name, None if tensor is None else _as_buffer(self, tensor))
        self._is_saved = {**self._is_saved, name: persistent}

    def named_buffers(
        self, *, recurse: bool = True, remove_duplicate: bool = True
    ) -> list[tuple[str, Tensor]]:
        found = _gather(self, _own_buffers, recurse)
        return _unique(found) if remove_duplicate else found

    def buffers(self, recurse: bool = True) -> list[Tensor]:
        return [buffer for _, buffer in self.named_buffers(recurse=recurse)]

    def state_dict(self) -> dict[str, Array]:
        """Copies of the parameters and persistent buffers. A tied weight is under all its paths."""
        return {key: value_of(tensor).copy() for key, tensor in state_of(self).items()}

    def load_state_dict(
        self, state_dict: Mapping[str, Any], strict: bool = True
    ) -> IncompatibleKeys:
        """Copy values in, keeping each Tensor and its dtype. On an error nothing has changed."""
        return load_state(state_of(self), state_dict, strict)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module, children before their parent."""
        for _, module in _unique(list(_walk(self, "", (), parent_first=False))):
            fn(module)
        return self

    def train(self, mode: bool = True) -> Self:
        """Switch dropout and batch normalisation to their training behaviour, or away from it."""
        if not isinstance(mode, bool):
            raise TypeError("train(mode) takes True or False. To fit a model to data, use tg.fit.")
        self.training = mode
        for child in method_of(self, "children")():
            inside = method_of(child, "modules")()
            if any(module is self for module in inside):  # It points back here: calls would loop.
                for module in inside:
                    module.training = mode
            else:  # It may override this method, to stay in eval mode.
                method_of(child, "train")(mode)
        return self

    def eval(self) -> Self:
        method_of(self, "train")(False)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Freeze or thaw every parameter."""
        for parameter in method_of(self, "parameters")():
            parameter.requires_grad = requires_grad
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in method_of(self, "parameters")():
            zero_grad(parameter, set_to_none)

    def astype(self, dtype: DTypeLike) -> Self:
        """Convert the float and complex parameters and buffers in place."""
        return self._convert(float_dtype(dtype, self._tensor_class), kinds="fc")

    def _convert(self, target: np.dtype[Any], kinds: str) -> Self:
        tensors = [t for t in (*self.parameters(), *self.buffers()) if t.dtype.kind in kinds]
        if target.kind == "f" and any(t.dtype.kind == "c" for t in tensors):
            raise TypeError(
                f"{target} would drop the imaginary parts of this model's complex Tensors. Give a "
                "complex dtype, or convert only the real ones with .float() or .double()."
            )
        converted = [(t, value_of(t).astype(target)) for t in tensors if t.dtype != target]
        for tensor, array in converted:
            set_data(tensor, array)
        return self

    def to(
        self,
        target: DTypeLike = NOT_GIVEN,
        dtype: DTypeLike | None = None,
        *,
        device: Device = None,
        non_blocking: bool = False,
    ) -> Self:
        """PyTorch's spelling of `astype`. The only device is "cpu"."""
        check_device(device)
        dtype = dtype_for(target) if dtype is None else dtype_for(target, dtype)
        return self if dtype is None else self.astype(dtype)

    def cpu(self) -> Self:
        """This module, which is on the CPU already."""
        return self

    def cuda(self, device: Device = None) -> NoReturn:
        """Raises: there is no GPU."""
        raise no_device("cuda")

    def float(self) -> Self:
        """Convert the float parameters and buffers to float32. Complex ones stay as they are."""
        return self._convert(np.dtype("float32"), kinds="f")

    def double(self) -> Self:
        """Likewise, to float64."""
        return self._convert(np.dtype("float64"), kinds="f")

    def summary(self, *example_inputs: Any, **options: Any) -> Summary:
        """A table of layers and parameter counts and, given inputs, of output shapes.

        The model and the random stream are left as they were.
        """
        from .summary import summarize  # Not at the top, since it needs this class.

        return summarize(self, example_inputs, options)

    def extra_repr(self) -> str:
        """The settings that the repr shows. Override it in your own layers."""
        shown = {name: getattr(self, name) for name in self._settings}
        if "bias" in shown:
            shown["bias"] = shown["bias"] is not None and shown["bias"] is not False
        return ", ".join(f"{name}={value!r}" for name, value in shown.items())

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        settings = self.extra_repr()
        lines = [f"({name}): {child!r}" for name, child in _members(self, Module)]
        if not lines:
            return f"{type(self).__name__}({settings})"
        body = "\n".join([settings, *lines] if settings else lines)
        return f"{type(self).__name__}(\n{textwrap.indent(body, '  ')}\n)"


def _register(module: Module, name: str, member: Any, kind: type) -> None:
    if not isinstance(member, kind | None):
        raise TypeError(
            f"{name} must be an nn.{kind.__name__} or None, not {type(member).__name__}."
        )
    if not name or "." in name or not isinstance(getattr(module, name, None), kind | None):
        raise ValueError(f"a {kind.__name__} needs an unused name without dots, not {name!r}.")
    setattr(module, name, member)


def method_of(module: Module, name: str) -> Any:
    """A module's method, even if data of that name hides it, as in `self.modules = [...]`."""
    found = getattr(module, name)
    is_data = not callable(found) or isinstance(found, Module)
    return getattr(type(module), name).__get__(module) if is_data else found


def all_tensors(module: Module) -> dict[str, Tensor]:
    """Its parameters and buffers, under every path that leads to one."""
    return dict(_gather(module, _own_parameters) + _gather(module, _own_buffers))


def weights_of(module: Module) -> dict[str, Array]:
    """Its `state_dict()`, which a subclass may define, as arrays that nothing will change."""
    state = module.state_dict().items()
    return {key: value_of(x).copy() if isinstance(x, Tensor) else x for key, x in state}


def given_to(module: object, inputs: Any) -> Any:
    """Inputs for a model. PyTorch's kind takes no arrays, so it gets Tensors of its own."""
    if (kind := kind_of([module])) is Tensor:
        return inputs
    return map_leaves(
        lambda x: as_kind(x, kind) if isinstance(x, Tensor | np.ndarray) else x, inputs
    )


def state_of(module: Module) -> dict[str, Tensor]:
    """The Tensors whose values a state dict holds, under every path that leads to one."""
    return dict(_gather(module, _own_state))


def _members(module: Module, kind: type) -> list[tuple[str, Any]]:
    """The values of one kind in a module's attributes, however deep in lists, tuples and dicts."""
    found: dict[str, Any] = {}

    def search(path: str, value: Any, enclosing: tuple[int, ...]) -> None:
        if isinstance(value, kind):
            if found.setdefault(path, value) is not value:
                raise ValueError(f"two members have the path {path}. Give them distinct keys.")
        elif isinstance(value, module._nestings) and id(value) not in enclosing:
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                search(f"{path}.{key}", item, (*enclosing, id(value)))
        elif type(value) is Recomputed:
            search(path, value.function, enclosing)
        elif isinstance(value, set | frozenset) and any(isinstance(item, kind) for item in value):
            raise TypeError(f"{path} is a set, which gives its members no names. Use a list.")

    for name, value in vars(module).items():
        if type(value) not in PLAIN:
            search(name, value, ())
    return list(found.items())


def _walk(
    module: Module, path: str, ancestors: tuple[int, ...], parent_first: bool = True
) -> Iterator[tuple[str, Module]]:
    """Every path to every module. A reference back to an enclosing module is not followed."""
    ancestors = (*ancestors, id(module))
    if parent_first:
        yield path, module
    for name, child in _members(module, Module):
        if id(child) not in ancestors:
            yield from _walk(child, _joined(path, name), ancestors, parent_first)
    if not parent_first:
        yield path, module


def _gather(
    root: Module, own: Callable[[Module], list[tuple[str, Any]]], recurse: bool = True
) -> list[tuple[str, Any]]:
    """What `own` finds in each module, under full paths."""
    modules = _walk(root, "", ()) if recurse else [("", root)]
    return [(_joined(path, name), item) for path, module in modules for name, item in own(module)]


def _own_parameters(module: Module) -> list[tuple[str, Any]]:
    return _members(module, Parameter)


def _as_buffer(module: Module, value: Any) -> Tensor:
    if isinstance(value, Tensor) and not isinstance(value, Parameter):
        return as_kind(value, kind_of([value, module]))
    return as_kind(Tensor(value), module._tensor_class)


def _own_buffers(module: Module) -> list[tuple[str, Any]]:
    found = []
    for name in module._is_saved:
        if (value := getattr(module, name, None)) is not None:
            if not isinstance(value, Tensor):  # The user has assigned a plain array since.
                value = vars(module)[name] = _as_buffer(module, value)
            found.append((name, value))
    return found


def _own_state(module: Module) -> list[tuple[str, Any]]:
    saved = [(name, buffer) for name, buffer in _own_buffers(module) if module._is_saved[name]]
    return _own_parameters(module) + saved


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _unique(named: list[tuple[str, Any]]) -> list[tuple[str, Any]]:
    first: dict[int, tuple[str, Any]] = {}
    for name, item in named:
        first.setdefault(id(item), (name, item))
    return list(first.values())


def _name_the_layer(error: Exception, caller: Any) -> None:
    """Put the failing layer's path in the message. Each enclosing call knows a longer one."""
    if type(error).__module__ != "builtins" or list(map(type, error.args)) != [str]:
        return  # Its arguments may mean something to whoever catches it.
    failed_id, message = vars(error).setdefault("_layer", (id(caller), error.args[0]))
    for path, module in caller.named_modules():
        if id(module) == failed_id:
            kind = type(module).__name__
            where = f"layer {path} ({kind})" if path else kind
            error.args = (f"in {where}: {message}",)
