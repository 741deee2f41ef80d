"""Our estimators beside scikit-learn's, at their defaults: `python -m benchmarks.estimators`.

Each figure is of five shuffled folds on standardised features, in a process of its own, so that
compiling is counted. "Again" is a second cross-validation in that process. Imports and loading the
data are not counted. The score is the accuracy, or R² for a regression. For noisy classes it is the
log loss, which shows overfitting sooner.
"""

import statistics
import sys
import time
import warnings

import numpy as np

from .processes import answer, read_answer, start

LIBRARIES = ("tinygrad_mlp", "scikit-learn")
SCORES = {
    "digits": "accuracy",
    "breast_cancer": "accuracy",
    "wine": "accuracy",
    "diabetes": "r2",
    "clean_curve": "r2",
    "noisy_curve": "r2",
    "noisy_wide_table": "r2",
    "noisy_categories": "neg_log_loss",
    "flipped_labels": "neg_log_loss",
}
SEEDS = 5


def load(table: str, seed: int) -> tuple[np.ndarray, np.ndarray]:
    from sklearn import datasets

    rng = np.random.default_rng(seed)
    if table.endswith("curve"):  # Four of twelve columns count, and two of those as a product.
        x = rng.normal(size=(1000, 12))
        y = 10 * (np.tanh(2 * x[:, 0]) + x[:, 1] * x[:, 2] / 2 + np.maximum(x[:, 3], 0))
        return x, y + rng.normal(size=1000) * (12 if table == "noisy_curve" else 0)
    if table == "noisy_wide_table":
        return datasets.make_regression(600, 80, n_informative=8, noise=120, random_state=seed)
    if table == "noisy_categories":  # Each label is drawn with a probability that its row gives.
        x, category = rng.normal(size=(2000, 4)), rng.integers(30, size=2000)
        logits = rng.normal(size=30)[category] + x[:, 0] * x[:, 1] + x[:, 2]
        return np.c_[x, np.eye(30)[category]], logits > rng.logistic(size=2000)
    if table == "flipped_labels":
        options = {"n_informative": 6, "n_classes": 3, "flip_y": 0.3, "random_state": seed}
        return datasets.make_classification(1000, 20, **options)
    return getattr(datasets, f"load_{table}")(return_X_y=True)


def cross_validate(library: str, table: str, seed: int) -> tuple[float, float]:
    """The mean score, of which more is better, and the seconds."""
    from sklearn import model_selection, neural_network, pipeline, preprocessing

    from tinygrad_mlp import estimators

    home = estimators if library == "tinygrad_mlp" else neural_network
    is_regression = SCORES[table] == "r2"
    model = (home.MLPRegressor if is_regression else home.MLPClassifier)(random_state=seed)
    kind = model_selection.KFold if is_regression else model_selection.StratifiedKFold
    x, y = load(table, seed)
    started = time.perf_counter()
    with warnings.catch_warnings(action="ignore"):
        scaled = pipeline.make_pipeline(preprocessing.StandardScaler(), model)
        scores = model_selection.cross_val_score(
            scaled, x, y, scoring=SCORES[table], cv=kind(5, shuffle=True, random_state=seed)
        )
    return float(scores.mean()), time.perf_counter() - started


def in_a_new_process(library: str, table: str, seed: int) -> tuple[float, ...]:
    with start("-m", __spec__.name, library, table, str(seed)) as process:
        figures = read_answer(library, process)
    return figures["score"], figures["seconds"], figures["again"]


def main() -> None:
    print("| | Score | scikit-learn's | Seconds | scikit-learn's | Speed ratio | Again |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for table, score in SCORES.items():
        runs = [[in_a_new_process(x, table, seed) for x in LIBRARIES] for seed in range(SEEDS)]
        scores = [statistics.mean(run[at][0] for run in runs) for at in (0, 1)]
        ours, theirs = (statistics.median(run[at][1] for run in runs) for at in (0, 1))
        again = [statistics.median(run[at][2] for run in runs) for at in (0, 1)]
        cells = [
            *(f"{-x if score == 'neg_log_loss' else x:.3f}" for x in scores),
            *(f"{x:.2f}" for x in (ours, theirs, theirs / ours, again[1] / again[0])),
        ]
        name = table.replace("_", " ") + {"r2": ", R²", "neg_log_loss": ", log loss"}.get(score, "")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:]:
        job = sys.argv[1], sys.argv[2], int(sys.argv[3])
        score, seconds = cross_validate(*job)
        answer(score=score, seconds=seconds, again=cross_validate(*job)[1])
    else:
        main()
