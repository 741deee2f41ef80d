"""Batches of sequences that differ in length."""

from typing import TYPE_CHECKING

from ....nn.utils.rnn import *  # noqa: F403
from ...missing import explain_missing

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
