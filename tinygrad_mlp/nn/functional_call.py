"""Calling a module as a function of its parameters, which the transforms need."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..core.conversion import value_of
from ..core.tensor import Tensor, wrap
from ..ops.common import floating
from ..ops.kinds import as_tensor
from ..ops.slots import DATA, NODE
from ..ops.updates import update
from .module import Module, all_tensors


def functional_call(
    module: Module,
    parameters: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
) -> Any:
    """`module(*args, **kwargs)`, with these values in place of its own parameters and buffers.

    `parameters` is a dict by the names of `state_dict()`, or several. Whatever it leaves out stays
    the module's own. `args` is a tuple, or the only argument. A buffer that the module updates, as
    batch norm does, is updated in the Tensor that was given for it.
    """
    given = _by_tensor(module, [parameters] if isinstance(parameters, Mapping) else parameters)
    # The module's Tensors stay the same objects, so this reaches all that refers to them.
    before = [(own, _slots_of(own)) for own in given]
    values = [_slots_of(new) for new in given.values()]
    try:
        for own, value in zip(given, values, strict=True):
            _set_slots(own, value)
        result = module(*(args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
        updated = [
            (new, wrap(value_of(own)))
            for own, new in given.items()
            if value_of(own) is not value_of(new)
        ]
    finally:
        for own, value in before:
            _set_slots(own, value)
    for new, value in updated:
        update(new, value)
    return result


def _slots_of(tensor: Tensor) -> Any:
    return getattr(tensor, DATA), getattr(tensor, NODE)


def _set_slots(tensor: Tensor, value: Any) -> None:
    setattr(tensor, DATA, value[0])
    setattr(tensor, NODE, value[1])


def _by_tensor(module: Module, dicts: Sequence[Mapping[str, Any]]) -> dict[Tensor, Tensor]:
    tensors, given = all_tensors(module), {}
    sources: dict[Tensor, tuple[str, Any]] = {}
    for name, value in [item for each in dicts for item in each.items()]:
        if name not in tensors:
            raise KeyError(
                f"{type(module).__name__} has no parameter or buffer {name!r}. It has "
                f"{', '.join(tensors)}."
            )
        own, new = tensors[name], as_tensor(value)
        first_name, first_value = sources.setdefault(own, (name, value))
        if first_value is not value:
            raise ValueError(
                f"{first_name} and {name} are one Tensor, but were given two values. Give only "
                "one, as named_parameters() does."
            )
        if new.shape != own.shape:
            raise ValueError(
                f"{name} has shape {own.shape}, but was given {new.shape}. For an ensemble, map "
                "the stacked parameters with tg.vmap."
            )
        given[own] = floating(new) if own.dtype.kind == "f" else new
    return given
