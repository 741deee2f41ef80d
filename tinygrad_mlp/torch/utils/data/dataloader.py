"""The loader, whose batches are PyTorch's kind of Tensor."""

from collections.abc import Sequence
from typing import Any

from .... import data
from ....data.collation import collate
from ....data.dataset import Sample
from ...tensors import Tensor

__all__ = ["DataLoader", "default_collate"]


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first axis, into Tensors. They keep their nesting."""
    return collate(batch, Tensor)


class DataLoader(data.DataLoader[Sample]):
    """Each loop over it is one epoch of batches. It has the options of `tg.data.DataLoader`."""

    _tensor_class = Tensor
    _default_collate = staticmethod(default_collate)
