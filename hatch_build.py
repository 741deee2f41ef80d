"""The build hook that fills in the extras, leaving out pygraphviz where it has no wheel.

Its source needs a compiler and Graphviz's headers, so asking for it there fails the whole install.
An environment marker cannot do this: none tells musl or free-threaded Python apart.
"""

from collections.abc import Iterable
from typing import Any

from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement
from packaging.tags import Tag, sys_tags

PYGRAPHVIZ_PLATFORMS = {
    "macosx_11_0_arm64",
    "macosx_11_0_x86_64",
    "manylinux_2_28_aarch64",
    "manylinux_2_28_x86_64",
    "win_amd64",
}


def extras_for(tags: Iterable[Tag], extras: dict[str, list[str]]) -> dict[str, list[str]]:
    """The extras for a Python that can install wheels with these tags."""
    if any(tag.abi == "abi3" and tag.platform in PYGRAPHVIZ_PLATFORMS for tag in tags):
        return extras
    return {
        extra: [each for each in requirements if Requirement(each).name != "pygraphviz"]
        for extra, requirements in extras.items()
    }


class Extras(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        metadata["optional-dependencies"] = extras_for(sys_tags(), self.config["extras"])
