"""From the perceptron to the MLP, in six steps: each shows why the next is needed."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import tinygrad_mlp as tg
from tinygrad_mlp import Tensor, nn, optim, viz
from tinygrad_mlp.nn import functional as F

X, XOR = tg.data.xor()
AND, OR = X.all(axis=1).astype(int), X.any(axis=1).astype(int)


def train_on_xor(model: nn.Module) -> str:
    """Train a model that gives a logit, and say how it does."""
    optimizer = optim.SGD(model.parameters(), lr=0.2, momentum=0.9)
    loss = F.binary_cross_entropy_with_logits
    history = tg.fit(model, X, XOR[:, None], loss=loss, optimizer=optimizer, epochs=400)
    probabilities = F.sigmoid(model(X)).numpy().ravel()
    return f"probabilities {probabilities.round(2)}, loss {history['loss'][-1]:.3f}"


def perceptrons() -> list[nn.Perceptron]:
    print("1. A perceptron draws one line, so it learns AND and OR, but not XOR.")
    learned = []
    for name, y in {"AND": AND, "OR": OR, "XOR": XOR}.items():
        perceptron = nn.Perceptron(2)
        nn.init.normal_(perceptron.weight)  # From zero, the line would end up on the points.
        learned.append(perceptron.fit(X, y, epochs=100))
        print(f"   {name} accuracy: {np.mean(perceptron.predict(X) == y):.2f}")
    return learned


def batched_rule() -> None:
    print("\n2. Its rule, w ← w − r·x·(ŷ − y), does not vectorise. One sample moves w by about r.")
    print("   Over a batch, the average vanishes if errors are few; the sum blows up if many.")
    x = np.random.default_rng(0).random((10_000, 2))
    predicted = nn.Perceptron(2).predict(x)
    for name, wrong in {"sparse": 1, "dense": 9_000}.items():
        y = np.where(np.arange(len(x)) < wrong, 1 - predicted, predicted)
        summed = np.linalg.norm(x.T @ (predicted - y))
        print(f"   {name} errors ({wrong} in {len(x)}), r = 1")
        print(f"     {name} averaged update: {summed / len(x):.2g}")
        print(f"     {name} summed update: {summed:.2g}")


def logistic_regression() -> None:
    print("\n3. With a sigmoid for the step, every sample has an error, and the average works.")
    model, rate = nn.Linear(2, 1), 0.5
    w, y = model.weight.numpy().T, XOR[:, None]
    predicted = F.sigmoid(model(X))
    F.binary_cross_entropy(predicted, y).backward()
    optim.SGD(model.parameters(), lr=rate).step()
    on_paper = w - rate / len(X) * X.T @ (predicted.numpy() - y)
    gap = np.abs(model.weight.numpy().T - on_paper).max()
    print(f"   gap between autograd's step and w − (r/n)·Xᵀ(ŷ − y): {gap:.1g}")
    print(f"   It is still one line. On XOR, logistic regression gives {train_on_xor(model)}")


def wired_xor() -> None:
    print("\n4. Two layers of step neurons can be wired to compute XOR, but cannot be trained.")
    weights = Tensor([[1, 1], [1, 1], [1, -1]], requires_grad=True)
    biases = Tensor([-1, -2, -1], requires_grad=True)
    hidden = F.step(X @ weights[:2].T + biases[:2])
    output = F.step(hidden @ weights[2] + biases[2])
    print(f"   step(step(x₁+x₂−1) − step(x₁+x₂−2) − 1) = {output.numpy()}")
    loss = F.mse_loss(output, 1 - XOR)
    loss.backward()
    largest = max(np.abs(weights.grad).max(), np.abs(biases.grad).max())
    print(f"   Against the opposite targets its loss is {loss.item():.0f}.")
    print(f"   largest gradient: {largest:.0f}")


def stacked_linear_layers() -> None:
    print("\n5. Without the steps there is a gradient, but the layers collapse into one.")
    first, second, single = nn.Linear(2, 8), nn.Linear(8, 1), nn.Linear(2, 1)
    stack = nn.Sequential(first, second)
    print(f"   On XOR, two linear layers give {train_on_xor(stack)}")
    single.load_state_dict({"weight": second.weight @ first.weight, "bias": second(first.bias)})
    points = tg.randn(100, 2)
    gap = np.abs(stack(points) - single(points)).max().item()
    print(f"   gap between them and the one layer W₂W₁·x + (W₂b₁ + b₂): {gap:.1g}")


def mlp() -> nn.Module:
    print("\n6. A smooth activation between the layers has both a bend and a gradient.")
    model = nn.MLP([2, 8, 1], activation="tanh")
    print(f"   On XOR, an MLP gives {train_on_xor(model)}")
    print(f"   MLP accuracy: {np.mean((model(X).numpy().ravel() > 0) == XOR):.2f}")
    return model


def main() -> None:
    tg.manual_seed(0)
    and_gate, or_gate, xor_attempt = perceptrons()
    batched_rule()
    logistic_regression()
    wired_xor()
    stacked_linear_layers()
    panels = {
        "Perceptron: AND": (and_gate, AND),
        "Perceptron: OR": (or_gate, OR),
        "Perceptron: XOR": (xor_attempt, XOR),
        "MLP: XOR": (mlp(), XOR),
    }
    _, axes = plt.subplots(1, len(panels), figsize=(14, 3.6), layout="constrained")
    for ax, (title, (model, y)) in zip(axes, panels.items(), strict=True):
        viz.plot_decision_boundary(model, X, y, ax=ax).set_title(title)
    Path("out").mkdir(exist_ok=True)
    plt.savefig("out/perceptron_to_mlp.png")


if __name__ == "__main__":
    main()
