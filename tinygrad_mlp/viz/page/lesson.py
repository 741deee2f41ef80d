"""What the step-through page shows at each step, and about each node, as data for its script."""

from collections.abc import Sequence
from typing import Any

from ..graph.equations import symbol_of
from ..graph.notation import describe_options, literal, op_name
from ..graph.rules import COMPLEX_GRADIENT
from ..graph.structure import Graph, Vertex
from ..numbers import format_number
from .steps import BackwardPass, forward_sections, origin_remarks, title_of, value_term
from .terms import Json, remark, section

NO_LESSON: Json = {"steps": [], "nodes": {}, "parameters": []}
"""For a picture that only pans and zooms."""


class Lesson:
    """Builds a panel of text for each step of the two passes, and one for each vertex.

    A panel has a title and sections. A section has a heading and terms: see `terms.term`.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph, self.ids, self.backward = graph, graph.ids(), BackwardPass(graph)
        ops = [vertex for vertex in graph.vertices if not vertex.is_leaf]
        self.forward_step = {vertex: number for number, vertex in enumerate(ops, 1)}

    def as_json(self) -> Json:
        vertices, paths, ops = self.graph.vertices, self.backward.paths, self.forward_step
        steps = [self._start(), *map(self._forward, ops)]
        if seeds := [vertex for vertex in vertices if vertex.grad and not paths[vertex]]:
            steps.append(self._seed(seeds))
        for vertex in reversed(ops):
            if any(e.reached for e in vertex.inputs) or any(p.grad for p in vertex.parameters):
                self.backward.step_of[vertex] = len(steps)
                steps.append(self._backward(vertex))
        return {
            "steps": steps,
            "nodes": {self.ids[vertex]: self._inspect(vertex) for vertex in vertices},
            "parameters": self._parameters(),
            "origin": self._origin(),
            "why_missing": self.graph.why_missing,
        }

    def _step(self, phase: str, title: str, sections: list[Json], **parts: Sequence[Any]) -> Json:
        """One step. `parts` are lists of vertices and edges.

        The `active` ones are highlighted. Those in `values` and `gradients` show theirs from this
        step on.
        """
        ids = {key: [self.ids[item] for item in items] for key, items in parts.items()}
        return {"phase": phase, "title": title, "sections": sections, **ids}

    def _start(self) -> Json:
        given = [vertex for vertex in self.graph.vertices if vertex.is_leaf]
        terms = [value_term(vertex) for vertex in given if literal(vertex) is None]
        terms = [alarm for vertex in given for alarm in origin_remarks(vertex, False)] + terms
        return self._step("start", "The values that are given", [section("", terms)], values=given)

    def _forward(self, vertex: Vertex) -> Json:
        shown, sections = [vertex, *vertex.inputs], forward_sections(vertex)
        return self._step("forward", title_of(vertex), sections, active=shown, values=shown)

    def _seed(self, seeds: list[Vertex]) -> Json:
        title = f"The backward pass starts at {', '.join(symbol_of(x).text for x in seeds)}"
        sections = [section("", [*map(self.backward.gradient_term, seeds)])]
        if any(vertex.dtype.kind == "c" for vertex in self.graph.vertices):
            sections.append(section("Notation", [remark(COMPLEX_GRADIENT)]))
        return self._step("backward", title, sections, active=seeds, gradients=seeds)

    def _backward(self, vertex: Vertex) -> Json:
        edges = [edge for edge in vertex.inputs if edge.reached]
        complete = [e.source for e in edges if self.backward.paths[e.source][-1][0] is e]
        return self._step(
            "backward",
            title_of(vertex),
            self.backward.sections(vertex),
            active=[vertex, *edges],
            gradients=[vertex, *edges, *complete],
        )

    def _inspect(self, vertex: Vertex) -> Json:
        is_whole = vertex.kind != "omitted"
        facts = [vertex.role, f"shape {vertex.shape}", str(vertex.dtype)] * is_whole
        facts += [*vertex.remarks, describe_options(vertex)]
        facts += [f"in {call.path or call.type_name}" for call in vertex.scope[-1:]]
        about = [remark(", ".join(filter(None, facts)))]
        about += [*origin_remarks(vertex, False), *origin_remarks(vertex, True)]
        for name, steps in (("forward", self.forward_step), ("backward", self.backward.step_of)):
            if vertex in steps:
                about.append(remark(f"Go to its {name} step", step=steps[vertex]))
        gradients = [
            self._gradient(each) for each in (vertex, *vertex.parameters) if each.grad is not None
        ]
        sections = [section("", about), section("Value", [value_term(vertex)] * is_whole)]
        words = [op_name(vertex), *[f"{call.path} {call.type_name}" for call in vertex.scope[1:]]]
        return {
            "title": title_of(vertex),
            "words": " ".join(words) if literal(vertex) is None else None,  # More to search.
            "sections": [*sections, section("Gradient", gradients)],
        }

    def _gradient(self, vertex: Vertex) -> Json:
        return self.backward.gradient_term(vertex, "as stored" * vertex.grad_is_stored)

    def _parameters(self) -> list[Json]:
        """Each leads to its own node. One that has none brings a panel of its own."""
        found: dict[int, Json] = {}
        for vertex in self.graph.vertices:
            is_trained = vertex.kind == "parameter" or (vertex.kind == "input" and vertex.grad)
            own = [vertex] if is_trained else vertex.parameters
            for each in [twin for first in own for twin in (first, *first.twins)]:
                size = [f"|grad| {format_number(each.grad.peak, 2)}"] if each.grad else []
                name = symbol_of(each).text
                facts = ", ".join([str(each.shape), *each.remarks, *size])
                entry: Json = {"name": name, "facts": facts, "node": self.ids[vertex]}
                if each is not vertex:
                    about = f"{each.kind}, {facts}. The marked node stands for it and others."
                    gradient = [self._gradient(each)] if each.grad else []
                    sections = [section("", [remark(about)]), section("Gradient", gradient)]
                    entry["panel"] = {"title": name, "sections": sections}
                found.setdefault(each.serial, entry)
        return list(found.values())

    def _origin(self) -> Json | None:
        for vertex in self.graph.vertices:
            if (origin := vertex.origin) is not None:
                steps = self.backward.step_of if origin.is_in_gradient else self.forward_step
                step = steps.get(vertex, 0)
                return {"fault": origin.fault, "step": step, "node": self.ids[vertex]}
        return None
