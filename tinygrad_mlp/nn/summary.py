"""The table that `Module.summary` gives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..core.mode import no_grad
from ..ops.random import preserved_random_state
from ..support.trees import leaves

if TYPE_CHECKING:
    from .module import Module


class Summary(str):
    """Text that shows itself without quotes at a prompt or in a notebook."""

    def __repr__(self) -> str:
        return str.__str__(self)


def summarize(model: Module, inputs: Sequence[Any], options: dict[str, Any]) -> Summary:
    shapes = _output_shapes(model, inputs, options) if inputs or options else {}
    rows = [("Layer", "Type", "Output shape", "Parameter shapes", "Parameters")]
    for path, module in model.named_modules():
        own = [f"{name} {p.shape}" for name, p in module.named_parameters(recurse=False)]
        size = sum(parameter.size for parameter in module.parameters())
        output = " or ".join(dict.fromkeys(shapes.get(path, [])))
        rows.append((path or "(model)", type(module).__name__, output, ", ".join(own), f"{size:,}"))

    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    padded = [
        [
            (cell.rjust if column is columns[-1] else cell.ljust)(max(map(len, column)))
            for cell in column
        ]
        for column in columns
    ]
    header, *lines = map("  ".join, zip(*padded, strict=True))
    total = sum(parameter.size for parameter in model.parameters())
    frozen = sum(parameter.size for parameter in model.parameters() if not parameter.requires_grad)
    rule = "-" * len(header)
    footer = f"{total:,} parameters: {total - frozen:,} trainable, {frozen:,} frozen"
    return Summary("\n".join([header, rule, *lines, rule, footer]))


def _output_shapes(
    model: Module, inputs: Sequence[Any], options: dict[str, Any]
) -> dict[str, list[str]]:
    """What each call of each module gives, by path."""
    shapes: dict[str, list[str]] = {}

    def watched(path: str, forward: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            result = forward(*args, **kwargs)
            found = [str(leaf.shape) for leaf in leaves(result) if hasattr(leaf, "shape")]
            shapes.setdefault(path, []).append(", ".join(found))
            return result

        return call

    attributes = [(module, dict(vars(module))) for module in model.modules()]
    values = [(tensor, tensor._data) for tensor in (*model.parameters(), *model.buffers())]
    try:
        for path, module in model.named_modules():
            module.forward = watched(path, module.forward)
            module.training = False  # So that batch norm accepts a single example.
        with no_grad(), preserved_random_state():
            model(*inputs, **options)
    finally:
        for module, before in attributes:
            module.__dict__ = before
        for tensor, array in values:
            if tensor._data is not array:
                tensor.data = array
    return shapes
