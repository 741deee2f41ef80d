"""Generated steps give a compiled loop the results and gradients of the Python loop."""

from hypothesis import given

from tests.compiler.generated.loops import generate, outcome
from tests.compiler.generated.strategy import programs


@given(programs(generate))
def test_loop_programs(jit, program):
    outcome(program, jit)
