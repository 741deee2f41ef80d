"""PyTorch's meaning of a Tensor's attributes, constructors, operators and indices."""

import copy
import io
import itertools
import operator
import pickle

import numpy as np
import pytest

import tinygrad_mlp as tg
import tinygrad_mlp.torch as ours


def with_gradient(torch):
    """A parameter whose gradient equals it."""
    p = torch.nn.Parameter(torch.tensor([[1.0, 5.0, 2.0], [4.0, 3.0, 6.0]]))
    (p * p / 2).sum().backward()
    return p


def test_the_meaning_needs_no_import_name_and_no_single_line(torch):
    scope = {"t": torch.tensor([[1.0, 5.0], [6.0, 3.0]])}
    exec("found = t.max(1)\nhit = found[1]\nsize = t.size\nrows = size(0)", {}, scope)
    assert (scope["hit"].tolist(), scope["rows"]) == ([1, 0], 2)


def test_data_gradients_and_state_are_tensors(torch):
    p = with_gradient(torch)
    state = torch.nn.BatchNorm1d(2).state_dict()
    assert {type(x) for x in (p.data, p.grad, *state.values())} == {torch.Tensor}
    assert len((p.data > 2).nonzero()) == 4 and abs(p.grad).max(0)[0].tolist() == [4, 5, 6]
    assert (1.0 * p.grad).std().item() == pytest.approx(3.5**0.5)
    assert p.grad is p.grad


def test_a_shape(torch):
    shape = torch.zeros(2, 3, 4).shape
    assert (shape.numel(), shape[1:].numel(), (shape[:1] + (5,)).numel()) == (24, 12, 10)  # noqa: RUF005
    assert repr(shape) == "torch.Size([2, 3, 4])" and torch.ones(shape).size() == shape


@pytest.mark.parametrize(
    ("line", "shape", "dtype"),
    [
        ("Tensor()", (0,), "float32"),
        ("Tensor(5, 1)", (5, 1), "float32"),
        ("Tensor([5, 1])", (2,), "float32"),
        ("Tensor(zeros(5, 1).shape)", (5, 1), "float32"),
        ("Tensor(np.zeros(3))", (3,), "float32"),
        ("LongTensor(3)", (3,), "int64"),
        ("FloatTensor([[1, 2]])", (1, 2), "float32"),
        ("tensor([])", (0,), "float32"),
        ("tensor([[1, 2.5]])", (1, 2), "float32"),
        ("tensor([True, 2])", (2,), "int64"),
        ("tensor(range(3))", (3,), "int64"),
        ("tensor(np.zeros(2))", (2,), "float64"),
        ("tensor([np.float64(1), 2.0])", (2,), "float64"),
        ("tensor([np.float32(1), 2])", (2,), "float32"),
        ("tensor([ones(1), ones(1)])", (2,), "float32"),
        ("as_tensor([0.5])", (1,), "float32"),
        ("from_numpy(np.zeros(2, np.int32))", (2,), "int32"),
        ("arange(3)", (3,), "int64"),
        ("arange(0, 1, 0.5)", (2,), "float32"),
        ("full((2,), 1)", (2,), "int64"),
        ("full((2,), 1.5)", (2,), "float32"),
        ("linspace(0, 1, 3)", (3,), "float32"),
        ("normal(0, 1, (2,))", (2,), "float32"),
        ("randint(3, (2,))", (2,), "int64"),
        ("zeros_like(arange(3), dtype=None)", (3,), "int64"),
        ("where(arange(2) > 0, 1.0, 0.0)", (2,), "float32"),
        ("np.sqrt(2) * ones(2)", (2,), "float32"),
        ("arange(2) / np.int64(2)", (2,), "float32"),
    ],
)
def test_constructors(torch, line, shape, dtype):
    made = eval(line, {**vars(torch), "np": np, "range": range})
    assert (type(made), made.shape, made.dtype) == (torch.Tensor, shape, getattr(torch, dtype))


def test_recorded_numbers_make_a_constant(torch, recwarn):
    p = with_gradient(torch)
    made = torch.tensor([p.sum(), p.sum()])
    assert made.tolist() == [21, 21] and not made.requires_grad


def test_each_namespace_has_its_own_default_dtype():
    ours.set_default_dtype(ours.float16)
    assert (ours.ones(1).dtype, ours.nn.Linear(1, 1).bias.dtype) == (np.float16, np.float16)
    assert (ours.arange(2) / 2).dtype == np.float16 and tg.ones(1).dtype == np.float64


def test_a_result_is_of_pytorch_s_kind_if_any_input_is():
    plain, other = tg.ones(2), ours.ones(2)
    results = [plain + other, other + plain, np.stack([plain, other]), plain < other]
    assert {type(x) for x in results} == {ours.Tensor}


@pytest.mark.torch
def test_operators_promote_as_pytorch_s_do():
    import torch

    def operands(library):
        dtypes = [
            getattr(library, x) for x in ["bool", "uint8", "int32", "int64", "float32", "float64"]
        ]
        return [True, 2, 2.5, *[library.tensor(x, dtype=d) for d in dtypes for x in (3, [1, 3])]]

    names = "add sub mul truediv floordiv mod pow lt ge eq and_ or_ iadd imul itruediv".split()  # noqa: SIM905
    compared = 0
    for name, i, j in itertools.product(names, range(15), range(15)):
        results = []
        for library in (torch, ours):
            try:
                results.append(getattr(operator, name)(operands(library)[i], operands(library)[j]))
            except (RuntimeError, TypeError):
                break
        if len(results) == 2 and max(i, j) > 2:
            compared += 1
            expected, found = (x.numpy() for x in results)
            np.testing.assert_allclose(
                found, expected, 1e-6, strict=True, err_msg=f"{name} {i} {j}"
            )
    assert compared > 2400


INDICES = """0, :, [1, 2]; :, 0, [1, 2]; [0, 1], :, 0; 0, ..., [1, 2]; 1, None, :, [0, 3];
    i, :, [1, 2]; 0, mask; 0, :, mask[0]; [0, 1], 1, [0, 2]; 0, :, mask[0].byte(); i, i; i, 1, 2"""


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore:indexing with dtype torch.uint8")
@pytest.mark.parametrize("index", [each.strip() for each in INDICES.split(";")])
def test_integers_beside_index_arrays(index):
    import torch

    def run(library):
        t = library.arange(24.0).reshape(2, 3, 4)
        scope = {"t": t, "i": library.tensor(1), "mask": t[0] % 3 == 0, "arange": library.arange}
        exec(f"a = t[{index}].clone(); t[{index}] = arange(a.numel()).view(a.shape) * 1.0", scope)
        return scope["a"].tolist(), t.tolist()

    assert run(ours) == run(torch)


def test_a_short_list_of_lists_is_refused():
    with pytest.raises(NotImplementedError, match=r"t\[tuple\(index\)\]"):
        ours.eye(2)[[[0, 1], [1, 0]]]


def test_text(torch):
    assert repr(torch.tensor([0.12345678, 2.5])) == "tensor([0.1235, 2.5000])"
    assert repr(torch.tensor([1, 2], dtype=torch.uint8)) == "tensor([1, 2], dtype=torch.uint8)"
    assert f"{torch.tensor(0.5)} {torch.tensor(2):03d}" == "0.5 002"


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_of_a_model_shares_nothing(torch, duplicate):
    model = torch.nn.Linear(2, 1)
    twin, state = duplicate(model), duplicate(model.state_dict())
    torch.nn.init.constant_(model.weight, 7)
    assert type(twin.weight) is torch.nn.Parameter and twin.weight.requires_grad
    assert torch.equal(twin.weight, state["weight"]) and twin.weight.max() < 1


def test_saving_to_an_open_file(torch):
    for saved in ({"w": torch.ones(2)}, {"w": np.ones(2)}, [torch.ones(2), {"n": 3}]):
        torch.save(saved, file := io.BytesIO())
        file.seek(0)
        loaded = torch.load(file, weights_only=False)
        first = "w" if isinstance(saved, dict) else 0
        assert type(loaded[first]) is type(saved[first]) and loaded[first].tolist() == [1, 1]
