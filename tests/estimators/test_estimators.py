import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from pytest import approx
from sklearn import datasets, neural_network
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import tinygrad_mlp as tg
from benchmarks.estimators import SCORES, cross_validate
from tinygrad_mlp import nn, viz
from tinygrad_mlp.estimators import MLPClassifier, MLPRegressor, base, training
from tinygrad_mlp.estimators.regressor import noise_penalty

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X, Y = datasets.make_blobs(90, 4, centers=3, cluster_std=3, random_state=0)
X = (X - X.mean(0)) / X.std(0)
VALUES = 500 + 40 * (X[:, 0] - X[:, 1])
QUICK = {"hidden_layer_sizes": (12,), "max_iter": 60, "learning_rate_init": 0.02, "random_state": 0}


def classifier(**options):
    return MLPClassifier(**QUICK | options)


def regressor(**options):
    return MLPRegressor(**QUICK | options)


def zeros(features, outputs):
    layer = nn.Linear(features, outputs)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


def expected_failures(estimator):
    reason = "the two fits add up in another order, and float32 rounds them apart by over 1e-7"
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return (
        dict.fromkeys(names, reason) if estimator.solver != "lbfgs" and not estimator.dtype else {}
    )


CHECKS = parametrize_with_checks(
    [
        *[kind() for kind in (MLPClassifier, MLPRegressor)],
        *[kind(dtype=np.float64) for kind in (classifier, regressor)],
        *[kind(solver="lbfgs", max_iter=30) for kind in (classifier, regressor)],
    ],
    expected_failed_checks=expected_failures,
)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
# scikit-learn 1.6 gives a generator, and pytest wants a list.
@pytest.mark.parametrize(CHECKS.args[0], list(CHECKS.args[1]), **CHECKS.kwargs)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_it_has_scikit_learns_parameters_and_attributes(name):
    theirs = getattr(neural_network, name)(max_iter=2).fit(X, Y)
    ours = globals()[name](max_iter=2).fit(X, Y)
    assert theirs.get_params().keys() <= ours.get_params().keys()
    for attribute in [each for each in vars(theirs) if each[-1] == "_" and each[0] != "_"]:
        found, expected = getattr(ours, attribute), getattr(theirs, attribute)
        if attribute in ("coefs_", "intercepts_"):
            assert [x.shape for x in found] == [x.shape for x in expected]
        elif "loss" not in attribute:
            np.testing.assert_equal(found, expected)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("table", "least"),
    [("digits", 0.972), ("breast_cancer", 0.968), ("wine", 0.966), ("diabetes", 0.4)],
)
def test_the_defaults_work(table, least):
    """A seed moves scikit-learn's own scores by about half a point, and wine's by one."""
    assert np.mean([cross_validate("tinygrad_mlp", table, seed)[0] for seed in range(3)]) > least


@pytest.mark.slow
@pytest.mark.parametrize(
    "table",
    ["clean_curve", "noisy_curve", "noisy_wide_table", "noisy_categories", "flipped_labels"],
)
def test_the_defaults_are_as_good_as_scikit_learns(table):
    """The classifiers differ only by their random numbers, which move the log loss by some 3%."""
    ours, theirs = (
        np.mean([cross_validate(library, table, seed)[0] for seed in range(2)])
        for library in ("tinygrad_mlp", "scikit-learn")
    )
    assert ours > (1.05 * theirs if SCORES[table] == "neg_log_loss" else theirs)


def test_large_noisy_targets_are_not_overfitted():
    x, y = datasets.make_regression(1200, 20, n_informative=3, noise=150, random_state=0)
    models = [MLPRegressor(alpha=alpha, random_state=0) for alpha in ("auto", 1e-4)]
    restrained, free = (each.fit(x[:200], y[:200]).score(x[200:], y[200:]) for each in models)
    assert restrained > free + 0.1


def test_the_noise_penalty_reads_weights_as_repeats_and_any_table():
    x, counts = np.random.default_rng(0).normal(3, 0.9, size=(90, 20)), 1 + Y
    expected = noise_penalty(x.repeat(counts, axis=0), None, 10, 0.2)
    assert expected > 0
    for table in (x, scipy.sparse.csr_matrix(x)):
        assert noise_penalty(table, counts, 10, 0.2) == approx(expected)
    assert noise_penalty(x, np.full(90, 1e-6), 10, 0.2) == approx(noise_penalty(x, None, 10, 0.2))


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "lbfgs"},
        {"solver": "sgd", "learning_rate": "adaptive"},
        {"dropout": 0.2, "normalization": "batch", "batch_size": 89},
        {"normalization": "layer", "activation": "gelu", "jit": "native"},
        {"early_stopping": True, "validation_fraction": 0.3, "batch_size": 16},
        {"module": lambda features, outputs: nn.MLP([features, 8, outputs], "tanh")},
    ],
)
def test_it_learns(options):
    assert classifier(**options).fit(X, Y).score(X, Y) > 0.85
    assert regressor(scale_target=True, **options).fit(X, VALUES).score(X, VALUES) > 0.8


def test_data_as_users_hold_it():
    frame = pd.DataFrame(X, columns=list("abcd"))
    names = pd.Series(np.array(["ant", "bee", "cow"])[Y], dtype="category")
    expected, model = classifier().fit(X, Y).predict_proba(X), classifier().fit(frame, names)
    np.testing.assert_allclose(model.predict_proba(frame), expected, atol=1e-5)
    assert model.predict(frame).tolist() == names.cat.categories[expected.argmax(axis=1)].tolist()
    assert list(model.feature_names_in_) == list("abcd")
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("bacd")])


def squashed(features, outputs):
    return nn.Sequential(nn.Tanh(), nn.Linear(features, outputs))


@pytest.mark.parametrize(
    "options", [{}, {"solver": "lbfgs"}, {"normalization": "batch"}, {"module": squashed}]
)
def test_a_large_sparse_table_gives_what_a_dense_one_does(options, monkeypatch):
    options, weights = {"batch_size": 16, "max_iter": 5, "dtype": np.float64, **options}, 1 + Y
    expected = classifier(**options).fit(X, Y, weights).predict_proba(X)
    monkeypatch.setattr(training, "MOST_DENSE", 10)
    sparse = scipy.sparse.csr_array(X)
    found = classifier(**options).fit(sparse, Y, weights).predict_proba(sparse)
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_large_sparse_table_is_never_made_dense(solver, monkeypatch):
    sparse = scipy.sparse.eye_array(900, 20_000, format="csr")
    monkeypatch.setattr(type(sparse), "toarray", None)
    y = np.arange(900) % 2
    assert classifier(solver=solver, max_iter=10).fit(sparse, y).score(sparse, y) > 0.9


def test_weights_that_a_factory_reuses_are_copied():
    body = nn.Linear(4, 5)
    before = body.state_dict()
    model = classifier(module=lambda _, outputs: nn.Sequential(body, nn.Linear(5, outputs)))
    assert model.fit(X, Y).score(X, Y) > 0.85
    np.testing.assert_equal(body.state_dict(), before)
    model.set_params(max_iter=1, learning_rate_init=1e-12).fit(X, Y)
    np.testing.assert_allclose(model.module_[0].weight.numpy(), before["weight"], atol=1e-6)


def test_a_users_own_code_gets_the_targets_as_they_are():
    targets, seen = np.exp(X[:, 0]), []
    positive = regressor(module=lambda a, b: nn.Sequential(nn.MLP([a, 8, b]), nn.Softplus()))
    assert positive.fit(X, targets).predict(X).min() < targets.mean() / 3

    def loss(outputs, given):
        seen.append(given.numpy().min())
        return abs(outputs - given).mean()

    with pytest.warns(ConvergenceWarning, match="scale_target=True"):
        regressor(loss=loss, max_iter=1).fit(X, targets)
    assert seen == approx([targets.min()])


def test_a_quiet_first_block_does_not_fix_the_scale():
    model = regressor().partial_fit(X[:2], [0.0, 0.001])
    for _ in range(100):
        model.partial_fit(X, 3 * X[:, 0])
    assert model.score(X, 3 * X[:, 0]) > 0.95 and model.n_iter_ == 1


def test_a_loss_for_two_classes_and_one_without_a_mean():
    expected = classifier().fit(X, Y > 0).predict_proba(X)
    for loss in (nn.BCEWithLogitsLoss(), nn.BCEWithLogitsLoss(reduction="none")):
        found = classifier(loss=loss).fit(X, Y > 0).predict_proba(X)
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_class_weights_are_sample_weights_and_shift_the_predictions():
    by_class = classifier(class_weight={2: 30}).fit(X, Y).predict_proba(X)
    by_row = classifier().fit(X, Y, np.where(Y == 2, 30, 1)).predict_proba(X)
    np.testing.assert_array_equal(by_class, by_row)
    assert by_class[:, 2].mean() > classifier().fit(X, Y).predict_proba(X)[:, 2].mean()


def test_any_loss():
    smoothed = classifier(loss=nn.CrossEntropyLoss(label_smoothing=0.5)).fit(X, Y > 0, 1 + Y)
    assert 0.6 < smoothed.predict_proba(X).max(axis=1).mean() < 0.8
    spoiled = np.where(np.arange(90) < 8, 2000, VALUES)
    errors = [
        regressor(loss=x).fit(X, spoiled).predict(X) - VALUES
        for x in ("absolute_error", "squared_error")
    ]
    assert np.median(abs(errors[0])) < np.median(abs(errors[1])) / 3


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
def test_the_module_and_the_weights_are_in_the_targets_units(loss):
    targets = np.stack([VALUES, VALUES / 100], axis=1)
    model = regressor(loss=loss, max_iter=200).fit(X, targets)
    (first, last), (bias, last_bias) = model.coefs_, model.intercepts_
    by_hand = np.maximum(X @ first + bias, 0) @ last + last_bias
    np.testing.assert_allclose(np.exp(by_hand) if loss == "poisson" else by_hand, model.predict(X))
    np.testing.assert_allclose(model.module_(X).numpy(), model.predict(X))
    assert model.score(X, targets) > 0.8


def test_lbfgs_backs_away_from_an_overflow():
    def loss(outputs, targets):  # The first trial, at a distance of 1, is past float32's range.
        return np.exp(200 * (outputs - targets) ** 2).mean()

    model = regressor(loss=loss, module=zeros, solver="lbfgs", dtype=np.float32)
    assert model.fit(X, X[:, 0] / 20).score(X, X[:, 0] / 20) > 0.99


def test_early_stopping_keeps_the_best_epoch():
    # By default the shorter of the two would run eagerly, with other last digits.
    model = regressor(early_stopping=True, n_iter_no_change=2, max_iter=500, jit=False)
    model.fit(X, X[::-1, 0])
    scores = model.validation_scores_
    assert len(scores) == model.n_iter_ < 500 and model.best_validation_score_ == max(scores)
    again = clone(model).set_params(max_iter=int(np.argmax(scores)) + 1).fit(X, X[::-1, 0])
    np.testing.assert_array_equal(again.predict(X), model.predict(X))


@pytest.mark.parametrize(
    "y", [np.r_[Y[1:], 3], np.arange(90) % 30, np.arange(90) == 0], ids=["lone", "many", "two"]
)
def test_early_stopping_takes_small_classes(y):
    model = classifier(early_stopping=True, max_iter=2).fit(X, y)
    assert model.predict_proba(X).shape == (90, len(set(y))) and len(model.validation_scores_) == 2


def test_validation_rows_are_stratified_and_stay_the_same_in_a_warm_start(monkeypatch):
    held, hold_out = [], training.hold_out

    def noting_rows(*args):
        parts = hold_out(*args)
        held.append(parts[1])
        return parts

    monkeypatch.setattr(base, "hold_out", noting_rows)
    model = classifier(early_stopping=True, warm_start=True, max_iter=1, random_state=None)
    model.fit(X, Y).fit(X, Y)
    np.testing.assert_array_equal(held[0].x, held[1].x)
    assert np.bincount(held[0].target).tolist() == [3, 3, 3]


def test_rows_that_weigh_nothing():
    options, weights = {"batch_size": 30, "shuffle": False, "solver": "sgd"}, np.arange(90) >= 30
    found = classifier(momentum=0, **options).fit(X, Y, weights).predict_proba(X)
    expected = classifier(momentum=0, **options).fit(X[30:], Y[30:]).predict_proba(X)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    with pytest.raises(ValueError, match="weights are all 0"):
        classifier(early_stopping=True).fit(X, Y, np.arange(90) == 0)


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_more_outputs_do_not_slow_each_one_down(loss):
    model = regressor(loss=loss, module=zeros, solver="sgd", max_iter=3)
    alone = model.fit(X, X[:, 0]).predict(X)
    np.testing.assert_allclose(model.fit(X, X).predict(X)[:, 0], alone, atol=1e-5)


def test_partial_fit_goes_on_exactly_also_through_a_pickle():
    options = {"batch_size": 32, "dropout": 0.1}
    whole, parts = classifier(max_iter=4, **options).fit(X, Y), classifier(**options)
    for _ in range(4):
        parts = pickle.loads(pickle.dumps(parts.partial_fit(X, Y, classes=[0, 1, 2])))
    np.testing.assert_array_equal(parts.predict_proba(X), whole.predict_proba(X))
    assert parts.loss_curve_ == whole.loss_curve_


def test_random_state_alone_fixes_the_result_also_in_threads():
    def probabilities(seed):
        options = {"dropout": 0.2, "batch_size": 16, "max_iter": 10, "jit": "native"}
        return classifier(random_state=seed, **options).fit(X, Y).predict_proba(X)

    tg.manual_seed(5)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(probabilities, [0, 1, 0, 1]))
    drawn = tg.rand(1).item()
    tg.manual_seed(5)
    assert tg.rand(1).item() == drawn and not np.allclose(*together[:2])
    np.testing.assert_array_equal(together, [probabilities(0), probabilities(1)] * 2)


def test_in_a_search_and_then_drawn_watched_and_saved(tmp_path):
    pipeline = make_pipeline(StandardScaler(), classifier(warm_start=True))
    model = (
        GridSearchCV(pipeline, {"mlpclassifier__dropout": [0, 0.1]}, cv=2)
        .fit(X, Y)
        .best_estimator_[-1]
    )
    assert "12 neurons" in viz.draw_network(model.module_).source
    tg.save(tmp_path / "model.safetensors", model.module_)
    np.testing.assert_array_equal(
        tg.load(tmp_path / "model.safetensors")["0.weight"].T, model.coefs_[0]
    )
    with viz.watch(model.module_) as run:
        model.fit(X, Y)
    assert run.steps == model.n_iter_


def test_a_failure_leaves_it_as_it_was():
    model = regressor(solver="sgd", warm_start=True).fit(X, VALUES)
    before = model.predict(X), list(model.loss_curve_)
    with pytest.raises(ValueError, match=r"diverged.*Scale"):
        model.fit(1e3 * X, VALUES)
    np.testing.assert_equal((model.predict(X), model.loss_curve_), before)
    model = classifier(module=lambda features, outputs: nn.Linear(features, 7))
    with pytest.raises(ValueError, match="must give 3 number"):
        model.fit(X, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_mistakes_are_told():
    with pytest.raises(ValueError, match="classes must be passed"):
        classifier().partial_fit(X, Y)
    with pytest.raises(ValueError, match="network is for"):
        classifier().partial_fit(X, Y, classes=[0, 1])
    with pytest.raises(TypeError, match="new Module for each fit"):
        classifier(module=nn.Linear(4, 3)).fit(X, Y)
    with pytest.raises(ValueError, match="which module replaces"):
        classifier(module=nn.Linear, dropout=0.5).fit(X, Y)
    with pytest.raises(ValueError, match="'dropout' parameter"):
        classifier(dropout=1).fit(X, Y)
    with pytest.warns(ConvergenceWarning, match="max_iter=2"):
        classifier(max_iter=2).fit(X, Y)
