"""Estimators and pipelines, through `tg.export_onnx` and through skl2onnx's own functions."""

import json

import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx
from sklearn import neural_network, preprocessing
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import tinygrad_mlp as tg
from tests.export.running import onnxruntime, run, session
from tinygrad_mlp.estimators import MLPClassifier, MLPRegressor

X = (np.random.default_rng(0).normal(size=(40, 3)) * [1, 10, 100] + 50).astype(np.float32)
QUICK = {"hidden_layer_sizes": 5, "max_iter": 20, "random_state": 0, "learning_rate_init": 0.01}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize(
    "y", [np.array(["a", "bé", "c"])[np.arange(40) % 3], 7 * (X[:, 0] > 50), X[:, 1] > 50, X > 50]
)
def test_a_classifier_gives_its_own_labels(y, tmp_path):
    model = MLPClassifier(dropout=0.2, normalization="batch", **QUICK).fit(X / np.float64(99), y)
    label, probabilities = run(session(tg.export_onnx(tmp_path / "m.onnx", model, X[:1])), X / 99)
    np.testing.assert_array_equal(label, model.predict(X / 99))
    np.testing.assert_allclose(probabilities, model.predict_proba(X / 99), atol=1e-5)
    assert model.module_[0].weight.dtype == np.float64


@pytest.mark.parametrize("scaler", ["Standard", "MinMax", "MaxAbs", "Robust"])
@pytest.mark.parametrize("y", [1000 + 50 * X[:, 0], X[:, :2]])
def test_a_regressor_in_a_pipeline_in_a_search(scaler, y, tmp_path):
    pipeline = make_pipeline(getattr(preprocessing, f"{scaler}Scaler")(), MLPRegressor(**QUICK))
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    search = GridSearchCV(pipeline, {"mlpregressor__alpha": [0.1]}, cv=2).fit(frame, y)
    path = tg.export_onnx(tmp_path / "m.onnx", search, frame[:2])
    np.testing.assert_allclose(run(session(path), X)[0], search.predict(frame), rtol=1e-5)
    assert json.loads(onnx.load(path).metadata_props[0].value) == ["a", "b", "c"]
    with pytest.raises(ValueError, match="columns"):
        tg.export_onnx(path, search, frame[["b", "a", "c"]])


def test_a_search_in_a_pipeline(tmp_path):
    search = GridSearchCV(MLPRegressor(**QUICK), {"alpha": [0.1]}, cv=2)
    pipeline, path = make_pipeline(preprocessing.StandardScaler(), search), tmp_path / "m.onnx"
    with pytest.raises(tg.ExportError, match="Fit the search first"):
        tg.export_onnx(path, pipeline, X)
    tg.export_onnx(path, pipeline.fit(X, X[:, 0]), X)
    np.testing.assert_allclose(run(session(path), X)[0], pipeline.predict(X), rtol=1e-5)
    with pytest.raises(ValueError, match="rows of 3 features"):
        tg.export_onnx(path, pipeline, X[:1, :1])


def test_other_ways_to_predict_are_refused(tmp_path):
    class Strict(MLPClassifier):
        def predict(self, X):
            return self.predict_proba(X)[:, 1] > 0.9

    with pytest.raises(tg.ExportError, match="Strict's own predict"):
        tg.export_onnx(tmp_path / "m.onnx", Strict(**QUICK).fit(X, X[:, 0] > 50), X)
    with pytest.raises(tg.ExportError, match=r"sklearn's PCA.*skl2onnx"):
        tg.export_onnx(tmp_path / "m.onnx", PCA(2).fit(X), X)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.filterwarnings("ignore:Skipping features")
def test_an_imputer_with_an_empty_column(dtype, tmp_path):
    rows = np.column_stack([np.where(X > 60, np.nan, X / 50), np.full(40, np.nan)]).astype(dtype)
    pipeline = make_pipeline(SimpleImputer(add_indicator=True), PCA(4), MLPRegressor(**QUICK))
    path = tg.export_onnx(tmp_path / "m.onnx", pipeline.fit(rows, X[:, 0]), rows[:1])
    np.testing.assert_allclose(run(session(path), rows)[0], pipeline.predict(rows), rtol=1e-5)


@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
@pytest.mark.parametrize("standardize", [True, False])
def test_a_power_transform_keeps_a_gap_that_the_example_lacks(method, standardize, tmp_path):
    whole, path = np.exp((X - 50) / X.std(axis=0)), tmp_path / "m.onnx"
    rows = np.where(X > 60, np.nan, whole)
    power = preprocessing.PowerTransformer(method, standardize=standardize)
    pipeline = make_pipeline(power, SimpleImputer(add_indicator=True), MLPRegressor(**QUICK))
    tg.export_onnx(path, pipeline.fit(rows, X[:, 0]), whole)
    np.testing.assert_allclose(run(session(path), rows)[0], pipeline.predict(rows), rtol=1e-5)
    with pytest.raises(tg.ExportError, match="need a float32 example"):
        tg.export_onnx(path, pipeline, whole.astype(np.float64))


def clipping_scaler():
    scaler = preprocessing.MaxAbsScaler()
    return scaler.set_params(clip=True) if "clip" in scaler.get_params() else scaler  # Since 1.8.


@pytest.mark.parametrize(
    "step", [preprocessing.Normalizer("max"), preprocessing.Normalizer(), clipping_scaler()]
)
def test_rows_unlike_the_example(step, tmp_path):
    pipeline = make_pipeline(step, MLPRegressor(**QUICK)).fit(X / 99, X[:, 0])
    opened = session(tg.export_onnx(tmp_path / "m.onnx", pipeline, np.ones((1, 3)) / 99))
    rows = np.array([[0, 0, 0], [-9, 1, 2.0]])
    np.testing.assert_allclose(run(opened, rows)[0], pipeline.predict(rows), rtol=1e-5)


TEXTS = ["Été à Paris", "a cat and the dog", "", "the", "THE CAT's 2 hats, 42", "naïve été dog"]
FRAME = pd.DataFrame(
    {
        "age in years": np.arange(40) % 7,
        "unused": 1.0,
        "income": np.where(X[:, 1] > 55, np.nan, X[:, 1].astype(float)),
        "city": pd.Series(["Oslo", np.nan, "Lima", "Lima"] * 10, dtype=object),
        "floor": np.arange(40) % 3,
        "note": (TEXTS * 7)[:40],
    }
)


def test_columns_of_numbers_categories_and_text(tmp_path):
    categories = SimpleImputer(strategy="most_frequent"), preprocessing.OneHotEncoder()
    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), preprocessing.StandardScaler()),
            ["income", "age in years"],
        ),
        (make_pipeline(*categories), ["city"]),
        (preprocessing.OneHotEncoder(), ["floor"]),
        (TfidfVectorizer(ngram_range=(1, 2)), "note"),
    )
    pipeline = make_pipeline(columns, MLPClassifier(**QUICK)).fit(FRAME, FRAME["floor"] > 0)
    opened = session(tg.export_onnx(tmp_path / "m.onnx", pipeline, FRAME[:1]))
    assert [x.name for x in opened.get_inputs()] == ["age_in_years", *FRAME.columns[1:]]
    feed = [FRAME[[x]].to_numpy(object if x in ("city", "note") else float) for x in FRAME]
    label, probabilities = run(opened, *feed)
    np.testing.assert_array_equal(label, pipeline.predict(FRAME), strict=True)
    np.testing.assert_allclose(probabilities, pipeline.predict_proba(FRAME), atol=1e-5)


@pytest.mark.parametrize("words", [CountVectorizer(stop_words="english"), TfidfVectorizer()])
def test_a_list_of_texts(words, tmp_path):
    pipeline = make_pipeline(words, MLPRegressor(**QUICK)).fit(TEXTS, np.arange(6) + 10)
    opened = session(tg.export_onnx(tmp_path / "m.onnx", pipeline, TEXTS[:1]))
    for texts in (TEXTS, *[[each] for each in TEXTS]):
        found = run(opened, np.array(texts, object)[:, None])[0]
        np.testing.assert_allclose(found, pipeline.predict(texts), rtol=1e-5)


@pytest.mark.parametrize(
    ("step", "rows", "cause"),
    [
        (preprocessing.FunctionTransformer(np.tanh), X, "skl2onnx cannot convert"),
        (TfidfVectorizer(sublinear_tf=True), TEXTS, "sublinear_tf"),
        (CountVectorizer(analyzer="char"), TEXTS, "analyzer"),
        (TfidfVectorizer(), [*TEXTS, "İzmir"], "differs from it on the example"),
    ],
)
def test_a_step_that_would_differ_is_refused_with_a_remedy(step, rows, cause, tmp_path):
    pipeline = make_pipeline(step, MLPRegressor(**QUICK)).fit(rows, np.arange(len(rows)))
    with pytest.raises(tg.ExportError, match=rf"(?s){cause}.*pipeline\[-1\]"):
        tg.export_onnx(tmp_path / "m.onnx", pipeline, rows)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("kind", "y", "settings"),
    [
        (MLPClassifier, np.array(["a", "bé", "c"])[np.arange(40) % 3], {}),
        (MLPClassifier, np.arange(40) % 3 * 5, {"options": {"zipmap": False}, "target_opset": 12}),
        (MLPClassifier, np.arange(40) % 2, {"target_opset": 15}),
        (MLPRegressor, X[:, 0], {}),
    ],
)
def test_skl2onnx_takes_ours_as_it_takes_scikit_learns(kind, y, settings):
    def converted(kind):
        search = GridSearchCV(kind(**QUICK), {"alpha": [0.1]}, cv=2)
        pipeline = make_pipeline(preprocessing.StandardScaler(), search).fit(X, y)
        file = skl2onnx.to_onnx(pipeline, X[:1], **settings)
        file.ir_version = 8  # Else it is the newest that onnx knows, which a runtime may not.
        opened = onnxruntime.InferenceSession(file.SerializeToString())
        return pipeline, opened, [(x.name, x.type, x.shape) for x in opened.get_outputs()]

    pipeline, opened, outputs = converted(kind)
    assert outputs == converted(getattr(neural_network, kind.__name__))[2]
    first, *rest = run(opened, X)
    if kind is MLPRegressor:
        np.testing.assert_allclose(first[:, 0], pipeline.predict(X), rtol=1e-5)
    else:
        np.testing.assert_array_equal(first, pipeline.predict(X))
        rows = [[x[c] for c in pipeline.classes_] if type(x) is dict else x for x in rest[0]]
        np.testing.assert_allclose(rows, pipeline.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("dtype", ["datetime64[D]", "datetime64[ns]"])
def test_dates_as_labels_are_refused(dtype, tmp_path):
    model = MLPClassifier(**QUICK).fit(X, (np.arange(40) % 2).astype(dtype))
    with pytest.raises(tg.ExportError, match="labels as text"):
        tg.export_onnx(tmp_path / "m.onnx", model, X)
