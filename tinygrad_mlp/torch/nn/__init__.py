"""Modules, layers and losses."""

import sys
from typing import TYPE_CHECKING

from ..missing import explain_missing
from . import functional as functional
from . import init as init
from . import utils as utils
from .composed import GLU as GLU
from .composed import SELU as SELU
from .composed import Hardtanh as Hardtanh
from .composed import InstanceNorm1d as InstanceNorm1d
from .composed import InstanceNorm2d as InstanceNorm2d
from .composed import Mish as Mish
from .composed import PReLU as PReLU
from .composed import ReLU6 as ReLU6
from .layers import ELU as ELU
from .layers import GELU as GELU
from .layers import GRU as GRU
from .layers import LSTM as LSTM
from .layers import RNN as RNN
from .layers import AdaptiveAvgPool1d as AdaptiveAvgPool1d
from .layers import AdaptiveAvgPool2d as AdaptiveAvgPool2d
from .layers import AdaptiveMaxPool1d as AdaptiveMaxPool1d
from .layers import AdaptiveMaxPool2d as AdaptiveMaxPool2d
from .layers import AvgPool1d as AvgPool1d
from .layers import AvgPool2d as AvgPool2d
from .layers import BatchNorm1d as BatchNorm1d
from .layers import BatchNorm2d as BatchNorm2d
from .layers import BCELoss as BCELoss
from .layers import BCEWithLogitsLoss as BCEWithLogitsLoss
from .layers import CircularPad1d as CircularPad1d
from .layers import CircularPad2d as CircularPad2d
from .layers import ConstantPad1d as ConstantPad1d
from .layers import ConstantPad2d as ConstantPad2d
from .layers import Conv1d as Conv1d
from .layers import Conv2d as Conv2d
from .layers import ConvTranspose1d as ConvTranspose1d
from .layers import ConvTranspose2d as ConvTranspose2d
from .layers import CosineSimilarity as CosineSimilarity
from .layers import CrossEntropyLoss as CrossEntropyLoss
from .layers import Dropout as Dropout
from .layers import Dropout1d as Dropout1d
from .layers import Dropout2d as Dropout2d
from .layers import Embedding as Embedding
from .layers import Flatten as Flatten
from .layers import GroupNorm as GroupNorm
from .layers import GRUCell as GRUCell
from .layers import HuberLoss as HuberLoss
from .layers import Identity as Identity
from .layers import KLDivLoss as KLDivLoss
from .layers import L1Loss as L1Loss
from .layers import LayerNorm as LayerNorm
from .layers import LeakyReLU as LeakyReLU
from .layers import Linear as Linear
from .layers import LogSigmoid as LogSigmoid
from .layers import LogSoftmax as LogSoftmax
from .layers import LSTMCell as LSTMCell
from .layers import MaxPool1d as MaxPool1d
from .layers import MaxPool2d as MaxPool2d
from .layers import ModuleDict as ModuleDict
from .layers import ModuleList as ModuleList
from .layers import MSELoss as MSELoss
from .layers import MultiheadAttention as MultiheadAttention
from .layers import NLLLoss as NLLLoss
from .layers import ParameterDict as ParameterDict
from .layers import ParameterList as ParameterList
from .layers import PixelShuffle as PixelShuffle
from .layers import PixelUnshuffle as PixelUnshuffle
from .layers import ReflectionPad1d as ReflectionPad1d
from .layers import ReflectionPad2d as ReflectionPad2d
from .layers import ReLU as ReLU
from .layers import ReplicationPad1d as ReplicationPad1d
from .layers import ReplicationPad2d as ReplicationPad2d
from .layers import RMSNorm as RMSNorm
from .layers import RNNCell as RNNCell
from .layers import Sequential as Sequential
from .layers import Sigmoid as Sigmoid
from .layers import SiLU as SiLU
from .layers import SmoothL1Loss as SmoothL1Loss
from .layers import Softmax as Softmax
from .layers import Softplus as Softplus
from .layers import Tanh as Tanh
from .layers import Transformer as Transformer
from .layers import TransformerDecoder as TransformerDecoder
from .layers import TransformerDecoderLayer as TransformerDecoderLayer
from .layers import TransformerEncoder as TransformerEncoder
from .layers import TransformerEncoderLayer as TransformerEncoderLayer
from .layers import Unflatten as Unflatten
from .layers import Upsample as Upsample
from .layers import ZeroPad1d as ZeroPad1d
from .layers import ZeroPad2d as ZeroPad2d
from .module import Module as Module
from .parameter import Parameter as Parameter

# PyTorch defines its layers in `nn.modules`, and programs import from there.
modules = sys.modules[f"{__name__}.modules"] = sys.modules[__name__]
for _name in (
    "activation",
    "batchnorm",
    "container",
    "conv",
    "linear",
    "loss",
    "module",
    "normalization",
):
    sys.modules[f"{__name__}.modules.{_name}"] = globals().setdefault(_name, modules)

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
