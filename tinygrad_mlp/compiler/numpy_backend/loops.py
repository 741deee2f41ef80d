"""The Python function of a loop statement, which calls the function of its body."""

from ..program import Repetition
from .expressions import Writer
from .identifiers import Names


def loop_source(loop: Repetition, name: str, step: str, writer: Writer) -> list[str]:
    """The lines that define `name`, which takes the statement's operands and gives its results."""
    names, body = Names("np", "range", "count", "row", name, step), loop.body
    first_closed = loop.carries + loop.sequences
    carry = [names.new("carry") for _ in range(loop.carries)]
    sequences = [names.new("xs") for _ in range(loop.sequences)]
    closed = [names.new(value.name or "shared") for value in body.inputs[first_closed:]]
    stacks = {names.new("ys"): value for value in body.outputs[loop.carries :]}

    lines = []
    for variable, value in zip(carry, body.inputs, strict=False):
        if not value.is_python:  # The body may overwrite it.
            lines.append(f'{variable} = np.array({variable}, order="C")')
    for variable, value in stacks.items():
        zeros = writer.call("np.zeros", (loop.length, *value.shape), value.dtype)
        lines.append(f"{variable} = {zeros.code}")
    lines.append(f"for row in {'range(count - 1, -1, -1)' if loop.reverse else 'range(count)'}:")
    lines += [f"    if not {carry[0]}: break"] if loop.is_while else []
    targets = _listed([*carry, *[f"{variable}[row]" for variable in stacks]])
    arguments = ", ".join([*carry, *[f"{variable}[row]" for variable in sequences], *closed])
    lines += [f"    {targets} = {step}({arguments})", f"return {_listed([*carry, *stacks])}"]
    parameters = ", ".join(["count", *carry, *sequences, *closed])
    return [f"def {name}({parameters}):", *[f"    {line}" for line in lines]]


def _listed(items: list[str]) -> str:
    return ", ".join(items) + "," * (len(items) == 1) or "()"
