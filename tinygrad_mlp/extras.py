"""Imports of optional dependencies."""

import importlib
from typing import Any


def install_command(extra: str) -> str:
    """The command that installs an extra. It names a path, as the project is not on an index."""
    return f'pip install ".[{extra}]" (in your clone of tinygrad_mlp)'


def require(module: str, *, extra: str, purpose: str) -> Any:
    """Import `module`, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module}, from the tinygrad_mlp[{extra}] extra. "
            f"Install it with: {install_command(extra)}"
        ) from error
