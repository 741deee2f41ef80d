"""Programs that read a setting by a chain of routes, and change some link between calls."""

import builtins
import contextlib
import functools
import io
import re
import sys
import sysconfig
import textwrap
import types
import warnings
from typing import NamedTuple

import tinygrad_mlp as tg
from tests.compiler.generated.routes import HOLDERS, PRELUDE, ROOTS, USES, VALUES
from tests.compiler.twins import assert_close

CALLS = 3  # After each change. One trace may only set something up, and the next is kept.
FILES = ["<program>", f"{sysconfig.get_path('purelib')}/installed/program.py"]


class Program(NamedTuple):
    source: str  # It defines `function`, `arguments()`, `changes` and `setting()`.
    file: str

    def __repr__(self):
        return f"# {self.file}\n{self.source}"


def fill(template, **pieces):
    """Put pieces in place of the capital letters that name them."""
    pattern = "|".join(r"(?<=[a-z])N\b" if name == "N" else rf"\b{name}\b" for name in pieces)
    return re.sub(pattern, lambda match: pieces[match[0]], template)


def build(links, reads, root, use, changes, inside=None, file=FILES[0]):
    """A program from its links, outermost first, and the expression that reads each.

    A change is (depth, write). It replaces the outermost link if `write` is None.
    """

    def made(depth, number):
        """Source for the links from `depth` on, around a number."""
        return functools.reduce(
            lambda v, i: f"make{i}({v})", range(len(links))[depth:][::-1], number
        )

    def path(start, depth):
        return functools.reduce(lambda at, read: fill(read, H=at), reads[:depth], start)

    def change(depth, write, number):
        if write is None:
            return f"root = {made(0, number)}; replace(root)"
        statement = fill(write, H="h", V="v", N=str(depth))
        return f"h, v = {path('root', depth)}, {made(depth + 1, number)}; {statement}"

    variables = ", ".join(["root", *[f"setting{i}, other{i}" for i in range(len(links))]])
    lines = []
    for depth, link in enumerate(links):
        lines += [f"def make{depth}(v):", textwrap.indent(fill(link.make, N=str(depth)), "    ")]
    lines += [f"root = {made(0, 1)}", "changes = []"]
    for number, (depth, write) in enumerate(changes, start=2):
        lines += ["@changes.append", f"def _(): global {variables}; {change(depth, write, number)}"]
    own_change = change(*inside, 7) if inside else "pass"
    lines += [f"def before(): global {variables}; print(); {own_change}"]
    lines += [f"def setting(): return {path('root', len(links))}"]

    def used(match):
        return f"before() or {fill(use, S=f'({path(match[1], len(links))})')}"

    lines += [re.sub(r"USE\((.*)\)", used, textwrap.dedent(root))]
    return Program("\n".join(lines), file)


def generate(pick):
    """A program, by way of `pick(options)`, for which the first option is the simplest."""

    def one_of(table):
        return pick(list(table.values()))

    links = [one_of(HOLDERS) for _ in range(pick([0, 1, 2, 2, 3, 3]))] + [one_of(VALUES)]
    reads = [pick(link.reads) for link in links]
    writes = [(depth, write) for depth, link in enumerate(links) for write in link.writes]
    changes = [pick([*writes, (0, None)]) for _ in range(pick([1, 2]))]
    # Now and then the function makes a change too.
    inside = pick([*writes, (0, None)]) if pick([False] * 9 + [True]) else None
    return build(links, reads, one_of(ROOTS), one_of(USES), changes, inside, pick(FILES))


@functools.cache
def _prelude(file):
    return compile(PRELUDE, file, "exec")


def run(program, wrap):
    """What each call gives, and whether the last one ran any of the program's Python."""
    module = sys.modules["program"] = types.ModuleType("program")
    variables = vars(module)
    variables["__builtins__"] = dict(vars(builtins))
    results, printed = [], io.StringIO()
    try:
        exec(_prelude(program.file), variables)
        exec(compile(program.source, program.file, "exec"), variables)
        function = wrap(module.function)
        with contextlib.redirect_stdout(printed):
            for change in [lambda: None, *module.changes]:
                change()
                for number in range(CALLS):
                    printed.seek(0)
                    results.append(function(module.np.array([1.0, number]), *module.arguments()))
        return [*results, module.bare(module.setting())], printed.tell() > 0
    finally:
        for name in [name for name in sys.modules if re.fullmatch(r"program|settings\d", name)]:
            del sys.modules[name]


def outcome(program, jit):
    """How `jit` kept its promise. AssertionError if it did not."""
    expected, _ = run(program, lambda function: function)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", tg.UsageWarning)
        actual, ran_python = run(program, jit)
    assert_close(actual, expected)
    if any("uncompiled" in str(warning.message) for warning in caught):
        return "uncompiled"
    assert not ran_python, "it is traced again at each call, with no warning"
    return "compiled"
