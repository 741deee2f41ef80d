"""Reading a drawing back, as Graphviz has rendered it."""

import json
import re
from typing import NamedTuple
from xml.etree import ElementTree

from tinygrad_mlp import Tensor

SVG = "{http://www.w3.org/2000/svg}"

AWKWARD_NAMES = [
    "w\\",
    "<f> <g>",
    "a:b",
    'say "hi"',
    "it's",
    "\\N\\G\\l\\n\\\\",
    "&amp; &#65; &",
    "{a|b} $x$ ${y}",
    "θ₁ Ωμέγα",
    "权重",
    "two  spaces",
    "</font></td><td>",
    "</script><script>window.hacked = 1</script>",
    "<!-- ]]> -->",
    "<img src=x onerror='window.hacked = 1'>",
]


def leaf(value, name=None):
    return Tensor(value, requires_grad=True, name=name)


def named(name, tensor):
    tensor.name = name
    return tensor


def number(text):
    return float(text.replace("−", "-").replace("∞", "inf"))


def texts(element):
    # Graphviz writes the second of two spaces as a no-break space.
    return [(t.text or "").replace("\xa0", " ") for t in element.iter(f"{SVG}text")]


class Line(NamedTuple):
    tail: str  # The heading of the node at each end.
    head: str
    label: str
    colour: str
    width: float
    is_broken: bool


class Picture:
    def __init__(self, drawing):
        self.root = ElementTree.fromstring(drawing._repr_svg_())
        self.forks = dict(self._title(g).split("->")[::-1] for g in self._groups("trunk"))
        self.groups = {self._title(g): g for g in self._groups("node") if texts(g)}
        self.nodes = [texts(g) for g in self.groups.values()]
        self.headings = [lines[0] for lines in self.nodes]
        cards = [g for g in self.groups.values() if "tag" not in g.get("class").split()]
        self.results = {texts(g)[0].partition(" = ")[0] for g in cards}
        self.boxes = [texts(g) for g in self._groups("cluster")]
        self.edges = [self._line(g) for g in self._groups("edge") if "trunk" not in g.get("class")]
        self.text = "\n".join(texts(self.root))

    def _groups(self, kind):
        return [g for g in self.root.iter(f"{SVG}g") if kind in g.get("class", "").split()]

    def _title(self, group):
        return group.find(f"{SVG}title").text

    def _heading(self, end):
        return self._heading(self.forks[end]) if end in self.forks else texts(self.groups[end])[0]

    def _line(self, group):
        ends = [self._heading(end) for end in self._title(group).split("->")]
        if "reversed" in group.get("class"):
            ends.reverse()
        path = next(group.iter(f"{SVG}path"))
        look = path.get("stroke"), float(path.get("stroke-width", 1))
        return Line(*ends, "".join(texts(group)).strip(), *look, "stroke-dasharray" in path.attrib)

    def group(self, heading):
        """The one node with this heading, or with this on one side of its equals sign."""
        (group,) = (
            group
            for group in self.groups.values()
            if heading in (texts(group)[0], *texts(group)[0].split(" = "))
            if "tag" not in group.get("class").split() or heading not in self.results
        )
        return group

    def node(self, heading):
        return texts(self.group(heading))

    def part(self, heading, title):
        """The texts in the value or gradient part of a node, without their label."""
        links = self.group(heading).iter(f"{SVG}a")
        parts = [a for a in links if a.get("{http://www.w3.org/1999/xlink}title") == title]
        return texts(parts[0])[1:] if parts else None

    def value(self, heading):
        return [number(text) for text in self.part(heading, "value")]

    def grad(self, heading):
        found = self.part(heading, "gradient")
        return found and [number(text) for text in found]


def lesson(drawing, folder):
    """The data that the step-through page holds."""
    page = drawing.save(folder / "page.html").read_text("utf-8")
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page, re.DOTALL)[1])
