"""Data sets, samplers and the loader."""

from typing import TYPE_CHECKING

from ....data import get_worker_info as get_worker_info
from ...missing import explain_missing
from . import dataset as dataset
from . import sampler as sampler
from .dataloader import *
from .dataset import *
from .sampler import *

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
