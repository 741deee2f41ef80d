"""The table that `Module.summary` gives."""

from collections.abc import Sequence
from typing import Any

from ..core.mode import Observer, Options, Run
from ..ops.kinds import size_of
from ..ops.modes import no_grad, observing
from ..ops.trees import leaves
from .module import Module, given_to, method_of
from .rehearsal import Rehearsal


class Summary(str):
    """Text that shows itself without quotes at a prompt or in a notebook."""

    def __repr__(self) -> str:
        return str.__str__(self)


def summarize(model: Module, inputs: Sequence[Any], options: dict[str, Any]) -> Summary:
    shapes = _output_shapes(model, inputs, options) if inputs or options else {}
    rows = [("Layer", "Type", "Output shape", "Parameter shapes", "Parameters")]
    for path, module in model.named_modules():
        own = [f"{name} {tuple(p.shape)}" for name, p in module.named_parameters(recurse=False)]
        size = sum(size_of(parameter) for parameter in method_of(module, "parameters")())
        output = " or ".join(dict.fromkeys(shapes.get(id(module), [])))
        rows.append((path or "(model)", type(module).__name__, output, ", ".join(own), f"{size:,}"))

    *texts, counts = [column for column in zip(*rows, strict=True) if any(column[1:])]
    padded = [[cell.ljust(max(map(len, column))) for cell in column] for column in texts]
    padded.append([cell.rjust(max(map(len, counts))) for cell in counts])
    header, *lines = map("  ".join, zip(*padded, strict=True))
    parameters = method_of(model, "parameters")()
    total = sum(map(size_of, parameters))
    frozen = sum(size_of(parameter) for parameter in parameters if not parameter.requires_grad)
    rule = "-" * len(header)
    footer = f"{total:,} parameters: {total - frozen:,} trainable, {frozen:,} frozen"
    return Summary("\n".join([header, rule, *lines, rule, footer]))


class _OutputShapes(Observer):
    def __init__(self) -> None:
        self.by_module: dict[int, list[str]] = {}  # By id: what each of its calls gave.

    def module(self, module: Module, run: Run, args: Sequence[Any], options: Options) -> Any:
        result = run(*args, **options)
        shapes = [str(tuple(leaf.shape)) for leaf in leaves(result) if hasattr(leaf, "shape")]
        self.by_module.setdefault(id(module), []).append(", ".join(shapes))
        return result


def _output_shapes(model: Module, inputs: Sequence[Any], options: Options) -> dict[int, list[str]]:
    shapes = _OutputShapes()
    with Rehearsal(model), no_grad(), observing(shapes):
        for module in method_of(model, "modules")():
            module.training = False  # So that batch norm accepts a single example.
        model(*given_to(model, inputs), **given_to(model, options))
    return shapes.by_module
