"""Tensor's operators and methods, by topic. Importing this package adds them to Tensor.

They call ops, and ops make Tensors, so `core` cannot import them. Editors and type checkers are
told that Tensor inherits from `Methods`, which comes to the same.
"""

import inspect

from ...core.conversion import TensorBase
from ...core.tensor import Tensor
from .attributes import Attributes
from .conversions import Conversions
from .elementwise import Elementwise
from .in_place import InPlace
from .operators import Operators
from .pytorch import PyTorchMethods
from .reductions import Reductions
from .shapes import Shapes


class Methods(
    Attributes,
    Operators,
    Elementwise,
    Reductions,
    Shapes,
    Conversions,
    PyTorchMethods,
    InPlace,
    TensorBase,
):
    """All that a Tensor has besides its place in the graph."""


for _topic in Methods.__bases__:
    for _name, _member in vars(_topic).items():
        if inspect.isfunction(_member) and _member.__qualname__ == f"{_topic.__name__}.{_name}":
            _member.__qualname__ = f"Tensor.{_name}"  # As Python's errors call it.
        if inspect.isfunction(_member) or isinstance(_member, property):
            setattr(Tensor, _name, _member)
