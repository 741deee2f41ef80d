"""Random programs of NumPy calls, whose intermediate results are shared."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .arrays import hypothesis_modules

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

# Each is defined for all real operands that broadcast together, and keeps them broadcastable.
# The number is the degree of the result, if it grows faster than its operands do.
_SMOOTH = {
    "{a} + {b}": 1,
    "{a} * {b}": 2,
    "{a} - {b}": 1,
    "-{a}": 1,
    "0.5 * {a} + 1": 1,
    "{a} ** 2": 2,
    "{a} / (1 + {b} * {b})": 1,
    "np.tanh({a})": 1,
    "np.sin({a})": 1,
    "np.arctan({a})": 1,
    "np.exp(np.cos({a}))": 1,
    "np.log1p({a} * {a})": 1,
    "np.sqrt(1 + np.square({a}))": 1,
    "np.logaddexp({a}, {b})": 1,
    "np.sum({a})": 1,
    "np.mean(np.atleast_1d({a}), axis=-1, keepdims=True)": 1,
    "np.cumsum(np.atleast_1d({a}), axis=0)": 1,
    "np.atleast_1d({a})[..., ::-1]": 1,
    "np.ravel({a})[0]": 1,
    "np.ravel(np.transpose({a})).reshape(np.shape({a}))": 1,
    "np.stack([{a} + {b}, {a} - 2 * {b}])[[1, 0, 1]].sum(axis=0)": 1,
    "np.atleast_2d({a}) @ np.atleast_2d({a}).mT @ np.atleast_2d({a})": 3,
}
# No two kinks share a constant `c`. Where kinks meet, the chain rule itself can fail.
_KINKED = {
    "np.maximum({a}, {c})": 1,
    "np.minimum({a}, {b} + {c})": 1,
    "np.abs({a} - {c})": 1,
    "np.where({a} > {c}, {a}, {b})": 1,
    "np.max({a} + {c} * np.arange(np.size({a})).reshape(np.shape({a})))": 1,
}
# A result of higher polynomial degree is passed through arcsinh, to keep it far from overflow.
_MAX_DEGREE = 6


class Expression:
    """A function of arrays or Tensors. Its repr is its source code."""

    def __init__(self, source: str) -> None:
        self.source = source
        namespace: dict[str, Any] = {"np": np}
        exec(source, namespace)  # Made of the templates above, and of nothing else.
        self._function = namespace["f"]

    def __call__(self, *inputs: Any) -> Any:
        return self._function(*inputs)

    def __repr__(self) -> str:
        return self.source


def _write(inputs: int, steps: Sequence[tuple[str, int, int]]) -> Expression:
    """Each step is a template, and how far back its two operands are."""
    names = [f"x{position}" for position in range(inputs)]
    degrees, unused = dict.fromkeys(names, 1), dict.fromkeys(names)
    lines = [f"def f({', '.join(names)}):"]
    for number, (template, first, second) in enumerate(steps):
        a, b = names[-1 - first % len(names)], names[-1 - second % len(names)]
        operands = [a, b] if "{b}" in template else [a]
        # The arbitrary power gives each step its own `c`, off the grids that inputs are drawn from.
        code = template.format(a=a, b=b, c=round((number + 2) ** 0.37 - 1, 7))
        degree = (_SMOOTH | _KINKED)[template] * max(degrees[name] for name in operands)
        if degree > _MAX_DEGREE:
            code, degree = f"np.arcsinh({code})", 1
        for name in operands:
            unused.pop(name, None)
        names.append(name := f"v{number}")
        degrees[name], unused[name] = degree, None
        lines.append(f"{name} = {code}")
    return Expression("\n    ".join([*lines, f"return {' + '.join(unused)}"]))


def expressions(
    inputs: int = 2, *, max_steps: int = 8, smooth: bool = False
) -> SearchStrategy[Expression]:
    """Random functions of `inputs` arrays that broadcast together, as from `broadcastable`.

    Each has up to `max_steps` lines of plain NumPy, and any line may reuse any earlier result.
    With `smooth`, none has a kink or a jump.
    """
    if inputs < 1 or max_steps < 1:
        raise ValueError("an expression needs at least one input and one step.")
    st, _ = hypothesis_modules()
    templates = st.sampled_from([*_SMOOTH, *([] if smooth else _KINKED)])
    back = st.integers(0, inputs + max_steps - 2)
    steps = st.lists(st.tuples(templates, back, back), min_size=1, max_size=max_steps)
    found: SearchStrategy[Expression] = steps.map(lambda drawn: _write(inputs, drawn))
    return found
