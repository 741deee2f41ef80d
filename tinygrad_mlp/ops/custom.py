"""Users' own ops. Their code is not trusted to leave the graph's arrays alone."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from ..core.primitive import Primitive, Rule
from ..core.tensor import Tensor, wrap
from ..support.memory import Dropped
from ..support.ownership import is_private
from ..support.rules.outputs import LAYOUT, join, output, output_gradient
from ..support.rules.reads import Wrapper
from ..support.trees import maker
from .common import unknown_rule
from .dispatch import REGISTERED, TABLE


def primitive(
    forward: Callable[..., Any], *rules: Rule | None, name: str | None = None
) -> Primitive:
    """Make `forward(*inputs, **options)` differentiable.

    Give one `rule(grad, out, *inputs, **options)` per input, or None for an input that has no
    derivative. A rule returns `grad` times the derivative of `out` with respect to its input; the
    engine undoes broadcasting. Rules written in plain NumPy give derivatives of any order.

    If `forward` returns a tuple, so does the op, and a rule's `grad` and `out` are tuples too.

    >>> hypot = primitive(
    ...     np.hypot,
    ...     lambda grad, out, a, b: grad * a / out,
    ...     lambda grad, out, a, b: grad * b / out,
    ... )
    """
    if not (callable(forward) and rules and all(r is None or callable(r) for r in rules)):
        raise TypeError("primitive takes a function, then one rule (or None) for each input of it.")
    op = Primitive(forward, *rules, name=name)
    if not isinstance(forward, np.ufunc) or forward.nout > 1:
        op.forward = Isolated(forward, f"the forward function of {op.name}")
        op.elementwise = False
    op.rules = tuple(rule and Isolated(rule, f"a rule of {op.name}", True) for rule in rules)
    return op


def register_ufunc(ufunc: Callable[..., Any], *rules: Rule | None) -> None:
    """Make `ufunc` itself differentiable, wherever it is called on a Tensor.

    Give one rule per input, as for `primitive`. None stands for a derivative that is not known,
    and asking for that one raises. The rules replace any that one of SciPy's ufuncs had.

    >>> register_ufunc(np.ldexp, lambda grad, out, x, n: np.ldexp(grad, n), None)
    """
    bare = inspect.unwrap(ufunc)  # SCIPY_ARRAY_API=1 wraps SciPy's ufuncs.
    if not isinstance(bare, np.ufunc) or bare.nout != 1:
        raise TypeError(
            f"register_ufunc takes a ufunc with one result, which {ufunc!r} is not. Make a "
            "differentiable function of it with tg.primitive, and call that in its place."
        )
    if bare in TABLE:
        raise ValueError(
            f"np.{bare.__name__} is built in, and other ops rely on it. For a version with other "
            "rules, use tg.primitive."
        )
    if len(rules) != bare.nin or not all(rule is None or callable(rule) for rule in rules):
        raise TypeError(
            f"{bare.__name__} has {bare.nin} input(s). Give register_ufunc one "
            "rule(grad, out, *inputs), or None, for each."
        )
    complete = [rule or unknown_rule(bare, position) for position, rule in enumerate(rules)]
    REGISTERED[bare] = primitive(bare, *complete)


def is_foreign(op: Primitive | None) -> bool:
    """Whether the op runs another library's code, through one of `testing`'s adapters."""
    return hasattr(op, "adapter")


def is_custom(op: Primitive | None) -> bool:
    """Whether a rule of the op was written outside this library."""
    if is_foreign(op):
        return True
    homes = [getattr(rule, "__module__", None) or "" for rule in (op.rules if op else ()) if rule]
    return any(home.partition(".")[0] != __name__.partition(".")[0] for home in homes)


class Isolated(Wrapper):
    """A function that cannot write to its arguments, nor later to its result."""

    def __init__(self, function: Callable[..., Any], role: str, is_rule: bool = False) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.role, self.is_rule = function, role, is_rule

    def __call__(self, *args: Any, **options: Any) -> Any:
        options = {key: _read_only(value) for key, value in options.items()}
        try:
            held = [self.unguarded(*map(_read_only, args), **options)]
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            raise RuntimeError(
                f"{self.role} writes to an argument, which other ops still need. Write "
                "`a = a * b` in place of `a *= b`, or work on a copy."
            ) from error
        if isinstance(held[0], tuple):
            return maker(held[0])([x.copy() if isinstance(x, np.ndarray) else x for x in held[0]])
        is_shared = held[0].__class__ is np.ndarray and not is_private(held[0])
        return held[0].copy() if is_shared else held[0]

    def unguarded(self, /, *args: Any, **options: Any) -> Any:
        """The bare call. For a node with several outputs, it turns vectors to tuples and back."""
        if (layout := options.pop(LAYOUT, None)) is None:
            return self.function(*args, **options)
        if not self.is_rule:
            return join(self.function(*args, **options), self.role)[0]
        grad, out, *inputs = args
        outs = out if isinstance(out, Dropped) else layout.split(out, output)
        return self.function(layout.split(grad, output_gradient), outs, *inputs, **options)


def _read_only(x: Any) -> Any:
    if isinstance(x, Tensor):
        return wrap(x._data, x._node)  # An update in place changes only this Tensor.
    if type(x) is np.ndarray:
        x = x.view()
        x.flags.writeable = False
        return x
    return np.broadcast_to(x, x.shape) if isinstance(x, np.ndarray) else x  # Stand-ins too.
