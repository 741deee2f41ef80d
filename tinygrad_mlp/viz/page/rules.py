"""The local rules of common ops, as a person would write them.

These are for reading only: every number beside them comes from the op's real rule. In a template,
`a`, `b` and `c` are the operands, `y` is the result and `g` is its gradient.
"""

from ..graph.notation import built_in_name, has_plain_operands
from ..graph.structure import Vertex

DERIVATIVES: dict[str, tuple[str | None, ...]] = {
    "add": ("1", "1"),
    "subtract": ("1", "−1"),
    "multiply": ("{b}", "{a}"),
    "divide": ("1 / {b}", "−{a} / {b}²"),
    "power": ("{b} · {a}^({b} − 1)", "{y} · log({a})"),
    "negative": ("−1",),
    "square": ("2 · {a}",),
    "sqrt": ("1 / (2 · {y})",),
    "reciprocal": ("−1 / {a}²",),
    "absolute": ("sign({a})",),
    "exp": ("{y}",),
    "expm1": ("exp({a})",),
    "log": ("1 / {a}",),
    "log1p": ("1 / (1 + {a})",),
    "sin": ("cos({a})",),
    "cos": ("−sin({a})",),
    "tan": ("1 + {y}²",),
    "arctan": ("1 / (1 + {a}²)",),
    "sinh": ("cosh({a})",),
    "cosh": ("sinh({a})",),
    "hypot": ("{a} / {y}", "{b} / {y}"),
    "tanh": ("1 − {y}²",),
    "sigmoid": ("{y} · (1 − {y})",),
    "relu": ("1 if {a} > 0 else 0",),
    "step": ("0",),
    "maximum": (
        "1 if {a} > {b} else 0.5 if {a} = {b} else 0",
        "1 if {b} > {a} else 0.5 if {b} = {a} else 0",
    ),
    "minimum": (
        "1 if {a} < {b} else 0.5 if {a} = {b} else 0",
        "1 if {b} < {a} else 0.5 if {b} = {a} else 0",
    ),
    "where": (None, "1 if {a} else 0", "0 if {a} else 1"),
    "copy": ("1",),
    "astype": ("1",),
}
"""For elementwise ops: the derivative with respect to each operand."""

PRODUCTS: dict[tuple[str, int, int], tuple[str, ...]] = {
    ("matmul", 2, 2): ("{g} @ {b}ᵀ", "{a}ᵀ @ {g}"),
    ("matmul", 2, 1): ("outer({g}, {b})", "{a}ᵀ @ {g}"),
    ("matmul", 1, 2): ("{b} @ {g}", "outer({a}, {g})"),
    ("matmul", 1, 1): ("{g} · {b}", "{g} · {a}"),
    ("linear", 2, 2): ("{g} @ {b}", "{g}ᵀ @ {a}", "sum({g}, axis=0)"),
    ("linear", 1, 2): ("{g} @ {b}", "outer({g}, {a})", "{g}"),
}
"""The contribution to each operand, by op and by the number of axes of the first two operands."""

DESCRIPTIONS: dict[str, tuple[str, ...]] = {
    "sum": ("{g}, copied to every element that was added",),
    "mean": ("{g}, divided equally among the elements that were averaged",),
    "max": ("{g} at the largest element, split if there is a tie; 0 elsewhere",),
    "min": ("{g} at the smallest element, split if there is a tie; 0 elsewhere",),
    "prod": ("{g} · the product of the other elements",),
    "reshape": ("{g}, in the shape of the operand",),
    "transpose": ("{g}, with the axes put back",),
    "broadcast_to": ("{g}, summed over the copies",),
    "index": ("{g} at the elements that were read; 0 elsewhere",),
    "assign": ("{g}, with 0 at the elements overwritten", "{g} at the elements written"),
    "softmax": ("{y} · ({g} − Σ {g} · {y}), with Σ along the axis",),
    "log_softmax": ("{g} − exp({y}) · Σ {g}, with Σ along the axis",),
    "logsumexp": ("{g} · softmax({a})",),
    "cross_entropy": ("{g} · (softmax({a}) − one_hot({b})){per_row}",),
    "mse_loss": ("{g} · {twice_scale} · ({a} − {b})", "{g} · {twice_scale} · ({b} − {a})"),
    "half_squared_error": (
        "{g} · {twice_scale} · ({a} − {b})",
        "{g} · {twice_scale} · ({b} − {a})",
    ),
}
"""The contribution to each operand, for ops that gather, move or combine elements."""


def local_rule(vertex: Vertex, position: int) -> str | None:
    """The template for one operand: a derivative if the op is elementwise, else a contribution."""
    name = built_in_name(vertex.op)
    if name is None or vertex.op is None or not has_plain_operands(vertex):
        return None
    if name in ("concatenate", "stack"):
        return "its own part of {g}"
    ranks = [len(edge.source.shape) for edge in vertex.inputs] + [0]
    if vertex.op.elementwise:
        templates = DERIVATIVES.get(name, ())
    else:
        templates = PRODUCTS.get((name, ranks[0], ranks[1])) or DESCRIPTIONS.get(name, ())
    template = templates[position] if position < len(templates) else None
    if template is None:
        return None
    scale = f"{2 * vertex.options.get('scale', 0):.4g}" if "twice_scale" in template else ""
    per_row = "" if vertex.options.get("scale", 1) == 1 else " / the number of labels"
    return template.replace("{twice_scale}", scale).replace("{per_row}", per_row)
