"""What `vmap` must equal."""

import numpy as np

from tinygrad_mlp.ops.kinds import as_tensor
from tinygrad_mlp.ops.trees import leaves, rebuild
from tinygrad_mlp.ops.updates import replacing_scalars


def looped(f, in_axes=0):
    def run(*args):
        axes = in_axes if type(in_axes) is tuple else (in_axes,) * len(args)
        pairs = list(zip(map(as_tensor, args), axes, strict=True))
        count = next(len(x) for x, axis in pairs if axis == 0)
        with replacing_scalars():  # As in a loop over a vector, whose items are NumPy's scalars.
            results = [f(*[x if axis is None else x[i] for x, axis in pairs]) for i in range(count)]
        columns = zip(*map(leaves, results), strict=True)
        return rebuild(results[0], [np.stack(list(map(as_tensor, each))) for each in columns])

    return run
