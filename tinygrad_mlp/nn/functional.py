"""The layers and losses as functions. Each takes arrays or Tensors, and gives a Tensor."""

from .activations.elementwise import (
    elu,
    identity,
    leaky_relu,
    relu,
    sigmoid,
    silu,
    softplus,
    step,
    tanh,
)
from .activations.gelu import gelu
from .activations.softmax import log_softmax, logsumexp, softmax
from .layers.attention import scaled_dot_product_attention
from .layers.convolution import conv2d
from .layers.dropout import dropout
from .layers.embedding import embedding, one_hot
from .layers.linear import linear
from .layers.normalization import batch_norm, layer_norm
from .layers.pooling import avg_pool2d, max_pool2d
from .losses.binary import binary_cross_entropy, binary_cross_entropy_with_logits
from .losses.classification import cross_entropy, nll_loss
from .losses.regression import half_squared_error, huber_loss, l1_loss, mse_loss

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
