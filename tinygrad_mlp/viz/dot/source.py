"""From a graph to DOT text."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, get_args

import numpy as np

from ..graph.costs import describe_cost
from ..graph.equations import formulas
from ..graph.notation import display_name, literal, operand_roles, order_matters
from ..graph.structure import Call, Edge, Graph, Vertex
from ..palette import BLUE, FAINT, GRADIENT, LINE, MUTED, ORIGIN, tint
from .cards import Detail, card, without
from .derivatives import derivative_label
from .legend import LOOKS, footer, gradient_stroke
from .markup import FONT, cell, table, text
from .routing import Fork, forks, lines_into, tags_beside
from .rows import exits_of

Direction = Literal["LR", "RL", "TB", "BT"]
_Placed = tuple[tuple[Call, ...], dict[str, str]]  # A node's boxes, and its attributes.

_TAG = {"shape": "plaintext", "margin": "0.03,0", "class": "tag"}
_POINT = {"shape": "point", "width": "0.07", "height": "0.07", "color": MUTED, "class": "tag fork"}
_SLOPE = {"margin": "0.03,0", "height": "0.2", "width": "0.2", "color": FAINT}
_SLOPE |= {"style": "filled,rounded", "fillcolor": tint(GRADIENT, 0.06)}
_STRAIGHT = {"weight": "12"}  # Graphviz keeps heavy edges straight.
_NAMES_IN_A_LINE, _NAMED_STEPS, _FEW_NODES = 8, 3, 100
_BOX_FILLS = ("#f8f9fb", "#eef1f5")


@dataclass(frozen=True)
class Style:
    direction: Direction = "LR"
    detail: Detail = "values"
    legend: bool = True
    derivatives: bool = False
    room: int = 0  # Characters for each number, in a picture that must not move when they change.

    def __post_init__(self) -> None:
        for name, choices in (("direction", get_args(Direction)), ("detail", get_args(Detail))):
            if getattr(self, name) not in choices:
                raise ValueError(f"{name} must be one of {choices}, not {getattr(self, name)!r}.")

    @property
    def is_sideways(self) -> bool:
        return self.direction in ("LR", "RL")


class Moment(NamedTuple):
    """One step of the two passes, by the ids of vertices and edges. It changes colours alone."""

    is_backward: bool
    active: set[str]
    values: set[str]  # Those that are known by now.
    gradients: set[str]

    def node(self, name: str, label: str) -> dict[str, str]:
        parts = {"value": self.values, "gradient": self.gradients}
        look = {"label": f"<{without(label, {x for x in parts if name not in parts[x]})}>"}
        colour = GRADIENT if self.is_backward else BLUE
        return (
            look | {"color": colour, "fillcolor": tint(colour, 0.2)}
            if name in self.active
            else look
        )

    def line(self, names: list[str]) -> dict[str, str]:
        if not self.active.isdisjoint(names):
            colour = GRADIENT if self.is_backward else BLUE
            return {"color": colour, "penwidth": "3", "style": "dashed"}
        is_known = not self.gradients.isdisjoint(names)
        return {} if is_known else {"color": LINE, "penwidth": "1", "style": "solid"}


def digraph(**attributes: str) -> Any:
    """An empty graph on white, so that it reads on a dark page too."""
    import graphviz

    font = {"fontname": FONT}
    return graphviz.Digraph(
        graph_attr={"bgcolor": "white", "pad": "0.2", **font, **attributes},
        node_attr=font,
        edge_attr=font,
    )


def to_dot(graph: Graph, style: Style, moment: Moment | None = None) -> str:
    return _Writer(graph, style, moment).source()


class _Writer:
    def __init__(self, graph: Graph, style: Style, moment: Moment | None) -> None:
        self.graph, self.style, self.moment = graph, style, moment
        self.ids, self.formulas = graph.ids(), formulas(graph)
        self.has_modules = any(vertex.modules for vertex in graph.vertices)
        self.uses = Counter(edge.source for edge, _ in graph.edges())
        # A number that stands in its user's formula needs no node.
        self.hidden = {
            edge.source
            for edge, user in graph.edges()
            if user in self.formulas and self.uses[edge.source] == 1
            if literal(edge.source) and not edge.source.origin
        }
        self.points = {fork: f"fork{index}" for index, fork in enumerate(forks(graph))}
        self.derivatives = dict(self._derivative_nodes())
        gaps = ("0.14", "0.2") if style.derivatives else ("0.26", "0.36")
        self.dot = digraph(rankdir=style.direction, nodesep=gaps[0], ranksep=gaps[1])

    def source(self) -> str:
        self.dot.node_attr.update(shape="box", margin="0.13,0.05", width="0.3", height="0.25")
        drawn = [vertex for vertex in self.graph.vertices if vertex not in self.hidden]
        if self.derivatives and len(drawn) < _FEW_NODES:
            self.dot.graph_attr.update(mclimit="5")  # Crossings hurt here, so search for longer.
        if caption := footer(self.graph, self.style.legend, drawn):
            self.dot.graph_attr.update(label=f"<{caption}>", labelloc="b")
        nodes: list[_Placed] = [(vertex.scope, self._node(vertex)) for vertex in drawn]
        for user in drawn:
            for edges in self._lines_into(user):
                if edges[0].is_tagged:
                    tag = {"id": self._tail(edges[0]), "label": f"<{_tag_label(edges)}>", **_TAG}
                    nodes.append((user.scope, tag))
        nodes += [(fork.scope, {"id": name, **_POINT}) for fork, name in self.points.items()]
        nodes += self.derivatives.values()
        exits = exits_of(self.graph)
        for vertex, edges in exits.items():
            tag = {"id": f"exit{self.ids[vertex]}", "label": f"<{_tag_label(edges[:1])}>", **_TAG}
            nodes.append((vertex.scope, tag))
        for state, result in self.graph.loop_arrows():
            if state.scope[0] is not result.scope[0]:
                label = f"<{text(display_name(state), GRADIENT, bold=True)}>"
                nodes.append(
                    (result.scope, {"id": f"next{self.ids[state]}", "label": label, **_TAG})
                )
        _add_nodes(self.dot, nodes, 0, self.style)
        self._add_edges()
        for vertex, edges in exits.items():
            look = {"class": " ".join(["exit", *[self.ids[x] for x in edges]]), **_STRAIGHT}
            self.dot.edge(self.ids[vertex], f"exit{self.ids[vertex]}", **self._look(edges), **look)
        for state, result in self.graph.loop_arrows():
            self._add_loop_arrow(state, result)
        return str(self.dot.source)

    def _node(self, vertex: Vertex) -> dict[str, str]:
        label = card(vertex, self.formulas.get(vertex), self.style.detail, self.style.room)
        look = {"id": self.ids[vertex], "label": f"<{label}>", **LOOKS[vertex.role]}
        if vertex.origin:
            look |= {"color": ORIGIN} if self.style.room else {"color": ORIGIN, "penwidth": "3"}
        return look | (self.moment.node(look["id"], label) if self.moment else {})

    def _lines_into(self, user: Vertex) -> list[list[Edge]]:
        return [edges for edges in lines_into(user) if edges[0].source not in self.hidden]

    def _tail(self, edge: Edge) -> str:
        return f"tag{self.ids[edge][1:]}" if edge.is_tagged else self.ids[edge.source]

    def _look(self, edges: list[Edge]) -> dict[str, str]:
        look = _line_attributes(edges, self.uses)
        return look | (self.moment.line([self.ids[edge] for edge in edges]) if self.moment else {})

    def _derivative_nodes(self) -> Iterator[tuple[Edge, _Placed]]:
        """Each is a node in the middle of its edge. Beside it, it could be taken for another's."""
        style = self.style
        for user in self.graph.vertices if style.derivatives else ():
            for edge, *others in self._lines_into(user):
                label = derivative_label(edge, user, style.detail == "values", 7 * style.room)
                if label and not others:
                    name = self.ids[edge]
                    if self.moment and name not in self.moment.gradients:
                        label = without(label, {"gradient"})
                    look = {"id": f"on_{name}", "label": f"<{label}>", "class": f"tag slope {name}"}
                    yield edge, (user.scope, look | _SLOPE)

    def _local_leaves(self, user: Vertex) -> list[Edge]:
        """Such as a layer's weight and bias, which stay out of the line that the layers form."""
        edges = user.inputs if self.has_modules else user.inputs[1:] * bool(operand_roles(user))
        edges = [edge for edge in edges if edge.source.is_leaf and edge.source not in self.hidden]
        return [edge for edge in edges if edge.source.scope == user.scope]

    def _main_path(self) -> set[Edge]:
        """The longest way to each vertex. It stays straight, and skip connections bend round it."""
        depths: dict[Vertex, int] = {}
        found: set[Edge] = set()
        for user in self.graph.vertices:
            aside = set(self._local_leaves(user))
            edges = [edge for edge in user.inputs if not edge.is_tagged and edge not in aside]
            depth = max((depths[edge.source] for edge in edges), default=0)
            found.update(edge for edge in edges if depths[edge.source] == depth)
            depths[user] = depth + bool(user.inputs)
        return found

    def _beside(self, user: Vertex) -> list[Edge]:
        """Up to two leaves go on either side of their op, in its own rank."""
        edges = [edge for edge in self._local_leaves(user) if self.uses[edge.source] == 1][-2:]
        is_mirrored = self.style.is_sideways and user.scope  # As Graphviz does to what is in a box.
        return [] if self.style.derivatives else edges[::-1] if is_mirrored else edges

    def _add_edges(self) -> None:
        """Add the edges, with the hints that make Graphviz lay the graph out as a person would."""
        ids, main_path, tagged_beside = self.ids, self._main_path(), tags_beside(self.graph)
        last_forks = {edge: name for fork, name in self.points.items() for edge in fork.edges}
        for user in self.graph.vertices:
            beside, numbered = self._beside(user), order_matters(user) and user not in self.formulas
            for edges in self._lines_into(user):
                edge, look = edges[0], self._look(edges)
                tail, head = last_forks.get(edge, self._tail(edge)), ids[user]
                hints = dict(_STRAIGHT) if edge in main_path else {}
                if edge.source.is_leaf and self.uses[edge.source] > 2 and not edge.is_tagged:
                    hints["weight"] = "0"  # Or all that reads a weight would pile up by it.
                if edge.source.step not in (None, user.step) and not edge.is_tagged:
                    hints["minlen"] = "2"  # So that a step's tags start after the step before.
                if edge in self.derivatives:  # Its first half ends at the derivative.
                    half = {"class": f"trunk {ids[edge]}", "arrowhead": "none"}
                    self.dot.edge(tail, f"on_{ids[edge]}", **look, **hints, **half)
                    tail, hints = f"on_{ids[edge]}", dict(_STRAIGHT)
                elif edge in beside or edge in tagged_beside:
                    hints["minlen"] = "0"
                elif edge in last_forks or self.derivatives:
                    hints["minlen"] = "2"  # Room to turn, or as much as the other edges take.
                if label := _edge_label(edges, numbered):
                    look["label"] = f"<{text(f'  {label}  ', MUTED, 9)}>"
                if len(edges) > 1:  # The step-through page finds the line by any of its edges' ids.
                    look["class"] = " ".join(ids[each] for each in edges)
                elif edge in beside[1:]:  # Within a rank, Graphviz puts an edge's tail first.
                    tail, head = head, tail
                    look |= {"dir": "back", "class": "reversed"}
                self.dot.edge(tail, head, id=ids[edge], **look, **hints)

        for fork, name in self.points.items():
            attributes = self._look(fork.edges) | {"arrowhead": "none", "headclip": "false"}
            attributes["class"] = " ".join(["trunk", *[ids[edge] for edge in fork.edges]])
            if main_path.intersection(fork.edges):
                attributes.update(_STRAIGHT)
            tail = self.points[fork.source] if isinstance(fork.source, Fork) else ids[fork.source]
            self.dot.edge(tail, name, **attributes)

    def _add_loop_arrow(self, state: Vertex, result: Vertex) -> None:
        label = f"<{text('  next step  ', GRADIENT, 10)}>"
        look = {"color": GRADIENT, "penwidth": "1.6", "class": "loop"}
        if state.scope[0] is result.scope[0]:
            self.dot.edge(self.ids[state], self.ids[result], label, dir="back", **look)
        else:  # They are in different rows.
            self.dot.edge(self.ids[result], f"next{self.ids[state]}", label, **look)


def _tag_label(edges: list[Edge]) -> str:
    names = [display_name(edge.source) for edge in edges]
    lines = [names[at : at + _NAMES_IN_A_LINE] for at in range(0, len(names), _NAMES_IN_A_LINE)]
    return text(",\n".join(map(", ".join, lines)), bold=True)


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


def _add_nodes(dot: Any, nodes: list[_Placed], level: int, style: Style) -> None:
    """Add the nodes, in a box for each module call from `level` inwards."""
    boxes: dict[Call, list[_Placed]] = {}
    for scope, attributes in nodes:
        if len(scope) > level:
            boxes.setdefault(scope[level], []).append((scope, attributes))
        else:
            dot.node(attributes["id"], **attributes)
    flip = -1 if style.is_sideways else 1  # There, Graphviz stacks rows and their nodes upwards.
    for call in sorted(boxes, key=lambda call: flip * call.number):
        members = boxes[call][:: flip if call.kind == "row" else 1]
        with dot.subgraph(name=f"cluster_{level}_{members[0][1]['id']}") as box:
            label = f"<{_box_label(call, style)}>" if call.title else ""
            box.attr(label=label, labeljust="l", labelloc="t")
            box.attr(style="filled,rounded", fillcolor=_BOX_FILLS[level % 2], color="#cbd2d9")
            if call.repeats > 1:
                box.attr(color=MUTED, penwidth="2")
            has_fork = any(s[-1] is call and node.get("shape") == "point" for s, node in members)
            box.attr(margin="18" if has_fork else "9")  # A skip connection needs room to curve.
            _add_nodes(box, members, level + 1, style)


def _box_label(call: Call, style: Style) -> str:
    title = f"{call.path}: {call.title}" if call.path else call.title
    count = ", ".join(filter(None, [call.arrangement, call.describe_parameters()]))
    details = [count] * bool(count) + describe_cost(call)
    rows = [[cell(text(title, bold=True), align="left")]]
    rows += [[cell(text(line, MUTED, 9), align="left")] for line in details]
    if not style.is_sideways:  # Edges come down the middle of the box: keep the text off it.
        rows[0].append(cell(width=max([7 * len(title), *[5 * len(x) for x in details]]) + 12))
    return table([[cell(table(rows), cellpadding=3)]])


def _edge_label(edges: list[Edge], numbered: bool) -> str | None:
    if len(edges) == 1 and 0 < len(steps := edges[0].steps) <= _NAMED_STEPS:
        return f"step{'s' * (len(steps) > 1)} {', '.join(f'{step:,}' for step in steps)}"
    if (count := sum(edge.count for edge in edges)) > 1:
        return f"×{count:,}"
    if edges[0].position is None or not numbered:
        return None
    number = edges[0].position + 1
    ending = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10)
    return f"{number}{ending or 'th'}"
