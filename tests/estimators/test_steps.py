"""From equal weights, a parameter that has scikit-learn's name takes scikit-learn's step."""

import inspect
from functools import partialmethod

import numpy as np
import pytest
import scipy.sparse
from sklearn import neural_network
from sklearn.neural_network import _multilayer_perceptron
from sklearn.utils.validation import has_fit_parameter

from tinygrad_mlp import estimators, nn
from tinygrad_mlp.estimators import training

pytestmark = pytest.mark.filterwarnings(
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore:.*`iprint` options:DeprecationWarning",  # From scikit-learn 1.6, under a newer SciPy.
)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(23, 4))
SCORES = X[:, :3] + RNG.normal(size=(23, 3)) / 2
WEIGHTS = 3 * RNG.exponential(size=23) ** 2
TARGETS = {
    "two classes": SCORES[:, 0] > 0,
    "three classes": SCORES.argmax(axis=1),
    "labels": (SCORES > 0).astype(int),
    "one output": SCORES[:, 0],
    "outputs": SCORES,
    "counts": np.exp(SCORES).round(),
}
# The last batch is short. No setting is so small that a mistake in it would go unseen.
COMMON = {
    "hidden_layer_sizes": (5,),
    "activation": "tanh",
    "alpha": 0.3,
    "batch_size": 10,
    "learning_rate_init": 0.02,
    "max_iter": 4,
    "shuffle": False,
    "random_state": 0,
}
SGD, LBFGS = {"solver": "sgd"}, {"solver": "lbfgs"}
STALLING = {"tol": 0.05, "n_iter_no_change": 1, "max_iter": 40}
STOCHASTIC = [
    {"hidden_layer_sizes": ()},
    {"hidden_layer_sizes": (4, 3)},
    *[{"activation": name} for name in ("identity", "logistic", "relu")],
    {"alpha": 0},
    {"batch_size": 22},
    {"batch_size": "auto", "shuffle": True},
    {"beta_1": 0.5, "beta_2": 0.8},
    {"epsilon": 0.01},
    {"learning_rate": "invscaling"},  # Adam ignores it.
    STALLING,
    SGD | {"momentum": 0},
    SGD | {"momentum": 0.5, "nesterovs_momentum": False},
    SGD | {"learning_rate": "invscaling", "power_t": 0.3},
    SGD | STALLING | {"learning_rate": "adaptive"},
]
FULL_BATCH = [LBFGS | {"max_iter": 99} | each for each in ({"tol": 0.05}, {"max_fun": 6})]
EARLY = STALLING | {"early_stopping": True, "validation_fraction": 0.3, "tol": 0.01}


def label(value):
    return ",".join(f"{k}={v}" for k, v in value.items()) if isinstance(value, dict) else None


@pytest.fixture
def twins(monkeypatch):
    """Makes our estimator and scikit-learn's, which will start from the weights that ours draws."""
    drawn = []

    def noting_weights(estimator, new_network, x):
        network = new_network(estimator, x)
        layers = [layer for layer in network if isinstance(layer, nn.Linear)]
        drawn[:] = [(layer.weight.numpy().T, layer.bias.numpy()) for layer in layers]
        return network

    def make(task, **options):
        name = "MLPRegressor" if TARGETS[task].dtype == float else "MLPClassifier"
        own = {"dtype": np.float64, "jit": options.pop("jit", False)}
        own |= {"scale_target": False} if name == "MLPRegressor" else {}
        options = COMMON | options | ({"loss": "poisson"} if task == "counts" else {})
        kind = getattr(neural_network, name)
        if not options.keys() <= inspect.signature(kind).parameters.keys():
            pytest.skip("scikit-learn has the Poisson loss from 1.7 on")
        theirs = kind(**options)
        theirs._init_coef = lambda *_: drawn.pop(0)
        return getattr(estimators, name)(**options, **own), theirs

    for kind in (estimators.MLPClassifier, estimators.MLPRegressor):
        monkeypatch.setattr(kind, "_new_network", partialmethod(noting_weights, kind._new_network))
    return make


def assert_same(ours, theirs):
    for found, expected in zip(
        ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True
    ):
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-10)
    assert (ours.n_iter_, ours.t_) == (theirs.n_iter_, theirs.t_)
    np.testing.assert_allclose(ours.loss_, theirs.loss_, rtol=1e-9)
    if ours.solver != "lbfgs":
        np.testing.assert_allclose(ours.loss_curve_, theirs.loss_curve_, rtol=1e-9)
        assert ours.best_loss_ == pytest.approx(theirs.best_loss_)


def compare(pair, task, method="fit", x=X, weights=None):
    y, arguments = TARGETS[task], {}
    if weights is not None:
        if not has_fit_parameter(pair[1], "sample_weight"):
            pytest.skip("scikit-learn takes weights from 1.7 on")
        arguments["sample_weight"] = weights
    if method == "partial_fit" and y.dtype != float:
        arguments["classes"] = np.arange(3) if y.ndim == 2 else np.unique(y)
    for model in pair:
        for _ in range(model.max_iter if method == "partial_fit" else 1):
            getattr(model, method)(x, y, **arguments)
    assert_same(*pair)


def test_every_shared_parameter_is_compared():
    varied = {name for each in (COMMON, EARLY, *STOCHASTIC, *FULL_BATCH) for name in each}
    for kind in (neural_network.MLPClassifier, neural_network.MLPRegressor):
        assert kind().get_params().keys() - varied <= {"loss", "verbose", "warm_start"}


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_the_defaults_are_scikit_learns(name):
    theirs = getattr(neural_network, name)().get_params()
    theirs |= {"alpha": "auto"} if name == "MLPRegressor" else {}
    assert theirs.items() <= getattr(estimators, name)().get_params().items()


def test_on_standard_targets_the_regressors_own_defaults_change_nothing(twins):
    ours, theirs = twins("outputs", alpha=1e-4)
    y = (SCORES - SCORES.mean(axis=0)) / SCORES.std(axis=0)
    assert_same(ours.set_params(alpha="auto", scale_target="auto").fit(X, y), theirs.fit(X, y))


# The quick suite takes every setting on one task, and the plain settings on every task.
TASKS = [x if x == "outputs" else pytest.param(x, marks=pytest.mark.slow) for x in TARGETS]


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("options", STOCHASTIC, ids=label)
def test_each_parameter_of_sgd_and_adam(twins, options, method, task):
    compare(twins(task, **options), task, method)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("options", FULL_BATCH, ids=label)
def test_each_parameter_of_lbfgs(twins, options, task):
    compare(twins(task, **options), task)


@pytest.mark.parametrize("task", TARGETS)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("solver", ["adam", "sgd", "lbfgs"])
def test_each_solver_on_each_task(twins, solver, weights, task):
    pair = twins(task, solver=solver, warm_start=True)
    compare(pair, task, weights=weights)
    compare(pair, task, weights=weights)
    if solver != "lbfgs":
        compare(pair, task, "partial_fit", weights=weights)


def test_a_warm_start_with_a_falling_rate(twins):
    pair = twins("outputs", solver="sgd", learning_rate="invscaling", warm_start=True)
    for method in ("fit", "fit", "partial_fit"):
        compare(pair, "outputs", method)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize("options", [{}, SGD | {"learning_rate": "adaptive"}], ids=label)
def test_early_stopping(twins, options, weights, task, monkeypatch):
    def last_rows(*arrays, test_size, **_):
        size = int(np.ceil(test_size * len(X)))
        return [part for array in arrays for part in (array[:-size], array[-size:])]

    for module in (training, _multilayer_perceptron):
        monkeypatch.setattr(module, "train_test_split", last_rows)
    ours, theirs = pair = twins(task, **EARLY | options)
    compare(pair, task, weights=weights)
    np.testing.assert_allclose(ours.validation_scores_, theirs.validation_scores_, atol=1e-9)


@pytest.mark.parametrize("jit", [True, pytest.param("native", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "options", [{"epsilon": 0.01}, SGD | {"learning_rate": "invscaling"}, LBFGS], ids=label
)
def test_compiled_steps(twins, options, jit):
    pair = twins("outputs", jit=jit, batch_size=4, **options)
    compare(pair, "outputs", weights=WEIGHTS)


def test_a_table_that_stays_sparse(twins, monkeypatch):
    monkeypatch.setattr(training, "MOST_DENSE", 10)
    compare(twins("labels"), "labels", x=scipy.sparse.csr_array(X), weights=WEIGHTS)


def test_scaled_targets_take_its_steps_on_standardised_ones(twins):
    ours, theirs = twins("outputs", **STALLING)
    y = 500 + SCORES * [1, 4, 0.01]
    ours.set_params(scale_target="auto").fit(X, y)
    theirs.set_params(tol=ours.tol / y.var(axis=0).mean())  # Ours is in the targets' own units.
    theirs.fit(X, (y - y.mean(axis=0)) / y.std(axis=0))
    assert ours.n_iter_ == theirs.n_iter_ < 40
    expected = theirs.predict(X) * y.std(axis=0) + y.mean(axis=0)
    np.testing.assert_allclose(ours.predict(X), expected, rtol=1e-12)


def test_shuffled_batches_have_200_rows_and_leave_none_out():
    seen = []

    def loss(outputs, targets):
        seen.append(targets.numpy().ravel().tolist())
        return abs(outputs - targets).mean()

    estimators.MLPRegressor(loss, max_iter=2, random_state=0).fit(np.ones((403, 1)), range(403))
    assert [len(batch) for batch in seen] == [200, 200, 3] * 2 and seen[0] != seen[3]
    assert sorted(seen[0] + seen[1] + seen[2]) == list(range(403))


@pytest.mark.parametrize("activation", ["relu", "logistic"])
def test_the_initial_weights_have_its_range(activation):
    options = {"activation": activation, "max_iter": 1, "learning_rate_init": 1e-9}
    ours, theirs = (
        home.MLPClassifier((900,), random_state=0, **options).fit(X, TARGETS["labels"])
        for home in (estimators, neural_network)
    )
    ranges = [[abs(w).max() for w in (*x.coefs_, x.intercepts_[0])] for x in (ours, theirs)]
    np.testing.assert_allclose(*ranges, rtol=0.01)
