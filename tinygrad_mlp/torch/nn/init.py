"""Initialisers, which overwrite a Tensor in place."""

from typing import TYPE_CHECKING

from ...nn.init import *  # noqa: F403
from ..missing import explain_missing

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
