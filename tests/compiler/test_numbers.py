"""A traced Python number, given to any public function, counts as the plain number does."""

import itertools
import re

import numpy as np
import pytest
from numpy.testing.overrides import (
    get_overridable_numpy_array_functions,
    get_overridable_numpy_ufuncs,
)

import tinygrad_mlp as tg
from tinygrad_mlp import Tensor, nn, torch
from tinygrad_mlp.core.conversion import value_of
from tinygrad_mlp.ops.trees import leaves

# They use files or settings, give undefined contents, or take the number as a limit on their work.
LEFT_OUT = re.compile("seed|save|load|set_|print|empty|compile|fit|from|tofile|data_ptr|memory")
ORDERS = ("xn", "nx", "xxn", "xnn", "xnx", "mxn")  # Of a Tensor x, the number n and a mask m.
DATA = np.array([[0.1, 0.3], [0.7, 0.9]])
CASES = [
    (DATA.astype(np.float32), (0.1, 0.3, 0.7, 0.9)),  # Equal in float32, and not in float64.
    (DATA.astype(np.float32), (1, 2, 1, 0)),
    ((DATA * 5).astype(np.int32), (0.5, 1.5, 2.5)),
]


def public(*spaces):
    found = [getattr(x, name, None) for x in spaces for name in dir(x) if name[0] != "_"]
    return [f for f in found if callable(f) and not isinstance(f, type)]


NUMPYS = [*get_overridable_numpy_ufuncs(), *get_overridable_numpy_array_functions()]
SPACES = {
    "numpy": (Tensor, [f for f in NUMPYS if vars(np).get(f.__name__) is f]),
    "ours": (Tensor, public(tg, Tensor, nn.functional)),
    "torch": (torch.tensor, public(torch, torch.Tensor, torch.nn.functional)),
}


def outcome(f, x, number):
    """The type and contents of each result, or the type of the error."""
    tg.manual_seed(0)
    try:
        results = leaves(f(x, np.array(number)))
    except Exception as error:
        return type(error)
    kinds = Tensor | np.ndarray | np.generic | int | float
    return [(type(x), np.array(value_of(x))) for x in results if isinstance(x, kinds)]


def agree(found, expected):
    if not (isinstance(found, list) and isinstance(expected, list)):
        return found is expected
    return all(
        (kind, a.dtype, a.shape) == (other, b.dtype, b.shape)
        and np.allclose(a, b, rtol=1e-5, equal_nan=True)
        for (kind, a), (other, b) in zip(found, expected, strict=True)
    )


def calling(function, order):
    def f(x, number):
        operands = {"x": x * 1, "n": number.item(), "m": x > x.min()}
        return function(*[operands[letter] for letter in order])

    return f


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("space", SPACES)
def test_every_function(space, traces):
    make, functions = SPACES[space]
    functions = [f for f in functions if not LEFT_OUT.search(getattr(f, "__name__", ""))]
    wrong = []
    for function, (data, numbers), order in itertools.product(functions, CASES, ORDERS):
        f = calling(function, order)
        if isinstance(outcome(f, make(data), numbers[0]), list):
            compiled = tg.jit(f)
            for n in numbers:
                if not agree(outcome(compiled, make(data), n), outcome(f, make(data), n)):
                    wrong.append((function.__name__, order, data.dtype, n))
    assert len(traces) > 300 and wrong == []
