"""Schedules of the learning rate."""

from typing import TYPE_CHECKING

from ...optim import lr_scheduler as plain
from ...optim.schedule import current_rates, info_of
from ..missing import explain_missing
from ..nn.options import accepting


class LRScheduler(plain.LRScheduler):
    __doc__ = plain.LRScheduler.__doc__
    step = accepting(plain.LRScheduler.step, "epoch")

    def get_last_lr(self) -> list[float]:
        """The rates that this schedule last gave, whatever has been written to the groups since."""
        return list(info_of(self).rates or current_rates(self.optimizer))


_LRScheduler = LRScheduler  # Its older name, which many programs subclass.


class CosineAnnealingLR(plain.CosineAnnealingLR, LRScheduler):
    __doc__ = plain.CosineAnnealingLR.__doc__


class ExponentialLR(plain.ExponentialLR, LRScheduler):
    __doc__ = plain.ExponentialLR.__doc__


class LambdaLR(plain.LambdaLR, LRScheduler):
    __doc__ = plain.LambdaLR.__doc__


class LinearLR(plain.LinearLR, LRScheduler):
    __doc__ = plain.LinearLR.__doc__


class MultiStepLR(plain.MultiStepLR, LRScheduler):
    __doc__ = plain.MultiStepLR.__doc__


class OneCycleLR(plain.OneCycleLR, LRScheduler):
    __doc__ = plain.OneCycleLR.__doc__


class StepLR(plain.StepLR, LRScheduler):
    __doc__ = plain.StepLR.__doc__


class ReduceLROnPlateau(plain.ReduceLROnPlateau, LRScheduler):
    __doc__ = plain.ReduceLROnPlateau.__doc__
    step = accepting(plain.ReduceLROnPlateau.step, "epoch")


if not TYPE_CHECKING:
    __getattr__ = explain_missing(__name__)
