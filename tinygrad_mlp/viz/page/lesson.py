"""What the step-through page says at each step, and about each node, as data for its script."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ..graph.notation import (
    apply,
    atom,
    describe_options,
    display_name,
    has_plain_operands,
    literal,
    op_name,
)
from ..graph.structure import Edge, Graph, Vertex
from ..numbers import Numbers
from .rules import local_rule

Json = dict[str, Any]


class Lesson:
    """Builds a panel of text for each step of the two passes, and one for each vertex.

    A panel has a title and sections. A section has a heading and terms: see `_term`. Every vertex
    must have a name, except for lone numbers.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.ids: dict[Vertex | Edge, str] = {v: f"v{i}" for i, v in enumerate(graph.vertices)}
        self.ids.update((edge, f"e{i}") for i, (edge, _) in enumerate(graph.edges()))
        self.output = display_name(graph.target) if graph.target else "output"
        self.paths = defaultdict[Vertex, list[tuple[Edge, Vertex]]](list)  # In backward order.
        for user in reversed(graph.vertices):
            for edge in user.inputs:
                if edge.reached:
                    self.paths[edge.source].append((edge, user))

    def as_json(self) -> Json:
        vertices = self.graph.vertices
        ops = [vertex for vertex in vertices if not vertex.is_leaf]
        steps = [self._start(), *map(self._forward, ops)]
        if seeds := [vertex for vertex in vertices if vertex.grad and not self.paths[vertex]]:
            steps.append(self._seed(seeds))
        steps += [self._backward(v) for v in reversed(ops) if any(e.reached for e in v.inputs)]
        return {"steps": steps, "nodes": {self.ids[v]: self._inspect(v) for v in vertices}}

    def _step(self, phase: str, title: str, sections: list[Json], **parts: Sequence[Any]) -> Json:
        """One step. `parts` are lists of vertices and edges.

        The `active` ones are highlighted. Those in `values` and `gradients` show theirs from this
        step on.
        """
        ids = {key: [self.ids[item] for item in items] for key, items in parts.items()}
        return {"phase": phase, "title": title, "sections": sections, **ids}

    def _start(self) -> Json:
        given = [vertex for vertex in self.graph.vertices if vertex.is_leaf]
        terms = [_value_term(vertex) for vertex in given if literal(vertex) is None]
        return self._step("start", "The values that are given", [_section("", terms)], values=given)

    def _forward(self, vertex: Vertex) -> Json:
        sources = dict.fromkeys(e.source for e in vertex.inputs if literal(e.source) is None)
        numbers = _operand_numbers(vertex)
        with_numbers = None if numbers is None else apply(vertex, [*map(atom, numbers)]).text
        result = _term(
            display_name(vertex), display_name(vertex), with_numbers, numbers=vertex.value
        )
        sections = [
            _section("Operands", [*map(_value_term, sources)]),
            _section("Result", [result]),
        ]
        if vertex.kind == "omitted":
            sections = [_section("", [_remark(line) for line in vertex.remarks])]
        else:
            result["label"] = describe_options(vertex)
        shown = [vertex, *vertex.inputs]
        return self._step("forward", _definition(vertex), sections, active=shown, values=shown)

    def _seed(self, seeds: list[Vertex]) -> Json:
        title = f"The backward pass starts at {', '.join(map(display_name, seeds))}"
        terms = [_term("", self._gradient(v), numbers=v.grad, gradient=True) for v in seeds]
        return self._step("backward", title, [_section("", terms)], active=seeds, gradients=seeds)

    def _backward(self, vertex: Vertex) -> Json:
        edges = [edge for edge in vertex.inputs if edge.reached]
        sections = []
        if vertex.kind != "omitted":
            upstream = _term("", self._gradient(vertex), numbers=vertex.grad, gradient=True)
            sections.append(_section("Upstream gradient", [upstream]))
        complete = []
        for edge in edges:
            terms = [*self._chain_rule(edge, vertex), *self._sum_over_paths(edge)]
            sections.append(_section(f"To {display_name(edge.source)}", terms))
            if self.paths[edge.source][-1][0] is edge:
                complete.append(edge.source)
        return self._step(
            "backward",
            _definition(vertex),
            sections,
            active=[vertex, *edges],
            gradients=[*edges, *complete],
        )

    def _chain_rule(self, edge: Edge, vertex: Vertex) -> list[Json]:
        """The local rule of one edge, and the contribution that it gives."""
        if vertex.op is None or edge.position is None:
            through = f"through all of {op_name(vertex)}" if vertex.op is None else "all its uses"
            return [_term(f"contribution, {through}", numbers=edge.share, gradient=True)]
        upstream = self._gradient(vertex)
        derivative = f"∂{display_name(vertex)}/∂{display_name(edge.source)}"
        if sum(other.source is edge.source for other in vertex.inputs) > 1:
            derivative = f"∂{display_name(vertex)}/∂(operand {edge.position + 1})"
        template = local_rule(vertex, edge.position)
        names = [display_name(other.source) for other in vertex.inputs]
        rule = template and _fill(template, names, display_name(vertex), upstream)

        if not vertex.op.elementwise:
            general = f"{upstream} times the Jacobian {derivative}, by the rule of {vertex.op.name}"
            terms = [_term("local rule", rule or general, is_text=True)]
            if template is not None:
                read = dict(zip("abc", [e.source for e in vertex.inputs], strict=False), y=vertex)
                terms += [_value_term(v) for key, v in read.items() if f"{{{key}}}" in template]
            elif edge.local is not None:
                label = f"Jacobian: a row for each element of {display_name(vertex)}"
                terms.append(_term(label, derivative, numbers=edge.local))
            return [*terms, _term("contribution", numbers=edge.share, gradient=True)]

        numbers, result = _operand_numbers(vertex), vertex.value and vertex.value.single()
        with_numbers = (
            _fill(template, numbers, result, "") if template and numbers and result else None
        )
        factors = [each and each.single() for each in (vertex.grad, edge.local)]
        product = " · ".join(atom(x).within() for x in factors if x) if all(factors) else None
        summed = ", summed over the broadcast axes" * (edge.source.shape != vertex.shape)
        return [
            _term("local rule", derivative, rule, with_numbers, numbers=edge.local),
            _term(
                f"contribution{summed}",
                f"{upstream} · {derivative}",
                product,
                numbers=edge.share,
                gradient=True,
            ),
        ]

    def _sum_over_paths(self, edge: Edge) -> list[Json]:
        """The sum of the contributions to an operand that has several, once the last is known."""
        source, paths = edge.source, self.paths[edge.source]
        if len(paths) == 1 or source.kind in ("module", "omitted"):
            return []
        arrived = [path for path, _ in paths].index(edge) + 1
        if arrived < len(paths):
            return [
                _remark(f"This is path {arrived} of {len(paths)} back to {display_name(source)}.")
            ]
        label, name = f"{len(paths)} paths meet", self._gradient(source)
        if self.graph.target is None or not all(path.share for path, _ in paths):
            return [_term(f"{label}; backward() left", name, numbers=source.grad, gradient=True)]
        shares = [path.share and path.share.single() for path, _ in paths]
        if all(shares):
            total = " + ".join(atom(share).within() for share in shares if share)
            return [_term(f"{label}: add them", name, total, numbers=source.grad, gradient=True)]
        earlier = [
            _term(
                f"earlier contribution, from {display_name(user)}",
                numbers=path.share,
                gradient=True,
            )
            for path, user in paths[:-1]
        ]
        return [*earlier, _term(f"{label}: add them", name, numbers=source.grad, gradient=True)]

    def _inspect(self, vertex: Vertex) -> Json:
        facts = [vertex.role, *vertex.remarks, describe_options(vertex)]
        facts += [f"in {call.path or call.type_name}" for call in vertex.scope[-1:]]
        if vertex.kind == "omitted":
            return {
                "title": op_name(vertex),
                "sections": [_section("", [*map(_remark, facts[1:])])],
            }
        facts[1:1] = [f"shape {vertex.shape}", str(vertex.dtype)]
        sections = [
            _section("", [_remark(", ".join(filter(None, facts)))]),
            _section("Value", [_term("", display_name(vertex), numbers=vertex.value)]),
        ]
        terms = [
            _term("as stored" * v.grad_is_stored, self._gradient(v), numbers=v.grad, gradient=True)
            for v in (vertex, *vertex.parameters)
            if v.grad is not None
        ]
        return {"title": _definition(vertex), "sections": [*sections, _section("Gradient", terms)]}

    def _gradient(self, vertex: Vertex) -> str:
        return f"∂{self.output}/∂{display_name(vertex)}"


def _definition(vertex: Vertex) -> str:
    if vertex.is_leaf or vertex.kind == "omitted":
        return display_name(vertex)
    operands = [atom(display_name(edge.source)) for edge in vertex.inputs]
    return f"{display_name(vertex)} = {apply(vertex, operands).text}"


def _operand_numbers(vertex: Vertex) -> list[str] | None:
    """The operands of an op on single numbers, to put in place of their names."""
    sources = [edge.source for edge in vertex.inputs]
    if vertex.op is None or not has_plain_operands(vertex):
        return None
    if any(s.was_updated or s.value_is_stored or s.kind == "module" for s in sources):
        return None  # What such a vertex shows need not be what the op read.
    numbers = [number for s in sources if s.value and (number := s.value.single())]
    return numbers if len(numbers) == len(sources) else None


def _fill(template: str, operands: Sequence[str], result: str, upstream: str) -> str:
    """A template from `rules` with its blanks filled in, in brackets where they need them."""
    names = dict(zip("abc", operands, strict=False), y=result)
    for key in names:
        if template != f"{{{key}}}" and f"({{{key}}})" not in template:
            names[key] = atom(names[key]).within()
    return template.format(**names, g=upstream if template.startswith("{g},") else f"({upstream})")


def _section(heading: str, terms: list[Json]) -> Json:
    return {"heading": heading, "terms": terms}


def _term(
    label: str,
    *forms: str | None,
    numbers: Numbers | None = None,
    gradient: bool = False,
    is_text: bool = False,
) -> Json:
    """A labelled equation: `forms` that are equal to each other, and last of all to `numbers`."""
    single = numbers and numbers.single()
    equal = list(dict.fromkeys(filter(None, [*forms, single])))
    term: Json = {"label": label, "forms": equal, "gradient": gradient}
    if numbers is None and not is_text:
        term["missing"] = True
    elif numbers is not None and not single:
        term.update(rows=numbers.rows(), statistics=numbers.array is None)
    return term


def _remark(line: str) -> Json:
    return _term(line, is_text=True)


def _value_term(vertex: Vertex) -> Json:
    if vertex.kind == "omitted":
        return _remark(f"one of {op_name(vertex)}")
    return _term("", display_name(vertex), numbers=vertex.value)
