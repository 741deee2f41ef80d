"""The files that a release saved still open."""

import pickle
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.release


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


def test_a_program_gets_the_version_that_is_meant(release, today, tmp_path):
    for version in (release, today):
        version.run("where.py", tmp_path / "where")
        assert Path((tmp_path / "where").read_text("utf-8")).parents[1] == version.root


def test_its_files_open_and_resume_as_they_did(release, today, tmp_path):
    def resumed(version):
        results = tmp_path / f"{version.root.name}.pickle"
        version.run("runs.py", "resume", tmp_path, results)
        return pickle.loads(results.read_bytes())

    release.run("runs.py", "write", tmp_path)
    assert_kept(resumed(today), resumed(release))
