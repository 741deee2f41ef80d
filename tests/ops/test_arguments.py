import numpy as np
import pytest

import tinygrad_mlp as tg
from tinygrad_mlp import nn, optim, testing

USES = {
    "in_features": lambda n: nn.Linear(n, 1),
    "step_size": lambda n: optim.lr_scheduler.StepLR(optim.SGD([nn.Parameter(1.0)]), n),
    "batch_size": lambda n: tg.data.batches([1, 2], batch_size=n),
    "order": lambda n: testing.gradcheck(np.sin, 1.0, order=n),
}


@pytest.mark.parametrize("name", USES)
def test_every_count_is_checked_alike(name):
    USES[name](np.uint8(2))
    for value, kind in [(0, ValueError), (1.5, TypeError), ("2", TypeError)]:
        with pytest.raises(kind, match=f"{name} must be an integer of at least 1, not {value!r}"):
            USES[name](value)
