"""Programs written for PyTorch run here with only their imports changed, and take the same path.

Each one leaves its network in `model` and the loss of every step in `losses`.
"""

import contextlib
import io
import re
from pathlib import Path

import numpy as np
import pytest

import tinygrad_mlp.torch as our_torch
from tinygrad_mlp.ops.random import preserved_random_state

PROGRAMS = {path.stem: path for path in sorted(Path(__file__).parent.glob("programs/*.py"))}
PROGRESS = {"gan": "distances", "policy_gradient": "lengths"}  # Their losses need not fall.
every_program = pytest.mark.parametrize("name", PROGRAMS)


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def ported(source):
    source = re.sub(r"^import torch$", "import tinygrad_mlp.torch as torch", source, flags=re.M)
    return re.sub(r"^(import|from) torch\b", r"\1 tinygrad_mlp.torch", source, flags=re.M)


def run(name, library, dtype, edit=lambda source: source):
    """The program's globals, with what it printed under "printed"."""
    source = edit(PROGRAMS[name].read_text("utf-8"))
    code = compile(ported(source) if library is our_torch else source, PROGRAMS[name], "exec")
    names, before = {"__name__": "__main__"}, library.get_default_dtype()
    for each in (library, our_torch):  # PyTorch borrows our draws, which must be as exact.
        each.set_default_dtype(getattr(each, dtype))
    try:
        with contextlib.redirect_stdout(io.StringIO()) as output:
            exec(code, names)
    finally:
        library.set_default_dtype(before)
    assert names["torch"] is library
    return names | {"printed": output.getvalue()}


@pytest.fixture
def torch(monkeypatch):
    """PyTorch, made to take its random numbers from this library, which itself runs unpatched."""
    import torch

    def ours(value):
        return our_torch.tensor(value.detach().numpy()) if torch.is_tensor(value) else value

    def theirs(value):
        return torch.tensor(np.array(value))

    def borrow_draw(name):
        def draw(*args, **options):
            return theirs(getattr(our_torch, name)(*map(ours, args), **options))

        monkeypatch.setattr(torch, name, draw)

    def borrow_fill(name):
        def fill(self, *args, generator=None):
            return self.copy_(theirs(getattr(ours(self), name)(*args)))

        monkeypatch.setattr(torch.Tensor, name, fill)

    def borrow_weights(name):
        build = getattr(torch.nn, name).__init__

        def init(self, *args, **options):
            with preserved_random_state():
                build(self, *args, **options)
            state = getattr(our_torch.nn, name)(*args, **options).state_dict()
            self.load_state_dict({key: theirs(value) for key, value in state.items()})

        monkeypatch.setattr(getattr(torch.nn, name), "__init__", init)

    def borrow_mask(name):
        def dropout(x, p, training, inplace):
            kept = getattr(our_torch.nn.functional, name)(our_torch.ones(x.shape), p, training) != 0
            return x * theirs(kept) / (1 - p) if training else x

        monkeypatch.setattr(torch.nn.functional, name, dropout)

    def shuffled(sampler):
        return iter(our_torch.randperm(len(sampler)).tolist())

    def sample(policy):
        return theirs(our_torch.distributions.Categorical(ours(policy.probs)).sample())

    for name in ("rand", "randn", "randn_like", "randint", "multinomial"):
        borrow_draw(name)
    for name in ("normal_", "uniform_"):
        borrow_fill(name)
    for name in ("Linear", "Embedding", "Conv2d", "ConvTranspose2d", "LSTM"):
        borrow_weights(name)
    for name in ("dropout", "dropout2d"):
        borrow_mask(name)
    monkeypatch.setattr(torch, "manual_seed", our_torch.manual_seed)
    monkeypatch.setattr(
        torch.utils.data.dataset, "randperm", lambda n, generator: our_torch.randperm(n)
    )
    monkeypatch.setattr(torch.utils.data.RandomSampler, "__iter__", shuffled)
    monkeypatch.setattr(torch.distributions.Categorical, "sample", sample)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # On busy cores, its threads wait for each other far too long.
    yield torch
    torch.set_num_threads(threads)


def assert_same_path(ours, theirs):
    np.testing.assert_allclose(ours["losses"], theirs["losses"], rtol=1e-8, atol=1e-8)
    state, expected = ours["model"].state_dict(), theirs["model"].state_dict()
    assert list(state) == list(expected)
    for key, value in expected.items():
        np.testing.assert_allclose(state[key], value.numpy(), rtol=1e-8, atol=1e-8, err_msg=key)
    assert ours["printed"] == theirs["printed"]


@every_program
def test_it_learns(name):
    progress = run(name, our_torch, "float64")[PROGRESS.get(name, "losses")]
    assert np.mean(progress[-10:]) < 0.6 * np.mean(progress[:5])


@pytest.mark.torch
@every_program
def test_float64_follows_pytorch_to_the_end(name, torch):
    assert_same_path(run(name, our_torch, "float64"), run(name, torch, "float64"))


@pytest.mark.torch
@every_program
def test_float32_starts_as_pytorch_does(name, torch):
    """Training magnifies rounding without bound, so this allows ten steps 100 roundings each."""
    ours, theirs = run(name, our_torch, "float32"), run(name, torch, "float32")
    bound = 10 * 100 * np.finfo(np.float32).eps
    np.testing.assert_allclose(ours["losses"][:10], theirs["losses"][:10], rtol=bound, atol=bound)
    assert ours["loss"].dtype == our_torch.float32
    for key, value in theirs["model"].state_dict().items():
        assert ours["model"].state_dict()[key].dtype == value.numpy().dtype, key


@pytest.mark.torch
@pytest.mark.parametrize(
    ("name", "right", "wrong"),
    [
        ("gpt", "nn.GELU()", "nn.GELU('tanh')"),
        ("cnn", "BatchNorm2d(8)", "BatchNorm2d(8, momentum=0.11)"),  # Shows only in the buffers.
        ("vae", "codes.std(dim=0)", "codes.std(dim=0, correction=0)"),  # Only in what is printed.
        ("gan", "(0.5, 0.999)", "(0.5, 0.9991)"),
        ("lstm", "part.detach()", "part.detach() * 0.9999"),
        ("policy_gradient", "std(returns)", "std(returns, correction=0)"),
    ],
)
def test_a_small_change_is_noticed(name, right, wrong, torch):
    changed = run(name, our_torch, "float64", lambda source: source.replace(right, wrong))
    theirs = run(name, torch, "float64")
    with pytest.raises(AssertionError):
        assert_same_path(changed, theirs)
