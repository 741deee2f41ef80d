"""Clipping gradients, and padding sequences."""

from typing import TYPE_CHECKING

from ....nn.utils import clip_grad_norm_ as clip_grad_norm_
from ....nn.utils import clip_grad_value_ as clip_grad_value_
from ...missing import explain_missing
from . import rnn as rnn

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
