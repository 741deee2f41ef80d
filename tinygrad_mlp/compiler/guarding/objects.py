"""What each kind of object leads to, when code uses it or takes attributes of it."""

from __future__ import annotations

import enum
import functools
import sys
import types
from collections import OrderedDict, defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np

from ...core.conversion import Mapped, value_of
from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ...nn import Module
from ...ops.custom import is_custom
from ...ops.stand_ins import Proxy
from . import libraries as lib
from .bytecode import ANY, Path
from .instances import (
    C_DESCRIPTORS,
    RECORDS,
    expose_attributes,
    has_hooks,
    is_read,
    is_special,
    take_of_class,
    take_of_instance,
    type_stays,
    use_class,
    use_instance,
    use_tensor,
)
from .libraries import OUTSIDE, is_library_class, native_base, package_of
from .places import (
    PARTS,
    frame_parts,
    get_entry,
    inherited,
    is_atom,
    keys_of,
    set_entry,
)

if TYPE_CHECKING:
    from .survey import Survey

_LONGEST_UNROLLED = 32  # More numbers than this are compared by a loop, and not line by line.
_SEQUENCES, _DICTS = (list, tuple), (dict, OrderedDict, defaultdict)
_C_FUNCTIONS = (types.BuiltinFunctionType, types.MethodWrapperType)
_INERT = (
    *C_DESCRIPTORS,
    type(NotImplemented),
    types.CodeType,
    types.GenericAlias,
    types.UnionType,
)
_INERT_NAMES = ("_lru_list_elem", "_tuplegetter", "attrgetter", "methodcaller", "finfo", "iinfo")
_FRAME_EFFECTS = {"sample", "query", "eval", "plot", "hist", "boxplot", "info"}
_FRAME_CONVERSIONS = {"to_numpy", "to_list", "to_dict", "to_frame"}  # The others write files.


def take(survey: Survey, value: Any, path: Path, label: str, is_assigned: bool) -> None:
    """Code takes these attributes of a value, and then uses or assigns to the last."""
    kind = type(value)
    if not path or issubclass(kind, Proxy | Mapped):
        use(survey, value, label)
    elif kind is types.ModuleType:
        _of_module(survey, value, path, is_assigned)
    elif issubclass(kind, type) and is_read(value) and not issubclass(value, enum.Enum):
        take_of_class(survey, value, path, is_assigned)
    elif is_read(kind) and native_base(kind) in (object, *RECORDS) and not has_hooks(kind):
        type_stays(survey, value, label)
        take_of_instance(survey, value, path, label, is_assigned)
    elif _is_field_of_code(value, path[0]):
        _of_named_tuple(survey, value, path, label, is_assigned)
    elif value is np.ndarray or value is type:
        survey.cannot_follow(f"{label}.{path[0]}", "Call the method on the object")
    else:
        survey.loosen(path, is_assigned)
        use(survey, value, label)


def use(survey: Survey, value: Any, label: str) -> None:
    """Code can do anything with a value."""
    if is_atom(value) or not survey.is_first("use", id(survey.holder(value, label).value)):
        return
    kind = type(value)
    package, base = package_of(kind.__module__), native_base(kind)
    if issubclass(type(value_of(value)), Proxy | Mapped):
        survey.stand_in(value, label)
    if issubclass(kind, Proxy | Mapped):
        pass
    elif kind is getattr(types, "LazyImportType", None):  # From Python 3.15. A use resolves it.
        survey.give_up(f"it names `{label}`, whose import is lazy. Use that first", may_pass=True)
    elif issubclass(kind, Tensor):
        use_tensor(survey, value, label)
    elif issubclass(kind, type):
        use_class(survey, value, label)
    elif issubclass(kind, types.ModuleType):
        _module(survey, value)
    elif kind is types.FunctionType:
        survey.call(value, label)
        if value.__closure__ or not lib.is_library(lib.module_of(value)):
            expose_attributes(survey, value, label)  # Users set attributes on their functions.
    elif kind is types.MethodType or kind in _C_FUNCTIONS:
        _method(survey, value, label)
    elif issubclass(kind, Primitive):
        if is_custom(value):
            survey.custom_op(value, label)
    elif value is sys.stdout or value is sys.stderr or lib.prints(kind):
        survey.trusts(print if package != "logging" else kind, label)
    elif kind.__module__.startswith(f"{lib.OURS}.compiler"):  # Inside a trace, it runs as it is.
        survey.use(value.__wrapped__, label)
    elif kind.__module__.startswith(lib.ADAPTERS) and not issubclass(kind, Module):
        pass  # It makes ops that the program calls as they are.
    elif kind is functools.cached_property:
        survey.use(value.func, label)
    elif base in _INERT or kind.__name__ in _INERT_NAMES or package == "typing":
        survey.names.update([ANY] * (package == "operator"))
    elif any(package_of(each.__module__) == "pandas" for each in kind.__mro__):
        _frame(survey, value, label)
    elif base in PARTS and value is not sys.modules:
        container(survey, value, label)
    elif package == "numpy" and callable(value) and base is not object:  # Such as a ufunc.
        if kind is not np.ufunc:
            survey.trusts(value, label)
        elif all(set(types) <= set("O->") for types in value.types):  # From `np.frompyfunc`.
            survey.cannot_follow(label, "Write it with NumPy's functions")
    elif "cython_function" in kind.__name__:
        survey.trusts(value, label)
    elif is_library_class(kind) and kind not in RECORDS and (remedy := lib.remedy_for(kind)):
        survey.cannot_follow(label, remedy)
    elif base in (object, *RECORDS) or issubclass(base, int | float | str):
        use_instance(survey, value, label)
    else:
        survey.cannot_follow(label, OUTSIDE)


# Containers.


def container(
    survey: Survey, value: Any, label: str, items: Any = None, is_ordered: bool = True
) -> None:
    """All that it holds counts. `items(place)` follows those of a list, tuple or dict."""
    kind, base = type(value), native_base(type(value))
    base = tuple if issubclass(kind, tuple) else base
    survey.holder(value, label).is_replaceable = kind is base or not kind.__dictoffset__
    type_stays(survey, value, label, always=True)
    if kind is not base:
        use_instance(survey, value, label)
    values = dict.values(value) if base in _DICTS else value if kind in _SEQUENCES else ()
    is_long = items is None and len(values) > _LONGEST_UNROLLED and all(map(is_atom, values))
    if is_long or base not in (*_SEQUENCES, *_DICTS):
        survey.parts(value, PARTS[base], label)
        return

    is_plain = all(inherited(kind, x) is inherited(base, x) for x in ("__getitem__", "__iter__"))
    keys = _keys(base, value) if base in _DICTS else range(_length(value))
    if base in _DICTS and is_ordered:
        survey.parts(value, functools.partial(_keys, base), label, "[*{0}]" if is_plain else None)
    else:
        survey.place(value, _length, None, label, "len({0})" if is_plain else None).is_read = True
    if base is defaultdict:
        survey.use(value.default_factory, label)
    for key in keys:
        name = f"{label}[{key!r:.40}]" if type(key) in (int, str) else f"{label}[…]"
        place = survey.place(value, get_entry, key, name, "{0}[{1}]" if is_plain else None)
        place.put = set_entry
        (items or survey.through)(place)


def _is_field_of_code(value: Any, name: str) -> bool:
    """Whether it is a named tuple's field with a function or a module. Then only that counts."""
    if not isinstance(value, tuple) or has_hooks(kind := type(value)):
        return False
    if type(inherited(kind, name)).__name__ != "_tuplegetter":
        return False
    return callable(field := getattr(value, name)) or type(field) is types.ModuleType


def _of_named_tuple(survey: Survey, value: Any, path: Path, label: str, is_assigned: bool) -> None:
    name = path[0]
    type_stays(survey, value, label, always=True)
    place = survey.place(value, getattr, name, f"{label}.{name}", f"{{0}}.{name}")
    survey.through(place, path[1:], is_assigned)


def _keys(base: Any, value: Any) -> list[Any]:
    return [*base.__iter__(value)]


def _length(value: Any, _: object = None) -> int:
    base: Any = next(x for x in (dict, list, tuple) if isinstance(value, x))
    return base.__len__(value)  # type: ignore[no-any-return]


def _frame(survey: Survey, value: Any, label: str) -> None:
    """Of pandas, only the numbers and labels in a table are understood."""
    is_table = hasattr(value, "iloc") and package_of(type(value).__module__) == "pandas"
    dtypes = [] if not is_table else value.dtypes if value.ndim > 1 else [value.dtype]
    if not is_table or any(hasattr(dtype, "categories") for dtype in dtypes):
        return survey.cannot_follow(label, "Convert it with np.asarray, outside the function")
    survey.parts(value, frame_parts, label)

    def look() -> None:
        for name in survey.all_names - _FRAME_CONVERSIONS:
            if (name in _FRAME_EFFECTS or name.startswith("to_")) and hasattr(type(value), name):
                survey.cannot_follow(f"{label}.{name}", lib.DRAWS if name == "sample" else OUTSIDE)

    survey.expose(look)


# Functions and modules.


def _method(survey: Survey, method: Any, label: str) -> None:
    owner, function = method.__self__, getattr(method, "__func__", None)
    if owner is None or isinstance(owner, types.ModuleType):
        survey.trusts(method, label)
    elif type(function) is types.FunctionType and not lib.is_library(lib.module_of(function)):
        survey.holder(owner, label).is_pinned = True
        survey.call(function, label, owner)
    else:
        survey.use(owner, label.rpartition(".")[0] or label)
        survey.loosen((getattr(method, "__name__", "__call__"),))
        survey.all_names.add(getattr(method, "__name__", ""))
        if "cython" not in type(function).__name__:
            survey.use(function, label)


def _of_module(survey: Survey, module: Any, path: Path, is_assigned: bool) -> None:
    entries, name = vars(module), path[0]
    is_library = lib.is_library(module.__name__)
    if name not in entries and is_library and name != ANY:
        survey.use(getattr(module, name, None), name)  # It imports some parts on first use.
    if name not in entries:
        survey.loosen(path, is_assigned)
        use(survey, module, name) if not is_library or name == ANY else None
    place = survey.variable(entries, name, f"{module.__name__}.{name}")
    survey.through(place, path[1:], is_assigned)


def _module(survey: Survey, module: Any) -> None:
    entries, label = vars(module), module.__name__
    is_users = not lib.is_library(label)
    if is_users:
        survey.parts(module, keys_of, label)

    def look() -> None:
        names = entries.keys() & {*survey.names, *survey.assigned, *["__getattr__"] * is_users}
        if ANY in survey.names | survey.assigned and is_users:
            names |= {name for name in entries if not is_special(name)}
        elif ANY in survey.names and (remedy := lib.remedy_in(label)):
            survey.cannot_follow(label, remedy)
        for name in sorted(names):
            survey.through(survey.variable(entries, name, f"{label}.{name}"))

    survey.expose(look)
