"""From a graph to DOT text."""

import itertools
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
    dot = digraph(rankdir=style.direction, nodesep="0.26", ranksep="0.36")
    dot.node_attr.update(shape="box", margin="0.11,0.05", width="0.3", height="0.25")
    if footer := _footer(graph, style.legend):
        dot.graph_attr.update(label=f"<{footer}>", labelloc="b")
    ids = {vertex: f"v{index}" for index, vertex in enumerate(graph.vertices)}
    written = formulas(graph)
    nodes = {
        v: {"id": ids[v], "label": f"<{card(v, written.get(v), style.detail)}>", **_LOOKS[v.role]}
        for v in graph.vertices
    }
    _add_nodes(dot, nodes, 0, style.direction)
    _add_edges(dot, graph, ids, written, style.direction)
    return str(dot.source)


def _add_edges(
    dot: Any, graph: Graph, ids: dict[Vertex, str], written: dict[Vertex, str], direction: Direction
) -> None:
    uses = Counter(edge.source for edge, _ in graph.edges())
    ages = {vertex: age for age, vertex in enumerate(graph.vertices)}
    has_boxes = any(vertex.scope for vertex in graph.vertices)
    numbers = itertools.count()
    for user in graph.vertices:
        numbered = order_matters(user) and not _spelt_out(user, written)
        # Among boxes, a layer's weight and bias flank its op, which keeps the boxes in one line.
        own = [e for e in user.inputs if e.source.is_leaf and e.source.scope == user.scope]
        beside = [e for e in own if uses[e.source] == 1][:2] if has_boxes and not numbered else []
        if direction in ("LR", "RL"):
            beside.reverse()
        main = [edge for edge in user.inputs if not edge.source.is_leaf]
        if has_boxes:  # A skip connection has to bend around boxes, and must not drag them along.
            main = sorted(main, key=lambda edge: ages[edge.source])[-1:]
            main = main or [edge for edge in user.inputs if edge not in own]
        for edge in user.inputs:
            ends = [ids[edge.source], ids[user]]
            attributes = {"id": f"e{next(numbers)}", **_stroke(edge, uses[edge.source] == 1)}
            if label := _edge_label(edge, numbered):
                attributes["label"] = f"<{text(f' {label} ', MUTED, 9)}>"
            if edge in main:
                attributes["weight"] = "12"  # Graphviz keeps heavy edges straight.
            if edge in beside:
                attributes["minlen"] = "0"
            if edge in beside[1:]:  # Within a rank, Graphviz puts an edge's tail first.
                ends.reverse()
                attributes.update({"dir": "back", "class": "reversed"})
            dot.edge(*ends, **attributes)


def _stroke(edge: Edge, is_only_use: bool) -> dict[str, str]:
    # The only edge out of a tensor carries its whole gradient, even if its rule cannot be run.
    share = edge.share or (edge.source.grad if edge.reached and is_only_use else None)
    colour, width, style, _ = flow(share.peak if share else None)
    arrow = f"{min(0.7, 1.2 / width + 0.1):.2f}"
    return {"color": colour, "penwidth": str(width), "style": style, "arrowsize": arrow}


def _add_nodes(
    dot: Any, nodes: dict[Vertex, dict[str, str]], level: int, direction: Direction
) -> None:
    """Add nodes, given by their attributes, in a box for each module call from `level` inwards."""
    boxes: dict[Call, dict[Vertex, dict[str, str]]] = {}
    for vertex, attributes in nodes.items():
        if len(vertex.scope) > level:
            boxes.setdefault(vertex.scope[level], {})[vertex] = attributes
        else:
            dot.node(attributes["id"], **attributes)
    for call, members in boxes.items():
        with dot.subgraph(name=f"cluster_{level}_{next(iter(members.values()))['id']}") as box:
            box.attr(
                label=f"<{_box_label(call, direction)}>", labeljust="l", labelloc="t", margin="8"
            )
            box.attr(style="filled,rounded", fillcolor=_BOX_FILLS[level % 2], color="#cbd2d9")
            _add_nodes(box, members, level + 1, direction)


def _box_label(call: Call, direction: Direction) -> str:
    title = f"{call.path}: {call.type_name}" if call.path else call.type_name
    count = counted(call.parameter_count, "parameter") if call.parameter_count else ""
    rows = [[cell(text(title, bold=True), align="left")]]
    rows += [[cell(text(count, MUTED, 9), align="left")]] if count else []
    if direction in ("TB", "BT"):  # Edges come down the middle of the box: keep the text off it.
        rows[0].append(cell(width=max(6 * len(title), 5 * len(count)) + 8))
    return table(rows)


def _spelt_out(vertex: Vertex, written: dict[Vertex, str]) -> bool:
    """Whether a formula shows the operands' order. It does not if two of them look alike."""
    sources = {edge.source for edge in vertex.inputs}
    words = {source.name or written.get(source) or literal(source) for source in sources}
    return vertex in written and len(words) == len(sources)


def _edge_label(edge: Edge, numbered: bool) -> str | None:
    if edge.count > 1:
        return f"×{edge.count:,}"
    if edge.position is None or not numbered:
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
