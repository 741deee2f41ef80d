"""The docs' Python blocks run, page by page, and their links lead somewhere."""

import contextlib
import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def pages(root):
    return [root / "README.md", *sorted((root / "docs").glob("*.md"))]


PAGES = pages(ROOT)


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def run_page(page, folder):
    """Run the page's blocks as one script in `folder`, and return its variables."""
    folder.mkdir(exist_ok=True)
    script = folder / "page.py"
    script.write_text("\n".join(blocks(page)), "utf-8")
    with contextlib.chdir(folder):
        return runpy.run_path(str(script), run_name="__main__")


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_code_runs(page, tmp_path):
    run_page(page, tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
