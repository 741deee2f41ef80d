"""What a job needs of each contender, in the form in which that contender is fastest."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..functional_style import adam

Function = Callable[..., Any]
Call = Callable[[], Any]
RATE = 1e-3


class Network(NamedTuple):
    """A model and its loss, whose training step with Adam is timed."""

    module: Function  # From a library with `nn` to a module, whose `forward` gives the loss.
    loss: Function  # The same for JAX: from `jax`, the weights by name, and the batch.
    batch: tuple[np.ndarray, ...]
    is_ported: bool = False  # Whether we run it on `tinygrad_mlp.torch`, and not on `tinygrad_mlp`.


class Library(NamedTuple):
    xp: Any
    array: Function  # From a NumPy array.
    grad: Function  # In the first argument, which is an array or a list of them.
    scan: Function
    logsumexp: Function  # Of an array and an axis.
    add_at: Function  # `(like, rows, values)`: zeros, with each of the values added to its row.
    solve_lower: Function
    finish: Function  # From a function to the one that is timed.
    train: Callable[[Network], Call]


def first_weights(network: Network) -> dict[str, np.ndarray]:
    """The same for every contender."""
    import tinygrad_mlp.torch as torch

    torch.manual_seed(0)
    return {name: w.detach().numpy().copy() for name, w in network.module(torch).named_parameters()}


def _training_step(library: Any, network: Network, array: Function, **options: Any) -> Function:
    model = network.module(library).float()
    weights = {name: array(w) for name, w in first_weights(network).items()}
    model.load_state_dict(weights, strict=False)  # Buffers start alike.
    optimizer = library.optim.Adam(model.parameters(), RATE, **options)

    def step(*batch: Any) -> Any:
        optimizer.zero_grad()
        loss = model(*batch)
        loss.backward()
        optimizer.step()
        return loss

    return step


def _python_scan(f: Function, carry: Any, xs: Any = None, length: int = 0) -> tuple[Any, None]:
    for x in [None] * length if xs is None else xs:
        carry, _ = f(carry, x)
    return carry, None


def ours(backend: str | None = None) -> Library:
    import tinygrad_mlp as tg
    import tinygrad_mlp.torch as torch

    def add_at(like: Any, rows: Any, values: Any) -> Any:
        out = np.zeros_like(like)
        np.add.at(out, rows, values)
        return out

    def train(network: Network) -> Call:
        library, array = (torch, torch.from_numpy) if network.is_ported else (tg, np.asarray)
        step, batch = finish(_training_step(library, network, array)), [*map(array, network.batch)]
        return lambda: step(*batch).item()

    finish = (lambda f: f) if backend is None else partial(tg.jit, backend=backend)
    solve = partial(tg.linalg.solve_triangular, lower=True)
    return Library(np, np.asarray, tg.grad, tg.scan, tg.logsumexp, add_at, solve, finish, train)


def pytorch() -> Library:
    import torch

    def grad(f: Function) -> Function:
        """Quicker than `torch.func.grad`."""

        def gradient(x: Any, *args: Any) -> Any:
            leaves = [w.detach().requires_grad_() for w in (x if type(x) is list else [x])]
            grads = torch.autograd.grad(f(leaves if type(x) is list else leaves[0], *args), leaves)
            return list(grads) if type(x) is list else grads[0]

        return gradient

    def train(network: Network) -> Call:
        step = _training_step(torch, network, torch.from_numpy, fused=True)
        batch = [*map(torch.from_numpy, network.batch)]
        return lambda: step(*batch).item()

    def add_at(like: Any, rows: Any, values: Any) -> Any:
        return torch.zeros_like(like).index_add_(0, rows, values)

    array, solve = torch.from_numpy, partial(torch.linalg.solve_triangular, upper=False)
    return Library(
        torch, array, grad, _python_scan, torch.logsumexp, add_at, solve, lambda f: f, train
    )


def jitted_jax() -> Library:
    import jax

    jax.config.update("jax_enable_x64", True)  # Arrays keep the dtypes that they are given.

    def finish(f: Function) -> Function:
        compiled = jax.jit(f)
        return lambda *args: jax.block_until_ready(compiled(*args))

    def train(network: Network) -> Call:
        def update(state: Any, *batch: Any) -> Any:
            value, grads = jax.value_and_grad(partial(network.loss, jax))(state[0], *batch)
            return adam(jax.numpy, RATE, grads, state), value

        w = first_weights(network)
        moments = [{name: np.zeros_like(array) for name, array in w.items()} for _ in range(2)]
        state, batch = jax.device_put(((w, *moments, np.float32(0)), network.batch))
        compiled = jax.jit(update, donate_argnums=0)

        def step() -> float:
            nonlocal state
            state, value = compiled(state, *batch)
            return float(value)

        return step

    def add_at(like: Any, rows: Any, values: Any) -> Any:
        return jax.numpy.zeros_like(like).at[rows].add(values)

    solve = partial(jax.scipy.linalg.solve_triangular, lower=True)
    parts = jax.grad, jax.lax.scan, jax.nn.logsumexp, add_at, solve
    return Library(jax.numpy, jax.device_put, *parts, finish, train)


def jax_on_the_calling_thread() -> Library:
    """Which of the two is faster depends on the job."""
    import jax

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jitted_jax()


CONTENDERS: dict[str, Callable[[], Library]] = {
    "eager": ours,
    "native": partial(ours, "native"),
    "PyTorch": pytorch,
    "JAX": jitted_jax,
    "JAX, one thread calling": jax_on_the_calling_thread,
}


def timed(library: Library, function: Function, *arguments: Any) -> Call:
    """The call to time. An argument is a NumPy array, or a list of them."""
    given = [[*map(library.array, x)] if type(x) is list else library.array(x) for x in arguments]
    return partial(library.finish(function), *given)
