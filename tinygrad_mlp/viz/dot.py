"""From a graph to DOT text."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, get_args

from .cards import Detail, card
from .flow import ALARMS, EXPLODING, VANISHING, flow
from .graph import Call, Edge, Graph, Vertex
from .markup import FONT, cell, line_key, table, text
from .notation import formulas, literal, order_matters
from .numbers import counted, format_number
from .palette import BLUE, GRADIENT, GREEN, INK, LINE, MUTED, ORANGE, SKY, tint

Direction = Literal["LR", "RL", "TB", "BT"]

# Leaves have square corners and results have round ones, so no kind is told by colour alone.
_LOOKS = {
    "input": {"fillcolor": tint(SKY, 0.25), "color": BLUE, "style": "filled"},
    "parameter": {"fillcolor": tint(ORANGE, 0.25), "color": "#b87700", "style": "filled"},
    "constant": {"fillcolor": "#ffffff", "color": LINE, "style": "filled,dashed"},
    "op": {"fillcolor": "#ffffff", "color": MUTED, "style": "filled,rounded"},
    "module": {"fillcolor": "#e9edf2", "color": INK, "style": "filled,rounded"},
    "output": {"fillcolor": tint(GREEN, 0.16), "color": GREEN, "style": "filled,rounded,bold"},
    "omitted": {"fillcolor": "#f5f7fa", "color": MUTED, "style": "filled,rounded,dashed"},
}
_KEY_WIDTH = 62
_BOX_FILLS = ("#f8f9fb", "#eef1f5")


@dataclass(frozen=True)
class Style:
    direction: Direction
    detail: Detail
    legend: bool

    def __post_init__(self) -> None:
        for name, choices in (("direction", get_args(Direction)), ("detail", get_args(Detail))):
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}.")


def digraph(**attributes: str) -> Any:
    """An empty graph on white, so that it reads on a dark page too."""
    import graphviz

    font = {"fontname": FONT}
    return graphviz.Digraph(
        graph_attr={"bgcolor": "white", "pad": "0.2", **font, **attributes},
        node_attr=font,
        edge_attr=font,
    )


def to_dot(graph: Graph, style: Style) -> str:
    """Vertex `i` gets the id `v<i>`, and edge `j` of `graph.edges()` gets `e<j>`."""
    dot = digraph(rankdir=style.direction, nodesep="0.22", ranksep="0.36")
    dot.node_attr.update(shape="box", margin="0.11,0.05", width="0.3", height="0.25")
    if footer := _footer(graph, style.legend):
        dot.graph_attr.update(label=f"<{footer}>", labelloc="b")
    ids = {vertex: f"v{index}" for index, vertex in enumerate(graph.vertices)}
    written = formulas(graph)
    nodes = {
        v: {"id": ids[v], "label": f"<{card(v, written.get(v), style.detail)}>", **_LOOKS[v.role]}
        for v in graph.vertices
    }
    _add_nodes(dot, nodes, 0)

    uses = Counter(edge.source for edge, _ in graph.edges())
    for index, (edge, user) in enumerate(graph.edges()):
        # The only edge out of a tensor carries its whole gradient, even if its rule cannot be run.
        share = edge.share or (
            edge.source.grad if edge.reached and uses[edge.source] == 1 else None
        )
        look = flow(share.peak if share else None)
        # A formula shows the order already, unless it has the same name for two tensors.
        label = None if _spelt_out(user, written) else _edge_label(edge, user)
        dot.edge(
            ids[edge.source],
            ids[user],
            label and f"<{text(f' {label} ', MUTED, 9)}>",
            id=f"e{index}",
            color=look.colour,
            penwidth=str(look.width),
            style=look.style,
            arrowsize=f"{min(0.7, 1.2 / look.width + 0.1):.2f}",
            **_layout_hints(edge, user),
        )
    return str(dot.source)


def _add_nodes(dot: Any, nodes: dict[Vertex, dict[str, str]], level: int) -> None:
    """Add nodes, given by their attributes, in a box for each module call from `level` inwards."""
    boxes: dict[Call, dict[Vertex, dict[str, str]]] = {}
    for vertex, attributes in nodes.items():
        if len(vertex.scope) > level:
            boxes.setdefault(vertex.scope[level], {})[vertex] = attributes
        else:
            dot.node(attributes["id"], **attributes)
    for call, members in boxes.items():
        with dot.subgraph(name=f"cluster_{level}_{next(iter(members.values()))['id']}") as box:
            box.attr(label=f"<{_box_label(call)}>", labeljust="l", labelloc="t", margin="8")
            box.attr(style="filled,rounded", fillcolor=_BOX_FILLS[level % 2], color="#cbd2d9")
            _add_nodes(box, members, level + 1)


def _layout_hints(edge: Edge, user: Vertex) -> dict[str, str]:
    """Keep the main path straight, and a box's parameters beside the op that uses them."""
    if not edge.source.is_leaf:
        return {"weight": "4"}
    if user.scope and edge.source.scope == user.scope:
        return {"minlen": "0"}
    return {"weight": "4"} if user.scope and edge.source.kind == "input" else {}


def _box_label(call: Call) -> str:
    title = f"{call.path}: {call.type_name}" if call.path else call.type_name
    rows = [[cell(text(title, bold=True), align="left")]]
    if call.parameter_count:
        count = counted(call.parameter_count, "parameter")
        rows.append([cell(text(count, MUTED, 9), align="left")])
    return table(rows)


def _spelt_out(vertex: Vertex, written: dict[Vertex, str]) -> bool:
    sources = {edge.source for edge in vertex.inputs}
    words = {source.name or written.get(source) or literal(source) for source in sources}
    return vertex in written and len(words) == len(sources)


def _edge_label(edge: Edge, user: Vertex) -> str | None:
    if edge.count > 1:
        return f"×{edge.count:,}"
    if edge.position is None or not order_matters(user):
        return None
    number = edge.position + 1
    ending = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10)
    return f"{number}{ending or 'th'}"


def _footer(graph: Graph, legend: bool) -> str | None:
    """The legend and the notes. As the graph's label, they add no nodes to it."""
    lines = _legend(graph) if legend else []
    notes = list(graph.notes)
    if any((v.grad and v.grad_is_stored) or v.value_is_stored for v in graph.vertices):
        notes.append("* As stored now: a later backward() or update may have changed it.")
    lines += [text(note, MUTED, 9) for note in notes]
    rows = [[cell(line, cellpadding=2)] for line in lines]
    return table([[cell(height=8)], *rows]) if rows else None


def _legend(graph: Graph) -> list[str]:
    roles = {vertex.role for vertex in graph.vertices} - {"omitted"}
    keys, width = [], 0
    for role, look in _LOOKS.items():
        if role in roles:
            key = table(
                [[cell(text(role, INK, 9))]],
                border=2 if role == "output" else 1,
                color=look["color"],
                bgcolor=look["fillcolor"],
                style=next((s for s in ("rounded", "dashed") if s in look["style"]), "solid"),
            )
            keys += [cell(key, width=_KEY_WIDTH), cell(width=6)]
            width += _KEY_WIDTH + 6
    groups = [table([keys], fixedsize="true", width=width, height=19)] if keys else []

    measured = [v.grad for v in graph.vertices] + [edge.share for edge, _ in graph.edges()]
    if alarms := {flow(grad.peak).alarm for grad in measured if grad is not None}:
        of = f" of {graph.target.name}" if graph.target and graph.target.name else ""
        keys = [cell(text(f"gradient{of}, by largest element:", GRADIENT, 9))]
        for peak in (VANISHING, 1e-3, 1.0, EXPLODING):
            keys += line_key(*flow(peak)[:3], format_number(peak))
        for alarm, stroke in ALARMS.items():
            if alarm in alarms:
                keys += line_key(*stroke[:3], alarm)
        groups.append(table([keys]))
    return groups
