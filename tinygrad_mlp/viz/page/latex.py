"""Equations as LaTeX, for amsmath or MathJax."""

import functools
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from ..graph.equations import Form, Symbol, plain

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
    r"(?P<mantissa>[0-9.]+)e(?P<decade>−?[0-9]+)"
    r"|(?P<raised>[⁰¹²³⁴⁵⁶⁷⁸⁹]+)"
    r"|(?P<function>[^\W\d_ᵀΣ]\w*)(?=\()"
    r"|(?P<words> ?[A-Za-z]{2,}(?![\w(])(?: [A-Za-z]+(?![\w(]))* ?)"
    r"|.",
    re.DOTALL,
)
_CAPITALS = set("ΓΔΘΛΞΠΣΥΦΨΩ")  # LaTeX writes the other Greek ones as Latin letters.


def equation_as_latex(forms: Sequence[Form], matrices: Sequence[dict[str, Any]]) -> str:
    sides = [*map(_side, forms)]
    slices = [
        (f"{each['index']}\\colon " if each["index"] else "")
        + r"\begin{bmatrix} "
        + r" \\ ".join(" & ".join(map(_notation, row)) for row in each["rows"])
        + r" \end{bmatrix}"
        for each in matrices
    ]
    return " = ".join(filter(None, [*sides, r",\; ".join(slices)]))


def _side(form: Form) -> str:
    latex = _raised("".join(map(_symbol, form)))
    texts = [plain(form), *[symbol.text for symbol in form if symbol.names]]
    if r"\frac" in latex and all(text.count("(") == text.count(")") for text in texts):
        latex = latex.replace("(", r"\left(").replace(")", r"\right)")
    return re.sub(r"(?<!\\) +", " ", latex)


def _symbol(symbol: Symbol) -> str:
    if len(symbol.names) < 2:
        return f"{{{_name(symbol.names[0])}}}" if symbol.names else _notation(symbol.text)
    of, by, *via = map(_name, symbol.names)
    fraction = rf"\frac{{\partial {of}}}{{\partial {by}}}"
    return rf"\left.{fraction}\right|_{{\text{{via }} {via[0]}}}" if via else fraction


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
def _notation(text: str) -> str:
    """Signs, numbers, functions and the words of a rule."""

    def token(match: re.Match[str]) -> str:
        if match["mantissa"]:
            return rf"{{{match['mantissa']} \times 10^{{{match['decade'].replace('−', '-')}}}}}"
        if match["raised"]:
            return f"^{{{unicodedata.normalize('NFKC', match['raised'])}}}"
        if match["function"]:
            return rf"\operatorname{{{match['function'].replace('_', _SIGNS['_'])}}}"
        if match["words"]:
            return rf"\text{{{match['words']}}}"
        return "\0" if match[0] == "^" else _SIGNS.get(match[0], match[0])

    return _TOKENS.sub(token, text)


def _raised(latex: str) -> str:
    """Put in braces what follows each ^: one name, number or bracket."""
    while (start := latex.rfind("\0")) >= 0:
        rest, depth = latex[start + 1 :].lstrip(), 0
        end = len(rest)
        for at, sign in enumerate(rest):
            depth += (sign in "({") - (sign in ")}") if rest[at - 1 : at] != "\\" else 0
            if depth == 0 and (sign in ")}" or rest[at + 1 : at + 2] not in set("0123456789.")):
                end = at + 1
                break
        exponent = rest[1 : end - 1] if rest[:1] in "({" else rest[:end]
        latex = f"{latex[:start].rstrip()}^{{{exponent}}}{rest[end:]}"
    return latex
