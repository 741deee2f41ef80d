"""From a graph to DOT text."""

import itertools
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, get_args

from .cards import Detail, card
from .flow import flow
from .graph import Call, Edge, Graph, Vertex
from .legend import LOOKS, footer
from .markup import FONT, cell, table, text
from .notation import formulas, literal, order_matters, word
from .numbers import counted
from .palette import MUTED

Direction = Literal["LR", "RL", "TB", "BT"]
_Placed = tuple[tuple[Call, ...], dict[str, str]]  # A node's boxes, and its attributes.

_TAG = {"shape": "plaintext", "margin": "0.03,0", "class": "tag"}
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
    if caption := footer(graph, style.legend):
        dot.graph_attr.update(label=f"<{caption}>", labelloc="b")
    ids = {vertex: f"v{index}" for index, vertex in enumerate(graph.vertices)}
    written = formulas(graph)
    nodes: list[_Placed] = []
    for vertex, name in ids.items():
        label = f"<{card(vertex, written.get(vertex), style.detail)}>"
        nodes.append((vertex.scope, {"id": name, "label": label, **LOOKS[vertex.role]}))
    nodes += [
        (user.scope, {"id": f"tag{index}", "label": f"<{text(word(edge.source))}>", **_TAG})
        for index, (edge, user) in enumerate(graph.edges())
        if edge.is_tagged
    ]
    _add_nodes(dot, nodes, 0, style.direction)
    _add_edges(dot, graph, ids, written, style.direction)
    return str(dot.source)


def _add_edges(
    dot: Any, graph: Graph, ids: dict[Vertex, str], written: dict[Vertex, str], direction: Direction
) -> None:
    """Add the edges, with the hints that make Graphviz lay the graph out as a person would."""
    uses = Counter(edge.source for edge, _ in graph.edges())
    depths: dict[Vertex, int] = {}
    has_boxes = any(vertex.scope for vertex in graph.vertices)
    numbers = itertools.count()
    for user in graph.vertices:
        numbered = order_matters(user) and not _spelt_out(user, written)
        # Among boxes, a layer's weight and bias flank its op, which keeps the boxes in one line.
        own = [e for e in user.inputs if e.source.is_leaf and e.source.scope == user.scope]
        beside = [e for e in own if uses[e.source] == 1][:2] if has_boxes and not numbered else []
        if direction in ("LR", "RL"):
            beside.reverse()
        # The longest way here is the main path. A skip connection must not drag it aside.
        along = [e for e in user.inputs if not e.is_tagged and not (has_boxes and e in own)]
        depth = max((depths[edge.source] for edge in along), default=0)
        main = [edge for edge in along if depths[edge.source] == depth]
        depths[user] = depth + bool(user.inputs)
        for edge in user.inputs:
            index = next(numbers)
            ends = [f"tag{index}" if edge.is_tagged else ids[edge.source], ids[user]]
            attributes = {"id": f"e{index}", **_stroke(edge, uses[edge.source] == 1)}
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


def _add_nodes(dot: Any, nodes: list[_Placed], level: int, direction: Direction) -> None:
    """Add the nodes, in a box for each module call from `level` inwards."""
    boxes: dict[Call, list[_Placed]] = {}
    for scope, attributes in nodes:
        if len(scope) > level:
            boxes.setdefault(scope[level], []).append((scope, attributes))
        else:
            dot.node(attributes["id"], **attributes)
    for call, members in boxes.items():
        with dot.subgraph(name=f"cluster_{level}_{members[0][1]['id']}") as box:
            box.attr(label=f"<{_box_label(call, direction)}>", labeljust="l", labelloc="t")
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
