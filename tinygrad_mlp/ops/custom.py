"""Users' own ops. Their code is not trusted to leave the graph's arrays alone."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from ..core.backward import ADAPTERS, call_rule
from ..core.conversion import Shape, all_examples, as_array, value_of, wide
from ..core.masks import finite, reach_of_nan
from ..core.memory import dropped
from ..core.mode import Observer, Options, context_variable
from ..core.node import Node
from ..core.primitive import Primitive, Rule
from ..core.tensor import Tensor, wrap
from .common import REGISTERED, TABLE, unknown_rule
from .errors import NotDifferentiableError
from .outputs import LAYOUT, as_result, join, output, output_gradient, take_output
from .slots import node_of
from .stand_ins import actual
from .trees import leaves, maker

OnComplex = Literal["holomorphic", "conjugated"] | None

keeps_gradients = context_variable("keeps_gradients", False)
"""Whether a user's code runs on Tensors for a higher derivative, which must lose no path."""


def check_may_detach(x: Tensor, how: str) -> None:
    if keeps_gradients.get() and x._node is not None:
        raise NotDifferentiableError(f"{how} drops a gradient.")


class CustomOp(Primitive):
    """An op whose calls and results are checked, and which may have several outputs."""

    is_custom = True

    def __init__(self, forward: Callable[..., Any], *rules: Rule | None, **traits: Any) -> None:
        super().__init__(forward, *rules, reach=custom_reach, **traits)

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        if len(inputs) != len(self.rules) and not self.variadic:
            raise TypeError(
                f"{self.name} has {len(self.rules)} rule(s) but got {len(inputs)} input(s). Give "
                "one rule per input (None if it has no derivative), and pass options by keyword."
            )
        result = super().__call__(*inputs, **options)
        if isinstance(result, Tensor) and result.dtype.kind not in "biufc":
            as_result(value_of(result), self.name)  # It says what is wrong.
        if self.on_complex != "conjugated" and any(map(_is_recorded_complex, inputs)):
            self._check_complex(result)
        return result

    def _check_complex(self, result: Any) -> None:
        ADAPTERS["D"](self)  # It asks for `on_complex`, if that is missing.
        if any(x.dtype.kind == "f" for x in leaves(result)):
            raise NotDifferentiableError(
                f"{self.name} gives real numbers for complex ones, which no holomorphic function "
                'does. Pass on_complex="conjugated", with rules that give the gradient itself.'
            )

    def in_float16(self, rule: Rule, grad: Any, out: Any, /, *args: Any, **options: Any) -> Any:
        """A user's rule may be written for float16 alone, so only its result is widened."""
        return wide(rule(grad.astype(np.float16), out, *args, **options))

    def as_result(self, value: Any, options: Options) -> tuple[Any, Any]:
        if not isinstance(value, tuple):
            return as_result(value, self.name), None
        vector, options[LAYOUT] = join(value, self.name)
        return vector, functools.partial(options[LAYOUT].split, take=take_output)


def _is_recorded_complex(x: Any) -> bool:
    return isinstance(x, Tensor) and x._data.dtype.kind == "c" and x.is_recorded


def custom_reach(node: Node, position: int, reached: Any) -> Any:
    """`reach_of_nan`, for a rule that may be elementwise without saying so, or take no NaN."""
    saved = [finite(x) for x in (node.value, *node.args)]
    try:
        singular = np.isnan(call_rule(node, position, 0 * reached, (saved[0], saved[1:])))
        if singular.shape == reached.shape:  # Move the elements that are cut off from such points.
            idle = singular & (reached == 0)
            saved = [np.where(idle, 0.5, x) if _is_like(x, idle) else x for x in saved]
        return reach_of_nan(node, position, reached, saved)
    except Exception:  # Then every element counts.
        return np.ones(np.shape(node.args[position])) * reached.any()


def _is_like(x: Any, flags: Any) -> bool:
    return hasattr(x, "dtype") and x.dtype.kind in "fc" and x.shape == flags.shape


def primitive(
    forward: Callable[..., Any],
    *rules: Rule | None,
    name: str | None = None,
    reads: str | Sequence[str] | None = None,
    on_complex: OnComplex = None,
) -> Primitive:
    """Make `forward(*inputs, **options)` differentiable.

    Give one `rule(grad, out, *inputs, **options)` per input, or None for an input that has no
    derivative. A rule returns `grad` times the derivative of `out` with respect to its input; the
    engine undoes broadcasting. Rules written in plain NumPy give derivatives of any order.

    If `forward` returns a tuple, so does the op, and a rule's `grad` and `out` are tuples too.

    The graph keeps the output and all inputs for the rules. To save memory, name the arguments
    whose values they use in `reads`: as in `"out x"`, or with one such string for each rule.

    For complex numbers, pass `on_complex="holomorphic"` if the same rules hold as for real ones, or
    "conjugated" if they give the gradient ∂loss/∂x + i ∂loss/∂y themselves, as PyTorch's do.

    >>> hypot = primitive(
    ...     np.hypot,
    ...     lambda grad, out, a, b: grad * a / out,
    ...     lambda grad, out, a, b: grad * b / out,
    ... )
    """
    if not (callable(forward) and rules and all(r is None or callable(r) for r in rules)):
        raise TypeError("primitive takes a function, then one rule (or None) for each input of it.")
    if on_complex not in (None, "holomorphic", "conjugated"):
        raise ValueError(f'on_complex is "holomorphic" or "conjugated", not {on_complex!r}.')
    op = CustomOp(forward, *rules, name=name, reads=reads, on_complex=on_complex)
    if not isinstance(forward, np.ufunc) or forward.nout > 1:
        op.forward = Isolated(forward, f"the forward function of {op.name}")
        op.elementwise = False
    if op.reads is not None and len(op.reads) != len(rules):
        raise ValueError(f"reads must be one string, or {len(rules)}: one for each rule.")
    op.rules = tuple(
        rule and IsolatedRule(rule, op.name, position, op.reads and op.reads[position])
        for position, rule in enumerate(rules)
    )
    return op


def register_ufunc(
    ufunc: Callable[..., Any], *rules: Rule | None, on_complex: OnComplex = None
) -> None:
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
    REGISTERED[bare] = primitive(bare, *complete, on_complex=on_complex)


def is_adapted(op: Primitive | None) -> bool:
    """Whether the op runs another library's code, through one of `testing`'s adapters."""
    return hasattr(op, "adapter")


def is_custom(op: Primitive | None) -> bool:
    """Whether the op's rules were written by a user."""
    return getattr(op, "is_custom", False)


class OpaqueOps(Observer):
    opaque: set[Primitive]
    """The custom ops that must get real arrays, and so one example at a time."""


class Isolated:
    """A function that cannot write to its arguments, nor later to its result."""

    def __init__(self, function: Callable[..., Any], role: str) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.role = function, role

    def __call__(self, *args: Any, **options: Any) -> Any:
        options = {key: _read_only(value) for key, value in options.items()}
        # `np.add.at` and SciPy's `overwrite_a` write even to an array that is read-only.
        copies = [*map(_copy, args)]
        token = keeps_gradients.set(any(isinstance(x, Tensor) for x in args))
        try:
            result = self.unguarded(*map(_read_only, copies), **options)
        except ValueError as error:
            if "read-only" not in str(error):
                raise
            raise self.write_error() from error
        finally:
            keeps_gradients.reset(token)
        if any(map(_is_changed, args, copies)):
            raise self.write_error()
        return copied(result)

    def write_error(self) -> Exception:
        return RuntimeError(
            f"{self.role} writes to an argument, which other ops still need. Write `a = a * b` in "
            "place of `a *= b`, or work on a copy."
        )

    def unguarded(self, /, *args: Any, **options: Any) -> Any:
        """The bare call. For a node with several outputs, it joins them."""
        if options.pop(LAYOUT, None) is None:
            return self.function(*args, **options)
        return join(self.function(*args, **options), self.role)[0]


class IsolatedRule(Isolated):
    """A rule that sees only what it has declared, whatever the size, and whose share is checked."""

    def __init__(self, rule: Rule, op_name: str, position: int, reads: Any = None) -> None:
        super().__init__(rule, f"a rule of {op_name}")
        self.op_name, self.position, self.read = op_name, position, None
        if reads is not None:
            names = [*inspect.signature(rule).parameters]
            if unknown := set(reads.split()) - set(names):
                raise ValueError(
                    f"reads names {min(unknown)!r}, but {self.role} takes {names}. Separate the "
                    "names by spaces."
                )
            self.read = {0, *map(names.index, reads.split())}

    def unguarded(self, /, *args: Any, **options: Any) -> Any:
        if self.read is not None:
            args = tuple(
                x if at in self.read or not hasattr(x, "shape") else dropped(x.shape, x.dtype)
                for at, x in enumerate(args)
            )
        grad, out, *inputs = args
        if (layout := options.pop(LAYOUT, None)) is not None:
            grad = layout.split(grad, output_gradient)
            out = layout.split(out, output) if self.read is None or 1 in self.read else None
        try:
            share = self.function(grad, out, *inputs, **options)
        except (TypeError, AttributeError) as error:
            if self.read is not None:
                error.add_note(f"Of what `reads` does not name, {self.role} gets only the shape.")
            raise
        return checked_share(share, self.op_name, self.position, args[1:])


def checked_share(share: Any, op_name: str, position: int, saved: Sequence[Any]) -> Any:
    """What a rule returned, if it is numbers in its input's shape or a broadcast one."""
    share = share if hasattr(share, "dtype") else as_array(share)
    may_be_complex = share.dtype.kind == "c" and any(map(np.iscomplexobj, saved))
    if share.dtype.kind not in "biuf" and not may_be_complex:
        raise TypeError(
            f"the rule for input {position} of {op_name} must return an array of real numbers, "
            f"but it returned {share!r}."
        )
    shapes = tuple(getattr(x, "shape", ()) for x in saved)
    if not _can_stretch(shapes[1 + position], share.shape, shapes):
        raise ValueError(
            f"the rule for input {position} of {op_name} returned shape {share.shape}, but that "
            f"input has shape {shapes[1 + position]}. Return the input's shape, or the shape that "
            "the op broadcast it to."
        )
    return share


@functools.lru_cache(maxsize=1024)
def _can_stretch(shape: Shape, stretched: Shape, involved: tuple[Shape, ...]) -> bool:
    """Whether broadcasting `shape` against the shapes `involved` in an op can give `stretched`."""
    if len(stretched) < len(shape):
        return False
    for axis in range(-len(stretched), 0):
        size = shape[axis] if -axis <= len(shape) else None
        if size != stretched[axis]:
            sizes = {other[axis] for other in involved if -axis <= len(other)}
            if size not in (1, None) or stretched[axis] not in sizes:
                return False
    return True


def copied(x: Any) -> Any:
    """An array, or a tuple of them, in new memory."""
    if isinstance(x, tuple):
        return maker(x)(map(copied, x))
    return x.copy("K") if isinstance(x, np.ndarray) else x


def _copy(x: Any) -> Any:
    return wrap(copied(value_of(x)), node_of(x)) if isinstance(x, Tensor) else copied(x)


def _is_changed(x: Any, copy: Any) -> bool:
    if type(x) is not np.ndarray:
        x, copy = (actual(all_examples(value_of(each))) for each in (x, copy))
    if type(x) is not np.ndarray or not np.count_nonzero(x != copy):
        return False
    return bool(x.tobytes() != copy.tobytes())  # Slower, but a NaN equals itself here.


def _read_only(x: Any) -> Any:
    if isinstance(x, Tensor):
        return wrap(x._data, x._node)  # An update in place changes only this Tensor.
    if type(x) is np.ndarray:
        x = x.view()
        x.flags.writeable = False
        return x
    return np.broadcast_to(x, x.shape) if isinstance(x, np.ndarray) else x  # Stand-ins too.
