"""The arguments that become inputs: arrays, Tensors, pandas objects and floats that vary."""

import itertools
from typing import Any, Literal

import numpy as np

from ....core.conversion import as_numbers
from ....core.tensor import Tensor, wrap
from ....ops.labels import check_labels, is_labelled
from ....ops.slots import DATA, NODE, node_of
from ....ops.trees import leaves
from ...guarding.snapshots import is_data
from ...program import JitError, Uncompilable
from ..traced import Foreign, Traced
from ..traced.foreign import Argument
from ..watching import SLOTS
from .tensors import Tensors

PandasAs = Literal["stand-in", "itself", "array"]
"""What the function gets for a pandas argument."""

_MOST_PAIRED = 4  # More arguments than this are told apart by a set, and not pair by pair.


class ArrayArguments:
    def __init__(self, tensors: Tensors, floats_vary: bool, pandas_as: PandasAs) -> None:
        self._pandas_as = pandas_as
        self.inputs, self.guards, self.floats_vary = tensors.inputs, tensors.guards, floats_vary
        self._tensors = tensors
        self._loaded: dict[int, tuple[str, Any, Any]] = {}  # By id: path, original and stand-in.
        self._copies: list[tuple[str, Tensor, Tensor, Traced]] = []
        self._contents: list[tuple[str, Any, bytes]] = []
        self._paths: dict[Argument, str] = {}
        self._foreign_guards: set[str] = set()

    def check_labels(self, args: Any, kwargs: Any) -> None:
        if sum(map(is_labelled, leaves([args, kwargs]))) > 1:  # Labels may differ at each call.
            _check_labels(args, kwargs)
            self.guards.add(f"not {self.guards.bind(_check_labels)}(args, kwargs)")

    def is_input(self, value: Any) -> bool:
        if isinstance(value, Tensor):
            return type(value) is value._tensor_class and SLOTS[NODE].__get__(value) is None
        if isinstance(value, np.generic):
            return isinstance(value, np.floating)
        if self._pandas_as == "itself" and is_labelled(value):
            return False
        return is_data(value) or (type(value) is float and self.floats_vary)

    def load(self, path: str, value: Any, name: str) -> Any:
        """What the function gets in place of an argument for which `is_input` holds."""
        if isinstance(value, float | np.floating):
            return self._input(path, value, name)
        if id(value) in self._loaded:
            self.guards.add(f"{path} is {self._loaded[id(value)][0]}")
        else:
            self._loaded[id(value)] = (path, value, self._stand_in(path, value, name))
        return self._loaded[id(value)][2]

    def _stand_in(self, path: str, value: Any, name: str) -> Any:
        guards = self.guards
        if type(value) is np.ndarray:
            return self._input(path, value, name)
        guards.add(f"type({path}) is {guards.bind(type(value))}")
        if issubclass(type(value), Tensor):
            guards.add(f"{path}.{NODE} is None")
            data = self._input(f"{path}.{DATA}", SLOTS[DATA].__get__(value), name)
            copy = wrap(data, None, type(value))  # type: ignore[arg-type]
            copy.name = value.name
            self._copies.append((path, value, copy, data))
            self._tensors.arguments[id(copy)] = path
            return copy

        def convert() -> Traced:
            return self._input(f"{guards.bind(as_numbers)}({path})", as_numbers(value), name)

        if type(value) is np.memmap or self._pandas_as == "array":
            return convert()
        argument = Argument(name, value, self._guard_foreign)
        self._paths[argument] = path
        return Foreign(argument, convert)

    def _guard_foreign(self, test: Any, *arguments: Argument) -> None:
        paths = ", ".join(self._paths[each] for each in arguments)
        condition = f"not {self.guards.bind(test)}({paths})"
        if condition not in self._foreign_guards:
            self._foreign_guards.add(condition)
            self.guards.add(condition)

    def _input(self, path: str, example: Any, name: str) -> Traced:
        traced = self.inputs.load(path, example, name, is_argument=True)
        traced.read_only = f"the argument {name}"
        if type(example) is np.ndarray:
            self._contents.append((name, example, example.tobytes()))
        return traced

    def finish(self, reads_names: bool) -> None:
        """Check what the function has done with them, and whether a Tensor's name can matter."""
        for path, original, copy, data in self._copies if reads_names else ():
            if copy.name != original.name:
                raise Uncompilable(f"it renames its argument {data.value.name}. Do that outside it")
            self.guards.add(f"{path}.name == {self.guards.bind(original.name)}")
        self._require_distinct()
        self._check_unchanged()
        self._loaded, self._copies, self._contents = {}, [], []

    def _require_distinct(self) -> None:
        """The function may have asked whether `a is b`."""
        groups: dict[Any, list[str]] = {}
        for path, value, _ in self._loaded.values():
            array = SLOTS[DATA].__get__(value) if issubclass(type(value), Tensor) else value
            like = (array.shape, array.dtype) if type(array) is np.ndarray else None
            groups.setdefault((type(value), like), []).append(path)
        for paths in groups.values():
            if len(paths) > _MOST_PAIRED:
                self.guards.add(f"len({{*map(id, ({', '.join(paths)}))}}) == {len(paths)}")
            else:
                for first, second in itertools.combinations(paths, 2):
                    self.guards.add(f"{first} is not {second}")

    def _check_unchanged(self) -> None:
        for name, array, contents in self._contents:
            if array.tobytes() != contents:
                raise JitError(
                    f"tg.jit cannot compile a change to the argument {name}, which the function "
                    "also reaches by another name. Pass a copy."
                )
        for array, contents, function in self.inputs.recorder.viewed:
            if array.tobytes() != contents:
                raise Uncompilable(f"it changes an array of which {function} has given a view")
        touched = frozenset(id(tensor) for tensor, _ in self.inputs.roles.values())
        for path, original, copy, data in self._copies:
            name = str(data.value.name)
            if SLOTS[DATA].__get__(copy) is not data or node_of(copy) is not None:
                raise JitError(
                    f"tg.jit cannot compile a change to the argument {name}. Change its "
                    ".clone(), or pass a Tensor that has requires_grad=True."
                )
            # The function got a copy, which would miss an update of the original.
            if id(original) not in touched:
                self.guards.add(f"id({path}) not in {self.guards.bind(touched)}")
            elif self._tensors.is_changed(original):
                raise Uncompilable(
                    f"its argument {name} is also a Tensor that it updates. Pass a .clone()"
                )
            else:
                self.guards.add(f"{path} is {self.guards.bind(original)}")


def _check_labels(args: Any, kwargs: Any) -> None:
    check_labels(leaves([args, kwargs]), "two arguments")
