"""Running an example, and reading what it prints and saves."""

import contextlib
import io
import re
import runpy
from pathlib import Path

import matplotlib.pyplot as plt

EXAMPLES = Path(__file__).parents[2] / "examples"


def load(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


def run(name, folder, **options):
    """What the example's `main` prints, when it is run in `folder`."""
    with contextlib.chdir(folder), contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            load(name)["main"](**options)
        finally:
            plt.close("all")
    return output.getvalue()


def figure(output, label):
    """The number printed after `label` and a colon."""
    return float(re.search(rf"(?:^|\s){re.escape(label)}: (\S+)", output)[1])


def is_drawn(path):
    """Whether a PNG file has colour in it, which empty axes have not."""
    pixels = plt.imread(path)
    return (abs(pixels[..., 0] - pixels[..., 2]) > 0.1).sum() > 200
