"""The lowering of each call in the table. A call that has none is left to NumPy."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ....ops.common import along
from ....ops.elementwise.arithmetic import is_small_whole, whole_power
from ... import calls
from ...calls import checks_number, is_basic
from ...numpy_backend.buffers import last_uses
from ...program import Program, Value
from ..codegen.arithmetic import COMPARISONS, DTYPES, is_inlined
from ..loops import Check, Fallback, Number, Op, Task, View
from .along_axis import lower_along_axis
from .indexing import locate
from .layouts import Layouts, like
from .linear_algebra import lower_cholesky, lower_determinant, lower_solve
from .products import lower_product, needs_blas
from .python_numbers import lower_python, require_equal
from .repetition import LoopFrame
from .task_list import INDEX, NoLowering, TaskList


@dataclass
class Lowered:
    tasks: list[Op | Task]  # Fusion gathers the ops into kernels.
    views: dict[Value, View]
    outputs: list[View | None]  # None for a Python number that the driver has.
    early_draws: int  # The tasks start with this many draws, which depend on nothing else.


def lower(program: Program) -> Lowered:
    lowering = _Lowering(program)
    for position, value in enumerate(program.statements):
        lowering.statement(position, value)
    outputs = list(map(lowering.output, program.outputs))
    draws = lowering.early_draws
    return Lowered([*draws, *lowering.tasks], lowering.views, outputs, len(draws))


class _Lowering:
    def __init__(self, program: Program, outer: _Lowering | None = None) -> None:
        """`outer` is given for the body of a loop."""
        self.tasks = TaskList()
        self.views: dict[Value, View] = {}
        self.last_uses = last_uses(program)
        self.position = 0
        self.uses_blas: bool = outer.uses_blas if outer else needs_blas(program)
        self.cycles_spent: View = outer.cycles_spent if outer else View.new((), INDEX)
        self.cycles_spent.storage.dedicated = True
        self.carries = set(program.replaces.values() if outer else ())
        self.results: dict[Value, list[View]] = {}  # Of each loop.
        self.layouts = Layouts(self.tasks)
        self.left_to_python: set[Value] = set()
        self.early_draws: list[Fallback] = []
        self.can_draw_early = True
        self.constants: dict[int, View] = {}  # By the identity of their data, which may be shared.
        for value in program.inputs:
            if value.dtype is not None:
                view = self.views[value] = like(value)
                view.storage.external, view.storage.dedicated = not value.is_python, True

    def statement(self, position: int, value: Value) -> None:
        self.position, length = position, len(self.tasks)
        try:
            view = self._lower(value)
        except NoLowering:
            del self.tasks[length:]
            view = self._leave_to_python(value)
        if view is not None:
            self.views[value] = view

    def _driver_has(self, value: Value) -> bool:
        return value.is_python and (value.call is None or value in self.left_to_python)

    def _leave_to_python(self, value: Value) -> View | None:
        view = None if value.dtype is None else like(value)
        lowered = [x for x in value.operands if x in self.views and not self._driver_has(x)]
        operands = {x: self.layouts.as_in_numpy(x, self.views[x]) for x in lowered}
        for operand in operands.values():  # A tuple of results may hold views of them.
            operand.storage.dedicated |= view is None
        self.left_to_python.add(value)
        task = Fallback(value, operands, [view] if view else [])
        # Drawing first, in the same order, leaves the machine code in one piece.
        is_plain_draw = value.call is calls.DRAW and len(value.operands) == 1
        if self.can_draw_early and is_plain_draw and view and value.dtype in DTYPES:
            view.storage.dedicated = True
            self.early_draws.append(task)
        else:
            self.tasks.append(task)
            self.can_draw_early &= value.call is None or not value.call.has_effects
        return view

    def output(self, value: Value) -> View | None:
        if self._driver_has(value):
            return None
        view = self.views[value]
        if value.is_python:
            view.storage.dedicated = True
            return view
        is_whole = view.storage.size == value.size and view == View.of(
            view.storage, value.shape, value.layout
        )
        if not is_whole or view.storage.external:
            view = self.tasks.map(None, like(value), view)
        view.storage.external = True
        return view

    def _lower(self, value: Value) -> View | None:
        call = value.call
        if call is None or call.lowers is None:
            raise NoLowering
        if call.result == "view" and len(value.operands) == 1:
            if value.args[0].is_python or value.is_python:
                raise NoLowering
        elif call not in (calls.EXPECT_SHAPE, calls.RESULT):
            everything = value.operands + [value] * (value.dtype is not None)
            if any(x.dtype not in DTYPES or x.size == 0 for x in everything):
                raise NoLowering
        return getattr(self, f"_lower_{call.lowers}")(value)  # type: ignore[no-any-return]

    def _python_operands(self, args: Sequence[Any]) -> list[View | Number]:
        # What Python has computed may be an integer of any size.
        if any(type(x) is Value and (x in self.left_to_python or not x.is_python) for x in args):
            raise NoLowering
        return list(map(self._operand, args))

    def _lower_python(self, value: Value) -> View:
        if value.function is isinstance:  # Of a power, whose own lowering checks that it is real.
            self._python_operands(value.args[:1])
            return View.holding(True)
        return lower_python(self.tasks, value.function, self._python_operands(value.args))

    def _lower_loop(self, value: Value) -> None:
        loop, (count, *operands) = value.function, value.args
        frame, body = (
            LoopFrame(self.tasks, loop, [*map(self._array, operands)]),
            _Lowering(loop.body, self),
        )
        body.views = dict(zip(loop.body.inputs, frame.inputs, strict=True))
        for position, statement in enumerate(loop.body.statements):
            body.statement(position, statement)
        if body.left_to_python or any(
            x.dtype not in DTYPES or not x.size for x in loop.body.outputs
        ):
            raise NoLowering
        outputs = [*map(body._operand, loop.body.outputs)]
        self.results[value] = frame.finish(
            body.tasks, outputs, self._operand(count), self.cycles_spent
        )

    def _lower_result(self, value: Value) -> View:
        loop, position = value.args
        if loop not in self.results:
            raise NoLowering
        return self.results[loop][int(position)]

    def _lower_item(self, value: Value) -> View:
        return self.tasks.map(None, like(value), self._array(value.args[0]).reshaped(()))

    def _lower_expect_shape(self, value: Value) -> None:
        """The driver checks each result that NumPy gives."""

    def _lower_expect(self, value: Value) -> None:
        subject, expected = value.args
        if subject.is_python and subject.kind is not bool:
            require_equal(self.tasks, *self._python_operands(value.args))
        elif subject.dtype == bool and not (subject.is_python and subject in self.left_to_python):
            self.tasks.append(Check([self._array(subject)], expected))
        else:
            raise NoLowering

    def _lower_ufunc(self, value: Value) -> View:
        out = like(value) if value.call is calls.MATMUL else self._elementwise_result(value)
        return self._ufunc(value.function, value.args, out)

    def _lower_convert(self, value: Value) -> View:
        if value.can_fail:
            raise NoLowering
        return self.tasks.map(None, like(value), self._operand(value.args[0]))

    def _lower_clip(self, value: Value) -> View:
        if any(x is None for x in value.args) or value.dtype.kind != "f":
            raise NoLowering
        array, low, high = map(self._operand, value.args)
        at_least_low = self.tasks.map(np.maximum, like(value), array, low)
        return self.tasks.map(np.minimum, like(value), at_least_low, high)

    def _lower_where(self, value: Value) -> View:
        _check_integers_fit(value.args, value.dtype)
        return self.tasks.map(
            np.where, self._elementwise_result(value), *map(self._operand, value.args)
        )

    def _lower_reduce(self, value: Value) -> View:
        ufunc, array, axes, keepdims = value.args
        out = self.layouts.for_reduction(value, self._array(array), () if keepdims else axes)
        kept = out if keepdims else out.through(lambda a: np.expand_dims(a, axes))
        self.tasks.reduce(ufunc, kept, self._array(array))
        return out

    def _lower_along_axis(self, value: Value) -> View:
        x, axis = self._array(value.args[0]), value.kwargs["axis"]
        return lower_along_axis(self.tasks, value.function, x, axis, like(value))

    def _lower_solve(self, value: Value) -> View:
        a, *b = map(self._array, value.args)
        return lower_solve(self.tasks, a, b[0] if b else None, like(value))

    def _lower_cholesky(self, value: Value) -> View:
        return lower_cholesky(self.tasks, self._array(value.args[0]), like(value))

    def _lower_determinant(self, value: Value) -> View:
        return lower_determinant(
            self.tasks, value.function, self._array(value.args[0]), like(value)
        )

    def _lower_has_nan(self, value: Value) -> View:
        out = like(value)
        self.tasks.reduce(
            np.logical_or, out, self.tasks.predicate(np.isnan, self._array(value.args[0]))
        )
        return out

    def _lower_concatenate(self, value: Value) -> View:
        (parts, axis), out, start = value.args, like(value), 0
        for part in parts:
            index = along(axis, slice(start, start := start + part.shape[axis]))
            self.tasks.map(None, out.at(*index), self._operand(part))
        return out

    def _lower_gather(self, value: Value) -> View:
        array, index = value.args
        return self.tasks.gather(like(value), *self._locate(self._array(array), index))

    def _lower_slice(self, value: Value) -> View:
        return self._array(value.args[0]).at(*value.args[1])

    def _lower_view(self, value: Value) -> View:
        array, *options = value.args
        return self._array(array).through(lambda a: value.function(a, *options))

    def _lower_reshape(self, value: Value) -> View:
        base = self._array(value.args[0])
        try:
            return base.reshaped(value.shape)
        except ValueError:
            return View.of(self.tasks.copied(base).storage, value.shape)

    def _elementwise_result(self, value: Value) -> View:
        operands = [self.views[x] for x in value.operands if x in self.views]
        return self.layouts.for_elementwise(value, operands)

    def _array(self, value: Value) -> View:
        if not value.is_constant:
            return self.views[value]
        if id(value.constant) not in self.constants:
            self.constants[id(value.constant)] = View.holding(value.constant)
        return self.constants[id(value.constant)]

    def _operand(self, x: Any) -> View | Number:
        if type(x) is Value and not x.is_constant:
            return self.views[x]
        array = np.asarray(x.constant if type(x) is Value else x)
        if array.dtype not in DTYPES:
            raise NoLowering
        fill = x.fill if array.ndim else array[()]
        return self._array(x) if fill is None else Number(fill, array.dtype)

    def _ufunc(self, ufunc: np.ufunc, args: Sequence[Any], out: View) -> View:
        operands = list(map(self._operand, args))
        kinds = [x.kind if type(x) is Value else type(x) for x in args]
        given = [k if k in (int, float) else x.dtype for k, x in zip(kinds, operands, strict=True)]
        *dtypes, _ = ufunc.resolve_dtypes((*given, None))
        if ufunc in COMPARISONS and dtypes[0].kind in "iu":
            dtypes = [INDEX, INDEX]  # So that a Python integer need not fit the array's dtype.
        _check_integers_fit(args, dtypes[0])
        if len(set(dtypes)) > 1 or dtypes[0] not in DTYPES:
            raise NoLowering
        if is_inlined(ufunc, dtypes[0]):
            operands = [self.layouts.to_match(out, x) for x in operands]
            return self.tasks.map(ufunc, out, *operands, dtype=dtypes[0])
        exponent = operands[-1].value.item() if isinstance(operands[-1], Number) else 0
        if ufunc is np.power and dtypes[0].kind == "f" and is_small_whole(exponent):
            return self._whole_power(self._arrays(args[:1], dtypes[0])[0], int(exponent), out)
        if ufunc is np.matmul and dtypes[0].kind == "f":
            if not self._matmul_as_sum(args, operands, out):
                a, b = self._arrays(args, dtypes[0])
                lower_product(self.tasks, a, b, out, self.uses_blas)
        elif ufunc.signature is None:
            arrays = [x.broadcast(out.shape) for x in self._arrays(args, dtypes[0])]
            self.tasks.call_numpy(ufunc, out, *arrays)
        else:
            raise NoLowering
        return out

    def _whole_power(self, base: View, exponent: int, out: View) -> View:
        def apply(ufunc: np.ufunc, *operands: View) -> View:
            return self.tasks.map(ufunc, View.new(out.shape, out.dtype, out.layout), *operands)

        return self.tasks.map(None, out, whole_power(base, exponent, apply))

    def _arrays(self, args: Sequence[Any], dtype: Any) -> list[View]:
        arrays = [self._array(x) if type(x) is Value else View.holding(x) for x in args]
        return [x if x.dtype == dtype else self.tasks.copied(x, dtype) for x in arrays]

    def _matmul_as_sum(
        self, args: Sequence[Value], operands: list[View | Number], out: View
    ) -> bool:
        """Lower a matrix times a vector of ones as the sum that it is, which can be fused."""
        for axis, (matrix, vector) in enumerate((operands[::-1], operands)):
            is_ones = (
                isinstance(vector, Number) and vector.value == 1 and len(args[axis].shape) == 1
            )
            if is_ones and isinstance(matrix, View) and len(matrix.shape) == 2:
                self.tasks.reduce(np.add, out.at(*along(axis, None)), matrix)
                return True
        return False

    def _lower_vdot(self, value: Value) -> View:
        (a, b), out = map(self._array, value.args), like(value)
        if value.dtype.kind != "f":
            raise NoLowering
        if a.shape != b.shape:
            a, b = (self.tasks.copied(x).reshaped((value.args[0].size,)) for x in (a, b))
        self.tasks.reduce(np.add, out, a, b)
        return out

    def _locate(self, base: View, index: tuple[Any, ...]) -> tuple[View, View]:
        if any(type(x) is bool or (type(x) is Value and x.dtype.kind == "b") for x in index):
            raise NoLowering

        def entry(x: Any) -> Any:
            if type(x) is not Value:
                return x
            return np.asarray(x.constant) if x.is_constant else self.views[x]

        return locate(self.tasks, base, tuple(map(entry, index)))

    def _lower_assign(self, value: Value) -> View:
        array, index, ufunc, *operands = value.args
        is_cast_sum = value.call is calls.ACCUMULATE and not all(
            type(x) is Value and x.dtype == value.dtype for x in operands
        )
        if checks_number(value) or is_cast_sum:
            raise NoLowering
        if (array.is_fresh or array in self.carries) and self.last_uses[array] == self.position:
            out = self.views[array]
        else:
            out = like(value)
            if not array.is_blank:
                self.tasks.map(None, out, self._operand(array))

        if is_basic(index):
            region, offsets = out.at(*index), None
        else:
            region, offsets = self._locate(out, index)
        if math.prod(region.shape) == 0:
            return out
        # Through a temporary, in case the operands overlap the region. Fusion removes it if not.
        new = View.new(region.shape, value.dtype, region.layout)
        if value.call is calls.ASSIGN and ufunc is not None:
            self._ufunc(ufunc, operands, new)
        else:
            source = self._operand(operands[0]) if len(operands) == 1 else None
            if source is None or (ufunc is not None and ufunc is not np.add):
                raise NoLowering
            if isinstance(source, View) and (spare := len(source.shape) - len(new.shape)) > 0:
                source = source.at(*[0] * spare)
            if (
                isinstance(source, View)
                and source.dtype == out.dtype
                and source.storage is not out.storage
            ):
                new = source.broadcast(region.shape)
            else:
                self.tasks.map(None, new, source)

        if offsets is not None:
            combine = ufunc if value.call is calls.ACCUMULATE else None
            self.tasks.append(Op("scatter", combine, region, [new, offsets], out.dtype))
        elif value.call is calls.ACCUMULATE:
            self.tasks.map(np.add, region, region, new)
        else:
            self.tasks.map(None, region, new)
        return out


def _check_integers_fit(operands: Sequence[Any], dtype: Any) -> None:
    """Leave it to NumPy to raise, if a Python integer may be too large for the dtype."""
    is_narrow = dtype.kind in "iu" and dtype != INDEX
    if is_narrow and any(type(x) is Value and x.kind is int for x in operands):
        raise NoLowering
