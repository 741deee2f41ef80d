"""What pip is asked to install."""

import runpy
from pathlib import Path

import pytest
from packaging.tags import Tag

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize(
    ("abis", "platform", "has_wheel"),
    [
        ("cp314 abi3 none", "manylinux_2_28_x86_64", True),
        ("cp314 abi3 none", "macosx_11_0_arm64", True),
        ("cp314 abi3 none", "win_amd64", True),
        ("cp314 abi3 none", "musllinux_1_2_x86_64", False),
        ("cp314 abi3 none", "win_arm64", False),
        ("cp314t abi3t none", "manylinux_2_28_x86_64", False),
    ],
)
def test_pygraphviz_is_required_only_where_it_has_a_wheel(abis, platform, has_wheel):
    extras_for = runpy.run_path(str(ROOT / "hatch_build.py"))["extras_for"]
    tags = [Tag("cp314", abi, platform) for abi in abis.split()]
    extras = extras_for(tags, {"viz": ["matplotlib>=3.9", "pygraphviz>=2"], "other": ["scipy"]})
    assert extras == {
        "viz": ["matplotlib>=3.9", *["pygraphviz>=2"] * has_wheel],
        "other": ["scipy"],
    }


def test_the_floors_are_read_from_the_requirements():
    config = """
        [project]
        requires-python = ">=3.11"
        dependencies = ["numpy>=2.1", "scikit-learn[all] <2, >= 1.5"]
        [tool.hatch.metadata.hooks.custom.extras]
        viz = ["pygraphviz>=2", "torch==2.13.0", "ruff; python_version >= '3.12'"]
    """
    floors = runpy.run_path(str(ROOT / ".ci" / "floors.py"))["floors"](config)
    assert floors == {"python": "3.11", "numpy": "2.1", "scikit-learn": "1.5", "pygraphviz": "2"}
