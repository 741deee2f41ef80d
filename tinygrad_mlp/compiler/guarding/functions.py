"""What a function can read once it runs: its globals, closure, defaults and imports."""

from __future__ import annotations

import functools
import importlib.util
import inspect
import random
import sys
import types
from typing import TYPE_CHECKING, Any

from ... import ops
from ...nn.rehearsal import Rehearsal
from ...ops.callers import users_line
from ..program import JitError
from .bytecode import Path, uses_of
from .libraries import is_fixed, is_outside_world, is_predictable, is_standard, is_stream
from .namespaces import Namespace, variables_of
from .snapshots import ABSENT

if TYPE_CHECKING:
    from .reach import Reach

_DRAWS_ENTROPY = random.SystemRandom.getrandbits.__code__  # As an unseeded NumPy generator does.
# Our own stream is seeded only once, and a copy of a generator gets the position of the original.
_NEED_NO_SEED = (ops.random.__name__, "numpy.random._pickle")


class Functions:
    """A frame tells its code but not its function, so functions are noted as they are reached."""

    def __init__(self, reach: Reach) -> None:
        self._reach, self._guards = reach, reach.guards
        self.settled: dict[int, types.CodeType] = {}  # By id: code whose next call needs nothing.
        self.followed: dict[int, types.CodeType] = {}  # The user's code that has run.
        self.root: types.CodeType | None = None  # What calls the traced function.
        self._reached: list[types.FunctionType] = []
        self._nested: dict[int, types.CodeType] = {}  # Code that followed code makes functions of.
        self._globals: dict[int, Any] = {}  # Of reached functions. Others are `exec`'s own.
        self._cells: dict[int, Any] = {}  # What each closure variable held before the call.
        self.journals = (self.followed, self._reached, self._nested, self._globals, self._cells)

    def add(self, function: types.FunctionType, label: str) -> None:
        self._reached.append(function)
        self._globals[id(function.__globals__)] = function.__globals__
        self.settled.pop(id(function.__code__), None)
        # Users set attributes on their functions, also on those that a library has wrapped.
        if function.__closure__ or not is_fixed(function.__globals__.get("__name__")):
            self._reach.namespaces.expose(function, label)
        elif not is_predictable(function):
            self._reach.cannot_guard(label, "a function")

    def called(self, frame: types.FrameType) -> None:
        """Guard what the frame could read, before it has run."""
        code, module = frame.f_code, frame.f_globals.get("__name__", "")
        functions = [function for function in self._reached if function.__code__ is code]
        is_made_here = id(code) in self._nested or not code.co_flags & inspect.CO_OPTIMIZED
        if code is Rehearsal.__init__.__code__:
            raise JitError(
                "tg.jit cannot compile a summary, a drawing or a gradient check, at\n"
                f"  {users_line()}\nMake it outside the function."
            )
        if module == "logging" and code.co_name in ("isEnabledFor", "getEffectiveLevel"):
            if frame.f_back and id(frame.f_back.f_code) in self.followed:
                self._reach.require_level(frame.f_locals["self"], "logger")
            return
        if is_fixed(module):
            for function in self._reached:  # It grows, as with the two wrappers of grad(grad(f)).
                if function.__code__ is code:
                    self._enter_wrapper(function)
            if module.startswith(("pandas", "scipy")):
                self._note_global_generator()
        elif self._serves_outside_world(frame):
            return
        elif code is _DRAWS_ENTROPY:
            if frame.f_back and frame.f_back.f_globals.get("__name__") not in _NEED_NO_SEED:
                self._reach.obstacles.append(
                    "it makes a random generator with no seed. Draw with tg.rand and tg.randn"
                )
            return
        elif is_standard(module) and not functions and id(code) not in self._nested:
            pass  # A library has called it for its own ends.
        elif functions or is_made_here:
            self._enter(code, frame.f_globals, functions)
        else:
            self._reach.obstacles.append(
                f"it calls {code.co_qualname}, which it finds by a way that cannot be watched. "
                "Keep that function in a variable, a container or an attribute"
            )
        self.settled[id(code)] = code

    def _note_global_generator(self) -> None:
        """Functions such as `DataFrame.sample` draw from it, though nobody passes it to them."""
        if "numpy.random" in sys.modules and self._reach.is_first("np.random"):
            self._reach.note_generator(sys.modules["numpy.random"].normal.__self__, "np.random")

    def _serves_outside_world(self, frame: types.FrameType | None) -> bool:
        """Whether it runs to print, log or import something."""
        while frame and frame.f_code is not self.root and id(frame.f_code) not in self.followed:
            if is_outside_world(frame.f_globals.get("__name__")):
                return True
            code = frame.f_code
            is_method = code.co_argcount and code.co_name in ("write", "flush", "__getattr__")
            if is_method and is_stream(frame.f_locals.get(code.co_varnames[0])):
                return True
            # Only `print` finds such a function with no guard leading to it. IPython installs one.
            is_reached = id(code) in self._nested or any(f.__code__ is code for f in self._reached)
            if code.co_name in ("write", "flush") and not is_reached:
                return True
            frame = frame.f_back
        return False

    def _enter_wrapper(self, function: types.FunctionType) -> None:
        """A library's function may hold the user's objects, as `tg.grad(f)` holds `f`."""
        for name, cell in _cells_of(function).items():
            if (value := _contents(cell)) is not ABSENT:
                self._guards.variables.setdefault(id(value), name)
                self._reach.follow(value, name)

    def _enter(
        self, code: types.CodeType, variables: dict[str, Any], functions: list[types.FunctionType]
    ) -> None:
        reach, uses = self._reach, uses_of(code)
        self.followed[id(code)] = code
        for inner in code.co_consts:
            if isinstance(inner, types.CodeType):
                self._nested[id(inner)] = inner
                self.settled.pop(id(inner), None)
        reach.namespaces.add_names({*code.co_names, *uses.strings})
        reach.attributes.expect_code(code.co_names, uses.strings)

        for each in (variables, *(function.__globals__ for function in functions)):
            if id(each) in self._globals and reach.is_first("globals", id(code), id(each)):
                for path in uses.globals:
                    self._require_global(each, path)
        for name in uses.imports:
            self._require_import(name, variables.get("__package__"))
        for function in functions:
            if reach.is_first("function", id(function)):
                self._require_parts(function, uses.closure)

    def _require_global(self, variables: dict[str, Any], path: Path) -> None:
        self._reach.namespaces.require_entry(variables_of(variables), path)
        if path[0] not in variables:
            builtins = variables.get("__builtins__", {})
            builtins = vars(builtins) if isinstance(builtins, types.ModuleType) else builtins
            self._reach.namespaces.require_entry(variables_of(builtins), path)

    def _require_import(self, name: str, package: str | None) -> None:
        if name.startswith(".") and not package:
            return  # The statement will raise.
        parts = importlib.util.resolve_name(name, package).split(".")
        for length in range(1, len(parts) + 1):
            self._require_module(".".join(parts[:length]))

    def _require_module(self, name: str) -> None:
        bind = self._guards.bind
        (module,) = self._reach.note(
            f"sys.modules[{name!r}]", lambda: [sys.modules.get(name)], None
        )
        self._reach.require(f"{bind(sys.modules)}.get({bind(name)})", module, name)

    def _require_parts(self, function: types.FunctionType, paths: list[Path]) -> None:
        reach, label = self._reach, function.__name__
        reach.require_field(function, "__code__", label)  # Reloading in a notebook replaces it.
        reach.namespaces.require_keys(Namespace(function, vars(function), f"{label}.", True))
        for name in ("__defaults__", "__kwdefaults__"):
            if getattr(function, name):
                reach.require_field(function, name, f"{label}.{name}")
        cells = _cells_of(function)
        for path in paths:
            self._require_cell(cells[path[0]], path)

    def _require_cell(self, cell: types.CellType, path: Path) -> None:
        name, bind = path[0], self._guards.bind
        if id(cell) not in self._cells:
            value = self._cells[id(cell)] = _contents(cell)
            self._reach.note(name, lambda: [_contents(cell)], functools.partial(_fill, cell, value))
            if value is ABSENT:
                self._guards.add(f"{bind(_contents)}({bind(cell)}) is {bind(ABSENT)}", name)
        if (value := self._cells[id(cell)]) is not ABSENT:
            self._guards.variables.setdefault(id(value), name)
            expression = f"{bind(cell)}.cell_contents"
            self._reach.namespaces.require_path(expression, value, path[1:], name)


def _cells_of(function: types.FunctionType) -> dict[str, types.CellType]:
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has not been assigned yet.
        return ABSENT


def _fill(cell: types.CellType, value: Any) -> None:
    cell.cell_contents = value
    if value is ABSENT:
        del cell.cell_contents
