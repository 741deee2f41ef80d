"""The layers and losses as functions. Each takes arrays or Tensors, and gives a Tensor."""

from .activations.elementwise import (
    elu,
    identity,
    leaky_relu,
    logsigmoid,
    relu,
    sigmoid,
    silu,
    softplus,
    step,
    tanh,
)
from .activations.gelu import gelu
from .activations.softmax import log_softmax, logsumexp, softmax
from .layers.attention import multi_head_attention_forward, scaled_dot_product_attention
from .layers.dropout import dropout, dropout1d, dropout2d
from .layers.embedding import embedding, one_hot
from .layers.linear import linear
from .layers.normalization import batch_norm, group_norm, layer_norm, rms_norm
from .layers.reshaping import pixel_shuffle, pixel_unshuffle
from .layers.similarity import cosine_similarity, normalize
from .layers.spatial.adaptive import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
)
from .layers.spatial.convolution import conv1d, conv2d
from .layers.spatial.padding import pad
from .layers.spatial.pooling import avg_pool1d, avg_pool2d, max_pool1d, max_pool2d
from .layers.spatial.resizing import interpolate
from .layers.spatial.transposed import conv_transpose1d, conv_transpose2d
from .losses.binary import binary_cross_entropy, binary_cross_entropy_with_logits
from .losses.classification import cross_entropy, nll_loss
from .losses.regression import (
    half_squared_error,
    huber_loss,
    kl_div,
    l1_loss,
    mse_loss,
    smooth_l1_loss,
)

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "avg_pool1d",
    "avg_pool2d",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "conv1d",
    "conv2d",
    "conv_transpose1d",
    "conv_transpose2d",
    "cosine_similarity",
    "cross_entropy",
    "dropout",
    "dropout1d",
    "dropout2d",
    "elu",
    "embedding",
    "gelu",
    "group_norm",
    "half_squared_error",
    "huber_loss",
    "identity",
    "interpolate",
    "kl_div",
    "l1_loss",
    "layer_norm",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "logsumexp",
    "max_pool1d",
    "max_pool2d",
    "mse_loss",
    "multi_head_attention_forward",
    "nll_loss",
    "normalize",
    "one_hot",
    "pad",
    "pixel_shuffle",
    "pixel_unshuffle",
    "relu",
    "rms_norm",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "softmax",
    "softplus",
    "step",
    "tanh",
]
