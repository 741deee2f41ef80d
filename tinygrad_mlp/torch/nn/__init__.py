"""Modules, layers and losses: ours, as subclasses of this namespace's Module."""

import sys
import typing

from ... import nn as _nn
from ...core.tensor import Tensor as _Tensor
from ..missing import explain_missing
from . import functional as functional
from . import init as init
from . import initial_weights, options
from . import utils as utils
from .composed import GLU as GLU
from .composed import SELU as SELU
from .composed import Hardtanh as Hardtanh
from .composed import InstanceNorm1d as InstanceNorm1d
from .composed import InstanceNorm2d as InstanceNorm2d
from .composed import Mish as Mish
from .composed import PReLU as PReLU
from .composed import ReLU6 as ReLU6
from .module import Module as Module
from .parameter import Parameter as Parameter


class MultiheadAttention(initial_weights.XavierAttention, Module): ...


class Linear(initial_weights.UniformByFanIn, _nn.Linear, Module): ...


class Conv1d(initial_weights.UniformByFanIn, _nn.Conv1d, Module): ...


class Conv2d(initial_weights.UniformByFanIn, _nn.Conv2d, Module): ...


class ConvTranspose1d(initial_weights.UniformByFanIn, _nn.ConvTranspose1d, Module): ...


class ConvTranspose2d(initial_weights.UniformByFanIn, _nn.ConvTranspose2d, Module): ...


class RNN(initial_weights.UniformByHiddenSize, _nn.RNN, Module): ...


class GRU(initial_weights.UniformByHiddenSize, _nn.GRU, Module): ...


class LSTM(initial_weights.UniformByHiddenSize, _nn.LSTM, Module): ...


class RNNCell(initial_weights.UniformByHiddenSize, _nn.RNNCell, Module): ...


class GRUCell(initial_weights.UniformByHiddenSize, _nn.GRUCell, Module): ...


class LSTMCell(initial_weights.UniformByHiddenSize, _nn.LSTMCell, Module): ...


class AdaptiveAvgPool1d(_nn.AdaptiveAvgPool1d, Module): ...


class AdaptiveAvgPool2d(_nn.AdaptiveAvgPool2d, Module): ...


class AdaptiveMaxPool1d(_nn.AdaptiveMaxPool1d, Module): ...


class AdaptiveMaxPool2d(_nn.AdaptiveMaxPool2d, Module): ...


class AvgPool1d(_nn.AvgPool1d, Module): ...


class AvgPool2d(_nn.AvgPool2d, Module): ...


class BCELoss(_nn.BCELoss, Module):
    __init__ = options.accepting(_nn.BCELoss.__init__, options.REDUCTION)


class BCEWithLogitsLoss(_nn.BCEWithLogitsLoss, Module):
    __init__ = options.accepting(_nn.BCEWithLogitsLoss.__init__, f"{options.REDUCTION} pos_weight")


class BatchNorm1d(_nn.BatchNorm1d, Module): ...


class BatchNorm2d(_nn.BatchNorm2d, Module): ...


class CircularPad1d(_nn.CircularPad1d, Module): ...


class CircularPad2d(_nn.CircularPad2d, Module): ...


class ConstantPad1d(_nn.ConstantPad1d, Module): ...


class ConstantPad2d(_nn.ConstantPad2d, Module): ...


class CosineSimilarity(_nn.CosineSimilarity, Module): ...


class CrossEntropyLoss(_nn.CrossEntropyLoss, Module):
    __init__ = options.accepting(
        _nn.CrossEntropyLoss.__init__, f"{options.OF_LABELS} label_smoothing"
    )


class Dropout(_nn.Dropout, Module): ...


class Dropout1d(_nn.Dropout1d, Module): ...


class Dropout2d(_nn.Dropout2d, Module): ...


class ELU(_nn.ELU, Module): ...


class Embedding(_nn.Embedding, Module):
    __init__ = options.accepting(
        _nn.Embedding.__init__, f"{options.OF_TABLES} _weight _freeze device dtype"
    )
    from_pretrained: typing.Any = classmethod(
        options.accepting(vars(_nn.Embedding)["from_pretrained"].__func__, options.OF_TABLES)
    )


class Flatten(_nn.Flatten, Module): ...


class GELU(_nn.GELU, Module): ...


class GroupNorm(_nn.GroupNorm, Module): ...


class HuberLoss(_nn.HuberLoss, Module): ...


class Identity(_nn.Identity, Module): ...


class KLDivLoss(_nn.KLDivLoss, Module):
    __init__ = options.accepting(_nn.KLDivLoss.__init__, f"{options.REDUCTION} log_target")


class L1Loss(_nn.L1Loss, Module):
    __init__ = options.accepting(_nn.L1Loss.__init__, options.REDUCTION)


class LayerNorm(_nn.LayerNorm, Module): ...


class LeakyReLU(_nn.LeakyReLU, Module): ...


class LogSigmoid(_nn.LogSigmoid, Module): ...


class LogSoftmax(_nn.LogSoftmax, Module): ...


class MSELoss(_nn.MSELoss, Module):
    __init__ = options.accepting(_nn.MSELoss.__init__, options.REDUCTION)


class MaxPool1d(_nn.MaxPool1d, Module): ...


class MaxPool2d(_nn.MaxPool2d, Module): ...


class ModuleDict(_nn.ModuleDict, Module): ...


class ModuleList(_nn.ModuleList, Module): ...


class NLLLoss(_nn.NLLLoss, Module):
    __init__ = options.accepting(_nn.NLLLoss.__init__, options.OF_LABELS)


class ParameterDict(_nn.ParameterDict, Module): ...


class ParameterList(_nn.ParameterList, Module): ...


class PixelShuffle(_nn.PixelShuffle, Module): ...


class PixelUnshuffle(_nn.PixelUnshuffle, Module): ...


class RMSNorm(_nn.RMSNorm, Module): ...


class ReLU(_nn.ReLU, Module):
    def forward(self, input: typing.Any) -> _Tensor:
        return functional.relu(input, self.inplace)


class ReflectionPad1d(_nn.ReflectionPad1d, Module): ...


class ReflectionPad2d(_nn.ReflectionPad2d, Module): ...


class ReplicationPad1d(_nn.ReplicationPad1d, Module): ...


class ReplicationPad2d(_nn.ReplicationPad2d, Module): ...


class Sequential(_nn.Sequential, Module): ...


class SiLU(_nn.SiLU, Module): ...


class Sigmoid(_nn.Sigmoid, Module): ...


class SmoothL1Loss(_nn.SmoothL1Loss, Module):
    __init__ = options.accepting(_nn.SmoothL1Loss.__init__, f"{options.REDUCTION} beta")


class Softmax(_nn.Softmax, Module): ...


class Softplus(_nn.Softplus, Module): ...


class Tanh(_nn.Tanh, Module): ...


class Transformer(_nn.Transformer, Module): ...


class TransformerDecoder(_nn.TransformerDecoder, Module): ...


class TransformerDecoderLayer(_nn.TransformerDecoderLayer, Module): ...


class TransformerEncoder(_nn.TransformerEncoder, Module): ...


class TransformerEncoderLayer(_nn.TransformerEncoderLayer, Module): ...


class Unflatten(_nn.Unflatten, Module): ...


class Upsample(_nn.Upsample, Module): ...


class ZeroPad1d(_nn.ZeroPad1d, Module): ...


class ZeroPad2d(_nn.ZeroPad2d, Module): ...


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

if not typing.TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
