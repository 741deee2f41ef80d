"""From a DataFrame, through a search, to an ONNX file that needs nothing of this library.

The data are the UCI Wine set of Forina and others, as scikit-learn has them.
"""

import numpy as np
import onnxruntime
from sklearn.datasets import load_wine
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import tinygrad_mlp as tg
from tinygrad_mlp.estimators import MLPClassifier


def main() -> None:
    table, numbers = load_wine(return_X_y=True, as_frame=True)
    cultivars = numbers.map({0: "first", 1: "second", 2: "third"})
    train, test, y_train, y_test = train_test_split(
        table, cultivars, stratify=cultivars, random_state=0
    )

    network = MLPClassifier(learning_rate_init=0.01, class_weight="balanced", random_state=0)
    pipeline = Pipeline([("scale", StandardScaler()), ("mlp", network)])
    grid = {"mlp__hidden_layer_sizes": [(16,), (32, 32)], "mlp__dropout": [0.0, 0.2]}
    search = GridSearchCV(pipeline, grid, cv=3).fit(train, y_train)
    print(f"best: {search.best_params_}")
    print(f"held-out accuracy: {search.score(test, y_test):.3f}")

    rows = test.astype(np.float32)  # The file takes this dtype, and is checked on these rows.
    path = tg.export_onnx("out/wine.onnx", search, rows)
    session = onnxruntime.InferenceSession(path)
    labels, probabilities = session.run(["label", "probabilities"], {"X": rows.to_numpy()})
    print(f"labels that differ in ONNX Runtime: {np.sum(labels != search.predict(test))}")
    print(
        f"largest gap in a probability: {abs(probabilities - search.predict_proba(test)).max():.1e}"
    )


if __name__ == "__main__":
    main()
