"""Conditions on Python state, as source code: what must still hold for a program to be reused."""

import types
from collections.abc import Iterable
from typing import Any

import numpy as np

from .places import (
    ABSENT,
    PARTS,
    Holder,
    Place,
    all_same,
    get_attribute,
    is_atom,
    keys_of,
    same,
    slots_of,
)

_FAIL = ": return MISS"


class Guards:
    """Builds the checks. Objects reach the source only through `bind`, never as text."""

    def __init__(self, holders: dict[int, Holder]) -> None:
        self.lines: list[str] = []
        self.namespace: dict[str, Any] = {"same": same, "all_same": all_same}
        self.variables: dict[int, str] = {}  # By id, for the objects that another may replace.
        self._holders = holders
        self._bound: dict[int, str] = {}
        self._labels: dict[str, str] = {}  # By a line: what the user calls the thing it checks.

    def bind(self, thing: Any) -> str:
        """A name for `thing` in generated source."""
        if id(thing) not in self._bound:
            name = self._bound[id(thing)] = f"o{len(self._bound)}"
            self.namespace[name] = thing
        return self._bound[id(thing)]

    def name(self, thing: Any) -> str:
        """Source for what has the part of `thing` in a later call."""
        return self.variables.get(id(thing)) or self.bind(thing)

    def source(self, place: Place) -> str:
        if place.source is None:
            return self._by_call(place)
        key = "{1}" in place.source and self.bind(place.key)
        return place.source.format(self.name(place.owner), key)

    def _by_call(self, place: Place) -> str:
        key = "" if place.has_parts else f", {self.bind(place.key)}"
        return f"{self.bind(place.get)}({self.name(place.owner)}{key})"

    def add(self, condition: str, label: str | None = None) -> None:
        self.lines.append(f"if not ({condition}){_FAIL}")
        if label is not None:
            self._labels[self.lines[-1]] = label

    def require_all(self, args: Any, kwargs: Any) -> None:
        """Check that each place which is read holds what it held."""
        self.add(f"len(args) == {len(args)}" + " and not kwargs" * (not kwargs))
        for given, name in ((args, "args"), (kwargs, "kwargs")):
            if given:
                self.variables[id(given)] = name
                self._require(self._holders[id(given)])
        for holder in self._holders.values():
            if not self._is_replaceable(holder.value) and holder.value is not args:
                self._require(holder)
        for key, holder in self._holders.items():
            if self._is_replaceable(holder.value) and key not in self.variables:
                holder.is_pinned = True  # No guard leads to it.
                self._require(holder)
        self._holders = {}  # A program must not keep the traced call's arrays alive.

    def _is_replaceable(self, value: Any) -> bool:
        holder = self._holders.get(id(value))
        return holder is not None and holder.is_replaceable and not holder.is_pinned

    def _require(self, first: Holder) -> None:
        pending = [first]
        while pending:
            places = [place for place in pending.pop().places.values() if place.is_read]
            has_keys = any(place.get is keys_of for place in places)
            for place in places:
                value = place.before
                if place.varies or (has_keys and value is ABSENT and _is_in_dict(place)):
                    continue
                if self._is_replaceable(value) and id(value) not in self.variables:
                    name = self.variables[id(value)] = f"v{len(self.lines)}"
                    self.lines.append(f"{name} = {self.source(place)}")
                    pending.append(self._holders[id(value)])
                elif (other := place.unless) is None:
                    self.add(self._condition(place), place.label)
                elif not other.is_read:
                    quick = f"{self.source(other)} is {self.bind(other.before)}"
                    self.add(f"{quick} or {self._condition(place)}", place.label)

    def _condition(self, place: Place) -> str:
        source, before = self.source(place), place.before
        if place.has_parts and not before and place.source:
            return f"not {source.removeprefix('[*').removesuffix(']')}"
        name = self.name(before)
        if place.get is PARTS[np.ndarray] and _is_plain_array(place.owner):
            array, (dtype, *rest) = self.name(place.owner), map(self.bind, before)
            now = f"({array}.shape, {array}.strides, {array}.tobytes())"
            quick = f"{array}.dtype is {dtype} and {now} == ({', '.join(rest)})"
            return f"{quick} or all_same({source}, {name})"
        if place.has_parts:
            is_text = all(type(part) is str for part in before)
            return f"{source} == {name}" if is_text else f"all_same({source}, {name})"
        if before is ABSENT and place.source == "{0}[{1}]":
            return f"{self.bind(place.key)} not in {self.name(place.owner)}"
        if before is ABSENT and place.source:
            source = self._by_call(place)  # Its quicker source would raise.
        has_equals = is_atom(before) and type(before) not in (bool, type(None))
        if has_equals or type(before) is types.MethodType:
            return f"{source} is {name} or same({source}, {name})"
        return f"{source} is {name}"

    def require_distinct(self, sources: list[str], others: Iterable[Any]) -> None:
        """The function may have asked whether `a is b`, or changed the one and read the other."""
        ids = frozenset(map(id, others))
        if len(sources) > 4:
            found = f"{{*map(id, ({', '.join(sources)}))}}"
            self.add(f"len({found} - {self.bind(ids)}) == {len(sources)}")
            return
        for at, source in enumerate(sources):
            for earlier in sources[:at]:
                self.add(f"{source} is not {earlier}")
            if ids:
                self.add(f"id({source}) not in {self.bind(ids)}")

    def first_failure(self, args: Any, kwargs: Any, mode: Any) -> str | None:
        """What the user calls the first thing that differs, if it has a name."""
        variables = {**self.namespace, "args": args, "kwargs": kwargs, "mode": mode}
        for line in self.lines:
            try:
                if not line.endswith(_FAIL):
                    exec(line, variables)
                elif eval(line.removeprefix("if ").removesuffix(_FAIL), variables):
                    return self._labels.get(line)
            except Exception:  # It is gone.
                return self._labels.get(line)
        return None


def _is_plain_array(value: Any) -> bool:
    return type(value) is np.ndarray and value.dtype.kind in "biufc"


def _is_in_dict(place: Place) -> bool:
    """Whether an attribute would be among its owner's keys, and not in a slot."""
    return place.get is get_attribute and place.key not in slots_of(type(place.owner))
