"""All that a loop's function reads besides its arguments."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...core.conversion import all_examples, value_of
from ...core.tensor import Tensor
from ...nn.rehearsal import refiller
from ...ops.slots import DATA, GRAD, NODE
from ...ops.stand_ins import Proxy
from ...ops.views import has_outside_writer
from ..guarding.places import ABSENT, Place, keys_of
from ..guarding.survey import Survey
from .body import CannotRoll


class Closure(Survey):
    """One step can stand for all only if it changes none of this.

    By the time of the backward pass, other code may have: a variable is assigned again, say, or
    `nn.functional_call` has put a module's own parameters back.
    """

    def __init__(self, code: Any) -> None:
        super().__init__()
        self.use(code, getattr(code, "__name__", "the function"))
        self.finish()
        for holder in [*self.holders.values()]:
            if isinstance(tensor := holder.value, Tensor):
                for slot in (DATA, NODE, GRAD):
                    self.place(tensor, getattr, slot, holder.label, None, setattr)
                if has_outside_writer(tensor):
                    self.use(value_of(tensor), holder.label)
        self.finish()
        self._exposed.clear()
        if self.obstacle or self.printing:
            what = "prints" if self.printing else f"cannot be followed, since {self.obstacle}"
            raise CannotRoll(what, "Do that outside the loop" if self.printing else "")
        # An array or container counts whole, and so is put back whole.
        wholes = [x.owner for x in self.places() if x.put is None and x.get is not keys_of]
        self._refills = {id(x): refiller(x) for x in wholes if not isinstance(x, Proxy)}

    def stand_in(self, value: Any, label: str) -> None:
        array = all_examples(value)
        if isinstance(array, Proxy):
            self.place(array, _contents, ABSENT, label)
        elif not isinstance(array, Tensor):
            self.use(array, label)

    def _changed(self) -> list[Place]:
        return [place for place in self.places() if place.is_changed]

    def check_unchanged(self) -> None:
        for place in self._changed():
            raise CannotRoll(
                f"changes `{place.label}`", "Make that part of the loop's state or results"
            )

    @contextlib.contextmanager
    def as_it_was(self) -> Iterator[None]:
        """Inside this block, the function finds what it found at first."""
        with contextlib.ExitStack() as undo:
            for place in self._changed():
                if refill := self._refills.get(id(place.owner)):
                    undo.callback(refiller(place.owner) or refill)
                    refill()
                elif place.put and place.key != GRAD:
                    undo.callback(place.put, place.owner, place.key, place.now())
                    place.put(place.owner, place.key, place.before)
                elif place.get is not keys_of and place.key != GRAD:
                    raise RuntimeError(
                        f"the function of a compiled loop reads `{place.label}`, which has changed "
                        "before the backward pass, where it is needed again. Give the loop a copy."
                    )
            yield


def _contents(x: Any) -> list[Any]:
    """A write counts even if it leaves the same numbers this time, or the trace has ended."""
    track = x._track
    return [track.root.writes, np.asarray(track.actual).tobytes()]
