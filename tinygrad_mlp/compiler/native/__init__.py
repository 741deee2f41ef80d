"""The native back end.

A `blueprint` is made in stages: `lowering` gives `loops`, which `fusion`, `splitting` and `memory`
arrange, and `codegen` compiles. `runtime` runs that on the memory of one function, and the `driver`
is the Python around it. `batch_loop` runs a training step many times.
"""

import functools

from ..calls import LOOP
from ..numpy_backend.source import Executable, numpy_source
from ..program import Program
from ..simplify import standalone
from .batch_loop import build_loop
from .blueprint import blueprint_for
from .driver import build_driver, externals, segments
from .loops import Fallback
from .memory import Arena
from .runtime.input_check import quick_check
from .runtime.plan import Segment


def compile_native(program: Program, is_body: bool = False) -> Executable:
    """The body of a loop comes here only if it has calls that are left to NumPy."""
    blueprint = blueprint_for(program)
    tasks, arena = blueprint.tasks, Arena(blueprint.arena_bytes)
    runs = [Segment(x, externals(x), blueprint.compilation, arena).run for x in segments(tasks)]
    loops = [x.value.function for x in tasks if isinstance(x, Fallback) and x.value.call is LOOP]
    bodies = {loop: compile_native(standalone(loop.body), is_body=True) for loop in loops}
    function, numpy_ops = build_driver(blueprint, arena, runs, tasks, bodies, is_body)
    return Executable(
        function,
        source=functools.partial(numpy_source, program),
        overwritten={program.inputs[position] for position in blueprint.overwritten},
        numpy_ops=numpy_ops,
        calls_numpy=any(isinstance(task, Fallback) for task in tasks),
        quick_check=quick_check,
        batch_loop=functools.partial(build_loop, blueprint, arena),
    )
