import os

# Test workers fill the cores already, and other libraries' threads would only fight over them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest
from hypothesis import HealthCheck, settings

import tinygrad_mlp as tg
import tinygrad_mlp.torch as torch

COMMON = {"deadline": None, "database": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("quick", max_examples=15, derandomize=True, **COMMON)
settings.register_profile("thorough", max_examples=200, derandomize=False, **COMMON)
settings.load_profile("quick")  # `pytest --hypothesis-profile=thorough` overrides this.


@pytest.fixture(autouse=True)
def seeded():
    tg.manual_seed(0)
    yield
    tg.set_default_dtype(tg.float64)
    torch.set_default_dtype(torch.float32)


@pytest.fixture
def traces(monkeypatch):
    """One entry for each trace that `tg.jit` makes during the test."""
    from tinygrad_mlp.compiler.tracing.trace import Trace

    made, run = [], Trace.run
    monkeypatch.setattr(Trace, "run", lambda self: made.append(1) or run(self))
    return made
