"""Lines in PyTorch's dialect, which run as they are with either library as `torch`.

`x` and `y` are (3, 4) and within ±0.9, `p` is (3, 4) and positive, `c` is (2, 3, 4), and `v` is
(4,). `i` is (3, 2) with integers below 3, `n` is (3, 4) with integers, and `mask` is `n > 0`. Each
is a fresh copy, so a line may update it.
"""

import numpy as np
from hypothesis import strategies as st

from tinygrad_mlp.ops.trees import leaves

SHAPES = {"x": (3, 4), "y": (3, 4), "p": (3, 4), "c": (2, 3, 4), "v": (4,)}
CONSTANTS = {"i": np.array([[2, 0], [1, 1], [0, 2]]), "n": np.arange(12).reshape(3, 4) * 5 % 7 - 3}
CONSTANTS["mask"] = CONSTANTS["n"] > 0

UNARY = """abs neg square sign floor ceil exp expm1 log1p sin cos tan asin acos atan sinh cosh tanh
    atanh sigmoid relu erf nan_to_num clone"""
POSITIVE = "log log2 log10 sqrt rsqrt reciprocal lgamma"
BINARY = "add sub mul maximum minimum eq ne lt le gt ge logical_and logical_or isclose"
TESTS = "isnan isinf isfinite logical_not"

# Each of these is also tried as a method: `f(a, b)` as `a.f(b)`.
BOTH = [
    *[f"{name}(x)" for name in (UNARY + " " + TESTS).split()],
    *[f"{name}(p)" for name in POSITIVE.split()],
    *[f"{name}(x, {other})" for name in BINARY.split() for other in ("v", "y")],
    *"""
    add(x, n, alpha=2); sub(x, 2, alpha=0.5); mul(n, 0.5); mul(n, v.sum()); add(n, n); eq(n, 1)
    div(x, p); div(n, 2); div(n, 2, rounding_mode="floor"); div(n, -2, rounding_mode="trunc")
    div(x, p, rounding_mode="trunc"); pow(p, x); pow(x, 2); remainder(x, p); round(x, decimals=1)
    rsqrt(n + 4); lerp(x, y, 0.3); lerp(x, y, p); addcmul(x, y, p, value=2); addcdiv(x, y, p)
    clamp(x, -0.3, 0.4); clamp(x, min=y); clamp(x, max=0.1)
    matmul(c, v); mm(x, y.T); mv(x, v); bmm(c, c.mT); dot(v, x[0]); outer(v, x[0])
    sum(c); sum(c, 1); sum(c, [0, 2], True); sum(c, dim=-1, keepdim=True); sum(mask)
    mean(c, 1, True); mean(c, dim=(0, 1)); prod(x, 1); trace(x); cumsum(c, 1); cumprod(x, dim=0)
    var(c, dim=1); std(c, dim=[1, 2], keepdim=True); var(x, unbiased=False); std(x, correction=2)
    max(x); min(x); max(c, dim=1); min(c, dim=-1, keepdim=True); max(x, dim=0).values
    max(c, dim=2)[1]; min(x, dim=0)[0]; amax(c, (0, 1)); amin(c, 1, True); argmax(c, 1); argmin(x)
    all(mask); any(mask, 1); count_nonzero(n, 0); norm(c); norm(c, 1, 2); norm(x, dim=1)
    logsumexp(c, 1); softmax(c, 1); log_softmax(c, dim=-1); median(x); median(c, 1)
    median(x, -1, True); sort(c, dim=1); sort(x, descending=True)
    sort(n, dim=1, descending=True, stable=True); argsort(x); argsort(c, dim=1, descending=True)
    topk(c, 2); topk(c, 1, 0, largest=False); topk(v, 0); split(c, 3, dim=2); split(x, [1, 2])
    chunk(c, 3, -1); unbind(c, 1); narrow(c, 2, -3, 2); reshape(c, (4, -1)); flatten(c)
    flatten(c, 1); unflatten(c, 2, (2, -1)); unsqueeze(x, -1); squeeze(c[:1], 0)
    squeeze(c[:1, :1]); transpose(c, 0, 2); t(x); t(v)
    permute(c, (2, 0, 1)); movedim(c, 0, 2); flip(c, [0, 2]); roll(x, 1); roll(c, (1, -1), (1, 2))
    tile(x, (2, 1, 2)); repeat_interleave(x, 2); repeat_interleave(x, i[:, 0], dim=0); tril(c)
    triu(x, diagonal=1); diag(v); diag(x, 1); gather(x, 1, i); gather(x, 0, i[:2])
    gather(c, -1, i[None]); index_select(c, 1, i[1]); scatter(x, 1, i[:1], y[:1, :2])
    scatter(x, 1, i[:1], n * x.new_ones(1)); scatter(x, 1, i, 2.0); scatter(x, 0, i, value=1)
    scatter_add(x, 1, i, y[:, :2]); index_add(x, 0, i[1], y[:2], alpha=2)
    masked_fill(c, mask, -1.0); masked_select(c, mask); nonzero(n, as_tuple=False)
    nonzero(n, as_tuple=True); unique(n, return_inverse=True, return_counts=True); numel(c)
    is_floating_point(n); equal(x, x); equal(x, y); equal(x, v); allclose(x, x + 1e-12)
    allclose(x, y, atol=1e-9)
    """.replace("\n", ";").split(";"),
]

OTHERS = """
    torch.exp(n); torch.atan2(x, p); torch.logaddexp(x, v)
    torch.addmm(v, y[:, :3], x, beta=2, alpha=3); torch.where(mask, x, v)
    torch.where(mask, 1.0, 0.0); torch.where(mask, n, x); torch.where(mask); torch.max(x, y)
    torch.min(x, v); torch.max(c, 1); torch.var(x); torch.std(c, 1); torch.var(x, False)
    x.argmax(1, True); x.argmin(0, True); x.var(1, False); x.std(0, True); x.min(y); x.max(v)
    torch.sum(c, axis=1, keepdims=True); torch.mean(c, axis=0); torch.argmax(c, axis=1)
    torch.argmin(c, axis=2); torch.cumsum(x, axis=1); torch.cumprod(x, axis=1); torch.clip(x, 0, 1)
    torch.concat([x, y], axis=1); torch.stack([x, y], axis=-1)
    torch.nn.utils.rnn.pad_sequence([x, y[:1]]); torch.nn.utils.rnn.pad_sequence([n[0], i[0]], True)
    torch.nn.utils.rnn.pad_sequence([v[:2], v], padding_value=2, padding_side="left")
    torch.sort(x); torch.nonzero(n); torch.pow(2, x); torch.clamp(x, 0.2, -0.2); torch.sum(n.byte())
    torch.einsum("bij,kj->bik", c, x); torch.einsum("ij,j", [x, v]); torch.einsum("ij->j", x)
    torch.cat([x, y]); torch.cat((x, n), dim=-1); torch.cat([torch.tensor([]), x])
    torch.stack([x, y], 2); torch.hstack([x, y]); torch.vstack([v, x])
    torch.broadcast_to(v, (2, 4)); torch.meshgrid(v, x[:, 0], indexing="ij")
    torch.bincount(i.flatten()); torch.bincount(i[:, 0], x.new_tensor([0.5, 1, 2]), 4)
    torch.is_tensor(x); torch.as_tensor(x); torch.zeros(size=(2, 1), device="cpu")
    torch.full(size=(2,), fill_value=0.5); torch.arange(start=1, end=4)
    torch.arange(end=3); torch.arange(i.max()); torch.arange(0, 1, 0.25)
    torch.linspace(0, end=1, steps=3); torch.eye(2); torch.tensor([1, 2.5])
    torch.tensor([1], dtype=torch.long); torch.empty(2, 3).zero_(); torch.empty_like(x).fill_(2)
    torch.from_numpy(np.ones(2, "f4"))
    n.type(torch.float64); x.nelement(); x.element_size()
    x.is_cuda; x.is_sparse
    x.view(3, -1); x.where(mask, y); x.clamp_min(0.1); x.clamp_max(y)
    c.flip(0, 1); c.flip(dims=[2]); v.tile(2, 2); v.repeat(3, 1); x.repeat(1, 2); x.repeat(2, 1, 1)
    v.expand_as(c); x.view_as(x.T); x.reshape_as(x.T); x.cpu(); x.to("cpu")
    x.to(torch.device("cpu"), x.dtype); x.to(device=x.device); n.type_as(x); n.int(); n.bool()
    n.half(); n.abs().byte(); n.to(dtype=torch.float32); x.new_zeros(2, 3); n.new_ones((2,))
    x.new_full((2,), 3); x.new_tensor([1, 2]); x.add_(y, alpha=2).mul_(v).sub_(1).div_(p); p.pow_(x)
    x.addcmul_(y, p, value=2); x.addcdiv_(y, p); x.lerp_(y, 0.2); x.clamp_(-0.3, 0.3); x.abs_()
    x.neg_(); x.exp_(); p.log_(); p.sqrt_(); x.tanh_(); x.sigmoid_(); x.relu_(); x.tril_()
    x.triu_(1); x.masked_fill_(mask, 2); x.scatter_(1, i[:1], y[:1, :2])
    x.scatter_add_(1, i, y[:, :2]); x.index_add_(0, i[1], y[:2]); x.copy_(v); n.copy_(n * 1.5)
    x.fill_(v[0]); x.fill_diagonal_(3); (x[1].zero_(), x); (x.t()[0].mul_(2), x)
    (x.unsqueeze_(1), x); (x[:1].squeeze_().add_(v), x); (w := x[1], x.unsqueeze_(0).mul_(y), w)
    n.detach_(); torch.squeeze(c, 1); torch.transpose(x, 0, 1); torch.min(c, 0).indices
    """

# A plain Tensor lacks these, or gives them NumPy's meaning.
ONLY_IN_NAMESPACE = """
    x.size(); c.size(-1); c.size(dim=0); x.view(x.size(0), -1); torch.ones(x.size()); c.max(1)
    c.min(0).indices; c.squeeze(1); x.transpose(0, 1); x.transpose(-2, -1); x.std(); x.sort()
    x.repeat(2, 1); n.nonzero(); torch.LongTensor([1, 2]); torch.FloatTensor(2, 3).zero_()
    n.type(torch.DoubleTensor); n.type("torch.FloatTensor"); n.type() == "torch.LongTensor"
    n.short(); x.ndimension(); x.new(2, 3).zero_(); x.new([1, 2]); n.new(x.shape).zero_()
    x.new_empty(2).fill_(1); [4, 5, 6][i[0, :1]]; x.T.clone(); n.clone().t_(); n.transpose_(0, 1)
    x.asinh(); x.sign(); (p / 3).logit(); x.fmod(p); torch.hypot(x, y); x.erfinv()
    torch.isin(n, i); torch.multiply(2, 3.0); x.true_divide(p); torch.concatenate([x, y], axis=1)
    c.select(1, -1); c.diagonal(dim1=1, dim2=2); x.diag_embed(1); x.take(i); x.take_along_dim(i, 1)
    x.index_fill_(1, i[0], 2); x.index_copy(0, i[0], y[:2]); x.masked_scatter(mask, y)
    c.unfold(1, 2, 1); c.unfold(-1, 2, 2); x.tensor_split(3, 1); torch.column_stack([x[:, 0], y])
    torch.cartesian_prod(v, x[0]); x.rot90(); torch.std_mean(c, 1); torch.var_mean(x, False)
    x.nansum(1); x.nanmean(); x.quantile(0.3, 1); x.kthvalue(2); x.diff(); torch.cov(x)
    torch.corrcoef(x); x.dist(y); torch.cdist(x, y); torch.cdist(c, y, 1)
    torch.bucketize(x, v.sort().values); torch.searchsorted(x.sort().values, y)
    torch.baddbmm(v, c.mT, c, beta=2); torch.tensordot(c, x); torch.kron(x, y)
    torch.cross(x, y, 0); (x @ x.T + torch.eye(3)).logdet(); torch.svd(x).S
    torch.logspace(0, 2, 3); torch.linspace(0, 7, 5, dtype=torch.long); torch.triu_indices(3, 3, 1)
    torch.linalg.norm(c, dim=1); torch.linalg.matrix_norm(c, 1)
    torch.linalg.pinv(c + 4 * torch.eye(3, 4))
    torch.linalg.solve(c @ c.mT + torch.eye(3), c[..., 0]); torch.linalg.matrix_rank(c)
    torch.linalg.lstsq(c.mT + 4 * torch.eye(4, 3), y.T[None], driver="gelsd").solution
    torch.linalg.cholesky(x @ x.T + torch.eye(3)); torch.linalg.eigvalsh(x @ x.T)
    torch.linalg.slogdet(x @ x.T + torch.eye(3)).logabsdet
    torch.linalg.qr(x.T + 4 * torch.eye(4, 3)).R
    """


def lines_of(text):
    return [line.strip() for line in text.replace("\n", ";").split(";") if line.strip()]


NAMESPACE_LINES = lines_of(ONLY_IN_NAMESPACE)
LINES = lines_of(OTHERS)
for _call in filter(None, map(str.strip, BOTH)):
    _name, _, _rest = _call.partition("(")
    _depth = np.cumsum([(each in "([") - (each in ")]") for each in _rest])
    _end = next(k for k, each in enumerate(_rest) if _depth[k] < 0 or (each, _depth[k]) == (",", 0))
    LINES += [f"torch.{_call}", f"({_rest[:_end]}).{_name}({_rest[_end:].lstrip(', ')}"]


def function_of(line, library):
    """The line as a function of Tensors that gives a flat list."""
    f = eval(f"lambda {', '.join([*SHAPES, *CONSTANTS])}: {line}", {"torch": library, "np": np})

    def run(*tensors):
        constants = [library.tensor(each) for each in CONSTANTS.values()]
        result = f(*[each.clone() for each in tensors], *constants)
        return leaves(list(result) if isinstance(result, tuple) else result)

    return run


@st.composite
def inputs(draw):
    """Numbers come from a drawn seed, so they are distinct and lie on no kink."""
    random = np.random.default_rng(draw(st.integers(0, 999)))
    return [
        random.uniform(-0.9, 0.9, shape) + 1.3 * (name == "p") for name, shape in SHAPES.items()
    ]
