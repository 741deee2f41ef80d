"""Seeded random programs, to compare an exported file with its model.

`python -m tests.export.programs START STOP` tries those seeds, and prints the programs that differ.
"""

import random
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import scipy.special

import tinygrad_mlp as tg
from tests.export.running import Function, run, session

BATCH_SIZES = (1, 2, 3, 9, 40)
DTYPES = ["float32"] * 4 + ["float64"] * 3 + ["int64", "int64", "int32", "uint8", "uint64", "bool"]

# Each step is an expression. {a} and {b} are earlier values, {axis} is an axis of a, {k} is a small
# integer, {number} any number, {part} a slice, and const(...) an array of that shape.
EXACT = """
    {a} + {b}; {a} - {b}; {a} * {b}; {a} // {b}; {a} % {b}; {a} // {number}; {a} % {number}
    {a} * {number}; {number} - {a}; {a} + const({a}.shape[1:]); -{a}; abs({a}); np.sign({a})
    {a} > {b}; {a} <= {number}; {a} == {b}; {a} != {number}; ({a} > 0) & ({b} < 1); ~({a} > 0)
    np.maximum({a}, {b}); np.minimum({a}, {number}); np.clip({a}, {k}, {number})
    np.where({a} > 0, {a}, {b}); np.where({a} > {b}, {number}, {a}); np.square({a})
    np.floor({a}); np.ceil({a}); np.trunc({a}); np.rint({a}); np.nan_to_num({a}); np.isnan({a})
    np.isinf({a}); np.isfinite({a}); np.heaviside({a}, 0.5); np.logical_xor({a}, {b})
    {a}.astype('float32'); {a}.astype('float64'); {a}.astype(bool); ({a} > 0).astype('uint8')
    np.clip(np.nan_to_num({a}), 0, 99).astype('int32'); {a}.copy(); {a}.astype('float16')
    ({a} // 2).astype('int8') if {a}.dtype.kind == 'i' else {a}; {a}.astype('float32').astype(float)
    {a} * np.ones((1, 1, 1), {a}.dtype); {a} + np.zeros((1, 1), {a}.dtype); F.relu({a})
    np.where(~({a} > 0), {b}, {a}); F.max_pool1d({a}, 2); {a}[..., 0] - {a}[..., 1]
    {a}[1:]; {a}[:-2]
    np.max({a}, {axis}); np.min({a}, {axis}, keepdims=True); np.max({a}); np.any({a}, {axis})
    np.all({a}, {axis}); np.argmax({a}, {axis}); np.argmin({a}); np.count_nonzero({a}, {axis})
    np.sort({a}, {axis}); np.argsort({a}, {axis}, kind='stable'); np.diff({a}, axis={axis})
    {a}[{part}]; {a}[{part}]; {a}[..., {part}]; {a}[:, {part}]; {a}[{part}, {part}]; {a}[0]
    {a}[..., -1]; {a}[:, None]; {a}[..., [0, -1, 0]]; {a}[np.arange(len({a})), ..., 0]
    {a}[[0, -1], ..., [-1, 0]]; np.take({a}, [[0], [-1]], {axis}); np.flip({a}, {axis})
    np.take_along_axis({a}, np.argmax({a}, {axis}, keepdims=True), {axis})
    {a}.T; np.swapaxes({a}, {axis}, -1); np.moveaxis({a}, 0, {axis}); {a}.reshape(-1)
    {a}.reshape(len({a}), -1); {a}.reshape(-1, {a}.shape[-1]); np.expand_dims({a}, {axis})
    {a}[..., :1].squeeze(-1); np.broadcast_to({a}, (2, *{a}.shape)); np.diagonal({a}, {k})
    np.concatenate([{a}, {b}], {axis}); np.stack([{a}, {a}], {axis}); np.hstack([{a}, {b}])
    np.repeat({a}, 2, {axis}); np.tile({a}, (2, 1)); np.roll({a}, {k}, {axis}); np.triu({a}, {k})
    np.tril({a}); np.pad({a}, (1, 2)); np.array_split({a}, 2, {axis})[1]; np.ones_like({a})
    {a} + len({a}); {a} * np.arange({a}.shape[-1]); {a} + np.zeros({a}.shape, 'float32')
    {a} * np.eye(len({a})); {a} - {b}.size // 3; {a}[: len({b})]; {a}[len({a}) // 2 :]
    put({a}, np.s_[{part}], {k}); put({a}, np.s_[..., {part}], {b}); put({a}, {a} > 0, 1)
    put({a}, np.s_[..., 0], {a}[..., -1]); put({a}, np.s_[[0, -1]], 1); add_at({a}, [0, 0], 1)
    through({a}, lambda v: v[..., {part}]); through({a}, lambda v: v.T[0:1])
    through({a}, lambda v: v.reshape(-1)[::2])
"""
# These round floats, so a later step could turn a last digit into a large difference. On floats
# they come last, or before steps that only move elements.
ROUNDING = """
    {a} / divisor({b}); {a} / {number}; np.reciprocal(divisor({a})); {a} ** 2; {a} ** 3; {a} ** 5
    abs({a}) ** 0.5; {a} / len({a}) ** 0.5; np.hypot({a}, {b}); np.logaddexp({a}, {b})
    np.{function}({a}); np.{function}({a}); np.{function}({a}); np.{function}({a} / 4)
    scipy.special.erf({a}); scipy.special.expit({a}); np.round({a}, 1); 1 / divisor({a}) * {b}
    {a} * scipy.special.expit({a}); F.gelu({a}); F.softplus({a}); F.softmax({a}, {axis})
"""
# These add up floats, in an order of their own, so they get numbers of one sign and a modest size.
SUMS = """
    np.sum({a}, {axis}); np.sum({a}); np.sum({a}[{part}], 0); np.mean({a}, {axis}); np.trace({a})
    np.mean({a}[{part}], 0); np.prod({a}[..., :3], -1); np.prod({a}[:2][{part}], 0)
    np.cumsum({a}, {axis}); np.var({a}, {axis}); np.std({a}, {axis}, ddof=1)
    np.linalg.norm({a}, axis={axis}); {a} @ const({a}.shape[-1:]); const({a}.shape[-2:-1]) @ {a}
    np.swapaxes({a}, -1, -2) @ const({a}.shape[-2:-1]); const({a}.shape[-1:]) @ {a}.mT
    {a} @ const(({a}.shape[-1], 2)) + const(2); {a} @ {b}; {a} @ {a}.mT * 0.1; {a}.mT @ {a}
    {a}.T @ {b}; {a}[{part}].T @ {a}[{part}]; np.dot({a}, {b}); np.outer({a}, {b}[0])
    np.tensordot({a}, {a}, ({axis}, {axis})); np.vdot({a}, {a}); np.einsum('i...,i...', {a}, {b})
    np.einsum('...ij,...kj->...ki', {a}, {b}); np.einsum('...i->...', {a})
    np.einsum('bi,bj,b->ji', {a}, {a}, {a}[:, 0]); ({a} * 0.1) @ {a}.mT / 3; F.avg_pool1d({a}, 2)
    {a} @ {a}.mT * np.full((1, 1, 1), 3, {a}.dtype)
    np.moveaxis({a}, 0, -2) @ np.moveaxis({a}, 0, -1)
    F.relu({a} @ const(({a}.shape[-1], 2)) + const((1, 2))); {a}.T @ {a} + {a}[:1]; {a}[0] @ {a}.T
    moved({a}, {seed}) @ moved({b}, {k}); moved({a}, {seed}) @ const(moved({a}, {seed}).shape[-1:])
    moved({a}, {seed}) @ moved({a}[:1], {seed}).mT; moved({a}[None], {seed}) @ moved({a}, {k})
"""
MOVES = "{a}; {a}; {a}.T; {a}[{part}]; {a}[..., None]; {a}.reshape(-1); {a} * 2; {a} > np.inf"
FUNCTIONS = """exp log sqrt tanh sin cos tan sinh cosh arcsin arccos arctan arcsinh arccosh arctanh
    log1p expm1 exp2 log2 log10 cbrt deg2rad""".split()  # noqa: SIM905
NUMBERS = [0, 1, -1, 2, 3, 7, -3, 256, 0.1, -2.5, 0.0, 2**40]


def put(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def add_at(array, index, value):
    array = array.copy()
    np.add.at(array, index, value)
    return array


def through(array, view):
    """A write to a view reaches its base, and the base's other views."""
    array = array.copy()
    other = array[::-1]
    view(array)[...] = 1
    return other


def moved(array, seed):
    return np.transpose(array, random.Random(seed).sample(range(array.ndim), array.ndim))


def const(shape):
    return np.arange(1, np.prod(shape) + 1).reshape(shape).astype("float32") / 2


def divisor(array):
    """A file does not keep the sign of a zero, which would choose between two infinities."""
    return np.where(array == 0, 0, array)


def tame(array):
    if array.dtype.kind != "f":
        return array
    return np.minimum(abs(np.nan_to_num(array)), 9) + 0.25


NAMES = {"np": np, "scipy": scipy, "tame": tame, "F": tg.nn.functional}
NAMES |= {f.__name__: f for f in (put, add_at, through, moved, const, divisor)}


def values(rng, shape, dtype):
    """Ordinary numbers with ties, and at times the extremes of the dtype."""
    array = (rng.integers(-12, 13, shape) / rng.choice([1, 4, 10])).astype("float64")
    array = array if dtype.kind == "f" else array.astype("int64")
    array = (array > 0 if dtype.kind == "b" else array).astype(dtype)
    if dtype.kind != "b" and rng.random() < 0.5:
        if dtype.kind == "f":
            odd = [np.nan, np.inf, -np.inf, 1e20, -1e8, 1e-20, 1.7e9, 0, 60, -60]
        else:
            top, bottom = np.iinfo(dtype).max, np.iinfo(dtype).min
            odd = [top, top - 1, bottom, top // 1024 + 2, top // 2**31 * 2 // 3, 0]
        array = np.where(rng.random(shape) < 0.3, rng.choice(np.array(odd, dtype), shape), array)
    return array


class Program:
    """A few steps on one input. It runs on Tensors, or on arrays as the body of a custom op."""

    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        choice = self.random.choice
        self.dtype = np.dtype(choice(DTYPES))
        self.row = [choice([1, 2, 3, 3, 4, 17]) for _ in range(choice([0, 1, 1, 1, 2, 2]))]
        self.is_op, self.lines = choice([False, True]), []
        self.example = self.input(3)
        for _ in range(self.random.randint(0, 4)):
            self.add(EXACT)
        ending = choice([EXACT, ROUNDING, SUMS])
        self.add(ending, "tame({})" if ending is SUMS else "{}")
        self.add(MOVES)

    def input(self, rows):
        return values(self.rng, (rows, *self.row), self.dtype)

    def add(self, steps, operand="{}"):
        """One of the steps that NumPy accepts here."""
        choice, last = self.random.choice, len(self.lines)
        for _ in range(20):
            bounds = [choice(["", "", "", 0, 1, 2, 4, -1, -2, -5]) for _ in range(2)]
            line = choice([x for x in steps.replace("\n", ";").split(";") if x.strip()]).format(
                a=operand.format(f"v{last}"),
                b=operand.format(f"v{self.random.randint(0, last)}"),
                axis=choice([0, 1, -1, -2]),
                k=choice([-2, -1, 0, 1, 3]),
                number=f"({choice(NUMBERS)})",
                part=f"{bounds[0]}:{bounds[1]}:{choice(['', '', 2, -1, -1, -2])}",
                seed=self.random.randrange(99),
                function=choice(FUNCTIONS),
            )
            self.lines.append(line.strip())
            if (result := self.expected(self.example)) is not None and result.size < 3000:
                return
            self.lines.pop()

    def steps(self, x):
        names = {**NAMES, "v0": x}
        for at, line in enumerate(self.lines, 1):
            x = names[f"v{at}"] = eval(line, names)
        return x

    def __call__(self, x):
        return tg.primitive(self.steps, None)(x) if self.is_op else self.steps(x)

    def expected(self, x):
        """None if the model itself cannot take this input."""
        try:
            return tg.as_tensor(self(tg.Tensor(x))).numpy()
        except Exception:
            return None

    def __str__(self):
        steps = "; ".join(f"v{at} = {line}" for at, line in enumerate(self.lines, 1))
        return f"{self.dtype} rows of {self.row}{', in an op' * self.is_op}: {steps}"


def is_exported(seed, folder):
    """Whether the seed's program is exported, and not refused. If so, the file must equal it."""
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        program = Program(seed)
        try:
            path = tg.export_onnx(folder / "model.onnx", Function(program), program.example)
        except tg.ExportError:
            return False
        except (ValueError, IndexError) as error:
            if program.expected(program.input(5)) is None:  # It fits only the example's length.
                return False
            raise AssertionError(str(program)) from error
        opened = session(path)
        for x in map(program.input, BATCH_SIZES):
            if (expected := program.expected(x)) is None:
                continue
            (found,), message = run(opened, x), f"{program}, for {len(x)} rows"
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype), message
            if expected.dtype.kind == "f":
                tolerance = {2: 2e-3, 4: 1e-5, 8: 1e-12}[expected.itemsize]
                np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=message)
            else:
                np.testing.assert_array_equal(found, expected, err_msg=message)
    return True


if __name__ == "__main__":
    counts = dict.fromkeys(["equal", "refused", "different"], 0)
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(*map(int, sys.argv[1:])):
            try:
                counts["equal" if is_exported(number, Path(scratch)) else "refused"] += 1
            except Exception as failure:
                counts["different"] += 1
                print(f"Seed {number}: {failure}\n", flush=True)
    print(counts)
    sys.exit(counts["different"] > 0)
