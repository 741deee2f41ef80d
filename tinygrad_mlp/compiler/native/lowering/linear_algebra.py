"""Solving, inverting and factorising small matrices. As in NumPy, all of it is in float64."""

from typing import Any

import numpy as np

from ... import calls
from ..loops import Factorisation, Number, View
from .task_list import TaskList

_FLOAT = np.dtype(np.float64)
_DOUBTFUL = Number(1e-13, _FLOAT)
"""A pivot this much below the entries that it came from may be 0 in LAPACK, which then raises."""


def lower_solve(tasks: TaskList, a: View, b: View | None, out: View) -> View:
    """With no `b`, the inverse."""
    n = a.shape[-1]
    work = View.new((*out.shape[:-1], n + out.shape[-1]), _FLOAT)
    square, sides = work.at(..., slice(n)), work.at(..., slice(n, None))
    tasks.map(None, square, a)
    tasks.map(None, sides, b or View.holding(np.eye(n)))
    largest = View.new((*out.shape[:-2], n), _FLOAT)
    tasks.reduce(
        np.maximum, largest.at(..., None, slice(None)), tasks.apply(np.fabs, _FLOAT, square)
    )
    sizes = tasks.apply(np.fabs, _FLOAT, _factorise(tasks, work, is_cholesky=False))
    _require_above(tasks, sizes, largest)
    return tasks.map(None, out, sides)


def lower_cholesky(tasks: TaskList, a: View, out: View) -> View:
    work = tasks.copied(a, _FLOAT)
    diagonal = a.through(lambda x: np.diagonal(x, 0, -2, -1))
    _require_above(
        tasks, _factorise(tasks, work, is_cholesky=True), tasks.apply(np.fabs, _FLOAT, diagonal)
    )
    is_lower = View.holding(np.tri(a.shape[-1], dtype=bool))
    return tasks.map(None, out, tasks.apply(np.where, _FLOAT, is_lower, work, Number(0, _FLOAT)))


def lower_determinant(tasks: TaskList, function: Any, a: View, out: View) -> View:
    """By way of logarithms, so that no product overflows on the way."""
    pivots = _factorise(tasks, tasks.copied(a, _FLOAT), is_cholesky=False)

    def total(ufunc: np.ufunc, terms: View) -> View:
        result = View.new(out.shape, _FLOAT)
        tasks.reduce(ufunc, result.at(..., None), terms)
        return result

    def sign() -> View:  # Adding 0 turns −0 into 0.
        product = total(np.multiply, tasks.apply(np.sign, _FLOAT, pivots))
        return tasks.apply(np.add, _FLOAT, product, Number(0, _FLOAT))

    if function is calls.sign_of_det:
        return tasks.map(None, out, sign())
    log = total(np.add, tasks.apply(np.log, _FLOAT, tasks.apply(np.fabs, _FLOAT, pivots)))
    if function is calls.log_of_det:
        return tasks.map(None, out, log)
    return tasks.map(
        None, out, tasks.apply(np.multiply, _FLOAT, sign(), tasks.apply(np.exp, _FLOAT, log))
    )


def _factorise(tasks: TaskList, work: View, is_cholesky: bool) -> View:
    pivots = View.new(work.shape[:-1], _FLOAT)
    tasks.append(Factorisation([work], [work, pivots], is_cholesky))
    return pivots


def _require_above(tasks: TaskList, pivots: View, sizes: View) -> None:
    is_sure = tasks.predicate(
        np.greater, pivots, tasks.apply(np.multiply, _FLOAT, sizes, _DOUBTFUL)
    )
    tasks.forbid(tasks.predicate(np.logical_not, is_sure))
