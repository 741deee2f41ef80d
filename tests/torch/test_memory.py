"""What shares memory with what. The graph keeps the forward values all the same."""

import gc
import random
import weakref

import numpy as np
import pytest

import tinygrad_mlp.torch as ours
from tinygrad_mlp.ops.slots import node_of


def stepped(torch, p):
    p.grad = torch.ones_like(p)
    torch.optim.SGD([p], lr=1).step()


def test_detach_reaches_the_original_over_several_lines(torch):
    a = torch.ones(2, 2, requires_grad=True)
    detached = a.detach()
    flat = detached.view(-1)
    flat.zero_()
    assert a.tolist() == [[0, 0], [0, 0]] and a.is_leaf and a.requires_grad


def test_aliases_follow_a_step_and_a_load(torch):
    model = torch.nn.Linear(2, 1, bias=False)
    p = torch.nn.init.zeros_(model.weight)
    aliases = [p.data, p.detach()[0], p[0].data, p.t(), p.detach().numpy()]
    aliases.append(model.state_dict()["weight"])
    stepped(torch, p)
    assert [x.sum().item() for x in aliases] == [-2] * 6
    model.load_state_dict({"weight": torch.ones(1, 2)})
    assert [x.sum().item() for x in aliases] == [2] * 6
    aliases[0].zero_()
    assert p.tolist() == [[0, 0]]


def test_a_view_of_a_parameter_serves_in_every_step(torch):
    p = torch.nn.Parameter(torch.ones(2, 100))
    view, optimizer = p.t(), torch.optim.SGD([p], lr=0.25)
    for _ in range(3):
        optimizer.zero_grad()
        (view * view).sum().backward()
        optimizer.step()
    assert (p == 0.125).all()


def test_a_parameter_shares_the_memory_that_it_is_given(torch):
    flat = torch.zeros(4)
    first, second = torch.nn.Parameter(flat[:2]), torch.nn.Parameter(torch.ones(2))
    old, second.data = second.data, flat[2:]
    stepped(torch, first)
    stepped(torch, second)
    assert flat.tolist() == [-1] * 4 and old.tolist() == [1, 1]
    flat.zero_()
    assert first.tolist() == second.tolist() == [0, 0]


def test_a_gradient_follows_accumulation_and_clipping(torch):
    p = torch.ones(2, requires_grad=True)
    p.sum().backward()
    grad = p.grad
    (3 * p).sum().backward()
    assert grad.tolist() == [4, 4]
    torch.nn.utils.clip_grad_value_([p], 3)
    grad.data.mul_(2)
    p.grad[0] += 1
    assert p.grad.tolist() == grad.tolist() == [7, 6]
    p.grad.data = p.grad.data / 2
    torch.optim.SGD([p], lr=1).step()
    assert p.tolist() == [-2.5, -2]
    torch.optim.SGD([p], lr=1).zero_grad(set_to_none=False)
    assert grad.tolist() == [0, 0]
    p.grad = None
    p.sum().backward()
    assert grad.tolist() == [0, 0] and p.grad.tolist() == [1, 1]


def test_arrays_and_tensors_see_each_other_s_writes(torch):
    array = np.zeros((2, 2), np.float32)
    t = torch.from_numpy(array)
    array[0] = 1
    t.add_(1)
    t[1, 1] = 5
    assert t.tolist() == array.tolist() == [[2, 2], [1, 5]]
    u = torch.zeros(2, 2)
    column = u.t().numpy()[1]
    column[0] = 3
    u += 1
    assert u.tolist() == [[1, 4], [1, 1]] and column.tolist() == [4, 1]


def test_views_and_copies(torch):
    a = torch.zeros(2, 3)
    a.flatten()[1] = 1
    a[0][0].add_(2)
    a[:, 1:].contiguous().fill_(9)
    torch.tensor(a.tolist()).fill_(9)
    assert a.tolist() == [[2, 1, 0], [0, 0, 0]] and a.contiguous() is a and a.float() is a


WRITES = {
    "array": lambda x, array: array.fill(9),
    "tensor": lambda x, array: x.add_(1),
    "twin": lambda x, array: x.detach()[0].zero_(),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
@pytest.mark.parametrize("when", ["from the start", "before", "after"])
def test_a_write_never_changes_a_gradient(write, when):
    w, array = ours.ones(2, requires_grad=True), np.float32([2, 3])
    x = ours.from_numpy(array) if when == "from the start" else ours.tensor(array)
    array = x.numpy() if when == "before" else array
    loss = (w * x[:]).sum()
    write(x, x.numpy() if when == "after" else array)
    loss.backward()
    assert w.grad.tolist() == [2, 3] != x.tolist()


def test_a_detached_tensor_keeps_no_graph_alive():
    gc.disable()
    try:
        hidden = ours.ones(3, requires_grad=True) * 2
        kept, node = [hidden.detach(), hidden[1:].data], weakref.ref(node_of(hidden))
        del hidden
        assert node() is None
        kept[0].zero_()
        assert kept[1].tolist() == [0, 0]
    finally:
        gc.enable()


def test_taking_an_array_leaves_a_view_in_its_graph():
    x = ours.ones(2, 2, requires_grad=True)
    view = (x * 2).t()
    loss = (view * view).sum()
    view.detach().numpy()
    assert ours.autograd.grad(loss, view)[0].tolist() == [[4, 4], [4, 4]]


ALIASES = [
    *[
        "a.detach()",
        "a.data",
        "a[1:]",
        "a[0]",
        "a[..., 0]",
        "a[None]",
        "a.permute(tuple(range(a.ndim))[::-1])",
    ],
    *["a.flatten()", "a.reshape(-1)", "a.contiguous()", "a.squeeze()", "a[[0]]", "a.float()"],
    *["torch.from_numpy(a.detach().numpy())", "torch.nn.Parameter(a.detach())", "a[::2]"],
]
UPDATES = [
    *["a.data.add_(1)", "a.detach().mul_(2)", "a.data[0] = 7", "a.detach().numpy()[...] += 1"],
    *["a.data -= 3", "torch.nn.init.constant_(a, 5)", "a.data = b.data", "a.data = b.data + 1"],
    "p = torch.nn.Parameter(a.data); p.grad = torch.ones_like(p); torch.optim.SGD([p], 1).step()",
]


@pytest.mark.torch
@pytest.mark.parametrize("seed", range(10))
def test_random_programs_of_aliases_and_updates(seed):
    import torch

    draw, updates = random.Random(seed), 0
    for _ in range(60):
        worlds = [(x, [x.arange(12.0).reshape(3, 4).clone()]) for x in (torch, ours)]
        lines = []
        for _ in range(14):
            line = f"new = {draw.choice(ALIASES)}" if draw.random() < 0.6 else draw.choice(UPDATES)
            a, b = (draw.randrange(len(worlds[0][1])) for _ in "ab")
            lines.append((line, a, b))
            try:
                for library, tensors in worlds:
                    exec(line, scope := {"torch": library, "a": tensors[a], "b": tensors[b]})
                    tensors += [scope["new"]] if "new" in scope else []
            except (RuntimeError, IndexError, ValueError) as error:
                assert library is torch or "a computed Tensor's data" in str(error), lines
                break
            updates += "new" not in line
            assert [x.tolist() for x in worlds[1][1]] == [x.tolist() for x in worlds[0][1]], str(
                lines
            )
    assert updates > 100


RESULTS = {
    "conv2d": lambda torch, x: torch.nn.functional.conv2d(x, torch.ones(2, 3, 2, 2)),
    "list": lambda torch, x: x[:, [2, 0]],
    "index_select": lambda torch, x: x.index_select(1, torch.tensor([1, 0])),
    "cumsum": lambda torch, x: x.transpose(0, 1).cumsum(0),
}


@pytest.mark.parametrize("compute", RESULTS.values(), ids=RESULTS)
def test_a_write_through_a_flat_result_reaches_it(torch, compute):
    for flat in [lambda x: x.view(-1), lambda x: x.reshape(-1), torch.flatten]:
        result = compute(torch, torch.ones(2, 3, 4, 4))
        flat(result).zero_()
        assert not result.any()
