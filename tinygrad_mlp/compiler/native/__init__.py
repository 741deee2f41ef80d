"""The native back end: `lowering` to loops, `fusion`, `memory`, `codegen`, and the `driver`."""

from ..numpy_backend import Executable, numpy_source
from ..program import Program
from .codegen import compile_segments
from .driver import build_driver, split_into_segments
from .fusion import fuse
from .lowering import lower
from .memory import allocate, update_in_place


def compile_native(program: Program) -> Executable:
    lowered = lower(program)
    steps = fuse(lowered.steps)
    overwritten = update_in_place(steps, program, lowered)
    allocate(steps)
    parts = split_into_segments(steps)
    machine_code = compile_segments([part for part in parts if isinstance(part, list)], steps)
    function, numpy_ops = build_driver(program, lowered, parts, machine_code, overwritten)
    return Executable(function, numpy_source(program), overwritten, numpy_ops)
