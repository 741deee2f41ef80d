import importlib

import pytest


@pytest.fixture(params=["tinygrad_mlp.torch", pytest.param("torch", marks=pytest.mark.torch)])
def torch(request):
    """Our namespace and PyTorch itself, which shows that a test expects what PyTorch does."""
    return importlib.import_module(request.param)
