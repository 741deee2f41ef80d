"""Each release, taken from the git history, to compare today's code with."""

import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from benchmarks.against import extract

RELEASES = ["091a6ff", "2fec7d4"]
ROOT = Path(__file__).parents[2]


class Version(NamedTuple):
    """A folder that holds the package."""

    root: Path

    def run(self, program, *arguments):
        """Run a file from `programs/` in a process that imports this version."""
        script = Path(__file__).with_name("programs") / program
        environment = os.environ | {"PYTHONPATH": str(self.root)}
        subprocess.run([sys.executable, script, *arguments], env=environment, check=True)


@pytest.fixture(scope="session", params=RELEASES)
def release(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("release")
    extract(request.param, root)
    return Version(root)


@pytest.fixture(scope="session")
def today():
    return Version(ROOT)
