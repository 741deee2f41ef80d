"""The user's function, arguments and models, as a function of double-precision arrays alone."""

import copy
import dataclasses
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

import numpy as np

from ...core.conversion import Array, all_examples, value_of
from ...core.mode import Observer, Options, Run
from ...core.node import Node, ancestry
from ...core.primitive import Primitive
from ...core.tensor import Tensor, wrap
from ...nn.module import Module
from ...nn.parameter import Parameter
from ...nn.rehearsal import Rehearsal
from ...ops.custom import Isolated, copied
from ...ops.kinds import as_kind, as_tensor, kind_of
from ...ops.modes import observing
from ...ops.slots import Contents, contents_of, is_computed, node_of, set_contents
from ...ops.trees import leaves, rebuild
from ...transforms.custom_vjp import Flat
from ...transforms.gradients import gradients
from ..adapters.adapter import Adapter, LeftAsNone, NoDerivative
from ..adapters.pytorch import TorchModule
from ..diagnosis.errors import GradientError
from .arguments import (
    WRITES,
    BrokenRule,
    as_data,
    dtype_kind,
    labelled_inputs,
    torch_constants,
    widened,
)
from .owners import Discovery, Named, given_as_params, referred_to, tensors_of
from .problem import leaf

Params = Module | Iterable[Tensor] | None


class UserFunction:
    """Calls `f` with some of its arguments, and its parameters, replaced by given arrays."""

    def __init__(
        self, f: Callable[..., Any], inputs: Sequence[Any], keywords: dict[str, Any], params: Params
    ) -> None:
        self.f, self._has_params = f, params is not None
        self.inputs, self.keywords = tuple(map(as_data, inputs)), keywords
        self.slots = leaves([self.inputs, keywords])
        self.labels = [label for label, _ in labelled_inputs(self.inputs, keywords)]
        self._cast: Callable[[Any], Array] = widened
        self._held: list[int] = []  # Slots that are constants for now. See `keep_only`.
        self.skipped: dict[str, str] = {}
        """By name: why an array or a number is not differentiated."""
        # The slots that are differentiated.
        self.free = [i for i, x in enumerate(leaves(self.inputs)) if dtype_kind(x) in "fc"]
        for label, x in labelled_inputs((), keywords):
            if isinstance(x, np.ndarray):
                self.skipped[label] = "it is a keyword"
        self._is_adapter = isinstance(f, Adapter | TorchModule)
        self._has_settings = self._is_adapter and getattr(f, "has_settings", True)
        has_arrays = any(isinstance(self.slots[i], np.ndarray) for i in self.free)
        constants = torch_constants(inputs)
        for i, (label, x) in enumerate(labelled_inputs(self.inputs)):
            if i in self.free and label in constants:
                self._skip(i, "it does not require a gradient")
            elif self._has_settings and has_arrays and type(x) in (float, complex):
                self._skip(i, f"a Python {type(x).__name__} is a setting")
            elif dataclasses.is_dataclass(type(x)) or hasattr(x, "tree_flatten"):
                self.skipped[label] = "only arrays in tuples, lists and dicts are differentiated"

        self._owners = referred_to(f, inputs)
        chosen = self._owners if params is None else given_as_params(params)
        self.parameters = [
            (name, tensor)
            for name, tensor in tensors_of(chosen)
            if tensor.requires_grad and not is_computed(tensor)
        ]
        self._protect([*self._owners, *chosen])
        self.tensor_class = kind_of([*leaves(list(inputs)), *(owner for _, owner in self._owners)])

    def _skip(self, slot: int, reason: str) -> None:
        self.free.remove(slot)
        self.skipped[self.labels[slot]] = reason

    def _protect(self, owners: Named) -> None:
        """From now on, undo what each call changes in these Modules and Tensors."""
        self._owners = owners
        self._state = [tensor for _, tensor in tensors_of(owners)]
        self.rehearsal = Rehearsal(*[owner for _, owner in owners])

    @property
    def values(self) -> list[Any]:
        """What is differentiated, in the user's own dtypes."""
        return [self.slots[i] for i in self.free] + [value_of(p) for _, p in self.parameters]

    @property
    def arrays(self) -> list[Array]:
        return [*map(self._cast, self.values)]

    @property
    def names(self) -> list[str]:
        return [self.labels[i] for i in self.free] + [f"parameter {n}" for n, _ in self.parameters]

    def keep_only(self, names: Collection[str]) -> None:
        """Make constants of the other inputs and parameters."""
        self._held = [i for i in self.free if self.labels[i] not in names]
        self.free = [i for i in self.free if i not in self._held]
        self.parameters = [(n, p) for n, p in self.parameters if f"parameter {n}" in names]

    def narrowed(self, dtype: Any = None) -> "UserFunction | None":
        """The same function in floats of `dtype`, or in the user's own if any of them is narrow."""
        given = [*self.values, *[self.slots[i] for i in self._held]]
        floats = [x.real.dtype for x in given if hasattr(x, "dtype") and dtype_kind(x) in "fc"]
        narrowest = np.dtype(dtype or min([np.dtype(float), *floats], key=lambda x: x.itemsize))

        def cast(x: Any) -> Array:
            if dtype is None and hasattr(x, "dtype") and dtype_kind(x) in "fc":
                return np.array(x)
            return np.array(x, np.result_type(narrowest, 1j if np.iscomplexobj(x) else 1))

        other = copy.copy(self)
        other._cast = cast  # noqa: SLF001
        return None if narrowest == np.float64 else other

    def run(self, arrays: list[Array], recorded: bool) -> tuple[list[Tensor], list[Tensor]]:
        if self._cast is not widened:
            arrays = [x.astype(own.dtype) for x, own in zip(arrays, self.arrays, strict=True)]
        given = [leaf(array) for array in arrays]
        return self._call(given, given), given

    def run_on_arrays(self, arrays: list[Array]) -> list[Tensor]:
        """With plain arrays as the inputs."""
        return self._call(arrays, [wrap(array) for array in arrays])

    def arguments(self, inputs: Sequence[Any]) -> tuple[Any, Any]:
        """Those of `f`, positional and by keyword, with `inputs` in the free slots."""
        slots = [x.copy() if isinstance(x, np.ndarray) else x for x in self.slots]
        if self.tensor_class is not Tensor:  # PyTorch's code takes no arrays, not even as labels.
            slots = [
                as_kind(x, self.tensor_class) if isinstance(x, np.ndarray) else x for x in slots
            ]
        held = [(i, wrap(self._cast(self.slots[i]))) for i in self._held]
        for i, value in [*zip(self.free, inputs, strict=False), *held]:
            slots[i] = as_kind(value, self.tensor_class) if isinstance(value, Tensor) else value
        args, keywords = rebuild([self.inputs, self.keywords], slots)
        return args, keywords

    def _call(
        self, inputs: Sequence[Any], stand_ins: list[Tensor], undo: Any = None
    ) -> list[Tensor]:
        """`undo` comes with the first call, which also looks for writes to the arguments."""
        args, keywords = self.arguments(inputs)
        before = _contents(args, keywords) if undo else {}
        with self.rehearsal:
            for tensor in self._state:
                value = value_of(tensor)
                is_float = value.dtype.kind in "fc"
                set_contents(tensor, Contents(self._cast(value) if is_float else value))
            for (_, tensor), stand_in in zip(
                self.parameters, stand_ins[len(self.free) :], strict=True
            ):
                set_contents(tensor, contents_of(stand_in))
            try:
                result = self.f(*args, **keywords)
                outputs = [_as_output(x) for x in leaves(result) if x is not None]
            finally:
                if undo is not None:  # It began inside this rehearsal, so it must end inside it.
                    undo.close()
        after = _contents(args, keywords) if undo else {}
        for label in before:
            if after.get(label) != before[label]:
                raise BrokenRule(WRITES.format("the function", label))
        return [out for out in outputs if out.dtype.kind in "fc"]

    def discover(self) -> bool:
        """Run once, to find what no name leads to. False if `f` only hands back its inputs."""
        discovery, given = Discovery(), [leaf(array) for array in self.arrays]
        with observing(discovery), observing(PurityGuard()):
            outputs = self._call(given, given, discovery.undo)
        known = {id(tensor) for tensor in self._state}
        new = [tensor for tensor in discovery.parameters(outputs) if id(tensor) not in known]
        modules = [(type(module).__name__, module) for module in discovery.modules.values()]
        if new or any(id(tensor) not in known for _, tensor in tensors_of(modules)):
            named = [*referred_to(self.f, self.inputs, through_attributes=True), *modules]
            names = {id(tensor): name for name, tensor in tensors_of(named)}
            found = [(names.get(id(x)) or x.name or f"of shape {x.shape}", x) for x in new]
            self.parameters += [] if self._has_params else found
            modules = [
                next((pair for pair in named if pair[1] is x), (name, x)) for name, x in modules
            ]
            self._protect([*self._owners, *modules, *found])
        checked = {id(tensor) for _, tensor in self.parameters}
        for name, tensor in tensors_of(self._owners):
            if tensor.requires_grad and id(tensor) not in checked:
                reason = "it is not among params" if self._has_params else "it is not in the graph"
                self.skipped[f"parameter {name}"] = reason
            elif not tensor.requires_grad and isinstance(tensor, Parameter):
                self.skipped[f"parameter {name}"] = "it is frozen"
        return not outputs or not {*map(node_of, outputs)} <= {*map(node_of, given)}

    def include_integers(self) -> None:
        """Differentiate integer inputs too, unless they serve as labels, indices or settings."""
        # With nothing else to differentiate, Python ints and boolean arrays are candidates too.
        no_floats = not self.free and not self.parameters
        candidates = [
            x for x in self.inputs if isinstance(x, np.ndarray) or (no_floats and type(x) is int)
        ]
        # An adapter is one op, so the graph cannot show which of its integers are labels. But a
        # function given to `from_gradient` has a gradient for its first argument.
        if self._is_adapter and not no_floats:
            candidates = [] if self._has_settings else [self.inputs[0]]
        for i, x in enumerate(leaves(self.inputs)):
            if dtype_kind(x) in "iu" + "b" * no_floats and any(x is y for y in candidates):
                self.free = sorted([*self.free, i])
                if not self._affects_output(self.free.index(i)):
                    self.free.remove(i)
            if i not in self.free and dtype_kind(x) in "biu" and isinstance(x, np.ndarray):
                self.skipped[self.labels[i]] = "it holds labels, indices or a mask"

    def _affects_output(self, array: int) -> bool:
        try:
            outputs, given = self.run(self.arrays, True)
        except Exception:  # `f` needs integers here.
            return False
        return node_of(given[array]) in ancestry(*filter(None, map(node_of, outputs)))

    def leave_out_data(self) -> None:
        """Stop differentiating the inputs for which `from_gradient` was given no derivative."""
        outputs, given = self.run(self.arrays, True)
        for slot, tensor in zip(list(self.free), given, strict=False):
            try:
                for output in filter(node_of, outputs):
                    gradients(output, tensor, np.ones(output.shape))
            except Exception as error:  # Any other fault is raised by the check itself.
                is_labels = isinstance(error, LeftAsNone) and dtype_kind(self.slots[slot]) in "biu"
                if is_labels or isinstance(error, NoDerivative):
                    self._skip(slot, "no derivative was given for it")


def _contents(args: Sequence[Any], keywords: dict[str, Any]) -> dict[str, Any]:
    """By label: the bytes of each array and Tensor among the arguments."""
    arrays = [(label, value_of(x)) for label, x in labelled_inputs(args, keywords)]
    return {label: x.tobytes() for label, x in arrays if isinstance(x, np.ndarray)}


def _as_output(x: Any) -> Tensor:
    # A new Tensor, since `x` may be a parameter that is about to be restored.
    return wrap(value_of(x), node_of(x)) if isinstance(x, Tensor) else as_tensor(x)


class PurityGuard(Observer):
    """Raises if a forward function or a rule changes an array that it was given."""

    def forward(self, op: Primitive, run: Run, args: Sequence[Any], options: Options) -> Any:
        return _run_checked(op, "the forward function", run, [], args, options)

    def rule(self, node: Node, run: Run, args: Sequence[Any], options: Options, at: int) -> Any:
        assert node.op is not None
        # Gradients are often read-only, and NumPy's own error would not name the op.
        args = [
            x.copy() if isinstance(x, np.ndarray) and not x.flags.writeable else x for x in args
        ]
        return _run_checked(node.op, "a rule", run, ["grad", "out"], args, options)


def _run_checked(
    op: Primitive, role: str, run: Run, first: list[str], args: Sequence[Any], options: Options
) -> Any:
    """Call `run`, whose arguments are those named `first` and then the op's inputs."""
    names = [*first, *[f"input {position}" for position in range(len(args))]]
    if isinstance(run, Flat):  # Either half of a `custom_vjp`, whose arguments may be nested.
        role = run.role
        names = [f"array {position}, of shape {np.shape(x)}" for position, x in enumerate(args)]
    else:
        role = f"{role} of {op.name}"
    given = dict(zip(names, args, strict=False)) | options
    before = {k: all_examples(x).tobytes() for k, x in given.items() if isinstance(x, np.ndarray)}
    if isinstance(run, Isolated):  # Unwrap it, so that a write shows which argument it hit.
        result = copied(run.unguarded(*args, **options))
    else:
        result = run(*args, **options)
    for name, content in before.items():
        if all_examples(given[name]).tobytes() != content:
            raise GradientError(WRITES.format(role, name), op=op.name)
    return result
