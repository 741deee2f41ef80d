"""The docs' Python blocks run, page by page, and their links lead somewhere."""

import contextlib
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parent.parent


def pages(root):
    return [root / "README.md", *sorted((root / "docs").glob("*.md"))]


PAGES = pages(ROOT)


def all_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def blocks(page):
    return [block for block in all_blocks(page) if block not in pytest_files(page)]


def run_page(page, folder):
    """Run the page's blocks as one script in `folder`, and return its variables."""
    folder.mkdir(exist_ok=True)
    script = folder / "page.py"
    script.write_text("\n".join(blocks(page)), "utf-8")
    with contextlib.chdir(folder):
        try:
            return runpy.run_path(str(script), run_name="__main__")
        finally:
            plt.close("all")


def pytest_files(page):
    """The blocks that are whole pytest files, and so no part of the page's script."""
    return [block for block in all_blocks(page) if "\ndef test_" in block]


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_code_runs(page, tmp_path):
    if page.name in ("tables.md", "guide-table.md"):
        pytest.importorskip("onnxruntime")  # Some platforms have no wheel of it.
    run_page(page, tmp_path)


def with_marks(source):
    libraries = re.findall(r"^import (torch|jax)$", source, re.MULTILINE)
    marks = [getattr(pytest.mark, library) for library in libraries]
    return pytest.param(source, marks=marks, id=re.search(r"def (test_\w+)", source)[1])


@pytest.mark.parametrize("source", [with_marks(x) for page in PAGES for x in pytest_files(page)])
def test_pytest_files_pass(source):
    exec(source, namespace := {})
    (test,) = [value for name, value in namespace.items() if name.startswith("test_")]
    test()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_stated_sizes_are_true():
    text = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    stated = re.search(r"has about ([\d,]+) lines.*which has about ([\d,]+)", text).groups()
    for folder, size in zip(["tinygrad_mlp", "tinygrad_mlp/core"], stated, strict=True):
        lines = sum(file.read_bytes().count(b"\n") for file in (ROOT / folder).rglob("*.py"))
        assert lines == pytest.approx(int(size.replace(",", "")), rel=0.05)
        assert size in PAGES[0].read_text("utf-8")


def test_the_package_and_the_manual_do_not_grow():
    files = (ROOT / "tinygrad_mlp").rglob("*.py")
    assert sum(file.read_bytes().count(b"\n") for file in files) <= 63_000
    assert sum(len(page.read_text("utf-8").split()) for page in PAGES[1:]) <= 27_000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_placeholder_is_left(page):
    assert re.findall(r"^[A-Z]{4,}$", page.read_text("utf-8"), re.MULTILINE) == []
