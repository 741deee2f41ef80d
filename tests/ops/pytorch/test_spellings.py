"""PyTorch's spellings where they meet NumPy's, and the errors for those that we lack."""

import builtins
import importlib
import itertools
import pickle
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from tinygrad_mlp.support.pytorch.equivalents import EQUIVALENTS
from tinygrad_mlp.support.pytorch.names import NAMES

import tinygrad_mlp as tg
from tinygrad_mlp import nn

X = np.random.default_rng(0).normal(size=(3, 4))


def in_a_port(source, **variables):
    variables = {"torch": tg, "nn": nn, "x": tg.tensor(X), **variables}
    exec(source, variables)
    return variables


def test_size_data_and_grad_keep_their_exact_types():
    x = tg.ones(2, 3, dtype=np.float32, requires_grad=True)
    x.sum().backward()
    assert (type(x.size), type(x.data), type(x.grad)) == (int, np.ndarray, np.ndarray)
    assert (x / x.size).dtype == np.float32 and x.data is x.data and x.grad is x.grad
    assert type(x.data.sum()) is np.float32 and x.grad.data.format == "f"
    assert x.size() == (2, 3) and x.size(-1) == 3 and x.size == 6 == np.size(x)
    assert getattr(x, "size")(0) == 2 and getattr(x, "size") == 6  # noqa: B009
    assert type(nn.Linear(1, 1).parameters()) is list
    with pytest.raises(IndexError, match=r"no axis 2 in shape \(2, 3\)"):
        x.size(2)


def test_size_is_called_where_python_does_not_mark_a_method():
    source = "from math import pi as x\nx = given\nfound = x.size(0), given.size(*[1]), x.size"
    found = in_a_port(source, given=tg.tensor(X))["found"]
    assert found == (3, 4, 12) and type(found[2]) is int


def test_a_long_function_finds_its_attributes():
    """Past 256 names, an instruction's argument takes two."""
    names = "; ".join(f"name{k} = x.size" for k in range(300))
    found = in_a_port(f"{names}; x.data.zero_(); rows = x.size(0)")
    assert found["rows"] == 3 and type(found["name299"]) is int and not found["x"].any()


def test_data_is_a_tensor_where_the_line_goes_on_to_need_one():
    w, n = nn.Parameter(X), 4
    w.data[:, n // 4 : n // 2].fill_(1)
    assert w[:, 1].tolist() == [1, 1, 1] and w.data.mean().abs() == abs(w.data.mean())
    assert type(w.data[0].copy()) is np.ndarray and w.data.tobytes().split(None, 0)
    found = in_a_port("a = x.data.view(-1); b = x.data.size(0); c, i = x.data.max(1)")
    assert (found["a"].shape, found["b"], found["i"].tolist()) == ((12,), 3, X.argmax(1).tolist())


def by_hand(w, x):
    (w * x).square().sum().backward()
    w.grad.data.clamp_(-1, 1)
    w.data.mul_(0.5).add_(w.grad.data, alpha=-0.1)
    w.data.t()[0].zero_()
    norm = w.grad.norm()
    w.grad.zero_()
    return norm


@pytest.mark.parametrize("backend", [None, "numpy", "native"])
def test_updates_through_data_and_grad(backend):
    w, expected = nn.Parameter(X), X
    step = by_hand if backend is None else tg.jit(by_hand, backend=backend)
    for x in (1.0, 2.0, 3.0):
        grad = np.clip(2 * expected * x * x, -1, 1)
        expected = (0.5 * expected - 0.1 * grad) * [0, 1, 1, 1]
        assert step(w, np.array(x)).item() == pytest.approx(np.linalg.norm(grad))
        assert_allclose(w.data, expected)
        assert w.is_leaf and w.requires_grad and not w.grad.any()


def test_an_update_through_data_leaves_the_graph_its_values_and_reaches_a_base():
    w = nn.Parameter([1.0, 2.0])
    loss = (w * w).sum()
    w.data.fill_(5)
    w[0].data.zero_()
    loss.backward()
    assert w.grad.tolist() == [2, 4] and w.tolist() == [0, 5]
    assert (
        repr(w.data.cpu()) == repr(pickle.loads(pickle.dumps(w.data.cpu()))) == "Tensor([0., 5.])"
    )
    assert tg.jit(lambda: w.data.clone())().tolist() == [0, 5]


def test_an_in_place_method_reaches_a_single_element():
    x, scale = tg.ones(2, 2), tg.tensor(3.0, requires_grad=True)
    for _ in range(100):  # Python rewrites an instruction that it has run often.
        x[0, 0].add_(1)
    x[1][tg.tensor(1)].mul_(scale)
    x.data[0, 1].zero_()
    x.sum().backward()
    assert x.tolist() == [[101, 0], [1, 3]] and scale.grad == 1


def test_a_write_that_would_be_lost_reaches_the_original():
    w = nn.Parameter([[1.0, 2.0], [3.0, 4.0]])
    w.detach().mul_(2).add_(1)
    in_a_port("w.detach()[0] = 0", w=w)
    kept = w.detach()
    kept += 1
    assert w.tolist() == [[0, 0], [7, 9]] and w.detach().clone().zero_().sum() == 0 < w.sum()
    in_a_port("y = w * 1; y.flatten()[0] = 0; y.sum().backward(); w.data.flatten()[3] = 5", w=w)
    assert w.grad.tolist() == [[0, 1], [1, 1]] and w.tolist() == [[0, 0], [7, 5]]
    assert w.grad.sum(dim=1).tolist() == [1, 2] and w.data.argmax(dim=1).tolist() == [0, 0]


def test_a_port_may_keep_data_and_grad_and_use_them_as_tensors():
    w = nn.Parameter(X)
    (w * w).sum().backward()
    array, grad = w.data, w.grad
    found = in_a_port(
        "d, g = w.data, w.grad; d.add_(g.sign(), alpha=2); w.data -= 1; w.grad *= 2\n"
        "results = g.sum(dim=0), g.view(-1), g.size(1), g.size, g.max(), g * 2, g.is_sparse",
        w=w,
    )
    assert w.data is array and w.grad is grad and isinstance(found["g"], np.ndarray)
    assert_allclose(w.data, X + 2 * np.sign(X) - 1)
    kinds = tg.Tensor, tg.Tensor, int, int, np.float64, np.ndarray, bool
    assert tuple(map(type, found["results"])) == kinds
    assert repr(found["g"]) == repr(grad) and (w * found["g"]).shape == (3, 4)
    assert type(pickle.loads(pickle.dumps(found["g"]))) is np.ndarray
    assert_allclose(tg.jit(lambda a: 2 * a)(found["g"]), 2 * grad)


def test_a_port_may_clone_a_state_dict_but_is_told_that_it_holds_copies():
    model = nn.Linear(2, 3)
    found = in_a_port(
        "best = {k: v.detach().cpu().clone() * 0 for k, v in model.state_dict().items()}\n"
        "model.load_state_dict(best); sizes = [v.size() for v in model.state_dict().values()]",
        model=model,
    )
    assert found["sizes"] == [(3, 2), (3,)] and not model.weight.any()
    with pytest.raises(AttributeError, match="load_state_dict"):
        in_a_port("model.state_dict()['bias'].copy_(1)", model=model)


@pytest.mark.torch
def test_an_index_warns_in_a_port_just_where_the_shapes_differ():
    import torch

    for index in itertools.product([0, slice(None), [0, 1]], repeat=4):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            ours = in_a_port("y = x[i]", x=tg.ones(3, 4, 5, 6), i=index)["y"]
        assert bool(caught) == (ours.shape != torch.ones(3, 4, 5, 6)[index].shape), index


def test_an_in_place_method_refuses_what_an_operator_does():
    with pytest.raises(TypeError, match="no_grad"):
        nn.Parameter(X).add_(1)
    with pytest.raises(TypeError, match="no_grad"):
        nn.Parameter(X).unsqueeze_(0)
    with pytest.raises(TypeError, match="cannot store float64"):
        tg.arange(3).div_(2)
    with pytest.raises(ValueError, match="read-only"):
        tg.ones(3).expand(2, 3).unsqueeze_(0).zero_()


@pytest.mark.parametrize(
    ("source", "hint", "expected"),
    [
        ("y = x.std()", r"\.std\(correction=1\)", X.std()),
        ("y = x.var(1)", r"\.var\(correction=1\)", X.var(1)),
        ("y = x.max(1)[0]", r"max\(dim=1\)", X.max(1)[0]),
        ("y = x.repeat(2, 1)", r"\.tile\(", X.repeat(2, 1)),
        ("y = x.nonzero()[0]", "as_tuple=False", X.nonzero()[0]),
        ("y = x.data.std()", r"\.std\(correction=1\)", X.std()),
        ("y = torch.Tensor(3)", r"torch\.empty", 3),
        ("y = x[None][0, :, [1, 2]]", r"t\[0\]\[:", X[:, 1:3].T),
        ("x.sort(); y = x", r"sort\(dim=-1\)", np.sort(X)),
    ],
)
def test_a_call_that_both_accept_is_numpy_s_and_warns_only_in_a_port(source, hint, expected):
    with pytest.warns(tg.UsageWarning, match=hint):
        assert_allclose(in_a_port(source)["y"].data, expected)
    elsewhere = in_a_port(source.replace("torch", "tg"), torch=None, tg=tg)
    assert_allclose(np.asarray(elsewhere["y"]), expected)


@pytest.mark.parametrize("rows", [2, 3])
def test_a_port_unpacks_values_and_indices(rows):
    found = in_a_port("a, i = x.max(1); b, j = x.sort(1)", x=tg.tensor(X[:rows]))
    expected = X.max(1), X.argmax(1), np.sort(X), np.argsort(X)
    for name, array in zip("aibj", expected, strict=True):
        assert_array_equal(found[name].data, array[:rows])
    assert_array_equal(in_a_port("a, b = x[:2].max(1)", torch=None)["b"].data, X[1].max())


def test_a_port_formats_a_scalar_as_a_number_and_imports_by_pytorch_s_paths():
    source = "from tinygrad_mlp.distributions.categorical import Categorical\ny = f'{x.argmax()}'"
    found = in_a_port(source)
    assert found["y"] == str(X.argmax()) and found["Categorical"] is tg.distributions.Categorical
    assert in_a_port(source, torch=None)["y"] == f"Tensor({X.argmax()})"


def test_ties_and_nan():
    x = tg.tensor([1.0, 3, 3, np.nan], requires_grad=True)
    assert tg.topk(x, 3).indices.tolist() == [3, 1, 2] and tg.median(x).isnan()
    (tg.max(x[:3], 0).values + tg.clamp(x[:1], 1, 2).sum()).backward()
    assert x.grad.tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("x.gather(1, torch.tensor([0, 1, 2]))", r"unsqueeze\(1\)"),
        ("x.gather(1, torch.tensor([[-1]]))", "from 0 to 3, but got -1"),
        ("x.gather(1, torch.zeros(3, 1))", r"index\.long\(\)"),
        ("x.scatter(1, torch.zeros(3, 2).long(), x[:1])", r"shape \(3, 2\) or larger"),
        ("x.topk(5)", "from 0 to 4"),
        ("x.split([1, 1])", "must add up"),
        ("x[None].t()", "transpose"),
        ("x[None].mm(x)", "use matmul"),
        ("torch.cat(x, x)", "list or tuple"),
        ("torch.multinomial(x, 1)", "softmax"),
        ("torch.multinomial(torch.tensor([1, 0]), 2)", "2 positive"),
        ("torch.rand(2, generator=0)", "tg.Generator"),
        ("torch.Tensor(3, 4)", "tg.empty"),
        ("torch.set_default_dtype(torch.long)", "float32"),
        ("x.requires_grad_().sum().backward(create_graph=True)", "autograd.grad"),
        *[
            (source, "runs on the CPU")
            for source in [
                *["torch.device('cuda')", "x.cuda()", "x.to('mps')", "x.to(device='cuda:1')"],
                *["torch.zeros(1, device='cuda')", "nn.ReLU().cuda()", "nn.ReLU().to('cuda')"],
            ]
        ],
    ],
)
def test_errors(source, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        in_a_port(source)


def test_the_cpu_is_chosen_and_changes_nothing():
    device = tg.device("cuda" if tg.cuda.is_available() else "cpu")
    model, x = nn.Linear(4, 1).float(), tg.ones(4, dtype=tg.half, device=device)
    assert model.to(device).cpu() is model and x.to(device, non_blocking=True).cpu() is x
    assert next(model.parameters()).device == device and model.weight.dtype == tg.float32
    assert device.type == "cpu" and pickle.loads(pickle.dumps(device)) == device
    assert not (tg.backends.mps.is_available() or tg.accelerator.is_available())


@pytest.fixture
def in_float32():
    tg.set_default_dtype(tg.float32)
    yield
    tg.set_default_dtype(tg.float64)


def test_the_default_dtype(in_float32):
    made = [tg.tensor([1, 2.5]), tg.Tensor([1], True), tg.rand(1), tg.randn(1), tg.full((1,), 0.5)]
    made += [tg.linspace(0, 1), nn.Linear(1, 1).weight, nn.Tanh()([1]), tg.normal(0, 1, (2,))]
    made += [tg.distributions.Normal(0, 1.0).sample(), tg.mean(tg.arange(3))]
    assert {x.dtype for x in made} == {tg.float32} and repr(made[0]) == "Tensor([1. , 2.5])"
    assert tg.tensor(X).dtype == tg.tensor([X]).dtype == tg.from_numpy(X).dtype == tg.float64
    assert tg.arange(3).dtype == tg.full((1,), 1).dtype == tg.int64
    tg.testing.gradcheck(np.sin, [0.1, 0.2], order=2)


def test_compiled_code_follows_the_default_dtype(in_float32):
    compiled = tg.jit(lambda x: x + tg.ones(1))
    for dtype in (tg.float32, tg.float64, tg.float32):
        tg.set_default_dtype(dtype)
        assert compiled(np.ones(1, "f4")).dtype == dtype


DRAWS = [
    *["torch.rand(3, **g)", "torch.randn_like(x, **g)", "torch.randint(99, (3,), **g)"],
    *["torch.randperm(9, **g)", "torch.normal(x, 2, **g)", "x.sigmoid().bernoulli(**g)"],
    *["x.clone().normal_(**g)", "x.clone().uniform_(**g)", "x.clone().bernoulli_(**g)"],
    "x.exp().multinomial(3, **g)",
    *[
        "nn.init.orthogonal_(x, **g)",
        "nn.init.trunc_normal_(x, **g)",
        "nn.init.xavier_normal_(x, **g)",
    ],
]


@pytest.mark.parametrize("source", DRAWS)
def test_a_generator_repeats_and_leaves_the_library_s_stream_alone(source):
    own = in_a_port(f"y = {source}", g={"generator": tg.Generator().manual_seed(0)})["y"]
    assert_array_equal(own.data, in_a_port(f"y = {source}", g={})["y"].data)  # Also seeded with 0.
    other = in_a_port(f"y = {source}", g={"generator": tg.Generator().manual_seed(1)})["y"]
    assert not tg.equal(own, other)


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize(
    "source", [*DRAWS[:10], "x.exp().multinomial(1)", "x.exp().multinomial(9, True)"]
)
def test_compiled_draws_are_the_eager_ones(source, backend):
    f = in_a_port(f"f = lambda x: {source}", g={})["f"]
    results = []
    for each in (f, tg.jit(f, backend=backend)):
        tg.manual_seed(0)
        results.append([each(tg.tensor(X + k)).data for k in range(3)])
    assert_allclose(*results, 1e-12)


@pytest.mark.parametrize(("count", "replacement"), [(1, False), (2, False), (2, True)])
def test_multinomial_draws_in_proportion(count, replacement):
    p, rows = np.array([0, 0.1, 0.3, 0, 0.6, 0]), 4000
    drawn = tg.multinomial(np.tile(5 * p, (rows, 1)), count, replacement).data
    second = p if replacement else p * ((p / (1 - p)).sum() - p / (1 - p))
    for column, expected in zip(drawn.T, (p, second), strict=False):
        shares = np.bincount(column, minlength=6) / rows
        assert (abs(shares - expected) <= 4 * np.sqrt(expected * (1 - expected) / rows)).all()
    assert replacement or count == 1 or (drawn[:, 0] != drawn[:, 1]).all()


def test_the_other_draws_have_their_moments():
    x = tg.empty(200, 100)
    for drawn, mean, std in [
        (x.clone().normal_(2, 3), 2, 3),
        (tg.normal(x + 2, 3), 2, 3),
        (x.clone().uniform_(-1, 5), 2, 3**0.5),
        (tg.bernoulli(x + 0.2), 0.2, 0.4),
        (nn.init.trunc_normal_(x.clone(), 0, 1, 0, 99), (2 / np.pi) ** 0.5, (1 - 2 / np.pi) ** 0.5),
    ]:
        assert_allclose([drawn.data.mean(), drawn.data.std()], [mean, std], atol=4 * std / 141)
    wide = nn.init.orthogonal_(tg.empty(3, 2, 4), 2).data.reshape(3, 8)
    assert_allclose(wide @ wide.T, 4 * nn.init.eye_(np.empty((3, 3))), atol=1e-12)


def test_autograd_grad():
    x, unused = tg.tensor([1.0, 2.0], requires_grad=True), tg.ones(1, requires_grad=True)
    (slope,) = tg.autograd.grad(x**3, x, tg.ones_like(x), create_graph=True)
    assert tg.autograd.grad(slope.sum(), [x])[0].tolist() == [6, 12] and x.grad is None
    both = tg.autograd.grad(
        [x.sum(), x**2], [x, unused], [None, tg.tensor([1, 10])], allow_unused=True
    )
    assert both[0].tolist() == [3, 41] and both[1] is None
    assert tg.autograd.grad(x.sum(), unused, materialize_grads=True)[0].tolist() == [0]
    with pytest.raises(RuntimeError, match=r"input 1.*allow_unused"):
        tg.autograd.grad(x.sum(), [x, unused])
    assert tg.autograd.Variable(x * 2, requires_grad=True).grad_fn is None is not (x * 2).grad_fn


def test_the_switches_of_recording():
    decorators = [tg.no_grad, tg.inference_mode, tg.inference_mode(), tg.set_grad_enabled(False)]
    assert not tg.is_grad_enabled()  # The last has switched it off, until it decorates.
    assert not any(decorate(tg.is_grad_enabled)() for decorate in decorators)
    with tg.set_grad_enabled(False), tg.inference_mode(False):
        assert tg.is_grad_enabled()
    with tg.enable_grad():
        tg.set_grad_enabled(False)
        assert not tg.is_grad_enabled()
    assert tg.is_grad_enabled()


@pytest.mark.parametrize(
    ("source", "hint"),
    [
        ("torch.compile", r"PyTorch has torch\.compile, but.*tg\.jit"),
        ("torch.kron", r"PyTorch has.*np\.kron"),
        ("torch.linalg.eig", r"np\.linalg\.eig on plain arrays"),  # It has no rule.
        ("torch.complex64", r"does not\. (?!Use np)"),
        ("torch.zeroes", "no attribute 'zeroes'.*zeros"),
        ("x.sin_()", r"torch\.Tensor\.sin_.*t = t\.sin\("),
        ("x.data.random_(2)", r"tg\.randint"),
        ("x.atan2(x)", r"tg\.atan2\(t"),
        ("nn.Conv3d", r"torch\.nn\.Conv3d.*Conv2d"),
        ("nn.ReLU().register_full_backward_hook", "register_hook"),
        ("nn.functional.grid_sample", r"PyTorch has.*tg\.primitive"),
        ("torch.optim.NAdam", "PyTorch has.*Adam"),
        ("from tinygrad_mlp.optim.lr_scheduler import CyclicLR", "PyTorch has.*CyclicLR"),
        ("from tinygrad_mlp.autograd import Function", r"tg\.primitive"),
    ],
)
def test_a_missing_name_gets_its_nearest_equivalent(source, hint):
    with pytest.raises(ImportError if "import" in source else AttributeError, match=hint):
        in_a_port(source)


def follow_advice(source, **variables):
    """Run the code that is quoted in the error for a missing name."""
    with pytest.raises(AttributeError) as error:
        in_a_port(source)
    return in_a_port(str(error.value).split("`")[1], np=np, **variables)


def test_the_advice_for_fft_gives_the_transform_and_its_gradient():
    x = tg.tensor(X, requires_grad=True)
    found = follow_advice("torch.fft", x=x)
    assert_allclose(found["real"].numpy() + 1j * found["imag"].numpy(), np.fft.rfft(X))
    found["real"][:, 0].sum().backward()  # The first coefficient is the signal's sum.
    assert_allclose(x.grad, np.ones_like(X))


@pytest.mark.parametrize("layer", [nn.RNN, nn.GRU, nn.LSTM])
@pytest.mark.parametrize("batch_first", [False, True])
def test_the_advice_for_packed_sequences_suits_two_way_layers(layer, batch_first):
    tg.manual_seed(0)
    rnn, backward = layer(4, 2, bidirectional=True, batch_first=batch_first), layer(4, 2)
    backward.load_state_dict({k: rnn.state_dict()[f"{k}_reverse"] for k in backward.state_dict()})
    sequences = [tg.tensor(X[:1]), tg.tensor(X)]
    found = follow_advice("nn.utils.rnn.pack_padded_sequence", rnn=rnn, sequences=sequences)
    for sequence, output, state in zip(sequences, found["outputs"], found["states"], strict=True):
        wanted = backward(np.flip(sequence, 0))[0].numpy()  # It starts at the true end.
        assert_allclose(output.numpy()[::-1, 2:], wanted)
        assert_allclose((state[0] if layer is nn.LSTM else state).numpy()[1], wanted[-1])


def holder(root, path):
    is_class = path in ("Tensor", "nn.Module")
    return (
        eval(f"root.{path}")
        if is_class
        else importlib.import_module(f"{root.__name__}.{path}".rstrip("."))
    )


@pytest.mark.parametrize("path", NAMES)
def test_every_listed_name_is_missing_and_says_so(path):
    ours = {"Tensor": tg.ones(1), "nn.Module": nn.ReLU()}.get(path) or holder(tg, path)
    for name in NAMES[path].split():
        with pytest.raises(AttributeError, match="PyTorch has"):
            getattr(ours, name)


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore")
def test_pytorch_has_every_listed_name():
    import torch
    import torch.utils.checkpoint

    listed = {f"{path}.{name}".lstrip(".") for path in NAMES for name in NAMES[path].split()}
    assert EQUIVALENTS.keys() - listed == set()
    assert all(hasattr(holder(torch, path), name) for path in NAMES for name in NAMES[path].split())


def test_importing_all_hides_no_builtin():
    assert set(tg.__all__).isdisjoint(dir(builtins)) and {"sum", "max", "float"} <= set(dir(tg))
