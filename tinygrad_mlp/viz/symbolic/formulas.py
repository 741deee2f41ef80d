"""`formula`: a recorded graph, run again on symbols."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ... import nn
from ...core.backward import Piece, Saved, call_rule, propagate
from ...core.memory import KEPT_SIZE, Dropped
from ...core.mode import use_mode
from ...core.node import Node, ancestry
from ...core.tensor import Tensor
from ...ops.elementwise.arithmetic import power
from ...ops.slots import node_of
from ...ops.structure.indexing import read
from ...ops.trees import leaves
from ...transforms.gradients import between
from ...transforms.subgraph import Composite
from .array import Symbolic
from .terms import Term, TooLarge, as_term, check_parts
from .textbook import Textbook

_MOST_ELEMENTS = 2000


def formula(
    output: Tensor,
    wrt: Tensor | None = None,
    *,
    model: nn.Module | None = None,
    assume_constant: bool = False,
) -> Any:
    r"""`output`, or its derivative in `wrt`, as a SymPy expression in the named leaves.

    The graph's own forward functions and rules are run on symbols, so a wrong rule gives a wrong
    formula. The result has the shape `output.shape + wrt.shape`: it is an expression, a Matrix for
    one or two axes, or an Array. `wrt` may be an intermediate result.

    A Tensor named "w" is `sympy.Symbol("w", real=True)`, for `subs` and `lambdify`, and an element
    of "W" has a name such as "W_{0,1}". `model` names its trainable parameters: "0.weight" becomes
    "weight^{(0)}". Other leaves are "\theta^{(1)}" and so on, oldest first. Nameless constants and
    class labels are numbers. An array may have 64 elements, and a formula 5,000 parts.

    The graph does not hold what was computed without a gradient. So this raises at a constant that
    may have come from a symbol: a mask, as from `x > 0`, an index array, as from a sort, or `1 - y`
    for a named `y` without a gradient. `assume_constant=True` takes them as they were, and may then
    write all Tensors without a gradient as numbers. A Python `if`, a single index from `argmax` and
    a detached value leave no trace: the formula is that of the branch taken, with the numbers that
    were used. Gradient hooks do not run.

    >>> w, x = Tensor(2.0, True, name="w"), Tensor(0.5, True, name="x")
    >>> formula(np.tanh(w * x), w)
    x*(1 - tanh(w*x)**2)
    """
    if not isinstance(output, Tensor) or not isinstance(wrt, Tensor | None):
        raise TypeError("formula takes a Tensor, and for a derivative, a second one as wrt.")
    root, target = node_of(output), node_of(wrt)
    if root is None or (wrt is not None and target is None):
        raise ValueError(
            f"{'wrt' if root else 'the output'} is not in a graph. Give the inputs "
            "requires_grad=True, and compute outside no_grad."
        )
    nodes = ancestry(root)
    if target and target.order > root.order and target.op and {*nodes} & {*ancestry(target)}:
        raise ValueError(
            "wrt was computed or updated after the output. Pass the Tensor that was used: w, "
            "not w[0], and index the formula."
        )
    _check_arrays(nodes, passes=1 if target is None else root.size, target=target)
    if not assume_constant:
        _check_constants(nodes)
    _check_leaves(nodes)
    # With y as a symbol and 1 − y as a number, the formula would be true of no other y.
    names_constants = all(name != "" for *_, name in _constants(nodes))
    with use_mode(observers=(Textbook(),), watchers=(), recording=False):
        copies = _on_symbols(nodes, _leaf_names(nodes, model), names_constants)
        if target is None:
            terms = copies[root].value.terms
        else:
            terms = _jacobian(copies[root], copies.get(target, target))
    check_parts(sum(as_term(x).parts for x in terms.flat))
    from .expressions import as_sympy  # It imports SymPy, which is optional, and slow to load.

    return as_sympy(terms)


def _constants(nodes: list[Node]) -> Iterator[tuple[Any, int, Any, str | None]]:
    """The op, position, value and name of each input outside the graph, but for class labels."""
    for node in nodes:
        for position, (parent, x) in enumerate(zip(node.parents, node.args, strict=True)):
            if parent is None and not _is_labels(node, position):
                yield node.op, position, x, (node.constant_names or {}).get(position)


def _is_labels(node: Node, position: int) -> bool:
    return node.op is not None and node.op.roles[position : position + 1] == ("labels",)


def _check_arrays(nodes: list[Node], passes: int, target: Node | None) -> None:
    for node in nodes + ([target] if target else []):
        for x in leaves([node, node.args, node.options]):
            if isinstance(x, Node | np.ndarray | Dropped) and x.size > KEPT_SIZE:
                raise TooLarge(f"an array of shape {x.shape} has more than {KEPT_SIZE} elements")
    if passes * sum(node.size for node in nodes) > _MOST_ELEMENTS:
        raise TooLarge(f"it would take more than {_MOST_ELEMENTS:,} intermediate elements")


def _check_constants(nodes: list[Node]) -> None:
    """Refuse the constants that may have been computed from a symbol."""
    remedy = "If it depends on no symbol, or for the formula near this point alone, pass "
    remedy += "assume_constant=True."
    for op, position, x, name in _constants(nodes):
        if name == "":
            raise ValueError(
                f"{op.name} has an input that was computed outside the graph: a mask, or a result "
                "of a named Tensor without a gradient. Give each named input requires_grad=True, "
                "and use np.maximum, np.minimum or abs in place of a mask. Or pass "
                "assume_constant=True, to write all that has no gradient as numbers."
            )
        if name is not None or not isinstance(x, np.ndarray | bool):
            continue
        if np.result_type(x).kind == "b" or not (op.variadic or op.rules[position]):
            raise ValueError(
                f"{op.name} has a mask or another input without a derivative, and the graph does "
                "not say what that was computed from. Use np.maximum, np.minimum or abs, or name "
                f"that Tensor to make it a symbol. {remedy}"
            )
    for node in nodes:
        for x in leaves(node.options):
            if node.op and isinstance(x, np.ndarray) and (x.dtype == bool or node.op is read):
                raise ValueError(
                    f"{node.op.name} has an index array, and the graph does not say what it was "
                    f"computed from, such as a sort. Index with integers or slices. {remedy}"
                )


def _check_leaves(nodes: list[Node]) -> None:
    first: dict[Node, Any] = {}
    for node in nodes:
        for leaf, x in zip(node.parents, node.args, strict=True):
            is_value = leaf and not leaf.op and not isinstance(x, Dropped)
            if leaf and is_value and not np.array_equal(first.setdefault(leaf, x), x, True):
                raise ValueError(
                    f"{leaf.name or 'a leaf'} was updated between two of its uses, so no one "
                    "symbol stands for it. Compute the output again."
                )


def _leaf_names(nodes: list[Node], model: nn.Module | None) -> dict[Node, str]:
    given = {} if model is None else {node_of(p): _raised(x) for x, p in model.named_parameters()}
    names = {node: given.get(node, node.name) for node in nodes if node.op is None}
    constants = [(name, x) for _, _, x, name in _constants(nodes) if name]
    # The graph knows a constant by its value alone.
    distinct = {(name, x.shape, x.tobytes()) for name, x in constants}
    taken = [*filter(None, names.values()), *[name for name, _, _ in distinct]]
    for name in taken:
        if taken.count(name) > 1:
            raise ValueError(f"two different Tensors are named {name!r}. Rename one of them.")
    numbered = (rf"\theta^{{({number})}}" for number in itertools.count(1))
    free = (name for name in numbered if name not in taken)
    return {node: name or next(free) for node, name in names.items()}


def _raised(path: str) -> str:
    """A parameter's name with its layer as a superscript, since 2.weight looks like a product."""
    layer, _, name = path.rpartition(".")
    return f"{name}^{{({layer})}}" if layer else name


def _on_symbols(nodes: list[Node], names: dict[Node, str], names_constants: bool) -> dict[Any, Any]:
    """A copy of each node, with symbols in place of its arrays."""
    copies: dict[Any, Any] = {None: None}
    for node in nodes:
        op, parents = node.op, [copies[parent] for parent in node.parents]
        if op is None:
            with _blaming(names[node]):
                value, args = _symbols(names[node], node), []
        else:
            with _blaming(op.name):
                args = [
                    x.value if x else _constant(node, at, names_constants)
                    for at, x in enumerate(parents)
                ]
                if isinstance(op, Composite) or op.name in ("vmap", "jit"):
                    raise TypeError("the graph does not hold its steps")
                value = _as_symbolic(op(*args, **node.options))
        copies[node] = Node(op, value, args, parents, node.options)
        copies[node].value = value
    return copies


def _symbols(name: str, like: Any) -> Symbolic:
    if like.dtype.kind == "c":
        raise TypeError("symbols are real, not complex")
    terms = [Term("Symbol", value=(name, index)) for index in np.ndindex(like.shape)]
    dtype = np.dtype(bool if like.dtype == bool else float)
    return Symbolic(np.reshape(np.array(terms), like.shape), dtype)


def _constant(node: Node, position: int, may_be_named: bool) -> Any:
    x, name = node.args[position], (node.constant_names or {}).get(position)
    if np.iscomplexobj(x):
        raise TypeError("symbols are real, not complex")
    if name and may_be_named and not _is_labels(node, position):
        return _symbols(name, x)
    is_base = node.op is power and position == 0  # So that log(3) stays exact in the slope of 3ˣ.
    is_data = isinstance(x, np.ndarray) and x.dtype.kind == "f"
    return _as_symbolic(x) if is_base or is_data else x


def _as_symbolic(x: Any) -> Any:
    if isinstance(x, Symbolic):
        return x
    x = np.asarray(x)
    # By way of its digits, so that float32's 0.1 is still 0.1.
    return Symbolic((x.astype(str) if x.dtype.kind == "f" else x).astype(float))


def _jacobian(root: Node, target: Node) -> Any:
    """One backward pass for each element of the output."""

    def call(node: Node, position: int, grad: Any, saved: Saved) -> Any:
        assert node.op is not None
        with _blaming(f"the derivative of {node.op.name}"):
            share = call_rule(node, position, grad, saved)
            return share if share is None or type(share) is Piece else _as_symbolic(share)

    within, rows = between([target], root), np.zeros((root.size, *target.shape), object)
    for row, seed in enumerate(np.eye(root.size)):
        grads = propagate(root, Symbolic(seed.reshape(root.shape)), call, within)
        if target in grads:
            rows[row] = grads[target].terms[()]
    return rows.reshape(root.shape + target.shape)


@contextlib.contextmanager
def _blaming(subject: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, TooLarge):
            raise
        raise TypeError(
            f"there is no formula for {subject}: {error}. Write that step with real arithmetic and "
            "NumPy's elementary functions, or start from a named leaf in place of its result."
        ) from error
