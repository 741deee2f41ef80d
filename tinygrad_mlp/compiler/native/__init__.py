"""The native back end.

A `blueprint` is made in stages: `lowering` gives `loops`, which `fusion`, `splitting` and `memory`
arrange, and `codegen` compiles. `runtime` runs that on the memory of one function, and the `driver`
is the Python around it. `batch_loop` runs a training step many times.
"""

import functools

from ..numpy_backend.source import Executable, numpy_source
from ..program import Program
from .batch_loop import build_loop
from .blueprint import blueprint_for
from .driver import build_driver, externals, segments
from .loops import Fallback
from .memory import Arena
from .runtime.input_check import quick_check
from .runtime.plan import Segment


def compile_native(program: Program) -> Executable:
    blueprint = blueprint_for(program)
    tasks, arena = blueprint.tasks, Arena(blueprint.arena_bytes)
    runs = [Segment(x, externals(x), blueprint.compilation, arena).run for x in segments(tasks)]
    function, numpy_ops = build_driver(blueprint, arena, runs, tasks)
    return Executable(
        function,
        source=functools.partial(numpy_source, program),
        overwritten={program.inputs[position] for position in blueprint.overwritten},
        numpy_ops=numpy_ops,
        calls_numpy=any(isinstance(task, Fallback) for task in tasks),
        quick_check=quick_check,
        batch_loop=functools.partial(build_loop, blueprint, arena),
    )
