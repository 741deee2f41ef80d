"""Sampling a compiled step for `viz.watch`.

A probe is a second program, on the step's inputs, that computes what a watcher reads and changes
nothing. The step itself runs as it always does, so watching cannot even change its rounding.
"""

import copy
from typing import Any

import numpy as np

from ..ops.modes import muted
from ..ops.trees import leaves, map_leaves
from .numpy_backend.source import compile_numpy
from .program import Program, Value, copied
from .simplify import simplify
from .tracing.taps import Tap


class Probe:
    def __init__(self, tap: Tap, step: Program) -> None:
        """Make it before `step` is simplified, which rewrites its statements."""
        self.watcher, self.steps, self.loss_position = tap.watcher, tap.steps, tap.loss_position
        self._values = tap.values
        outputs = [x for x in leaves(tap.values) if type(x) is Value]
        program = simplify(copied(Program("probe", step.inputs, step.statements, outputs, {})))
        self.inputs = program.inputs
        self._run = compile_numpy(program).function

    def sample(self, *inputs: Any) -> None:
        # The step must draw the same numbers afterwards.
        own = [copy.deepcopy(x) if type(x) is np.random.Generator else x for x in inputs]
        try:
            with np.errstate(all="ignore"), muted():
                results = iter(self._run(*own))
        except Exception:  # The step will fail too, and be traced again.
            return
        self.watcher.sample(
            map_leaves(lambda x: next(results) if type(x) is Value else x, self._values)
        )
