"""Writes down which copy of the package a program gets."""

import sys
from pathlib import Path

import tinygrad_mlp

Path(sys.argv[1]).write_text(tinygrad_mlp.__file__, "utf-8")
