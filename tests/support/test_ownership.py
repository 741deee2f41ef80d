import numpy as np
import pytest

from tinygrad_mlp.support.ownership import is_private


@pytest.mark.parametrize("share", [lambda array: array, lambda array: array[:1], memoryview])
def test_an_array_is_private_until_anything_else_can_reach_it(share):
    holder = [np.zeros(2)]
    before = is_private(holder[0])  # Not in the assertion, where pytest would hold a reference.
    other = share(holder[0])
    during = is_private(holder[0])
    del other
    after = is_private(holder[0])
    assert (before, during, after) == (True, False, True)
