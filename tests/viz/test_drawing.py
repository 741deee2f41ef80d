import os
import subprocess
import sys

import pytest

from tests.viz.reading import leaf
from tinygrad_mlp import viz


@pytest.fixture
def drawing():
    return viz.draw(leaf(2.0, "θ") ** 2)


@pytest.mark.parametrize(
    ("suffix", "start"),
    [
        ("svg", b"<?xml"),
        ("PNG", b"\x89PNG"),
        ("pdf", b"%PDF"),
        ("dot", b"digraph"),
        ("html", b"<!doctype"),
    ],
)
def test_formats(drawing, tmp_path, suffix, start):
    path = tmp_path / "new folder" / f"图.{suffix}"
    assert drawing.save(str(path)) == path
    assert path.read_bytes().startswith(start)


def test_an_unknown_format_writes_nothing(drawing, tmp_path):
    with pytest.raises(ValueError, match=r"graph\.jpg.*\.svg"):
        drawing.save(tmp_path / "graph.jpg")
    assert not list(tmp_path.iterdir())


def test_a_very_wide_picture_still_makes_a_png(tmp_path):
    y = leaf(1.0, "x" * 3000)
    png = viz.draw(y * 2).save(tmp_path / "graph.png").read_bytes()
    assert 1000 < int.from_bytes(png[16:20]) < 2**15


def test_without_graphviz_source_works_and_the_error_helps(drawing, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "graph.svg").write_text("the old picture")
    with pytest.raises(ImportError, match=r'pip install "\.\[viz\]"'):
        drawing.save(tmp_path / "graph.svg")
    assert (tmp_path / "graph.svg").read_text() == "the old picture"
    assert drawing.save(tmp_path / "graph.dot").read_text("utf-8") == drawing.source


@pytest.mark.skipif(os.name != "posix", reason="the mock is a shell script")
def test_without_pygraphviz_a_dot_on_path_renders(drawing, tmp_path, monkeypatch):
    dot = tmp_path / "dot"
    dot.write_text('#!/bin/sh\necho "$@"\ncat\n')
    dot.chmod(0o755)
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert drawing.save(tmp_path / "g.svg").read_text("utf-8") == f"-Kdot -Tsvg\n{drawing.source}"


def render_in_a_new_process(**environment):
    """What it prints to stderr. Fontconfig reads its settings once in a process."""
    script = "import tinygrad_mlp as tg; tg.viz.draw(tg.ones(1))._repr_svg_()"
    command, environment = [sys.executable, "-c", script], {**os.environ, **environment}
    return subprocess.run(command, env=environment, capture_output=True, check=True).stderr


def test_rendering_prints_nothing():
    assert render_in_a_new_process() == b""


@pytest.mark.skipif(sys.platform != "linux", reason="other systems may not use Fontconfig")
def test_a_mistake_in_the_font_settings_is_still_reported(tmp_path):
    (tmp_path / "fonts.conf").write_text("<fontconfig><misspelt/></fontconfig>")
    assert b"misspelt" in render_in_a_new_process(FONTCONFIG_FILE=str(tmp_path / "fonts.conf"))


def test_four_threads_render_at_once():
    script = """
import itertools, re, threading, time
from concurrent.futures import ThreadPoolExecutor
import tinygrad_mlp as tg

def picture(drawing):
    return re.sub(r'id="a_.*?"', "", drawing._repr_svg_())  # Numbered on from the last picture.

pauses = itertools.cycle([0.2, 0, 0, 0, 0, 0])

def give_way(frame, event, function):
    # As on a busy machine, let others overtake a graph that is laid out but not yet drawn.
    if event == "c_return" and function.__name__ == "gvLayout":
        time.sleep(next(pauses))

models = [tg.nn.Sequential(*[tg.nn.Linear(2, 2) for _ in range(n)]) for n in (1, 2, 3, 4)]
drawings = [tg.viz.draw(model(tg.ones(2)).sum()) for model in models]
drawings += map(tg.viz.draw_network, models)
threading.setprofile(give_way)
with ThreadPoolExecutor(4) as pool:
    pictures = list(pool.map(picture, drawings * 3))
assert pictures == list(map(picture, drawings)) * 3
"""
    subprocess.run([sys.executable, "-c", script], check=True)  # A failure may abort the process.


def test_importing_viz_needs_no_extra():
    script = "import sys, tinygrad_mlp.viz; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"matplotlib", "pygraphviz", "graphviz", "sympy", "anywidget", "pypdf"} & set(
        modules
    )


@pytest.mark.slow
def test_drawings_display_in_a_notebook():
    import nbclient
    import nbformat

    cells = [
        "from tinygrad_mlp import Tensor, nn, viz\nviz.draw(Tensor(2.0, True, name='θ') ** 2)",
        "viz.draw_model(nn.MLP([2, 3, 1]), [[1.0, 2.0]])",
        "viz.draw_network(nn.MLP([2, 3, 1]))",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    nbclient.NotebookClient(notebook, timeout=120).execute()
    for cell, word in zip(notebook.cells, ["θ²", "0: Linear", "hidden"], strict=True):
        assert word in cell.outputs[-1].data["image/svg+xml"]
