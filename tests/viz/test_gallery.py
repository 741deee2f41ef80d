import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.browser
def test_one_script_makes_every_picture_and_a_page_shows_each(tmp_path):
    def pictures(folder):
        return {path.relative_to(folder).as_posix() for path in folder.rglob("*.*")}

    runpy.run_path(str(DOCS / "make_gallery.py"))["main"](tmp_path)
    assert pictures(tmp_path) == pictures(DOCS / "images") - {"benchmarks.svg"}
    pages = [DOCS.parent / "README.md", *DOCS.glob("*.md")]
    text = "".join(page.read_text("utf-8") for page in pages)
    assert [name for name in pictures(tmp_path) if f"images/{name}" not in text] == []
