"""Distributions give PyTorch's kind of Tensor, in PyTorch's dtypes."""

import pytest

import tinygrad_mlp as tg
import tinygrad_mlp.torch as ours

PARAMETERS = {
    "Bernoulli": (0.3,),
    "Beta": (2.0, 3),
    "Binomial": (5, 0.3),
    "Cauchy": (0, 2.0),
    "Exponential": (2,),
    "HalfNormal": (2.0,),
    "Laplace": (0, 2.0),
    "LogNormal": (0, 1),
    "Categorical": ([0.2, 0.8],),
    "Dirichlet": ([1.0, 2.0],),
    "Gamma": (2, 3.0),
    "MultivariateNormal": ([0.0, 1.0], [[2.0, 1.0], [1.0, 2.0]]),
    "Normal": (0, 1),
    "Poisson": (3,),
    "StudentT": (4.0,),
    "Uniform": (0, 2.0),
}


def results(torch, name):
    """All that it can compute, from Python's numbers wherever PyTorch takes those."""
    given = [torch.tensor(x) if isinstance(x, list) else x for x in PARAMETERS[name]]
    d = getattr(torch.distributions, name)(*given)
    value = d.sample((2,))
    calls = {"sample": [], "rsample": [], "entropy": [], "log_prob": [value]}
    calls |= {"cdf": [value], "icdf": [torch.tensor(0.3)], "kl_divergence": [d, d]}
    found = {}
    for key in {*dir(getattr(tg.distributions, name)), "kl_divergence"}:
        try:
            member = getattr(torch.distributions if key == "kl_divergence" else d, key, None)
            found[key] = member(*calls[key]) if member is not None and key in calls else member
        except NotImplementedError:
            continue
    return {key: x for key, x in found.items() if hasattr(x, "dtype") and key[0] != "_"}


@pytest.mark.parametrize("name", PARAMETERS)
def test_every_result_is_of_this_kind_and_float32(name):
    found = results(ours, name)
    assert found.keys() >= {"sample", "log_prob", "entropy", "mean", "variance", "stddev"}
    for key, x in found.items():
        is_index = (name, key) == ("Categorical", "sample")
        assert (type(x), x.dtype) == (ours.Tensor, ours.int64 if is_index else ours.float32), key


def test_no_distribution_is_left_out():
    assert {x for x in tg.distributions.__all__ if x[0].isupper()} == {*PARAMETERS, "Distribution"}


@pytest.mark.torch
@pytest.mark.parametrize("name", PARAMETERS)
def test_dtypes_and_shapes_are_pytorch_s(name):
    import torch

    found, expected = results(ours, name), results(torch, name)
    for key in found.keys() & expected.keys():
        x, y = found[key].numpy(), expected[key].numpy()
        assert (x.dtype, x.shape) == (y.dtype, y.shape), key


def test_a_uniform_s_interval_leaves_out_its_end(torch):
    found = torch.distributions.Uniform(0, 1).log_prob(torch.tensor([0.0, 1.0]))
    assert found.tolist() == [0, -torch.inf]
