"""Our estimators as steps of a graph that skl2onnx builds."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper
from skl2onnx import update_registered_converter
from skl2onnx.algebra.type_helper import guess_initial_types
from skl2onnx.common.data_types import Int64TensorType, guess_numpy_type
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from .. import nn
from ..core.tensor import Tensor
from .graph import OPSET, ExportError, Node, element_type
from .tracing import trace

ESTIMATORS: list[type] = []
_OLDEST_OPSET = 12
_AXES_ARE_AN_INPUT_SINCE = {"Unsqueeze": 13, "ReduceSum": 13}
_AXES_ARE_AN_INPUT_SINCE |= dict.fromkeys(["ReduceMax", "ReduceMin", "ReduceProd"], 18)
_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    **{name: [True, False] for name in ("nocl", "output_class_labels")},
}


def register(*estimators: type) -> None:
    """Have skl2onnx convert these as it does scikit-learn's classes of the same names."""
    for kind in estimators:
        ESTIMATORS.append(kind)
        options = _CLASSIFIER_OPTIONS if hasattr(kind, "predict_proba") else None
        update_registered_converter(
            kind,
            f"TinygradMlp{kind.__name__}",
            lambda operator: declare_outputs(operator, as_predict=False),
            lambda scope, operator, container: convert(
                scope, operator, container, as_predict=False
            ),
            options=options,
        )


def tensor_type(dtype: np.dtype[Any], shape: list[Any]) -> Any:
    """skl2onnx's description of an input or output."""
    ((_, found),) = guess_initial_types(np.empty((1, 1), dtype), None)
    return type(found)(shape)


def _labels(estimator: Any, as_predict: bool) -> Any:
    """skl2onnx's labels are text or int64, where `predict` gives the classes' own dtype."""
    if estimator.classes_.dtype.kind in "mM":
        raise ExportError("ONNX has no dates or durations. Fit on labels as text: y.astype(str).")
    classes = np.array(estimator.classes_.tolist())
    return classes if as_predict or classes.dtype.kind == "U" else classes.astype(np.int64)


def _float_type(operator: Any) -> np.dtype[Any]:
    dtypes = [guess_numpy_type(each.type) for each in operator.inputs]
    return np.dtype(np.float64 if np.float64 in dtypes else np.float32)


def declare_outputs(operator: Any, as_predict: bool) -> None:
    """With `as_predict`, they have `predict`'s shapes and dtypes, in place of skl2onnx's."""
    estimator, dtype = operator.raw_operator, _float_type(operator)
    check_is_fitted(estimator)
    rows = operator.inputs[0].get_first_dimension()
    if not is_classifier(estimator):
        is_flat = as_predict and estimator.n_outputs_ == 1
        operator.outputs[0].type = tensor_type(dtype, [rows, estimator.n_outputs_][: 2 - is_flat])
        return
    (label, probabilities), shape = operator.outputs, [rows, len(estimator.classes_)]
    if estimator._is_multilabel:  # noqa: SLF001
        label.type = Int64TensorType(shape)
    else:
        label.type = tensor_type(_labels(estimator, as_predict).dtype, [rows])
    probabilities.type = tensor_type(dtype, shape)


def convert(scope: Any, operator: Any, container: Any, as_predict: bool) -> None:
    estimator = operator.raw_operator
    outputs = [each.full_name for each in operator.outputs]

    def predict(scores: Tensor) -> Any:
        if is_classifier(estimator):
            return estimator._choices(scores), estimator._probabilities(scores)  # noqa: SLF001
        return estimator._predictions(scores) if as_predict else scores  # noqa: SLF001

    if is_classifier(estimator) and not estimator._is_multilabel:  # noqa: SLF001
        label, outputs[0] = outputs[0], scope.get_unique_variable_name("class_number")
        classes = _labels(estimator, as_predict)
        if not as_predict and container.get_options(estimator, {"nocl": False})["nocl"]:
            classes = np.arange(len(classes))
        names = _add_constant(scope, container, "classes", classes)
        container.add_node("Gather", [names, outputs[0]], label)
    add_function(scope, operator, container, outputs, predict, copy.deepcopy(estimator.module_))


class _Step(nn.Module):
    def __init__(self, module: nn.Module, function: Callable[[Tensor], Any]) -> None:
        self.module, self.function = module, function

    def forward(self, X: Tensor) -> Any:
        return self.function(self.module(X))


def add_function(
    scope: Any,
    operator: Any,
    container: Any,
    outputs: list[str],
    function: Callable[[Tensor], Any],
    module: nn.Module,
) -> None:
    """Add the nodes of `function(module(X))`, where X is the operator's inputs side by side."""
    dtype, opset = _float_type(operator), container.target_opset
    example = np.zeros((1, operator.raw_operator.n_features_in_), dtype)
    graph, (given,), results = trace(_Step(module, function), [example])
    rename = functools.cache(scope.get_unique_variable_name)

    def cast(source: str, target: str, to: np.dtype[Any]) -> str:
        container.add_node("Cast", source, target, to=element_type(to))
        return target

    columns = [cast(x.full_name, rename(f"{x.full_name} cast"), dtype) for x in operator.inputs]
    container.add_node("Concat", columns, rename(given.name), axis=1)
    constants = {key: _add_constant(scope, container, key, x) for key, x in graph.constants.items()}
    for node in graph.nodes:
        kind, inputs, made, attributes = _for_opset(node, graph.constants, opset)
        inputs = [constants.get(name) or rename(name) for name in inputs]
        container.add_node(kind, inputs, list(map(rename, made)), **attributes)
    for result, name in zip(results, outputs, strict=True):
        cast(rename(result.name), name, dtype if result.dtype.kind == "f" else result.dtype)


def _add_constant(scope: Any, container: Any, wish: str, array: Any) -> str:
    name: str = scope.get_unique_variable_name(wish)
    if array.dtype.kind == "U":
        texts = [each.encode() for each in array.tolist()]
        container.add_initializer(name, TensorProto.STRING, array.shape, texts)
    else:
        tensor = numpy_helper.from_array(array, name)
        container.add_initializer(name, tensor.data_type, array.shape, tensor)
    return name


def _for_opset(node: Node, constants: dict[str, Any], opset: int) -> Node:
    """Programs written for skl2onnx often ask for an older opset than ours."""
    if opset < _OLDEST_OPSET or (opset < OPSET and {"allowzero", "reduction"} & {*node.attributes}):
        needed = _OLDEST_OPSET if opset < _OLDEST_OPSET else OPSET
        raise ExportError(f"this network needs target_opset={needed} or more, not {opset}.")
    if opset < _AXES_ARE_AN_INPUT_SINCE.get(node.kind, 0):
        array, axes = node.inputs
        return node._replace(inputs=[array], attributes={"axes": constants[axes].tolist()})
    return node
