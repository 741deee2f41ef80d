"""Print the oldest versions that pyproject.toml allows: of Python, or of each dependency."""

import re
import sys
import tomllib
from pathlib import Path


def floors(config: str) -> dict[str, str]:
    """The lower bound of Python, and of each requirement that has one."""
    tables = tomllib.loads(config)
    project, extras = tables["project"], tables["tool"]["hatch"]["metadata"]["hooks"]["custom"]
    requirements = [f"python{project['requires-python']}", *project["dependencies"]]
    requirements += [each for extra in extras["extras"].values() for each in extra]
    bounds = [re.match(r"([\w.-]+)[^;]*?>=\s*([\w.]+)", each) for each in requirements]
    return {bound[1]: bound[2] for bound in bounds if bound}


if __name__ == "__main__":
    versions = floors((Path(__file__).parent.parent / "pyproject.toml").read_text("utf-8"))
    python = versions.pop("python")
    pins = [f"{name}=={version}" for name, version in versions.items()]
    print({"python": python, "dependencies": "\n".join(pins)}[sys.argv[1]])
