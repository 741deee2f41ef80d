"""Our optimisers, with Tensors in their state dicts."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ... import optim
from ...core.tensor import wrap
from ...support.trees import map_leaves
from ..missing import explain_missing
from ..tensors import Tensor
from . import lr_scheduler as lr_scheduler


class Optimizer(optim.Optimizer):
    """The base class of optimisers. A subclass gives `step`, and fills `state[parameter]`."""

    def state_dict(self) -> dict[str, Any]:
        """A snapshot of options and state, in which a parameter is known by its position."""
        saved = super().state_dict()
        return saved | {"state": map_leaves(_as_tensor, saved["state"])}


def _as_tensor(x: Any) -> Any:
    return wrap(x, None, Tensor) if isinstance(x, np.ndarray) else x


class LBFGS(optim.LBFGS, Optimizer):
    __doc__ = optim.LBFGS.__doc__


class SGD(optim.SGD, Optimizer):
    __doc__ = optim.SGD.__doc__


class Adadelta(optim.Adadelta, Optimizer):
    __doc__ = optim.Adadelta.__doc__


class Adagrad(optim.Adagrad, Optimizer):
    __doc__ = optim.Adagrad.__doc__


class Adam(optim.Adam, Optimizer):
    __doc__ = optim.Adam.__doc__


class AdamW(optim.AdamW, Optimizer):
    __doc__ = optim.AdamW.__doc__


class RMSprop(optim.RMSprop, Optimizer):
    __doc__ = optim.RMSprop.__doc__


if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
