"""Whether anything else holds an array, by its reference count.

If nothing does, `out[i] = row` can write in place, so that a loop of those takes linear time, and
`.data` can hand the array out without copying it.
"""

import sys
from collections import Counter

import numpy as np
from numpy import ndarray

from ..core.conversion import Array


def _count_unshared() -> int:
    holder = [np.empty(0)]
    array = holder[0]
    return sys.getrefcount(array := array)


UNSHARED = _count_unshared()
"""What `sys.getrefcount(array := array)` gives for a variable loaded from the array's only holder.

It is measured, because it depends on the Python version. From 3.14 on, a bare variable may or may
not be counted, depending on the code around it. With `:=`, it always is.
"""


def are_the_only_references(references: list[Array]) -> bool:
    """Whether nothing else holds these arrays. Each is listed once for each reference known."""
    known = Counter(map(id, references))
    # An entry of the list is a reference too, so each known one counts twice.
    places = range(len(references))  # Not a loop over the arrays, whose variable might count.
    return all(_holders(references[i]) == 2 * known[id(references[i])] for i in places)


def _holders(array: Array) -> int:
    """How many references an array has. Pass it as to `is_private`."""
    return sys.getrefcount(array := array) - UNSHARED + 1


def is_private(array: Array) -> bool:
    """Whether its one holder is the only way to reach this array's memory.

    Pass an attribute or an item, as in `is_private(holder[key])`, and never a variable: whether a
    variable counts as a reference differs between Python versions.
    """
    return (
        type(array) is ndarray
        and sys.getrefcount(array := array) <= UNSHARED
        and array.base is None
        and array.flags.writeable
    )
