"""Einstein summation. Its gradient is another einsum, with an input and the output swapped."""

import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.primitive import Primitive
from ..common import implements, operand, promoted
from ..precision import widened
from ..reach import reach_of_product

_LETTERS = string.ascii_uppercase + string.ascii_lowercase


@widened
def _einsum(*arrays: Any, terms: Sequence[str], result: str, optimize: Any) -> Any:
    if optimize:  # NumPy then works on a few operands at a time, in their own dtype.
        arrays = tuple(promoted(*arrays))
    return np.einsum(f"{','.join(terms)}->{result}", *arrays, optimize=optimize)


def _einsum_rule(
    grad: Any,
    out: Any,
    position: int,
    arrays: Any,
    terms: Sequence[str],
    result: str,
    optimize: Any,
) -> Any:
    own, shape = terms[position], arrays[position].shape
    others = [result, *terms[:position], *terms[position + 1 :]]
    # A letter that only this input has was summed away, so the gradient is constant along it.
    shared = "".join(letter for letter in own if any(letter in term for term in others))
    share = _einsum(
        grad,
        *arrays[:position],
        *arrays[position + 1 :],
        terms=others,
        result=shared,
        optimize=bool(optimize),
    )
    kept = [size if letter in shared else 1 for letter, size in zip(own, shape, strict=True)]
    return np.broadcast_to(share.reshape(kept), shape)


contracted = Primitive(_einsum, _einsum_rule, reach=reach_of_product, variadic=True)


@implements(np.einsum)
def einsum(*operands: Any, optimize: Any = False) -> Any:
    subscripts, arrays = _as_text(operands)
    terms, result = _explicit_subscripts(subscripts, arrays)
    sizes = [
        pair
        for term, array in zip(terms, arrays, strict=True)
        for pair in zip(term, array.shape, strict=True)
    ]
    # The rule handles neither a letter twice in a term nor broadcasting. So take diagonals, and
    # squeeze out the axes that would be broadcast.
    for position, (term, array) in enumerate(zip(terms, arrays, strict=True)):
        while repeated := next((letter for letter in term if term.count(letter) > 1), None):
            first, last = term.index(repeated), term.rindex(repeated)
            if array.shape[first] != array.shape[last]:
                raise ValueError(f"einsum: {term!r} needs equal axes, not shape {array.shape}.")
            array = np.diagonal(array, 0, first, last)
            term = term[:first] + term[first + 1 : last] + term[last + 1 :] + repeated
        stretched = [
            i
            for i, (letter, size) in enumerate(zip(term, array.shape, strict=True))
            if any(each == letter and other != size for each, other in sizes) and size == 1
        ]
        if stretched:
            array = np.squeeze(array, tuple(stretched))
            term = "".join(letter for i, letter in enumerate(term) if i not in stretched)
        terms[position], arrays[position] = term, array
    if len(terms) == 1 and sorted(terms[0]) == sorted(result):  # NumPy gives a view.
        return np.transpose(arrays[0], [terms[0].index(letter) for letter in result])
    return contracted(*arrays, terms=tuple(terms), result=result, optimize=optimize)


def _as_text(operands: Sequence[Any]) -> tuple[str, list[Any]]:
    """Subscripts and arrays, also from the form `einsum(a, [0, 1], b, [1, 2], [0, 2])`."""
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), [operand(x) for x in operands[1:]]

    def spell(axes: Sequence[Any]) -> str:
        return "".join("..." if axis is ... else _LETTERS[axis] for axis in axes)

    result = f"->{spell(operands[-1])}" if len(operands) % 2 else ""
    return ",".join(map(spell, operands[1::2])) + result, [operand(x) for x in operands[:-1:2]]


def _explicit_subscripts(subscripts: str, arrays: Sequence[Any]) -> tuple[list[str], str]:
    """A letter for every axis of every input and of the result."""
    inputs, arrow, result = subscripts.partition("->")
    terms = inputs.split(",")
    if not arrow:
        result = "..." + "".join(letter for letter in _LETTERS if inputs.count(letter) == 1)
    spare = "".join(letter for letter in _LETTERS if letter not in subscripts)
    ellipsis_ndims = [
        a.ndim - len(term.replace("...", "")) for term, a in zip(terms, arrays, strict=False)
    ]
    if (
        len(terms) != len(arrays)
        or any(
            n < 0 or (n > 0 and "..." not in t) for t, n in zip(terms, ellipsis_ndims, strict=True)
        )
        or (any(ellipsis_ndims) and "..." not in result)
    ):
        raise ValueError(f"einsum: {subscripts!r} does not fit shapes {[a.shape for a in arrays]}.")
    terms = [
        term.replace("...", spare[:n][::-1]) for term, n in zip(terms, ellipsis_ndims, strict=True)
    ]
    return terms, result.replace("...", spare[: max(ellipsis_ndims)][::-1])
