"""PyTorch's options that our functions and classes lack, and the order of its arguments."""

import functools
import inspect
from typing import Any, cast

from ...ops.aliases import Function

REDUCTION = "size_average reduce reduction"
OF_LABELS = "size_average ignore_index reduce reduction"
OF_TABLES = "max_norm norm_type scale_grad_by_freq sparse"
_ANY = object()

# For each option: the value that asks for nothing, and what to write in place of another.
_LACKING: dict[str, tuple[Any, str]] = {
    "reduce": (None, "For reduce=False, pass reduction='none'. Leave out reduce=True."),
    "size_average": (None, "Pass reduction='mean' for True, and reduction='sum' for False."),
    **dict.fromkeys(["foreach", "norm_type"], (_ANY, "")),  # They change no result.
    **dict.fromkeys(["static_k", "static_v"], (None, "Use F.scaled_dot_product_attention.")),
    "_freeze": (False, "Write nn.Embedding.from_pretrained(weight)."),
    "_weight": (None, "Write nn.Embedding.from_pretrained(weight, freeze=False)."),
    "antialias": (False, "To shrink an image smoothly, pass mode='area'."),
    "assign": (False, "Leave it out: the values are copied into the model's own Tensors."),
    "enable_gqa": (False, "Pass key.repeat_interleave(groups, dim=-3), and the same of value."),
    "epoch": (None, "Call step() once for each epoch."),
    "max_norm": (None, "After each step, rescale the rows of the weight under torch.no_grad()."),
    "out": (None, "Write out.copy_() of the result."),
    "scale_grad_by_freq": (False, "Divide the rows of weight.grad by the indices' bincount."),
    "sparse": (False, "Leave it out."),
    "weight": (None, "Pass reduction='none', and weight the losses yourself."),
}


def accepting(function: Function, names: str) -> Function:
    """`function`, with `names` after its positional parameters, as PyTorch's has them.

    A name is one of its own keyword-only parameters, or an option that it lacks.
    """
    own = inspect.signature(function).parameters
    positional = [x for x in own.values() if x.kind is x.POSITIONAL_OR_KEYWORD]
    count, later = len(positional), names.split()
    lacking = {name: _LACKING[name] for name in later if name not in own}

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        if len(args) > count:
            moved = dict(zip(later, args[count:], strict=False))
            if len(args) > count + len(later) or moved.keys() & options.keys():
                raise TypeError(f"{function.__qualname__} got too many positional arguments.")
            args, options = args[:count], options | moved
        if not options:
            return function(*args)
        for name, (neutral, advice) in lacking.items():
            value = options.pop(name, None)
            if neutral is not _ANY and value is not None and (neutral is None or value):
                raise NotImplementedError(f"PyTorch's option {name} is not supported. {advice}")
        return function(*args, **options)

    return cast(Function, call)
