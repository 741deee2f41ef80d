"""Schedules of the learning rate."""

from typing import TYPE_CHECKING

from ...optim.lr_scheduler import *  # noqa: F403
from ..missing import explain_missing

if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
