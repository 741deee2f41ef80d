"""What all optimisers share: parameter groups, state, and the loop over parameters."""

import copy
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ..core.arrays import Array, as_numbers
from ..core.mode import enable_grad
from ..core.tensor import Tensor
from .options import Group

State = dict[str, Any]
Parameters = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[Group]

_LABELS = ("params", "name", "initial_lr")  # What a new group may hold besides options.
_PROBE = Tensor(np.zeros((0, 0)))  # Its state has every key, and costs no memory.


class Optimizer:
    """The base class of optimisers.

    `params` holds Tensors, or dicts of "params" and the options that differ from `defaults`.
    These become `param_groups`, which may be written to between steps. `state` maps a parameter
    to its arrays and counters.

    A subclass gives `_update`, and `_initial_state` and `_check` if it needs them.
    """

    _implied: frozenset[str] = frozenset()  # Keys that a saved state may lack.

    def __init__(self, params: Parameters, defaults: Mapping[str, Any]) -> None:
        self.defaults = dict(defaults)
        self.param_groups: list[Group] = []
        self.state: dict[Tensor, State] = {}
        # For checkpoints. By description: a scheduler, or the position that a file holds for it.
        self._schedules: dict[str, Any] = {}
        items = _ordered(params)
        is_grouped = bool(items) and all(isinstance(item, dict) for item in items)
        for group in items if is_grouped else [{"params": items}]:
            self.add_param_group(group)
        if not self._parameters():
            raise ValueError(
                f"{type(self).__name__} got no parameters. Pass model.parameters(), of a model "
                "whose layers are attributes of it."
            )

    def _update(self, weights: Array, grad: Array, state: State, group: Group) -> None:
        """Change one parameter's `weights` and `state` in place, and leave `grad` as it is."""
        raise NotImplementedError(f"{type(self).__name__} must define _update or step.")

    def _initial_state(self, parameter: Tensor, group: Group) -> State:
        """The arrays and integers that `_update` starts from."""
        return {}

    def _check(self, group: Group) -> None:
        """Refuse options that make no sense."""

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Optimise more parameters, given as a dict of "params" and any options of their own."""
        if not isinstance(param_group, Mapping) or "params" not in param_group:
            raise TypeError('a parameter group is a dict such as {"params": [...], "lr": 0.1}.')
        if unknown := [key for key in param_group if key not in (*self.defaults, *_LABELS)]:
            raise TypeError(
                f"{type(self).__name__} has no option {unknown[0]!r}. Its options are "
                f"{', '.join(self.defaults)}."
            )
        given = param_group["params"]
        items = [given] if isinstance(given, Tensor) else _ordered(given)
        parameters = list(dict.fromkeys(map(_as_parameter, items)))  # Tied weights step once.
        if not set(parameters).isdisjoint(self._parameters()):
            raise ValueError("a parameter is in two groups. Keep it in one of them.")
        group = {**self.defaults, **param_group, "params": parameters}
        self._check(group)
        self.param_groups.append(group)

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear each parameter's `.grad`, which `backward()` adds to."""
        for group in self.param_groups:
            for parameter in group["params"]:
                if set_to_none:
                    parameter._grad = None
                elif parameter._grad is not None:
                    parameter._grad = np.zeros_like(parameter._grad)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. `.grad` stays as it was.

        A `closure` is called first, to compute the gradients, and its result is returned.
        """
        loss = None if closure is None else enable_grad()(closure)()
        self._prepare()
        states = self.state
        for group in self.param_groups:
            for parameter in group["params"]:
                grad = parameter._grad
                if grad is not None:
                    self._update(parameter._writable(), grad, states.get(parameter, {}), group)
        return loss

    def _prepare(self) -> None:
        """Check the options and create missing state, so that no update can fail half-way."""
        for group in self.param_groups:
            self._check(group)
            keys = self._initial_state(_PROBE, group).keys()
            if not keys:
                continue
            for parameter in group["params"]:
                state = self.state.get(parameter)
                is_ready = state is not None and state.keys() >= keys and _fits(state, parameter)
                if not is_ready and (parameter.requires_grad or parameter._grad is not None):
                    self.state[parameter] = self._completed(state or {}, parameter, group)

    def _completed(self, state: State, parameter: Tensor, group: Group) -> State:
        """A copy of `state` in the parameter's dtype, with every key that the options call for."""
        result = self._initial_state(parameter, group)
        for key, value in state.items():
            expected: Any = result.get(key, 0 if key == "step" else value)
            if value is None:
                continue
            if isinstance(expected, int | float):  # PyTorch keeps its counts in float tensors.
                result[key] = type(expected)(value)
                continue
            array = as_numbers(value)
            if array.shape != np.shape(expected):
                raise ValueError(
                    f"the optimiser state {key!r} of parameter {self._positions()[parameter]} has "
                    f"shape {array.shape}, but the parameter has shape {parameter.shape}. Use the "
                    "model that this state was made for, or a new optimiser."
                )
            result[key] = array.astype(parameter.dtype, order="C")
        return result

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def _positions(self) -> dict[Tensor, int]:
        return {parameter: position for position, parameter in enumerate(self._parameters())}

    def state_dict(self) -> dict[str, Any]:
        """A snapshot of options and state, in which a parameter is known by its position."""
        positions = self._positions()
        state, groups = {}, []
        for group in self.param_groups:
            self._check(group)
            groups.append(copy.deepcopy(group | {"params": [*map(positions.get, group["params"])]}))
            for parameter in group["params"]:
                if own := self.state.get(parameter):
                    state[positions[parameter]] = self._completed(own, parameter, group)
        return {"state": state, "param_groups": groups}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take options and state from a `state_dict()`, ours or PyTorch's: all or nothing."""
        self._adopt(*self._staged(state_dict))

    def _staged(self, state_dict: Mapping[str, Any]) -> tuple[list[Group], dict[Tensor, State]]:
        """The groups and state that `state_dict` describes, checked. Nothing changes yet."""
        if not {"state", "param_groups"} <= state_dict.keys():
            raise ValueError('an optimiser\'s state dict has the keys "state" and "param_groups".')
        saved_groups, saved_states = state_dict["param_groups"], dict(state_dict["state"])
        saved_sizes = [len(group["params"]) for group in saved_groups]
        sizes = [len(group["params"]) for group in self.param_groups]
        if saved_sizes != sizes:
            raise ValueError(
                f"the saved optimiser has groups of {saved_sizes} parameters, but this one has "
                f"{sizes}. Build it as the saved one was built."
            )
        groups, states = [], {}
        for own, saved in zip(self.param_groups, saved_groups, strict=True):
            if missing := [key for key in self.defaults if key not in saved]:
                raise ValueError(
                    f"the saved options lack {', '.join(missing)}, so they are not those of "
                    f"{type(self).__name__}. Load them into the kind of optimiser that saved them."
                )
            group = copy.deepcopy(dict(saved)) | {"params": own["params"]}
            self._check(group)
            groups.append(group)
            for position, parameter in zip(saved["params"], own["params"], strict=True):
                if state := saved_states.pop(position, None):
                    states[parameter] = self._completed(state, parameter, group)
                    if missing := sorted(states[parameter].keys() - state.keys() - self._implied):
                        raise ValueError(f"the state of parameter {position} lacks {missing}.")
        if saved_states:
            raise ValueError(f"there is state for {list(saved_states)}, which no group lists.")
        return groups, states

    def _adopt(self, groups: list[Group], states: dict[Tensor, State]) -> None:
        # In place, so that a group which the caller holds stays this optimiser's.
        for own, group in zip(self.param_groups, groups, strict=True):
            own.update(group)
        self.state.clear()
        self.state.update(states)

    def __repr__(self) -> str:
        lines = []
        for group in self.param_groups:
            options = [f"{key}={value!r}" for key, value in group.items() if key != "params"]
            lines.append(", ".join([f"{len(group['params'])} parameter(s)", *options]))
        return f"{type(self).__name__}({'; '.join(lines)})"


def zero_state(parameter: Tensor, *names: str) -> State:
    """An array of zeros like the parameter, under each name."""
    shape, dtype = parameter.shape, parameter.dtype
    return {name: np.zeros(shape, dtype) for name in names}


def descent_gradient(weights: Array, grad: Array, maximize: bool, weight_decay: float) -> Array:
    """The gradient of what is minimised, penalty included. It may be `grad` itself."""
    if maximize:
        grad = -grad
    if weight_decay != 0:
        total = weights * weight_decay
        total += grad
        return total
    return grad


def update_average(average: Array, sample: Array, decay: float, scratch: Array) -> None:
    """One step of an exponential moving average, in place. `sample` may be `scratch`."""
    np.multiply(sample, 1 - decay, out=scratch)
    average *= decay
    average += scratch


def _fits(state: State, parameter: Tensor) -> bool:
    data = parameter._data
    for value in state.values():
        if type(value) is np.ndarray and (value.dtype != data.dtype or value.shape != data.shape):
            return False
    return True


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
    if item.dtype.kind != "f":
        raise TypeError(f"a Tensor of {item.dtype} cannot be optimised. Use a float dtype.")
    if item._node is not None and item._node.op is not None:
        raise ValueError(
            f"this Tensor is a result of {item._node.op.name}, and only leaves can be optimised. "
            "Make it one with .detach().requires_grad_()."
        )
    return item
