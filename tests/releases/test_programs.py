"""The programs in a release's docs still run, after the changelog's upgrade steps."""

import re
from typing import NamedTuple

import pytest

from tests.test_docs import blocks, pages, run_page

pytestmark = [
    pytest.mark.release,
    pytest.mark.filterwarnings("ignore::UserWarning"),  # A released trap may gain a warning.
]


class Step(NamedTuple):
    """A replacement, and the error of a program that needs it and goes without."""

    pattern: str
    replacement: str
    error: str


UPGRADES = [
    Step(r"def _update\(", "def update_parameter(", "Rename it to update_parameter"),
    Step(r"def _initial_state\(", "def initial_state(", "Rename it to initial_state"),
    Step(r"\(A @ t\)", "tg.matmul(A, t)", r"write tg\.matmul\(A, t\)"),
    Step(r"(frame\S*) @ w", r"tg.Tensor(\1) @ w", r"write Tensor\(frame\) @ w"),
    Step(r"tinygrad_mlp\.utils\b", "tinygrad_mlp.torch.utils", r"No module named .*\.utils"),
    Step(
        r"import tinygrad_mlp as torch\nimport tinygrad_mlp(.*)\nfrom tinygrad_mlp ",
        r"import tinygrad_mlp.torch as torch\n"
        r"import tinygrad_mlp.torch\1\nfrom tinygrad_mlp.torch ",
        r"write `import tinygrad_mlp\.torch as torch`",
    ),
]


def run_upgraded(page, steps, folder):
    text = page.read_text("utf-8")
    for step in steps:
        text = re.sub(step.pattern, step.replacement, text)
    folder.mkdir()
    (upgraded := folder / page.name).write_text(text, "utf-8")
    run_page(upgraded, folder)


def steps_for(page):
    code = "\n".join(blocks(page))
    return [step for step in UPGRADES if re.search(step.pattern, code)]


def test_a_program_that_lacks_a_step_raises(release, tmp_path):
    needs = [(page, step) for page in pages(release.root) for step in steps_for(page)]
    for number, (page, step) in enumerate(needs):
        others = [each for each in UPGRADES if each != step]
        with pytest.raises((TypeError, AttributeError, ImportError), match=step.error):
            run_upgraded(page, others, tmp_path / str(number))


def test_the_code_in_its_docs_runs(release, tmp_path):
    with_code = list(filter(blocks, pages(release.root)))
    assert len(with_code) >= 10
    for page in with_code:
        run_upgraded(page, UPGRADES, tmp_path / page.stem)
