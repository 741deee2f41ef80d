"""Names for a program's values, taken from the user's model."""

from typing import TYPE_CHECKING

from ...core.tensor import Tensor
from ...ops.slots import GRAD

if TYPE_CHECKING:
    from .results import Results
    from .state import State


def name_inputs(state: "State", results: "Results") -> None:
    """Name parameters, their gradients and their optimiser state after their paths in the model."""
    variables = state.guards.variables
    paths: dict[Tensor, str] = {}
    for module in state.modules:  # Parents come before their children, so the full path wins.
        for path, tensor in (*module.named_parameters(), *module.named_buffers()):
            prefix = variables.get(id(module), "model")
            paths.setdefault(tensor, f"{prefix}_{path}")
    for value, (tensor, role) in state.roles.items():
        name = tensor.name or paths.get(tensor) or variables.get(id(tensor), "tensor")
        value.name = f"{name}_{role}" if role else name
        position = results.targets.get(state.guards.attribute(tensor, GRAD))
        if position is not None and not role:
            results.outputs[position].name = f"grad_{name}"
    for position, old in results.replaces.items():
        new = results.outputs[position]
        if new.function is not None and not (new.name or "").startswith("grad_"):
            new.name = f"new_{old.name}"
