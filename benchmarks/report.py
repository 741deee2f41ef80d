"""The measurements as Markdown tables."""

import re
import statistics
from collections.abc import Callable
from pathlib import Path

Figures = dict[str, dict[str, float]]
"""Those of one workload: by contender, then by what was measured."""

Results = dict[str, Figures]
"""By workload."""

Cell = Callable[[Figures], str]

TIMES = {"second": "Second model", "fresh": "Fresh process"}
JOB_PEERS = {"JAX": "JAX scan", "PyTorch": "PyTorch loop", "scikit-learn": "scikit-learn"}


def rounded(number: float) -> str:
    return f"{float(f'{number:.3g}'):,.10g}"


def contenders(results: Results) -> list[str]:
    return list(dict.fromkeys(name for figures in results.values() for name in figures))


def _table(results: Results, corner: str, rows: list[tuple[str, Cell]]) -> str:
    def fill(cell: Cell, figures: Figures) -> str:
        try:
            return cell(figures)
        except KeyError:  # That contender did not run this workload.
            return "–"

    lines = [[name, *[fill(cell, each) for each in results.values()]] for name, cell in rows]
    return _markdown([[corner, *results], *lines])


def _markdown(rows: list[list[str]]) -> str:
    lines = [rows[0], ["---", *["---:"] * (len(rows[0]) - 1)], *rows[1:]]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _figure(key: str, name: str, scale: float = 1) -> Cell:
    return lambda figures: rounded(figures[name][key] * scale)


def _ratio(key: str, ours: str, *peers: str) -> Cell:
    """Our speed over that of the fastest of `peers`."""
    return lambda figures: f"{min(figures[peer][key] for peer in peers) / figures[ours][key]:.2f}"


def _start(name: str) -> Cell:
    return lambda figures: f"{figures[name]['start']:.2f} s, {figures[name]['memory']:.0f} MB"


def job_tables(results: Results) -> dict[str, str]:
    ratios = [
        (f"{title}, ÷ {label}", _ratio(key, "native", peer))
        for key, title in TIMES.items()
        for peer, label in JOB_PEERS.items()
    ]
    groups = {key: f"{title}, s" for key, title in TIMES.items()} | {"memory": "Peak memory, MB"}
    rows: list[tuple[str, Cell]] = []
    for key, title in groups.items():
        rows.append((f"**{title}**", lambda _: ""))
        rows += [(JOB_PEERS.get(name, name), _figure(key, name)) for name in contenders(results)]
    return {
        "job-ratios": _table(results, "Speed of native `fit`", ratios),
        "jobs": _table(results, "Whole job", rows),
    }


def step_tables(results: Results) -> dict[str, str]:
    steps = [(name, _figure("call", name, 1e6)) for name in contenders(results)]
    pairs = {
        "eager ÷ PyTorch": ("eager", "PyTorch"),
        "jit ÷ PyTorch": ("jit", "PyTorch"),
        "native ÷ the faster of JAX and PyTorch fused": ("native", "JAX", "PyTorch fused"),
        "native ÷ torch.compile": ("native", "torch.compile"),
    }
    ratios = [(label, _ratio("call", *names)) for label, names in pairs.items()]
    starts = [(name, _start(name)) for name in ("eager", "jit", "native", "PyTorch", "JAX")]
    return {
        "steps": _table(results, "µs per step", steps),
        "ratios": _table(results, "Speed ratio", ratios),
        "start": _table(results, "Import to first step, and peak memory", starts),
    }


def derivative_tables(results: Results) -> dict[str, str]:
    rows = [(f"{name}, ms", _figure("call", name, 1e3)) for name in contenders(results)]
    rows.append(("eager ÷ torch.func", _ratio("call", "eager", "torch.func")))
    rows.append(("native ÷ JAX", _ratio("call", "native", "JAX")))
    return {"derivatives": _table(results, "Derivative", rows)}


def broad_tables(results: Results) -> dict[str, str]:
    """A row for each job, and a summary. JAX counts in the faster of its two ways."""
    times: Results = {}
    for job, figures in results.items():
        row = {name: each["call"] for name, each in figures.items() if "JAX" not in name}
        jax = [each["call"] for name, each in figures.items() if "JAX" in name]
        times[job] = row | ({"JAX": min(jax)} if jax else {})
    names = contenders(times)
    peers = {"eager": ["PyTorch"], "native": ["JAX", "PyTorch"]}
    ratios = {
        f"{ours} ÷ {' or '.join(theirs)}": {
            job: min(row[peer] for peer in theirs) / row[ours] for job, row in times.items()
        }
        for ours, theirs in peers.items()
        if {ours, *theirs} <= set(names)
    }
    jobs = [["Job", *[f"{name}, µs" for name in names], *ratios]]
    for job, row in times.items():
        cells = [rounded(row[name] * 1e6) for name in names]
        jobs.append([job, *cells, *[f"{each[job]:.2f}" for each in ratios.values()]])
    summary = [[f"Speed over {len(times)} jobs", "Geometric mean", "Worst", "Its job"]]
    for label, each in ratios.items():
        mean, worst = statistics.geometric_mean(each.values()), min(each, key=each.__getitem__)
        summary.append([label, f"{mean:.2f}", f"{each[worst]:.2f}", worst])
    return {"broad": _markdown(jobs), "broad-means": _markdown(summary)}


def publish(page: Path, sections: dict[str, str]) -> None:
    """Replace the table that follows each `<!-- name -->` line of a page."""
    text = page.read_text("utf-8")
    for name, table in sections.items():
        text = re.sub(rf"(<!-- {name} -->\n)(\|.*\n)*", rf"\g<1>{table}\n", text)
    page.write_text(text, "utf-8")
