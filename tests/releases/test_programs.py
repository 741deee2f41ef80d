"""Programs that were written against a release still run, and its files still open."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from tests.test_docs import blocks, pages, run_page

pytestmark = pytest.mark.release

# The changelog's upgrade steps, as replacements in a release's docs.
UPGRADES = {"def _update(": "def update_parameter(", "def _initial_state(": "def initial_state("}


def assert_kept(new, old, where=""):
    """`new` has all that `old` has, to rounding. A dict may have gained entries."""
    if isinstance(old, dict):
        assert sorted(old.keys() - new.keys()) == [], where
        for key in old:
            assert_kept(new[key], old[key], f"{where}[{key}]")
    elif isinstance(old, list):
        for new_item, old_item in zip(new, old, strict=True):
            assert_kept(new_item, old_item, where)
    elif isinstance(old, np.ndarray | float):
        np.testing.assert_allclose(new, old, rtol=1e-10, atol=1e-14, err_msg=where, strict=True)
    else:
        assert new == old, where


def results(version, program, folder, *arguments):
    path = folder / f"{version.root.name}.pickle"
    version.run(program, *arguments, path)
    return pickle.loads(path.read_bytes())


def test_a_program_gets_the_version_that_is_meant(release, today, tmp_path):
    for version in (release, today):
        version.run("where.py", tmp_path / "where")
        assert Path((tmp_path / "where").read_text("utf-8")).parents[1] == version.root


@pytest.mark.filterwarnings("ignore::UserWarning")  # A released trap may gain a warning.
def test_the_code_in_its_docs_runs(release, tmp_path):
    with_code = list(filter(blocks, pages(release.root)))
    assert len(with_code) >= 10
    for page in with_code:
        text = page.read_text("utf-8")
        for old, new in UPGRADES.items():
            text = text.replace(old, new)
        (upgraded := tmp_path / page.name).write_text(text, "utf-8")
        run_page(upgraded, tmp_path / page.stem)


def test_every_call_that_it_took_gives_the_same(release, today, tmp_path):
    old = results(release, "calls.py", tmp_path)
    assert len(old) > 3000
    assert_kept(results(today, "calls.py", tmp_path), old)


def test_its_files_open_and_resume_as_they_did(any_release, today, tmp_path):
    any_release.run("runs.py", "write", tmp_path)
    old = results(any_release, "runs.py", tmp_path, "resume", tmp_path)
    assert_kept(results(today, "runs.py", tmp_path, "resume", tmp_path), old)
