"""What a call has changed in Python's variables, attributes and containers."""

from typing import Any

from ...core.tensor import Tensor
from ...ops.trees import leaves
from ..guarding.call import CallSurvey
from ..guarding.places import ABSENT, Holder, Place, is_atom, keys_of
from ..program import Uncompilable
from .inputs import Inputs
from .outputs import Write

CHANGES = "it changes `{}`. Change it outside the function, or update a Tensor in place"


def changed_places(survey: CallSurvey, inputs: Inputs) -> list[Place]:
    def is_changed(place: Place) -> bool:
        if place in inputs.installed and not isinstance(place.owner, tuple):
            return inputs.is_replaced(place)
        return place.is_changed

    return list(filter(is_changed, survey.places()))


def writes_to(changed: list[Place], survey: CallSurvey, inputs: Inputs) -> list[Write]:
    """The changes as assignments that each call repeats. Only the function's own code may count.

    Any other change could be another thread's or a signal handler's, so it cannot be repeated.
    """
    assigned = {place: None for place in changed if place.is_assigned and place.put}
    for place in changed:
        if place not in assigned and not _has_only_new_attributes(place, assigned):
            raise Uncompilable(CHANGES.format(place.label), may_pass=True)
    for place in survey.places():
        # An assignment of what a place holds already leaves no sign. So that has to stay.
        if place.is_assigned and place not in assigned:
            place.is_read |= is_atom(place.before) or id(place.before) in survey.holders
    for place in assigned:  # The next call finds other Tensors there, as after `self.h = h`.
        for tensor in _tensors_in(place.before):
            survey.holders.get(id(tensor), Holder(None, "")).is_replaceable = True
    loaded = {place: value for value, place in inputs.places.items()}
    return [Write(place, place.now(), loaded.get(place)) for place in assigned]


def _has_only_new_attributes(place: Place, assigned: dict[Place, None]) -> bool:
    if place.get is not keys_of:
        return False
    return {*place.now()} ^ {*place.before} <= {x.key for x in assigned if x.owner is place.owner}


def _tensors_in(value: Any) -> list[Tensor]:
    return [x for x in leaves(value) if isinstance(x, Tensor)]


def moving_settings(writes: list[Write]) -> dict[str, Any]:
    """What the function reads and then replaces, as in `calls += 1`: by label, its old value."""
    places = [write.place for write in writes if write.place.is_read and not write.place.varies]
    return {
        x.label: x.before for x in places if x.before is not ABSENT and not _tensors_in(x.before)
    }
