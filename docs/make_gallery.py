"""Makes every picture in docs/images: `python -m docs.make_gallery [folder]`.

The screenshot of the step-through page needs Playwright, and Chromium on PATH.
"""

import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_mlp as tg
from tests.test_docs import run_page
from tests.viz.large_models import GPT2, next_token_loss
from tinygrad_mlp import Tensor, nn, optim, viz
from tinygrad_mlp.nn import functional as F


def named(name: str, tensor: Tensor) -> Tensor:
    tensor.name = name
    return tensor


def neuron() -> viz.Drawing:
    x = Tensor(1.5, requires_grad=True, name="x")
    w, b = nn.Parameter(-0.8, name="w"), nn.Parameter(2.0, name="b")
    z = named("z", w * x + b)
    h = named("h", np.tanh(z))
    return viz.draw(named("loss", (h - 1) ** 2))


def two_paths() -> viz.Drawing:
    """The gradient reaches h along two paths."""
    x = Tensor(0.8, requires_grad=True, name="x")
    w = nn.Parameter(1.5, name="w")
    h = named("h", w * x)
    return viz.draw(named("loss", named("a", np.tanh(h)) * named("b", np.exp(h))))


def two_two_two() -> viz.Drawing:
    weights = [nn.Parameter(0.1 + 0.05 * n, name=f"w{n}") for n in range(1, 9)]
    biases = [nn.Parameter(0.25 * n, name=f"b{n}") for n in range(1, 5)]
    w, b, (x1, x2) = iter(weights), iter(biases), (Tensor(0.5, name="x1"), Tensor(0.1, name="x2"))
    h1, h2 = (named(f"h{n}", F.sigmoid(next(w) * x1 + next(w) * x2 + next(b))) for n in (1, 2))
    y1, y2 = (named(f"y{n}", F.sigmoid(next(w) * h1 + next(w) * h2 + next(b))) for n in (1, 2))
    loss = named("loss", (y1 - 0.01) ** 2 + (y2 - 0.99) ** 2)
    return viz.draw(loss, derivatives=True, aspect=16 / 9, digits=3)


def recurrent(steps: int, **options: Any) -> viz.Drawing:
    h, w, b = Tensor(1.5, name="x"), nn.Parameter(-0.8, name="w"), nn.Parameter(2.0, name="b")
    for _ in range(steps):
        h = np.tanh(w * h + b)
    return viz.draw(h, **options)


def matrices() -> viz.Drawing:
    x = Tensor([[1.0, 2.0], [0.5, -1.0], [-1.5, 0.5]], name="x")
    weight = nn.Parameter([[0.4, -0.6], [0.3, 0.8]], name="W")
    bias = nn.Parameter([0.3, -0.2], name="b")
    hidden = named("h", F.relu(x @ weight + bias))
    return viz.draw(named("loss", hidden.mean()))


def large_tensors() -> viz.Drawing:
    model = nn.MLP([64, 32, 10], dtype=np.float32)
    images = Tensor(tg.rand(128, 64), dtype=np.float32, name="images")
    labels = Tensor(tg.randint(0, 10, (128,)), name="labels")
    return viz.draw(F.cross_entropy(model(images), labels), model=model, detail="statistics")


def gradient_graph() -> viz.Drawing:
    x = Tensor(0.5, requires_grad=True, name="x")
    y = named("y", np.tanh(x))
    return viz.draw(named("slope", tg.gradients(y, x, create_graph=True)))


def trouble() -> viz.Drawing:
    a, b, c, d = (
        Tensor(value, requires_grad=True, name=name)
        for name, value in zip("abcd", (-2.0, 20.0, 1e-5, -1.0), strict=True)
    )
    with np.errstate(invalid="ignore"):
        terms = [F.relu(a), F.sigmoid(b), np.log(c), np.sqrt(d)]
    return viz.draw(named("loss", np.stack(terms).sum()))


def long_chain() -> viz.Drawing:
    h = Tensor(1.0, requires_grad=True, name="h₀")
    for _ in range(49_999):
        h = np.sin(h)
    return viz.draw(h, max_nodes=7, unroll=True)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        self.layer = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return x + F.relu(self.layer(x))


class Classifier(nn.Module):
    def __init__(self) -> None:
        self.block = Residual(64)
        self.head = nn.Linear(64, 10)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.block(x))


def classifier(**options: Any) -> viz.Drawing:
    x, labels = tg.randn(16, 64).requires_grad_(), tg.randint(0, 10, (16,))
    return viz.draw_model(
        Classifier(), x, loss=F.cross_entropy, targets=labels, direction="LR", **options
    )


def trained_network() -> viz.Drawing:
    model = nn.MLP([2, 6, 4, 1], activation="tanh", output_activation="sigmoid")
    x, y = tg.data.moons(200)
    optimizer = optim.Adam(model.parameters(), lr=0.02)
    tg.fit(model, x, y.reshape(-1, 1), loss=F.binary_cross_entropy, optimizer=optimizer, epochs=30)
    return viz.draw_network(model)


def plots(path: Path) -> None:
    (x, y), validation = tg.data.split(*tg.data.spirals(600, classes=3))
    model = nn.MLP([2, 32, 32, 3], activation="relu")
    optimizer = optim.Adam(model.parameters(), lr=0.002)
    history = tg.fit(
        model, x, y, loss=F.cross_entropy, optimizer=optimizer, epochs=80, validation=validation
    )
    deep = nn.MLP([2, *[16] * 7, 3], activation="sigmoid")
    F.cross_entropy(deep(x), y).backward()

    figure, axes = plt.subplots(2, 2, figsize=(10, 8.4), layout="constrained")
    viz.plot_decision_boundary(model, x, y, ax=axes[0, 0]).set_title("Three spirals")
    viz.plot_loss(history, ax=axes[0, 1]).set_title("Training on them")
    viz.plot_activations(ax=axes[1, 0]).set_title("Activations and their derivatives")
    viz.plot_gradients(deep, ax=axes[1, 1]).set_title("Sigmoid layers shrink the gradient")
    figure.savefig(path, dpi=130)
    plt.close(figure)


def watched_spirals() -> viz.Run:
    model = nn.MLP([2, 8, 8, 2], activation="tanh")
    optimizer = optim.Adam(model.parameters(), lr=0.02)
    x, y = tg.data.spirals(300, classes=2)
    with viz.watch(model) as run:
        tg.fit(model, x, y, loss=F.cross_entropy, optimizer=optimizer, epochs=60, batch_size=50)
    return run


def watched_dying() -> viz.Run:
    model = nn.MLP([2, 32, 32, 3])
    optimizer = optim.Adam(model.parameters(), lr=0.5)
    x, y = tg.data.spirals(300, classes=3)
    with viz.watch(model) as run:
        tg.fit(model, x, y, loss=F.cross_entropy, optimizer=optimizer, epochs=30)
    return run


def gpt() -> viz.Drawing:
    tokens = tg.randint(0, 100, (1, 16))
    model = GPT2(width=96, symbols=100, context=16)
    return viz.draw_model(model, tokens, loss=next_token_loss, targets=tokens, depth=3)


def screenshot(page_file: Path, path: Path, height: int, *keys: str) -> None:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1200, "height": height}, device_scale_factor=1.5)
        page.goto(page_file.resolve().as_uri())
        for key in keys:
            page.keyboard.press(key)
        page.wait_for_timeout(100)
        page.screenshot(path=path, animations="disabled")
        browser.close()


DRAWINGS = {
    "graph.svg": neuron,
    "slide.svg": two_two_two,
    "loop.svg": lambda: recurrent(30),
    "unrolled.svg": lambda: recurrent(3, unroll=True),
    "example.svg": lambda: viz.draw_network(
        nn.MLP([2, 3, 1], "tanh"), [1.0, -0.5], loss=F.mse_loss, targets=1.0
    ),
    "matrices.svg": matrices,
    "statistics.svg": large_tensors,
    "gradient_graph.svg": gradient_graph,
    "trouble.svg": trouble,
    "long.svg": long_chain,
    "model.svg": classifier,
    "model_folded.svg": lambda: classifier(depth=1, costs=True),
    "gpt.svg": gpt,
    "network.svg": trained_network,
    "network_wide.svg": lambda: viz.draw_network(nn.MLP([784, 128, 64, 10]), max_neurons=6),
}


def tutorial(folder: Path) -> None:
    """The tutorial's pictures are those that its own code saves."""
    folder.mkdir(exist_ok=True)
    for page in Path(__file__).parent.glob("tutorial-*.md"):
        with tempfile.TemporaryDirectory() as scratch:
            run_page(page, Path(scratch))
            for picture in Path(scratch).iterdir():
                if picture.suffix in (".png", ".svg", ".gif"):
                    shutil.copy(picture, folder)


def main(folder: Path) -> None:
    tutorial(folder / "tutorial")
    for name, make in DRAWINGS.items():
        tg.manual_seed(0)
        print(make().save(folder / name))
    tg.manual_seed(0)
    plots(folder / "plots.png")
    with tempfile.TemporaryDirectory() as scratch:
        page = Path(scratch) / "page.html"
        screenshot(two_paths().save(page), folder / "steps.png", 680, "End", "ArrowLeft")
        tg.manual_seed(0)
        screenshot(watched_dying().save(page), folder / "watch.png", 1130)
    tg.manual_seed(0)
    watched_spirals().save(folder / "watch.gif")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "images")
