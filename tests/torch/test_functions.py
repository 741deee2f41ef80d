"""What PyTorch's samples and the table of lines do not reach."""

import math

import numpy as np
import pytest

import tinygrad_mlp.torch as ours
from tinygrad_mlp.torch import settings


def test_shapes_and_dtypes_at_the_edges(torch):
    one, bytes_ = torch.tensor(2.0), torch.tensor([1, 0], dtype=torch.uint8)
    assert one.cumsum(0).shape == one.cumprod(0).shape == one.argsort(0).shape == ()
    assert bytes_.all().dtype == bytes_.any().dtype == torch.uint8
    assert bytes_.bool().square().dtype == torch.int64 and bytes_.flatten() is bytes_
    assert torch.normal(1.0, torch.ones(2)).dtype == torch.float32
    assert torch.tensor(math.nan).sign() == 0 and torch.tensor(-math.inf).lgamma() == math.inf


def test_gradients_where_there_is_no_derivative(torch):
    def gradient(f, data):
        x = torch.tensor(data, requires_grad=True)
        f(x).sum().backward()
        return x.grad.tolist()

    assert gradient(torch.relu, [math.nan, 0.0]) == [1, 0]
    assert gradient(lambda x: x.clamp(0, 1), [0.0, 1.0]) == [1, 1]
    assert gradient(lambda x: x.max(0).values, [1.0, 1.0]) == [1, 0]
    assert gradient(lambda x: torch.atan2(x, x), [0.0]) == [0]


@pytest.mark.parametrize("name", ["cholesky", "eigvalsh"])
def test_one_triangle_is_read_and_the_gradient_is_symmetric(torch, name):
    a = torch.tensor([[2.0, 9.0], [1.0, 3.0]], requires_grad=True)
    result = getattr(torch.linalg, name)(a)
    assert torch.equal(result, getattr(torch.linalg, name)(a.detach().tril()))
    result[-1].sum().backward()
    assert a.grad[0, 1] != 0 and torch.allclose(a.grad, a.grad.T)


def test_views_follow_their_base_and_a_clone_keeps_the_layout(torch):
    x = torch.zeros(2, 3)
    views = x.unfold(1, 2, 1), x.select(0, 1), *torch.meshgrid(x[0], x[1], indexing="ij")
    copy = x.T.clone()
    x += 1
    assert all(each.min() == 1 for each in views) and copy.max() == 0
    assert not copy.is_contiguous() and copy.contiguous().is_contiguous()


def test_a_write_through_view_reaches_a_result_whatever_its_layout(torch):
    x = torch.ones(2, 3, 4, 4, requires_grad=True)
    convolved = torch.nn.Conv2d(3, 2, 3)(x)
    for y in (x[:, [0, 2]], torch.cat([x.mT, x.mT]), x.mT.cumsum(1), convolved):
        y.view(-1)[1:] = 0
        assert y.count_nonzero() == 1
        assert torch.autograd.grad(y.sum(), x)[0][1].count_nonzero() == 0


def test_draws_have_their_range_and_mean(torch):
    torch.manual_seed(0)
    x = torch.zeros(4000)
    assert x.random_(3).unique().tolist() == [0, 1, 2]
    assert x.random_(-1, 1).unique().tolist() == [-1, 0]
    assert torch.randint_like(x, 2, 4).unique().tolist() == [2, 3]
    assert torch.randint_like(x, high=2).dtype == x.dtype
    assert abs(x.exponential_(4).mean() - 0.25) < 0.02  # Five standard errors.


def test_cdist_joins_its_blocks():
    a, b = ours.arange(5.0)[:, None], ours.arange(2.0**19)[:, None]
    assert ours.equal(ours.cdist(a, b, 1), (a - b.T).abs())


def test_print_options_leave_numpy_s_alone():
    before = dict(settings.PRINTING)
    try:
        ours.set_printoptions(precision=2, sci_mode=False)
        ours.set_printoptions(linewidth=50)
        assert repr(ours.tensor([1 / 3, 1e-7])) == "tensor([0.33, 0.00])"
        assert str(np.array([1 / 3])) == "[0.33333333]"
    finally:
        settings.PRINTING.clear()
        settings.PRINTING.update(before)


@pytest.mark.parametrize(
    ("source", "error", "hint"),
    [
        ("x.view(torch.int32)", NotImplementedError, r"numpy\(\)\.view"),
        ("x.requires_grad_().t_()", NotImplementedError, r"t = t\.transpose\(0, 1\)"),
        ("torch.arange(0.5, 3, dtype=torch.long)", NotImplementedError, r"\.long\(\)"),
        ("torch.logspace(0, 1, 3, dtype=torch.long)", NotImplementedError, r"\.long\(\)"),
        ("torch.einsum('ij->i', x.byte())", NotImplementedError, r"\.long\(\)"),
        ("x.long().addmm(x.long(), x.long(), beta=0.5)", TypeError, "integer beta"),
        ("x.masked_scatter(x > 0, x[0])", ValueError, "needs 4 values"),
        ("x.T.view(-1).zero_()", ValueError, "read-only"),
        ("x.unfold(0, 3, 1)", ValueError, "do not fit"),
        ("x.unfold(0, 1, 1).zero_()", ValueError, "read-only"),
        ("torch.cdist(x, x[:, :1])", ValueError, "one length"),
        ("torch.searchsorted(x, x[0])", ValueError, "last axis"),
        ("torch.linalg.lstsq(x, x, driver='qr')", ValueError, "gelsd"),
        ("x.kthvalue(0)", ValueError, "from 1 to 2"),
    ],
)
def test_errors(source, error, hint):
    with pytest.raises(error, match=hint):
        eval(source, {"torch": ours, "x": ours.ones(2, 2)})
