"""Programs on arrays and Tensors, as source text, and how their compiled calls compare with eager.

Numbers are small multiples of a half, so that sums are exact in any order, and branches agree.
"""

import copy
import functools
import itertools
import math
import re
import textwrap
import warnings
from typing import NamedTuple

import numpy as np

import tinygrad_mlp as tg
from tests.compiler.generated import array_statements as statements
from tests.compiler.twins import assert_close
from tinygrad_mlp import Tensor

LAYOUTS = {
    "C": lambda a: a,
    "F": lambda a: a.copy("F"),
    "strided": lambda a: np.repeat(a, 2, -1)[..., ::2],
    "reversed": lambda a: a[::-1],
    "broadcast": lambda a: np.broadcast_to(a[:1], a.shape),
    "read-only": lambda a: np.broadcast_to(a, a.shape),
    "rolled": lambda a: np.moveaxis(np.moveaxis(a, 0, -1).copy(), -1, 0),
}


_HALVES = np.random.default_rng(0).integers(-4, 5, 2000) / 2


def data(seed, shape, dtype="f8", layout="C"):
    halves = _HALVES[7 * seed :][: np.prod(shape, dtype=int)].reshape(shape)
    kind = np.dtype(dtype).kind
    array = np.array({"b": halves > 0, "u": abs(halves), "i": 2 * halves}.get(kind, halves), dtype)
    return LAYOUTS[layout](array) if array.ndim and array.size else array


@functools.lru_cache(4096)
def _code(source):
    return compile(source, "<generated>", "exec")


class Program(NamedTuple):
    """Its source defines `f`, the `state` to look at, and `calls`, which gives the arguments."""

    source: str

    def __repr__(self):
        return f'Program("""\n{self.source}""")'

    def load(self):
        names = {"np": np, "tg": tg, "Tensor": Tensor, "data": data, "copy": copy, "math": math}
        exec(_code(self.source), names := {**names, "__name__": "generated"})
        return names


_PARAMETERS = "x, y, t, i, k"
_TEMPLATE = """\
{setup}
state = [{state}]

def f({parameters}):
{body}

def calls():
{calls}
"""


def generate(pick):
    """A program, by way of `pick(options)`, for which the first option is the simplest."""
    side = pick([3, 18, 2, 4])  # 18 × 18 is large enough for buffers and updates in place.
    shapes = [(side, side)] * 6 + [(side,), (2, side, side), (side, 1), (), (0, side)]
    dtypes = ["f8"] * 5 + ["f4", "f4", "i8", "i1", "u1", "?", "f2"]
    layouts = ["C", "C", "F", *LAYOUTS]
    likes = [(pick(shapes[:8]), pick(dtypes)), (pick(shapes), pick(dtypes))]
    likes.append((pick(shapes), pick(dtypes[:8])))
    seeds, calls, chosen = itertools.count(pick(range(50))), [], None
    for _ in range(3):
        if chosen is None or pick([False] * 4 + [True]):
            chosen = [pick(layouts) for _ in likes]
            second = pick(["{}"] * 8 + ["x", "x.T"])
            third = pick(["Tensor({})"] * 8 + ["Tensor({}).T", "s[0]", "s.detach()"])
        x, y, t = (
            f"data({next(seeds)}, {shape}, {dtype!r}, {layout!r})"
            for (shape, dtype), layout in zip(likes, chosen, strict=True)
        )
        i, k = pick([0, 1, -1] * 8 + [side]), pick([0.5] * 6 + [2.0, -1.0])
        calls.append(f"yield (x := {x}), {second.format(y)}, {third.format(t)}, np.array({i}), {k}")
    setup = [
        f"w = Tensor(data(100, {(side, side)}, {pick(['f8', 'f8', 'f4'])!r}), requires_grad=True)",
        f"s = Tensor(data(101, {(side, side)}, {pick(dtypes[:8])!r})){pick(['', '', '.T * 1'])}",
        f"u = {pick([f'Tensor(data(102, {side}))'] * 9 + ['s[0]', 's.T', 's.detach()'])}",
        "sgd = tg.optim.SGD([w], lr=0.5, momentum=0.5)",
        f"table = data(103, {(side, side)}, 'f8', {pick(layouts)!r})",
    ]
    state = "w, s, u" + pick(["", "", ", s.data, w.data"])

    def program(body):
        return Program(
            _TEMPLATE.format(
                setup="\n".join(setup),
                state=state,
                parameters=_PARAMETERS,
                body=textwrap.indent("\n".join(body), "    "),
                calls=textwrap.indent("\n".join(calls), "    "),
            )
        )

    scratch = _Scratch(program(["pass"]), pick)
    groups = pick([statements.ON_ARRAYS, statements.ON_TENSORS, statements.MIXED])
    for _ in range(pick([*range(3, 11), 20])):
        scratch.try_to_add(groups)
    return program([*scratch.lines, f"return {scratch.results()}"])


class _Scratch:
    """Runs each statement as it is drawn, so that few programs raise."""

    def __init__(self, empty, pick):
        self.empty, self.pick, self.lines = empty, pick, ["a = x * 1", "b = t * 1"]
        self.made = ["a", "b"]
        self.restart()

    def restart(self):
        self.names = self.empty.load()
        self.names.update(zip(_PARAMETERS.split(", "), next(self.names["calls"]()), strict=True))
        for line in self.lines:
            self.runs(line)

    def runs(self, line):
        with warnings.catch_warnings(action="ignore"):
            try:
                exec(_code(line), self.names)
            except Exception:
                return False
        return True

    def of_kind(self, kind, names):
        return [name for name in names if isinstance(self.names[name], kind)]

    def fill(self, template, new):
        arrays = (np.ndarray, np.generic)
        own = [x for x in self.of_kind(np.ndarray, self.made) if not self.is_given(x)]
        tensors = [x for x in self.of_kind(Tensor, self.made) if not self.is_given(x)]
        options = {
            "N": [new],
            "A": self.of_kind(arrays, [*self.made[::-1], *self.made, "x", "y"]),
            "W": own[::-1] or ["a"],
            "T": self.of_kind(Tensor, [*self.made[::-1], *self.made, "t", "w", "w", "s", "u"]),
            "V": [*tensors[::-1], *tensors, "s", "u"],
            **statements.PARTS,
        }
        repeated = {}

        def part(match):
            key = match[1]
            if key not in repeated or not key[-1].isdigit():
                repeated[key] = self.fill(self.pick(options[key.rstrip("12")]), new)
            return repeated[key]

        return re.sub(r"\$([A-Z]+\d?)", part, template)

    def is_given(self, name):
        """Whether it is part of an argument, to which a write is refused."""
        array = _arrays_of(self.names[name])[0]
        given = [_arrays_of(self.names[each])[0] for each in ("x", "y", "t", "i", "table")]
        return any(each is array or np.may_share_memory(array, each) for each in given)

    def try_to_add(self, groups):
        for _ in range(3):
            new = f"v{len(self.made)}"
            line = self.fill(self.pick(self.pick(groups)), new)
            has_run = self.runs(line)
            names = [*self.made, *[new] * (new in self.names)]
            if has_run and all(_is_exact(self.names[name]) for name in [*names, "w", "s", "u"]):
                self.lines.append(line)
                self.made = names
                return
            if not has_run and "$N" not in line and self.pick(range(60)) == 59:
                self.lines.append(line)
                return
            self.restart()

    def results(self):
        names = [*self.made[-3:], *[self.pick([*self.made, "x", "t", "s"]) for _ in range(2)]]
        return ", ".join([*names, self.fill(self.pick(statements.ROUNDED), "")])


def _is_exact(value):
    """Whether it is a number, or an array, that stays small and has few binary digits."""
    if not isinstance(value, Tensor | np.ndarray | np.generic | int | float):
        return False
    arrays = [np.asarray(x, float) for x in _arrays_of(value)]
    return all(x.size < 3000 and np.all((abs(x) < 500) & (x * 16 % 1 == 0)) for x in arrays)


def _arrays_of(value):
    if isinstance(value, Tensor):
        return [value._data, *[value._grad] * (value._grad is not None)]
    return [value]


def _assert_alike(actual, expected, only_values=False):
    """Equal in types, values and strides, and in which of them are one or share memory."""
    assert [type(x) for x in actual] == [type(x) for x in expected]
    assert _relations(actual, Tensor) == _relations(expected, Tensor), "identity of Tensors"
    flags = [[getattr(x, "requires_grad", None) for x in side] for side in (actual, expected)]
    assert flags[0] == flags[1], "requires_grad"
    sides = [[_arrays_of(x) for x in side] for side in (actual, expected)]
    for position, (ours, theirs) in enumerate(zip(*sides, strict=True)):
        try:
            if [*map(_bits, ours)] != [*map(_bits, theirs)]:
                assert_close(ours, theirs, 1e-2 if np.result_type(theirs[0]) == "f2" else None)
            assert only_values or [*map(_strides, ours)] == [*map(_strides, theirs)], "strides"
        except (AssertionError, ValueError) as error:
            raise AssertionError(f"item {position}: {error}") from None
    ours, theirs = (_relations([*itertools.chain(*side)], np.ndarray) for side in sides)
    # Nobody can write into a Tensor's own array, so whether two of those are one does not show.
    is_hidden = [isinstance(x, Tensor) and not i for x in actual for i in range(len(_arrays_of(x)))]
    differing = {(i, j) for i, j in ours ^ theirs if not (is_hidden[i] and is_hidden[j])}
    assert only_values or not differing, f"shared memory: {differing}"


def _bits(x):
    array = np.asarray(x)
    return type(x), array.shape, array.dtype, array.tobytes()


def _strides(x):
    if not isinstance(x, np.ndarray) or not x.size:
        return []
    return [stride for stride, length in zip(x.strides, x.shape, strict=True) if length > 1]


def _relations(values, kind):
    items = [(i, x) for i, x in enumerate(values) if isinstance(x, kind)]
    pairs = itertools.combinations(items, 2)
    if kind is Tensor:
        return {(i, j) for (i, a), (j, b) in pairs if a is b}
    return {(i, j) for (i, a), (j, b) in pairs if np.shares_memory(a, b)}


def _update_each(values):
    """Write to each Tensor in turn, which reaches those that are views of it."""
    with tg.no_grad():
        for x in values:
            if isinstance(x, Tensor) and x.dtype.kind == "f":
                try:
                    x += 1
                except (ValueError, RuntimeError):  # It is read-only, or its base has moved on.
                    continue


def _call(f, args, seed):
    tg.manual_seed(seed)
    try:
        return [*f(*args), tg.rand(1).item()]
    except Exception as error:
        return error


def outcome(program, jit):
    """How the program fared: compiled or uncompiled. Any difference from eager code fails."""
    eager, twin = program.load(), program.load()
    compiled, verdict = jit(twin["f"]), "compiled"
    expected, actual = eager["state"][:], twin["state"][:]  # All that the caller holds.
    for seed, args in enumerate(zip(eager["calls"](), twin["calls"](), strict=True)):
        with warnings.catch_warnings(action="ignore"):
            theirs, ours = _call(eager["f"], args[0], seed), _call(compiled, args[1], seed)
        if isinstance(theirs, Exception) or isinstance(ours, Exception):
            assert type(ours) is type(theirs), f"call {seed}: {ours!r:.300} for {theirs!r:.300}"
            theirs = ours = []  # Both have stopped at the same point.
        verdict = "uncompiled" if compiled._complaint else verdict
        expected, actual = [*theirs, *args[0], *expected], [*ours, *args[1], *actual]
        try:
            _assert_alike(actual, expected)
        except AssertionError as error:
            raise AssertionError(f"call {seed}: {error}") from None
    with warnings.catch_warnings(action="ignore"):
        _update_each(expected)
        _update_each(actual)
    try:
        _assert_alike(actual, expected, only_values=True)
    except AssertionError as error:
        raise AssertionError(f"after updating the results: {error}") from None
    return verdict
