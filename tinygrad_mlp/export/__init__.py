"""`tg.export_onnx`, and the converter that skl2onnx uses for our estimators.

`tracing` runs a model on the stand-ins of `array`, whose shapes hold the `sizes` of free axes. Each
NumPy call writes nodes of a `graph`, by its rule in `arithmetic`, `reductions`, `shapes` or
`indexing`, and `patches` lets `len(x)` be such a size. `converter` hands a graph to skl2onnx, and
`tables` has that convert a pipeline.
"""

from .graph import ExportError
from .models import export_onnx

__all__ = ["ExportError", "export_onnx"]
