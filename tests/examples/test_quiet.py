"""Right code never warns: the examples and the docs' code all run with our warnings as errors."""

import re
from pathlib import Path

import pytest

import tinygrad_mlp as tg
from tests.examples import scripts
from tests.test_docs import run_page

TRAP = "import tinygrad_mlp as tg\ndef main(): tg.grad(lambda x: (x * x).sqrt())(0.0)\n"


def test_a_test_runs_each_example():
    tests = "".join(file.read_text("utf-8") for file in Path(__file__).parent.glob("test_*.py"))
    assert set(re.findall(r'\brun\("(\w+)"', tests)) == {
        *[file.stem for file in scripts.EXAMPLES.glob("*.py")],
        "trap",
    }


def test_a_warning_fails_an_example_or_a_page(tmp_path, monkeypatch):
    monkeypatch.setattr(scripts, "EXAMPLES", tmp_path)
    (tmp_path / "trap.py").write_text(TRAP, "utf-8")
    (tmp_path / "trap.md").write_text(f"```python\n{TRAP}main()\n```\n", "utf-8")
    with pytest.raises(tg.UsageWarning):
        scripts.run("trap", tmp_path)
    with pytest.raises(tg.UsageWarning):
        run_page(tmp_path / "trap.md", tmp_path)
