"""Errors for names that PyTorch has and we lack, each with the nearest thing that we have."""

import functools
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ...ops.dispatch import TABLE
from ...ops.protocols import WITHOUT_DERIVATIVE
from .equivalents import EQUIVALENTS
from .names import NAMES

_OWN = __name__.rpartition(".")[0]
# Not every namesake will do: `np.nanmedian` averages two middle elements, and PyTorch's picks one.
_SAME_IN_NUMPY = """
    arccosh arcsinh argwhere atleast_1d atleast_2d atleast_3d bitwise_left_shift bitwise_right_shift
    broadcast_shapes copysign diagflat dsplit dstack fix fliplr flipud fmax fmin gcd heaviside
    hsplit i0 inner isneginf isposinf lcm logaddexp2 nextafter ravel signbit sinc trapezoid
    unravel_index vdot vsplit linalg.cond linalg.eig linalg.eigvals linalg.tensorinv
    linalg.tensorsolve linalg.vecdot
""".split()  # noqa: SIM905
_OF_FUNCTIONS = ("", "Tensor", "linalg")
_LAST_RESORT = {
    **dict.fromkeys([*_OF_FUNCTIONS, "nn.functional"], "Compose it, or write a tg.primitive."),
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
    advice = EQUIVALENTS.get(path) or _nearest(holder, owner, name)
    return f"{fact} {advice}{' Import tinygrad_mlp as tg.' * ('tg.' in advice)}".strip()


def _nearest(holder: Any, owner: str, name: str) -> str:
    import difflib  # On first use, which keeps our own import quick.

    offered = [
        each
        for each in getattr(holder, "__all__", dir(holder))
        if not each.startswith("_") and each not in NAMES.get(owner, "").split()
    ]
    if owner == "Tensor" and name.endswith("_") and name[:-1] in offered:
        return f"Write t = t.{name[:-1]}(...), or t.copy_() of that."
    if owner == "Tensor" and inspect.isfunction(vars(sys.modules[_OWN]).get(name)):
        return f"Write torch.{name}(t, ...)."
    if (path := f"{owner}.{name}".removeprefix("Tensor").lstrip(".")) in _SAME_IN_NUMPY:
        return _in_numpy(path)
    is_typo = name not in NAMES.get(owner, "").split()
    if owner in _OF_FUNCTIONS and not is_typo:  # A similar name would be another function.
        return _LAST_RESORT[owner]
    close = difflib.get_close_matches(name, offered, cutoff=0.7 if is_typo else 0.82)
    return f"Similar names here: {', '.join(close)}." if close else _LAST_RESORT.get(owner, "")


def _in_numpy(path: str) -> str:
    function = operator.attrgetter(path)(np)
    if function in TABLE or function in WITHOUT_DERIVATIVE:
        return f"Use np.{path}, which takes Tensors, with NumPy's arguments."
    return f"Use np.{path} on arrays, as from t.numpy(). For a gradient, write a tg.primitive."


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
