"""The lines of a step, as data for the page's script and for slides."""

import cmath
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..graph.equations import Form, Symbol, plain
from ..numbers import Numbers
from .latex import equation_as_latex

Json = dict[str, Any]


def enough_digits(compute: Callable[..., Any], operands: Sequence[Numbers], result: Numbers) -> int:
    """How many digits of the operands give the result, as when two nearly equal ones cancel."""
    exact, least = result.corner.item(), result.digits or 4
    for digits in range(least, 18):
        rounded = [
            np.reshape(type(x.corner.item())(f"{x.corner.item():.{digits}g}"), x.shape)
            if x.corner.dtype.kind in "fc"
            else x.corner
            for x in operands
        ]
        with np.errstate(all="ignore"):
            found = np.asarray(compute(*rounded)).item()
        if cmath.isclose(found, exact, rel_tol=2 * 10.0 ** (1 - least)) or not cmath.isfinite(
            exact
        ):
            return digits
    return least  # The result is itself a rounding error.


def term(
    label: str, *forms: Form | None, numbers: Numbers | None = None, gradient: bool = False
) -> Json:
    """A labelled equation: `forms` that are equal to each other, and last of all to `numbers`."""
    single = numbers and numbers.single()
    equal = {plain(form): form for form in (*forms, single and [Symbol(single)]) if form}
    sides = [
        [[x.text, str(x.shape)] if x.shape else x.text for x in _with_exponents(form)]
        for form in equal.values()
    ]
    found: Json = {"label": label, "forms": sides, "gradient": gradient}
    if numbers is None:
        found["missing"] = True
    elif not single:
        found["matrices"] = [
            {"index": f"[{', '.join(map(str, index))}]" if index else "", "rows": rows}
            for index, rows in numbers.matrices().items()
        ]
        if not numbers.is_whole:
            found["statistics"] = list(numbers.statistics.items())
    ndim = len(numbers.shape) if numbers else 0
    return found | {"latex": equation_as_latex([*equal.values()], found.get("matrices", []), ndim)}


def _with_exponents(form: Form) -> Form:
    """Each exponent joins its tensor, or the shape below would part them. ᵀ turns that shape."""
    joined: Form = []
    for symbol in form:
        exponent = re.match(r"ᵀ|[⁰¹²³⁴⁵⁶⁷⁸⁹]+", symbol.text)
        if exponent and not symbol.names and joined and (shape := joined[-1].shape):
            shape = (*shape[:-2], *shape[:-3:-1]) if exponent[0] == "ᵀ" else shape
            joined[-1] = Symbol(joined[-1].text + exponent[0], shape)
            symbol = Symbol(symbol.text[exponent.end() :])
        joined += [symbol] * bool(symbol.text)
    return joined


def remark(line: str, **link: int | str) -> Json:
    """A line of text. With `step` or `node`, it leads there."""
    return {"label": line, "forms": [], **link}


def section(heading: str, terms: list[Json]) -> Json:
    return {"heading": heading, "terms": terms}
