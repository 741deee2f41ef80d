"""Time a gradient through a 256 × 256 `fft2`, in double precision: python -m benchmarks.fourier

The loss is that of a phase mask, whose diffraction pattern is compared with a given one.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .derivatives import digest
from .processes import answer
from .report import Figures
from .rounds import serve_rounds, take_turns

MASK, PATTERN = np.random.default_rng(0).uniform(0, 3, (2, 256, 256))


def loss(xp: Any, pattern: Any, mask: Any) -> Any:
    return xp.mean((xp.abs(xp.fft.fft2(xp.exp(1j * mask))) / 256 - pattern) ** 2)


def ours(backend: str | None = None) -> Callable[[], Any]:
    import tinygrad_mlp as tg

    gradient = tg.grad(partial(loss, np, PATTERN))
    return partial(tg.jit(gradient, backend=backend) if backend else gradient, MASK)


def hips_autograd() -> Callable[[], Any]:
    import autograd

    return partial(autograd.grad(partial(loss, autograd.numpy, PATTERN)), MASK)


def pytorch() -> Callable[[], Any]:
    import torch

    mask, pattern = torch.tensor(MASK, requires_grad=True), torch.tensor(PATTERN)
    return lambda: torch.autograd.grad(loss(torch, pattern, mask), mask)[0]


def jitted_jax() -> Callable[[], Any]:
    import jax

    jax.config.update("jax_enable_x64", True)
    gradient = jax.jit(jax.grad(partial(loss, jax.numpy), argnums=1))
    pattern, mask = jax.device_put((PATTERN, MASK))
    return lambda: gradient(pattern, mask).block_until_ready()


CONTENDERS: dict[str, Callable[[], Callable[[], Any]]] = {
    "eager": ours,
    "jit": partial(ours, "numpy"),
    "native": partial(ours, "native"),
    "HIPS autograd": hips_autograd,
    "PyTorch": pytorch,
    "JAX": jitted_jax,
}


def check(figures: Figures) -> None:
    for name, each in figures.items():
        np.testing.assert_allclose(each["digest"], figures["eager"]["digest"], 1e-8, err_msg=name)


if __name__ == "__main__" and len(sys.argv) > 1:
    job = CONTENDERS[sys.argv[1]]()
    answer(digest=digest(job()))
    serve_rounds(job)
elif __name__ == "__main__":
    found = take_turns("benchmarks.fourier", "fft2", [*CONTENDERS], check, rounds=7, seconds=0.3)
    print("| |", " | ".join(found), "|\n|---|" + "---:|" * len(found))
    print("| Milliseconds |", *[f"{each['call'] * 1e3:.2f} |" for each in found.values()])
