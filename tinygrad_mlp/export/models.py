"""`export_onnx`: from a model and an example to a file."""

import os
import sys
from pathlib import Path
from typing import Any

from .. import nn
from ..checkpoint.file import replace_file
from ..extras import require
from .graph import IR_VERSION, OPSET, check_size, element_type
from .tracing import Port, trace


def export_onnx(path: str | os.PathLike[str], model: Any, *example_inputs: Any) -> Path:
    """Write `model`, in eval mode, as an ONNX file. The first axis of each input is free.

    `model` is a Module, one of `tinygrad_mlp.estimators`, or a fitted pipeline or search that ends
    in one. The examples give the inputs' other sizes and dtypes; with float32 examples, the weights
    are float32 too. Other arguments are fixed as they are. Equally long examples share one free
    axis if the model combines them.

    What a file could not repeat raises `ExportError`, with your line. The model is left as it was.
    """
    if not isinstance(path, str | os.PathLike):
        raise TypeError(
            f"export_onnx takes the path first, not a {type(path).__name__}. Write "
            'tg.export_onnx("model.onnx", model, x).'
        )
    require("onnx", extra="onnx", purpose="tg.export_onnx")
    if isinstance(model, nn.Module):
        file = _module_file(model, example_inputs)
    elif "sklearn" in sys.modules and isinstance(model, sys.modules["sklearn"].base.BaseEstimator):
        require("skl2onnx", extra="onnx", purpose="tg.export_onnx of an estimator")
        from .tables import pipeline_file

        file = pipeline_file(model, *example_inputs)
    else:
        raise TypeError(f"export_onnx takes a Module or an estimator, not {type(model).__name__}.")
    replace_file(Path(path), file.SerializeToString())
    return Path(path)


def _module_file(model: nn.Module, example_inputs: Any) -> Any:
    from onnx import helper, numpy_helper

    def declared(port: Port) -> Any:
        return helper.make_tensor_value_info(port.name, element_type(port.dtype), port.shape)

    graph, inputs, outputs = trace(model, example_inputs)
    nodes = [
        helper.make_node(x.kind, x.inputs, x.outputs, x.outputs[0], **x.attributes)
        for x in graph.nodes
    ]
    ports = list(map(declared, inputs)), list(map(declared, outputs))
    file = helper.make_model(
        helper.make_graph(nodes, type(model).__name__, *ports),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="tinygrad_mlp",
    )
    # Each constant also takes its name, its shape and a few tags.
    check_size(file.ByteSize() + sum(x.nbytes + len(k) + 128 for k, x in graph.constants.items()))
    for name, array in graph.constants.items():
        file.graph.initializer.append(numpy_helper.from_array(array, name))
    return file
