"""Every op, with a strategy for calls of it.

`OPS[name]` draws `Call`s, to be checked as in `gradcheck(call, *call.arrays)`. `KEYS` holds the
NumPy functions and the names of methods that the entries stand for. `LONG[name]` is a `Call` whose
result fits float16, although a sum or a product on the way to it does not.
"""

import inspect
import operator

import numpy as np
import scipy.sparse
import scipy.special
from hypothesis import strategies as st

from tests.ops.calls import Call, Draw
from tinygrad_mlp import Tensor, linalg, matmul
from tinygrad_mlp.ops.methods import InPlace, PyTorchMethods
from tinygrad_mlp.ops.trees import leaves

OPS = {}
KEYS = set()
# Tensor's array methods: all but those that concern the graph, or leave it.
METHODS = {name for name, _ in inspect.getmembers(Tensor, inspect.isfunction) if name[0] != "_"} - {
    *["backward", "retain_grad", "requires_grad_", "detach", "clone", "numpy", "item", "tolist"],
    *[*vars(InPlace), *vars(PyTorchMethods)],  # These are in `pytorch/table.py`.
}
ANY, POSITIVE, UNIT = (-2, 2), (0.3, 3), (-0.9, 0.9)


def name_of(key):
    if isinstance(key, str):
        return f"Tensor.{key}"
    return f"{getattr(key, '__module__', 'numpy')}.{key.__name__}".removeprefix("numpy.")


def method(name):
    def call(self, *args, **kwargs):
        return getattr(self, name)(*args, **kwargs)

    call.__name__ = name
    return call


def op(*keys):
    """Enter `build(draw, function) -> Call` for NumPy functions, and for methods by name."""

    def enter(build):
        for key in keys:
            assert key not in KEYS, key
            function = method(key) if isinstance(key, str) else key
            OPS[name_of(key)] = st.composite(lambda draw, f=function: build(Draw(draw), f))()
            KEYS.add(key)

    return enter


def named(names, module=np):
    return [getattr(module, name) for name in names.split()]


def elementwise(keys, *ranges):
    op(*keys)(lambda draw, f: Call(f, *draw.broadcastable(*ranges)))


# Elementwise.

elementwise(named("negative positive square absolute fabs sign floor ceil trunc rint"), ANY)
elementwise(named("deg2rad rad2deg radians degrees copy conjugate real cbrt sinc"), ANY)
elementwise(named("exp exp2 expm1 sin cos arctan sinh cosh tanh arcsinh"), ANY)
elementwise(named("reciprocal sqrt log log2 log10"), POSITIVE)
elementwise(named("log1p tan arcsin arccos arctanh"), UNIT)
elementwise([np.arccosh], (1.1, 4))
if hasattr(np, "fix"):  # On arrays, NumPy 2.5 deprecates it in favour of np.trunc.
    op(np.fix)(
        lambda draw, fix: Call(
            lambda x: fix(x) if isinstance(x, Tensor) else np.trunc(x), *draw.broadcastable(ANY)
        )
    )
elementwise(named("add subtract multiply copysign hypot arctan2 logaddexp logaddexp2"), ANY, ANY)
elementwise(named("maximum minimum fmax fmin"), ANY, ANY)
elementwise(named("divide floor_divide remainder fmod divmod"), (-5, 5), POSITIVE)
elementwise(["copy", np.modf], ANY)


def in_parts(f):
    """`f` of complex numbers, as a function of real ones with real results."""

    def call(real, imag, *args, **kwargs):
        result = (
            f(real + 1j * imag, *args, **kwargs) if imag is not None else f(real, *args, **kwargs)
        )
        return np.real(result) * 1, np.imag(result) * 1

    call.__name__ = f.__name__
    return call


@op(np.imag, np.angle, np.real_if_close, "conj", "conjugate")
def _(draw, f):
    return Call(f, draw.array())


@op(*named("fft ifft rfft irfft hfft ihfft", np.fft))
def _(draw, f):
    x = draw.values([max(side, 2) for side in draw.shape(low=1)])
    imag = None if f in (np.fft.rfft, np.fft.ihfft) or draw.flag() else draw.values(x.shape)
    norm = draw.one_of(None, "ortho", "forward", "backward")
    return Call(in_parts(f), x, imag, draw.one_of(None, 1, 2, 3, 5, 6), draw.axis(x.ndim), norm)


@op(*named("fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn", np.fft))
def _(draw, f):
    x = draw.values([max(side, 2) for side in draw.shape(low=2)])
    imag = None if f in (np.fft.rfft2, np.fft.rfftn) or draw.flag() else draw.values(x.shape)
    options = {"norm": draw.one_of(None, "ortho", "forward")}
    if draw.flag():
        options["axes"] = draw.one_of((0, 1), (-1, 0), (1,))
        if draw.flag():
            options["s"] = [draw.one_of(3, 2, 5, -1) for _ in options["axes"]]
    return Call(in_parts(f), x, imag, **options)


@op(np.fft.fftshift, np.fft.ifftshift)
def _(draw, f):
    x = draw.array(low=1)
    return Call(f, x, draw.one_of(None, draw.axis(x.ndim), (0,)))


@op(np.heaviside)
def _(draw, f):
    x = draw.array()
    return Call(f, draw.one_of(draw.positions(2, x.shape), draw.values(x.shape)), x)


@op(np.power, np.float_power)
def _(draw, f):
    if draw.flag():
        return Call(f, draw.array(), draw.one_of(2, 3, 0, 1, 4.0))
    base, exponent = draw.broadcastable(POSITIVE, ANY)
    return Call(f, *draw.one_of((base, exponent), (base, -0.5), (2, exponent)))


@op(np.round, np.around, "round")
def _(draw, f):
    return Call(f, draw.array(), decimals=draw.integer(-1, 1))


@op(np.astype, "astype")
def _(draw, f):
    return Call(f, draw.array(), np.float64, copy=draw.flag())


@op(np.clip, "clip")
def _(draw, f):
    x, low, high = draw.broadcastable(ANY, (-2, 0.2), (-0.2, 2))
    return Call(f, x, draw.one_of(low, -1, None), draw.one_of(high, 0.5, None))


@op(np.where)
def _(draw, f):
    a, b, c = draw.broadcastable(ANY, ANY, ANY)
    return Call(f, np.asarray(c > 0), *draw.one_of((a, b), (a, 0), (1.5, b)))


@op(np.select)
def _(draw, f):
    a, b, c = draw.broadcastable(ANY, ANY, ANY)
    return Call(f, [draw.mask(a.shape), draw.mask(c.shape)], [a, b], draw.one_of(c, 0))


@op(np.nan_to_num)
def _(draw, f):
    x = draw.array()
    holes = draw.mask(x.shape)
    return Call(lambda x: f(np.where(holes, np.nan, x), nan=3.0), x)


# Reductions and scans.


def reduction(draw, f, empty, **options):
    x = draw.array(empty=empty)
    return Call(f, x, axis=draw.axes(x.ndim), keepdims=draw.flag(), **options)


op(np.sum, np.prod, "sum", "prod")(lambda draw, f: reduction(draw, f, empty=True))
op(*named("mean max min amax amin ptp median"), "mean", "max", "min")(
    lambda draw, f: reduction(draw, f, empty=False)
)
op(np.var, np.std, "var", "std")(
    lambda draw, f: reduction(draw, f, empty=False, ddof=draw.one_of(0, 0.5))
)


@op(*named("nansum nanprod nanmax nanmin nanmean nanvar nanstd"))
def _(draw, f):
    x = draw.values([side + 2 for side in draw.shape(1, 2)])
    holes = np.indices(x.shape).sum(axis=0) % 5 == 1
    options = {"axis": draw.optional_axis(x.ndim), "keepdims": draw.flag()}
    return Call(lambda x: f(np.where(holes, np.nan, x), **options), x)


@op(np.quantile, np.percentile)
def _(draw, f):
    x, top = draw.array(empty=False), 1 if f is np.quantile else 100
    q = draw.one_of(draw.values(2, 0, top), 0.3 * top, [0.0, top / 2, top], top)
    return Call(f, x, q, draw.axes(x.ndim), keepdims=draw.flag())


@op(np.cov, np.corrcoef)
def _(draw, f):
    rowvar = draw.flag()
    shapes = [draw.one_of((2, 4) if rowvar else (4, 2), (4,)) for _ in range(draw.integer(1, 2))]
    options = draw.one_of({}, {"bias": True}, {"ddof": 2}) if f is np.cov else {}
    return Call(f, *map(draw.values, shapes), rowvar=rowvar, **options)


@op(np.linspace)
def _(draw, f):
    start, stop = draw.broadcastable(ANY, ANY)
    ends = draw.one_of((start, stop), (0, stop))
    return Call(f, *ends, draw.side(), not draw.flag(), axis=draw.one_of(0, -1))


@op(np.interp)
def _(draw, f):
    count = draw.side(empty=False)
    knots = np.arange(count) - 1 + draw.values(count, 0, 0.5)
    return Call(f, draw.array(high=2), knots, draw.values(count), *draw.one_of((), (5.0, -5.0)))


@op(np.gradient)
def _(draw, f):
    y = draw.values([side + 2 for side in draw.shape(1, 2)])
    if draw.flag():
        return Call(f, y, *draw.one_of((), (0.5,)))
    axis = draw.axis(y.ndim)
    return Call(f, y, np.cumsum(draw.values(y.shape[axis], *POSITIVE)), axis=axis)


@op(np.average)
def _(draw, f):
    x = draw.array(1, empty=False)
    axis = draw.axis(x.ndim)
    weights = draw.values(draw.one_of(x.shape, x.shape[axis]), *POSITIVE)
    return Call(f, x, axis, draw.one_of(weights, None), keepdims=draw.flag())


@op(np.cumsum, np.cumprod, "cumsum", "cumprod")
def _(draw, f):
    x = draw.array(high=2)
    return Call(f, x, axis=draw.optional_axis(x.ndim))


@op(np.diff)
def _(draw, f):
    x = draw.array(1)
    ends = draw.one_of({}, {"prepend": draw.values(())}, {"append": draw.values(x.shape)})
    return Call(f, x, draw.one_of(1, 2, 0), draw.axis(x.ndim), **ends)


@op(np.unwrap)
def _(draw, f):
    x = draw.array(1)
    return Call(f, x, axis=draw.axis(x.ndim), period=draw.one_of(2 * np.pi, 1.37))


@op(np.trapezoid)
def _(draw, f):
    y = draw.array(1)
    axis = draw.axis(y.ndim)
    x = draw.values(draw.one_of(y.shape, y.shape[axis]))
    return Call(
        f, y, axis=axis, **draw.one_of({"x": x}, {"dx": 0.5}, {"dx": np.diff(y, axis=axis)})
    )


@op(np.sort)
def _(draw, f):
    x = draw.array(1)
    return Call(f, x, draw.optional_axis(x.ndim))


@op(np.partition)
def _(draw, f):
    x = draw.array(1, empty=False)
    axis = draw.axis(x.ndim)
    return Call(f, x, draw.axis(x.shape[axis]), axis)


# Shapes.


@op(np.reshape, "reshape")
def _(draw, f):
    x = draw.array()
    shape = draw.one_of(x.shape[::-1], (1, x.size), -1, [*x.shape, 1])
    return Call(f, x, shape, order=draw.one_of("C", "F"))


@op(np.ravel, "ravel", "flatten")
def _(draw, f):
    return Call(f, draw.array(), draw.one_of("C", "F"))


@op(np.transpose, "transpose")
def _(draw, f):
    x = draw.values(draw.shape(3, 3) if draw.integer(0, 2) < 2 else draw.shape())
    return Call(f, x, draw.one_of(tuple(np.roll(range(-x.ndim, 0), 1).tolist()), None))


@op(np.swapaxes, np.rollaxis, "swapaxes")
def _(draw, f):
    x = draw.array(1)
    return Call(f, x, draw.axis(x.ndim), x.ndim - 1 - draw.integer(0, x.ndim - 1))


@op(np.moveaxis)
def _(draw, f):
    x = draw.array(1)
    count = draw.integer(1, x.ndim)
    return Call(f, x, draw.distinct_axes(x.ndim, count), draw.distinct_axes(x.ndim, count)[::-1])


op(np.matrix_transpose, np.linalg.matrix_transpose, np.fliplr, np.flipud)(
    lambda draw, f: Call(f, draw.array(2))
)
op(np.atleast_1d, np.atleast_2d, np.atleast_3d)(
    lambda draw, f: Call(f, *[draw.array(high=2) for _ in range(draw.integer(1, 2))])
)
elementwise([np.broadcast_arrays], ANY, ANY)


@op(np.squeeze, "squeeze")
def _(draw, f):
    x = draw.values((1, *draw.shape(high=2), 1))
    return Call(f, x, draw.one_of(None, 0, -1, (0, -1)))


@op(np.expand_dims)
def _(draw, f):
    x = draw.array()
    return Call(f, x, draw.one_of(draw.axis(x.ndim + 1), draw.distinct_axes(x.ndim + 2, 2)))


@op(np.broadcast_to)
def _(draw, f):
    shape = draw.shape()
    return Call(f, draw.values(draw.stretchable(shape)), (2, *shape))


@op(np.concatenate, np.append)
def _(draw, f):
    shape = list(draw.shape(1, 2))
    axis, parts = draw.optional_axis(len(shape)), []
    for _ in range(2 if f is np.append else draw.one_of(2, 3, 1)):
        shape[axis or 0] = draw.side()
        parts.append(draw.values(shape))
    return Call(f, *parts, axis) if f is np.append else Call(f, parts, axis)


@op(np.stack, np.vstack, np.hstack, np.dstack, np.column_stack)
def _(draw, f):
    shape = draw.shape(high=2)
    parts = [draw.values(shape) for _ in range(draw.one_of(2, 3, 1))]
    return Call(f, parts, draw.axis(len(shape) + 1)) if f is np.stack else Call(f, parts)


@op(np.block)
def _(draw, f):
    i, j, k = draw.shape(3, 3)
    rows = [[draw.values((i, j)), draw.values((i, k))], [draw.values(j + k)]]
    return Call(f, draw.one_of(rows, rows[0], [draw.values(()), draw.values(i)]))


def like_the_input(function):
    """NumPy's constructors reach Tensor only through `like=`."""

    def construct(*args):
        tensors = [leaf for leaf in leaves(args) if isinstance(leaf, Tensor)]
        return function(*args, like=tensors[0]) if tensors else function(*args)

    return construct


@op(np.array)
def _(draw, f):
    shape = draw.shape(high=1)
    return Call(like_the_input(f), [[draw.values(shape) for _ in range(2)] for _ in range(2)])


@op(np.full)
def _(draw, f):
    shape = draw.shape()
    return Call(like_the_input(f), shape, draw.values(draw.stretchable(shape)))


@op(np.split, np.array_split)
def _(draw, f):
    x = draw.array(1)
    axis = draw.axis(x.ndim)
    count = max(x.shape[axis], 1) if f is np.split else draw.integer(1, 4)
    return Call(f, x, draw.one_of([1], count, [2, 1], [-1, 7]), axis)


op(np.hsplit, np.vsplit, np.dsplit)(lambda draw, f: Call(f, draw.array(3), draw.one_of([1], 1)))


@op(np.unstack)
def _(draw, f):
    x = draw.array(1, empty=False)
    return Call(f, x, axis=draw.axis(x.ndim))


op(np.tile)(lambda draw, f: Call(f, draw.array(high=2), draw.one_of(2, (2, 1), (1, 1, 2), 0)))


@op(np.repeat, "repeat")
def _(draw, f):
    x = draw.array(high=2)
    axis = draw.optional_axis(x.ndim)
    counts = np.arange(x.size if axis is None else x.shape[axis]) % 3
    return Call(f, x, draw.one_of(2, counts, 0), axis=axis)


@op(np.flip)
def _(draw, f):
    x = draw.array()
    return Call(f, x, draw.axes(x.ndim))


@op(np.roll)
def _(draw, f):
    x = draw.array(1)
    shift, axis = draw.one_of(1, -2, 7), draw.axes(x.ndim)
    return Call(f, x, *draw.one_of((shift, axis), ((shift, 1), (0, -1))))


@op(np.rot90)
def _(draw, f):
    x = draw.array(2)
    return Call(f, x, draw.one_of(1, 2, -1, 4), draw.distinct_axes(x.ndim, 2))


@op(np.delete)
def _(draw, f):
    x = draw.array(1, empty=False)
    return Call(f, x, draw.one_of(0, [0, -1], draw.slice()), draw.optional_axis(x.ndim))


@op(np.insert)
def _(draw, f):
    x = draw.array(1, 2, empty=False)
    return Call(f, x, draw.one_of(1, [0, -1]), draw.values(()), draw.optional_axis(x.ndim))


@op(np.meshgrid)
def _(draw, f):
    vectors = [draw.array(1, 1) for _ in range(draw.one_of(2, 3, 1))]
    return Call(f, *vectors, sparse=draw.flag(), indexing=draw.one_of("xy", "ij"))


@op(np.pad)
def _(draw, f):
    mode = draw.one_of("constant", "edge", "reflect", "symmetric", "wrap")
    x = draw.array(1, 2, empty=mode == "constant")
    fill = {"constant_values": draw.one_of(1.5, (1, 2))} if mode == "constant" else {}
    return Call(f, x, draw.one_of((1, 2), 1, [(0, 3), (2, 1)][: x.ndim]), mode, **fill)


op(np.tril, np.triu)(lambda draw, f: Call(f, draw.array(1), draw.integer(-2, 2)))
op(np.diag)(lambda draw, f: Call(f, draw.array(1, 2), draw.integer(-2, 2)))


@op(np.diagonal, np.trace, "diagonal", "trace")
def _(draw, f):
    x = draw.array(2)
    return Call(f, x, draw.integer(-2, 2), *draw.distinct_axes(x.ndim, 2))


# Indexing and in-place updates.


@op("__getitem__")
def _(draw, f):
    x = draw.array()
    return Call(operator.getitem, x, draw.index(x.shape))


@op(np.take, "take")
def _(draw, f):
    x = draw.array(1, empty=False)
    axis, mode = draw.optional_axis(x.ndim), draw.one_of("raise", "wrap", "clip")
    length = (x.size if axis is None else x.shape[axis]) + 3 * (mode != "raise")
    return Call(f, x, draw.positions(length, draw.shape(high=2)), axis, mode=mode)


@op(np.take_along_axis)
def _(draw, f):
    x = draw.array(1, empty=False)
    axis, shape = draw.axis(x.ndim), list(x.shape)
    shape[axis] = draw.side()
    return Call(f, x, draw.positions(x.shape[axis], shape), axis)


@op(np.bincount)
def _(draw, f):
    weights = draw.array(1, 1, empty=False)
    return Call(f, abs(draw.positions(2, weights.shape)), weights, minlength=draw.one_of(0, 4))


def on_a_copy(write):
    """`write(target, ...)` as a function that returns the target. Any argument may be a Tensor."""

    def written(x, *args, **kwargs):
        tensors = [a for a in (x, *args) if isinstance(a, Tensor)]
        target = np.zeros_like(tensors[0], x.dtype, shape=x.shape) + x if tensors else x.copy()
        write(target, *args, **kwargs)
        return target

    written.__name__ = write.__name__
    return written


@op("__setitem__")
def _(draw, f):
    x = draw.array()
    index = draw.index(x.shape)
    return Call(on_a_copy(f), x, index, draw.values(draw.stretchable(x[index].shape)))


@op("update")
def _(draw, f):
    x = draw.values(draw.shape(), *POSITIVE)
    change = draw.one_of(*named("imul iadd isub itruediv ipow", operator))
    return Call(on_a_copy(change), x, draw.values(draw.stretchable(x.shape), *POSITIVE))


op("fill", np.copyto)(lambda draw, f: Call(on_a_copy(f), draw.array(), draw.values(())))
op("sort")(lambda draw, f: Call(on_a_copy(f), draw.array(1), draw.one_of(0, -1)))
op(np.fill_diagonal)(
    lambda draw, f: Call(on_a_copy(f), draw.array(2, 2), draw.array(0, 1, empty=False))
)


@op(np.full_like)
def _(draw, f):
    x = draw.array()
    return Call(lambda x: f(x, x.sum()), x)


# Products.


@op(np.matmul, np.linalg.matmul)
def _(draw, f):
    batch, inner = draw.shape(high=2), draw.side()
    left = draw.one_of((*draw.stretchable(batch), draw.side(), inner), (inner,))
    right = draw.one_of((*draw.stretchable(batch), inner, 2), (inner, draw.side()), (inner,))
    return Call(f, draw.values(left), draw.values(right))


@op(np.dot, "dot")
def _(draw, f):
    a = draw.array()
    inner = a.shape[-1] if a.ndim else 2
    return Call(f, a, draw.values(draw.one_of((inner, 2), (inner,), (2, inner, 3), ())))


@op(np.inner, np.vecdot, np.linalg.vecdot)
def _(draw, f):
    a = draw.array(1)
    return Call(f, a, draw.values((*draw.stretchable(a.shape[:-1]), a.shape[-1])))


@op(np.vdot)
def _(draw, f):
    a = draw.array()
    return Call(f, a, draw.values(a.shape[::-1]))


op(np.outer, np.kron)(lambda draw, f: Call(f, draw.array(high=2), draw.array(high=2)))


@op(np.tensordot, np.linalg.tensordot)
def _(draw, f):
    a = draw.array()
    axes = draw.distinct_axes(a.ndim, a.ndim - draw.integer(0, a.ndim))
    if draw.flag():
        return Call(f, a, draw.values((*a.shape[a.ndim - len(axes) :], 2)), axes=len(axes))
    b = draw.values((2, *[a.shape[axis] for axis in axes]))
    return Call(f, a, b, axes=(axes, range(1, b.ndim)))


@op(np.einsum)
def _(draw, f):
    sides = {letter: draw.side() for letter in "ijk"}
    batch = draw.one_of((), (2,))
    terms = [draw.one_of("ij", "jk", "ii", "k", "", "iji") for _ in range(draw.one_of(2, 1, 3))]
    arrays = []
    for term in terms:
        own = {letter: 1 if draw.integer(0, 5) == 5 else n for letter, n in sides.items()}
        arrays.append(draw.values((*draw.stretchable(batch), *[own[letter] for letter in term])))
    letters = draw(st.permutations(sorted(set("".join(terms)))))
    result = draw.one_of("->..." + "".join(letters[draw.integer(0, 3) :]), "")
    return Call(f, ",".join(f"...{term}" for term in terms) + result, *arrays)


@op(np.cross, np.linalg.cross)
def _(draw, f):
    a = draw.values((3, *draw.shape(high=1), 3))
    return Call(f, a, draw.values(a.shape), axis=draw.one_of(-1, 0))


@op(np.linalg.multi_dot)
def _(draw, f):
    i, j, k = draw.shape(3, 3)
    shapes = [draw.one_of((2, i), (i,)), (i, j), (j, k), draw.one_of((k, 2), (k,))]
    return Call(f, [draw.values(shape) for shape in shapes])


op(np.polyval)(lambda draw, f: Call(f, draw.array(1, 1, empty=False), draw.array()))


@op(np.convolve, np.correlate)
def _(draw, f):
    a, v = draw.array(1, 1, empty=False), draw.array(1, 1, empty=False)
    return Call(f, a, v, draw.one_of("full", "same", "valid"))


# Linear algebra.

op(*named("inv det slogdet", np.linalg))(lambda draw, f: Call(f, draw.matrices()))
op(np.linalg.matrix_power)(lambda draw, f: Call(f, draw.matrices(), draw.one_of(3, -2, 0, 1)))
op(np.linalg.cholesky)(lambda draw, f: Call(f, draw.positive_definite(), upper=draw.flag()))
op(np.linalg.eigh, np.linalg.eigvalsh)(
    lambda draw, f: Call(f, draw.positive_definite(), draw.one_of("L", "U"))
)


@op(*named("svdvals svd qr pinv", np.linalg))
def _(draw, f):
    options = {"full_matrices": False} if f is np.linalg.svd else {}
    return Call(f, draw.matrices(draw.one_of(3, 2, 1), draw.one_of(2, 3, 4, 1)), **options)


@op(np.linalg.solve)
def _(draw, f):
    a = draw.matrices()
    n = a.shape[-1]
    return Call(f, a, draw.values(draw.one_of((n, 2), (n,), (*a.shape[:-1], 1))))


@op(np.linalg.lstsq)
def _(draw, f):
    rows, columns = draw.one_of((4, 2), (2, 4), (3, 3), (3, 1), (1, 2))
    a = draw.matrices(rows, columns).reshape(-1, rows, columns)
    a = a[0] if len(a) else np.eye(rows, columns) * np.arange(1, columns + 1)
    return Call(f, a, draw.values(draw.one_of((rows, 2), (rows,))))


@st.composite
def triangular_solves(draw):
    draw = Draw(draw)
    n = draw.one_of(3, 2, 1)
    a = draw.values((*draw.one_of((), (2,), (2, 1), (0,)), n, n), *UNIT) + 2 * np.eye(n)
    b = draw.values(draw.one_of((n, 2), (n,), (1, n, 1)))
    lower, trans, unit = draw.flag(), draw.one_of("N", "T"), draw.flag()

    def dense(a, b, **options):
        a = np.tril(a) if lower else np.triu(a)
        a = np.where(np.eye(n, dtype=bool), 1, a) if unit else a
        return np.linalg.solve(a.mT if trans == "T" else a, b)

    options = {"lower": lower, "trans": trans, "unit_diagonal": unit}
    return Call(linalg.solve_triangular, a, b, **options).like(dense)


@st.composite
def sparse_products(draw):
    draw = Draw(draw)
    n, is_first = draw.side(empty=False), draw.flag()
    shape = (draw.side(empty=False), n) if is_first else (n, draw.side(empty=False))
    dense = draw.positions(4, shape).astype(np.int8) * draw.mask(shape)
    sparse = getattr(scipy.sparse, draw.one_of("csr_array", "csc_matrix", "coo_array"))(dense)
    batch = draw.one_of((), (2,), (0,))
    x = draw.values(draw.one_of((*batch, n, 2) if is_first else (*batch, 2, n), (n,)))

    def product(matrix):
        def multiply(x):
            if is_first and isinstance(x, Tensor):
                return matmul(matrix, x)
            result = matrix @ x if is_first else x @ matrix
            # SciPy's COO arrays give a scalar where matmul gives one element.
            return np.array([result]) if np.isscalar(result) else result

        return multiply

    return Call(product(sparse), x).like(product(dense))


OPS |= {"solve_triangular": triangular_solves(), "sparse @": sparse_products()}


VECTOR_ORDERS = (2, 1, np.inf, -np.inf, 3, 0.5, -1, 0)
MATRIX_ORDERS = ("fro", "nuc", 2, -2, 1, -1, np.inf, -np.inf)


@op(np.linalg.norm)
def _(draw, f):
    x = draw.array(1, empty=False)
    axes = draw.distinct_axes(x.ndim, draw.integer(1, 2))
    order = draw.one_of(None, *(VECTOR_ORDERS if len(axes) == 1 else MATRIX_ORDERS))
    return Call(f, x, *draw.one_of((order, axes), ()), keepdims=draw.flag())


@op(np.linalg.vector_norm)
def _(draw, f):
    x = draw.array(1, empty=False)
    axis = draw.axes(x.ndim)
    return Call(f, x, axis=axis, keepdims=draw.flag(), ord=draw.one_of(*VECTOR_ORDERS))


@op(np.linalg.matrix_norm)
def _(draw, f):
    x = draw.matrices(columns=2)
    return Call(f, x, keepdims=draw.flag(), ord=draw.one_of(*MATRIX_ORDERS))


# Methods that ndarray lacks, each beside the NumPy code that it stands for.


def spelling(name, reference, *ranges):
    op(name)(lambda draw, f: Call(f, *draw.broadcastable(*ranges)).like(reference))


for name in ("exp", "abs", "sin", "cos", "tanh"):
    spelling(name, getattr(np, name), ANY)
spelling("log", np.log, POSITIVE)
spelling("sqrt", np.sqrt, POSITIVE)
spelling("sigmoid", lambda x: 1 / (1 + np.exp(-x)), ANY)
spelling("relu", lambda x: np.maximum(x, 0), ANY)
spelling("contiguous", np.asarray, ANY)
op("to")(lambda draw, f: Call(f, draw.array(), np.float64).like(np.asarray))
op("pow")(lambda draw, f: Call(f, draw.array(), 3).like(np.power))
op("clamp")(lambda draw, f: Call(f, draw.array(), min=-1, max=0.5).like(np.clip))
op("view")(lambda draw, f: Call(f, draw.array(), 1, -1).like(method("reshape")))
op("permute")(lambda draw, f: Call(f, draw.array(3), 2, 0, -2).like(method("transpose")))


@op("unsqueeze")
def _(draw, f):
    x = draw.array()
    return Call(f, x, dim=draw.axis(x.ndim + 1)).like(lambda x, dim: np.expand_dims(x, dim))


@op("expand")
def _(draw, f):
    x = draw.values((draw.side(), 1))
    return Call(f, x, 2, -1, 3).like(lambda x, *sizes: np.broadcast_to(x, (2, len(x), 3)))


@op("chunk")
def _(draw, f):
    x = draw.values((draw.side(), 5))
    return Call(f, x, 3, dim=-1).like(lambda x, chunks, dim: np.split(x, [2, 4], dim))


@op("masked_fill")
def _(draw, f):
    x = draw.array()
    mask = draw.mask(draw.stretchable(x.shape))
    return Call(f, x, mask, -3).like(
        lambda x, mask, value: np.where(mask, value, x).astype(x.dtype)
    )


@op("norm")
def _(draw, f):
    x = draw.array(1, empty=False)
    return Call(f, x, draw.one_of(*VECTOR_ORDERS), dim=draw.axis(x.ndim)).like(
        lambda x, p, dim: np.linalg.norm(x, p, dim)
    )


@op("softmax", "log_softmax", "logsumexp")
def _(draw, f):
    x = draw.array(1, empty=False)
    options = {"keepdims": draw.flag()} if f.__name__ == "logsumexp" else {}
    return Call(f, x, axis=draw.axes(x.ndim), **options).like(getattr(scipy.special, f.__name__))


# Long arrays.


def long_calls():
    random = np.random.default_rng(0)
    # Down the first axis, where NumPy adds one row at a time.
    small, large = random.uniform(1, 2, (5000, 2)), random.uniform(-400, 400, (5000, 2))
    very_long, rows = random.uniform(1, 2, (70000, 1)), np.zeros(5000, int)
    there_and_back = np.repeat([[250.0, 200.0], [1 / 250, 1 / 200]], 3, axis=0)
    swap, shrink = np.array([[0, 300], [1 / 300, 0]]), np.eye(2) / 300

    for f in named("sum mean cumsum nansum nanmean"):
        yield f.__name__, Call(f, small, axis=0)
    for f in [*named("var std nanvar nanstd median"), np.linalg.norm, np.linalg.vector_norm]:
        yield f.__name__, Call(f, large, axis=0)
    for f in named("mean nanmean var nanvar"):
        yield f"{f.__name__} of more than 65504", Call(f, very_long, axis=0)
    for name in ("softmax", "log_softmax", "logsumexp"):
        yield name, Call(method(name), small, axis=0).like(getattr(scipy.special, name))
    yield "max with ties", Call(np.max, np.ones((5000, 2)), axis=0)
    yield "prod", Call(np.prod, there_and_back, axis=0)
    yield "cumprod", Call(lambda x: np.cumprod(x, axis=0)[-1], there_and_back[::-1])
    yield "average", Call(np.average, 100 * small, 0, 50 * small[::-1])
    yield (
        "quantile",
        Call(np.quantile, random.permutation(4000) * 32.0 - 64000, np.array([0.3, 0.77])),
    )
    yield "trapezoid", Call(np.trapezoid, 125 * small, dx=0.01, axis=0)
    yield "gradient", Call(np.gradient, 150 * large[:, 0], 4.0)
    yield "cov", Call(np.cov, large.T)
    yield "matrix_norm", Call(np.linalg.matrix_norm, large)
    yield "einsum", Call(np.einsum, "ij,ij->j", small, small[::-1])
    yield "matmul", Call(np.matmul, small.T, small[::-1])
    yield "multi_dot", Call(np.linalg.multi_dot, [300 * np.eye(2), swap, shrink])
    yield "convolve", Call(np.convolve, small[:2500, 0], small[:2495, 1], "valid")
    yield "broadcast", Call(np.add, small, small[0])
    yield "broadcast product", Call(np.multiply, small, small[:1])
    yield "repeated index", Call(operator.getitem, small[:2], rows)
    yield "tile", Call(np.tile, small[0], 5000)
    yield "add.at", Call(on_a_copy(np.add.at), small[:2], rows, small)
    yield "broadcast assignment", Call(on_a_copy(operator.setitem), small, ..., small[0])
    yield "fan-in", Call(lambda x: np.stack([x] * 1500), small[0, :1])


LONG = dict(long_calls())
