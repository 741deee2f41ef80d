"""A custom op with a subtly wrong rule is caught, shrunk to a simple input, and named.

Its rule clips the input to keep `exp` from overflowing, and the clip is far too tight.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

import tinygrad_mlp as tg
from tinygrad_mlp import testing


def clipped_rule(grad: Any, out: Any, x: Any) -> Any:
    return grad / (1 + np.exp(-np.minimum(x, 6)))  # Wrong above 6, by less than 0.25%.


def exact_rule(grad: Any, out: Any, x: Any) -> Any:
    return grad * np.exp(x - out)


def loss_with(rule: Callable[..., Any]) -> Callable[[Any], Any]:
    softplus = tg.primitive(lambda x: np.logaddexp(0, x), rule, name="softplus")

    def loss(x: Any) -> Any:
        return np.mean((softplus(2 * x) - np.tanh(x)) ** 2)

    return loss


def main() -> None:
    loss = loss_with(clipped_rule)
    testing.gradcheck(loss, np.array([-1.0, 0.5, 2.0]))
    print("A check at one ordinary point passes. A search does not:\n")
    try:
        testing.gradcheck(loss, testing.tensors(), examples=100)
    except testing.GradientError as error:
        print(error)

    testing.gradcheck(loss_with(exact_rule), testing.tensors(), order=2, examples=100)
    print("\nWith the rule fixed, 100 examples pass, at second order too.")


if __name__ == "__main__":
    main()
