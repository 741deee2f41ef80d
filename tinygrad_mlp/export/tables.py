"""An estimator, alone or at the end of a pipeline, as a file that skl2onnx puts together."""

import copy
import functools
import json
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
import scipy.sparse
from skl2onnx import convert_sklearn
from skl2onnx.operator_converters.imputer_op import convert_sklearn_imputer
from skl2onnx.operator_converters.power_transformer import convert_powertransformer
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import MaxAbsScaler, Normalizer, PowerTransformer
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from .. import nn
from ..core.conversion import Array
from ..extras import require
from .converter import ESTIMATORS, add_function, convert, declare_outputs, tensor_type
from .graph import IR_VERSION, OPSET, ExportError

_ALONE = "Or export pipeline[-1] alone, with an example from pipeline[:-1].transform(X)."
_FLOAT32 = "Some steps need a float32 example."
_ROWS_AT_A_TIME = 256
_TEXT_OPTIONS = {
    "tokenexp": r"[\pL\pN_]{2,}",  # scikit-learn's words. skl2onnx's own pattern is ASCII.
    "locale": "C.UTF-8" if sys.platform == "linux" else None,  # Many servers have no other.
}


def pipeline_file(model: Any, table: Any) -> Any:
    """The ONNX model, after a check that it predicts as `model` does for the rows of `table`."""
    *steps, last = _steps(model)
    _check_estimator(last)
    first = [*steps, last][0]
    columns = getattr(first, "feature_names_in_", None)
    inputs = _inputs(first, table, columns)
    outputs = ["label", "probabilities"] if is_classifier(last) else ["prediction"]
    steps = copy.deepcopy(steps)
    for step in _parts(steps):
        _prepare(step)
    try:
        file = convert_sklearn(
            Pipeline([(f"step{at}", step) for at, step in enumerate([*steps, last])]),
            type(last).__name__,
            [(name, tensor_type(x.dtype, [None, x.shape[1]])) for name, x in inputs.items()],
            final_types=[(name, None) for name in outputs],
            target_opset={"": OPSET, "ai.onnx.ml": 3},
            options=dict.fromkeys([CountVectorizer, TfidfVectorizer], _TEXT_OPTIONS),
            custom_parsers={type(last): _parse},
            custom_conversion_functions={
                type(last): functools.partial(convert, as_predict=True),
                SimpleImputer: _convert_imputer,
                Normalizer: _converter(_normalized),
                MaxAbsScaler: _converter(_scaled_and_clipped),
                PowerTransformer: _convert_power,
            },
            custom_shape_calculators={
                type(last): functools.partial(declare_outputs, as_predict=True),
                SimpleImputer: _declare_imputed,
            },
        )
    except ExportError:
        raise
    except Exception as error:
        remedy = f"{_FLOAT32} {_ALONE}" if "DoubleTensorType" in str(error) else _ALONE
        raise ExportError(f"skl2onnx cannot convert this pipeline: {error}\n{remedy}") from error
    file.ir_version, file.producer_name = IR_VERSION, "tinygrad_mlp"
    notes = {"classes": getattr(last, "classes_", None), "feature_names": columns}
    onnx.helper.set_model_props(
        file, {key: json.dumps(x.tolist()) for key, x in notes.items() if x is not None}
    )
    if steps:
        _compare(file, model.predict_proba if is_classifier(last) else model.predict, table, inputs)
    return file


def _steps(estimator: Any) -> list[Any]:
    """Searches and pipelines may hold one another."""
    if hasattr(estimator, "best_estimator_"):
        return _steps(estimator.best_estimator_)
    if isinstance(estimator, Pipeline):
        return [each for _, step in estimator.steps for each in _steps(step)]
    return [] if estimator in (None, "passthrough") else [estimator]


def _parts(steps: list[Any]) -> Iterator[Any]:
    """The fitted transformers in these, at any depth."""
    for step in [each for given in steps for each in _steps(given)]:
        if isinstance(step, ColumnTransformer):
            yield from _parts(list(step.named_transformers_.values()))
        elif isinstance(step, FeatureUnion):
            yield from _parts([each for _, each in step.transformer_list])
        else:
            yield step


def _check_estimator(last: Any) -> None:
    kind = next((each for each in ESTIMATORS if isinstance(last, each)), None)
    if kind is None:
        is_search = hasattr(last, "refit")
        raise ExportError(
            "tg.export_onnx takes the estimators of tinygrad_mlp.estimators, not "
            f"{type(last).__module__.partition('.')[0]}'s {type(last).__name__}. "
            + ("Fit the search first, with refit on." if is_search else "skl2onnx may convert it.")
        )
    for name in ("predict", "predict_proba"):
        if getattr(type(last), name, None) is not getattr(kind, name, None):
            raise ExportError(
                f"tg.export_onnx cannot export {type(last).__name__}'s own {name}. Write it "
                "as a Module around module_, and export that."
            )
    check_is_fitted(last)


def _parse(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    """skl2onnx would give a classifier's probabilities as a list of dicts."""
    operator = scope.declare_local_operator("TinygradMlp", model)
    operator.inputs = inputs
    for _ in range(2 if is_classifier(model) else 1):
        operator.outputs.append(scope.declare_local_variable("result", inputs[0].type))
    return operator.outputs


def _inputs(first: Any, table: Any, columns: Array | None) -> dict[str, Any]:
    """The example as the file takes it: one matrix, or the columns of a DataFrame by name."""
    given = list(getattr(table, "columns", ()))
    if given and columns is not None and given != columns.tolist():
        raise ValueError(f"the example has the columns {given}, not {columns.tolist()}.")
    parts = {str(name): np.asarray(table[name])[:, None] for name in given}
    if not isinstance(first, ColumnTransformer) and not any(map(_is_text, parts.values())):
        parts = {}
    if not parts:
        rows = table.tocsr() if scipy.sparse.issparse(table) else np.asarray(table)
        rows = rows[:, None] if rows.ndim == 1 and _is_text(rows) else rows
        width = getattr(first, "n_features_in_", 1)
        if rows.shape[1:] != (width,) or not rows.shape[0]:
            raise ValueError(
                f"the example must be rows of {width} features, such as X[:100], but it has "
                f"shape {rows.shape}."
            )
        parts = {"X": rows}
    floats = np.float64 if any(x.dtype == np.float64 for x in parts.values()) else np.float32
    return {name: x.astype(object if _is_text(x) else floats) for name, x in parts.items()}


def _is_text(array: Any) -> bool:
    if array.dtype.kind != "O":
        return bool(array.dtype.kind == "U")
    return any(isinstance(x, str) for x in array.flat) or not any(
        isinstance(x, int | float) and x == x for x in array.flat
    )


def _prepare(step: Any) -> None:
    """Refuse the settings that skl2onnx converts wrongly, which a few rows may not show."""
    wrong = ["sublinear_tf"] if getattr(step, "sublinear_tf", False) else []
    if isinstance(step, CountVectorizer):
        usual = CountVectorizer()
        wrong += [x for x in ("analyzer", "token_pattern") if vars(step)[x] != vars(usual)[x]]
        wrong += ["stop_words"] if step.stop_words and step.ngram_range[1] > 1 else []
        # The vocabulary lacks them already, and skl2onnx would drop a row that is a stop word.
        step.stop_words = None
    if wrong:
        raise ExportError(
            f"skl2onnx would not convert the {wrong[0]} of this {type(step).__name__} exactly. "
            f"Fit it with the default. {_ALONE}"
        )


# Common steps for which skl2onnx's own converters give other results.


def _converter(transform: Any) -> Any:
    def convert_step(scope: Any, operator: Any, container: Any) -> None:
        function = functools.partial(transform, operator.raw_operator)
        add_function(
            scope, operator, container, operator.output_full_names, function, nn.Identity()
        )

    return convert_step


def _normalized(step: Any, X: Any) -> Any:
    """skl2onnx's takes the largest number for the largest size, and divides zeros by zero."""
    norms = np.linalg.norm(X, {"l1": 1, "l2": 2, "max": np.inf}[step.norm], 1, keepdims=True)
    return X / np.where(norms < 10 * np.finfo(X.dtype).eps, 1, norms)


def _scaled_and_clipped(step: Any, X: Any) -> Any:
    """skl2onnx's ignores `clip`."""
    limit = 1 if getattr(step, "clip", False) else np.inf
    return np.clip(X / step.scale_.astype(X.dtype), -limit, limit)


def _imputed(step: Any, X: Any) -> Any:
    """skl2onnx's lacks float64, keeps empty columns, and adds no indicator."""
    fills, missing = step.statistics_.astype(X.dtype), step.missing_values
    is_missing = np.isnan(X) if np.isnan(missing) else missing == X
    parts = [np.where(is_missing, fills, X)[:, ~np.isnan(fills)]]
    if step.add_indicator:
        parts.append(is_missing[:, step.indicator_.features_].astype(X.dtype))
    return np.concatenate(parts, axis=1)


def _declare_imputed(operator: Any) -> None:
    given, width = operator.inputs[0], len(operator.raw_operator.get_feature_names_out())
    operator.outputs[0].type = type(given.type)([given.get_first_dimension(), width])


def _convert_imputer(scope: Any, operator: Any, container: Any) -> None:
    step = operator.raw_operator
    if _is_text(step.statistics_):
        step.missing_values = str(step.missing_values)  # The runtime reads a NaN as "nan".
        convert_sklearn_imputer(scope, operator, container)
    else:
        _converter(_imputed)(scope, operator, container)


def _convert_power(scope: Any, operator: Any, container: Any) -> None:
    """skl2onnx's turns a NaN into a number, which hides it from a later imputer."""
    (given,) = operator.input_full_names
    filled, is_missing = map(scope.get_unique_variable_name, ["filled", "is_missing"])
    step, outputs = operator.raw_operator, [SimpleNamespace(full_name=filled)]
    redirected: Any = SimpleNamespace(raw_operator=step, inputs=operator.inputs, outputs=outputs)
    convert_powertransformer(scope, redirected, container)
    container.add_node("IsNaN", given, is_missing)
    container.add_node("Where", [is_missing, given, filled], operator.output_full_names)


def _compare(file: Any, predict: Any, table: Any, inputs: dict[str, Any]) -> None:
    """The other steps' converters are not ours, and some leave out settings without a word."""
    runtime = require("onnxruntime", extra="onnx", purpose="tg.export_onnx of a pipeline")
    names = [each.name for each in file.graph.input]  # skl2onnx has replaced any spaces and signs.
    try:
        session = runtime.InferenceSession(file.SerializeToString())
    except Exception as error:
        raise ExportError(
            f"ONNX Runtime cannot load what skl2onnx makes of this pipeline: {error}\n"
            f"{_FLOAT32} {_ALONE}"
        ) from error
    count = next(iter(inputs.values())).shape[0]
    for start in range(0, count, _ROWS_AT_A_TIME):
        rows = np.arange(start, min(start + _ROWS_AT_A_TIME, count))
        expected = predict(_safe_indexing(table, rows))
        arrays = [
            x[rows].toarray() if scipy.sparse.issparse(x) else x[rows] for x in inputs.values()
        ]
        try:
            found = session.run(None, dict(zip(names, arrays, strict=True)))[-1]
            np.testing.assert_allclose(found, expected, 0, 1e-4 * np.abs(expected).max())
        except Exception as error:
            raise ExportError(
                f"what skl2onnx makes of this pipeline differs from it on the example: {error}\n"
                f"If rounding is the cause, pass a float64 example. {_ALONE}"
            ) from error
