import numpy as np
import pytest

import tinygrad_mlp as tg
from tests.testing.test_checking import caught
from tests.testing.test_messages import reproduced
from tinygrad_mlp import Tensor, nn, optim, testing
from tinygrad_mlp.testing import from_torch, gradcheck, tensors

pytestmark = pytest.mark.torch
torch = pytest.importorskip("torch")
X = np.array([0.5, -1.5, 2.0])


def function(forward, backward, name="Custom", wrap=lambda f: f):
    def saving(ctx, *inputs):
        ctx.save_for_backward(*[x for x in inputs if torch.is_tensor(x)])
        return forward(*inputs)

    methods = {
        "forward": saving,
        "backward": wrap(lambda ctx, *g: backward(*g, *ctx.saved_tensors)),
    }
    return type(name, (torch.autograd.Function,), {k: staticmethod(f) for k, f in methods.items()})


Cube = function(lambda x: x**3, lambda g, x: 3 * g * x**2, "Cube")
Answer = function(lambda x: x**3, lambda g, x: torch.full_like(x, 42), "Answer")


def test_a_backward_that_would_never_run_is_no_pass():
    for f in (Answer.apply, lambda x: np.sin(Answer.apply(x))):
        caught(f, X, match="never run.*from_torch")
        caught(f, tensors(), match="never run")


@pytest.mark.parametrize("f", [torch.sin, torch.nn.Linear(3, 1), lambda x: torch.exp(x)])
def test_other_pytorch_code_gets_a_hint(f):
    with pytest.raises(TypeError) as error:
        gradcheck(f, X)
    assert "from_torch" in " ".join(error.value.__notes__)


def test_a_function_is_checked_by_its_own_backward():
    assert gradcheck(from_torch(Cube), tensors(), order=3)
    error = caught(from_torch(Answer.apply), tensors())
    assert (error.op, error.analytic, error.inputs[0].size) == ("Answer", 42, 1)


def test_pytorchs_spelling():
    scale = function(lambda x, y, k: k * x * y, lambda g, x, y: (0.5 * g * y, None, None))
    x, y = torch.randn(3, dtype=torch.double, requires_grad=True), torch.randn(3)
    report = gradcheck(from_torch(scale), (x, y, 0.5))
    assert [*report.checked] == ["input 0"] and [*report.skipped] == ["input 1", "input 2"]
    assert caught(from_torch(scale), (x, y.requires_grad_(), 0.5)).wrong == ("input 1",)
    assert gradcheck(from_torch(Cube), (x,))


def test_several_inputs_and_outputs_of_any_nesting():
    def f(tree, labels, *, power):
        values, places = tree["scores"].max(1)
        loss = torch.nn.functional.cross_entropy(tree["scores"] * tree["t"][0], labels)
        return {"loss": loss, "max": (values**power, places), "note": "text"}

    tree, ours = {"scores": tg.randn(3, 4).numpy(), "t": (np.array(2.0),)}, from_torch(f)
    assert gradcheck(lambda tree: ours(tree, np.array([0, 3, 1]), power=2)["loss"], tree, order=2)
    assert gradcheck(lambda tree: ours(tree, np.array([0, 3, 1]), power=2)["max"], tree, order=2)
    result = ours(tree, np.array([0, 3, 1]), power=2)
    assert result["note"] == "text" and result["max"][1].dtype == np.int64


def test_second_order():
    detached = function(lambda x: x**3, lambda g, x: 3 * g * x.detach() ** 2)
    assert gradcheck(from_torch(detached), X)
    assert caught(from_torch(detached), X, order=2).order == 2
    np.testing.assert_allclose(tg.hessian(lambda x: from_torch(Cube)(x).sum())(X), np.diag(6 * X))


@pytest.mark.parametrize(
    "once",
    [
        function(
            torch.exp, lambda g, x: g * x.exp(), wrap=torch.autograd.function.once_differentiable
        ),
        function(torch.exp, lambda g, x: torch.from_numpy(g.detach().numpy()) * x.detach().exp()),
    ],
)
def test_a_missing_second_derivative_is_not_a_zero(once):
    assert gradcheck(from_torch(once), X)
    with pytest.raises(TypeError, match="first derivative only"):
        tg.hessian(lambda x: from_torch(once)(x).sum())(X)


class Gate(torch.nn.Module):
    def __init__(self, activation):
        super().__init__()
        self.first, self.norm = torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4)
        self.drop, self.head = torch.nn.Dropout(0.3), torch.nn.Linear(4, 2)
        self.activation = activation

    def forward(self, x):
        return self.head(self.drop(self.activation(self.norm(self.first(x)))))


def test_a_module_is_checked_with_its_parameters_and_left_as_it_was():
    module, x = Gate(Cube.apply), tg.randn(5, 3)
    before, state = {k: v.clone() for k, v in module.state_dict().items()}, torch.get_rng_state()
    report = gradcheck(from_torch(module), x, order=2)
    assert [*report.checked] == [
        "input 0",
        *[f"parameter {n}" for n, _ in module.named_parameters()],
    ]
    torch.testing.assert_close(dict(module.state_dict()), before, rtol=0, atol=0)
    assert torch.equal(torch.get_rng_state(), state) and module.head.weight.grad is None
    error = caught(from_torch(Gate(Answer.apply)), x)
    assert error.input == "parameter norm.bias" and "parameter head.weight" not in error.wrong


@pytest.mark.parametrize("jit", [False, True, "native"])
def test_a_module_trains_inside_one_of_ours(jit):
    torch.manual_seed(0)
    inner, x = from_torch(Gate(torch.tanh)), tg.randn(64, 3).numpy().astype(np.float32)
    model = nn.Sequential(inner, nn.Linear(2, 1, dtype=np.float32))
    optimizer = optim.Adam(model.parameters(), lr=0.05)
    options = {"loss": nn.MSELoss(), "optimizer": optimizer, "epochs": 30, "jit": jit}
    history = tg.fit(model, x + 3, x[:, :1], **options)
    assert history["loss"][-1] < 0.4 * history["loss"][0]
    assert inner.norm.num_batches_tracked == 60 and abs(inner.norm.running_mean).max() > 0.1
    np.testing.assert_array_equal(model.eval()(x).data, model(x).data)


def test_under_jit_and_vmap():
    cube = from_torch(Cube)
    slope = tg.grad(lambda x: cube(x).sum())
    for f in (tg.jit(slope), tg.vmap(slope)):
        for x in (X, 2 * X, -X):
            np.testing.assert_allclose(f(x), 3 * x**2)


def rms_norm(x):
    wide = x.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(-1, keepdim=True) + 1e-2)).to(x.dtype)


WEIGHTS = torch.linspace(-1, 1, 12).reshape(4, 3)
SINGLE = {
    "a float32 matrix": lambda x: torch.tanh(x @ WEIGHTS),
    "float() inside": rms_norm,
    "a float32 result": lambda x: torch.logsumexp(x.float(), -1),
    "softmax": lambda x: (x @ WEIGHTS).softmax(-1),
    "relu": lambda x: torch.relu(x @ WEIGHTS).sum(),
    "a large offset": lambda x: (x @ WEIGHTS).sin() + 10,
}


@pytest.mark.parametrize("name", SINGLE)
def test_code_that_runs_in_float32(name):
    report = gradcheck(from_torch(SINGLE[name]), tensors(("n", 4), min_value=-3, max_value=3))
    assert report.rtol == 1e-3 and "float32" in repr(report)
    off = function(lambda x: x.clone(), lambda g, x: 1.01 * g)
    caught(from_torch(lambda x: SINGLE[name](off.apply(x))), tg.randn(2, 4))


def test_float64_code_is_held_to_its_full_precision():
    off = function(torch.sin, lambda g, x: 1.0001 * g * x.cos())
    assert caught(from_torch(off), X).op == "Custom"
    assert gradcheck(from_torch(torch.floor), X).rtol is None


def test_it_is_an_op_among_ours():
    assert caught(lambda x: np.tanh(from_torch(Answer)(x / 4)), X).op == "Answer"
    assert from_torch(Cube)(Tensor(X, dtype=np.float32)).dtype == np.float32
    assert type(from_torch(Cube)(X)) is np.ndarray
    assert "Cube" in tg.viz.draw(from_torch(Cube)(Tensor(X, True))).source


def test_constrained_strategies():
    def factor(a):
        return torch.linalg.cholesky((a + a.mT) / 2)

    assert gradcheck(from_torch(factor), testing.positive_definite())
    assert gradcheck(from_torch(torch.linalg.solve), testing.well_conditioned(), tensors("n"))


@pytest.mark.parametrize(
    ("softmax", "one_hot"), [(1, 1), (-1, -1), (0, 0), (2, 2), (1, 0), (0, 1), (1.02, 1.02)]
)
def test_a_fault_shows_though_each_elements_effect_is_lost_in_float32(softmax, one_hot):
    def backward(g, x, y):
        picked = torch.nn.functional.one_hot(y, x.shape[1])
        return g * (softmax * x.softmax(-1) - one_hot * picked) / len(y), None

    f = from_torch(function(lambda x, y: torch.nn.functional.cross_entropy(x.float(), y), backward))
    inputs = tg.randn(16, 1000), tg.randint(0, 1000, (16,))
    assert gradcheck(f, *inputs) if softmax == one_hot == 1 else caught(f, *inputs)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("factor", [1, 0, 1.5, 2])
def test_code_that_rounds_to_16_bits(dtype, factor):
    f = function(lambda x: x.to(dtype).tanh().to(x.dtype), lambda g, x: factor * g / x.cosh() ** 2)
    if factor == 1:
        report = gradcheck(from_torch(f), [0.3, -0.7, 1.1, 0.5])
        assert report.rtol == 0.1 and "16 bits" in repr(report)
    else:
        caught(from_torch(f), [0.3, -0.7, 1.1, 0.5])


def test_cancellation_in_a_saturated_softmax_is_no_fault():
    def attention(q, k, v):
        future = torch.ones(3, 3, dtype=bool).triu(1)
        return (q @ k.mT / 2).masked_fill(future, -np.inf).softmax(-1) @ v

    q = [[0, -10, 4, -1], [6, -10, 1, 5], [4.743, -10, -3.337, -1]]
    k = [[7, -8, 0.086, 2], [-8, -5, -2.628, 1], [1, 1, 1, 0]]
    assert gradcheck(from_torch(attention), q, k, [[1.0, 0, 0, 1], [0, 3, 1, 0], [0, 0, 0, 0]])


def test_code_that_has_changed_by_the_backward_pass_is_told():
    x, total = Tensor(X, True), 0
    for k in (1.0, 2.0):
        total = total + from_torch(lambda x: k * x)(x).sum()  # noqa: B023
    with pytest.raises(RuntimeError, match="another result"):
        total.backward()
    assert x.grad is None


def test_parameters_behind_a_method_are_checked_and_those_in_a_closure_are_named():
    class Scaled(torch.nn.Linear):
        def loss(self, x):
            return x @ Answer.apply(self.weight[0])

    module = Scaled(3, 1).double()
    assert caught(from_torch(module.loss), X).wrong == ("parameter weight",)
    assert "inside lambda: skipped" in repr(gradcheck(from_torch(lambda x: module.loss(x)), X))


def test_faults_against_the_protocol():
    class Product(torch.autograd.Function):
        forward = staticmethod(lambda ctx, a, b: ctx.save_for_backward(a, b) or a * b)

        @staticmethod
        def backward(ctx, g):
            (a, b), needed = ctx.saved_tensors, ctx.needs_input_grad[0]
            return (g * b, g * a) if needed else (None, None)

    caught(from_torch(Product), X, X + 1, match="input 1 changes.*needs_input_grad")
    writes = function(torch.exp, lambda g, x: g.mul_(x.exp()))
    caught(from_torch(writes), X, match="upstream gradient in place")


@pytest.mark.parametrize(
    "f",
    [
        torch.nn.ReLU(inplace=True),
        function(lambda x: x.mul_(2) + 0, lambda g, x: 2 * g),
        function(torch.square, lambda g, x: g * x.data.mul_(2)),
    ],
)
def test_code_that_writes_to_its_argument(f):
    caught(from_torch(f), X, match=r"writes to its argument \(input 0")


def test_an_update_in_place_of_a_copy():
    assert gradcheck(from_torch(lambda x: x.clone().relu_()), X, order=2)


@pytest.mark.parametrize("slip", [None, torch.zeros(7), torch.full((3,), torch.nan)])
def test_a_verdict_for_each_input(slip):
    f = from_torch(function(torch.mul, lambda g, a, b: (slip, g * a)))
    report = gradcheck(f, X, X + 1, raises=False)
    assert report.verdicts == {"input 0": "wrong", "input 1": "right"}


def test_a_float32_point_and_the_reproduction():
    naive = function(torch.nn.functional.softplus, lambda g, x: g * x.exp() / (1 + x.exp()))
    assert gradcheck(from_torch(naive), torch.tensor([1.0, 100]).double())
    error = caught(from_torch(naive), torch.tensor([1.0, 100]), match="is nan, should be 1")
    assert str(reproduced(error)) == str(error)
    assert "float32" in gradcheck(from_torch(Gate(torch.tanh)), torch.randn(5, 3)).dtypes


def test_every_promise():
    assert testing.check_op(from_torch(Cube), X)


def test_a_compiled_module_follows_its_parameters():
    module, x = from_torch(torch.nn.Linear(2, 1)), tg.ones(1, 2).astype(np.float32)
    compiled = tg.jit(module)
    before = compiled(x).item()
    module.bias.data += 1
    assert compiled(x).item() == pytest.approx(before + 1, abs=1e-6)


def test_complex_numbers_follow_pytorchs_convention():
    z = X + 1j * X[::-1]
    right = function(lambda z: z**3, lambda g, z: 3 * g * z.conj() ** 2)
    assert gradcheck(from_torch(right), torch.tensor(z).conj(), order=2)
    caught(from_torch(Cube), z, match="A conjugate is missing")
    mixed = from_torch(lambda z, x, c: (z.abs() * x, (c * z).conj(), z.conj().imag))
    assert [*gradcheck(mixed, z, X, 2j, order=2).skipped] == ["input 2"]


def test_complex_modules_and_complex64():
    z = X + 1j * X[::-1]
    report = gradcheck(from_torch(torch.nn.Linear(3, 2, dtype=torch.complex64)), z)
    assert report.checked["parameter weight"] == {"confirmed": 6} and report.rtol is None
    matrix = torch.tensor([[1, 2j, 3]], dtype=torch.complex64)
    assert gradcheck(from_torch(lambda z: matrix @ z), z).rtol == 1e-3
    assert gradcheck(from_torch(lambda z: z.cfloat().sin().cdouble()), z).rtol == 1e-3
    caught(from_torch(lambda z: Cube.apply(z.cfloat())), z, match="A conjugate is missing")
