"""What pip is asked to install."""

import runpy
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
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


@pytest.mark.parametrize(
    ("system", "machine", "python", "allowed"),
    [
        ("darwin", "x86_64", "3.13", ["0.45.1"]),
        ("darwin", "x86_64", "3.14", []),
        ("darwin", "arm64", "3.14", ["0.45.1", "0.50.0"]),
        ("linux", "x86_64", "3.11", ["0.45.1", "0.50.0"]),
    ],
)
def test_llvmlite_is_required_only_where_it_has_a_wheel(system, machine, python, allowed):
    config = (ROOT / "pyproject.toml").read_text("utf-8")
    extras = tomllib.loads(config)["tool"]["hatch"]["metadata"]["hooks"]["custom"]["extras"]
    place = {"sys_platform": system, "platform_machine": machine, "python_version": python}
    required = map(Requirement, extras["native"])
    asked = [x for x in required if x.name == "llvmlite" and x.marker.evaluate(place)]
    assert [v for x in asked for v in x.specifier.filter(["0.45.1", "0.50.0"])] == allowed
    assert runpy.run_path(str(ROOT / ".ci" / "floors.py"))["floors"](config)["llvmlite"] == "0.45"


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
