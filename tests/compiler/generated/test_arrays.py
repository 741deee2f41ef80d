"""Generated programs on arrays and Tensors equal eager code, or say why they are not compiled."""

import pytest
from hypothesis import given

import tinygrad_mlp as tg
from tests.compiler.generated.arrays import Program, generate, outcome
from tests.compiler.generated.strategy import programs
from tinygrad_mlp.compiler.tracing import inputs


@given(programs(generate))
def test_array_programs(jit, program):
    outcome(program, jit)


def test_a_missing_check_of_layouts_is_noticed(monkeypatch):
    program = Program(
        "state = []\n"
        "def f(x): return x.ravel('K') * 1,\n"
        "def calls(): return [[data(0, (3, 3), 'f8', order)] for order in 'CF']\n"
    )
    assert outcome(program, tg.jit) == "compiled"
    monkeypatch.setattr(inputs, "_same_layout", lambda *_: [])
    with pytest.raises(AssertionError, match="call 1"):
        outcome(program, tg.jit)
