"""The layers and losses as functions. Each takes arrays or Tensors, and gives a Tensor."""

from .activations import elu, identity, leaky_relu, relu, sigmoid, silu, softplus, step, tanh
from .linear import linear
from .losses.binary import binary_cross_entropy, binary_cross_entropy_with_logits
from .losses.classification import cross_entropy, nll_loss
from .losses.regression import half_squared_error, huber_loss, l1_loss, mse_loss
from .softmax import log_softmax, logsumexp, softmax

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "elu",
    "half_squared_error",
    "huber_loss",
    "identity",
    "l1_loss",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsumexp",
    "mse_loss",
    "nll_loss",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "step",
    "tanh",
]
