"""From a graph to DOT text."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from ..graph.notation import display_name, formulas, literal, operand_roles, order_matters
from ..graph.structure import Call, Edge, Graph, Vertex
from ..palette import MUTED, ORIGIN
from .cards import Detail, card
from .legend import LOOKS, footer, gradient_stroke
from .markup import FONT, cell, table, text
from .routing import Fork, forks, lines_into, tags_beside

Direction = Literal["LR", "RL", "TB", "BT"]
_Placed = tuple[tuple[Call, ...], dict[str, str]]  # A node's boxes, and its attributes.

_TAG = {"shape": "plaintext", "margin": "0.03,0", "class": "tag"}
_POINT = {"shape": "point", "width": "0.07", "height": "0.07", "color": MUTED, "class": "tag fork"}
_STRAIGHT = {"weight": "12"}  # Graphviz keeps heavy edges straight.
_NAMES_IN_A_LINE = 8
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
    dot = digraph(rankdir=style.direction, nodesep="0.26", ranksep="0.36")
    dot.node_attr.update(shape="box", margin="0.13,0.05", width="0.3", height="0.25")
    if caption := footer(graph, style.legend):
        dot.graph_attr.update(label=f"<{caption}>", labelloc="b")
    ids, formula_of = graph.ids(), formulas(graph)
    nodes: list[_Placed] = []
    for vertex in graph.vertices:
        label = f"<{card(vertex, formula_of.get(vertex), style.detail)}>"
        look = LOOKS[vertex.role] | ({"color": ORIGIN, "penwidth": "3"} if vertex.origin else {})
        nodes.append((vertex.scope, {"id": ids[vertex], "label": label, **look}))
    for user in graph.vertices:
        for edges in lines_into(user):
            if edges[0].is_tagged:
                tag = {"id": f"tag{ids[edges[0]][1:]}", "label": f"<{_tag_label(edges)}>", **_TAG}
                nodes.append((user.scope, tag))
    points = {fork: f"fork{index}" for index, fork in enumerate(forks(graph))}
    nodes += [(fork.scope, {"id": name, **_POINT}) for fork, name in points.items()]
    _add_nodes(dot, nodes, 0, style.direction)
    _add_edges(dot, graph, points, style.direction)
    return str(dot.source)


def _tag_label(edges: list[Edge]) -> str:
    names = [display_name(edge.source) for edge in edges]
    lines = [names[at : at + _NAMES_IN_A_LINE] for at in range(0, len(names), _NAMES_IN_A_LINE)]
    return text(",\n".join(map(", ".join, lines)))


def _add_edges(dot: Any, graph: Graph, points: dict[Fork, str], direction: Direction) -> None:
    """Add the edges, with the hints that make Graphviz lay the graph out as a person would."""
    ids, formula_of = graph.ids(), formulas(graph)
    uses = Counter(edge.source for edge, _ in graph.edges())
    last_forks = {edge: name for fork, name in points.items() for edge in fork.edges}
    has_boxes = any(vertex.scope for vertex in graph.vertices)
    tagged_beside = tags_beside(graph)
    depths: dict[Vertex, int] = {}
    main_path: set[Edge] = set()
    for user in graph.vertices:
        numbered = order_matters(user) and not _formula_shows_order(user, formula_of)
        # A layer's weight and bias go on either side of its op, which keeps the layers in one line.
        side_candidates = user.inputs if has_boxes else user.inputs[1:] * bool(operand_roles(user))
        local_leaves = [
            e for e in side_candidates if e.source.is_leaf and e.source.scope == user.scope
        ]
        beside = [edge for edge in local_leaves if uses[edge.source] == 1][-2:]
        if direction in ("LR", "RL") and user.scope:
            beside.reverse()  # Graphviz mirrors what is in a box.
        # The longest path to a vertex is kept straight, so that skip connections bend round it.
        path_edges = [
            edge for edge in user.inputs if not edge.is_tagged and edge not in local_leaves
        ]
        depth = max((depths[edge.source] for edge in path_edges), default=0)
        main_path.update(edge for edge in path_edges if depths[edge.source] == depth)
        depths[user] = depth + bool(user.inputs)
        for edges in lines_into(user):
            edge = edges[0]
            tail = f"tag{ids[edge][1:]}" if edge.is_tagged else ids[edge.source]
            ends = [last_forks.get(edge, tail), ids[user]]
            attributes = {"id": ids[edge], **_line_attributes(edges, uses)}
            if label := _edge_label(edges, numbered):
                attributes["label"] = f"<{text(f' {label} ', MUTED, 9)}>"
            if edge in main_path:
                attributes.update(_STRAIGHT)
            if edge in last_forks:
                attributes["minlen"] = "2"  # Room to turn before the first inner box.
            if edge in beside or edge in tagged_beside:
                attributes["minlen"] = "0"
            if len(edges) > 1:  # The step-through page finds the line by any of its edges' ids.
                attributes["class"] = " ".join(ids[each] for each in edges)
            elif edge in beside[1:]:  # Within a rank, Graphviz puts an edge's tail first.
                ends.reverse()
                attributes.update({"dir": "back", "class": "reversed"})
            dot.edge(*ends, **attributes)

    for fork, name in points.items():
        attributes = _line_attributes(fork.edges, uses) | {"arrowhead": "none", "headclip": "false"}
        attributes["class"] = " ".join(["trunk", *[ids[edge] for edge in fork.edges]])
        if main_path.intersection(fork.edges):
            attributes.update(_STRAIGHT)
        tail = points[fork.source] if isinstance(fork.source, Fork) else ids[fork.source]
        dot.edge(tail, name, **attributes)


def _line_attributes(edges: list[Edge], uses: Counter[Vertex]) -> dict[str, str]:
    """The look of a line that stands for `edges`."""
    source, shares = edges[0].source, [edge.share for edge in edges]
    # Together, the edges out of a tensor carry its whole gradient. That may be known even where
    # their separate contributions are not.
    own = [edge for edge in edges if edge.source is source]
    is_whole = len(own) == len(edges) == uses[source] and any(edge.reached for edge in edges)
    if is_whole and source.grad and (len(edges) > 1 or not shares[0]):
        shares = [source.grad]
    peaks = [share.peak for share in shares if share]
    colour, width, style, _ = gradient_stroke(float(np.max(peaks)) if peaks else None)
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
            if call.repeats > 1:
                box.attr(color=MUTED, penwidth="2")
            has_fork = any(s[-1] is call and node.get("shape") == "point" for s, node in members)
            box.attr(margin="18" if has_fork else "9")  # A skip connection needs room to curve.
            _add_nodes(box, members, level + 1, direction)


def _box_label(call: Call, direction: Direction) -> str:
    title = f"{call.path}: {call.title}" if call.path else call.title
    count = ", ".join(filter(None, [call.arrangement, call.describe_parameters()]))
    rows = [[cell(text(title, bold=True), align="left")]]
    rows += [[cell(text(count, MUTED, 9), align="left")]] if count else []
    if direction in ("TB", "BT"):  # Edges come down the middle of the box: keep the text off it.
        rows[0].append(cell(width=max(7 * len(title), 5 * len(count)) + 12))
    return table([[cell(table(rows), cellpadding=3)]])


def _formula_shows_order(vertex: Vertex, formula_of: dict[Vertex, str]) -> bool:
    """Whether a formula shows the operands' order. It does not if two of them look alike."""
    sources = {edge.source for edge in vertex.inputs}
    names = {source.name or formula_of.get(source) or literal(source) for source in sources}
    return vertex in formula_of and len(names) == len(sources)


def _edge_label(edges: list[Edge], numbered: bool) -> str | None:
    if (count := sum(edge.count for edge in edges)) > 1:
        return f"×{count:,}"
    if edges[0].position is None or not numbered:
        return None
    number = edges[0].position + 1
    ending = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10)
    return f"{number}{ending or 'th'}"
