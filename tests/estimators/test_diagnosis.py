"""A fit that fails for unscaled columns says so."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import PoissonRegressor
from sklearn.metrics import mean_poisson_deviance, r2_score

from tinygrad_mlp import nn
from tinygrad_mlp.estimators import MLPClassifier, MLPRegressor

RNG = np.random.default_rng(0)
SIGNAL, NOISE = RNG.normal(size=(2, 200))
TIMES = np.c_[SIGNAL, 1.7e9 + RNG.uniform(0, 3e7, 200)]
QUICK = {"hidden_layer_sizes": (8,), "learning_rate_init": 0.02, "tol": 0.01, "random_state": 0}


@pytest.mark.parametrize("options", [{}, {"solver": "lbfgs"}, {"max_iter": 2}])
@pytest.mark.parametrize(
    ("kind", "y"),
    [
        (MLPClassifier, SIGNAL > 0),
        (MLPClassifier, np.digitize(SIGNAL, [-0.5, 0.5])),
        (MLPClassifier, np.c_[SIGNAL > 0, SIGNAL > 1]),
        (MLPRegressor, SIGNAL),
    ],
)
def test_it_names_a_large_column(kind, y, options):
    with pytest.warns(ConvergenceWarning, match=r"not scaled: column 1 runs from 1\.7") as caught:
        kind(**QUICK | options).fit(TIMES, y)
    assert [each.filename for each in caught] == [__file__]


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (np.c_[SIGNAL * 1e-6, NOISE], "column 0 runs"),
        (pd.DataFrame(TIMES, columns=["size", "time"]), "column 'time' runs.*StandardScaler"),
        (scipy.sparse.csr_matrix(TIMES), "column 1 runs.*MaxAbsScaler"),
        (scipy.sparse.csr_array(np.tile(TIMES, 5), dtype=np.float32), "and 2 more"),
    ],
)
def test_other_tables(x, words):
    with pytest.warns(ConvergenceWarning, match=words):
        MLPClassifier(**QUICK).fit(x, SIGNAL > 0)


@pytest.mark.parametrize("factor", [1, 1e31])  # The second passes float32's range.
def test_a_divergence_names_the_column(factor):
    with pytest.raises(ValueError, match=r"diverged.*column 1 runs"):
        MLPRegressor(solver="sgd", **QUICK).fit(TIMES * [1, factor], SIGNAL)


def test_partial_fit_says_so_once_the_loss_stalls():
    model = MLPRegressor(n_iter_no_change=2, **QUICK).partial_fit(TIMES, SIGNAL)
    with pytest.warns(ConvergenceWarning, match="column 1 runs") as caught:
        for _ in range(60):
            model.partial_fit(TIMES, SIGNAL)
    assert caught[0].filename == __file__


@pytest.mark.filterwarnings("error")
def test_it_is_quiet_if_the_fit_is_good_or_the_columns_are_scaled():
    large = np.c_[100 * SIGNAL, NOISE]
    assert MLPClassifier(**QUICK).fit(large, SIGNAL > 0).score(large, SIGNAL > 0) > 0.95
    useless = np.c_[NOISE, np.ones(200), 1e-16 * NOISE, np.arange(200) == 0]
    assert MLPClassifier(**QUICK).fit(useless, SIGNAL > 0).score(useless, SIGNAL > 0) < 0.7


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("noise", [1, 3])
@pytest.mark.parametrize("kind", [MLPRegressor, MLPClassifier])
def test_it_is_quiet_on_a_good_fit_of_noisy_targets_from_a_large_column(kind, noise, seed):
    z = np.random.default_rng(seed).normal(size=(400, 3))
    x, y, best = z[:, :2] * [40, 1], z[:, 0] + noise * z[:, 2], z[:, 0]
    options = {"solver": "lbfgs", "tol": 0.01, "random_state": seed}
    if kind is MLPClassifier:
        assert kind((), **options).fit(x, y > 0).score(x, y > 0) > np.mean(y * best > 0) - 0.03
    else:
        assert kind(hidden_layer_sizes=(), **options).fit(x, y).score(x, y) > r2_score(y, best)


def test_a_fit_that_misses_a_curve_beside_a_large_column_warns():
    with pytest.warns(ConvergenceWarning, match="poorly. The features are not scaled: column 1"):
        MLPRegressor(**QUICK).fit(TIMES, SIGNAL**2, sample_weight=NOISE > -1)


def counts(seed):
    """Columns of size 20, on which the usual initial weights predict up to e⁴⁰."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 34, (100, 5))
    return x, rng.poisson(np.exp(x[:, 0] / 40 + 1))


@pytest.mark.filterwarnings("ignore:.*line search")  # In float32, also at the optimum.
@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_lbfgs_reaches_the_optimum_from_the_cliff_of_a_poisson_loss(dtype, seed):
    x, y = counts(seed)
    best = PoissonRegressor(alpha=0, solver="newton-cholesky").fit(x, y).predict(x)
    model = MLPRegressor("poisson", (), solver="lbfgs", dtype=dtype, random_state=seed)
    found, least = (mean_poisson_deviance(y, each) for each in (model.fit(x, y).predict(x), best))
    assert found == pytest.approx(least, rel=1e-3)


@pytest.mark.filterwarnings("ignore:.*line search")
@pytest.mark.parametrize("seed", range(8))
def test_lbfgs_searches_anew_after_the_cliff_of_a_users_module(seed):
    x, y = counts(seed)
    best = PoissonRegressor(alpha=0, solver="newton-cholesky").fit(x, y).predict(x)
    model = MLPRegressor("poisson", module=nn.Linear, solver="lbfgs", random_state=seed)
    found, least = (mean_poisson_deviance(y, each) for each in (model.fit(x, y).predict(x), best))
    assert found == pytest.approx(least, rel=1e-3)


@pytest.mark.filterwarnings("ignore:.*before it converged")
@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("mean", "spread"), [(20, 3), (20, 20), (0, 40)])
def test_a_poisson_network_fits_unscaled_float32_columns(mean, spread, seed):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(200, 3))
    x, rates = (mean + spread * z).astype(np.float32), np.exp(1 + z[:, 0] / 2)
    y = rng.poisson(rates)
    model = MLPRegressor("poisson", (8,), solver="lbfgs", random_state=seed).fit(x, y)
    assert mean_poisson_deviance(y, model.predict(x)) < 1.1 * mean_poisson_deviance(y, rates)


def test_a_descent_that_ends_far_below_a_constant_warns():
    model = MLPRegressor("poisson", (), solver="sgd", random_state=0)
    with pytest.warns(ConvergenceWarning, match="poorly. Scale the features, or lower"):
        model.fit(*counts(0))
    assert model.score(*counts(0)) < -1
