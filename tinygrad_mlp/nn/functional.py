"""The layers and losses as functions. Each takes arrays or Tensors, and gives a Tensor."""

from .activations import elu, identity, leaky_relu, relu, sigmoid, silu, softplus, step, tanh
from .attention import scaled_dot_product_attention
from .convolution import conv2d
from .dropout import dropout
from .embedding import embedding, one_hot
from .gelu import gelu
from .linear import linear
from .losses.binary import binary_cross_entropy, binary_cross_entropy_with_logits
from .losses.classification import cross_entropy, nll_loss
from .losses.regression import half_squared_error, huber_loss, l1_loss, mse_loss
from .normalization import batch_norm, layer_norm
from .pooling import avg_pool2d, max_pool2d
from .softmax import log_softmax, logsumexp, softmax

__all__ = [
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conv2d",
    "cross_entropy",
    "dropout",
    "elu",
    "embedding",
    "gelu",
    "half_squared_error",
    "huber_loss",
    "identity",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsumexp",
    "max_pool2d",
    "mse_loss",
    "nll_loss",
    "one_hot",
    "relu",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "step",
    "tanh",
]
