"""Clipping gradients, all parameters as one vector, and padding and packing sequences."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ....core.tensor import Tensor
from ....nn import utils as plain
from ....ops.pytorch.shapes import cat, split
from ...missing import explain_missing
from ..options import accepting
from . import rnn as rnn

clip_grad_norm_ = accepting(plain.clip_grad_norm_, "foreach")
clip_grad_value_ = accepting(plain.clip_grad_value_, "foreach")


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The elements of all of them, end to end."""
    return cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Give each parameter the memory of its part of a `parameters_to_vector`."""
    parameters = list(parameters)
    parts = split(vec, [parameter.numel() for parameter in parameters])
    for parameter, part in zip(parameters, parts, strict=True):
        parameter.data = part.reshape(parameter.shape)


if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
