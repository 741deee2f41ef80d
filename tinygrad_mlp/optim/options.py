"""A parameter group: the checks of its options, the keys that it may have, and its loading.

The options are checked at every step, as users may write to a group.
"""

import copy
from collections.abc import Collection, Mapping
from math import inf
from numbers import Real
from typing import Any

import numpy as np

from ..core.tensor import Tensor
from ..ops.arguments import as_count
from ..ops.kinds import size_of

Group = dict[str, Any]

_PLAIN_TYPES = (float, int)
_ARRAY_TYPES = (np.generic, np.ndarray, Tensor)
# PyTorch's saved groups hold these switches, which must be off.
_UNSUPPORTED = ("capturable", "differentiable")
# Schedules keep these numbers in the groups.
_SCHEDULE_KEYS = {"initial_lr", "max_lr", "min_lr", "max_momentum", "base_momentum"}
# Options of PyTorch's optimisers, and what other libraries call them. None of these is a label.
_OPTIONS = {
    *("lr", "eps", "weight_decay", "decoupled_weight_decay", "maximize", "betas", "amsgrad"),
    *("momentum", "dampening", "nesterov", "alpha", "centered", "rho", "momentum_decay"),
    *("lr_decay", "initial_accumulator_value", "lambd", "t0", "etas", "step_sizes"),
    *("learning_rate", "lrate", "epsilon", "wd", "decay", "l2", "beta1", "beta2", "b1", "b2"),
}


def as_non_negative(name: str, value: Any, below: float = inf) -> Any:
    """`value` as a Python number from 0 up to `below`. A NumPy float64 would promote float32."""
    if type(value) is not float and isinstance(value, _ARRAY_TYPES) and size_of(value) == 1:
        value = value.item()
    try:
        if value >= 0 and value < below:
            return value
    except TypeError:
        raise TypeError(f"{name} must be a number, not {value!r}.") from None
    limit = "finite" if below == inf else f"below {below}"
    raise ValueError(f"{name} must be at least 0 and {limit}, not {value!r}.")


def as_number(name: str, value: Any) -> float:
    """`value`, which may be a Tensor or an array of one element, as a float of any sign."""
    if isinstance(value, _ARRAY_TYPES) and size_of(value) == 1:
        value = value.item()
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be one number, not {value!r}.")
    return float(value)


def as_fraction(name: str, value: Any) -> float:
    if not 0 <= (share := as_number(name, value)) <= 1:
        raise ValueError(f"{name} must be from 0 to 1, not {value!r}.")
    return share


def as_whole_number(name: str, value: Any, least: int = 1) -> int:
    """A count that may be written as a float, as `5e4` and `0.5 * epochs` are."""
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return as_count(name, int(value) if is_whole else value, least)


def check_options(group: Group, *names: str) -> None:
    """Make each of these options a plain, finite number that is not negative."""
    for name in names:
        value = group[name]
        if type(value) not in _PLAIN_TYPES or not 0 <= value < inf:
            group[name] = as_non_negative(name, value)


def check_switches(capturable: bool = False, differentiable: bool = False) -> None:
    """PyTorch's optimisers have these two, which must be off here."""
    if capturable:
        raise NotImplementedError(
            "capturable is for CUDA graphs, and there is no GPU. Leave it out."
        )
    if differentiable:
        raise NotImplementedError(
            "a step is never recorded, so it cannot be differentiable. Write p - lr * grad, with "
            "gradients from tg.grad or from autograd.grad(..., create_graph=True)."
        )


def check_keys(
    group: Mapping[str, Any], options: Collection[str], kind: str, takes_any_label: bool
) -> None:
    """Refuse a key that is meant as an option but would do nothing. Any other is a label."""
    for key, value in group.items():
        if key in options or key == "params" or (takes_any_label and key not in _UNSUPPORTED):
            continue
        if value if key in _UNSUPPORTED else _reads_as_option(str(key).lower(), options):
            raise TypeError(
                f"{kind} has no option {key!r}. Its options are {', '.join(options)}. If this is "
                "a label of your own, give it a name that is unlike an option's."
            )


def _reads_as_option(key: str, options: Collection[str]) -> bool:
    import difflib  # Not at the top, as few programs come here.

    if key in _OPTIONS:
        return True
    words = "_".join(filter(None, key.split("_")))
    for option in (*options, "learning_rate"):
        if words != option and f"_{option}_" in f"_{words}_":  # Such as "weight_decay_scale".
            continue
        if sorted(key) == sorted(option) or difflib.get_close_matches(key, [option], cutoff=0.8):
            return True
    return False


def loaded_group(own: Group, saved: Mapping[str, Any], options: Collection[str]) -> Group:
    """The saved options and labels, for the parameters of `own`."""
    # Older PyTorch lacks these options. It never maximised, and its Adam and AdamW saved the same
    # keys, so only the optimiser that takes them can say which decay is meant.
    older = {"maximize": False, "decoupled_weight_decay": own.get("decoupled_weight_decay")}
    group = {key: value for key, value in older.items() if key in options}
    group |= {key: _copied(value) for key, value in saved.items()}
    for key in (group.keys() & _SCHEDULE_KEYS).difference(options):
        if isinstance(own.get(key, 0.0), float):  # Or else it is a label of the user's.
            group[key] = as_non_negative(f"the saved {key}", group[key])
    if _names(own):
        group["param_names"] = own["param_names"]
    return group | {"params": own["params"]}


def _copied(value: Any) -> Any:
    """A copy, with numbers for PyTorch's tensors of one element: it lets a rate be one."""
    if type(value) in (tuple, list):
        return type(value)(map(_copied, value))
    is_other_array = hasattr(value, "__array__") and not isinstance(value, np.ndarray | Tensor)
    if is_other_array and hasattr(value, "item") and np.prod(value.shape) == 1:
        return value.item()
    return copy.deepcopy(value)


def saved_order(own: Group, saved: Mapping[str, Any]) -> list[int]:
    """Where each parameter of `own` is in the saved group: by name, if both have names."""
    names, saved_names = _names(own), _names(saved)
    places = {name: place for place, name in enumerate(saved_names)}
    if len(places) == len(names) > 0 and places.keys() == set(names):
        return [places[name] for name in names]
    for name, saved_name in zip(names, saved_names, strict=False):
        shorter, longer = sorted((f".{name}", f".{saved_name}"), key=len)
        if not longer.endswith(shorter):  # A wrapper, as in "module.weight", renames nothing.
            raise ValueError(
                f"the optimiser has the parameter {name!r} where the saved one has {saved_name!r}. "
                "Use the saved names and groups or, to match by position, build the optimiser from "
                "parameters()."
            )
    return list(range(len(own["params"])))


def _names(group: Mapping[str, Any]) -> list[str]:
    """The parameters' names, or none if they do not pair up, as after a change of "params"."""
    names = group.get("param_names")
    is_whole = isinstance(names, list | tuple) and len(names) == len(group["params"])
    return list(map(str, group["param_names"])) if is_whole else []
