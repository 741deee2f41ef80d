import weakref

import numpy as np
import pytest

import tinygrad_mlp as tg
from tinygrad_mlp.ops.ownership import is_private


@pytest.mark.parametrize("share", [lambda array: array, lambda array: array[:1], memoryview])
def test_an_array_is_private_until_anything_else_can_reach_it(share):
    holder = [np.zeros(2)]
    before = is_private(holder[0])  # Not in the assertion, where pytest would hold a reference.
    other = share(holder[0])
    during = is_private(holder[0])
    del other
    after = is_private(holder[0])
    assert (before, during, after) == (True, False, True)


def stepping(x):
    optimizer = tg.optim.SGD([x], lr=1)

    def step():
        optimizer.zero_grad()
        x.sum().backward()
        optimizer.step()

    return step


def assigning(x):
    @tg.no_grad()
    def assign():
        x[0] = x[0].item() - 1

    return assign


@pytest.mark.parametrize(
    "updating",
    [assigning, lambda x: tg.jit(stepping(x))],
    ids=["assignment", "compiled step"],
)
def test_an_update_copies_only_an_array_that_something_else_holds(updating):
    """Reference counts differ between Python versions, and may as code warms up and specialises."""
    x = tg.zeros(1 << 14, requires_grad=True)
    update = updating(x)
    update()
    for _ in range(100):
        before = weakref.ref(x._data)
        update()
        assert before() is x._data
        held, value = x._data, x[0].item()
        update()
        assert (held[0], x[0].item()) == (value, value - 1)
        del held
