"""What editors and type checkers make of the public API."""

import inspect
import json
import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

import tinygrad_mlp as tg

PROGRAM = Path(__file__).with_name("program.py")
LINES = PROGRAM.read_text("utf-8").splitlines()
MISTAKES = {number for number, line in enumerate(LINES, start=1) if "  # error" in line}


def output_of(*command):
    environment = os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # No look for a newer one.
    return subprocess.run(
        [sys.executable, "-m", *command, PROGRAM],
        cwd=PROGRAM.parents[2],
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout


def test_the_program_runs():
    runpy.run_path(str(PROGRAM), run_name="__main__")


@pytest.mark.slow
def test_mypy_reports_the_mistakes_and_nothing_else():
    report = output_of("mypy", "--strict")
    assert set(map(int, re.findall(r":(\d+): error", report))) == MISTAKES, report


@pytest.mark.slow
def test_pyright_reports_the_mistakes_and_nothing_else():
    report = output_of("pyright", "--outputjson", "--pythonpath", sys.executable)
    findings = json.loads(report)["generalDiagnostics"]
    errors = [each for each in findings if each["severity"] == "error"]
    assert {each["range"]["start"]["line"] + 1 for each in errors} == MISTAKES, report


def test_every_method_has_a_signature_and_a_docstring_of_its_own():
    methods = dict(inspect.getmembers(tg.Tensor, inspect.isfunction))
    methods.pop("__annotate_func__", None)  # Python's own, from 3.14 on.
    docstrings = [method.__doc__ for method in {*methods.values()} - {tg.Tensor.__init__}]
    assert len(docstrings) > 120 and all(docstrings) and len(set(docstrings)) == len(docstrings)
    for name, method in methods.items():
        if not name.startswith("__array_"):  # NumPy's protocols pass on any call.
            signature = inspect.signature(method)
            assert signature.return_annotation not in ("Any", signature.empty), name
            assert "**" not in str(signature) and "args: 'Any'" not in str(signature), name
