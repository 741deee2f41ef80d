"""The measurements as Markdown tables and a chart."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

Results = dict[str, dict[str, dict[str, Any]]]
"""By workload, then by contender."""

Row = dict[str, dict[str, Any]]


def _table(results: Results, corner: str, rows: dict[str, Callable[[Row], str]]) -> str:
    def cell(row: Callable[[Row], str], contenders: Row) -> str:
        try:
            return row(contenders)
        except KeyError:  # That contender did not run this workload.
            return "–"

    lines = [[corner, *results], ["---", *["---:"] * len(results)]]
    lines += [[name, *[cell(row, each) for each in results.values()]] for name, row in rows.items()]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _rounded(number: float) -> str:
    return f"{float(f'{number:.3g}'):,.10g}"


def _ratio(ours: str, *peers: str) -> Callable[[Row], str]:
    return lambda row: f"{min(row[peer]['step'] for peer in peers) / row[ours]['step']:.2f}"


def _break_even(ours: str, other: str) -> Callable[[Row], str]:
    def steps(row: Row) -> str:
        saving = row[other]["step"] - row[ours]["step"]
        cost = row[ours]["first"] - row[other]["first"]
        return _rounded(math.ceil(max(cost, 0) / saving)) if saving > 0 else "never"

    return steps


def tables(results: Results) -> dict[str, str]:
    contenders = dict.fromkeys(name for row in results.values() for name in row)

    def each(key: str, scale: float) -> dict[str, Callable[[Row], str]]:
        return {n: lambda row, n=n: _rounded(row[n][key] * scale) for n in contenders}

    ratios = {
        "eager ÷ PyTorch": _ratio("eager", "PyTorch"),
        "jit ÷ PyTorch": _ratio("jit", "PyTorch"),
        "native ÷ PyTorch": _ratio("native", "PyTorch"),
        "native ÷ the faster of JAX and PyTorch fused": _ratio("native", "JAX", "PyTorch fused"),
        "native ÷ jit": _ratio("native", "jit"),
    }
    pay_off = {
        "jit against eager": _break_even("jit", "eager"),
        "native against eager": _break_even("native", "eager"),
        "native against jit": _break_even("native", "jit"),
    }
    return {
        "ratios": _table(results, "Speed ratio", ratios),
        "steps": _table(results, "µs per step", each("step", 1e6)),
        "first": _table(results, "Set-up and first step, ms", each("first", 1e3)),
        "pay-off": _table(results, "Steps until compiling pays off", pay_off),
        "memory": _table(results, "Peak memory of the process, MB", each("memory", 1)),
        "import": _table(results, "Import on top of NumPy, ms", each("import", 1e3)),
    }


def publish(page: Path, sections: dict[str, str]) -> None:
    """Replace the table that follows each `<!-- name -->` line of a page."""
    text = page.read_text("utf-8")
    for name, table in sections.items():
        text = re.sub(rf"(<!-- {name} -->\n)(\|.*\n)*", rf"\g<1>{table}\n", text)
    page.write_text(text, "utf-8")


def chart(results: Results, path: Path) -> None:
    import matplotlib.pyplot as plt

    colours = {"eager": "#8fc3e6", "jit": "#3f97cf", "native": "#005a94"}
    names = list(dict.fromkeys(name for row in results.values() for name in row))
    figure, panels = plt.subplots(
        1, len(results), figsize=(11, 3.4), sharey=True, squeeze=False, layout="constrained"
    )
    for ax, (workload, row) in zip(panels[0], results.items(), strict=True):
        speeds = [row["PyTorch"]["step"] / row[n]["step"] if n in row else 0 for n in names]
        labels = [f"ours, {name}" if name in colours else name for name in names]
        bars = ax.barh(labels, speeds, color=[colours.get(name, "#b5b5b5") for name in names])
        ax.bar_label(
            bars, [f"{s:.{int(s < 10) + (s < 1)}f}×" if s else "" for s in speeds], padding=3
        )
        ax.set(title=workload, xlim=(0, 1.35 * max(speeds)), xticks=[])
        ax.tick_params(length=0)
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0, 0].invert_yaxis()
    figure.suptitle("Training steps per second, relative to PyTorch (longer is faster)")
    with plt.rc_context({"svg.hashsalt": "benchmarks"}):
        figure.savefig(path, metadata={"Date": None})
