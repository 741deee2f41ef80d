"""`torch.autograd`: custom Functions, the functional transforms, and recorded gradients."""

import numpy as np
import pytest

import tinygrad_mlp as tg
import tinygrad_mlp.torch as ours


def functions(torch, calls=None):
    class Exp(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(out := x.exp())
            return out

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0]

    class Both(torch.autograd.Function):
        """scale · a · b, a², and where a is larger."""

        @staticmethod
        def forward(a, scale, b):
            return scale * a * b, a * a, (a > b).float()

        @staticmethod
        def setup_context(ctx, inputs, output):
            a, ctx.scale, b = inputs
            ctx.save_for_backward(a, b)
            ctx.mark_non_differentiable(output[2])

        @staticmethod
        def backward(ctx, first, second, third):
            if calls is not None:
                calls.append(ctx.needs_input_grad)
            a, b = ctx.saved_tensors
            return ctx.scale * first * b + 2 * second * a, None, ctx.scale * first * a

    return Exp.apply, lambda a, b: Both.apply(a, 3.0, b)


def test_one_backward_serves_all_inputs(torch):
    a, b = (torch.tensor(x, requires_grad=True) for x in ([1.0, 4.0], [2.0, 3.0]))
    product, _, mask = functions(torch, calls := [])[1](a, b)
    (product * mask).sum().backward()
    assert (a.grad.tolist(), b.grad.tolist()) == ([0, 9], [0, 12]) and not mask.requires_grad
    assert calls == [(True, False, True)]


def test_a_gradient_need_not_be_the_true_one(torch):
    class Reverse(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.view_as(x)

        @staticmethod
        def backward(ctx, grad):
            return grad.neg()

    x = torch.ones(2, requires_grad=True)
    (x + 3 * Reverse.apply(x)).sum().backward()
    assert x.grad.tolist() == [-2, -2]


def test_what_a_backward_may_return(torch):
    class Shift(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, bias, unused, note):
            ctx.save_for_backward(x, None, x * 0 + 2)
            return 2 * x + bias, note, x.argmax()

        @staticmethod
        def backward(ctx, grad, *others):
            _, nothing, two = ctx.saved_tensors
            assert nothing is None and not torch.is_grad_enabled()
            return grad * two, grad, None, None, None  # Not summed, and one None too many.

    x, bias = torch.ones(2, 3, requires_grad=True), torch.ones(3, requires_grad=True)
    y, note, index = Shift.apply(x, bias, 2 * bias, "note")
    for _ in range(2):
        y.sum().backward(retain_graph=True)
    assert (x.grad.tolist(), bias.grad.tolist()) == ([[4] * 3] * 2, [4] * 3)
    assert note == "note" and not index.requires_grad


def test_a_random_mask_is_a_constant(torch):
    class Drop(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x, mask := (torch.rand(50) > 0.5).float())
            return x * x * mask

        @staticmethod
        def backward(ctx, grad):
            x, mask = ctx.saved_tensors
            return grad * 2 * x * mask if x.sum() > 0 else None

    y = Drop.apply(x := torch.ones(50, requires_grad=True))
    (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
    assert torch.equal(torch.autograd.grad(slope.sum(), x)[0], 2 * y)


def function_of(torch, forward, backward):
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type("Op", (torch.autograd.Function,), methods).apply


def sine_that_keeps(slope_of, place):
    """Its backward function reads cos(x), which forward computes with `slope_of`."""

    def forward(ctx, x):
        slope = slope_of(x)
        if place == "saved":
            ctx.save_for_backward(slope)
        else:
            ctx.slope = {"attribute": slope, "list": [slope], "closure": lambda: slope}[place]
        return x.sin()

    def backward(ctx, grad):
        if place in ("saved", "list"):
            return grad * (ctx.saved_tensors or ctx.slope)[0]
        return grad * (ctx.slope() if place == "closure" else ctx.slope)

    return function_of(ours, forward, backward)


@pytest.mark.parametrize("place", ["saved", "attribute", "list", "closure"])
def test_higher_orders_go_through_an_intermediate(place):
    sine = sine_that_keeps(ours.cos, place)
    tg.testing.gradcheck(sine, ours.tensor([0.3, -0.5]), order=3)
    curvature = tg.jit(tg.hessian(lambda x: tg.vmap(sine)(x).sum()))
    for x in ours.tensor([[0.3, -0.5], [1.0, 2.0], [0.0, 3.0]]):
        assert ours.allclose(curvature(x), -x.sin().diag())


def test_a_backward_that_detaches_has_a_first_derivative_only():
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()

    def backward(ctx, grad):
        return grad * ours.from_numpy(np.cos(ctx.saved_tensors[0].detach().numpy()))

    x = ours.tensor([0.0], requires_grad=True)
    (slope,) = ours.autograd.grad(function_of(ours, forward, backward)(x), x, create_graph=True)
    assert slope.item() == 1
    with pytest.raises(TypeError, match=r"first derivative only.*detach"):
        slope.backward()


def test_higher_orders_go_through_an_output_on_ctx():
    def forward(ctx, x):
        ctx.out = x.exp()
        return ctx.out

    exp = function_of(ours, forward, lambda ctx, grad: grad * ctx.out)
    assert tg.hessian(exp)(ours.tensor(0.0)).item() == 1


@pytest.mark.parametrize(
    ("slope_of", "cause"),
    [
        (lambda x: x.cos().item(), "item"),
        (lambda x: x.cos().detach(), "detach"),
        (lambda x: ours.as_tensor(np.cos(x.numpy())), "numpy"),
        (ours.no_grad()(ours.cos), "no_grad"),
        (lambda x: x.cos() + 1e-3 * ours.randn(1000).abs().sum(), "other values"),
    ],
)
def test_an_intermediate_that_cannot_be_recorded_raises_only_if_needed(slope_of, cause):
    sine = sine_that_keeps(slope_of, "attribute")
    x, weight = (ours.tensor(1.0, requires_grad=True) for _ in range(2))
    (slope,) = ours.autograd.grad(weight * sine(x), x, create_graph=True)
    assert ours.allclose(ours.autograd.grad(slope, weight, retain_graph=True)[0], slope)
    with pytest.raises(TypeError, match=f"Op has a first derivative only.*{cause}"):
        slope.backward()


@pytest.mark.parametrize("dtype", ["bool", "float32"])
def test_masks_and_constants_leave_a_surrogate_gradient_alone(torch, dtype):
    def forward(ctx, x):
        ctx.save_for_backward((x.abs() < 1).to(getattr(torch, dtype)))
        ctx.scale, ctx.shape, ctx.ones = 1.5, x.shape, torch.ones(2)
        return x.sign()

    sign = function_of(torch, forward, lambda c, g: g * c.saved_tensors[0] * c.scale * c.ones)
    x = torch.tensor([0.5, 2.0], requires_grad=True)
    (slope,) = torch.autograd.grad((sign(x) ** 2).sum(), x, create_graph=True)
    assert torch.autograd.grad(slope.sum(), x)[0].tolist() == [4.5, 0]


def test_a_recorded_gradient_updates_no_state_twice():
    def forward(ctx, x, count, layer):
        count += 1
        if layer is not None:
            layer.calls += 1
        ctx.save_for_backward(x.cos() * ours.rand(()))
        return x.sin()

    op = function_of(ours, forward, lambda ctx, grad: (grad * ctx.saved_tensors[0], None, None))
    x, count, layer = ours.ones((), requires_grad=True), ours.zeros(()), ours.nn.Identity()
    layer.calls, draws = 0, []
    for create_graph in (False, True):
        ours.manual_seed(0)
        ours.autograd.grad(op(x, count, None) + op(x, count, layer), x, create_graph=create_graph)
        draws.append(ours.rand(()).item())
    assert (count.item(), layer.calls) == (4, 2) and draws[0] == draws[1]


def composed(a, b):
    exp, both = functions(ours)
    first, second, _ = both(exp(a), b)
    return (first * second).sum()


def test_higher_orders_go_through_saved_inputs_and_outputs():
    tg.testing.gradcheck(composed, ours.tensor([0.3, -0.5]), ours.tensor([0.7, 0.2]), order=3)


def test_a_function_compiles_and_maps():
    a, b = ours.rand(3, 2), ours.rand(3, 2)
    slope, expected = tg.grad(composed), 9 * (3 * a).exp() * b
    compiled = tg.jit(slope)
    compiled(b, a)
    for found in (
        compiled(a, b),
        tg.vmap(slope)(a, b),
        tg.grad(lambda a: tg.vmap(composed)(a, b).sum())(a),
    ):
        assert type(found) is ours.Tensor and ours.allclose(found, expected)
    assert ours.allclose(tg.hessian(composed)(a[0], b[0]), (3 * expected[0]).diag())


def test_mistakes_in_a_function_are_named():
    class Forgetful(ours.autograd.Function):
        forward = staticmethod(lambda ctx, a, b: a * b)
        backward = staticmethod(ours.autograd.function.once_differentiable(lambda ctx, grad: grad))

    x = ours.ones((), requires_grad=True)
    with pytest.raises(ValueError, match=r"Forgetful.backward returned 1 gradient\(s\) for 2"):
        Forgetful.apply(x, x).backward()
    Forgetful.forward = staticmethod(lambda ctx, a: 2 * a)
    Forgetful.apply(x * x).backward(create_graph=True)
    with pytest.raises(TypeError, match="once_differentiable"):
        x.grad.backward()


@pytest.mark.filterwarnings("ignore:Using backward")
def test_a_recorded_gradient(torch):
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    for _ in range(2):
        (x**3).sum().backward(create_graph=True)
    assert x.grad.tolist() == [6, 24]
    slope, x.grad = x.grad, None
    slope.sum().backward()
    assert x.grad.tolist() == [12, 24] and not x.grad.requires_grad


def test_backward_for_some_inputs_and_of_several_outputs(torch):
    a, b, unused = (torch.ones(2, requires_grad=True) for _ in range(3))
    (a * b).sum().backward(inputs=[a, unused])
    assert a.grad.tolist() == [1, 1] and b.grad is unused.grad is None
    torch.autograd.backward([a * 2, b.sum()], [torch.tensor([1.0, 2.0]), None])
    assert (a.grad.tolist(), b.grad.tolist()) == ([3, 5], [1, 1])


@pytest.mark.parametrize("create_graph", [False, True])
def test_the_functional_transforms(torch, create_graph):
    F, options = torch.autograd.functional, {"create_graph": create_graph}
    x, y = torch.tensor([1.0, 2.0], requires_grad=True), torch.tensor([3.0, 5.0])
    v = torch.tensor([1.0, -1.0])

    def cubes(x):
        return (x**3).sum()

    found = [
        *F.jacobian(lambda x, y: (x * x * y, x + y), (x, y), **options)[0],
        F.hessian(cubes, x, **options),
        *F.vjp(lambda x: x * x, x, v, **options),
        *F.jvp(lambda x, y: x * y, (x, y), (v, v), **options),
        *F.hvp(cubes, x, v, **options),
        F.vjp(cubes, x, **options)[1],
    ]
    expected = [np.diag([6, 20]), np.diag([1, 4]), np.diag([6, 12]), [1, 4], [2, -4]]
    expected += [[3, 10], [4, -7], 9, [6, -12], [3, 12]]
    assert [x.tolist() for x in found] == [np.asarray(x).tolist() for x in expected]
    assert {(type(x), x.requires_grad) for x in found} == {(torch.Tensor, create_graph)}
