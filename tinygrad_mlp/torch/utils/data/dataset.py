"""The data sets."""

from .... import data
from ....data import ConcatDataset, Dataset, IterableDataset, Subset, random_split
from ...tensors import Tensor

__all__ = ["ConcatDataset", "Dataset", "IterableDataset", "Subset", "TensorDataset", "random_split"]


class TensorDataset(data.TensorDataset):
    __doc__ = data.TensorDataset.__doc__
    _tensor_class = Tensor
