"""Checking the ops of a graph one at a time, to name the one with the wrong rule."""

import collections
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...core.backward import Piece, RuleCaller, Saved, propagate
from ...core.conversion import Array
from ...core.masks import Masks
from ...core.node import Node, ancestry
from ...core.primitive import Primitive
from ...ops.custom import is_custom
from ...ops.restoring import restore
from ...ops.slots import node_of
from ...transforms.gradients import AT_ZERO, between
from ..differences.comparison import Comparison, Fault
from ..differences.direction import Outcome
from ..differences.verdict import DETECTABLE_ERROR
from ..setup.packing import packed
from ..setup.problem import Problem, isolate, joined

# A limit on the work: how many uses of each custom op to check when the whole gradient passes.
_MAX_USES = 8

# The relative size of the random error put into each term of the backward pass: far above machine
# epsilon, so that its effect can be measured, and far below 1, so that the effect is linear.
_PERTURBATION = 1e-10
# The largest effect of this many trials is kept, since one may be small by chance. Empirical.
_TRIALS = 3
# The bound on rounding is this many times the effect, once scaled to machine epsilon. Empirical.
_BOUND_FACTOR = 30


class Audit(NamedTuple):
    """The result of checking one op of the graph alone."""

    node: Node
    comparison: Comparison

    @property
    def op(self) -> Primitive:
        assert self.node.op is not None
        return self.node.op


def custom_first(nodes: Iterable[Node]) -> list[Node]:
    """The nodes with users' ops, the likelier culprits, ahead of the others."""
    return sorted(nodes, key=lambda node: not is_custom(node.op))


def op_nodes(problem: Problem, array: int | None = None) -> list[Node]:
    """The ops that have a rule to check, from one array or all to the outputs, oldest first."""
    nodes = sorted(_paths(problem, array), key=lambda node: node.order)
    # The op for a slope at 0 only marks a second derivative as undefined: its NaN is no mistake.
    # A mapped call is one node, which cannot run again on its own.
    ops = [(x, x.op.name) for x in nodes if x.op and x.op is not joined]
    return [x for x, name in ops if name != "vmap" and not name.endswith(AT_ZERO)]


def singular_op(fault: Fault) -> Primitive | None:
    """The op from whose derivative the NaN or infinity in a claim has come, if it has one."""
    problem = fault.direction.problem
    if math.isfinite(fault.claim) or (root := node_of(problem.root)) is None:
        return None
    seed = problem.upstream[fault.verdict.row]
    masks = Masks(root, seed, within := _paths(problem))
    propagate(root, seed, masks.call_rule, within)
    source = masks.blamed.get(node_of(problem.leaves[fault.place.array]) or root)
    return source.op if source else None


def _paths(problem: Problem, array: int | None = None) -> set[Node]:
    """The leaves, or that of one array, and the nodes between them and the outputs."""
    if (root := node_of(problem.root)) is None:
        return set()
    restore(ancestry(root), math.inf)
    leaves = problem.leaves if array is None else [problem.leaves[array]]
    return between([*filter(None, map(node_of, leaves))], root)


def _gradients(
    problem: Problem, start: Node, seed: Array, is_perturbed: bool = False
) -> dict[Node, Array]:
    within = _paths(problem)
    call = Masks(start, seed, within).call_rule
    return propagate(start, seed, _perturbed(call, problem.rng) if is_perturbed else call, within)


def _perturbed(call: RuleCaller, rng: np.random.Generator) -> RuleCaller:
    def perturbed(node: Node, position: int, grad: Any, saved: Saved) -> Any:
        share = call(node, position, grad, saved)
        values = share.values if type(share) is Piece else share
        noise: Any = rng.normal(size=np.shape(values))
        if np.iscomplexobj(values):  # The rounding of either part reaches the other.
            noise = noise + 1j * rng.normal(size=np.shape(values))
        values = values * (1 + _PERTURBATION * noise)
        return share._replace(values=values) if type(share) is Piece else values

    return perturbed


def _upstreams(problem: Problem) -> list[dict[Node, Array]]:
    """For each upstream gradient, the gradient that reaches each node."""
    root = node_of(problem.root)
    return [] if root is None else [_gradients(problem, root, row) for row in problem.upstream]


def audit(problem: Problem, nodes: Iterable[Node]) -> Iterator[Audit]:
    """Compare each op alone, under the gradients that reach it in the graph."""
    upstreams = None
    for node in nodes:
        upstreams = upstreams or _upstreams(problem)
        upstream = np.stack([packed(found[node]) for found in upstreams]).astype(float)
        yield Audit(node, Comparison(isolate(node, problem, upstream)))


def audit_higher_order(problem: Problem) -> Audit | None:
    """An op whose rule gives the right values, but has the wrong derivative itself."""
    base, extra = problem.base, 1
    while base is not None:
        for node in custom_first(op_nodes(base)):
            local = isolate(node, problem)
            for _ in range(extra):
                local = local.derivative()
            if (comparison := Comparison(local)).fault is not None:
                return Audit(node, comparison)
        base, extra = base.base, extra + 1
    return None


def masked_fault(whole: Comparison) -> Audit | None:
    """A custom op that is wrong, though larger terms or kinks hide that in the whole gradient."""
    nodes = op_nodes(whole.problem)
    uses = collections.defaultdict(list)
    for node in nodes if len(nodes) > 1 else []:
        if is_custom(node.op):
            uses[getattr(node.op, "adapter", node.op)].append(node)
    # Evenly spaced uses. The stride is a division rounded up.
    chosen = [node for same in uses.values() for node in same[:: -(-len(same) // _MAX_USES)]]
    for result in audit(whole.problem, chosen):
        if (fault := result.comparison.fault) is not None:
            effect = np.abs(_effect(whole.problem, result))
            # If the fault should show in an element that was confirmed, other ops cancel it and it
            # is harmless. A rule that is meant for symmetric matrices only is such a case.
            large = effect > DETECTABLE_ERROR * np.abs(whole.problem.claimed[fault.verdict.row])
            if effect.any() and not np.any(large & (whole.outcomes == Outcome.CONFIRMED)):
                return result
    return None


def _effect(problem: Problem, result: Audit) -> Array:
    """What an op's fault adds to the gradient of the whole."""
    fault, local = result.comparison.fault, result.comparison.problem
    assert fault is not None
    excess = np.zeros(local.point.size)
    excess[fault.direction.indices] = fault.excess * fault.direction.vector
    effect = np.zeros(problem.point.size)
    parents = [parent for parent in result.node.parents if parent is not None]
    for parent, seed in zip(parents, local.inputs.unpacked(excess), strict=True):
        effect += _at_leaves(problem, _gradients(problem, parent, seed.astype(parent.dtype)))
    return effect


def _at_leaves(problem: Problem, found: dict[Any, Array]) -> Array:
    return packed(*[found.get(node_of(x), np.zeros(x.shape, x.dtype)) for x in problem.leaves])


def rounding_in_backward(problem: Problem) -> Array:
    """A bound on the rounding in the claimed gradient, which is large where large terms cancel.

    Every term is perturbed at random, and the effect is scaled down to machine epsilon.
    """
    root = node_of(problem.root)
    effects = np.zeros_like(problem.claimed)
    if root is not None:
        for row in [0, 1] * _TRIALS:
            found = _at_leaves(
                problem, _gradients(problem, root, problem.upstream[row], is_perturbed=True)
            )
            effects[row] = np.fmax(effects[row], np.abs(found - problem.claimed[row]))
    bounds = _BOUND_FACTOR * np.finfo(float).eps / _PERTURBATION * effects
    return np.where(np.isfinite(effects), bounds, 0)


def rounding_in_graph(problem: Problem) -> list[float]:
    """The error in each weighted sum of the outputs from rounding every intermediate result."""
    noises = [0.0] * len(problem.upstream)
    for row, found in enumerate(_upstreams(problem)):
        for node in op_nodes(problem):
            if isinstance(node.value, np.ndarray):
                terms = np.abs(found[node]) * np.abs(node.value).astype(float)
                noises[row] += float(np.finfo(node.dtype).eps * terms[np.isfinite(terms)].sum())
    return noises
