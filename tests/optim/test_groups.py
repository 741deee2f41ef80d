"""Labels and names in parameter groups, and the groups that PyTorch saves."""

import json

import numpy as np
import pytest
from numpy.testing import assert_equal

import tinygrad_mlp as tg
from tests.optim.variants import every_variant, parameters, take_steps
from tinygrad_mlp import nn, optim


@pytest.mark.parametrize(
    "key", ["lr_scale", "weight_decay_scale", "max_lr", "group_name", "layer", "steps", "foreach"]
)
def test_a_label_is_kept_saved_and_loaded(key):
    optimizer, other = optim.Adam([{"params": parameters(), key: 0}]), optim.Adam(parameters())
    other.load_state_dict(optimizer.state_dict())
    assert other.param_groups[0][key] == 0


@pytest.mark.parametrize(
    "key",
    [
        *("LR", "rl", "lr_", "learning_rate", "learningrate", "weight_decy", "weightdecay", "wd"),
        *("beta", "beta1", "esp", "epsilon", "maximise", "momentum", "capturable"),
    ],
)
def test_a_misspelt_or_unsupported_option_is_refused(key):
    with pytest.raises(TypeError, match=f"no option '{key}'.*lr, betas"):
        optim.Adam([{"params": parameters(), key: 1}])


@every_variant
def test_older_state_resumes(name, options):
    options = {key: value for key, value in options.items() if key != "maximize"}
    optimizer = getattr(optim, name)(parameters(), **options)
    take_steps(optimizer)
    saved, tensors = optimizer.state_dict(), optimizer.param_groups[0]["params"]
    group = saved["param_groups"][0]
    del group["maximize"]
    group.pop("decoupled_weight_decay", None)
    group["params"] = list(map(id, tensors))
    saved["state"] = {id(tensors[place]): state for place, state in saved["state"].items()}
    other = getattr(optim, name)([tg.Tensor(each.numpy(), True) for each in tensors], maximize=True)
    other.load_state_dict(saved)
    assert_equal(other.state_dict(), optimizer.state_dict())


def test_state_that_went_through_json_resumes():
    optimizer, other = optim.Adam(parameters()), optim.Adam(parameters())
    take_steps(optimizer)
    other.load_state_dict(json.loads(json.dumps(optimizer.state_dict(), default=np.ndarray.tolist)))
    assert_equal(other.state_dict(), optimizer.state_dict())


def named(*names):
    """An optimiser in which a parameter, and its momentum, is the code of its last letter."""
    pairs = [(name, nn.Parameter([float(ord(name[-1]))])) for name in names]
    optimizer = optim.SGD(pairs, lr=0, momentum=0.5)
    for _, parameter in pairs:
        parameter.grad = parameter.numpy()
    optimizer.step()
    return optimizer


def momenta(optimizer):
    tensors = optimizer.param_groups[0]["params"]
    return "".join(chr(int(optimizer.state[each]["momentum_buffer"].item())) for each in tensors)


@pytest.mark.parametrize(
    ("saved", "own", "expected"),
    [("abc", "bca", "bca"), ("aab", "aab", "aab"), (["module.a", "module.b"], "ab", "ab")],
)
def test_state_is_matched_by_name(saved, own, expected):
    optimizer = named(*own)
    optimizer.load_state_dict(named(*saved).state_dict())
    assert momenta(optimizer) == expected
    assert optimizer.state_dict()["param_groups"][0]["param_names"] == list(own)


@pytest.mark.parametrize(("saved", "own"), [("ab", "ac"), ("aab", "aba")])
def test_names_that_do_not_pair_up_are_refused(saved, own):
    optimizer = named(*own)
    with pytest.raises(ValueError, match="Use the saved names"):
        optimizer.load_state_dict(named(*saved).state_dict())
    assert momenta(optimizer) == own


def test_a_checkpoint_matches_values_and_state_alike(tmp_path):
    tg.save(tmp_path / "run", nn.ReLU(), named(*"abc"))
    optimizer = named(*"bca")
    tg.load(tmp_path / "run", nn.ReLU(), optimizer)
    assert [each.item() for each in optimizer.param_groups[0]["params"]] == [98, 99, 97]
    assert momenta(optimizer) == "bca"


def stepped_in_pytorch(name, **options):
    import torch

    pairs = [(key, torch.ones(1, requires_grad=True)) for key in "ab"]
    optimizer = getattr(torch.optim, name)(pairs, **options)
    (pairs[0][1] + 2 * pairs[1][1]).backward()
    optimizer.step()
    return optimizer.state_dict()


@pytest.mark.torch
def test_pytorchs_names_switches_and_tensor_options_load(tmp_path):
    import torch

    a, b = nn.Parameter([1.0]), nn.Parameter([1.0])
    optimizer = optim.Adam([("b", b), ("a", a)])
    betas = (torch.tensor(0.5), torch.tensor(0.75))
    optimizer.load_state_dict(stepped_in_pytorch("Adam", lr=torch.tensor(0.25), betas=betas))
    assert [optimizer.state[each]["exp_avg"].item() for each in (a, b)] == [0.5, 1]
    tg.save(tmp_path / "run", nn.ReLU(), optimizer)
    group = optim.Adam(optimizer.param_groups).param_groups[0]
    assert repr((group["lr"], group["betas"])) == "(0.25, (0.5, 0.75))"


@pytest.mark.torch
@pytest.mark.parametrize("ours", ["SGD", "Adam", "AdamW", "RMSprop"])
@pytest.mark.parametrize("theirs", ["RAdam", "NAdam", "Adamax", "Adagrad", "Adadelta", "ASGD"])
def test_another_optimisers_state_is_refused(theirs, ours):
    optimizer = getattr(optim, ours)([nn.Parameter([1.0]), nn.Parameter([1.0])])
    with pytest.raises(ValueError, match="kind of optimiser that saved"):
        optimizer.load_state_dict(stepped_in_pytorch(theirs))
