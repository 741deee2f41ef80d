"""Einstein summation. Its gradient is another einsum, with an input and the output swapped."""

import itertools
import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.primitive import Primitive
from ..common import as_dtype, implements, operand
from ..precision import widened
from ..reach import reach_of_product
from ..reducing.summing import sums

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_BATCH = 100  # A guess at a length that only an exported file will know.


@widened
def _einsum(*arrays: Any, terms: Sequence[str], result: str) -> Any:
    """Two operands at a time, each pair as a matrix product. NumPy's loops never reach BLAS."""
    dtype = np.result_type(*[x.dtype for x in arrays])
    if dtype.kind not in "fc" or len(arrays) == 1:
        return np.einsum(f"{','.join(terms)}->{result}", *arrays)
    pending = [(term, as_dtype(x, dtype)) for term, x in zip(terms, arrays, strict=True)]
    while len(pending) > 1:
        pair = [pending.pop(at) for at in _next_pair(pending, result)]
        pending.append(_product(*pair[1], *pair[0], result + "".join(t for t, _ in pending)))
    term, array = pending[0]
    return array.transpose([term.index(letter) for letter in result])


def _next_pair(operands: list[tuple[str, Any]], result: str) -> tuple[int, int]:
    """The positions, last first, of the two whose product is smallest."""
    if len(operands) == 2:
        return 1, 0
    lengths = {x: n for term, array in operands for x, n in zip(term, array.shape, strict=True)}

    def size(pair: tuple[int, int]) -> int:
        others = result + "".join(term for at, (term, _) in enumerate(operands) if at not in pair)
        letters = {x for at in pair for x in operands[at][0] if x in others}
        return math.prod(lengths[x] if type(lengths[x]) is int else _BATCH for x in letters)

    return min(itertools.combinations(reversed(range(len(operands))), 2), key=size)


def _product(left: str, a: Any, right: str, b: Any, needed: str) -> tuple[str, Any]:
    """The letters and the product of two operands, summed over the letters that are not needed."""
    stack = [x for x in left if x in right and x in needed]
    summed = [x for x in left if x in right and x not in needed]
    rows = [x for x in left if x not in right and x in needed]
    columns = [x for x in right if x not in left and x in needed]
    lengths = dict(zip(left + right, a.shape + b.shape, strict=True))

    def matrices(term: str, array: Any, down: list[str], across: list[str]) -> Any:
        if idle := tuple(at for at, x in enumerate(term) if x not in stack + down + across):
            array = array.sum(idle)
            term = "".join(x for at, x in enumerate(term) if at not in idle)
        sides = [math.prod(lengths[x] for x in side) for side in (down, across)]
        array = array.transpose([term.index(x) for x in stack + down + across])
        return array.reshape((*[lengths[x] for x in stack], *sides))

    a, b = matrices(left, a, rows, summed), matrices(right, b, summed, columns)
    if not summed:
        product = a * b
    elif rows or columns:
        product = a @ b
    else:  # A stack of dot products, for each of which `@` would call BLAS.
        product = sums(a[..., 0, :] * b[..., 0], -1)
    letters = stack + rows + columns
    return "".join(letters), product.reshape(tuple(lengths[x] for x in letters))


def _einsum_rule(
    grad: Any,
    out: Any,
    position: int,
    arrays: Any,
    terms: Sequence[str],
    result: str,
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
    )
    kept = [size if letter in shared else 1 for letter, size in zip(own, shape, strict=True)]
    return np.broadcast_to(share.reshape(kept), shape)


contracted = Primitive(_einsum, _einsum_rule, reach=reach_of_product, variadic=True)


@implements(np.einsum)
def einsum(*operands: Any, optimize: Any = False) -> Any:
    """`optimize` changes nothing: the order of the products is always chosen."""
    subscripts, arrays = _as_text(operands)
    terms, result = _explicit_subscripts(subscripts, arrays)
    lengths: dict[str, Any] = {}
    for term, array in zip(terms, arrays, strict=True):
        for letter, size in zip(term, array.shape, strict=True):
            known = lengths.setdefault(letter, size)
            if known != size and known != 1 and size != 1:
                raise ValueError(f"einsum: {letter!r} has the lengths {known} and {size}.")
            lengths[letter] = size if known != size and known == 1 else known
    if not (len(set(result)) == len(result) and set(result) <= lengths.keys() <= set(_LETTERS)):
        raise ValueError(
            f"einsum: in {subscripts!r}, use only letters. The result's must each come once, and "
            "be among the inputs'."
        )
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
            if lengths[letter] != size
        ]
        if stretched:
            array = np.squeeze(array, tuple(stretched))
            term = "".join(letter for i, letter in enumerate(term) if i not in stretched)
        terms[position], arrays[position] = term, array
    if len(terms) == 1 and sorted(terms[0]) == sorted(result):  # NumPy gives a view.
        return np.transpose(arrays[0], [terms[0].index(letter) for letter in result])
    return contracted(*arrays, terms=tuple(terms), result=result)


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
