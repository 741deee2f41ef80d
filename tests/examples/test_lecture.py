from pathlib import Path

import pytest

NOTEBOOK = Path(__file__).parents[2] / "examples" / "backpropagation.ipynb"


@pytest.mark.slow
def test_the_lecture_runs_and_shows_each_kind_of_output(tmp_path, monkeypatch):
    import nbclient
    import nbformat

    monkeypatch.setenv("PYTHONPATH", str(NOTEBOOK.parents[1]))
    monkeypatch.delenv("MPLBACKEND", raising=False)
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    kinds = {kind for output in outputs for kind in output.get("data", ())}
    widget = "application/vnd.jupyter.widget-view+json"
    assert {"image/svg+xml", "image/png", "text/html", "text/latex", widget} <= kinds
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert (tmp_path / "out" / "neuron.pdf").exists()
