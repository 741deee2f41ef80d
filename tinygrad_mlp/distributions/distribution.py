"""What all distributions share: shapes, parameters, and the checks of both."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from ..core.conversion import Shape
from ..core.tensor import Tensor
from ..ops.arguments import as_count
from ..ops.common import as_dtype
from ..ops.kinds import as_kind, as_tensor, kind_of
from ..ops.modes import no_grad
from ..ops.precision import wide_dtype
from .constraints import REAL, Constraint

SampleShape = int | Sequence[int]


class Distribution:
    """A batch of independent distributions, each over values of shape `event_shape`.

    A sample has the shape `sample_shape + batch_shape + event_shape`, and `log_prob` drops the last
    part of it. Parameters and values are checked unless `validate_args` is False.
    """

    _support = REAL
    _tensor_class: type[Tensor] = Tensor  # Of its results, unless a parameter has another kind.

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self.batch_shape: Shape = tuple(batch_shape)
        self.event_shape: Shape = tuple(event_shape)
        self._validates = validate_args is None or validate_args
        self._given: dict[str, Tensor] = {}
        self._dtype = self._tensor_class._default_dtype

    def __repr__(self) -> str:
        parts = [
            f"{name}: {x.item() if x.numel() == 1 else f'shape {x.shape}'}"
            for name, x in self._given.items()
        ]
        return f"{type(self).__name__}({', '.join(parts)})"

    @property
    def has_rsample(self) -> bool:
        """Whether `rsample` works."""
        return type(self).rsample is not Distribution.rsample

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def variance(self) -> Tensor:
        """The variance of each element."""
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        """The standard deviation of each element."""
        return self.variance.sqrt()

    def log_prob(self, value: ArrayLike) -> Tensor:
        """The logarithm of the density, or of the probability, at `value`."""
        raise self._lacks("log_prob")

    def entropy(self) -> Tensor:
        """The entropy in nats, of shape `batch_shape`."""
        raise self._lacks("entropy")

    def sample(self, sample_shape: SampleShape = ()) -> Tensor:
        """Random values, through which no gradient flows. `tg.manual_seed` fixes them."""
        if type(self).rsample is Distribution.rsample:
            raise self._lacks("sample")
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: SampleShape = ()) -> Tensor:
        """Random values as a differentiable function of the parameters and of fixed noise."""
        raise self._no_rsample("its parameters")

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not define {name}.")

    def _no_rsample(self, parameter: str) -> NotImplementedError:
        return NotImplementedError(
            f"{type(self).__name__}.rsample has no gradient for {parameter}: a sample is no plain "
            "transform of fixed noise. Take x = d.sample(), and differentiate "
            "d.log_prob(x) * cost(x).detach(), which estimates the gradient of the mean cost."
        )

    def _set_up(self, validate_args: bool | None, **parameters: tuple[Any, Constraint]) -> None:
        """Check and keep the parameters, and take the batch shape and the dtype from them."""
        Distribution.__init__(self, validate_args=validate_args)
        batch_shapes, dtypes = {}, []
        self._tensor_class = kind_of([self, *(value for value, _ in parameters.values())])
        for name, (value, constraint) in parameters.items():
            subject = f"{name} of {type(self).__name__}"
            x = self._given[name] = as_tensor(value)
            inner = x.shape[x.ndim - constraint.ndim :]
            if x.ndim < constraint.ndim or 0 in inner or len(set(inner)) > 1:
                raise ValueError(
                    f"{subject} must be {constraint.description}, or a batch of them, but it has "
                    f"shape {x.shape}."
                )
            if self._validates:
                constraint.check(x if x.dtype.kind == "f" else x.astype(np.float64), subject)
            batch_shapes[name] = x.shape[: x.ndim - constraint.ndim]
            if x.dtype.kind == "f" and value.__class__ is not float:  # Python's numbers adapt.
                dtypes.append(x.dtype)
        self._dtype = wide_dtype(np.result_type(*dtypes or [self._tensor_class._default_dtype]))
        self.batch_shape = common_shape(f"the batch shapes of {type(self).__name__}", batch_shapes)

    def _one_of(self, **choices: tuple[Any, Constraint]) -> dict[str, tuple[Any, Constraint]]:
        """The one of several forms of a parameter that is not None."""
        given = {name: choice for name, choice in choices.items() if choice[0] is not None}
        if len(given) != 1:
            raise ValueError(f"{type(self).__name__} takes exactly one of {', '.join(choices)}.")
        return given

    def _parameter(self, name: str, inner: Shape = ()) -> Any:
        """A parameter, for the whole batch.

        Nothing computed is kept, so a distribution follows its Tensors as they are trained.
        """
        given = as_kind(self._given[name], self._tensor_class)
        return stretched(as_dtype(given, self._dtype), self.batch_shape + inner)

    def _value(self, value: ArrayLike, support: Constraint | None = None) -> Any:
        """An argument of `log_prob`, checked and as floats."""
        x = as_kind(value, kind_of([self, value]))
        subject = f"a value of {type(self).__name__}"
        batch_ndim = x.ndim - len(self.event_shape)
        if batch_ndim < 0 or x.shape[batch_ndim:] != self.event_shape:
            raise ValueError(
                f"the shape of {subject} must end in {self.event_shape}, but it is {x.shape}."
            )
        shapes = {"the value": x.shape[:batch_ndim], type(self).__name__: self.batch_shape}
        common_shape("the batch shapes", shapes)
        adapts = x.dtype.kind != "f" or value.__class__ is float
        x = as_dtype(x, self._dtype if adapts else np.promote_types(x.dtype, self._dtype))
        if self._validates:
            (support or self._support).check(x, subject)
        return x

    def _extended_shape(self, sample_shape: SampleShape = ()) -> Shape:
        sizes: Any = sample_shape if np.iterable(sample_shape) else (sample_shape,)
        counts = tuple(as_count("each size in sample_shape", size, least=0) for size in sizes)
        return counts + self.batch_shape + self.event_shape


def parameter(name: str) -> Tensor:
    """A property that reads one of the parameters. Type checkers see the Tensor that it gives."""
    return cast(Tensor, property(lambda self: self._parameter(name, self.event_shape)))


def common_shape(subject: str, shapes: dict[str, Shape]) -> Shape:
    """The shape that all of the named ones broadcast to."""
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        listed = ", ".join(f"{shape} for {name}" for name, shape in shapes.items())
        raise ValueError(f"{subject} do not broadcast together: {listed}.") from None


def stretched(x: Any, shape: Shape) -> Any:
    return x if x.shape == shape else np.broadcast_to(x, shape)
