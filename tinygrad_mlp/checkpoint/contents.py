"""What a checkpoint holds, and how it is put back: all of it, or none.

The training record has these fields, and an old file's `floors` is ignored:
- `optimizer`: its `class` name, and the `state` and `param_groups` of its state dict.
- `parameters`: for each of the optimiser's, its key in the model, or else its value.
- `schedules`: the `last_epoch` under each description, such as "StepLR(step_size=10, gamma=0.1)".
  Of equal schedules it has the latest. The optional `schedule_records` is in `schedules.py`.
- `random`: the state of NumPy's PCG64 generator.
- `fit`, only from `tg.fit`: the `history`, the states of the loader's `generators`, and `best`,
  which is null or holds an `epoch` and its `weights`.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from ..core.conversion import Array, as_numbers, value_of
from ..core.tensor import Tensor
from ..nn import Module
from ..nn._state import IncompatibleKeys
from ..nn.module import weights_of
from ..ops.random import generator, stream
from ..ops.slots import overwrite
from ..optim import Adam, Optimizer
from ..optim.optimizer import parameters_of, stage_state
from .file import CheckpointError, Contents, File, name_of
from .schedules import records_of, stage_schedules
from .values import decode, encode, storable


def pack(obj: Any, weights: Any = Tensor | np.ndarray) -> Contents:
    """For `save(obj, path)`. A state dict is stored as a model is, so other tools can read it.

    That is a dict by names whose values are all of the type `weights`.
    """
    is_flat = isinstance(obj, Mapping) and all(
        isinstance(key, str) and isinstance(value, weights) for key, value in obj.items()
    )
    if is_flat:
        arrays = {key: storable(value_of(x), f"the entry {key!r}") for key, x in obj.items()}
        return Contents(arrays, None)
    return Contents({}, None, other=encode([obj], "obj", keeps_dtypes=False))


def unpack(contents: Contents) -> Any:
    return contents.weights if contents.other is None else decode(contents.other)[0]


def capture(model: Module, optimizer: Optimizer | None) -> Contents:
    _check_types(model, optimizer)
    if optimizer is None:
        return Contents(weights_of(model), None)
    names, records = _names(model, optimizer), records_of(optimizer)
    saved = optimizer.state_dict()
    # In this format, positions are text and Adam's betas are a list.
    saved["state"] = {str(position): state for position, state in saved["state"].items()}
    for group in saved["param_groups"] if isinstance(optimizer, Adam) else ():
        group["betas"] = list(group["betas"])
    training = {
        "optimizer": {"class": type(optimizer).__name__, **saved},
        "parameters": [
            value_of(parameter).copy() if name is None else name
            for parameter, name in names.items()
        ],
        "schedules": {name: equals[-1]["last_epoch"] for name, equals in records.items()},
        "schedule_records": records,
        "random": generator().bit_generator.state,
    }
    return Contents(weights_of(model), training)


def restore(
    contents: Contents,
    model: Module,
    optimizer: Optimizer | None,
    file: File,
    strict: bool = True,
) -> IncompatibleKeys:
    _check_types(model, optimizer)
    with as_checkpoint_error(file):
        if contents.other is not None:
            raise ValueError(
                "it holds more than a state dict. Read it with saved = tg.load(path), and pass the "
                "model's part of that to model.load_state_dict."
            )
        finish = None if optimizer is None else _stage(contents.training, model, optimizer)
        weights, load = _weights_for(model, contents), model.load_state_dict
        # The last thing that can fail. A model's own `load_state_dict` may not take `strict`.
        report = load(weights) if strict else load(weights, strict=False)
    if finish is not None:
        finish()
    return report


def _weights_for(model: Module, contents: Contents) -> dict[str, Array]:
    """Metadata is a note of a tie only if it names a key of the model."""
    weights, keys = contents.weights, model.state_dict().keys() if contents.ties else ()
    return weights | {name: weights[key] for name, key in contents.ties.items() if name in keys}


@contextlib.contextmanager
def as_checkpoint_error(file: File) -> Iterator[None]:
    """Report whatever goes wrong in reading a file's contents as that file's fault."""
    try:
        yield
    except (ValueError, RuntimeError) as error:
        raise CheckpointError(f"cannot load {name_of(file)}: {error}") from error
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        raise CheckpointError(
            f"cannot load {name_of(file)}, which is damaged: {error!r}."
        ) from error


def _stage(training: Any, model: Module, optimizer: Optimizer) -> Callable[[], None]:
    """Check the training state, and return the function that puts it in place."""
    if training is None:
        raise ValueError(
            "it holds only a model. Load it without the optimiser, or save it with "
            "tg.save(path, model, optimizer)."
        )
    saved, kind = training["optimizer"], type(optimizer).__name__
    if saved["class"] != kind:
        raise ValueError(
            f"its optimiser is {saved['class']}, not {kind}. Use that one, or load only the model."
        )
    load_optimizer, order = stage_state(optimizer, saved)
    parameters = [training["parameters"][position] for position in order]
    values = _values_outside(parameters, _names(model, optimizer))
    load_schedules = stage_schedules(optimizer, training)
    bits = np.random.PCG64()
    bits.state = training["random"]

    def finish() -> None:
        load_optimizer()
        for parameter, value in values.items():
            overwrite(parameter, value)
        load_schedules()
        stream.get().replace(np.random.Generator(bits))

    return finish


def _values_outside(saved: list[Any], names: dict[Tensor, str | None]) -> dict[Tensor, Any]:
    """The saved values of parameters that are not the model's. The others must match by name."""
    values = {}
    for position, (entry, (parameter, name)) in enumerate(zip(saved, names.items(), strict=True)):
        was = _describe(entry if isinstance(entry, str) else None, entry)
        if was != (now := _describe(name, parameter)):
            raise ValueError(
                f"its optimiser's parameter {position} is {was}, but this one's is {now}. Build "
                "the optimiser from this model's parameters, in the same order."
            )
        if name is None:
            values[parameter] = as_numbers(value_of(entry), parameter.dtype).astype(parameter.dtype)
    return values


def _describe(name: str | None, value: Any) -> str:
    return f"a Tensor of shape {value.shape} outside the model" if name is None else repr(name)


def _names(model: Module, optimizer: Optimizer) -> dict[Tensor, str | None]:
    """The model's name for each of the optimiser's parameters, if it has one."""
    names: dict[Tensor, str] = {parameter: name for name, parameter in model.named_parameters()}
    return {parameter: names.get(parameter) for parameter in parameters_of(optimizer)}


def _check_types(model: Any, optimizer: Any) -> None:
    if not isinstance(model, Module):
        raise TypeError(
            f"model must be an nn.Module, not a {type(model).__name__}. The path comes first, then "
            "the model itself."
        )
    if not isinstance(optimizer, Optimizer | None):
        raise TypeError(f"optimizer must be an optim.Optimizer, not a {type(optimizer).__name__}.")
