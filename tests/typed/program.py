"""A user's program, which must run, and pass `mypy --strict` and pyright.

Each line marked `# error` must be reported by both, and no other line may be.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import tinygrad_mlp as tg
import tinygrad_mlp.torch as torch
from tinygrad_mlp import Tensor, nn, optim, testing, viz
from tinygrad_mlp.nn import functional as F

Floats = NDArray[np.float64]


@dataclass
class Encoding:
    mean: Tensor
    spread: Tensor


class Encoder(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(2, width), nn.Tanh())
        self.blocks = nn.ModuleList([nn.Linear(width, width), nn.LayerNorm(width)])
        self.last: nn.Module = nn.Identity()
        self.gain = nn.Parameter(tg.ones(width))

    def features(self, x: Tensor) -> Tensor:
        return self.body(x)

    def finish(self, x: Tensor) -> Tensor:
        return self.last(x)

    def forward(self, x: Tensor, *, noise: float = 0.0) -> Encoding:
        hidden = self.features(x + noise * tg.randn_like(x))
        for block in self.blocks:
            hidden = block(hidden)
        mean, spread = self.finish(hidden * self.gain).chunk(2, dim=-1)
        return Encoding(mean, F.softplus(spread))


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.head = Encoder(8), nn.Linear(4, 2)

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.encoder(x, noise=0.1).mean)

    @tg.jit
    def predict(self, x: Tensor) -> Tensor:
        return self(x).argmax(dim=1)


class SignDescent(optim.Optimizer):
    def initial_state(self, parameter: Tensor, group: dict[str, Any]) -> dict[str, Any]:
        return {"step": 0}

    def update_parameter(
        self, weights: Floats, grad: Floats, state: dict[str, Any], group: dict[str, Any]
    ) -> None:
        state["step"] += 1
        weights -= group["lr"] * np.sign(grad)


def tensors() -> float:
    x = tg.randn(2, 3, dtype=np.float32, requires_grad=True, name="x")
    w = nn.Parameter([1.0, 2.0, 3.0])
    assert_type(1 - 2 * x**2 / w + x[0] @ w, Tensor)
    assert_type(x.T.reshape(2, -1).sum(axis=0).exp().mean(dim=0, keepdim=True), Tensor)
    assert_type(x.view(x.shape[0], -1).transpose().clamp(min=0).float().softmax(dim=-1), Tensor)
    assert_type((x > 0) & ~(x == w), Tensor)
    assert_type(x.max(dim=1).indices, Tensor)
    assert_type(x.var(dim=1, correction=1).std(), Tensor)
    assert_type(x.shape, tuple[int, ...])
    assert_type(tg.gradients(x.sum(), x), Tensor)
    assert_type(tg.gradients(x.sum(), [x, w]), list[Tensor])
    assert_type(tg.zeros(x.shape) + tg.arange(0, 6, 2) + tg.randint(3, (3,)), Tensor)
    loss = (x @ w).sum() + x.tanh().sum()
    loss.backward()
    with tg.no_grad():
        w -= 0.1 * w.grad
    w.grad = None
    w.data = [0, 0, 0]
    return loss.item()


def training() -> None:
    points, labels = tg.data.moons(20)
    x, y = Tensor(points), Tensor(labels)
    model = Classifier().double().train()
    optimizer = optim.Adam(model.parameters(), lr=0.01)
    assert_type(model(x), Tensor)
    assert_type(model.encoder(x), Encoding)
    assert_type(nn.LSTMCell(2, 3)(x), tuple[Tensor, Tensor])
    assert_type(model.predict(x), Tensor)
    nn.init.zeros_(model.head.bias)
    as_function: Callable[[Tensor], Tensor] = model
    assert_type(tg.jit(model)(x) - as_function(x), Tensor)

    @tg.jit(backend="numpy")
    def step(x: Tensor, y: Tensor, weight: float = 1.0) -> Tensor:
        optimizer.zero_grad()
        loss = weight * nn.CrossEntropyLoss()(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    @tg.no_grad()
    def accuracy(x: Tensor, y: Tensor) -> float:
        return (model(x).argmax(dim=1) == y).float().mean().item()

    assert_type(step(x, y, weight=2.0), Tensor)
    assert_type(step.source, str)
    assert_type(accuracy(x, y), float)
    signs = SignDescent(model.parameters(), {"lr": 0.01})
    history = tg.fit(model, points, labels, loss=F.cross_entropy, optimizer=signs, epochs=1)
    assert_type(history["loss"][-1], float)
    assert_type(viz.draw_model(model, x, loss=F.cross_entropy, targets=y).source, str)
    print(model.summary(x), model.head.bias.grad.max(), model.encoder.body[0].weight.shape)


def files(path: str, model: Classifier) -> None:
    tg.save(path, model, metadata={"data": "moons"})
    assert_type(list(tg.load(path)), list[str])
    assert_type(tg.load(path, model), None)
    assert_type(tg.load(path, model, strict=False).missing_keys, list[str])


def energy(x: Tensor, stiffness: float = 1.0) -> Tensor:
    return stiffness * (x * x).sum()


def rosenbrock(x: Floats) -> np.float64:
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2)


def transforms() -> None:
    x = np.array([1.0, 2.0])
    value, slope = tg.value_and_grad(energy)(x, stiffness=2.0)
    print(value, slope, tg.grad(energy)(Tensor(x), 2.0), tg.hessian(rosenbrock)(x))
    print(tg.grad(tg.grad(np.sin))(1.0), tg.jacobian(np.tanh)(x), tg.jit(tg.grad(energy))(x))
    print(tg.grad(lambda t: t**2)(3.0), tg.jacobian(nn.Linear(2, 2))(Tensor(x)))
    print(tg.hvp(energy)(x, x, stiffness=2.0), tg.jvp(energy)(x, x), tg.vjp(energy)(x, 1.0))
    cube = tg.primitive(lambda x: x**3, lambda grad, out, x: grad * 3 * x**2)
    testing.gradcheck(cube, x, order=2)


def exports(x: Tensor) -> None:
    assert_type(tg.sum(tg.clip(x, 0, 1), dtype=tg.float), Tensor)
    assert_type(torch.empty(2).size(), torch.Size)
    print(torch.max(torch.exp(x), 0).indices, torch.all(torch.cdist(x, x)), torch.long)
    print(torch.utils.data.RandomSampler, torch.utils.data.DataLoader, torch.utils.data.Subset)


def mistakes(x: Tensor, model: Classifier) -> None:
    x.sum(axsi=0)  # error
    x.summ()  # error
    x.softmax(dim="last")  # error
    x.max(axis=0).indices  # error  # noqa: B018
    x.shape = (2, 3)  # error
    model(x, x, x)  # error
    model("x")  # error
    model.encoder(x, nosie=0.1)  # error
    model.encoder(x).backward()  # error
    model.predict()  # error
    tg.gard(energy)  # error
    torch.converted(x)  # error
    tg.zeros(2, require_grad=True)  # error
    tg.ones_like(x, name=1)  # error
    tg.jit(energy)(x, stifness=2.0)  # error
    tg.jit(backend="native")(energy)()  # error
    tg.grad(energy)(x, 1.0, 2.0)  # error
    tg.grad(energy)("x")  # error
    tg.value_and_grad(energy)(x, stiffness="high")  # error
    tg.jacobian(energy)()  # error
    tg.hessian(energy)(x, stifness=2.0)  # error
    tg.vjp(energy)(x)  # error
    tg.jvp(energy)(x, x, 1.0, 2.0)  # error
    tg.hvp(energy)(x, x, stifness=2.0)  # error


if __name__ == "__main__":
    tensors()
    training()
    transforms()
