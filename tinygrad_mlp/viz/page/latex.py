"""Equations as LaTeX, for amsmath or MathJax."""

import functools
import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from ..graph.equations import Form, Symbol

_SIGNS = {
    "−": "-",
    "·": r"\cdot ",
    "@": r"\,",
    "ᵀ": r"^{\top}",
    "Σ": r"\sum ",
    "∞": r"\infty ",
    "…": r"\dots ",
    "⋯": r"\cdots ",
    "⋮": r"\vdots ",
    "⋱": r"\ddots ",
    **{sign: "\\" + sign for sign in "{}_#$%&"},
    "\\": r"\backslash ",
    "^": r"\wedge ",
    "~": r"\sim ",
    "\n": " ",
}
_TOKENS = re.compile(
    r"(?P<number>[0-9][0-9.]*)(?:e(?P<decade>−?[0-9]+))?"
    r"|(?P<raised>[⁰¹²³⁴⁵⁶⁷⁸⁹]+)"
    r"|(?P<function>[^\W\d_ᵀΣ]\w*)(?=\()"
    r"|(?P<words> ?[A-Za-z]{2,}(?![\w(])(?: [A-Za-z]+(?![\w(]))* ?)"
    r"|.",
    re.DOTALL,
)
_CAPITALS = set("ΓΔΘΛΞΠΣΥΦΨΩ")  # LaTeX writes the other Greek ones as Latin letters.


def equation_as_latex(forms: Sequence[Form], matrices: Sequence[dict[str, Any]], ndim: int) -> str:
    """A vector is written as a list, since NumPy's is neither a row nor a column."""
    slices = []
    for matrix in matrices:
        rows = [[_side([Symbol(x)]) for x in row] for row in matrix["rows"]]
        body = r" \\ ".join(map(" & ".join, rows))
        whole = rf"\begin{{bmatrix}} {body} \end{{bmatrix}}"
        index = f"{matrix['index']}\\colon " if matrix["index"] else ""
        slices.append(index + whole if ndim > 1 else "[" + r",\; ".join(rows[0]) + "]")
    return " = ".join(filter(None, [*map(_side, forms), r",\; ".join(slices)]))


def _side(form: Form) -> str:
    tokens = [x for symbol in form for x in _tokens(symbol)]
    if len(tokens) > 1 + (tokens[:1] == ["-"]):  # In 1 / 2e−7, the divisor must stay one number.
        tokens = [f"{{({x})}}" if r"\times" in x else x for x in tokens]
    if sum(math.prod(symbol.shape) > 1 for symbol in form) > 1:  # A dot would be a matrix product.
        tokens = [r"\odot " if x == _SIGNS["·"] else x for x in tokens]
    groups: list[list[str]] = [[]]  # The tokens so far, of each bracket that is open.
    for token in tokens:
        if token == "(":
            groups.append([])
        elif token == ")" and len(groups) > 1:
            inner = "".join(groups.pop())
            left, right = (r"\left(", r"\right)") if r"\frac" in inner else "()"
            _append(groups[-1], left + inner + right, inner)
        else:
            _append(groups[-1], token, token)
    return re.sub(r"(?<!\\) +", " ", "(".join(map("".join, groups))).strip()


def _append(tokens: list[str], latex: str, as_exponent: str) -> None:
    if tokens[-1:] != ["^"]:
        tokens.append(latex)
    elif latex != " ":
        tokens[-1] = f"^{{{as_exponent}}}"


def _tokens(symbol: Symbol) -> Sequence[str]:
    if len(symbol.names) < 2:
        return [f"{{{_name(symbol.names[0])}}}"] if symbol.names else _notation(symbol.text)
    of, by, *via = map(_name, symbol.names)
    fraction = rf"\frac{{\partial {of}}}{{\partial {by}}}"
    return [rf"\left.{fraction}\right|_{{\text{{via }} {via[0]}}}" if via else fraction]


@functools.lru_cache(maxsize=1024)
def _name(name: str) -> str:
    """`w1`, `w_1` and `w₁` get a subscript. Any other text stays as it is."""
    parts = re.fullmatch(r"([^\W\d_₀-₉]+)_?([0-9₀-₉]*)(₍[₀-₉]+₎)?", name)
    stem, index = (parts[1], parts[2] + (parts[3] or "")) if parts else (name, "")
    letters = "".join(_SIGNS.get(x) or _greek(x) or x.replace(" ", r"\ ") for x in stem)
    letters = letters if len(stem) == 1 else rf"\mathrm{{{letters}}}"
    return letters + f"_{{{unicodedata.normalize('NFKC', index)}}}" * bool(index)


def _greek(letter: str) -> str | None:
    if not ("α" <= letter <= "ω" and letter not in "οςλ") and letter not in _CAPITALS - {"Λ"}:
        return {"λ": r"\lambda ", "Λ": r"\Lambda "}.get(letter)  # Unicode spells them "lamda".
    word = unicodedata.name(letter).split()[-1]
    return f"\\{word.lower() if letter.islower() else word.title()} "


@functools.lru_cache(maxsize=4096)
def _notation(text: str) -> tuple[str, ...]:
    """Signs, numbers, functions and the words of a rule, one token each."""

    def token(match: re.Match[str]) -> str:
        if match["decade"]:
            return rf"{match['number']} \times 10^{{{match['decade'].replace('−', '-')}}}"
        if match["raised"]:
            return f"^{{{unicodedata.normalize('NFKC', match['raised'])}}}"
        if match["function"]:
            return rf"\operatorname{{{match['function'].replace('_', _SIGNS['_'])}}}"
        if match["words"]:
            return rf"\text{{{match['words']}}}"
        return "^" if match[0] == "^" else _SIGNS.get(match[0], match[0])

    return tuple(map(token, _TOKENS.finditer(text.replace(" ^ ", "^"))))
