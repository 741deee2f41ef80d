"""Compare backpropagation with finite differences."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._trees import leaves
from ..core.gradients import gradients
from ..core.tensor import Tensor
from ..ops.random import manual_seed, preserved_random_state
from .strategies import hypothesis_module


class GradientError(AssertionError):
    """A gradient is wrong, or could not be checked."""


def gradcheck(f: Callable[..., Any], *inputs: Any, order: int = 1) -> None:
    """Raise `GradientError` unless the derivatives of `f`, up to `order`, are right."""
    if any(type(x).__module__.startswith("hypothesis") for x in inputs):
        hypothesis, st = map(hypothesis_module, ["hypothesis", "hypothesis.strategies"])
        parts = [x if isinstance(x, st.SearchStrategy) else st.just(x) for x in inputs]

        def check(drawn: Any) -> None:
            flat = [y for x in drawn for y in (x if isinstance(x, tuple) else [x])]
            gradcheck(f, *flat, order=order)

        test = hypothesis.given(st.tuples(*parts))(check)
        hypothesis.settings(deadline=None, derandomize=True, database=None)(test)()
        return
    args = [np.asarray(x) if isinstance(x, list | float | np.floating) else x for x in inputs]
    free = []
    for i, x in enumerate(args):
        if isinstance(x, Tensor | np.ndarray) and x.dtype.kind == "f":
            args[i] = Tensor(x.detach() if isinstance(x, Tensor) else x, True, dtype=float)
            free.append(args[i])
    free += [p for p in getattr(f, "parameters", list)() if p.requires_grad]

    def total(level: int) -> Any:
        manual_seed(0)
        outs = leaves(f(*args))
        rng = np.random.default_rng(0)
        for step in range(level):
            value = sum((out * rng.normal(size=out.shape)).sum() for out in outs)
            if step < level - 1:
                outs = gradients(value, free, create_graph=True)
        return value

    with preserved_random_state(), np.errstate(all="ignore"):
        for level in range(1, order + 1):
            centre = total(level)
            if not centre.requires_grad:
                continue
            for x, grad in zip(free, gradients(centre, free), strict=True):
                base = x.numpy()
                for index in np.ndindex(x.shape):
                    slopes = []
                    for h in (1e-6, -1e-6):
                        moved = base.copy()
                        moved[index] += h
                        x.data = moved
                        slopes.append((total(level).item() - centre.item()) / h)
                    x.data = base
                    slack = 1e-5 * max(map(abs, slopes)) + 1e-8 * (1 + abs(centre.item()))
                    got = grad.data[index]
                    if got < min(slopes) - slack or got > max(slopes) + slack:
                        raise GradientError(f"{index} of {base!r}: {got}, not {slopes}")
