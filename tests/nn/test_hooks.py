"""Hooks on modules and on Tensors, eager and compiled."""

import copy
import gc
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_mlp as tg
from tinygrad_mlp import nn
from tinygrad_mlp.core.passes import hooks_in_use

X = np.random.default_rng(0).normal(size=(5, 3))
backends = pytest.mark.parametrize("backend", ["numpy", "native"])


def network(library=tg):
    layers = library.nn.Sequential(
        library.nn.Linear(3, 4), library.nn.Tanh(), library.nn.Linear(4, 2)
    )
    return layers.double()


def doubled(module, args, output):
    return 2 * output


def story(library, model):
    """All that hooks of each kind see and do in two passes."""
    seen = []

    def note(name):
        return lambda grad: seen.append((name, grad.detach().numpy().copy()))

    def on_output(module, args, kwargs, output):
        output.register_hook(note("before"))
        output.register_hook(lambda grad: grad.clamp(-0.1, 0.1))
        output.register_hook(note("after"))

    model[0].register_forward_pre_hook(lambda module, args: args[0] + 1)
    model[0].register_forward_pre_hook(
        lambda m, a, k: ((a[0] * 3,), k), prepend=True, with_kwargs=True
    )
    model[1].register_forward_hook(on_output, with_kwargs=True)
    handles = [model[2].register_forward_hook(doubled), model[0].weight.register_hook(lambda g: -g)]
    for _ in range(2):
        x = library.tensor(X)
        (model(x).square().sum() + model[0].weight.sum()).backward()
        seen.append(("grad", np.array(model[0].weight.grad.tolist())))
        for handle in handles:
            handle.remove()
    return seen


@pytest.mark.torch
def test_they_act_as_pytorch_s():
    import torch

    ours, theirs = network(), network(torch)
    theirs.load_state_dict({key: torch.tensor(value) for key, value in ours.state_dict().items()})
    for (name, value), expected in zip(story(tg, ours), story(torch, theirs), strict=True):
        assert name == expected[0]
        assert_allclose(value, expected[1], 1e-12)


def test_forward_hooks_replace_arguments_and_outputs_until_they_are_removed():
    model = network()
    plain, shifted = model(X).data, model(X + 1).data
    with (
        model.register_forward_hook(doubled),
        model.register_forward_pre_hook(lambda m, a: a[0] + 1),
    ):
        assert_allclose(model(X).data, 2 * shifted)
        assert model.state_dict().keys() == network().state_dict().keys()
    assert_allclose(model(X).data, plain)


def test_a_copy_has_the_hooks_and_keeps_them():
    model = network()
    handle = model.register_forward_hook(doubled)
    copies = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    handle.remove()
    for each in copies:
        assert_allclose(each(X).data, 2 * model(X).data)


@pytest.mark.parametrize("at", [0.0, 1.0])
def test_a_hook_is_called_once_with_the_whole_gradient_even_if_the_pass_meets_a_nan(at):
    x, seen = tg.tensor([at, 4.0], requires_grad=True), []
    y = x * 1
    for each in (x, y):
        each.register_hook(lambda grad: seen.append(grad.tolist()) or 2 * grad)
    (y.sqrt()[1] + y[0] + y[1]).backward()
    assert seen == [[1, 1.25], [2, 2.5]] and x.grad.tolist() == [4, 5]


def test_a_nan_is_still_named():
    x, seen = tg.tensor(0.0, requires_grad=True), []
    x.register_hook(seen.append)
    with pytest.warns(tg.UsageWarning, match="derivative of sqrt"):
        x.sqrt().cos().backward()
    assert len(seen) == 1


def test_a_leaf_s_hook_sees_each_pass_alone_and_outlasts_freezing():
    w, seen = nn.Parameter([1.0, 2.0]), []
    w.register_hook(lambda grad: seen.append(grad.tolist()))
    for scale in (1, 10):
        (scale * w).sum().backward()
        w.requires_grad_(False).requires_grad_(True)
    assert seen == [[1, 1], [10, 10]] and w.grad.tolist() == [11, 11]


def test_a_hook_is_part_of_recorded_gradients_and_of_transforms():
    def cube(x):
        y = x**3
        y.register_hook(lambda grad: -grad)
        return y

    assert tg.grad(cube)(2.0) == -12 and tg.grad(tg.grad(cube))(2.0) == -12
    assert tg.jacobian(lambda x: cube(x * np.ones(30)))(2.0).tolist() == [-12] * 30


def test_a_large_inner_gradient_reaches_its_hook_and_retain_grad():
    x = tg.ones(100_000, requires_grad=True)
    y = 3 * x
    y.retain_grad()
    y.register_hook(lambda grad: grad.mul_(2))
    y.sum().backward()
    assert set(y.grad) == {2} and set(x.grad) == {6}


@pytest.mark.parametrize("hook", [lambda grad: grad[0], lambda grad: int("text")])
def test_a_faulty_hook_leaves_no_gradient(hook):
    a, b = tg.ones(2, requires_grad=True), tg.ones(2, requires_grad=True)
    a.register_hook(hook)
    with pytest.raises(ValueError, match=r"shape \(2,\), not \(\)|text"):
        (a * b).sum().backward()
    assert a.grad is b.grad is None


def test_what_cannot_have_a_hook():
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        tg.ones(2).register_hook(print)
    with pytest.raises(RuntimeError, match=r"inside tg\.vmap"):
        tg.vmap(lambda x: (x * 2).register_hook(print))(tg.ones(2, requires_grad=True))
    with pytest.raises(TypeError, match="a hook is a function"):
        network().register_forward_hook(None)


def test_hooks_cost_nothing_once_they_are_gone():
    gc.collect()
    before = len(hooks_in_use)
    w = nn.Parameter([1.0])
    handle = w.register_hook(print)
    (2 * w).register_hook(print)
    assert len(hooks_in_use) == before + 1
    handle.remove()
    assert len(hooks_in_use) == before


def test_a_drawing_says_that_it_leaves_gradient_hooks_out():
    x, seen = tg.ones(2, requires_grad=True), []
    x.register_hook(seen.append)
    assert "without the hooks" in tg.viz.draw(x.sum()).source and not seen


class Scale:
    factor = 2.0

    def __call__(self, grad):
        return self.factor * grad


def twins(backend):
    def gradient_of(model):
        def step(x):
            model.zero_grad()
            model(x).square().sum().backward()
            return model[0].weight.grad

        return step

    models = [model := network(), copy.deepcopy(model)]
    eager, compiled = gradient_of(models[0]), tg.jit(gradient_of(models[1]), backend=backend)

    def check():
        for x in (X, X + 1, X + 2):
            assert_allclose(compiled(x), eager(x), 1e-10)

    return models, check


@backends
def test_compiled_code_follows_hooks_as_they_come_change_and_go(backend):
    def reversed_gradient(module, args, output):
        output.register_hook(lambda grad: -grad)

    (models, check), scale = twins(backend), Scale()
    check()
    handles = [model[0].weight.register_hook(scale) for model in models]
    check()
    scale.factor = 5.0
    check()
    handles += [model[1].register_forward_hook(reversed_gradient) for model in models]
    handles += [model[2].register_forward_hook(doubled) for model in models]
    check()
    for handle in handles:
        handle.remove()
    check()


@backends
@pytest.mark.parametrize("kind", ["list", "dict", "attribute", "gradient", "number", "adds"])
def test_a_hook_that_keeps_things_is_right_or_says_that_it_is_not_compiled(backend, kind):
    models, check = twins(backend)
    logs = [], []

    def attach(model, log):
        store = {}
        if kind == "gradient":
            return model[0].weight.register_hook(log.append)
        hook = {
            "list": lambda module, args, output: log.append(output.detach()),
            "dict": lambda module, args, output: store.update(last=output.detach()),
            "attribute": lambda module, args, output: setattr(module, "last", output.detach()),
            "number": lambda module, args, output: log.append(tg.tensor(output.mean().item())),
            "adds": lambda *_: model[0].weight.register_hook(lambda grad: 2 * grad) and None,
        }[kind]
        log.append(store if kind == "dict" else vars(model[1]) if kind == "attribute" else 0)
        return model[1].register_forward_hook(hook)

    for pair in zip(models, logs, strict=True):
        attach(*pair)
    with warnings.catch_warnings():
        if kind != "attribute":  # That one must compile.
            warnings.filterwarnings("ignore", ".*uncompiled", tg.UsageWarning)
        check()
    for eager, compiled in zip(*logs, strict=True):
        pair = [x["last"] if isinstance(x, dict) else x for x in (eager, compiled)]
        assert_allclose(*map(np.asarray, pair), 1e-10)


def test_fit_compiled_follows_a_hook_that_is_added_later():
    results = []
    for jit in (False, "native"):
        tg.manual_seed(0)
        model = network()
        optimizer = tg.optim.SGD(model.parameters(), 0.1)
        for _ in range(2):
            tg.fit(
                model,
                X,
                X[:, :2],
                loss=nn.MSELoss(),
                optimizer=optimizer,
                epochs=3,
                batch_size=1,
                jit=jit,
                progress=False,
            )
            model[0].weight.register_hook(lambda grad: grad.clamp(-0.01, 0.01))
        results.append(model[0].weight.data)
    assert_allclose(*results, 1e-10)
