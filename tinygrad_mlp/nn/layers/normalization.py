"""Normalisation: standardise over some axes, then scale and shift."""

import functools
import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from ...core.conversion import Shape, value_of, wide
from ...core.primitive import Primitive
from ...core.tensor import Tensor
from ...ops.aliases import MaybeNone
from ...ops.arguments import as_count
from ...ops.device import check_device
from ...ops.kinds import as_tensor, size_of
from ...ops.modes import no_grad
from ...ops.precision import in_float32, is_half
from ...ops.reducing.summing import sums
from .. import init
from .._arguments import as_float, as_parameter, fraction, in_dtype
from ..module import Module
from ..parameter import float_dtype

_FRESH_STATISTICS = {"running_mean": 0, "running_var": 1, "num_batches_tracked": 0}


def _mean(x: Any, axis: tuple[int, ...]) -> Any:
    return sums(x, axis) / math.prod([x.shape[i] for i in axis])


def _centred(x: Any, axis: tuple[int, ...], eps: float) -> tuple[Any, Any]:
    """The deviations from the mean, and the factor that standardises them."""
    centred = x - _mean(x, axis)
    return centred, 1 / np.sqrt(_mean(centred * centred, axis) + eps)


def _standardize_forward(x: Any, axis: tuple[int, ...], eps: float) -> Any:
    centred, factor = _centred(x, axis, eps)
    centred *= factor
    return centred


def _standardize_rule(grad: Any, out: Any, x: Any, axis: tuple[int, ...], eps: float) -> Any:
    share = grad - _mean(grad, axis)
    share -= out * _mean(grad * out, axis)
    share *= _centred(x, axis, eps)[1]
    return share


def _scale_shift_forward(x: Any, scale: Any, shift: Any) -> Any:
    out = x * scale
    out += shift
    return out


# Two ops, not one, because both backward passes need the standardised values between them.
_standardize = Primitive(_standardize_forward, _standardize_rule, name="standardize")
_scale_shift = Primitive(
    _scale_shift_forward,
    lambda grad, out, x, scale, shift: grad * scale,
    lambda grad, out, x, scale, shift: grad * x,
    lambda grad, out, x, scale, shift: grad,
    name="scale_shift",
    roles=(None, "weight", "bias"),
    elementwise=True,
    reads=("scale", "x", ""),
)


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    if weight is None:
        return x if bias is None else x + bias
    return x * weight if bias is None else _scale_shift(x, weight, bias)


def _in_dtype_of(input: Any, *parameters: Any) -> Tensor:
    """The input, in the dtype of the first parameter that is given."""
    for parameter in parameters:
        if parameter is not None:
            return in_dtype(input, as_float(parameter).dtype)
    return as_float(input)


def _checked_eps(eps: float) -> float:
    if not eps >= 0:
        raise ValueError(f"eps must not be negative, but got {eps}.")
    return float(eps)


def _checked_shape(shape: int | Sequence[int]) -> Shape:
    sizes = shape if isinstance(shape, tuple | list) and shape else [shape]
    return tuple([as_count("normalized_shape", size) for size in sizes])


def _last_axes(caller: str, x: Tensor, shape: Shape) -> tuple[int, ...]:
    if x.shape[-len(shape) :] != shape:
        raise ValueError(f"{caller} needs an input whose shape ends in {shape}, not {x.shape}.")
    return tuple(range(-len(shape), 0))


def _per_channel(caller: str, name: str, values: Any, x: Tensor) -> Any:
    values = as_parameter(caller, name, values, x, x.shape[1:2])
    return values if values is None or x.ndim == 2 else values.reshape(-1, *[1] * (x.ndim - 2))


def layer_norm(
    input: Any,
    normalized_shape: int | Sequence[int],
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise over the last axes, which have `normalized_shape`, then scale and shift."""
    x, shape = _in_dtype_of(input, weight, bias), _checked_shape(normalized_shape)
    axis = _last_axes("layer_norm", x, shape)
    weight = as_parameter("layer_norm", "weight", weight, x, shape)
    bias = as_parameter("layer_norm", "bias", bias, x, shape)
    if is_half(x):
        return in_float32(layer_norm, x, shape, weight, bias, eps)
    return _affine(_standardize(x, axis=axis, eps=_checked_eps(eps)), weight, bias)


def rms_norm(
    input: Any, normalized_shape: int | Sequence[int], weight: Any = None, eps: float | None = None
) -> Tensor:
    """Divide by the root mean square over the last axes, then scale.

    `eps` defaults to the precision of float64 or float32, whichever the work is done in.
    """
    x, shape = _in_dtype_of(input, weight), _checked_shape(normalized_shape)
    axis = _last_axes("rms_norm", x, shape)
    weight = as_parameter("rms_norm", "weight", weight, x, shape)
    if is_half(x):
        return in_float32(rms_norm, x, shape, weight, eps)
    eps = float(np.finfo(x.dtype).eps) if eps is None else _checked_eps(eps)
    return _affine(x * (1 / np.sqrt(_mean(x * x, axis) + eps)), weight, None)


def group_norm(
    input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Tensor:
    """Standardise each sample of (N, C, ...) in groups of channels, then scale and shift each."""
    x, groups = _in_dtype_of(input, weight, bias), as_count("num_groups", num_groups)
    if x.ndim < 2 or x.shape[1] % groups:
        raise ValueError(
            "group_norm needs an input of shape (N, C, ...), with C a multiple of "
            f"num_groups={groups}, but got {x.shape}."
        )
    if is_half(x):
        return in_float32(group_norm, x, groups, weight, bias, eps)
    weight = _per_channel("group_norm", "weight", weight, x)
    bias = _per_channel("group_norm", "bias", bias, x)
    grouped = x.reshape((len(x), groups, math.prod(x.shape[1:]) // groups))
    standard = _standardize(grouped, axis=(-1,), eps=_checked_eps(eps))
    return _affine(standard.reshape(x.shape), weight, bias)


def batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardise each channel of shape (N, C, ...), then scale and shift it.

    In training this uses the batch's statistics, and moves the running ones, if given, towards
    them in place. Otherwise it uses the running ones.
    """
    x, eps = _in_dtype_of(input, weight, bias, running_mean), _checked_eps(eps)
    if x.ndim < 2:
        raise ValueError(f"batch_norm needs an input of shape (N, C, ...), but got {x.shape}.")
    if (running_mean is None) != (running_var is None) or (running_mean is None and not training):
        raise ValueError("pass running_mean and running_var. Only training can do without both.")

    per_channel = functools.partial(_per_channel, "batch_norm", x=x)
    weight, bias = per_channel("weight", weight), per_channel("bias", bias)
    if not training:
        mean, variance = per_channel("mean", running_mean), per_channel("variance", running_var)
        standard = (wide(x) - mean) / np.sqrt(wide(variance) + eps)
        return _affine(standard, weight, bias).astype(x.dtype, copy=False)

    axis = (0, *range(2, x.ndim))
    if size_of(x) < 2 * x.shape[1]:
        raise ValueError(
            f"batch_norm needs more than one value per channel to train, but got shape {x.shape}. "
            "Drop a last batch of one sample, or call .eval() to predict."
        )
    if running_mean is not None:
        _update_running_statistics(wide(value_of(x)), axis, running_mean, running_var, momentum)
    standard = _standardize(wide(x), axis=axis, eps=eps)
    return _affine(standard, weight, bias).astype(x.dtype, copy=False)


def _update_running_statistics(
    x: Any, axis: tuple[int, ...], running_mean: Any, running_var: Any, momentum: Any
) -> None:
    for running in (running_mean, running_var):
        floats = hasattr(running, "dtype") and running.dtype.kind == "f"
        if not floats or running.shape != x.shape[1:2]:
            raise ValueError(
                "the running statistics are updated in place, so for an input of shape "
                f"{x.shape} they must be float Tensors or arrays of shape {x.shape[1:2]}."
            )
    mean = _mean(x, axis)
    centred = x - mean
    variance = (centred * centred).sum(axis=axis) / (x.size // x.shape[1] - 1)
    with no_grad():
        running_mean[...] = (1 - momentum) * wide(running_mean) + momentum * mean.reshape(-1)
        running_var[...] = (1 - momentum) * wide(running_var) + momentum * variance


class _Norm(Module):
    _trained: ClassVar[tuple[str, ...]] = ("weight", "bias")

    def reset_parameters(self) -> None:
        """Set the scale to 1 and the shift to 0, in place."""
        for name in self._trained:
            if (tensor := getattr(self, name)) is not None:
                init.constant_(tensor, 1 if name == "weight" else 0)


class LayerNorm(_Norm):
    """Standardises each sample over its last axes, which have `normalized_shape`."""

    _settings = ("normalized_shape", "eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_device(device)
        self.normalized_shape = shape = _checked_shape(normalized_shape)
        self.eps, self.elementwise_affine = _checked_eps(eps), elementwise_affine
        self.weight = self._optional_parameter(elementwise_affine, shape, dtype)
        self.bias = self._optional_parameter(elementwise_affine and bias, shape, dtype)
        self.reset_parameters()

    def forward(self, input: Any) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_Norm):
    """Divides each sample by its root mean square over the last axes."""

    _trained = ("weight",)
    _settings = ("normalized_shape", "eps", "elementwise_affine")

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: object = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        check_device(device)
        self.normalized_shape = shape = _checked_shape(normalized_shape)
        self.eps = None if eps is None else _checked_eps(eps)
        self.elementwise_affine = elementwise_affine
        self.weight = self._optional_parameter(elementwise_affine, shape, dtype)
        self.reset_parameters()

    def forward(self, x: Any) -> Tensor:
        return rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(_Norm):
    """Standardises each sample of shape (N, num_channels, ...) within groups of channels."""

    _settings = ("num_groups", "num_channels", "eps", "affine")

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: object = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        check_device(device)
        self.num_groups = as_count("num_groups", num_groups)
        self.num_channels = as_count("num_channels", num_channels)
        if num_channels % num_groups:
            raise ValueError(f"num_groups={num_groups} must divide num_channels={num_channels}.")
        self.eps, self.affine = _checked_eps(eps), affine
        self.weight = self._optional_parameter(affine, num_channels, dtype)
        self.bias = self._optional_parameter(affine and bias, num_channels, dtype)
        self.reset_parameters()

    def forward(self, input: Any) -> Tensor:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class _BatchNorm(_Norm):
    _settings = ("num_features", "eps", "momentum", "affine", "track_running_stats")
    _layouts: ClassVar[dict[int, str]]  # The input shapes allowed, by number of axes.
    running_mean: Tensor | MaybeNone
    running_var: Tensor | MaybeNone
    num_batches_tracked: Tensor | MaybeNone

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: object = None,
        dtype: DTypeLike | None = None,
        *,
        bias: bool = True,
    ) -> None:
        check_device(device)
        self.num_features, self.eps = as_count("num_features", num_features), _checked_eps(eps)
        self.momentum = None if momentum is None else fraction("momentum", momentum)
        self.affine, self.track_running_stats = affine, track_running_stats
        self.weight = self._optional_parameter(affine, num_features, dtype)
        self.bias = self._optional_parameter(affine and bias, num_features, dtype)
        kind = float_dtype(dtype, self._tensor_class)
        for name, value in _FRESH_STATISTICS.items():
            initial = value if name == "num_batches_tracked" else np.full(num_features, value, kind)
            self.register_buffer(name, initial if track_running_stats else None)
        self.reset_parameters()

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far."""
        for name, value in _FRESH_STATISTICS.items():
            if (buffer := getattr(self, name)) is not None:
                init.constant_(buffer, value)

    def reset_parameters(self) -> None:
        """Make the layer as new, with its running statistics."""
        self.reset_running_stats()
        super().reset_parameters()

    def forward(self, input: Any) -> Tensor:
        x = as_tensor(input)
        if x.ndim not in self._layouts or x.shape[1] != self.num_features:
            layouts = " or ".join(self._layouts.values()).replace("C", str(self.num_features))
            raise ValueError(f"the input must have shape {layouts}, but got {x.shape}.")
        mean, variance, batches = self.running_mean, self.running_var, self.num_batches_tracked
        if not self.training and mean is not None:
            return batch_norm(x, mean, variance, self.weight, self.bias, eps=self.eps)
        if not self.track_running_stats or batches is None:
            return batch_norm(x, None, None, self.weight, self.bias, True, eps=self.eps)
        momentum: Any = 1 / (value_of(batches) + 1) if self.momentum is None else self.momentum
        out = batch_norm(x, mean, variance, self.weight, self.bias, True, momentum, self.eps)
        batches += 1
        return out


class BatchNorm1d(_BatchNorm):
    """Standardises each channel of shape (N, C) or (N, C, L) over the batch.

    Eval mode uses running statistics. With `momentum=None`, they weigh all batches equally.
    """

    _layouts: ClassVar = {2: "(N, C)", 3: "(N, C, L)"}


class BatchNorm2d(_BatchNorm):
    """`BatchNorm1d` for images of shape (N, C, H, W)."""

    _layouts: ClassVar = {4: "(N, C, H, W)"}
