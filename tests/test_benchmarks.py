"""The benchmark compares like with like. Nothing here is timed."""

import pytest

from benchmarks.__main__ import check_losses
from benchmarks.report import publish, tables
from benchmarks.worker import CONTENDERS
from benchmarks.workloads import WORKLOADS


def losses(workload, *contenders):
    steps = {name: CONTENDERS[name][1](WORKLOADS[workload]) for name in contenders}
    return {name: [step(number) for number in range(5)] for name, step in steps.items()}


@pytest.mark.parametrize("workload", ["circle", "digits", "mnist"])
def test_our_steps_follow_backpropagation_by_hand(workload):
    check_losses(workload, losses(workload, "NumPy by hand", "eager", "jit", "native"))


@pytest.mark.torch
@pytest.mark.parametrize("workload", WORKLOADS)
def test_our_steps_follow_pytorch(workload):
    check_losses(workload, losses(workload, "PyTorch", "eager", "jit", "native"))


def test_losses_that_differ_stop_the_run():
    with pytest.raises(AssertionError, match="b and a do not train the same digits model"):
        check_losses("digits", {"a": [2.0, 1.0], "b": [2.0, 1.01]})


def test_publishing_replaces_a_table(tmp_path):
    figures = {"first": 1.0, "memory": 1.0, "import": 1.0}
    results = {"circle": {"eager": {"step": 2.0, **figures}, "PyTorch": {"step": 1.0, **figures}}}
    page = tmp_path / "page.md"
    page.write_text("<!-- ratios -->\n| old |\n\nProse.\n", "utf-8")
    publish(page, tables(results))
    text = page.read_text("utf-8")
    assert "| eager ÷ PyTorch | 0.50 |" in text
    assert "old" not in text
    assert text.endswith("|\n\nProse.\n")
