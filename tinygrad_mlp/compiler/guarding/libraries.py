"""The code that is taken on trust. All other code is the user's, wherever it is installed."""

import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

Answer = TypeVar("Answer")

OURS = __name__.partition(".")[0]

_TRUSTED = frozenset(
    f"""{OURS} numpy scipy einops builtins abc array bisect cmath collections collections_abc
    contextlib contextvars copy copyreg dataclasses enum fractions functools heapq itertools math
    numbers operator re reprlib sre string textwrap types typing weakref weakrefset""".split()
)
"""Their functions give what their arguments decide, but for the exceptions below."""
_PRINTING = frozenset({"logging", "pprint", "warnings", "py_warnings"})
_FILTERS = ("simplefilter", "filterwarnings")  # They can turn NumPy's warnings into errors.
ADAPTERS = f"{OURS}.testing.adapters"
_READS_OBJECTS = ("nn", "optim", "distributions", "torch", "training", "transforms", "estimators")
"""Our packages whose code takes attributes of users' objects, or calls their methods."""
_ONLY_CALLS = f"{OURS}.transforms.loops"  # Of those, a part that just calls what it is given.

OUTSIDE = "Use it outside the function, and pass what it gives as an argument"
DRAWS = "Draw with tg.rand and tg.randn, or pass the numbers as an argument"
_SEES_STAND_INS = "It can tell a traced value from an array. Use isinstance and NumPy's functions"
_NO_FLOAT_ERRORS = "Check the results with np.isfinite"
_OBJECTS_THAT_DRAW = ("scipy.stats", "scipy.spatial.transform")
_TOOLS = ("checkpoint", "data", "export", "testing", "viz")

_EXCEPTED_MODULES = {
    **dict.fromkeys(("random", "secrets", "uuid", "numpy.random", "numpy.matlib"), DRAWS),
    **dict.fromkeys(("numpy.testing", "numpy.ctypeslib", "scipy.io", "scipy.datasets"), OUTSIDE),
    **dict.fromkeys(_OBJECTS_THAT_DRAW, OUTSIDE),
    **{f"{OURS}.{name}": OUTSIDE for name in _TOOLS},
}
_EXCEPTED_NAMES = {
    **dict.fromkeys(("type", "memoryview", "frombuffer", "nditer"), _SEES_STAND_INS),
    **dict.fromkeys(
        """open input breakpoint eval exec globals __import__ load loadtxt genfromtxt fromfile
        fromregex memmap open_memmap save savez savez_compressed savetxt load_npz save_npz
        datetime64 seterr geterr set_printoptions set_default_dtype fit
        Module.summary""".split(),  # noqa: SIM905
        OUTSIDE,
    ),
    **dict.fromkeys(("RuntimeWarning", "Warning"), _NO_FLOAT_ERRORS),  # As in an `except`.
    "LBFGS.step": "Its loop depends on the losses. Compile the closure: closure = tg.jit(closure)",
}
_SEEDS = {"rng", "random_state", "seed"}  # The parameters of SciPy's functions that draw.

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8  # CPython's flags of a class.
_C_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType)


def per_class(function: Callable[[type], Answer]) -> Callable[[type], Answer]:
    """Remember the answers, without keeping the classes alive."""
    answers: WeakKeyDictionary[type, Answer] = WeakKeyDictionary()

    def remembered(cls: type) -> Answer:
        try:
            return answers[cls]
        except KeyError:
            return answers.setdefault(cls, function(cls))

    return remembered


@functools.lru_cache(maxsize=1024)
def package_of(module: Any) -> str:
    name = module.partition(".")[0] if type(module) is str else ""
    if name.startswith("namedtuple_"):  # Where a named tuple's `__new__` claims to be from.
        return "collections"
    return name.lstrip("_") if name in sys.stdlib_module_names else name


@functools.lru_cache(maxsize=1024)
def is_library(module: Any) -> bool:
    """Whether the named module is trusted, or else known to be beyond us. Neither is read."""
    package = package_of(module)
    is_standard = package in sys.stdlib_module_names or f"_{package}" in sys.stdlib_module_names
    return package in _TRUSTED or package == "pandas" or is_standard


@per_class
def is_library_class(cls: type) -> bool:
    """A class that is made by a call, such as `make_dataclass`, only claims a library's module."""
    if is_native(cls) or package_of(cls.__module__) == OURS:
        return True
    module = sys.modules.get(cls.__module__) if is_library(cls.__module__) else None
    return module is not None and vars(module).get(cls.__name__) is cls


def reads_objects(module: Any) -> bool:
    if package_of(module) != OURS or module.startswith(_ONLY_CALLS):
        return False
    return f"{module}.".split(".")[1] in _READS_OBJECTS or module.startswith(ADAPTERS)


def module_of(thing: Any) -> str:
    """Where a function, a class or a callable in C comes from."""
    if type(thing) is types.FunctionType:  # A decorator copies `__module__`.
        return str(thing.__globals__.get("__name__"))
    return str(getattr(thing, "__module__", None) or type(thing).__module__)


def is_from_dataclass(function: Any) -> bool:
    """Whether it is one of the methods that `dataclasses` writes for a class."""
    is_function = type(function) is types.FunctionType
    return is_function and function.__code__.co_qualname.startswith("__create_fn__")


def prints(thing: Any) -> bool:
    """Whether a function or class only prints, logs or warns."""
    is_printing = thing is print or package_of(module_of(thing)) in _PRINTING
    return is_printing and getattr(thing, "__name__", "") not in _FILTERS


@functools.lru_cache(maxsize=1024)
def remedy_in(module: str) -> str | None:
    """What to do in place of using a library's module, if none of it can be trusted."""
    for prefix, remedy in _EXCEPTED_MODULES.items():
        if f"{module.lstrip('_')}.".startswith(f"{prefix}."):
            return remedy
    return None if package_of(module) in _TRUSTED else OUTSIDE


def remedy_for(thing: Any) -> str | None:
    """The same for one function or class."""
    module = module_of(thing)
    if package_of(module) == "scipy" and type(thing) is types.FunctionType:
        if not _SEEDS.isdisjoint(inspect.signature(thing).parameters):
            return DRAWS
        if module.startswith(_OBJECTS_THAT_DRAW):  # A function there that draws takes a seed.
            return None
    if module.startswith(ADAPTERS) and thing.__qualname__.startswith("TorchModule"):
        return None  # It is a layer like any other.
    if module == f"{OURS}.testing.setup.transformed":  # What `check_op` compiles.
        return None
    if remedy := remedy_in(module):
        return remedy
    if module.startswith("scipy.special") and getattr(thing, "__name__", "") == "errstate":
        return _NO_FLOAT_ERRORS
    return _EXCEPTED_NAMES.get(getattr(thing, "__qualname__", ""))


@per_class
def is_native(cls: type) -> bool:
    """Whether a class is written in C."""
    if cls.__flags__ & _IMMUTABLE_TYPE or not cls.__flags__ & _HEAP_TYPE:
        return True
    members = vars(cls).values()
    return getattr(vars(cls).get("__new__"), "__self__", None) is cls or any(
        type(member) in _C_METHODS and member.__objclass__ is cls for member in members
    )


@per_class
def native_base(cls: type) -> type:
    """The class in C that holds part of an instance's state, or `object` if there is none."""
    for base in cls.__mro__:
        if (base.__basicsize__ > object.__basicsize__ or base.__itemsize__) and is_native(base):
            return base
    return object
