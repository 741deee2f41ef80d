"""A setting that is changed after a fit takes effect when training goes on, or raises."""

import copy
import pickle

import numpy as np
import pytest

from tinygrad_mlp import nn
from tinygrad_mlp.estimators import MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X = np.random.default_rng(0).normal(size=(30, 3))
Y = (X[:, 0] > X[:, 1]).astype(int)
START = {"hidden_layer_sizes": (4,), "batch_size": 10, "max_iter": 2, "warm_start": True}
SGD, LBFGS, EARLY = {"solver": "sgd"}, {"solver": "lbfgs"}, {"early_stopping": True}
# A name, its new value, and the settings under which it matters.
IN_EACH_STEP = [
    ("solver", "sgd", {}),
    ("solver", "adam", SGD),
    ("alpha", 1.0, {}),
    ("batch_size", 7, {}),
    ("learning_rate_init", 0.1, {}),
    ("learning_rate_init", 0.1, SGD | {"learning_rate": "adaptive"}),
    ("learning_rate", "invscaling", SGD),
    ("power_t", 0.1, SGD | {"learning_rate": "invscaling"}),
    ("momentum", 0, SGD),
    ("momentum", 0.9, SGD | {"momentum": 0}),
    ("nesterovs_momentum", False, SGD),
    ("beta_1", 0.5, {}),
    ("beta_2", 0.5, {}),
    ("epsilon", 0.1, {}),
    ("shuffle", False, {}),
    ("random_state", 1, {}),
    ("dtype", np.float64, {}),
    ("class_weight", {0: 5}, {}),
    ("loss", nn.BCEWithLogitsLoss(pos_weight=np.array([3.0])), {}),
]
IN_FIT_ONLY = [
    ("solver", "lbfgs", {}),
    ("solver", "adam", LBFGS),
    ("max_iter", 3, {}),
    ("max_fun", 1, LBFGS),
    ("tol", 0, {"tol": 9, "n_iter_no_change": 1, "max_iter": 5}),
    ("n_iter_no_change", 1, {"tol": 9, "max_iter": 5}),
    ("early_stopping", True, {}),
    ("validation_fraction", 0.5, EARLY),
]
BUILT_IN = {
    "hidden_layer_sizes": (5,),
    "activation": "tanh",
    "dropout": 0.5,
    "normalization": "layer",
    "module": nn.Linear,
}


def test_every_parameter_is_tried():
    tried = {name for name, *_ in IN_EACH_STEP + IN_FIT_ONLY} | BUILT_IN.keys()
    assert MLPClassifier().get_params().keys() - tried == {"jit", "verbose", "warm_start"}


@pytest.mark.parametrize(
    ("method", "name", "value", "context"),
    [("partial_fit", *each) for each in IN_EACH_STEP]
    + [("fit", *each) for each in IN_EACH_STEP + IN_FIT_ONLY],
)
def test_a_change_takes_effect(method, name, value, context):
    model = MLPClassifier(**START | context, random_state=0).fit(X, Y)
    changed = copy.deepcopy(model).set_params(**{name: value})
    weights = [getattr(each, method)(X, Y).coefs_[0] for each in (model, changed)]
    assert not np.array_equal(*weights)


@pytest.mark.parametrize(
    ("before", "change", "rate"),
    [
        ({}, {"learning_rate_init": 0.002}, 0.002),
        ({}, {"learning_rate": "invscaling"}, 0.1 / 61**0.5),
        ({"learning_rate": "invscaling"}, {"learning_rate": "constant"}, 0.1),
        ({"learning_rate": "invscaling"}, {"learning_rate_init": 0.2, "power_t": 1}, 0.2 / 61),
        ({"learning_rate": "adaptive", "tol": 9, "max_iter": 3}, {"tol": 0}, 0.1 / 5),
        ({"solver": "adam"}, SGD, 0.1),
        (LBFGS, SGD, 0.1),
        (EARLY, {"early_stopping": False}, 0.1),
    ],
)
def test_the_next_step_has_the_new_rate(before, change, rate):
    options = {"hidden_layer_sizes": (), "momentum": 0, "alpha": 0, "learning_rate_init": 0.1}
    options |= {"max_iter": 2, "n_iter_no_change": 1, "dtype": np.float64, "random_state": 0}
    model = MLPRegressor(scale_target=False, **options | SGD | before).fit(X, Y)
    weights, slope = model.coefs_[0][:, 0], X.T @ (model.predict(X) - Y) / len(X)
    model.set_params(**change).partial_fit(X, Y)
    np.testing.assert_allclose(weights - model.coefs_[0][:, 0], rate * slope)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    ("kind", "name", "value"),
    [
        *[(MLPClassifier, *each) for each in BUILT_IN.items()],
        (MLPClassifier, "loss", nn.CrossEntropyLoss()),
        (MLPRegressor, "loss", "poisson"),
        (MLPRegressor, "loss", nn.L1Loss()),  # It must not get scaled targets unasked.
        (MLPRegressor, "scale_target", False),
    ],
)
def test_a_change_to_the_network_is_refused(kind, name, value, method):
    model = kind(**START, random_state=0).fit(X, Y)
    before = model.coefs_
    with pytest.raises(ValueError, match=f"built for another .*{name}.*warm_start=False"):
        getattr(model.set_params(**{name: value}), method)(X, Y)
    np.testing.assert_equal(model.coefs_, before)
    if name != "module":
        assert model.set_params(warm_start=False).fit(X, Y).t_ == 60


def test_an_equal_setting_is_no_change_also_after_a_pickle():
    options = {"activation": nn.GELU(), "random_state": np.random.RandomState(0)}
    model = MLPRegressor(**START | options).fit(X, Y)
    other = pickle.loads(pickle.dumps(model)).set_params(hidden_layer_sizes=4, scale_target=True)
    np.testing.assert_array_equal(other.fit(X, Y).predict(X), model.fit(X, Y).predict(X))


def test_a_warm_start_on_harder_data_waits_anew_for_a_gain():
    model = MLPRegressor(**START | {"max_iter": 200, "tol": 0.01}, random_state=0).fit(X, Y)
    assert model.n_iter_ < 200 and model.fit(X, 9 - 9 * Y).n_iter_ > 20
