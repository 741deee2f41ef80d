import runpy
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.browser
def test_one_script_makes_every_picture_and_the_gallery_shows_them(tmp_path):
    runpy.run_path(str(DOCS / "make_gallery.py"))["main"](tmp_path)
    made = {path.name for path in tmp_path.iterdir()}
    assert made == {path.name for path in (DOCS / "images").iterdir()} - {"benchmarks.svg"}
    gallery = (DOCS / "gallery.md").read_text("utf-8")
    assert [name for name in made if f"images/{name}" not in gallery] == []
