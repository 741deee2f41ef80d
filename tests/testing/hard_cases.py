"""Functions that defeat a fixed step and tolerance, each with its true derivative and a point."""

import numpy as np

import tinygrad_mlp as tg

BASE = np.array([0.7, -1.3, 2.9])


def op(forward, derivative, factor=1.0):
    return tg.primitive(forward, lambda grad, out, x: grad * derivative(x) * factor, name="custom")


def scaled(inner, outer):
    """A sine, stretched along both axes."""
    return (
        lambda x: outer * np.sin(x / inner),
        lambda x: outer / inner * np.cos(x / inner),
        BASE * inner,
    )


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.8 * (x + 0.045 * x**3)))


def gelu_slope(x):
    inner = 0.8 * (x + 0.045 * x**3)
    return 1 / (1 + np.exp(-2 * inner)) + 0.4 * x * (1 + 0.135 * x * x) / np.cosh(inner) ** 2


# Floating point holds enough digits here to show a relative error of 1e-4.
RESOLVABLE = {
    **{f"sine {a:g} by {b:g}": scaled(a, b) for a in (1e-100, 1e-9, 1, 1e12) for b in (1e-90, 1e9)},
    "square of huge": (np.square, lambda x: 2 * x, BASE * 1e150),
    "cube of tiny": (lambda x: x**3, lambda x: 3 * x * x, BASE * 1e-80),
    "exp of tiny": (np.exp, np.exp, BASE * 1e-30),
    "exp far out": (np.exp, np.exp, np.array([-600.0, 600.0])),
    "slow growth": (lambda x: np.exp(x / 1e9), lambda x: np.exp(x / 1e9) / 1e9, BASE),
    "offset input": (np.sin, np.cos, BASE + 1e10),
    "offset parabola": (lambda x: (x - 1e8) ** 2, lambda x: 2 * (x - 1e8), BASE + 1e8),
    "offset output": (lambda x: np.sin(x) + 1e6, np.cos, BASE),
    "offset line": (lambda x: x + 1e13, np.ones_like, BASE),
    "oscillation": (lambda x: np.sin(1e6 * x), lambda x: 1e6 * np.cos(1e6 * x), BASE),
    "oscillation at 0": (lambda x: np.sin(1e25 * x), lambda x: 1e25 * np.cos(1e25 * x), 0.0),
    "ripple": (lambda x: x + 1e-5 * np.sin(1e5 * x), lambda x: 1 + np.cos(1e5 * x), BASE),
    "sin(1/x)": (lambda x: np.sin(1 / x), lambda x: -np.cos(1 / x) / x**2, BASE * 1e-4),
    "log near 0": (np.log, lambda x: 1 / x, np.array([1e-200, 1e-12])),
    "arcsin near 1": (np.arcsin, lambda x: ((1 - x) * (1 + x)) ** -0.5, np.array([1 - 1e-10])),
    "near a pole": (np.tan, lambda x: np.cos(x) ** -2, np.array([np.pi / 2 - 1e-8])),
    "near a kink": (lambda x: abs(x - 1), lambda x: np.sign(x - 1), 1 + BASE * 1e-9),
    "near a jump": (lambda x: x % 1, np.ones_like, 1 + BASE * 1e-8),
    "tiny relu": (lambda x: np.maximum(x, 0), lambda x: x > 0, BASE * 1e-20),
    "saturating": (np.tanh, lambda x: np.cosh(x) ** -2, np.array([8.0])),
    "cancellation": (lambda x: (x + 1e6) - 1e6, np.ones_like, BASE),
    "naive log1p": (lambda x: np.log(1 + x), lambda x: 1 / (1 + x), BASE * 1e-20),
    "float32 input": (np.square, lambda x: 2 * x, np.float32([1.3, 2.7])),
    "integer input": (np.square, lambda x: 2 * x, [1, 2, 3]),
    "0-d input": (np.exp, np.exp, np.array(0.5)),
}

# Rounding hides some or all digits of the slope, but the rules are right.
NOISY = {
    "saturated": (np.tanh, lambda x: np.cosh(x) ** -2, np.array([15, 18, 19.1, 25, 400.0])),
    "naive softplus": (
        lambda x: np.log(1 + np.exp(x)),
        lambda x: 1 / (1 + np.exp(-x)),
        -np.arange(20.0, 60, 3),
    ),
    "gelu tail": (gelu, gelu_slope, -np.arange(4, 9, 0.25)),
    "deep cancellation": (lambda x: (x + 1e12) - 1e12, np.ones_like, BASE),
    "half cancelled": (lambda x: x + ((x * x + 1e9) - 1e9), lambda x: 1 + 2 * x, BASE),
    "1 - cos": (lambda x: 1 - np.cos(x), np.sin, 10.0 ** -np.arange(3, 20)),
    "absorbed": (lambda x: np.sin(x) + 1e20, np.cos, BASE),
    "ripple below the last digit": (
        lambda x: 1e9 + 1e-8 * np.sin(1e4 * (x - 1e9)),
        lambda x: 1e-4 * np.cos(1e4 * (x - 1e9)),
        1e9 + BASE,
    ),
    "absorbed, on a trend": (lambda x: x + np.sin(x) / 9 + 1e20, lambda x: 1 + np.cos(x) / 9, BASE),
    "bump below the last digit": (
        lambda x: 1e11 + 1e-6 * np.tanh(x - 1e11),
        lambda x: 1e-6 * np.cosh(x - 1e11) ** -2,
        1e11 + BASE,
    ),
    "small step, a few digits wide": (
        lambda x: 1e-12 * np.arctan(1e10 * (x - 1e5)),
        lambda x: 0.01 / (1 + (1e10 * (x - 1e5)) ** 2),
        np.array([1e5 + 7e-11, 1e5 + 1]),
    ),
    "constant": (lambda x: np.sin(x) ** 2 + np.cos(x) ** 2, np.zeros_like, BASE),
    "float32 inside": (lambda x: np.sin(x.astype(np.float32)).astype(float), np.cos, BASE),
    "float32 result": (lambda x: np.exp(x).astype(np.float32), np.exp, BASE),
    "stationary": (np.cos, lambda x: -np.sin(x), np.array([0, np.pi, 1e-9])),
    "on the edge": (np.sqrt, lambda x: 0.5 / np.sqrt(x), np.array([0.0, -1, 4])),
    "vertical": (np.cbrt, lambda x: np.cbrt(x) ** -2 / 3, np.array([0.0])),
    "flat cusp": (lambda x: abs(x) ** 1.1, lambda x: 1.1 * np.sign(x) * abs(x) ** 0.1, 0.0),
    "jumps": (np.floor, np.zeros_like, np.array([0.0, 1, -3])),
    "not finite": (np.exp, np.exp, np.array([np.nan, np.inf, -np.inf, 709.78, 1])),
}
