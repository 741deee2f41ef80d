"""The engine stays small enough to read."""

import ast
from pathlib import Path

from tinygrad_mlp import core

FILES = sorted(Path(core.__file__).parent.rglob("*.py"))


def test_the_engine_has_at_most_1000_lines():
    assert sum(len(file.read_text("utf-8").splitlines()) for file in FILES) <= 1000


def test_it_imports_nothing_else_of_ours_but_the_methods_that_type_checkers_see():
    found = []
    for file in FILES:
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                found += [each.name for each in node.names if "tinygrad_mlp" in each.name]
            elif isinstance(node, ast.ImportFrom) and (
                node.level > 1 or "tinygrad_mlp" in (node.module or "")
            ):
                found.append(node.module)
    assert found == ["ops.methods"]
