"""A notebook that runs in a JupyterLab of its own, in a real browser."""

import contextlib
import json
import os
import re
import secrets
import subprocess
import sys
import time
from pathlib import Path

OPTIONS = [
    *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
    # It has no call to make outside this machine.
    "--LabApp.news_url=None",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    "--LabApp.extension_manager=readonly",
]


@contextlib.contextmanager
def jupyterlab(browser, cells, folder, height):
    """Gives the page, once it has been told to run all the cells."""
    import nbformat

    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, folder / "lecture.ipynb")
    homes = {f"JUPYTER_{x}_DIR": str(folder / x) for x in ("CONFIG", "DATA", "RUNTIME")}
    environment = os.environ | homes | {"PYTHONPATH": str(Path(__file__).parents[2])}
    token = f"--IdentityProvider.token={secrets.token_hex()}"
    command = [sys.executable, "-m", "jupyterlab", *OPTIONS, token]
    with subprocess.Popen(
        command, cwd=folder, env=environment, stderr=subprocess.DEVNULL
    ) as server:
        try:
            while not any(folder.glob("RUNTIME/jpserver-*-open.html")):
                assert server.poll() is None, "JupyterLab did not start"
                time.sleep(0.2)
            info = json.loads(next(folder.glob("RUNTIME/jpserver-*.json")).read_text())
            page = browser.new_page(viewport={"width": 1400, "height": height})
            page.set_default_timeout(90_000)
            page.goto(f"{info['url']}lab/tree/lecture.ipynb?token={info['token']}")
            page.get_by_text(re.compile(r"\| Idle")).wait_for()
            page.evaluate("window.jupyterapp.commands.execute('notebook:run-all-cells')")
            yield page
            page.close()
        finally:
            server.terminate()
