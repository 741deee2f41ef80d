"""Our optimisers, with Tensors in their state."""

import sys
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ... import optim
from ...core.conversion import Array
from ...core.tensor import wrap
from ...ops.slots import writable
from ...ops.trees import map_leaves
from ...optim.optimizer import State
from ...optim.options import Group
from ..missing import explain_missing
from ..nn.options import accepting
from ..tensors import Tensor
from . import lr_scheduler as lr_scheduler


class Optimizer(optim.Optimizer):
    """The base class of optimisers. A subclass gives `step`, and fills `state[parameter]`."""

    _takes_any_label = True  # Wrappers such as SAM share their groups with the optimiser inside.

    def add_param_group(self, param_group: Mapping[str, Any]) -> None:
        """Optimise more parameters, given as a dict of "params" and any options or labels."""
        given = param_group.get("params") if isinstance(param_group, Mapping) else None
        if isinstance(given, list | tuple | Iterator):
            items = list(given)
            if len({id(x[-1] if isinstance(x, tuple) else x) for x in items}) < len(items):
                raise NotImplementedError(
                    "a parameter is listed twice, and PyTorch would step it twice. Pass "
                    "list(dict.fromkeys(parameters))."
                )
            param_group = {**param_group, "params": items}
        super().add_param_group(param_group)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take options and state from a `state_dict()`. Parameters are matched by position."""
        groups = [dict(group) for group in state_dict["param_groups"]]
        for group in groups:
            group.pop("param_names", None)
        super().load_state_dict({**state_dict, "param_groups": groups})

    def state_dict(self) -> dict[str, Any]:
        """A snapshot of options and state, in which a parameter is known by its position."""
        saved = super().state_dict()
        return saved | {"state": map_leaves(_as_tensor, saved["state"])}


def _as_tensor(x: Any) -> Any:
    return wrap(x, None, Tensor) if isinstance(x, np.ndarray) else x


class _WithTensorState(optim.Optimizer):
    """Keeps `state` in Tensors, and gives the update rule their arrays."""

    def _full_state(self, state: State, parameter: Any, group: Group) -> State:
        completed = super()._full_state(state, parameter, group)
        return {key: _as_tensor(value) for key, value in completed.items()}

    def update_parameter(self, weights: Array, grad: Array, state: State, group: Group) -> None:
        arrays = {key: writable(x) for key, x in state.items() if isinstance(x, Tensor)}
        updated = state | arrays
        super().update_parameter(weights, grad, updated, group)
        for key in updated.keys() - arrays.keys():  # The counts, which cannot change in place.
            state[key] = updated[key]


class LBFGS(optim.LBFGS, Optimizer):
    __doc__ = optim.LBFGS.__doc__


class SGD(_WithTensorState, optim.SGD, Optimizer):
    __doc__ = optim.SGD.__doc__


class Adadelta(_WithTensorState, optim.Adadelta, Optimizer):
    __doc__ = optim.Adadelta.__doc__


class Adagrad(_WithTensorState, optim.Adagrad, Optimizer):
    __doc__ = optim.Adagrad.__doc__


class Adam(_WithTensorState, optim.Adam, Optimizer):
    __doc__ = optim.Adam.__doc__


class AdamW(_WithTensorState, optim.AdamW, Optimizer):
    __doc__ = optim.AdamW.__doc__


class RMSprop(_WithTensorState, optim.RMSprop, Optimizer):
    __doc__ = optim.RMSprop.__doc__
    __init__ = accepting(optim.RMSprop.__init__, "capturable foreach maximize differentiable")


# Optimisers that are written for PyTorch import both of these from `optim.optimizer`.
required = object()  # As an option's default, it says that there is none.
optimizer = sys.modules[f"{__name__}.optimizer"] = sys.modules[__name__]

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
