"""Names for a program's values, taken from the user's model."""

from ...core.tensor import Tensor
from ...nn import Module
from ...nn.module import all_tensors
from ...ops.slots import GRAD
from ...optim import Optimizer
from ..guarding.places import Holder
from .inputs import Inputs
from .outputs import Outputs
from .tensors import Tensors


def name_values(
    holders: dict[int, Holder], tensors: Tensors, inputs: Inputs, outputs: Outputs
) -> None:
    """Name parameters, their gradients and their optimiser state after their paths in the model."""
    paths: dict[Tensor, str] = {}
    owners: dict[int, Tensor] = {}  # By the id of an optimiser's state for it.
    for holder in holders.values():  # Parents come before their children, so the full path wins.
        if isinstance(holder.value, Module):
            prefix = (
                holder.label if holder.label.isidentifier() and holder.label != "self" else "model"
            )
            for path, tensor in all_tensors(holder.value).items():
                paths.setdefault(tensor, f"{prefix}_{path}")
        elif isinstance(holder.value, Optimizer):
            states = vars(holder.value).get("state", {}).items()
            owners |= {id(state): key for key, state in states if isinstance(key, Tensor)}
    states = {
        x: (owners[id(at.owner)], str(at.key))
        for x, at in inputs.places.items()
        if id(at.owner) in owners
    }
    for value, (tensor, role) in (tensors.roles | states).items():
        name = (
            tensor.name or paths.get(tensor) or getattr(holders.get(id(tensor)), "label", "tensor")
        )
        value.name = f"{name}_{role}" if role else name
        position = outputs.targets.get((id(tensor), GRAD))
        if position is not None and not role and not outputs.values[position].is_constant:
            outputs.values[position].name = f"grad_{name}"
    for position, old in outputs.replaces.items():
        new = outputs.values[position]
        if new.function is not None and not (new.name or "").startswith("grad_"):
            new.name = f"new_{old.name}"
