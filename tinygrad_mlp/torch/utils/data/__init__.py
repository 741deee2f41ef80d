"""Data sets, samplers and the loader."""

from typing import TYPE_CHECKING

from ....data import BatchSampler as BatchSampler
from ....data import ConcatDataset as ConcatDataset
from ....data import Dataset as Dataset
from ....data import IterableDataset as IterableDataset
from ....data import RandomSampler as RandomSampler
from ....data import Sampler as Sampler
from ....data import SequentialSampler as SequentialSampler
from ....data import Subset as Subset
from ....data import SubsetRandomSampler as SubsetRandomSampler
from ....data import WeightedRandomSampler as WeightedRandomSampler
from ....data import get_worker_info as get_worker_info
from ....data import random_split as random_split
from ...missing import explain_missing
from . import dataset as dataset
from . import sampler as sampler
from .dataloader import DataLoader as DataLoader
from .dataloader import default_collate as default_collate
from .dataset import TensorDataset as TensorDataset

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
