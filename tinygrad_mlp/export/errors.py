"""Why a model cannot be exported."""

from ..core.mode import context_variable
from ..ops.callers import users_line


class ExportError(RuntimeError):
    """A model does something that an ONNX file could not repeat. No file has been written."""


refusals = context_variable("refusals", list[Exception]())
"""Those of the running trace. They fail it even if the model, or NumPy, catches them."""


def refusal(what: str, remedy: str) -> ExportError:
    """An error to raise, which names the running line of the model."""
    error = ExportError(f"tg.export_onnx cannot export {what}, at\n  {users_line()}\n{remedy}")
    refusals.get([]).append(error)
    return error
