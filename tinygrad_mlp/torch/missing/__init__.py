"""Errors for names that PyTorch has and we lack, each with the nearest thing that we have."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ...ops.dispatch import TABLE
from ...ops.protocols import WITHOUT_DERIVATIVE
from .equivalents import EQUIVALENTS
from .names import NAMES

_OWN = __name__.rpartition(".")[0]
_IN_NUMPY = {"": np, "Tensor": np, "linalg": np.linalg}
_LAST_RESORT = {
    **dict.fromkeys(["", "Tensor", "nn.functional"], "Compose it, or write a tg.primitive."),
    "nn": "Write it as a subclass of nn.Module.",
    "optim": "Adam is a good start for most models.",
    "optim.lr_scheduler": "LambdaLR takes any schedule as a function.",
    "distributions": "Write it as a subclass of Distribution.",
}


@functools.cache  # `hasattr` comes here too.
def _explanation(holder: Any, owner: str, name: str) -> str:
    """`holder` is a module or class of ours, and `owner` the path of PyTorch's below `torch`."""
    path = f"{owner}.{name}".lstrip(".")
    if name in NAMES.get(owner, "").split():
        fact = f"PyTorch has torch.{path}, but {_OWN} does not."
    else:
        fact = f"{holder.__name__} has no attribute {name!r}."
    return f"{fact} {EQUIVALENTS.get(path) or _nearest(holder, owner, name)}".strip()


def _nearest(holder: Any, owner: str, name: str) -> str:
    import difflib  # On first use, which keeps our own import quick.

    offered = [
        each
        for each in getattr(holder, "__all__", dir(holder))
        if not each.startswith("_") and each not in NAMES.get(owner, "").split()
    ]
    numpy = _IN_NUMPY.get(owner)
    if owner == "Tensor" and name.endswith("_") and name[:-1] in offered:
        return f"Write t = t.{name[:-1]}(...), or t.copy_() of that."
    if owner == "Tensor" and name in vars(sys.modules[_OWN]):
        return f"Write torch.{name}(t, ...)."
    if numpy is not None and name in numpy.__all__ and (advice := _in_numpy(numpy, name)):
        return advice
    is_typo = name not in NAMES.get(owner, "").split()
    close = difflib.get_close_matches(name, offered, cutoff=0.7 if is_typo else 0.82)
    return f"Similar names here: {', '.join(close)}." if close else _LAST_RESORT.get(owner, "")


def _in_numpy(numpy: Any, name: str) -> str:
    """How to use NumPy's function of this name. Nothing for a module, a class or a constant."""
    function, path = getattr(numpy, name), f"{numpy.__name__.replace('numpy', 'np')}.{name}"
    if not callable(function) or isinstance(function, type):
        return ""
    if function in TABLE or function in WITHOUT_DERIVATIVE:
        return f"Use {path}, which takes Tensors, with NumPy's arguments."
    return f"Use {path} on plain arrays, as from t.numpy(). For a gradient, write a tg.primitive."


class MissingNameError(AttributeError, NotImplementedError):
    """PyTorch has this name, and we do not. `hasattr` is false for it."""


def no_attribute(holder: Any, owner: str, name: str) -> AttributeError:
    """The error for a `__getattr__` to raise. `owner` is the holder's path below `torch`."""
    if name.startswith("_"):
        return AttributeError(f"{holder.__name__} has no attribute {name!r}.")
    kind = MissingNameError if name in NAMES.get(owner, "").split() else AttributeError
    error = kind(_explanation(holder, owner, name))
    error.name = ""  # Otherwise Python adds a guess of its own to the message.
    return error


def explain_missing(module: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` for a module of ours. Hide it from type checkers, or any name passes."""

    def __getattr__(name: str) -> NoReturn:
        raise no_attribute(sys.modules[module], _path(module), name)

    return __getattr__


def no_module(module: str) -> ImportError:
    """The error for the import of a submodule that PyTorch has, and we do not."""
    parent, _, name = module.rpartition(".")
    return ImportError(_explanation(sys.modules[parent], _path(parent), name), name=module)


def _path(module: str) -> str:
    return module.removeprefix(_OWN).lstrip(".")
