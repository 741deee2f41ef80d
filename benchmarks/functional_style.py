"""JAX and HIPS autograd, which differentiate a function of the weights, and NumPy by hand."""

from typing import Any

import numpy as np

from .workloads import ADAM_RATE, BLOCKS, HEADS, SGD_RATE, VOCABULARY, Step, Workload

Weights = dict[str, Any]


def _linear(w: Weights, layer: object, x: Any) -> Any:
    return x @ w[f"{layer}.weight"].T + w[f"{layer}.bias"]


def _mlp(xp: Any, workload: Workload, w: Weights, x: Any) -> Any:
    last = len(workload.sizes) - 2
    for i in range(last + 1):
        x = _linear(w, 2 * i, x)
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
    return _linear(w, 7, x.transpose(0, 3, 1, 2).reshape(len(x), -1))


def _gpt(jax: Any, w: Weights, tokens: Any) -> Any:
    def norm(layer: str, x: Any) -> Any:
        return jax.nn.standardize(x, epsilon=1e-5) * w[f"{layer}.weight"] + w[f"{layer}.bias"]

    x = w["tokens.weight"][tokens] + w["positions.weight"]
    for block in (f"blocks.{i}" for i in range(BLOCKS)):
        qkv = _linear(w, f"{block}.qkv", norm(f"{block}.norm1", x))
        heads = [part.reshape(*tokens.shape, HEADS, -1) for part in jax.numpy.split(qkv, 3, -1)]
        mixed = jax.nn.dot_product_attention(*heads, is_causal=True)
        x = x + _linear(w, f"{block}.project", mixed.reshape(x.shape))
        hidden = jax.nn.gelu(_linear(w, f"{block}.up", norm(f"{block}.norm2", x)))
        x = x + _linear(w, f"{block}.down", hidden)
    return _linear(w, "head", norm("norm", x)).reshape(-1, VOCABULARY)


def _adam(xp: Any, w: Any, grad: Any, mean: Any, square: Any, count: Any) -> tuple[Any, Any, Any]:
    mean, square = 0.9 * mean + 0.1 * grad, 0.999 * square + 0.001 * grad * grad
    scale = xp.sqrt(square / (1 - 0.999**count)) + 1e-8
    return w - ADAM_RATE / (1 - 0.9**count) * mean / scale, mean, square


def _start(workload: Workload) -> tuple[Any, ...]:
    """The weights and the optimiser's state."""
    w = workload.weights()
    if workload.is_regression:
        return (w,)
    return w, *[{key: np.zeros_like(array) for key, array in w.items()} for _ in range(2)], 0.0


def _updated(xp: Any, state: tuple[Any, ...], grads: Weights) -> tuple[Any, ...]:
    if len(state) == 1:
        return ({key: w - SGD_RATE * grads[key] for key, w in state[0].items()},)
    w, mean, square, count = state
    new = {key: _adam(xp, w[key], grads[key], mean[key], square[key], count + 1) for key in w}
    return *[{key: parts[i] for key, parts in new.items()} for i in range(3)], count + 1


def jitted_jax(workload: Workload) -> Step:
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", workload.is_regression)
    if workload.sizes:  # A hand-over to another thread costs a small step more than it saves.
        jax.config.update("jax_cpu_enable_async_dispatch", False)

    def loss(w: Weights, x: Any, y: Any) -> Any:
        network = {"cnn": _cnn, "gpt": _gpt}.get(workload.name)
        out = network(jax, w, x) if network else _mlp(jnp, workload, w, x)
        if workload.is_regression:
            return jnp.mean((out - y) ** 2)
        return -jnp.take_along_axis(jax.nn.log_softmax(out), y[:, None], axis=1).mean()

    def train(state: Any, x: Any, y: Any) -> Any:
        value, grads = jax.value_and_grad(loss)(state[0], x, y)
        return _updated(jnp, state, grads), value

    compiled = jax.jit(train, donate_argnums=0)
    state, batches = jax.device_put((_start(workload), workload.batches()))

    def step(number: int) -> float:
        nonlocal state
        state, value = compiled(state, *batches[number])
        return float(value)

    return step


def hips_autograd(workload: Workload) -> Step:
    import autograd
    import autograd.numpy as anp

    @autograd.value_and_grad
    def loss(w: Weights, x: Any, y: Any) -> Any:
        out = _mlp(anp, workload, w, x)
        if workload.is_regression:
            return anp.mean((out - y) ** 2)
        out = out - autograd.tracer.getval(out).max(axis=1, keepdims=True)
        return anp.mean(anp.log(anp.sum(anp.exp(out), axis=1)) - out[np.arange(len(y)), y])

    state, batches = _start(workload), workload.batches()

    def step(number: int) -> float:
        nonlocal state
        value, grads = loss(state[0], *batches[number])
        grads = {key: grad.astype(workload.dtype, copy=False) for key, grad in grads.items()}
        state = _updated(np, state, grads)
        return float(value)

    return step


def by_hand(workload: Workload) -> Step:
    """Backpropagation derived on paper, with no checks and no graph."""
    parameters, batches = list(workload.weights().values()), workload.batches()
    layers = list(zip(parameters[::2], parameters[1::2], strict=True))
    moments = [(np.zeros_like(w), np.zeros_like(w)) for w in parameters]
    regression, count = workload.is_regression, 0

    def step(number: int) -> float:
        nonlocal count
        x, y = batches[number]
        inputs = []
        for weight, bias in layers:
            inputs.append(x)
            x = x @ weight.T + bias
            x = np.tanh(x) if regression else np.maximum(x, 0) if len(inputs) < len(layers) else x
        if regression:
            error = x - y
            loss, grad = (error * error).sum() / x.size, error * (2 / x.size) * (1 - x * x)
        else:
            grad, rows = np.exp(x - x.max(axis=1, keepdims=True)), np.arange(len(y))
            grad /= grad.sum(axis=1, keepdims=True)
            loss = -np.log(grad[rows, y]).sum() / len(y)
            grad[rows, y] -= 1
            grad /= len(y)

        grads = []
        for (weight, _), x in zip(layers[::-1], inputs[::-1], strict=True):
            grads += [grad.sum(axis=0), grad.T @ x]
            if x is not inputs[0]:
                grad = (grad @ weight) * (1 - x * x if regression else x > 0)
        count += 1
        for w, grad, (mean, square) in zip(parameters, grads[::-1], moments, strict=True):
            if regression:
                w -= SGD_RATE * grad
                continue
            mean += 0.1 * (grad - mean)
            square += 0.001 * (grad * grad - square)
            scale = np.sqrt(square / (1 - 0.999**count)) + 1e-8
            w -= ADAM_RATE / (1 - 0.9**count) * mean / scale
        return float(loss)

    return step
