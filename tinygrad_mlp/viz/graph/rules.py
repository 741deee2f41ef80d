"""The local rules of common ops, as a person would write them.

These are for reading only: every number beside them comes from the op's real rule. In a template,
`a`, `b` and `c` are the operands, `y` is the result and `g` is its gradient.
"""

import re

from ..numbers import format_number, superscript
from .notation import built_in_name, has_plain_operands, literal
from .structure import Vertex

DEFINITIONS = {
    ("linear", 2): "{a} @ {b}ᵀ",
    ("linear", 3): "{a} @ {b}ᵀ + {c}",
    ("scale_shift", 3): "{a} · {b} + {c}",
    ("conv_transpose2d", 2): "Σ {a} · {b} over the windows that hold each element",
    ("conv2d", 2): "Σ {a} · {b} over each window",
    ("conv2d", 3): "Σ {a} · {b} over each window + {c}",
    ("relu", 1): "max({a}, 0)",
    ("sigmoid", 1): "1 / (1 + exp(−{a}))",
    ("softmax", 1): "exp({a}) / Σ exp({a})",
    ("log_softmax", 1): "{a} − log(Σ exp({a}))",
    ("standardize", 1): "({a} − mean({a})) / std({a})",
    ("mse_loss", 2): "{scale} · Σ ({a} − {b})²",
    ("half_squared_error", 2): "{scale} · Σ ({a} − {b})²",
    ("cross_entropy", 2): "−Σ log(softmax({a}) at {b}){per_row}",
}
"""What an op computes, by its name and its number of operands."""

NOTATION = {
    "rows(": "rows(x) is x as a matrix, with all axes but the last made into one.",
    "ᵀ": "ᵀ swaps the last two axes.",
}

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
    "scale_shift": ("{b}", "{a}", "1"),
    "copy": ("1",),
    "astype": ("1",),
    "real": ("1",),
    "imag": ("i",),
    "angle": ("i / conj({a})",),
}
"""For elementwise ops: the derivative with respect to each operand."""

PRODUCTS: dict[tuple[str, int, int], tuple[str, ...]] = {
    ("matmul", 2, 2): ("{g} @ {b}ᵀ", "{a}ᵀ @ {g}"),
    ("matmul", 2, 1): ("outer({g}, {b})", "{a}ᵀ @ {g}"),
    ("matmul", 1, 2): ("{b} @ {g}", "outer({a}, {g})"),
    ("matmul", 1, 1): ("{g} · {b}", "{g} · {a}"),
    ("linear", 2, 2): ("{g} @ {b}", "{g}ᵀ @ {a}", "sum({g}, axis=0)"),
    ("linear", 1, 2): ("{g} @ {b}", "outer({g}, {a})", "{g}"),
    ("linear", 3, 2): ("{g} @ {b}", "rows({g})ᵀ @ rows({a})", "sum(rows({g}), axis=0)"),
    ("matmul", 3, 2): ("{g} @ {b}ᵀ", "rows({a})ᵀ @ rows({g})"),
    ("matmul", 3, 3): ("{g} @ {b}ᵀ", "{a}ᵀ @ {g}"),
}
"""The contribution to each operand, by op and by the number of axes of the first two operands.

3 stands for three or more.
"""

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
    "standardize": ("({g} − mean({g}) − {y} · mean({g} · {y})) / std({a})",),
    "max_pool2d": ("{g} at the largest element of each window; 0 elsewhere",),
    "avg_pool2d": ("{g}, divided equally among the elements of each window",),
    "conv2d": (
        "{g} · {b}, added up over the output channels and the windows that hold each element",
        "{g} · {a}, added up over the batch and the windows",
        "{g}, added up over the batch and the windows",
    ),
    "conjugate": ("conj({g})",),
    "fft": ("{g}, transformed back as by ifft, but scaled as this fft is",),
    "ifft": ("{g}, transformed as by fft, but scaled as this ifft is",),
    "logsumexp": ("{g} · softmax({a})",),
    "cross_entropy": ("{g} · (softmax({a}) − one_hot({b})){per_row}",),
    "mse_loss": ("{g} · {twice_scale} · ({a} − {b})", "{g} · {twice_scale} · ({b} − {a})"),
    "half_squared_error": (
        "{g} · {twice_scale} · ({a} − {b})",
        "{g} · {twice_scale} · ({b} − {a})",
    ),
}
"""The contribution to each operand, for ops that gather, move or combine elements."""


COMPLEX_GRADIENT = "For a real L and a complex z = x + iy, ∂L/∂z stands for ∂L/∂x + i · ∂L/∂y."
_REAL_SLOPE = {"add", "subtract", "negative", "where", "copy", "astype"}


def has_derivative(vertex: Vertex) -> bool:
    """False for an op such as conj, whose complex result changes by no single factor."""
    is_holomorphic = vertex.op is not None and vertex.op.on_complex == "holomorphic"
    return vertex.dtype.kind != "c" or is_holomorphic or built_in_name(vertex.op) in _REAL_SLOPE


def contribution(template: str, vertex: Vertex, source: Vertex) -> str:
    """A complex result conjugates the local derivative, and a real operand gets the real part."""
    if vertex.dtype.kind != "c":
        return template
    template = re.sub(r"\{[abd]\}|the product of the other elements", r"conj(\g<0>)", template)
    return template if source.dtype.kind == "c" else f"real({template})"


def local_rule(vertex: Vertex, position: int) -> str | None:
    """The template for one operand: a derivative if the op is elementwise, else a contribution."""
    name = built_in_name(vertex.op)
    if name is None or vertex.op is None or not has_plain_operands(vertex):
        return None
    if name in ("concatenate", "stack"):
        return "its own part of {g}"
    exponent = literal(vertex.inputs[1].source) if name == "power" and position == 0 else None
    if exponent and not exponent.endswith("i"):
        return _power_rule(float(exponent.replace("−", "-").replace("∞", "inf")))
    ranks = [min(len(edge.source.shape), 3) for edge in vertex.inputs] + [0]
    if vertex.op.elementwise and has_derivative(vertex):
        templates = DERIVATIVES.get(name, ())
    else:
        templates = PRODUCTS.get((name, ranks[0], ranks[1])) or DESCRIPTIONS.get(name, ())
    template = templates[position] if position < len(templates) else None
    return template and _with_options(template, vertex)


def definition(vertex: Vertex) -> str | None:
    """The template for what an op computes, if its name alone does not say."""
    template = DEFINITIONS.get((built_in_name(vertex.op) or "", len(vertex.inputs)))
    return _with_options(template, vertex) if template and has_plain_operands(vertex) else None


def _power_rule(exponent: float) -> str:
    if exponent in (0, 1):
        return f"{exponent:g}"
    lower = format_number(exponent - 1, 12)
    power = superscript(lower) if lower.isdigit() else f"^({lower})"
    return f"{format_number(exponent, 12)} · {{a}}{power * (exponent != 2)}"


def _with_options(template: str, vertex: Vertex) -> str:
    scale = vertex.options.get("scale")
    if not isinstance(scale, int | float):
        scale = 1
    per_row = "" if scale == 1 else " / the number of labels"
    template = template.replace("{twice_scale}", format_number(2.0 * scale))
    return template.replace("{scale}", format_number(scale)).replace("{per_row}", per_row)
