"""Our layers as subclasses of this namespace's Module, with PyTorch's initial weights."""

import math
from typing import Any

from ... import nn
from ...core.tensor import Tensor
from ...nn import init
from .functional import relu
from .module import Module
from .options import OF_LABELS, OF_TABLES, REDUCTION, accepting


class _UniformByFanIn(nn.Module):
    weight: nn.Parameter

    def reset_parameters(self) -> None:
        """Draw the weights and biases uniformly from within ±1/√fan-in, in place."""
        _draw_within(self, math.prod(self.weight.shape[1:]) ** -0.5)


class _UniformByHiddenSize(nn.Module):
    hidden_size: int

    def reset_parameters(self) -> None:
        """Draw the weights and biases uniformly from within ±1/√hidden_size, in place."""
        _draw_within(self, self.hidden_size**-0.5)


def _draw_within(layer: nn.Module, bound: float) -> None:
    for name in layer._trained:
        if (tensor := getattr(layer, name)) is not None:
            init.uniform_(tensor, -bound, bound)


class MultiheadAttention(nn.MultiheadAttention, Module):
    def _reset_parameters(self) -> None:
        for weight in (
            self.in_proj_weight,
            self.q_proj_weight,
            self.k_proj_weight,
            self.v_proj_weight,
        ):
            if weight is not None:
                init.xavier_uniform_(weight)
        self.out_proj.reset_parameters()
        for bias in (self.in_proj_bias, self.out_proj.bias):
            if bias is not None:
                init.zeros_(bias)
        for step in (self.bias_k, self.bias_v):
            if step is not None:
                init.xavier_normal_(step)


class Linear(_UniformByFanIn, nn.Linear, Module): ...


class Conv1d(_UniformByFanIn, nn.Conv1d, Module): ...


class Conv2d(_UniformByFanIn, nn.Conv2d, Module): ...


class ConvTranspose1d(_UniformByFanIn, nn.ConvTranspose1d, Module): ...


class ConvTranspose2d(_UniformByFanIn, nn.ConvTranspose2d, Module): ...


class RNN(_UniformByHiddenSize, nn.RNN, Module): ...


class GRU(_UniformByHiddenSize, nn.GRU, Module): ...


class LSTM(_UniformByHiddenSize, nn.LSTM, Module): ...


class RNNCell(_UniformByHiddenSize, nn.RNNCell, Module): ...


class GRUCell(_UniformByHiddenSize, nn.GRUCell, Module): ...


class LSTMCell(_UniformByHiddenSize, nn.LSTMCell, Module): ...


class AdaptiveAvgPool1d(nn.AdaptiveAvgPool1d, Module): ...


class AdaptiveAvgPool2d(nn.AdaptiveAvgPool2d, Module): ...


class AdaptiveMaxPool1d(nn.AdaptiveMaxPool1d, Module): ...


class AdaptiveMaxPool2d(nn.AdaptiveMaxPool2d, Module): ...


class AvgPool1d(nn.AvgPool1d, Module): ...


class AvgPool2d(nn.AvgPool2d, Module): ...


class BCELoss(nn.BCELoss, Module):
    __init__ = accepting(nn.BCELoss.__init__, REDUCTION)


class BCEWithLogitsLoss(nn.BCEWithLogitsLoss, Module):
    __init__ = accepting(nn.BCEWithLogitsLoss.__init__, f"{REDUCTION} pos_weight")


class BatchNorm1d(nn.BatchNorm1d, Module): ...


class BatchNorm2d(nn.BatchNorm2d, Module): ...


class CircularPad1d(nn.CircularPad1d, Module): ...


class CircularPad2d(nn.CircularPad2d, Module): ...


class ConstantPad1d(nn.ConstantPad1d, Module): ...


class ConstantPad2d(nn.ConstantPad2d, Module): ...


class CosineSimilarity(nn.CosineSimilarity, Module): ...


class CrossEntropyLoss(nn.CrossEntropyLoss, Module):
    __init__ = accepting(nn.CrossEntropyLoss.__init__, f"{OF_LABELS} label_smoothing")


class Dropout(nn.Dropout, Module): ...


class Dropout1d(nn.Dropout1d, Module): ...


class Dropout2d(nn.Dropout2d, Module): ...


class ELU(nn.ELU, Module): ...


class Embedding(nn.Embedding, Module):
    __init__ = accepting(nn.Embedding.__init__, f"{OF_TABLES} _weight _freeze device dtype")
    from_pretrained: Any = classmethod(
        accepting(vars(nn.Embedding)["from_pretrained"].__func__, OF_TABLES)
    )


class Flatten(nn.Flatten, Module): ...


class GELU(nn.GELU, Module): ...


class GroupNorm(nn.GroupNorm, Module): ...


class HuberLoss(nn.HuberLoss, Module): ...


class Identity(nn.Identity, Module): ...


class KLDivLoss(nn.KLDivLoss, Module):
    __init__ = accepting(nn.KLDivLoss.__init__, f"{REDUCTION} log_target")


class L1Loss(nn.L1Loss, Module):
    __init__ = accepting(nn.L1Loss.__init__, REDUCTION)


class LayerNorm(nn.LayerNorm, Module): ...


class LeakyReLU(nn.LeakyReLU, Module): ...


class LogSigmoid(nn.LogSigmoid, Module): ...


class LogSoftmax(nn.LogSoftmax, Module): ...


class MSELoss(nn.MSELoss, Module):
    __init__ = accepting(nn.MSELoss.__init__, REDUCTION)


class MaxPool1d(nn.MaxPool1d, Module): ...


class MaxPool2d(nn.MaxPool2d, Module): ...


class ModuleDict(nn.ModuleDict, Module): ...


class ModuleList(nn.ModuleList, Module): ...


class NLLLoss(nn.NLLLoss, Module):
    __init__ = accepting(nn.NLLLoss.__init__, OF_LABELS)


class ParameterDict(nn.ParameterDict, Module): ...


class ParameterList(nn.ParameterList, Module): ...


class PixelShuffle(nn.PixelShuffle, Module): ...


class PixelUnshuffle(nn.PixelUnshuffle, Module): ...


class RMSNorm(nn.RMSNorm, Module): ...


class ReLU(nn.ReLU, Module):
    def forward(self, input: Any) -> Tensor:
        return relu(input, self.inplace)


class ReflectionPad1d(nn.ReflectionPad1d, Module): ...


class ReflectionPad2d(nn.ReflectionPad2d, Module): ...


class ReplicationPad1d(nn.ReplicationPad1d, Module): ...


class ReplicationPad2d(nn.ReplicationPad2d, Module): ...


class Sequential(nn.Sequential, Module): ...


class SiLU(nn.SiLU, Module): ...


class Sigmoid(nn.Sigmoid, Module): ...


class SmoothL1Loss(nn.SmoothL1Loss, Module):
    __init__ = accepting(nn.SmoothL1Loss.__init__, f"{REDUCTION} beta")


class Softmax(nn.Softmax, Module): ...


class Softplus(nn.Softplus, Module): ...


class Tanh(nn.Tanh, Module): ...


class Transformer(nn.Transformer, Module): ...


class TransformerDecoder(nn.TransformerDecoder, Module): ...


class TransformerDecoderLayer(nn.TransformerDecoderLayer, Module): ...


class TransformerEncoder(nn.TransformerEncoder, Module): ...


class TransformerEncoderLayer(nn.TransformerEncoderLayer, Module): ...


class Unflatten(nn.Unflatten, Module): ...


class Upsample(nn.Upsample, Module): ...


class ZeroPad1d(nn.ZeroPad1d, Module): ...


class ZeroPad2d(nn.ZeroPad2d, Module): ...
