"""A program's inputs: the arrays and numbers that each call loads afresh.

For the length of a trace, each one's place holds a stand-in around it.
"""

from typing import Any

import numpy as np

from ...ops.stand_ins import Proxy
from ..guarding.guards import Guards
from ..guarding.places import Holder, Place
from ..program import Value
from .recorder import Recorder
from .track import Track

_ARGUMENT = "it writes into its argument {}. Write to a copy of it, or keep it in a Tensor"


class Inputs:
    def __init__(self, recorder: Recorder, holders: dict[int, Holder]) -> None:
        self.recorder, self._holders = recorder, holders
        self.tracks: dict[Value, Track] = {}
        self.places: dict[Value, Place] = {}
        self.installed: dict[Place, Any] = {}  # What each place was given.
        self.originals: dict[int, Any] = {}  # By the id of a tuple that has stand-ins in it.
        self.sources: dict[Value, str] = {}  # The expression that loads each input.
        self.variables: dict[Value, str] = {}  # What it is loaded into.
        self.conditions: dict[Value, str] = {}  # On those variables.
        self.writable: dict[Value, bool] = {}  # Of the arrays that are state, and not arguments.
        self._arrays: dict[int, Value] = {}  # The arguments among them, by id.
        self._repeats: list[tuple[Place, Value]] = []

    def load(self, place: Place, name: str | None) -> Any:
        """A stand-in for what the place holds."""
        given = place.before
        if place.is_argument and id(given) in self._arrays:
            self._repeats.append((place, value := self._arrays[id(given)]))
            return self.tracks[value].proxy
        real = np.asarray(given) if type(given) is np.memmap else given
        value = Value.like(real, name=name)
        track = self.tracks[value] = Track(self.recorder, real, value)
        track.source, self.places[value] = value, place
        if type(real) is np.ndarray and place.is_argument:
            self._arrays[id(given)], track.not_writable = value, _ARGUMENT.format(place.label)
        return track.proxy if value.dtype is not None else track

    def install(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        """Put stand-ins in the places that vary. Returns the arguments for the call."""
        args = self._with_stand_ins(args)
        for holder in self._holders.values():
            for place in holder.places.values() if isinstance(holder.value, list | dict) else ():
                if place.put and (new := self._stand_in(place)) is not place.before:
                    place.put(place.owner, place.key, new)
        return args

    def _stand_in(self, place: Place) -> Any:
        if place.varies:
            name = place.label if place.is_argument or type(place.key) is not str else place.key
            new = self.load(place, name)
        elif isinstance(place.before, tuple):
            new = self._with_stand_ins(place.before)
        else:
            return place.before
        self.installed[place] = new
        return new

    def _with_stand_ins(self, given: tuple[Any, ...]) -> tuple[Any, ...]:
        holder = self._holders.get(id(given))
        places = [place for place in holder.places.values() if place.put] if holder else []
        items = [self.installed[x] if x in self.installed else self._stand_in(x) for x in places]
        if all(item is place.before for item, place in zip(items, places, strict=True)):
            return given
        new = tuple.__new__(type(given), items)
        self.originals[id(new)] = given, new
        return new

    def is_replaced(self, place: Place) -> bool:
        """Whether it holds another object than it was given, or that has been written to."""
        installed = self.installed[place]
        is_written = (
            isinstance(installed, Proxy) and installed._track.source in self.recorder.first_contents
        )
        return is_written or place.now() is not installed

    def is_changed(self, place: Place) -> bool:
        """Whether it holds something other than the input that it was given, or a mere copy."""
        now, installed = place.now(), self.installed[place]
        if now is installed or not (isinstance(now, Proxy) and isinstance(installed, Proxy)):
            return now is not installed
        track = now._track
        return (
            track.is_constant
            or track.origin is not None
            or track.value is not installed._track.source
        )

    @property
    def updated(self) -> list[Value]:
        """Those that have been written into."""
        return [*self.recorder.first_contents]

    def describe(self, guards: Guards) -> None:
        """Write how each is loaded and checked, once the guards have named their owners."""
        for number, (value, place) in enumerate(self.places.items()):
            source, variable = guards.source(place), f"i{number}"
            if type(place.before) is np.memmap:
                guards.add(f"type({source}) is {guards.bind(np.memmap)}")
                source = f"{guards.bind(np.asarray)}({source})"
            if place.key == "lr" and value.kind is float and not place.is_argument:
                group = guards.name(place.owner)
                guards.add(f"type({source}) is float or {guards.bind(_as_float)}({group})")
            self.sources[value], self.variables[value] = source, variable
            conditions = [f"type({variable}) is {guards.bind(value.kind)}"]
            if value.kind is np.ndarray:
                array, dtype = self.tracks[value].actual, guards.bind(value.dtype)
                conditions += [
                    f"{variable}.shape == {array.shape}",
                    f"({variable}.dtype is {dtype} or {variable}.dtype == {dtype})",
                    *_same_layout(variable, array, place.is_argument),
                ]
                if not place.is_argument:
                    self.writable[value] = array.flags.writeable
            self.conditions[value] = " and ".join(conditions)
        for place, value in self._repeats:
            guards.add(f"{guards.source(place)} is {guards.source(self.places[value])}")
        alike: dict[Any, list[str]] = {}
        for value in self._arrays.values():
            alike.setdefault((value.shape, value.dtype), []).append(
                guards.source(self.places[value])
            )
        plain = [x.value for x in self._holders.values() if type(x.value) is np.ndarray]
        for like, sources in alike.items():
            guards.require_distinct(sources, [x for x in plain if (x.shape, x.dtype) == like])


def _same_layout(variable: str, example: Any, is_argument: bool) -> list[str]:
    """Strides decide what is a view, and the order of results. Flags are quicker to compare."""
    flags = example.flags
    if not is_argument and flags.carray:
        return [f"{variable}.flags.carray"]
    writable = [] if is_argument else [f"{variable}.flags.writeable is {flags.writeable}"]
    if example.size <= 1:
        return writable
    if flags.c_contiguous or flags.f_contiguous:
        return [f"{variable}.flags.{'c' if flags.c_contiguous else 'f'}_contiguous", *writable]
    return [f"{variable}.strides == {example.strides}", *writable]


def _as_float(group: dict[str, Any]) -> bool:
    """Convert a rate that NumPy has computed, as the step itself would."""
    if is_numpy := isinstance(group["lr"], np.floating):
        group["lr"] = float(group["lr"])
    return is_numpy
