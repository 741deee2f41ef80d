"""How soon `viz.explore` follows a slider: `python -m benchmarks.explorer`.

It times the whole way in JupyterLab, from the slider's event to the next frame that Chromium paints
with the new numbers. It needs JupyterLab and Playwright, and Chromium on PATH.
"""

import shutil
import statistics
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.viz.lab import jupyterlab

CELL = """
import numpy as np
from tinygrad_mlp import viz

def network(**inputs):
    weights, layer = iter(inputs.values()), [0.5, -0.25]
    for _ in range({layers}):
        a, b = layer
        layer = [np.tanh(next(weights) * a + next(weights) * b + next(weights)) for _ in "ab"]
    return (layer[0] - layer[1]) ** 2

viz.explore(network, **{{f"w{{n}}": n / 10 for n in range(6 * {layers})}})
"""
DRAG = """async () => {
  const [slider, times] = [document.querySelector("#inputs [type=range]"), []];
  for (let step = 1; step <= 40; step++) {
    const start = performance.now();
    const answered = new Promise((done) => addEventListener("message", done, { once: true }));
    slider.value = step / 20;
    slider.dispatchEvent(new Event("input"));
    await answered;
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    times.push(performance.now() - start);
  }
  return times;
}"""


def main() -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for layers in (1, 3, 6):
            cells = [CELL.format(layers=layers)]
            with (
                tempfile.TemporaryDirectory() as folder,
                jupyterlab(browser, cells, Path(folder), height=1300) as page,
            ):
                explorer = page.frame_locator("iframe[title=Explorer]")
                explorer.locator("#status").get_by_text("=").wait_for()
                times = explorer.locator("body").evaluate(DRAG)
                nodes = explorer.locator(".node:not(.tag)").count()
                median, slow = statistics.median(times), statistics.quantiles(times, n=10)[-1]
                print(f"{nodes} nodes: median {median:.0f} ms, nine in ten within {slow:.0f} ms")


if __name__ == "__main__":
    main()
