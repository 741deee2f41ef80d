"""What all optimisers share: parameter groups, state, and the loop over parameters."""

import copy
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..core.conversion import Array, as_numbers, value_of
from ..core.mode import current_mode
from ..core.tensor import Tensor, wrap
from ..ops.common import is_complex
from ..ops.kinds import kind_of
from ..ops.modes import enable_grad
from ..ops.pairs import as_pairs, from_pairs
from ..ops.precision import without_bfloat16
from ..ops.slots import node_of, overwrite, stored_grad, writable, zero_grad
from ..ops.trees import map_leaves
from .options import Group, check_keys, loaded_group, saved_order

State = dict[str, Any]
Parameters = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Group]

# float16 has neither a gradient's square nor an `eps`, so such parameters are stepped in float32.
_HALF_BYTES, _SINGLE = 2, np.dtype(np.float32)
_EMPTY = Tensor(np.zeros((0, 0)))  # Its state has every key, and costs no memory.


class Optimizer:
    """The base class of optimisers.

    `params` holds Tensors, or dicts of "params" and the options that differ from `defaults`.
    These become `param_groups`, which may be written to between steps. `state` maps a parameter
    to its arrays and counters.

    A subclass gives `update_parameter`, and `initial_state` if it keeps any. Or, as in PyTorch, it
    gives `step`, and fills `state[parameter]`, which starts as an empty dict. The two hooks
    get a complex parameter as real numbers, with its two parts along a last axis. State for all
    parameters together goes under a name, as in `state["calls"]`.
    """

    _optional_state: frozenset[str] = frozenset()  # Keys that a saved state may lack.
    _has_flat_state = False  # Whether the first parameter's state is about all of them, in order.
    _takes_any_label = False  # Whether a group may have a key that looks like an option.

    def __init__(self, params: Parameters, defaults: Mapping[str, Any]) -> None:
        self.defaults = dict(defaults)
        self.param_groups: list[Group] = []
        self.state: dict[Tensor, State] = defaultdict(dict)
        self._schedules: list[Any] = []
        self._has_loaded_rates = False  # True from a load until a schedule steps or sets a rate.
        items = _ordered(params)
        is_grouped = bool(items) and all(isinstance(item, dict) for item in items)
        for group in items if is_grouped else [{"params": items}]:
            self.add_param_group(group)
        if not parameters_of(self):
            raise ValueError(
                f"{type(self).__name__} got no parameters. Pass model.parameters(), of a model "
                "whose layers are attributes of it."
            )

    def update_parameter(self, weights: Array, grad: Array, state: State, group: Group) -> None:
        """Change one parameter's `weights` and `state` in place, and leave `grad` as it is."""
        raise NotImplementedError(f"{type(self).__name__} must define update_parameter or step.")

    def initial_state(self, parameter: Tensor, group: Group) -> State:
        """The arrays and integers that `update_parameter` starts from."""
        return {}

    def __init_subclass__(cls, **options: Any) -> None:
        """Refuse a hook with a leading underscore, which would never be called."""
        super().__init_subclass__(**options)
        hooks = {"_update": "update_parameter", "_initial_state": "initial_state"}
        for base, (wrong, right) in itertools.product(cls.__mro__, hooks.items()):
            if wrong in vars(base) and right not in vars(base) and not _has_own_step(cls):
                raise TypeError(f"{base.__name__}.{wrong} is never called. Rename it to {right}.")

    def _check(self, group: Group) -> None:
        """Refuse options that make no sense."""

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Optimise more parameters, given as a dict of "params" and any options or labels."""
        if not isinstance(param_group, Mapping) or "params" not in param_group:
            raise TypeError('a parameter group is a dict such as {"params": [...], "lr": 0.1}.')
        check_keys(param_group, self.defaults, type(self).__name__, self._takes_any_label)
        given = param_group["params"]
        items = [given] if isinstance(given, Tensor) else _ordered(given)
        parameters = list(dict.fromkeys(map(_as_parameter, items)))  # Tied weights step once.
        if not set(parameters).isdisjoint(parameters_of(self)):
            raise ValueError("a parameter is in two groups. Keep it in one of them.")
        group = {**self.defaults, **param_group, "params": parameters}
        if items and all(isinstance(item, tuple) for item in items):
            names = {parameter: name for name, parameter in reversed(items)}
            group["param_names"] = [names[parameter] for parameter in parameters]
        self._check(group)
        self.param_groups.append(group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear each parameter's `.grad`, which `backward()` adds to."""
        is_quick = set_to_none and not current_mode().observers
        for group in self.param_groups:
            for parameter in group["params"]:
                if is_quick:
                    parameter._grad = None
                else:
                    zero_grad(parameter, set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. `.grad` stays as it was.

        A `closure` is called first, to compute the gradients, and its result is returned.
        """
        loss = None if closure is None else enable_grad()(closure)()
        prepare(self)
        states, is_observed = self.state, current_mode().observers
        for group in self.param_groups:
            for parameter in group["params"]:
                grad = stored_grad(parameter) if is_observed else parameter._grad
                if grad is None:
                    continue
                weights, state = writable(parameter), states.get(parameter, {})
                if weights.dtype.kind == "c":
                    overwrite(parameter, self._updated_complex(weights, grad, state, group))
                elif weights.itemsize != _HALF_BYTES:
                    self.update_parameter(weights, grad, state, group)
                else:
                    wide = weights.astype(_SINGLE)
                    self.update_parameter(wide, grad.astype(_SINGLE), state, group)
                    weights[...] = wide
        return loss

    def _updated_complex(self, weights: Array, grad: Array, state: State, group: Group) -> Any:
        """`update_parameter` on pairs of reals. Between steps, the state is complex."""
        held = {key: x for key, x in state.items() if hasattr(x, "dtype") and is_complex(x)}
        held |= {key: writable(x) for key, x in held.items() if isinstance(x, Tensor)}
        pairs, updated = as_pairs(weights), state | {key: as_pairs(x) for key, x in held.items()}
        self.update_parameter(pairs, as_pairs(grad), updated, group)
        for key, value in updated.items():
            if key in held:
                held[key][...] = from_pairs(value)
            else:
                state[key] = value
        return from_pairs(pairs)

    def _fresh_state(self, parameter: Tensor, group: Group) -> State:
        """`initial_state`, which for a complex parameter starts both parts alike."""
        if not is_complex(parameter):
            return self.initial_state(parameter, group)
        pairs = wrap(as_pairs(value_of(parameter)))
        state = self.initial_state(pairs, group)
        keys = [key for key, x in state.items() if getattr(x, "shape", ()) == pairs.shape]
        return state | {key: np.asarray(from_pairs(state[key]), parameter.dtype) for key in keys}

    def _full_state(self, state: State, parameter: Tensor, group: Group) -> State:
        """A copy of `state` in the update's dtype, with every key that the options call for."""
        result, dtype = self._fresh_state(parameter, group), parameter.dtype
        if dtype.itemsize == _HALF_BYTES:
            narrow = [key for key, value in result.items() if _is_half(value)]
            result, dtype = result | {key: result[key].astype(_SINGLE) for key in narrow}, _SINGLE
        for key, value in state.items():
            if key not in result and _is_kept_as_is(value, type(self)):
                result[key] = _snapshot(value, parameter._tensor_class)
                continue
            expected: Any = result.get(key, 0 if key == "step" else value)
            if value is None:
                continue
            if isinstance(expected, int | float):  # PyTorch keeps its counts in float tensors.
                result[key] = type(expected)(value)
                if key == "step" and result[key] < 0 <= expected:
                    raise ValueError(f"the optimiser's state is damaged: it counts {value} steps.")
                continue
            array = as_numbers(without_bfloat16(value), dtype)
            if array.shape != np.shape(expected):
                raise ValueError(
                    f"the optimiser state {key!r} of parameter {self._positions()[parameter]} has "
                    f"shape {array.shape}, but the parameter has shape {parameter.shape}. Use the "
                    "model that this state was made for, or a new optimiser."
                )
            is_real = not (is_complex(array) or np.iscomplexobj(expected))  # As |grad|² is.
            result[key] = array.astype(np.finfo(dtype).dtype if is_real else dtype, order="C")
        return result

    def _positions(self) -> dict[Tensor, int]:
        return {parameter: position for position, parameter in enumerate(parameters_of(self))}

    def state_dict(self) -> dict[str, Any]:
        """A snapshot of options and state, in which a parameter is known by its position."""
        if odd := [key for key in self.state if not (isinstance(key, Tensor) or _is_name(key))]:
            raise TypeError(
                f"the optimiser has state under {odd[0]!r}, but a state dict keeps numbers for "
                "parameters, and other keys must be text. Use a parameter or a name as the key."
            )
        positions = self._positions()
        state, groups = _shared_state(self.state), []
        for group in self.param_groups:
            self._check(group)
            groups.append(copy.deepcopy(group | {"params": [*map(positions.get, group["params"])]}))
            for parameter in group["params"]:
                if own := self.state.get(parameter):
                    state[positions[parameter]] = self._full_state(own, parameter, group)
        return {"state": state, "param_groups": groups}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take options and state from a `state_dict()`, ours or PyTorch's: all or nothing.

        Parameters are matched by name if both sides come from `named_parameters()`, and otherwise
        by position. Older PyTorch saves Adam and AdamW alike, so load AdamW's state into `AdamW`.
        """
        stage_state(self, state_dict).load()

    def __getstate__(self) -> Any:
        """A schedule that no pickle can hold leaves its epoch, as in a checkpoint."""
        schedules = [
            each._picklable() if hasattr(each, "_picklable") else each for each in self._schedules
        ]
        state: Any = super().__getstate__()
        own, *slots = state if isinstance(state, tuple) else (state,)
        own = own | {"_schedules": schedules}
        return (own, *slots) if slots else own

    def __setstate__(self, state: Any) -> None:
        """As by default. Subclasses that were written for PyTorch call it."""
        own, slots = state if isinstance(state, tuple) else (state, {})
        vars(self).update(own)
        for name, value in slots.items():
            setattr(self, name, value)

    def __repr__(self) -> str:
        lines = []
        for group in self.param_groups:
            keys = [key for key in group if key not in ("params", "param_names")]
            options = [f"{key}={group[key]!r}" for key in keys]
            lines.append(", ".join([f"{len(group['params'])} parameter(s)", *options]))
        return f"{type(self).__name__}({'; '.join(lines)})"


# All that schedules, checkpoints, `fit` and `jit` need of an optimiser besides its public methods.


def parameters_of(optimizer: Optimizer) -> list[Tensor]:
    """The parameters of all groups, in order."""
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def schedules_of(optimizer: Optimizer) -> list[Any]:
    """Its schedules, oldest first, and a `SavedSchedule` for each loaded one yet to be made."""
    return optimizer._schedules


def prepare(optimizer: Optimizer) -> None:
    """Check the options and create missing state, so that no update can fail half-way."""
    for group in optimizer.param_groups:
        optimizer._check(group)
        keys = optimizer.initial_state(_EMPTY, group).keys()
        for parameter in group["params"] if keys else ():
            state = optimizer.state.get(parameter)
            is_ready = state is not None and state.keys() >= keys and _fits(state, parameter, keys)
            if not is_ready and (parameter.requires_grad or stored_grad(parameter) is not None):
                optimizer.state[parameter] = optimizer._full_state(state or {}, parameter, group)


class StagedState(NamedTuple):
    load: Callable[[], None]
    order: list[int]  # Each parameter's position among the saved ones.


def stage_state(optimizer: Optimizer, state_dict: Mapping[str, Any]) -> StagedState:
    """Check a state dict. Nothing changes until the result's `load` is called."""
    if not {"state", "param_groups"} <= state_dict.keys():
        raise ValueError('an optimiser\'s state dict has the keys "state" and "param_groups".')
    saved_groups = state_dict["param_groups"]
    saved_states = {str(key): state for key, state in state_dict["state"].items()}  # As in JSON.
    saved_sizes = [len(group["params"]) for group in saved_groups]
    sizes = [len(group["params"]) for group in optimizer.param_groups]
    if saved_sizes != sizes:
        raise ValueError(
            f"the saved optimiser has groups of {saved_sizes} parameters, but this one has "
            f"{sizes}. Build it as the saved one was built."
        )
    groups, states = [], _shared_state(state_dict["state"], kind_of(parameters_of(optimizer)))
    order: list[int] = []
    for own, saved in zip(optimizer.param_groups, saved_groups, strict=True):
        group = loaded_group(own, saved, optimizer.defaults)
        if missing := [key for key in optimizer.defaults if key not in group]:
            raise ValueError(
                f"the saved options lack {', '.join(missing)}, so they are not those of "
                f"{type(optimizer).__name__}. Load them into the kind of optimiser that saved them."
            )
        optimizer._check(group)
        groups.append(group)
        places = saved_order(own, saved)
        if optimizer._has_flat_state and places != sorted(places):
            raise ValueError(
                f"the state of {type(optimizer).__name__} fits only the saved order of parameters, "
                f"{saved['param_names']}. Build the optimiser in that order."
            )
        order += [len(order) + place for place in places]
        for place, parameter in zip(places, own["params"], strict=True):
            position = saved["params"][place]
            if state := saved_states.pop(str(position), None):
                states[parameter] = optimizer._full_state(state, parameter, group)
                if missing := sorted(
                    states[parameter].keys() - state.keys() - optimizer._optional_state
                ):
                    raise ValueError(f"the state of parameter {position} lacks {missing}.")
    if unlisted := [key for key in saved_states if key not in states]:
        raise ValueError(f"there is state for {unlisted}, which no group lists.")

    def load() -> None:
        # In place, so that a group which the caller holds stays this optimiser's.
        for own, group in zip(optimizer.param_groups, groups, strict=True):
            own.update(group)
        optimizer.state.clear()
        optimizer.state.update(states)
        optimizer._has_loaded_rates = True

    return StagedState(load, order)


def _shared_state(state: Mapping[Any, Any], kind: type[Tensor] | None = None) -> dict[Any, Any]:
    """A copy of what a subclass keeps in `state` under names, for all parameters together."""
    return {key: _snapshot(value, kind) for key, value in state.items() if _is_name(key)}


def _is_name(key: Any) -> bool:
    return isinstance(key, str) and not key.isdigit()


def _has_own_step(kind: type[Optimizer]) -> bool:
    """Whether the class is written as for PyTorch, without the two hooks."""
    return kind.step is not Optimizer.step and kind.update_parameter is Optimizer.update_parameter


def _is_kept_as_is(value: Any, kind: type[Optimizer]) -> bool:
    """For state that `initial_state` does not describe. The rest takes the parameter's dtype."""
    if isinstance(value, Tensor | list | tuple | dict | set | deque | str):
        return True
    is_exact = isinstance(value, np.ndarray) and value.dtype.kind != "f"
    return _has_own_step(kind) and (is_exact or isinstance(value, np.generic | None))


def _snapshot(value: Any, kind: type[Tensor] | None = None) -> Any:
    """A copy. Its Tensors are of `kind`, since a file does not say which theirs was."""

    def copied(leaf: Any) -> Any:
        if isinstance(leaf, Tensor):
            return wrap(value_of(leaf).copy(), None, kind or leaf._tensor_class)
        return copy.deepcopy(leaf)

    return map_leaves(copied, value)


def _fits(state: State, parameter: Tensor, keys: Collection[str]) -> bool:
    data = parameter._data
    dtype, shape = _SINGLE if data.itemsize == _HALF_BYTES else data.dtype, data.shape
    for key, value in state.items():
        if isinstance(value, Tensor) and key in keys:  # PyTorch's optimisers keep Tensors.
            value = value._data
        if type(value) is np.ndarray and (value.dtype != dtype or value.shape != shape):
            return False
    return True


def _is_half(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.float16


def _ordered(params: Any) -> list[Any]:
    if isinstance(params, Tensor | np.ndarray | set | Mapping) or not isinstance(params, Iterable):
        raise TypeError(
            f"params must be a list of Tensors or of groups, not a {type(params).__name__}. Pass "
            "model.parameters(), or [tensor]."
        )
    return list(params)


def _as_parameter(item: Any) -> Tensor:
    if isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str):
        item = item[1]  # From named_parameters().
    if not isinstance(item, Tensor):
        raise TypeError(
            f"only Tensors can be optimised, not a {type(item).__name__}. Pass model.parameters(), "
            "or Tensors with requires_grad=True."
        )
    if item.dtype.kind not in "fc":
        raise TypeError(f"a Tensor of {item.dtype} cannot be optimised. Use a float dtype.")
    if (node := node_of(item)) is not None and node.op is not None:
        raise ValueError(
            f"this Tensor is a result of {node.op.name}, and only leaves can be optimised. "
            "Make it one with .detach().requires_grad_()."
        )
    return item
