"""Names for a program's values, taken from the user's model and made safe to put in source."""

import builtins
import keyword
import re
from typing import TYPE_CHECKING

from ..core.tensor import Tensor

if TYPE_CHECKING:
    from .results import Results
    from .state import State


def name_inputs(state: "State", results: "Results") -> None:
    """Name parameters, their gradients and their optimiser state after their paths in the model."""
    variables = state.guards.variables
    paths: dict[Tensor, str] = {}
    for module in state.modules:  # A parent is touched before its children.
        for path, tensor in (*module.named_parameters(), *module.named_buffers()):
            prefix = variables.get(id(module), "model")
            paths.setdefault(tensor, f"{prefix}_{path}")
    for value, (tensor, role) in state.roles.items():
        name = tensor._name or paths.get(tensor) or variables.get(id(tensor), "tensor")
        value.name = f"{name}_{role}" if role else name
        position = results.targets.get(state.guards.attribute(tensor, "_grad"))
        if position is not None and not role:
            results.outputs[position].name = f"grad_{name}"
    for position, old in results.replaces.items():
        new = results.outputs[position]
        if new.function is not None and not (new.name or "").startswith("grad_"):
            new.name = f"new_{old.name}"


class Names:
    """Hands out identifiers that differ from each other and from Python's own."""

    def __init__(self, *reserved: str) -> None:
        self._taken = {*reserved, *keyword.kwlist, *vars(builtins)}
        self._counts: dict[str, int] = {}

    def new(self, wish: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", wish).strip("_")[:60] or "value"
        name = stem = stem if stem[0].isalpha() else f"v{stem}"
        while name in self._taken:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}{'_' * stem[-1].isdigit()}{self._counts[stem]}"
        self._taken.add(name)
        return name
