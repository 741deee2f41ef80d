"""Optimisers and learning-rate schedules, with PyTorch's names, defaults and state keys.

Start at `optimizer.py`. `foreach` and `fused` choose among PyTorch's implementations of one update.
They are accepted, and as there is one implementation here, not kept.
"""

from . import lr_scheduler
from .adagrad import Adadelta, Adagrad
from .adam import Adam, AdamW
from .lbfgs import LBFGS
from .optimizer import Optimizer
from .rmsprop import RMSprop
from .sgd import SGD

__all__ = [
    "LBFGS",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Optimizer",
    "RMSprop",
    "lr_scheduler",
]
