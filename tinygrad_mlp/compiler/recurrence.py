"""How one call of a traced step leads to the next, for a back end that can run many in a row."""

import itertools
from typing import Any, NamedTuple

from ..core.tensor import Tensor
from ..ops.slots import DATA, GRAD
from ..ops.trees import leaves
from .tracing.trace import Trace


class Recurrence(NamedTuple):
    """Inputs and outputs are known by their positions in the program."""

    batch_size: int
    arguments: list[int | None]
    """None for one that is not used."""
    carried: dict[int, int]
    """For each input that a call changes, the output that the next call finds in its place."""
    result: int
    dropped: set[int]
    """Outputs that need not outlast a call that fails: the gradients that it clears first."""


def recurrence_of(trace: Trace) -> Recurrence | None:
    """Of a function of a batch's Tensors. None if what it stores is more than outputs can say."""
    results, places = trace.results, trace.inputs.places
    outputs = results.outputs
    if outputs.keeps_inputs or results.returned is None:
        return None
    stored: dict[Any, int | None] = {}  # By an owner's id and a key, the output that ends up there.
    for write in results.writes:
        key = id(write.place.owner), write.place.key
        stored[key] = outputs.targets.get(key)
        if write.place.is_read:  # The next call may find a new Tensor in place of an old one.
            olds, news = leaves(write.place.before), leaves(write.value)
            for old, new in itertools.zip_longest(olds, news):
                if isinstance(old, Tensor):
                    stored[id(old), DATA] = (
                        None if old.requires_grad else outputs.data_positions.get(id(new))
                    )
    carried = dict(outputs.updated)
    for value, place in places.items():
        if (key := (id(place.owner), place.key)) in stored:
            if (position := stored[key]) is None:
                return None
            carried[value] = position
    dropped = {at for x in trace.tensors.cleared if (at := stored.get((id(x), GRAD))) is not None}
    inputs = {value: position for position, value in enumerate(trace.program.inputs)}
    batch = {id(place.owner): value for value, place in places.items() if place.key == DATA}
    arguments = [batch[id(tensor)] for tensor in trace.survey.args]
    return Recurrence(
        arguments[0].shape[0],
        [inputs.get(value) for value in arguments],
        {inputs[value]: position for value, position in carried.items() if value in inputs},
        results.returned,
        dropped | {results.returned},
    )
