"""Layers that only this namespace has. Each is a line or two of other layers' functions."""

from typing import Any, ClassVar

from numpy.typing import DTypeLike

from ...core.tensor import Tensor
from ...nn import init
from ...nn.activations.elementwise import MaybeInPlace
from ...nn.layers.normalization import _BatchNorm
from ...nn.layers.spatial.windows import check_layout
from ...ops.device import Device, check_device
from . import functional as F
from .module import Module


class Hardtanh(Module):
    """x, limited to the bounds."""

    _settings = ("min_val", "max_val")

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        self.min_val, self.max_val, self.inplace = min_val, max_val, inplace

    def forward(self, input: Any) -> Tensor:
        return F.hardtanh(input, self.min_val, self.max_val, self.inplace)


class ReLU6(Hardtanh):
    """x, limited to between 0 and 6."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__(0.0, 6.0, inplace)


class SELU(MaybeInPlace, Module):
    """`F.selu` as a module."""

    def forward(self, input: Any) -> Tensor:
        return F.selu(input, self.inplace)


class Mish(MaybeInPlace, Module):
    """`F.mish` as a module."""

    def forward(self, input: Any) -> Tensor:
        return F.mish(input, self.inplace)


class GLU(Module):
    """`F.glu` as a module."""

    _settings = ("dim",)

    def __init__(self, dim: int = -1) -> None:
        self.dim = dim

    def forward(self, input: Any) -> Tensor:
        return F.glu(input, self.dim)


class PReLU(Module):
    """A leaky ReLU whose slope is trained: one for all, or one for each channel."""

    _settings = ("num_parameters",)

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: Device = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_device(device)
        self.num_parameters, self.init = num_parameters, init
        self.weight = self._new_parameter(num_parameters, dtype)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set each slope to `init`, in place."""
        init.constant_(self.weight, self.init)

    def forward(self, input: Any) -> Tensor:
        return F.prelu(input, self.weight)


class _InstanceNorm(_BatchNorm, Module):
    _axes: ClassVar[int]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: Device = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        if track_running_stats:
            raise NotImplementedError("it keeps no statistics. Pass track_running_stats=False.")
        super().__init__(num_features, eps, momentum, affine, False, device, dtype, bias=bias)

    def forward(self, input: Any) -> Tensor:
        check_layout(type(self).__name__, input, self._axes)
        batch = input[None] if input.ndim == self._axes + 1 else input
        out = F.group_norm(batch, batch.shape[1], self.weight, self.bias, self.eps)
        return out if batch is input else out[0]


class InstanceNorm1d(_InstanceNorm):
    """Standardises each channel of each signal (N, C, L) or (C, L) by itself."""

    _axes = 1


class InstanceNorm2d(_InstanceNorm):
    """Standardises each channel of each image (N, C, H, W) or (C, H, W) by itself."""

    _axes = 2
