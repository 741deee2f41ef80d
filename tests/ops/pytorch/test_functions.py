"""PyTorch's functions on the plain Tensor: their errors, dtypes, random draws and modes."""

import builtins
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_mlp as tg
from tinygrad_mlp import nn

X = np.random.default_rng(0).normal(size=(3, 4))


def run(source, **variables):
    variables = {"tg": tg, "nn": nn, "x": tg.tensor(X), **variables}
    exec(source, variables)
    return variables


def test_an_in_place_method_refuses_what_an_operator_does():
    with pytest.raises(TypeError, match="no_grad"):
        nn.Parameter(X).add_(1)
    with pytest.raises(TypeError, match="no_grad"):
        nn.Parameter(X).unsqueeze_(0)
    with pytest.raises(TypeError, match="cannot store float64"):
        tg.arange(3).div_(2)
    with pytest.raises(ValueError, match="read-only"):
        tg.ones(3).expand(2, 3).unsqueeze_(0).zero_()


def test_ties_and_nan():
    x = tg.tensor([1.0, 3, 3, np.nan], requires_grad=True)
    assert tg.topk(x, 3).indices.tolist() == [3, 1, 2] and tg.median(x).isnan()
    (tg.max(x[:3], 0).values + tg.clamp(x[:1], 1, 2).sum()).backward()
    assert x.grad.tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("x.gather(1, tg.tensor([0, 1, 2]))", r"unsqueeze\(1\)"),
        ("x.gather(1, tg.tensor([[-1]]))", "from 0 to 3, but got -1"),
        ("x.gather(1, tg.zeros(3, 1))", r"index\.long\(\)"),
        ("x.scatter(1, tg.zeros(3, 2).long(), x[:1])", r"shape \(3, 2\) or larger"),
        ("x.topk(5)", "from 0 to 4"),
        ("x.split([1, 1])", "must add up"),
        ("x[None].t()", "transpose"),
        ("x[None].mm(x)", "use matmul"),
        ("tg.cat(x, x)", "list or tuple"),
        ("tg.multinomial(x, 1)", "softmax"),
        ("tg.multinomial(tg.tensor([1, 0]), 2)", "2 positive"),
        ("tg.rand(2, generator=0)", "tg.Generator"),
        ("tg.Tensor(3, 4)", "tg.empty"),
        ("tg.set_default_dtype(tg.long)", "float32"),
        ("x.requires_grad_().sum().backward(create_graph=True)", "tg.gradients"),
        *[
            (source, "runs on the CPU")
            for source in [
                *["tg.device('cuda')", "x.cuda()", "x.to('mps')", "x.to(device='cuda:1')"],
                *["tg.zeros(1, device='cuda')", "nn.ReLU().cuda()", "nn.ReLU().to('cuda')"],
            ]
        ],
    ],
)
def test_errors(source, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        run(source)


def test_the_cpu_changes_nothing():
    device = tg.device("cpu")
    model, x = nn.Linear(4, 1).float(), tg.ones(4, dtype=tg.half, device=device)
    assert model.to(device).cpu() is model and x.to(device, non_blocking=True).cpu() is x
    assert model.weight.device == device and model.weight.dtype == tg.float32
    assert device.type == "cpu" and pickle.loads(pickle.dumps(device)) == device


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
    *["tg.rand(3, **g)", "tg.randn_like(x, **g)", "tg.randint(99, (3,), **g)"],
    *["tg.randperm(9, **g)", "tg.normal(x, 2, **g)", "x.sigmoid().bernoulli(**g)"],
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
    own = run(f"y = {source}", g={"generator": tg.Generator().manual_seed(0)})["y"]
    assert_array_equal(own.data, run(f"y = {source}", g={})["y"].data)  # Also seeded with 0.
    other = run(f"y = {source}", g={"generator": tg.Generator().manual_seed(1)})["y"]
    assert not tg.equal(own, other)


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize(
    "source", [*DRAWS[:10], "x.exp().multinomial(1)", "x.exp().multinomial(9, True)"]
)
def test_compiled_draws_are_the_eager_ones(source, backend):
    f = run(f"f = lambda x: {source}", g={})["f"]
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


def test_importing_all_hides_no_builtin():
    assert set(tg.__all__).isdisjoint(dir(builtins)) and {"sum", "max", "float"} <= set(dir(tg))
