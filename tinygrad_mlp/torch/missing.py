"""Errors for names that PyTorch has and we lack, each with the nearest thing that we have."""

import functools
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ..ops.common import TABLE
from ..ops.protocols import WITHOUT_DERIVATIVE

_OWN = __name__.rpartition(".")[0]

_SCATTER = (
    "To add, use scatter_add. For the maximum of the rows in each of n groups, write "
    "`maxima = torch.stack([src[groups == i].amax(0) for i in range(n)])`."
)

# What to write in place of the names that programs use most, with their paths below `torch`.
_BY_ADVICE = {
    "Leave it out, or for speed write tg.jit(f), which also takes a Module.": "compile jit",
    "Write tg.export_onnx(path, model, *example_inputs).": "onnx",
    "Use tg.grad, tg.vmap, tg.jacobian and tg.nn.functional_call.": "func vmap",
    "Use tg.jvp.": "autograd.forward_ad",
    "Write tg.testing.gradcheck(f, *inputs).": "autograd.gradcheck autograd.gradgradcheck",
    "Write `with tg.detect_anomaly():`.": "autograd.set_detect_anomaly autograd.detect_anomaly",
    "Write tg.recompute(f)(x).": "utils.checkpoint",
    "Call scipy.special's functions on Tensors.": "special erfc Tensor.erfc xlogy Tensor.xlogy",
    "Write torch.set_default_dtype(torch.float32).": "set_default_tensor_type",
    "Use torch.float32.": "bfloat16 Tensor.bfloat16 nn.Module.bfloat16",
    "Write torch.manual_seed(seed).": "random seed initial_seed",
    "Checkpoints of tg.save that have the optimiser hold the random stream too.": (
        "get_rng_state set_rng_state"
    ),
    _SCATTER: "scatter_reduce Tensor.scatter_reduce Tensor.scatter_reduce_",
    "Write t = t.reshape(shape).": "Tensor.resize_ Tensor.resize_as_",
    "Write t[indices] = values.": "Tensor.index_put_",
    "Write t.amin(dim), t.amax(dim).": "aminmax Tensor.aminmax",
    "Write t - t.trunc().": "frac Tensor.frac",
    "Use torch.complex64.": "chalf complex32 Tensor.chalf",
    "Write torch.arange(start, end + step, step).": "range",
    "Use torch.linalg's function of this name.": "cholesky qr Tensor.cholesky Tensor.qr",
    "For the pair of values and indices, write t.max(dim).": "Tensor.values Tensor.indices",
    "Leave out memory_format=.": "contiguous_format channels_last",
    "Save the weights as safetensors, and read them with torch.load.": "hub",
    "Time the program with Python's cProfile.": "profiler autograd.profiler",
    "Keep the numbers in a list, and plot them with Matplotlib.": "utils.tensorboard",
    "Training runs in one process, so leave it out.": "distributed nn.parallel",
    "Keep a deepcopy of the model, and lerp_ its parameters after each step.": "optim.swa_utils",
    "Use Python's multiprocessing. Tensors are copied between processes.": "multiprocessing",
    "Call register_hook on the module's output, from a forward hook.": (
        "nn.Module.register_full_backward_hook nn.Module.register_backward_hook"
    ),
    "Write F.group_norm(x, x.shape[1], weight, bias).": "nn.functional.instance_norm",
    "Write tg.norm(a - b, dim=-1).": "nn.PairwiseDistance nn.functional.pairwise_distance",
    "In forward, write F.linear(x, w / np.linalg.norm(w, 2), b).": "nn.utils.spectral_norm",
    "In forward, write F.linear(x, gain * F.normalize(w, dim=1), b).": "nn.utils.weight_norm",
    "Everything runs on the CPU, so leave it out.": """
        amp autocast xpu mps set_float32_matmul_precision set_default_device cuda.synchronize
        cuda.amp backends.cuda get_num_threads set_num_interop_threads
        cuda.set_device cuda.current_device cuda.get_device_name nn.DataParallel Tensor.pin_memory
    """,
}

EQUIVALENTS = {path: advice for advice, paths in _BY_ADVICE.items() for path in paths.split()}

# Not every namesake will do: `np.nanmedian` averages two middle elements, and PyTorch's picks one.
_SAME_IN_NUMPY = """
    arccosh arcsinh argwhere atleast_1d atleast_2d atleast_3d bitwise_left_shift bitwise_right_shift
    broadcast_shapes copysign diagflat dsplit dstack fix fliplr flipud fmax fmin gcd heaviside
    hsplit i0 inner isneginf isposinf lcm logaddexp2 nextafter ravel signbit sinc trapezoid
    unravel_index vsplit linalg.cond linalg.eig linalg.eigvals linalg.tensorinv
    linalg.tensorsolve linalg.vecdot
""".split()  # noqa: SIM905
_COMPOSE = "Compose it, or write a tg.primitive."
_LAST_RESORT = {
    **dict.fromkeys(("", "Tensor", "fft", "linalg", "nn.functional"), _COMPOSE),
    "nn": "Write it as a subclass of nn.Module.",
    "optim": "Adam is a good start for most models.",
    "optim.lr_scheduler": "LambdaLR takes any schedule as a function.",
    "distributions": "Write it as a subclass of Distribution.",
}


@functools.cache  # `hasattr` comes here too.
def _explanation(holder: Any, owner: str, name: str) -> str:
    """`holder` is a module or class of ours, and `owner` the path of PyTorch's below `torch`."""
    advice = EQUIVALENTS.get(f"{owner}.{name}".lstrip(".")) or _nearest(holder, owner, name)
    advice += " Import tinygrad_mlp as tg." if "tg." in advice else ""
    return f"{holder.__name__} has no attribute {name!r}. {advice}".strip()


def _nearest(holder: Any, owner: str, name: str) -> str:
    import difflib  # On first use, which keeps our own import quick.

    offered = [each for each in getattr(holder, "__all__", dir(holder)) if not each.startswith("_")]
    if owner == "Tensor" and name.endswith("_") and name[:-1] in offered:
        return f"Write t = t.{name[:-1]}(...), or t.copy_() of that."
    if owner == "Tensor" and inspect.isfunction(vars(sys.modules[_OWN]).get(name)):
        return f"Write torch.{name}(t, ...)."
    if (path := f"{owner}.{name}".removeprefix("Tensor").lstrip(".")) in _SAME_IN_NUMPY:
        function = operator.attrgetter(path)(np)
        if function in TABLE or function in WITHOUT_DERIVATIVE:
            return f"Use np.{path}, which takes Tensors, with NumPy's arguments."
        return f"Use np.{path} on arrays, as from t.numpy(). For a gradient, write a tg.primitive."
    close = ", ".join(difflib.get_close_matches(name, offered, cutoff=0.8))
    spelling = f"Names that are spelled much like it: {close}." if close else ""
    return f"{_LAST_RESORT.get(owner, '')} {spelling}".strip()


def no_attribute(holder: Any, owner: str, name: str) -> AttributeError:
    """The error for a `__getattr__` to raise. `owner` is the holder's path below `torch`."""
    if name.startswith("_"):
        return AttributeError(f"{holder.__name__} has no attribute {name!r}.")
    # With an empty `name`, Python adds no guess of its own to the message.
    return AttributeError(_explanation(holder, owner, name), name="")


def explain_missing(module: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` for a module of ours. Hide it from type checkers, or any name passes."""

    def __getattr__(name: str) -> NoReturn:
        raise no_attribute(sys.modules[module], _path(module), name)

    return __getattr__


def no_module(module: str) -> ImportError:
    """The error for the import of a submodule that PyTorch has, and we do not."""
    parent, _, name = module.rpartition(".")
    return ImportError(_explanation(sys.modules[parent], _path(parent), name), name=module)


def _path(module: str) -> str:
    return module.removeprefix(_OWN).lstrip(".")
