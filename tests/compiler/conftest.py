import functools

import pytest

import tinygrad_mlp as tg


@pytest.fixture(params=["numpy", "native"], scope="session")
def jit(request):
    """`tg.jit` with each back end in turn, so that every test here covers both."""
    return functools.partial(tg.jit, backend=request.param)
