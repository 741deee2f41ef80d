"""What the step-through page says of an op, in the forward pass and in the backward pass."""

import math
from collections import defaultdict

from ..graph.equations import (
    Form,
    Symbol,
    call_of,
    filled,
    formula_of,
    meaning_of,
    operands_of,
    plain,
    symbol_of,
    written,
)
from ..graph.notation import (
    PRODUCT,
    atom,
    built_in_name,
    describe_options,
    has_plain_operands,
    literal,
    op_name,
)
from ..graph.rules import NOTATION, contribution, definition, has_derivative, local_rule
from ..graph.structure import Edge, Graph, Vertex
from ..numbers import Numbers, format_number
from .terms import Json, enough_digits, remark, section, term

_MOST_ADDENDS = 4  # A longer sum of contributions is not written out.
_LONGEST_SUM = 6  # Of the products that are written out for one element of a matrix product.


def title_of(vertex: Vertex) -> str:
    if vertex.is_leaf or vertex.kind == "omitted":
        return op_name(vertex) if vertex.kind == "omitted" else symbol_of(vertex).text
    return f"{symbol_of(vertex).text} = {plain(formula_of(vertex))}"


def forward_sections(vertex: Vertex) -> list[Json]:
    if vertex.kind == "omitted":
        return [section("", [*map(remark, vertex.remarks), *origin_remarks(vertex, False)])]
    call, meaning = call_of(vertex, operands_of(vertex)), meaning_of(vertex)
    forms = [[symbol_of(vertex)], None if built_in_name(vertex.op) == "linear" else call, meaning]
    label = describe_options(vertex) or _which(vertex)
    terms = [term(label, *forms, _with_numbers(vertex), numbers=vertex.value)]
    terms += [*_first_element(vertex), *_notation_in(meaning), *origin_remarks(vertex, False)]
    sources = dict.fromkeys(e.source for e in vertex.inputs if literal(e.source) is None)
    return [section("", terms), section("Operands", [*map(value_term, sources)])]


def value_term(vertex: Vertex) -> Json:
    if vertex.kind == "omitted":
        return remark(f"… is one of the {op_name(vertex)}.")
    return term(_which(vertex), [symbol_of(vertex)], numbers=vertex.value)


def _which(vertex: Vertex) -> str:
    return f"in the first of {len(vertex.twins) + 1} repeats" if vertex.twins else ""


def origin_remarks(vertex: Vertex, in_gradient: bool) -> list[Json]:
    origin = vertex.origin
    if origin is None or origin.is_in_gradient != in_gradient:
        return []
    why = "It was given so." if vertex.is_leaf else "All that comes before it is finite."
    return [remark(f"{origin.describe(vertex.kind != 'op')}. {why}") | {"alarm": True}]


def _notation_in(form: Form | None) -> list[Json]:
    """The notes on notation that a form needs. ᵀ needs none on a matrix."""
    notation = "".join(symbol.text for symbol in form or () if not symbol.shape)
    has_batch = any(len(symbol.shape) > 2 for symbol in form or ())
    return [remark(note) for sign, note in NOTATION.items() if has_batch and sign in notation]


def _single_operands(vertex: Vertex) -> list[Numbers] | None:
    """The operands of an op on single numbers, to put in place of their names."""
    sources = [edge.source for edge in vertex.inputs]
    if vertex.op is None or not has_plain_operands(vertex):
        return None
    if any(s.was_updated or s.value_is_stored or s.kind == "module" for s in sources):
        return None  # What such a vertex shows need not be what the op read.
    numbers = [s.value for s in sources if s.value and math.prod(s.shape) == 1]
    return numbers if len(numbers) == len(sources) else None


def _with_numbers(vertex: Vertex) -> Form | None:
    numbers, op, digits = _single_operands(vertex), vertex.op, None
    if numbers is None or op is None or vertex.value is None:
        return None
    if built_in_name(op) and op.elementwise and len(numbers) == len(op.rules):
        digits = enough_digits(lambda *x: op.forward(*x, **vertex.options), numbers, vertex.value)
    operands = [Symbol(each.single(digits) or "") for each in numbers]
    if built_in_name(op) == "linear" and (template := definition(vertex)):
        return filled(template.replace("ᵀ", ""), dict(zip("abc", operands, strict=False)))
    return call_of(vertex, operands)


def _first_element(vertex: Vertex) -> list[Json]:
    """One element of a matrix product, worked out."""
    name, sources = built_in_name(vertex.op), [edge.source for edge in vertex.inputs]
    values = [s.value for s in sources if s.value and not (s.was_updated or s.value_is_stored)]
    if name not in ("linear", "matmul") or not has_plain_operands(vertex) or not vertex.value:
        return []
    if len(values) < len(sources) or not all(x.is_whole for x in values):
        return []
    left, right, *bias = [each.corner for each in values]
    if not 1 < left.shape[-1] <= _LONGEST_SUM:
        return []
    right = right if name == "linear" or right.ndim == 1 else right.swapaxes(-1, -2)
    pairs = zip(*[x.reshape(-1, left.shape[-1])[0].tolist() for x in (left, right)], strict=True)

    digits = vertex.value.digits

    def number(x: complex) -> str:
        return atom(format_number(x, digits or 4)).within()

    addends = [f"{number(a)} · {number(b)}" for a, b in pairs] + [number(b.item(0)) for b in bias]
    index = f"[{', '.join('0' * len(vertex.shape))}]" * bool(vertex.shape)
    label = f"for example: a row of {symbol_of(sources[0]).text} times a "
    label += f"{'row' if name == 'linear' else 'column'} of {symbol_of(sources[1]).text}"
    forms = [symbol_of(vertex)._replace(shape=()), Symbol(index)], [Symbol(" + ".join(addends))]
    return [term(label, *forms, numbers=Numbers.of(vertex.value.corner.flat[0], digits))]


class BackwardPass:
    def __init__(self, graph: Graph) -> None:
        self.has_target = graph.target is not None
        self.output = symbol_of(graph.target).text if graph.target else "output"
        self.paths = defaultdict[Vertex, list[tuple[Edge, Vertex]]](list)  # In backward order.
        self.step_of: dict[Vertex, int] = {}  # The lesson fills this in, as it goes.
        for user in reversed(graph.vertices):
            for edge in user.inputs:
                if edge.reached:
                    self.paths[edge.source].append((edge, user))

    def gradient(self, vertex: Vertex) -> Symbol:
        return _derivative(self.output, symbol_of(vertex).text)._replace(shape=vertex.shape)

    def gradient_term(self, vertex: Vertex, label: str = "") -> Json:
        return term(label, [self.gradient(vertex)], numbers=vertex.grad, gradient=True)

    def sections(self, vertex: Vertex) -> list[Json]:
        found = [section("", origin_remarks(vertex, True))]
        if vertex.kind != "omitted":
            found.append(section("Upstream gradient", [self.gradient_term(vertex)]))
        for edge in vertex.inputs:
            if edge.reached:
                terms = [*self._chain_rule(edge, vertex), *self._sum_over_paths(edge)]
                found.append(section(f"To {symbol_of(edge.source).text}", terms))
        parameters = [p for p in vertex.parameters if p.grad] * (vertex.kind == "module")
        return [*found, section("To its parameters", [*map(self.gradient_term, parameters)])]

    def _share(self, edge: Edge, user: Vertex) -> Symbol:
        """What one edge contributes. That is the whole gradient, unless other paths meet it."""
        whole = self.gradient(edge.source)
        if len(self.paths[edge.source]) == 1:
            return whole
        via = symbol_of(user).text
        if sum(other.source is edge.source for other in user.inputs) > 1:
            via += f", operand {user.inputs.index(edge) + 1}"
        return Symbol(f"{whole.text} (via {via})", whole.shape, (*whole.names, via))

    def _chain_rule(self, edge: Edge, vertex: Vertex) -> list[Json]:
        """The local rule of one edge, and the contribution that it gives."""
        left = [self._share(edge, vertex)]
        if edge.source.kind == "omitted":
            left = [left[0]._replace(shape=edge.share.shape if edge.share else ())]
        if vertex.op is None or edge.position is None:
            how = f"through all of {op_name(vertex)}" if vertex.op is None else "of all its uses"
            return [term(f"contribution {how}", left, numbers=edge.share, gradient=True)]
        operand = symbol_of(edge.source).text
        if sum(other.source is edge.source for other in vertex.inputs) > 1:
            operand = f"operand {edge.position + 1}"
        derivative = _derivative(symbol_of(vertex).text, operand)
        read = dict(zip("abc", [e.source for e in vertex.inputs], strict=False), y=vertex)
        symbols = {key: symbol_of(each) for key, each in read.items()}
        symbols |= {"g": self.gradient(vertex), "d": derivative._replace(shape=vertex.shape)}
        template = local_rule(vertex, edge.position)
        summed = ", summed over the broadcast axes" * (edge.source.shape != vertex.shape)

        if vertex.op.elementwise and has_derivative(vertex):
            rule = [filled("{d}", symbols), filled(template, symbols) if template else None]
            local = term("local rule", *rule, _rule_in_numbers(vertex, edge), numbers=edge.local)
            chain = contribution("{g} · {d}", vertex, edge.source)
            product = filled(f"sum({chain})" if summed else chain, symbols)
            forms = [left, product, _product_in_numbers(chain, vertex.grad, edge.local)]
            each = ", element by element" * (math.prod(vertex.shape) > 1)
            share = term(f"chain rule{each}{summed}", *forms, numbers=edge.share, gradient=True)
            return [local, share, *_zero_times_infinity(vertex.grad, edge)]

        if template is None and vertex.dtype.kind == "c":  # It need not have a complex Jacobian.
            label = f"chain rule, by the rule of {vertex.op.name}"
            return [term(label, left, numbers=edge.share, gradient=True)]
        if template is None:
            sides = math.prod(vertex.shape), math.prod(left[0].shape)
            symbols["d"] = derivative._replace(shape=sides)
            label = f"chain rule, by the rule of {vertex.op.name}, with the elements in a row"
            terms = [
                term(label, left, filled("{g} @ {d}", symbols), numbers=edge.share, gradient=True)
            ]
            if edge.local is not None:
                label = f"Jacobian: a row for each element of {symbols['y'].text}"
                terms.append(term(label, [symbols["d"]], numbers=edge.local))
            return terms
        form = filled(contribution(template, vertex, edge.source), symbols)
        is_batch = built_in_name(vertex.op) == "matmul" and "rows" not in template
        summed *= is_batch and len(vertex.shape) > 2 and left[0].shape[:-2] != vertex.shape[:-2]
        terms = [term(f"chain rule{summed}", left, form, numbers=edge.share, gradient=True)]
        operands = [value_term(each) for key, each in read.items() if f"{{{key}}}" in template]
        return [*terms, *_notation_in(form), *operands]

    def _sum_over_paths(self, edge: Edge) -> list[Json]:
        """The sum of the contributions to an operand that has several, once the last is known."""
        source, paths = edge.source, self.paths[edge.source]
        if len(paths) == 1 or source.kind in ("module", "omitted") or source.twins:
            return []
        arrived, name = [path for path, _ in paths].index(edge) + 1, symbol_of(source).text
        if arrived < len(paths):
            return [remark(f"This is path {arrived} of {len(paths)} back to {name}.")]
        label, left = f"{len(paths)} paths meet", [self.gradient(source)]
        shares = [path.share for path, _ in paths if path.share]
        if not self.has_target or len(shares) < len(paths):
            return [term(f"{label}; backward() left", left, numbers=source.grad, gradient=True)]
        symbols = [self._share(*path) for path in paths]
        earlier = [
            term(f"from step {self.step_of[user]}", [symbol], numbers=path.share, gradient=True)
            | {"step": self.step_of[user]}
            for (path, user), symbol in zip(paths[:-1], symbols, strict=False)
        ]
        forms = [left, _sum_of(symbols)]
        if len(paths) > _MOST_ADDENDS:
            forms[1] = _sum_of([symbols[0], Symbol("…"), symbols[-1]])
        elif source.grad and math.prod(source.shape) == 1:
            digits = enough_digits(lambda *x: sum(x), shares, source.grad)
            forms.append(_sum_of([Symbol(share.single(digits) or "") for share in shares]))
        total = term(f"{label}: add them", *forms, numbers=source.grad, gradient=True)
        return [*earlier, total] if len(paths) <= _MOST_ADDENDS else [total, *earlier]


def _derivative(of: str, by: str) -> Symbol:
    return Symbol(f"∂{atom(of).within()}/∂{atom(by).within()}", names=(of, by))


def _sum_of(symbols: list[Symbol]) -> Form:
    return written(lambda addends: " + ".join(each.within(PRODUCT) for each in addends), symbols)


def _rule_in_numbers(vertex: Vertex, edge: Edge) -> Form | None:
    numbers, op, position = _single_operands(vertex), vertex.op, edge.position or 0
    template = local_rule(vertex, position)
    if not (numbers and template and op and vertex.value and edge.local):
        return None
    rule, known = op.rules[position], [vertex.value, *numbers]
    assert rule is not None
    digits = enough_digits(
        lambda y, *x: rule(y * 0 + 1, y, *x, **vertex.options), known, edge.local
    )
    symbols = [Symbol(each.single(digits) or "") for each in known]
    return filled(template, dict(zip("yabc", symbols, strict=False)))


def _product_in_numbers(chain: str, grad: Numbers | None, local: Numbers | None) -> Form | None:
    factors = [each.single() if each else None for each in (grad, local)]
    if not all(factors):
        return None
    return filled(chain, {key: Symbol(x or "") for key, x in zip("gd", factors, strict=True)})


def _zero_times_infinity(grad: Numbers | None, edge: Edge) -> list[Json]:
    if not (grad and edge.local and edge.share):
        return []
    if math.isnan(edge.share.peak) and not math.isnan(grad.peak + edge.local.peak):
        return [remark("Here an infinity turns into a NaN.") | {"alarm": True}]
    if math.isfinite(grad.peak + edge.local.peak) or not math.isfinite(edge.share.peak):
        return []
    why = "A mask, an index or a branch not taken has cut this path off, however steep it is."
    return [remark(f"Here 0 · ∞ counts as 0, and not as NaN. {why}")]
