"""Our transforms, with PyTorch's arguments. `inputs` is a Tensor, or a tuple of `func`'s arguments.

Results are recorded only with `create_graph`. `vectorize` and `strategy` change no result.
"""

from collections.abc import Callable
from typing import Any

from ... import transforms
from ...core.mode import use_mode
from ...ops.trees import leaves
from ...transforms.evaluation import Evaluation, pull_back

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Function = Callable[..., Any]


def jacobian(
    func: Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The derivative of each output in each input, nested in that order."""
    with _recording(create_graph, strict):
        return transforms.jacobian(_of_one(func, inputs))(inputs)


def hessian(
    func: Function,
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a function that gives one number."""
    with _recording(create_graph, strict):
        return transforms.hessian(_of_one(func, inputs))(inputs)


def vjp(
    func: Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The outputs, and `v` times the Jacobian."""
    with _recording(create_graph, strict):
        call = Evaluation(_of_one(func, inputs), 0, (inputs,), {}, v)
        shares = call.pull_back(leaves(_or_one(v, call.result)), call.recorded)
        return call.exported(call.result, call.outputs), call.exported(call.argument, shares)


def jvp(
    func: Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The outputs, and the Jacobian times `v`."""
    with _recording(create_graph, strict):
        call = Evaluation(_of_one(func, inputs), 0, (inputs,), {}, v)
        products = pull_back(*call.transposed(), leaves(_or_one(v, inputs)), call.recorded)
        return call.exported(call.result, call.outputs), call.exported(call.result, products)


def hvp(
    func: Function, inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """The output, and the Hessian times `v`."""
    with _recording(create_graph, strict):
        both = transforms.value_and_grad(_of_one(func, inputs))
        call = Evaluation(lambda x: both(x)[::-1], 0, (inputs,), {}, v, has_aux=True)
        products = call.pull_back(leaves(_or_one(v, inputs)), call.recorded)
        return call.aux, call.exported(call.argument, products)


vhp = hvp  # A Hessian is symmetric.


def _recording(create_graph: bool, strict: bool) -> use_mode:
    if strict:
        raise NotImplementedError("an input that is not used gets zeros. Leave out strict=True.")
    return use_mode(recording=create_graph)


def _of_one(func: Function, inputs: Any) -> Function:
    """`func`, taking its arguments as one."""
    return (lambda arguments: func(*arguments)) if isinstance(inputs, tuple) else func


def _or_one(v: Any, like: Any) -> Any:
    if v is None and (isinstance(like, tuple) or like.numel() != 1):
        raise ValueError("v can be left out only for a single number. Pass it.")
    return like.new_ones(like.shape) if v is None else v
