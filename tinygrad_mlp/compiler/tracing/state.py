"""All that a traced function touches besides its arguments.

Arrays, learning rates and step counts become inputs, which each call loads afresh. Other values are
guarded. Writes are held back or undone, so a trace changes nothing, and become outputs.
"""

import numpy as np

from ...ops.custom import Isolated
from ...ops.trees import leaves
from .. import calls
from ..guarding.guards import Guards
from ..guarding.reach import Reach
from ..guarding.undo import Undo
from ..program import Uncompilable
from .boundary.inputs import Inputs
from .boundary.optimizers import Optimizers
from .boundary.outputs import Write
from .boundary.tensors import Tensors
from .recorder import Recorder


class State:
    """`cleanup` runs when the trace ends, and `rollback` only if it is thrown away."""

    def __init__(self, recorder: Recorder, cleanup: Undo, rollback: Undo) -> None:
        self.recorder, self.guards = recorder, Guards()
        self.reach = Reach(self.guards, cleanup)
        self.inputs = Inputs(recorder, self.guards)
        self.tensors = Tensors(self.inputs)
        self.optimizers = Optimizers(self.inputs, self.reach, rollback)
        self.has_run_hooks = False
        self.reach.attributes.substitute = self.optimizers.substitute
        rollback.add(self.reach.restore)

    @property
    def calls_users_code(self) -> bool:
        """Whether the program calls a custom op, or hands a function to NumPy to call."""
        for value in self.recorder.statements:
            if value.call is calls.OPAQUE:
                function, operands = value.function.function, leaves((value.args, value.kwargs))
                given = [x for x in operands if not isinstance(x, type | np.ufunc)]
                if type(function) is Isolated or any(map(callable, given)):
                    return True
        return False

    def writes(self) -> list[Write]:
        """What the function has written. Call it once, when it has returned."""
        updated = [self.recorder.arrays[source] for source in self.recorder.updated]
        outside = [x for x in self.reach.objects.values() if isinstance(x, np.ndarray)]
        if any(np.may_share_memory(a, b) for a in updated for b in outside):
            raise Uncompilable(
                "it writes into the array of a Tensor, and also holds that memory under another "
                "name. Read it through the Tensor"
            )
        attributes = [Write(*each) for each in self.reach.attributes.writes()]
        return [*self.tensors.writes(), *self.optimizers.writes(), *attributes]
