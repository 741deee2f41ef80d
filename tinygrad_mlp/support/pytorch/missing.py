"""Errors for names that PyTorch has and we lack, each with the nearest thing that we have."""

import functools
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .equivalents import EQUIVALENTS
from .lookahead import use_in
from .names import NAMES

_OWN = __name__.partition(".")[0]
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
    if owner == "Tensor" and name in sys.modules[_OWN].__all__:
        return f"Write tg.{name}(t, ...)."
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
    protocols = sys.modules[f"{_OWN}.ops.protocols"]
    if function in protocols.TABLE or function in protocols.WITHOUT_DERIVATIVE:
        return f"Use {path}, which takes Tensors, with NumPy's arguments."
    return f"Use {path} on plain arrays, as from t.numpy(). For a gradient, write a tg.primitive."


def no_attribute(module: str, name: str) -> Exception:
    """The error for the `__getattr__` of one of our modules to raise."""
    if name.startswith("_"):
        return AttributeError(f"module {module!r} has no attribute {name!r}")
    message = _explanation(sys.modules[module], module.partition(".")[2], name)
    # Python would replace the message of an AttributeError from `from module import name`.
    is_import = use_in(sys._getframe(2)).is_import and f"{module}.{name}" not in sys.modules
    return ImportError(message, name=module) if is_import else AttributeError(message, name="")


def explain_missing(module: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` for a module of ours. Hide it from type checkers, or any name passes."""

    def __getattr__(name: str) -> NoReturn:
        raise no_attribute(module, name)

    return __getattr__


def mark_missing(cls: type, owner: str) -> None:
    """Have a class's instances explain what they lack. A `__getattr__` would slow all else."""
    for name in NAMES[owner].split():
        if not hasattr(cls, name):
            setattr(cls, name, _Missing(owner, name))


class _Missing:
    """PyTorch has this attribute, and we do not."""

    def __init__(self, owner: str, name: str) -> None:
        self.owner, self.name = owner, name

    def __get__(self, instance: object, cls: type) -> Any:
        if instance is None:
            return self
        base = next(each for each in reversed(cls.__mro__) if self.owner.endswith(each.__name__))
        # With no name, Python adds no guess of its own to the message.
        raise AttributeError(_explanation(base, self.owner, self.name), name="")
