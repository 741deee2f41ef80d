"""Variable names that are safe to put in generated source."""

import builtins
import keyword
import re


class Names:
    """Hands out identifiers that differ from each other and from Python's own."""

    def __init__(self, *reserved: str) -> None:
        self._taken = {*reserved, *keyword.kwlist, *vars(builtins)}
        self._counts: dict[str, int] = {}

    def new(self, hint: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9]+", "_", hint).strip("_")[:60] or "value"
        name = stem = stem if stem[0].isalpha() else f"v{stem}"
        while name in self._taken:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}{'_' * stem[-1].isdigit()}{self._counts[stem]}"
        self._taken.add(name)
        return name
