"""The rest of the library takes models and Tensors of PyTorch's kind."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import tinygrad_mlp as tg
import tinygrad_mlp.torch as torch
from tinygrad_mlp.estimators import MLPClassifier
from tinygrad_mlp.torch import nn
from tinygrad_mlp.torch.nn import functional as F
from tinygrad_mlp.torch.utils.data import DataLoader, TensorDataset


class Net(nn.Module):
    """It would fail, or give other numbers, on an array or a plain Tensor."""

    def __init__(self):
        super().__init__()
        self.hidden, self.norm, self.out = nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Linear(8, 2)

    def forward(self, x):
        x = x.view(x.size(0), -1) + 0.1 * x.std(1, keepdim=True) - 0.1 * x.max(1, True)[0]
        return self.out(self.norm(self.hidden(x)).tanh())


def loss(scores, labels):
    return F.cross_entropy(scores, labels.view(labels.size(0)))


@pytest.fixture
def data():
    x, y = tg.data.moons(64)
    return x.astype(np.float32), y


def fitted(jit, *given, **options):
    torch.manual_seed(0)
    model = Net()
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    return model, tg.fit(model, *given, loss=loss, optimizer=optimizer, jit=jit, **options)


@pytest.mark.parametrize("jit", [True, "native"])
def test_fit(data, jit):
    options = {"epochs": 4, "batch_size": 16, "validation": data}
    eager, compiled = (fitted(each, *data, **options)[1] for each in (False, jit))
    assert eager["loss"][-1] < 0.8 * eager["loss"][0]
    np.testing.assert_allclose(compiled["val_loss"], eager["val_loss"], 2e-2)


def test_early_stopping_keeps_a_copy_of_the_best_weights(data):
    x, y = data
    loader = DataLoader(TensorDataset(*map(torch.from_numpy, data)), 16)
    model, history = fitted(False, loader, epochs=9, validation=(x, 1 - y), patience=2)
    best = loss(model.eval()(torch.tensor(x)), torch.tensor(1 - y)).item()
    assert history.stopped_early and best == pytest.approx(min(history["val_loss"]))


def test_a_resumed_run_ends_as_an_unbroken_one(data, tmp_path):
    options = {"batch_size": 16, "checkpoint": tmp_path / "run", "resume": True}
    fitted(False, *data, epochs=1, **options)
    resumed = fitted(False, *data, epochs=3, **options)[1]
    assert resumed == fitted(False, *data, epochs=3, batch_size=16)[1]


def test_files_pass_between_the_kinds(tmp_path):
    model, plain = nn.Linear(2, 3), tg.nn.Linear(2, 3, dtype=np.float32)
    torch.save(model.state_dict(), tmp_path / "a")
    tg.load(tmp_path / "a", plain)
    tg.save(tmp_path / "b", plain)
    assert torch.equal(torch.load(tmp_path / "b")["weight"], model.weight)


def by_optimizer(model, optimizer):
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()


def through_data(model, optimizer):
    for p in model.parameters():
        p.data -= 0.1 * p.grad.data
        p.grad.zero_()


def under_no_grad(model, optimizer):
    with torch.no_grad():
        for p in model.parameters():
            p.grad = p.grad.clamp(-0.1, 0.1)
            p.grad.mul_(0.5)
            p.sub_(p.grad)
    model.zero_grad(set_to_none=False)


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("update", [by_optimizer, through_data, under_no_grad])
def test_a_compiled_step(data, update, backend):
    def trained(compile):
        torch.manual_seed(0)
        model = Net()
        optimizer = torch.optim.SGD(model.parameters(), 0.1, 0.9)

        @compile
        def step(x, y):
            (value := loss(scores := model(x), y)).backward()
            update(model, optimizer)
            return value.detach(), scores.max(1)[1]

        results = [step(*map(torch.from_numpy, data)) for _ in range(5)]
        return [*results[0], *results[-1], *model.state_dict().values()]

    for found, expected in zip(
        trained(lambda f: tg.jit(f, backend=backend)), trained(lambda f: f), strict=True
    ):
        assert type(found) is torch.Tensor and torch.allclose(found, expected, 1e-4, 1e-5)


def test_an_alias_from_before_a_compiled_step_follows_it():
    p = nn.Parameter(torch.zeros(2))
    optimizer, p.grad = torch.optim.SGD([p], 1), torch.ones(2)
    step = tg.jit(lambda: optimizer.step())
    step()
    alias = p.data
    with pytest.warns(tg.UsageWarning, match="shares its memory"):
        step()
    assert alias.tolist() == p.tolist() == [-2, -2]


def test_one_compiled_function_tells_the_kinds_apart():
    spread = tg.jit(lambda x: x.std())
    found = [spread(library.tensor(np.array([1.0, 3.0]))).item() for library in (tg, torch, tg)]
    assert found == pytest.approx([1, 2**0.5, 1])


def test_transforms():
    def f(x):
        return x.var() * x.size(0)

    x = torch.tensor([[1.0, 3.0], [2.0, 6.0]])
    found = [tg.vmap(f)(x), tg.grad(f)(x[0]), tg.hessian(f)(x[0]), tg.jacobian(tg.vmap(f))(x)[1, 1]]
    found += [tg.jvp(f)(x[0], x[1]), tg.vmap(tg.grad(f))(x)[1], tg.recompute(f)(x[0])]
    assert [y.tolist() for y in found] == [
        [4, 16],
        [-4, 4],
        [[2, -2], [-2, 2]],
        [-8, 8],
        16,
        [-8, 8],
        4,
    ]
    assert {type(y) for y in found} == {torch.Tensor}


def test_gradcheck(data):
    model, (x, y) = Net(), (each[:4] for each in data)
    assert "parameter" in str(tg.testing.gradcheck(lambda x, y: loss(model(x), y), x, y))
    with pytest.raises(AssertionError):
        tg.testing.gradcheck(lambda x: x.std() * x.data, torch.tensor([1.0, 3.0]))


def test_drawings(data, tmp_path):
    model, (x, y) = Net(), data
    assert "(64, 8)" in model.summary(x)
    value = loss(model(torch.tensor(x[:3])), torch.tensor(y[:3]))
    for drawing in (tg.viz.draw(value, model=model), tg.viz.draw_model(model, x[:3])):
        drawing.save(tmp_path / "page.html")
        assert "hidden.weight" in (tmp_path / "page.html").read_text("utf-8")
    with tg.viz.watch(model, x, y) as run:
        tg.fit(model, x, y, loss=loss, optimizer=torch.optim.Adam(model.parameters()), epochs=2)
    run.save(tmp_path / "run.html")
    assert "hidden" in (tmp_path / "run.html").read_text("utf-8")
    assert tg.viz.plot_decision_boundary(model, x, y).collections
    tg.viz.draw_network(nn.Sequential(nn.Linear(2, 3), nn.ReLU())).save(tmp_path / "net.svg")
    plt.close("all")


def test_export(data, tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    model, x = Net().eval(), data[0]
    tg.export_onnx(tmp_path / "net.onnx", model, torch.tensor(x[:2]))
    (found,) = runtime.InferenceSession(tmp_path / "net.onnx").run(None, {"x": x})
    np.testing.assert_allclose(found, model(torch.tensor(x)).detach().numpy(), 1e-4, 1e-6)


def test_an_estimator(data):
    fitted = MLPClassifier(
        module=lambda features, outputs: nn.Sequential(
            nn.Linear(features, 16), nn.Tanh(), nn.Linear(16, outputs)
        ),
        learning_rate_init=0.05,
        random_state=0,
    ).fit(*data)
    assert fitted.score(*data) > 0.9
    assert fitted.predict_proba(data[0]).shape == (64, 2)


def test_values_and_indices_are_collated_as_a_pair():
    batch = next(iter(DataLoader([torch.eye(3).max(1)] * 2, 2)))
    assert batch.indices.tolist() == [[0, 1, 2]] * 2
