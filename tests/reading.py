"""Holding each rule to what its op declares that it reads."""

from tinygrad_mlp.core.memory import Dropped
from tinygrad_mlp.core.mode import Observer


class OnlyWhatIsDeclared(Observer):
    """Takes every other array away from a rule, whatever its size."""

    def rule(self, node, run, args, options, at):
        unread = node.op.unread(node)

        def given(x, position):
            return Dropped(x.shape, x.dtype) if position in unread and hasattr(x, "shape") else x

        grad, out, *inputs = args
        if node.op.variadic:
            inputs = [at, [given(x, position) for position, x in enumerate(inputs[1])]]
        else:
            inputs = [given(x, position) for position, x in enumerate(inputs)]
        return run(grad, given(out, -1), *inputs, **options)
