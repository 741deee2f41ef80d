"""Modules, layers and losses, with PyTorch's names, weight layouts and state keys."""

from .activations import ELU, Identity, LeakyReLU, ReLU, Sigmoid, SiLU, Softplus, Tanh
from .containers import ModuleDict, ModuleList, Sequential
from .linear import Linear
from .losses.binary import BCELoss, BCEWithLogitsLoss
from .losses.classification import CrossEntropyLoss, NLLLoss
from .losses.regression import HalfSquaredErrorLoss, HuberLoss, L1Loss, MSELoss
from .mlp import MLP
from .module import Module
from .parameter import Parameter
from .perceptron import Perceptron
from .softmax import LogSoftmax, Softmax

__all__ = [
    "ELU",
    "MLP",
    "BCELoss",
    "BCEWithLogitsLoss",
    "CrossEntropyLoss",
    "HalfSquaredErrorLoss",
    "HuberLoss",
    "Identity",
    "L1Loss",
    "LeakyReLU",
    "Linear",
    "LogSoftmax",
    "MSELoss",
    "Module",
    "ModuleDict",
    "ModuleList",
    "NLLLoss",
    "Parameter",
    "Perceptron",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "Tanh",
]
