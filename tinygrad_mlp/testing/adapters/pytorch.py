"""PyTorch's functions and modules."""

import importlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import nn
from ...core.conversion import Array
from ...ops.errors import NotDifferentiableError
from ...ops.random import generator
from ..setup.arguments import BrokenRule
from .adapter import Autodiff, Binding, Function


def from_torch(f: Any) -> Callable[..., Any]:
    """A function of Tensors whose values and derivatives, of any order, come from PyTorch.

    `f` is a `torch.autograd.Function`, its `.apply`, or any function of PyTorch's tensors. For a
    `torch.nn.Module` or one of its methods, the result is an `nn.Module` with copies of its
    parameters and buffers, under the same names. Code that refuses float64 is run in float32.

    A Python float among arrays is a setting. If some inputs of a check are PyTorch tensors that
    require a gradient, the others are constants. Parameters that `f` closes over are skipped.
    Higher orders need a `backward` that PyTorch records. It runs after a second forward pass, with
    the same random numbers. Code that updates an argument in place must be given a `.clone()`.
    """
    torch = sys.modules.get("torch")
    if torch is None:
        raise TypeError("from_torch takes PyTorch's code, but torch has not been imported.")
    if isinstance(f, torch.nn.Module):
        return TorchModule(f)
    if isinstance(owner := getattr(f, "__self__", None), torch.nn.Module):
        return TorchModule(owner, f.__name__)
    is_function = isinstance(f, type) and issubclass(f, torch.autograd.Function)
    return _Torch(f.apply if is_function else f, "from_torch")


class _Torch(Autodiff):
    """Its last input is a seed, so that both passes draw the same random numbers."""

    may_skip_gradients = True
    conjugate_remedy = (
        "A conjugate is missing. In PyTorch, a backward gives grad * derivative.conj(), and the "
        "gradient of a real function is ∂loss/∂x + i ∂loss/∂y."
    )

    def outputs(self, binding: Binding, values: list[Any]) -> list[Any]:
        binding.labels.append("the seed")
        return super().outputs(binding, [*values, generator().integers(2**62, size=1)])

    def function(self, binding: Binding) -> Function:
        torch, call = sys.modules["torch"], super().function(binding)

        def seeded(values: list[Any]) -> list[Any]:
            torch.default_generator.manual_seed(int(values[-1]))
            return [*map(torch.as_tensor, call(values[:-1]))]

        return seeded

    def run(self, function: Function, arrays: list[Array]) -> list[Array]:
        torch = sys.modules["torch"]
        state = torch.get_rng_state()
        try:
            with torch.enable_grad():
                outputs = function([*map(torch.from_numpy, arrays)])
        finally:
            torch.set_rng_state(state)
        outputs = [x.float() if x.dtype == torch.bfloat16 else x for x in outputs]
        return [x.detach().to_dense().numpy(force=True).copy() for x in outputs]

    def pullback(self, function: Function, wanted: list[int], count: int) -> Function:
        torch = sys.modules["torch"]

        def pulled(values: list[Any]) -> list[Any]:
            is_recorded = any(x.requires_grad for x in values)
            inputs = values[:count]
            for at in wanted:
                inputs[at] = (
                    inputs[at] if inputs[at].requires_grad else inputs[at].detach().requires_grad_()
                )
            floats = [x for x in function(inputs) if x.is_floating_point() or x.is_complex()]
            pairs = [(x, grad.to(x.dtype)) for x, grad in zip(floats, values[count:], strict=True)]
            pairs = [(x, grad.clone()) for x, grad in pairs if x.requires_grad]
            if is_recorded:
                pairs = [(x, grad.requires_grad_()) for x, grad in pairs]
            targets = [inputs[at] for at in wanted]
            if not pairs:
                return [*map(torch.zeros_like, targets)]
            outputs, grads = zip(*pairs, strict=True)
            options = {"create_graph": is_recorded, "materialize_grads": True}
            if not is_recorded and _reaches_a_parameter(outputs):
                self.precision.has_own_parameters = True
            versions = [grad._version for grad in grads]  # noqa: SLF001
            shares = list(torch.autograd.grad(outputs, targets, grads, **options))
            if versions != [grad._version for grad in grads]:  # noqa: SLF001
                raise BrokenRule(
                    f"the backward of {self.__name__} changed its upstream gradient in place, "
                    "which other ops still need. Write `a = a * b`, not `a *= b` or `a.mul_(b)`."
                )
            if is_recorded:
                self._check_recorded(shares, grads)
            return shares

        return pulled

    def _check_recorded(self, shares: list[Any], grads: tuple[Any, ...]) -> None:
        """A share depends on the upstream gradient. If its graph does not, PyTorch would give 0."""
        torch = sys.modules["torch"]
        for share in shares:
            if not share.any():
                continue
            links = [None]
            if share.requires_grad:
                links = torch.autograd.grad(
                    share.sum().real, grads, retain_graph=True, allow_unused=True
                )
            if all(link is None for link in links):
                raise NotDifferentiableError(
                    f"{self.__name__} has a first derivative only: PyTorch does not record its "
                    "backward. Write that in PyTorch's ops, without once_differentiable or "
                    ".detach(), or stay with the first order."
                )


def _reaches_a_parameter(outputs: Sequence[Any]) -> bool:
    """The inputs are plain tensors, so any Parameter is one that the code closes over."""
    unexplored = [x.grad_fn for x in outputs]
    seen = set(unexplored)
    while unexplored:
        node = unexplored.pop()
        if isinstance(getattr(node, "variable", None), sys.modules["torch"].nn.Parameter):
            return True
        new = {each for each, _ in getattr(node, "next_functions", ())} - seen
        seen |= new
        unexplored += new
    return False


class TorchModule(nn.Module):
    """A PyTorch module, run on this one's parameters and buffers. The original never changes."""

    def __init__(self, module: Any, method: str = "__call__") -> None:
        self.training = module.training
        self._parameters = [name for name, _ in module.named_parameters()]
        self._statistics = [name for name, _ in module.named_buffers()]
        for name, tensor in (*module.named_parameters(), *module.named_buffers()):
            *path, last = name.split(".")
            holder: nn.Module = self
            for part in path:
                holder = vars(holder).setdefault(part, nn.Module())
            if name in self._parameters:
                setattr(
                    holder, last, nn.Parameter(_array(tensor)).requires_grad_(tensor.requires_grad)
                )
            else:
                holder.register_buffer(last, _array(tensor))
        self._adapter = _Torch(_Stateless(module, method), "from_torch")
        self._adapter.__name__ = type(module).__name__

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        state = dict([*self.named_parameters(), *self.named_buffers()])
        parameters = {name: state[name] for name in self._parameters}
        buffers = {name: state[name] for name in self._statistics}
        options = {"parameter": parameters, "buffer": buffers, "options": kwargs}
        result, updated = self._adapter(*args, training=self.training, **options)
        for name, value in updated.items():
            buffers[name].data = value.data.astype(buffers[name].dtype)
        return result


class _Stateless:
    """A module as a function of its state, which also returns its running statistics."""

    def __init__(self, module: Any, method: str) -> None:
        self.module, self.method = module, method

    def __call__(
        self, *args: Any, training: bool, parameter: Any, buffer: Any, options: Any
    ) -> Any:
        modes = {each: each.training for each in self.module.modules()}
        call = importlib.import_module("torch.func").functional_call
        try:
            if training != self.module.training:
                self.module.train(training)
            holder = sys.modules["torch"].nn.ModuleDict({"inner": self.module})
            holder.forward = getattr(self.module, self.method)  # `call` runs only a forward.
            state = {f"inner.{name}": x for name, x in (parameter | buffer).items()}
            result = call(holder, state, args, options)
        finally:
            for each, mode in modes.items():
                each.training = mode
        return result, {name: x.detach() for name, x in buffer.items() if training}


def _array(tensor: Any) -> Array:
    return np.array((tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy(force=True))
