"""JAX, which differentiates a function of the weights."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .workloads import BLOCKS, HEADS, VOCABULARY, Job, Step, Train, Workload

Weights = dict[str, Any]
State = tuple[Any, ...]
"""The weights, and then whatever the optimiser keeps."""


def linear(w: Weights, layer: object, x: Any) -> Any:
    return x @ w[f"{layer}.weight"].T + w[f"{layer}.bias"]


def _mlp(xp: Any, workload: Workload, w: Weights, x: Any) -> Any:
    last = len(workload.sizes) - 2
    for i in range(last + 1):
        x = linear(w, 2 * i, x)
        x = xp.tanh(x) if workload.is_regression else x if i == last else xp.maximum(x, 0)
    return x


def _cnn(jax: Any, w: Weights, x: Any) -> Any:
    x = x.transpose(0, 2, 3, 1)  # Channels last is XLA's fast layout on a CPU.
    for layer in (0, 3):
        kernel, axes = w[f"{layer}.weight"].transpose(2, 3, 1, 0), ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=axes)
        x = jax.nn.relu(x + w[f"{layer}.bias"])
        n, height, width, channels = x.shape
        x = x.reshape(n, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4))
    return linear(w, 7, x.transpose(0, 3, 1, 2).reshape(len(x), -1))


def _gpt(jax: Any, w: Weights, tokens: Any) -> Any:
    def norm(layer: str, x: Any) -> Any:
        return jax.nn.standardize(x, epsilon=1e-5) * w[f"{layer}.weight"] + w[f"{layer}.bias"]

    x = w["tokens.weight"][tokens] + w["positions.weight"]
    for block in (f"blocks.{i}" for i in range(BLOCKS)):
        qkv = linear(w, f"{block}.qkv", norm(f"{block}.norm1", x))
        heads = [part.reshape(*tokens.shape, HEADS, -1) for part in jax.numpy.split(qkv, 3, -1)]
        mixed = jax.nn.dot_product_attention(*heads, is_causal=True)
        x = x + linear(w, f"{block}.project", mixed.reshape(x.shape))
        hidden = jax.nn.gelu(linear(w, f"{block}.up", norm(f"{block}.norm2", x)))
        x = x + linear(w, f"{block}.down", hidden)
    return linear(w, "head", norm("norm", x)).reshape(-1, VOCABULARY)


def _loss(jax: Any, workload: Workload, w: Weights, x: Any, y: Any) -> Any:
    network = {"cnn": _cnn, "gpt": _gpt}.get(workload.name)
    out = network(jax, w, x) if network else _mlp(jax.numpy, workload, w, x)
    if workload.is_regression:
        return ((out - y) ** 2).mean()
    return -jax.numpy.take_along_axis(jax.nn.log_softmax(out), y[:, None], axis=1).mean()


def _start(workload: Workload) -> State:
    w = {key: array.copy() for key, array in workload.weights.items()}
    if workload.is_regression:
        return (w,)
    return w, *[{key: np.zeros_like(array) for key, array in w.items()} for _ in range(2)], 0.0


def _sgd(rate: float, grads: Weights, w: Weights) -> State:
    return ({key: w[key] - rate * grads[key] for key in w},)


def adam(xp: Any, rate: float, grads: Weights, state: State) -> State:
    w, mean, square, count = state
    count += 1
    mean = {key: 0.9 * mean[key] + 0.1 * grad for key, grad in grads.items()}
    square = {key: 0.999 * square[key] + 0.001 * grad * grad for key, grad in grads.items()}
    scale = {key: xp.sqrt(square[key] / (1 - 0.999**count)) + 1e-8 for key in w}
    w = {key: w[key] - rate / (1 - 0.9**count) * mean[key] / scale[key] for key in w}
    return w, mean, square, count


def _update(jax: Any, workload: Workload) -> Callable[[State, Any, Any], tuple[State, Any]]:
    """A function from the state and a batch to the next state and the loss."""

    def update(state: State, x: Any, y: Any) -> tuple[State, Any]:
        value, grads = jax.value_and_grad(lambda w: _loss(jax, workload, w, x, y))(state[0])
        if workload.is_regression:
            return _sgd(workload.rate, grads, *state), value
        return adam(jax.numpy, workload.rate, grads, state), value

    return update


def _import_jax(workload: Workload) -> Any:
    import jax

    jax.config.update("jax_enable_x64", workload.is_regression)
    if workload.sizes:  # A hand-over to another thread costs a small call more than it saves.
        jax.config.update("jax_cpu_enable_async_dispatch", False)
    return jax


def jitted_jax(workload: Workload) -> Step:
    jax = _import_jax(workload)
    compiled = jax.jit(_update(jax, workload), donate_argnums=0)
    state, batches = jax.device_put((_start(workload), workload.batches))

    def step(number: int) -> float:
        nonlocal state
        state, value = compiled(state, *batches[number])
        return float(value)

    return step


def scanned_jax(job: Job) -> Train:
    """An epoch is one call. Gathering its rows before the scan is no faster than inside."""
    jax = _import_jax(job.workload)
    update = _update(jax, job.workload)
    unroll = 2 if job.workload.is_regression else 1  # It pays only for the smallest model.

    def epoch(state: State, x: Any, y: Any, batches: Any) -> tuple[State, Any]:
        state, losses = jax.lax.scan(
            lambda now, rows: update(now, x[rows], y[rows]), state, batches, unroll=unroll
        )
        return state, losses.mean()

    compiled = jax.jit(epoch, donate_argnums=0)  # Every model of the job shares it.
    data = jax.device_put(job.data)

    def train() -> list[float]:
        state, losses = jax.device_put(_start(job.workload)), []
        for order in job.orders():
            state, loss = compiled(state, *data, order.reshape(-1, job.batch_size))
            losses.append(float(loss))
        return losses

    return train
